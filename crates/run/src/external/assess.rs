//! Applies the stopping rule to external predictions for the test rows. There is no validation set, so this is always
//! the paper's protocol.

use super::{check_shape, is_distribution};
use crate::capture::{Capture, DefectCounts, Origin, duplicates, find_unwritten_rows, has_same_key, is_key_verified};
use crate::measurements::{AttackEvaluation, EpochMetrics, KeyCheckResult, RunMetadata, ValidationScore};
use crate::plan::{check_curves, check_memory};
use crate::settings::validate_range;
use crate::text::format_count;
use crate::{Monitor, Settings, Stop, Subset};
use formats::Predictions;
use sca::entropy::Scores;
use sca::random::Stream;
use sca::{Metadata, Result, Target, Warning, ensure, format_thousands};

/// Returns the run's metadata, and each epoch's metrics and test result.
pub fn assess(
    mut settings: Settings,
    capture: &Capture,
    predicted: &Predictions,
    on_progress: &mut dyn FnMut(f32),
) -> Result<(RunMetadata, Vec<(EpochMetrics, AttackEvaluation)>)> {
    settings.target.validate()?;
    let (source, shape) = (&capture.source, capture.origin.shape);
    let first = shape.profiling_row_count.filter(|_| shape.row_count != predicted.row_count()).unwrap_or(0);
    let test = settings.subset.test.unwrap_or([first, shape.row_count]);
    let rows = validate_range("test", test, shape.row_count, "traces")?;
    ensure!(
        rows.len() == predicted.row_count(),
        InvalidInput at "subset.test",
        "There are predictions for {} traces, but the test set has {}. Set subset.test to the rows that were predicted.",
        format_thousands(predicted.row_count()),
        format_thousands(rows.len())
    );
    settings.subset = Subset { test: Some(test), ..Default::default() };
    settings.training.epochs = predicted.epoch_count();
    check_memory(2 * rows.len() as u64 * Scores::ROW_BYTES)?;

    let metadata = source.read_metadata(rows.clone())?;
    let profiling = shape
        .profiling_row_count
        .filter(|&end| end <= rows.start)
        .map(|end| source.read_metadata(0..end))
        .transpose()?;
    let same_key = profiling.as_ref().and_then(|train| has_same_key(train, &metadata, &settings.target).ok());
    let (usable_rows, mut warnings) = find_usable_rows(&metadata, profiling.as_ref(), &settings.target)?;
    warnings.splice(..0, source.warnings());
    let mut ground_truth = settings.target.build_labelled(&metadata.select(&usable_rows))?;
    if settings.shuffle_labels {
        ground_truth = ground_truth.shuffled(&mut settings.create_attack_rng(Stream::ShuffledLabels, 2));
    }
    settings.stop = Stop { monitor: Monitor::Test, ..settings.stop }.resolve(usable_rows.len())?;
    let (monitoring_attacks, test_attacks) =
        (settings.stop.monitoring_attacks(), settings.stop.test_attacks(usable_rows.len()));
    check_curves(predicted.epoch_count(), monitoring_attacks, test_attacks)?;
    let curve_bytes =
        predicted.epoch_count() as u64 * 12 * (monitoring_attacks.point_count() + test_attacks.point_count()) as u64;
    check_memory(2 * rows.len() as u64 * Scores::ROW_BYTES + curve_bytes)?;

    // Unless the profiling rows show otherwise, the model may have been trained with the test set's fixed key.
    let is_key_unseen = !same_key.unwrap_or(ground_truth.common_key_byte().is_some());
    let (mut epochs, mut key_check_result) = (Vec::new(), KeyCheckResult::Inconclusive);
    for epoch in 1..=predicted.epoch_count() {
        let outputs =
            to_log_probabilities(predicted.read_epoch(epoch - 1)?, rows.len(), &usable_rows, &settings.target)?;
        let mut scores = Scores::with_rotations(ground_truth.clone());
        scores.push(&outputs)?;
        let curve = monitoring_attacks
            .sum_ranks(&scores, settings.monitoring_order(epoch), 0..monitoring_attacks.count)
            .to_curve();
        let metrics =
            EpochMetrics { loss: f32::NAN, validation_loss: scores.loss(), curve, train_ms: 0.0, evaluate_ms: 0.0 };
        let curve = test_attacks.compute_curve(&scores, settings.test_order());
        if is_key_unseen && curve.found.is_some() {
            key_check_result = KeyCheckResult::GivenByte;
        } else if key_check_result == KeyCheckResult::Inconclusive
            && (curve.found.is_some() || epoch == predicted.epoch_count())
        {
            key_check_result = KeyCheckResult::from_outputs(&outputs, &ground_truth);
        }
        epochs.push((metrics, curve));
        on_progress(epoch as f32 / predicted.epoch_count() as f32);
    }
    // A key check result from any epoch applies to all epochs.
    let to_evaluation = |(metrics, curve)| {
        (metrics, AttackEvaluation { curve, validation: ValidationScore::default(), key_check_result })
    };
    let predictions = Some(format!("Predictions of {}", format_count(predicted.epoch_count(), "epoch")));
    let (data, is_key_verified) = (Origin { predictions, ..capture.origin.clone() }, is_key_verified(&metadata));
    let run_metadata = RunMetadata {
        settings,
        data,
        same_key: same_key == Some(true),
        is_key_verified,
        test_row_count: usable_rows.len(),
        warnings,
    };
    Ok((run_metadata, epochs.into_iter().map(to_evaluation).collect()))
}

/// Returns the test rows that are neither blank nor duplicates according to their metadata, with warnings.
fn find_usable_rows(
    test: &Metadata,
    profiling: Option<&Metadata>,
    target: &Target,
) -> Result<(Vec<usize>, Vec<Warning>)> {
    let blank_flags = find_unwritten_rows(test);
    let written_rows: Vec<usize> = (0..blank_flags.len()).filter(|&row| !blank_flags[row]).collect();
    let (test, empty_metadata) = (test.select(&written_rows), test.select(&[]));
    // An external model has its own training set, so duplicates within the profiling rows are not reported.
    let profiling_metadata = profiling.filter(|profiling| target.texts(profiling).is_ok()).unwrap_or(&empty_metadata);
    let duplicates::Duplicates { flags: [.., is_duplicate], warnings: [.., duplicate_warnings] } =
        duplicates::find_duplicates([(profiling_metadata, None), (&empty_metadata, None), (&test, None)], target)?;
    let blank_warnings =
        DefectCounts { blank_rows: blank_flags.len() - written_rows.len(), ..DefectCounts::default() }.warnings();
    let usable_rows: Vec<usize> = written_rows
        .into_iter()
        .zip(is_duplicate)
        .filter(|(_, is_duplicate)| !is_duplicate)
        .map(|(row, _)| row)
        .collect();
    ensure!(
        usable_rows.len() >= 2,
        InvalidSubset at "subset.test",
        "Fewer than 2 of the test traces have a {} and key of their own.",
        target.value.text_name()
    );
    Ok((usable_rows, blank_warnings.chain(duplicate_warnings).collect()))
}

/// Returns the log-probabilities of `usable_rows`.
fn to_log_probabilities(
    predictions: Vec<f32>,
    row_count: usize,
    usable_rows: &[usize],
    target: &Target,
) -> Result<Vec<f32>> {
    check_shape(predictions.len(), row_count, target)?;
    let class_count = target.class_count();
    let mut values: Vec<f32> =
        usable_rows.iter().flat_map(|row| &predictions[row * class_count..][..class_count]).copied().collect();
    let first_row = &values[..class_count];
    if is_distribution(first_row) {
        values.iter_mut().for_each(|value| *value = value.ln());
    } else {
        let exponentials: Vec<f32> = first_row.iter().map(|value| value.exp()).collect();
        ensure!(
            is_distribution(&exponentials) || first_row.iter().any(|value| value.is_nan()),
            InvalidInput,
            "The predictions are neither probabilities nor their logarithms. Apply a softmax to logits."
        );
    }
    Ok(values)
}
