//! Input normalization, applied to each trace when it is read.

use crate::Model;
use sca::{Traces, with_samples};
use serde::{Deserialize, Serialize};

/// How stored samples are converted to network inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Scaling {
    /// `(sample - minimum) * factor`, which maps each position of the training set to [0, 1].
    /// A constant position has factor 0.
    PerPosition { minimum: Vec<f32>, factor: Vec<f32> },
    /// Standardizes each trace by its own mean and standard deviation, which are invariant to jitter.
    PerTrace,
}

impl Scaling {
    /// Selects the scaling for `model` and fits it to the training `traces`.
    pub fn fit(model: Model, traces: &Traces) -> Self {
        if model == Model::Jitter {
            return Self::PerTrace;
        }
        let mut minimum = vec![f32::INFINITY; traces.width];
        let mut maximum = vec![f32::NEG_INFINITY; traces.width];
        let mut trace = vec![0.0; traces.width];
        for row in 0..traces.row_count() {
            traces.read_row(row, &mut trace);
            for ((min, max), &sample) in minimum.iter_mut().zip(&mut maximum).zip(&trace) {
                *min = if sample < *min { sample } else { *min };
                *max = if sample > *max { sample } else { *max };
            }
        }
        let factor = minimum.iter().zip(&maximum).map(|(min, max)| invert_or_zero(max - min)).collect();
        Self::PerPosition { minimum, factor }
    }

    /// Writes the scaled trace at `row` to `output`, whose length is `traces.width`.
    #[inline(never)]
    pub fn apply(&self, traces: &Traces, row: usize, output: &mut [f32]) {
        fn scale_samples<T: Copy + Into<f32>>(samples: &[T], minimum: &[f32], factor: &[f32], output: &mut [f32]) {
            for (((output, &sample), minimum), factor) in output.iter_mut().zip(samples).zip(minimum).zip(factor) {
                *output = (sample.into() - minimum) * factor;
            }
        }
        match self {
            Self::PerPosition { minimum, factor } => {
                with_samples!(&traces.samples, values => {
                    scale_samples(&values[row * traces.width..], minimum, factor, output)
                });
            }
            Self::PerTrace => {
                traces.read_row(row, output);
                let sample_count = output.len() as f64;
                let mean = output.iter().map(|&sample| f64::from(sample)).sum::<f64>() / sample_count;
                let variance =
                    output.iter().map(|&sample| (f64::from(sample) - mean).powi(2)).sum::<f64>() / sample_count;
                let factor = invert_or_zero(variance.sqrt() as f32);
                output.iter_mut().for_each(|sample| *sample = (*sample - mean as f32) * factor);
            }
        }
    }
}

fn invert_or_zero(value: f32) -> f32 {
    if value.is_normal() { value.recip() } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sca::Samples;

    fn scale_row(model: Model, row: usize) -> [f32; 3] {
        let traces = Traces { samples: Samples::I8(vec![-128, 7, 1, 127, 7, 3, 7, 7, 7]), width: 3 };
        let mut output = [f32::NAN; 3];
        Scaling::fit(model, &traces).apply(&traces, row, &mut output);
        output
    }

    #[test]
    fn per_position_scaling_maps_to_the_unit_interval_and_constants_to_zero() {
        assert_eq!(scale_row(Model::V1, 0), [0.0, 0.0, 0.0]);
        assert_eq!(scale_row(Model::V1, 1), [1.0, 0.0, 1.0 / 3.0]);
    }

    #[test]
    fn the_jitter_model_standardizes_each_trace() {
        let trace = scale_row(Model::Jitter, 1);
        assert!(trace.iter().sum::<f32>().abs() < 1e-6);
        assert!((trace.iter().map(|sample| sample * sample).sum::<f32>() - 3.0).abs() < 1e-5);
        assert_eq!(scale_row(Model::Jitter, 2), [0.0; 3]);
    }
}
