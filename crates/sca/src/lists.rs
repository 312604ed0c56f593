//! Serializers for numeric lists, which JavaScript receives as typed arrays. Annotate a field with
//! `#[serde(serialize_with = "sca::lists::serialize_floats")]` or `serialize_counts`.

use serde::{Serialize, Serializer};

macro_rules! define_serializer {
    ($name:ident, $number:ty, $array:ident) => {
        /// Serializes `values` as a typed array for JavaScript, and as a sequence otherwise.
        pub fn $name<S: Serializer>(values: &[$number], serializer: S) -> Result<S::Ok, S::Error> {
            // With this feature, the only human-readable serializer that receives these lists is JavaScript's.
            #[cfg(feature = "typed-arrays")]
            if serializer.is_human_readable() {
                return serde_wasm_bindgen::preserve::serialize(&js_sys::$array::from(values), serializer);
            }
            values.serialize(serializer)
        }
    };
}

define_serializer!(serialize_floats, f32, Float32Array);
define_serializer!(serialize_counts, u32, Uint32Array);
