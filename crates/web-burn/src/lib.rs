//! JavaScript bindings of the burn module: conversions only. Failures are thrown, or reject a
//! promise, as plain `{code, message, setting}` objects.

mod backend;
mod engine;
mod values;

pub use backend::{Backend, open_backend};
pub use engine::Engine;

use std::sync::Once;
use wasm_bindgen::prelude::*;

/// Runs the static constructors once. Otherwise the linker makes every export call them, and CubeCL has thousands.
#[wasm_bindgen(start)]
pub fn start() {
    static CONSTRUCTED: Once = Once::new();
    unsafe extern "C" {
        fn __wasm_call_ctors();
    }
    // SAFETY: the linker defines this function, and it runs once, before anything that needs it.
    CONSTRUCTED.call_once(|| unsafe { __wasm_call_ctors() });
}
