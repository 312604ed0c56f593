//! Reads aligned rows and samples in blocks, so that the capture can have any size.

use super::DatasetLayout;
use crate::audit::model::{Spans, count_columns};
use crate::capture::Capture;
use sca::alignment::Alignment;
use sca::outliers::impute_samples;
use sca::{Result, Traces};
use std::ops::Range;

/// The maximum number of samples in a block.
const BLOCK_SAMPLES: usize = 1 << 22;
/// The maximum number of samples in a block's full-length rows, since a reader may have to scan them all.
const MAX_SCANNED_SAMPLES: usize = 1 << 25;
/// The length of the segments that are aligned separately when traces have random delays.
pub const SEGMENT_SAMPLES: usize = 400;

impl Capture {
    /// Reads traces without alignment or imputation.
    pub(super) fn read_raw(
        &self,
        rows: &[usize],
        samples: Range<usize>,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Traces> {
        let (mut traces, full_range) =
            (Traces::with_capacity(self.origin.shape.sample_type, rows.len(), samples.len()), 0..samples.len());
        let on_block = |block: &mut Traces, first_row, rows: &[usize]| {
            rows.iter().for_each(|row| traces.push_from(block, row - first_row, std::slice::from_ref(&full_range), 0));
        };
        for_each_block(self, rows, samples, on_progress, on_block)?;
        Ok(traces)
    }
}

impl DatasetLayout {
    /// Reads one aligned matrix for each entry of `span_lists`, in a single pass over `rows`.
    pub fn read(
        &self,
        capture: &Capture,
        rows: &[usize],
        span_lists: &[Spans],
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Vec<Traces>> {
        let max_shift = self.shifts.iter().map(|shift| shift.unsigned_abs() as usize).max().unwrap_or(0);
        let (start, end) = span_lists
            .iter()
            .flatten()
            .fold((usize::MAX, 0), |(start, end), span| (start.min(span.start), end.max(span.end)));
        let covered_samples =
            start.saturating_sub(max_shift).max(self.samples.start)..(end + max_shift).min(self.samples.end);
        let to_relative = |span: &Range<usize>| span.start - covered_samples.start..span.end - covered_samples.start;
        let sample_type = self.origin.shape.sample_type;
        let mut outputs: Vec<(Spans, Traces)> = span_lists
            .iter()
            .map(|spans| {
                (
                    spans.iter().map(to_relative).collect(),
                    Traces::with_capacity(sample_type, rows.len(), count_columns(spans)),
                )
            })
            .collect();
        for_each_block(capture, rows, covered_samples.clone(), on_progress, |block, first_row, rows| {
            for (spans, traces) in &mut outputs {
                let get_shift = |row| self.shifts.get(row).map_or(0, |&shift| shift as isize);
                rows.iter().for_each(|&row| traces.push_from(block, row - first_row, spans, get_shift(row)));
            }
        })?;
        outputs.iter_mut().for_each(|(_, traces)| _ = impute_samples(traces));
        Ok(outputs.into_iter().map(|(_, traces)| traces).collect())
    }

    /// Reads the samples in `tile`. With random delays, each part of it is aligned using the surrounding segment.
    pub fn read_tile(
        &self,
        capture: &Capture,
        rows: &[usize],
        tile: Range<usize>,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Traces> {
        let pad_range = |part: &Range<usize>| {
            part.start.saturating_sub(SEGMENT_SAMPLES / 4).max(self.samples.start)
                ..self.samples.end.min(part.end + SEGMENT_SAMPLES / 4)
        };
        let full_range = if self.has_delays { pad_range(&tile) } else { tile.clone() };
        let traces = self.read(capture, rows, &[vec![full_range.clone()]], on_progress)?.remove(0);
        if !self.has_delays {
            return Ok(traces);
        }
        let to_relative = |span: Range<usize>| span.start - full_range.start..span.end - full_range.start;
        let part = |start: usize| {
            let part = start..tile.end.min(start + SEGMENT_SAMPLES / 2);
            let segment = traces.window(to_relative(pad_range(&part)));
            (
                to_relative(part),
                Alignment::fit(&segment)
                    .map_or(vec![0; rows.len()], |alignment| alignment.estimate_shifts(&segment, 0)),
            )
        };
        let parts: Vec<_> = tile.clone().step_by(SEGMENT_SAMPLES / 2).map(part).collect();
        let mut aligned = Traces::with_capacity(traces.sample_type(), rows.len(), tile.len());
        for row in 0..rows.len() {
            parts.iter().for_each(|(part, shifts)| {
                aligned.push_from(&traces, row, std::slice::from_ref(part), shifts[row] as isize)
            });
        }
        Ok(aligned)
    }

    /// Returns each row's index and its shift relative to the alignment pattern.
    pub fn measure_shifts(
        &self,
        capture: &Capture,
        rows: &[usize],
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Vec<(usize, i32)>> {
        let mut row_shifts = Vec::new();
        let Some(alignment) = &self.alignment else { return Ok(row_shifts) };
        let span = alignment.span(self.samples.len());
        if !span.is_empty() {
            let samples = self.samples.start + span.start..self.samples.start + span.end;
            for_each_block(capture, rows, samples, on_progress, |block, first_row, rows| {
                impute_samples(block);
                let shifts = alignment.estimate_shifts(block, span.start);
                row_shifts.extend(rows.iter().map(|&row| (row, shifts[row - first_row])));
            })?;
        }
        Ok(row_shifts)
    }
}

/// Calls `on_block` with each block, the index of its first row, and the entries of `rows` that it contains.
fn for_each_block(
    capture: &Capture,
    rows: &[usize],
    samples: Range<usize>,
    on_progress: &mut dyn FnMut(f32),
    mut on_block: impl FnMut(&mut Traces, usize, &[usize]),
) -> Result<()> {
    let (block_rows, mut rows_read) =
        ((BLOCK_SAMPLES / samples.len()).min(MAX_SCANNED_SAMPLES / capture.origin.shape.sample_count).max(1), 0);
    for part in rows.chunk_by(|a, b| a / block_rows == b / block_rows) {
        let mut block = capture.source.read_traces(part[0]..part[part.len() - 1] + 1, samples.clone(), &mut |_| ())?;
        on_block(&mut block, part[0], part);
        rows_read += part.len();
        on_progress(rows_read as f32 / rows.len() as f32);
    }
    Ok(())
}
