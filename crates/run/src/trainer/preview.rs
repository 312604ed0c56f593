//! A preview of one epoch's network: its saliency map and the score trajectories of the candidates.

use super::Trainer;
use crate::attack::Classifier;
use ndarray::{Array2, Axis, aview1};
use sca::Result;
use sca::entropy::ScoreTrajectories;
use sca::random::Stream;
use serde::{Deserialize, Serialize};
use train::simd::Predictor;
use ts_rs::TS;

/// The maximum of rows times samples whose gradient is computed.
const SALIENCY_SAMPLE_BUDGET: usize = 1 << 18;
const MAX_BUCKETS: usize = 140;
/// The minimum z-score for a saliency of 1, so that an untrained network has low saliency everywhere.
const FULL_SCALE_Z_SCORE: f32 = 6.0;

/// A preview of one epoch's network. It contains a key byte, so it is never part of a report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Glimpse")]
pub struct EpochPreview {
    pub epoch: usize,
    /// The contribution to the true class's score, from 0 to 1, in equal buckets over the window. Empty for the jitter
    /// model.
    #[serde(rename = "attention")]
    pub saliency: Vec<f32>,
    #[serde(rename = "race")]
    pub trajectories: ScoreTrajectories,
    /// The stored key byte, if all test traces have the same one.
    pub key_byte: Option<u8>,
}

impl Trainer {
    /// Computes the preview of `weights`, attacking the first `trace_count` test traces.
    pub async fn preview_epoch(&mut self, epoch: usize, weights: Vec<f32>, trace_count: usize) -> Result<EpochPreview> {
        let saliency = if self.config.network.model.is_fused() { self.compute_saliency(&weights) } else { Vec::new() };
        let mut rng = self.settings.create_attack_rng(Stream::FinalAttacks, 0);
        let (mut attacker, sets) = self.create_attacker(weights);
        let scores = attacker.compute_scores(&sets.test, trace_count.min(sets.test.rows.len())).await?;
        let trajectories = ScoreTrajectories::new(&scores, scores.row_count(), &mut rng);
        Ok(EpochPreview { epoch, saliency, trajectories, key_byte: sets.test.ground_truth.common_key_byte() })
    }

    /// Computes gradient times input. Each row's class is contrasted with the next row's, so that noise samples sum to
    /// 0.
    fn compute_saliency(&self, weights: &[f32]) -> Vec<f32> {
        let (set, sample_count, scaling) =
            (&self.sets.validation, self.config.network.sample_count, &self.config.scaling);
        let (mut predictor, bucket_count) =
            (Predictor::new(&self.config.network, weights), sample_count.min(MAX_BUCKETS));
        let labels =
            set.ground_truth.select(0..set.rows.len().min((SALIENCY_SAMPLE_BUDGET / sample_count).max(8))).labels();
        let mut attributions = Array2::zeros((labels.len(), sample_count));
        for (row, mut inputs) in attributions.outer_iter_mut().enumerate() {
            scaling.apply(&set.traces, row, inputs.as_slice_mut().expect("rows are in order"));
        }
        attributions -= &(attributions.sum_axis(Axis(0)) / labels.len() as f32);
        for (row, mut inputs) in attributions.outer_iter_mut().enumerate() {
            let classes = [labels[row], labels[(row + 1) % labels.len()]];
            inputs *= &aview1(&predictor.compute_input_gradient(scaling, &set.traces, row, classes));
        }
        let sum_attributions = |start_bucket: usize, end_bucket: usize| {
            let samples =
                start_bucket * sample_count / bucket_count..end_bucket.min(bucket_count) * sample_count / bucket_count;
            attributions.slice_axis(Axis(1), samples.into()).sum_axis(Axis(1))
        };
        let score_bucket = |index: usize| {
            // Weights on correlated samples may cancel, so a bucket's score is capped by the sum that includes its
            // neighbours.
            let (bucket, neighbourhood) =
                (sum_attributions(index, index + 1), sum_attributions(index.saturating_sub(1), index + 2));
            (
                bucket.sum().min(neighbourhood.sum()),
                FULL_SCALE_Z_SCORE * bucket.dot(&bucket).min(neighbourhood.dot(&neighbourhood)).sqrt(),
            )
        };
        let (sums, noise_floors): (Vec<f32>, Vec<f32>) = (0..bucket_count).map(score_bucket).unzip();
        let full_scale = sums.iter().chain(&noise_floors).copied().fold(0.0, f32::max);
        sums.into_iter().map(|sum| (sum / full_scale).max(0.0)).collect()
    }
}
