//! A growable vector of numbers, stored in the smallest element type that represents all of them.

use super::{MAX_IN_MEMORY_BYTES, NumberKind, NumberType};
use std::collections::TryReserveError;

/// Values are buffered in batches of this size, so that the element type is selected once per batch.
const BATCH_SIZE: usize = 4_096;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum ElementType {
    #[default]
    U8,
    I8,
    I16,
    U16,
    F32,
    F64,
}

impl ElementType {
    fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    fn write(self, values: &[f64], out: &mut Vec<u8>) {
        fn encode_each<const SIZE: usize>(values: &[f64], out: &mut [u8], encode: impl Fn(f64) -> [u8; SIZE]) {
            for (out, &value) in out.as_chunks_mut().0.iter_mut().zip(values) {
                *out = encode(value);
            }
        }
        let start = out.len();
        out.resize(start + values.len() * self.size(), 0);
        let out = &mut out[start..];
        match self {
            Self::U8 | Self::I8 => encode_each(values, out, |value| [value as i32 as u8]),
            Self::I16 | Self::U16 => encode_each(values, out, |value| (value as i32 as u16).to_le_bytes()),
            Self::F32 => encode_each(values, out, |value| (value as f32).to_le_bytes()),
            Self::F64 => encode_each(values, out, f64::to_le_bytes),
        }
    }

    /// Decodes one element for widening. Only integer types are widened.
    fn read_integer(self, bytes: &[u8]) -> f64 {
        match self {
            Self::U8 => bytes[0].into(),
            Self::I8 => (bytes[0] as i8).into(),
            Self::I16 => i16::from_le_bytes([bytes[0], bytes[1]]).into(),
            _ => u16::from_le_bytes([bytes[0], bytes[1]]).into(),
        }
    }
}

#[derive(Default)]
pub(crate) struct CompactVec {
    /// Emptied once the size exceeds `MAX_IN_MEMORY_BYTES`; values are then only counted.
    stored: Vec<u8>,
    stored_count: usize,
    element_type: ElementType,
    /// Minimum and maximum of the stored integers and 0.
    bounds: (i32, i32),
    batch: Vec<f64>,
}

impl CompactVec {
    #[inline(always)]
    pub fn push(&mut self, value: f64) {
        self.batch.push(value);
        if self.batch.len() == BATCH_SIZE {
            self.flush();
        }
    }

    pub fn len(&self) -> usize {
        self.stored_count + self.batch.len()
    }

    pub fn byte_length(&self) -> u64 {
        self.stored_count as u64 * self.element_size()
    }

    /// The element size in bytes. It increases when a value needs a wider type.
    pub fn element_size(&self) -> u64 {
        self.element_type.size() as u64
    }

    /// Reserves `byte_length` bytes in one allocation, because growth by doubling can use twice the memory.
    pub fn reserve(&mut self, byte_length: usize) -> Result<(), TryReserveError> {
        if byte_length <= self.stored.capacity() {
            return Ok(());
        }
        self.stored.try_reserve_exact(byte_length + byte_length / 32 - self.stored.len())
    }

    /// Reinterprets the decimal digits of each stored value as hex digits. Every value must have at most two digits.
    pub fn reinterpret_as_hex(&mut self) {
        self.flush();
        self.stored.iter_mut().for_each(|byte| *byte = *byte / 10 * 16 + *byte % 10);
        self.bounds.1 = u8::MAX.into();
    }

    pub fn finish(mut self) -> (NumberType, Vec<u8>) {
        self.flush();
        self.stored.shrink_to_fit();
        let kind = match self.element_type {
            ElementType::U8 | ElementType::U16 => NumberKind::Unsigned,
            ElementType::I8 | ElementType::I16 => NumberKind::Signed,
            ElementType::F32 | ElementType::F64 => NumberKind::Float,
        };
        (
            NumberType::new(kind, self.element_type.size() as u64, false)
                .expect("every ElementType is a supported NumberType"),
            self.stored,
        )
    }

    /// Appends `batch` to `stored`, widening the element type if necessary.
    pub fn flush(&mut self) {
        let (old_type, new_type) = (self.element_type, self.select_element_type());
        (self.element_type, self.stored_count) = (new_type, self.len());
        if self.byte_length() > MAX_IN_MEMORY_BYTES {
            self.stored = Vec::new();
        } else {
            if new_type != old_type {
                let widened = Vec::with_capacity(self.stored_count * new_type.size());
                for chunk in std::mem::replace(&mut self.stored, widened).chunks(BATCH_SIZE) {
                    let values: Vec<f64> =
                        chunk.chunks(old_type.size()).map(|bytes| old_type.read_integer(bytes)).collect();
                    new_type.write(&values, &mut self.stored);
                }
            }
            new_type.write(&self.batch, &mut self.stored);
        }
        self.batch.clear();
    }

    fn select_element_type(&mut self) -> ElementType {
        if matches!(self.element_type, ElementType::F32 | ElementType::F64) {
            return self.element_type;
        }
        let mut are_integers = true;
        for &value in &self.batch {
            let integer = value as i32;
            are_integers &= f64::from(integer) == value;
            self.bounds = (self.bounds.0.min(integer), self.bounds.1.max(integer));
        }
        match self.bounds {
            (0, ..=255) if are_integers => ElementType::U8,
            (-128.., ..=127) if are_integers => ElementType::I8,
            (-32_768.., ..=32_767) if are_integers => ElementType::I16,
            (0, ..=65_535) if are_integers => ElementType::U16,
            _ if self.has_large_dc_offset() => ElementType::F64,
            _ => ElementType::F32,
        }
    }

    /// Whether most values in `batch` are so close to a common offset that `f32` would lose their variation.
    fn has_large_dc_offset(&self) -> bool {
        [1, 2, 3].into_iter().any(|quartile| {
            let dc_offset = self.batch[self.batch.len() * quartile / 4];
            let is_near = |value: &&f64| (**value - dc_offset).abs() * 2_048.0 < dc_offset.abs();
            let near_values = self.batch.iter().filter(is_near);
            2 * near_values.clone().count() > self.batch.len() && near_values.clone().any(|&value| value != dc_offset)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::Array;
    use rand::{RngExt, SeedableRng};
    use sca::random::SeededRng;

    #[test]
    fn selects_smallest_element_type_in_any_order() {
        let mut rng = SeededRng::seed_from_u64(9);
        let test_values = [0.0, 127.0, 255.0, -128.0, -129.0, 32_768.0, 65_536.0, 0.5, f64::INFINITY];
        for _ in 0..300 {
            let values: Vec<f64> = (0..4).map(|_| test_values[rng.random_range(0..test_values.len())]).collect();
            let mut compact = CompactVec::default();
            for &value in &values {
                compact.push(value);
                compact.flush();
            }
            let (number_type, bytes) = compact.finish();
            let actual = Array::from_memory("a".into(), vec![4], number_type, false, bytes)
                .matrix
                .unwrap()
                .read_floats(0..4, 0..1);
            assert!(actual.unwrap().into_iter().map(f64::from).eq(values.iter().copied()), "{values:?}");

            let all_in_range =
                |low: f64, high: f64| values.iter().all(|value| value.fract() == 0.0 && (low..high).contains(value));
            let size = match () {
                () if all_in_range(0.0, 256.0) || all_in_range(-128.0, 128.0) => 1,
                () if all_in_range(0.0, 65_536.0) || all_in_range(-32_768.0, 32_768.0) => 2,
                () => 4,
            };
            assert_eq!(number_type.size, size, "{values:?}");
        }
    }
}
