//! The report of an audit.

use super::EndReason;
use crate::capture::Origin;
use crate::engines::EngineSegment;
use crate::settings::AuditSettings;
use formats::AUDIT_FORMAT;
use sca::entropy::TraceCountEstimate;
use sca::lists::{serialize_counts, serialize_floats};
use sca::templates::Method;
use sca::{Intermediate, Warning};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// A key with a rank below 2 to this power can be enumerated on one computer.
const ENUMERABLE_BITS: f32 = 32.0;

/// How much of the key an audit recovered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum AuditVerdict {
    Recovered,
    /// Some bytes were found, but not the key.
    Partial,
    Inconclusive,
}

/// What confirms a recovered key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Confirmation {
    Ciphertext,
    GivenKey,
}

/// The status of the key that is stored with the attacked traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum StoredKey {
    Absent,
    Fits,
    /// The stored key is the last round key.
    RoundKey,
    Wrong,
    Unconfirmed,
}

/// The progress of the attacks on one byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum ByteState {
    /// The byte's attacks have not finished. In an aborted audit, this state is final.
    Waiting,
    Attacked,
    Training,
}

/// An audit's result for one key byte.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct AuditedByte {
    pub byte: usize,
    pub state: ByteState,
    pub value: Option<Intermediate>,
    pub method: Option<Method>,
    pub is_found: bool,
    /// The byte of the round key that `value` uses, if its score is significant. Omitted when saving.
    pub guess: Option<u8>,
    /// Null if the key is neither stored nor recovered.
    pub traces_to_key: Option<u32>,
    /// `traces_to_key` with its confidence interval.
    pub found: Option<TraceCountEstimate>,
    /// The largest trace count at which `traces_to_key` was measured; 0 if it was not.
    #[serde(default)]
    pub measured_traces: usize,
    /// The number of traces used for `is_found` and `scores`.
    #[serde(default)]
    pub attacked_rows: usize,
    /// Perceived information, in bits per trace.
    pub information: Option<f32>,
    pub window: Option<[usize; 2]>,
    pub is_masked: bool,
    /// For each network in the attack, which engine trained which epochs.
    #[serde(default)]
    #[serde(rename = "stints")]
    pub engine_segments: Vec<Vec<EngineSegment>>,
    /// The highest absolute correlation with the leakage model, in equal buckets over the audit's samples.
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub leak: Vec<f32>,
    /// Each candidate's log-likelihood, or empty. Omitted when saving.
    #[serde(serialize_with = "serialize_floats", default)]
    #[ts(type = "Float32Array")]
    pub scores: Vec<f32>,
}

impl AuditedByte {
    /// Creates an entry without results.
    pub fn new(byte: usize, state: ByteState) -> Self {
        let (value, method, guess, traces_to_key, found, information, window, leak, scores) = Default::default();
        let (is_found, is_masked) = (false, false);
        Self {
            byte,
            state,
            value,
            method,
            is_found,
            guess,
            traces_to_key,
            found,
            measured_traces: 0,
            attacked_rows: 0,
            information,
            window,
            is_masked,
            engine_segments: Vec::new(),
            leak,
            scores,
        }
    }
}

/// A recovered round key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct RoundKey {
    /// 0 for the first round key, and 10, 12 or 14 for the last. Null for the last where the key length is unknown.
    pub round: Option<usize>,
    /// The round key, in lower-case hex.
    pub key: String,
    /// The AES-128 key that has this round key. It is the cipher key only if the cipher is AES-128.
    pub aes_128_key: String,
}

/// The base-2 logarithm of the full key's rank at each trace count. The best rank is 0.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct KeyRank {
    #[serde(serialize_with = "serialize_counts")]
    #[ts(type = "Uint32Array")]
    pub traces: Vec<u32>,
    /// The rank in the median attack.
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub log2_rank: Vec<f32>,
    /// The lower bound of the median attack's rank. `highest` is the upper bound.
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub lowest: Vec<f32>,
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub highest: Vec<f32>,
    /// The 10th percentile over the attacks. `upper` is the 90th.
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub lower: Vec<f32>,
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub upper: Vec<f32>,
}

impl KeyRank {
    /// Returns the lowest trace count from which the median log2 rank stays at or below `bits`.
    fn get_traces_to_rank(&self, bits: f32) -> Option<u32> {
        let trailing_count = self.log2_rank.iter().rev().take_while(|&&rank| rank <= bits).count();
        self.traces.get(self.log2_rank.len() - trailing_count).copied()
    }
}

/// The report of an audit, which is also its saved form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    #[ts(type = "\"stillpoint-audit\"")]
    pub format: String,
    pub format_version: u32,
    pub verdict: AuditVerdict,
    /// The verdict in a few words, which also say whether the audit is complete.
    #[serde(default)]
    pub verdict_label: String,
    /// The result as text. It never contains a key byte.
    pub decision: String,
    /// Null while the audit runs.
    #[serde(rename = "ending")]
    pub end_reason: Option<EndReason>,
    /// The recovered cipher key in lower-case hex; null if only a round key is known. Omitted when saving.
    pub key: Option<String>,
    /// The recovered round keys. Omitted when saving.
    #[serde(default)]
    pub round_keys: Vec<RoundKey>,
    /// Whether the 16 attacked bytes are a round key that is not known to determine the cipher key.
    #[serde(default)]
    pub is_round_key_only: bool,
    pub confirmed_by: Option<Confirmation>,
    pub bytes: Vec<AuditedByte>,
    /// The samples that were searched.
    pub samples: [usize; 2],
    /// The maximum number of traces in an attack. It is 0 if a saved audit lacks this field.
    #[serde(default)]
    pub attacked_rows: usize,
    pub rank: Option<KeyRank>,
    /// The trace count from which the median attack ranks the full key first.
    pub traces_to_key: Option<u32>,
    /// The trace count from which the median attack ranks the key among the first 2^32.
    pub traces_to_enumerable: Option<u32>,
    /// Why a standard attack may still find the remaining bytes; null if every such attack ran.
    #[serde(default)]
    pub untested_reason: Option<String>,
    /// Whether the stored plaintexts are the cipher's ciphertexts.
    pub is_decryption: bool,
    pub stored_key: StoredKey,
    pub warnings: Vec<Warning>,
    pub data: Origin,
    #[serde(rename = "asked")]
    pub requested: AuditSettings,
    /// The name of the capture that the given profile was trained on.
    pub profile: Option<String>,
}

impl Audit {
    /// Creates a report without results.
    pub fn new(data: Origin, requested: AuditSettings) -> Self {
        Self {
            format: AUDIT_FORMAT.into(),
            format_version: super::saved::AUDIT_FORMAT_VERSION,
            verdict: AuditVerdict::Inconclusive,
            verdict_label: String::new(),
            decision: String::new(),
            end_reason: None,
            key: None,
            round_keys: Vec::new(),
            is_round_key_only: false,
            untested_reason: None,
            confirmed_by: None,
            bytes: Vec::new(),
            samples: [0, data.shape.sample_count],
            attacked_rows: 0,
            rank: None,
            traces_to_key: None,
            traces_to_enumerable: None,
            is_decryption: false,
            stored_key: StoredKey::Absent,
            warnings: Vec::new(),
            data,
            requested,
            profile: None,
        }
    }

    /// Derives the verdict, trace counts and warnings. `has_text_mismatch` means that the recovered key fails on a
    /// stored text pair.
    pub fn with_verdict(mut self, is_recovered: bool, has_text_mismatch: bool) -> Self {
        self.verdict = match self.bytes.iter().any(|byte| byte.is_found) {
            _ if is_recovered => AuditVerdict::Recovered,
            true => AuditVerdict::Partial,
            false => AuditVerdict::Inconclusive,
        };
        [self.traces_to_key, self.traces_to_enumerable] =
            [0.0, ENUMERABLE_BITS].map(|bits| self.rank.as_ref()?.get_traces_to_rank(bits));
        let mismatch = has_text_mismatch.then_some((
            "ciphertext-mismatch",
            "AES-128 with this key does not turn the stored plaintext into the stored ciphertext. The key may be longer, \
             or the cipher may run in a mode such as CBC.",
        ));
        let stored_key_warning = self.get_stored_key_warning();
        self.warnings
            .extend(stored_key_warning.into_iter().chain(mismatch).map(|(code, message)| Warning::new(code, message)));
        (self.verdict_label, self.decision) = (self.get_verdict_label().into(), self.format_decision());
        self
    }

    /// Removes the recovered keys, guesses and scores.
    pub fn redact_key(&mut self) {
        (self.key, self.round_keys) = (None, Vec::new());
        self.bytes.iter_mut().for_each(|byte| (byte.guess, byte.scores) = (None, Vec::new()));
    }
}
