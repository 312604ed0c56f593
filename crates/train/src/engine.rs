//! The engine interface. The caller owns the seeds, the shuffling, the schedule and the state between epochs, so it can
//! switch engines after any epoch.

use crate::{Initialization, Model, Network, Optimizer, Scaling};
use async_trait::async_trait;
use sca::{Result, Traces};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The weights and optimizer moments. Each vector has the layout of [`Network::parameters`]; the moments of running
/// statistics stay 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The trainable weights and batch norm's running statistics.
    pub weights: Vec<f32>,
    /// The moving average of the gradient.
    pub first_moment: Vec<f32>,
    /// The moving average of the squared gradient.
    pub second_moment: Vec<f32>,
}

impl State {
    /// Creates the initial state: random weights from `seed`, and zero moments.
    pub fn new(network: &Network, initialization: Initialization, seed: u32) -> Self {
        let zeros = vec![0.0; network.weight_count()];
        Self {
            weights: network.create_initial_weights(initialization, seed),
            first_moment: zeros.clone(),
            second_moment: zeros,
        }
    }

    /// Concatenates the three vectors, for transfer between workers.
    pub fn to_flat(&self) -> Vec<f32> {
        [&self.weights[..], &self.first_moment, &self.second_moment].concat()
    }

    /// The inverse of [`Self::to_flat`].
    pub fn from_flat(flat: &[f32]) -> Self {
        let extract_vector = |index: usize| flat[index * flat.len() / 3..][..flat.len() / 3].to_vec();
        Self { weights: extract_vector(0), first_moment: extract_vector(1), second_moment: extract_vector(2) }
    }
}

/// The implementation of the training step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Kernels {
    /// Hand-written kernels for v1 and v2. The jitter model has none, and runs on burn.
    #[default]
    Fused,
    /// burn's own layers and autodiff.
    Burn,
}

impl Kernels {
    /// Whether `model` runs on fused kernels with this setting.
    pub fn are_fused_for(self, model: Model) -> bool {
        self == Self::Fused && model.is_fused()
    }
}

/// The configuration of an engine, excluding the training traces and labels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EngineConfig {
    /// The model and its dimensions.
    pub network: Network,
    /// The weight update rule.
    pub optimizer: Optimizer,
    /// Traces per step.
    pub batch_size: usize,
    /// The implementation of the training step.
    pub kernels: Kernels,
    /// The input normalization.
    pub scaling: Scaling,
}

/// The input of one pass over the training data, normally an epoch.
#[derive(Debug, Clone, PartialEq)]
pub struct Pass {
    /// The state at the start of the pass.
    pub state: State,
    /// Indices of the training rows, in training order. The last batch may be partial.
    pub rows: Vec<u32>,
    /// [`Optimizer::compute_step_size`] for each batch.
    pub step_sizes: Vec<f32>,
}

/// The result of [`Engine::advance`].
#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    /// The pass is incomplete; `step_count` batches have been processed.
    Working { step_count: usize },
    /// The pass is complete. `loss` is the mean cross-entropy of its traces, each computed before its batch's update.
    Done { state: State, loss: f32 },
}

/// Trains a network on a fixed training set, one pass at a time.
#[async_trait(?Send)]
pub trait Engine {
    /// Starts `pass`, discarding any incomplete pass.
    fn begin(&mut self, pass: Pass);

    /// Runs a slice of the pass, short enough to keep pausing responsive. Must not be called after [`Progress::Done`].
    async fn advance(&mut self) -> Result<Progress>;

    /// Returns the log-softmax of each trace in row-major order, using batch norm's running statistics. Does not affect
    /// a pass in progress.
    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>>;

    /// Milliseconds spent on the current pass, if the engine runs asynchronously on another thread.
    fn background_ms(&self) -> Option<f64> {
        None
    }
}

/// Runs `pass` to completion, and returns the final state and the mean loss.
pub async fn run_pass(engine: &mut dyn Engine, pass: Pass) -> Result<(State, f32)> {
    engine.begin(pass);
    loop {
        if let Progress::Done { state, loss } = engine.advance().await? {
            return Ok((state, loss));
        }
    }
}
