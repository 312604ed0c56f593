//! Reads version 4 files, which PicoScope writes. Each matrix has five 32-bit header fields, a name and the values.

use super::stream::{Reader, Stream};
use super::{MAX_NAME_LENGTH, UnsupportedClass, Variables};
use crate::array::{NumberKind, NumberType};
use crate::container::make_corruption_error;
use sca::Result;

const FIXED_HEADER_LENGTH: usize = 20;
/// Indexed by the tens digit of the type code.
const PRECISIONS: [(NumberKind, u64); 6] = [
    (NumberKind::Float, 8),
    (NumberKind::Float, 4),
    (NumberKind::Signed, 4),
    (NumberKind::Signed, 2),
    (NumberKind::Unsigned, 2),
    (NumberKind::Unsigned, 1),
];
// Values of the ones digit of the type code.
const TEXT: u32 = 1;
const SPARSE: u32 = 2;

struct Header {
    name: Vec<u8>,
    shape: Vec<u64>,
    number_type: NumberType,
    big_endian: bool,
    class: u32,
    is_complex: bool,
    /// File offsets of the start and end of the values.
    start: u64,
    end: u64,
}

impl Header {
    /// Parses `bytes`, which start at file offset `offset`. Returns `None` if any field is invalid.
    fn parse(bytes: &[u8], offset: u64) -> Option<Self> {
        let (fixed_header, rest) = bytes.split_at_checked(FIXED_HEADER_LENGTH)?;
        // The thousands digit of the type code is 1 in big-endian files.
        let big_endian = fixed_header[2] != 0;
        let from_bytes = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [type_code, row_count, column_count, imaginary, name_length] =
            std::array::from_fn(|index| from_bytes(fixed_header.as_chunks().0[index]));
        let type_code = type_code.checked_sub(if big_endian { 1_000 } else { 0 })?;
        let (&(kind, size), class) = (PRECISIONS.get(type_code as usize / 10)?, type_code % 10);
        let name = rest.get(..name_length as usize)?.strip_suffix(&[0])?;
        let is_valid_name = name.first()?.is_ascii_alphabetic() && !name.iter().any(u8::is_ascii_control);
        if !is_valid_name || class > SPARSE || imaginary > 1 || row_count.max(column_count) > i32::MAX as u32 {
            return None;
        }
        let start = offset + FIXED_HEADER_LENGTH as u64 + u64::from(name_length);
        let length = (u64::from(row_count) * u64::from(column_count)).checked_mul(size << imaginary)?;
        Some(Self {
            name: name.to_vec(),
            shape: vec![row_count.into(), column_count.into()],
            number_type: NumberType::new(kind, size, big_endian)?,
            big_endian,
            class,
            is_complex: imaginary == 1,
            start,
            end: start.checked_add(length)?,
        })
    }
}

/// Returns `false` if the file is not in version 4 format.
pub(super) fn read(variables: &mut Variables, head: &[u8]) -> Result<bool> {
    let file = variables.file;
    let (reader, length) = (Reader::new(file, head), file.bytes.length());
    let read_header_at = |offset: u64| -> Result<Option<Header>> {
        let mut bytes =
            vec![0; length.saturating_sub(offset).min(FIXED_HEADER_LENGTH as u64 + MAX_NAME_LENGTH) as usize];
        reader.read_at(offset.min(length), &mut bytes)?;
        Ok(Header::parse(&bytes, offset))
    };
    let Some(mut header) = read_header_at(0)? else { return Ok(false) };
    // The format has no signature, and small 32-bit samples can parse as a header with a short name.
    if header.name.len() < 4 && header.end != length && read_header_at(header.end)?.is_none() {
        return Ok(false);
    }
    loop {
        let mut stream = Stream::new(&reader, header.start..header.end, header.big_endian)?;
        let (id, shape) = (variables.make_id(&file.name, &header.name)?, header.shape);
        match header.class {
            SPARSE => variables.add_unsupported(id, shape, UnsupportedClass::Sparse),
            _ if header.is_complex => variables.add_unsupported(id, shape, UnsupportedClass::Complex),
            class => variables.add_values(&mut stream, id, shape, header.number_type, class == TEXT)?,
        }
        if header.end == length {
            return Ok(true);
        }
        file.ensure_min_length(header.end + FIXED_HEADER_LENGTH as u64)?;
        header = read_header_at(header.end)?
            .ok_or_else(|| make_corruption_error(&file.name, "a variable's header cannot be read"))?;
    }
}
