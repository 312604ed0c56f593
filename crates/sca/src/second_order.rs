//! Locates the second-order leakage of a masked byte without knowing the masks.
//!
//! If a window contains two shares of a value, the covariance of its whitened components is linear in the value's
//! Hamming weight. The slope matrix then has a few large eigenvalues, whereas noise gives none above
//! `2 sqrt(components / Σ weight²)` (the edge of the Wigner semicircle).

use crate::algebra::{centre_columns, compute_column_mean_squares, compute_eigenpairs, matmul};
use crate::components::Components;
use crate::{Moments, Traces};
use ndarray::{Array2, Axis, s};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The length of a search window in clock cycles. It has about one principal component per cycle.
pub const WINDOW_CYCLES: usize = 40;
const COMPONENT_COUNT: usize = 44;
/// The minimum ratio of a significant eigenvalue to the edge of the semicircle.
const MIN_EDGE_RATIO: f32 = 1.45;
const MAX_DIRECTIONS: usize = 4;
/// A sample is attributed to the shares if its contribution exceeds this fraction of the largest contribution.
const MIN_RELATIVE_CONTRIBUTION: f32 = 0.2;

/// The location of two shares in a window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShareLocation {
    /// The Euclidean norm of the significant eigenvalues.
    pub strength: f32,
    /// The range of samples that contains the shares.
    pub samples: Range<usize>,
}

/// Locates the shares of each intermediate value. `weights` contains Hamming weights (traces x values).
pub fn find_shares(traces: &Traces, mut weights: Array2<f32>) -> Vec<Option<ShareLocation>> {
    centre_columns(&mut weights);
    let whitened =
        Components::from_traces(traces, &(0..traces.row_count()).collect::<Vec<_>>(), COMPONENT_COUNT).values;
    // A heavy-tailed component, such as one caused by spikes, exceeds the semicircle's edge without any leakage.
    let kurtosis = compute_column_mean_squares(&whitened.powi(2)).into_iter().fold(0.0, f32::max);
    let locate_shares = |column: usize| {
        let weights = weights.slice(s![.., column..=column]);
        let sum_of_squares = weights.powi(2).sum();
        let (slopes, directions) =
            compute_eigenpairs((matmul((&whitened * &weights).t(), whitened.view()) / sum_of_squares).view());
        let edge = (4.0 * whitened.ncols() as f32).max(16.0 * kurtosis).sqrt() / sum_of_squares.sqrt();
        let significant_count =
            slopes.iter().take(MAX_DIRECTIONS).take_while(|slope| slope.abs() > MIN_EDGE_RATIO * edge).count();
        let features = matmul(whitened.view(), directions.slice(s![.., ..significant_count]));
        let contributions = (significant_count > 0)
            .then(|| Moments::from_traces(traces, &features).correlations().powi(2).sum_axis(Axis(0)).to_vec())?;
        let threshold = MIN_RELATIVE_CONTRIBUTION * contributions.iter().copied().fold(0.0, f32::max);
        let samples = contributions.iter().position(|&contribution| contribution > threshold)?
            ..contributions.iter().rposition(|&contribution| contribution > threshold)? + 1;
        Some(ShareLocation { strength: slopes.slice(s![..significant_count]).powi(2).sum().sqrt(), samples })
    };
    (0..weights.ncols()).map(locate_shares).collect()
}

/// Returns the lag of the first peak in the autocorrelation of the first differences of `trace`, if there is one.
pub fn estimate_clock_period(trace: &[f32]) -> Option<usize> {
    let differences: Vec<f32> = trace.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let autocorrelation =
        |lag: usize| differences.iter().zip(&differences[lag..]).map(|(left, right)| left * right).sum::<f32>();
    let by_lag: Vec<f32> = (0..(differences.len() / 4).min(500)).map(autocorrelation).collect();
    let first_negative_lag = by_lag.iter().position(|&autocorrelation| autocorrelation < 0.0)?;
    let max = by_lag[first_negative_lag..].iter().copied().fold(0.0, f32::max);
    let is_peak = |&lag: &usize| by_lag[lag] > 0.7 * max && by_lag.get(lag + 1).is_none_or(|&next| next < by_lag[lag]);
    (first_negative_lag..by_lag.len()).find(is_peak).filter(|_| max > 0.2 * by_lag[0])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::templates::centred_hamming_weight;
    use crate::{Device, Simulator, Target, TraceSource};

    #[test]
    fn only_the_masked_byte_is_located() {
        for seed in 0..3 {
            let simulator =
                Simulator::new(Device { masked: true, samples: 280, ..Device::default() }, Target::default(), seed)
                    .unwrap();
            let (traces, metadata) = (
                simulator.read_traces(0..12_000, 0..280, &mut |_| ()).unwrap(),
                simulator.read_metadata(0..12_000).unwrap(),
            );
            let values = [0, 1, 2, 3].map(|byte| {
                Target { byte, ..Target::default() }.build_labelled(&metadata).unwrap().values().collect::<Vec<_>>()
            });
            let locations = find_shares(
                &traces,
                Array2::from_shape_fn((12_000, 4), |(row, byte)| centred_hamming_weight(values[byte][row])),
            );
            assert_eq!(locations.iter().map(Option::is_some).collect::<Vec<_>>(), [false, false, true, false]);
            assert_eq!(estimate_clock_period(&traces.estimate_mean()), Some(10));
        }
    }
}
