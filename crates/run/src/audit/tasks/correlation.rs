//! Correlation power analysis (CPA): correlates each candidate's Hamming weight with each sample. It needs no key.

use super::DatasetLayout;
use super::cumulative_scores::{CumulativeScores, TraceCountResult};
use super::scan::LeakageScanResult;
use crate::Settings;
use crate::capture::Capture;
use sca::algebra::{argsort_descending, as_flat_slice, standardise_columns, update_maxima};
use sca::candidates::CandidateCorrelator;
use sca::templates::centred_hamming_weight;
use sca::{Intermediate, Points, Result, Target};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The maximum of rows times samples to correlate. At least [`MIN_ROWS`] rows are used.
const SAMPLE_BUDGET: usize = 1 << 28;
const MIN_ROWS: usize = 2_000;
/// The number of samples converted to floats at a time.
const BLOCK_SAMPLES: usize = 1 << 21;
/// The probability that any byte is reported as found in a capture without leakage.
const FALSE_POSITIVE_RATE: f32 = 1e-3;
/// The number of combinations of byte, intermediate value and cipher direction that may be tested.
const HYPOTHESIS_COUNT: f32 = 96.0;
/// Two Hamming weights are equal with probability 1/5, so one trace contributes at most ln 5, even without noise.
const MAX_SCORE_PER_TRACE: f32 = 1.6;
/// Wrong candidates correlate too, so the best score must exceed chance by this multiple of the runner-up's excess.
const MIN_MARGIN_RATIO: f32 = 2.5;
/// The margin ratio and score difference that suffice if only one candidate competes. Other operations of a real cipher
/// can correlate strongly with a single wrong candidate.
const SINGLE_COMPETITOR_MARGIN: (f32, f32) = (1.3, 20.0);

/// The CPA result for one intermediate value of one byte, over a range of samples.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CpaResult {
    pub byte: usize,
    pub value: Intermediate,
    /// Each candidate's log-likelihood ratio against no leakage, at its best sample.
    pub scores: Vec<f32>,
    /// Each candidate's best sample.
    pub samples: Vec<usize>,
    pub scan_result: LeakageScanResult,
    row_count: usize,
}

impl CpaResult {
    /// Merges the result of another tile.
    pub fn merge(&mut self, other: &Self) {
        for candidate in 0..256 {
            let get_sort_key = |result: &Self| (result.scores[candidate], std::cmp::Reverse(result.samples[candidate]));
            if get_sort_key(other) > get_sort_key(self) {
                (self.scores[candidate], self.samples[candidate]) = (other.scores[candidate], other.samples[candidate]);
            }
        }
        self.scan_result.merge(&other.scan_result);
    }

    /// Whether the best candidate's score is significantly above both chance and the runner-up.
    pub fn is_significant(&self, sample_count: usize) -> bool {
        let order = argsort_descending(&self.scores);
        let [best, second, third] = [0, 1, 2].map(|rank| self.scores[order[rank]]);
        // Twice a score is chi-squared distributed, so a score exceeds s with probability exp(-s) / sqrt(pi s).
        let chance_score = (256.0 * sample_count as f32).ln();
        let threshold = chance_score + (HYPOTHESIS_COUNT / FALSE_POSITIVE_RATE).ln();
        let threshold = threshold - (std::f32::consts::PI * threshold).ln() / 2.0;
        let exceeds = |other: f32, margin: f32| best - chance_score >= margin * (other - chance_score);
        let beats_single_competitor = exceeds(third, MIN_MARGIN_RATIO)
            && exceeds(second, SINGLE_COMPETITOR_MARGIN.0)
            && best - second > SINGLE_COMPETITOR_MARGIN.1;
        best.min(MAX_SCORE_PER_TRACE * self.row_count.saturating_sub(2) as f32) > threshold
            && (exceeds(second, MIN_MARGIN_RATIO) || beats_single_competitor)
    }
}

fn compute_score(fraction: f32, row_count: usize) -> f32 {
    -(row_count.saturating_sub(2) as f32) / 2.0 * (-fraction.min(0.999)).ln_1p()
}

impl DatasetLayout {
    /// Returns the rows that CPA uses.
    pub fn correlated_rows(&self) -> &[usize] {
        &self.pooled_rows[..self.pooled_rows.len().min((SAMPLE_BUDGET / self.samples.len()).max(MIN_ROWS))]
    }
}

/// Runs CPA for each of `targets` on the samples in `tile`.
pub fn correlate_tile(
    capture: &Capture,
    layout: &DatasetLayout,
    targets: &[Target],
    tile: Range<usize>,
    on_progress: &mut dyn FnMut(f32),
) -> Result<Vec<CpaResult>> {
    let rows = layout.correlated_rows();
    let metadata = layout.read_metadata(capture, rows)?;
    let traces = layout.read_tile(capture, rows, tile.clone(), &mut |fraction| on_progress(fraction / 5.0))?;
    let (reference, centre, mut states) = (layout.read_reference_key(capture)?, traces.estimate_mean(), Vec::new());
    for &target in targets {
        let ground_truth = target.build_labelled(&metadata)?;
        states.push((
            CandidateCorrelator::from_ground_truth(&ground_truth),
            target.key_byte(&reference),
            [(0.0f32, tile.start); 256],
            vec![0.0f32; tile.len()],
        ));
    }
    let block_width = (BLOCK_SAMPLES / rows.len()).clamp(16, 256);
    for block_start in (0..tile.len()).step_by(block_width) {
        let span = block_start..tile.len().min(block_start + block_width);
        let features =
            standardise_columns(traces.read_centred(0..rows.len(), &Points::Span(span.clone()), &centre[span.clone()]));
        for (correlator, reference, best, explained_variances) in &mut states {
            for (offset, explained) in
                (0..=255).zip(as_flat_slice(&correlator.compute_explained_variance(&features)).chunks_exact(span.len()))
            {
                let (best, peak) = (
                    &mut best[usize::from(offset ^ *reference)],
                    update_maxima(&mut explained_variances[span.clone()], explained),
                );
                if peak > best.0 {
                    *best = (
                        peak,
                        tile.start + block_start + explained.iter().position(|&fraction| fraction == peak).unwrap_or(0),
                    );
                }
            }
        }
        on_progress(0.2 + 0.8 * span.end as f32 / tile.len() as f32);
    }
    let mut results = Vec::new();
    for (target @ &Target { byte, value, .. }, (.., best, explained_variances)) in targets.iter().zip(states) {
        // Consecutive rows with the same text have correlated drift, as in a capture sorted by plaintext, so they count
        // as one.
        let row_count = target.texts(&metadata)?.chunk_by(|a, b| target.operands(a) == target.operands(b)).count();
        let (scores, samples) =
            best.iter().map(|&(fraction, sample)| (compute_score(fraction, row_count), sample)).unzip();
        results.push(CpaResult {
            byte,
            value,
            scores,
            samples,
            scan_result: LeakageScanResult::new(layout, tile.start, &explained_variances, false),
            row_count,
        });
    }
    Ok(results)
}

/// A recovered key byte, and the sample at which it leaks most.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Peak {
    pub target: Target,
    pub key_byte: u8,
    pub sample: usize,
    pub score: f32,
}

/// Estimates the traces that CPA needs for each byte, using only the peak sample.
pub fn count_traces(
    capture: &Capture,
    layout: &DatasetLayout,
    settings: &Settings,
    peaks: &[Peak],
    on_progress: &mut dyn FnMut(f32),
) -> Result<Vec<(usize, TraceCountResult)>> {
    let rows = layout.correlated_rows();
    let metadata = layout.read_metadata(capture, rows)?;
    let reference = layout.read_reference_key(capture)?;
    let spans: Vec<_> = peaks.iter().map(|peak| std::iter::once(peak.sample..peak.sample + 1).collect()).collect();
    let count_for_peak = |(peak, traces): (&Peak, sca::Traces)| {
        let ground_truth = peak.target.build_labelled(&metadata)?;
        let samples =
            standardise_columns(traces.read_centred(0..rows.len(), &traces.all_samples(), &traces.estimate_mean()));
        let (sbox_table, reference) = (peak.target.value.table(), peak.target.key_byte(&reference));
        let cumulative_scores = CumulativeScores::simulate_attacks(
            settings,
            rows.len(),
            RunningCorrelation::default,
            |accumulator, row| {
                let (input, other) = peak.target.operands(&ground_truth.hypotheses.texts[row]);
                let input = input ^ ground_truth.key_bytes[row] ^ reference;
                let get_weight =
                    |candidate: usize| centred_hamming_weight(sbox_table[usize::from(input) ^ candidate] ^ other);
                accumulator.add(samples[[row, 0]], &std::array::from_fn(get_weight));
            },
            RunningCorrelation::compute_scores,
        );
        let curve = cumulative_scores.compute_curve(peak.key_byte, f64::from(2.0 * peak.score).sqrt());
        Ok((peak.target.byte, TraceCountResult::new(peak.key_byte, &curve, cumulative_scores)))
    };
    peaks.iter().zip(layout.read(capture, rows, &spans, on_progress)?).map(count_for_peak).collect()
}

/// Running sums for the correlation of one sample with each candidate's Hamming weight.
struct RunningCorrelation {
    row_count: usize,
    sample_sums: (f32, f32),
    sums: [f32; 256],
    squares: [f32; 256],
    products: [f32; 256],
}

impl Default for RunningCorrelation {
    fn default() -> Self {
        Self { row_count: 0, sample_sums: (0.0, 0.0), sums: [0.0; 256], squares: [0.0; 256], products: [0.0; 256] }
    }
}

impl RunningCorrelation {
    fn add(&mut self, sample: f32, weights: &[f32; 256]) {
        (self.row_count, self.sample_sums) =
            (self.row_count + 1, (self.sample_sums.0 + sample, self.sample_sums.1 + sample * sample));
        for (candidate, weight) in weights.iter().enumerate() {
            self.sums[candidate] += weight;
            self.squares[candidate] += weight * weight;
            self.products[candidate] += weight * sample;
        }
    }

    fn compute_scores(&self) -> [f32; 256] {
        let (row_count, (sum, squares)) = (self.row_count as f32, self.sample_sums);
        std::array::from_fn(|candidate| {
            let variance_product = (row_count * squares - sum * sum)
                * (row_count * self.squares[candidate] - self.sums[candidate].powi(2));
            let covariance = row_count * self.products[candidate] - sum * self.sums[candidate];
            if variance_product > 1e-6 {
                compute_score(covariance * covariance / variance_product, self.row_count)
            } else {
                0.0
            }
        })
    }
}
