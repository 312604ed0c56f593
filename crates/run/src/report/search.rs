//! The table of a search's results, which is saved with each of its runs.

use super::format_count;
use crate::Settings;
use crate::settings::Axis;
use sca::entropy::{Curve, TraceCountEstimate};
use serde::{Deserialize, Serialize};
use train::Training;
use ts_rs::TS;

/// The grid of a search, and the result of each combination.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct SearchTable {
    /// The base settings that the grid varies.
    #[serde(rename = "asked")]
    pub requested: Settings,
    pub grid: Vec<Axis>,
    pub rows: Vec<SearchRow>,
    /// The index of this report's row.
    #[serde(rename = "shown")]
    pub shown_row: usize,
    /// The index of the winning or best row, once the search has finished.
    #[serde(rename = "chosen")]
    pub selected_row: Option<usize>,
    /// Null while the search runs.
    pub decision: Option<String>,
    /// One entry per attack count, if the search was repeated. `rows` belongs to the last repetition.
    pub repeats: Vec<Repeat>,
}

/// The result of one combination.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct SearchRow {
    pub training: Training,
    pub state: RowState,
    pub epochs: usize,
    /// The selected epoch's trace count on the monitored set.
    pub found: Option<TraceCountEstimate>,
    /// The row's rank, from 1. Set only if no row met the goal.
    #[serde(rename = "place")]
    pub rank: Option<usize>,
    /// Whether the row's report is available.
    pub can_show: bool,
}

/// The state of one combination's run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum RowState {
    Waiting,
    Training,
    Met,
    Missed,
    /// The run never started.
    Skipped,
    /// The run started, and was cancelled before its end.
    Cancelled,
}

/// The outcome of a search with one attack count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct Repeat {
    pub attacks: usize,
    pub outcome: String,
    /// The curve of the best row's selected epoch.
    pub curve: Option<Curve>,
}

impl SearchTable {
    /// Marks unfinished rows as skipped or cancelled, and starts the decision text with `reason`.
    pub fn abort(&mut self, reason: &str) {
        let finished_count =
            self.rows.iter().filter(|row| matches!(row.state, RowState::Met | RowState::Missed)).count();
        let total = format_count(self.rows.len(), "combination");
        self.decision.get_or_insert(format!("{reason}, with {finished_count} of {total} finished."));
        for row in &mut self.rows {
            row.state = match row.state {
                RowState::Waiting => RowState::Skipped,
                RowState::Training => RowState::Cancelled,
                final_state => final_state,
            };
        }
    }
}
