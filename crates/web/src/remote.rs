//! A proxy for an engine of the burn module, which runs in another worker.

use crate::conversions::{from_js_error, to_js};
use async_trait::async_trait;
use js_sys::{Float32Array, Uint8Array, Uint32Array};
use sca::{Result, Traces};
use train::{Engine, EngineConfig, Pass, Progress, State};
use wasm_bindgen::prelude::*;

/// The approximate size in bytes of each message of training traces. A message contains whole rows.
const CHUNK_SIZE: usize = 4 << 20;

#[wasm_bindgen]
extern "C" {
    /// The JavaScript proxy of the engine.
    pub type RemoteEngine;
    #[wasm_bindgen(method, catch)]
    async fn create(
        this: &RemoteEngine,
        config: JsValue,
        sample_type: JsValue,
        labels: Uint8Array,
    ) -> std::result::Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn append(this: &RemoteEngine, bytes: Uint8Array) -> std::result::Result<(), JsValue>;
    #[wasm_bindgen(method, js_name = begin)]
    fn remote_begin(this: &RemoteEngine, state: Float32Array, rows: Uint32Array, step_sizes: Float32Array);
    #[wasm_bindgen(method, catch, js_name = advance)]
    async fn remote_advance(this: &RemoteEngine) -> std::result::Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = predict)]
    async fn remote_predict(
        this: &RemoteEngine,
        weights: Float32Array,
        bytes: Uint8Array,
    ) -> std::result::Result<JsValue, JsValue>;
    #[wasm_bindgen(method, getter)]
    fn ms(this: &RemoteEngine) -> f64;

    type Slice;
    #[wasm_bindgen(method, getter)]
    fn steps(this: &Slice) -> usize;
    #[wasm_bindgen(method, getter)]
    fn state(this: &Slice) -> Option<Vec<f32>>;
    #[wasm_bindgen(method, getter)]
    fn loss(this: &Slice) -> f32;
}

impl RemoteEngine {
    /// Creates the engine from `config`, and sends it the training set.
    pub(crate) async fn load(&self, config: &EngineConfig, traces: &Traces, labels: &[u8]) -> Result<()> {
        self.create(to_js(config), to_js(&traces.sample_type()), labels.into()).await.map_err(from_js_error)?;
        for bytes in traces.bytes().chunks(CHUNK_SIZE.next_multiple_of(traces.row_bytes(0).len())) {
            self.append(bytes.into()).await.map_err(from_js_error)?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Engine for RemoteEngine {
    fn begin(&mut self, Pass { state, rows, step_sizes }: Pass) {
        self.remote_begin(state.to_flat()[..].into(), rows[..].into(), step_sizes[..].into());
    }

    async fn advance(&mut self) -> Result<Progress> {
        let slice: Slice = self.remote_advance().await.map_err(from_js_error)?.unchecked_into();
        Ok(match slice.state() {
            Some(state) => Progress::Done { state: State::from_flat(&state), loss: slice.loss() },
            None => Progress::Working { step_count: slice.steps() },
        })
    }

    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>> {
        let predictions = self.remote_predict(weights.into(), traces.bytes().into()).await.map_err(from_js_error)?;
        Ok(predictions.unchecked_into::<Float32Array>().to_vec())
    }

    fn background_ms(&self) -> Option<f64> {
        Some(self.ms())
    }
}
