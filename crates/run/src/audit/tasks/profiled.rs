//! Fits and evaluates a profiled attack on one byte.

use super::cumulative_scores::{CumulativeScores, TraceCountResult, find_top_two};
use crate::Settings;
use crate::attack::compute_validation_score;
use crate::audit::model::{AttackTarget, Model, Predictor};
use crate::capture::{Set, Sets};
use crate::engines::EngineSegment;
use crate::measurements::{KeyCheckResult, ValidationScore};
use crate::trainer::{check_key_with_traces, fit_best_template};
use formats::Tensors;
use sca::alignment::Alignment;
use sca::entropy::Scores;
use sca::templates::{LabelledTraces, Method, Template};
use sca::{LabelledHypotheses, Result, Traces};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// A candidate that is independent of the traces reaches this total score with probability at most e^-20.
const MIN_TOTAL_SCORE: f32 = 20.0;
/// The alternative for an overconfident model: the z-score of its labels against shuffled labels.
const MIN_Z_SCORE: f64 = 6.0;
/// In both cases, the best candidate must be about 1,000 times as likely as the runner-up.
const MIN_SCORE_MARGIN: f32 = 7.0;
/// The limit on one trace's negative score, since a glitch can make a model confidently wrong.
const MAX_TRACE_PENALTY: f32 = 12.0;
const QUICK_CHECK_ROWS: usize = 1_000;

/// The result of a profiled attack on one byte.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProfiledResult {
    pub target: AttackTarget,
    pub method: Method,
    /// Each candidate's log-likelihood over the test set.
    pub scores: Vec<f32>,
    /// Whether the best candidate scores significantly above the others.
    pub is_significant: bool,
    /// Whether the traces confirm the training key byte.
    pub key_check: KeyCheckResult,
    pub validation: ValidationScore,
    pub information: f32,
    pub trace_counts: TraceCountResult,
    pub model: Tensors,
    /// The engine segments of each trained network.
    pub engine_segments: Vec<Vec<EngineSegment>>,
}

/// Fits the template that scores best on the validation set. Returns it with the sets, aligned as it requires.
pub fn fit_template(
    mut target: AttackTarget,
    mut sets: Sets,
    methods: &[Method],
    allow_alignment: bool,
) -> Option<(Model, Sets)> {
    let estimate_information = |template: &Template, Sets { validation, .. }: &Sets| {
        template.estimate_information(LabelledTraces {
            traces: &validation.traces,
            values: &Vec::from_iter(validation.ground_truth.values()),
        })
    };
    let mut template = fit_best_template(&sets, methods);
    let local_alignment =
        (allow_alignment && target.spans.len() == 1).then(|| Alignment::fit(&sets.train.traces)).flatten();
    if let Some(alignment) = local_alignment {
        let aligned_sets = align_sets(&sets, &alignment);
        let unaligned_information =
            template.as_ref().map_or(f64::NEG_INFINITY, |template| estimate_information(template, &sets));
        if let Some(aligned_template) = fit_best_template(&aligned_sets, methods)
            .filter(|other| estimate_information(other, &aligned_sets) > unaligned_information)
        {
            (template, sets, target.alignment) = (Some(aligned_template), aligned_sets, Some(alignment));
        }
    }
    Some((Model { target, predictor: Predictor::Template(template?) }, sets))
}

/// Returns a copy of `sets` with `alignment` applied.
pub fn align_sets(sets: &Sets, alignment: &Alignment) -> Sets {
    let [train, validation, test] = [&sets.train, &sets.validation, &sets.test].map(|set| {
        let mut traces = Traces::clone(&set.traces);
        alignment.apply(&mut traces);
        Set {
            rows: set.rows.clone(),
            traces: Rc::new(traces),
            metadata: set.metadata.clone(),
            ground_truth: set.ground_truth.clone(),
        }
    });
    Sets::new(train, validation, test)
}

fn fill_scores(outputs: &[f32], mut scores: Scores) -> Result<Scores> {
    scores.push(outputs)?;
    Ok(scores)
}

/// Scores the log-probabilities `outputs` of the validation set.
pub fn score_validation(
    outputs: &[f32],
    ground_truth: &LabelledHypotheses,
    settings: &Settings,
) -> Result<ValidationScore> {
    Ok(compute_validation_score(&fill_scores(outputs, Scores::new(ground_truth.clone()))?, settings))
}

/// Checks the training key byte against the traces. With a fixed training key, a wrong byte only permutes the labels,
/// so a successful attack does not confirm it.
pub fn check_key(
    sets: &Sets,
    is_masked: bool,
    validation_outputs: &[f32],
    validation: ValidationScore,
) -> KeyCheckResult {
    if sets.train.ground_truth.common_key_byte().is_none() {
        return KeyCheckResult::GivenByte;
    }
    let check_with_outputs = |row_count: usize| {
        let ground_truth = &sets.validation.ground_truth;
        let is_successful = validation.found.is_some();
        if is_successful {
            KeyCheckResult::from_outputs(
                validation_outputs,
                &ground_truth.select(0..row_count.min(ground_truth.row_count())),
            )
        } else {
            KeyCheckResult::Inconclusive
        }
    };
    // Checking masked traces is slow, and a few outputs of a successful attack are sufficient.
    if is_masked && check_with_outputs(QUICK_CHECK_ROWS) == KeyCheckResult::GivenByte {
        return KeyCheckResult::GivenByte;
    }
    match check_key_with_traces(&sets.train) {
        KeyCheckResult::Inconclusive => check_with_outputs(usize::MAX),
        key_check_result => key_check_result,
    }
}

/// Evaluates `outputs`, the model's log-probabilities for the test set. The keys in `stored` may be wrong or zero.
pub fn evaluate_model(
    model: &Model,
    outputs: &[f32],
    stored: &LabelledHypotheses,
    (key_check, validation): (KeyCheckResult, ValidationScore),
    settings: &Settings,
) -> Result<ProfiledResult> {
    let (row_count, reference) = (stored.row_count(), stored.key_bytes[0]);
    let row_scores: Vec<[f32; 256]> = (0..row_count)
        .zip(outputs.as_chunks::<256>().0)
        .map(|(row, log_probabilities)| {
            let (value, offset) = (stored.hypotheses.intermediate_fn(row), stored.key_bytes[row] ^ reference);
            let score =
                |candidate: usize| log_probabilities[usize::from(value(candidate as u8 ^ offset))] + 256f32.ln();
            std::array::from_fn(|candidate| score(candidate).max(-MAX_TRACE_PENALTY))
        })
        .collect();
    let add_row = |sums: &mut [f32; 256], row: usize| {
        sums.iter_mut().zip(&row_scores[row]).for_each(|(sum, row_score)| *sum += row_score)
    };
    let mut totals = [0.0; 256];
    (0..row_count).for_each(|row| add_row(&mut totals, row));
    let (best, total, runner_up) = find_top_two(&totals);

    let evaluate_key_byte = |key_byte: u8| {
        let key_bytes = stored.key_bytes.iter().map(|stored_byte| stored_byte ^ reference ^ key_byte).collect();
        let ground_truth = LabelledHypotheses { key_bytes, ..stored.clone() };
        let scores = fill_scores(outputs, Scores::with_rotations(ground_truth.clone()))?;
        Ok((settings.stop.test_attacks(row_count).compute_curve(&scores, settings.test_order()), ground_truth))
    };
    let (mut curve, mut ground_truth) = evaluate_key_byte(best)?;
    let distinct_values: rustc_hash::FxHashSet<u8> = ground_truth.values().collect();
    let is_decisive =
        total - runner_up > MIN_SCORE_MARGIN && (total > MIN_TOTAL_SCORE || curve.min_evidence() > MIN_Z_SCORE);
    // The stored byte is a single hypothesis, not the best of 256, so the threshold of a single-byte run applies to it.
    let is_significant =
        distinct_values.len() >= (row_count / 2).min(16) && (is_decisive || best == reference && curve.found.is_some());
    let key_byte = if is_significant { best } else { reference };
    if key_byte != best {
        (curve, ground_truth) = evaluate_key_byte(key_byte)?;
    }
    let cumulative_scores =
        CumulativeScores::simulate_attacks(settings, row_count, || [0.0; 256], add_row, |sums| *sums);
    Ok(ProfiledResult {
        target: model.target.clone(),
        method: model.method(),
        scores: totals.to_vec(),
        is_significant,
        key_check,
        validation,
        information: compute_perceived_information(outputs, &ground_truth),
        trace_counts: TraceCountResult::new(key_byte, &curve, cumulative_scores),
        model: model.save(),
        engine_segments: Vec::new(),
    })
}

/// Returns the perceived information in bits per trace. It is negative if the model is worse than a uniform guess.
fn compute_perceived_information(outputs: &[f32], ground_truth: &LabelledHypotheses) -> f32 {
    let log_probabilities = outputs
        .chunks_exact(256)
        .zip(ground_truth.values())
        .map(|(log_probabilities, value)| log_probabilities[usize::from(value)]);
    log_probabilities.map(|log_probability| (log_probability + 256f32.ln()).max(-MAX_TRACE_PENALTY)).sum::<f32>()
        / ground_truth.row_count() as f32
        / std::f32::consts::LN_2
}
