//! Finds hex keys that capture tools write into file names, so that they can be used, and redacts them for display.
//! Exports do not rely on redaction: they contain no names.

use sca::Block;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, iter::successors, ops::Range};

const KEY_DIGITS: usize = 32;
/// Separators accepted between the bytes or words of a key.
const SEPARATORS: [&str; 14] = [", 0x", ",0x", " 0x", "_0x", "-0x", ", ", "-", "_", " ", ":", ".", ",", "+", "%20"];

/// Redacts possible keys in names and records them. Distinct names remain distinct after redaction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct KeyRedactor {
    /// Maps each redacted sequence (its hex groups joined by spaces) to its index in order of first occurrence.
    sequences: BTreeMap<String, usize>,
}

impl KeyRedactor {
    /// Replaces each possible key in `name` with an ellipsis, numbered from the second distinct sequence on.
    pub fn redact(&mut self, name: &str) -> String {
        let (mut redacted, mut copied_length) = (String::new(), 0);
        for groups in find_hex_sequences(name) {
            let sequence: Vec<&str> = groups.iter().map(|group| &name[group.clone()]).collect();
            let count = self.sequences.len();
            let index = *self.sequences.entry(sequence.join(" ")).or_insert(count);
            redacted += &name[copied_length..groups[0].start];
            redacted += &if index == 0 { "…".into() } else { format!("…{}", index + 1) };
            copied_length = groups[groups.len() - 1].end;
        }
        redacted + &name[copied_length..]
    }

    /// Whether a redacted sequence has the length of an AES key. A 40-digit git hash is redacted but is not a key.
    pub fn has_key_candidates(&self) -> bool {
        let is_long_key = |sequence: &String| matches!(sequence.replace(' ', "").len(), 48 | 64);
        self.key_candidates().next().is_some() || self.sequences.keys().any(is_long_key)
    }

    /// Iterates over all 16-byte values formed by consecutive hex groups. Some may be hashes, so each must be verified.
    pub(crate) fn key_candidates(&self) -> impl Iterator<Item = Block> {
        let suffixes = self.sequences.keys().flat_map(|sequence| {
            successors(Some(sequence.as_str()), |suffix| suffix.split_once(' ').map(|(_, rest)| rest))
        });
        suffixes.filter_map(|suffix| {
            let mut digits = String::new();
            suffix.split(' ').find(|group| {
                digits += group;
                digits.len() >= KEY_DIGITS
            })?;
            u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == KEY_DIGITS).map(u128::to_be_bytes)
        })
    }
}

/// Returns the sequences of at least `KEY_DIGITS` hex digits in `name`, each as the byte ranges of its groups.
fn find_hex_sequences(name: &str) -> Vec<Vec<Range<usize>>> {
    let mut sequences: Vec<Vec<Range<usize>>> = Vec::new();
    let mut end = 0;
    // "%20" contains hex digits. Replacing it with three spaces preserves all byte offsets.
    let name = &name.replace("%20", "   ");
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit()) {
        let group = end..end + run.len();
        end = group.end;
        if !run[0].is_ascii_hexdigit() || run == b"0" && name[end..].starts_with('x') {
            continue;
        }
        // A group of full key length is not merged with adjacent groups.
        let is_continuation = |last: &Range<usize>| {
            last.len().max(group.len()) < KEY_DIGITS
                && SEPARATORS.iter().any(|separator| separator.replace("%20", "   ") == name[last.end..group.start])
        };
        match sequences.last_mut() {
            Some(sequence) if sequence.last().is_some_and(is_continuation) => sequence.push(group),
            _ => sequences.push(vec![group]),
        }
    }
    let has_key_length = |groups: &[Range<usize>]| groups.iter().map(Range::len).sum::<usize>() >= KEY_DIGITS;
    sequences.retain(|groups| has_key_length(groups));
    // Exclude hex letters that belong to an adjacent word, such as the end of "trace" or the start of "data".
    for groups in &mut sequences {
        if name[..groups[0].start].ends_with(char::is_alphabetic) && has_key_length(&groups[1..]) {
            groups.remove(0);
        }
        let last = groups.len() - 1;
        if name[groups[last].end..].starts_with(char::is_alphabetic) && has_key_length(&groups[..last]) {
            groups.pop();
        }
    }
    sequences
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn redacts_and_recovers_keys_in_common_notations() {
        let mut rng = sca::random::SeededRng::seed_from_u64(5);
        for separator in SEPARATORS.into_iter().chain([""]).cycle().take(150) {
            let (key, mut redactor): (Block, _) = (rng.random(), KeyRedactor::default());
            let group_size = 1 << rng.random_range(0..4);
            let formatted_key = key.chunks(group_size).map(hex::encode_upper).collect::<Vec<_>>().join(separator);
            assert_eq!(redactor.redact(&format!("é_trace_{formatted_key}_data.trs")), "é_trace_…_data.trs");
            assert_eq!(redactor.redact(&format!("key{formatted_key}.trs")), "key….trs");
            assert!(redactor.key_candidates().any(|candidate| candidate == key), "{formatted_key}");
        }
    }

    #[test]
    fn preserves_keyless_names_and_uniqueness() {
        let mut redactor = KeyRedactor::default();
        let timestamped_name = "2020.03.10-19.15.39_0traces.npy";
        assert_eq!(redactor.redact(timestamped_name), timestamped_name);
        let names = ["0f", "1e", "0f"].map(|byte| redactor.redact(&format!("aes128_{}.npy", byte.repeat(16))));
        assert_eq!(names, ["aes128_….npy", "aes128_…2.npy", "aes128_….npy"]);
    }
}
