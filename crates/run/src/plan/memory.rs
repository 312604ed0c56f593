//! Estimates the peak memory growth of a browser tab during a run. The constants were measured in Chromium.

use crate::{ResolvedSubset, Settings};
use sca::Shape;
use sca::entropy::Scores;
use sca::rule::Case;
use train::Network;

/// A worker and the module's compiled code.
const STARTUP_BYTES: u64 = 36 << 20;
/// Each row's metadata, shuffle index and entry in the duplicate search.
const ROW_OVERHEAD_BYTES: u64 = 128;
/// The memory that ranking needs for each row, in addition to its scores.
const RANKING_ROW_BYTES: u64 = 128;
/// The temporary buffers for reading: blocks of the file, and the rows that an alignment is fitted to.
const MAX_READ_BUFFER_BYTES: u64 = 32 << 20;
/// The weights and both optimizer moments are held by the engine, the worker, the scheduler and their messages.
const WEIGHT_COPIES: u64 = 32;
/// `Case::Best` sends up to this many epochs to be averaged, and each is copied in transit.
const MAX_AVERAGED_EPOCHS: u64 = 15;

/// Estimates the peak memory of a run. `point_count` is the length of each epoch's curve.
pub fn estimate_peak_bytes(
    settings: &Settings,
    rows: &ResolvedSubset,
    network: &Network,
    shape: &Shape,
    point_count: usize,
) -> u64 {
    let [train, validation, test, sample_count] =
        [&rows.train, &rows.validation, &rows.test, &rows.samples].map(|range| range.len() as u64);
    let row_bytes = sample_count * shape.sample_type.byte_size() as u64;
    let trace_bytes = (train + validation + test) * (row_bytes + ROW_OVERHEAD_BYTES);

    // These three phases run in sequence, and reuse the same memory.
    let read_bytes = MAX_READ_BUFFER_BYTES.min(4 * shape.row_count as u64 * shape.sample_count as u64);
    let score_bytes = validation.max(test) * (Scores::ROW_BYTES + RANKING_ROW_BYTES);
    let transient_bytes = read_bytes.max(score_bytes).max(estimate_baseline_bytes(train, sample_count));

    let (epochs, weight_bytes) = (settings.training.epochs as u64, 4 * network.weight_count() as u64);
    let averaged_epochs = if settings.stop.case == Case::Best { epochs.min(MAX_AVERAGED_EPOCHS) } else { 0 };
    // The scheduler keeps each epoch's weights and curve, and its host keeps a copy of the curve.
    let history_bytes = epochs * (weight_bytes + 24 * point_count as u64);
    let batch_samples = sample_count * train.min(settings.training.batch_size as u64);
    // burn runs in a separate wasm module, with its own copy of the training traces.
    let engine_bytes = if settings.kernels.are_fused_for(network.model) {
        24 * batch_samples
    } else {
        train * row_bytes + 2_000 * batch_samples
    };
    STARTUP_BYTES
        + trace_bytes
        + transient_bytes
        + history_bytes
        + (WEIGHT_COPIES + 5 * averaged_epochs) * weight_bytes
        + engine_bytes
}

/// Estimates the baseline's memory, which is dominated by PCA: a sample of rows as floats, and every row's projection.
fn estimate_baseline_bytes(row_count: u64, sample_count: u64) -> u64 {
    let sampled_rows = row_count.min(((1 << 21) / sample_count).max(500));
    sample_count * (4 * sampled_rows + 1_000) + row_count * 450
}
