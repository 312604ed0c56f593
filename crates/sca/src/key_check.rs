//! Checks whether a key byte is consistent with the traces.
//!
//! If the training and test sets have the same key byte, any other byte only permutes the labels, so a wrong key is
//! "recovered" as easily as the true one. The true key differs in that some feature is linear in the Hamming weight or
//! the bits of its intermediate value, with a much better fit than for any other candidate.
//!
//! Each check returns the XOR offset from the given key byte to the candidate that it identifies, if there is one.

use crate::algebra::standardise_columns;
use crate::candidates::CandidateCorrelator;
use crate::components::Components;
use crate::{LabelledHypotheses, Points, Samples, Traces};
use ndarray::Array2;

/// The probability, per statistical test, that noise identifies a candidate.
const FALSE_POSITIVE_RATE: f32 = 1e-4;
/// The minimum ratio of the best candidate's statistic to the second best's, after subtracting the noise floor. A wrong
/// candidate explains up to a tenth as much variance as the true one.
const MIN_LEAD_RATIO: f32 = 3.5;
/// The number of features processed at a time.
const TILE_WIDTH: usize = 128;
/// The number of principal components whose pairwise products are tested for second-order leakage.
const TRACE_COMPONENT_COUNT: usize = 24;
const OUTPUT_COMPONENT_COUNT: usize = 10;
/// Log-probabilities are clamped to this, because lower ones add no information and would dominate the variance.
const MIN_LOG_PROBABILITY: f32 = -20.0;

/// Checks the key against the samples, then against products of their principal components. `ground_truth` has one
/// entry per element of `rows`.
pub fn check_with_traces(traces: &Traces, rows: &[usize], ground_truth: &LabelledHypotheses) -> Option<u8> {
    let (candidates, origin) = (CandidateCorrelator::from_ground_truth(ground_truth), traces.estimate_mean());
    let tiles = (0..traces.width).step_by(TILE_WIDTH).map(|first| {
        let span = first..traces.width.min(first + TILE_WIDTH);
        traces.read_centred(rows.iter().copied(), &Points::Span(span.clone()), &origin[span])
    });
    identify_candidate(&candidates, traces.width, tiles).or_else(|| {
        let whitened = Components::from_traces(traces, rows, TRACE_COMPONENT_COUNT).values;
        let products = (0..whitened.ncols()).map(|factor| {
            Array2::from_shape_fn((rows.len(), factor + 1), |(row, other)| {
                whitened[[row, factor]] * whitened[[row, other]]
            })
        });
        identify_candidate(
            &candidates,
            TRACE_COMPONENT_COUNT * (TRACE_COMPONENT_COUNT + 3) / 2,
            products.chain([whitened.clone()]),
        )
    })
}

/// Checks the key against an attack's log-probabilities for held-out traces. This works under any masking scheme.
pub fn check_with_outputs(log_probabilities: &[f32], ground_truth: &LabelledHypotheses) -> Option<u8> {
    let samples = Samples::F32(log_probabilities.iter().map(|output| output.max(MIN_LOG_PROBABILITY)).collect());
    let outputs = Traces { samples, width: ground_truth.target().class_count() };
    let whitened =
        Components::from_traces(&outputs, &(0..ground_truth.row_count()).collect::<Vec<_>>(), OUTPUT_COMPONENT_COUNT)
            .values;
    identify_candidate(
        &CandidateCorrelator::from_ground_truth(ground_truth),
        OUTPUT_COMPONENT_COUNT,
        [whitened].into_iter(),
    )
}

/// Returns 0 if any feature identifies the given key, and otherwise the identified candidate with the highest score.
fn identify_candidate(
    candidates: &CandidateCorrelator,
    feature_count: usize,
    tiles: impl Iterator<Item = Array2<f32>>,
) -> Option<u8> {
    let (row_count, mut best_alternative) = (candidates.row_count() as f32, (0.0, None));
    for tile in tiles.filter(|tile| !tile.is_empty()) {
        let sums = candidates.sum_by_input(&standardise_columns(tile));
        let input_fractions = sums.variance_explained_by_input();
        // The second largest of 256 chi-square variables is about 8 for 1 degree of freedom, and 22 for 8.
        for (fractions, degrees_of_freedom, noise_floor) in
            [(sums.weight_correlations().powi(2), 1.0, 8.0), (sums.variance_explained_by_bits(), 8.0, 22.0)]
        {
            for (fractions, &input_fraction) in fractions.columns().into_iter().zip(&input_fractions) {
                let (offset, best, second_best) = find_top_two(fractions.iter().copied());
                let test_count = feature_count as f32 * if offset == 0 { 1.0 } else { 255.0 };
                let is_significant = row_count * best
                    > estimate_chi_square_threshold(degrees_of_freedom, FALSE_POSITIVE_RATE / test_count)
                    && row_count * best - noise_floor > MIN_LEAD_RATIO * (row_count * second_best - noise_floor)
                    && best > input_fraction / 2.0;
                match offset {
                    0 if is_significant => return Some(0),
                    _ if is_significant && best > best_alternative.0 => best_alternative = (best, Some(offset)),
                    _ => {}
                }
            }
        }
    }
    best_alternative.1
}

/// Returns the index of the maximum of 256 values, the maximum, and the second largest value.
pub fn find_top_two(values: impl Iterator<Item = f32>) -> (u8, f32, f32) {
    (0..=255).zip(values).fold(
        (0, f32::NEG_INFINITY, f32::NEG_INFINITY),
        |(best_index, best, second_best), (index, value)| {
            if value > best { (index, value, best) } else { (best_index, best, second_best.max(value)) }
        },
    )
}

/// Returns the value that a chi-square variable exceeds with probability at most `p_value`, which must be small. It
/// uses the first term of the tail expansion.
fn estimate_chi_square_threshold(degrees_of_freedom: f32, p_value: f32) -> f32 {
    let initial_bound = -2.0 * p_value.ln();
    (0..3).fold(initial_bound, |bound, _| initial_bound + (degrees_of_freedom - 2.0).max(0.0) * (bound / 2.0).ln())
}
