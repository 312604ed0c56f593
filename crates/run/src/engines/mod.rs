//! Engine selection, and the cost estimates that it uses.

mod host;

pub use host::Host;

use crate::{EnginePreference, Settings};
use sca::{Code, Error, Result, SampleType, Traces, Warning};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use train::simd::SimdEngine;
use train::{Engine, EngineConfig, Kernels, Model, Network, Optimizer};
use ts_rs::TS;

/// A job shorter than this does not justify downloading the 2 MB GPU module.
const MIN_GPU_JOB_SECONDS: f64 = 1.0;
/// The epoch at which a stopping rule typically fires.
const TYPICAL_STOP_EPOCH: usize = 15;

/// The device that trains a network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum EngineName {
    Webgpu,
    Cpu,
}

impl EngineName {
    /// Returns the other engine.
    pub fn other(self) -> Self {
        if self == Self::Cpu { Self::Webgpu } else { Self::Cpu }
    }
}

/// Consecutive epochs trained by one engine, numbered from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[ts(rename = "Stint")]
pub struct EngineSegment {
    pub engine: EngineName,
    pub first: usize,
    pub last: usize,
}

impl EngineSegment {
    /// Records that `engine` trained the epoch after those in `engine_segments`.
    pub fn record_epoch(engine_segments: &mut Vec<Self>, engine: EngineName) {
        let epoch = engine_segments.last().map_or(1, |segment| segment.last + 1);
        match engine_segments.last_mut() {
            Some(segment) if segment.engine == engine => segment.last = epoch,
            _ => engine_segments.push(Self { engine, first: epoch, last: epoch }),
        }
    }
}

/// The workload of a GPU probe.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct GpuCheck {
    /// Whether WebGPU was requested explicitly. If so, a software adapter is accepted and nothing is timed.
    #[serde(rename = "isAskedFor")]
    pub is_requested: bool,
    pub network: Network,
    pub optimizer: Optimizer,
    pub batch_size: usize,
    pub kernels: Kernels,
    pub sample_type: SampleType,
}

/// The result of a GPU probe.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, TS)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Probe {
    #[default]
    Skipped,
    Pending,
    Absent,
    Software,
    Failed {
        error: Error,
    },
    Lost,
    Passed {
        #[serde(rename = "speeds")]
        timings: Option<EngineTimings>,
    },
    /// The GPU passed the probe, but then trained more slowly than the CPU.
    #[serde(rename = "outrun")]
    SlowerThanCpu,
}

/// The timings that a GPU probe measured.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Speeds")]
pub struct EngineTimings {
    /// The window width that was timed. An audit's other networks may have other widths.
    #[serde(rename = "samples")]
    pub sample_count: usize,
    pub device_step_ms: f64,
    /// The overhead of an epoch, in addition to its steps.
    pub device_wait_ms: f64,
    pub cpu_step_ms: f64,
}

/// The size of an epoch.
#[derive(Debug, Clone, Copy)]
pub struct Workload {
    step_count: usize,
    sample_count: usize,
}

impl Workload {
    /// Computes the size of an epoch over `row_count` rows.
    pub fn new(config: &EngineConfig, row_count: usize) -> Self {
        Self { step_count: row_count.div_ceil(config.batch_size), sample_count: config.network.sample_count }
    }
}

/// The estimated epoch time of each engine, in milliseconds.
pub struct EpochMs {
    pub gpu: f64,
    pub cpu: f64,
}

impl Probe {
    /// Estimates the epoch time of each engine. `None` unless both were timed.
    pub fn estimate_epoch_ms(&self, Workload { step_count, sample_count }: Workload) -> Option<EpochMs> {
        let Self::Passed { timings: Some(timings) } = self else { return None };
        let step_count = step_count as f64 * sample_count as f64 / timings.sample_count as f64;
        Some(EpochMs {
            gpu: timings.device_wait_ms + step_count * timings.device_step_ms,
            cpu: step_count * timings.cpu_step_ms,
        })
    }
}

/// The selected engine, and the reason for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[ts(rename = "Choice")]
pub struct EngineChoice {
    pub engine: EngineName,
    pub reason: String,
}

/// Estimates the epoch time on a recent laptop. It depends only on the arguments, so that reports are reproducible.
pub fn estimate_cpu_epoch_seconds(network: &Network, row_count: usize, settings: &Settings) -> f64 {
    let (sample_count, class_count) = (network.sample_count as f64, network.class_count as f64);
    let batch_size = settings.training.batch_size;
    let nanoseconds = match network.model {
        Model::V1 | Model::V2 if settings.kernels == Kernels::Burn => 72.0 * sample_count + 5.7e5 / batch_size as f64,
        Model::V1 | Model::V2 => (5.0 * sample_count + 4.0 * class_count + 300.0) * (1.0 + 3.0 / batch_size as f64),
        Model::Jitter => 390.0 * sample_count + 1e6 / batch_size as f64,
    };
    row_count as f64 * nanoseconds / 1e9
}

/// Whether WebGPU was requested, or the job is long enough to benefit from it.
pub fn should_probe_gpu(settings: &Settings, cpu_epoch_seconds: f64) -> bool {
    let epochs = settings.training.epochs.min(if settings.stop.halt { TYPICAL_STOP_EPOCH } else { usize::MAX });
    match settings.engine {
        EnginePreference::Auto => cpu_epoch_seconds * epochs as f64 > MIN_GPU_JOB_SECONDS,
        EnginePreference::Webgpu => true,
        EnginePreference::Cpu => false,
    }
}

/// Selects an engine. Fails if WebGPU was requested and is unavailable.
pub fn select_engine(preference: EnginePreference, probe: &Probe, workload: Workload) -> Result<EngineChoice> {
    let create_choice = |engine, reason: &str| Ok(EngineChoice { engine, reason: reason.into() });
    let cpu_reason = match probe {
        Probe::Skipped if preference == EnginePreference::Cpu => "The CPU was asked for.".into(),
        Probe::Skipped => "The job is small: the CPU finishes before a GPU would start.".into(),
        Probe::Pending => "Training does not wait for the GPU, whose check has not finished.".into(),
        Probe::Absent => "This browser offers no WebGPU adapter.".into(),
        Probe::Software => "The only WebGPU adapter is a software one, which is slower than the CPU engine.".into(),
        Probe::Failed { error } if preference == EnginePreference::Webgpu => return Err(error.clone()),
        Probe::Failed { error } => format!("WebGPU did not start. {error}"),
        Probe::Lost => "After a fault in an engine, the GPU is left alone.".into(),
        Probe::SlowerThanCpu => "The GPU passed its check, but then trained more slowly than the CPU.".into(),
        Probe::Passed { .. } if preference == EnginePreference::Webgpu => {
            return create_choice(EngineName::Webgpu, "WebGPU was asked for.");
        }
        Probe::Passed { .. } => match probe.estimate_epoch_ms(workload) {
            Some(EpochMs { gpu, cpu }) if gpu < cpu => {
                let reason = format!("The GPU matches the CPU's numbers, and is {:.1} times as fast.", cpu / gpu);
                return create_choice(EngineName::Webgpu, &reason);
            }
            _ => "On this job the CPU is faster than the GPU.".into(),
        },
    };
    match preference {
        EnginePreference::Webgpu => {
            Err(Error::new(Code::NoWebgpu, format!("{cpu_reason} Set engine to \"auto\" or \"cpu\"."))
                .with_setting("engine"))
        }
        EnginePreference::Auto | EnginePreference::Cpu => create_choice(EngineName::Cpu, &cpu_reason),
    }
}

/// Creates an engine for the training set `traces` and `labels`.
pub async fn create_engine(
    host: &impl Host,
    name: EngineName,
    config: &EngineConfig,
    traces: &Rc<Traces>,
    labels: &[u8],
) -> Result<Box<dyn Engine>> {
    if name == EngineName::Cpu && config.kernels.are_fused_for(config.network.model) {
        return Ok(Box::new(SimdEngine::new(config.clone(), Rc::clone(traces), labels.into())));
    }
    host.create_burn_engine(name, config, traces, labels).await
}

/// Creates the warning that a run resumed after a fault.
pub fn create_recovery_warning(fault_message: &str, finished_epochs: usize, engine: EngineName) -> Warning {
    let engine = if engine == EngineName::Cpu { "the CPU" } else { "WebGPU" };
    Warning::new(
        "resumed",
        format!("{fault_message} The run went on with {engine}, and kept its finished epochs ({finished_epochs})."),
    )
}
