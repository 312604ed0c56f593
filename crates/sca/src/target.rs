//! The attacked intermediate value, its leakage model, and its value under each key candidate.

use crate::aes::{INVERSE_SBOX, SBOX, shift_rows};
use crate::{Block, Code, Error, Hypotheses, Key, LabelledHypotheses, Metadata, Result, ensure};
use serde::{Deserialize, Serialize};
use std::iter::repeat_n;
use ts_rs::TS;

/// The AES intermediate value under attack.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
#[ts(rename = "Value")]
pub enum Intermediate {
    /// The first round's S-box output.
    #[default]
    Sbox,
    /// The XOR of the state register before and after the last round.
    LastRound,
    /// The last round's S-box input, which is also the first value of a decryption.
    LastSbox,
}

/// The leakage model, which maps an intermediate value to a class.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Leakage {
    #[default]
    Identity,
    HammingWeight,
    Bit,
}

/// The key byte index, intermediate value and leakage model of an attack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    pub byte: usize,
    pub value: Intermediate,
    pub leakage: Leakage,
    /// The bit index for the leakage "bit"; 0 is the least significant.
    pub bit: u32,
}

impl Default for Target {
    fn default() -> Self {
        Self { byte: 2, value: Intermediate::default(), leakage: Leakage::default(), bit: 0 }
    }
}

impl Intermediate {
    /// All variants.
    pub const ALL: [Self; 3] = [Self::Sbox, Self::LastRound, Self::LastSbox];

    /// Whether the value depends on the ciphertext and the last round key.
    pub fn is_last_round(self) -> bool {
        self != Self::Sbox
    }

    /// The round key of `key` that the value depends on.
    pub fn round_key(self, key: &Key) -> Block {
        if self.is_last_round() { key.last_round_key() } else { key.first_round_key() }
    }

    /// The name used in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sbox => "first-round S-box output",
            Self::LastRound => "last round",
            Self::LastSbox => "last-round S-box input",
        }
    }

    /// The S-box or the inverse S-box, whichever produces the value.
    pub fn table(self) -> &'static [u8; 256] {
        match self {
            Self::Sbox => &SBOX,
            Self::LastRound | Self::LastSbox => &INVERSE_SBOX,
        }
    }

    /// The name of the block that the value is computed from: "plaintext" or "ciphertext".
    pub fn text_name(self) -> &'static str {
        match self {
            Self::Sbox => "plaintext",
            Self::LastRound | Self::LastSbox => "ciphertext",
        }
    }
}

impl Target {
    /// Checks that `byte` and `bit` are in range.
    pub fn validate(&self) -> Result<()> {
        ensure!(self.byte < 16, InvalidSettings at "target.byte", "target.byte is {}; choose 0 to 15.", self.byte);
        ensure!(self.bit < 8, InvalidSettings at "target.bit", "target.bit is {}; choose 0 to 7.", self.bit);
        Ok(())
    }

    /// The number of classes of the leakage model.
    pub fn class_count(&self) -> usize {
        match self.leakage {
            Leakage::Identity => 256,
            Leakage::HammingWeight => 9,
            Leakage::Bit => 2,
        }
    }

    /// Returns the class of the intermediate `value`.
    pub fn get_class(&self, value: u8) -> u8 {
        match self.leakage {
            Leakage::Identity => value,
            Leakage::HammingWeight => value.count_ones() as u8,
            Leakage::Bit => value >> self.bit & 1,
        }
    }

    /// The fraction of the 256 values in each class.
    pub fn prior(&self) -> Vec<f32> {
        let mut prior = vec![0.0; self.class_count()];
        (0..=255).for_each(|value| prior[usize::from(self.get_class(value))] += 1.0 / 256.0);
        prior
    }

    /// The cross-entropy of a model that predicts the prior.
    pub fn chance_loss(&self) -> f32 {
        self.prior().iter().map(|probability| -probability * probability.ln()).sum()
    }

    /// The plaintexts or the ciphertexts, whichever this target is computed from.
    pub fn texts<'a>(&self, metadata: &'a Metadata) -> Result<&'a [Block]> {
        let texts = if self.value == Intermediate::Sbox { &metadata.plaintexts } else { &metadata.ciphertexts };
        texts.as_deref().ok_or_else(|| self.build_missing_field_error(self.value.text_name()))
    }

    /// The attacked byte of a key, or of its last round key.
    pub fn key_byte(&self, key: &Key) -> u8 {
        self.value.round_key(key)[self.byte]
    }

    /// Returns `(input, other)`, where the intermediate value is `table[input ^ key_byte] ^ other`.
    #[inline(always)]
    pub fn operands(&self, text: &Block) -> (u8, u8) {
        (text[self.byte], if self.value == Intermediate::LastRound { text[shift_rows(self.byte)] } else { 0 })
    }

    /// Returns the function that maps a key byte candidate to the intermediate value for `text`.
    #[inline(always)]
    pub fn intermediate_fn(&self, text: &Block) -> impl Fn(u8) -> u8 + use<> {
        let (table, (input, other)) = (self.value.table(), self.operands(text));
        move |candidate| table[usize::from(input ^ candidate)] ^ other
    }

    /// Returns the intermediate value for the plaintext or ciphertext `text` under `key`.
    pub fn compute_intermediate(&self, text: &Block, key: &Key) -> u8 {
        self.intermediate_fn(text)(self.key_byte(key))
    }

    /// Builds the hypotheses. Fails if `metadata` lacks the required plaintexts or ciphertexts.
    pub fn build_hypotheses(&self, metadata: &Metadata) -> Result<Hypotheses> {
        Ok(Hypotheses { target: *self, texts: self.texts(metadata)?.to_vec() })
    }

    /// Builds the hypotheses with their true key bytes. Fails if `metadata` lacks the required texts or the keys.
    pub fn build_labelled(&self, metadata: &Metadata) -> Result<LabelledHypotheses> {
        let hypotheses = self.build_hypotheses(metadata)?;
        let keys = metadata.keys.as_ref().ok_or_else(|| self.build_missing_field_error("key"))?;
        // Key expansion is slow, so it runs once for each run of equal keys.
        let runs = keys.chunk_by(|a, b| a == b);
        let key_bytes = runs.flat_map(|run| repeat_n(self.key_byte(&run[0]), run.len())).collect();
        Ok(LabelledHypotheses { hypotheses, key_bytes })
    }

    fn build_missing_field_error(&self, field: &str) -> Error {
        let target = self.value.name();
        let remedy = "Say which field holds them, or choose another target.";
        Error::new(Code::MissingField, format!("The data has no {field}s, which the {target} needs. {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priors_are_the_class_frequencies() {
        let prior = |leakage| Target { leakage, bit: 7, ..Target::default() }.prior();
        assert_eq!(prior(Leakage::HammingWeight), [1., 8., 28., 56., 70., 56., 28., 8., 1.].map(|n| n / 256.0));
        assert_eq!(prior(Leakage::Bit), [0.5, 0.5]);
        assert!((Target::default().chance_loss() - 256f32.ln()).abs() < 1e-4);
    }

    #[test]
    fn the_error_names_the_missing_field() {
        let metadata = Metadata { plaintexts: Some(vec![[0; 16]]), ..Metadata::default() };
        let message = |value| Target { value, ..Target::default() }.build_labelled(&metadata).unwrap_err().message;
        assert!(
            message(Intermediate::Sbox).contains("no keys")
                && message(Intermediate::LastRound).contains("no ciphertexts")
        );
    }
}
