//! The values that the traces leak, measured by signal-to-noise ratio (SNR).

use super::scan::Scan;
use sca::{Intermediate, Metadata, Target, Traces};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The SNR of one value at each sample of the window.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
pub struct Series {
    /// Names the value, and the classes that the SNR is computed over.
    pub name: String,
    #[serde(serialize_with = "sca::lists::serialize_floats")]
    #[ts(type = "Float32Array")]
    pub snr: Vec<f32>,
}

/// A byte whose Hamming weight leaks significantly.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct LeakingByte {
    pub byte: usize,
    pub value: Intermediate,
    /// Whether it leaks only as a masked share.
    pub masked: bool,
    /// The peak SNR over Hamming weight classes.
    pub peak: f32,
    /// The index of the peak, relative to the start of the window.
    pub sample: usize,
}

/// Which part of the target leaks in the window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
#[ts(rename = "Showing")]
pub enum VisibleLeakage {
    Value,
    BothShares,
    /// The masked value without its mask.
    MaskedValue,
    /// A mask, without any byte that it masks.
    Mask,
    /// The plaintext or ciphertext byte, which is independent of the key.
    Text,
    /// The traces depend on the target's classes but not on its Hamming weight, as they do with a wrong key.
    Classes,
    Nothing,
}

/// The result of a leakage scan.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Leaks {
    /// The number of training traces scanned.
    #[serde(rename = "rows")]
    pub row_count: usize,
    /// The target's SNR, then that of its stored shares that leak.
    pub series: Vec<Series>,
    /// In descending order of peak SNR.
    pub leaking: Vec<LeakingByte>,
    pub target_leaks: bool,
    #[serde(rename = "showing")]
    pub visible_leakage: VisibleLeakage,
    pub summary: String,
}

impl Leaks {
    /// Scans the first rows of `traces`.
    pub fn from_traces(traces: &Traces, metadata: &Metadata, target: &Target) -> Self {
        let rows: Vec<usize> = (0..traces.row_count().min(Scan::get_row_limit(traces.width))).collect();
        let mut scan = Scan::new(traces.width, metadata, target);
        scan.add(traces, &metadata.select(&rows));
        scan.finish()
    }
}

/// Describes the result of a scan in words.
pub(super) fn format_summary(target: &Target, visible_leakage: VisibleLeakage, leaking: &[LeakingByte]) -> String {
    let (byte, text) = (target.byte, target.value.text_name());
    let single_share_note = "One share alone is random, so no model can get the byte from it.";
    match (visible_leakage, leaking.first()) {
        (VisibleLeakage::Value, _) => format!("Byte {byte} leaks in this window."),
        (VisibleLeakage::BothShares, _) => format!(
            "Byte {byte} leaks in this window through its masked shares. Its own SNR is flat, as masking intends, but \
             a model can combine the shares."
        ),
        (VisibleLeakage::MaskedValue, _) => {
            format!("This window holds byte {byte}'s masked value, but not its mask. {single_share_note}")
        }
        (VisibleLeakage::Mask, _) => {
            format!("This window holds a mask, but not byte {byte}'s value under it. {single_share_note}")
        }
        (VisibleLeakage::Classes, _) => format!(
            "The traces depend on byte {byte} in this window, but not through the weight of its value. The key may be \
             wrong for this byte."
        ),
        (_, Some(other)) => format!(
            "Byte {byte} shows no peak in this window, but byte {} of the {} does{}.",
            other.byte,
            other.value.name(),
            if other.masked { ", through its masked shares" } else { "" }
        ),
        (VisibleLeakage::Text, None) => format!(
            "Byte {byte} of the {text} leaks in this window, but the value that depends on the key shows no peak. The \
             {text} alone says nothing of the key."
        ),
        (VisibleLeakage::Nothing, None) => format!(
            "Byte {byte} shows no peak in this window. That settles nothing: masked, jittered or noisy traces have a \
             flat SNR too, and a model may still break them."
        ),
    }
}
