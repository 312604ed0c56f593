//! The loss and gradients of one batch.

use super::head::{Activations, compute_logits};
use super::layout::{Layout, WeightViews};
use super::math::{exponentiate_logits, selu};
use super::norm::BatchNorm;
use super::products::{Column, ZERO_COLUMN, dot_columns, multiply_rows, multiply_transposed, sum_columns};
use super::stem::{Derivatives, StemSums, TrainingStem};
use crate::network::NORM_MOMENTUM;
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use wide::f32x4;

/// Columns of the first dense kernel per tile. A tile stays in the L1 cache while all traces use it.
const TILE_COLUMNS: usize = 128;

/// Buffers for a batch's forward and backward passes, with one row per trace.
pub struct Workspace {
    sample_count: usize,
    trace: Vec<f32x4>,
    stem: TrainingStem,
    pooled: Vec<f32x4>,
    derivatives: Vec<Derivatives>,
    sums: Vec<Column>,
    activations: Vec<Activations>,
    features: Vec<Column>,
    logits: Vec<f32x4>,
    logit_grads: Vec<f32x4>,
    feature_grads: Vec<Column>,
    deltas: Vec<Column>,
}

/// One batch: its labels, and a callback that writes the scaled trace at a given index.
pub struct Batch<'a> {
    pub labels: &'a [u8],
    pub read_trace: &'a dyn Fn(usize, &mut [f32]),
}

impl Workspace {
    /// Allocates buffers for batches of up to `batch_size` traces.
    pub fn new(layout: &Layout, sample_count: usize, batch_size: usize) -> Self {
        // The matrix products process rows in pairs; their results for a padding row are never read.
        let row_count = batch_size.next_multiple_of(2);
        Self {
            sample_count,
            trace: vec![f32x4::ZERO; sample_count.div_ceil(4)],
            stem: TrainingStem::new(sample_count),
            pooled: vec![f32x4::ZERO; row_count * layout.position_count],
            derivatives: vec![Derivatives::default(); row_count * layout.position_count],
            sums: vec![ZERO_COLUMN; row_count],
            activations: vec![Activations::default(); row_count],
            features: vec![ZERO_COLUMN; row_count],
            logits: vec![f32x4::ZERO; layout.class_vector_count],
            logit_grads: vec![f32x4::ZERO; row_count * layout.class_vector_count],
            feature_grads: vec![ZERO_COLUMN; row_count],
            deltas: vec![ZERO_COLUMN; row_count],
        }
    }

    /// Writes `gradients`, updates the running statistics in `weights`, and returns the batch's summed loss.
    pub fn compute_gradients(
        &mut self,
        layout: &Layout,
        weights: &mut WeightViews,
        gradients: &mut WeightViews,
        batch: &Batch,
    ) -> f32 {
        let trace_count = batch.labels.len();
        let pivot = selu(weights.fixed.kernel * 0.5 + weights.fixed.bias).0;
        let stem_sums = self.forward_stem(layout, weights, pivot, batch);

        let inverse_count = f32x4::splat(1.0 / (trace_count * self.sample_count) as f32);
        let mean = stem_sums.activation * inverse_count;
        let variance = (stem_sums.activation_squared * inverse_count - mean * mean).fast_max(f32x4::ZERO);
        let norm = BatchNorm::new(weights.fixed, mean, variance);
        let kernel_sum = sum_columns(weights.dense1);

        let loss = self.forward_head(layout, weights, &norm, &kernel_sum, batch.labels);
        self.backpropagate_head(layout, weights, gradients, trace_count);

        let deltas = &self.deltas[..trace_count];
        let delta_sum = sum_columns(deltas);
        multiply_transposed(&self.pooled, deltas, gradients.dense1);
        gradients.dense1[..self.sample_count / 2]
            .iter_mut()
            .for_each(|gradient| *gradient = norm.apply(gradient, &delta_sum));

        let beta_grad = dot_columns(&kernel_sum, &delta_sum);
        let scale_grad =
            deltas.iter().zip(&self.sums).fold(f32x4::ZERO, |sum, (delta, sums)| sum + dot_columns(delta, sums));
        let gamma_grad = (scale_grad * 0.5 - mean * beta_grad) * norm.inverse_std;
        let direct_terms = self.backpropagate_stem(weights.dense1, trace_count);
        let [bias_grad, kernel_grad] = [0, 1].map(|index| {
            let mean_term = beta_grad * stem_sums.derivatives[index];
            let variance_term =
                gamma_grad * norm.inverse_std * (stem_sums.products[index] - mean * stem_sums.derivatives[index]);
            norm.scale * (direct_terms[index] - (mean_term + variance_term) * inverse_count * 2.0)
        });
        let fixed = &mut *gradients.fixed;
        (fixed.kernel, fixed.bias, fixed.gamma, fixed.beta) = (kernel_grad, bias_grad, gamma_grad, beta_grad);

        let update_average = |running: &mut f32x4, batch_value: f32x4| {
            *running = *running * NORM_MOMENTUM + batch_value * (1.0 - NORM_MOMENTUM)
        };
        update_average(&mut weights.fixed.moving_mean, mean + pivot);
        update_average(&mut weights.fixed.moving_variance, variance);
        loss
    }

    fn forward_stem(&mut self, layout: &Layout, weights: &WeightViews, pivot: f32x4, batch: &Batch) -> StemSums {
        self.stem.set_weights(weights.fixed.kernel, weights.fixed.bias, pivot);
        let (trace_count, position_count) = (batch.labels.len(), layout.position_count);
        let mut sums = StemSums::default();
        for row in 0..trace_count {
            (batch.read_trace)(row, &mut cast_slice_mut(&mut self.trace)[..self.sample_count]);
            let offset = row * position_count;
            sums.merge(&self.stem.pool_trace(
                &self.trace,
                self.sample_count,
                &mut self.pooled[offset..],
                &mut self.derivatives[offset..],
            ));
            // Multiply each pair of rows while it is still in the cache.
            if row % 2 == 1 || row + 1 == trace_count {
                let first_row = row - row % 2;
                multiply_rows(
                    &self.pooled[first_row * position_count..],
                    weights.dense1,
                    &mut self.sums[first_row..first_row + 2],
                );
            }
        }
        sums
    }

    fn forward_head(
        &mut self,
        layout: &Layout,
        weights: &WeightViews,
        norm: &BatchNorm,
        kernel_sum: &Column,
        labels: &[u8],
    ) -> f32 {
        let inverse_count = 1.0 / labels.len() as f32;
        let mut loss = 0.0;
        for (row, (&label, logit_grads)) in
            labels.iter().zip(self.logit_grads.chunks_mut(layout.class_vector_count)).enumerate()
        {
            let label = usize::from(label);
            self.activations[row] = Activations::forward(
                weights.fixed,
                layout.hidden_layer_count,
                &norm.apply(&self.sums[row], kernel_sum),
            );
            self.features[row] = self.activations[row].get_features(layout.hidden_layer_count);
            compute_logits(weights, &self.features[row], &mut self.logits);
            let (sum, log_sum) = exponentiate_logits(&self.logits, logit_grads);
            loss += log_sum - cast_slice::<_, f32>(&self.logits)[label];
            let factor = f32x4::splat(inverse_count / sum);
            logit_grads.iter_mut().for_each(|grad| *grad *= factor);
            cast_slice_mut::<_, f32>(logit_grads)[label] -= inverse_count;
        }
        loss
    }

    fn backpropagate_head(
        &mut self,
        layout: &Layout,
        weights: &WeightViews,
        gradients: &mut WeightViews,
        trace_count: usize,
    ) {
        multiply_transposed(&self.logit_grads, &self.features[..trace_count], gradients.output);
        gradients.output_bias.fill(f32x4::ZERO);
        for logit_grads in self.logit_grads.chunks(layout.class_vector_count).take(trace_count) {
            gradients.output_bias.iter_mut().zip(logit_grads).for_each(|(sum, &grad)| *sum += grad);
        }
        multiply_rows(&self.logit_grads, weights.output, &mut self.feature_grads[..trace_count.next_multiple_of(2)]);
        *gradients.fixed = Zeroable::zeroed();
        for row in 0..trace_count {
            self.deltas[row] = self.activations[row].backward(
                weights.fixed,
                layout.hidden_layer_count,
                &self.feature_grads[row],
                gradients.fixed,
            );
        }
    }

    /// Returns the convolution's gradients, treating batch norm's statistics as constants.
    fn backpropagate_stem(&self, dense1: &[Column], trace_count: usize) -> Derivatives {
        let mut sums = Derivatives::default();
        for (tile_index, columns) in dense1.chunks(TILE_COLUMNS).enumerate() {
            for (row, deltas) in self.deltas[..trace_count].iter().enumerate() {
                let partial_sums = compute_conv_gradients(
                    columns,
                    deltas,
                    &self.derivatives[row * dense1.len() + tile_index * TILE_COLUMNS..],
                );
                sums = [sums[0] + partial_sums[0], sums[1] + partial_sums[1]];
            }
        }
        sums
    }
}

#[inline(never)]
fn compute_conv_gradients(columns: &[Column], deltas: &Column, derivatives: &[Derivatives]) -> Derivatives {
    let deltas = *deltas;
    columns.iter().zip(derivatives).fold(Derivatives::default(), |sums, (column, derivatives)| {
        let pooled_grad = dot_columns(column, &deltas);
        [sums[0] + pooled_grad * derivatives[0], sums[1] + pooled_grad * derivatives[1]]
    })
}
