//! Profiled attacks with closed-form fits. Each predicts the log-probabilities of all 256 intermediate values.

mod covariance;
mod discriminant;
mod linear;
mod prediction;

pub use discriminant::Discriminant;

use crate::{Moments, Traces};
use linear::{Basis, Regression};
use ndarray::{Array2, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use ts_rs::TS;

const TEMPLATE_POINT_COUNTS: [usize; 4] = [10, 30, 100, 300];
const SHARE_POINT_COUNTS: [usize; 2] = [30, 100];
/// The number of traces searched for share leakage. A share that is not significant in these is too weak to exploit.
const MASK_SEARCH_ROWS: usize = 6_000;
const MAX_MASKS: usize = 3;
/// Bounds the validation time, and is sufficient to rank the candidate templates.
const MAX_VALIDATION_ROWS: usize = 3_000;
/// The number of traces predicted at a time.
const BATCH_ROWS: usize = 128;

/// An attack method.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Correlation,
    Template,
    Covariance,
    Shares,
    Network,
}

impl Method {
    /// All methods.
    pub const ALL: [Self; 5] = [Self::Network, Self::Correlation, Self::Template, Self::Covariance, Self::Shares];

    /// Returns the display name.
    pub fn get_label(self) -> &'static str {
        match self {
            Self::Network => "Network",
            Self::Correlation => "Correlation",
            Self::Template => "Template",
            Self::Covariance => "Covariance attack",
            Self::Shares => "Templates on the shares",
        }
    }
}

/// Traces and the intermediate value of each.
#[derive(Clone, Copy)]
pub struct LabelledTraces<'a> {
    pub traces: &'a Traces,
    pub values: &'a [u8],
}

/// A fitted closed-form attack.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    pub method: Method,
    /// A human-readable description of the model and its size.
    pub description: String,
    /// One discriminant for the value or, for [`Method::Shares`], one for each mask followed by one for its masked
    /// value.
    pub discriminants: Vec<Discriminant>,
}

impl Template {
    /// Fits templates with each of `methods`, and returns the one with the highest perceived information on
    /// `validation`. `masks` has one row per training trace. Returns `None` if the traces or the values are constant.
    pub fn fit_best(
        train: LabelledTraces,
        masks: Option<ArrayView2<u8>>,
        validation: LabelledTraces,
        methods: &[Method],
    ) -> Option<Self> {
        let shares = masks
            .filter(|_| methods.contains(&Method::Shares))
            .map(|masks| find_leaking_shares(train, masks))
            .unwrap_or_default();
        let unmasked_values = methods.contains(&Method::Template).then_some(train.values);
        let values: Vec<&[u8]> = unmasked_values.into_iter().chain(shares.iter().map(Vec::as_slice)).collect();
        let regressions = Regression::fit_each(train.traces, &values);
        let (value_regressions, share_regressions) = regressions.split_at(usize::from(unmasked_values.is_some()));

        let should_try_weight = !regressions.iter().all(Regression::has_precise_bit_slopes);
        let mut templates = Vec::new();
        for basis in should_try_weight.then_some(Basis::Weight).into_iter().chain([Basis::Bits]) {
            // Without a significant peak, the larger point counts only add noise, and they take the most time.
            let point_counts = |value: &Regression| {
                if value.has_peak() { &TEMPLATE_POINT_COUNTS[..] } else { &TEMPLATE_POINT_COUNTS[..2] }
            };
            templates.extend(
                value_regressions.iter().flat_map(|value| value.fit_discriminants(basis, point_counts(value))).map(
                    |discriminant| Self {
                        method: Method::Template,
                        description: format!("{} samples, linear in {}", discriminant.points.len(), basis.name()),
                        discriminants: vec![discriminant],
                    },
                ),
            );
            let by_share: Vec<_> =
                share_regressions.iter().map(|share| share.fit_discriminants(basis, &SHARE_POINT_COUNTS)).collect();
            for index in 0..by_share.iter().map(Vec::len).min().unwrap_or(0) {
                let discriminants: Vec<_> = by_share.iter().map(|by_size| by_size[index].clone()).collect();
                let description = format!(
                    "{} shares of {} samples, linear in {}",
                    discriminants.len(),
                    discriminants[0].points.len(),
                    basis.name()
                );
                templates.push(Self { method: Method::Shares, description, discriminants });
            }
        }
        templates.extend(
            methods
                .contains(&Method::Covariance)
                .then(|| covariance::fit_discriminants(train))
                .into_iter()
                .flatten()
                .map(|(components, discriminant)| Self {
                    method: Method::Covariance,
                    description: format!("the covariance of {components} components, linear in the weight"),
                    discriminants: vec![discriminant],
                }),
        );
        let scored = templates.into_iter().map(|template| (template.estimate_information(validation), template));
        scored
            .filter(|(bits, _)| bits.is_finite())
            .reduce(|best, other| if other.0 > best.0 { other } else { best })
            .map(|(_, best)| best)
    }

    /// Returns the perceived information, in bits per trace.
    pub fn estimate_information(&self, LabelledTraces { traces, values }: LabelledTraces) -> f64 {
        let values = &values[..values.len().min(MAX_VALIDATION_ROWS)];
        let predicted = self.predict(traces, 0..values.len());
        let log_probabilities = predicted
            .chunks_exact(256)
            .zip(values)
            .map(|(log_probabilities, &value)| f64::from(log_probabilities[usize::from(value)]));
        8.0 + log_probabilities.sum::<f64>() / values.len() as f64 / std::f64::consts::LN_2
    }

    /// Returns 256 log-probabilities for each of `rows`, in row-major order.
    pub fn predict(&self, traces: &Traces, rows: Range<usize>) -> Vec<f32> {
        let mut log_probabilities = vec![0.0; 256 * rows.len().next_multiple_of(4)];
        for (first, out) in rows.clone().step_by(BATCH_ROWS).zip(log_probabilities.chunks_mut(256 * BATCH_ROWS)) {
            // Pad to a multiple of four traces by repeating the last row.
            let padded = (first..first + out.len() / 256).map(|row| row.min(rows.end - 1));
            let features: Vec<_> = self
                .discriminants
                .iter()
                .map(|discriminant| discriminant.compute_features(traces, padded.clone()))
                .collect();
            for (chunk_index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                prediction::write_log_probabilities(
                    self.discriminants.len(),
                    |index, scores| self.discriminants[index].compute_scores(&features[index], chunk_index, scores),
                    out,
                );
            }
        }
        log_probabilities.truncate(256 * rows.len());
        log_probabilities
    }
}

/// Returns the mask values and then the masked values, for each stored mask for which both leak.
fn find_leaking_shares(LabelledTraces { traces, values }: LabelledTraces, masks: ArrayView2<u8>) -> Vec<Vec<u8>> {
    let share = |row: usize, index: usize| masks[[row, index / 2]] ^ if index % 2 == 1 { values[row] } else { 0 };
    let shape = (values.len().min(MASK_SEARCH_ROWS), 2 * masks.ncols());
    let moments = Moments::from_traces(
        traces,
        &Array2::from_shape_fn(shape, |(row, index)| centred_hamming_weight(share(row, index))),
    );
    let peaks = moments.correlations().fold_axis(Axis(1), 0.0f32, |peak, correlation| peak.max(correlation.abs()));
    let min_peaks: Vec<f32> =
        (0..masks.ncols()).map(|mask| peaks.slice(s![2 * mask..2 * mask + 2]).fold(1.0f32, |a, &b| a.min(b))).collect();
    let leaking_masks = crate::algebra::argsort_descending(&min_peaks)
        .into_iter()
        .filter(|&mask| moments.is_significant(min_peaks[mask]));
    let indices = leaking_masks.take(MAX_MASKS).flat_map(|mask| [2 * mask, 2 * mask + 1]);
    indices.map(|index| (0..values.len()).map(|row| share(row, index)).collect()).collect()
}

/// The Hamming weight of `value` minus its mean of 4.
pub fn centred_hamming_weight(value: u8) -> f32 {
    value.count_ones() as f32 - 4.0
}
