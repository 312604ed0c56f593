//! Derives a round key from the scores of 16 bytes, verifies it, and checks whether it determines the cipher key.

use super::tasks::{AttackedRow, KeySource, MAX_ENUMERATED_KEYS_LOG2, find_top_two};
use crate::report::{Confirmation, RoundKey, StoredKey};
use sca::whole_key::{KeyScores, compute_entropy, estimate_log2_rank};
use sca::{Block, Key};

/// Key enumeration is skipped above this remaining entropy, where 2^24 candidates are unlikely to hold the key.
const MAX_ENTROPY_BITS: f32 = 40.0;

/// Returns the AES-128 key that has `round_key` in its first or last round.
pub fn derive_aes_128_key(round_key: &Block, is_last_round: bool) -> Key {
    if is_last_round { Key::from_last_round_key(round_key) } else { Key::from(*round_key) }
}

/// The attacks' scores for one round key.
pub struct KeyEvidence {
    pub is_last_round: bool,
    pub scores: KeyScores,
    /// The value of each byte that was found.
    pub found: [Option<u8>; 16],
}

/// A recovered round key, and what confirms it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RecoveredKey {
    pub round_key: Block,
    /// The AES-128 key with this round key. It labels the attacked round correctly, even if the cipher key is longer.
    pub aes_128_key: Key,
    pub confirmed_by: Option<Confirmation>,
}

impl KeyEvidence {
    /// Returns the recovered key, if any. `enumerated_key` is a round key that a ciphertext has confirmed.
    pub fn recover(&self, attacked_row: &AttackedRow, enumerated_key: Option<Block>) -> Option<RecoveredKey> {
        let best_key: Block = self.scores.each_ref().map(|scores| find_top_two(scores).0);
        let get_stored_keys = || self.stored_round_keys(attacked_row).map(|(round_key, _)| round_key);
        let is_confirmed = |round_key: &Block| {
            attacked_row.is_decrypted_by(&derive_aes_128_key(round_key, self.is_last_round)).is_some()
        };
        // A ciphertext confirms a key only if its rank is low enough to enumerate. The upper bound of the rank counts
        // ties against the key, so scores without information favour no key.
        let is_enumerable = |round_key: &Block| {
            estimate_log2_rank(&self.scores, round_key).upper_bound <= MAX_ENUMERATED_KEYS_LOG2 as f32
        };
        let confirmed = enumerated_key
            .or_else(|| [best_key].into_iter().chain(get_stored_keys()).filter(is_confirmed).find(is_enumerable));
        let (round_key, confirmed_by) = match confirmed.filter(is_confirmed) {
            Some(round_key) => (round_key, Some(Confirmation::Ciphertext)),
            // A stored key may be wrong in a few bytes, so it confirms only one that the traces rank first.
            None if get_stored_keys().any(|stored_key| {
                stored_key == best_key && estimate_log2_rank(&self.scores, &stored_key).upper_bound == 0.0
            }) =>
            {
                (best_key, Some(Confirmation::GivenKey))
            }
            None => (self.found.iter().all(Option::is_some).then_some(best_key)?, None),
        };
        Some(RecoveredKey { round_key, aes_128_key: derive_aes_128_key(&round_key, self.is_last_round), confirmed_by })
    }

    /// Whether the remaining entropy is low enough to try key enumeration.
    pub fn is_enumeration_feasible(&self) -> bool {
        compute_entropy(&self.scores) <= MAX_ENTROPY_BITS
    }

    /// Returns the status of the stored key, and the true round key if it is known.
    pub fn check_stored_key(
        &self,
        attacked_row: &AttackedRow,
        recovered: Option<RecoveredKey>,
    ) -> (StoredKey, Option<Block>) {
        let is_true_key = |(round_key, _): &(Block, StoredKey)| match recovered {
            Some(recovered) => recovered.round_key == *round_key,
            None => self.found.iter().any(Option::is_some) && self.agrees_with(round_key),
        };
        match self.stored_round_keys(attacked_row).find(is_true_key) {
            Some((round_key, status)) => (status, Some(round_key)),
            None if attacked_row.key.is_none() => {
                (StoredKey::Absent, recovered.map(|recovered_key| recovered_key.round_key))
            }
            None if recovered.is_none() && self.found == [None; 16] => (StoredKey::Unconfirmed, None),
            None => (StoredKey::Wrong, recovered.map(|recovered_key| recovered_key.round_key)),
        }
    }

    /// Whether the attacked round key determines the cipher key, which holds for AES-128 only.
    ///
    /// If the key length is unknown, a first round key is accepted: it is a prefix of every cipher key. A last round
    /// key is not: the wrong key schedule would give 16 bytes that are not part of the key.
    pub fn determines_cipher_key(
        &self,
        attacked_row: &AttackedRow,
        recovered: Option<RecoveredKey>,
        stored: StoredKey,
    ) -> bool {
        match (recovered.and_then(|recovered_key| recovered_key.confirmed_by), attacked_row.key) {
            (Some(Confirmation::Ciphertext), _) => true,
            (_, Some(key)) if !key.is_aes_128() => false,
            _ if stored == StoredKey::Fits => true,
            _ if attacked_row.has_text_pair() => recovered.is_none(),
            _ => !self.is_last_round,
        }
    }

    /// Converts the `recovered` round key to its form in the report.
    pub fn describe_round_key(
        &self,
        attacked_row: &AttackedRow,
        recovered: RecoveredKey,
        stored: StoredKey,
    ) -> RoundKey {
        let cipher_key = match recovered.confirmed_by {
            Some(Confirmation::Ciphertext) => Some(recovered.aes_128_key),
            _ => attacked_row.key.filter(|_| stored == StoredKey::Fits),
        };
        RoundKey {
            round: if self.is_last_round { cipher_key.map(|key| key.round_count()) } else { Some(0) },
            key: hex::encode(recovered.round_key),
            aes_128_key: hex::encode(&*recovered.aes_128_key),
        }
    }

    fn agrees_with(&self, round_key: &Block) -> bool {
        self.found.iter().zip(round_key).all(|(found, stored_byte)| found.is_none_or(|found| found == *stored_byte))
    }

    /// The attacked round's key, under each interpretation of the stored key.
    fn stored_round_keys(&self, attacked_row: &AttackedRow) -> impl Iterator<Item = (Block, StoredKey)> {
        attacked_row.get_key_interpretations().map(|(key_source, key)| {
            let round_key = if self.is_last_round { key.last_round_key() } else { key.first_round_key() };
            (round_key, if key_source == KeySource::Stored { StoredKey::Fits } else { StoredKey::RoundKey })
        })
    }
}
