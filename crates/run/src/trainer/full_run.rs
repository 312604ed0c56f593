//! Trains from the first epoch until the stopping rule fires, for callers that need only the result.

use super::{EngineSelector, Snapshots, Trainer, TrainingStep};
use crate::engines::{EngineSegment, Host};
use crate::measurements::SelectedCheckpoint;
use crate::profile::Profile;
use sca::Result;
use sca::rule::{Case, EarlyStopping};
use train::Engine;

impl Trainer {
    /// Returns `None` if the first epoch diverges. Calls `on_progress` with the finished fraction of the maximum epoch
    /// count.
    pub async fn train_until_stop(
        &mut self,
        host: &impl Host,
        engine_selector: &mut EngineSelector,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Option<(Profile, Vec<EngineSegment>)>> {
        let (rule, max_epochs) = (self.settings.stop.rule(), self.settings.training.epochs);
        let (mut early_stopping, mut history, mut engine_segments) = (EarlyStopping::new(rule), Vec::new(), Vec::new());
        while early_stopping.stop_epoch().is_none() && history.len() < max_epochs {
            match engine_selector.train(host, self).await? {
                TrainingStep::Working { .. } | TrainingStep::EngineSelected(_) => {}
                TrainingStep::Diverged => break,
                TrainingStep::Epoch(metrics) => {
                    early_stopping.evaluate_epoch(&metrics.curve);
                    history.push(self.state.weights.clone());
                    EngineSegment::record_epoch(&mut engine_segments, self.choice.engine);
                    on_progress(history.len() as f32 / max_epochs as f32);
                }
            }
        }
        let Some(epoch) = early_stopping.selected_epoch() else { return Ok(None) };
        let checkpoint =
            SelectedCheckpoint { epoch, last_averaged_epoch: (rule.case == Case::Best).then_some(history.len()) };
        let snapshots = Snapshots::from_history(checkpoint, &history);
        let averaging = self.select_averaging(checkpoint, &snapshots).await?;
        Ok(Some((self.create_attacker(self.average_weights(&averaging, &snapshots)).0.profile, engine_segments)))
    }

    /// Returns the current engine.
    pub fn engine(&mut self) -> &mut (dyn Engine + 'static) {
        &mut *self.engine
    }
}
