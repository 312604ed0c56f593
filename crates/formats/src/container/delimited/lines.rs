//! Reads a text file line by line, in blocks.

use crate::bytes::{BLOCK_SIZE, InputFile};
use memchr::{memchr, memchr_iter, memchr3};
use sca::{Result, ensure, format_thousands};
use std::ops::Range;

const MAX_LINE_LENGTH: usize = 16 << 20;

type Utf16Decoder = fn([u8; 2]) -> u16;

/// One line without its terminator. A quoted cell may contain line breaks.
#[derive(Clone)]
pub(super) struct Line {
    /// One-based line number.
    pub number: u64,
    /// False for a last line without a terminator, which may be truncated.
    pub is_terminated: bool,
    span: Range<usize>,
}

pub(super) struct LineReader<'a> {
    file: &'a InputFile,
    /// Decodes one UTF-16 code unit. `None` if the file has no UTF-16 byte-order mark.
    utf16_decoder: Option<Utf16Decoder>,
    /// Number of bytes read from the file.
    offset: u64,
    text: Vec<u8>,
    /// Offset of the next line in `text`.
    start: usize,
    number: u64,
    /// True until the first `rewind`; no line is discarded from `text` before then.
    retains_all_lines: bool,
}

impl<'a> LineReader<'a> {
    /// Returns `None` if `head` is not text.
    pub fn new(file: &'a InputFile, head: &[u8]) -> Option<Self> {
        let (utf16_decoder, rest): (Option<Utf16Decoder>, _) = match head {
            [0xff, 0xfe, rest @ ..] => (Some(u16::from_le_bytes), rest),
            [0xfe, 0xff, rest @ ..] => (Some(u16::from_be_bytes), rest),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => (None, rest),
        };
        let offset = head.len() as u64;
        let mut lines =
            Self { file, utf16_decoder, offset, text: Vec::new(), start: 0, number: 1, retains_all_lines: true };
        lines.append(rest);
        (!lines.text.iter().any(|byte| matches!(byte, 0..=8 | 14..=25))).then_some(lines)
    }

    pub fn get_text(&self, line: &Line) -> &[u8] {
        &self.text[line.span.clone()]
    }

    /// Seeks back to `line`. Afterwards `get_text` is valid only for the most recent line.
    pub fn rewind(&mut self, line: &Line) {
        (self.start, self.number, self.retains_all_lines) = (line.span.start, line.number, false);
    }

    /// The file offset of the next line.
    pub fn position(&self) -> u64 {
        let buffered_length = (self.text.len() - self.start) as u64;
        self.offset.saturating_sub(if self.utf16_decoder.is_some() { 2 * buffered_length } else { buffered_length })
    }

    pub fn next(&mut self) -> Result<Option<Line>> {
        loop {
            let (rest, is_eof) = (&self.text[self.start..], self.offset >= self.file.bytes.length());
            let (length, quoted_newlines) = measure_line(rest, is_eof || rest.len() > MAX_LINE_LENGTH);
            ensure!(
                length <= MAX_LINE_LENGTH,
                TooLarge,
                "Line {} of {} is longer than the limit of {} MiB. Save the traces with numpy.save.",
                format_thousands(self.number),
                self.file.name,
                MAX_LINE_LENGTH >> 20
            );
            // The LF of a CRLF terminator may be in the next block.
            if !is_eof && length + 1 >= rest.len() {
                self.read_block()?;
                continue;
            }
            let terminator_length = match rest[length..] {
                [] if length == 0 => return Ok(None),
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            let line = Line {
                number: self.number,
                is_terminated: terminator_length > 0,
                span: self.start..self.start + length,
            };
            self.start += length + terminator_length;
            self.number += 1 + quoted_newlines;
            return Ok(Some(line));
        }
    }

    fn read_block(&mut self) -> Result<()> {
        if !self.retains_all_lines {
            self.text.drain(..std::mem::take(&mut self.start));
        }
        let block = self.file.read_up_to(self.offset, BLOCK_SIZE)?;
        self.offset += block.len() as u64;
        self.append(&block);
        Ok(())
    }

    fn append(&mut self, block: &[u8]) {
        let Some(utf16_decoder) = self.utf16_decoder else { return self.text.extend_from_slice(block) };
        let units: Vec<u16> = block.as_chunks().0.iter().map(|&pair| utf16_decoder(pair)).collect();
        self.text.extend_from_slice(String::from_utf16_lossy(&units).as_bytes());
    }
}

/// Returns the length of the first line and the number of line breaks in its quoted cells. A quote that is not closed
/// at the end of a cell is a literal character, so that it cannot merge the following lines.
fn measure_line(text: &[u8], is_eof: bool) -> (usize, u64) {
    let (mut end, mut quoted_newlines) = (0, 0);
    while let Some(match_offset) = memchr3(b'\n', b'\r', b'"', &text[end..]) {
        end += match_offset;
        if text[end] != b'"' {
            return (end, quoted_newlines);
        }
        let is_opening_quote = end == 0 || b",;\t|\"".contains(&text[end - 1]);
        end += 1;
        let is_cell_end = |index: usize| text.get(index).is_none_or(|byte| b",;\t|\" \r\n".contains(byte));
        match is_opening_quote.then(|| memchr(b'"', &text[end..])) {
            Some(None) if !is_eof => break,
            Some(Some(length)) if is_cell_end(end + length + 1) => {
                quoted_newlines += memchr_iter(b'\n', &text[end..end + length]).count() as u64;
                end += length + 1;
            }
            _ => {}
        }
    }
    (text.len(), quoted_newlines)
}
