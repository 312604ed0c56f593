//! Random access to bytes, with 64-bit offsets.

mod cached;
mod inflated;

pub(crate) use cached::CachedBytes;
pub(crate) use inflated::InflatedBytes;

use sca::{Result, ensure, format_thousands};
use std::rc::Rc;

/// Size of one bulk read. In a browser, the fixed cost of a read equals that of copying megabytes.
pub(crate) const BLOCK_SIZE: usize = 4 << 20;

/// A random-access byte source, such as a file.
pub trait Bytes {
    /// The size in bytes.
    fn length(&self) -> u64;

    /// Fills `out` with the bytes at `offset`. This crate never reads beyond [`Bytes::length`].
    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()>;

    /// Verifies the checksum of the entire content, if the source has one.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the bytes are in memory instead of in a file.
    fn is_in_memory(&self) -> bool {
        false
    }
}

/// A file selected by the user.
#[derive(Clone)]
pub struct InputFile {
    /// The file name, with its relative path if it is part of a selected directory.
    pub name: String,
    /// The file's content.
    pub bytes: Rc<dyn Bytes>,
}

impl InputFile {
    /// Returns a `TruncatedFile` error if the file is shorter than `end` bytes.
    pub(crate) fn ensure_min_length(&self, end: u64) -> Result<()> {
        ensure_min_length(&self.name, self.bytes.length(), end)
    }

    /// Wraps the file in a read-ahead cache, for parsers that make many small reads.
    pub(crate) fn with_cache(&self) -> Self {
        Self { name: self.name.clone(), bytes: Rc::new(CachedBytes::new(self.bytes.clone())) }
    }

    /// Reads at most `limit` bytes starting at `offset`.
    pub(crate) fn read_up_to(&self, offset: u64, limit: usize) -> Result<Vec<u8>> {
        let mut out = vec![0; self.bytes.length().saturating_sub(offset).min(limit as u64) as usize];
        if !out.is_empty() {
            self.bytes.read_at(offset, &mut out)?;
        }
        Ok(out)
    }
}

fn ensure_min_length(name: &str, length: u64, end: u64) -> Result<()> {
    ensure!(
        end <= length,
        TruncatedFile,
        "{name} is truncated: it has {} bytes and needs at least {}. Download or copy it again.",
        format_thousands(length),
        format_thousands(end)
    );
    Ok(())
}

fn ensure_in_bounds(bytes: &dyn Bytes, offset: u64, count: usize) -> Result<()> {
    ensure_min_length("The file", bytes.length(), offset.saturating_add(count as u64))
}

impl Bytes for Vec<u8> {
    fn length(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        ensure_in_bounds(self, offset, out.len())?;
        out.copy_from_slice(&self[offset as usize..][..out.len()]);
        Ok(())
    }

    fn is_in_memory(&self) -> bool {
        true
    }
}

/// Placeholder for the file of an array whose storage opens and verifies its own files.
pub(crate) struct ClosedFile;

impl Bytes for ClosedFile {
    fn length(&self) -> u64 {
        0
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        ensure_in_bounds(self, offset, out.len())
    }
}

/// A subrange of another byte source.
pub(crate) struct ByteSlice {
    pub source: Rc<dyn Bytes>,
    pub start: u64,
    pub length: u64,
}

impl Bytes for ByteSlice {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        ensure_in_bounds(self, offset, out.len())?;
        self.source.read_at(self.start + offset, out)
    }

    fn verify(&self) -> Result<()> {
        self.source.verify()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use sca::Code;
    use sca::random::SeededRng;

    /// Generates `length` random, compressible bytes.
    pub fn generate_content(length: usize) -> Vec<u8> {
        let mut rng = SeededRng::seed_from_u64(1);
        (0..length).map(|_| rng.random::<u8>() & 15).collect()
    }

    pub fn assert_random_reads_match(bytes: &dyn Bytes, expected: &[u8]) {
        let mut rng = SeededRng::seed_from_u64(2);
        for _ in 0..60 {
            let offset = rng.random_range(0..expected.len());
            let max_length = (expected.len() - offset).min(1 << rng.random_range(0..22));
            let mut out = vec![0; rng.random_range(0..=max_length)];
            bytes.read_at(offset as u64, &mut out).unwrap();
            assert!(out == expected[offset..][..out.len()], "{} bytes at {offset}", out.len());
        }
        for offset in [expected.len() as u64 - 1, u64::MAX] {
            assert_eq!(bytes.read_at(offset, &mut [0; 2]).unwrap_err().code, Code::TruncatedFile);
        }
    }

    #[test]
    fn byte_slice_reads_only_its_range() {
        let source = generate_content(5_000);
        assert_random_reads_match(
            &ByteSlice { source: Rc::new(source.clone()), start: 100, length: 900 },
            &source[100..1_000],
        );
    }
}
