//! Serializes `f32` arrays in the NumPy and safetensors formats.

use crate::container::npy::MAGIC;
use safetensors::{Dtype, SafeTensors};
use sca::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

fn encode_little_endian(values: &[f32]) -> impl Iterator<Item = u8> {
    values.iter().flat_map(|value| value.to_le_bytes())
}

/// Returns the bytes of a NumPy `.npy` file with the row-major `values`.
pub fn write_npy(values: &[f32], shape: &[usize]) -> Vec<u8> {
    build_npy_header(shape).into_iter().chain(encode_little_endian(values)).collect()
}

/// Returns the `.npy` header for a row-major, little-endian `f32` array of `shape`.
pub fn build_npy_header(shape: &[usize]) -> Vec<u8> {
    let axes: String = shape.iter().map(|axis| format!("{axis}, ")).collect();
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({axes}), }}");
    // Pad so that the 10-byte preamble, the header and the newline end at a multiple of 64 bytes.
    let header = format!("{header:0$}\n", (header.len() + 11).next_multiple_of(64) - 11);
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat()
}

/// The content of a safetensors file of `f32` tensors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tensors {
    /// The name, shape and values of each tensor.
    pub tensors: Vec<(String, Vec<usize>, Vec<f32>)>,
    /// The key-value pairs of the header's `__metadata__`.
    pub metadata: BTreeMap<String, String>,
}

impl Tensors {
    /// Serializes to safetensors. The `safetensors` crate's writer is not used: its metadata order is nondeterministic.
    pub fn write(&self) -> Vec<u8> {
        let mut header = Map::new();
        if !self.metadata.is_empty() {
            header.insert("__metadata__".into(), json!(self.metadata));
        }
        let mut data = Vec::new();
        for (name, shape, values) in &self.tensors {
            let start = data.len();
            data.extend(encode_little_endian(values));
            header.insert(name.clone(), json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] }));
        }
        let mut header = Value::Object(header).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
    }

    /// Inserts the tensors and metadata of `other`, prepending `prefix` to each name.
    pub fn insert_with_prefix(&mut self, prefix: &str, other: Self) {
        self.tensors
            .extend(other.tensors.into_iter().map(|(name, shape, values)| (format!("{prefix}{name}"), shape, values)));
        self.metadata.extend(other.metadata.into_iter().map(|(name, text)| (format!("{prefix}{name}"), text)));
    }

    /// Returns the tensors and metadata whose names start with `prefix`, with the prefix removed.
    pub fn select_by_prefix(&self, prefix: &str) -> Self {
        let strip_prefix = |name: &String| name.strip_prefix(prefix).map(String::from);
        let tensors = self
            .tensors
            .iter()
            .filter_map(|(name, shape, values)| Some((strip_prefix(name)?, shape.clone(), values.clone())));
        let metadata = self.metadata.iter().filter_map(|(name, text)| Some((strip_prefix(name)?, text.clone())));
        Self { tensors: tensors.collect(), metadata: metadata.collect() }
    }

    /// Whether `head` starts like a safetensors file: a 64-bit header length, then a JSON object.
    pub fn has_signature(head: &[u8]) -> bool {
        matches!(head, [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..])
    }

    /// Parses a safetensors file, skipping tensors that are not `f32`.
    pub fn read(file: &[u8]) -> Result<Self> {
        let to_error = |error| Error::new(Code::DamagedFile, format!("This is not a whole safetensors file: {error}."));
        let (_, header) = SafeTensors::read_metadata(file).map_err(to_error)?;
        let views = SafeTensors::deserialize(file).map_err(to_error)?.tensors();
        let tensors = views.into_iter().filter(|(_, view)| view.dtype() == Dtype::F32).map(|(name, view)| {
            (name, view.shape().to_vec(), view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
        });
        Ok(Self { tensors: tensors.collect(), metadata: header.metadata().clone().into_iter().flatten().collect() })
    }
}
