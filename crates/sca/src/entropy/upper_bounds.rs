//! Upper bounds, in 16-bit integers, that prove that candidates score below the true key.
//!
//! Each margin is rounded up to an integer number of units, where the unit is a power of two. An `f32` represents any
//! 16-bit number of units exactly, so a float sum below such a number cannot be rounded above it. The running integer
//! sum is therefore an upper bound on the running float sum. Saturation at the minimum only increases the bound.

use super::ranks::Strip;
use crate::exponential::ROUNDING_BIAS;
use bytemuck::cast;
use std::array::from_fn;
use std::hint::black_box;
use wide::{f32x4, i16x8, i32x8};

/// The number of units in a typical margin, within a factor of two. More would leave too little range below 0.
const TYPICAL_UNITS: f32 = 128.0;

/// The bounds for two strips, which occupy one cache line, as one `f32` strip does.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct StripBounds([i16x8; 4]);

/// Upper bounds on the margins of two strips in every row.
pub struct UpperBounds {
    scale: f32,
    rows: Vec<StripBounds>,
}

impl UpperBounds {
    /// Quantises the margins. `typical_margin` affects how tight the bounds are, but never their validity.
    pub fn new([first, second]: [&[Strip]; 2], typical_margin: f32) -> Self {
        let ideal_scale = (TYPICAL_UNITS / typical_margin).clamp(1e-20, 1e20);
        let scale = f32::from_bits(ideal_scale.to_bits() >> 23 << 23);
        let round_up = build_quantiser(scale);
        Self { scale, rows: first.iter().zip(second).map(|(first, second)| round_up([first, second])).collect() }
    }

    /// Quantises the exact `totals` of two strips, rounding up.
    pub fn bound_totals(&self, totals: [&Strip; 2]) -> StripBounds {
        build_quantiser(self.scale)(totals)
    }

    /// Adds the rows in `order` to `sum`, and returns whether every candidate's bound was negative after each row. If
    /// it returns false, `sum` is invalid.
    #[inline(never)]
    pub fn accumulate_and_check_negative(&self, sum: &mut StripBounds, order: &[u32]) -> bool {
        let (mut total, mut maxima) = (sum.0, sum.0);
        for &row in order {
            let margins = &self.rows[row as usize].0;
            total = from_fn(|vector| total[vector].saturating_add(margins[vector]));
            maxima = from_fn(|vector| maxima[vector].max(total[vector]));
        }
        sum.0 = total;
        // A margin that overflows 16 bits was saturated, but it still raises the minimum sum to -1.
        maxima.into_iter().fold(maxima[0], i16x8::max).simd_lt(i16x8::splat(-1)).all()
    }
}

fn build_quantiser(scale: f32) -> impl Fn([&Strip; 2]) -> StripBounds {
    // `black_box` prevents constant folding, because V8 rebuilds vector constants on every loop iteration.
    let [factor, min_units, rounding_bias, bias_minus_one] =
        black_box([scale, -65_536.0, ROUNDING_BIAS, ROUNDING_BIAS - 1.0].map(f32x4::splat));
    move |[first, second]| {
        // Values too large for the rounding bias still give results far outside the 16-bit range.
        let round_up = |margins: f32x4| {
            ((margins * factor).fast_max(min_units) + rounding_bias).to_bits() - bias_minus_one.to_bits()
        };
        let narrow = |low, high| i16x8::from_i32x8_saturate(cast::<_, i32x8>([round_up(low), round_up(high)]));
        let ([a, b, c, d], [e, f, g, h]) = (first.0, second.0);
        StripBounds([narrow(a, b), narrow(c, d), narrow(e, f), narrow(g, h)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Stream, create_rng};
    use rand::RngExt;

    /// Whether the running sum of `margins` for `candidate` is proved negative. All other margins are minus infinity.
    fn is_proved_negative(candidate: usize, start: f32, margins: &[f32], typical_margin: f32) -> bool {
        let strips = |margin: f32| -> [Strip; 2] {
            let lanes: [f32; 32] = from_fn(|lane| if lane == candidate { margin } else { f32::NEG_INFINITY });
            cast::<_, [[f32x4; 4]; 2]>(lanes).map(Strip)
        };
        let [first, second] = [0, 1].map(|strip| Vec::from_iter(margins.iter().map(|&margin| strips(margin)[strip])));
        let bounds = UpperBounds::new([&first, &second], typical_margin);
        bounds.accumulate_and_check_negative(
            &mut bounds.bound_totals(strips(start).each_ref()),
            &Vec::from_iter(0..margins.len() as u32),
        )
    }

    #[test]
    fn bounds_are_sound_and_prove_clearly_negative_sums() {
        let rng = &mut create_rng(0, Stream::Attacks, 0);
        for _ in 0..2_000 {
            let (candidate, typical_margin) = (rng.random_range(0..32), 10f32.powf(rng.random_range(-9.0..9.0)));
            // The magnitude ranges from far below one unit to far above 16 bits.
            let magnitude = typical_margin * 10f32.powf(rng.random_range(-4.0..7.0));
            let margins = Vec::from_iter((0..rng.random_range(1..40)).map(|_| magnitude * rng.random_range(-0.5..1.0)));
            let start = -magnitude * rng.random_range(0.0..10.0);
            let add = |(total, max_total): (f32, f32), margin: &f32| (total + margin, max_total.max(total + margin));
            let max_total = margins.iter().fold((start, start), add).1;
            let is_proved = is_proved_negative(candidate, start, &margins, typical_margin);
            assert!(!is_proved || max_total < 0.0, "{start} and {margins:?}, at {typical_margin}");
            assert!(
                is_proved || max_total > -typical_margin || magnitude > 3.0 * typical_margin,
                "{start} and {margins:?}, at {typical_margin}"
            );
        }
    }
}
