//! Parses the values of one field. The radix and the meaning of a comma are inferred from all of its values.

use super::cell::{is_hex_group, is_packed_hex, parse_decimal};
use crate::array::CompactVec;
use crate::array::NumberType;
use crate::text::hex_parser::{parse_hex_byte, parse_hex_pair, strip_hex_prefix, tokenize};

/// AES block and key lengths in bytes.
pub(super) const BLOCK_LENGTHS: [usize; 3] = [16, 24, 32];

/// A parse error. Messages never include the value, because it may be part of a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueError {
    Empty,
    NotANumber,
    NotHex,
    OddDigitCount,
    MixedSeparators,
    MayBeThousands,
    MayBeHex,
}

impl ValueError {
    /// Returns the cause and a hint for fixing it.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Empty => ("has an empty cell", "Fill it in."),
            Self::NotANumber => ("holds something that is not a number", "Write numbers plainly, as in -1234.5."),
            Self::NotHex => ("holds something that is not hex", "Write bytes with the digits 0 to 9 and a to f."),
            Self::OddDigitCount => ("has an odd count of hex digits", "Write two for each byte."),
            Self::MixedSeparators => ("mixes points and commas", "Use one decimal mark, and none between thousands."),
            Self::MayBeThousands => {
                ("has points or commas that may stand between thousands", "Save it with no mark between thousands.")
            }
            Self::MayBeHex => (
                "has bytes that could be hex or decimal",
                "If they are hex, write 0x before one of them. If not, write .0 after one.",
            ),
        }
    }
}

#[derive(Default)]
pub(super) struct ValueParser {
    pub numbers: CompactVec,
    is_hex: bool,
    /// Number of values that are valid only as hex.
    unambiguous_hex_count: usize,
    is_unambiguous_decimal: bool,
    has_single_digit: bool,
    /// The first separator seen (point or comma), or 0.
    separator: u8,
    has_decimal_separator: bool,
    /// Whether a value without a separator has a magnitude of at least 100, which makes thousands separators plausible.
    has_hundreds: bool,
}

impl ValueParser {
    #[inline(always)]
    pub fn push(&mut self, cell: &[u8]) -> Result<(), ValueError> {
        let number = if self.is_hex { None } else { parse_decimal(cell) };
        let Some(number) = number else { return self.push_hex(cell) };
        if number.separator == 0 {
            self.is_unambiguous_decimal |= cell.len() > 2 || !cell[0].is_ascii_digit();
            self.has_single_digit |= cell.len() == 1;
            self.has_hundreds |= number.value.abs() >= 100.0;
        } else {
            if number.separator != self.separator && self.separator != 0 {
                return Err(ValueError::MixedSeparators);
            }
            (self.separator, self.is_unambiguous_decimal) = (number.separator, true);
            self.has_decimal_separator |= !number.may_be_thousands;
        }
        self.numbers.push(number.value);
        Ok(())
    }

    /// `allows_missing_zeros` accepts the output of Python's `hex()`, which omits a block's leading zeros.
    pub fn push_list(&mut self, cell: &[u8], allows_missing_zeros: bool) -> Result<(), ValueError> {
        if cell.is_empty() {
            Err(ValueError::Empty)
        } else if is_hex_group(cell) {
            self.push_group(cell, allows_missing_zeros)
        } else if is_packed_hex(cell) {
            tokenize(cell).try_for_each(|token| self.push_group(token, false))
        } else {
            tokenize(cell).try_for_each(|token| self.push(token))
        }
    }

    fn push_group(&mut self, token: &[u8], allows_missing_zeros: bool) -> Result<(), ValueError> {
        self.switch_to_hex()?;
        let (mut digits, mut block) = (strip_hex_prefix(token).unwrap_or(token), [b'0'; 32]);
        if allows_missing_zeros && digits.len() < token.len() && matches!(digits.len(), 24..32) && digits[0] != b'0' {
            block[32 - digits.len()..].copy_from_slice(digits);
            digits = &block;
        }
        let (pairs, []) = digits.as_chunks() else { return Err(ValueError::OddDigitCount) };
        for &pair in pairs {
            self.numbers.push(parse_hex_pair(pair).ok_or(ValueError::NotHex)?.into());
        }
        self.unambiguous_hex_count += pairs.len();
        Ok(())
    }

    fn push_hex(&mut self, cell: &[u8]) -> Result<(), ValueError> {
        let byte = parse_hex_byte(cell).ok_or(match cell {
            [] => ValueError::Empty,
            _ if self.is_hex => ValueError::NotHex,
            _ => ValueError::NotANumber,
        })?;
        self.switch_to_hex()?;
        self.unambiguous_hex_count += usize::from(!cell.iter().all(u8::is_ascii_digit));
        self.numbers.push(byte.into());
        Ok(())
    }

    fn switch_to_hex(&mut self) -> Result<(), ValueError> {
        if self.is_unambiguous_decimal {
            return Err(ValueError::NotANumber);
        } else if !self.is_hex {
            self.numbers.reinterpret_as_hex();
            self.is_hex = true;
        }
        Ok(())
    }

    pub fn is_hex(&self) -> bool {
        self.is_hex
    }

    /// Returns the element type and the encoded values. `width` is the value count per row, or the length of a vector.
    pub fn finish(self, width: usize) -> Result<(NumberType, Vec<u8>), ValueError> {
        let (number_type, bytes) = self.numbers.finish();
        // About 60% of random bytes contain a hex letter. Below 10%, the letters are treated as typos in decimal data,
        // except in blocks, where often only one byte varies.
        if self.is_hex && !BLOCK_LENGTHS.contains(&width) && self.unambiguous_hex_count < bytes.len() / 10 {
            return Err(ValueError::NotANumber);
        }
        let are_digit_pairs = !self.is_hex && !self.is_unambiguous_decimal && !self.has_single_digit;
        let are_blocks = || width == 16 || BLOCK_LENGTHS.contains(&width) && bytes.ends_with(&bytes[..width]);
        if are_digit_pairs && are_blocks() && bytes.iter().any(|&byte| byte > 9) {
            return Err(ValueError::MayBeHex);
        }
        if self.separator != 0 && !self.has_decimal_separator && self.has_hundreds {
            return Err(ValueError::MayBeThousands);
        }
        Ok((number_type, bytes))
    }
}
