//! Reads a blob into the module's memory, and frees the intermediate buffer.

use js_sys::{Array, ArrayBuffer, Object, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, FileReaderSync};

#[wasm_bindgen]
extern "C" {
    type EncodedAudioChunk;
    #[wasm_bindgen(constructor, catch)]
    fn new(init: &Object) -> Result<EncodedAudioChunk, JsValue>;
}

/// Copies `blob` into `out`. Returns false, with `out` unchanged, if their lengths differ.
pub fn read_into(blob: &Blob, out: &mut [u8]) -> Result<bool, JsValue> {
    let buffer = FileReaderSync::new()?.read_as_array_buffer(blob)?;
    let has_equal_length = buffer.byte_length() as usize == out.len();
    if has_equal_length {
        Uint8Array::new(&buffer).copy_to(out);
    }
    free_buffer(&buffer);
    Ok(has_equal_length)
}

/// Frees `buffer` immediately.
///
/// Chromium retains a buffer that has passed through a Web API until a full garbage collection, which a busy thread
/// defers for hundreds of megabytes. An `EncodedAudioChunk` frees, immediately and without a copy, any transferred
/// buffer that is not its data. In a browser without that class, the garbage collector frees the buffer.
#[wasm_bindgen(js_name = discard)]
pub fn free_buffer(buffer: &ArrayBuffer) {
    let init = Object::new();
    let fields: [(&str, JsValue); 4] = [
        ("type", "key".into()),
        ("timestamp", 0.into()),
        ("data", ArrayBuffer::new(1).into()),
        ("transfer", Array::of1(buffer).into()),
    ];
    for (name, value) in fields {
        _ = Reflect::set(&init, &name.into(), &value);
    }
    _ = EncodedAudioChunk::new(&init);
}
