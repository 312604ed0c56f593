//! The head's forward and backward passes for one trace: from the first dense layer's sums to the logits.

use super::layout::{FixedWeights, UnitVector, WeightViews};
use super::math::selu;
use super::products::{Column, UNIT_COUNT, dot_columns};
use bytemuck::cast_ref;
use std::array::from_fn;
use wide::f32x4;

/// Broadcasts each unit's value to all four lanes.
#[inline(always)]
pub fn broadcast_units(units: &UnitVector) -> Column {
    let values: &[f32; 12] = cast_ref(units);
    from_fn(|unit| f32x4::splat(values[unit]))
}

/// Sums each unit's four lanes.
#[inline(always)]
pub fn reduce_lanes(column: &Column) -> UnitVector {
    from_fn(|vector_index| {
        let [a, b, c, d] =
            f32x4::transpose(from_fn(|lane| *column.get(4 * vector_index + lane).unwrap_or(&f32x4::ZERO)));
        (a + b) + (c + d)
    })
}

/// The outputs and SELU derivatives of the ten-unit layers.
#[derive(Clone, Copy, Default)]
pub struct Activations {
    outputs: [UnitVector; 3],
    derivatives: [UnitVector; 3],
}

impl Activations {
    /// Runs the ten-unit layers. `sums` are the first dense layer's per-channel sums, after batch norm.
    #[inline]
    pub fn forward(fixed: &FixedWeights, hidden_layer_count: usize, sums: &Column) -> Self {
        let mut activations = Self::default();
        let unit_sums = reduce_lanes(sums);
        activations.apply_selu(0, from_fn(|vector_index| unit_sums[vector_index] + fixed.dense1_bias[vector_index]));
        for (layer, weights) in fixed.hidden_layers[..hidden_layer_count].iter().enumerate() {
            let inputs = broadcast_units(&activations.outputs[layer]);
            let compute_sum = |vector_index| {
                (0..UNIT_COUNT).fold(weights[UNIT_COUNT][vector_index], |sum, index| {
                    sum + inputs[index] * weights[index][vector_index]
                })
            };
            activations.apply_selu(layer + 1, from_fn(compute_sum));
        }
        activations
    }

    #[inline(always)]
    fn apply_selu(&mut self, layer: usize, inputs: UnitVector) {
        for (vector_index, input) in inputs.into_iter().enumerate() {
            (self.outputs[layer][vector_index], self.derivatives[layer][vector_index]) = selu(input);
        }
    }

    /// Returns the output layer's input.
    #[inline]
    pub fn get_features(&self, hidden_layer_count: usize) -> Column {
        broadcast_units(&self.outputs[hidden_layer_count])
    }

    /// Accumulates the ten-unit layers' gradients into `gradients`, and returns the first dense layer's deltas (the
    /// gradients of its pre-activations).
    #[inline]
    pub fn backward(
        &self,
        fixed: &FixedWeights,
        hidden_layer_count: usize,
        feature_grads: &Column,
        gradients: &mut FixedWeights,
    ) -> Column {
        let backpropagate_selu = |layer: usize, output_grads: &Column| -> UnitVector {
            let output_grads = reduce_lanes(output_grads);
            from_fn(|vector_index| output_grads[vector_index] * self.derivatives[layer][vector_index])
        };
        let add_scaled = |sum: &mut UnitVector, factor: f32x4, values: &UnitVector| {
            *sum = from_fn(|vector_index| sum[vector_index] + factor * values[vector_index])
        };

        let mut deltas = backpropagate_selu(hidden_layer_count, feature_grads);
        for layer in (0..hidden_layer_count).rev() {
            let inputs = broadcast_units(&self.outputs[layer]);
            for (gradient, input) in gradients.hidden_layers[layer].iter_mut().zip(inputs) {
                add_scaled(gradient, input, &deltas);
            }
            add_scaled(&mut gradients.hidden_layers[layer][UNIT_COUNT], f32x4::ONE, &deltas);
            let compute_input_grad = |index: usize| {
                let [a, b, c]: UnitVector =
                    from_fn(|vector_index| fixed.hidden_layers[layer][index][vector_index] * deltas[vector_index]);
                a + b + c
            };
            deltas = backpropagate_selu(layer, &from_fn(compute_input_grad));
        }
        add_scaled(&mut gradients.dense1_bias, f32x4::ONE, &deltas);
        broadcast_units(&deltas)
    }
}

/// Applies the output layer to `features`.
#[inline(never)]
pub fn compute_logits(weights: &WeightViews, features: &Column, output: &mut [f32x4]) {
    let features = *features;
    for ((output, column), &bias) in output.iter_mut().zip(&*weights.output).zip(&*weights.output_bias) {
        *output = bias + dot_columns(column, &features);
    }
}
