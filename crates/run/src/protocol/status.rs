//! The status of a job, and the outcome of a search.

use serde::Serialize;
use ts_rs::TS;

/// The phase of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Loading,
    Training,
    Paused,
    /// Training has ended, and the selected checkpoint is being tested.
    Testing,
    Done,
}

/// A job's phase and progress, for display.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    pub text: String,
    /// The completed fraction; null if the total is unknown.
    #[serde(rename = "share")]
    pub progress: Option<f64>,
    /// The time until the last epoch.
    #[serde(rename = "left")]
    pub time_left: Option<String>,
    /// The estimated duration of the run; null unless it is long.
    #[serde(rename = "slow")]
    pub duration_warning: Option<String>,
    pub is_searching: bool,
    pub is_comparing: bool,
    /// Whether training has ended, and can be continued.
    #[serde(rename = "canGoOn")]
    pub can_continue: bool,
    pub has_weights: bool,
    /// The key byte that the traces indicate, if it contradicts the stored one. It is never part of a report.
    #[serde(rename = "pointsTo")]
    pub indicated_key_byte: Option<u8>,
}

/// The outcome of a grid search.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct SearchSummary {
    /// An index into the runs.
    pub winner: Option<usize>,
    /// Indices into the runs, from best to worst on the monitored set.
    pub ranking: Vec<usize>,
    pub epochs_trained: usize,
    pub epochs_saved: usize,
    pub decision: String,
}
