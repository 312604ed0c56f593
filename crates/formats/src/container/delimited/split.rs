//! Splits a line into cells.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::memchr;
use std::ops::Range;

/// Delimiter value that matches any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';
/// Delimiter value for lines that consist of a single cell.
pub(super) const NO_DELIMITER: u8 = 0;

pub(super) struct Splitter {
    pub delimiter: u8,
    /// Created on the first line that contains quotes.
    reader: Option<Box<Reader>>,
    unquoted: Vec<u8>,
    spans: Vec<Range<usize>>,
}

pub(super) struct Cells<'a> {
    text: &'a [u8],
    spans: &'a [Range<usize>],
}

impl<'a> Cells<'a> {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Returns the cell without surrounding whitespace and quotes, or an empty slice if `column` is out of range.
    #[inline(always)]
    pub fn get(&self, column: usize) -> &'a [u8] {
        self.spans.get(column).map_or(&[], |span| trim(&self.text[span.clone()], is_padding))
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(|column| self.get(column))
    }
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, reader: None, unquoted: Vec::new(), spans: Vec::new() }
    }

    pub fn split<'a>(&'a mut self, line: &'a [u8]) -> Cells<'a> {
        let mut text = strip_brackets(line);
        self.spans.clear();
        if memchr(b'"', text).is_some() {
            self.unquote(text);
            text = &self.unquoted;
        } else {
            let alternate_delimiter = if self.delimiter == SPACES { b'\t' } else { self.delimiter };
            let mut start = 0;
            for (end, &byte) in text.iter().enumerate() {
                if byte == self.delimiter || byte == alternate_delimiter {
                    self.spans.push(start..end);
                    start = end + 1;
                }
            }
            self.spans.push(start..text.len());
        }
        if self.delimiter == SPACES {
            self.spans.retain(|span| !span.is_empty());
        }
        Cells { text, spans: &self.spans }
    }

    fn unquote(&mut self, mut line: &[u8]) {
        let build = || Box::new(ReaderBuilder::new().delimiter(self.delimiter).build());
        let reader = self.reader.get_or_insert_with(build);
        reader.reset();
        self.unquoted.resize(line.len() + 1, 0);
        let (mut start, mut end) = (0, 0);
        loop {
            let (result, bytes_read, bytes_written) = reader.read_field(line, &mut self.unquoted[end..]);
            (line, end) = (&line[bytes_read..], end + bytes_written);
            match result {
                ReadFieldResult::Field { .. } => self.spans.push(std::mem::replace(&mut start, end)..end),
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull | ReadFieldResult::End => return,
            }
        }
    }
}

#[inline(always)]
fn is_padding(byte: u8) -> bool {
    byte <= b' ' || byte == b'"' || byte == b'\''
}

#[inline(always)]
fn trim(mut text: &[u8], should_trim: impl Fn(u8) -> bool) -> &[u8] {
    while let [first, rest @ ..] = text
        && should_trim(*first)
    {
        text = rest;
    }
    while let [rest @ .., last] = text
        && should_trim(*last)
    {
        text = rest;
    }
    text
}

/// Removes the brackets of a line that is a Python or C list literal.
fn strip_brackets(line: &[u8]) -> &[u8] {
    let [b'[' | b'{', inner @ .., b']' | b'}'] = trim(line, |byte| matches!(byte, b' ' | b'\t' | b',' | b';')) else {
        return line;
    };
    trim(inner, |byte| matches!(byte, b'[' | b']' | b'{' | b'}'))
}

/// Whether `line` has only padding and delimiters, which is how spreadsheets save an empty row.
pub(super) fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|&byte| is_padding(byte) || matches!(byte, b',' | b';' | b'|'))
}

/// Returns the comment text if `line` is a comment. NumPy writes a table's header as a comment.
pub(super) fn strip_comment_prefix(line: &[u8]) -> Option<&[u8]> {
    match line.trim_ascii_start() {
        text @ [b'#', ..] if super::cell::is_spreadsheet_error(text) => None,
        [b'#' | b'%', rest @ ..] | [b'/', b'/', rest @ ..] | [b'`', b'`', b'`', rest @ ..] => Some(rest),
        _ => None,
    }
}
