//! Reads a window of a stored matrix into the caller's buffer, converting the element type.

use super::{NumberKind, NumberType, Storage, StridedStorage};
use crate::bytes::Bytes;
use sca::{Result, RowProgressCallback, SampleType};
use std::{ops::Range, rc::Rc};

/// Writes one output row. Arguments: the stored bytes, the byte step between elements, and the output row.
type LineWriter<'a> = &'a dyn Fn(&[u8], usize, &mut [u8]);

#[derive(Clone)]
pub(crate) struct Matrix {
    pub storage: Rc<dyn Storage>,
    /// Byte offset of the first element within each stored row.
    pub offset: u64,
    pub number_type: NumberType,
    pub row_count: usize,
    pub column_count: usize,
    /// Whether each stored row is a column of this matrix.
    pub transposed: bool,
    /// Subtracted from each value before conversion to `f32`, for types that exceed its precision.
    pub dc_offset: f32,
}

impl Matrix {
    /// Creates a matrix whose rows are exactly the rows of `storage`.
    pub fn from_storage(
        storage: impl Storage + 'static,
        number_type: NumberType,
        row_count: usize,
        column_count: usize,
    ) -> Self {
        Self {
            storage: Rc::new(storage),
            offset: 0,
            number_type,
            row_count,
            column_count,
            transposed: false,
            dc_offset: 0.0,
        }
    }

    /// Creates a row-major matrix that spans all of `bytes`.
    pub fn from_bytes(bytes: Rc<dyn Bytes>, number_type: NumberType, row_count: usize, column_count: usize) -> Self {
        Self::from_storage(
            StridedStorage { bytes, start: 0, stride: column_count as u64 * number_type.size as u64 },
            number_type,
            row_count,
            column_count,
        )
    }

    pub fn transpose(self) -> Self {
        Self { row_count: self.column_count, column_count: self.row_count, transposed: !self.transposed, ..self }
    }

    /// Reads a window into `out` in row-major order. `target` must be the matrix's own sample type or `F32`.
    pub fn read(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        target: SampleType,
        out: &mut [u8],
        on_rows: RowProgressCallback,
    ) -> Result<()> {
        let convert =
            |stored: &[u8], step, line: &mut [u8]| self.number_type.convert(stored, step, target, self.dc_offset, line);
        self.copy_window(rows, columns, out, &convert, on_rows)
    }

    /// Reads a window in row-major order without type conversion.
    pub fn read_raw(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<u8>> {
        let size = self.number_type.size;
        let copy = |stored: &[u8], step, line: &mut [u8]| match step == size {
            true => line.copy_from_slice(&stored[..line.len()]),
            false => line
                .chunks_mut(size)
                .zip(stored.chunks(step))
                .for_each(|(target, source)| target.copy_from_slice(&source[..size])),
        };
        let mut out = vec![0; rows.len() * columns.len() * size];
        self.copy_window(rows, columns, &mut out, &copy, &mut |_| ())?;
        Ok(out)
    }

    pub fn byte_length(&self) -> u64 {
        self.row_count as u64 * self.column_count as u64 * self.number_type.size as u64
    }

    fn copy_window(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [u8],
        write_line: LineWriter,
        on_rows: RowProgressCallback,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let (size, out_size) = (self.number_type.size, out.len() / (rows.len() * columns.len()));
        let (stored_rows, stored_columns) = if self.transposed { (&columns, &rows) } else { (&rows, &columns) };
        let to_offset = |column: usize| self.offset + column as u64 * size as u64;
        let column_index = |to_offset: u64| ((to_offset - self.offset) / size as u64) as usize;
        let mut values_read = 0;
        let span = to_offset(stored_columns.start)..to_offset(stored_columns.end);
        self.storage.read(stored_rows.clone(), span, &mut |tile| {
            let stored_range = column_index(tile.span.start)..column_index(tile.span.end);
            let (tile_rows, tile_columns, row_step, column_step) = match self.transposed {
                true => (stored_range, tile.rows, size, tile.stride),
                false => (tile.rows, stored_range, tile.stride, size),
            };
            values_read += tile_rows.len() * tile_columns.len();
            for (index, row) in tile_rows.enumerate() {
                let first_index = (row - rows.start) * columns.len() + tile_columns.start - columns.start;
                let line = &mut out[first_index * out_size..][..tile_columns.len() * out_size];
                write_line(&tile.bytes[index * row_step..], column_step, line);
            }
            on_rows(values_read / columns.len());
        })
    }

    /// Returns the DC offset (the median) if it is so large that conversion to `f32` would lose the signal.
    pub fn detect_dc_offset(&self) -> Result<Option<f32>> {
        if !self.number_type.exceeds_f32_precision() {
            return Ok(None);
        }
        let mut values = self.read_floats(0..self.row_count.min(4), 0..self.column_count.min(256))?;
        values.retain(|value| value.is_normal());
        values.sort_unstable_by(f32::total_cmp);
        let Some(&dc_offset) = values.get(values.len() / 2) else { return Ok(None) };
        let interdecile_range = values[values.len() * 9 / 10] - values[values.len() / 10];
        let is_exact = self.number_type.kind != NumberKind::Float && dc_offset.abs() < 8e6;
        Ok((dc_offset.abs() > 4_096.0 * interdecile_range && !is_exact).then_some(dc_offset))
    }

    pub fn read_floats(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rows.len() * columns.len()];
        self.read(rows, columns, SampleType::F32, bytemuck::cast_slice_mut(&mut values), &mut |_| ())?;
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::RecordCache;
    use crate::bytes::BLOCK_SIZE;
    use rand::{RngExt, SeedableRng};
    use sca::random::SeededRng;

    fn get_test_value(row: usize, column: usize) -> u16 {
        (row * 7_919 + column * 31) as u16
    }

    #[test]
    fn reads_random_windows_in_all_layouts() {
        let mut rng = SeededRng::seed_from_u64(3);
        // The shapes cover a single tile, several rows per tile, one row per tile, and several tiles per row.
        for (row_count, column_count) in
            [(1, 1), (40, 9), (3_000, 1_100), (3, BLOCK_SIZE / 4), (2, BLOCK_SIZE / 2 + 70_000)]
        {
            for (big_endian, transposed) in [(false, false), (true, false), (false, true), (true, true)] {
                let offset = rng.random_range(0..5);
                let mut stored = vec![9; 3];
                for row in 0..row_count {
                    stored.extend(vec![9; offset]);
                    let to_bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                    stored.extend((0..column_count).flat_map(|column| to_bytes(get_test_value(row, column))));
                }
                let stride = (offset + 2 * column_count) as u64;
                let storage =
                    RecordCache::wrap(Rc::new(StridedStorage { bytes: Rc::new(stored), start: 3, stride }), stride);
                let number_type = NumberType::new(NumberKind::Unsigned, 2, big_endian).unwrap();
                let matrix = Matrix {
                    storage,
                    offset: offset as u64,
                    number_type,
                    row_count,
                    column_count,
                    transposed: false,
                    dc_offset: 0.0,
                };
                let matrix = if transposed { matrix.transpose() } else { matrix };

                let mut random_range = |length: usize| {
                    let margin = (length / 3).min(500);
                    rng.random_range(0..=margin)..length - rng.random_range(0..=margin)
                };
                let (rows, columns) = (random_range(matrix.row_count), random_range(matrix.column_count));
                let expected_at =
                    |row, column| if transposed { get_test_value(column, row) } else { get_test_value(row, column) };
                let expected: Vec<u16> =
                    rows.clone().flat_map(|row| columns.clone().map(move |column| expected_at(row, column))).collect();

                let (mut actual, mut rows_read) = (vec![0u16; expected.len()], 0);
                let out = bytemuck::cast_slice_mut(&mut actual);
                matrix.read(rows.clone(), columns.clone(), SampleType::U16, out, &mut |rows| rows_read = rows).unwrap();
                assert!(actual == expected);
                assert_eq!(rows_read, rows.len());
                let floats = matrix.read_floats(rows, columns).unwrap();
                assert!(floats.into_iter().eq(expected.into_iter().map(f32::from)));
            }
        }
    }
}
