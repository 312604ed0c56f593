//! Attacks: random samples of traces without replacement, and the resulting key ranks.

use super::pruning::rank_strips;
use super::{Curve, Scores};
use crate::random::SeededRng;
use crate::{Result, ensure, format_thousands};
use rand::RngExt;
use std::ops::Range;

const MAX_ATTACKS: usize = 10_000;
/// The number of row indices buffered at a time, which bounds memory for any attack count.
const MAX_BATCH_INDICES: usize = 1 << 19;

/// The source of each attack's row indices.
pub enum Order<'a> {
    /// Each attack samples rows without replacement.
    Random(SeededRng),
    /// The row indices of all attacks, concatenated.
    Explicit(&'a [u32]),
}

/// The parameters of a guessing entropy estimate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attacks {
    /// The number of attacks.
    pub count: usize,
    /// The number of traces per attack.
    pub trace_count: usize,
    /// The rank is computed after every `step` traces, and after the last.
    pub step: usize,
}

impl Attacks {
    /// Checks the fields for a set of `row_count` traces. `paths` are the setting paths of `count`, `trace_count` and
    /// `step`, for error messages.
    pub fn validate(&self, row_count: usize, paths: [&str; 3]) -> Result<()> {
        let (Self { count, trace_count, step }, [count_path, traces_path, step_path]) = (*self, paths);
        ensure!(
            (1..=MAX_ATTACKS).contains(&count),
            InvalidSettings at count_path,
            "{count_path} is {count}; choose 1 to {}.",
            format_thousands(MAX_ATTACKS)
        );
        ensure!(step >= 1, InvalidSettings at step_path, "{step_path} is 0; choose 1 or more.");
        ensure!(
            (1..=row_count).contains(&trace_count),
            InvalidSettings at traces_path,
            "{traces_path} is {}, but the set under attack has {row_count} traces; choose 1 to {row_count}.",
            format_thousands(trace_count),
            row_count = format_thousands(row_count)
        );
        Ok(())
    }

    /// The number of points on the curve.
    pub fn point_count(&self) -> usize {
        self.trace_count.div_ceil(self.step)
    }

    /// Runs all attacks on `scores` and returns the curve.
    pub fn compute_curve(&self, scores: &Scores, order: Order) -> Curve {
        let mut curve = Curve {
            rotated_evidence: scores.rotated_evidence(),
            ..self.sum_ranks(scores, order, 0..self.count).to_curve()
        };
        curve.update_trace_counts(self.count);
        curve
    }

    /// Runs the attacks in `attack_range`, so that the attacks can be partitioned among workers.
    pub fn sum_ranks(&self, scores: &Scores, mut order: Order, attack_range: Range<usize>) -> RankSums {
        let point_count = self.point_count();
        let (mut rank_sums, mut successes) = (vec![0u32; point_count], vec![0u32; point_count]);
        let mut pool: Vec<u32> = (0..scores.row_count() as u32).collect();
        let (mut rows, mut double_ranks) = (Vec::new(), Vec::new());
        let batch_size = (MAX_BATCH_INDICES / self.trace_count).max(1);
        if let Order::Random(rng) = &mut order {
            (0..attack_range.start).for_each(|_| _ = sample_rows(&mut pool, self.trace_count, rng));
        }
        for first in attack_range.clone().step_by(batch_size) {
            let attack_count = batch_size.min(attack_range.end - first);
            rows.clear();
            for attack in first..first + attack_count {
                rows.extend_from_slice(match &mut order {
                    Order::Random(rng) => sample_rows(&mut pool, self.trace_count, rng),
                    Order::Explicit(indices) => &indices[attack * self.trace_count..][..self.trace_count],
                });
            }
            double_ranks.clear();
            double_ranks.resize(attack_count * point_count, 0);
            for [first, second] in scores.strips().as_chunks().0 {
                rank_strips([first, second], self, &rows, &mut double_ranks);
            }
            for ranks in double_ranks.chunks(point_count) {
                for ((sum, successes), &ranks) in rank_sums.iter_mut().zip(&mut successes).zip(ranks) {
                    *sum += u32::from(ranks);
                    *successes += u32::from(ranks == 0);
                }
            }
        }
        RankSums { attacks: *self, evidence: scores.evidence(), sums: [rank_sums, successes].concat() }
    }
}

/// Integer sums over attacks, so that partial results merge exactly.
#[derive(Debug, Clone, PartialEq)]
pub struct RankSums {
    pub attacks: Attacks,
    pub evidence: f64,
    /// The sum of the doubled ranks at each point, followed by the success count at each point.
    pub sums: Vec<u32>,
}

impl RankSums {
    /// Adds the sums of a disjoint range of attacks.
    pub fn merge(mut self, other: Self) -> Self {
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, addend)| *sum += addend);
        self
    }

    /// Converts the sums over all attacks to a curve.
    pub fn to_curve(&self) -> Curve {
        let Attacks { count, trace_count, step } = self.attacks;
        let (rank_sums, successes) = self.sums.split_at(self.attacks.point_count());
        let mean = |sums: &[u32], divisor: usize| sums.iter().map(|&sum| sum as f32 / divisor as f32).collect();
        let counts = (1..=rank_sums.len()).map(|point| (point * step).min(trace_count) as u32).collect();
        Curve::new(counts, mean(rank_sums, 2 * count), mean(successes, count), self.evidence, count)
    }
}

/// Samples `count` elements of `pool` without replacement, by a partial Fisher-Yates shuffle. The sample is uniform for
/// any initial order of `pool`.
pub fn sample_rows<'a>(pool: &'a mut [u32], count: usize, rng: &mut SeededRng) -> &'a [u32] {
    let row_count = pool.len() as u32;
    for index in 0..count {
        pool.swap(index, rng.random_range(index as u32..row_count) as usize);
    }
    &pool[..count]
}
