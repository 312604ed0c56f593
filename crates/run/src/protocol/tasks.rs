//! The messages between the scheduler and its workers. In a browser they are serialized to bytes.

use crate::audit::{AuditTask, TaskResult};
use crate::capture::Origin;
use crate::engines::EngineChoice;
use crate::explain::TraceDiagnostics;
use crate::export::{Chunk, ExportCursor};
use crate::measurements::{
    AttackEvaluation, Baseline, EpochMetrics, KeyCheckResult, RuleMetrics, RunMetadata, SelectedCheckpoint,
    WeightAveraging,
};
use crate::pod_buffer::PodBuffer;
use crate::trainer::{EpochPreview, Snapshots};
use crate::{Plan, Settings};
use sca::entropy::ScoreTrajectories;
use serde::{Deserialize, Serialize};

/// A request from the scheduler to a worker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Open(Box<Settings>),
    Assess(Box<Settings>),
    /// Loads the sets and starts an engine. `resume` has the finished epoch count and the training state.
    Start {
        plan: Box<Plan>,
        resume: Option<(usize, PodBuffer<f32>)>,
        gpu_disabled: bool,
        allow_resplit: bool,
    },
    /// Trains for one time slice, or to the end of the epoch.
    Train,
    Baseline,
    /// The flag requests a key check on the network's outputs.
    Test(SelectedCheckpoint, Snapshots, bool),
    Diagnostics,
    RuleMetrics {
        epoch: usize,
        weights: PodBuffer<f32>,
        validation_traces: Option<u32>,
    },
    Trajectories(WeightAveraging, Snapshots),
    EpochPreview {
        epoch: usize,
        weights: PodBuffer<f32>,
        trace_count: usize,
    },
    Export(ExportCursor, WeightAveraging, Snapshots),
    Audit(Box<Settings>, Box<AuditTask>),
}

/// A worker's response to a [`Task`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Opened(Origin),
    Assessed(Box<RunMetadata>, Vec<(EpochMetrics, AttackEvaluation)>),
    Started(Box<RunMetadata>, EngineChoice),
    /// The engine, or the reason for selecting it, has changed.
    EngineSelected(EngineChoice),
    Training {
        progress: f64,
        train_ms: f64,
    },
    Epoch(EpochMetrics, PodBuffer<f32>),
    Diverged,
    Baseline(Option<Baseline>, KeyCheckResult),
    Tested(SelectedCheckpoint, WeightAveraging, AttackEvaluation),
    Diagnostics(TraceDiagnostics),
    RuleMetrics(RuleMetrics),
    Trajectories(ScoreTrajectories, Option<u8>),
    EpochPreview(EpochPreview),
    File(Chunk),
    Audit(Box<TaskResult>),
}
