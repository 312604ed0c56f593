//! A read-ahead cache that merges many small reads into a few large ones.

use super::{BLOCK_SIZE, Bytes, ensure_in_bounds};
use sca::Result;
use std::{cell::RefCell, rc::Rc};

/// Minimum fetch size for a non-sequential read, such as one that traverses a file's metadata.
const PAGE_SIZE: usize = 128 << 10;
/// Reads of at least this size bypass the cache. A read after a smaller gap counts as sequential.
const LARGE_READ_SIZE: usize = 1 << 20;
const CAPACITY: usize = 3 * BLOCK_SIZE;

struct Window {
    start: u64,
    content: Vec<u8>,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.content.len() as u64
    }
}

pub(crate) struct CachedBytes {
    bytes: Rc<dyn Bytes>,
    /// In LRU order: the most recently used window is last.
    windows: RefCell<Vec<Window>>,
}

impl CachedBytes {
    pub fn new(bytes: Rc<dyn Bytes>) -> Self {
        Self { bytes, windows: RefCell::default() }
    }

    /// Reads a new window at `offset`. The read-ahead size doubles with each sequential fetch.
    fn fetch_window(&self, windows: &mut Vec<Window>, offset: u64, min_length: usize) -> Result<Window> {
        let previous_window =
            windows.iter().rfind(|window| (window.end()..window.end() + LARGE_READ_SIZE as u64).contains(&offset));
        let read_ahead =
            previous_window.map_or(PAGE_SIZE, |window| (2 * window.content.len()).clamp(PAGE_SIZE, BLOCK_SIZE));
        let length = (self.length() - offset).min(read_ahead.max(min_length) as u64) as usize;
        while windows.iter().map(|window| window.content.len().max(PAGE_SIZE)).sum::<usize>() + length > CAPACITY {
            windows.remove(0);
        }
        let mut content = vec![0; length];
        self.bytes.read_at(offset, &mut content)?;
        Ok(Window { start: offset, content })
    }
}

impl Bytes for CachedBytes {
    fn length(&self) -> u64 {
        self.bytes.length()
    }

    fn read_at(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        ensure_in_bounds(self, offset, out.len())?;
        if out.len() >= LARGE_READ_SIZE {
            return self.bytes.read_at(offset, out);
        }
        let mut windows = self.windows.borrow_mut();
        while !out.is_empty() {
            let window = match windows.iter().rposition(|window| (window.start..window.end()).contains(&offset)) {
                Some(index) => windows.remove(index),
                None => self.fetch_window(&mut windows, offset, out.len())?,
            };
            let available = &window.content[(offset - window.start) as usize..];
            let (target, rest) = out.split_at_mut(available.len().min(out.len()));
            target.copy_from_slice(&available[..target.len()]);
            offset += target.len() as u64;
            out = rest;
            windows.push(window);
        }
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        self.bytes.verify()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::tests::{assert_random_reads_match, generate_content};

    #[test]
    fn returns_source_bytes_with_bounded_memory() {
        let expected = generate_content(2 * CAPACITY);
        let cached = CachedBytes::new(Rc::new(expected.clone()));
        assert_random_reads_match(&cached, &expected);
        for (index, chunk) in expected.chunks_exact(100_000).enumerate() {
            let mut out = vec![0; chunk.len()];
            cached.read_at(index as u64 * 100_000, &mut out).unwrap();
            assert!(out == chunk);
            assert!(cached.windows.borrow().iter().map(|window| window.content.len()).sum::<usize>() <= CAPACITY);
        }
    }
}
