//! Evaluates given weights on the training, validation and test sets.

use super::Trainer;
use crate::attack::{Classifier, evaluate_attack};
use crate::explain::TraceDiagnostics;
use crate::export::{Chunk, ExportCursor};
use crate::measurements::{AttackEvaluation, RuleMetrics};
use sca::Result;
use sca::entropy::{Attacks, ScoreTrajectories, Scores};
use sca::information::MutualInformation;
use sca::random::Stream;

impl Trainer {
    /// Evaluates `weights` on the test and validation sets.
    pub async fn test_weights(&mut self, weights: Vec<f32>, check_key: bool) -> Result<AttackEvaluation> {
        let settings = self.settings;
        let (mut attacker, sets) = self.create_attacker(weights);
        evaluate_attack(&mut attacker, sets, &settings, check_key).await
    }

    /// Returns the score trajectories of one attack on the test set, and the key byte if all its traces have the same
    /// one.
    pub async fn compute_trajectories(&mut self, weights: Vec<f32>) -> Result<(ScoreTrajectories, Option<u8>)> {
        let (mut attacker, sets) = self.create_attacker(weights);
        let scores = attacker.compute_scores(&sets.test, sets.test.rows.len()).await?;
        let trace_count = self.settings.stop.test_attacks(scores.row_count()).trace_count;
        let trajectories =
            ScoreTrajectories::new(&scores, trace_count, &mut self.settings.create_attack_rng(Stream::FinalAttacks, 0));
        Ok((trajectories, self.sets.test.ground_truth.common_key_byte()))
    }

    /// Computes the metrics that other stopping rules use. `validation_traces` is the epoch's traces to key on the
    /// monitored set.
    pub async fn compute_rule_metrics(
        &mut self,
        epoch: usize,
        weights: Vec<f32>,
        validation_traces: Option<u32>,
    ) -> Result<RuleMetrics> {
        let settings = self.settings;
        let (mut attacker, sets) = self.create_attacker(weights);
        let monitored_set = sets.monitored_set(settings.stop.monitor);
        let scores = attacker.compute_scores(&sets.train, sets.train.rows.len().min(monitored_set.rows.len())).await?;
        let attacks = settings.stop.monitoring_attacks();
        let attacks = Attacks { trace_count: attacks.trace_count.min(scores.row_count()), ..attacks };
        let training_traces = attacks.compute_curve(&scores, settings.monitoring_order(epoch)).traces_to_key;

        let mut information = MutualInformation::default();
        let on_predictions = &mut |predicted: &[f32]| {
            information.push(predicted, settings.target.class_count());
            Ok(())
        };
        attacker.predict(&monitored_set.traces, monitored_set.rows.len(), on_predictions).await?;
        let gap = training_traces
            .zip(validation_traces)
            .map(|(training_traces, validation_traces)| training_traces.abs_diff(validation_traces));
        Ok(RuleMetrics {
            training: training_traces,
            validation: validation_traces,
            gap,
            information: information.estimate_bits(&monitored_set.ground_truth.labels()),
        })
    }

    /// Computes the diagnostics of the training set.
    pub fn compute_diagnostics(&self) -> TraceDiagnostics {
        TraceDiagnostics::new(&self.sets.train, &self.settings.target)
    }

    /// Creates the export chunk at `cursor`.
    pub async fn export_chunk(&mut self, cursor: ExportCursor, weights: Vec<f32>) -> Result<Chunk> {
        let [start, end] = self.settings.subset.test.unwrap_or_default();
        let (mut attacker, sets) = self.create_attacker(weights);
        Chunk::from_cursor(cursor, &mut attacker, &sets.test, start..end).await
    }

    /// Computes the candidate scores of `weights` on the monitored set.
    pub(super) async fn compute_monitored_scores(&mut self, weights: Vec<f32>) -> Result<Scores> {
        let monitor = self.settings.stop.monitor;
        let (mut attacker, sets) = self.create_attacker(weights);
        attacker.compute_scores(sets.monitored_set(monitor), sets.monitored_set(monitor).rows.len()).await
    }
}
