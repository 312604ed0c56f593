//! The interface between the scheduler and a job, which is a study or an audit.

use super::{Answer, Command, Event, Outcome, Task};
use crate::capture::Origin;
use crate::export::ExportCursor;
use crate::measurements::SelectedCheckpoint;
use crate::protocol::Status;
use sca::{Error, Result};

/// A job fails after this many faults with no epoch or task completed between them.
pub const MAX_CONSECUTIVE_FAULTS: usize = 3;

/// What a worker is assigned to: a trial, or one of an audit's queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Run(usize),
    Control,
    /// A repetition of the displayed run with another seed.
    Seed(usize),
}

impl Slot {
    /// Returns the index of a `Run` slot, and otherwise 0.
    pub fn index(self) -> usize {
        if let Self::Run(index) = self { index } else { 0 }
    }
}

/// The kind of work that a slot needs next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    Train,
    Baseline,
    Test(SelectedCheckpoint),
    Diagnostics,
    RuleMetrics {
        epoch: usize,
    },
    Trajectories(SelectedCheckpoint),
    EpochPreview {
        epoch: usize,
    },
    Export(ExportCursor),
    /// The next task in the slot's audit queue.
    Audit,
}

/// The result of trying to execute a command.
pub enum CommandState {
    Done(Answer),
    /// The command requires this work on the displayed run first.
    Needs(Work),
    /// The command must wait until the job has advanced.
    Pending,
}

/// The initialization state of a worker.
pub struct WorkerState<'a> {
    /// The origin of the worker's capture, once it is open.
    pub origin: Option<&'a Origin>,
    /// Whether the worker's trainer is at the same epoch as its trial.
    pub is_started: bool,
}

/// A state machine that the scheduler runs. It performs no I/O.
pub trait Job {
    /// Performs all state transitions that need no worker. After an error, the job is idle.
    fn advance(&mut self) -> Result<()>;

    /// Returns a counter. When it changes, the scheduler retires all workers.
    fn round(&self) -> usize;

    /// Tries to execute `command`. The scheduler retries it after every state change until it is done.
    fn try_command(&mut self, command: Command) -> Result<CommandState>;

    /// Returns the slots that may have a worker, each with the work that it needs now.
    fn get_active_slots(&self, core_count: usize) -> Vec<(Slot, Option<Work>)>;

    /// Returns the slot that commands apply to.
    fn shown_slot(&self) -> Slot {
        Slot::Run(0)
    }

    /// Whether the slot accepts no more epochs.
    fn has_ended(&self, _: Slot) -> bool {
        false
    }

    /// Creates the next task towards `work` for a worker in the given state.
    fn create_task(&mut self, slot: Slot, work: Work, worker_state: WorkerState) -> Result<Task>;

    /// Records the completed fraction of the task in `slot`.
    fn on_progress(&mut self, slot: Slot, progress: f32);

    /// Applies `outcome`. Returns an answer if the outcome is only the response to a command.
    fn on_outcome(&mut self, slot: Slot, outcome: Outcome) -> Option<Answer>;

    /// Returns `Ok` if a new worker may succeed, and otherwise `error`.
    fn try_recover(&mut self, slot: Slot, error: Error) -> Result<()>;

    /// Records an unrecoverable `error` in `slot`.
    fn on_failure(&mut self, slot: Slot, error: Error);

    /// Returns the current status.
    fn status(&self) -> Status;

    /// Drains the pending events: changed reports first, then all others.
    fn take_events(&mut self) -> Vec<Event>;
}
