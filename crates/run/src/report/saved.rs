//! Parses, validates and migrates saved runs and audits.

use super::{Audit, ByteState, EndReason, KeyRank, Report, SeedVariation};
use crate::{Align, RuleChange};
use formats::{AUDIT_FORMAT, KeyRedactor};
use sca::entropy::Curve;
use sca::templates::Method;
use sca::{Code, Error, Result, ensure};
use serde::{Deserialize, Serialize};
use train::Initialization;

/// The value of `format` in a saved run.
pub const FORMAT: &str = "stillpoint-run";
/// The format version of a saved run. Increment it for any incompatible change, and add a migration below.
pub const FORMAT_VERSION: u32 = 3;
/// The format version of a saved audit.
pub const AUDIT_FORMAT_VERSION: u32 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format: String,
    format_version: u32,
}

fn create_corrupt_error(error: serde_json::Error) -> Error {
    Error::new(Code::InvalidRun, format!("This is not a saved run, or it is damaged: {error}."))
}

/// The contents of a saved file.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Saved {
    Run(Box<Report>),
    Audit(Box<Audit>),
}

impl Saved {
    /// Parses `json`, and migrates it to the current format version.
    pub fn open(json: &str) -> Result<Self> {
        let Header { format, format_version } = serde_json::from_str(json).map_err(create_corrupt_error)?;
        Ok(match &*format {
            AUDIT_FORMAT => Self::Audit(Box::new(Audit::open(json, format_version)?)),
            FORMAT => Self::Run(Box::new(Report::open(json, format_version)?)),
            _ => return Err(Error::new(Code::InvalidRun, "This JSON file is not a saved Stillpoint run.")),
        })
    }
}

impl Report {
    /// Parses a saved run. Work that was in progress when it was saved is marked as interrupted.
    fn open(json: &str, format_version: u32) -> Result<Self> {
        ensure!(
            format_version <= FORMAT_VERSION,
            InvalidRun,
            "This run is in format {format_version}, which a later Stillpoint wrote. Open it there."
        );
        let mut report: Self = serde_json::from_str(json).map_err(create_corrupt_error)?;
        report.validate()?;
        if format_version < 2 {
            report.migrate_from_format_1();
        }
        if format_version < 3 {
            report.migrate_from_format_2();
        }
        report.format_version = FORMAT_VERSION;
        report.recompute_trace_counts();
        report.end_reason.get_or_insert(EndReason::Interrupted);
        report.control.take_if(|control| control.decision.is_none());
        report.seed_variation = report.seed_variation.and_then(SeedVariation::abort);
        if let Some(search) = &mut report.search {
            search.abort("The search was interrupted");
            search.rows.iter_mut().for_each(|row| row.can_show = false);
        }
        Ok(report)
    }

    fn validate(&mut self) -> Result<()> {
        let stop = self.settings.stop;
        stop.with_rule(RuleChange::default(), stop.monitoring_attacks().trace_count)?;
        let is_valid = |curve: &Curve| [curve.ge.len(), curve.success_rate.len()] == [curve.traces.len(); 2];
        let are_epochs_valid =
            (1..).zip(&self.epochs).all(|(epoch_number, epoch)| epoch.epoch == epoch_number && is_valid(&epoch.curve));
        ensure!(
            are_epochs_valid
                && self.seed_variation.iter().all(SeedVariation::is_valid)
                && self.test_curves_mut().all(|curve| is_valid(curve)),
            InvalidRun,
            "This saved run is damaged: points are missing."
        );
        Ok(())
    }

    fn test_curves_mut(&mut self) -> impl Iterator<Item = &mut Curve> {
        let previous = self.previous_test.iter_mut().map(|previous| &mut previous.curve);
        let baseline = self.baseline.iter_mut().map(|baseline| &mut baseline.test);
        let control = self.control.iter_mut().flat_map(|control| &mut control.test);
        self.test.iter_mut().chain(previous).chain(baseline).chain(control)
    }

    /// Recomputes the trace counts from the curves instead of trusting the stored values.
    fn recompute_trace_counts(&mut self) {
        let stop = self.settings.stop;
        self.epochs.iter_mut().for_each(|epoch| epoch.curve.update_trace_counts(stop.attacks));
        self.test_curves_mut().for_each(|curve| curve.update_trace_counts(stop.final_attacks));
    }

    fn migrate_from_format_1(&mut self) {
        self.settings.align = Align::Off;
        self.requested = self.settings;
        self.data.name = KeyRedactor::default().redact(&self.data.name);
        let has_ended = self.test.is_some() || self.stop_epoch.is_some() || !self.has_epochs_left();
        self.end_reason = has_ended.then_some(EndReason::Finished);
    }

    /// In format 2, every network had Glorot initialization.
    fn migrate_from_format_2(&mut self) {
        // Only a test from format 1 has no checks, also where format 2 saved it again.
        let has_unchecked_test = self.previous_test.as_ref().is_some_and(|test| test.checks.is_none());
        self.is_key_unchecked = has_unchecked_test || self.test.is_some() && self.network_checks.is_none();
        let causes = self.causes.iter_mut().chain(self.previous_test.iter_mut().flat_map(|test| &mut test.causes));
        let settings =
            [&mut self.settings, &mut self.requested].into_iter().chain(causes.flat_map(|cause| &mut cause.settings));
        let search_trainings = self.search.iter_mut().flat_map(|search| {
            search.rows.iter_mut().map(|row| &mut row.training).chain([&mut search.requested.training])
        });
        for training in settings.map(|settings| &mut settings.training).chain(search_trainings) {
            training.initialization = Initialization::Glorot;
        }
    }
}

impl Audit {
    /// Parses a saved audit. Work that was in progress when it was saved is marked as interrupted.
    fn open(json: &str, format_version: u32) -> Result<Self> {
        ensure!(
            format_version <= AUDIT_FORMAT_VERSION,
            InvalidRun,
            "This audit is in format {format_version}, which a later Stillpoint wrote. Open it there."
        );
        let create_corrupt_error =
            |reason: String| Error::new(Code::InvalidRun, format!("This saved audit is damaged: {reason}."));
        let mut audit: Self = serde_json::from_str(json).map_err(|error| create_corrupt_error(error.to_string()))?;
        let is_valid = |KeyRank { traces, log2_rank, lowest, highest, lower, upper }: &KeyRank| {
            [log2_rank, lowest, highest, lower, upper].iter().all(|points| points.len() == traces.len())
        };
        let has_selected_bytes = audit.bytes.iter().map(|byte| byte.byte).eq(audit.requested.selected_bytes());
        if !audit.rank.iter().all(is_valid) || !has_selected_bytes || !audit.samples.is_sorted() {
            return Err(create_corrupt_error("points are missing".into()));
        }
        if format_version < 2 {
            audit.migrate_from_format_1();
        }
        audit.format_version = AUDIT_FORMAT_VERSION;
        for byte in audit.bytes.iter_mut().filter(|byte| byte.state == ByteState::Training) {
            byte.state = ByteState::Attacked;
        }
        if audit.end_reason.is_none() {
            audit.end_reason = Some(EndReason::Interrupted);
            audit.decision = audit.format_decision();
        }
        audit.verdict_label = audit.get_verdict_label().into();
        Ok(audit)
    }

    /// Networks had Glorot's initialization, and `leak` held squared correlations except for the covariance attack.
    fn migrate_from_format_1(&mut self) {
        self.requested.training.initialization = Initialization::Glorot;
        let squared = self.bytes.iter_mut().filter(|byte| byte.method != Some(Method::Covariance));
        squared.flat_map(|byte| &mut byte.leak).for_each(|value| *value = value.sqrt());
    }
}
