//! A template whose mean is linear in the Hamming weight or the bits of the value, with one pooled noise covariance
//! (the stochastic model of Schindler, Lemke and Paar).
//!
//! With slopes `S`, noise covariance `N` and a value's basis terms `f`, the log-likelihood of a trace `x` is
//! `x N⁻¹ Sᵀ f - f S N⁻¹ Sᵀ f / 2`, up to a constant.

use super::Discriminant;
use crate::algebra::{argsort_descending, as_flat_slice, as_flat_slice_mut, matmul, solve_cholesky};
use crate::{Moments, Points, Traces};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, Axis, s};

/// The number of traces per point used to estimate the noise covariance. This limit loses under 2% of the information.
const NOISE_ROWS_PER_POINT: usize = 60;
/// The number of traces converted to `f32` at a time.
const NOISE_BLOCK_ROWS: usize = 1_024;

/// The regressors of the leakage model: the Hamming weight, or the 8 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Weight,
    Bits,
}

impl Basis {
    /// The name used in [`super::Template::description`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Weight => "the weight",
            Self::Bits => "the bits",
        }
    }

    /// The matrix that maps bits to basis terms (bits x terms).
    fn to_matrix(self) -> Array2<f32> {
        match self {
            Self::Weight => Array2::ones((8, 1)),
            Self::Bits => Array2::eye(8),
        }
    }
}

fn get_centred_bit(value: u8, index: usize) -> f32 {
    f32::from(value >> index & 1) - 0.5
}

/// The regression of every sample on the bits of one intermediate value.
pub struct Regression<'a> {
    traces: &'a Traces,
    values: &'a [u8],
    means: Array1<f32>,
    /// Bits x samples.
    covariances: Array2<f32>,
    correlations: Array2<f32>,
}

impl<'a> Regression<'a> {
    /// Fits one regression per list in `value_lists`, in a single pass over `traces`.
    pub fn fit_each(traces: &'a Traces, value_lists: &[&'a [u8]]) -> Vec<Self> {
        if value_lists.is_empty() {
            return Vec::new();
        }
        let moments = Moments::from_byte_values(
            traces,
            value_lists,
            &Array2::from_shape_fn((256, 8), |(value, bit_index)| get_centred_bit(value as u8, bit_index)),
        );
        let (covariances, correlations) = (moments.covariances(), moments.correlations());
        let regression = |(index, &values): (usize, &&'a [u8])| {
            let slice_rows = |matrix: &Array2<f32>| matrix.slice(s![8 * index..8 * index + 8, ..]).to_owned();
            Self {
                traces,
                values,
                means: moments.sample_means(),
                covariances: slice_rows(&covariances),
                correlations: slice_rows(&correlations),
            }
        };
        value_lists.iter().enumerate().map(regression).collect()
    }

    /// Whether some sample depends significantly on the bits.
    pub fn has_peak(&self) -> bool {
        self.peak_statistic() > 45.0
    }

    /// Whether the per-bit slopes are so precise that the Hamming weight basis cannot improve on them.
    pub fn has_precise_bit_slopes(&self) -> bool {
        self.peak_statistic() > 5_000.0
    }

    /// The trace count times the largest fraction of a sample's variance that the bits explain.
    fn peak_statistic(&self) -> f32 {
        self.compute_explained_variance(Basis::Bits).into_iter().fold(0.0, f32::max) * self.values.len() as f32
    }

    /// Returns one discriminant on the best samples for each of `point_counts`, limited to half the trace count.
    pub fn fit_discriminants(&self, basis: Basis, point_counts: &[usize]) -> Vec<Discriminant> {
        let (row_count, explained) = (self.values.len(), self.compute_explained_variance(basis));
        let mut points = argsort_descending(&explained);
        points.retain(|&point| explained[point] > 0.0);
        points.truncate(point_counts[point_counts.len() - 1].min(row_count / 2));
        let Some((terms, slopes)) = self.fit_slopes(basis, &points).filter(|_| !points.is_empty()) else {
            return Vec::new();
        };

        let centre = self.means.select(Axis(0), &points).to_vec();
        let noise_row_count = row_count.min(NOISE_ROWS_PER_POINT * points.len());
        let signal = matmul(terms.view(), slopes.view());
        let (selection, mut noise) = (Points::Indices(points.clone()), Array2::zeros((points.len(), points.len())));
        for first in (0..noise_row_count).step_by(NOISE_BLOCK_ROWS) {
            let indices = first..noise_row_count.min(first + NOISE_BLOCK_ROWS);
            let sampled = indices.map(|index| (index as u64 * row_count as u64 / noise_row_count as u64) as usize);
            let mut residuals = self.traces.read_centred(sampled.clone(), &selection, &centre);
            for (residual, row) in as_flat_slice_mut(&mut residuals).chunks_exact_mut(points.len()).zip(sampled) {
                let signal = &as_flat_slice(&signal)[usize::from(self.values[row]) * points.len()..];
                residual.iter_mut().zip(signal).for_each(|(residual, signal)| *residual -= signal);
            }
            general_mat_mul(1.0, &residuals.t(), &residuals, 1.0, &mut noise);
        }
        noise /= noise_row_count as f32;
        // Regularise the diagonal, because clipped, duplicate or noise-free samples make the covariance singular.
        let signal_variances = signal.powi(2).mean_axis(Axis(0)).expect("there are 256 values");
        noise.diag_mut().zip_mut_with(&signal_variances, |noise, signal| *noise += 1e-4 * (*noise + signal));

        let mut point_counts: Vec<usize> =
            point_counts.iter().map(|&point_count| point_count.min(points.len())).collect();
        point_counts.dedup();
        let discriminant = |point_count: usize| {
            let slopes = slopes.slice(s![.., ..point_count]);
            let projection = solve_cholesky(noise.slice(s![..point_count, ..point_count]), slopes.t())?;
            let offsets =
                (matmul(terms.view(), matmul(slopes, projection.view()).view()) * &terms).sum_axis(Axis(1)) * -0.5;
            let (points, centre) = (Points::Indices(points[..point_count].to_vec()), centre[..point_count].to_vec());
            Some(Discriminant { points, centre, projection, is_squared: false, slopes: terms.clone(), offsets })
        };
        point_counts.into_iter().filter_map(discriminant).collect()
    }

    /// Returns the approximate fraction of each sample's variance that `basis` explains.
    fn compute_explained_variance(&self, basis: Basis) -> Vec<f32> {
        matmul(basis.to_matrix().t(), self.correlations.view()).powi(2).sum_axis(Axis(0)).to_vec()
    }

    /// Returns the basis terms centred over the training traces (values x terms), and their least-squares slopes (terms
    /// x points).
    fn fit_slopes(&self, basis: Basis, points: &[usize]) -> Option<(Array2<f32>, Array2<f32>)> {
        let mut frequencies = Array2::zeros((1, 256));
        self.values.iter().for_each(|&value| frequencies[[0, value.into()]] += 1.0);
        frequencies /= self.values.len() as f32;
        let bits = Array2::from_shape_fn((256, 8), |(value, index)| get_centred_bit(value as u8, index));
        let terms = matmul(bits.view(), basis.to_matrix().view());
        let terms = &terms - &matmul(frequencies.view(), terms.view());
        // The ridge term gives a constant bit a slope of 0.
        let gram = matmul((&terms.t() * &frequencies).view(), terms.view()) + Array2::<f32>::eye(terms.ncols()) * 1e-6;
        let covariances = matmul(basis.to_matrix().t(), self.covariances.select(Axis(1), points).view());
        Some((terms, solve_cholesky(gram.view(), covariances.view())?))
    }
}
