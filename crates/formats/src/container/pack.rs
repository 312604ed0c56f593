//! A pack caches the parsed data and listing of files that are slow to list (text, compressed MATLAB files, many small
//! files), so that each worker does not parse them again. It is never persisted.
//!
//! Layout: the signature, the array data, a JSON index, and the offset of that index.

use super::listing::{Entry, FileLister, Listing, sum_array_bytes};
use crate::array::{Array, Matrix, NumberType};
use crate::bytes::{BLOCK_SIZE, ByteSlice, Bytes, InputFile};
use crate::text::KeyRedactor;
use sca::{Error, Result};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

const SIGNATURE: &[u8] = b"\0stillpoint pack\0";
/// Flush interval in files, so that progress is also reported for very small files.
const FILES_PER_FLUSH: usize = 1_000;

#[derive(Serialize, Deserialize)]
struct PackIndex {
    redactor: KeyRedactor,
    /// Each file's name and listing. The listing is `None` if the file is passed separately, after the pack.
    files: Vec<(String, Option<PackedListing>)>,
}

/// A serializable [`Listing`]. Its data is stored in the pack in field order.
#[derive(Serialize, Deserialize)]
struct PackedListing {
    formats: Vec<String>,
    arrays: Vec<PackedArray>,
    /// Pairs of name and size in bytes.
    entries: Vec<(String, u64)>,
    headerless: Vec<(String, u64)>,
    skipped_files: Vec<(String, Error)>,
}

/// The id, shape and type name, and the matrix's number type, row count and column count.
#[derive(Serialize, Deserialize)]
struct PackedArray(String, Vec<u64>, String, Result<(NumberType, usize, usize)>);

/// Writes a pack of `files`, calling `write` with each chunk and the progress from 0 to 1.
///
/// Returns the indices of the files that were not packed. The pack (with an empty name) followed by those files
/// replaces `files`. Returns `None` if the pack would contain no data.
pub fn write_pack(files: &[InputFile], write: &mut dyn FnMut(&[u8], f64)) -> Result<Option<Vec<usize>>> {
    let mut lister = FileLister::default();
    let named_files = lister.assign_names(files)?;
    let (mut listings, mut unpacked_indices) = (Vec::new(), Vec::new());
    let (mut pending, mut bytes_written) = (SIGNATURE.to_vec(), 0);
    let mut flush = |pending: &mut Vec<u8>, files_done: usize| {
        write(pending, files_done as f64 / named_files.len() as f64);
        bytes_written += pending.len() as u64;
        pending.clear();
        bytes_written
    };
    for (files_done, (index, file)) in named_files.iter().enumerate() {
        let listing = lister.list_file(file, named_files.len())?;
        let is_in_memory = sum_array_bytes(&listing.arrays, false) == 0
            && listing.entries.iter().all(|entry| entry.unopened.is_none())
            && listing.headerless.iter().all(|file| file.bytes.is_in_memory());
        let mut append = |bytes: Vec<u8>| {
            pending.extend(bytes);
            if pending.len() >= BLOCK_SIZE {
                flush(&mut pending, files_done);
            }
        };
        listings.push((file.name.clone(), is_in_memory.then(|| pack_listing(listing, &mut append)).transpose()?));
        unpacked_indices.extend((!is_in_memory).then_some(*index));
        if files_done % FILES_PER_FLUSH == FILES_PER_FLUSH - 1 {
            flush(&mut pending, files_done);
        }
    }
    let start = flush(&mut pending, named_files.len());
    if start == SIGNATURE.len() as u64 {
        return Ok(None);
    }
    let index = PackIndex { redactor: lister.redactor, files: listings };
    let mut footer = serde_json::to_vec(&index).expect("all map keys in PackIndex are strings");
    footer.extend(start.to_le_bytes());
    flush(&mut footer, named_files.len());
    Ok(Some(unpacked_indices))
}

fn pack_listing(listing: Listing, append: &mut dyn FnMut(Vec<u8>)) -> Result<PackedListing> {
    let mut arrays = Vec::new();
    for Array { id, shape, type_name, matrix, .. } in listing.arrays {
        if let Ok(matrix) = &matrix {
            let rows_per_chunk = (BLOCK_SIZE / (matrix.column_count * matrix.number_type.size)).max(1);
            for first_row in (0..matrix.row_count).step_by(rows_per_chunk) {
                append(
                    matrix.read_raw(
                        first_row..matrix.row_count.min(first_row + rows_per_chunk),
                        0..matrix.column_count,
                    )?,
                );
            }
        }
        arrays.push(PackedArray(
            id,
            shape,
            type_name,
            matrix.map(|matrix| (matrix.number_type, matrix.row_count, matrix.column_count)),
        ));
    }
    let mut headerless = Vec::new();
    for file in listing.headerless {
        append(file.read_up_to(0, usize::MAX)?);
        headerless.push((file.name, file.bytes.length()));
    }
    let entries = listing.entries.into_iter().map(|entry| (entry.id, entry.size)).collect();
    Ok(PackedListing { formats: listing.formats, arrays, entries, headerless, skipped_files: listing.skipped_files })
}

/// Restores the file names and listings from a pack and the unpacked files after it. Returns `None` if the first file
/// is not a pack.
pub(super) fn unpack(files: &[InputFile], lister: &mut FileLister) -> Result<Option<Vec<(String, Listing)>>> {
    // Only a pack has an empty name, so other files need no signature read.
    let Some((pack, unpacked_files)) = files.split_first().filter(|(first, _)| first.name.is_empty()) else {
        return Ok(None);
    };
    if pack.read_up_to(0, SIGNATURE.len())? != SIGNATURE {
        return Ok(None);
    }
    let (end, mut start) = (pack.bytes.length() - 8, [0; 8]);
    pack.bytes.read_at(end, &mut start)?;
    let json = pack.read_up_to(u64::from_le_bytes(start), end.saturating_sub(u64::from_le_bytes(start)) as usize)?;
    let index_error = || super::make_corruption_error("The file", "its index cannot be read");
    let index: PackIndex = serde_json::from_slice(&json).map_err(|_| index_error())?;
    lister.redactor = index.redactor;

    let (source, mut position) = (pack.with_cache().bytes, SIGNATURE.len() as u64);
    let mut next_slice = |length: u64| -> Rc<dyn Bytes> {
        position += length;
        Rc::new(ByteSlice { source: source.clone(), start: position - length, length })
    };
    let (file_count, mut unpacked_files) = (index.files.len(), unpacked_files.iter());
    let restore_listing = |(name, packed): (String, Option<PackedListing>)| {
        let listing = match packed {
            Some(packed) => unpack_listing(packed, &mut next_slice),
            None => {
                let bytes = unpacked_files.next().ok_or_else(index_error)?.bytes.clone();
                lister.list_file(&InputFile { name: name.clone(), bytes }, file_count)?
            }
        };
        Ok((name, listing))
    };
    index.files.into_iter().map(restore_listing).collect::<Result<_>>().map(Some)
}

fn unpack_listing(packed: PackedListing, next_slice: &mut dyn FnMut(u64) -> Rc<dyn Bytes>) -> Listing {
    let PackedListing { formats, arrays, entries, headerless, skipped_files } = packed;
    let restore_array = |PackedArray(id, shape, type_name, dimensions)| {
        let file = next_slice(dimensions.as_ref().map_or(0, |&(number_type, row_count, column_count)| {
            row_count as u64 * (column_count * number_type.size) as u64
        }));
        let matrix = dimensions.map(|(number_type, row_count, column_count)| {
            Matrix::from_bytes(file.clone(), number_type, row_count, column_count)
        });
        Array { id, shape, type_name, matrix, file }
    };
    Listing {
        formats,
        arrays: arrays.into_iter().map(restore_array).collect(),
        entries: entries.into_iter().map(|(id, size)| Entry { id, size, unopened: None }).collect(),
        headerless: headerless
            .into_iter()
            .map(|(name, length)| InputFile { name, bytes: next_slice(length) })
            .collect(),
        skipped_files,
    }
}
