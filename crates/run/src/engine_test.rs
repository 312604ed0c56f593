//! The "Test this computer" benchmark: the speed and numerical accuracy of one engine training Model_v1 on noise.

use crate::engines::{EngineName, Host, create_engine};
use sca::{Result, SampleType};
use serde::Serialize;
use train::check::{MAX_TIMED_ROWS, SyntheticWorkload};
use train::{Kernels, Model, Network, Optimizer};
use ts_rs::TS;

/// The network of the default run, so that the timings apply to that run.
const NETWORK: Network = Network { model: Model::V1, sample_count: 700, class_count: 256 };
const BATCH_SIZE: usize = 50;

/// The timings and accuracy of one engine.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct EngineTest {
    /// A description of one training step.
    pub work: String,
    pub step_ms: f64,
    /// The overhead of an epoch, in addition to its steps.
    pub wait_ms: f64,
    /// Whether the results match the fused CPU engine's. That engine is compared with a second run of itself.
    pub agrees: bool,
    /// The quantity with the largest error relative to its tolerance.
    pub quantity: String,
    /// The relative error of `quantity`.
    pub difference: f32,
}

/// Compares the engine `name` with the fused CPU engine, and times it.
pub async fn test_engine(host: &impl Host, name: EngineName, kernels: Kernels) -> Result<EngineTest> {
    // Use 1.5 batches, so that a partial batch is tested too.
    let workload =
        SyntheticWorkload::new(NETWORK, Optimizer::Adam, BATCH_SIZE, kernels, SampleType::I8, BATCH_SIZE * 3 / 2);
    let mut engine = create_engine(host, name, &workload.config, &workload.traces, &workload.labels).await?;
    let differences = workload.compare_engines(&mut *engine, &mut workload.create_simd_engine()).await?;
    let worst = (differences.into_iter())
        .max_by(|a, b| (a.relative_error / a.tolerance).abs().total_cmp(&(b.relative_error / b.tolerance).abs()))
        .expect("several quantities are compared");
    let timing = workload.time_engine(&mut *engine, MAX_TIMED_ROWS, &|| host.now_ms()).await?;
    Ok(EngineTest {
        work: format!("Model_v1 on {BATCH_SIZE} traces of noise, with {} samples each", NETWORK.sample_count),
        step_ms: timing.step_ms,
        wait_ms: timing.latency_ms,
        agrees: worst.is_within_tolerance(),
        quantity: worst.quantity.into(),
        difference: worst.relative_error,
    })
}
