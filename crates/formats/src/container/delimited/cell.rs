//! Classifies and parses a single cell.

use crate::text::hex_parser::{parse_hex_byte, strip_hex_prefix, tokenize};

/// A cell with fewer byte values is more likely a date or an address than a list.
const MIN_LIST_LENGTH: usize = 12;
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
const MISSING_VALUE_MARKERS: [&[u8]; 7] = [b"na", b"n/a", b"null", b"none", b"?", "∞".as_bytes(), "-∞".as_bytes()];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CellKind {
    Empty,
    Decimal,
    /// A byte value that is valid only as hex.
    Hex,
    /// Resembles a number but does not parse.
    InvalidNumber,
    /// Several values in one cell, such as a plaintext. May contain invalid values.
    List,
    /// Other text that starts with a digit, such as a date or a time.
    Timestamp,
    Word,
}

impl CellKind {
    pub fn classify(cell: &[u8]) -> Self {
        if cell.is_empty() {
            Self::Empty
        } else if cell.len() >= 2 * MIN_LIST_LENGTH && is_list(cell) {
            Self::List
        } else if parse_decimal(cell).is_some() {
            Self::Decimal
        } else if parse_hex_byte(cell).is_some() {
            Self::Hex
        } else if is_invalid_number(cell) {
            Self::InvalidNumber
        } else if cell[0].is_ascii_digit() {
            Self::Timestamp
        } else {
            Self::Word
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Decimal | Self::Hex | Self::InvalidNumber)
    }

    pub fn is_value(self) -> bool {
        self.is_number() || self == Self::List
    }
}

/// A parsed decimal number, with the notation details that determine its column's number format.
pub(super) struct Decimal {
    pub value: f64,
    /// The decimal separator (point or comma), or 0 if there is none.
    pub separator: u8,
    /// Whether `separator` could be a thousands separator, as in 1,234.
    pub may_be_thousands: bool,
}

#[inline(always)]
pub(super) fn parse_decimal(cell: &[u8]) -> Option<Decimal> {
    let (sign, digits) = if let [b'-', rest @ ..] = cell { (-1.0, rest) } else { (1.0, cell) };
    if digits.len() >= POWERS_OF_TEN.len() {
        return parse_decimal_fallback(cell);
    }
    // A mantissa of up to 15 digits and its power of ten are exact in `f64`, so one division rounds correctly.
    let (mut mantissa, mut separator, mut integer_digits) = (0i64, 0, 0);
    for (index, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => mantissa = mantissa * 10 + i64::from(byte - b'0'),
            b'.' | b',' if separator == 0 => (separator, integer_digits) = (byte, index),
            _ => return parse_decimal_fallback(cell),
        }
    }
    if separator == 0 {
        return (!digits.is_empty()).then_some(Decimal {
            value: sign * mantissa as f64,
            separator,
            may_be_thousands: false,
        });
    }
    let fraction_digits = digits.len() - integer_digits - 1;
    let may_be_thousands = fraction_digits == 3 && matches!(integer_digits, 1..=3) && digits[0] != b'0';
    let is_number = integer_digits > 0 && fraction_digits > 0 || separator == b'.' && digits.len() > 1;
    is_number.then(|| Decimal {
        value: sign * mantissa as f64 / POWERS_OF_TEN[fraction_digits],
        separator,
        may_be_thousands,
    })
}

fn parse_decimal_fallback(cell: &[u8]) -> Option<Decimal> {
    let text = str::from_utf8(cell).ok()?;
    let separator = cell.iter().copied().find(|byte| matches!(byte, b'.' | b',')).unwrap_or(0);
    let value = if separator == b',' { text.replacen(',', ".", 1).parse() } else { text.parse() };
    Some(Decimal { value: value.ok()?, separator, may_be_thousands: false })
}

pub(super) fn is_hex_group(token: &[u8]) -> bool {
    let digits = strip_hex_prefix(token).unwrap_or(token);
    digits.len() >= 4 && digits.iter().all(u8::is_ascii_hexdigit)
}

/// Whether `cell` is hex with several bytes per group, as in 2b7e1516 28aed2a6.
pub(super) fn is_packed_hex(cell: &[u8]) -> bool {
    tokenize(cell).all(is_hex_group) && (cell.iter().any(u8::is_ascii_alphabetic) || tokenize(cell).count() == 1)
}

/// Tolerates two invalid tokens or characters, so that a malformed list is rejected instead of skipped as a title.
fn is_list(cell: &[u8]) -> bool {
    let (mut value_count, mut other_count) = (0, 0);
    for token in tokenize(cell) {
        *if parse_hex_byte(token).is_some() || parse_decimal(token).is_some() {
            &mut value_count
        } else {
            &mut other_count
        } += 1;
    }
    let digits = tokenize(cell).flat_map(|token| strip_hex_prefix(token).unwrap_or(token));
    let (hex_count, total_count) = digits.fold((0, 0), |(hex_count, total_count), byte| {
        (hex_count + usize::from(byte.is_ascii_hexdigit()), total_count + 1)
    });
    let is_hex = hex_count >= 2 * MIN_LIST_LENGTH
        && total_count - hex_count <= 2
        && !cell.contains(&b'.')
        && value_count + other_count <= 8;
    is_hex && (value_count <= 1 || is_packed_hex(cell)) || value_count >= MIN_LIST_LENGTH && other_count <= 2
}

/// Whether `text` starts with a spreadsheet error such as #DIV/0! or #N/A.
pub(super) fn is_spreadsheet_error(text: &[u8]) -> bool {
    let [b'#', name @ ..] = text else { return false };
    let letter_count = name.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    letter_count > 0 && matches!(name.get(letter_count), Some(b'/' | b'!' | b'?'))
}

fn is_invalid_number(cell: &[u8]) -> bool {
    let count_bytes = |predicate: fn(&u8) -> bool| cell.iter().filter(|byte| predicate(byte)).count();
    let is_timestamp = count_bytes(|byte| matches!(byte, b':' | b'/')) > 0
        || count_bytes(|&byte| byte == b'-') > 1
        || count_bytes(|&byte| byte == b'.') > 1;
    let resembles_number = !cell[0].is_ascii_alphabetic()
        && count_bytes(u8::is_ascii_digit) > 0
        && count_bytes(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b',')) <= 3;
    resembles_number && !is_timestamp
        || is_spreadsheet_error(cell)
        || MISSING_VALUE_MARKERS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}
