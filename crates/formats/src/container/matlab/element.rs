//! Parses version 5 data elements. Each has a type and a length, and is aligned to 8 bytes.

use super::MAX_NAME_LENGTH;
use super::stream::Stream;
use crate::array::{NumberKind, NumberType};
use sca::Result;

const MATRIX: u32 = 14;
const UTF8: u32 = 16;
const MAX_AXES: u64 = 32;
const COMPLEX_FLAG: u32 = 0x800;
const MALFORMED: &str = "a variable's header cannot be read";

pub(super) struct Tag {
    type_code: u32,
    pub length: u64,
}

impl Tag {
    pub fn read(stream: &mut Stream) -> Result<Self> {
        stream.skip(stream.position.next_multiple_of(8) - stream.position)?;
        let first_word = stream.read_u32()?;
        // An element of up to 4 bytes packs its length and type into one 32-bit word.
        let (type_code, length) = if first_word >> 16 == 0 {
            (first_word, stream.read_u32()?)
        } else {
            (first_word & 0xffff, first_word >> 16)
        };
        Ok(Self { type_code, length: length.into() })
    }

    /// Returns the storage type if the element has exactly `count` values. It may be narrower than the matrix class.
    pub fn get_number_type(&self, count: u64, big_endian: bool) -> Option<NumberType> {
        let (kind, size) = match self.type_code {
            1 => (NumberKind::Signed, 1),
            2 | UTF8 => (NumberKind::Unsigned, 1),
            3 => (NumberKind::Signed, 2),
            4 | 17 => (NumberKind::Unsigned, 2),
            5 => (NumberKind::Signed, 4),
            6 | 18 => (NumberKind::Unsigned, 4),
            7 => (NumberKind::Float, 4),
            9 => (NumberKind::Float, 8),
            12 => (NumberKind::Signed, 8),
            13 => (NumberKind::Unsigned, 8),
            _ => return None,
        };
        NumberType::new(kind, size, big_endian).filter(|_| count.checked_mul(size) == Some(self.length))
    }
}

/// Reads the content of the next element, which must not exceed `max_length` bytes.
pub(super) fn read_bytes(stream: &mut Stream, max_length: u64) -> Result<Vec<u8>> {
    let tag = Tag::read(stream)?;
    stream.ensure(tag.length <= max_length, MALFORMED)?;
    let mut bytes = vec![0; tag.length as usize];
    stream.read(&mut bytes)?;
    Ok(bytes)
}

/// Reads the next element as 1 to `max_count` 32-bit values.
pub(super) fn read_u32_values(stream: &mut Stream, max_count: u64) -> Result<Vec<u32>> {
    let tag = Tag::read(stream)?;
    stream.ensure(tag.length % 4 == 0 && (1..=max_count).contains(&(tag.length / 4)), MALFORMED)?;
    (0..tag.length / 4).map(|_| stream.read_u32()).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Numbers,
    Text,
    Cells,
    Struct,
    Complex,
    Sparse,
    Object,
    /// An unassigned cell or field, which has no header.
    Unset,
}

/// The header of a variable, cell or struct field.
pub(super) struct Header {
    pub class: Class,
    pub shape: Vec<u64>,
    pub name: Vec<u8>,
    /// Stream position of the end of the content.
    end: u64,
}

impl Header {
    pub fn read(stream: &mut Stream) -> Result<Self> {
        let tag = Tag::read(stream)?;
        stream.ensure(tag.type_code == MATRIX, MALFORMED)?;
        let end = stream.position + tag.length;
        if tag.length == 0 {
            return Ok(Self { class: Class::Unset, shape: vec![0, 0], name: Vec::new(), end });
        }
        let flags = read_u32_values(stream, 2)?[0];
        let class = match flags & 0xff {
            1 => Class::Cells,
            2 => Class::Struct,
            3 | 16..=18 => Class::Object,
            4 => Class::Text,
            5 => Class::Sparse,
            6..=15 if flags & COMPLEX_FLAG != 0 => Class::Complex,
            6..=15 => Class::Numbers,
            _ => return Err(stream.make_corruption_error(MALFORMED)),
        };
        // Tables, strings and other newer MATLAB objects have no shape element.
        let axes = if flags & 0xff == 17 { Vec::new() } else { read_u32_values(stream, MAX_AXES)? };
        let shape = axes.into_iter().map(u64::from).collect();
        Ok(Self { class, shape, name: read_bytes(stream, MAX_NAME_LENGTH)?, end })
    }

    pub fn element_count(&self) -> u64 {
        self.shape.iter().fold(1, |count, &axis| count.saturating_mul(axis))
    }

    /// Reads the tag that precedes numeric or text values. Returns `None` for text in a variable-width encoding.
    pub fn read_value_type(&self, stream: &mut Stream) -> Result<Option<NumberType>> {
        let number_type = Tag::read(stream)?.get_number_type(self.element_count(), stream.big_endian);
        stream
            .ensure(number_type.is_some() || self.class == Class::Text, "a variable's values do not fit its shape")?;
        Ok(number_type)
    }

    /// Skips the remaining content.
    pub fn skip(&self, stream: &mut Stream) -> Result<()> {
        stream.ensure(stream.position <= self.end, MALFORMED)?;
        stream.skip(self.end - stream.position)
    }
}
