//! The inner loop of an attack.
//!
//! A rank depends only on the signs of the candidates' cumulative margins over the true key. A strip is 16 margins: one
//! cache line, or four SIMD registers without spills. One strip of every trace fits in the L2 cache, so all attacks
//! process a strip before the next strip is loaded.

use bytemuck::cast;
use std::array::from_fn;
use wide::{f32x4, i8x16, i16x8, i32x8, u16x8};

/// The number of candidates per strip.
pub const STRIP_WIDTH: usize = 16;
/// The number of strips that cover all candidates.
pub const STRIP_COUNT: usize = 256 / STRIP_WIDTH;

/// The margins of `STRIP_WIDTH` candidates.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Strip(pub [f32x4; 4]);

impl Strip {
    #[inline(always)]
    fn add_lanes(self, other: &Self) -> Self {
        Self(from_fn(|vector| self.0[vector] + other.0[vector]))
    }

    /// The maximum over all lanes.
    pub fn max_margin(self) -> f32 {
        let [a, b, c, d] = self.0;
        a.fast_max(b).fast_max(c.fast_max(d)).fast_reduce_max()
    }

    /// Narrows the floats' bit patterns with saturation, which preserves both sign and zero. A sum that starts at +0 is
    /// never -0.
    #[inline(always)]
    fn narrow_to_i16(self) -> [i16x8; 2] {
        cast::<_, [i32x8; 2]>(self.0).map(i16x8::from_i32x8_saturate)
    }
}

#[inline(always)]
fn count_negative_lanes(halves: [i16x8; 2]) -> u16 {
    i8x16::from_i16x16_saturate(cast(halves)).to_bitmask().count_ones() as u16
}

/// Adds the rows in `order` to one strip's `total`. After every `step` rows and after the last, it adds to that point's
/// doubled rank 2 for each candidate that outscores the true key, and 1 for each tie.
pub fn add_double_ranks(total: &mut Strip, margins: &[Strip], order: &[u32], step: usize, double_ranks: &mut [u16]) {
    // Ties are rare, and detecting one is cheaper than counting them.
    let mut initial_total = *total;
    let count_non_negative = |halves, rank: &mut u16| *rank += 2 * (STRIP_WIDTH as u16 - count_negative_lanes(halves));
    let has_ties = if step == 1 {
        accumulate_steps(total, margins, order.as_chunks::<1>().0.iter(), double_ranks, count_non_negative)
    } else {
        accumulate_steps(total, margins, order.chunks(step), double_ranks, count_non_negative)
    };
    if has_ties {
        accumulate_steps(&mut initial_total, margins, order.chunks(step), double_ranks, |halves, rank| {
            *rank -= count_negative_lanes(halves.map(|half| half.simd_eq(i16x8::ZERO)));
        });
    }
}

/// Adds the rows of each of `steps` to `sum`, then calls `update_rank`. Returns whether any margin was 0 after a step.
#[inline(never)]
fn accumulate_steps(
    sum: &mut Strip,
    margins: &[Strip],
    steps: impl Iterator<Item = impl AsRef<[u32]>>,
    double_ranks: &mut [u16],
    update_rank: impl Fn([i16x8; 2], &mut u16),
) -> bool {
    let (mut total, mut min_bits) = (*sum, u16x8::splat(1));
    for (rows, rank) in steps.zip(double_ranks) {
        total = rows.as_ref().iter().fold(total, |total, &row| total.add_lanes(&margins[row as usize]));
        let halves = total.narrow_to_i16();
        update_rank(halves, rank);
        min_bits = min_bits.min(cast::<_, u16x8>(halves[0]).min(cast(halves[1])));
    }
    *sum = total;
    min_bits.simd_eq(u16x8::ZERO).any()
}
