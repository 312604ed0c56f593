//! Row-based byte storage, independent of the layout in the file.

use crate::bytes::{BLOCK_SIZE, Bytes};
use sca::Result;
use std::{cell::RefCell, ops::Range, rc::Rc};

/// A rectangular region of stored bytes, aligned to element boundaries.
pub(crate) struct Tile<'a> {
    pub rows: Range<usize>,
    /// Byte range within a row.
    pub span: Range<u64>,
    /// Starts at the tile's first byte. Rows are `stride` bytes apart.
    pub bytes: &'a [u8],
    pub stride: usize,
}

pub(crate) type TileCallback<'a> = &'a mut dyn FnMut(Tile);

pub(crate) trait Storage {
    /// Calls `on_tile` with tiles of a few megabytes that cover the non-empty region `rows` x `span`.
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()>;

    /// Whether reading the first row is guaranteed to be cheap.
    fn is_cheap_to_read(&self) -> bool {
        true
    }
}

/// Rows at a fixed `stride`. The caller must check that all rows are within `bytes`.
pub(crate) struct StridedStorage {
    pub bytes: Rc<dyn Bytes>,
    pub start: u64,
    pub stride: u64,
}

impl Storage for StridedStorage {
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        // One read that includes the gaps is faster than one read per row, unless fewer than 4 rows fit in a block.
        let stride = self.stride.min(BLOCK_SIZE as u64) as usize;
        let rows_per_read = if stride <= BLOCK_SIZE / 4 { BLOCK_SIZE / stride } else { 1 };
        let mut buffer = Vec::new();
        for first_row in rows.clone().step_by(rows_per_read) {
            let row_count = rows_per_read.min(rows.end - first_row);
            for span_start in span.clone().step_by(BLOCK_SIZE) {
                let span_end = span.end.min(span_start + BLOCK_SIZE as u64);
                buffer.resize((row_count - 1) * stride + (span_end - span_start) as usize, 0);
                self.bytes.read_at(self.start + first_row as u64 * self.stride + span_start, &mut buffer)?;
                on_tile(Tile {
                    rows: first_row..first_row + row_count,
                    span: span_start..span_end,
                    bytes: &buffer,
                    stride,
                });
            }
        }
        Ok(())
    }
}

/// Caches the most recently read range of small records, so that reading all their fields takes one pass.
pub(crate) struct RecordCache {
    storage: Rc<dyn Storage>,
    record_size: usize,
    cache: RefCell<(Range<usize>, Vec<u8>)>,
}

impl RecordCache {
    const MAX_RECORD_SIZE: u64 = 1_024;
    const CAPACITY: u64 = 32 << 20;

    /// Returns `storage` unwrapped if `record_size` is large: such records contain traces, which are read only once.
    pub fn wrap(storage: Rc<dyn Storage>, record_size: u64) -> Rc<dyn Storage> {
        if record_size > Self::MAX_RECORD_SIZE {
            return storage;
        }
        Rc::new(Self { storage, record_size: record_size as usize, cache: RefCell::default() })
    }
}

impl Storage for RecordCache {
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        if rows.len() as u64 * self.record_size as u64 > Self::CAPACITY {
            return self.storage.read(rows, span, on_tile);
        }
        let mut cache = self.cache.borrow_mut();
        if cache.0 != rows {
            let mut records = vec![0; rows.len() * self.record_size];
            self.storage.read(rows.clone(), 0..self.record_size as u64, &mut |tile| {
                let length = (tile.span.end - tile.span.start) as usize;
                for (index, row) in tile.rows.enumerate() {
                    let out = &mut records[(row - rows.start) * self.record_size + tile.span.start as usize..];
                    out[..length].copy_from_slice(&tile.bytes[index * tile.stride..][..length]);
                }
            })?;
            *cache = (rows.clone(), records);
        }
        on_tile(Tile { rows, bytes: &cache.1[span.start as usize..], span, stride: self.record_size });
        Ok(())
    }

    fn is_cheap_to_read(&self) -> bool {
        self.storage.is_cheap_to_read()
    }
}
