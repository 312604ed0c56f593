//! The results of runs and audits. A run's report contains no traces and no key, and is also its saved form.

mod audit;
mod audit_summary;
mod causes;
mod comparison;
mod gate;
mod network_failure;
mod record;
mod saved;
mod search;
mod seed_variation;
mod summary;
mod verdict;

pub use crate::measurements::{
    AttackEvaluation, Baseline, EpochMetrics, KeyCheck, KeyCheckResult, RuleMetrics, RunMetadata, SelectedCheckpoint,
    ValidationScore, WeightAveraging,
};
pub use crate::text::format_count;
pub use audit::{Audit, AuditVerdict, AuditedByte, ByteState, Confirmation, KeyRank, RoundKey, StoredKey};
pub use causes::{Cause, find_causes};
pub use comparison::Comparison;
pub use gate::Gate;
pub use record::{Record, TestedCheckpoint};
pub use saved::Saved;
pub use search::{Repeat, RowState, SearchRow, SearchTable};
pub use seed_variation::{SeedRun, SeedVariation};
pub use summary::{AttackSummary, Summary};
pub use verdict::NetworkChecks;

use crate::Settings;
use crate::capture::Origin;
use crate::engines::{EngineName, EngineSegment};
use crate::explain::TraceDiagnostics;
use sca::Warning;
use sca::entropy::Curve;
use sca::rule::{EpochDecision, Rule};
use sca::templates::Method;
use serde::{Deserialize, Deserializer, Serialize};
use ts_rs::TS;

const CONVENTIONS: &str = "Rank 0 is best, and a tie counts half. GE is the unrounded mean rank over the attacks. \
    tracesToKey is the fewest traces from which GE stays below 1; tracesToZero, from which it stays exactly 0.";

/// The result of a run on one key byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Recovered,
    /// No attack succeeded. This does not show that the device is secure.
    Inconclusive,
    Diverged,
}

/// One epoch's metrics, and the stopping rule's decision on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    /// Numbered from 1.
    pub epoch: usize,
    /// The training loss. NaN for external predictions.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub loss: f32,
    /// The loss on the monitored set.
    pub validation_loss: f32,
    #[serde(flatten)]
    pub curve: Curve,
    #[serde(flatten)]
    pub epoch_decision: EpochDecision,
    pub train_ms: f64,
    pub evaluate_ms: f64,
}

/// Why training ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
#[ts(rename = "Ending")]
pub enum EndReason {
    /// The rule fired, the last epoch finished, or training diverged.
    Finished,
    /// The user stopped it.
    Stopped,
    /// A failure occurred, or the page was closed.
    Interrupted,
}

/// The same run on shuffled labels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Control {
    pub rule: Rule,
    /// False if the main run's rule has changed since.
    #[serde(rename = "isOfThisRule")]
    pub matches_current_rule: bool,
    pub epochs: usize,
    /// Null while the control run trains.
    pub decision: Option<String>,
    pub test: Option<Curve>,
}

fn deserialize_null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f32::NAN))
}

/// The report of a run on one key byte.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub format: String,
    pub format_version: u32,
    /// The version of Stillpoint that wrote the report.
    pub version: String,
    /// Recovered if the strongest attack finds the byte and the key check passes.
    pub verdict: Verdict,
    /// The attack that needs the fewest test traces. Null unless recovered, as are the trace count and its 95%
    /// interval.
    pub method: Option<Method>,
    pub traces_to_key: Option<u32>,
    pub interval: Option<[u32; 2]>,
    #[serde(default)]
    pub key_check: KeyCheck,
    /// Whether the verdict comes from a release without key checks. Only a migration sets it.
    #[serde(default)]
    pub is_key_unchecked: bool,
    /// The key check on the traces and the baseline's outputs; null until the baseline is fitted.
    pub key_check_by_traces: Option<KeyCheck>,
    /// The strongest attack other than the network.
    pub baseline: Option<Baseline>,
    /// Where and why training stopped, and what the test set showed.
    pub decision: String,
    /// `decision` as a table.
    #[serde(default)]
    pub summary: Summary,
    /// The most recently used engine.
    pub engine: EngineName,
    pub engine_reason: String,
    /// Which engine trained which epochs. Empty if a saved run lacks this field.
    #[serde(default)]
    #[serde(rename = "stints")]
    pub engine_segments: Vec<EngineSegment>,
    pub data: Origin,
    /// The resolved settings.
    pub settings: Settings,
    /// The settings as requested, with the current stopping rule.
    #[serde(default)]
    #[serde(rename = "asked")]
    pub requested: Settings,
    pub conventions: String,
    /// Whether the training set has the test key. If so, a verdict of recovered depends on the key check.
    pub same_key: bool,
    /// Whether the stored ciphertexts confirm the training set's keys.
    #[serde(default)]
    pub is_key_verified: bool,
    pub warnings: Vec<Warning>,
    /// Null while training.
    #[serde(rename = "ending")]
    pub end_reason: Option<EndReason>,
    pub stop_epoch: Option<usize>,
    pub kept_epoch: Option<usize>,
    #[serde(flatten)]
    pub averaging: WeightAveraging,
    /// The evidence was still growing when the rule fired.
    pub still_improving: bool,
    /// The epoch in which the numbers stopped being finite.
    pub diverged_epoch: Option<usize>,
    /// The loss of a model that ignores the traces.
    pub chance_loss: f32,
    pub epochs: Vec<Epoch>,
    /// The network's GE curve on the test set. Null until the selected checkpoint is tested.
    pub test: Option<Curve>,
    pub network_checks: Option<NetworkChecks>,
    /// The number of usable test traces.
    #[serde(rename = "testRows")]
    pub test_row_count: Option<usize>,
    /// A sentence that describes the test's success rate.
    pub success: Option<String>,
    /// The previous test, while the selected checkpoint is untested.
    #[serde(rename = "earlierTest")]
    pub previous_test: Option<TestedCheckpoint>,
    /// The diagnostics that `causes` are derived from; null until they are needed.
    #[serde(rename = "signs")]
    pub diagnostics: Option<TraceDiagnostics>,
    /// Why the run was inconclusive, or why only the network failed. The most likely cause comes first.
    pub causes: Vec<Cause>,
    /// The comparison with other stopping rules; null unless requested.
    pub comparison: Option<Comparison>,
    /// The control run; null unless requested.
    pub control: Option<Control>,
    /// The results with other seeds; null unless requested.
    #[serde(rename = "spread")]
    pub seed_variation: Option<SeedVariation>,
    /// The search that this run is part of.
    pub search: Option<SearchTable>,
}

impl Report {
    /// Creates a report without epochs.
    pub fn new(
        requested: Settings,
        RunMetadata { settings, data, same_key, is_key_verified, test_row_count, warnings }: RunMetadata,
    ) -> Self {
        Self {
            format: saved::FORMAT.into(),
            format_version: saved::FORMAT_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            verdict: Verdict::Inconclusive,
            method: None,
            traces_to_key: None,
            interval: None,
            key_check: KeyCheck::Unconfirmed,
            is_key_unchecked: false,
            key_check_by_traces: None,
            baseline: None,
            decision: String::new(),
            summary: Summary::default(),
            engine: EngineName::Cpu,
            engine_reason: String::new(),
            engine_segments: Vec::new(),
            data,
            settings,
            requested,
            conventions: CONVENTIONS.into(),
            same_key,
            is_key_verified,
            warnings,
            end_reason: None,
            stop_epoch: None,
            kept_epoch: None,
            averaging: WeightAveraging::default(),
            still_improving: false,
            diverged_epoch: None,
            chance_loss: settings.target.chance_loss(),
            epochs: Vec::new(),
            test: None,
            network_checks: None,
            test_row_count: Some(test_row_count),
            success: None,
            previous_test: None,
            diagnostics: None,
            causes: Vec::new(),
            comparison: None,
            control: None,
            seed_variation: None,
            search: None,
        }
    }

    /// Returns the selected epoch's curve on the monitored set.
    pub fn selected_curve(&self) -> Option<&Curve> {
        self.kept_epoch.map(|epoch| &self.epochs[epoch - 1].curve)
    }

    /// Whether another epoch could be trained.
    pub fn has_epochs_left(&self) -> bool {
        self.diverged_epoch.is_none() && self.epochs.len() < self.settings.training.epochs
    }
}
