//! Conversion of values, errors and futures between Rust and JavaScript.

use js_sys::{Function, Object, Promise, Reflect};
use sca::{Code, Error, Result};
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::sync::Once;
use wasm_bindgen::prelude::*;

thread_local! {
    /// The `reject` callbacks of all pending promises.
    static PENDING_REJECTS: RefCell<Vec<Function>> = const { RefCell::new(Vec::new()) };
}

/// Deserializes `value`. `name` identifies the argument in the error message.
pub fn parse_value<T: DeserializeOwned>(name: &str, value: JsValue) -> Result<T> {
    serde_wasm_bindgen::from_value(value).map_err(|cause| Error::new(Code::InvalidCall, format!("Bad {name}: {cause}")))
}

/// Creates a plain JavaScript object with `fields`.
pub fn create_object(fields: &[(&str, JsValue)]) -> JsValue {
    let object = Object::new();
    for (name, value) in fields {
        Reflect::set(&object, &(*name).into(), value).expect("setting a property of a plain object cannot fail");
    }
    object.into()
}

/// Converts `error` to a plain `{code, message, setting}` object.
pub fn to_js_error(error: Error) -> JsValue {
    serde_wasm_bindgen::to_value(&error).expect("`Error` is serializable")
}

/// Spawns `future` and returns its promise. A panic rejects the promise, which would otherwise never settle.
pub fn spawn_promise(future: impl Future<Output = Result<JsValue>> + 'static) -> Promise {
    static HOOK_INSTALLED: Once = Once::new();
    HOOK_INSTALLED.call_once(install_panic_hook);

    let mut callbacks = None;
    let promise = Promise::new(&mut |resolve, reject| callbacks = Some((resolve, reject)));
    let (resolve, reject) = callbacks.expect("a promise calls its executor synchronously");
    PENDING_REJECTS.with_borrow_mut(|pending_rejects| pending_rejects.push(reject.clone()));
    wasm_bindgen_futures::spawn_local(async move {
        let result = future.await;
        PENDING_REJECTS.with_borrow_mut(|pending_rejects| pending_rejects.retain(|other| *other != reject));
        _ = match result {
            Ok(value) => resolve.call1(&JsValue::NULL, &value),
            Err(error) => reject.call1(&JsValue::NULL, &to_js_error(error)),
        };
    });
    promise
}

fn install_panic_hook() {
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = format!("The burn engine crashed ({panic}). Train again, or choose another engine.");
        let error = to_js_error(Error::new(Code::EngineCrashed, message));
        for reject in PENDING_REJECTS.take() {
            _ = reject.call1(&JsValue::NULL, &error);
        }
        previous_hook(panic);
    }));
}
