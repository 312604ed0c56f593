//! Formats a run's decision as a table and as sentences.

use super::{EndReason, KeyCheck, Report, Verdict, format_count};
use crate::Monitor;
use sca::entropy::{Curve, TraceCountEstimate, format_insufficient_evidence};
use sca::format_thousands;
use sca::rule::Case;
use sca::templates::Method;
use serde::{Deserialize, Serialize};
use std::fmt;
use ts_rs::TS;

/// The caveat for a run that monitors the test set.
pub const PAPER_PROTOCOL_NOTE: &str =
    "This is the paper's protocol: the epoch is chosen on the test traces, which flatters the result.";

/// The decision of a run on one byte. It displays as `Report::decision`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub verdict_label: String,
    /// Where and why training stopped. Null for a single array of predictions.
    pub stop: Option<String>,
    /// The network, then the baseline.
    pub attacks: Vec<AttackSummary>,
    /// Caveats on the result.
    pub notes: Vec<String>,
}

/// One attack's result on the test set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct AttackSummary {
    pub name: String,
    /// What a baseline assumes of the device or the attacker.
    pub assumption: Option<String>,
    /// The traces until GE stays below 1. Exactly one of this and `failure` is null.
    pub found: Option<TraceCountEstimate>,
    /// The traces until GE stays 0. Null if it does not get there.
    pub traces_to_zero: Option<u32>,
    pub failure: Option<String>,
    /// Whether this attack gives the report's `tracesToKey`.
    pub is_strongest: bool,
}

impl Summary {
    /// Summarizes `report`.
    pub fn new(report: &Report) -> Self {
        let is_one_array = report.data.predictions.is_some() && report.epochs.len() == 1;
        let stop = Vec::from_iter(format_interruption(report).into_iter().chain([format_stop(report)])).join(" ");
        let baseline = report.baseline.as_ref().map(|baseline| summarize_test(report, baseline.method, &baseline.test));
        let create_note_if = |applies: bool, note: &str| applies.then(|| note.to_string());
        let is_improvable = report.still_improving && report.settings.stop.case != Case::Best;
        let notes = [
            get_verdict_note(report).map(String::from),
            create_note_if(
                is_improvable,
                "The network was still improving at the stop, so more training may need fewer traces.",
            ),
            report
                .stop_epoch
                .and(report.diverged_epoch)
                .map(|epoch| format!("Training diverged later, in epoch {epoch}.")),
            create_note_if(report.settings.stop.monitor == Monitor::Test && !is_one_array, PAPER_PROTOCOL_NOTE),
            create_note_if(
                report.settings.shuffle_labels,
                "This is a control run on shuffled labels: it should find nothing.",
            ),
            create_note_if(report.data.simulated.is_some(), "The traces are simulated."),
        ];
        Self {
            verdict_label: get_verdict_label(report).into(),
            stop: (!is_one_array).then_some(stop),
            attacks: summarize_network(report).into_iter().chain(baseline).collect(),
            notes: notes.into_iter().flatten().collect(),
        }
    }

    /// Returns one line each for the stop, every attack and every note.
    pub fn to_lines(&self) -> Vec<String> {
        let attacks = self.attacks.iter().map(AttackSummary::to_string);
        self.stop.iter().cloned().chain(attacks).chain(self.notes.iter().cloned()).collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_lines().join(" "))
    }
}

impl fmt::Display for AttackSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.name, self.failure.as_deref().unwrap_or_default())?;
        if let Some(TraceCountEstimate { traces, low, high }) = self.found {
            let traces = format_count(traces as usize, "trace");
            write!(
                formatter,
                "the key byte is found with {traces} (95% interval: {} to {})",
                format_thousands(low),
                format_thousands(high)
            )?;
        }
        if let Some(traces) = self.traces_to_zero {
            write!(formatter, ", and GE is 0 from {}", format_thousands(traces))?;
        }
        formatter.write_str(".")?;
        self.assumption.iter().try_for_each(|assumption| write!(formatter, " {assumption}"))
    }
}

impl AttackSummary {
    fn from_failure(method: Method, failure: String) -> Self {
        Self { failure: Some(failure), ..Self::new(method) }
    }

    fn new(method: Method) -> Self {
        let assumption = match method {
            Method::Shares => Some("This baseline was trained with the stored masks."),
            Method::Covariance => Some("This baseline assumes two masked shares, and uses no stored masks."),
            Method::Template => Some("This baseline assumes an unmasked leak."),
            Method::Network | Method::Correlation => None,
        };
        let (name, assumption) = (method.get_label().into(), assumption.map(String::from));
        Self { name, assumption, found: None, traces_to_zero: None, failure: None, is_strongest: false }
    }
}

fn get_verdict_label(report: &Report) -> &'static str {
    match (report.verdict, report.key_check) {
        (Verdict::Recovered, KeyCheck::Fits) if report.get_network_count().is_none() => {
            "Recovered by the baseline only"
        }
        (Verdict::Recovered, KeyCheck::Fits) => "Key byte recovered",
        (Verdict::Recovered, _) => "Recovered, key unchecked",
        (Verdict::Diverged, _) => "Diverged",
        (Verdict::Inconclusive, KeyCheck::Contradicted) => "Inconclusive: the key does not fit",
        (Verdict::Inconclusive, _) if report.get_strongest_attack().is_some() => "Inconclusive: the key is unconfirmed",
        (Verdict::Inconclusive, _) if report.end_reason.is_none() => "In progress",
        (Verdict::Inconclusive, _) if report.test.is_none() && report.kept_epoch.is_some() => "Not tested",
        (Verdict::Inconclusive, _) => "Inconclusive",
    }
}

fn get_verdict_note(report: &Report) -> Option<&'static str> {
    let has_key_check = report.same_key || report.data.predictions.is_some();
    match (report.verdict, report.key_check) {
        (Verdict::Recovered, KeyCheck::Fits) => {
            has_key_check.then_some("The key fits the traces; other keys are untested.")
        }
        (Verdict::Recovered, _) => {
            Some("The run was saved with no check that the key fits the traces, and other keys are untested.")
        }
        (_, KeyCheck::Contradicted) => {
            Some("The key does not fit the traces: they point to another value for this byte.")
        }
        _ if report.get_strongest_attack().is_some() => {
            Some("A made-up key could do as well: nothing shows that the given one fits the traces.")
        }
        (Verdict::Inconclusive, _) if report.test.is_some() => Some("That does not show that the device is secure."),
        _ => None,
    }
}

/// Summarizes the network's result. `None` until an epoch has finished or diverged.
fn summarize_network(report: &Report) -> Option<AttackSummary> {
    let failure = match &report.test {
        _ if report.has_diverged() => "training diverged".into(),
        None => format!("epoch {} has not been tried on the test traces", report.kept_epoch?),
        Some(_) if report.is_on_plateau() => "still on its loss plateau, so the key byte is not found".into(),
        Some(test) => return Some(summarize_test(report, Method::Network, test)),
    };
    Some(AttackSummary::from_failure(Method::Network, failure))
}

/// Summarizes `test`. The trace count is included only if the verdict is recovered.
fn summarize_test(report: &Report, method: Method, test: &Curve) -> AttackSummary {
    let failure = match (test.found, test.traces_to_key) {
        (Some(_), _) if report.verdict == Verdict::Recovered => {
            let (is_strongest, traces_to_zero) = (report.method == Some(method), test.traces_to_zero);
            return AttackSummary { found: test.found, traces_to_zero, is_strongest, ..AttackSummary::new(method) };
        }
        (Some(_), _) => "the given key byte ranks first, which does not count".into(),
        (None, Some(_)) => {
            format!("GE is low, but chance could explain it ({})", format_insufficient_evidence(test.min_evidence()))
        }
        (None, None) => format!("the key byte is not found within {}", format_count(test.get_max_traces(), "trace")),
    };
    AttackSummary::from_failure(method, failure)
}

fn format_interruption(report: &Report) -> Option<String> {
    let cause = match report.end_reason.filter(|_| report.has_epochs_left())? {
        EndReason::Finished => return None,
        EndReason::Stopped => "stopped by hand",
        EndReason::Interrupted => "interrupted",
    };
    Some(format!("Training was {cause} after {}.", format_count(report.epochs.len(), "epoch")))
}

fn format_stop(report: &Report) -> String {
    let stop = report.settings.stop;
    let rule = stop.rule();
    let selection_text = format_selected_epoch(report).unwrap_or_default();
    let Some(stop_epoch) = report.stop_epoch else {
        return match report.diverged_epoch {
            Some(epoch) => format!(
                "Training diverged in epoch {epoch}: its numbers are no longer finite. Lower the learning rate."
            ),
            None if report.epochs.is_empty() => "No epoch has finished.".into(),
            None if report.has_epochs_left() => format!(
                "The rule has not fired in the {} trained, of {}.{selection_text}",
                format_count(report.epochs.len(), "epoch"),
                format_thousands(report.settings.training.epochs)
            ),
            None => format!("The rule did not fire in {}.{selection_text}", format_count(report.epochs.len(), "epoch")),
        };
    };
    let patience = format_count(rule.patience, "epoch");
    let prefix = if stop.halt { "Stopped" } else { "The rule fired" };
    if rule.case == Case::Best {
        return format!("{prefix} at epoch {stop_epoch}: {patience} in a row brought no improvement.{selection_text}");
    }
    let start =
        report.epochs[stop_epoch - rule.patience..stop_epoch].iter().filter_map(|epoch| epoch.epoch_decision.v).max();
    let persistence_text = match rule.persistence {
        1.0 => String::new(),
        persistence_text => format!(" for at least {}% of the points", (persistence_text * 1e8).round() / 1e6),
    };
    format!(
        "{prefix} at epoch {stop_epoch}: GE stayed {}{persistence_text} from {} to {} traces for {patience}.",
        rule.format_threshold(),
        format_thousands(start.unwrap_or(0)),
        format_thousands(stop.monitoring_attacks().trace_count)
    )
}

fn format_selected_epoch(report: &Report) -> Option<String> {
    let smoothed = if report.averaging.smoothed_to_degree.is_some() { ", smoothed over the classes" } else { "" };
    let selection_text = match report.averaging.averaged_epochs[..] {
        [first, .., last] => format!("; the mean of epochs {first} to {last} is kept"),
        _ => ", and is kept".into(),
    };
    Some(format!(" Epoch {} was the best{selection_text}{smoothed}.", report.kept_epoch?))
}

/// Describes the success rate. Attacks that draw most of the test set overlap, so they are not independent.
pub fn format_success(report: &Report) -> Option<String> {
    let test = report.test.as_ref()?;
    let row_count =
        report.test_row_count.or(report.settings.subset.test.map(|[start, end]| end.saturating_sub(start)))?;
    let (&used_traces, &rate) = test.traces.last().zip(test.success_rate.last())?;
    let attacks = report.settings.stop.final_attacks;
    Some(if used_traces as usize >= row_count {
        let outcome = if rate == 1.0 { "ranks" } else { "does not rank" };
        format!(
            "With all {}, the attacks are one and the same, and it {outcome} the given key first.",
            format_count(row_count, "test trace")
        )
    } else {
        format!(
            "With {} of the {}, {} of {} rank the given key first.{}",
            format_thousands(used_traces),
            format_count(row_count, "test trace"),
            format_thousands((rate * attacks as f32).round() as usize),
            format_count(attacks, "attack"),
            if attacks * used_traces as usize > row_count {
                " They share traces, so they are not independent."
            } else {
                ""
            }
        )
    })
}
