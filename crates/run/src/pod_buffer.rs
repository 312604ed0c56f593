//! Serialization of large numeric arrays.

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A vector that is serialized as one byte string instead of element by element.
#[derive(Debug, Clone, PartialEq)]
pub struct PodBuffer<T>(pub Vec<T>);

impl<T: Pod> Serialize for PodBuffer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(&self.0))
    }
}

impl<'de, T: Pod> Deserialize<'de> for PodBuffer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(bytemuck::pod_collect_to_vec(bytes)))
    }
}
