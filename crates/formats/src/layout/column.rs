//! Validates and reads an array in a given role.

use super::FileWarning;
use super::names::Role;
use crate::array::{Array, Matrix, NumberType, Segment, format_shape};
use crate::bytes::Bytes;
use sca::{Block, Code, Error, Key, Result, SampleType, ensure, format_thousands};
use std::{ops::Range, rc::Rc};

/// The columns of an array that are used for one role, with one row per trace.
pub(crate) struct Column {
    pub id: String,
    pub matrix: Matrix,
    pub columns: Range<usize>,
    pub file: Rc<dyn Bytes>,
    pub is_keys: bool,
}

/// Returns an error if the shape or type of `array` is invalid for `role`.
pub(super) fn make_column(array: &Array, role: Role, offset: Option<u32>) -> Result<Column> {
    let mut matrix = array.matrix.clone()?;
    let is_block = Role::BLOCKS.contains(&role);
    // A single key is stored as a vector, and MATLAB stores each block as a column.
    let is_long_key = |length: usize| role == Role::Keys && matches!(length, 24 | 32);
    let needs_transpose = matrix.row_count == 16 && matrix.column_count != 16 && !is_long_key(matrix.column_count)
        || is_long_key(matrix.row_count) && matrix.column_count == 1;
    if is_block && offset.is_none() && needs_transpose {
        matrix = matrix.transpose();
    }
    let start = offset.unwrap_or(0) as usize;
    let (has_valid_shape, expected_shape) = match role {
        Role::Traces => (matrix.row_count > 1 && matrix.column_count > 1, "several rows of several samples".into()),
        Role::Masks => (matches!(matrix.column_count, 16 | 18), "ASCAD's 16 or 18 bytes a row".into()),
        Role::Labels => (matrix.column_count == 1, "one number a row".into()),
        Role::DataRow => (matches!(matrix.column_count, 16 | 32 | 48), "16, 32 or 48 bytes a row".into()),
        _ if offset.is_some() => {
            (start.saturating_add(16) <= matrix.column_count, format!("16 bytes from offset {start}"))
        }
        _ => (
            matrix.column_count == 16 || is_long_key(matrix.column_count),
            "16 bytes a row (AES-128), or an offset within a wider row".into(),
        ),
    };
    ensure!(
        has_valid_shape,
        WrongShape,
        "{} has the shape {}, but {} need {expected_shape}.",
        array.id,
        format_shape(&array.shape),
        role.name()
    );
    let columns = if is_block && offset.is_some() { start..start + 16 } else { 0..matrix.column_count };
    Ok(Column { id: array.id.clone(), matrix, columns, file: array.file.clone(), is_keys: role == Role::Keys })
}

/// Expands each value to byte 0 of a zero block. Tutorial datasets often store only the attacked plaintext byte.
pub(super) fn expand_single_bytes(array: &Array) -> Option<Result<Column>> {
    let vector = make_column(array, Role::Labels, None).ok()?;
    Some(vector.read_bytes(0..vector.matrix.row_count).map(|bytes| {
        vector.with_content(bytes.into_iter().flat_map(|byte| u128::from(byte).to_le_bytes()).collect(), 16)
    }))
}

impl Column {
    /// Reads `rows` as bytes. Accepts wider numeric types, and signed bytes as written by Java.
    pub fn read_bytes(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let width = self.columns.len();
        if self.matrix.number_type.size == 1 {
            let mut bytes = vec![0; rows.len() * width];
            self.matrix.read(rows, self.columns.clone(), SampleType::U8, &mut bytes, &mut |_| ())?;
            return Ok(bytes);
        }
        let values = self.matrix.read_floats(rows.clone(), self.columns.clone())?;
        let invalid_index = values.iter().position(|value| value.fract() != 0.0 || !(-128.0..=255.0).contains(value));
        ensure!(
            invalid_index.is_none(),
            NotBytes,
            "{} holds {} in row {}, which is not a byte. Choose the field with whole numbers from 0 to 255.",
            self.id,
            values[invalid_index.unwrap_or(0)],
            format_thousands(rows.start + invalid_index.unwrap_or(0) / width)
        );
        Ok(values.into_iter().map(|value| value as i16 as u8).collect())
    }

    pub fn read_blocks(&self, rows: Range<usize>) -> Result<Vec<Block>> {
        Ok(self.read_bytes(rows)?.as_chunks().0.to_vec())
    }

    pub fn read_keys(&self, rows: Range<usize>) -> Result<Vec<Key>> {
        let bytes = self.read_bytes(rows)?;
        Ok(bytes
            .chunks(self.columns.len())
            .map(|key| Key::new(key).expect("make_column validated the key width"))
            .collect())
    }

    /// Returns a column with the same id and `bytes` as its content.
    fn with_content(&self, bytes: Vec<u8>, width: usize) -> Self {
        let (row_count, file) = (bytes.len() / width, Rc::new(bytes));
        let matrix = Matrix::from_bytes(file.clone(), NumberType::BYTE, row_count, width);
        Self { id: self.id.clone(), matrix, columns: 0..width, file, ..*self }
    }

    /// Returns the part of a joined field that is stored in `segment`.
    pub(super) fn for_segment(&self, segment: &Segment) -> Self {
        let Segment { id, matrix, file } = segment.clone();
        Self { id, matrix, columns: self.columns.clone(), file, ..*self }
    }

    /// Replaces the content with the given `rows`, in that order.
    pub(super) fn select_rows(&mut self, rows: &[usize]) -> Result<()> {
        let (all_bytes, width) = (self.read_bytes(0..self.matrix.row_count)?, self.columns.len());
        self.file.verify()?;
        *self = self
            .with_content(rows.iter().flat_map(|&row| &all_bytes[row * width..][..width]).copied().collect(), width);
        Ok(())
    }

    fn describe_mismatch(&self, other_id: &str, row_count: usize) -> String {
        format!(
            "{} has {} rows and {other_id} has {}",
            self.id,
            format_thousands(self.matrix.row_count),
            format_thousands(row_count)
        )
    }

    /// Returns an error unless truncation to the `row_count` of field `other_id` is allowed: either `trim` is set or
    /// the extra rows are padding.
    pub(super) fn ensure_trimmable(
        &self,
        other_id: &str,
        row_count: usize,
        trim: bool,
        appears_transposed: bool,
    ) -> Result<()> {
        if trim || self.has_padding_from(row_count)? {
            return Ok(());
        }
        let mismatch = self.describe_mismatch(other_id, row_count);
        ensure!(
            !appears_transposed,
            Transposed,
            "{mismatch}. It seems that each trace is stored as a column: switch transpose."
        );
        let hint = "Check that they belong together; if their first rows do, set trim.";
        Err(Error::new(Code::RowCountMismatch, format!("{mismatch}. {hint}")))
    }

    pub(super) fn make_trim_warning(&self, other_id: &str, row_count: usize) -> FileWarning {
        let outcome = format!("the first {} are used", format_thousands(row_count));
        FileWarning::new(
            "rows-trimmed",
            format!("One field has {} rows, more than another: {outcome}.", format_thousands(self.matrix.row_count)),
        )
        .with_named_message(format!("{}: {outcome}.", self.describe_mismatch(other_id, row_count)))
    }

    /// Whether the rows from `first_row` on were preallocated by a capture tool and never written.
    fn has_padding_from(&self, first_row: usize) -> Result<bool> {
        let columns = self.columns.start..self.columns.end.min(self.columns.start + (1 << 16));
        let is_blank = |row: usize| -> Result<bool> {
            let values = self.matrix.read_floats(row..row + 1, columns.clone())?;
            Ok(values.iter().all(|value| value.to_bits() == values[0].to_bits()))
        };
        Ok(is_blank(first_row)? && is_blank(self.matrix.row_count - 1)?)
    }
}
