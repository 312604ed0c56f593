//! Concatenates the rows of matrices from several files.

use super::{Matrix, NumberType, Storage, Tile, TileCallback};
use crate::bytes::{BLOCK_SIZE, Bytes};
use sca::Result;
use std::{ops::Range, rc::Rc};

/// Larger than `BLOCK_SIZE`, because a column-major matrix is read in full for each tile.
const MAX_TILE_SIZE: usize = 8 * BLOCK_SIZE;

/// The part of a stacked matrix that is stored in one file.
#[derive(Clone)]
pub(crate) struct Segment {
    pub id: String,
    pub matrix: Matrix,
    pub file: Rc<dyn Bytes>,
}

struct StackedStorage {
    segments: Vec<Segment>,
    /// The exclusive end row of each segment.
    end_rows: Vec<usize>,
    number_type: NumberType,
}

impl Matrix {
    /// Concatenates the rows of `segments`, truncated to the smallest column count. Mixed types become `f32`.
    pub fn stack(segments: Vec<Segment>) -> Self {
        let common_type = |first, second| if first == second { first } else { NumberType::F32 };
        let number_type =
            segments.iter().map(|segment| segment.matrix.number_type).reduce(common_type).unwrap_or(NumberType::BYTE);
        let column_count = segments.iter().map(|segment| segment.matrix.column_count).min().unwrap_or(0);
        let mut row_count = 0;
        let next_end_row = |segment: &Segment| {
            row_count += segment.matrix.row_count;
            row_count
        };
        let end_rows = segments.iter().map(next_end_row).collect();
        Self::from_storage(StackedStorage { segments, end_rows, number_type }, number_type, row_count, column_count)
    }

    /// Reads tiles for an enclosing matrix of `number_type`, in which this matrix starts at row `row_offset`.
    pub fn read_tiles(
        &self,
        number_type: NumberType,
        row_offset: usize,
        rows: Range<usize>,
        span: Range<u64>,
        on_tile: TileCallback,
    ) -> Result<()> {
        let size = number_type.size as u64;
        let (columns, stride) =
            ((span.start / size) as usize..(span.end / size) as usize, (span.end - span.start) as usize);
        let rows_per_tile = (if self.transposed { MAX_TILE_SIZE } else { BLOCK_SIZE } / stride).max(1);
        for first_row in rows.clone().step_by(rows_per_tile) {
            let rows = first_row..rows.end.min(first_row + rows_per_tile);
            let local_rows = rows.start - row_offset..rows.end - row_offset;
            let bytes = match number_type == self.number_type {
                true => self.read_raw(local_rows, columns.clone())?,
                false => bytemuck::pod_collect_to_vec(&self.read_floats(local_rows, columns.clone())?),
            };
            on_tile(Tile { rows, span: span.clone(), bytes: &bytes, stride });
        }
        Ok(())
    }
}

impl Storage for StackedStorage {
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        let first_index = self.end_rows.partition_point(|&end| end <= rows.start);
        for (Segment { matrix, file, .. }, &end) in
            self.segments[first_index..].iter().zip(&self.end_rows[first_index..])
        {
            let row_offset = end - matrix.row_count;
            if row_offset >= rows.end {
                break;
            }
            matrix.read_tiles(
                self.number_type,
                row_offset,
                rows.start.max(row_offset)..rows.end.min(end),
                span.clone(),
                on_tile,
            )?;
            file.verify()?;
        }
        Ok(())
    }

    fn is_cheap_to_read(&self) -> bool {
        self.segments.first().is_some_and(|segment| segment.matrix.storage.is_cheap_to_read())
    }
}
