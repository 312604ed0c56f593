//! Infers the role and dataset split of an array from its name.

use crate::text::split_words;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Traces,
    Plaintexts,
    Ciphertexts,
    Keys,
    Masks,
    Labels,
    /// A plaintext, optionally followed by a ciphertext and then a key.
    DataRow,
}

impl Role {
    /// In matching order. `Traces` is last because names of other roles can contain it, as in `trace_labels`.
    pub const ALL: [Self; 7] =
        [Self::Plaintexts, Self::Ciphertexts, Self::Keys, Self::Masks, Self::Labels, Self::DataRow, Self::Traces];
    pub const BLOCKS: [Self; 3] = [Self::Plaintexts, Self::Ciphertexts, Self::Keys];

    pub fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Plaintexts => "plaintexts",
            Self::Ciphertexts => "ciphertexts",
            Self::Keys => "keys",
            Self::Masks => "masks",
            Self::Labels => "labels",
            Self::DataRow => "data",
        }
    }

    /// Space-separated names for the role, in singular form.
    fn synonyms(self) -> &'static str {
        match self {
            Self::Traces => "trace sample wave waveform leakage measurement signal x",
            Self::Plaintexts => "plaintext plain textin pt ptxt ptext input message msg",
            Self::Ciphertexts => "ciphertext cipher textout ct ctxt ctext output",
            Self::Keys => "key keylist knownkey",
            Self::Masks => "mask",
            Self::Labels => "label y",
            Self::DataRow => "data metadata",
        }
    }

    fn has_synonym(self, word: &str) -> bool {
        self.synonyms().split(' ').any(|synonym| synonym == word.strip_suffix('s').unwrap_or(word))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    Profiling,
    Validation,
    Attack,
}

fn split(word: &str) -> Option<Split> {
    match word {
        "profiling" | "profile" | "prof" | "train" | "training" => Some(Split::Profiling),
        "validation" | "valid" | "val" => Some(Split::Validation),
        "attack" | "attacking" | "test" | "testing" => Some(Split::Attack),
        _ => None,
    }
}

pub(super) struct Name {
    words: Vec<String>,
    /// Index in `words` of the first word of the last path component.
    leaf_start: usize,
    pub split: Option<Split>,
}

impl Name {
    pub fn new(path: &str) -> Self {
        let mut path_words = split_words(path.rsplit_once('/').unwrap_or_default().0);
        let leaf_start = path_words.len();
        path_words.extend(split_words(path.rsplit('/').next().unwrap_or_default()));
        path_words.pop_if(|extension| {
            matches!(extension.as_str(), "npy" | "csv" | "tsv" | "txt" | "dat" | "hex" | "bin" | "raw")
        });
        Self {
            split: path_words.iter().rev().find_map(|word| split(word)),
            leaf_start: leaf_start.min(path_words.len()),
            words: path_words,
        }
    }

    /// Whether the name is a synonym of `role`, ignoring split words, as in `Attack_Traces` or `text_in`.
    pub fn matches_exactly(&self, role: Role) -> bool {
        let role_words = self.words[self.leaf_start..].iter().filter(|word| split(word).is_none());
        role.has_synonym(&role_words.map(String::as_str).collect::<String>())
    }

    pub fn contains_role(&self, role: Role) -> bool {
        let leaf_words = &self.words[self.leaf_start..];
        let is_round_key = role == Role::Keys && leaf_words.iter().any(|word| word == "round");
        self.matches_exactly(role)
            || !is_round_key && leaf_words.iter().any(|word| word.len() > 1 && role.has_synonym(word))
    }

    /// Counts the leading words common to both names, such as the file, group or capture timestamp.
    pub fn common_prefix_length(&self, other: &Self) -> usize {
        self.words.iter().zip(&other.words).take_while(|(word, other)| word == other).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_role_and_split_from_names() {
        for (path, role, is_exact, split) in [
            ("test.h5/Profiling_traces/metadata/plaintext", Role::Plaintexts, true, Some(Split::Profiling)),
            ("AttackTraces", Role::Traces, true, Some(Split::Attack)),
            ("X_val.NPY", Role::Traces, true, Some(Split::Validation)),
            ("Замер/曲线\u{2013}traces\u{ff08}test\u{ff09}.npy", Role::Traces, false, Some(Split::Attack)),
            ("Text_In.npy", Role::Plaintexts, true, None),
            ("2019.05.01-12.00.00knownkey.npy", Role::Keys, false, None),
            ("attack_ciphertext_AES_HD (1).npy", Role::Ciphertexts, false, Some(Split::Attack)),
        ] {
            let name = Name::new(path);
            assert_eq!(
                (name.contains_role(role), name.matches_exactly(role), name.split),
                (true, is_exact, split),
                "{path}"
            );
        }
        assert!(!Name::new("last_round_key.npy").contains_role(Role::Keys));
        assert!(!Name::new("keys/monkey").contains_role(Role::Keys));
    }
}
