//! The audit as a scheduler job: its task queues, commands and current report.

use crate::audit::{
    AuditState, AuditTask, KeyAnalysis, Models, Stage, StageContext, TaskResult, TraceTask, get_max_workers,
};
use crate::export::{Chunk, Export};
use crate::protocol::{
    Answer, Command, CommandState, Event, Job, MAX_CONSECUTIVE_FAULTS, Outcome, Phase, Slot, Status, Task, Work,
    WorkerState,
};
use crate::report::{Audit, ByteState, EndReason, StoredKey};
use crate::settings::AuditSettings;
use crate::{EnginePreference, Settings};
use sca::{Code, Error, Result, ensure};
use std::collections::VecDeque;

/// One worker's tasks. The front task is removed only when it completes, so it is retried after a crash.
#[derive(Default)]
struct Queue {
    tasks: VecDeque<AuditTask>,
    /// The progress of the front task, from 0 to 1.
    progress: f32,
}

/// Runs the stages of an audit, with one task queue for each worker.
pub struct AuditJob {
    settings: AuditSettings,
    profile: Option<Models>,
    core_count: usize,
    /// `None` until the dataset is prepared, and for a saved audit.
    audit_state: Option<AuditState>,
    /// `None` after the audit has ended.
    stage: Option<Stage>,
    queues: Vec<Queue>,
    stage_task_count: usize,
    /// Set when the audit is aborted.
    end_reason: Option<EndReason>,
    /// The end reason of an audit that was opened from a file.
    saved_end_reason: Option<EndReason>,
    /// The bytes whose attacks were pending when the audit was aborted.
    unattacked_bytes: Vec<usize>,
    round: usize,
    is_paused: bool,
    has_changed: bool,
    fault_count: usize,
    gpu_disabled: bool,
    failure: Option<Error>,
    events: Vec<Event>,
}

impl AuditJob {
    /// Starts an audit. `profile` is an exported profile to apply instead of training.
    pub fn new(settings: AuditSettings, profile: Option<&[u8]>, core_count: usize) -> Result<Self> {
        settings.validate()?;
        let mut job = Self { profile: profile.map(Models::open).transpose()?, core_count, ..Self::new_idle(settings) };
        job.stage = Some(Stage::PrepareDataset);
        job.distribute_tasks(vec![AuditTask::PrepareDataset(
            job.profile.as_ref().map(|models| models.metadata.clone()),
        )]);
        Ok(job)
    }

    /// Creates a finished job from a saved audit.
    pub fn from_audit(audit: Audit) -> Self {
        let job = Self::new_idle(audit.requested.clone());
        let saved_end_reason = audit.end_reason;
        Self { saved_end_reason, events: vec![Event::Audited { audit: Box::new(audit) }, Event::Decided], ..job }
    }

    fn new_idle(settings: AuditSettings) -> Self {
        let (profile, audit_state, stage, queues, end_reason, failure, events) = Default::default();
        let (core_count, stage_task_count, round, fault_count, is_paused, has_changed) = (1, 0, 0, 0, false, false);
        Self {
            settings,
            profile,
            core_count,
            audit_state,
            stage,
            queues,
            stage_task_count,
            end_reason,
            saved_end_reason: None,
            unattacked_bytes: Vec::new(),
            round,
            is_paused,
            has_changed,
            fault_count,
            gpu_disabled: false,
            failure,
            events,
        }
    }

    fn worker_count(&self) -> usize {
        let max_workers = self.audit_state.as_ref().map_or(1, |audit_state| get_max_workers(&audit_state.layout));
        self.settings.workers.unwrap_or(self.core_count).clamp(1, max_workers)
    }

    fn distribute_tasks(&mut self, tasks: Vec<AuditTask>) {
        let worker_count = self.worker_count();
        self.queues.resize_with(worker_count, Queue::default);
        self.stage_task_count = tasks.len();
        tasks.into_iter().enumerate().for_each(|(index, task)| self.queues[index % worker_count].tasks.push_back(task));
    }

    /// Discards the queued tasks and retires their workers. Results of completed tasks are kept.
    fn abort(&mut self, end_reason: EndReason) {
        let Some(stage) = self.stage else { return };
        if let Some(analysis) = self.audit_state.as_ref().map(AuditState::analyze_key) {
            let is_pending = |&byte: &usize| self.get_byte_state(byte, &analysis) == ByteState::Waiting;
            self.unattacked_bytes = self.settings.selected_bytes().into_iter().filter(is_pending).collect();
        }
        self.queues.clear();
        (self.round, self.is_paused, self.has_changed) = (self.round + 1, false, true);
        // After the first stop request, the key rank is still updated. Before `Stage::Rank` some bytes have no scores,
        // and a rank without them would overrate the device.
        let should_rank =
            self.end_reason.replace(end_reason).is_none() && end_reason == EndReason::Stopped && stage >= Stage::Rank;
        self.stage = should_rank.then_some(Stage::EnumerateAgain);
        self.events.extend((!should_rank && self.audit_state.is_some()).then_some(Event::Decided));
    }

    fn progress(&self) -> f32 {
        let remaining_tasks: f32 = self.queues.iter().map(|queue| queue.tasks.len() as f32 - queue.progress).sum();
        1.0 - remaining_tasks / self.stage_task_count.max(1) as f32
    }

    fn get_byte_state(&self, byte: usize, analysis: &KeyAnalysis) -> ByteState {
        let is_queued = |task_count: usize| {
            let mut tasks = self.queues.iter().flat_map(|queue| queue.tasks.iter().take(task_count));
            tasks.any(
                |task| matches!(task, AuditTask::Read(_, TraceTask::AttackByte { target, .. }) if target.byte == byte),
            )
        };
        match self.stage {
            _ if self.unattacked_bytes.contains(&byte) => ByteState::Waiting,
            Some(Stage::TrainNetworks) if is_queued(1) => ByteState::Training,
            Some(stage) if stage < Stage::Enumerate && analysis.evidence.found[byte].is_none() => ByteState::Waiting,
            _ => ByteState::Attacked,
        }
    }

    fn build_report(&self) -> Option<Audit> {
        let audit_state = self.audit_state.as_ref()?;
        let analysis = audit_state.analyze_key();
        let describe_byte = |byte| audit_state.describe_byte(byte, self.get_byte_state(byte, &analysis), &analysis);
        let bytes: Vec<_> = self.settings.selected_bytes().into_iter().map(describe_byte).collect();
        let (layout, &KeyAnalysis { ref evidence, recovered, stored_key, .. }) = (&audit_state.layout, &analysis);
        let determines_cipher_key = evidence.determines_cipher_key(&layout.attacked_row, recovered, stored_key);
        let round_key =
            recovered.map(|recovered_key| evidence.describe_round_key(&layout.attacked_row, recovered_key, stored_key));
        let untested_reason = audit_state.get_untested_reason(&analysis, self.profile.is_some());
        let is_decryption =
            recovered.and_then(|recovered_key| layout.attacked_row.is_decrypted_by(&recovered_key.aes_128_key));
        let has_text_mismatch = recovered.is_some()
            && layout.attacked_row.has_text_pair()
            && is_decryption.is_none()
            && !(stored_key == StoredKey::Fits && layout.attacked_row.verify_key().is_some());
        let is_swapped_by_correlation = audit_state.confirmed_profiles().next().is_none()
            && audit_state.best_pass.are_texts_swapped
            && analysis.evidence.found != [None; 16];
        let audit = Audit {
            end_reason: self.end_reason.or(Some(EndReason::Finished)).filter(|_| self.stage.is_none()),
            key: round_key
                .as_ref()
                .filter(|_| determines_cipher_key)
                .map(|recovered_key| recovered_key.aes_128_key.clone()),
            round_keys: Vec::from_iter(round_key),
            is_round_key_only: !determines_cipher_key,
            untested_reason: untested_reason.filter(|_| bytes.iter().any(|byte| !byte.is_found)),
            confirmed_by: recovered.and_then(|recovered_key| recovered_key.confirmed_by),
            bytes,
            samples: [layout.samples.start, layout.samples.end],
            attacked_rows: if layout.can_profile() { layout.test.len() } else { layout.correlated_rows().len() },
            rank: audit_state.rank.clone().filter(|_| analysis.round_key.is_some()),
            is_decryption: is_decryption.unwrap_or(layout.are_texts_swapped || is_swapped_by_correlation),
            stored_key,
            warnings: layout.warnings.clone(),
            profile: self.profile.as_ref().map(|models| models.metadata.data.clone()),
            ..Audit::new(layout.origin.clone(), self.settings.clone())
        };
        Some(audit.with_verdict(recovered.is_some(), has_text_mismatch))
    }
}

impl Job for AuditJob {
    fn advance(&mut self) -> Result<()> {
        if let Some(error) = self.failure.take() {
            self.abort(EndReason::Interrupted);
            self.events.retain(|event| *event != Event::Decided);
            self.events.push(Event::Failed { error: error.clone() });
            return Err(error);
        }
        while let Some(stage) = self.stage.filter(|_| self.queues.iter().all(|queue| queue.tasks.is_empty())) {
            let context = StageContext {
                settings: &self.settings,
                profile: self.profile.as_ref(),
                worker_count: self.worker_count(),
            };
            let audit_state = self.audit_state.as_mut().expect("the first stage prepares the dataset");
            (self.stage, self.has_changed) = (audit_state.finish_stage(stage, &context), true);
            match self.stage.map(|stage| audit_state.create_tasks(stage, &context)) {
                Some(tasks) => self.distribute_tasks(tasks),
                None => self.events.push(Event::Decided),
            }
        }
        Ok(())
    }

    fn round(&self) -> usize {
        self.round
    }

    fn try_command(&mut self, command: Command) -> Result<CommandState> {
        match command {
            Command::Pause | Command::Resume => self.is_paused = command == Command::Pause,
            Command::Stop => self.abort(EndReason::Stopped),
            Command::Release => self.abort(EndReason::Interrupted),
            Command::Decision if self.stage.is_some() => return Ok(CommandState::Pending),
            Command::Decision => {
                ensure!(self.audit_state.is_some() || self.end_reason.is_none(), Cancelled, "The audit was cancelled.");
            }
            Command::Export { export: Export::Weights } => {
                let models =
                    self.audit_state.as_ref().map(AuditState::export_models).filter(|models| !models.bytes.is_empty());
                let models = models.ok_or_else(|| Error::new(Code::NoWeights, "This audit holds no profile."))?;
                return Ok(CommandState::Done(Answer::File(Chunk::from_file(models.save()))));
            }
            _ => return Err(Error::new(Code::InvalidCall, "That applies to a run on one byte, not to an audit.")),
        }
        Ok(CommandState::Done(Answer::Done))
    }

    fn get_active_slots(&self, _: usize) -> Vec<(Slot, Option<Work>)> {
        let queues = self.queues.iter().enumerate().filter(|_| self.stage.is_some());
        queues
            .map(|(index, queue)| {
                (Slot::Run(index), (!queue.tasks.is_empty() && !self.is_paused).then_some(Work::Audit))
            })
            .collect()
    }

    fn create_task(&mut self, slot: Slot, _: Work, _: WorkerState) -> Result<Task> {
        let engine = if self.gpu_disabled { EnginePreference::Cpu } else { self.settings.engine };
        Ok(Task::Audit(
            Box::new(Settings { engine, ..self.settings.to_run_settings() }),
            Box::new(self.queues[slot.index()].tasks[0].clone()),
        ))
    }

    fn on_progress(&mut self, slot: Slot, progress: f32) {
        self.queues[slot.index()].progress = progress;
        self.events.push(Event::Loading { run: 0, progress: self.progress() });
    }

    fn on_outcome(&mut self, slot: Slot, outcome: Outcome) -> Option<Answer> {
        let (Outcome::Audit(result), queue) = (outcome, &mut self.queues[slot.index()]) else { return None };
        queue.tasks.pop_front();
        (queue.progress, self.fault_count) = (0.0, 0);
        self.has_changed |= matches!(*result, TaskResult::Attacked(..));
        match (*result, &mut self.audit_state) {
            (TaskResult::DatasetPrepared(layout), audit_state) => *audit_state = Some(AuditState::new(*layout)),
            (result, audit_state) => audit_state.as_mut()?.apply_result(result),
        }
        None
    }

    fn try_recover(&mut self, slot: Slot, error: Error) -> Result<()> {
        self.fault_count += 1;
        self.queues[slot.index()].progress = 0.0;
        self.gpu_disabled |= error.is_engine_failure() && self.settings.engine == EnginePreference::Auto;
        if (error.code == Code::Crashed || error.is_engine_failure()) && self.fault_count < MAX_CONSECUTIVE_FAULTS {
            Ok(())
        } else {
            Err(error)
        }
    }

    fn on_failure(&mut self, _: Slot, error: Error) {
        self.failure = Some(error);
    }

    fn status(&self) -> Status {
        let phase = match self.stage {
            None => Phase::Done,
            Some(_) if self.is_paused => Phase::Paused,
            Some(Stage::PrepareDataset) => Phase::Loading,
            Some(_) if self.end_reason.is_some() => Phase::Testing,
            Some(_) => Phase::Training,
        };
        let end_reason = self.end_reason.or(self.saved_end_reason);
        let is_aborted = end_reason.is_some_and(|end_reason| end_reason != EndReason::Finished);
        let text = match (self.stage, end_reason) {
            (Some(stage), _) => stage.status_text(),
            (None, Some(EndReason::Stopped)) => "Stopped",
            (None, Some(EndReason::Interrupted)) => "Interrupted",
            (None, _) => "Audited",
        };
        Status {
            phase,
            text: if phase == Phase::Paused { format!("Paused. {text}") } else { text.into() },
            progress: Some(self.stage.map_or(if is_aborted { 0.0 } else { 1.0 }, |_| self.progress().into())),
            time_left: None,
            duration_warning: None,
            is_searching: false,
            is_comparing: false,
            can_continue: false,
            has_weights: self
                .audit_state
                .as_ref()
                .is_some_and(|audit_state| audit_state.exportable_profiles().next().is_some()),
            indicated_key_byte: None,
        }
    }

    fn take_events(&mut self) -> Vec<Event> {
        let audit = std::mem::take(&mut self.has_changed).then(|| self.build_report()).flatten();
        audit.map(|audit| Event::Audited { audit: Box::new(audit) }).into_iter().chain(self.events.drain(..)).collect()
    }
}
