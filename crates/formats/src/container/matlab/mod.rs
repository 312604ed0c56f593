//! Reads MATLAB files of versions 4 to 7. Version 7.3 is HDF5.
//!
//! The `matfile` crate is not used: it loads the entire file, and does not support version 4, structs, cells or text.

mod buffer;
mod element;
mod stream;
mod version4;
mod version5;

use super::ensure_field_limit;
use crate::array::{Array, MAX_IN_MEMORY_BYTES, NumberType, Table, compute_byte_length, hex};
use crate::bytes::InputFile;
use crate::text::KeyRedactor;
use buffer::NumberBuffer;
use sca::{Code, Error, Result};
use stream::Stream;

/// MATLAB itself limits names to 63 characters.
const MAX_NAME_LENGTH: u64 = 255;

/// Returns `None` if `file` is not a MATLAB file.
pub(super) fn list_arrays(file: &InputFile, head: &[u8], redactor: &mut KeyRedactor) -> Result<Option<Vec<Array>>> {
    let mut variables =
        Variables { file, redactor, arrays: Vec::new(), name_count: 0, memory_budget: MAX_IN_MEMORY_BYTES };
    if version5::is_version5(head) {
        version5::read(&mut variables, head)?;
    } else if !version4::read(&mut variables, head)? {
        return Ok(None);
    }
    Ok(Some(variables.arrays))
}

/// Kinds of MATLAB variable that cannot be read as capture data.
#[derive(Clone, Copy)]
enum UnsupportedClass {
    Text,
    Complex,
    Sparse,
    Object,
    Ragged,
    Duplicate,
}

/// Collects the arrays of one file.
struct Variables<'a> {
    file: &'a InputFile,
    redactor: &'a mut KeyRedactor,
    arrays: Vec<Array>,
    /// Number of variable and field names seen, including those without an array.
    name_count: usize,
    /// Remaining bytes available for in-memory arrays.
    memory_budget: u64,
}

impl Variables<'_> {
    /// Returns the id `{parent}/{name}`, without the NUL padding of `name`.
    fn make_id(&mut self, parent: &str, name: &[u8]) -> Result<String> {
        self.name_count += 1;
        ensure_field_limit(&self.file.name, self.name_count)?;
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(format!("{parent}/{}", self.redactor.redact(&String::from_utf8_lossy(name))))
    }

    fn add_array(&mut self, array: Array) {
        match self.arrays.iter().position(|existing| existing.id == array.id) {
            Some(index) => {
                self.arrays[index] = self.make_unsupported_array(array.id, array.shape, UnsupportedClass::Duplicate)
            }
            None => self.arrays.push(array),
        }
    }

    /// Adds the next values of `stream` as an array. Uncompressed numbers are not loaded into memory.
    fn add_values(
        &mut self,
        stream: &mut Stream,
        id: String,
        shape: Vec<u64>,
        number_type: NumberType,
        is_text: bool,
    ) -> Result<()> {
        let length = compute_byte_length(&id, &shape, number_type.size as u64)?;
        // Text is always buffered: version 4 may store characters as doubles, which `NumberBuffer` narrows to bytes.
        if let Some(start) = stream.file_offset().filter(|_| !is_text) {
            stream.skip(length)?;
            self.add_array(Table::from_number_type(id, shape, number_type, true).to_array_at(self.file, start));
        } else {
            let count = length / number_type.size as u64;
            let mut buffer = NumberBuffer::new(id, count);
            buffer.read(stream, number_type, count, &mut self.memory_budget)?;
            self.add_buffered(buffer.into_array(shape, true), is_text);
        }
        Ok(())
    }

    fn add_buffered(&mut self, array: Array, is_text: bool) {
        self.add_array(if is_text { hex::reject_non_hex_text(array) } else { array });
    }

    fn add_unsupported(&mut self, id: String, shape: Vec<u64>, unsupported: UnsupportedClass) {
        self.add_array(self.make_unsupported_array(id, shape, unsupported));
    }

    fn make_unsupported_array(&self, id: String, shape: Vec<u64>, unsupported: UnsupportedClass) -> Array {
        let (type_name, reason) = match unsupported {
            UnsupportedClass::Text => ("text", "holds text that is not hex. Save it as a matrix of numbers."),
            UnsupportedClass::Complex => ("complex", "holds complex numbers. Save their abs() or real()."),
            UnsupportedClass::Sparse => ("sparse", "is a sparse matrix. Save it after full()."),
            UnsupportedClass::Object => {
                ("object", "is an object, such as a table or a string. Save it as a plain matrix.")
            }
            UnsupportedClass::Ragged => ("cells", "is not a list of vectors of one length. Save it as a plain matrix."),
            UnsupportedClass::Duplicate => ("repeated", "is in the file more than once. Save it as one matrix."),
        };
        let matrix = Err(Error::new(Code::UnsupportedType, format!("{id} {reason}")));
        Array { id, shape, type_name: type_name.into(), matrix, file: self.file.bytes.clone() }
    }
}
