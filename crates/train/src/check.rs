//! Compares and times engines by training for a few steps on random data.

use crate::engine::run_pass;
use crate::simd::SimdEngine;
use crate::timing::{Timing, measure_step_time};
use crate::{Engine, EngineConfig, Initialization, Kernels, Network, Optimizer, Pass, Scaling, State};
use rand::RngExt;
use sca::random::{Stream, create_rng};
use sca::{Result, SampleType, Samples, Traces};
use std::rc::Rc;

const COMPARED_PASS_COUNT: usize = 2;
/// Maximum relative error of the loss and moments. Rounding causes about 1e-5, and a faulty kernel about 1.
const TOLERANCE: f32 = 0.02;
/// Maximum relative error of the weight change. It is larger because the optimizer normalizes the gradient, so a
/// gradient of pure rounding error still causes a full step.
const WEIGHT_CHANGE_TOLERANCE: f32 = 0.2;
/// Maximum rows in a timed pass: enough for steps of 10 µs to span several ticks of a 100 ms timer.
pub const MAX_TIMED_ROWS: usize = 1 << 22;

/// The error of one engine's result relative to a reference engine's.
#[derive(Debug, Clone, Copy)]
pub struct Difference {
    /// The name of the compared quantity, such as "loss".
    pub quantity: &'static str,
    /// See [`compute_relative_error`].
    pub relative_error: f32,
    /// The maximum acceptable `relative_error`.
    pub tolerance: f32,
}

impl Difference {
    /// False if `relative_error` exceeds `tolerance` or is NaN.
    pub fn is_within_tolerance(&self) -> bool {
        self.relative_error <= self.tolerance
    }
}

/// An engine configuration with random training data and an initial state.
pub struct SyntheticWorkload {
    /// The configuration of the engines under test.
    pub config: EngineConfig,
    /// Random training traces.
    pub traces: Rc<Traces>,
    /// A random class for each trace.
    pub labels: Vec<u8>,
    state: State,
}

impl SyntheticWorkload {
    /// Generates `row_count` random traces and labels, from a fixed seed.
    pub fn new(
        network: Network,
        optimizer: Optimizer,
        batch_size: usize,
        kernels: Kernels,
        sample_type: SampleType,
        row_count: usize,
    ) -> Self {
        let (traces, labels) = generate_noise(&network, sample_type, row_count, 0);
        let config =
            EngineConfig { network, optimizer, batch_size, kernels, scaling: Scaling::fit(network.model, &traces) };
        Self { config, traces: Rc::new(traces), labels, state: create_perturbed_state(&network, 0) }
    }

    /// Creates a SIMD engine for this workload.
    pub fn create_simd_engine(&self) -> SimdEngine {
        SimdEngine::new(self.config.clone(), Rc::clone(&self.traces), self.labels[..].into())
    }

    /// Runs `COMPARED_PASS_COUNT` passes on both engines, each from the same state, and returns the differences.
    pub async fn compare_engines(
        &self,
        candidate: &mut dyn Engine,
        reference: &mut dyn Engine,
    ) -> Result<Vec<Difference>> {
        let (mut initial_state, mut differences) = (self.state.clone(), Vec::new());
        for _ in 0..COMPARED_PASS_COUNT {
            let pass = self.create_pass(initial_state.clone(), self.labels.len());
            let (actual, actual_loss) = run_pass(candidate, pass.clone()).await?;
            let (expected, expected_loss) = run_pass(reference, pass).await?;
            let get_weight_change = |state: &State| -> Vec<f32> {
                state.weights.iter().zip(&initial_state.weights).map(|(new, old)| new - old).collect()
            };
            let mut add_difference = |quantity, tolerance, actual: &[f32], expected: &[f32]| {
                differences.push(Difference {
                    quantity,
                    tolerance,
                    relative_error: compute_relative_error(actual, expected),
                });
            };
            add_difference("loss", TOLERANCE, &[actual_loss], &[expected_loss]);
            add_difference("gradients", TOLERANCE, &actual.first_moment, &expected.first_moment);
            add_difference("squared gradients", TOLERANCE, &actual.second_moment, &expected.second_moment);
            add_difference(
                "weights",
                WEIGHT_CHANGE_TOLERANCE,
                &get_weight_change(&actual),
                &get_weight_change(&expected),
            );
            initial_state = expected;
        }
        Ok(differences)
    }

    /// Measures the step time with passes of up to `max_rows` rows. `now_ms` is a monotonic clock.
    pub async fn time_engine(
        &self,
        engine: &mut dyn Engine,
        max_rows: usize,
        now_ms: &dyn Fn() -> f64,
    ) -> Result<Timing> {
        let time_pass = async |row_count| {
            let (pass, start_ms) = (self.create_pass(self.state.clone(), row_count), now_ms());
            run_pass(engine, pass).await.map(|_| now_ms() - start_ms)
        };
        measure_step_time(self.config.batch_size, [self.labels.len(), max_rows], time_pass).await
    }

    /// Creates a pass of `row_count` rows by cycling through the traces.
    fn create_pass(&self, state: State, row_count: usize) -> Pass {
        let step_sizes = (0..row_count.div_ceil(self.config.batch_size))
            .map(|step_index| self.config.optimizer.compute_step_size(1e-4, step_index));
        let rows = (0..self.labels.len() as u32).cycle().take(row_count).collect();
        Pass { state, rows, step_sizes: step_sizes.collect() }
    }
}

/// Generates random labels, and uniform traces over the range of `sample_type` (-0.5..0.5 for `F32`).
pub fn generate_noise(network: &Network, sample_type: SampleType, row_count: usize, seed: u32) -> (Traces, Vec<u8>) {
    let mut rng = create_rng(seed, Stream::StartUpCheck, 0);
    let mut traces = Traces::zeros(sample_type, row_count, network.sample_count);
    if let Samples::F32(samples) = &mut traces.samples {
        samples.fill_with(|| rng.random_range(-0.5..0.5));
    } else {
        rng.fill(traces.bytes_mut());
    }
    (traces, (0..row_count).map(|_| rng.random_range(0..network.class_count) as u8).collect())
}

/// Creates a state with random offsets on its 1-D parameters, for comparing engines.
///
/// [`State::new`] is unsuitable: its zero biases put units at the discontinuity of SELU's derivative, and batch norm
/// cancels the bias of a channel that is never negative, so that the optimizer follows a gradient of pure rounding
/// error.
pub fn create_perturbed_state(network: &Network, seed: u32) -> State {
    let mut rng = create_rng(seed, Stream::StartUpCheck, 1);
    let mut state = State::new(network, Initialization::Glorot, seed);
    for parameter in network.parameters().into_iter().filter(|parameter| parameter.shape.len() == 1) {
        let offset_range = if parameter.name.starts_with("conv") { -0.5..-0.1 } else { -0.3..0.3 };
        state.weights[parameter.range].iter_mut().for_each(|weight| *weight += rng.random_range(offset_range.clone()));
    }
    state
}

/// Returns `|actual - expected| / |expected|` in the L2 norm, or NaN if either contains NaN.
pub fn compute_relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let square = |value: f32| f64::from(value).powi(2);
    let squared_distance: f64 = actual.iter().zip(expected).map(|(actual, expected)| square(actual - expected)).sum();
    let squared_norm: f64 = expected.iter().copied().map(square).sum();
    (squared_distance / (squared_norm + f64::MIN_POSITIVE)).sqrt() as f32
}
