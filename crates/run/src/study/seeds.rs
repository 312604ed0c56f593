//! Repeats the displayed run on the same traces with other seeds.

use super::Trial;
use crate::report::{SeedRun, SeedVariation};
use crate::{Seeds, Settings};
use sca::entropy::Curve;
use sca::{Result, ensure};

const MAX_SEEDS: usize = 100;

/// The trials of a run that is repeated with several seeds.
pub struct SeedSweep {
    requested: Settings,
    pub trials: Vec<Trial>,
    /// For each completed trial, its result and the network's test curve.
    results: Vec<Option<(SeedRun, Option<Curve>)>>,
}

impl SeedSweep {
    /// Creates `seed_count` trials. The first has the seeds of `requested`.
    pub fn new(requested: Settings, seed_count: usize) -> Result<Self> {
        ensure!(
            (2..=MAX_SEEDS).contains(&seed_count),
            OutOfRange,
            "Repeat a run over 2 to {MAX_SEEDS} seeds, not {seed_count}."
        );
        let create_trial = |index: u32| {
            let [weights, attacks] =
                [requested.weights_seed(), requested.attacks_seed()].map(|seed| seed.wrapping_add(index));
            let seeds = Seeds { weights: Some(weights), attacks: Some(attacks), ..requested.seeds };
            Trial::for_training(Settings { seeds, ..requested })
        };
        Ok(Self {
            requested,
            trials: (0..seed_count as u32).map(create_trial).collect(),
            results: vec![None; seed_count],
        })
    }

    /// Returns the indices of the trials without a result.
    pub fn unfinished_indices(&self) -> impl Iterator<Item = usize> {
        (0..self.trials.len()).filter(|&index| self.results[index].is_none())
    }

    /// Stores the result of each newly completed trial, and frees that trial. Returns true if there was one.
    pub fn advance(&mut self) -> Result<bool> {
        let mut has_changed = false;
        for (trial, result) in self.trials.iter_mut().zip(&mut self.results) {
            trial.advance();
            trial.failure.take().map_or(Ok(()), Err)?;
            if let Some(report) = trial.report().filter(|_| trial.is_complete()) {
                *result = Some((SeedRun::from_report(report), report.test.clone()));
                (*trial, has_changed) = (Trial::default(), true);
            }
        }
        Ok(has_changed)
    }

    /// Summarizes the finished trials.
    pub fn summarize(&self) -> SeedVariation {
        let (runs, tests): (_, Vec<_>) = self.results.iter().flatten().map(|(run, test)| (*run, test.as_ref())).unzip();
        SeedVariation::new(
            self.requested.stop.rule(),
            self.trials.len(),
            runs,
            &Vec::from_iter(tests.into_iter().flatten()),
        )
    }
}
