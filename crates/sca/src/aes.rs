//! AES with access to its intermediate values and round keys, which cipher libraries do not expose. It is not
//! constant-time, so it must not encrypt secrets.

use crate::Block;
use serde::{Deserialize, Serialize};
use std::array::from_fn;
use std::ops::{Deref, DerefMut};

/// The AES S-box.
pub static SBOX: [u8; 256] = build_sbox();
/// The inverse of [`SBOX`].
pub static INVERSE_SBOX: [u8; 256] = invert_table(build_sbox());

/// Returns the index of the state byte that ShiftRows moves to index `byte`.
pub const fn shift_rows(byte: usize) -> usize {
    5 * byte % 16
}

/// Multiplies `byte` by x in GF(2^8).
const fn xtime(byte: u8) -> u8 {
    byte << 1 ^ ((byte >> 7) * 0x1b)
}

const fn build_sbox() -> [u8; 256] {
    // 3 generates the field, so the inverse of 3^n is 3^(255 - n).
    let mut powers = [1u8; 256];
    let mut n = 0;
    while n < 255 {
        powers[n + 1] = powers[n] ^ xtime(powers[n]);
        n += 1;
    }
    let mut table = [0x63; 256];
    while n > 0 {
        let x = powers[255 - n];
        table[powers[n] as usize] ^= x ^ x.rotate_left(1) ^ x.rotate_left(2) ^ x.rotate_left(3) ^ x.rotate_left(4);
        n -= 1;
    }
    table
}

const fn invert_table(table: [u8; 256]) -> [u8; 256] {
    let mut inverse = [0; 256];
    let mut input = 0;
    while input < 256 {
        inverse[table[input] as usize] = input as u8;
        input += 1;
    }
    inverse
}

type Columns = [u32; 4];

fn to_columns(block: &Block) -> Columns {
    from_fn(|column| u32::from_le_bytes(block.as_chunks().0[column]))
}

fn to_block(columns: Columns) -> Block {
    from_fn(|byte| columns[byte / 4].to_le_bytes()[byte % 4])
}

fn substitute_word(bytes: [u8; 4]) -> u32 {
    u32::from_le_bytes(bytes.map(|byte| SBOX[usize::from(byte)]))
}

fn mix_column(column: u32) -> u32 {
    let pairs = column ^ column.rotate_right(8);
    let doubled = (pairs & 0x7f7f_7f7f) << 1 ^ ((pairs >> 7 & 0x0101_0101) * 0x1b);
    doubled ^ column.rotate_right(8) ^ pairs.rotate_right(16)
}

/// The round constants of the key schedule.
const ROUND_CONSTANTS: [u32; 10] = [1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];
/// The longest key schedule has 60 words, and is generated 8 words at a time.
const SCHEDULE_CAPACITY: usize = 64;

/// A cipher key of 16, 24 or 32 bytes. It dereferences to those bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    bytes: [u8; 32],
    length: u8,
}

impl Key {
    /// Returns `None` unless `bytes` has the length of an AES key.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut key =
            matches!(bytes.len(), 16 | 24 | 32).then_some(Self { bytes: [0; 32], length: bytes.len() as u8 })?;
        key.copy_from_slice(bytes);
        Some(key)
    }

    /// The AES-128 key whose tenth round key is `round_key`. It is unrelated to a longer key with that last round key.
    pub fn from_last_round_key(round_key: &Block) -> Self {
        let mut key = to_columns(round_key);
        for constant in ROUND_CONSTANTS.into_iter().rev() {
            (1..4).rev().for_each(|column| key[column] ^= key[column - 1]);
            key[0] ^= substitute_word(key[3].rotate_right(8).to_le_bytes()) ^ constant;
        }
        to_block(key).into()
    }

    /// Whether the key has 16 bytes.
    pub fn is_aes_128(&self) -> bool {
        self.length == 16
    }

    /// Whether every key byte is 0.
    pub fn is_zero(&self) -> bool {
        self.bytes == [0; 32]
    }

    /// The number of rounds (10, 12 or 14), which is also the index of the last round key.
    pub fn round_count(&self) -> usize {
        self.len() / 4 + 6
    }

    /// The key that is XORed with the plaintext: the first 16 key bytes.
    pub fn first_round_key(&self) -> Block {
        self.bytes.as_chunks().0[0]
    }

    /// The round key of the final round.
    pub fn last_round_key(&self) -> Block {
        to_block(self.expand().as_chunks().0[self.round_count()])
    }

    /// Encrypts one block.
    pub fn encrypt(&self, plaintext: &Block) -> Block {
        let (schedule, round_count) = (self.expand(), self.round_count());
        let round_keys: &[Columns] = &schedule.as_chunks().0[..=round_count];
        let mut state: Columns = from_fn(|column| to_columns(plaintext)[column] ^ round_keys[0][column]);
        for (round, round_key) in round_keys.iter().enumerate().skip(1) {
            state = from_fn(|column| {
                let shifted = substitute_word(from_fn(|row| state[(column + row) % 4].to_le_bytes()[row]));
                round_key[column] ^ if round < round_count { mix_column(shifted) } else { shifted }
            });
        }
        to_block(state)
    }

    fn expand(&self) -> [u32; SCHEDULE_CAPACITY] {
        match self.length {
            16 => expand_key::<4>(&self.bytes),
            24 => expand_key::<6>(&self.bytes),
            _ => expand_key::<8>(&self.bytes),
        }
    }
}

/// The key schedule of FIPS 197, section 5.2, for a key of `KEY_WORDS` 32-bit words.
fn expand_key<const KEY_WORDS: usize>(key: &[u8; 32]) -> [u32; SCHEDULE_CAPACITY] {
    let mut words: [u32; KEY_WORDS] = from_fn(|index| u32::from_le_bytes(key.as_chunks().0[index]));
    let mut schedule = [0; SCHEDULE_CAPACITY];
    let groups = schedule.as_chunks_mut().0;
    groups[0] = words;
    for (group, constant) in groups[1..].iter_mut().zip(ROUND_CONSTANTS) {
        words[0] ^= substitute_word(words[KEY_WORDS - 1].rotate_right(8).to_le_bytes()) ^ constant;
        for index in 1..KEY_WORDS {
            let previous = words[index - 1];
            words[index] ^=
                if KEY_WORDS == 8 && index == 4 { substitute_word(previous.to_le_bytes()) } else { previous };
        }
        *group = words;
    }
    schedule
}

impl From<Block> for Key {
    fn from(bytes: Block) -> Self {
        Self::new(&bytes).expect("a block has the length of an AES-128 key")
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

impl DerefMut for Key {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length.into()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aes_128_matches_the_fips_197_example() {
        let key = Key::from(0x2b7e151628aed2a6abf7158809cf4f3c_u128.to_be_bytes());
        let plaintext = 0x3243f6a8885a308d313198a2e0370734_u128.to_be_bytes();
        assert_eq!(key.encrypt(&plaintext), 0x3925841d02dc09fbdc118597196a0b32_u128.to_be_bytes());
        assert_eq!(key.last_round_key(), 0xd014f9a8c9ee2589e13f0cc8b6630ca6_u128.to_be_bytes());
        assert_eq!(Key::from_last_round_key(&key.last_round_key()), key);
        assert_eq!((SBOX[0], SBOX[0x53], INVERSE_SBOX[0xed]), (0x63, 0xed, 0x53));
    }

    #[test]
    fn every_key_length_matches_appendix_c_of_fips_197() {
        let plaintext = 0x00112233445566778899aabbccddeeff_u128.to_be_bytes();
        for (length, round_count, last_round_key, ciphertext) in [
            (16, 10, 0x13111d7fe3944a17f307a78b4d2b30c5_u128, 0x69c4e0d86a7b0430d8cdb78070b4c55a_u128),
            (24, 12, 0xa4970a331a78dc09c418c271e3a41d5d, 0xdda97ca4864cdfe06eaf70a0ec0d7191),
            (32, 14, 0x24fc79ccbf0979e9371ac23c6d68de36, 0x8ea2b7ca516745bfeafc49904b496089),
        ] {
            let key = Key::new(&Vec::from_iter(0..length)).unwrap();
            assert_eq!(key.round_count(), round_count);
            assert_eq!(key.last_round_key(), last_round_key.to_be_bytes(), "{length} bytes");
            assert_eq!(key.encrypt(&plaintext), ciphertext.to_be_bytes(), "{length} bytes");
        }
        assert_eq!(Key::new(&[0; 20]), None);
    }
}
