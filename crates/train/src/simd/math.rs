//! SELU and softmax for four lanes.

use crate::network::{SELU_ALPHA, SELU_SCALE};
use sca::exponential::ScaledExp2;
use std::f32::consts::LOG2_E;
use std::hint::black_box;
use wide::f32x4;

/// SELU's constants, as vectors.
pub(super) struct Selu {
    scaled_exp2: ScaledExp2,
    scale: f32x4,
    scaled_alpha: f32x4,
    log2_e: f32x4,
}

impl Selu {
    #[inline(always)]
    pub fn new() -> Self {
        let [scale, scaled_alpha, log2_e] = [SELU_SCALE, SELU_SCALE * SELU_ALPHA, LOG2_E].map(f32x4::splat);
        Self { scaled_exp2: ScaledExp2::new(SELU_SCALE * SELU_ALPHA), scale, scaled_alpha, log2_e }
    }

    /// Returns SELU of `z` and its derivative.
    #[inline(always)]
    pub fn evaluate(&self, z: f32x4) -> (f32x4, f32x4) {
        let (exponential, is_negative) =
            (self.scaled_exp2.evaluate(z.fast_min(f32x4::ZERO) * self.log2_e), z.simd_lt(f32x4::ZERO));
        (
            is_negative.select(exponential - self.scaled_alpha, z * self.scale),
            is_negative.select(exponential, self.scale),
        )
    }
}

/// Returns SELU of `z` and its derivative.
#[inline(always)]
pub fn selu(z: f32x4) -> (f32x4, f32x4) {
    Selu::new().evaluate(z)
}

/// Writes `exp(logit - max_logit)` to `output`, and returns their sum and the log-sum-exp of `logits`.
pub fn exponentiate_logits(logits: &[f32x4], output: &mut [f32x4]) -> (f32, f32) {
    let max_logit = logits.iter().fold(logits[0], |max_logit, &logit| max_logit.fast_max(logit)).fast_reduce_max();
    let exp2 = black_box(ScaledExp2::new(1.0));
    let mut sum = f32x4::ZERO;
    for (output, &logit) in output.iter_mut().zip(logits) {
        *output = exp2.evaluate((logit - max_logit) * LOG2_E);
        sum += *output;
    }
    let sum = sum.reduce_add();
    // `f32::ln` calls the system library natively, whose last bit can differ from wasm's.
    (sum, max_logit + libm::logf(sum))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selu_does_not_overflow_and_propagates_nan() {
        let (value, derivative) = selu(f32x4::from([1000.0, -1000.0, 0.0, f32::NAN]));
        assert_eq!(value.to_array()[..3], [1000.0 * SELU_SCALE, -SELU_SCALE * SELU_ALPHA, 0.0]);
        assert!(value.to_array()[3].is_nan() && derivative.is_finite().all());
    }
}
