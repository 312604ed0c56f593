//! A linear prediction filter that whitens the noise. Without it, low-frequency noise dominates the small differences
//! between clock cycles, and the traces are aligned by their noise.

use super::rows::{compute_mean, dot};
use crate::algebra::solve_cholesky;
use ndarray::Array2;

/// The number of preceding samples that predict each sample.
const ORDER: usize = 8;
/// White noise of this relative power is added, so that the filter does not amplify bands that contain only rounding
/// error.
const NOISE_FLOOR: f32 = 1e-3;

/// A prediction-error filter of order `ORDER`.
pub struct WhiteningFilter {
    /// The prediction coefficients for lags 1 to `ORDER`.
    weights: Vec<f32>,
}

impl WhiteningFilter {
    /// Fits the filter to rows of `noise`. It is the identity if `noise` is all 0.
    pub fn from_noise(noise: &[Vec<f32>]) -> Self {
        let sum_at_lag = |lag: usize| noise.iter().map(|row| dot(row, &row[lag..])).sum();
        let mut autocorrelation: Vec<f32> = (0..=ORDER).map(sum_at_lag).collect();
        autocorrelation[0] *= 1.0 + NOISE_FLOOR;
        let toeplitz = Array2::from_shape_fn((ORDER, ORDER), |(row, column)| autocorrelation[row.abs_diff(column)]);
        let right_side = Array2::from_shape_fn((ORDER, 1), |(row, _)| autocorrelation[row + 1]);
        let weights = solve_cholesky(toeplitz.view(), right_side.view());
        Self { weights: weights.into_iter().flatten().collect() }
    }

    /// Returns the centred prediction error. The first `ORDER` samples have no prediction and are dropped.
    pub fn apply(&self, row: &[f32]) -> Vec<f32> {
        let mut whitened = row[ORDER..].to_vec();
        for (lag, weight) in (1..).zip(&self.weights) {
            whitened.iter_mut().zip(&row[ORDER - lag..]).for_each(|(out, previous)| *out -= weight * previous);
        }
        let mean = compute_mean(&whitened);
        whitened.iter_mut().for_each(|value| *value -= mean);
        whitened
    }
}
