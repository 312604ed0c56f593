//! The possible causes of an inconclusive run, with remedies. Messages name settings by their labels on the page.

use super::network_failure::{explain_early_stop, explain_overfitting, explain_plateau};
use crate::capture::alignment::ALIGNED_WARNING_CODE;
use crate::explain::{TraceDiagnostics, VisibleLeakage};
use crate::measurements::KeyCheck;
use crate::report::Report;
use crate::text::format_count;
use crate::{Align, ResolvedSubset, Settings, Stop, Subset};
use sca::entropy::MIN_EVIDENCE;
use sca::{Intermediate, Target, format_thousands};
use serde::{Deserialize, Serialize};
use train::{Model, Training};
use ts_rs::TS;

/// A training set below this size may be too small. Model_v1 was designed for 45,000 traces.
pub(super) const SUFFICIENT_TRAINING_TRACES: usize = 20_000;

/// A possible cause of a failed attack, with a remedy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct Cause {
    pub code: String,
    /// The symptom, and the setting to try.
    pub message: String,
    /// The run's settings with the remedy applied, if it is only a change of settings.
    pub settings: Option<Settings>,
}

/// Creates a cause. `settings` has the remedy applied.
pub(super) fn create_cause(code: &str, message: impl Into<String>, settings: Option<Settings>) -> Cause {
    Cause { code: code.into(), message: message.into(), settings }
}

/// Returns a decisive cause alone if there is one. Otherwise causes with direct evidence come before speculative ones.
pub fn find_causes(report: &Report) -> Vec<Cause> {
    if report.settings.shuffle_labels || report.test.is_none() {
        return Vec::new();
    }
    let trace_context = report.diagnostics.as_ref().zip(report.settings.subset.resolve(&report.data.shape).ok());
    let decisive_cause = explain_key_mismatch(report).or_else(|| {
        trace_context.as_ref().and_then(|(diagnostics, rows)| explain_data_defect(report, diagnostics, rows))
    });
    match (decisive_cause, trace_context) {
        (Some(cause), _) => vec![cause],
        (None, Some((diagnostics, rows))) => {
            explain_short_test(report, &rows).unwrap_or_else(|| list_possible_causes(report, diagnostics, &rows))
        }
        (None, None) => Vec::new(),
    }
}

fn explain_key_mismatch(report: &Report) -> Option<Cause> {
    let Target { byte, value, .. } = report.settings.target;
    if report.key_check == KeyCheck::Contradicted {
        let key_name = if value.is_last_round() { "the last round key" } else { "the key" };
        let message = format!(
            "The traces point to another value for byte {byte} of {key_name}. Check the key for a typing error or a placeholder."
        );
        return Some(create_cause("wrong-key", message, None));
    }
    report.get_strongest_attack()?;
    if let Some(diagnostics) =
        report.diagnostics.as_ref().filter(|diagnostics| diagnostics.visible_leakage == VisibleLeakage::Text)
    {
        return Some(explain_text_only_leak(diagnostics));
    }
    let message = format!(
        "Training and test may share one key, under which a model can pass by learning the {}. Test on traces under \
         another key, or choose other Samples.",
        value.text_name()
    );
    Some(create_cause("key-unconfirmed", message, None))
}

fn explain_text_only_leak(diagnostics: &TraceDiagnostics) -> Cause {
    create_cause("plaintext-only", format!("{} Choose other Samples, or another Value.", diagnostics.summary), None)
}

fn widen_to_all_samples(report: &Report, rows: &ResolvedSubset) -> Option<Settings> {
    let current = report.settings;
    (rows.samples.len() < report.data.shape.sample_count)
        .then_some(Settings { subset: Subset { samples: None, ..current.subset }, ..current })
}

fn explain_data_defect(report: &Report, diagnostics: &TraceDiagnostics, rows: &ResolvedSubset) -> Option<Cause> {
    let (current, widened_settings) = (report.settings, widen_to_all_samples(report, rows));
    let Target { byte, value, .. } = current.target;
    if !diagnostics.traces_vary {
        let message = "Every training trace is the same in this window. Check the probe and the trigger, or choose other Samples.";
        return Some(create_cause("constant-traces", message, widened_settings));
    }
    if !diagnostics.values_vary {
        let text = value.text_name();
        let message = format!(
            "Byte {byte} of the {text} never varies, so no trace can tell one candidate from another. Record traces with random {text}s."
        );
        return Some(create_cause("constant-plaintext", message, None));
    }
    if has_learned(report) || diagnostics.is_jittered {
        return None;
    }
    match (diagnostics.visible_leakage, diagnostics.strongest_leak) {
        (VisibleLeakage::Value | VisibleLeakage::BothShares | VisibleLeakage::Classes, _)
        | (VisibleLeakage::Nothing, None) => None,
        (VisibleLeakage::MaskedValue | VisibleLeakage::Mask, _) => {
            let remedy = if widened_settings.is_some() {
                "Widen Samples until it holds both."
            } else {
                "Record more of each trace."
            };
            Some(create_cause("one-share", format!("{} {remedy}", diagnostics.summary), widened_settings))
        }
        (_, Some(other)) => {
            let with_value = match other.value {
                _ if other.value == value => "",
                Intermediate::Sbox => " and Value \"First S-box\"",
                Intermediate::LastRound => " and Value \"Last round\"",
                Intermediate::LastSbox => " and Value \"Last S-box\"",
            };
            let target = Target { byte: other.byte, value: other.value, ..current.target };
            Some(create_cause(
                "wrong-byte",
                format!("{} Try Key byte {}{with_value}.", diagnostics.summary, other.byte),
                Some(Settings { target, ..current }),
            ))
        }
        (VisibleLeakage::Text, None) => Some(explain_text_only_leak(diagnostics)),
    }
}

/// Returns the lowest trace count with which an attack finds the byte on the validation set.
fn get_validation_trace_count(report: &Report) -> Option<u32> {
    let baseline = report.baseline.as_ref().map(|baseline| baseline.validation);
    let scores = baseline.into_iter().chain(report.network_checks.map(|checks| checks.validation));
    scores.filter_map(|validation| Some(validation.found?.traces)).min()
}

fn get_test_evidence(report: &Report) -> f64 {
    let tests = report.test.iter().chain(report.baseline.iter().map(|baseline| &baseline.test));
    tests.map(|test| test.min_evidence()).fold(0.0, f64::max)
}

fn has_learned(report: &Report) -> bool {
    get_test_evidence(report) >= MIN_EVIDENCE || get_validation_trace_count(report).is_some()
}

/// Explains a failed test of an attack that has learned something.
fn explain_short_test(report: &Report, rows: &ResolvedSubset) -> Option<Vec<Cause>> {
    let (current, test) = (report.settings, report.test.as_ref().filter(|_| has_learned(report))?);
    let (stop, used_traces) = (current.stop, *test.traces.last()? as usize);
    let symptom = match get_validation_trace_count(report) {
        Some(needed_traces) => {
            format!(
                "An attack finds the byte on the validation set, with {}",
                format_count(needed_traces as usize, "trace")
            )
        }
        None => format!("An attack has learned something (z is {:.1})", get_test_evidence(report)),
    };
    let available_traces = report.test_row_count.unwrap_or(rows.test.len());
    let extended_settings = (available_traces > used_traces)
        .then_some(Settings { stop: Stop { final_traces: Some(available_traces), ..stop }, ..current });
    let remedy = if extended_settings.is_some() {
        "Raise \"Traces per test attack\" under Attacks."
    } else {
        "Give Test more rows, under Subset."
    };
    let message =
        format!("{symptom}, but {} of the test set cannot show it. {remedy}", format_count(used_traces, "trace"));
    Some(
        [create_cause("too-few-attack-traces", message, extended_settings)]
            .into_iter()
            .chain(explain_early_stop(report))
            .collect(),
    )
}

fn list_possible_causes(report: &Report, diagnostics: &TraceDiagnostics, rows: &ResolvedSubset) -> Vec<Cause> {
    let mut causes = Vec::new();
    let mut add_cause = |applies: bool, code: &str, message: &str, settings| {
        causes.extend(applies.then(|| create_cause(code, message, settings)))
    };
    let (current, training) = (report.settings, report.settings.training);
    let is_target_invisible = !matches!(
        diagnostics.visible_leakage,
        VisibleLeakage::Value | VisibleLeakage::BothShares | VisibleLeakage::Classes
    );

    let fits_jitter_model = rows.samples.len() >= Model::Jitter.min_sample_count();
    let jitter_settings =
        fits_jitter_model.then_some(Settings { training: Training { model: Model::Jitter, ..training }, ..current });
    add_cause(
        training.model != Model::Jitter && current.align == Align::Off && diagnostics.is_jittered,
        "jitter",
        "The traces are shifted against each other, which this model cannot follow. Set Align to \"If shifted\".",
        Some(Settings { align: Align::Auto, ..current }),
    );
    add_cause(
        current.is_alignment_enabled() && diagnostics.is_jittered,
        "jitter",
        "The traces are shifted against each other in a way that alignment did not undo, and this model cannot follow \
         that. Set Model to \"Jitter model\".",
        jitter_settings,
    );
    let widened_settings = widen_to_all_samples(report, rows);
    add_cause(
        is_target_invisible && widened_settings.is_some(),
        "wrong-window",
        "The target shows no SNR peak in this window. Widen Samples, and look for the peak.",
        widened_settings,
    );
    add_cause(
        is_target_invisible && diagnostics.strongest_leak.is_none(),
        "no-peak",
        "No byte shows an SNR peak, and no template finds one. The device may be masked or may resist these attacks, or \
         the plaintexts may not belong to the traces. Check the fields, and try another Value.",
        None,
    );
    let message = format!(
        "{} training traces may be too few. Give Train more rows, or record more.",
        format_thousands(diagnostics.row_count)
    );
    add_cause(diagnostics.row_count < SUFFICIENT_TRAINING_TRACES, "too-few-traces", &message, None);

    add_cause(
        is_target_invisible
            && !diagnostics.is_jittered
            && report.warnings.iter().any(|warning| warning.code == ALIGNED_WARNING_CODE),
        "jitter",
        "The traces were aligned, but shifts by whole clock cycles and random delays may remain. Narrow Samples, or set \
         Model to \"Jitter model\".",
        jitter_settings,
    );

    causes.extend(explain_overfitting(report).or_else(|| report.is_on_plateau().then(|| explain_plateau(report))));
    causes
}
