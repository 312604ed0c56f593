//! Computes a study's phase, progress and status text.

use super::{Study, Trial};
use crate::protocol::{Phase, Status};
use crate::report::Record;
use crate::text::{format_count, format_duration};
use sca::format_thousands;

impl Trial {
    /// Estimates the time until the last epoch. The stopping rule may fire sooner.
    pub(super) fn seconds_left(&self) -> Option<f64> {
        let report = self.report()?;
        Some(self.epoch_ms? * ((report.settings.training.epochs - report.epochs.len()) as f64 - self.progress) / 1e3)
    }
}

impl Study {
    /// Returns the status of the displayed run or the search.
    pub fn status(&self) -> Status {
        let (trial, is_searching) = (&self.trials[self.shown_run], self.search.is_some());
        let phase = match trial.report() {
            _ if self.is_idle => Phase::Done,
            None => Phase::Loading,
            Some(_) if is_searching || !trial.has_ended() => match self.epoch_allowance {
                Some(0) => Phase::Paused,
                _ => Phase::Training,
            },
            Some(_) if trial.is_complete() => Phase::Done,
            Some(_) => Phase::Testing,
        };
        let (text, progress) = self.describe_progress(trial, phase);
        let is_timed = phase == Phase::Training && !is_searching;
        let has_weights = trial.has_weights() && trial.record.is_some() && !is_searching;
        Status {
            phase,
            text: if phase == Phase::Paused { format!("Paused. {text}") } else { text },
            progress,
            time_left: trial
                .seconds_left()
                .filter(|_| is_timed)
                .map(|seconds| format!("at most {} left", format_duration(seconds))),
            duration_warning: trial
                .plan
                .as_ref()
                .filter(|_| !trial.has_ended())
                .and_then(|plan| plan.duration_warning.clone()),
            is_searching,
            is_comparing: !self.is_idle && trial.has_ended() && trial.next_comparison_work().is_some(),
            can_continue: phase == Phase::Done
                && has_weights
                && trial.report().is_some_and(|report| report.has_epochs_left()),
            has_weights,
            indicated_key_byte: trial.record.as_ref().and_then(Record::indicated_key_byte),
        }
    }

    fn describe_progress(&self, trial: &Trial, phase: Phase) -> (String, Option<f64>) {
        let Some(report) = trial.report() else {
            return ("Loading traces".into(), trial.plan.as_ref().map(|_| trial.progress));
        };
        let (finished_epochs, max_epochs) = (report.epochs.len(), report.settings.training.epochs);
        let progress = (finished_epochs as f64 + trial.progress) / max_epochs as f64;
        if let Some(search) = &self.search {
            let attacks_prefix =
                search.attacks().map(|attacks| format!("Attacks: {}. ", format_thousands(attacks))).unwrap_or_default();
            let (combination_number, combination_count) = (self.shown_run + 1, search.combinations.len());
            let text = format!(
                "{attacks_prefix}Combination {combination_number} of {combination_count}, epoch {}",
                format_thousands(finished_epochs)
            );
            return (text, Some((self.shown_run as f64 + progress) / combination_count as f64));
        }
        let epoch = match phase {
            Phase::Testing | Phase::Done => {
                return (
                    format!("{} of {}", format_thousands(finished_epochs), format_count(max_epochs, "epoch")),
                    Some(finished_epochs as f64 / max_epochs as f64),
                );
            }
            Phase::Paused if trial.progress == 0.0 => finished_epochs.max(1),
            _ => finished_epochs + 1,
        };
        (format!("Epoch {} of {}", format_thousands(epoch), format_thousands(max_epochs)), Some(progress))
    }
}
