//! The trace preview and the leakage scan shown before training. The scan streams only the training rows.

use super::leaks::Leaks;
use super::scan::Scan;
use crate::Settings;
use crate::capture::{Capture, alignment};
use crate::plan::check_window;
use sca::outliers::impute_samples;
use sca::{Result, Traces};
use serde::Serialize;
use ts_rs::TS;

const PREVIEWED_TRACES: usize = 3;
/// Each bucket gives two points of a preview.
const PREVIEW_BUCKETS: usize = 1_000;
/// The number of samples read at a time from each previewed trace.
const PREVIEWED_SAMPLES: usize = 1 << 22;
/// The number of samples read at a time. It is small because the scan may run during training.
const CHUNK_SAMPLES: usize = 1 << 20;
/// With fewer rows in a chunk, updating the scan would cost more than reading them.
const MIN_CHUNK_ROWS: usize = 40;

/// The first traces at full length, downsampled to the minimum and maximum of each bucket.
#[derive(Debug, Clone, Default, PartialEq, Serialize, TS)]
pub struct Preview {
    /// Each point's sample index.
    pub positions: Vec<usize>,
    /// The points of each trace.
    pub values: Vec<Vec<f32>>,
    /// The points after alignment. Null if alignment is disabled or not needed.
    pub aligned: Option<Vec<Vec<f32>>>,
}

/// Reads and downsamples the first traces of `capture`.
pub fn preview_traces(capture: &Capture, settings: &Settings) -> Result<Preview> {
    let (source, shape) = (&capture.source, capture.origin.shape);
    let (rows, bucket_width) =
        (PREVIEWED_TRACES.min(shape.row_count), 2 * shape.sample_count.div_ceil(2 * PREVIEW_BUCKETS));
    let starts = (0..shape.sample_count).step_by(bucket_width);
    let positions = starts.flat_map(|start| [start, (start + bucket_width / 2).min(shape.sample_count - 1)]).collect();
    let mut values = vec![Vec::new(); rows];
    let chunk_size = PREVIEWED_SAMPLES.next_multiple_of(bucket_width);
    for chunk_start in (0..shape.sample_count).step_by(chunk_size) {
        let traces =
            source.read_traces(0..rows, chunk_start..shape.sample_count.min(chunk_start + chunk_size), &mut |_| ())?;
        values
            .iter_mut()
            .enumerate()
            .for_each(|(row, points)| points.extend(compute_envelope(&traces, row, bucket_width)));
    }

    // A preview must work even if the subset is invalid, or there are too few traces to split.
    let full_ranges = (0..shape.row_count, 0..shape.sample_count);
    let (train, samples) = settings.subset.resolve(&shape).map_or(full_ranges, |rows| (rows.train, rows.samples));
    let mut aligned = None;
    if settings.is_alignment_enabled()
        && shape.sample_count <= chunk_size
        && let Some(alignment) = alignment::fit_alignment(capture, train, samples)?
    {
        let mut traces = source.read_traces(0..rows, 0..shape.sample_count, &mut |_| ())?;
        impute_samples(&mut traces);
        alignment.apply(&mut traces);
        aligned = Some((0..rows).map(|row| compute_envelope(&traces, row, bucket_width)).collect());
    }
    Ok(Preview { positions, values, aligned })
}

/// Returns the minimum and maximum of each bucket, ordered by the direction of the trace in that bucket.
fn compute_envelope(traces: &Traces, row: usize, bucket_width: usize) -> Vec<f32> {
    let mut trace = vec![0.0; traces.width];
    traces.read_row(row, &mut trace);
    let get_bucket_extremes = |samples: &[f32]| {
        let extreme = |select: fn(f32, f32) -> f32| samples.iter().copied().fold(samples[0], select);
        let (low, high) = (extreme(f32::min), extreme(f32::max));
        if samples[0] <= samples[samples.len() - 1] { [low, high] } else { [high, low] }
    };
    trace.chunks(bucket_width).flat_map(get_bucket_extremes).collect()
}

/// Scans the training rows for leakage, calling `on_progress` with the completed fraction.
pub fn scan_leakage(capture: &Capture, settings: &Settings, on_progress: &mut dyn FnMut(f32)) -> Result<Leaks> {
    settings.target.validate()?;
    let rows = settings.subset.resolve(&capture.origin.shape)?;
    let (width, first) = (rows.samples.len(), rows.train.start);
    check_window(width)?;
    let (row_count, chunk_size) =
        (rows.train.len().min(Scan::get_row_limit(width)), (CHUNK_SAMPLES / width).max(MIN_CHUNK_ROWS));
    // Only metadata fields that every row has can be scanned.
    let mut scan = Scan::new(width, &capture.source.read_metadata(first..first + row_count)?, &settings.target);
    let alignment = alignment::find_alignment(capture, settings)?;
    for rows_read in (0..row_count).step_by(chunk_size) {
        on_progress(rows_read as f32 / row_count as f32);
        let range = first + rows_read..first + row_count.min(rows_read + chunk_size);
        let (view, _) = alignment::read_aligned(
            capture,
            range,
            rows.samples.clone(),
            &settings.target,
            alignment.as_ref(),
            &mut |_| (),
        )?;
        scan.add(&view.traces, &view.metadata);
    }
    Ok(scan.finish())
}
