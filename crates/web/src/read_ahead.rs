//! Reads many small files ahead as one blob. A browser read costs about the same for ten small files as for one.

use crate::blob::read_into;
use js_sys::Array;
use std::{cell::RefCell, ops::Range};
use web_sys::{Blob, File};

/// The size in bytes above which a file is not read ahead.
const MAX_FILE_SIZE: f64 = (256 << 10) as f64;
const MAX_CACHED_BYTES: usize = 4 << 20;
const MAX_CACHED_FILES: usize = 1_024;
/// Read-ahead starts after this many files were requested in sequence.
const MIN_SEQUENCE_LENGTH: usize = 8;

/// Detects sequential reads of `files`, and caches the contents of the next ones.
pub struct ReadAheadCache {
    files: Vec<File>,
    state: RefCell<CacheState>,
}

#[derive(Default)]
struct CacheState {
    /// The indices of the files most recently requested in sequence.
    sequence: Range<usize>,
    /// The index of the first file in `bytes`.
    first_index: usize,
    /// The range of each cached file in `bytes`.
    byte_ranges: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

impl CacheState {
    fn get_cached_file(&self, index: usize) -> Option<&[u8]> {
        self.bytes.get(self.byte_ranges.get(index.checked_sub(self.first_index)?)?.clone())
    }
}

impl ReadAheadCache {
    /// Creates an empty cache.
    pub fn new(files: Vec<File>) -> Self {
        Self { files, state: RefCell::default() }
    }

    /// Fills `out` from file `index` at `offset`. Returns false on a cache miss: the caller must then read the file
    /// directly, which also reports any error.
    pub fn read_at(&self, index: usize, offset: u64, out: &mut [u8]) -> bool {
        let state = &mut *self.state.borrow_mut();
        // Hidden files are skipped, so a sequence may have small gaps.
        let is_sequential = (state.sequence.end.saturating_sub(1)..state.sequence.end + 2).contains(&index);
        state.sequence = if is_sequential { state.sequence.start } else { index }..index + 1;
        if state.get_cached_file(index).is_none() && state.sequence.len() >= MIN_SEQUENCE_LENGTH {
            // Read at most as many files as the sequence has so far, which bounds the wasted reads.
            self.read_ahead(state, index, state.sequence.len().min(MAX_CACHED_FILES));
        }
        let slice =
            state.get_cached_file(index).and_then(|bytes| bytes.get(usize::try_from(offset).ok()?..)?.get(..out.len()));
        slice.map(|slice| out.copy_from_slice(slice)).is_some()
    }

    fn read_ahead(&self, state: &mut CacheState, first_index: usize, file_count: usize) {
        let (parts, mut byte_ranges, mut end) = (Array::new(), Vec::new(), 0);
        for file in self.files[first_index..].iter().take(file_count).take_while(|file| file.size() <= MAX_FILE_SIZE) {
            parts.push(file);
            byte_ranges.push(end..end + file.size() as usize);
            end += file.size() as usize;
            if end >= MAX_CACHED_BYTES {
                break;
            }
        }
        if byte_ranges.is_empty() {
            return;
        }
        let mut bytes = vec![0; end];
        match Blob::new_with_blob_sequence(&parts).and_then(|blob| read_into(&blob, &mut bytes)) {
            Ok(true) => (state.first_index, state.byte_ranges, state.bytes) = (first_index, byte_ranges, bytes),
            _ => state.sequence = first_index..first_index + 1,
        }
    }
}
