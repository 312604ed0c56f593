//! A second-order attack that needs no masks. Two shares of a value agree in the bits where the value is 0, so the
//! covariance of whitened traces is `I + (weight - 4) slope`. Along each eigenvector of `slope`, this gives one
//! variance per Hamming weight.

use super::{Discriminant, LabelledTraces, centred_hamming_weight};
use crate::algebra::{centre_columns, compute_eigenpairs, matmul};
use crate::components::Components;
use ndarray::{Array2, Axis, s};

/// Validation selects among these, because a few corrupt traces distort the low-variance components.
const COMPONENT_COUNTS: [usize; 5] = [6, 12, 18, 24, 32];
/// Two eigenvectors for each of two pairs of shares.
const MAX_DIRECTIONS: usize = 4;
/// The linear model is least accurate at rare Hamming weights, where it could predict a variance of 0.
const MIN_VARIANCE: f32 = 0.15;

/// Returns each component count with its discriminant.
pub(super) fn fit_discriminants(LabelledTraces { traces, values }: LabelledTraces) -> Vec<(usize, Discriminant)> {
    let mut weights = Array2::from_shape_fn((values.len(), 1), |(row, _)| centred_hamming_weight(values[row]));
    let mean_weight = centre_columns(&mut weights)[0];
    let sum_of_squares = weights.powi(2).sum();
    let components = Components::from_traces(
        traces,
        &(0..values.len()).collect::<Vec<_>>(),
        COMPONENT_COUNTS[COMPONENT_COUNTS.len() - 1],
    );
    if sum_of_squares == 0.0 || components.values.is_empty() {
        return Vec::new();
    }
    let slope = matmul((&components.values * &weights).t(), components.values.view()) / sum_of_squares;

    let mut counts = COMPONENT_COUNTS.map(|count| count.min(slope.nrows())).to_vec();
    counts.dedup();
    let discriminant = |count: usize| {
        let (slopes, directions) = compute_eigenpairs(slope.slice(s![..count, ..count]));
        let direction_count = count.min(MAX_DIRECTIONS);
        let variances = Array2::from_shape_fn((256, direction_count), |(value, direction)| {
            (1.0 + (centred_hamming_weight(value as u8) - mean_weight) * slopes[direction]).max(MIN_VARIANCE)
        });
        Discriminant {
            points: traces.all_samples(),
            centre: components.centre.clone(),
            projection: matmul(
                components.projection.slice(s![.., ..count]),
                directions.slice(s![.., ..direction_count]),
            ),
            is_squared: true,
            slopes: variances.recip() * -0.5,
            offsets: variances.ln().sum_axis(Axis(1)) * -0.5,
        }
    };
    counts.into_iter().map(|count| (count, discriminant(count))).collect()
}
