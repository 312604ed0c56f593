//! A grid search. Combinations run in parallel, with the same result as running them in sequence.

use super::grid::{RunScore, default_grid, expand_grid, summarize_search};
use super::trial::Trial;
use crate::protocol::Event;
use crate::report::{EndReason, Repeat, RowState, SearchRow, SearchTable};
use crate::settings::Axis;
use crate::{Settings, Stop};
use sca::{Result, ensure};
use serde::Deserialize;
use train::Training;

/// The settings of a grid search.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    /// `None` selects the paper's Table 2.
    pub grid: Option<Vec<Axis>>,
    /// The worker count, which is limited by the core count and by memory.
    pub workers: Option<usize>,
    /// The search is repeated with each of these numbers of attacks per epoch.
    pub attacks: Option<Vec<usize>>,
}

/// The state of a running grid search.
pub struct Search {
    requested: Settings,
    grid: Vec<Axis>,
    worker_count: Option<usize>,
    pub combinations: Vec<Training>,
    attack_counts: Vec<usize>,
    repeats: Vec<Repeat>,
    /// The index of the first combination that stopped or failed. Later combinations are not needed.
    halt_index: Option<usize>,
}

impl Search {
    /// Validates the search settings, and expands the grid over `requested`.
    pub fn new(
        requested: Settings,
        SearchSettings { grid, workers: worker_count, attacks }: SearchSettings,
    ) -> Result<Self> {
        ensure!(worker_count != Some(0), InvalidSettings at "workers", "workers is 0; choose 1 or more.");
        ensure!(
            attacks.as_ref().is_none_or(|counts| !counts.is_empty()),
            InvalidSettings at "attacks",
            "Give at least one number of attacks to repeat the search with."
        );
        let grid = grid.unwrap_or_else(default_grid);
        let combinations = expand_grid(requested.training, &grid)?;
        let attack_counts = attacks.unwrap_or_default();
        Ok(Self { requested, grid, worker_count, combinations, attack_counts, repeats: Vec::new(), halt_index: None })
    }

    /// Returns the attack count of the current round, if the search is repeated.
    pub fn attacks(&self) -> Option<usize> {
        self.attack_counts.get(self.repeats.len()).copied()
    }

    /// Creates one trial for each combination.
    pub fn begin_round(&mut self, events: &mut Vec<Event>) -> Vec<Trial> {
        self.halt_index = None;
        events.push(Event::Grid { combinations: self.combinations.clone(), attacks: self.attacks() });
        let stop = Stop { attacks: self.attacks().unwrap_or(self.requested.stop.attacks), ..self.requested.stop };
        self.combinations
            .iter()
            .map(|&training| Trial::for_training(Settings { training, stop, ..self.requested }))
            .collect()
    }

    /// Returns the indices of the trials that should have a worker now.
    pub fn get_active_slots(&self, trials: &[Trial], core_count: usize) -> Vec<usize> {
        // The first trial's engine determines the number of parallel runs.
        (0..self.needed_count())
            .filter(|&index| !is_finished(&trials[index]))
            .take(trials[0].max_parallel_runs(core_count, self.worker_count))
            .collect()
    }

    /// Cancels the trials after the first that stopped or failed. Earlier trials still finish.
    pub fn update_halt_index(&mut self, trials: &mut [Trial], events: &mut Vec<Event>) {
        let halts_search = |trial: &Trial| {
            trial.failure.is_some()
                || trial.is_complete() && trial.report().is_some_and(|report| report.stop_epoch.is_some())
        };
        let first = trials[..self.needed_count()].iter().position(halts_search);
        if let Some(index) = first.filter(|_| first != self.halt_index) {
            self.halt_index = first;
            for later_trial in &mut trials[index + 1..] {
                later_trial.end(EndReason::Interrupted);
                later_trial.drop_weights();
                later_trial.is_reported = true;
            }
            events.push(Event::Halted { index });
        }
        // Keep only the weights of the best run so far, since a grid may have 1,000 runs.
        let completed =
            trials[..self.needed_count()].iter_mut().filter(|trial| trial.is_complete() && trial.has_weights());
        // If two runs met the goal, the earlier wins, and the later one's weights were dropped above.
        let get_cost = |trial: &Trial| trial.report().map(|report| RunScore::from_report(report).cost());
        completed.reduce(|best, other| {
            let (better, worse) = if get_cost(other) < get_cost(best) { (other, best) } else { (best, other) };
            worse.drop_weights();
            better
        });
    }

    /// Whether every needed trial has completed or failed.
    pub fn is_round_complete(&self, trials: &[Trial]) -> bool {
        trials[..self.needed_count()].iter().all(is_finished)
    }

    /// Returns the round's table, with the best run marked as shown.
    pub fn end_round(&mut self, trials: &[Trial], events: &mut Vec<Event>) -> Result<SearchTable> {
        let needed_trials = &trials[..self.needed_count()];
        needed_trials.iter().find_map(|trial| trial.failure.clone()).map_or(Ok(()), Err)?;
        let reports: Vec<_> = needed_trials.iter().filter_map(Trial::report).collect();
        let summary = summarize_search(
            &self.combinations,
            &reports.iter().copied().map(RunScore::from_report).collect::<Vec<_>>(),
        );
        let selected = summary.ranking[0];
        if let Some(attacks) = self.attacks() {
            let outcome = match reports[selected].stop_epoch {
                Some(epoch) => format!("combination {} stops at epoch {epoch}", selected + 1),
                None => "no winner".into(),
            };
            self.repeats.push(Repeat { attacks, outcome, curve: reports[selected].selected_curve().cloned() });
        }
        let mut table = self.build_table(trials, selected);
        (table.selected_row, table.decision) = (Some(selected), Some(summary.decision.clone()));
        for (rank, &row) in (1..).zip(summary.ranking.iter().filter(|_| summary.winner.is_none())) {
            table.rows[row].rank = Some(rank);
        }
        events.push(Event::Searched { summary });
        Ok(table)
    }

    /// Builds the table of `trials`, with row `shown` as the displayed one.
    pub fn build_table(&self, trials: &[Trial], shown_row: usize) -> SearchTable {
        let build_row = |(index, (trial, &training)): (usize, (&Trial, &Training))| {
            let score = trial.report().map(RunScore::from_report);
            let (has_started, is_needed) = (trial.plan.is_some(), index < self.needed_count());
            let state = match score {
                _ if !has_started && is_needed => RowState::Waiting,
                _ if !has_started => RowState::Skipped,
                _ if !is_needed => RowState::Cancelled,
                _ if !trial.is_complete() => RowState::Training,
                Some(RunScore { has_stopped: true, .. }) => RowState::Met,
                _ => RowState::Missed,
            };
            SearchRow {
                training,
                state,
                epochs: score.map_or(0, |score| score.epochs),
                found: trial.report().and_then(|report| report.selected_curve()?.found),
                rank: None,
                can_show: matches!(state, RowState::Met | RowState::Missed),
            }
        };
        SearchTable {
            requested: self.requested,
            grid: self.grid.clone(),
            rows: trials.iter().zip(&self.combinations).enumerate().map(build_row).collect(),
            shown_row,
            selected_row: None,
            decision: None,
            repeats: self.repeats.clone(),
        }
    }

    fn needed_count(&self) -> usize {
        self.halt_index.map_or(self.combinations.len(), |index| index + 1)
    }
}

fn is_finished(trial: &Trial) -> bool {
    trial.is_complete() || trial.failure.is_some()
}
