//! The caller's data source, and the queries on it that need no training.

use crate::conversions::{JsResult, to_js, wrap_progress_callback};
use crate::files::to_input_files;
use formats::Requirement;
use js_sys::{Function, Uint8Array};
use run::capture::Capture;
use run::{Plan, Settings, explain, parse};
use sca::Result;
use wasm_bindgen::prelude::*;
use web_sys::File;

#[wasm_bindgen]
extern "C" {
    /// Either files with their mapping, or a simulated device. `mapping` and `device` are JSON.
    pub type Data;
    #[wasm_bindgen(method, getter)]
    fn files(this: &Data) -> Vec<File>;
    #[wasm_bindgen(method, getter)]
    fn mapping(this: &Data) -> String;
    #[wasm_bindgen(method, getter)]
    fn device(this: &Data) -> Option<String>;
}

impl Data {
    /// Opens the capture, which must satisfy `requirement`.
    pub(crate) fn open(&self, settings: &Settings, requirement: Requirement) -> Result<Capture> {
        match self.device() {
            Some(device) => Capture::simulated(parse("simulated", &device)?, settings),
            None => {
                Capture::from_files(&to_input_files(self.files()), &parse("mapping", &self.mapping())?, requirement)
            }
        }
    }

    fn open_with_settings(&self, settings: &str) -> Result<(Capture, Settings)> {
        let settings = parse("", settings)?;
        Ok((self.open(&settings, Requirement::TracesAndKey)?, settings))
    }
}

/// Passes each chunk of the pack, with the progress, to `on_chunk`. Returns the indices of the files that follow the
/// pack. See [`formats::write_pack`].
#[wasm_bindgen]
pub fn pack(files: Vec<File>, on_chunk: &Function) -> JsResult<Option<Vec<usize>>> {
    let mut write_chunk =
        |chunk: &[u8], fraction: f64| drop(on_chunk.call2(&JsValue::NULL, &Uint8Array::from(chunk), &fraction.into()));
    Ok(formats::write_pack(&to_input_files(files), &mut write_chunk)?)
}

/// Describes the arrays in the files of `data`, and how they are mapped.
#[wasm_bindgen]
pub fn inspect(data: &Data, needs_traces: bool, needs_key: bool) -> JsResult<JsValue> {
    let requirement = match (needs_traces, needs_key) {
        (true, true) => Requirement::TracesAndKey,
        (true, false) => Requirement::TracesWithoutKey,
        (false, _) => Requirement::KeyWithoutTraces,
    };
    Ok(to_js(&formats::inspect(&to_input_files(data.files()), &parse("mapping", &data.mapping())?, requirement)?))
}

/// Returns the [`Plan`] for running `settings` on `data`.
#[wasm_bindgen]
pub fn plan(data: &Data, settings: &str) -> JsResult<JsValue> {
    let (capture, settings) = data.open_with_settings(settings)?;
    Ok(to_js(&Plan::new(settings, capture.origin)?))
}

/// Returns a few traces of `data` for plotting.
#[wasm_bindgen]
pub fn preview(data: &Data, settings: &str) -> JsResult<JsValue> {
    let settings = parse("", settings)?;
    Ok(to_js(&explain::preview_traces(&data.open(&settings, Requirement::TracesWithoutKey)?, &settings)?))
}

/// Returns the signal-to-noise ratios of `data`.
#[wasm_bindgen]
pub fn survey(data: &Data, settings: &str, on_progress: &Function) -> JsResult<JsValue> {
    let (capture, settings) = data.open_with_settings(settings)?;
    Ok(to_js(&explain::scan_leakage(&capture, &settings, &mut wrap_progress_callback(on_progress))?))
}
