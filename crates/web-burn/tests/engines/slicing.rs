//! Slice sizing and step timing on a simulated device with high latency.

use async_trait::async_trait;
use sca::{Result, SampleType, Traces};
use std::cell::Cell;
use train::check::{MAX_TIMED_ROWS, SyntheticWorkload};
use train::{Engine, Kernels, Model, Network, Optimizer, Pass, Progress};
use train_burn::slice_sizer::SliceSizer;
use wasm_bindgen_test::wasm_bindgen_test;

/// Maps a submission time and a compute duration to the time at which completion is reported, all in milliseconds.
type LatencyModel = fn(f64, f64) -> f64;
/// A latency of 5 to 15 ms.
const VARIABLE_LATENCY: LatencyModel = |now_ms, work_ms| now_ms + work_ms + 5.0 + (7_919.0 * now_ms) % 10.0;
/// Completion is polled every 100 ms.
const POLLING_LATENCY: LatencyModel = |now_ms, work_ms| 100.0 * (((now_ms + work_ms) / 100.0).floor() + 1.0);
const LATENCY_MODELS: [(LatencyModel, f64); 2] = [(VARIABLE_LATENCY, 10.0), (POLLING_LATENCY, 100.0)];

struct SimulatedEngine<'a> {
    clock: &'a Cell<f64>,
    latency_model: LatencyModel,
    step_ms: f64,
    slice_sizer: SliceSizer,
    pass: Option<Pass>,
    completed_steps: usize,
}

#[async_trait(?Send)]
impl Engine for SimulatedEngine<'_> {
    fn begin(&mut self, pass: Pass) {
        (self.pass, self.completed_steps) = (Some(pass), 0);
    }

    async fn advance(&mut self) -> Result<Progress> {
        let Pass { state, step_sizes, .. } = self.pass.as_ref().unwrap();
        let (start_ms, slice_steps) =
            (self.clock.get(), self.slice_sizer.next_step_count(step_sizes.len() - self.completed_steps));
        self.clock.set((self.latency_model)(start_ms, slice_steps as f64 * self.step_ms));
        self.slice_sizer.record_slice(slice_steps, self.clock.get() - start_ms);
        self.completed_steps += slice_steps;
        Ok(match self.completed_steps < step_sizes.len() {
            true => Progress::Working { step_count: self.completed_steps },
            false => Progress::Done { state: state.clone(), loss: 0.0 },
        })
    }

    async fn predict(&mut self, _: &[f32], _: &Traces) -> Result<Vec<f32>> {
        unreachable!("`time_engine` does not call `predict`")
    }
}

#[wasm_bindgen_test]
fn slices_converge_to_mostly_compute_time_and_stay_under_500_ms() {
    for (latency_model, round_trip_ms) in LATENCY_MODELS {
        for step_ms in [0.01, 0.03, 0.11, 0.4, 1.5, 6.0, 23.0, 99.0] {
            let (mut slice_sizer, mut now_ms) = (SliceSizer::new(round_trip_ms), 0.0);
            for slice in 0..40 {
                let step_count = slice_sizer.next_step_count(usize::MAX);
                let work_ms = step_count as f64 * step_ms;
                let duration_ms = latency_model(now_ms, work_ms) - now_ms;
                assert!(
                    duration_ms <= 500.0 && (slice < 9 || work_ms > 0.6 * duration_ms),
                    "{step_count} steps of {step_ms} ms took {duration_ms} ms"
                );
                slice_sizer.record_slice(step_count, duration_ms);
                now_ms += duration_ms;
            }
        }
    }
}

#[wasm_bindgen_test]
async fn step_time_of_30_microseconds_is_measured_despite_latency() {
    let network = Network { model: Model::V1, sample_count: 28, class_count: 9 };
    let workload = SyntheticWorkload::new(network, Optimizer::Adam, 50, Kernels::Fused, SampleType::I8, 75);
    for (latency_model, round_trip_ms) in LATENCY_MODELS {
        let (clock, slice_sizer) = (&Cell::new(0.0), SliceSizer::new(round_trip_ms));
        let mut engine =
            SimulatedEngine { clock, latency_model, step_ms: 0.03, slice_sizer, pass: None, completed_steps: 0 };
        let timing = workload.time_engine(&mut engine, MAX_TIMED_ROWS, &|| clock.get()).await.unwrap();
        // The measurement includes the latency of each slice of a long pass, as training does.
        assert!((0.0225..0.045).contains(&timing.step_ms), "{timing:?} with a round trip of {round_trip_ms} ms");
    }
}
