//! Keeps a report's decision consistent with its epochs and its stopping rule. It needs no traces, so the rule of a
//! saved run can still be changed.

use super::causes::{Cause, find_causes};
use super::network_failure::explain_network_failure;
use super::{
    AttackEvaluation, Baseline, Comparison, EndReason, Epoch, EpochMetrics, KeyCheck, KeyCheckResult, NetworkChecks,
    Report, SelectedCheckpoint, Summary, Verdict, WeightAveraging, summary,
};
use crate::explain::TraceDiagnostics;
use crate::{Monitor, RuleChange};
use sca::entropy::Curve;
use sca::rule::{Case, EarlyStopping, Rule};
use sca::{Result, Warning};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// A checkpoint and its result on the test set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[ts(rename = "Tested")]
pub struct TestedCheckpoint {
    #[serde(rename = "kept")]
    pub checkpoint: SelectedCheckpoint,
    #[serde(rename = "recipe")]
    pub averaging: WeightAveraging,
    pub curve: Curve,
    pub checks: Option<NetworkChecks>,
    /// The causes of a saved run that lacks the diagnostics to derive them.
    pub causes: Vec<Cause>,
}

/// A report with the state needed to update it. Every setter also updates the decision.
pub struct Record {
    pub report: Report,
    early_stopping: EarlyStopping,
    tested: Vec<TestedCheckpoint>,
    /// The last checkpoint that was both selected and tested.
    last_tested_checkpoint: Option<SelectedCheckpoint>,
    key_check_result: KeyCheckResult,
    /// Valid only for the stored rule and the same epoch count.
    cached_comparison: Option<(Rule, Comparison)>,
}

impl Record {
    /// Wraps `report`, and applies its stopping rule to its epochs.
    pub fn new(mut report: Report) -> Self {
        let rule = report.settings.stop.rule();
        let (test, averaging, causes) =
            (report.test.take(), report.averaging.clone(), std::mem::take(&mut report.causes));
        let (previous, checks) = (report.previous_test.take(), report.network_checks);
        let mut record = Self {
            early_stopping: EarlyStopping::new(rule),
            last_tested_checkpoint: previous.as_ref().map(|previous| previous.checkpoint),
            tested: previous.into_iter().collect(),
            cached_comparison: report.comparison.take().map(|comparison| (rule, comparison)),
            key_check_result: KeyCheckResult::Inconclusive,
            report,
        };
        record.reapply_rule();
        if let Some((checkpoint, curve)) = record.selected_checkpoint().zip(test) {
            record.tested.push(TestedCheckpoint { checkpoint, averaging, curve, checks, causes });
            record.update_decision();
        }
        record
    }

    /// Appends an epoch, and applies the stopping rule to it.
    pub fn add_epoch(&mut self, metrics: EpochMetrics) -> &Epoch {
        let EpochMetrics { loss, validation_loss, curve, train_ms, evaluate_ms } = metrics;
        let (epoch, epoch_decision) = (self.report.epochs.len() + 1, self.early_stopping.evaluate_epoch(&curve));
        self.report.epochs.push(Epoch { epoch, loss, validation_loss, curve, epoch_decision, train_ms, evaluate_ms });
        self.update_decision();
        &self.report.epochs[epoch - 1]
    }

    /// Clones the report without the epochs before `first_epoch_index`, which the receiver already has.
    pub fn clone_report_from_epoch(&mut self, first_epoch_index: usize) -> Report {
        let epochs = std::mem::take(&mut self.report.epochs);
        let copy = Report { epochs: epochs[first_epoch_index..].to_vec(), ..self.report.clone() };
        self.report.epochs = epochs;
        copy
    }

    /// Sets why training ended. `None` means that it continues.
    pub fn set_end_reason(&mut self, end_reason: Option<EndReason>) {
        self.report.end_reason = end_reason;
        self.update_decision();
    }

    /// Stores the diagnostics of the training traces.
    pub fn set_diagnostics(&mut self, diagnostics: TraceDiagnostics) {
        self.report.diagnostics = Some(diagnostics);
        self.update_decision();
    }

    /// Stores the comparison for the current rule.
    pub fn set_comparison(&mut self, comparison: Comparison) {
        self.cached_comparison = Some((self.report.settings.stop.rule(), comparison));
        self.update_decision();
    }

    /// Records that the next epoch diverged.
    pub fn mark_diverged(&mut self) {
        self.report.diverged_epoch = Some(self.report.epochs.len() + 1);
        self.update_decision();
    }

    /// Changes the stopping rule, and applies it to all epochs.
    pub fn set_rule(&mut self, change: RuleChange) -> Result<()> {
        let Report { requested, settings, .. } = &mut self.report;
        let trace_count = settings.stop.monitoring_attacks().trace_count;
        let resolved = settings.stop.with_rule(change, trace_count)?.resolve(trace_count)?;
        (requested.stop, settings.stop) = (requested.stop.with_rule(change, trace_count)?, resolved);
        self.reapply_rule();
        Ok(())
    }

    /// Returns the checkpoint that the current rule selects.
    pub fn selected_checkpoint(&self) -> Option<SelectedCheckpoint> {
        self.select_checkpoint(self.report.settings.stop.case, &self.early_stopping)
    }

    /// Returns the checkpoint that `rule` selects among the trained epochs, and the epoch at which it stops.
    pub fn apply_rule(&self, rule: Rule) -> (Option<SelectedCheckpoint>, Option<usize>) {
        let mut early_stopping = EarlyStopping::new(rule);
        self.report.epochs.iter().for_each(|epoch| drop(early_stopping.evaluate_epoch(&epoch.curve)));
        (self.select_checkpoint(rule.case, &early_stopping), early_stopping.stop_epoch())
    }

    /// Returns the test result of `checkpoint`, if it was tested.
    pub fn find_test(&self, checkpoint: SelectedCheckpoint) -> Option<&TestedCheckpoint> {
        self.tested.iter().find(|tested| tested.checkpoint == checkpoint)
    }

    /// Stores the baseline and its key check.
    pub fn set_baseline(&mut self, baseline: Option<Baseline>, key_check_result: KeyCheckResult) {
        (self.report.baseline, self.report.key_check_by_traces) = (baseline, Some(key_check_result.to_key_check()));
        self.key_check_result = key_check_result;
        self.update_decision();
    }

    /// Returns the key byte that the traces indicate, if it contradicts the stored one.
    pub fn indicated_key_byte(&self) -> Option<u8> {
        let KeyCheckResult::OtherByte(byte) = self.key_check_result else { return None };
        byte.filter(|_| self.report.key_check == KeyCheck::Contradicted)
    }

    /// Stores the test result of `checkpoint`.
    pub fn add_test(
        &mut self,
        checkpoint: SelectedCheckpoint,
        averaging: WeightAveraging,
        AttackEvaluation { curve, validation, key_check_result }: AttackEvaluation,
    ) {
        let checks = Some(NetworkChecks { validation, key_check: key_check_result.to_key_check() });
        self.tested.push(TestedCheckpoint { checkpoint, averaging, curve, checks, causes: Vec::new() });
        if !matches!(self.key_check_result, KeyCheckResult::OtherByte(_)) {
            self.key_check_result = key_check_result;
        }
        self.update_decision();
    }

    fn select_checkpoint(&self, case: Case, early_stopping: &EarlyStopping) -> Option<SelectedCheckpoint> {
        let has_weights = self.report.data.predictions.is_none();
        let last = early_stopping.stop_epoch().unwrap_or(self.report.epochs.len());
        early_stopping.selected_epoch().map(|epoch| SelectedCheckpoint {
            epoch,
            last_averaged_epoch: (case == Case::Best && has_weights).then_some(last),
        })
    }

    fn reapply_rule(&mut self) {
        let Report { settings, epochs, warnings, data, .. } = &mut self.report;
        self.early_stopping = EarlyStopping::new(settings.stop.rule());
        epochs.iter_mut().for_each(|epoch| epoch.epoch_decision = self.early_stopping.evaluate_epoch(&epoch.curve));
        let monitors_test_set =
            settings.stop.monitor == Monitor::Test && (data.predictions.is_none() || epochs.len() > 1);
        for (applies, code, message) in [
            (
                settings.stop.v.is_some() && settings.stop.case != Case::Greedy,
                "v-unused",
                "Only the greedy case uses v.",
            ),
            (monitors_test_set, "monitors-test", summary::PAPER_PROTOCOL_NOTE),
        ] {
            warnings.retain(|warning| warning.code != code);
            warnings.extend(applies.then(|| Warning::new(code, message)));
        }
        self.update_decision();
    }

    fn update_decision(&mut self) {
        let tested = self.selected_checkpoint().and_then(|checkpoint| self.find_test(checkpoint)).cloned();
        self.last_tested_checkpoint = tested.as_ref().map(|tested| tested.checkpoint).or(self.last_tested_checkpoint);
        self.report.previous_test = self
            .last_tested_checkpoint
            .filter(|_| tested.is_none())
            .and_then(|checkpoint| self.find_test(checkpoint))
            .cloned();
        let report = &mut self.report;
        (report.stop_epoch, report.kept_epoch) =
            (self.early_stopping.stop_epoch(), self.early_stopping.selected_epoch());
        (report.averaging, report.test, report.network_checks, report.causes) = tested
            .map(|tested| (tested.averaging, Some(tested.curve), tested.checks, tested.causes))
            .unwrap_or_default();
        report.comparison = (self.cached_comparison.clone())
            .filter(|(rule, cached_comparison)| {
                *rule == report.settings.stop.rule() && cached_comparison.epochs.len() == report.epochs.len()
            })
            .map(|(_, comparison)| comparison);
        report.still_improving = report.stop_epoch.is_some_and(|stop| is_improving(&report.epochs[..stop]));
        report.update_verdict();
        match report.verdict {
            // Its saved causes cannot be computed again.
            Verdict::Inconclusive if report.is_key_unchecked => {}
            Verdict::Inconclusive => report.causes = find_causes(report),
            Verdict::Recovered => report.causes = Vec::from_iter(explain_network_failure(report)),
            Verdict::Diverged => report.causes.clear(),
        }
        report.success = summary::format_success(report);
        report.summary = Summary::new(report);
        report.decision = report.summary.to_string();
    }
}

/// Whether the last epoch's evidence exceeds every earlier epoch's by more than 0.5%.
fn is_improving(epochs: &[Epoch]) -> bool {
    let [previous @ .., last] = epochs else { return false };
    !previous.is_empty() && previous.iter().all(|epoch| last.curve.evidence > 1.005 * epoch.curve.evidence)
}
