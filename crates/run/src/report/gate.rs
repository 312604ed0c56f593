//! Checks whether a device resists a required number of traces. It passes only if that many were measured.

use super::{Audit, AuditVerdict, AuditedByte, EndReason, KeyCheck, Report, Saved, format_count};
use crate::capture::duplicates::FIXED_VERSUS_RANDOM;
use sca::entropy::Curve;
use sca::{Warning, format_thousands};

/// The outcome of [`Saved::check_gate`], with the reason for a failure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gate {
    Passed,
    /// An attack succeeds with fewer traces than required.
    Broken(String),
    /// No attack succeeded with fewer, but the result does not show that none would.
    Untested(String),
}

/// What a result shows about the number of traces that an attack needs.
struct Measurements {
    /// The lowest trace count that is known to succeed, and a description of that success.
    first_success: Option<(usize, String)>,
    /// The number of traces up to which every attack was measured.
    tested_traces: usize,
    untested_reason: Option<String>,
}

impl Saved {
    /// Checks that every attack needs at least `required_traces`.
    pub fn check_gate(&self, required_traces: usize) -> Gate {
        let Measurements { first_success, tested_traces, untested_reason } = match self {
            Self::Audit(audit) => measure_audit(audit),
            Self::Run(report) => measure_run(report),
        };
        let required = format_count(required_traces, "trace");
        if let Some((_, success)) = first_success.filter(|(traces, _)| *traces < required_traces) {
            return Gate::Broken(format!("{success}, which is below the required {required}."));
        }
        let too_few_traces = (tested_traces < required_traces)
            .then(|| format!("The attacks were measured up to {} only.", format_count(tested_traces, "trace")));
        match untested_reason.or(too_few_traces) {
            Some(reason) => Gate::Untested(format!("A pass at {required} was not tested. {reason}")),
            None => Gate::Passed,
        }
    }
}

fn measure_audit(audit: &Audit) -> Measurements {
    let describe_byte_success = |byte: &AuditedByte| {
        // A byte can be found with all rows, and yet need more traces than its GE curve covers.
        let (traces, qualifier) = match byte.traces_to_key {
            Some(traces) => (traces as usize, ""),
            None => (byte.is_found.then_some(byte.attacked_rows)?, "at most "),
        };
        Some((traces, format!("Byte {} is found with {qualifier}{}", byte.byte, format_count(traces, "trace"))))
    };
    let key_success = audit.traces_to_enumerable.map(|traces| {
        (traces as usize, format!("The key is among the first 2^32 with {}", format_count(traces as usize, "trace")))
    });
    let byte_ranges = audit.bytes.iter().map(|byte| match byte.traces_to_key {
        Some(traces) => traces as usize,
        None if byte.is_found => byte.measured_traces,
        None => audit.attacked_rows,
    });
    // A recovered key is enumerable at some number of traces, which may lie past the end of its rank curve.
    let rank_range = (audit.verdict == AuditVerdict::Recovered).then(|| {
        let last_point = audit.rank.as_ref().and_then(|rank| rank.traces.last().copied());
        audit.traces_to_enumerable.or(last_point).unwrap_or(0) as usize
    });
    Measurements {
        first_success: key_success
            .into_iter()
            .chain(audit.bytes.iter().filter_map(describe_byte_success))
            .min_by_key(|success| success.0),
        tested_traces: byte_ranges.chain(rank_range).min().unwrap_or(0),
        untested_reason: explain_incomplete_work(audit.end_reason, &audit.warnings).or(audit.untested_reason.clone()),
    }
}

fn measure_run(report: &Report) -> Measurements {
    let traces_to_key = report.traces_to_key.map(|traces| traces as usize);
    let reason = match report.key_check {
        _ if report.settings.shuffle_labels => Some("The labels were shuffled."),
        _ if report.has_diverged() => Some("Training diverged."),
        KeyCheck::Fits => None,
        KeyCheck::Contradicted => Some("The key does not fit the traces."),
        KeyCheck::Unconfirmed if report.is_key_verified && report.get_strongest_attack().is_none() => None,
        KeyCheck::Unconfirmed => Some("Nothing confirms that the key fits the traces."),
    };
    let describe_success = |traces| {
        format!(
            "Byte {} is found with {}",
            format_thousands(report.settings.target.byte),
            format_count(traces, "trace")
        )
    };
    Measurements {
        first_success: traces_to_key.map(|traces| (traces, describe_success(traces))),
        tested_traces: traces_to_key.or(report.test.as_ref().map(Curve::get_max_traces)).unwrap_or(0),
        untested_reason: explain_incomplete_work(report.end_reason, &report.warnings).or(reason.map(String::from)),
    }
}

fn explain_incomplete_work(end_reason: Option<EndReason>, warnings: &[Warning]) -> Option<String> {
    if end_reason != Some(EndReason::Finished) {
        return Some("The work was cut short.".into());
    }
    warnings.iter().find(|warning| warning.code == FIXED_VERSUS_RANDOM).map(|warning| warning.message.clone())
}
