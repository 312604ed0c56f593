//! Estimates the rank of a key by convolving its bytes' score histograms (Glowacz, Grosso, Poussier, Schüth and
//! Standaert, FSE 2015). Only keys that score at least as high affect the rank, so the bins span only the key's gap to
//! the best score.

use super::{KeyScores, compute_gaps};
use crate::Block;

const BIN_COUNT: usize = 512;
/// The maximum total rounding error in bins: half a bin for each of 16 bytes.
const MAX_BIN_ERROR: usize = 8;
/// Each byte's histogram is scaled by this, because counts reach 2^128 and would overflow `f32`.
const COUNT_SCALE: f32 = 1.0 / 16.0;

/// A key's rank and its bounds as base-2 logarithms, so the best key has 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RankEstimate {
    pub lower_bound: f32,
    pub estimate: f32,
    pub upper_bound: f32,
}

/// Estimates the rank of `key` among all 2^128 keys.
pub fn estimate_log2_rank(scores: &KeyScores, key: &Block) -> RankEstimate {
    let gaps = scores.each_ref().map(compute_gaps);
    let key_gaps = || gaps.iter().zip(key).map(|(gaps, &byte)| gaps[usize::from(byte)]);
    let total_gap: f32 = key_gaps().sum();
    if total_gap == 0.0 {
        let upper_bound: f32 =
            gaps.iter().map(|gaps| (gaps.iter().filter(|&&gap| gap == 0.0).count() as f32).log2()).sum();
        return RankEstimate {
            lower_bound: 0.0,
            estimate: upper_bound - 1.0 + (1.0 + (-upper_bound).exp2()).log2(),
            upper_bound,
        };
    }
    let bin = |gap: f32| (gap / total_gap * BIN_COUNT as f32 + 0.5) as usize;
    let mut counts = [0.0; BIN_COUNT + MAX_BIN_ERROR + 1];
    counts[0] = 1.0;
    for gaps in &gaps {
        let mut histogram = [0.0; BIN_COUNT + MAX_BIN_ERROR + 1];
        gaps.iter()
            .map(|&gap| bin(gap))
            .filter(|&bin| bin <= BIN_COUNT + MAX_BIN_ERROR)
            .for_each(|bin| histogram[bin] += COUNT_SCALE);
        let previous = std::mem::replace(&mut counts, [0.0; BIN_COUNT + MAX_BIN_ERROR + 1]);
        for (bin, &candidate_count) in
            histogram.iter().enumerate().filter(|(_, candidate_count)| **candidate_count > 0.0)
        {
            counts[bin..].iter_mut().zip(&previous).for_each(|(count, previous)| *count += candidate_count * previous);
        }
    }
    let count_below =
        |bin: usize| counts[..bin].iter().map(|&count| f64::from(count)).sum::<f64>() / f64::from(COUNT_SCALE).powi(16);
    let key_bin = key_gaps().map(bin).sum::<usize>().min(BIN_COUNT + MAX_BIN_ERROR);
    let [lower_bound, estimate, upper_bound] = [
        count_below(BIN_COUNT - MAX_BIN_ERROR) + 1.0,
        (count_below(key_bin) + count_below(key_bin + 1) + 1.0) / 2.0,
        count_below(BIN_COUNT + MAX_BIN_ERROR + 1),
    ]
    .map(|count| count.log2() as f32);
    RankEstimate { lower_bound, estimate, upper_bound }
}
