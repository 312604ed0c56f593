//! Buffers values that cannot be read directly from the file. MATLAB saves even bytes as doubles, so the buffer uses
//! the smallest sufficient element type.

use super::stream::{BUFFER_SIZE, Stream};
use crate::array::{Array, CompactVec, MAX_IN_MEMORY_BYTES, NumberKind, NumberType};
use sca::{Code, Error, Result};

/// Memory for `declared_count` is preallocated only if it is at most this multiple of the data read so far.
const MAX_PREALLOCATION_FACTOR: u64 = 64;

pub(super) struct NumberBuffer {
    id: String,
    /// The element count in the file's header.
    declared_count: u64,
    /// Bytes deducted from the memory budget: `declared_count` times the current element size.
    reserved_bytes: u64,
    numbers: CompactVec,
}

impl NumberBuffer {
    pub fn new(id: String, declared_count: u64) -> Self {
        Self { id, declared_count, reserved_bytes: 0, numbers: CompactVec::default() }
    }

    /// Appends the next `count` values of `stream`, deducting the size of the full array from `memory_budget`.
    pub fn read(
        &mut self,
        stream: &mut Stream,
        number_type: NumberType,
        count: u64,
        memory_budget: &mut u64,
    ) -> Result<()> {
        let (mut remaining_bytes, mut chunk) = (count * number_type.size as u64, Vec::new());
        while remaining_bytes > 0 {
            self.reserve_memory(memory_budget)?;
            chunk.resize(remaining_bytes.min(BUFFER_SIZE) as usize, 0);
            stream.read(&mut chunk)?;
            remaining_bytes -= chunk.len() as u64;
            if stream.big_endian {
                chunk.chunks_exact_mut(number_type.size).for_each(<[u8]>::reverse);
            }
            decode(number_type, &chunk).into_iter().for_each(|value| self.numbers.push(value));
        }
        self.reserve_memory(memory_budget)
    }

    pub fn into_array(self, shape: Vec<u64>, column_major: bool) -> Array {
        let (number_type, bytes) = self.numbers.finish();
        Array::from_memory(self.id, shape, number_type, column_major, bytes)
    }

    fn reserve_memory(&mut self, memory_budget: &mut u64) -> Result<()> {
        let required_bytes = self.declared_count.saturating_mul(self.numbers.element_size());
        *memory_budget = (*memory_budget + self.reserved_bytes)
            .checked_sub(required_bytes)
            .ok_or_else(|| self.make_too_large_error())?;
        self.reserved_bytes = required_bytes;
        let is_count_plausible = required_bytes <= MAX_PREALLOCATION_FACTOR * self.numbers.byte_length();
        self.numbers
            .reserve(if is_count_plausible { required_bytes as usize } else { 0 })
            .map_err(|_| self.make_too_large_error())
    }

    fn make_too_large_error(&self) -> Error {
        let message = format!(
            "{} is too large to unpack in memory, where the limit is {} GiB. Save it as one matrix with -v7.3 or \
             -v6, which are read by slices.",
            self.id,
            MAX_IN_MEMORY_BYTES >> 30
        );
        Error::new(Code::TooLarge, message)
    }
}

fn decode(number_type: NumberType, bytes: &[u8]) -> Vec<f64> {
    fn decode_each<const SIZE: usize>(bytes: &[u8], convert: impl Fn([u8; SIZE]) -> f64) -> Vec<f64> {
        bytes.as_chunks().0.iter().map(|&bytes| convert(bytes)).collect()
    }
    match (number_type.kind, number_type.size) {
        (NumberKind::Signed, 1) => decode_each(bytes, |bytes| i8::from_le_bytes(bytes).into()),
        (NumberKind::Signed, 2) => decode_each(bytes, |bytes| i16::from_le_bytes(bytes).into()),
        (NumberKind::Signed, 4) => decode_each(bytes, |bytes| i32::from_le_bytes(bytes).into()),
        (NumberKind::Signed, _) => decode_each(bytes, |bytes| i64::from_le_bytes(bytes) as f64),
        (NumberKind::Unsigned, 1) => decode_each(bytes, |bytes| u8::from_le_bytes(bytes).into()),
        (NumberKind::Unsigned, 2) => decode_each(bytes, |bytes| u16::from_le_bytes(bytes).into()),
        (NumberKind::Unsigned, 4) => decode_each(bytes, |bytes| u32::from_le_bytes(bytes).into()),
        (NumberKind::Unsigned, _) => decode_each(bytes, |bytes| u64::from_le_bytes(bytes) as f64),
        (NumberKind::Float, 4) => decode_each(bytes, |bytes| f32::from_le_bytes(bytes).into()),
        (NumberKind::Float, _) => decode_each(bytes, f64::from_le_bytes),
    }
}
