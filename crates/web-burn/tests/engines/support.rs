//! Test fixtures for the four engines, and approximate comparison.

use sca::{SampleType, Traces};
use std::cell::RefCell;
use std::rc::Rc;
use train::check::{compute_relative_error, generate_noise};
use train::simd::SimdEngine;
use train::{Engine, EngineConfig, Initialization, Kernels, Model, Network, Optimizer, Pass, Scaling, State};
use train_burn::Backend;

/// An engine implementation and its backend.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EngineKind {
    ModulesOnFlex,
    ModulesOnWebGpu,
    FusedGpu,
    FusedSimd,
}

impl EngineKind {
    /// Returns the engines that support `model`, starting with the reference engine.
    pub fn list_supporting(model: Model) -> &'static [Self] {
        let all_kinds = &[Self::ModulesOnFlex, Self::ModulesOnWebGpu, Self::FusedGpu, Self::FusedSimd];
        if model.is_fused() { all_kinds } else { &all_kinds[..2] }
    }
}

/// Returns a cached backend, so that tests reuse its compiled shaders.
pub async fn get_shared_webgpu() -> Backend {
    thread_local!(static SHARED_BACKEND: RefCell<Option<Backend>> = const { RefCell::new(None) });
    stillpoint_web_burn::start();
    if SHARED_BACKEND.with_borrow(Option::is_none) {
        SHARED_BACKEND.set(Some(Backend::webgpu().await.unwrap()));
    }
    SHARED_BACKEND.with_borrow(Clone::clone).unwrap()
}

/// An engine configuration and its training set.
pub struct Fixture {
    pub config: EngineConfig,
    pub traces: Rc<Traces>,
    pub labels: Vec<u8>,
}

impl Fixture {
    pub fn new(network: Network, optimizer: Optimizer, batch_size: usize, traces: Traces, labels: Vec<u8>) -> Self {
        let config = EngineConfig {
            network,
            optimizer,
            batch_size,
            kernels: Kernels::Fused,
            scaling: Scaling::fit(network.model, &traces),
        };
        Self { config, traces: Rc::new(traces), labels }
    }

    pub fn from_noise(
        network: Network,
        optimizer: Optimizer,
        batch_size: usize,
        sample_type: SampleType,
        row_count: usize,
    ) -> Self {
        let (traces, labels) = generate_noise(&network, sample_type, row_count, 1);
        Self::new(network, optimizer, batch_size, traces, labels)
    }

    /// Creates an engine of `kind` on its default backend.
    pub async fn create_engine(&self, kind: EngineKind) -> Box<dyn Engine> {
        match kind {
            EngineKind::ModulesOnFlex => self.create_engine_on(&Backend::flex(), kind),
            _ => self.create_engine_on(&get_shared_webgpu().await, kind),
        }
    }

    /// Creates an engine of `kind` on `backend`, and loads the traces in up to seven chunks.
    pub fn create_engine_on(&self, backend: &Backend, kind: EngineKind) -> Box<dyn Engine> {
        let (config, sample_type, labels) = (self.config.clone(), self.traces.sample_type(), self.labels.clone());
        let mut engine = match kind {
            EngineKind::FusedSimd => return Box::new(SimdEngine::new(config, Rc::clone(&self.traces), labels.into())),
            EngineKind::FusedGpu => backend.create_engine(config, sample_type, labels).unwrap(),
            EngineKind::ModulesOnFlex | EngineKind::ModulesOnWebGpu => {
                backend.create_engine(EngineConfig { kernels: Kernels::Burn, ..config }, sample_type, labels).unwrap()
            }
        };
        let chunk_bytes = self.labels.len().div_ceil(7) * self.traces.row_bytes(0).len();
        self.traces.bytes().chunks(chunk_bytes).for_each(|bytes| engine.append_rows(bytes).unwrap());
        Box::new(engine)
    }

    /// Creates a pass over `rows` with a constant `learning_rate`.
    pub fn create_pass(&self, state: State, rows: impl IntoIterator<Item = usize>, learning_rate: f64) -> Pass {
        let rows: Vec<u32> = rows.into_iter().map(|row| row as u32).collect();
        let steps = 0..rows.len().div_ceil(self.config.batch_size);
        Pass {
            state,
            rows,
            step_sizes: steps
                .map(|step_index| self.config.optimizer.compute_step_size(learning_rate, step_index))
                .collect(),
        }
    }

    pub fn create_initial_state(&self) -> State {
        State::new(&self.config.network, Initialization::Glorot, 3)
    }
}

/// Asserts that the relative L2 error of `actual` is at most `tolerance`.
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, description: &str) {
    let relative_error = compute_relative_error(actual, expected);
    let preview_length = actual.len().min(8);
    assert!(
        relative_error <= tolerance,
        "{description} has relative error {relative_error}: actual {:?}, expected {:?}",
        &actual[..preview_length],
        &expected[..preview_length]
    );
}

/// Returns `after - before`, elementwise.
pub fn subtract(after: &[f32], before: &[f32]) -> Vec<f32> {
    after.iter().zip(before).map(|(after, before)| after - before).collect()
}
