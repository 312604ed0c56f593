//! Executes commands on a study.

use super::{SeedSweep, Study, Trial};
use crate::Settings;
use crate::export::ExportCursor;
use crate::measurements::SelectedCheckpoint;
use crate::protocol::{Answer, Command, CommandState, Work};
use crate::report::EndReason;
use sca::{Code, Error, Result, ensure};

impl Study {
    /// Tries to execute `command`. The scheduler retries it after every state change until it is done.
    pub fn try_command(&mut self, command: Command) -> Result<CommandState> {
        match command {
            Command::Pause => self.epoch_allowance = Some(0),
            Command::Step => self.epoch_allowance = Some(1),
            Command::Resume => self.epoch_allowance = None,
            Command::Release => self.release(),
            Command::Stop if self.search.is_some() => {
                self.abort_search("The search was stopped by hand", EndReason::Stopped);
                self.is_idle = self.trials[self.shown_run].record.is_none();
            }
            Command::Decision if self.search.is_some() => return Ok(CommandState::Pending),
            _ => return self.try_command_on_shown_run(command),
        }
        Ok(CommandState::Done(Answer::Done))
    }

    fn try_command_on_shown_run(&mut self, command: Command) -> Result<CommandState> {
        ensure!(self.search.is_none(), InvalidCall, "This command is not available while a search is running.");
        let trial = &mut self.trials[self.shown_run];
        let Some(record) = &trial.record else {
            ensure!(!self.is_idle, Cancelled, "The run was cancelled.");
            return Ok(CommandState::Pending);
        };
        self.is_idle = false;
        let to_command_state = |work: Option<Work>| work.map_or(CommandState::Done(Answer::Done), CommandState::Needs);
        match command {
            Command::Decision if !trial.is_complete() || self.seed_sweep.is_some() => return Ok(CommandState::Pending),
            Command::Conclude => return Ok(to_command_state(trial.next_decision_work())),
            Command::Compare => {
                trial.ensure_weights()?;
                trial.is_comparison_requested = true;
                trial.advance();
                return Ok(to_command_state(trial.next_comparison_work()));
            }
            Command::TestEpoch { epoch } => {
                trial.ensure_epoch(epoch)?;
                return Ok(match record.find_test(SelectedCheckpoint::from_epoch(epoch)) {
                    Some(tested) => CommandState::Done(Answer::Curve(tested.curve.clone())),
                    None => CommandState::Needs(Work::Test(SelectedCheckpoint::from_epoch(epoch))),
                });
            }
            Command::EpochPreview { epoch } => {
                return trial.ensure_epoch(epoch).map(|()| CommandState::Needs(Work::EpochPreview { epoch }));
            }
            Command::Attack => return require_tested_checkpoint(trial, Work::Trajectories),
            Command::Export { export } => {
                let run = self.shown_run;
                return require_tested_checkpoint(trial, |checkpoint| {
                    Work::Export(ExportCursor { export, run, checkpoint, exported_row_count: 0 })
                });
            }
            Command::NextChunk { cursor } => {
                trial.ensure_weights()?;
                let is_available = cursor.run == self.shown_run && record.find_test(cursor.checkpoint).is_some();
                ensure!(is_available, Cancelled, "Another run was selected during the export. Export it again.");
                return Ok(CommandState::Needs(Work::Export(cursor)));
            }
            Command::SetRule { rule } => trial.set_rule(rule)?,
            Command::Stop => trial.end(EndReason::Stopped),
            Command::KeepTraining => trial.continue_training(None)?,
            Command::TrainOneEpoch => {
                trial.continue_training(Some(1))?;
                self.epoch_allowance = None;
            }
            Command::Control if self.control_trial.is_none() => {
                trial.ensure_weights()?;
                self.control_trial = Some(Trial::for_training(Settings { shuffle_labels: true, ..trial.requested() }));
            }
            Command::CancelControl => {
                (self.control_trial, self.control) = (None, None);
                self.mark_shown_changed();
            }
            Command::RepeatSeeds { count } => {
                trial.ensure_weights()?;
                ensure!(self.seed_sweep.is_none(), InvalidCall, "The run is being repeated already.");
                (self.seed_sweep, self.seed_variation) = (Some(SeedSweep::new(trial.requested(), count)?), None);
            }
            Command::CancelSeeds => self.end_seed_sweep(),
            Command::Show { run } => {
                let row = self.table.as_ref().and_then(|table| table.rows.get(run));
                ensure!(row.is_some_and(|row| row.can_show), OutOfRange, "That combination's run is not available.");
                trial.end(EndReason::Stopped);
                self.show_run(run);
            }
            _ => {}
        }
        Ok(CommandState::Done(Answer::Done))
    }
}

fn require_tested_checkpoint(trial: &Trial, work: impl FnOnce(SelectedCheckpoint) -> Work) -> Result<CommandState> {
    trial.ensure_weights()?;
    let checkpoint = trial.record.as_ref().and_then(|record| {
        record.selected_checkpoint().map(|checkpoint| (checkpoint, record.find_test(checkpoint).is_some()))
    });
    let (checkpoint, is_tested) =
        checkpoint.ok_or_else(|| Error::new(Code::NoWeights, "No epoch has finished yet."))?;
    // The test also selects the weight averaging, which the work needs.
    Ok(CommandState::Needs(if is_tested { work(checkpoint) } else { Work::Test(checkpoint) }))
}
