//! A study is the job of one trial, or of a grid search over many. It selects the next work, and applies each outcome.

mod commands;
mod grid;
mod job;
mod outcomes;
mod search;
mod seeds;
mod status;
mod trial;

pub use crate::protocol::{Phase, SearchSummary, Status};
pub use crate::settings::Axis;
pub use grid::default_grid;
pub use search::SearchSettings;

pub(crate) use trial::Trial;

use crate::Settings;
use crate::measurements::{Baseline, KeyCheckResult};
use crate::protocol::{Event, Slot, Work};
use crate::report::{Control, EndReason, Report, SearchTable, SeedVariation};
use crate::settings::AuditSettings;
use sca::{Error, Result};
use search::Search;
use seeds::SeedSweep;

/// The job that a scheduler is created for.
pub enum Request {
    Evaluate(Settings),
    Search(Settings, SearchSettings),
    /// Applies the stopping rule to the host's external predictions.
    Assess(Settings),
    /// Runs an audit, optionally with an exported profile to apply.
    Audit(AuditSettings, Option<Vec<u8>>),
    /// Opens the JSON of a saved run or audit.
    Open(String),
}

/// The state of a run or a search, with its control run and seed sweep.
#[derive(Default)]
pub(crate) struct Study {
    trials: Vec<Trial>,
    /// The index of the displayed trial, which commands apply to.
    shown_run: usize,
    /// `Some` only while it is running.
    search: Option<Search>,
    round: usize,
    /// Set once the search has ended.
    table: Option<SearchTable>,
    /// `Some` only while it is running.
    control_trial: Option<Trial>,
    control: Option<Control>,
    /// `Some` only while it is running.
    seed_sweep: Option<SeedSweep>,
    seed_variation: Option<SeedVariation>,
    /// The baseline result, which all runs of a search reuse.
    baseline: Option<(Option<Baseline>, KeyCheckResult)>,
    /// The number of epochs that may finish before pausing. `None` is unlimited.
    epoch_allowance: Option<usize>,
    /// Whether no worker is needed until the next command.
    is_idle: bool,
    events: Vec<Event>,
}

impl Study {
    /// Creates a study that trains one network.
    pub fn for_training(settings: Settings) -> Self {
        Self { trials: vec![Trial::for_training(settings)], ..Self::default() }
    }

    /// Creates a study of external predictions.
    pub fn for_assessment(settings: Settings) -> Self {
        Self { trials: vec![Trial::for_assessment(settings)], ..Self::default() }
    }

    /// Creates a grid search over `settings`.
    pub fn for_search(settings: Settings, search_settings: SearchSettings) -> Result<Self> {
        let mut study = Self::default();
        study.trials = study.search.insert(Search::new(settings, search_settings)?).begin_round(&mut study.events);
        Ok(study)
    }

    /// Creates a study from a saved run.
    pub fn from_report(mut report: Report) -> Self {
        let (table, control, seed_variation) =
            (report.search.take(), report.control.take(), report.seed_variation.take());
        Self { trials: vec![Trial::from_report(report)], table, control, seed_variation, ..Self::default() }
    }

    /// Returns the trial in `slot`.
    pub fn trial(&self, slot: Slot) -> &Trial {
        match slot {
            Slot::Run(index) => &self.trials[index],
            Slot::Control => self.control_trial.as_ref().expect("a control is running"),
            Slot::Seed(index) => &self.seed_sweep.as_ref().expect("seeds are running").trials[index],
        }
    }

    fn trial_mut(&mut self, slot: Slot) -> &mut Trial {
        match slot {
            Slot::Run(index) => &mut self.trials[index],
            Slot::Control => self.control_trial.as_mut().expect("a control is running"),
            Slot::Seed(index) => &mut self.seed_sweep.as_mut().expect("seeds are running").trials[index],
        }
    }

    /// Returns the slots that may have a worker, each with the work that it needs now.
    pub fn get_active_slots(&self, core_count: usize) -> Vec<(Slot, Option<Work>)> {
        let shown_trial = &self.trials[self.shown_run];
        let runs = match &self.search {
            Some(search) => search.get_active_slots(&self.trials, core_count),
            None if self.is_idle || shown_trial.record.is_some() && !shown_trial.has_weights() => Vec::new(),
            None => vec![self.shown_run],
        };
        let work = |(position, index): (usize, usize)| {
            let trial = &self.trials[index];
            let has_epochs = trial.report().is_some_and(|report| !report.epochs.is_empty());
            // A search's first run fits the common baseline early, so that the other runs need not wait for it.
            let work = match trial.next_work(self.epoch_allowance != Some(0)) {
                Some(_) if self.search.is_some() && position == 0 && has_epochs && self.baseline.is_none() => {
                    Some(Work::Baseline)
                }
                work => work.filter(|&work| work != Work::Baseline || position == 0),
            };
            (Slot::Run(index), work)
        };
        let runs = runs.into_iter().enumerate().map(work);
        // The displayed run keeps its worker, which holds one copy of the traces.
        let max_parallel_seeds = shown_trial
            .max_parallel_runs(core_count, None)
            .min(shown_trial.max_dataset_copies().saturating_sub(1))
            .max(1);
        let seeds =
            self.seed_sweep.iter().flat_map(SeedSweep::unfinished_indices).take(max_parallel_seeds).map(Slot::Seed);
        let auxiliary_slots = self.control_trial.iter().map(|_| Slot::Control).chain(seeds);
        runs.chain(auxiliary_slots.map(|slot| (slot, self.trial(slot).next_work(true)))).collect()
    }

    /// Performs all state transitions that need no worker. After an error, the study is idle.
    pub fn advance(&mut self) -> Result<()> {
        for (run, trial) in self.trials.iter_mut().enumerate() {
            trial.advance();
            if let Some((baseline, key_check_result)) =
                self.baseline.as_ref().filter(|_| trial.has_ended() && trial.needs_baseline())
            {
                trial.record_mut().set_baseline(baseline.clone(), *key_check_result);
            }
            if !trial.is_reported && trial.is_complete() {
                trial.is_reported = true;
                self.events.push(Event::Report { run });
                self.events.extend((self.search.is_none() && run == self.shown_run).then_some(Event::Decided));
            }
        }
        self.advance_control();
        let outcome = match self.search {
            Some(_) => self.advance_search(),
            None => self.trials[self.shown_run].failure.take().map_or_else(|| self.advance_seed_sweep(), Err),
        };
        outcome.inspect_err(|error| self.handle_failure(error))
    }

    /// Interrupts all work, and makes the study idle.
    pub fn release(&mut self) {
        self.abort_search("The search was interrupted", EndReason::Interrupted);
        self.trials[self.shown_run].end(EndReason::Interrupted);
        if self.control_trial.take().is_some() {
            self.control = None;
        }
        self.end_seed_sweep();
        self.is_idle = true;
    }

    /// Drains the pending events: changed reports first, then all others.
    pub fn take_events(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for run in 0..self.trials.len() {
            let (is_shown, trial) = (run == self.shown_run, &mut self.trials[run]);
            let Some((first_changed_epoch, record)) = trial.first_changed_epoch.take().zip(trial.record.as_mut())
            else {
                continue;
            };
            let mut report = Box::new(record.clone_report_from_epoch(first_changed_epoch));
            if is_shown {
                let rule = report.settings.stop.rule();
                report.control = self
                    .control
                    .clone()
                    .map(|control| Control { matches_current_rule: control.rule == rule, ..control });
                report.seed_variation = self.seed_variation.clone().map(|seed_variation| SeedVariation {
                    matches_current_rule: seed_variation.rule == rule,
                    ..seed_variation
                });
                report.search =
                    self.search.as_ref().map(|search| search.build_table(&self.trials, run)).or(self.table.clone());
            }
            events.push(Event::Changed { run, is_shown, first_changed_epoch, report });
        }
        events.append(&mut self.events);
        events
    }

    /// Marks the displayed report as changed. It carries the search table, the control run and the seed variation.
    fn mark_shown_changed(&mut self) {
        if self.trials[self.shown_run].record.is_some() {
            self.trials[self.shown_run].record_mut();
        }
    }

    fn show_run(&mut self, run: usize) {
        (self.shown_run, self.control, self.control_trial) = (run, None, None);
        (self.seed_variation, self.seed_sweep) = (None, None);
        self.table.iter_mut().for_each(|table| table.shown_row = run);
        self.mark_shown_changed();
        self.events.extend(self.trials[run].is_reported.then_some(Event::Decided));
    }

    fn advance_control(&mut self) {
        let Some(trial) = &mut self.control_trial else { return };
        trial.advance();
        let decision = match trial.report().filter(|_| trial.is_complete()) {
            Some(report) => Some(report.decision.clone()),
            None => trial.failure.take().map(|error| error.message),
        };
        let control = Some(Control {
            rule: trial.requested().stop.rule(),
            matches_current_rule: true,
            epochs: trial.report().map_or(0, |report| report.epochs.len()),
            test: trial.report().and_then(|report| report.test.clone()),
            decision,
        });
        self.control_trial.take_if(|_| control.as_ref().is_some_and(|control| control.decision.is_some()));
        if control != self.control {
            self.control = control;
            self.mark_shown_changed();
        }
    }

    fn advance_seed_sweep(&mut self) -> Result<()> {
        let Some(seed_sweep) = &mut self.seed_sweep else { return Ok(()) };
        if seed_sweep.advance()? || self.seed_variation.is_none() {
            self.seed_variation = Some(seed_sweep.summarize());
            self.seed_sweep.take_if(|seed_sweep| seed_sweep.unfinished_indices().next().is_none());
            self.mark_shown_changed();
        }
        Ok(())
    }

    /// Ends the seed sweep, keeping the results of finished seeds.
    fn end_seed_sweep(&mut self) {
        if self.seed_sweep.take().is_some() {
            self.seed_variation = self.seed_variation.take().and_then(SeedVariation::abort);
            self.mark_shown_changed();
        }
    }

    fn advance_search(&mut self) -> Result<()> {
        let Some(search) = &mut self.search else { return Ok(()) };
        search.update_halt_index(&mut self.trials, &mut self.events);
        if !search.is_round_complete(&self.trials) {
            let first_active_run = self.trials.iter().position(|trial| trial.record.is_some() && !trial.is_complete());
            self.shown_run = first_active_run.unwrap_or(self.shown_run);
            if self.trials.iter().any(|trial| trial.first_changed_epoch.is_some()) {
                self.mark_shown_changed();
            }
            return Ok(());
        }
        let table = search.end_round(&self.trials, &mut self.events)?;
        if search.attacks().is_some() {
            // Collect the round's final reports before its trials are replaced.
            self.events = self.take_events();
            let search = self.search.as_mut().expect("it has rounds left");
            (self.trials, self.shown_run, self.round) = (search.begin_round(&mut self.events), 0, self.round + 1);
        } else {
            let selected_run = table.shown_row;
            (self.search, self.table) = (None, Some(table));
            self.show_run(selected_run);
        }
        Ok(())
    }

    /// Aborts the search, keeping the displayed run and the partial table.
    fn abort_search(&mut self, reason: &str, end_reason: EndReason) {
        let Some(search) = self.search.take() else { return };
        let mut table = search.build_table(&self.trials, self.shown_run);
        table.abort(reason);
        self.table = Some(table);
        for (run, trial) in self.trials.iter_mut().enumerate() {
            trial.failure = None;
            if !trial.is_complete() && run != self.shown_run {
                trial.drop_weights();
            }
            trial.end(end_reason);
        }
        self.show_run(self.shown_run);
    }

    fn handle_failure(&mut self, error: &Error) {
        self.release();
        self.events.push(Event::Failed { error: error.clone() });
    }
}
