//! Detects outlier samples and traces, such as overrange values, clipping and missed triggers. The thresholds are high
//! enough that the normal variation of traces does not reach them.

use crate::algebra::subsample_indices;
use crate::{Points, Samples, Traces};

/// The number of rows used to estimate each sample's median and scale.
const SAMPLED_ROWS: usize = 256;
/// The number of evenly spaced samples used to compare traces.
const SAMPLED_POINTS: usize = 64;
/// A sample further than this from its median, in units of its scale, is invalid.
const MAX_SAMPLE_DEVIATION: f32 = 1_000.0;
/// The minimum number of rows for reliable statistics.
const MIN_ROWS: usize = 20;

/// The median, and a scale estimate that equals the standard deviation for normally distributed values.
#[derive(Clone, Copy)]
struct RobustStatistics {
    median: f32,
    scale: f32,
}

fn get_percentile(sorted: &[f32], percent: usize) -> f32 {
    sorted.get(sorted.len().saturating_sub(1) * percent / 100).copied().unwrap_or(0.0)
}

fn sort_finite(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f32::total_cmp);
    values
}

fn compute_robust_statistics(traces: &Traces, points: &[usize]) -> Vec<RobustStatistics> {
    let block = traces.read_centred(
        subsample_indices(traces.row_count(), SAMPLED_ROWS),
        &Points::Indices(points.to_vec()),
        &vec![0.0; points.len()],
    );
    let summarise = |values: Vec<f32>| RobustStatistics {
        median: get_percentile(&values, 50),
        scale: (get_percentile(&values, 90) - get_percentile(&values, 10)) / 2.56,
    };
    block.columns().into_iter().map(|column| summarise(sort_finite(column.iter().copied()))).collect()
}

/// Returns the median of the non-zero scales, which serves as a lower bound for every sample's scale.
fn compute_typical_scale(statistics: &[RobustStatistics]) -> f32 {
    get_percentile(&sort_finite(statistics.iter().map(|statistics| statistics.scale).filter(|&scale| scale > 0.0)), 50)
}

/// Replaces each NaN, infinite or overrange sample with the median of its column. Returns the number of replacements in
/// each row.
pub fn impute_samples(traces: &mut Traces) -> Vec<usize> {
    let (width, mut counts) = (traces.width, vec![0; traces.row_count()]);
    let Samples::F32(values) = &traces.samples else { return counts };
    let sampled = compute_robust_statistics(traces, &subsample_indices(width, SAMPLED_POINTS).collect::<Vec<_>>());
    let typical_scale =
        Some(compute_typical_scale(&sampled)).filter(|&scale| scale > 0.0 && counts.len() >= MIN_ROWS).unwrap_or(1e12);
    // A fast first pass finds the columns whose range is large enough to contain an invalid sample.
    let mut is_suspect = vec![false; width];
    for row in values.chunks_exact(width) {
        for ((is_suspect, value), first) in is_suspect.iter_mut().zip(row).zip(values) {
            let is_near = (value - first).abs() < MAX_SAMPLE_DEVIATION / 2.0 * typical_scale;
            *is_suspect |= !is_near;
        }
    }
    let suspects: Vec<usize> = (0..width).filter(|&point| is_suspect[point]).collect();
    let statistics = compute_robust_statistics(traces, &suspects);
    let Samples::F32(values) = &mut traces.samples else { return counts };
    for (row, count) in values.chunks_exact_mut(width).zip(&mut counts) {
        for (&point, RobustStatistics { median, scale }) in suspects.iter().zip(&statistics) {
            // If most values of a column are overrange, its median and scale are overrange too.
            let are_statistics_invalid = median.abs().max(*scale) > 1e15;
            let is_valid = !are_statistics_invalid
                && (row[point] - median).abs() <= MAX_SAMPLE_DEVIATION * scale.max(typical_scale);
            if !is_valid {
                (row[point], *count) = (if are_statistics_invalid { 0.0 } else { *median }, *count + 1);
            }
        }
    }
    counts
}

/// Returns, for each trace, whether it is an outlier.
pub fn find_outlier_rows(traces: &Traces) -> Vec<bool> {
    let points: Vec<usize> = subsample_indices(traces.width, SAMPLED_POINTS).collect();
    let statistics = compute_robust_statistics(traces, &points);
    let (typical_scale, row_count) = (compute_typical_scale(&statistics), traces.row_count());
    if row_count < MIN_ROWS || typical_scale == 0.0 {
        return vec![false; row_count];
    }
    let (medians, factors): (Vec<f32>, Vec<f32>) =
        statistics.iter().map(|statistics| (statistics.median, statistics.scale.max(typical_scale).recip())).unzip();
    let (points, mut distances) = (Points::Indices(points), Vec::with_capacity(row_count));
    for first in (0..row_count).step_by(SAMPLED_ROWS) {
        let block = traces.read_centred(first..row_count.min(first + SAMPLED_ROWS), &points, &medians);
        let rows = crate::algebra::as_flat_slice(&block).chunks_exact(factors.len());
        distances.extend(rows.map(|row| {
            row.iter().zip(&factors).map(|(deviation, factor)| (deviation * factor).powi(2)).sum::<f32>().sqrt()
        }));
    }
    // Both bounds exceed 6 standard deviations, even if all samples are perfectly correlated. The 99th percentile gives
    // the tighter bound, and the 90th tolerates up to 10% of corrupt traces.
    let sorted_distances = sort_finite(subsample_indices(row_count, 4_096).map(|row| distances[row]));
    let tight_bound = if row_count >= 1_000 { 2.5 * get_percentile(&sorted_distances, 99) } else { f32::INFINITY };
    let bound = tight_bound.min(4.0 * get_percentile(&sorted_distances, 90));
    distances.into_iter().map(|distance| distance > bound).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{SeededRng, Stream, create_rng};
    use rand::RngExt;
    use rand_distr::StandardNormal;

    /// Each trace has a random offset of standard deviation `offset_deviation`, which may far exceed its noise.
    fn generate_clean_samples(rng: &mut SeededRng, row_count: usize, width: usize, offset_deviation: f32) -> Vec<f32> {
        let mut normal = || rng.sample::<f32, _>(StandardNormal);
        (0..row_count)
            .flat_map(|_| [offset_deviation * normal()].repeat(width))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|offset| 50.0 + offset + normal())
            .collect()
    }

    #[test]
    fn clean_traces_of_any_shape_have_no_outliers() {
        for seed in 0..60 {
            let rng = &mut create_rng(seed, Stream::Device, 0);
            let (row_count, width) = (rng.random_range(200..5_000), rng.random_range(1..100));
            let samples =
                Samples::F32(generate_clean_samples(rng, row_count, width, [0.0, 1.0, 30.0][seed as usize % 3]));
            let mut traces = Traces { samples, width };
            assert_eq!(
                (impute_samples(&mut traces), find_outlier_rows(&traces)),
                (vec![0; row_count], vec![false; row_count]),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn invalid_samples_are_imputed_and_outlier_rows_are_flagged() {
        for seed in 0..20 {
            let rng = &mut create_rng(seed, Stream::Device, 0);
            let mut values = generate_clean_samples(rng, 300, 90, 1.0);
            let (outlier_row, invalid_indices) = (rng.random_range(100..300), [rng.random_range(0..90), 97, 5_000]);
            values[90 * outlier_row..][..90].fill(127.0);
            invalid_indices
                .into_iter()
                .zip([9.9e37, f32::NAN, f32::NEG_INFINITY])
                .for_each(|(index, value)| values[index] = value);
            let mut traces = Traces { samples: Samples::F32(values), width: 90 };
            let expected_counts: Vec<usize> =
                (0..300).map(|row| invalid_indices.iter().filter(|&&index| index / 90 == row).count()).collect();
            assert_eq!(impute_samples(&mut traces), expected_counts);
            assert_eq!(find_outlier_rows(&traces), (0..300).map(|row| row == outlier_row).collect::<Vec<_>>());
        }
    }
}
