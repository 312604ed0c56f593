//! Consistency checks on the traces and their metadata.

use super::View;
use ndarray::{Array2, Axis};
use rustc_hash::FxHashSet;
use sca::{Intermediate, Key, Metadata, Result, Target, Traces, Warning, format_thousands};

/// The number of evenly spaced rows that each check samples.
const SAMPLED_ROWS: usize = 256;

/// Runs all checks, and returns their warnings.
pub fn collect_warnings(train: &View, test: &View, target: &Target) -> impl Iterator<Item = Warning> {
    let sampled = [train, test].map(|view| view.metadata.select(&sample_rows(view.traces.row_count())));
    let check_both_sets = |check: &dyn Fn(&Metadata) -> Option<Warning>| sampled.iter().find_map(check);
    [
        check_both_sets(&check_ciphertexts),
        check_both_sets(&check_zero_key),
        check_both_sets(&|metadata| check_stored_labels(metadata, target)),
        check_trace_scale(&train.traces, &test.traces),
    ]
    .into_iter()
    .flatten()
}

fn sample_rows(row_count: usize) -> Vec<usize> {
    (0..row_count).step_by(row_count.div_ceil(SAMPLED_ROWS)).collect()
}

/// The number of rows whose ciphertext is not the encryption of their plaintext. `None` if a field is missing.
fn count_wrong_ciphertexts(metadata: &Metadata) -> Option<usize> {
    let rows = metadata.plaintexts.as_ref()?.iter().zip(metadata.keys.as_ref()?).zip(metadata.ciphertexts.as_ref()?);
    Some(rows.filter(|((plaintext, key), ciphertext)| key.encrypt(plaintext) != **ciphertext).count())
}

/// Whether the stored keys encrypt the plaintexts to the ciphertexts, in a sample of the rows.
pub fn is_key_verified(metadata: &Metadata) -> bool {
    let sampled = metadata.keys.as_ref().map(|keys| metadata.select(&sample_rows(keys.len())));
    sampled.as_ref().and_then(count_wrong_ciphertexts) == Some(0)
}

fn check_ciphertexts(metadata: &Metadata) -> Option<Warning> {
    let (mismatch_count, keys) = (count_wrong_ciphertexts(metadata)?, metadata.keys.as_ref()?);
    let message = format!(
        "The ciphertext is not AES-{} of the plaintext and key in {mismatch_count} of {} rows checked, so one of those fields \
         may be wrong.",
        8 * keys.first()?.len(),
        format_thousands(keys.len())
    );
    (mismatch_count > 0).then(|| Warning::new("ciphertext-mismatch", message))
}

fn check_zero_key(metadata: &Metadata) -> Option<Warning> {
    let message = "The key is all zeros, which often means that the real one was withheld; if so, type it in.";
    metadata.keys.as_ref()?.iter().all(Key::is_zero).then(|| Warning::new("zero-key", message))
}

fn check_stored_labels(metadata: &Metadata, target: &Target) -> Option<Warning> {
    let stored = metadata.labels.as_ref()?;
    let matches = |target: &Target| {
        target
            .build_labelled(metadata)
            .is_ok_and(|computed| computed.labels() == *stored || computed.values().eq(stored.iter().copied()))
    };
    if matches(target) {
        return None;
    }
    let mut other_targets = [Intermediate::Sbox, Intermediate::LastRound]
        .into_iter()
        .flat_map(|value| (0..16).map(move |byte| (value, byte)));
    let hint = match other_targets.find(|&(value, byte)| matches(&Target { value, byte, ..*target })) {
        Some((value, byte)) => format!("; they are those of byte {byte} of the {}", value.name()),
        None => String::new(),
    };
    Some(Warning::new(
        "labels-differ",
        format!("The stored labels differ from the computed ones, which are used{hint}."),
    ))
}

fn check_trace_scale(train: &Traces, test: &Traces) -> Option<Warning> {
    let compute_moments = |traces: &Traces| {
        let rows = sample_rows(traces.row_count());
        let mut sample = Array2::zeros((rows.len(), traces.width.min(2_048)));
        for (&row, mut output) in rows.iter().zip(sample.rows_mut()) {
            traces.read_row(row, output.as_slice_mut()?);
        }
        Some((sample.mean_axis(Axis(0))?, sample.std_axis(Axis(0), 1.0).mean()?))
    };
    let ((train_mean, train_deviation), (test_mean, test_deviation)) =
        (compute_moments(train)?, compute_moments(test)?);
    let shift = (test_mean - train_mean).mapv(f32::abs).mean()? / train_deviation;
    let scale = test_deviation / train_deviation;
    let sampling_error = 3.0 / (train.row_count().min(test.row_count()).min(SAMPLED_ROWS) as f32).sqrt();
    let message = format!(
        "The test traces are unlike the training traces (shifted by {shift:.1} deviations, spread {scale:.2} times as \
         wide), so the model may not carry over."
    );
    (shift > 0.4 + sampling_error || scale.ln().abs() > 0.2 + sampling_error)
        .then(|| Warning::new("test-traces-differ", message))
}

/// Whether the training set contains a test key, or the attacked key byte far more often than chance. A model could
/// then succeed by learning the plaintext.
pub fn has_same_key(train: &Metadata, test: &Metadata, target: &Target) -> Result<bool> {
    let byte_frequencies = |metadata| {
        let (key_bytes, mut byte_frequencies) = (target.build_labelled(metadata)?.key_bytes, [0.0; 256]);
        key_bytes.iter().for_each(|&byte| byte_frequencies[usize::from(byte)] += 1.0 / key_bytes.len() as f64);
        Ok(byte_frequencies)
    };
    let overlap: f64 =
        byte_frequencies(train)?.iter().zip(byte_frequencies(test)?).map(|(train, test)| train * test).sum();
    let test_keys: FxHashSet<_> = test.keys.iter().flatten().collect();
    Ok(overlap > 1.0 / 16.0 || train.keys.iter().flatten().any(|key| test_keys.contains(key)))
}
