//! The models as burn modules. This is the reference implementation that the fused engines are tested against.
//!
//! Tensors are channels-last, as in Keras, so a convolution is a dense layer on each patch and the flat weights need no
//! reordering.

use super::operations::{MAX_SUM_LENGTH, selu, sum_positions, sum_squared_distances};
use burn::module::{Module, Param, ParamId, RunningState};
use burn::nn::Linear;
use burn::tensor::activation::log_softmax;
use burn::tensor::ops::PadMode;
use burn::tensor::{Device, Tensor, s};
use train::Network;
use train::network::{NORM_EPSILON, NORM_MOMENTUM};

/// Activations per chunk on flex. Chunking halves a step's memory use and improves cache locality.
const CHUNK_ELEMENTS: usize = 1 << 18;

#[derive(Module, Debug)]
struct ConvLayer {
    /// `[kernel_size * channel_count, filter_count]`
    kernel: Param<Tensor<2>>,
    bias: Param<Tensor<1>>,
    norm: BatchNorm,
    kernel_size: usize,
    pool_size: usize,
}

/// Batch norm with precomputed batch statistics. It is affine per channel, so it can be applied after pooling, to far
/// fewer values.
#[derive(Module, Debug)]
struct BatchNorm {
    gamma: Param<Tensor<1>>,
    beta: Param<Tensor<1>>,
    mean: RunningState<Tensor<1>>,
    variance: RunningState<Tensor<1>>,
}

/// A dense layer with SELU.
#[derive(Module, Debug)]
struct DenseLayer {
    kernel: Param<Tensor<2>>,
    bias: Param<Tensor<1>>,
}

/// Convolution blocks, dense SELU layers and a log-softmax output.
#[derive(Module, Debug)]
pub struct Classifier {
    input_pool_size: usize,
    blocks: Vec<ConvLayer>,
    hidden_layers: Vec<DenseLayer>,
    output: Linear,
}

impl Classifier {
    /// `parameters` holds one flat tensor for each of [`Network::parameters`].
    pub fn new(network: &Network, parameters: &[Tensor<1>]) -> Self {
        let mut parameters = parameters.iter().cloned();
        let mut next_tensor = || parameters.next().expect("a tensor for each parameter");
        let blocks = network.model.conv_blocks().iter().map(|block| ConvLayer {
            kernel: create_param(reshape_to_matrix(next_tensor(), block.filter_count)),
            bias: create_param(next_tensor()),
            norm: BatchNorm {
                gamma: create_param(next_tensor()),
                beta: create_param(next_tensor()),
                mean: RunningState::new(next_tensor().detach()),
                variance: RunningState::new(next_tensor().detach()),
            },
            kernel_size: block.kernel_size,
            pool_size: block.pool_size,
        });
        let blocks = blocks.collect();
        let create_layer = |&unit_count: &usize| DenseLayer {
            kernel: create_param(reshape_to_matrix(next_tensor(), unit_count)),
            bias: create_param(next_tensor()),
        };
        let hidden_layers = network.model.hidden_sizes().iter().map(create_layer).collect();
        Self {
            input_pool_size: network.model.input_pool_size(),
            blocks,
            hidden_layers,
            output: create_linear(next_tensor(), next_tensor()),
        }
    }

    /// Batch norm uses the batch's statistics if `traces` is on an autodiff device.
    ///
    /// # Shapes
    ///
    /// - `traces`: `[batch_size, sample_count]`, scaled
    /// - output: `[batch_size, class_count]`, log-softmax
    pub fn forward(&self, traces: Tensor<2>) -> Tensor<2> {
        let [batch_size, sample_count] = traces.dims();
        let input = average_pool(traces.reshape([batch_size, sample_count, 1]), self.input_pool_size);
        let input = self.blocks.iter().fold(input, |input, block| block.forward(input));
        let apply_dense =
            |features: Tensor<2>, layer: &DenseLayer| selu(features.matmul(layer.kernel.val()), layer.bias.val());
        let features = self.hidden_layers.iter().fold(input.flatten(1, 2), apply_dense);
        log_softmax(self.output.forward(features), 1)
    }

    /// Each block's running mean, then its running variance.
    pub fn running_statistics(&self) -> impl Iterator<Item = Tensor<1>> {
        self.blocks.iter().flat_map(|block| [block.norm.mean.value_sync(), block.norm.variance.value_sync()])
    }
}

impl ConvLayer {
    /// Maps `[batch_size, length, channel_count]` to `[batch_size, length / pool_size, filter_count]`.
    fn forward(&self, input: Tensor<3>) -> Tensor<3> {
        let ([batch_size, length, _], [filter_count]) = (input.dims(), self.bias.dims());
        let is_training = input.device().is_autodiff();
        let chunk_traces =
            if is_input_on_flex(&input) { CHUNK_ELEMENTS.div_ceil(length * filter_count) } else { batch_size };
        let reshape_rows =
            |values: Tensor<3>, position_count: usize| values.reshape([-1, position_count as i32, filter_count as i32]);
        // With one row per pooling window, the pooling's gradient is added to the variance's by broadcasting, without
        // being expanded first.
        let row_length = if length.is_multiple_of(self.pool_size) { self.pool_size } else { length };
        let (mut pooled, mut moments) = (Vec::new(), Vec::new());
        for patches in extract_patches(input, self.kernel_size, chunk_traces) {
            let activations =
                selu(reshape_rows(patches.matmul(self.kernel.val().unsqueeze()), row_length), self.bias.val());
            let chunk_pooled = reshape_rows(average_pool(activations.clone(), self.pool_size), length / self.pool_size);
            moments.extend(is_training.then(|| {
                compute_trace_moments(reshape_rows(activations, length), chunk_pooled.clone(), self.pool_size)
            }));
            pooled.push(chunk_pooled);
        }
        self.norm.forward(Tensor::cat(pooled, 0), is_training.then(|| compute_batch_moments(moments)))
    }
}

impl BatchNorm {
    /// `statistics` is the batch's mean and variance during training, otherwise `None`.
    fn forward(&self, pooled: Tensor<3>, statistics: Option<[Tensor<1>; 2]>) -> Tensor<3> {
        let running = [&self.mean, &self.variance];
        for (running, statistic) in running.iter().zip(statistics.iter().flatten()) {
            running.update(running.value_sync() * NORM_MOMENTUM + statistic.clone().detach() * (1.0 - NORM_MOMENTUM));
        }
        let [mean, variance] = statistics.unwrap_or_else(|| running.map(RunningState::value));
        let scale = self.gamma.val() / (variance + NORM_EPSILON).sqrt();
        (pooled - mean.unsqueeze()) * scale.unsqueeze() + self.beta.val().unsqueeze()
    }
}

/// Returns each trace's mean and biased variance, as `[trace_count, 1, filter_count]`. The mean is computed from the
/// smaller `chunk_pooled` tensor, plus the trailing positions that pooling drops.
fn compute_trace_moments(activations: Tensor<3>, chunk_pooled: Tensor<3>, pool_size: usize) -> (Tensor<3>, Tensor<3>) {
    let [_, length, _] = activations.dims();
    let mut sum = sum_in_blocks(chunk_pooled) * pool_size as f32;
    if !length.is_multiple_of(pool_size) {
        sum = sum + activations.clone().slice(s![.., length - length % pool_size.., ..]).sum_dim(1);
    }
    let mean = sum / length as f32;
    // The variance's gradient with respect to the mean is zero.
    (mean.clone(), sum_squared_distances(activations, mean) / length as f32)
}

/// Sums over each trace's positions, in blocks of at most `MAX_SUM_LENGTH`.
fn sum_in_blocks(input: Tensor<3>) -> Tensor<3> {
    let [trace_count, length, filter_count] = input.dims();
    if length <= MAX_SUM_LENGTH {
        return sum_positions(input);
    }
    let block_count = length.div_ceil(MAX_SUM_LENGTH);
    let padded = input.pad([(0, 0), (0, block_count * MAX_SUM_LENGTH - length), (0, 0)], PadMode::Constant(0.0));
    padded
        .reshape([trace_count * block_count, MAX_SUM_LENGTH, filter_count])
        .sum_dim(1)
        .reshape([trace_count, block_count, filter_count])
        .sum_dim(1)
}

/// Combines per-trace moments: the batch variance is the within-trace variance plus the between-trace variance.
fn compute_batch_moments(moments: Vec<(Tensor<3>, Tensor<3>)>) -> [Tensor<1>; 2] {
    let (means, variances) = moments.into_iter().unzip();
    let (means, within_variances) = (Tensor::cat(means, 0), Tensor::cat(variances, 0));
    let mean = means.clone().mean_dim(0);
    let variance = (within_variances + (means - mean.clone()).square()).mean_dim(0);
    [mean, variance].map(|moment| moment.flatten(0, 2))
}

fn create_param<const D: usize>(value: Tensor<D>) -> Param<Tensor<D>> {
    Param::initialized(ParamId::new(), value)
}

fn reshape_to_matrix(flat: Tensor<1>, column_count: usize) -> Tensor<2> {
    let [length] = flat.dims();
    flat.reshape([length / column_count, column_count])
}

fn create_linear(kernel: Tensor<1>, bias: Tensor<1>) -> Linear {
    let [output_count] = bias.dims();
    Linear { weight: create_param(reshape_to_matrix(kernel, output_count)), bias: Some(create_param(bias)) }
}

/// im2col: maps `[batch_size, length, channel_count]` to one zero-padded row of `kernel_size * channel_count` per
/// position. Returns a single matrix or, where that avoids a copy, one matrix per trace in chunks of `chunk_traces`.
fn extract_patches(input: Tensor<3>, kernel_size: usize, chunk_traces: usize) -> Vec<Tensor<3>> {
    let [batch_size, length, channel_count] = input.dims();
    let padding = kernel_size / 2 * channel_count;
    let padded = input.flatten::<2>(1, 2).pad([(0, 0), (padding, padding)], PadMode::Constant(0.0));
    // `unfold` copies nothing, but its backward pass takes several operations per position.
    let patches = if padded.is_tracked() {
        let padded = padded.reshape([batch_size, length + kernel_size / 2 * 2, channel_count]);
        Tensor::cat((0..kernel_size).map(|shift| padded.clone().narrow(1, shift, length)).collect(), 2)
    } else {
        padded.unfold(1, kernel_size * channel_count, channel_count)
    };
    if is_input_on_flex(&patches) {
        patches.split(chunk_traces, 0)
    } else {
        vec![patches.reshape([1, batch_size * length, kernel_size * channel_count])]
    }
}

/// Whether `tensor` can be chunked without copying: flex reads slices and overlapping rows in place, and an untracked
/// input has no gradient to reassemble.
fn is_input_on_flex(tensor: &Tensor<3>) -> bool {
    tensor.device() == Device::flex() && !tensor.is_tracked()
}

/// Average pooling that drops the last `length % pool_size` positions.
fn average_pool(input: Tensor<3>, pool_size: usize) -> Tensor<3> {
    let [batch_size, length, channel_count] = input.dims();
    if length == pool_size {
        return sum_positions(input) / pool_size as f32;
    }
    let pooled_length = length / pool_size;
    let truncated =
        if length.is_multiple_of(pool_size) { input } else { input.slice(s![.., ..pooled_length * pool_size, ..]) };
    sum_positions(truncated.reshape([batch_size * pooled_length, pool_size, channel_count])).reshape([
        batch_size,
        pooled_length,
        channel_count,
    ]) / pool_size as f32
}
