//! Converts values and errors between Rust and JavaScript.

use js_sys::Function;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_wasm_bindgen::Serializer;
use wasm_bindgen::prelude::*;

/// A result whose error is thrown in JavaScript.
pub type JsResult<T> = Result<T, JsFailure>;

/// Lets `?` throw an [`sca::Error`].
pub struct JsFailure(sca::Error);

impl From<sca::Error> for JsFailure {
    fn from(error: sca::Error) -> Self {
        Self(error)
    }
}

impl From<JsFailure> for JsValue {
    fn from(JsFailure(error): JsFailure) -> Self {
        to_js(&error)
    }
}

/// Converts `value` to plain JavaScript objects, with bytes as a `Uint8Array`.
pub fn to_js(value: &impl Serialize) -> JsValue {
    value
        .serialize(&Serializer::json_compatible().serialize_bytes_as_arrays(false))
        .expect("reports hold only strings, numbers and lists")
}

/// Wraps `callback` as a Rust closure that takes the completed fraction.
pub fn wrap_progress_callback(callback: &Function) -> impl FnMut(f32) {
    |fraction| _ = callback.call1(&JsValue::NULL, &fraction.into())
}

/// Returns the `message` property of a thrown JavaScript value.
pub fn get_error_message(thrown: &JsValue) -> String {
    thrown.unchecked_ref::<js_sys::Error>().message().into()
}

/// Converts a thrown JavaScript value. One without a `code` can only come from an engine, and becomes `EngineFailed`.
pub fn from_js_error(thrown: JsValue) -> sca::Error {
    let to_engine_error = |_| sca::Error::new(sca::Code::EngineFailed, get_error_message(&thrown));
    serde_wasm_bindgen::from_value(thrown.clone()).unwrap_or_else(to_engine_error)
}

/// Serialises `value` for another instance of this module.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("tasks and outcomes are plain data")
}

/// Deserialises the output of [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("the same module wrote it")
}
