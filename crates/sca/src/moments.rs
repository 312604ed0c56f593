//! Streaming covariances and correlations between samples and known regressors, such as the Hamming weight or the bits
//! of an intermediate value. One matrix product per block of traces updates all regressors.

use crate::algebra::{as_flat_slice, as_flat_slice_mut, compute_column_mean_squares, compute_column_means};
use crate::{Points, Traces};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, Axis, s};

/// The number of samples converted to `f32` at a time, subject to `MIN_BLOCK_ROWS`.
const BLOCK_SAMPLES: usize = 1 << 17;
/// The minimum number of rows for an efficient matrix product.
const MIN_BLOCK_ROWS: usize = 64;
/// The number of samples whose per-value sums fit in the cache.
const TILE_WIDTH: usize = 128;
/// The z-score that a peak must exceed. It is high because a peak may be the maximum of millions of values.
pub const SIGNIFICANCE_THRESHOLD: f32 = 6.0;

/// The sum and the sum of squares of each column.
#[derive(Default)]
struct ColumnSums(Vec<(f64, f64)>);

impl ColumnSums {
    fn add(&mut self, block: &Array2<f32>) {
        self.0.resize(block.ncols(), (0.0, 0.0));
        let moments = compute_column_means(block).into_iter().zip(compute_column_mean_squares(block));
        for ((sum, sum_of_squares), (mean, mean_square)) in self.0.iter_mut().zip(moments) {
            *sum += f64::from(mean) * block.nrows() as f64;
            *sum_of_squares += f64::from(mean_square) * block.nrows() as f64;
        }
    }

    fn means(&self, row_count: usize) -> Array1<f32> {
        self.0.iter().map(|(sum, _)| (sum / row_count as f64) as f32).collect()
    }

    /// The factor that scales each column to variance 1, or 0 if its variance is only rounding error.
    fn normalisation_factors(&self, row_count: usize) -> Array1<f32> {
        let factor = |&(sum, sum_of_squares): &(f64, f64)| {
            let squared_deviations = sum_of_squares - sum * sum / row_count as f64;
            if squared_deviations > 1e-5 * sum_of_squares {
                (row_count as f64 / squared_deviations).sqrt() as f32
            } else {
                0.0
            }
        };
        self.0.iter().map(factor).collect()
    }
}

/// Accumulates the first and second moments of samples and regressors.
#[derive(Default)]
pub struct Moments {
    row_count: usize,
    centre: Vec<f32>,
    sample_sums: ColumnSums,
    regressors: ColumnSums,
    /// The sums of products (regressors x samples).
    products: Array2<f32>,
}

impl Moments {
    /// Computes the moments of one batch. See [`Self::add`].
    pub fn from_traces(traces: &Traces, regressors: &Array2<f32>) -> Self {
        let mut moments = Self::default();
        moments.add(traces, regressors);
        moments
    }

    /// Computes the moments when the regressors are the same `terms` (values x terms) of each list in `value_lists`. It
    /// first sums the traces per byte value, which costs one addition per list instead of one multiplication per term.
    pub fn from_byte_values(traces: &Traces, value_lists: &[&[u8]], terms: &Array2<f32>) -> Self {
        let (row_count, width) = (value_lists[0].len(), traces.width);
        let products = Array2::zeros((value_lists.len() * terms.ncols(), width));
        let mut moments = Self { row_count, centre: traces.estimate_mean(), products, ..Self::default() };
        for first in (0..width).step_by(TILE_WIDTH) {
            let span = first..width.min(first + TILE_WIDTH);
            let (mut sums_by_value, mut sample_sums) =
                (vec![Array2::zeros((256, span.len())); value_lists.len()], ColumnSums::default());
            for first_row in (0..row_count).step_by(MIN_BLOCK_ROWS) {
                let rows = first_row..row_count.min(first_row + MIN_BLOCK_ROWS);
                let block =
                    traces.read_centred(rows.clone(), &Points::Span(span.clone()), &moments.centre[span.clone()]);
                for (sums, values) in sums_by_value.iter_mut().zip(value_lists) {
                    for (row, &value) in as_flat_slice(&block).chunks_exact(span.len()).zip(&values[rows.clone()]) {
                        let sums = &mut as_flat_slice_mut(sums)[usize::from(value) * span.len()..];
                        sums.iter_mut().zip(row).for_each(|(sum, sample)| *sum += sample);
                    }
                }
                sample_sums.add(&block);
            }
            let mut products = moments.products.slice_mut(s![.., span]);
            for (sums, mut products) in sums_by_value.iter().zip(products.axis_chunks_iter_mut(Axis(0), terms.ncols()))
            {
                general_mat_mul(1.0, &terms.t(), sums, 0.0, &mut products);
            }
            moments.sample_sums.0.extend(sample_sums.0);
        }
        for values in value_lists {
            let mut regressors = ColumnSums::default();
            let get_term = |(row, term): (usize, usize)| terms[[usize::from(values[row]), term]];
            regressors.add(&Array2::from_shape_fn((row_count, terms.ncols()), get_term));
            moments.regressors.0.extend(regressors.0);
        }
        moments
    }

    /// Accumulates the first `regressors.nrows()` traces. The columns of `regressors` should have means near 0.
    pub fn add(&mut self, traces: &Traces, regressors: &Array2<f32>) {
        let (row_count, block_rows) = (regressors.nrows(), (BLOCK_SAMPLES / traces.width).max(MIN_BLOCK_ROWS));
        if row_count == 0 {
            return;
        }
        if self.row_count == 0 {
            (self.centre, self.products) = (traces.estimate_mean(), Array2::zeros((regressors.ncols(), traces.width)));
        }
        for first in (0..row_count).step_by(block_rows) {
            let rows = first..row_count.min(first + block_rows);
            let block = traces.read_centred(rows.clone(), &traces.all_samples(), &self.centre);
            general_mat_mul(1.0, &regressors.slice(s![rows, ..]).t(), &block, 1.0, &mut self.products);
            self.sample_sums.add(&block);
        }
        self.regressors.add(regressors);
        self.row_count += row_count;
    }

    /// The number of accumulated traces.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The mean of each sample.
    pub fn sample_means(&self) -> Array1<f32> {
        self.sample_sums.means(self.row_count) + Array1::from(self.centre.clone())
    }

    /// The covariance matrix (regressors x samples).
    pub fn covariances(&self) -> Array2<f32> {
        let means = self.regressors.means(self.row_count).insert_axis(Axis(1));
        &self.products / self.row_count as f32 - &means * &self.sample_sums.means(self.row_count)
    }

    /// The Pearson correlations (regressors x samples). An entry is 0 if its regressor or its sample is constant.
    pub fn correlations(&self) -> Array2<f32> {
        let regressor_factors = self.regressors.normalisation_factors(self.row_count).insert_axis(Axis(1));
        self.covariances() * &regressor_factors * &self.sample_sums.normalisation_factors(self.row_count)
    }

    /// Whether `correlation` is statistically significant, by the Fisher transformation.
    pub fn is_significant(&self, correlation: f32) -> bool {
        correlation.abs().min(0.999).atanh() * (self.row_count as f32 - 3.0).sqrt() > SIGNIFICANCE_THRESHOLD
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Samples;
    use crate::random::{Stream, create_rng};
    use rand::RngExt;
    use rand_distr::StandardNormal;

    #[test]
    fn small_sets_give_no_false_positives() {
        for (seed, row_count) in (0..200).zip([1, 2, 3, 4, 100].into_iter().cycle()) {
            let mut rng = create_rng(seed, Stream::Device, 0);
            let regressors = Array2::from_shape_simple_fn((row_count, 1), || rng.sample(StandardNormal));
            let samples = Samples::F32((0..9 * row_count).map(|_| rng.sample(StandardNormal)).collect());
            let moments = Moments::from_traces(&Traces { samples, width: 9 }, &regressors);
            assert!(
                moments
                    .correlations()
                    .iter()
                    .all(|&correlation| correlation.is_finite() && !moments.is_significant(correlation))
            );
        }
    }

    #[test]
    fn from_byte_values_matches_from_traces() {
        for seed in 0..5 {
            let mut rng = create_rng(seed, Stream::Device, 0);
            let (row_count, width) = (rng.random_range(10..700), rng.random_range(1..300));
            let traces = Traces { samples: Samples::I8((0..row_count * width).map(|_| rng.random()).collect()), width };
            let value_lists: [Vec<u8>; 2] = std::array::from_fn(|_| (0..row_count).map(|_| rng.random()).collect());
            let terms = Array2::from_shape_simple_fn((256, 3), || rng.sample(StandardNormal));
            let regressors = Array2::from_shape_fn((row_count, 6), |(row, index)| {
                terms[[value_lists[index / 3][row].into(), index % 3]]
            });
            let (actual, expected) = (
                Moments::from_byte_values(&traces, &[&value_lists[0], &value_lists[1]], &terms),
                Moments::from_traces(&traces, &regressors),
            );
            assert!((actual.correlations() - expected.correlations()).iter().all(|error| error.abs() < 1e-4));
        }
    }

    #[test]
    fn batched_correlations_handle_offsets_and_constant_samples() {
        for seed in 0..5 {
            let (mut rng, mut moments) = (create_rng(seed, Stream::Device, 0), Moments::default());
            for row_count in [1, 9_000, 31_000] {
                let mut normal = || rng.sample::<f32, _>(StandardNormal);
                let regressor = Array2::from_shape_simple_fn((row_count, 1), &mut normal);
                let samples = regressor
                    .iter()
                    .flat_map(|regressor| [1e4 + regressor + normal(), normal(), 0.1, -regressor])
                    .collect();
                moments.add(&Traces { samples: Samples::F32(samples), width: 4 }, &regressor);
            }
            let actual = moments.correlations();
            assert!(
                actual.iter().zip([0.707, 0.0, 0.0, -1.0]).all(|(actual, expected)| (actual - expected).abs() < 0.02),
                "{actual}"
            );
            assert_eq!(
                actual.mapv(|actual| moments.is_significant(actual)).into_raw_vec_and_offset().0,
                [true, false, false, true]
            );
        }
    }
}
