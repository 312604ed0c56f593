//! Compares every engine with Keras. `tests/goldens/generate.py` generates the expected values.

use crate::support::{EngineKind, Fixture, assert_close, subtract};
use sca::{Samples, Traces};
use serde::Deserialize;
use train::engine::run_pass;
use train::{Model, Network, Optimizer, State};
use wasm_bindgen_test::wasm_bindgen_test;

#[derive(Deserialize)]
struct Golden {
    #[serde(flatten)]
    network: Network,
    optimizer: Optimizer,
    #[serde(rename = "rows")]
    row_count: usize,
    batch_size: usize,
    learning_rate: f64,
    predictions: StridedValues,
    first_loss: f32,
    loss: f32,
    parameters: Vec<GoldenParameter>,
}

#[derive(Deserialize)]
struct GoldenParameter {
    shape: Vec<usize>,
    #[serde(rename = "centre")]
    center: f32,
    #[serde(rename = "spread")]
    amplitude: f32,
    /// The gradient on the first batch.
    gradient: StridedValues,
    /// The weight change over the whole pass.
    change: StridedValues,
}

#[derive(Deserialize)]
struct StridedValues {
    stride: usize,
    values: Vec<f32>,
}

impl StridedValues {
    #[track_caller]
    fn assert_matches(&self, all_values: &[f32], tolerance: f32, description: &str) {
        let actual: Vec<f32> = all_values.iter().copied().step_by(self.stride).collect();
        assert_close(&actual, &self.values, tolerance, description);
    }
}

/// Reproduces the pseudorandom input bytes of `generate.py`.
fn generate_bytes(byte_count: usize, seed: u32) -> impl Iterator<Item = u8> {
    (0..byte_count as u32).map(move |index| {
        let hash = (index + (seed << 20)).wrapping_mul(0x9E37_79B1);
        ((hash ^ (hash >> 15)).wrapping_mul(0x85EB_CA6B) >> 24) as u8
    })
}

async fn assert_matches_keras(model: Model) {
    let goldens: Vec<Golden> = serde_json::from_str(include_str!("../../../../tests/goldens/keras.json")).unwrap();
    let golden = goldens.iter().find(|golden| golden.network.model == model).unwrap();
    let Golden { network, optimizer, row_count, batch_size, learning_rate, .. } = *golden;
    let traces = Traces {
        samples: Samples::U8(generate_bytes(row_count * network.sample_count, 0).collect()),
        width: network.sample_count,
    };
    let labels = generate_bytes(row_count, 1).map(|byte| (usize::from(byte) % network.class_count) as u8).collect();
    let fixture = Fixture::new(network, optimizer, batch_size, traces, labels);

    let parameters = network.parameters();
    assert!(
        parameters
            .iter()
            .map(|parameter| &parameter.shape)
            .eq(golden.parameters.iter().map(|golden_parameter| &golden_parameter.shape))
    );
    let weights = (2..).zip(&golden.parameters).flat_map(|(seed, GoldenParameter { shape, center, amplitude, .. })| {
        generate_bytes(shape.iter().product(), seed)
            .map(move |byte| center + amplitude * ((f32::from(byte) - 127.5) / 128.0))
    });
    let initial_state = State { weights: weights.collect(), ..fixture.create_initial_state() };

    for &kind in EngineKind::list_supporting(model) {
        let mut engine = fixture.create_engine(kind).await;
        let predictions = engine.predict(&initial_state.weights, &fixture.traces).await.unwrap();
        golden.predictions.assert_matches(&predictions, 1e-5, &format!("{kind:?} predictions"));

        let (first_state, first_loss) =
            run_pass(&mut *engine, fixture.create_pass(initial_state.clone(), 0..batch_size, learning_rate))
                .await
                .unwrap();
        let (final_state, loss) =
            run_pass(&mut *engine, fixture.create_pass(initial_state.clone(), 0..row_count, learning_rate))
                .await
                .unwrap();
        assert_close(&[first_loss, loss], &[golden.first_loss, golden.loss], 1e-5, &format!("{kind:?} loss"));

        let gradients: Vec<f32> = first_state
            .first_moment
            .iter()
            .map(|moment| moment / (1.0 - optimizer.update_rule().first_decay))
            .collect();
        let changes = subtract(&final_state.weights, &initial_state.weights);
        for (parameter, golden_parameter) in parameters.iter().zip(&golden.parameters) {
            let (range, description) = (parameter.range.clone(), format!("{kind:?} {}", parameter.name));
            golden_parameter.gradient.assert_matches(
                &gradients[range.clone()],
                1e-3,
                &format!("{description} gradient"),
            );
            golden_parameter.change.assert_matches(&changes[range], 1e-2, &format!("{description} change"));
        }
    }
}

#[wasm_bindgen_test]
async fn v1_matches_keras() {
    assert_matches_keras(Model::V1).await;
}

#[wasm_bindgen_test]
async fn v2_matches_keras() {
    assert_matches_keras(Model::V2).await;
}

#[wasm_bindgen_test]
async fn jitter_matches_keras() {
    assert_matches_keras(Model::Jitter).await;
}
