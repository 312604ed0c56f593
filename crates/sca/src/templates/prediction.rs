//! Converts a template's scores to log-probabilities, four traces at a time so that the data stays in the cache.

use crate::exponential::ScaledExp2;
use crate::walsh::transform_walsh_x4;
use std::f32::consts::LOG2_E;
use wide::f32x4;

/// For each intermediate value, one SIMD lane for each of four traces.
pub(super) type ValueScores = [f32x4; 256];

/// Writes the normalised log-probabilities of four traces to `out`. `score` computes the scores of one discriminant. If
/// `discriminant_count` exceeds 1, consecutive discriminants are pairs of shares.
pub(super) fn write_log_probabilities(
    discriminant_count: usize,
    score: impl Fn(usize, &mut ValueScores),
    out: &mut [f32; 4 * 256],
) {
    let mut log_probabilities = [f32x4::ONE; 256];
    let total = if discriminant_count == 1 {
        score(0, &mut log_probabilities);
        subtract_max(&mut log_probabilities);
        log_probabilities.iter().fold(f32x4::ZERO, |total, &log_probability| total + approximate_exp(log_probability))
    } else {
        let mut pair = [[f32x4::ZERO; 256]; 2];
        for first in (0..discriminant_count - 1).step_by(2) {
            pair.iter_mut().zip(first..).for_each(|(scores, discriminant)| score(discriminant, scores));
            multiply_by_xor_distribution(&mut pair, &mut log_probabilities);
        }
        let total = log_probabilities.iter().fold(f32x4::ZERO, |total, &probability| total + probability);
        log_probabilities.iter_mut().for_each(|probability| *probability = probability.ln());
        total
    };
    let (total, out) = (total.ln(), out.as_chunks_mut::<4>().0);
    for (chunk_index, values) in log_probabilities.as_chunks::<4>().0.iter().enumerate() {
        for (trace, log_probabilities) in
            f32x4::transpose(values.map(|log_probability| log_probability - total)).into_iter().enumerate()
        {
            out[64 * trace + chunk_index] = log_probabilities.into();
        }
    }
}

/// Subtracts each trace's maximum score from its scores.
fn subtract_max(scores: &mut ValueScores) {
    let chunk_maxima = scores.as_chunks::<4>().0.iter().map(|&[a, b, c, d]| a.fast_max(b).fast_max(c.fast_max(d)));
    let max = chunk_maxima.fold(f32x4::splat(f32::NEG_INFINITY), f32x4::fast_max);
    scores.iter_mut().for_each(|score| *score -= max);
}

#[inline(always)]
fn approximate_exp(score: f32x4) -> f32x4 {
    ScaledExp2::new(1.0).evaluate(score * LOG2_E)
}

/// Multiplies `probabilities` by the distribution of the XOR of two bytes, whose scores are in `pair`.
fn multiply_by_xor_distribution(pair: &mut [ValueScores; 2], probabilities: &mut ValueScores) {
    for scores in pair.iter_mut() {
        subtract_max(scores);
        scores.iter_mut().for_each(|score| *score = approximate_exp(*score));
        transform_walsh_x4(scores);
    }
    let [first, second] = pair;
    let factor = f32x4::ONE / (first[0] * second[0] * 256.0);
    first.iter_mut().zip(second).for_each(|(left, right)| *left *= *right * factor);
    transform_walsh_x4(first);
    // Probabilities below 1e-6 are within the transform's rounding error, so they are clamped.
    probabilities.iter_mut().zip(first).for_each(|(probability, xor)| *probability *= xor.fast_max(f32x4::splat(1e-6)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Stream, create_rng};
    use rand::RngExt;
    use std::array::from_fn;

    #[test]
    fn probabilities_match_the_reference() {
        for (seed, discriminant_count) in (0..6).zip([1, 2, 6].into_iter().cycle()) {
            let mut rng = create_rng(seed, Stream::Device, 0);
            let scores: Vec<[[f32; 4]; 256]> =
                (0..discriminant_count).map(|_| from_fn(|_| from_fn(|_| rng.random_range(90.0..98.0)))).collect();
            let mut actual = [0.0; 4 * 256];
            write_log_probabilities(
                discriminant_count,
                |discriminant, out| *out = scores[discriminant].map(f32x4::from),
                &mut actual,
            );
            for (trace, actual) in actual.chunks(256).enumerate() {
                let probability =
                    |discriminant: usize, value: usize| f64::from(scores[discriminant][value][trace]).exp();
                let xor = |first, value| {
                    (0..256).map(|mask| probability(first, mask) * probability(first + 1, value ^ mask)).sum::<f64>()
                };
                let probabilities: [f64; 256] = from_fn(|value| match discriminant_count {
                    1 => probability(0, value),
                    _ => (0..discriminant_count).step_by(2).map(|first| xor(first, value)).product(),
                });
                let total: f64 = probabilities.iter().sum();
                assert!(
                    actual
                        .iter()
                        .zip(probabilities)
                        .all(|(&log_probability, expected)| (f64::from(log_probability) - (expected / total).ln())
                            .abs()
                            < 1e-3)
                );
            }
        }
    }
}
