//! Probes the GPU during training, and moves the trainer to the faster engine. An engine keeps no state between epochs,
//! so switching costs one copy of the traces.

use super::{Trainer, TrainingStep};
use crate::capture::Sets;
use crate::engines::{EngineChoice, EngineName, GpuCheck, Host, Probe, Workload, create_engine, select_engine};
use crate::{EnginePreference, Plan};
use sca::Result;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use train::Engine;

/// The longest time that a pause, a command or a probe result waits for a training worker.
const TIME_SLICE_MS: f64 = 100.0;
/// Switch to the CPU after this many consecutive slower GPU epochs. One slow epoch may be due to shader compilation.
const MAX_SLOW_EPOCHS: usize = 2;

/// Selects the engines of a worker's trainers. It probes the GPU at most once.
#[derive(Default)]
pub struct EngineSelector {
    probe: Probe,
    pending_probe: Option<Pin<Box<dyn Future<Output = Probe>>>>,
    slow_epoch_count: usize,
}

impl EngineSelector {
    /// Creates a selector that never uses the GPU.
    pub fn with_gpu_disabled() -> Self {
        Self { probe: Probe::Lost, ..Self::default() }
    }

    /// Starts the GPU probe, if `plan` asks for one and none has been started.
    pub fn start_gpu_probe(&mut self, host: &impl Host, plan: &Plan) {
        if plan.should_probe_gpu && self.probe == Probe::Skipped {
            (self.probe, self.pending_probe) = (Probe::Pending, Some(host.probe_gpu(GpuCheck::from_plan(plan))));
        }
    }

    /// Creates a trainer on the best available engine. Waits for the probe only if WebGPU was requested.
    pub async fn create_trainer(&mut self, host: &impl Host, plan: Plan, sets: Rc<Sets>) -> Result<Trainer> {
        self.start_gpu_probe(host, &plan);
        let (preference, config) = (plan.settings.engine, Trainer::create_engine_config(&plan, &sets));
        if let Some(pending_probe) = self.pending_probe.take_if(|_| preference == EnginePreference::Webgpu) {
            self.probe = pending_probe.await;
        }
        self.poll_probe(host).await;
        let workload = Workload::new(&config, sets.train.rows.len());
        let build_engine = async |name| {
            create_engine(host, name, &config, &sets.train.traces, &sets.train.ground_truth.labels()).await
        };
        let (choice, engine) = self.activate_engine(host, preference, workload, None, build_engine).await?;
        Trainer::new(
            plan,
            Rc::clone(&sets),
            config,
            choice,
            engine.expect("an engine is built when there is no current one"),
        )
    }

    /// Trains for one time slice or to the end of the epoch. Returns at once if the engine choice has changed.
    pub async fn train(&mut self, host: &impl Host, trainer: &mut Trainer) -> Result<TrainingStep> {
        if trainer.settings.engine == EnginePreference::Auto && self.reselect_engine(host, trainer).await? {
            return Ok(TrainingStep::EngineSelected(trainer.choice.clone()));
        }
        let (now_ms, start_ms) = (|| host.now_ms(), host.now_ms());
        loop {
            match trainer.advance(&now_ms).await? {
                TrainingStep::Working { .. } if now_ms() - start_ms < TIME_SLICE_MS => {}
                TrainingStep::Epoch(metrics) => {
                    self.record_epoch_time(trainer, metrics.train_ms);
                    return Ok(TrainingStep::Epoch(metrics));
                }
                step => return Ok(step),
            }
        }
    }

    /// Stores the probe's result if it is ready.
    async fn poll_probe(&mut self, host: &impl Host) {
        let Some(pending_probe) = &mut self.pending_probe else { return };
        host.poll_messages().await;
        if let Poll::Ready(probe) = pending_probe.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            (self.probe, self.pending_probe) = (probe, None);
        }
    }

    /// Selects the engine again. Returns true if the engine, or the reason for it, has changed.
    async fn reselect_engine(&mut self, host: &impl Host, trainer: &mut Trainer) -> Result<bool> {
        self.poll_probe(host).await;
        let (workload, current_engine) = (trainer.workload(), trainer.choice.engine);
        let preferred = select_engine(EnginePreference::Auto, &self.probe, workload)?;
        // Switching restarts the epoch, so an epoch that is nearly done finishes on its current engine.
        let is_epoch_nearly_done = self
            .probe
            .estimate_epoch_ms(workload)
            .is_some_and(|epoch_ms| epoch_ms.gpu >= (1.0 - trainer.progress) * epoch_ms.cpu);
        if preferred == trainer.choice || preferred.engine == EngineName::Webgpu && is_epoch_nearly_done {
            return Ok(false);
        }
        let train = &trainer.sets.train;
        let build_engine =
            async |name| create_engine(host, name, &trainer.config, &train.traces, &train.ground_truth.labels()).await;
        let (choice, engine) =
            self.activate_engine(host, EnginePreference::Auto, workload, Some(current_engine), build_engine).await?;
        if let Some(engine) = engine {
            (trainer.engine, trainer.pass_ms, trainer.progress) = (engine, None, 0.0);
        }
        trainer.choice = choice;
        Ok(true)
    }

    /// Selects an engine, builds it unless it is `current_engine`, and frees the other.
    async fn activate_engine(
        &mut self,
        host: &impl Host,
        preference: EnginePreference,
        workload: Workload,
        current_engine: Option<EngineName>,
        build_engine: impl AsyncFn(EngineName) -> Result<Box<dyn Engine>>,
    ) -> Result<(EngineChoice, Option<Box<dyn Engine>>)> {
        loop {
            let choice = select_engine(preference, &self.probe, workload)?;
            let engine = if current_engine == Some(choice.engine) {
                Ok(None)
            } else {
                build_engine(choice.engine).await.map(Some)
            };
            match (choice.engine, engine) {
                (EngineName::Webgpu, Err(error)) => self.probe = Probe::Failed { error },
                (name, engine) => {
                    host.free_burn(name.other());
                    return Ok((choice, engine?));
                }
            }
        }
    }

    /// Detects a slow GPU. The probe ran alone, but the workers of a search or an audit compete for the GPU.
    fn record_epoch_time(&mut self, trainer: &Trainer, train_ms: f64) {
        let is_on_gpu = trainer.choice.engine == EngineName::Webgpu;
        let is_slow = is_on_gpu
            && self.probe.estimate_epoch_ms(trainer.workload()).is_some_and(|epoch_ms| train_ms > epoch_ms.cpu);
        self.slow_epoch_count = if is_slow { self.slow_epoch_count + 1 } else { 0 };
        if self.slow_epoch_count == MAX_SLOW_EPOCHS {
            self.probe = Probe::SlowerThanCpu;
        }
    }
}
