//! The `openBackend` function and the `Backend` class.

use crate::Engine;
use crate::values::{create_object, parse_value, spawn_promise, to_js_error};
use js_sys::Promise;
use sca::{Code, Error};
use wasm_bindgen::prelude::*;

/// A compute device on which engines are created.
#[wasm_bindgen]
pub struct Backend(train_burn::Backend);

/// Opens the backend named `kind`.
#[wasm_bindgen(js_name = openBackend, unchecked_return_type = "Promise<Backend>")]
pub fn open_backend(#[wasm_bindgen(unchecked_param_type = "\"webgpu\" | \"flex\"")] kind: String) -> Promise {
    spawn_promise(async move {
        let backend = match kind.as_str() {
            "webgpu" => train_burn::Backend::webgpu().await?,
            "flex" => train_burn::Backend::flex(),
            _ => {
                return Err(Error::new(Code::InvalidCall, format!("There is no device {kind:?}: use webgpu or flex.")));
            }
        };
        Ok(Backend(backend).into())
    })
}

#[wasm_bindgen]
impl Backend {
    /// Compiles the shaders for these settings and compares a few training steps with the CPU's. If `is_timed`, also
    /// measures the step time of both.
    #[wasm_bindgen(
        unchecked_return_type = "Promise<{ deviceStepMs: number; deviceWaitMs: number; cpuStepMs: number } | null>"
    )]
    pub fn check(
        &self,
        network: JsValue,
        optimizer: JsValue,
        batch_size: usize,
        kernels: JsValue,
        sample_type: JsValue,
        is_timed: bool,
    ) -> Promise {
        let backend = self.0.clone();
        spawn_promise(async move {
            let (network, optimizer) = (parse_value("network", network)?, parse_value("optimizer", optimizer)?);
            let (kernels, sample_type) = (parse_value("kernels", kernels)?, parse_value("sample type", sample_type)?);
            let verified = backend.verify(network, optimizer, batch_size, kernels, sample_type).await?;
            if !is_timed {
                return Ok(JsValue::NULL);
            }
            let [device_timing, cpu_timing] = verified.measure_timings().await?;
            Ok(create_object(&[
                ("deviceStepMs", device_timing.step_ms.into()),
                ("deviceWaitMs", device_timing.latency_ms.into()),
                ("cpuStepMs", cpu_timing.step_ms.into()),
            ]))
        })
    }

    /// Creates an engine from `job`, a serialized `EngineConfig`. The caller must then `append` one trace per label.
    pub fn engine(&self, job: JsValue, sample_type: JsValue, labels: Vec<u8>) -> Result<Engine, JsValue> {
        let build_engine =
            || self.0.create_engine(parse_value("job", job)?, parse_value("sample type", sample_type)?, labels);
        build_engine().map(Engine::new).map_err(to_js_error)
    }
}
