//! Signal-to-noise ratio for each sample: the variance of the class means over the variance within classes.

use crate::Traces;
use crate::moments::SIGNIFICANCE_THRESHOLD;
use ndarray::{Array1, Array2, ArrayView1, Axis, Zip};

/// Accumulates per-class sums for the signal-to-noise ratio.
pub struct Snr {
    /// The first trace. It is subtracted from every trace, so that a DC offset costs no precision in `f32` sums.
    origin: Array1<f32>,
    sum_of_squares: Array1<f64>,
    counts: Vec<usize>,
    sums: Array2<f32>,
}

impl Snr {
    /// Creates an empty accumulator for traces of `width` samples.
    pub fn new(width: usize, class_count: usize) -> Self {
        let (counts, sums) = (vec![0; class_count], Array2::zeros((class_count, width)));
        Self { origin: Array1::zeros(0), sum_of_squares: Array1::zeros(width), counts, sums }
    }

    /// Accumulates the first `labels.len()` traces.
    pub fn add(&mut self, traces: &Traces, labels: &[u8]) {
        let mut trace = Array1::zeros(traces.width);
        for (row, &label) in labels.iter().enumerate() {
            traces.read_row(row, trace.as_slice_mut().expect("trace must be contiguous"));
            if self.origin.is_empty() {
                self.origin = trace.clone();
            }
            trace -= &self.origin;
            Zip::from(&mut self.sum_of_squares).and(&trace).for_each(|sum, &sample| *sum += f64::from(sample).powi(2));
            self.counts[usize::from(label)] += 1;
            let mut sum = self.sums.row_mut(usize::from(label));
            sum += &trace;
        }
    }

    /// Whether the highest ratio is statistically significant, by Paulson's normal approximation of the F distribution.
    pub fn has_peak(&self) -> bool {
        let (row_count, class_count) = self.count_rows_and_classes();
        let peak = self.ratios().into_iter().fold(0.0, f32::max);
        let cube_root = (f64::from(peak) * row_count / (class_count - 1.0)).cbrt();
        let (a, b) = (2.0 / (9.0 * (class_count - 1.0)), 2.0 / (9.0 * (row_count - class_count)));
        ((1.0 - b) * cube_root - (1.0 - a)) / (a + b * cube_root * cube_root).sqrt() > f64::from(SIGNIFICANCE_THRESHOLD)
    }

    /// Returns the number of rows and the number of non-empty classes.
    fn count_rows_and_classes(&self) -> (f64, f64) {
        (self.counts.iter().sum::<usize>() as f64, self.counts.iter().filter(|&&count| count > 0).count() as f64)
    }

    /// The ratio for each sample, over the non-empty classes. It is 0 for a constant sample.
    pub fn ratios(&self) -> Vec<f32> {
        let Self { counts, sums, .. } = self;
        let (row_count, class_count) = self.count_rows_and_classes();
        let ratio = |(sums, &sum_of_squares): (ArrayView1<f32>, &f64)| {
            let non_empty = sums.iter().zip(counts).filter(|(_, count)| **count > 0);
            let class_term: f64 = non_empty.map(|(&sum, &count)| f64::from(sum).powi(2) / count as f64).sum();
            let grand_mean_term = sums.iter().map(|&sum| f64::from(sum)).sum::<f64>().powi(2) / row_count;
            let between = class_term - grand_mean_term;
            // The lower bound keeps the ratio of noise-free traces finite.
            let within = (sum_of_squares - class_term).max(1e-6 * sum_of_squares);
            if between > 0.0 { (between / row_count * (row_count - class_count) / within) as f32 } else { 0.0 }
        };
        sums.axis_iter(Axis(1)).zip(&self.sum_of_squares).map(ratio).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Samples;
    use crate::random::{Stream, create_rng};
    use rand::RngExt;
    use rand_distr::StandardNormal;

    /// Uses four samples: Hamming weight plus unit noise, noise plus an offset, a constant, and the Hamming weight
    /// alone.
    fn simulate_snr(row_count: usize, seed: u32) -> Snr {
        let mut rng = create_rng(seed, Stream::Device, 0);
        let labels: Vec<u8> = (0..row_count).map(|_| rng.random()).collect();
        let mut noise = || rng.sample::<f32, _>(StandardNormal);
        let weights = labels.iter().map(|label| label.count_ones() as f32);
        let samples = weights.flat_map(|weight| [weight + noise(), 1e4 + noise(), 7.0, weight]).collect();
        let mut snr = Snr::new(4, 256);
        snr.add(&Traces { samples: Samples::F32(samples), width: 4 }, &labels);
        snr
    }

    #[test]
    fn the_ratio_is_signal_variance_over_noise_variance() {
        for seed in 0..5 {
            let snr = simulate_snr(30_000, seed);
            let ratios = snr.ratios();
            assert!((ratios[0] - 2.0).abs() < 0.1 && ratios[1] < 0.02 && ratios[2] == 0.0, "{ratios:?}");
            assert!(ratios[3] > 1e4 && snr.has_peak(), "{ratios:?}");
        }
    }

    #[test]
    fn ratios_are_finite_with_fewer_traces_than_classes() {
        for (seed, row_count) in (0..60).zip([1, 2, 100].into_iter().cycle()) {
            let snr = simulate_snr(row_count, seed);
            let ratios = snr.ratios();
            assert!(ratios.iter().all(|ratio| ratio.is_finite()), "{ratios:?}");
        }
    }
}
