//! Estimates the pattern, and tests whether aligning to it improves on fitting noise.

use super::matching::{Match, Matcher};
use super::rows::{Row, compute_energy, compute_mean, compute_percentile, compute_residual, dot, subtract_mean};
use super::shift_estimates::ShiftEstimates;
use super::whitening::WhiteningFilter;
use super::{Alignment, read_segment};
use crate::Traces;
use crate::algebra::subsample_indices;

const MIN_ROWS: usize = 12;
/// The number of rows used to detect already aligned traces and to estimate the noise.
const PROBE_ROWS: usize = 48;
/// The number of candidates for the initial pattern. Any single row may be corrupt or have a large shift.
const CANDIDATE_ROWS: usize = 5;
const MIN_SEGMENT_LENGTH: usize = 32;
/// With a quarter of this length added at each end, the pattern still fits an FFT of 8,192 samples.
pub const MAX_SEGMENT_LENGTH: usize = 5_400;
/// A row with this multiple of the median energy is treated as clipped or overrange.
const MAX_ENERGY_RATIO: f32 = 25.0;
/// The minimum reduction in log squared distance that justifies losing samples at the edges.
const MIN_IMPROVEMENT: f32 = 0.05;
/// Choosing among identical clock cycles by their noise reduces the log squared distance by less than this.
const CYCLE_IMPROVEMENT_THRESHOLD: f32 = 0.1;
/// Even strongly autocorrelated noise reduces the log squared distance by less than half of this.
const CONCLUSIVE_IMPROVEMENT: f32 = 2.5;

/// See [`Alignment::fit`].
pub fn fit_alignment(traces: &Traces) -> Option<Alignment> {
    let length = traces.width.min(MAX_SEGMENT_LENGTH);
    if traces.row_count() < MIN_ROWS || length < MIN_SEGMENT_LENGTH {
        return None;
    }
    let (start, shift_limit) = (find_max_energy_start(traces, length), length / 4);
    let probe_rows = read_segments(traces, PROBE_ROWS, start, length);
    if probe_rows.len() < MIN_ROWS || is_aligned(&probe_rows, shift_limit) {
        return None;
    }

    let rows = read_segments(traces, Alignment::MAX_FIT_ROWS, start, length);
    if rows.len() < MIN_ROWS {
        return None;
    }
    let coarse = match_middle_segments(&rows, select_initial_pattern(&probe_rows, shift_limit), shift_limit);
    let coarse = ShiftEstimates::from_shifts(coarse.iter().map(|best_match| best_match.shift).collect(), shift_limit);
    let coarse = coarse.rematch_rows(&rows, Matcher::find_best_shift);
    let whitened = whiten_rows(&rows, coarse.compute_residuals(&rows));
    let unconstrained = coarse.iterate_to_convergence(&whitened, Matcher::find_best_shift, shift_limit);

    // If all clock cycles are identical, only noise distinguishes them, and the nearest cycle is the most likely.
    let unshifted = ShiftEstimates { max_shift: shift_limit, ..ShiftEstimates::zeros(rows.len()) };
    let nearest = unshifted.rematch_rows(&rows, Matcher::find_nearest_shift).iterate_to_convergence(
        &rows,
        Matcher::find_nearest_shift,
        shift_limit,
    );
    let improvements = unconstrained.compute_improvements(&nearest, &whitened);
    let do_cycles_differ = compute_mean(&improvements) > CYCLE_IMPROVEMENT_THRESHOLD
        || compute_percentile(improvements.into_iter(), 99) > 5.0 * CYCLE_IMPROVEMENT_THRESHOLD;
    let mut estimates = if do_cycles_differ { unconstrained } else { nearest };

    is_improvement_significant(&estimates, &rows, &whitened, shift_limit).then(|| {
        estimates.shrink_max_shift();
        let pattern = estimates.trim_margins(&estimates.compute_pattern(&rows)).to_vec();
        Alignment { start: start + estimates.margin(), max_shift: estimates.max_shift, pattern }
    })
}

fn is_improvement_significant(estimates: &ShiftEstimates, rows: &[Row], whitened: &[Row], shift_limit: usize) -> bool {
    // On pure noise, the best of n shifts improves the chi-square statistic by up to about 2 ln n, and by more if there
    // are few rows.
    let threshold = 4.0 * (2.0 * shift_limit as f32).ln() * (1.0 + 40.0 / rows.len() as f32);
    let [raw_improvement, whitened_improvement] = [rows, whitened]
        .map(|rows| compute_mean(&estimates.compute_improvements(&ShiftEstimates::zeros(rows.len()), rows)));
    raw_improvement > MIN_IMPROVEMENT
        && (whitened_improvement > CONCLUSIVE_IMPROVEMENT
            || whitened_improvement * estimate_effective_sample_count(&estimates.compute_residuals(whitened))
                > threshold)
}

/// Whitens `rows`. The filter is fitted to the lower-energy half of `residuals`, because those of misaligned rows
/// contain the pattern.
fn whiten_rows(rows: &[Row], mut residuals: Vec<Row>) -> Vec<Row> {
    residuals.truncate(2 * PROBE_ROWS);
    let median_energy = compute_percentile(residuals.iter().map(|row| compute_energy(row)), 50);
    residuals.retain(|row| compute_energy(row) <= median_energy);
    let whitening = WhiteningFilter::from_noise(&residuals);
    rows.iter().map(|row| whitening.apply(row)).collect()
}

/// Reads the centred segments of at most `max_rows` rows. Constant and overrange rows are dropped, because they would
/// corrupt the pattern.
fn read_segments(traces: &Traces, max_rows: usize, start: usize, length: usize) -> Vec<Row> {
    let mut segment = vec![0.0; length];
    let read_row = |row| {
        read_segment(traces, row, start, &mut segment);
        subtract_mean(&segment)
    };
    let mut rows: Vec<Row> = subsample_indices(traces.row_count(), max_rows).map(read_row).collect();
    let bound = MAX_ENERGY_RATIO * compute_percentile(rows.iter().map(|row| compute_energy(row)), 50);
    rows.retain(|row| (f32::MIN_POSITIVE..bound).contains(&compute_energy(row)));
    rows
}

/// Returns the start of the segment with the highest variance over time. Long traces may be mostly idle.
fn find_max_energy_start(traces: &Traces, length: usize) -> usize {
    let last_start = traces.width - length;
    let mean_energy = |start| {
        let rows = read_segments(traces, CANDIDATE_ROWS, start, length);
        rows.iter().map(|row| compute_energy(row)).sum::<f32>() / rows.len().max(1) as f32
    };
    let starts = (0..last_start).step_by(length / 2).chain([last_start]);
    starts.map(|start| (start, mean_energy(start))).max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(start, _)| start)
}

/// Matches each row, without `max_shift` samples at each end, against a `pattern` no longer than the row.
fn match_middle_segments(rows: &[Row], pattern: &[f32], max_shift: usize) -> Vec<Match> {
    let mut matcher = Matcher::new(pattern, max_shift);
    rows.iter().map(|row| matcher.find_best_match(&row[max_shift..row.len() - max_shift])).collect()
}

/// Whether every row matches the mean trace best at shift 0, or has a small distance at shift 0 that is under twice the
/// best one. The second case covers matches at a whole number of clock cycles.
fn is_aligned(rows: &[Row], max_shift: usize) -> bool {
    let pattern = ShiftEstimates::zeros(rows.len()).compute_pattern(rows);
    rows.iter().zip(match_middle_segments(rows, &pattern, max_shift)).all(|(row, best_match)| {
        let middle = subtract_mean(&row[max_shift..row.len() - max_shift]);
        let distance =
            |shift: i32| compute_energy(&compute_residual(&middle, &pattern[(max_shift as i32 - shift) as usize..]));
        best_match.shift == 0 || distance(0) < (0.1 * compute_energy(&middle)).min(2.0 * distance(best_match.shift))
    })
}

/// Returns the candidate row that the other rows match best.
fn select_initial_pattern(rows: &[Row], max_shift: usize) -> &Row {
    let similarity = |pattern: &Row| {
        match_middle_segments(rows, pattern, max_shift).iter().map(|best_match| best_match.gain).sum::<f32>()
            * compute_energy(pattern).sqrt()
    };
    let candidates = subsample_indices(rows.len(), CANDIDATE_ROWS).map(|row| (&rows[row], similarity(&rows[row])));
    candidates.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(&rows[0], |(row, _)| row)
}

/// Estimates the number n of independent samples per row: unrelated rows have a mean squared correlation of 1 / n.
/// Autocorrelated noise has a small n, so it can match closely by chance.
fn estimate_effective_sample_count(rows: &[Row]) -> f32 {
    let squared_correlation = |pair: &[Row]| {
        let norms = compute_energy(&pair[0]).sqrt() * compute_energy(&pair[1]).sqrt();
        if norms > 0.0 { (dot(&pair[0], &pair[1]) / norms).powi(2) } else { 0.0 }
    };
    ((rows.len() - 1) as f32 / rows.windows(2).map(squared_correlation).sum::<f32>()).min(rows[0].len() as f32)
}
