//! Applies a profile or a template to a set of traces. Only the metrics need the true key.

use crate::Settings;
use crate::capture::{Set, Sets};
use crate::measurements::{AttackEvaluation, KeyCheckResult, MAX_KEY_CHECK_OUTPUT_ROWS, ValidationScore};
use crate::profile::Profile;
use sca::entropy::{Attacks, ScoreTrajectories, Scores};
use sca::templates::Template;
use sca::{Code, Error, LabelledHypotheses, Result, Traces};
use serde::Serialize;
use std::ops::Range;
use train::Engine;
use train::simd::Predictor;
use ts_rs::TS;

/// The input samples plus output classes in one prediction batch, sized so that it is scored while still in the CPU
/// cache.
const CHUNK_VALUES: usize = 1 << 19;
/// The attack parameters for comparing a network with a template on the validation set.
const VALIDATION_ATTACKS: Attacks = Attacks { count: 50, trace_count: 5_000, step: 1 };

/// One attack on the test set.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Attack {
    #[serde(flatten)]
    pub trajectories: ScoreTrajectories,
    /// The true key byte, if all test traces have the same one. A candidate's value is this byte XOR its offset.
    pub key_byte: Option<u8>,
}

/// A profile and an engine to run it. Only the jitter model needs the engine.
pub struct Attacker<'a> {
    pub profile: Profile,
    pub engine: Option<&'a mut (dyn Engine + 'static)>,
}

/// A model that predicts the log-probability of each class: a network or a template.
pub(crate) trait Classifier {
    /// Returns the labels of `set` in this model's classes.
    fn get_ground_truth(&self, set: &Set) -> LabelledHypotheses;

    /// Calls `on_predictions` with the log-probabilities of the first `row_count` traces, in batches of whole rows.
    async fn predict(&mut self, traces: &Traces, row_count: usize, on_predictions: PredictionCallback) -> Result<()>;

    /// Computes the candidate scores of the first `row_count` rows of `set`.
    async fn compute_scores(&mut self, set: &Set, row_count: usize) -> Result<Scores> {
        let mut scores = Scores::new(self.get_ground_truth(set).select(0..row_count));
        self.predict(&set.traces, row_count, &mut |predicted| scores.push(predicted)).await?;
        Ok(scores)
    }

    /// Returns the log-probabilities of the first `row_count` traces.
    async fn predict_log_probabilities(&mut self, traces: &Traces, row_count: usize) -> Result<Vec<f32>> {
        let mut log_probabilities = Vec::new();
        let on_predictions = &mut |predicted: &[f32]| {
            log_probabilities.extend_from_slice(predicted);
            Ok(())
        };
        self.predict(traces, row_count, on_predictions).await?;
        Ok(log_probabilities)
    }
}

type PredictionCallback<'a> = &'a mut dyn FnMut(&[f32]) -> Result<()>;

/// Computes the area under the GE curve and the trace count from validation-set `scores`.
pub(crate) fn compute_validation_score(scores: &Scores, settings: &Settings) -> ValidationScore {
    let attacks = Attacks { trace_count: scores.row_count().min(VALIDATION_ATTACKS.trace_count), ..VALIDATION_ATTACKS };
    ValidationScore::from_curve(&attacks.compute_curve(scores, settings.monitoring_order(0)))
}

/// Evaluates `attack` on the test and validation sets. If `check_key` is set and the attack succeeds, also runs the key
/// check on its outputs.
pub(crate) async fn evaluate_attack(
    attack: &mut impl Classifier,
    sets: &Sets,
    settings: &Settings,
    check_key: bool,
) -> Result<AttackEvaluation> {
    let row_count = sets.validation.rows.len().min(VALIDATION_ATTACKS.trace_count);
    let validation = compute_validation_score(&attack.compute_scores(&sets.validation, row_count).await?, settings);

    let (test, ground_truth) = (&sets.test, attack.get_ground_truth(&sets.test));
    let mut scores = Scores::with_rotations(ground_truth.clone());
    attack.predict(&test.traces, ground_truth.row_count(), &mut |predicted| scores.push(predicted)).await?;
    let curve = settings.stop.test_attacks(ground_truth.row_count()).compute_curve(&scores, settings.test_order());
    drop(scores);

    let mut key_check_result = KeyCheckResult::Inconclusive;
    if check_key && curve.found.is_some() {
        key_check_result = KeyCheckResult::from_outputs(
            &attack
                .predict_log_probabilities(&test.traces, ground_truth.row_count().min(MAX_KEY_CHECK_OUTPUT_ROWS))
                .await?,
            &ground_truth,
        );
    }
    Ok(AttackEvaluation { curve, validation, key_check_result })
}

impl Classifier for Template {
    fn get_ground_truth(&self, set: &Set) -> LabelledHypotheses {
        set.ground_truth.with_identity_leakage()
    }

    async fn predict(
        &mut self,
        traces: &Traces,
        row_count: usize,
        on_predictions: PredictionCallback<'_>,
    ) -> Result<()> {
        (0..row_count)
            .step_by(256)
            .try_for_each(|start| on_predictions(&Template::predict(self, traces, start..row_count.min(start + 256))))
    }
}

impl Attacker<'_> {
    /// Returns the class probabilities for `rows` of the capture. Rows that are not in `set` get the prior, which
    /// favours no candidate.
    pub async fn predict_probabilities(&mut self, set: &Set, rows: Range<usize>) -> Result<Vec<f32>> {
        let prior = self.profile.settings.target.prior();
        let [start, end] = [rows.start, rows.end].map(|bound| set.rows.partition_point(|&row| row < bound));
        let (mut probabilities, mut set_rows) = (prior.repeat(rows.len()), set.rows[start..end].iter());
        let on_predictions = &mut |predicted: &[f32]| {
            for (log_probabilities, row) in predicted.chunks_exact(prior.len()).zip(&mut set_rows) {
                let output = &mut probabilities[(row - rows.start) * prior.len()..];
                output.iter_mut().zip(log_probabilities).for_each(|(output, log)| *output = log.exp());
            }
            Ok(())
        };
        self.predict(&set.traces.select(start..end), end - start, on_predictions).await?;
        Ok(probabilities)
    }
}

impl Classifier for Attacker<'_> {
    fn get_ground_truth(&self, set: &Set) -> LabelledHypotheses {
        set.ground_truth.clone()
    }

    async fn predict(
        &mut self,
        traces: &Traces,
        row_count: usize,
        on_predictions: PredictionCallback<'_>,
    ) -> Result<()> {
        let Profile { network, scaling, weights, .. } = &self.profile;
        let mut fused_predictor = network.model.is_fused().then(|| Predictor::new(network, weights));
        let chunk_rows = (CHUNK_VALUES / (network.sample_count + network.class_count)).max(256);
        for start in (0..row_count).step_by(chunk_rows) {
            let rows = start..row_count.min(start + chunk_rows);
            on_predictions(&match (&mut fused_predictor, &mut self.engine) {
                (Some(fused_predictor), _) => fused_predictor.predict(scaling, traces, rows),
                (None, Some(engine)) => engine.predict(weights, &traces.select(rows)).await?,
                (None, None) => return Err(Error::new(Code::InvalidCall, "The jitter model needs burn to predict.")),
            })?;
        }
        Ok(())
    }
}
