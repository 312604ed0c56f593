//! Storage for chunked HDF5 datasets.

use super::file::{File, make_malformed_error};
use super::{filters, object::Object};
use crate::array::{Storage, Table, Tile, TileCallback, compute_byte_length};
use crate::bytes::BLOCK_SIZE;
use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::cache::{ChunkCache, ChunkKey};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::error::Result as Hdf5Result;
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::filter_pipeline::{self, FilterDescription};
use hdf5_reader::messages::{MSG_FILL_VALUE, MSG_FILTER_PIPELINE, fill_value};
use hdf5_reader::messages::{dataspace::DataspaceMessage, layout::ChunkIndexing};
use hdf5_reader::{DEFAULT_CHUNK_CACHE_SLOTS, Storage as _};
use sca::{Result, ensure, format_thousands};
use std::{cell::OnceCell, ops::Range, rc::Rc, sync::Arc};

/// Limits memory use: a chunk is decoded in full even for a partial read.
const MAX_CHUNK_SIZE: u64 = 256 << 20;
/// Limits the cost of a preview: the first read of a dataset loads its entire chunk index.
const MAX_PREVIEW_CHUNKS: u64 = 2_048;

pub(super) struct ChunkedStorage {
    file: Rc<File>,
    dataspace: DataspaceMessage,
    chunk_shape: Vec<u32>,
    chunk_length: usize,
    element_size: u64,
    /// Indices of the row and column axes: the first two axes whose length is not 1.
    axes: [Option<usize>; 2],
    filters: Vec<FilterDescription>,
    /// The element value of chunks that were never written.
    fill: Option<Vec<u8>>,
    index_address: u64,
    /// `None` in the original file format, which always uses a version 1 B-tree.
    index_kind: Option<ChunkIndexing>,
    /// Sorted by chunk offset.
    index: OnceCell<Vec<ChunkEntry>>,
    chunk_cache: ChunkCache,
    is_cheap_to_read: bool,
}

impl ChunkedStorage {
    pub fn new(
        file: &Rc<File>,
        dataset: &Object,
        table: &Table,
        dataspace: &DataspaceMessage,
        index_address: u64,
        mut chunk_shape: Vec<u32>,
        index_kind: Option<ChunkIndexing>,
    ) -> Result<Self> {
        let (id, convert_error) = (&table.id, |error| file.convert_error(error));
        // Newer layout versions append the element size as an extra axis.
        chunk_shape.truncate(dataspace.dims.len());
        if chunk_shape.len() != table.shape.len() || chunk_shape.is_empty() || chunk_shape.contains(&0) {
            return Err(convert_error(make_malformed_error()));
        }
        let pipeline =
            dataset.parse_message(file, MSG_FILTER_PIPELINE, filter_pipeline::parse).map_err(convert_error)?;
        let filters = pipeline.map_or(Vec::new(), |pipeline| pipeline.filters);
        filters.iter().try_for_each(|filter| filters::ensure_supported(id, filter))?;
        let chunk_dims: Vec<u64> = chunk_shape.iter().map(|&axis| axis.into()).collect();
        let chunk_length = compute_byte_length(id, &chunk_dims, table.element_size)?;
        ensure!(
            chunk_length <= MAX_CHUNK_SIZE,
            ChunkTooLarge,
            "{id} is stored in chunks of {} bytes, past the limit of {}. Repack it with smaller chunks (h5repack -l).",
            format_thousands(chunk_length),
            format_thousands(MAX_CHUNK_SIZE)
        );
        let fill = dataset.parse_message(file, MSG_FILL_VALUE, fill_value::parse_new).map_err(convert_error)?;
        let chunk_count: u64 =
            table.shape.iter().zip(&chunk_dims).map(|(axis, extent)| axis.div_ceil(*extent)).product();
        let mut non_unit_axes = (0..chunk_dims.len()).filter(|&axis| table.shape[axis] != 1);
        Ok(Self {
            file: file.clone(),
            dataspace: dataspace.clone(),
            chunk_shape,
            chunk_length: chunk_length as usize,
            element_size: table.element_size,
            axes: [non_unit_axes.next(), non_unit_axes.next()],
            filters,
            fill: fill.and_then(|fill| fill.value).filter(|value| value.len() as u64 == table.element_size),
            index_address,
            index_kind,
            index: OnceCell::new(),
            chunk_cache: ChunkCache::new(2 * BLOCK_SIZE, DEFAULT_CHUNK_CACHE_SLOTS),
            is_cheap_to_read: chunk_count <= MAX_PREVIEW_CHUNKS && chunk_length <= BLOCK_SIZE as u64,
        })
    }

    fn read_index(&self) -> Hdf5Result<Vec<ChunkEntry>> {
        let (file, index_address, chunk_shape) = (&*self.file, self.index_address, &self.chunk_shape[..]);
        let (offset_size, length_size, rank) = (file.offset_size, file.length_size, chunk_shape.len());
        // Chunk indices are relative to the dataset's maximum shape.
        let (shape, max_shape) =
            (&self.dataspace.dims, self.dataspace.max_dims.as_ref().unwrap_or(&self.dataspace.dims));
        match self.index_kind {
            None => {
                let leaves = collect_btree_v1_leaves_storage(
                    file,
                    index_address,
                    offset_size,
                    length_size,
                    Some(rank as u32),
                    chunk_shape,
                    None,
                );
                let to_entry = |(key, address)| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, mut offsets } => {
                        offsets.truncate(rank);
                        Ok(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
                    }
                    BTreeV1Key::Group { .. } => Err(make_malformed_error()),
                };
                leaves?.into_iter().map(to_entry).collect()
            }
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                Ok(vec![chunk_index::single_chunk_entry(index_address, filtered_size, filters, rank)])
            }
            Some(ChunkIndexing::Implicit) => {
                let size = self.element_size as usize;
                chunk_index::collect_implicit_chunk_entries(
                    index_address,
                    max_shape,
                    chunk_shape,
                    size,
                    None,
                    file.len(),
                )
            }
            Some(ChunkIndexing::FixedArray { .. }) => collect_fixed_array_chunk_entries_storage(
                file,
                index_address,
                offset_size,
                length_size,
                max_shape,
                chunk_shape,
                None,
            ),
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                let max_shape = Some(&max_shape[..]);
                collect_extensible_array_chunk_entries_storage(
                    file,
                    index_address,
                    offset_size,
                    length_size,
                    shape,
                    max_shape,
                    chunk_shape,
                    None,
                )
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                file,
                index_address,
                offset_size,
                length_size,
                rank as u32,
                chunk_shape,
                None,
            ),
        }
    }

    fn get_index(&self) -> Hdf5Result<&[ChunkEntry]> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let mut index = self.read_index()?;
        index.sort_unstable_by(|first, second| first.offsets.cmp(&second.offsets));
        // Without this check, a chunk with an invalid offset would be treated as unwritten.
        let is_on_grid = |entry: &ChunkEntry| {
            entry.offsets.iter().zip(&self.chunk_shape).all(|(offset, &size)| offset.is_multiple_of(size.into()))
        };
        if !index.iter().all(is_on_grid) || !index.is_sorted_by(|first, second| first.offsets < second.offsets) {
            return Err(make_malformed_error());
        }
        Ok(self.index.get_or_init(|| index))
    }

    /// Returns the decoded chunk at `chunk_origin` (row, column), or `None` if it was never written.
    fn read_chunk(&self, chunk_origin: [u64; 2]) -> Hdf5Result<Option<Arc<Vec<u8>>>> {
        let mut offsets = vec![0; self.chunk_shape.len()];
        self.axes.into_iter().flatten().zip(chunk_origin).for_each(|(axis, offset)| offsets[axis] = offset);
        let index = self.get_index()?;
        let Ok(entry_index) = index.binary_search_by(|entry| entry.offsets.cmp(&offsets)) else { return Ok(None) };
        let key = ChunkKey { dataset_addr: self.index_address, chunk_offsets: offsets.into() };
        if let Some(chunk) = self.chunk_cache.get(&key) {
            return Ok(Some(chunk));
        }
        let ChunkEntry { address, size, filter_mask, .. } = index[entry_index];
        let size = if self.filters.is_empty() { self.chunk_length } else { size.try_into().unwrap_or(usize::MAX) };
        let chunk = filters::decode(self.file.read(address, size)?, &self.filters, filter_mask, self.chunk_length)?;
        Ok(Some(self.chunk_cache.insert(key, chunk)))
    }

    /// Returns the row count and column count of one chunk.
    fn get_chunk_grid(&self) -> [u64; 2] {
        self.axes.map(|axis| axis.map_or(1, |axis| self.chunk_shape[axis].into()))
    }

    /// Reads the elements of `rows` x `columns` in row-major order.
    fn read_rectangle(&self, rows: &Range<u64>, columns: &Range<u64>) -> Hdf5Result<Vec<u8>> {
        let (size, width) = (self.element_size as usize, (columns.end - columns.start) as usize);
        let element_count = (rows.end - rows.start) as usize * width;
        let mut out =
            self.fill.as_ref().map_or_else(|| vec![0; element_count * size], |fill| fill.repeat(element_count));
        let axis_stride = |axis: usize| self.chunk_shape[axis + 1..].iter().product::<u32>() as usize * size;
        let [row_stride, column_stride] = self.axes.map(|axis| axis.map_or(size, axis_stride));
        let [chunk_rows, chunk_columns] = self.get_chunk_grid();
        for row_range in split_range(rows.clone(), chunk_rows) {
            for column_range in split_range(columns.clone(), chunk_columns) {
                let [row_offset, column_offset] = [row_range.start % chunk_rows, column_range.start % chunk_columns];
                let Some(chunk) =
                    self.read_chunk([row_range.start - row_offset, column_range.start - column_offset])?
                else {
                    continue;
                };
                for (index, row) in row_range.clone().enumerate() {
                    let source =
                        &chunk[(row_offset as usize + index) * row_stride + column_offset as usize * column_stride..];
                    let first_index =
                        (row - rows.start) as usize * width + (column_range.start - columns.start) as usize;
                    let line =
                        &mut out[first_index * size..][..(column_range.end - column_range.start) as usize * size];
                    if column_stride == size {
                        line.copy_from_slice(&source[..line.len()]);
                    } else {
                        let elements = line.chunks_mut(size).zip(source.chunks(column_stride));
                        elements.for_each(|(element, source)| element.copy_from_slice(&source[..size]));
                    }
                }
            }
        }
        Ok(out)
    }
}

/// Splits `range` at the multiples of `size`.
fn split_range(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    (range.start / size..range.end.div_ceil(size))
        .map(move |index| range.start.max(index * size)..range.end.min((index + 1) * size))
}

impl Storage for ChunkedStorage {
    /// Tiles are aligned to chunk boundaries, so that each chunk is decoded once.
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        let size = self.element_size;
        let columns = span.start / size..span.end.div_ceil(size);
        let [chunk_rows, chunk_columns] = self.get_chunk_grid();
        let chunks_per_tile = (BLOCK_SIZE as u64 / (chunk_rows * chunk_columns * size)).max(1);
        let chunks_per_row = (columns.end - columns.start).div_ceil(chunk_columns);
        let rows_per_tile = chunk_rows * (chunks_per_tile / chunks_per_row).max(1);
        for rows in split_range(rows.start as u64..rows.end as u64, rows_per_tile) {
            for columns in split_range(columns.clone(), chunk_columns * chunks_per_tile) {
                let bytes = self.read_rectangle(&rows, &columns).map_err(|error| self.file.convert_error(error))?;
                let (span_start, span_end) = (columns.start * size, columns.end * size);
                on_tile(Tile {
                    rows: rows.start as usize..rows.end as usize,
                    span: span.start.max(span_start)..span.end.min(span_end),
                    bytes: &bytes[span.start.saturating_sub(span_start) as usize..],
                    stride: (span_end - span_start) as usize,
                });
            }
        }
        Ok(())
    }

    fn is_cheap_to_read(&self) -> bool {
        self.is_cheap_to_read
    }
}
