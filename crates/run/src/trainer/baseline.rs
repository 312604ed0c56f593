//! The closed-form baseline attack, and the key check on the traces.

use super::Trainer;
use crate::attack::evaluate_attack;
use crate::capture::{Set, Sets};
use crate::measurements::{Baseline, KeyCheckResult};
use rustc_hash::FxHashSet;
use sca::templates::{LabelledTraces, Method, Template};
use sca::{Result, key_check};

/// More rows would only add time. A leak too weak for this many is left to the key check on model outputs.
const MAX_KEY_CHECK_ROWS: usize = 16_000;

impl Trainer {
    /// Fits and tests the best template, and runs the key check.
    pub async fn evaluate_baseline(&self) -> Result<(Option<Baseline>, KeyCheckResult)> {
        let (sets, settings) = (&*self.sets, &self.settings);
        let template = fit_best_template(sets, &[Method::Template, Method::Covariance, Method::Shares]);

        let mut key_check_result =
            if sets.same_key { check_key_with_traces(&sets.train) } else { KeyCheckResult::Inconclusive };
        let Some(mut template) = template else { return Ok((None, key_check_result)) };
        let evaluation = evaluate_attack(
            &mut template,
            sets,
            settings,
            sets.same_key && key_check_result == KeyCheckResult::Inconclusive,
        )
        .await?;
        // If the training and test keys differ, a wrong key makes the attack fail, so check the key only then.
        if !sets.same_key && evaluation.curve.found.is_none() {
            let mut results = [&sets.train, &sets.test].into_iter().map(check_key_with_traces);
            key_check_result = results
                .find(|key_check_result| matches!(key_check_result, KeyCheckResult::OtherByte(_)))
                .unwrap_or_default();
        }
        let Template { method, description, .. } = template;
        Ok((
            Some(Baseline { method, description, test: evaluation.curve, validation: evaluation.validation }),
            key_check_result.or(evaluation.key_check_result),
        ))
    }
}

/// Fits each of `methods`, and returns the template that is best on the validation set.
pub(crate) fn fit_best_template(sets: &Sets, methods: &[Method]) -> Option<Template> {
    let values = [&sets.train, &sets.validation].map(|set| set.ground_truth.values().collect::<Vec<_>>());
    let train = LabelledTraces { traces: &sets.train.traces, values: &values[0] };
    let validation = LabelledTraces { traces: &sets.validation.traces, values: &values[1] };
    Template::fit_best(train, sets.train.metadata.masks.as_ref().map(|masks| masks.view()), validation, methods)
}

/// Runs the key check on the distinct rows of `set`, since duplicates would inflate its significance.
pub(crate) fn check_key_with_traces(set: &Set) -> KeyCheckResult {
    let mut seen_inputs = FxHashSet::default();
    let is_new =
        |&row: &usize| seen_inputs.insert((set.ground_truth.hypotheses.texts[row], set.ground_truth.key_bytes[row]));
    let rows: Vec<usize> = (0..set.rows.len()).filter(is_new).take(MAX_KEY_CHECK_ROWS).collect();
    let ground_truth = set.ground_truth.select(rows.iter().copied());
    KeyCheckResult::from_offset(key_check::check_with_traces(&set.traces, &rows, &ground_truth), &ground_truth)
}
