//! The results that workers return and reports store.

use crate::Settings;
use crate::capture::Origin;
use sca::entropy::{Curve, TraceCountEstimate};
use sca::templates::Method;
use sca::{LabelledHypotheses, Warning, key_check};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The maximum number of rows whose model outputs the key check uses.
pub(crate) const MAX_KEY_CHECK_OUTPUT_ROWS: usize = 20_000;

/// The properties of a run that are known once its data is loaded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunMetadata {
    /// The resolved settings.
    pub settings: Settings,
    pub data: Origin,
    pub same_key: bool,
    pub is_key_verified: bool,
    pub test_row_count: usize,
    pub warnings: Vec<Warning>,
}

/// An epoch's metrics, before the stopping rule is applied.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EpochMetrics {
    pub loss: f32,
    pub validation_loss: f32,
    pub curve: Curve,
    pub train_ms: f64,
    pub evaluate_ms: f64,
}

/// The weights that a stopping rule selects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Kept")]
pub struct SelectedCheckpoint {
    pub epoch: usize,
    /// In `Case::Best`, the last epoch that may be included in the average.
    #[serde(rename = "refiningTo")]
    pub last_averaged_epoch: Option<usize>,
}

impl SelectedCheckpoint {
    /// Selects `epoch` without averaging.
    pub fn from_epoch(epoch: usize) -> Self {
        Self { epoch, last_averaged_epoch: None }
    }
}

/// How the tested weights were derived. Except in `Case::Best`, they are the selected epoch's, unchanged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Recipe")]
pub struct WeightAveraging {
    /// The epochs whose mean weights were tested.
    pub averaged_epochs: Vec<usize>,
    /// The output layer keeps only terms up to this degree in the value's bits; null keeps all.
    pub smoothed_to_degree: Option<u32>,
}

impl WeightAveraging {
    /// Uses the weights of `epoch` unchanged.
    pub fn from_epoch(epoch: usize) -> Self {
        Self { averaged_epochs: vec![epoch], smoothed_to_degree: None }
    }
}

/// Whether the traces confirm the stored key byte.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum KeyCheck {
    /// The stored byte explains the traces significantly best, or an attack succeeds on a key that is not in the
    /// training set.
    Fits,
    /// Another byte explains the traces significantly best.
    Contradicted,
    /// Neither.
    #[default]
    Unconfirmed,
}

/// The key byte that a key check indicates. It may contain the byte, so it is never part of a report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyCheckResult {
    GivenByte,
    /// Holds the indicated byte, or `None` if the stored keys vary.
    OtherByte(Option<u8>),
    #[default]
    Inconclusive,
}

impl KeyCheckResult {
    /// Converts the best candidate's XOR offset from the stored byte. `None` is inconclusive.
    pub fn from_offset(offset: Option<u8>, ground_truth: &LabelledHypotheses) -> Self {
        match offset {
            Some(0) => Self::GivenByte,
            Some(offset) => Self::OtherByte(ground_truth.common_key_byte().map(|given_byte| given_byte ^ offset)),
            None => Self::Inconclusive,
        }
    }

    /// Runs the key check on the log-probabilities `outputs` of the first rows.
    pub fn from_outputs(outputs: &[f32], ground_truth: &LabelledHypotheses) -> Self {
        let first_rows = ground_truth.select(0..ground_truth.row_count().min(MAX_KEY_CHECK_OUTPUT_ROWS));
        Self::from_offset(
            key_check::check_with_outputs(
                &outputs[..first_rows.row_count() * first_rows.target().class_count()],
                &first_rows,
            ),
            ground_truth,
        )
    }

    /// Returns `other` if `self` is inconclusive.
    pub fn or(self, other: Self) -> Self {
        if self == Self::Inconclusive { other } else { self }
    }

    /// Converts to the form in reports, which omits the key byte.
    pub fn to_key_check(self) -> KeyCheck {
        match self {
            Self::GivenByte => KeyCheck::Fits,
            Self::OtherByte(_) => KeyCheck::Contradicted,
            Self::Inconclusive => KeyCheck::Unconfirmed,
        }
    }
}

/// An attack's result on the validation set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(rename = "Validation")]
pub struct ValidationScore {
    /// The area under the GE curve.
    pub area: f32,
    pub found: Option<TraceCountEstimate>,
}

impl ValidationScore {
    /// Summarizes a GE curve on the validation set.
    pub fn from_curve(curve: &Curve) -> Self {
        Self { area: curve.ge.iter().sum(), found: curve.found }
    }
}

/// The test curve, validation score and key check of one attack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AttackEvaluation {
    pub curve: Curve,
    pub validation: ValidationScore,
    pub key_check_result: KeyCheckResult,
}

/// The strongest attack other than the network.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct Baseline {
    pub method: Method,
    /// A description of the model's size.
    pub description: String,
    pub test: Curve,
    pub validation: ValidationScore,
}

/// The metrics of one epoch that the other stopping rules use.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "RivalScores")]
pub struct RuleMetrics {
    /// Traces to key on training traces.
    pub training: Option<u32>,
    /// Traces to key on the monitored traces.
    pub validation: Option<u32>,
    /// The absolute difference of `training` and `validation`, if both are known.
    pub gap: Option<u32>,
    /// The mutual information, in bits.
    pub information: f64,
}
