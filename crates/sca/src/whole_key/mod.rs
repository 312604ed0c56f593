//! Combines the scores of 16 key bytes: the rank of the full key among all 2^128, and key enumeration by score.

mod enumeration;
mod rank;

pub use enumeration::enumerate_keys;
pub use rank::{RankEstimate, estimate_log2_rank};

/// Each byte's score for each candidate, as a log-likelihood.
pub type KeyScores = [[f32; 256]; 16];

/// Returns the best score minus each candidate's score.
fn compute_gaps(scores: &[f32; 256]) -> [f32; 256] {
    let best = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    scores.map(|score| best - score)
}

/// Returns the remaining entropy of the key in bits, assuming that `scores` are calibrated.
pub fn compute_entropy(scores: &KeyScores) -> f32 {
    let byte_entropy = |gaps: [f32; 256]| {
        let total: f32 = gaps.iter().map(|gap| (-gap).exp()).sum();
        total.ln() + gaps.iter().map(|gap| gap * (-gap).exp()).sum::<f32>() / total
    };
    scores.iter().map(compute_gaps).map(byte_entropy).sum::<f32>() / std::f32::consts::LN_2
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Block;
    use crate::random::{Stream, create_rng};
    use rand::RngExt;

    /// Returns scores, a key and its exact rank. Four bytes have 20 plausible candidates each, so all plausible keys
    /// can be listed.
    fn generate_case(seed: u32) -> (KeyScores, Block, u64) {
        let mut rng = create_rng(seed, Stream::Attacks, 0);
        let (mut scores, key): (KeyScores, Block) = ([[-1e4; 256]; 16], rng.random());
        let mut totals = vec![0.0f64];
        for (byte, scores) in scores.iter_mut().enumerate() {
            let candidates = (0..if byte % 4 == 1 { 20 } else { 1 }).map(|offset| usize::from(key[byte] ^ offset));
            let byte_scores: Vec<f32> =
                candidates.map(|index| (scores[index] = rng.random_range(0.0..6.0), scores[index]).1).collect();
            totals = totals
                .iter()
                .flat_map(|total| byte_scores.iter().map(move |&score| total + f64::from(score)))
                .collect();
        }
        let rank = totals.iter().filter(|&&total| total >= totals[0]).count();
        (scores, key, rank as u64)
    }

    #[test]
    fn bounds_contain_the_exact_rank_and_the_estimate_is_close() {
        for (scores, key, exact_rank) in (0..30).map(generate_case) {
            let (RankEstimate { lower_bound, estimate, upper_bound }, exact_rank) =
                (estimate_log2_rank(&scores, &key), (exact_rank as f32).log2());
            assert!(
                lower_bound <= exact_rank + 1e-4
                    && exact_rank <= upper_bound + 1e-4
                    && (estimate - exact_rank).abs() < 0.2,
                "{lower_bound} {estimate} {upper_bound} {exact_rank}"
            );
        }
    }

    #[test]
    fn uniform_scores_give_the_median_rank() {
        let RankEstimate { lower_bound, estimate, upper_bound } = estimate_log2_rank(&[[0.0; 256]; 16], &[7; 16]);
        assert_eq!([lower_bound, estimate, upper_bound], [0.0, 127.0, 128.0]);
        assert!((compute_entropy(&[[0.0; 256]; 16]) - 128.0).abs() < 1e-3);
    }

    #[test]
    fn enumeration_has_no_duplicates_and_finds_the_key_near_its_rank() {
        for (scores, key, exact_rank) in (0..10).map(generate_case) {
            let mut visited = std::collections::HashSet::new();
            let is_key = &mut |candidate: &Block| {
                visited.insert(*candidate).then_some(*candidate == key).expect("key must not be enumerated twice")
            };
            assert_eq!(enumerate_keys(&scores, 1 << 20, is_key, &mut |_| ()), Some(key));
            assert!(visited.len() as u64 <= 8 * exact_rank + 8, "{} for {exact_rank}", visited.len());

            let mut count = 0;
            assert_eq!(enumerate_keys(&scores, 1_000, &mut |_| (count += 1, false).1, &mut |_| ()), None);
            assert_eq!(count, 1_000);
        }
    }
}
