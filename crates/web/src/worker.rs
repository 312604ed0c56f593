//! The driver's worker, with the browser as its host.

use crate::conversions::{JsResult, decode, encode, from_js_error, to_js, wrap_progress_callback};
use crate::data::Data;
use crate::files::to_input_files;
use crate::remote::RemoteEngine;
use async_trait::async_trait;
use formats::{Predictions, Requirement};
use js_sys::{Function, Promise};
use run::Settings;
use run::capture::Capture;
use run::engine_test::test_engine;
use run::engines::{EngineName, GpuCheck, Probe};
use run::scheduler::Host;
use sca::{Result, Traces};
use std::pin::Pin;
use train::{Engine, EngineConfig};
use wasm_bindgen::prelude::*;
use web_sys::File;

#[wasm_bindgen]
extern "C" {
    /// The burn module, which the main thread starts in another worker.
    pub type Burn;
    /// Resolves to a [`Probe`] as JSON.
    #[wasm_bindgen(method)]
    fn probe(this: &Burn, check: JsValue) -> Promise;
    #[wasm_bindgen(method, catch)]
    async fn connect(this: &Burn, engine: JsValue) -> std::result::Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    fn release(this: &Burn, engine: JsValue);
    #[wasm_bindgen(method, js_name = takeMessages)]
    async fn take_messages(this: &Burn);

    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

struct BrowserHost {
    data: Data,
    predictions: Vec<File>,
    burn: Burn,
}

#[async_trait(?Send)]
impl Host for BrowserHost {
    fn open_capture(&self, settings: &Settings, requirement: Requirement) -> Result<Capture> {
        self.data.open(settings, requirement)
    }

    fn now_ms(&self) -> f64 {
        now()
    }

    async fn poll_messages(&self) {
        self.burn.take_messages().await;
    }

    fn open_predictions(&self) -> Result<Predictions> {
        Predictions::open(&to_input_files(self.predictions.clone()))
    }

    fn probe_gpu(&self, check: GpuCheck) -> Pin<Box<dyn Future<Output = Probe>>> {
        let promise = self.burn.probe(to_js(&check));
        Box::pin(async move {
            let probe = promise
                .await
                .map_err(from_js_error)
                .and_then(|json| run::parse("", &json.as_string().unwrap_or_default()));
            probe.unwrap_or_else(|error| Probe::Failed { error })
        })
    }

    async fn create_burn_engine(
        &self,
        name: EngineName,
        config: &EngineConfig,
        traces: &Traces,
        labels: &[u8],
    ) -> Result<Box<dyn Engine>> {
        let engine: RemoteEngine = self.burn.connect(to_js(&name)).await.map_err(from_js_error)?.unchecked_into();
        engine.load(config, traces, labels).await?;
        Ok(Box::new(engine))
    }

    fn free_burn(&self, name: EngineName) {
        self.burn.release(to_js(&name));
    }
}

/// Runs the driver's tasks, one at a time.
#[wasm_bindgen]
pub struct TaskRunner(run::scheduler::Worker<BrowserHost>);

#[wasm_bindgen]
impl TaskRunner {
    /// Creates a runner for `data`, with any files of external `predictions`.
    #[wasm_bindgen(constructor)]
    pub fn new(data: Data, predictions: Vec<File>, burn: Burn) -> Self {
        Self(run::scheduler::Worker::new(BrowserHost { data, predictions, burn }))
    }

    /// Runs a serialised task, and returns its serialised outcome.
    pub async fn run(&mut self, task: Vec<u8>, on_progress: Function) -> JsResult<Vec<u8>> {
        Ok(encode(&self.0.run(decode(&task), &mut wrap_progress_callback(&on_progress)).await?))
    }

    /// Checks and times an engine. `name` and `kernels` are JSON.
    #[wasm_bindgen(js_name = testEngine)]
    pub async fn test_engine(&self, name: String, kernels: String) -> JsResult<JsValue> {
        Ok(to_js(&test_engine(self.0.host(), run::parse("engine", &name)?, run::parse("kernels", &kernels)?).await?))
    }
}
