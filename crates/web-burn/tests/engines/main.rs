//! Engine tests, run in a browser worker. Without a GPU, WebGPU uses the software adapter.

mod bindings;
mod conformance;
mod faults;
mod keras;
mod learning;
mod slicing;
mod spy;
mod support;

wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_dedicated_worker);
