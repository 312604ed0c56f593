//! Trains a network on a capture's sets in time slices, and evaluates the weights of any epoch.

mod averaging;
mod baseline;
mod engine_selector;
mod evaluation;
mod full_run;
mod preview;

pub use averaging::Snapshots;
pub(crate) use baseline::{check_key_with_traces, fit_best_template};
pub use engine_selector::EngineSelector;
pub use preview::EpochPreview;

use crate::attack::Attacker;
use crate::capture::Sets;
use crate::engines::{EngineChoice, Workload};
use crate::measurements::EpochMetrics;
use crate::profile::Profile;
use crate::{Plan, Settings};
use sca::{Code, Result};
use std::rc::Rc;
use train::{Engine, EngineConfig, Progress, Scaling, State, Training};

/// The result of one time slice of training.
pub enum TrainingStep {
    /// The fraction `progress` of the epoch is done, and took `train_ms`.
    Working {
        progress: f64,
        train_ms: f64,
    },
    Epoch(EpochMetrics),
    Diverged,
    /// The engine choice has changed, and no training was done.
    EngineSelected(EngineChoice),
}

/// Trains one network on one engine at a time.
pub struct Trainer {
    /// The resolved settings.
    settings: Settings,
    capture_name: String,
    sets: Rc<Sets>,
    config: EngineConfig,
    choice: EngineChoice,
    engine: Box<dyn Engine>,
    finished_epochs: usize,
    /// The weights and optimizer state after the last finished epoch.
    state: State,
    /// The time spent on the current epoch. `None` if the engine has not begun one.
    pass_ms: Option<f64>,
    /// The completed fraction of the current epoch.
    progress: f64,
}

impl Trainer {
    /// Creates the engine configuration, fitting the input scaling to the training set.
    fn create_engine_config(Plan { settings, network, .. }: &Plan, sets: &Sets) -> EngineConfig {
        let Training { optimizer, batch_size, .. } = settings.training;
        let scaling = Scaling::fit(network.model, &sets.train.traces);
        EngineConfig { network: *network, optimizer, batch_size, kernels: settings.kernels, scaling }
    }

    fn new(
        plan: Plan,
        sets: Rc<Sets>,
        config: EngineConfig,
        choice: EngineChoice,
        engine: Box<dyn Engine>,
    ) -> Result<Self> {
        let mut settings = Settings { subset: sets.subset, ..plan.settings };
        settings.stop = settings.stop.resolve(sets.monitored_set(settings.stop.monitor).rows.len())?;
        let state = State::new(&config.network, settings.training.initialization, settings.weights_seed());
        Ok(Self {
            settings,
            capture_name: plan.data.name,
            sets,
            config,
            choice,
            engine,
            finished_epochs: 0,
            state,
            pass_ms: None,
            progress: 0.0,
        })
    }

    /// Restores the state after `finished_epochs`, which another worker trained.
    pub fn resume(&mut self, finished_epochs: usize, state: State) {
        (self.finished_epochs, self.state) = (finished_epochs, state);
    }

    /// Returns the resolved settings.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// Returns the training state after the last finished epoch.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Returns the current engine choice.
    pub fn choice(&self) -> &EngineChoice {
        &self.choice
    }

    fn workload(&self) -> Workload {
        Workload::new(&self.config, self.sets.train.rows.len())
    }

    /// Advances the engine once, and evaluates the epoch if it ends. `now_ms` is a monotonic clock.
    async fn advance(&mut self, now_ms: &dyn Fn() -> f64) -> Result<TrainingStep> {
        let start_ms = now_ms();
        if self.pass_ms.is_none() {
            self.begin_epoch();
        }
        let engine_progress = self.engine.advance().await?;
        let elapsed_ms = self.pass_ms.take().unwrap_or(0.0) + now_ms() - start_ms;
        let background_ms = self.engine.background_ms();
        let train_ms = background_ms.unwrap_or(elapsed_ms);
        let loss = match engine_progress {
            Progress::Working { step_count } => {
                self.pass_ms = Some(elapsed_ms);
                self.progress = step_count.max(1) as f64
                    / self.settings.training.steps_per_epoch(self.sets.train.rows.len()) as f64;
                return Ok(TrainingStep::Working { progress: self.progress, train_ms });
            }
            Progress::Done { state, loss } => {
                (self.finished_epochs, self.state, self.progress) = (self.finished_epochs + 1, state, 0.0);
                loss
            }
        };

        let start_ms = now_ms();
        // v1 and v2 are evaluated on this thread, so a GPU can train the next epoch concurrently.
        if background_ms.is_some()
            && self.config.network.model.is_fused()
            && self.finished_epochs < self.settings.training.epochs
        {
            self.begin_epoch();
        }
        let scores = match self.compute_monitored_scores(self.state.weights.clone()).await {
            Ok(scores) if loss.is_finite() => scores,
            Err(error) if error.code != Code::NotFinite => return Err(error),
            _ => return Ok(TrainingStep::Diverged),
        };
        let curve = self
            .settings
            .stop
            .monitoring_attacks()
            .compute_curve(&scores, self.settings.monitoring_order(self.finished_epochs));
        Ok(TrainingStep::Epoch(EpochMetrics {
            loss,
            validation_loss: scores.loss(),
            curve,
            train_ms,
            evaluate_ms: now_ms() - start_ms,
        }))
    }

    fn begin_epoch(&mut self) {
        let (settings, row_count) = (&self.settings, self.sets.train.rows.len());
        self.engine.begin(settings.training.create_pass(
            self.state.clone(),
            row_count,
            self.finished_epochs,
            settings.weights_seed(),
        ));
        self.pass_ms = Some(0.0);
    }

    fn create_attacker(&mut self, weights: Vec<f32>) -> (Attacker<'_>, &Sets) {
        let Self { settings, capture_name, config, engine, sets, .. } = self;
        let profile = Profile {
            settings: *settings,
            data: capture_name.clone(),
            alignment: sets.alignment.clone(),
            network: config.network,
            scaling: config.scaling.clone(),
            weights,
        };
        (Attacker { profile, engine: Some(&mut **engine) }, sets)
    }
}
