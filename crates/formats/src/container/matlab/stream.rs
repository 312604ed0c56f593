//! Reads the bytes of one variable sequentially, decompressing them if necessary.

use crate::bytes::{Bytes, CachedBytes, InputFile};
use crate::container::make_corruption_error;
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use sca::{Error, Result};
use std::ops::Range;

/// Number of bytes processed per iteration.
pub(super) const BUFFER_SIZE: u64 = 64 << 10;

/// Serves small reads from the file's first bytes (`head`) or from a read-ahead cache.
pub(super) struct Reader<'a> {
    file: &'a InputFile,
    head: &'a [u8],
    cached: CachedBytes,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a InputFile, head: &'a [u8]) -> Self {
        Self { file, head, cached: CachedBytes::new(file.bytes.clone()) }
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let end = offset + out.len() as u64;
        self.file.ensure_min_length(end)?;
        if end > self.head.len() as u64 {
            return self.cached.read_at(offset, out);
        }
        out.copy_from_slice(&self.head[offset as usize..end as usize]);
        Ok(())
    }
}

struct Inflater {
    decoder: Box<InflateState>,
    input: Vec<u8>,
    /// Number of bytes of `input` already consumed.
    input_offset: usize,
    is_finished: bool,
}

pub(super) struct Stream<'a> {
    reader: &'a Reader<'a>,
    /// The unread byte range of the file.
    remaining: Range<u64>,
    inflater: Option<Inflater>,
    /// Number of bytes returned or skipped so far.
    pub position: u64,
    pub big_endian: bool,
}

impl<'a> Stream<'a> {
    pub fn new(reader: &'a Reader, range: Range<u64>, big_endian: bool) -> Result<Self> {
        reader.file.ensure_min_length(range.end)?;
        Ok(Self { reader, remaining: range, inflater: None, position: 0, big_endian })
    }

    pub fn into_inflating(self) -> Self {
        let decoder = InflateState::new_boxed(DataFormat::Zlib);
        Self { inflater: Some(Inflater { decoder, input: Vec::new(), input_offset: 0, is_finished: false }), ..self }
    }

    /// The file offset of the next byte, or `None` if the stream is compressed.
    pub fn file_offset(&self) -> Option<u64> {
        self.inflater.is_none().then_some(self.remaining.start)
    }

    pub fn make_corruption_error(&self, reason: &str) -> Error {
        make_corruption_error(&self.reader.file.name, reason)
    }

    pub fn ensure(&self, is_valid: bool, reason: &str) -> Result<()> {
        if is_valid { Ok(()) } else { Err(self.make_corruption_error(reason)) }
    }

    pub fn read(&mut self, out: &mut [u8]) -> Result<()> {
        if let Some(start) = self.file_offset() {
            self.skip(out.len() as u64)?;
            return self.reader.read_at(start, out);
        }
        let bytes_written = self.inflate(out)?;
        self.ensure(bytes_written == out.len(), "a variable ends before its stated size")
    }

    pub fn read_u32(&mut self) -> Result<u32> {
        let mut bytes = [0; 4];
        self.read(&mut bytes)?;
        Ok(if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    pub fn skip(&mut self, mut count: u64) -> Result<()> {
        if self.inflater.is_none() {
            self.ensure(count <= self.remaining.end - self.remaining.start, "a variable ends before its stated size")?;
            self.remaining.start += count;
            self.position += count;
            return Ok(());
        }
        let mut skipped = vec![0; count.min(BUFFER_SIZE) as usize];
        while count > 0 {
            skipped.truncate(count.min(BUFFER_SIZE) as usize);
            self.read(&mut skipped)?;
            count -= skipped.len() as u64;
        }
        Ok(())
    }

    /// Decompresses the remaining bytes to verify the trailing checksum.
    pub fn verify(mut self) -> Result<()> {
        while self.inflate(&mut [0; 4_096])? > 0 {}
        Ok(())
    }

    /// Decompresses until `out` is full or the stream ends. Returns the number of bytes written.
    fn inflate(&mut self, out: &mut [u8]) -> Result<usize> {
        let Some(inflater) = &mut self.inflater else { return Ok(0) };
        let mut bytes_written = 0;
        while bytes_written < out.len() && !inflater.is_finished {
            if inflater.input_offset == inflater.input.len() {
                inflater.input.resize((self.remaining.end - self.remaining.start).min(BUFFER_SIZE) as usize, 0);
                self.reader.read_at(self.remaining.start, &mut inflater.input)?;
                self.remaining.start += inflater.input.len() as u64;
                inflater.input_offset = 0;
            }
            let input = &inflater.input[inflater.input_offset..];
            let result = inflate(&mut inflater.decoder, input, &mut out[bytes_written..], MZFlush::None);
            inflater.is_finished = result.status == Ok(MZStatus::StreamEnd);
            if !inflater.is_finished && (result.status.is_err() || result.bytes_consumed + result.bytes_written == 0) {
                return Err(self.make_corruption_error("a compressed variable cannot be inflated"));
            }
            inflater.input_offset += result.bytes_consumed;
            bytes_written += result.bytes_written;
        }
        self.position += bytes_written as u64;
        Ok(bytes_written)
    }
}
