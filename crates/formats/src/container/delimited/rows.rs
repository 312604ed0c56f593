//! Parses a table's rows into its fields in one pass.

use super::cell::CellKind;
use super::fields::Field;
use super::lines::{Line, LineReader};
use super::schema::Schema;
use super::split::{Cells, is_blank, strip_comment_prefix};
use super::values::{ValueError, ValueParser};
use crate::array::{Array, MAX_IN_MEMORY_BYTES};
use crate::bytes::InputFile;
use sca::{Code, Error, Result, ensure, format_thousands};

/// Number of bytes read between two estimates of the required memory.
const ESTIMATE_INTERVAL: u64 = 1 << 20;
const CELL_COUNT_MISMATCH: &str = "cells where other rows have";

/// Accumulates the values of one field.
pub(super) struct FieldReader<'a> {
    file: &'a InputFile,
    id: String,
    field: Field,
    values: ValueParser,
    /// Number of values per row.
    width: usize,
    /// Number of the first line that identified the values as hex.
    first_hex_line: Option<u64>,
    error: Option<Error>,
    /// Whether an error in this field rejects the file. Errors in other fields are reported only if the field is used.
    is_required: bool,
}

impl<'a> FieldReader<'a> {
    pub fn new(file: &'a InputFile, id: String, field: Field, is_required: bool) -> Self {
        let width = if field.is_list { 0 } else { field.columns.len() };
        Self { file, id, field, values: ValueParser::default(), width, first_hex_line: None, error: None, is_required }
    }

    fn add_row(&mut self, line: &Line, cells: &Cells, is_only_row: bool) -> Result<()> {
        let (file, values) = (self.file, &mut self.values);
        let to_error = |column: usize, error: ValueError| match error {
            ValueError::OddDigitCount if !line.is_terminated && !is_only_row => make_truncation_error(file, line),
            _ => {
                let (cause, hint) = error.describe();
                make_line_error(
                    file,
                    line.number,
                    &format!("{cause} in column {}. {hint}", format_thousands(column + 1)),
                )
            }
        };
        if self.field.is_list {
            let (column, previous_length) = (self.field.columns[0], values.numbers.len());
            let allows_missing_zeros = !is_only_row && (line.is_terminated || column + 1 < cells.len());
            values.push_list(cells.get(column), allows_missing_zeros).map_err(|error| to_error(column, error))?;
            let value_count = values.numbers.len() - previous_length;
            if previous_length == 0 {
                self.width = value_count;
            }
            if value_count != self.width || value_count == 0 {
                return Err(make_length_error(
                    file,
                    line,
                    value_count,
                    self.width,
                    "values in its list where the first row has",
                ));
            }
        } else {
            for &column in &self.field.columns {
                values.push(cells.get(column)).map_err(|error| to_error(column, error))?;
            }
        }
        if values.is_hex() {
            self.first_hex_line.get_or_insert(line.number);
        }
        Ok(())
    }

    pub fn fail(&mut self, error: Error) -> Result<()> {
        if self.is_required {
            return Err(error);
        }
        self.error.get_or_insert(error);
        Ok(())
    }

    /// Builds the array. A single row and a single column both become a vector.
    fn finish(self, row_count: u64) -> Result<Array> {
        let width = self.width as u64;
        let shape = if row_count == 1 || width == 1 { vec![row_count * width] } else { vec![row_count, width] };
        let to_error = |error: ValueError| match (self.first_hex_line, error.describe()) {
            (Some(line), (cause, hint)) => make_line_error(self.file, line, &format!("{cause}. {hint}")),
            (None, (cause, hint)) => Error::new(Code::BadTable, format!("{} {cause}. {hint}", self.id)),
        };
        let last_axis = shape[shape.len() - 1] as usize;
        match self.error.map_or_else(|| self.values.finish(last_axis).map_err(to_error), Err) {
            Ok((number_type, bytes)) => Ok(Array::from_memory(self.id, shape, number_type, false, bytes)),
            Err(error) if self.is_required => Err(error),
            Err(error) => {
                let file = self.file.bytes.clone();
                Ok(Array { id: self.id, shape, type_name: "text".into(), matrix: Err(error), file })
            }
        }
    }
}

pub(super) fn read_rows(
    file: &InputFile,
    mut lines: LineReader,
    mut schema: Schema,
    mut readers: Vec<FieldReader>,
) -> Result<Vec<Array>> {
    let last_column = readers.iter().flat_map(|reader| &reader.field.columns).max();
    let width = schema.columns.len().max(last_column.map_or(0, |column| column + 1));
    let (mut row_count, mut next_estimate) = (0, ESTIMATE_INTERVAL);
    lines.rewind(&schema.rows[0]);
    while readers.iter().any(|reader| reader.error.is_none())
        && let Some(line) = lines.next()?
    {
        let text = lines.get_text(&line);
        if is_blank(text) || strip_comment_prefix(text).is_some() {
            continue;
        }
        let cells = schema.splitter.split(text);
        let length_error = check_length(file, &line, &cells, width).err();
        for reader in readers.iter_mut().filter(|reader| reader.error.is_none()) {
            if let Some(error) =
                length_error.clone().or_else(|| reader.add_row(&line, &cells, schema.rows.len() == 1).err())
            {
                reader.fail(error)?;
            }
        }
        row_count += 1;
        if lines.position() >= next_estimate {
            reserve_memory(file, lines.position(), &mut readers)?;
            next_estimate = lines.position() + ESTIMATE_INTERVAL;
        }
    }
    readers.iter_mut().for_each(|reader| reader.values.numbers.flush());
    reserve_memory(file, file.bytes.length(), &mut readers)?;
    readers.into_iter().map(|reader| reader.finish(row_count)).collect()
}

/// Checks that the row has `width` cells. Only non-value cells may follow them.
fn check_length(file: &InputFile, line: &Line, cells: &Cells, width: usize) -> Result<()> {
    let is_value = |&column: &usize| CellKind::classify(cells.get(column)).is_value();
    if cells.len() >= width {
        let last = (width..cells.len()).rfind(is_value);
        return last.map_or(Ok(()), |last| Err(make_length_error(file, line, last + 1, width, CELL_COUNT_MISMATCH)));
    }
    if !(0..cells.len()).any(|column| is_value(&column)) {
        return Err(make_line_error(file, line.number, "holds text among the rows. Remove it, or start it with #."));
    }
    Err(make_length_error(file, line, cells.len(), width, CELL_COUNT_MISMATCH))
}

/// Reserves memory for the entire file, extrapolating from the first `position` bytes.
fn reserve_memory(file: &InputFile, position: u64, readers: &mut [FieldReader]) -> Result<()> {
    let scale = file.bytes.length() as f64 / position as f64;
    let estimate_bytes = |reader: &FieldReader| reader.values.numbers.byte_length() as f64 * scale;
    let total_bytes: f64 = readers.iter().map(estimate_bytes).sum();
    ensure!(
        total_bytes <= MAX_IN_MEMORY_BYTES as f64,
        TooLarge,
        "The numbers in {} would take about {} MiB, past the limit of {} MiB for text. Save them with numpy.save.",
        file.name,
        format_thousands((total_bytes as u64).div_ceil(1 << 20)),
        format_thousands(MAX_IN_MEMORY_BYTES >> 20)
    );
    for reader in readers.iter_mut().filter(|reader| reader.error.is_none()) {
        let is_reserved = reader.values.numbers.reserve(estimate_bytes(reader) as usize).is_ok();
        ensure!(
            is_reserved,
            TooLarge,
            "There is not enough memory for the numbers in {}. Save them with numpy.save.",
            file.name
        );
    }
    Ok(())
}

fn make_length_error(file: &InputFile, line: &Line, actual: usize, expected: usize, description: &str) -> Error {
    if actual < expected && !line.is_terminated {
        return make_truncation_error(file, line);
    }
    let (actual, expected) = (format_thousands(actual), format_thousands(expected));
    make_line_error(
        file,
        line.number,
        &format!("has {actual} {description} {expected}. Give every row the same length."),
    )
}

fn make_truncation_error(file: &InputFile, line: &Line) -> Error {
    let number = format_thousands(line.number);
    let message = format!("{} is truncated: it ends within line {number}. Download or copy it again.", file.name);
    Error::new(Code::TruncatedFile, message)
}

fn make_line_error(file: &InputFile, line_number: u64, reason: &str) -> Error {
    Error::new(Code::BadTable, format!("Line {} of {} {reason}", format_thousands(line_number), file.name))
}
