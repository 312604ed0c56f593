//! Model architectures and initial weights.
//!
//! All weights of a model are stored in one flat vector, in the order and layout of Keras's `get_weights()`:
//! convolution kernels are `[kernel_size, in, out]`, dense kernels `[in, out]`, and flattening is channels-last.

use crate::Initialization;
use rand::RngExt;
use sca::random::{Stream, create_rng};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use ts_rs::TS;

/// SELU's lambda.
pub const SELU_SCALE: f32 = 1.050_701;
/// SELU's alpha.
pub const SELU_ALPHA: f32 = 1.673_263_2;
/// Added to the variance in batch norm, as in Keras.
pub const NORM_EPSILON: f32 = 1e-3;
/// The decay of batch norm's running statistics per batch. The batch variance is the biased estimate.
pub const NORM_MOMENTUM: f32 = 0.99;
const OUTPUT_KERNEL: &str = "output.kernel";

/// A network architecture.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// One convolution block and two hidden dense layers.
    #[default]
    V1,
    /// One convolution block and three hidden dense layers.
    V2,
    /// Two wide convolution blocks and three hidden dense layers, for misaligned traces.
    Jitter,
}

/// A convolution ("same" padding) with SELU, then batch norm, then average pooling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConvBlock {
    /// Output channels.
    pub filter_count: usize,
    /// Input positions per convolution window.
    pub kernel_size: usize,
    /// Positions per pooling window.
    pub pool_size: usize,
}

impl Model {
    /// Size of the average pooling before the first block; 1 means no pooling.
    pub fn input_pool_size(self) -> usize {
        if self == Self::Jitter { 2 } else { 1 }
    }

    /// The convolution blocks, from input to output.
    pub fn conv_blocks(self) -> &'static [ConvBlock] {
        match self {
            Self::V1 | Self::V2 => &[ConvBlock { filter_count: 4, kernel_size: 1, pool_size: 2 }],
            Self::Jitter => &[
                ConvBlock { filter_count: 64, kernel_size: 25, pool_size: 25 },
                ConvBlock { filter_count: 128, kernel_size: 3, pool_size: 4 },
            ],
        }
    }

    /// Units of each dense SELU layer.
    pub fn hidden_sizes(self) -> &'static [usize] {
        match self {
            Self::V1 => &[10, 10],
            Self::V2 => &[10, 10, 10],
            Self::Jitter => &[20, 20, 20],
        }
    }

    /// The minimum window length: the product of all pool sizes.
    pub fn min_sample_count(self) -> usize {
        self.input_pool_size() * self.conv_blocks().iter().map(|block| block.pool_size).product::<usize>()
    }

    /// Whether the fused engines support this model.
    pub fn is_fused(self) -> bool {
        self != Self::Jitter
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Initializer {
    Constant(f32),
    Uniform { limit: f32 },
}

/// A named tensor within the flat weight vector.
#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    /// Such as `conv1.kernel`, `norm1.moving_mean`, `dense2.bias` or `output.kernel`.
    pub name: String,
    /// The tensor's dimensions, as in Keras.
    pub shape: Vec<usize>,
    /// The tensor's indices in the flat weight vector.
    pub range: Range<usize>,
    initializer: Initializer,
}

/// A model with its input and output dimensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Network {
    /// The architecture.
    pub model: Model,
    /// Samples per input trace.
    #[serde(rename = "samples")]
    pub sample_count: usize,
    /// Output classes.
    #[serde(rename = "classes")]
    pub class_count: usize,
}

impl Network {
    /// Lists the tensors of the flat weight vector, in order.
    pub fn parameters(&self) -> Vec<Parameter> {
        use Initializer::{Constant, Uniform};
        let mut parameters: Vec<Parameter> = Vec::new();
        let mut add_parameter = |name: String, shape: &[usize], initializer: Initializer| {
            let start = parameters.last().map_or(0, |last| last.range.end);
            let range = start..start + shape.iter().product::<usize>();
            parameters.push(Parameter { name, shape: shape.to_vec(), range, initializer });
        };
        // `fan` is the fan-in for He initialization, and fan-in plus fan-out for Glorot.
        let create_uniform = |fan: usize| Uniform { limit: (6.0 / fan as f32).sqrt() };

        let mut channel_count = 1;
        for (layer_number, block) in (1..).zip(self.model.conv_blocks()) {
            let ConvBlock { filter_count, kernel_size, .. } = *block;
            add_parameter(
                format!("conv{layer_number}.kernel"),
                &[kernel_size, channel_count, filter_count],
                create_uniform(kernel_size * channel_count),
            );
            add_parameter(format!("conv{layer_number}.bias"), &[filter_count], Constant(0.0));
            for (name, value) in [("gamma", 1.0), ("beta", 0.0), ("moving_mean", 0.0), ("moving_variance", 1.0)] {
                add_parameter(format!("norm{layer_number}.{name}"), &[filter_count], Constant(value));
            }
            channel_count = filter_count;
        }
        let mut input_count = self.sample_count / self.model.min_sample_count() * channel_count;
        for (layer_number, &unit_count) in (1..).zip(self.model.hidden_sizes()) {
            add_parameter(
                format!("dense{layer_number}.kernel"),
                &[input_count, unit_count],
                create_uniform(input_count),
            );
            add_parameter(format!("dense{layer_number}.bias"), &[unit_count], Constant(0.0));
            input_count = unit_count;
        }
        add_parameter(
            OUTPUT_KERNEL.into(),
            &[input_count, self.class_count],
            create_uniform(input_count + self.class_count),
        );
        add_parameter("output.bias".into(), &[self.class_count], Constant(0.0));
        parameters
    }

    /// The length of the flat weight vector, including running statistics.
    pub fn weight_count(&self) -> usize {
        self.parameters().iter().map(|parameter| parameter.range.len()).sum()
    }

    /// Creates the flat weight vector of an untrained network, deterministically from `seed`.
    ///
    /// # Examples
    ///
    /// ```
    /// use stillpoint_train::{Initialization, Model, Network};
    ///
    /// let network = Network { model: Model::V1, sample_count: 700, class_count: 256 };
    /// assert_eq!(network.parameters()[0].name, "conv1.kernel");
    /// assert_eq!(network.create_initial_weights(Initialization::Glorot, 0).len(), 16_960);
    /// ```
    pub fn create_initial_weights(&self, initialization: Initialization, seed: u32) -> Vec<f32> {
        let mut rng = create_rng(seed, Stream::Weights, 0);
        let mut weights = Vec::new();
        for Parameter { name, range, initializer, .. } in self.parameters() {
            weights.extend(range.clone().map(|_| match initializer {
                Initializer::Constant(value) => value,
                Initializer::Uniform { limit } => rng.random_range(-limit..limit),
            }));
            if name == OUTPUT_KERNEL {
                initialization.adjust_output_kernel(&mut weights[range], self.class_count, seed);
            }
        }
        weights
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weight_counts_match_the_paper() {
        let count_weights = |model| Network { model, sample_count: 700, class_count: 256 }.weight_count();
        assert_eq!([count_weights(Model::V1), count_weights(Model::V2)], [16_960, 17_070]);
    }

    #[test]
    fn initial_kernels_span_the_initializer_range() {
        let network = Network { model: Model::V1, sample_count: 700, class_count: 256 };
        let weights = network.create_initial_weights(Initialization::Glorot, 0);
        for (name, fan) in [("dense1.kernel", 1400.0f32), ("output.kernel", 266.0)] {
            let range = network.parameters().into_iter().find(|parameter| parameter.name == name).unwrap().range;
            let max_magnitude =
                weights[range].iter().fold(0.0f32, |max_magnitude, weight| max_magnitude.max(weight.abs()));
            assert!((0.99..=1.0).contains(&(max_magnitude / (6.0 / fan).sqrt())), "{name}");
        }
    }
}
