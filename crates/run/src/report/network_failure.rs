//! Why the network does not find the byte, with a remedy. Messages name settings by their labels on the page.

use super::causes::{Cause, SUFFICIENT_TRAINING_TRACES, create_cause};
use crate::report::Report;
use crate::text::format_count;
use crate::{Seeds, Settings, Stop};
use sca::rule::Case;
use sca::{Leakage, Target};
use train::{Initialization, Training};

/// The gap between validation and training loss that counts as overfitting, as a fraction of the chance loss.
/// A network with nothing to learn also memorizes its training traces a little.
const MIN_OVERFITTING_GAP: f32 = 0.03;

/// Explains why only the baseline finds the byte. `None` unless the network was trained here, tested, and failed.
pub fn explain_network_failure(report: &Report) -> Option<Cause> {
    let test = report.test.as_ref().filter(|test| test.found.is_none() && !report.has_diverged())?;
    if report.is_on_plateau() {
        return Some(explain_plateau(report));
    }
    explain_early_stop(report).or_else(|| explain_overfitting(report)).or_else(|| {
        let traces = format_count(test.get_max_traces(), "test trace");
        let symptom = format!("The network has begun to learn, but needs more than {traces}.");
        Some(suggest_more_training(report, "undertrained", &symptom))
    })
}

/// Creates the cause for a network that has not left its loss plateau.
pub(super) fn explain_plateau(report: &Report) -> Cause {
    let symptom = "The network is still on its loss plateau: it predicts unseen traces no better than chance.";
    suggest_more_training(report, "plateau", symptom)
}

/// Suggests training for longer. `None` unless the soft or greedy rule fired.
pub(super) fn explain_early_stop(report: &Report) -> Option<Cause> {
    let settings = report.settings;
    let stop = Stop { case: Case::Best, v: None, patience: None, ..settings.stop };
    let message = "The rule fired as soon as the network began to work. Try the case Best.";
    (report.stop_epoch.is_some() && settings.stop.case != Case::Best)
        .then(|| create_cause("stopped-early", message, Some(Settings { stop, ..settings })))
}

/// Suggests a remedy for overfitting. `None` unless the last epoch's validation loss is well above its training loss.
pub(super) fn explain_overfitting(report: &Report) -> Option<Cause> {
    let last = report
        .epochs
        .last()
        .filter(|last| last.validation_loss - last.loss > MIN_OVERFITTING_GAP * report.chance_loss)?;
    let settings = report.settings;
    let has_256_classes = settings.target.leakage == Leakage::Identity;
    let message = format!(
        "The network's loss is {:.2} on training traces but {:.2} on others: it has overfitted. {}",
        last.loss,
        last.validation_loss,
        if has_256_classes { "Try Hamming weight as the Classes." } else { "Narrow Samples, or train on more traces." }
    );
    let target = Target { leakage: Leakage::HammingWeight, ..settings.target };
    Some(create_cause("overfitted", message, has_256_classes.then_some(Settings { target, ..settings })))
}

/// Creates a cause whose message is `symptom` and the first remedy that has not been tried.
fn suggest_more_training(report: &Report, code: &str, symptom: &str) -> Cause {
    let (settings, default) = (report.settings, Training::default());
    let training = settings.training;
    let train_row_count = settings.subset.train.map_or(0, |[start, end]| end.saturating_sub(start));
    let (remedy, changed) = if training.initialization == Initialization::Glorot {
        let training = Training { initialization: Initialization::HammingWeight, ..training };
        ("Set Initialization to \"Hamming weight\".".into(), Settings { training, ..settings })
    } else if report.epochs.len() < default.epochs {
        let training = Training { epochs: training.epochs.max(default.epochs), ..training };
        (format!("Train for {} epochs.", training.epochs), Settings { training, ..settings })
    } else {
        let seeds = Seeds { weights: Some(settings.weights_seed().wrapping_add(1)), ..settings.seeds };
        let alternative = if train_row_count < SUFFICIENT_TRAINING_TRACES { ", or give Train more rows" } else { "" };
        (format!("Try another seed for the weights{alternative}."), Settings { seeds, ..settings })
    };
    create_cause(code, format!("{symptom} {remedy}"), Some(changed))
}
