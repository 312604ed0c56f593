//! Batch norm, applied to the first dense layer's per-channel sums instead of to every activation.

use super::layout::FixedWeights;
use super::products::Column;
use crate::network::NORM_EPSILON;
use std::array::from_fn;
use wide::f32x4;

/// A pooled, normalized activation is `scale * (sum of a pair) + shift`.
pub struct BatchNorm {
    pub inverse_std: f32x4,
    pub scale: f32x4,
    pub shift: f32x4,
}

impl BatchNorm {
    /// Folds `mean`, `variance`, gamma, beta and the pooling's factor 0.5 into one affine map.
    pub fn new(fixed: &FixedWeights, mean: f32x4, variance: f32x4) -> Self {
        let inverse_std = f32x4::ONE / (variance + NORM_EPSILON).sqrt();
        let gain = fixed.gamma * inverse_std;
        Self { inverse_std, scale: gain * 0.5, shift: fixed.beta - gain * mean }
    }

    /// Converts weighted `sums` of raw activation pairs to those of normalized activations. `weight_sum` is the sum of
    /// the weights.
    #[inline(always)]
    pub fn apply(&self, sums: &Column, weight_sum: &Column) -> Column {
        from_fn(|unit| self.scale * sums[unit] + self.shift * weight_sum[unit])
    }
}
