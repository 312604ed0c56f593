//! Reads versions 5, 6 and 7. Version 7 differs only in that each variable is compressed.

use super::buffer::NumberBuffer;
use super::element::{self, Class, Header};
use super::stream::{Reader, Stream};
use super::{MAX_NAME_LENGTH, UnsupportedClass, Variables};
use crate::array::squeeze_shape;
use crate::container::{MAX_ARRAYS, make_corruption_error};
use sca::{Result, ensure};

const HEADER_LENGTH: usize = 128;
const COMPRESSED: u32 = 15;
const MAX_DEPTH: usize = 16;

/// Returns whether the version field is big-endian, or `None` if it is not version 5 in either byte order.
fn detect_big_endian(head: &[u8]) -> Option<bool> {
    match head.get(HEADER_LENGTH - 4..HEADER_LENGTH)? {
        b"\x00\x01IM" => Some(false),
        b"\x01\x00MI" => Some(true),
        _ => None,
    }
}

/// The header text is free-form, and some libraries write their own.
pub(super) fn is_version5(head: &[u8]) -> bool {
    let starts_with_text = || head[..16].iter().all(|byte| (b' '..=b'~').contains(byte));
    head.starts_with(b"MATLAB 5.0 MAT-file") || detect_big_endian(head).is_some() && starts_with_text()
}

pub(super) fn read(variables: &mut Variables, head: &[u8]) -> Result<()> {
    let file = variables.file;
    file.ensure_min_length(HEADER_LENGTH as u64)?;
    let big_endian =
        detect_big_endian(head).ok_or_else(|| make_corruption_error(&file.name, "its header gives no byte order"))?;
    let reader = Reader::new(file, head);
    let mut start = HEADER_LENGTH as u64;
    while start < file.bytes.length() {
        let mut tag = Stream::new(&reader, start..start + 8, big_endian)?;
        let (type_code, end) = (tag.read_u32()?, start + 8 + u64::from(tag.read_u32()?));
        let mut stream = match type_code {
            COMPRESSED => Stream::new(&reader, start + 8..end, big_endian)?.into_inflating(),
            _ => Stream::new(&reader, start..end, big_endian)?,
        };
        let header = Header::read(&mut stream)?;
        // The unnamed variable contains the internal data of objects.
        if !header.name.is_empty() {
            let id = variables.make_id(&file.name, &header.name)?;
            add_variable(variables, &mut stream, id, &header, 0)?;
            stream.verify()?;
        }
        start = end;
    }
    ensure!(!variables.arrays.is_empty(), EmptyFile, "{} holds no variables. Save it again.", file.name);
    Ok(())
}

/// Adds the arrays of the variable whose content follows `header`.
fn add_variable(
    variables: &mut Variables,
    stream: &mut Stream,
    id: String,
    header: &Header,
    depth: usize,
) -> Result<()> {
    ensure!(
        depth <= MAX_DEPTH,
        TooManyFields,
        "{id} lies more than {MAX_DEPTH} structs or cells deep. Save the matrices as variables of their own."
    );
    let shape = header.shape.clone();
    let is_vector = header.element_count() > 0 && squeeze_shape(&shape).len() <= 1;
    let unsupported = match header.class {
        Class::Numbers | Class::Text => match header.read_value_type(stream)? {
            Some(number_type) => {
                return variables.add_values(stream, id, shape, number_type, header.class == Class::Text);
            }
            None => UnsupportedClass::Text,
        },
        Class::Cells if is_vector => return add_members(variables, stream, vec![id], header.element_count(), depth),
        Class::Struct if is_vector => {
            let ids = read_field_ids(variables, stream, &id)?;
            return add_members(variables, stream, ids, header.element_count(), depth);
        }
        Class::Unset => return Ok(()),
        Class::Cells | Class::Struct => UnsupportedClass::Ragged,
        Class::Complex => UnsupportedClass::Complex,
        Class::Sparse => UnsupportedClass::Sparse,
        Class::Object => UnsupportedClass::Object,
    };
    variables.add_unsupported(id, shape, unsupported);
    header.skip(stream)
}

fn read_field_ids(variables: &mut Variables, stream: &mut Stream, parent: &str) -> Result<Vec<String>> {
    let name_length = element::read_u32_values(stream, 1)?[0].max(1) as usize;
    stream.ensure(name_length as u64 <= MAX_NAME_LENGTH, "a field's name is too long")?;
    let names = element::read_bytes(stream, MAX_NAME_LENGTH * MAX_ARRAYS as u64)?;
    names.chunks_exact(name_length).map(|name| variables.make_id(parent, name)).collect()
}

/// Adds `count` cells or structs, each with one value per entry of `ids`.
fn add_members(
    variables: &mut Variables,
    stream: &mut Stream,
    ids: Vec<String>,
    count: u64,
    depth: usize,
) -> Result<()> {
    if count == 1 || ids.is_empty() {
        for id in ids {
            let header = Header::read(stream)?;
            add_variable(variables, stream, id, &header, depth + 1)?;
        }
        return Ok(());
    }
    let mut collectors: Vec<RowCollector> =
        ids.into_iter().map(|id| RowCollector { id, row_count: count, state: RowState::Pending }).collect();
    for _ in 0..count {
        collectors.iter_mut().try_for_each(|collector| collector.read_row(stream, &mut variables.memory_budget))?;
    }
    collectors.into_iter().for_each(|collector| collector.add_to(variables));
    Ok(())
}

/// Collects the vectors of a cell array, or of one field of a struct array, as matrix rows.
struct RowCollector {
    id: String,
    row_count: u64,
    state: RowState,
}

enum RowState {
    Pending,
    Uniform { class: Class, length: u64, buffer: NumberBuffer },
    Ragged,
}

impl RowCollector {
    fn read_row(&mut self, stream: &mut Stream, memory_budget: &mut u64) -> Result<()> {
        let row = Header::read(stream)?;
        let is_vector = matches!(row.class, Class::Numbers | Class::Text) && squeeze_shape(&row.shape).len() <= 1;
        if matches!(self.state, RowState::Pending) {
            let buffer = NumberBuffer::new(self.id.clone(), self.row_count.saturating_mul(row.element_count()));
            self.state = RowState::Uniform { class: row.class, length: row.element_count(), buffer };
        }
        if let RowState::Uniform { class, length, buffer } = &mut self.state
            && is_vector
            && (*class, *length) == (row.class, row.element_count())
            && let Some(number_type) = row.read_value_type(stream)?
        {
            return buffer.read(stream, number_type, *length, memory_budget);
        }
        self.state = RowState::Ragged;
        row.skip(stream)
    }

    fn add_to(self, variables: &mut Variables) {
        match self.state {
            RowState::Uniform { class, length, buffer } => {
                variables.add_buffered(buffer.into_array(vec![self.row_count, length], false), class == Class::Text)
            }
            RowState::Pending | RowState::Ragged => {
                variables.add_unsupported(self.id, vec![self.row_count], UnsupportedClass::Ragged)
            }
        }
    }
}
