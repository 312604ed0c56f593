//! Inference with batch norm's running statistics: predictions and input gradients.

use super::head::{Activations, compute_logits};
use super::layout::{FixedWeights, Layout, WeightViews};
use super::math::{exponentiate_logits, selu};
use super::norm::BatchNorm;
use super::products::{ZERO_COLUMN, dot_columns, multiply_rows, sum_columns};
use super::stem;
use crate::{Network, Scaling};
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use sca::Traces;
use std::array::from_fn;
use std::ops::Range;
use wide::f32x4;

/// Runs inference for v1 or v2. The weights are packed once and reused for all traces.
pub struct Predictor {
    layout: Layout,
    weights: Vec<f32x4>,
}

impl Predictor {
    /// Packs the flat `weights`. Panics if the model is not [fused](crate::Model::is_fused).
    pub fn new(network: &Network, weights: &[f32]) -> Self {
        let layout = Layout::new(network);
        Self { weights: layout.pack_weights(weights), layout }
    }

    /// Returns the log-softmax of each trace in `rows`, in row-major order.
    pub fn predict(&mut self, scaling: &Scaling, traces: &Traces, rows: Range<usize>) -> Vec<f32> {
        let (class_count, mut scratch) = (self.layout.class_count, vec![f32x4::ZERO; self.layout.class_vector_count]);
        let mut log_probabilities = Vec::with_capacity(rows.len() * class_count);
        self.forward(scaling, traces, rows, |_, _, logits| {
            let (_, log_sum) = exponentiate_logits(logits, &mut scratch);
            log_probabilities.extend(cast_slice::<_, f32>(logits)[..class_count].iter().map(|logit| logit - log_sum));
        });
        log_probabilities
    }

    /// Returns the gradient of `logit[class_pair[0]] - logit[class_pair[1]]` with respect to the scaled samples of
    /// `row`.
    pub fn compute_input_gradient(
        &mut self,
        scaling: &Scaling,
        traces: &Traces,
        row: usize,
        class_pair: [u8; 2],
    ) -> Vec<f32> {
        let (hidden_layer_count, mut logit_grads) =
            (self.layout.hidden_layer_count, vec![f32x4::ZERO; self.layout.class_vector_count]);
        for (class, sign) in class_pair.into_iter().zip([1.0, -1.0]) {
            cast_slice_mut::<_, f32>(&mut logit_grads)[usize::from(class)] += sign;
        }
        let mut trace = vec![0.0; traces.width];
        scaling.apply(traces, row, &mut trace);
        let mut gradient = vec![0.0; traces.width];
        self.forward(scaling, traces, row..row + 1, |weights, activations, _| {
            let compute_feature_grad =
                |unit: usize| weights.output.iter().zip(&logit_grads).map(|(column, &grad)| column[unit] * grad).sum();
            let fixed = &*weights.fixed;
            let deltas = activations.backward(
                fixed,
                hidden_layer_count,
                &from_fn(compute_feature_grad),
                &mut FixedWeights::zeroed(),
            );
            let gain = create_inference_norm(fixed).scale * fixed.kernel;
            for (index, (gradient, &sample)) in gradient.iter_mut().zip(&trace[..traces.width / 2 * 2]).enumerate() {
                let (_, derivative) = selu(sample * fixed.kernel + fixed.bias);
                *gradient = (dot_columns(&weights.dense1[index / 2], &deltas) * derivative * gain).reduce_add();
            }
        });
        gradient
    }

    /// Calls `on_row` with the activations and logits of each row.
    #[inline(always)]
    fn forward(
        &mut self,
        scaling: &Scaling,
        traces: &Traces,
        rows: Range<usize>,
        mut on_row: impl FnMut(&WeightViews, &Activations, &[f32x4]),
    ) {
        let (layout, weights) = (&self.layout, self.layout.split_views(&mut self.weights));
        let fixed = &*weights.fixed;
        let (norm, kernel_sum) = (create_inference_norm(fixed), sum_columns(weights.dense1));

        let mut trace = vec![0.0; traces.width];
        let mut pooled = vec![f32x4::ZERO; 2 * layout.position_count];
        let mut sums = [ZERO_COLUMN; 2];
        let mut outputs = vec![f32x4::ZERO; layout.class_vector_count];
        for first_row in rows.clone().step_by(2) {
            for (row, pooled) in (first_row..rows.end).zip(pooled.chunks_mut(layout.position_count)) {
                scaling.apply(traces, row, &mut trace);
                stem::pool_trace(fixed.kernel, fixed.bias, fixed.moving_mean, &trace, pooled);
            }
            multiply_rows(&pooled, weights.dense1, &mut sums);
            for sums in sums.iter().take(rows.end - first_row) {
                let activations =
                    Activations::forward(fixed, layout.hidden_layer_count, &norm.apply(sums, &kernel_sum));
                compute_logits(&weights, &activations.get_features(layout.hidden_layer_count), &mut outputs);
                on_row(&weights, &activations, &outputs);
            }
        }
    }
}

/// Uses mean 0, because the stem has already subtracted the running mean.
fn create_inference_norm(fixed: &FixedWeights) -> BatchNorm {
    BatchNorm::new(fixed, f32x4::ZERO, fixed.moving_variance)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Model;
    use crate::check::{compute_relative_error, create_perturbed_state, generate_noise};
    use sca::SampleType;

    #[test]
    fn input_gradient_matches_finite_differences_of_the_logit_margin() {
        for (seed, model, sample_count, class_count) in
            [(0, Model::V1, 12, 256), (1, Model::V2, 31, 9), (2, Model::V1, 50, 2)]
        {
            let network = Network { model, sample_count, class_count };
            let (traces, _) = generate_noise(&network, SampleType::F32, 3, seed);
            let mut predictor = Predictor::new(&network, &create_perturbed_state(&network, seed).weights);
            let create_shifted_scaling = |index: usize, offset: f32| {
                let minimum =
                    (0..sample_count).map(|position| if position == index { -0.5 - offset } else { -0.5 }).collect();
                Scaling::PerPosition { minimum, factor: vec![1.0; sample_count] }
            };
            let last_class = (class_count - 1) as u8;
            let mut compute_margin = |index, offset| {
                let log_probabilities = predictor.predict(&create_shifted_scaling(index, offset), &traces, 2..3);
                log_probabilities[0] - log_probabilities[usize::from(last_class)]
            };
            let finite_differences: Vec<f32> = (0..sample_count)
                .map(|index| (compute_margin(index, 1e-3) - compute_margin(index, -1e-3)) / 2e-3)
                .collect();
            let relative_error = compute_relative_error(
                &predictor.compute_input_gradient(&create_shifted_scaling(0, 0.0), &traces, 2, [0, last_class]),
                &finite_differences,
            );
            assert!(relative_error < 0.01, "seed {seed}: {relative_error}");
        }
    }
}
