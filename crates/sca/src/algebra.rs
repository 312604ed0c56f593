//! Linear algebra for the attacks. Matrix products use ndarray in `f32`, and decompositions use nalgebra in `f64`.

use crate::random::{Stream, create_rng};
use nalgebra::DMatrix;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rand::RngExt;
use wide::f32x4;

/// Extra dimensions in subspace iteration, which speed up the convergence of the requested ones.
const OVERSAMPLING: usize = 8;
const POWER_ITERATIONS: usize = 3;
/// A component with less than this fraction of the largest variance is treated as rounding error.
const MIN_RELATIVE_VARIANCE: f32 = 1e-6;

/// Returns the elements in row-major order. Panics if `matrix` has another layout.
pub fn as_flat_slice(matrix: &Array2<f32>) -> &[f32] {
    matrix.as_slice().expect("matrix must be in row-major layout")
}

/// The mutable form of [`as_flat_slice`].
pub fn as_flat_slice_mut(matrix: &mut Array2<f32>) -> &mut [f32] {
    matrix.as_slice_mut().expect("matrix must be in row-major layout")
}

/// Multiplies two matrices. The result is always row-major, which ndarray's `dot` does not guarantee.
pub fn matmul(left: ArrayView2<f32>, right: ArrayView2<f32>) -> Array2<f32> {
    let mut out = Array2::zeros((left.nrows(), right.ncols()));
    ndarray::linalg::general_mat_mul(1.0, &left, &right, 0.0, &mut out);
    out
}

fn sum_columns(matrix: &Array2<f32>, transform: impl Fn(f32) -> f32) -> Vec<f32> {
    let mut sums = vec![0.0; matrix.ncols()];
    for row in as_flat_slice(matrix).chunks_exact(matrix.ncols().max(1)) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += transform(value));
    }
    sums
}

/// Returns the mean of each column.
pub fn compute_column_means(matrix: &Array2<f32>) -> Vec<f32> {
    sum_columns(matrix, |value| value).into_iter().map(|sum| sum / matrix.nrows() as f32).collect()
}

/// Returns the mean of the squared values of each column.
pub fn compute_column_mean_squares(matrix: &Array2<f32>) -> Vec<f32> {
    sum_columns(matrix, |value| value * value).into_iter().map(|sum| sum / matrix.nrows() as f32).collect()
}

/// Calls `update` with each element of `matrix` and the entry of `operands` for its column.
#[inline(always)]
pub fn apply_by_column(matrix: &mut Array2<f32>, operands: &[f32], update: impl Fn(&mut f32, f32)) {
    for row in as_flat_slice_mut(matrix).chunks_exact_mut(operands.len().max(1)) {
        row.iter_mut().zip(operands).for_each(|(value, &operand)| update(value, operand));
    }
}

/// Sets `maxima` to the element-wise maximum of itself and `values`. Returns the maximum of `values` and 0.
#[inline(never)]
pub fn update_maxima(maxima: &mut [f32], values: &[f32]) -> f32 {
    maxima.iter_mut().zip(values).for_each(|(max, &value)| *max = if value > *max { value } else { *max });
    let (chunks, tail) = values.as_chunks::<4>();
    let lane_maxima = chunks.iter().fold(f32x4::ZERO, |lane_maxima, &chunk| lane_maxima.fast_max(chunk.into()));
    tail.iter().copied().chain(lane_maxima.to_array()).fold(0.0, f32::max)
}

/// Subtracts from each column its mean, and returns the means.
pub fn centre_columns(matrix: &mut Array2<f32>) -> Vec<f32> {
    let means = compute_column_means(matrix);
    apply_by_column(matrix, &means, |value, mean| *value -= mean);
    means
}

/// Scales each column to mean 0 and variance 1. A constant column becomes 0.
pub fn standardise_columns(mut matrix: Array2<f32>) -> Array2<f32> {
    let means = centre_columns(&mut matrix);
    let factor =
        |(variance, mean): (f32, f32)| if variance > (1e-4 * mean).powi(2) { variance.sqrt().recip() } else { 0.0 };
    let factors: Vec<f32> = compute_column_mean_squares(&matrix).into_iter().zip(means).map(factor).collect();
    apply_by_column(&mut matrix, &factors, |value, factor| *value *= factor);
    matrix
}

/// Returns the covariance matrix of columns that have mean 0.
pub fn compute_covariance(centred: &Array2<f32>) -> Array2<f32> {
    matmul(centred.t(), centred.view()) / centred.nrows().max(1) as f32
}

fn to_f64_matrix(matrix: ArrayView2<f32>) -> DMatrix<f64> {
    DMatrix::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[[row, column]].into())
}

fn to_f32_array(matrix: &DMatrix<f64>) -> Array2<f32> {
    Array2::from_shape_fn(matrix.shape(), |index| matrix[index] as f32)
}

/// Returns `matrix⁻¹ right`, or `None` if `matrix` is not positive definite.
pub fn solve_cholesky(matrix: ArrayView2<f32>, right: ArrayView2<f32>) -> Option<Array2<f32>> {
    Some(to_f32_array(&to_f64_matrix(matrix).cholesky()?.solve(&to_f64_matrix(right))))
}

/// Returns the eigenvalues of a symmetric matrix in descending order of magnitude, and its eigenvectors as columns.
pub fn compute_eigenpairs(matrix: ArrayView2<f32>) -> (Array1<f32>, Array2<f32>) {
    let size = matrix.nrows();
    let is_valid = size > 0 && matrix.iter().all(|value| value.is_finite());
    let Some(decomposition) = is_valid.then(|| to_f64_matrix(matrix).try_symmetric_eigen(1e-10, 10_000)).flatten()
    else {
        return (Array1::zeros(size), Array2::eye(size));
    };
    let order =
        argsort_descending(&decomposition.eigenvalues.iter().map(|value| value.abs() as f32).collect::<Vec<_>>());
    let vectors =
        Array2::from_shape_fn((size, size), |(row, column)| decomposition.eigenvectors[(row, order[column])] as f32);
    (order.iter().map(|&index| decomposition.eigenvalues[index] as f32).collect(), vectors)
}

/// Returns at most `max_count` evenly spaced indices in `0..count`.
pub fn subsample_indices(count: usize, max_count: usize) -> impl ExactSizeIterator<Item = usize> {
    let selected_count = count.min(max_count);
    (0..selected_count).map(move |index| (index as u64 * count as u64 / selected_count as u64) as usize)
}

/// Returns the indices that sort `values` in descending order. Ties keep their index order.
pub fn argsort_descending(values: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[b].total_cmp(&values[a]).then(a.cmp(&b)));
    order
}

/// Returns an orthonormal basis that spans the `count` leading principal components and a few extra dimensions. It uses
/// subspace iteration, whose time is linear in the size of `centred`.
pub fn find_leading_subspace(centred: &Array2<f32>, count: usize) -> Array2<f32> {
    let mut rng = create_rng(0, Stream::Directions, 0);
    let shape = (centred.ncols(), centred.ncols().min(count + OVERSAMPLING));
    let initial_basis = Array2::from_shape_simple_fn(shape, || rng.random_range(-1.0..1.0));
    (0..POWER_ITERATIONS).fold(initial_basis, |basis, _| {
        let iterate = matmul(centred.t(), matmul(centred.view(), basis.view()).view());
        to_f32_array(&to_f64_matrix(iterate.view()).qr().q())
    })
}

/// Returns the matrix that projects `centred` onto at most `count` leading principal components of variance 1.
pub fn compute_whitening_matrix(centred: &Array2<f32>, count: usize) -> Array2<f32> {
    let (variances, axes) = compute_eigenpairs(compute_covariance(centred).view());
    let component_count =
        variances.iter().take(count).take_while(|&&variance| variance > MIN_RELATIVE_VARIANCE * variances[0]).count();
    &axes.slice(s![.., ..component_count])
        / &variances.slice(s![..component_count]).mapv(f32::sqrt).insert_axis(Axis(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_components_are_recovered_and_whitened() {
        for seed in 0..5 {
            let mut rng = create_rng(seed, Stream::Device, 0);
            let mut uniform = |shape| Array2::from_shape_simple_fn(shape, || rng.random_range(-1.0..1.0f32));
            let (sources, mixing) = (uniform((500, 3)), uniform((3, 60)));
            let mut data = matmul(sources.view(), mixing.view()) + uniform((500, 60)) * 0.05;
            centre_columns(&mut data);
            let reduced = matmul(data.view(), find_leading_subspace(&data, 3).view());
            let whitened = matmul(reduced.view(), compute_whitening_matrix(&reduced, 3).view());
            assert!((compute_covariance(&whitened) - Array2::<f32>::eye(3)).iter().all(|error| error.abs() < 1e-3));
            let explained = matmul(standardise_columns(sources).t(), whitened.view()).mapv(|sum| (sum / 500.0).powi(2));
            assert!(explained.sum_axis(Axis(1)).iter().all(|&fraction| fraction > 0.99), "{explained}");
        }
    }
}
