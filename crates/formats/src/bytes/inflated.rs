//! Random access to a deflate stream without decompressing all of it into memory.
//!
//! Deflate can only be decoded sequentially. The first pass therefore saves the decoder state at regular intervals, and
//! a seek resumes from the nearest preceding checkpoint.

use super::{Bytes, ensure_in_bounds};
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use rawzip::Crc32;
use sca::{Result, ensure, format_thousands};
use std::{cell::RefCell, rc::Rc};

/// One decoder state takes 44 kB, so the checkpoints take at most 12 MB.
const MAX_CHECKPOINTS: u64 = 256;
const MIN_CHECKPOINT_INTERVAL: u64 = 1 << 20;
const INPUT_BUFFER_SIZE: usize = 32 << 10;

#[derive(Clone)]
struct DecoderCursor {
    decoder: Box<InflateState>,
    input_offset: u64,
    output_offset: u64,
    is_finished: bool,
}

struct InflateProgress {
    cursor: DecoderCursor,
    /// Checkpoint `n` is at output offset `n * checkpoint_interval()`.
    checkpoints: Vec<DecoderCursor>,
    /// CRC-32 of the first `checksummed_length` bytes.
    checksum: Crc32,
    checksummed_length: u64,
    is_verified: bool,
}

pub(crate) struct InflatedBytes {
    name: String,
    deflated: Rc<dyn Bytes>,
    length: u64,
    expected_checksum: u32,
    /// Created on the first read, so that listing an archive allocates no decoder.
    progress: RefCell<Option<InflateProgress>>,
}

impl InflatedBytes {
    pub fn new(name: String, deflated: Rc<dyn Bytes>, length: u64, expected_checksum: u32) -> Self {
        Self { name, deflated, length, expected_checksum, progress: RefCell::default() }
    }

    fn checkpoint_interval(&self) -> u64 {
        self.length.div_ceil(MAX_CHECKPOINTS).max(MIN_CHECKPOINT_INTERVAL)
    }

    fn ensure_valid(&self, is_valid: bool, reason: &str) -> Result<()> {
        ensure!(is_valid, DamagedFile, "{} is damaged: {reason}. Download or copy the archive again.", self.name);
        Ok(())
    }

    /// Decodes until `out` is full or the stream ends. Returns the number of bytes written.
    fn decode(&self, cursor: &mut DecoderCursor, out: &mut [u8]) -> Result<usize> {
        let mut buffer = [0; INPUT_BUFFER_SIZE];
        let mut bytes_written = 0;
        while bytes_written < out.len() && !cursor.is_finished {
            let input =
                &mut buffer[..(self.deflated.length() - cursor.input_offset).min(INPUT_BUFFER_SIZE as u64) as usize];
            self.deflated.read_at(cursor.input_offset, input)?;
            let result = inflate(&mut cursor.decoder, input, &mut out[bytes_written..], MZFlush::None);
            cursor.is_finished = result.status == Ok(MZStatus::StreamEnd);
            let made_progress = result.status.is_ok() && result.bytes_consumed + result.bytes_written > 0;
            self.ensure_valid(made_progress || cursor.is_finished, "it cannot be inflated")?;
            cursor.input_offset += result.bytes_consumed as u64;
            bytes_written += result.bytes_written;
        }
        cursor.output_offset += bytes_written as u64;
        Ok(bytes_written)
    }

    /// Decodes the next bytes into `out`, saving checkpoints and adding new bytes to the checksum.
    fn advance(&self, progress: &mut InflateProgress, mut out: &mut [u8]) -> Result<()> {
        let checkpoint_interval = self.checkpoint_interval();
        while !out.is_empty() {
            let start = progress.cursor.output_offset;
            let (chunk, rest) =
                out.split_at_mut((checkpoint_interval - start % checkpoint_interval).min(out.len() as u64) as usize);
            let bytes_written = self.decode(&mut progress.cursor, chunk)?;
            self.ensure_valid(bytes_written == chunk.len(), "it ends before its stated size")?;
            if progress.cursor.output_offset > progress.checksummed_length {
                progress.checksum.update(&chunk[(progress.checksummed_length - start) as usize..]);
                progress.checksummed_length = progress.cursor.output_offset;
            }
            if progress.cursor.output_offset == progress.checkpoints.len() as u64 * checkpoint_interval {
                progress.checkpoints.push(progress.cursor.clone());
            }
            out = rest;
        }
        Ok(())
    }

    fn seek(&self, progress: &mut InflateProgress, offset: u64) -> Result<()> {
        let checkpoint =
            &progress.checkpoints[((offset / self.checkpoint_interval()) as usize).min(progress.checkpoints.len() - 1)];
        if !(checkpoint.output_offset..=offset).contains(&progress.cursor.output_offset) {
            progress.cursor = checkpoint.clone();
        }
        let mut skipped = vec![0; (offset - progress.cursor.output_offset).min(MIN_CHECKPOINT_INTERVAL) as usize];
        while progress.cursor.output_offset < offset {
            skipped.truncate((offset - progress.cursor.output_offset).min(MIN_CHECKPOINT_INTERVAL) as usize);
            self.advance(progress, &mut skipped)?;
        }
        Ok(())
    }

    fn read(&self, progress: &mut InflateProgress, offset: u64, out: &mut [u8]) -> Result<()> {
        self.seek(progress, offset)?;
        self.advance(progress, out)?;
        if progress.cursor.output_offset == self.length {
            ensure!(
                self.decode(&mut progress.cursor, &mut [0])? == 0,
                ArchiveOverflow,
                "{} inflates past its stated size of {} bytes. The archive is damaged or hostile: get another copy.",
                self.name,
                format_thousands(self.length)
            );
            self.ensure_valid(progress.checksum.checksum() == self.expected_checksum, "its checksum is wrong")?;
            progress.is_verified = true;
        }
        Ok(())
    }
}

impl Bytes for InflatedBytes {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        ensure_in_bounds(self, offset, out.len())?;
        let mut progress = self.progress.take().unwrap_or_else(|| {
            let decoder = InflateState::new_boxed(DataFormat::Raw);
            let cursor = DecoderCursor { decoder, input_offset: 0, output_offset: 0, is_finished: false };
            InflateProgress {
                checkpoints: vec![cursor.clone()],
                cursor,
                checksum: Crc32::new(),
                checksummed_length: 0,
                is_verified: false,
            }
        });
        // A failed read leaves the decoder in an undefined state, so it is dropped and the next read restarts.
        self.read(&mut progress, offset, out)?;
        self.progress.replace(Some(progress));
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let is_verified = self.progress.borrow().as_ref().is_some_and(|progress| progress.is_verified);
        if is_verified { Ok(()) } else { self.read_at(self.length, &mut []) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::tests::{assert_random_reads_match, generate_content};
    use sca::Code;

    fn make_member(content: &[u8], length: usize, checksum: u32) -> InflatedBytes {
        let deflated = miniz_oxide::deflate::compress_to_vec(content, 1);
        InflatedBytes::new("member".into(), Rc::new(deflated), length as u64, checksum)
    }

    #[test]
    fn supports_random_access_reads() {
        for length in [1, 70_000, 3 << 20, (3 << 20) + 1] {
            let expected = generate_content(length);
            let member = make_member(&expected, length, rawzip::crc32(&expected));
            assert_random_reads_match(&member, &expected);
            member.verify().unwrap();
        }
    }

    #[test]
    fn rejects_wrong_size_or_checksum_on_every_call() {
        let expected = generate_content(1_000);
        let checksum = rawzip::crc32(&expected);
        for (length, checksum, code) in [
            (999, checksum, Code::ArchiveOverflow),
            (1_001, checksum, Code::DamagedFile),
            (1_000, 0, Code::DamagedFile),
        ] {
            let member = make_member(&expected, length, checksum);
            assert_eq!([member.verify(), member.verify()].map(|result| result.unwrap_err().code), [code; 2]);
        }
    }
}
