//! Decodes blocks that are stored as strings of hex digits.
//!
//! The character codes could be mistaken for a longer key, and many files store them as plain bytes. Detection
//! therefore uses the content, not the type: random bytes almost never form 32 consecutive hex digits.

use super::{Array, Matrix, NumberKind, NumberType, Storage, Tile, TileCallback};
use crate::text::hex_parser::{parse_hex_bytes, strip_hex_prefix, tokenize};
use sca::{Code, Error, Result, format_thousands};
use std::{ops::Range, rc::Rc};

pub(crate) const TYPE_NAME: &str = "hex";
/// Accepted string widths in characters: from 16 packed bytes to 48 bytes with prefixes, separators and padding.
pub(crate) const STRING_WIDTHS: Range<usize> = 32..513;
/// Accepted decoded lengths in bytes: an AES block, a longer key, or a data row.
const DECODED_LENGTHS: [usize; 4] = [16, 24, 32, 48];
const DETECTION_ROW_COUNT: usize = 64;
const ROWS_PER_TILE: usize = 2_048;

/// Decodes `array` to bytes if each row is a hex string of character codes. Returns any other array unchanged.
pub(crate) fn decode(array: Array) -> Array {
    let Ok(stored) = &array.matrix else { return array };
    if stored.number_type.kind != NumberKind::Unsigned && stored.number_type.size > 1 {
        return array;
    }
    // A single string is stored as a vector, and MATLAB stores each string as a column.
    let transposed_text =
        (stored.column_count == 1 || matches!(stored.row_count, 32 | 48 | 64)).then(|| stored.clone().transpose());
    for text in
        [stored.clone()].into_iter().chain(transposed_text).filter(|text| STRING_WIDTHS.contains(&text.column_count))
    {
        match detect_decoded_length(&text) {
            Ok(None) => {}
            Ok(Some(column_count)) => {
                let row_count = text.row_count;
                let storage = Rc::new(HexStorage { id: array.id.clone(), text, length: column_count });
                let number_type = NumberType::BYTE;
                let matrix = Ok(Matrix {
                    storage,
                    offset: 0,
                    number_type,
                    row_count,
                    column_count,
                    transposed: false,
                    dc_offset: 0.0,
                });
                let shape = if row_count == 1 {
                    vec![column_count as u64]
                } else {
                    vec![row_count as u64, column_count as u64]
                };
                return Array { shape, type_name: TYPE_NAME.into(), matrix, ..array };
            }
            Err(error) => {
                let matrix = Ok(Matrix { storage: Rc::new(FailedStorage(error)), ..stored.clone() });
                return Array { matrix, ..array };
            }
        }
    }
    array
}

/// Marks a character array as unreadable unless it was decoded as hex, so that it is not read as numbers.
pub(crate) fn reject_non_hex_text(array: Array) -> Array {
    if array.type_name == TYPE_NAME {
        return array;
    }
    let message = format!("{} holds text that is not hex. Save each block as 32 hex digits, or as 16 bytes.", array.id);
    let matrix = array.matrix.and(Err(Error::new(Code::UnsupportedType, message)));
    Array { type_name: "text".into(), matrix, ..array }
}

/// Reads `rows` as lowercase strings without trailing padding. Non-ASCII characters remain non-ASCII.
fn read_strings(text: &Matrix, rows: Range<usize>) -> Result<Vec<Vec<u8>>> {
    let to_string = |codes: &[f32]| {
        let end = codes.iter().rposition(|&code| code != 0.0 && code != 32.0).map_or(0, |last| last + 1);
        codes[..end].iter().map(|&code| (code as u8).to_ascii_lowercase()).collect()
    };
    Ok(text.read_floats(rows, 0..text.column_count)?.chunks(text.column_count).map(to_string).collect())
}

/// Returns the most common decoded length in bytes, or `None` if the rows of `text` are not hex.
fn detect_decoded_length(text: &Matrix) -> Result<Option<usize>> {
    // The first row rules out almost every numeric array.
    if !read_strings(text, 0..1)?[0].iter().all(|code| code.is_ascii_graphic() || code.is_ascii_whitespace()) {
        return Ok(None);
    }
    let mut rows = Vec::new();
    for first_row in [0, text.row_count / 2] {
        if rows.is_empty() {
            rows = read_strings(text, first_row..text.row_count.min(first_row + DETECTION_ROW_COUNT))?;
            rows.retain(|row| !row.is_empty());
        }
    }
    let non_empty_count = rows.len();
    rows.retain(|row| is_mostly_hex_digits(row));
    // A low-amplitude trace can consist only of digit codes or only of letter codes. Unlike hex text, it does not skip
    // the codes between those ranges, and does not share its first 16 values with all other rows.
    let contains_any = |predicate: fn(&u8) -> bool| rows.iter().flatten().any(predicate);
    let is_text = contains_any(u8::is_ascii_digit) && contains_any(u8::is_ascii_lowercase)
        || rows.iter().all(|row| row[..16] == rows[0][..16]);
    let lengths: Vec<usize> = rows.iter().filter_map(|row| parse_hex_bytes(row)).map(|bytes| bytes.len()).collect();
    // If no row is valid hex, the first read reports the invalid row.
    let most_common_length = DECODED_LENGTHS
        .into_iter()
        .rev()
        .max_by_key(|length| lengths.iter().filter(|row_length| *row_length == length).count());
    Ok(most_common_length.filter(|_| is_text && 2 * rows.len() > non_empty_count))
}

/// Tolerates a few missing or mistyped digits, so that such a string is rejected instead of read as raw bytes.
fn is_mostly_hex_digits(string: &[u8]) -> bool {
    let codes = tokenize(string).flat_map(|token| strip_hex_prefix(token).unwrap_or(token));
    let (digits, non_digits): (Vec<u8>, Vec<u8>) = codes.partition(|code| code.is_ascii_hexdigit());
    digits.len() >= 28 && non_digits.len() <= 2
}

/// Storage for an array whose hex detection failed to read. The array keeps its role, so that the read error is
/// reported instead of a missing field.
struct FailedStorage(Error);

impl Storage for FailedStorage {
    fn read(&self, _: Range<usize>, _: Range<u64>, _: TileCallback) -> Result<()> {
        Err(self.0.clone())
    }
}

struct HexStorage {
    id: String,
    text: Matrix,
    length: usize,
}

impl HexStorage {
    /// The message omits the string, because it may be a key.
    fn make_row_error(&self, row: usize) -> Error {
        let (id, row, digits) = (&self.id, format_thousands(row), 2 * self.length);
        let hint = "Save every row with two hex digits for each byte, leading zeros included.";
        Error::new(Code::NotBytes, format!("Row {row} of {id} is not {digits} hex digits. {hint}"))
    }
}

impl Storage for HexStorage {
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        for first_row in rows.clone().step_by(ROWS_PER_TILE) {
            let rows = first_row..rows.end.min(first_row + ROWS_PER_TILE);
            let mut bytes = Vec::new();
            for (row, string) in rows.clone().zip(read_strings(&self.text, rows.clone())?) {
                // A preallocated row that was never written decodes to zeros, as in a numeric array.
                let decoded = if string.is_empty() { Some(vec![0; self.length]) } else { parse_hex_bytes(&string) };
                bytes.extend(
                    decoded.filter(|decoded| decoded.len() == self.length).ok_or_else(|| self.make_row_error(row))?,
                );
            }
            on_tile(Tile { rows, span: span.clone(), bytes: &bytes[span.start as usize..], stride: self.length });
        }
        Ok(())
    }

    fn is_cheap_to_read(&self) -> bool {
        self.text.storage.is_cheap_to_read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use sca::random::SeededRng;

    fn make_array(rows: &[Vec<u8>], width: usize, size: usize, padding: u8) -> Array {
        let codes = rows.iter().flat_map(|row| (0..width).map(|index| *row.get(index).unwrap_or(&padding)));
        let stored = codes.flat_map(|code| u32::from(code).to_le_bytes().into_iter().take(size)).collect();
        let number_type = NumberType::new(NumberKind::Unsigned, size as u64, false).unwrap();
        Array::from_memory("a".into(), vec![rows.len() as u64, width as u64], number_type, false, stored)
    }

    fn read_values(array: Array) -> Result<Vec<u8>> {
        let matrix = array.matrix?;
        Ok(matrix
            .read_floats(0..matrix.row_count, 0..matrix.column_count)?
            .into_iter()
            .map(|value| value as u8)
            .collect())
    }

    #[test]
    fn decodes_blocks_in_common_hex_notations() {
        let mut rng = SeededRng::seed_from_u64(7);
        type Formatter = fn(&u8) -> String;
        let notations: [(&str, Formatter, &str); 6] = [
            ("", |byte| format!("{byte:02x}"), ""),
            ("0X", |byte| format!("{byte:02X}"), ""),
            ("", |byte| format!("{byte:02X}"), " "),
            ("", |byte| format!("{byte:02x}"), ":"),
            ("[", |byte| format!("{byte:#x}"), ", "),
            ("", |byte| format!("\\x{byte:02x}"), ""),
        ];
        for (prefix, format_byte, separator) in notations {
            for (row_count, length, size, padding_length, padding) in
                [(1, 16, 1, 0, 0), (32, 16, 2, 0, b' '), (70, 32, 4, 9, 0), (ROWS_PER_TILE + 3, 16, 1, 1, b' ')]
            {
                let bytes: Vec<u8> = (0..row_count * length).map(|_| rng.random()).collect();
                let format_block = |block: &[u8]| {
                    prefix.to_owned() + &block.iter().map(format_byte).collect::<Vec<_>>().join(separator)
                };
                let rows: Vec<Vec<u8>> = bytes.chunks(length).map(|block| format_block(block).into()).collect();
                let width = rows.iter().map(Vec::len).max().unwrap() + padding_length;
                assert!(
                    read_values(make_array(&rows, width, size, padding)) == Ok(bytes),
                    "{row_count} rows of {width}"
                );
            }
        }
    }

    #[test]
    fn leaves_raw_bytes_and_low_amplitude_traces_undecoded() {
        let mut rng = SeededRng::seed_from_u64(8);
        let code_ranges = [b'0'..=b'9', b'a'..=b'f', b'0'..=b';', b'5'..=b'<', b'0'..=b'F', b'_'..=b'f', 0..=255];
        for (codes, width) in code_ranges.into_iter().flat_map(|codes| [16, 32, 64].map(|width| (codes.clone(), width)))
        {
            let mut row = |_| (0..width).map(|_| rng.random_range(codes.clone())).collect();
            let rows: Vec<Vec<u8>> = (0..100).map(&mut row).collect();
            assert!(read_values(make_array(&rows, width, 1, 0)) == Ok(rows.concat()), "{width} of {codes:?}");
        }
    }

    #[test]
    fn decodes_blank_rows_as_zeros_and_reports_invalid_row() {
        let mut rows = vec![Vec::new(); 200];
        rows[70..].fill("01".repeat(16).into());
        assert_eq!(read_values(make_array(&rows, 32, 1, 0)), Ok([vec![0; 70 * 16], vec![1; 130 * 16]].concat()));
        for invalid_row in ["1a".repeat(15), "1a".repeat(15) + "1", "1a".repeat(15) + "1O"] {
            for row in [0, 150] {
                let mut rows = vec![Vec::from("2b".repeat(16)); 200];
                rows[row] = invalid_row.clone().into();
                let error = read_values(make_array(&rows, 32, 1, 0)).unwrap_err();
                assert!(error.message.starts_with(&format!("Row {row} of a is not 32 hex digits")), "{error:?}");
            }
            assert_eq!(read_values(make_array(&[invalid_row.into()], 32, 1, 0)).unwrap_err().code, Code::NotBytes);
        }
    }
}
