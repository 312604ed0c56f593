//! A worker runs one task at a time. It holds only state that can be rebuilt: a capture, its sets and an engine.

use super::{Outcome, PodBuffer, Task};
use crate::Plan;
use crate::audit::WorkerCache;
use crate::capture::{Capture, Sets};
use crate::engines::Host;
use crate::external::assess;
use crate::measurements::RunMetadata;
use crate::trainer::{EngineSelector, Trainer, TrainingStep};
use formats::Requirement;
use sca::Result;
use std::rc::Rc;
use train::State;

/// Runs the scheduler's tasks on one host.
pub struct Worker<H> {
    host: H,
    capture: Option<Capture>,
    /// Whether the sets are aligned, and the sets. The runs of a search reuse them.
    sets: Option<(bool, Rc<Sets>)>,
    trainer: Option<Trainer>,
    engine_selector: EngineSelector,
    audit_cache: WorkerCache,
}

impl<H: Host> Worker<H> {
    /// Creates a worker without an open capture.
    pub fn new(host: H) -> Self {
        Self {
            host,
            capture: None,
            sets: None,
            trainer: None,
            engine_selector: EngineSelector::default(),
            audit_cache: WorkerCache::default(),
        }
    }

    /// Returns the worker's host.
    pub fn host(&self) -> &H {
        &self.host
    }

    /// Runs `task`, calling `on_progress` with the fraction of the data that is read.
    pub async fn run(&mut self, task: Task, on_progress: &mut dyn FnMut(f32)) -> Result<Outcome> {
        match task {
            Task::Open(settings) => Ok(Outcome::Opened(
                self.capture.insert(self.host.open_capture(&settings, Requirement::TracesAndKey)?).origin.clone(),
            )),
            Task::Assess(settings) => {
                let capture = self.host.open_capture(&settings, Requirement::KeyWithoutTraces)?;
                let (metadata, epochs) = assess(*settings, &capture, &self.host.open_predictions()?, on_progress)?;
                Ok(Outcome::Assessed(Box::new(metadata), epochs))
            }
            Task::Start { plan, resume, gpu_disabled, allow_resplit } => {
                self.start(*plan, resume, gpu_disabled, allow_resplit, on_progress).await
            }
            Task::Audit(settings, audit_task) => self
                .audit_cache
                .run(&self.host, &settings, *audit_task, on_progress)
                .await
                .map(|result| Outcome::Audit(Box::new(result))),
            Task::Baseline => self
                .trainer()
                .evaluate_baseline()
                .await
                .map(|(baseline, key_check_result)| Outcome::Baseline(baseline, key_check_result)),
            Task::Train => self.train().await,
            Task::Test(checkpoint, snapshots, check_key) => {
                let trainer = self.trainer();
                let averaging = trainer.select_averaging(checkpoint, &snapshots).await?;
                let evaluation =
                    trainer.test_weights(trainer.average_weights(&averaging, &snapshots), check_key).await?;
                Ok(Outcome::Tested(checkpoint, averaging, evaluation))
            }
            Task::Diagnostics => Ok(Outcome::Diagnostics(self.trainer().compute_diagnostics())),
            Task::RuleMetrics { epoch, weights, validation_traces } => {
                self.trainer().compute_rule_metrics(epoch, weights.0, validation_traces).await.map(Outcome::RuleMetrics)
            }
            Task::Trajectories(averaging, snapshots) => {
                let trainer = self.trainer();
                trainer
                    .compute_trajectories(trainer.average_weights(&averaging, &snapshots))
                    .await
                    .map(|(trajectories, key_byte)| Outcome::Trajectories(trajectories, key_byte))
            }
            Task::EpochPreview { epoch, weights, trace_count } => {
                self.trainer().preview_epoch(epoch, weights.0, trace_count).await.map(Outcome::EpochPreview)
            }
            Task::Export(cursor, averaging, snapshots) => {
                let trainer = self.trainer();
                trainer.export_chunk(cursor, trainer.average_weights(&averaging, &snapshots)).await.map(Outcome::File)
            }
        }
    }

    fn trainer(&mut self) -> &mut Trainer {
        self.trainer.as_mut().expect("the scheduler starts a worker before other tasks")
    }

    async fn start(
        &mut self,
        plan: Plan,
        resume: Option<(usize, PodBuffer<f32>)>,
        gpu_disabled: bool,
        allow_resplit: bool,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Outcome> {
        self.trainer = None;
        self.engine_selector =
            if gpu_disabled { EngineSelector::with_gpu_disabled() } else { EngineSelector::default() };
        self.engine_selector.start_gpu_probe(&self.host, &plan);
        let should_align = plan.settings.is_alignment_enabled();
        self.sets.take_if(|(are_aligned, _)| *are_aligned != should_align);
        let sets = match (&self.sets, &self.capture) {
            (Some((_, sets)), _) => Rc::clone(sets),
            (None, capture) => {
                let capture = capture.as_ref().expect("the scheduler has a worker open its capture first");
                let sets = Sets::load(capture, &plan.settings, allow_resplit, on_progress)?;
                Rc::clone(&self.sets.insert((should_align, Rc::new(sets))).1)
            }
        };
        let (data, same_key, test_row_count, warnings) =
            (plan.data.clone(), sets.same_key, sets.test.rows.len(), sets.warnings.clone());
        let is_key_verified = crate::capture::is_key_verified(&sets.train.metadata);
        let trainer = self.trainer.insert(self.engine_selector.create_trainer(&self.host, plan, sets).await?);
        if let Some((finished_epochs, state)) = resume {
            trainer.resume(finished_epochs, State::from_flat(&state.0));
        }
        Ok(Outcome::Started(
            Box::new(RunMetadata {
                settings: trainer.settings(),
                data,
                same_key,
                is_key_verified,
                test_row_count,
                warnings,
            }),
            trainer.choice().clone(),
        ))
    }

    async fn train(&mut self) -> Result<Outcome> {
        let trainer = self.trainer.as_mut().expect("the scheduler starts a worker before it trains");
        Ok(match self.engine_selector.train(&self.host, trainer).await? {
            TrainingStep::Working { progress, train_ms } => Outcome::Training { progress, train_ms },
            TrainingStep::Epoch(metrics) => Outcome::Epoch(metrics, PodBuffer(trainer.state().to_flat())),
            TrainingStep::Diverged => Outcome::Diverged,
            TrainingStep::EngineSelected(choice) => Outcome::EngineSelected(choice),
        })
    }
}
