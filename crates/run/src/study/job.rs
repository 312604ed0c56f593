//! Implements the scheduler's `Job` trait for a study.

use super::{Status, Study};
use crate::protocol::{Answer, Command, CommandState, Event, Job, Outcome, Slot, Task, Work, WorkerState};
use sca::{Error, Result};

impl Job for Study {
    fn advance(&mut self) -> Result<()> {
        Study::advance(self)
    }

    /// Returns the number of times that a repeated search has replaced its trials.
    fn round(&self) -> usize {
        self.round
    }

    fn try_command(&mut self, command: Command) -> Result<CommandState> {
        Study::try_command(self, command)
    }

    fn get_active_slots(&self, core_count: usize) -> Vec<(Slot, Option<Work>)> {
        Study::get_active_slots(self, core_count)
    }

    fn shown_slot(&self) -> Slot {
        Slot::Run(self.shown_run)
    }

    fn has_ended(&self, slot: Slot) -> bool {
        self.trial(slot).has_ended()
    }

    fn create_task(&mut self, slot: Slot, work: Work, WorkerState { origin, is_started }: WorkerState) -> Result<Task> {
        let trial = self.trial(slot);
        match origin {
            _ if !trial.has_weights() => Ok(Task::Assess(Box::new(trial.requested()))),
            None => Ok(Task::Open(Box::new(trial.requested()))),
            Some(origin) if !is_started => self.create_start_task(slot, origin.clone()),
            Some(_) => Ok(trial.create_task(work)),
        }
    }

    fn on_progress(&mut self, slot: Slot, progress: f32) {
        Study::on_progress(self, slot, progress);
    }

    fn on_outcome(&mut self, slot: Slot, outcome: Outcome) -> Option<Answer> {
        Study::on_outcome(self, slot, outcome)
    }

    fn try_recover(&mut self, slot: Slot, error: Error) -> Result<()> {
        self.trial_mut(slot).try_recover(error)
    }

    fn on_failure(&mut self, slot: Slot, error: Error) {
        self.trial_mut(slot).failure = Some(error);
    }

    fn status(&self) -> Status {
        Study::status(self)
    }

    fn take_events(&mut self) -> Vec<Event> {
        Study::take_events(self)
    }
}
