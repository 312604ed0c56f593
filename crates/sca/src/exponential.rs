//! A fast approximate exponential for four SIMD lanes.

use wide::f32x4;

/// Minimax fit of `2^f` on [-0.5, 0.5], exact at 0 and within 2e-7 elsewhere.
#[expect(clippy::approx_constant, reason = "fitted, and only near ln 2")]
const COEFFICIENTS: [f32; 6] = [1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727];
/// Adding this to an `f32` rounds it to an integer, which is left in the low mantissa bits.
pub const ROUNDING_BIAS: f32 = 1.5 * (1 << 23) as f32;
/// Results are clamped at 2^-40 so that their squares are never subnormal, because subnormal arithmetic is slow.
const MIN_EXPONENT: f32 = -40.0;

/// Evaluates `factor * 2^t` for `t <= 0`.
#[derive(Clone, Copy)]
pub struct ScaledExp2 {
    coefficients: [f32x4; 6],
    rounding_bias: f32x4,
    min_exponent: f32x4,
}

impl ScaledExp2 {
    /// Multiplies the polynomial's coefficients by `factor`.
    #[inline(always)]
    pub fn new(factor: f32) -> Self {
        let coefficients = COEFFICIENTS.map(|coefficient| f32x4::splat(coefficient * factor));
        Self { coefficients, rounding_bias: f32x4::splat(ROUNDING_BIAS), min_exponent: f32x4::splat(MIN_EXPONENT) }
    }

    /// Returns `factor * 2^t` in each lane.
    #[inline(always)]
    pub fn evaluate(&self, t: f32x4) -> f32x4 {
        let t = t.fast_max(self.min_exponent);
        let rounded = t + self.rounding_bias;
        let f = t - (rounded - self.rounding_bias);
        let [p0, p1, p2, p3, p4, p5] = self.coefficients;
        let fraction = p0 + f * (p1 + f * (p2 + f * (p3 + f * (p4 + f * p5))));
        f32x4::from_bits(fraction.to_bits() + (rounded.to_bits() << 23u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp2_is_within_rounding_of_the_exact_value() {
        for step in 0..4000 {
            let t = step as f32 * -0.01;
            let error =
                f64::from(ScaledExp2::new(1.0).evaluate(f32x4::splat(t)).to_array()[0]) / f64::from(t).exp2() - 1.0;
            assert!(error.abs() < 3e-7, "{t}: {error}");
        }
    }
}
