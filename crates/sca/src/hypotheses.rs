//! The intermediate value of each trace under each key byte candidate, and the true key bytes.

use crate::random::SeededRng;
use crate::{Block, Leakage, Target};
use rand::seq::SliceRandom;

/// A target and the plaintext or ciphertext of each trace. It needs no key: a candidate is a value of the key byte.
#[derive(Debug, Clone, PartialEq)]
pub struct Hypotheses {
    pub target: Target,
    pub texts: Vec<Block>,
}

impl Hypotheses {
    /// The number of traces.
    pub fn row_count(&self) -> usize {
        self.texts.len()
    }

    /// Returns the function that maps a key byte candidate to the intermediate value of `row`.
    #[inline(always)]
    pub fn intermediate_fn(&self, row: usize) -> impl Fn(u8) -> u8 + use<> {
        self.target.intermediate_fn(&self.texts[row])
    }
}

/// Hypotheses with the true key byte of each row, which training and the metrics need.
#[derive(Debug, Clone, PartialEq)]
pub struct LabelledHypotheses {
    pub hypotheses: Hypotheses,
    pub key_bytes: Vec<u8>,
}

impl LabelledHypotheses {
    /// The attacked intermediate value and its leakage model.
    pub fn target(&self) -> Target {
        self.hypotheses.target
    }

    /// The number of traces.
    pub fn row_count(&self) -> usize {
        self.key_bytes.len()
    }

    /// The true intermediate value of each row.
    pub fn values(&self) -> impl Iterator<Item = u8> {
        self.key_bytes.iter().enumerate().map(|(row, &key)| self.hypotheses.intermediate_fn(row)(key))
    }

    /// The true class of each row.
    pub fn labels(&self) -> Vec<u8> {
        self.values().map(|value| self.target().get_class(value)).collect()
    }

    /// The key byte, if all rows have the same.
    pub fn common_key_byte(&self) -> Option<u8> {
        self.key_bytes.first().copied().filter(|first| self.key_bytes.iter().all(|byte| byte == first))
    }

    /// Returns a copy whose classes are the 256 intermediate values.
    pub fn with_identity_leakage(&self) -> Self {
        let mut copy = self.clone();
        copy.hypotheses.target.leakage = Leakage::Identity;
        copy
    }

    /// Returns a copy of the given rows.
    pub fn select(&self, rows: impl Iterator<Item = usize>) -> Self {
        let (texts, key_bytes) = rows.map(|row| (self.hypotheses.texts[row], self.key_bytes[row])).unzip();
        Self { hypotheses: Hypotheses { target: self.target(), texts }, key_bytes }
    }

    /// Returns a copy with its rows permuted, which makes the labels independent of the traces for a control run.
    pub fn shuffled(&self, rng: &mut SeededRng) -> Self {
        let mut rows: Vec<usize> = (0..self.row_count()).collect();
        rows.shuffle(rng);
        self.select(rows.into_iter())
    }
}
