//! Reads numbers and bytes from delimited text: tables, lists and oscilloscope exports.
//!
//! `schema` infers the table structure from the first lines, `fields` groups the columns by header name, and `rows`
//! parses each line once.

mod cell;
mod fields;
mod lines;
mod rows;
mod schema;
mod split;
#[cfg(test)]
mod tests;
mod values;

use super::ensure_field_limit;
use crate::array::Array;
use crate::bytes::InputFile;
use crate::text::KeyRedactor;
use fields::Field;
use lines::LineReader;
use rows::FieldReader;
use sca::{Code, Error, Result};
use schema::Schema;

/// A table with fewer rows and fewer columns than this may be auxiliary notes, so its errors do not reject the file.
const MIN_REQUIRED_DIMENSION: usize = 40;
const MAX_NAME_LENGTH: usize = 80;

/// Returns `None` if `file` is not a text table.
pub(super) fn list_arrays(file: &InputFile, head: &[u8], redactor: &mut KeyRedactor) -> Result<Option<Vec<Array>>> {
    let Some(mut lines) = LineReader::new(file, head) else { return Ok(None) };
    let has_many_digits = || head.iter().filter(|byte| byte.is_ascii_digit()).count() > head.len() / 5;
    let mut schema = match Schema::read(&mut lines) {
        Ok(Some(schema)) => schema,
        // The line length limit is an error only for numeric content.
        Err(error) if error.code != Code::TooLarge || has_many_digits() => return Err(error),
        _ => return Ok(None),
    };
    let is_unambiguous = schema.resolve_comma_ambiguity(&lines);
    let fields = fields::detect_fields(&mut schema, &lines);
    ensure_field_limit(&file.name, fields.len())?;
    if fields.is_empty() {
        return Ok(None);
    }
    let (is_only_field, has_many_rows) = (fields.len() == 1, schema.rows.len() >= MIN_REQUIRED_DIMENSION);
    let mut readers = Vec::new();
    for (id, field) in build_field_ids(file, &fields, redactor).into_iter().zip(fields) {
        let is_required = has_many_rows && (is_only_field || field.is_list || field.columns.len() >= 16)
            || field.columns.len() >= MIN_REQUIRED_DIMENSION;
        let mut reader = FieldReader::new(file, id, field, is_required);
        if !is_unambiguous {
            reader.fail(make_ambiguous_comma_error(file))?;
        }
        readers.push(reader);
    }
    rows::read_rows(file, lines, schema, readers).map(Some)
}

/// Returns a unique id per field. A single field uses the file name, which is more informative than a header such as
/// "Ampl".
fn build_field_ids(file: &InputFile, fields: &[Field], redactor: &mut KeyRedactor) -> Vec<String> {
    if fields.len() == 1 {
        return vec![file.name.clone()];
    }
    let is_forbidden = |character: char| character == '/' || character.is_control();
    let mut ids = Vec::new();
    for field in fields {
        let name: String =
            redactor.redact(&field.name).replace(is_forbidden, " ").chars().take(MAX_NAME_LENGTH).collect();
        let mut id = format!("{}/{name}", file.name);
        while ids.contains(&id) {
            id = format!("{id} ({})", field.columns[0] + 1);
        }
        ids.push(id);
    }
    ids
}

fn make_ambiguous_comma_error(file: &InputFile) -> Error {
    let reason = "could hold two whole numbers a line, or one with a decimal comma";
    Error::new(Code::BadTable, format!("{} {reason}. Add a first line that names its columns.", file.name))
}
