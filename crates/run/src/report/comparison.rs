//! Other stopping rules, applied to the same epochs.

use super::{Record, Report, RuleMetrics, SelectedCheckpoint};
use crate::RuleChange;
use sca::entropy::TraceCountEstimate;
use sca::rule::Case;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The epoch that one stopping rule selects, and its test result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "RulePick")]
pub struct RuleSelection {
    #[ts(
        type = r#""soft" | "greedy" | "best" | "key-rank" | "mutual-information" | "validation-loss" | "last-epoch""#
    )]
    pub rule: String,
    pub description: String,
    /// Null if the rule selects none of the trained epochs.
    pub epoch: Option<usize>,
    /// Measured on the test set; null if the key is not found there.
    pub traces_to_key: Option<u32>,
    /// `traces_to_key` with its confidence interval.
    pub found: Option<TraceCountEstimate>,
}

/// The selections of all stopping rules, and the metrics that they used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct Comparison {
    #[serde(rename = "picks")]
    pub selections: Vec<RuleSelection>,
    pub epochs: Vec<RuleMetrics>,
}

impl Record {
    /// Builds the comparison from each epoch's `rule_metrics`. Fails with the first selected checkpoint that is
    /// untested.
    pub fn compare(&self, rule_metrics: &[RuleMetrics]) -> Result<Comparison, SelectedCheckpoint> {
        let evaluate_selection = |(rule, description, checkpoint): (&str, String, Option<SelectedCheckpoint>)| {
            let tested = checkpoint.map(|checkpoint| self.find_test(checkpoint).ok_or(checkpoint)).transpose()?;
            let estimate = tested.and_then(|tested| tested.curve.found);
            let traces_to_key = estimate.map(|estimate| estimate.traces);
            Ok(RuleSelection {
                rule: rule.into(),
                description,
                epoch: checkpoint.map(|checkpoint| checkpoint.epoch),
                traces_to_key,
                found: estimate,
            })
        };
        let selections = self
            .select_checkpoints(rule_metrics)
            .into_iter()
            .map(evaluate_selection)
            .collect::<Result<_, SelectedCheckpoint>>()?;
        Ok(Comparison { selections, epochs: rule_metrics.to_vec() })
    }

    fn select_checkpoints(
        &self,
        rule_metrics: &[RuleMetrics],
    ) -> [(&'static str, String, Option<SelectedCheckpoint>); 7] {
        let Report { settings, epochs, .. } = &self.report;
        let get_rule = |case| {
            let change = RuleChange { case: Some(case), ..RuleChange::default() };
            settings.stop.with_rule(change, settings.stop.monitoring_attacks().trace_count).ok().map(|stop| stop.rule())
        };
        let v = get_rule(Case::Greedy).and_then(|rule| rule.v).unwrap_or_default();
        let select_by_case = |case: Case| {
            let (checkpoint, stop_epoch) = self.apply_rule(get_rule(case)?);
            checkpoint.filter(|_| stop_epoch.is_some() || case == Case::Best)
        };
        let rule_metrics = || rule_metrics.iter();
        [
            ("soft", "The paper's soft case.".into(), select_by_case(Case::Soft)),
            ("greedy", format!("The paper's greedy case, with v = {v}."), select_by_case(Case::Greedy)),
            (
                "best",
                "The strongest evidence, then averaged and smoothed where that helps.".into(),
                select_by_case(Case::Best),
            ),
            (
                "key-rank",
                "The smallest gap between training and validation traces to key; adapted from Robissout et al.".into(),
                select_lowest_epoch(rule_metrics().map(|scores| scores.gap.map(f64::from))),
            ),
            (
                "mutual-information",
                "The highest mutual information, after Perin et al. This estimate grows on pure noise too.".into(),
                select_lowest_epoch(rule_metrics().map(|scores| Some(-scores.information))),
            ),
            (
                "validation-loss",
                "The lowest validation loss.".into(),
                select_lowest_epoch(epochs.iter().map(|epoch| Some(epoch.validation_loss.into()))),
            ),
            (
                "last-epoch",
                "The last epoch trained.".into(),
                epochs.last().map(|last| SelectedCheckpoint::from_epoch(last.epoch)),
            ),
        ]
    }
}

/// Selects the earliest epoch with the lowest score.
fn select_lowest_epoch(scores: impl Iterator<Item = Option<f64>>) -> Option<SelectedCheckpoint> {
    let scored = (1..).zip(scores).filter_map(|(epoch, score)| Some((epoch, score?)));
    scored.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(epoch, _)| SelectedCheckpoint::from_epoch(epoch))
}
