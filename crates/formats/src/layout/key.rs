//! Parses a user-entered key.

use sca::{Key, Result, ensure};

/// Non-whitespace characters that separate or enclose bytes in source code, hex dumps and documents.
const SEPARATORS: &str = ",;:-_[]{}()'\"`\u{2018}\u{2019}\u{201c}\u{201d}\u{200b}\u{feff}";
const HINT: &str = "Type an AES-128 key as 32 hex digits, such as 2b 7e 15 16 ...";

/// Parses a hex key of 16, 24 or 32 bytes. Error messages never contain the key.
pub(super) fn parse_key(text: &str) -> Result<Key> {
    let text = text.to_ascii_lowercase();
    let is_unambiguous_hex = text.contains(|character| matches!(character, 'a'..='f' | 'x'));
    let text = text.replace("0x", " ").replace("\\x", " ");
    let is_separator = |character: char| character.is_whitespace() || SEPARATORS.contains(character);
    let groups: Vec<&str> = text.split(is_separator).filter(|group| !group.is_empty()).collect();
    let invalid_character = groups.concat().chars().find(|character| !character.is_ascii_hexdigit());
    ensure!(
        invalid_character.is_none(),
        BadKey,
        "The key holds {:?}, which is not hex. {HINT}",
        invalid_character.unwrap_or(' ')
    );

    let has_group_per_byte = matches!(groups.len(), 16 | 24 | 32) && groups.iter().all(|group| group.len() <= 3);
    let has_even_groups = groups.iter().all(|group| group.len() % 2 == 0);
    ensure!(
        !has_group_per_byte || has_even_groups || is_unambiguous_hex,
        BadKey,
        "The key looks like decimal numbers. {HINT}"
    );
    // Python's `hex()` omits a leading zero.
    let digits: String =
        groups.iter().map(|group| format!("{group:0>0$}", if has_group_per_byte { 2 } else { 0 })).collect();
    ensure!(matches!(digits.len(), 32 | 48 | 64), BadKey, "The key has {} hex digits. {HINT}", digits.len());
    ensure!(has_group_per_byte || has_even_groups, BadKey, "The key has a group with an odd count of digits. {HINT}");
    Ok(hex::decode(digits).ok().and_then(|bytes| Key::new(&bytes)).expect("`digits` is 32, 48 or 64 hex digits"))
}

#[cfg(test)]
mod tests {
    use super::parse_key;
    use rand::{RngExt, SeedableRng};
    use sca::Code;

    #[test]
    fn parses_keys_in_common_notations() {
        let mut rng = sca::random::SeededRng::seed_from_u64(4);
        for _ in 0..200 {
            let key: [u8; 16] = rng.random();
            let format_key = |format_byte: fn(u8) -> String, separator: &str| key.map(format_byte).join(separator);
            for text in [
                format_key(|byte| format!("{byte:02x}"), ""),
                format!("0X{}\r\n", format_key(|byte| format!("{byte:02X}"), "")),
                format!("\u{feff} {} ", format_key(|byte| format!("{byte:02X}"), "\u{a0}")),
                format_key(|byte| format!("{byte:02x}"), ":"),
                format!("{{{},}};", format_key(|byte| format!("{byte:#04x}"), ",")),
                format!("['{}']", format_key(|byte| format!("{byte:#x}"), "', '")),
                format_key(|byte| format!("\\x{byte:02x}"), ""),
                key.as_chunks().0.iter().map(|&word| format!("0x{:08x} ", u32::from_be_bytes(word))).collect(),
            ] {
                assert_eq!(parse_key(&text), Ok(key.into()), "{text}");
            }
        }
    }

    #[test]
    fn preserves_all_bytes_of_long_key() {
        assert_eq!(*parse_key(&("2b".repeat(16) + &"07".repeat(16))).unwrap(), [[0x2b; 16], [7; 16]].concat());
    }

    #[test]
    fn rejects_invalid_key_with_reason() {
        for (text, expected_message) in [
            ("2b7e151628aed2a6abf7158809cf4f3", "31 hex digits"),
            (&"2b".repeat(20), "40 hex digits"),
            ("2b7e151628aed2a6abf7158809cf4f3O", "'o'"),
            ("2b7e151628aed2a6\0abf7158809cf4f3c", "'\\0'"),
            ("2b7 e151628aed2a6abf7158809cf4f3c", "odd count"),
            ("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]", "decimal"),
            ("43 126 21 22 40 174 210 166 171 247 21 136 9 207 79 60", "decimal"),
        ] {
            let error = parse_key(text).unwrap_err();
            assert!(error.code == Code::BadKey && error.message.contains(expected_message), "{}", error.message);
        }
    }
}
