//! Gain and offset correction for test traces from a different acquisition or device than the training traces.

use super::Sample;
use super::rows::compute_mean;
use crate::algebra::subsample_indices;
use crate::algebra::{centre_columns, compute_column_mean_squares};
use crate::{Points, Traces, Warning, with_samples};

const MIN_ROWS: usize = 10;
const MAX_ROWS: usize = 1_000;
const MAX_POINTS: usize = 1_000;
/// The significance threshold in squared standard errors, assuming that all samples of a trace are perfectly
/// correlated.
const MIN_SQUARED_Z: f32 = 25.0;

/// Corrects the gain and offset of `test` in place, preserving its sample type, and returns a warning if it did. The
/// correction applies only if it is statistically significant and removes over half of the squared difference from
/// `train`. It needs no labels.
pub fn correct_gain_and_offset(train: &Traces, test: &mut Traces) -> Option<Warning> {
    if train.width != test.width || train.row_count().min(test.row_count()) < MIN_ROWS {
        return None;
    }
    let (reference, observed) = (SampleStatistics::from_traces(train), SampleStatistics::from_traces(test));
    let gain = observed.inner_product(&reference) / observed.inner_product(&observed);
    let error_before = reference.squared_distance(&observed, 1.0) + (reference.offset - observed.offset).powi(2);
    let error_after = reference.squared_distance(&observed, gain);
    let sampling_variance = reference.variance() / reference.row_count + observed.variance() / observed.row_count;
    if !(gain > 0.0
        && error_before - error_after > MIN_SQUARED_Z * sampling_variance
        && 2.0 * error_after < error_before)
    {
        return None;
    }

    fn rescale_samples<T: Sample>(values: &mut [T], source_offset: f32, gain: f32, target_offset: f32) {
        values
            .iter_mut()
            .for_each(|value| *value = T::from_f32(((*value).into() - source_offset) * gain + target_offset));
    }
    with_samples!(&mut test.samples, values => rescale_samples(values, observed.offset, gain, reference.offset));
    let message = format!(
        "Corrected the test traces, which had {:.2} times the training traces' gain, and a level that differed by \
         {:.1} deviations.",
        gain.recip(),
        (observed.offset - reference.offset).abs() / reference.variance().sqrt()
    );
    Some(Warning::new("levelled", message))
}

/// The mean and the standard deviation of a trace set at evenly spaced samples.
struct SampleStatistics {
    row_count: f32,
    offset: f32,
    /// The per-sample means minus `offset`.
    means: Vec<f32>,
    deviations: Vec<f32>,
}

impl SampleStatistics {
    fn from_traces(traces: &Traces) -> Self {
        let (points, origin): (Vec<usize>, _) =
            (subsample_indices(traces.width, MAX_POINTS).collect(), traces.estimate_mean());
        let origin: Vec<f32> = points.iter().map(|&point| origin[point]).collect();
        let mut block =
            traces.read_centred(subsample_indices(traces.row_count(), MAX_ROWS), &Points::Indices(points), &origin);
        let means: Vec<f32> =
            centre_columns(&mut block).iter().zip(origin).map(|(residual, origin)| residual + origin).collect();
        let offset = compute_mean(&means);
        Self {
            row_count: block.nrows() as f32,
            offset,
            means: means.iter().map(|mean| mean - offset).collect(),
            deviations: compute_column_mean_squares(&block).into_iter().map(f32::sqrt).collect(),
        }
    }

    /// The statistics that are proportional to the gain.
    fn scaled_values(&self) -> impl Iterator<Item = &f32> {
        self.means.iter().chain(&self.deviations)
    }

    fn average_over_points(&self, terms: impl Iterator<Item = f32>) -> f32 {
        terms.sum::<f32>() / self.means.len() as f32
    }

    fn variance(&self) -> f32 {
        self.average_over_points(self.deviations.iter().map(|deviation| deviation * deviation))
    }

    fn inner_product(&self, other: &Self) -> f32 {
        self.average_over_points(self.scaled_values().zip(other.scaled_values()).map(|(left, right)| left * right))
    }

    /// The mean squared distance to the statistics of `other` multiplied by `gain`.
    fn squared_distance(&self, other: &Self, gain: f32) -> f32 {
        self.average_over_points(
            self.scaled_values().zip(other.scaled_values()).map(|(left, right)| (left - gain * right).powi(2)),
        )
    }
}
