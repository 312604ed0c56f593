//! The stem for one trace: a convolution of kernel size 1, SELU and pooling, with one channel per SIMD lane.
//!
//! Batch norm is affine per channel, so it is deferred until after the first dense layer's sums. The input needs no
//! gradient, so the forward pass accumulates all that the backward pass needs: the activation's derivatives with
//! respect to the convolution's bias (`SELU'`) and kernel (`SELU' * input`).

use crate::network::{SELU_ALPHA, SELU_SCALE};
use bytemuck::cast_slice;
use sca::exponential::{ROUNDING_BIAS, ScaledExp2};
use std::f32::consts::{LN_2, LOG2_E};
use std::hint::black_box;
use wide::{f32x4, u32x4};

/// SELU's negative branch is `SCALED_ALPHA * (e^z - 1)`.
const SCALED_ALPHA: f32 = SELU_SCALE * SELU_ALPHA;
const MAX_TANGENTS: usize = 1 << 13;
/// With this spacing in z, the tangents approximate the exponential to within 3e-6.
const TANGENT_SPACING: f32 = 1.0 / 200.0;

/// Derivatives with respect to the convolution's bias and kernel, in that order.
pub type Derivatives = [f32x4; 2];

/// Sums over samples, for batch norm's statistics and their gradients.
#[derive(Clone, Copy, Default)]
pub struct StemSums {
    pub activation: f32x4,
    pub activation_squared: f32x4,
    pub derivatives: Derivatives,
    /// Sums of the activation times each derivative.
    pub products: Derivatives,
}

impl StemSums {
    #[inline(always)]
    fn add_pooled(&mut self, activation: f32x4, partials: Derivatives) {
        self.activation += activation;
        self.derivatives = [self.derivatives[0] + partials[0], self.derivatives[1] + partials[1]];
    }

    /// Adds `other` to these sums.
    pub fn merge(&mut self, other: &Self) {
        self.activation += other.activation;
        self.activation_squared += other.activation_squared;
        for index in 0..2 {
            self.derivatives[index] += other.derivatives[index];
            self.products[index] += other.products[index];
        }
    }
}

/// Writes the sum of each pair of activations, with `pivot` subtracted from each. Supports inputs of any range.
#[inline(never)]
pub fn pool_trace(kernel: f32x4, bias: f32x4, pivot: f32x4, trace: &[f32], pooled: &mut [f32x4]) {
    // `black_box` keeps the constants in registers: V8 rematerializes vector literals on every loop iteration.
    let (exp2, gain, zero) = black_box((ScaledExp2::new(SCALED_ALPHA), f32x4::splat(SELU_SCALE * LN_2), f32x4::ZERO));
    let (kernel, bias, offset) = (kernel * LOG2_E, bias * LOG2_E, (pivot + SCALED_ALPHA) * 2.0);
    for (&[left, right], pooled) in trace.as_chunks::<2>().0.iter().zip(pooled) {
        let (left, right) = (left * kernel + bias, right * kernel + bias);
        let (left_negative, right_negative) = (left.fast_min(zero), right.fast_min(zero));
        let positive_sum = (left - left_negative) + (right - right_negative);
        *pooled = (positive_sum * gain - offset) + (exp2.evaluate(left_negative) + exp2.evaluate(right_negative));
    }
}

/// The stem for training. Inputs are in [0, 1] and a step has tens of thousands, so the exponential is approximated by
/// a lookup table of tangent lines, rebuilt for each step.
pub struct TrainingStem {
    /// Each tangent's intercept and slope.
    tangents: Vec<[f32x4; 2]>,
    max_tangent_index: f32x4,
    tangent_indices: Vec<u32x4>,
    constants: SeluConstants,
}

#[derive(Clone, Copy, Default)]
struct SeluConstants {
    kernel: f32x4,
    bias: f32x4,
    scaled_alpha: f32x4,
    offset: f32x4,
    derivative_step: f32x4,
}

impl TrainingStem {
    /// Allocates buffers for traces of `sample_count` samples.
    pub fn new(sample_count: usize) -> Self {
        let tangent_indices = vec![u32x4::ZERO; sample_count.div_ceil(4)];
        Self {
            tangents: vec![[f32x4::ZERO; 2]; MAX_TANGENTS],
            max_tangent_index: f32x4::ZERO,
            tangent_indices,
            constants: SeluConstants::default(),
        }
    }

    /// Rebuilds the table. `pivot` is subtracted from every activation; a value near their mean avoids catastrophic
    /// cancellation in the variance.
    pub fn set_weights(&mut self, kernel: f32x4, bias: f32x4, pivot: f32x4) {
        let max_index = ((kernel.abs().fast_reduce_max() / TANGENT_SPACING) as usize).clamp(1, MAX_TANGENTS - 1);
        let (exp2, input_spacing) = (black_box(ScaledExp2::new(SCALED_ALPHA)), 1.0 / max_index as f32);
        // Raises each tangent so that its mean approximation error is zero.
        let error_correction = kernel * kernel * (input_spacing * input_spacing / 24.0) + 1.0;
        for (index, tangent) in self.tangents[..=max_index].iter_mut().enumerate() {
            let kernel_term = kernel * (index as f32 * input_spacing);
            // For z > 0 only the linear branch is used, so the exponent can be clamped.
            let value = exp2.evaluate(((kernel_term + bias) * LOG2_E).fast_min(f32x4::ONE));
            *tangent = [value * (error_correction - kernel_term), value * kernel];
        }
        self.max_tangent_index = f32x4::splat(max_index as f32);
        let [scaled_alpha, derivative_step] = [SCALED_ALPHA, SCALED_ALPHA - SELU_SCALE].map(f32x4::splat);
        self.constants = SeluConstants {
            kernel: kernel * SELU_SCALE,
            bias: bias * SELU_SCALE,
            scaled_alpha,
            offset: pivot + SCALED_ALPHA,
            derivative_step,
        };
    }

    /// Writes the sum of each pair of activations and of their derivatives. `trace` is padded to whole vectors.
    #[inline(never)]
    pub fn pool_trace(
        &mut self,
        trace: &[f32x4],
        sample_count: usize,
        pooled: &mut [f32x4],
        derivatives: &mut [Derivatives],
    ) -> StemSums {
        let (max_index, rounder) = (self.max_tangent_index, black_box(f32x4::splat(ROUNDING_BIAS)));
        for (tangent_indices, &inputs) in self.tangent_indices.iter_mut().zip(trace) {
            *tangent_indices = (inputs * max_index + rounder).to_bits();
        }
        let (constants, tangents) = (self.constants, &self.tangents[..MAX_TANGENTS]);
        let mut sums = StemSums::default();
        let compute_activation = |input: f32, tangent_index: u32, sums: &mut StemSums| {
            let (input, [intercept, slope]) = (f32x4::splat(input), tangents[tangent_index as usize % MAX_TANGENTS]);
            let exponential = (intercept + slope * input).fast_min(constants.scaled_alpha);
            let linear = constants.kernel * input + constants.bias;
            let is_nonnegative = linear.simd_ge(f32x4::ZERO);
            let activation = (exponential - constants.offset) + (is_nonnegative & linear);
            let derivative = exponential - (is_nonnegative & constants.derivative_step);
            let partials = [derivative, derivative * input];
            sums.activation_squared += activation * activation;
            sums.products = [sums.products[0] + activation * partials[0], sums.products[1] + activation * partials[1]];
            (activation, partials)
        };
        let (pairs, remainder) = cast_slice::<_, f32>(trace)[..sample_count].as_chunks::<2>();
        let tangent_indices: &[[u32; 2]] = cast_slice(&self.tangent_indices);
        for (((inputs, tangent_indices), pooled), derivatives) in
            pairs.iter().zip(tangent_indices).zip(pooled).zip(derivatives)
        {
            let (left, left_partials) = compute_activation(inputs[0], tangent_indices[0], &mut sums);
            let (right, right_partials) = compute_activation(inputs[1], tangent_indices[1], &mut sums);
            (*pooled, *derivatives) =
                (left + right, [left_partials[0] + right_partials[0], left_partials[1] + right_partials[1]]);
            sums.add_pooled(*pooled, *derivatives);
        }
        // Pooling drops an unpaired last sample, but batch norm's statistics include it.
        if let &[last_sample] = remainder {
            let (activation, partials) = compute_activation(last_sample, tangent_indices[pairs.len()][0], &mut sums);
            sums.add_pooled(activation, partials);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::super::math::selu;
    use super::*;
    use rand::RngExt;
    use sca::random::{Stream, create_rng};

    #[test]
    fn tangent_table_approximates_selu_and_its_derivative_for_small_and_large_kernels() {
        let mut rng = create_rng(0, Stream::Weights, 0);
        let (mut stem, mut pooled, mut derivatives) = (TrainingStem::new(2), [f32x4::ZERO], [Derivatives::default()]);
        for max_weight in [1e-4f32, 0.1, 2.5, 20.0].repeat(20) {
            let [kernel, bias] = [0; 2].map(|_| f32x4::from([0; 4].map(|_| rng.random_range(-max_weight..max_weight))));
            stem.set_weights(kernel, bias, f32x4::ZERO);
            for input in (0..100).map(|_| rng.random()).chain([0.0, 1.0]) {
                stem.pool_trace(&[f32x4::splat(input)], 2, &mut pooled, &mut derivatives);
                let (value, derivative) = selu(kernel * input + bias);
                let errors = (pooled[0] * 0.5 - value).abs().fast_max((derivatives[0][0] * 0.5 - derivative).abs());
                assert!(errors.fast_reduce_max() < 1e-5, "{kernel} x {input} + {bias}: {errors}");
            }
        }
    }
}
