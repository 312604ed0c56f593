//! Computes ranks for two strips of candidates at a time, skipping candidates that cannot affect the rank.
//!
//! A candidate that scores below the true key adds nothing to its rank. Once all margins of both strips are far below
//! 0, [`UpperBounds`] checks that they stay negative, and exact sums are computed only where that check fails.

use super::Attacks;
use super::ranks::{STRIP_WIDTH, Strip, add_double_ranks};
use super::upper_bounds::UpperBounds;
use std::cell::LazyCell;

/// The minimum number of traces between two checks of the margins.
const MIN_CHECK_INTERVAL: usize = 32;
/// A cumulative margin rarely returns to 0 from this many typical margins below it, times the square root of the trace
/// count.
const PRUNING_THRESHOLD: f32 = 2.5;
/// The number of rows used to estimate the typical margin.
const SAMPLED_ROWS: usize = 64;

/// The exact cumulative margins of one strip in one attack.
#[derive(Clone, Copy, Default)]
struct RunningSum {
    total: Strip,
    row_count: usize,
}

impl RunningSum {
    /// Accumulates the rows of `order` up to index `end`, which is a multiple of `step` or at least `order.len()`.
    fn advance(&mut self, margins: &[Strip], order: &[u32], step: usize, end: usize, double_ranks: &mut [u16]) {
        let rows = &order[self.row_count..end.min(order.len())];
        add_double_ranks(&mut self.total, margins, rows, step, &mut double_ranks[self.row_count / step..]);
        self.row_count += rows.len();
    }
}

/// Adds the contribution of two strips to `double_ranks`, for every point of every attack. `orders` contains the
/// attacks' row indices.
pub fn rank_strips(strips: [&[Strip]; 2], attacks: &Attacks, orders: &[u32], double_ranks: &mut [u16]) {
    let (trace_count, step, point_count) =
        (attacks.trace_count, attacks.step.min(attacks.trace_count), attacks.point_count());
    let (interval, typical_margin) = (MIN_CHECK_INTERVAL.next_multiple_of(step), estimate_typical_margin(strips[1]));

    let [first, second] = strips.map(|margins| {
        let sum_until_prunable = |(order, ranks): (&[u32], &mut [u16])| {
            let mut sum = RunningSum::default();
            while sum.row_count < trace_count
                && sum.total.max_margin() >= -PRUNING_THRESHOLD * typical_margin * (sum.row_count as f32).sqrt()
            {
                sum.advance(
                    margins,
                    order,
                    step,
                    sum.row_count + interval * (1 + sum.row_count / (2 * interval)),
                    ranks,
                );
            }
            sum
        };
        Vec::from_iter(orders.chunks(trace_count).zip(double_ranks.chunks_mut(point_count)).map(sum_until_prunable))
    });

    let bounds = LazyCell::new(|| UpperBounds::new(strips, typical_margin));
    let sums = first.into_iter().zip(second).map(<[RunningSum; 2]>::from);
    for ((order, ranks), mut sums) in orders.chunks(trace_count).zip(double_ranks.chunks_mut(point_count)).zip(sums) {
        let mut unproved_end = Some(sums[0].row_count.max(sums[1].row_count));
        while let Some(end) = unproved_end {
            sums.iter_mut().zip(strips).for_each(|(sum, margins)| sum.advance(margins, order, step, end, ranks));
            if end >= trace_count {
                break;
            }
            let mut bound = bounds.bound_totals([&sums[0].total, &sums[1].total]);
            let failed_chunk = order[end..]
                .chunks(4 * interval)
                .position(|rows| !bounds.accumulate_and_check_negative(&mut bound, rows));
            unproved_end = failed_chunk.map(|proved_count| end + (proved_count + 1) * 4 * interval);
        }
    }
}

fn estimate_typical_margin(margins: &[Strip]) -> f32 {
    let sample = &margins[..margins.len().min(SAMPLED_ROWS)];
    let magnitudes = sample.iter().flat_map(|strip| strip.0).map(|margins| margins.abs().reduce_add());
    magnitudes.sum::<f32>() / (sample.len() * STRIP_WIDTH) as f32
}
