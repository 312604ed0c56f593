//! `train::Engine` for JavaScript.

use crate::values::{create_object, spawn_promise, to_js_error};
use js_sys::{Float32Array, Promise};
use sca::{Code, Error};
use std::cell::Cell;
use std::rc::Rc;
use train::{Engine as _, Pass, Progress, State};
use train_burn::ValidatingEngine;
use wasm_bindgen::prelude::*;

/// A training engine. Concurrent calls fail with `invalid-call`. `free()` releases the traces.
#[wasm_bindgen]
pub struct Engine(Rc<Cell<Option<ValidatingEngine>>>);

#[wasm_bindgen]
impl Engine {
    /// Appends whole rows to the training traces.
    pub fn append(&self, bytes: &[u8]) -> Result<(), JsValue> {
        self.call_sync(|engine| engine.append_rows(bytes))
    }

    /// Starts a pass. If the arguments are invalid, the next `advance` rejects.
    pub fn begin(&self, state: &[f32], rows: Vec<u32>, step_sizes: Vec<f32>) -> Result<(), JsValue> {
        self.call_sync(|engine| {
            engine.begin(Pass { state: State::from_flat(state), rows, step_sizes });
            Ok(())
        })
    }

    /// Runs one slice of the pass. Resolves to the completed step count, or to the final state and mean loss.
    #[wasm_bindgen(unchecked_return_type = "Promise<{ steps: number } | { state: Float32Array; loss: number }>")]
    pub fn advance(&self) -> Promise {
        self.call_async(async |engine| {
            Ok(match engine.advance().await? {
                Progress::Working { step_count } => create_object(&[("steps", step_count.into())]),
                Progress::Done { state, loss } => {
                    create_object(&[("state", to_float32_array(&state.to_flat())), ("loss", loss.into())])
                }
            })
        })
    }

    /// Resolves to the log-softmax of each trace in `bytes`, in row-major order.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float32Array>")]
    pub fn predict(&self, weights: Vec<f32>, bytes: Vec<u8>) -> Promise {
        self.call_async(async move |engine| {
            let traces = engine.parse_traces(&bytes)?;
            Ok(to_float32_array(&engine.predict(&weights, &traces).await?))
        })
    }
}

impl Engine {
    pub(crate) fn new(engine: ValidatingEngine) -> Self {
        Self(Rc::new(Cell::new(Some(engine))))
    }

    fn take_engine(&self) -> sca::Result<ValidatingEngine> {
        self.0.take().ok_or_else(|| Error::new(Code::InvalidCall, "The engine is busy: wait for the previous call."))
    }

    fn call_sync(&self, operation: impl FnOnce(&mut ValidatingEngine) -> sca::Result<()>) -> Result<(), JsValue> {
        let mut engine = self.take_engine().map_err(to_js_error)?;
        let result = operation(&mut engine);
        self.0.set(Some(engine));
        result.map_err(to_js_error)
    }

    fn call_async(
        &self,
        operation: impl AsyncFnOnce(&mut ValidatingEngine) -> sca::Result<JsValue> + 'static,
    ) -> Promise {
        let (slot, engine) = (Rc::clone(&self.0), self.take_engine());
        spawn_promise(async move {
            let mut engine = engine?;
            let result = operation(&mut engine).await;
            slot.set(Some(engine));
            result
        })
    }
}

fn to_float32_array(values: &[f32]) -> JsValue {
    Float32Array::from(values).into()
}
