//! Reads Riscure `.trs` files: a tag-length-value header, then a title, data and samples for each trace.

use super::{ensure_field_limit, make_corruption_error};
use crate::array::{Array, Member, NumberKind, NumberType, Storage, StridedStorage, Table, compute_byte_length};
use crate::bytes::InputFile;
use sca::{Result, format_thousands};
use std::{ops::Range, rc::Rc};

const TRACE_COUNT: u8 = 0x41;
const SAMPLE_COUNT: u8 = 0x42;
const SAMPLE_CODING: u8 = 0x43;
const DATA_LENGTH: u8 = 0x44;
const TITLE_LENGTH: u8 = 0x45;
const END_OF_HEADER: u8 = 0x5f;
const SET_PARAMETERS: u8 = 0x76;
const TRACE_PARAMETERS: u8 = 0x77;
/// Version 1 fields within each trace's data: the name, the offset tag and the length tag.
const DATA_FIELD_TAGS: [(&str, u8, u8); 3] = [("input", 0x6b, 0x6e), ("output", 0x6c, 0x6f), ("key", 0x6d, 0x70)];

/// Bounds header parsing; there are only 256 distinct tags.
const MAX_TAGS: usize = 1_024;
const MAX_PARAMETERS_LENGTH: u64 = 16 << 20;

struct Header {
    file: InputFile,
    /// The byte range of each tag's value. Empty tags are omitted.
    tags: Vec<(u8, Range<u64>)>,
    end: u64,
}

impl Header {
    /// The format has no signature, so a file is identified by its mandatory tags. Returns `None` without them.
    fn read(file: &InputFile) -> Result<Option<Self>> {
        let file = file.with_cache();
        let mut header = Self { file, tags: Vec::new(), end: 0 };
        for _ in 0..MAX_TAGS {
            let Some((tag, value)) = parse_tag(&header.file.read_up_to(header.end, 10)?, header.end) else {
                header.end = header.end.saturating_add(2);
                break;
            };
            header.end = value.end;
            if header.end > header.file.bytes.length() {
                break;
            } else if tag == END_OF_HEADER {
                return Ok(header.is_trs().then_some(header));
            } else if !value.is_empty() {
                header.tags.push((tag, value));
            }
        }
        if !header.is_trs() {
            return Ok(None);
        }
        header.file.ensure_min_length(header.end)?;
        Err(make_corruption_error(&header.file.name, "its header has no end"))
    }

    fn is_trs(&self) -> bool {
        [TRACE_COUNT, SAMPLE_COUNT]
            .iter()
            .all(|&tag| self.find_value(tag).is_some_and(|range| range.end - range.start <= 8))
    }

    fn find_value(&self, tag: u8) -> Option<&Range<u64>> {
        self.tags.iter().rfind(|(other_tag, _)| *other_tag == tag).map(|(_, value)| value)
    }

    fn read_bytes(&self, tag: u8, limit: u64) -> Result<Vec<u8>> {
        let Some(value) = self.find_value(tag) else { return Ok(Vec::new()) };
        self.file.read_up_to(value.start, (value.end - value.start).min(limit) as usize)
    }

    /// Returns 0 if `tag` is missing.
    fn read_integer(&self, tag: u8) -> Result<u64> {
        Ok(decode_little_endian(&self.read_bytes(tag, 8)?))
    }

    fn make_parameters_error(&self) -> sca::Error {
        make_corruption_error(&self.file.name, "its list of parameters cannot be read")
    }

    /// Returns the fields within each trace's `length` data bytes.
    fn read_data_members(&self, length: u64) -> Result<Vec<Member>> {
        let byte_member = |name: &str, offset, length| Member {
            path: format!("/{name}"),
            offset,
            shape: vec![length],
            number_type: Ok(NumberType::BYTE),
        };
        let mut members = parse_parameters(&self.read_bytes(TRACE_PARAMETERS, MAX_PARAMETERS_LENGTH)?, false)
            .ok_or_else(|| self.make_parameters_error())?;
        for (name, offset, length) in DATA_FIELD_TAGS {
            let is_declared = members.iter().any(|member| member.path[1..].eq_ignore_ascii_case(name));
            if !is_declared && self.read_integer(length)? > 0 {
                members.push(byte_member(name, self.read_integer(offset)?, self.read_integer(length)?));
            }
        }
        if length > 0 && members.iter().all(|member| member.shape != [length]) {
            members.push(byte_member("data", 0, length));
        }
        Ok(members)
    }

    /// Returns the parameters that apply to the entire trace set, such as its key.
    fn read_set_arrays(&self) -> Result<Vec<Array>> {
        let Some(value) = self.find_value(SET_PARAMETERS) else { return Ok(Vec::new()) };
        let bytes = self.read_bytes(SET_PARAMETERS, MAX_PARAMETERS_LENGTH)?;
        let members = parse_parameters(&bytes, true).ok_or_else(|| self.make_parameters_error())?;
        let table = make_table(format!("{}/header", self.file.name), Vec::new(), bytes.len() as u64, members);
        Ok(table.to_arrays(&self.file, table.open_contiguous(&self.file, value.start)))
    }
}

/// Lengths above 127 use the long form: a byte with the top bit set and the size of the length, then the length.
fn parse_tag(bytes: &[u8], position: u64) -> Option<(u8, Range<u64>)> {
    let [tag, first, rest @ ..] = bytes else { return None };
    let length_size = first.checked_sub(0x80).map(usize::from);
    let length = length_size.map_or(Some(u64::from(*first)), |count| rest.get(..count).map(decode_little_endian))?;
    let start = position + 2 + length_size.unwrap_or(0) as u64;
    Some((*tag, start..start.saturating_add(length)))
}

fn decode_little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Bits 0 to 3 of `code` are the size in bytes, and bit 4 is set for floats.
fn parse_number_type(code: u64) -> Option<NumberType> {
    NumberType::new(if code & 0x10 == 0 { NumberKind::Signed } else { NumberKind::Float }, code & !0x10, false)
}

/// Parses version 2 parameters: a name, a type and a count, then the value if `with_values`, or else its data offset.
fn parse_parameters(bytes: &[u8], with_values: bool) -> Option<Vec<Member>> {
    let mut rest = bytes;
    let take_integer = |rest: &mut &[u8], count: usize| rest.split_off(..count).map(decode_little_endian);
    let mut members = Vec::new();
    for _ in 0..take_integer(&mut rest, 2).unwrap_or(0) {
        let name_length = take_integer(&mut rest, 2)? as usize;
        let path = format!("/{}", String::from_utf8_lossy(rest.split_off(..name_length)?));
        let (code, count) = (take_integer(&mut rest, 1)?, take_integer(&mut rest, 2)?);
        let number_type = match code {
            0x01 | 0x31 => Ok(NumberType::BYTE),
            0x20 => Err("text".to_string()),
            _ => Ok(parse_number_type(code)?),
        };
        let offset = if with_values { (bytes.len() - rest.len()) as u64 } else { take_integer(&mut rest, 2)? };
        if with_values {
            rest.split_off(..count as usize * number_type.as_ref().map_or(1, |number_type| number_type.size))?;
        }
        members.push(Member { path, offset, shape: vec![count], number_type });
    }
    Some(members)
}

fn make_table(id: String, shape: Vec<u64>, element_size: u64, members: Vec<Member>) -> Table {
    Table { id, shape, element_size, members, column_major: false }
}

/// Returns `None` if `file` is not a Riscure trace set.
pub(super) fn list_arrays(file: &InputFile) -> Result<Option<Vec<Array>>> {
    let Some(header) = Header::read(file)? else { return Ok(None) };
    let (row_count, sample_count) = (header.read_integer(TRACE_COUNT)?, header.read_integer(SAMPLE_COUNT)?);
    let (title_length, data_length) = (header.read_integer(TITLE_LENGTH)?, header.read_integer(DATA_LENGTH)?);
    let number_type = parse_number_type(header.read_integer(SAMPLE_CODING)?);
    let number_type =
        number_type.ok_or_else(|| make_corruption_error(&file.name, "its sample coding is missing or unknown"))?;

    let trace_length = compute_byte_length(&file.name, &[sample_count], number_type.size as u64)?;
    let stride = title_length.saturating_add(data_length).saturating_add(trace_length);
    let end = header.end + compute_byte_length(&file.name, &[row_count], stride)?;
    file.ensure_min_length(end)?;
    // An interrupted capture can have complete traces beyond the header's count. Any other trailing data means that
    // `stride` is wrong.
    let trailing_length = file.bytes.length() - end;
    if !trailing_length.is_multiple_of(stride) {
        return Err(make_corruption_error(
            &file.name,
            &format!("it has {} bytes more than its header says", format_thousands(trailing_length)),
        ));
    }

    let storage_at = |offset: u64| -> Result<Rc<dyn Storage>> {
        Ok(Rc::new(StridedStorage { bytes: file.bytes.clone(), start: header.end + offset, stride }))
    };
    let trace = Member { path: String::new(), offset: 0, shape: vec![sample_count], number_type: Ok(number_type) };
    let traces = make_table(format!("{}/traces", file.name), vec![row_count], trace_length, vec![trace]);
    let mut arrays = traces.to_arrays(file, storage_at(title_length + data_length));
    arrays.extend(
        make_table(file.name.clone(), vec![row_count], data_length, header.read_data_members(data_length)?)
            .to_arrays(file, storage_at(title_length)),
    );
    arrays.extend(header.read_set_arrays()?);
    ensure_field_limit(&file.name, arrays.len())?;
    Ok(Some(arrays))
}
