//! Applies the workers' outcomes to a study.

use super::Study;
use crate::Plan;
use crate::attack::Attack;
use crate::capture::Origin;
use crate::engines::{EngineChoice, EngineName};
use crate::measurements::{SelectedCheckpoint, WeightAveraging};
use crate::protocol::{Answer, Event, Job, Outcome, Slot, Task};
use sca::Result;

impl Study {
    /// Plans the trial in `slot` for the capture `origin`, and creates the task that starts its worker.
    pub fn create_start_task(&mut self, slot: Slot, origin: Origin) -> Result<Task> {
        let plan = Plan::new(self.trial(slot).requested(), origin)?;
        self.trial_mut(slot).plan = Some(plan.clone());
        if !self.trial(slot).has_ended() {
            self.emit_run_event(slot, |run| Event::Plan { run, plan: Box::new(plan.clone()) });
            self.on_progress(slot, 0.0);
        }
        Ok(self.trial(slot).create_start_task(plan))
    }

    /// Records the loading progress of `slot`.
    pub fn on_progress(&mut self, slot: Slot, progress: f32) {
        self.trial_mut(slot).progress = progress.into();
        self.emit_run_event(slot, |run| Event::Loading { run, progress });
    }

    /// Applies `outcome`. Returns an answer if the outcome is only the response to a command.
    pub fn on_outcome(&mut self, slot: Slot, outcome: Outcome) -> Option<Answer> {
        let (is_shown, is_searching) = (slot == self.shown_slot(), self.search.is_some());
        let trial = self.trial_mut(slot);
        match outcome {
            Outcome::Opened(_) | Outcome::Audit(_) => {}
            Outcome::Started(metadata, choice) => {
                trial.start(*metadata, choice);
                if !trial.has_ended() {
                    self.emit_run_event(slot, |run| Event::Started { run });
                }
            }
            Outcome::EngineSelected(choice) => trial.set_engine_choice(choice),
            Outcome::Assessed(metadata, epochs) => {
                trial.start(
                    *metadata,
                    EngineChoice { engine: EngineName::Cpu, reason: "The predictions were made elsewhere.".into() },
                );
                for (metrics, test) in epochs {
                    let epoch = trial.record_mut().add_epoch(metrics).epoch;
                    trial.record_mut().add_test(
                        SelectedCheckpoint::from_epoch(epoch),
                        WeightAveraging::from_epoch(epoch),
                        test,
                    );
                }
            }
            // Training ended during the worker's time slice, so its result is discarded.
            Outcome::Training { .. } | Outcome::Epoch(..) | Outcome::Diverged if trial.has_ended() => {}
            Outcome::Training { progress, train_ms } => {
                trial.progress = progress;
                let epoch = trial.report().map_or(0, |report| report.epochs.len()) + 1;
                trial.epoch_ms = trial.epoch_ms.filter(|_| epoch > 1).or(Some(train_ms / progress));
                let seconds_left = trial.seconds_left().unwrap_or_default();
                self.emit_run_event(slot, |run| Event::Progress { run, epoch, progress, seconds_left });
            }
            Outcome::Epoch(metrics, state) => {
                trial.add_epoch(metrics, state.0);
                let epoch = trial.report().and_then(|report| report.epochs.last()).cloned().map(Box::new)?;
                self.epoch_allowance =
                    self.epoch_allowance.map(|epoch_allowance| epoch_allowance.saturating_sub(usize::from(is_shown)));
                self.emit_run_event(slot, |run| Event::Epoch { run, is_shown, epoch });
            }
            Outcome::Diverged => trial.record_mut().mark_diverged(),
            Outcome::Baseline(baseline, key_check_result) if slot == Slot::Control || !is_searching => {
                trial.record_mut().set_baseline(baseline, key_check_result);
            }
            Outcome::Baseline(baseline, key_check_result) => self.baseline = Some((baseline, key_check_result)),
            Outcome::Tested(checkpoint, averaging, evaluation) => {
                trial.record_mut().add_test(checkpoint, averaging, evaluation)
            }
            Outcome::Diagnostics(diagnostics) => trial.record_mut().set_diagnostics(diagnostics),
            Outcome::RuleMetrics(scores) => {
                trial.rule_metrics.push(scores);
                let progress = trial.rule_metrics.len() as f32 / trial.report()?.epochs.len() as f32;
                self.emit_run_event(slot, |run| Event::Comparing { run, progress });
            }
            Outcome::Trajectories(trajectories, key_byte) => {
                return Some(Answer::Attack(Attack { trajectories, key_byte }));
            }
            Outcome::EpochPreview(preview) => return Some(Answer::EpochPreview(preview)),
            Outcome::File(chunk) => return Some(Answer::File(chunk)),
        }
        None
    }

    /// Emits `event` for a main run. Control and seed runs are reported only through the displayed report.
    fn emit_run_event(&mut self, slot: Slot, event: impl FnOnce(usize) -> Event) {
        if let Slot::Run(run) = slot {
            self.events.push(event(run));
        }
    }
}
