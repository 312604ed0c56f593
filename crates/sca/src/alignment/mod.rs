//! Alignment of traces in time, and correction of their gain and offset. `docs/alignment.md` gives the method.

mod fft_correlator;
mod fitting;
mod gain_correction;
mod jitter;
mod matching;
mod rows;
mod shift_estimates;
#[cfg(test)]
mod tests;
mod whitening;

pub use gain_correction::correct_gain_and_offset;
pub use jitter::is_jittered;

use crate::{Traces, with_samples};
use matching::{Match, Matcher};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A reference pattern. Each trace is shifted so that one segment of it best matches the pattern.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alignment {
    /// The index of the segment's first sample.
    pub start: usize,
    /// The maximum absolute shift, in samples.
    #[serde(rename = "reach")]
    pub max_shift: usize,
    /// The mean aligned trace from sample `start - max_shift` on. It is `max_shift` samples longer than the segment at
    /// each end, so that every shift is scored on the same samples.
    pub pattern: Vec<f32>,
}

impl Alignment {
    /// The maximum number of rows that [`Self::fit`] uses.
    pub const MAX_FIT_ROWS: usize = 500;

    /// Estimates the pattern. Returns `None` if `traces` are already aligned or have no usable pattern.
    pub fn fit(traces: &Traces) -> Option<Self> {
        fitting::fit_alignment(traces)
    }

    /// Whether the fields satisfy the invariants of [`Self::fit`]. Check this before using a deserialized alignment.
    pub fn is_valid(&self) -> bool {
        (self.max_shift.max(1)..=fitting::MAX_SEGMENT_LENGTH).contains(&self.segment_length())
            && self.pattern.iter().all(|value| value.is_finite())
    }

    /// The range of samples that [`Self::estimate_shifts`] reads from traces of `width` samples.
    pub fn span(&self, width: usize) -> Range<usize> {
        self.start.min(width)..self.start.saturating_add(self.segment_length()).min(width)
    }

    /// Returns each trace's shift: aligned sample `i` is original sample `i + shift`. `traces` starts at `first_sample`
    /// and must cover [`Self::span`].
    pub fn estimate_shifts(&self, traces: &Traces, first_sample: usize) -> Vec<i32> {
        self.match_rows(traces, first_sample).iter().map(|best_match| best_match.shift).collect()
    }

    /// Aligns complete traces in place, preserving their width and sample type. Returns the shifts.
    pub fn apply(&self, traces: &mut Traces) -> Vec<i32> {
        self.apply_from(traces, 0)
    }

    /// Like [`Self::apply`], for a window that starts at `first_sample` and covers [`Self::span`].
    pub fn apply_from(&self, traces: &mut Traces, first_sample: usize) -> Vec<i32> {
        let (matches, width) = (self.match_rows(traces, first_sample), traces.width);
        with_samples!(&mut traces.samples, values => {
            for (row, best_match) in values.chunks_exact_mut(width).zip(&matches) {
                for sample in shift_row(row, best_match.shift) {
                    row[sample] = Sample::from_f32(self.predict_sample(first_sample + sample, best_match));
                }
            }
        });
        matches.iter().map(|best_match| best_match.shift).collect()
    }

    fn segment_length(&self) -> usize {
        self.pattern.len().saturating_sub(self.max_shift.saturating_mul(2))
    }

    fn match_rows(&self, traces: &Traces, first_sample: usize) -> Vec<Match> {
        let span = self.span(first_sample + traces.width);
        if span.is_empty() {
            return vec![Match::default(); traces.row_count()];
        }
        let mut matcher = Matcher::new(&self.pattern[..span.len() + 2 * self.max_shift], self.max_shift);
        let mut segment = vec![0.0; span.len()];
        let match_row = |row| {
            read_segment(traces, row, span.start - first_sample, &mut segment);
            matcher.find_best_match(&segment)
        };
        (0..traces.row_count()).map(match_row).collect()
    }

    /// Returns the fill value for an aligned `sample` outside the trace. It is independent of the trace's processed
    /// data.
    fn predict_sample(&self, sample: usize, best_match: &Match) -> f32 {
        let pattern_value = (sample + self.max_shift).checked_sub(self.start).and_then(|index| self.pattern.get(index));
        best_match.mean
            + pattern_value.map_or(0.0, |pattern_value| best_match.gain * (pattern_value - best_match.pattern_mean))
    }
}

/// Moves each sample `shift` positions towards index 0, and returns the vacated range.
fn shift_row<T: Copy>(row: &mut [T], shift: i32) -> Range<usize> {
    let (width, vacated_count) = (row.len(), (shift.unsigned_abs() as usize).min(row.len()));
    if shift > 0 {
        row.copy_within(vacated_count.., 0);
        width - vacated_count..width
    } else {
        row.copy_within(..width - vacated_count, vacated_count);
        0..vacated_count
    }
}

/// Copies the samples of `row` from `first_sample` on into `out`.
fn read_segment(traces: &Traces, row: usize, first_sample: usize, out: &mut [f32]) {
    fn convert_to_f32<T: Sample>(values: &[T], out: &mut [f32]) {
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = value.into());
    }
    with_samples!(&traces.samples, values => convert_to_f32(&values[row * traces.width + first_sample..], out));
}

trait Sample: Copy + Into<f32> {
    fn from_f32(value: f32) -> Self;
}

impl Sample for f32 {
    fn from_f32(value: f32) -> Self {
        value
    }
}

macro_rules! impl_integer_sample {
    ($($integer:ty),*) => {$(
        impl Sample for $integer {
            fn from_f32(value: f32) -> Self {
                value.round_ties_even() as Self
            }
        }
    )*};
}
impl_integer_sample!(i8, u8, i16, u16);
