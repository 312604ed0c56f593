//! Expands a grid of training settings, and summarizes its runs.

use crate::protocol::SearchSummary;
use crate::report::Report;
use crate::settings::Axis;
use crate::text::format_count;
use sca::entropy::Curve;
use sca::{Result, ensure, format_thousands};
use std::cmp::Ordering;
use train::{Model, Optimizer, Training};

const MAX_COMBINATIONS: usize = 1_000;

/// Returns the grid of the paper's Table 2.
pub fn default_grid() -> Vec<Axis> {
    vec![
        Axis::Model(vec![Model::V1, Model::V2]),
        Axis::BatchSize(vec![50, 100]),
        Axis::Epochs(vec![50, 100]),
        Axis::Optimizer(vec![Optimizer::Rmsprop, Optimizer::Adam]),
    ]
}

/// Returns all combinations in grid order: the last axis varies fastest.
pub fn expand_grid(base: Training, grid: &[Axis]) -> Result<Vec<Training>> {
    let mut combinations = vec![base];
    for axis in grid {
        let combination_count = axis.expand(base).len().saturating_mul(combinations.len());
        ensure!(
            (1..=MAX_COMBINATIONS).contains(&combination_count),
            InvalidSettings at "grid",
            "The grid needs a value for each setting that it lists, and at most {} combinations.",
            format_thousands(MAX_COMBINATIONS)
        );
        combinations = combinations.into_iter().flat_map(|training| axis.expand(training)).collect();
    }
    combinations.iter().try_for_each(Training::validate)?;
    Ok(combinations)
}

/// The scores by which a search ranks a run: those of the selected epoch, on the monitored set.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RunScore {
    pub has_stopped: bool,
    pub epochs: usize,
    pub traces_to_key: Option<u32>,
    pub evidence: f64,
}

impl RunScore {
    /// Extracts the scores from `report`.
    pub fn from_report(report: &Report) -> Self {
        let selected_curve = report.selected_curve();
        Self {
            has_stopped: report.stop_epoch.is_some(),
            epochs: report.epochs.len(),
            traces_to_key: selected_curve.and_then(Curve::confirmed_traces_to_key),
            evidence: selected_curve.map_or(0.0, |curve| curve.evidence),
        }
    }

    /// Returns the sort key. Lower is better.
    pub fn cost(&self) -> (bool, u32, f64) {
        (!self.has_stopped, self.traces_to_key.unwrap_or(u32::MAX), -self.evidence)
    }
}

/// Summarizes a search. `runs` are in grid order, and end with the winner if there is one.
pub fn summarize_search(combinations: &[Training], runs: &[RunScore]) -> SearchSummary {
    let winner = runs.iter().position(|run| run.has_stopped);
    let mut ranking: Vec<usize> = (0..runs.len()).collect();
    ranking.sort_unstable_by(|&a, &b| (runs[a].cost(), a).partial_cmp(&(runs[b].cost(), b)).unwrap_or(Ordering::Equal));

    let planned_epochs: usize = combinations.iter().map(|training| training.epochs).sum();
    let epochs_trained: usize = runs.iter().map(|run| run.epochs).sum();
    let epochs_saved = if winner.is_some() { planned_epochs - epochs_trained } else { 0 };
    let combination_count = combinations.len();
    let decision = match winner {
        Some(winner) => format!(
            "Combination {} of {combination_count} met the goal. Halting saved {} of {} epochs ({}%).",
            winner + 1,
            format_thousands(epochs_saved),
            format_thousands(planned_epochs),
            100 * epochs_saved / planned_epochs
        ),
        None if combination_count == 1 => "The only combination missed the goal.".into(),
        None => format!(
            "None of the {} met the goal. Combination {} came closest.",
            format_count(combination_count, "combination"),
            ranking[0] + 1
        ),
    };
    SearchSummary { winner, ranking, epochs_trained, epochs_saved, decision }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_grid_has_16_rows_with_optimizer_varying_fastest() {
        let rows = expand_grid(Training::default(), &default_grid()).unwrap();
        let row = |index: usize| (rows[index].model, rows[index].batch_size, rows[index].epochs, rows[index].optimizer);
        assert_eq!((rows.len(), row(0)), (16, (Model::V1, 50, 50, Optimizer::Rmsprop)));
        assert_eq!(
            (row(3), row(12)),
            ((Model::V1, 50, 100, Optimizer::Adam), (Model::V2, 100, 50, Optimizer::Rmsprop))
        );
        assert!(expand_grid(Training::default(), &[Axis::Epochs(vec![])]).is_err());
    }

    #[test]
    fn runs_without_winner_rank_by_confirmed_trace_count() {
        let run = |ge, traces, evidence| {
            let traces_to_key = Curve::new(vec![traces], vec![ge], vec![0.0], evidence, 10).confirmed_traces_to_key();
            RunScore { has_stopped: false, epochs: 50, traces_to_key, evidence }
        };
        let runs = [run(0.0, 10, 1.0), run(0.0, 300, 9.0), run(9.0, 300, 3.0), run(0.0, 200, 8.0)];
        let summary = summarize_search(&[Training::default(); 4], &runs);
        assert_eq!((summary.winner, summary.ranking, summary.epochs_saved), (None, vec![3, 1, 2, 0], 0));
    }
}
