//! Diagnostics of the training traces, which a report stores.

use super::leaks::{LeakingByte, Leaks, VisibleLeakage};
use crate::capture::Set;
use sca::Target;
use sca::alignment::is_jittered;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Diagnostics of the training traces. A report stores them, so that causes can be updated without the traces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Signs")]
pub struct TraceDiagnostics {
    #[serde(rename = "rows")]
    pub(crate) row_count: usize,
    pub(crate) traces_vary: bool,
    pub(crate) values_vary: bool,
    pub(crate) is_jittered: bool,
    #[serde(rename = "showing")]
    pub(crate) visible_leakage: VisibleLeakage,
    pub(crate) strongest_leak: Option<LeakingByte>,
    pub(crate) summary: String,
}

impl TraceDiagnostics {
    /// Computes the diagnostics of a training set.
    pub fn new(Set { rows, traces, metadata, ground_truth }: &Set, target: &Target) -> Self {
        let Leaks { leaking, visible_leakage, summary, .. } = Leaks::from_traces(traces, metadata, target);
        Self {
            row_count: rows.len(),
            traces_vary: (1..rows.len()).any(|row| traces.row_bytes(row) != traces.row_bytes(0)),
            values_vary: ground_truth.values().min() != ground_truth.values().max(),
            is_jittered: is_jittered(traces),
            visible_leakage,
            strongest_leak: leaking.first().copied(),
            summary,
        }
    }
}
