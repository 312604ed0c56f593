//! Reads an aligned window of shifted traces. The samples around the window are used to estimate the shifts, and to
//! fill the window after shifting.

use super::{Capture, DefectCounts, View};
use crate::Settings;
use sca::algebra::{centre_columns, compute_column_mean_squares};
use sca::alignment::Alignment;
use sca::outliers::{find_outlier_rows, impute_samples};
use sca::{Result, RowProgressCallback, Target, Traces, Warning};
use std::ops::Range;

/// The code of the warning that traces were aligned.
pub const ALIGNED_WARNING_CODE: &str = "aligned";
/// The number of samples on each side of the window that are searched for a pattern.
const CONTEXT_SAMPLES: usize = 2_000;
/// The number of samples read at a time.
const CHUNK_SAMPLES: usize = 1 << 22;
/// An alignment is accepted if it reduces the window's variance below this fraction of the previous best.
const MAX_VARIANCE_RATIO: f32 = 0.9;

/// Fits the alignment that `settings` call for, if any, using only training rows.
pub fn find_alignment(capture: &Capture, settings: &Settings) -> Result<Option<Alignment>> {
    let rows = settings.subset.resolve(&capture.origin.shape)?;
    if settings.is_alignment_enabled() { fit_alignment(capture, rows.train, rows.samples) } else { Ok(None) }
}

/// Fits two patterns on the first `rows` and returns the better: one from the padded window, which handles large
/// shifts, and one from the window alone, which handles random delays before it.
pub fn fit_alignment(capture: &Capture, rows: Range<usize>, window: Range<usize>) -> Result<Option<Alignment>> {
    let padded_window = widen_range(capture, &window, CONTEXT_SAMPLES);
    let row_count = rows.len().min(Alignment::MAX_FIT_ROWS).min(CHUNK_SAMPLES / padded_window.len());
    if row_count == 0 {
        return Ok(None);
    }
    let mut traces =
        capture.source.read_traces(rows.start..rows.start + row_count, padded_window.clone(), &mut |_| ())?;
    impute_samples(&mut traces);
    let relative_window = window.start - padded_window.start..window.end - padded_window.start;
    let offset_by =
        |first_sample: usize| move |fitted: Alignment| Alignment { start: fitted.start + first_sample, ..fitted };
    let mut best = Alignment::fit(&traces).map(offset_by(padded_window.start));
    if padded_window == window {
        return Ok(best);
    }

    let variance_after = |alignment: Option<&Alignment>| {
        let mut aligned = traces.clone();
        if let Some(alignment) = alignment {
            alignment.apply_from(&mut aligned, padded_window.start);
        }
        compute_variance(&aligned, relative_window.clone())
    };
    best.take_if(|context_fit| variance_after(Some(context_fit)) >= MAX_VARIANCE_RATIO * variance_after(None));
    let window_fit = Alignment::fit(&traces.window(relative_window.clone())).map(offset_by(window.start));
    Ok(window_fit
        .filter(|window_fit| variance_after(Some(window_fit)) < MAX_VARIANCE_RATIO * variance_after(best.as_ref()))
        .or(best))
}

fn widen_range(capture: &Capture, samples: &Range<usize>, margin: usize) -> Range<usize> {
    samples.start.saturating_sub(margin)..capture.origin.shape.sample_count.min(samples.end + margin)
}

/// Returns the variance summed over `window`, excluding outlier rows.
fn compute_variance(traces: &Traces, window: Range<usize>) -> f32 {
    let mut window = traces.window(window);
    window.retain(&find_outlier_rows(&window).iter().map(|is_outlier| !is_outlier).collect::<Vec<_>>());
    let mut block = window.read_centred(0..window.row_count(), &window.all_samples(), &window.estimate_mean());
    centre_columns(&mut block);
    compute_column_mean_squares(&block).iter().sum()
}

/// Like `View::read`, but applies `alignment` if given. Also returns the shift of each retained row.
pub fn read_aligned(
    capture: &Capture,
    rows: Range<usize>,
    window: Range<usize>,
    target: &Target,
    alignment: Option<&Alignment>,
    on_rows: RowProgressCallback,
) -> Result<(View, Vec<i32>)> {
    let Some(alignment) = alignment else {
        return Ok((View::read(capture, rows, window, target, on_rows)?, Vec::new()));
    };
    let shape = capture.origin.shape;
    let (shifted_window, span) =
        (widen_range(capture, &window, alignment.max_shift), alignment.span(shape.sample_count));
    let padded_window = shifted_window.start.min(span.start)..shifted_window.end.max(span.end);
    let relative_window = window.start - padded_window.start..window.end - padded_window.start;

    let mut traces = Traces::with_capacity(shape.sample_type, rows.len(), window.len());
    let (mut retained_rows, mut shifts, mut defects) = (Vec::new(), Vec::new(), DefectCounts::default());
    let chunk_rows = (CHUNK_SAMPLES / padded_window.len()).max(1);
    for chunk_start in rows.clone().step_by(chunk_rows) {
        let end = rows.end.min(chunk_start + chunk_rows);
        let mut chunk = View::read(capture, chunk_start..end, padded_window.clone(), target, &mut |_| ())?;
        shifts.extend(alignment.apply_from(&mut chunk.traces, padded_window.start));
        (0..chunk.rows.len())
            .for_each(|row| traces.push_from(&chunk.traces, row, std::slice::from_ref(&relative_window), 0));
        retained_rows.extend(chunk.rows);
        defects = defects.merge(chunk.defects);
        on_rows(end - rows.start);
    }

    let row_offsets: Vec<usize> = retained_rows.iter().map(|row| row - rows.start).collect();
    let mut view = View {
        rows: retained_rows,
        traces,
        metadata: capture.source.read_metadata(rows)?.select(&row_offsets),
        defects,
    };
    // Screen again: before alignment, the shifts can hide an outlier.
    let outlier_flags = find_outlier_rows(&view.traces);
    view.defects.outlier_rows += view.remove_rows(&outlier_flags);
    Ok((
        view,
        shifts.into_iter().zip(outlier_flags).filter(|(_, is_outlier)| !is_outlier).map(|(shift, _)| shift).collect(),
    ))
}

/// Creates the warning that reports the range of `shifts`. `None` if there are none.
pub fn create_warning(shifts: &[i32]) -> Option<Warning> {
    let (min_shift, max_shift) = shifts.iter().min().zip(shifts.iter().max())?;
    Some(Warning::new(
        ALIGNED_WARNING_CODE,
        format!("Aligned the traces, which were shifted by {min_shift} to {max_shift} samples."),
    ))
}
