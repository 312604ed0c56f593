//! The training of one network. All its state is kept here and not in a worker, so any worker can resume it.

use crate::engines::{EngineChoice, EngineName, EngineSegment, create_recovery_warning};
use crate::measurements::{EpochMetrics, KeyCheck, RuleMetrics, RunMetadata};
use crate::plan::MAX_MEMORY_BYTES;
use crate::pod_buffer::PodBuffer;
use crate::protocol::{MAX_CONSECUTIVE_FAULTS, Task, Work};
use crate::report::{EndReason, Record, Report, Verdict};
use crate::trainer::Snapshots;
use crate::{EnginePreference, Plan, RuleChange, Settings};
use sca::{Code, Error, Result};

/// The trace count of a preview whose network has not found the key.
const DEFAULT_PREVIEW_TRACES: usize = 300;
/// A second run uses the GPU's idle time; further runs would only queue.
const GPU_WORKERS: usize = 2;

#[derive(Default)]
struct TrainingState {
    /// Each finished epoch's weights.
    history: Vec<Vec<f32>>,
    /// The last epoch's weights and optimizer moments.
    state: Vec<f32>,
}

/// One run's report, weights and fault history.
#[derive(Default)]
pub struct Trial {
    requested: Settings,
    /// `None` until the data is loaded.
    pub record: Option<Record>,
    pub plan: Option<Plan>,
    /// `None` if the weights are not available.
    training_state: Option<TrainingState>,
    /// A stop at or before this epoch is ignored, because the user continued training.
    ignored_stop_epoch: usize,
    /// The epoch after which the user asked training to stop.
    last_epoch: Option<usize>,
    pub is_comparison_requested: bool,
    pub rule_metrics: Vec<RuleMetrics>,
    /// The completed fraction of loading, or of the current epoch.
    pub progress: f64,
    /// The duration of one epoch.
    pub epoch_ms: Option<f64>,
    /// The messages of the faults since the last finished epoch.
    fault_messages: Vec<String>,
    /// The engine choice of the trial's worker, which may have started after training ended.
    choice: Option<EngineChoice>,
    has_engine_failed: bool,
    pub failure: Option<Error>,
    /// The index of the first epoch to resend to the host. `None` if the report is unchanged.
    pub first_changed_epoch: Option<usize>,
    /// Whether the host has been notified of the current decision.
    pub is_reported: bool,
}

impl Trial {
    /// Creates a trial that trains a network.
    pub fn for_training(requested: Settings) -> Self {
        Self { training_state: Some(TrainingState::default()), ..Self::for_assessment(requested) }
    }

    /// Creates a trial of external predictions, which has no weights.
    pub fn for_assessment(requested: Settings) -> Self {
        Self { requested, ..Self::default() }
    }

    /// Creates a trial from a saved run, which has no weights.
    pub fn from_report(report: Report) -> Self {
        Self {
            requested: report.requested,
            record: Some(Record::new(report)),
            first_changed_epoch: Some(0),
            ..Self::default()
        }
    }

    /// Returns the requested settings, with the current stopping rule.
    pub fn requested(&self) -> Settings {
        self.report().map_or(self.requested, |report| report.requested)
    }

    /// Returns the report, once the data is loaded.
    pub fn report(&self) -> Option<&Report> {
        self.record.as_ref().map(|record| &record.report)
    }

    /// Returns the number of runs like this one that can train in parallel.
    pub fn max_parallel_runs(&self, core_count: usize, requested_count: Option<usize>) -> usize {
        let Some(report) = self.report() else { return 1 };
        let default_count = if report.engine == EngineName::Webgpu { GPU_WORKERS } else { core_count };
        requested_count.unwrap_or(default_count).min(core_count.max(default_count)).min(self.max_dataset_copies())
    }

    /// Returns the number of workers that fit in memory, each with its own copy of the traces.
    pub fn max_dataset_copies(&self) -> usize {
        self.plan.as_ref().map_or(1, |plan| (MAX_MEMORY_BYTES as f64 / plan.memory_bytes) as usize).max(1)
    }

    /// Whether the trial keeps its epochs' weights.
    pub fn has_weights(&self) -> bool {
        self.training_state.is_some()
    }

    /// Frees the weights.
    pub fn drop_weights(&mut self) {
        self.training_state = None;
    }

    /// Whether training has ended.
    pub fn has_ended(&self) -> bool {
        self.report().is_some_and(|report| report.end_reason.is_some())
    }

    /// Whether training has ended, and all work for the decision is done.
    pub fn is_complete(&self) -> bool {
        self.has_ended() && self.next_decision_work().is_none()
    }

    /// Returns the record, and marks the report as changed. Existing epochs are assumed to be unchanged.
    pub fn record_mut(&mut self) -> &mut Record {
        let record = self.record.as_mut().expect("the data is read");
        self.first_changed_epoch.get_or_insert(record.report.epochs.len());
        record
    }

    /// Records that a worker has started. It is called again after a fault.
    pub fn start(&mut self, metadata: RunMetadata, choice: EngineChoice) {
        self.record.get_or_insert_with(|| Record::new(Report::new(self.requested, metadata)));
        self.progress = 0.0;
        if !self.has_ended() {
            let fault = self.fault_messages.last().cloned();
            let report = &mut self.record_mut().report;
            report
                .warnings
                .extend(fault.map(|fault| create_recovery_warning(&fault, report.epochs.len(), choice.engine)));
        }
        self.set_engine_choice(choice);
    }

    /// Records the worker's engine choice, and reports it unless training has ended.
    pub fn set_engine_choice(&mut self, choice: EngineChoice) {
        self.choice = Some(choice);
        if !self.has_ended() {
            self.copy_choice_to_report();
        }
    }

    fn copy_choice_to_report(&mut self) {
        let EngineChoice { engine, reason } = self.choice.clone().expect("a worker has started");
        let report = &mut self.record_mut().report;
        (report.engine, report.engine_reason) = (engine, reason);
    }

    /// Records a finished epoch. `state` is the weights and both optimizer moments.
    pub fn add_epoch(&mut self, metrics: EpochMetrics, state: Vec<f32>) {
        (self.progress, self.epoch_ms) = (0.0, Some(metrics.train_ms + metrics.evaluate_ms));
        self.fault_messages.clear();
        self.copy_choice_to_report();
        let record = self.record_mut();
        EngineSegment::record_epoch(&mut record.report.engine_segments, record.report.engine);
        record.add_epoch(metrics);
        if let Some(training_state) = &mut self.training_state {
            training_state.history.push(state[..state.len() / 3].to_vec());
            training_state.state = state;
        }
    }

    /// Changes the stopping rule, and marks all epochs as changed.
    pub fn set_rule(&mut self, change: RuleChange) -> Result<()> {
        self.record_mut().set_rule(change)?;
        (self.first_changed_epoch, self.is_reported) = (Some(0), false);
        Ok(())
    }

    /// Continues past a stop, for `epochs` more epochs or until training would end anyway.
    pub fn continue_training(&mut self, epochs: Option<usize>) -> Result<()> {
        self.ensure_weights()?;
        let report = &self.record_mut().report;
        let (trained_epochs, has_fired) = (report.epochs.len(), report.stop_epoch.is_some());
        self.ignored_stop_epoch = if has_fired { trained_epochs } else { 0 };
        (self.last_epoch, self.is_reported) = (epochs.map(|extra_epochs| trained_epochs + extra_epochs), false);
        self.record_mut().set_end_reason(None);
        Ok(())
    }

    /// Ends training, if it has started and not yet ended.
    pub fn end(&mut self, end_reason: EndReason) {
        if self.record.is_some() && !self.has_ended() {
            self.record_mut().set_end_reason(Some(end_reason));
        }
    }

    /// Performs the state transitions that need no worker.
    pub fn advance(&mut self) {
        let Some(report) = self.report() else { return };
        let should_halt = report.settings.stop.halt && report.stop_epoch > Some(self.ignored_stop_epoch);
        if should_halt || !report.has_epochs_left() {
            self.end(EndReason::Finished);
        } else if self.last_epoch.is_some_and(|last| report.epochs.len() >= last) {
            // An extra epoch after the rule has fired still counts as finished.
            self.end(if report.stop_epoch.is_some() { EndReason::Finished } else { EndReason::Stopped });
        }
        if let Some(record) = self.record.as_ref().filter(|record| self.needs_comparison(&record.report))
            && self.rule_metrics.len() == record.report.epochs.len()
            && let Ok(comparison) = record.compare(&self.rule_metrics)
        {
            self.record_mut().set_comparison(comparison);
        }
    }

    /// Records a worker's fault for a retry. Returns `error` if a new worker would not help.
    pub fn try_recover(&mut self, error: Error) -> Result<()> {
        let is_engine_failure = error.is_engine_failure();
        if !is_engine_failure && error.code != Code::Crashed || self.fault_messages.len() + 1 >= MAX_CONSECUTIVE_FAULTS
        {
            self.fault_messages.clear();
            return Err(error);
        }
        // An engine that fails before any worker has started is either the GPU's, or burn on the CPU.
        let lost_gpu =
            is_engine_failure && self.choice.as_ref().is_none_or(|choice| choice.engine == EngineName::Webgpu);
        // The GPU may also fail during an engine switch, before `choice` is updated.
        self.has_engine_failed |= is_engine_failure;
        self.fault_messages.push(if lost_gpu { format!("The GPU failed. {error}") } else { error.message });
        Ok(())
    }

    /// Returns the work that the trial needs, apart from commands.
    pub fn next_work(&self, may_train: bool) -> Option<Work> {
        if !self.has_ended() {
            // A paused trial still loads its data.
            return (may_train || self.record.is_none()).then_some(Work::Train);
        }
        self.next_decision_work().or_else(|| self.next_comparison_work())
    }

    /// Whether the baseline is still to be fitted.
    pub fn needs_baseline(&self) -> bool {
        self.has_weights() && self.report().is_some_and(|report| report.key_check_by_traces.is_none())
    }

    /// Returns the next work that the decision needs.
    pub fn next_decision_work(&self) -> Option<Work> {
        let record = self.record.as_ref().filter(|_| self.has_weights())?;
        let report = &record.report;
        if self.needs_baseline() {
            return Some(Work::Baseline);
        }
        let checkpoint = record.selected_checkpoint()?;
        if report.test.is_none() {
            return Some(Work::Test(checkpoint));
        }
        let needs_causes = report.verdict == Verdict::Inconclusive && !report.settings.shuffle_labels;
        (needs_causes && report.diagnostics.is_none()).then_some(Work::Diagnostics)
    }

    /// Returns the next work that the comparison of stopping rules needs.
    pub fn next_comparison_work(&self) -> Option<Work> {
        let record = self.record.as_ref().filter(|record| self.needs_comparison(&record.report))?;
        match self.rule_metrics.len() {
            scored_epochs if scored_epochs < record.report.epochs.len() => {
                Some(Work::RuleMetrics { epoch: scored_epochs + 1 })
            }
            _ => record.compare(&self.rule_metrics).err().map(Work::Test),
        }
    }

    /// Fails if the trial has no weights.
    pub fn ensure_weights(&self) -> Result<()> {
        sca::ensure!(self.has_weights(), NoTraces, "This run holds no traces or weights. Train again to do that.");
        Ok(())
    }

    /// Fails unless the weights of `epoch` are available.
    pub fn ensure_epoch(&self, epoch: usize) -> Result<()> {
        self.ensure_weights()?;
        let trained_epochs = self.report().map_or(0, |report| report.epochs.len());
        sca::ensure!(
            (1..=trained_epochs).contains(&epoch),
            OutOfRange,
            "There is no epoch {epoch}: {trained_epochs} were trained."
        );
        Ok(())
    }

    /// Creates the task that restores this trial's state in a worker.
    pub fn create_start_task(&self, plan: Plan) -> Task {
        let resume = self.training_state.as_ref().filter(|training_state| !training_state.history.is_empty());
        let subset = self.requested.subset;
        Task::Start {
            gpu_disabled: self.has_engine_failed
                && plan.settings.engine == EnginePreference::Auto
                && plan.should_probe_gpu,
            allow_resplit: [subset.train, subset.validation, subset.test] == [None; 3],
            plan: Box::new(plan),
            resume: resume.map(|TrainingState { history, state }| (history.len(), PodBuffer(state.clone()))),
        }
    }

    /// Creates the task that performs `work` on a started worker.
    pub fn create_task(&self, work: Work) -> Task {
        let record = self.record.as_ref().expect("a worker has started");
        let history = &self.training_state.as_ref().expect("work needs weights").history;
        let get_averaging =
            |checkpoint| record.find_test(checkpoint).expect("the weights are tested first").averaging.clone();
        match work {
            Work::Audit => unreachable!("only an audit requests `Work::Audit`"),
            Work::Train => Task::Train,
            Work::Baseline => Task::Baseline,
            Work::Diagnostics => Task::Diagnostics,
            Work::Test(checkpoint) => {
                let is_key_check_decisive =
                    record.report.key_check_by_traces.is_some_and(|check| check != KeyCheck::Unconfirmed);
                Task::Test(
                    checkpoint,
                    Snapshots::from_history(checkpoint, history),
                    record.report.same_key && !is_key_check_decisive,
                )
            }
            Work::Trajectories(checkpoint) => {
                Task::Trajectories(get_averaging(checkpoint), Snapshots::from_history(checkpoint, history))
            }
            Work::EpochPreview { epoch } => {
                let traces_to_key = record.report.epochs[epoch - 1].curve.confirmed_traces_to_key();
                let trace_count =
                    traces_to_key.map_or(DEFAULT_PREVIEW_TRACES, |traces_to_key| 4 * traces_to_key as usize);
                Task::EpochPreview { epoch, weights: PodBuffer(history[epoch - 1].clone()), trace_count }
            }
            Work::Export(cursor) => Task::Export(
                cursor,
                get_averaging(cursor.checkpoint),
                Snapshots::from_history(cursor.checkpoint, history),
            ),
            Work::RuleMetrics { epoch } => Task::RuleMetrics {
                epoch,
                weights: PodBuffer(history[epoch - 1].clone()),
                validation_traces: record.report.epochs[epoch - 1].curve.traces_to_key,
            },
        }
    }

    fn needs_comparison(&self, report: &Report) -> bool {
        self.is_comparison_requested && self.has_weights() && report.comparison.is_none()
    }
}
