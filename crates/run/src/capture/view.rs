//! A window of some rows of a capture, with defective rows removed.

use super::Capture;
use crate::text::format_count;
use sca::outliers::{find_outlier_rows, impute_samples};
use sca::{Metadata, Result, RowProgressCallback, Target, Traces, Warning};
use std::ops::Range;

/// The minimum window width for detecting blank rows. A shorter window can be all zero by chance.
const MIN_BLANK_SAMPLES: usize = 8;

/// Screened traces and their metadata. No key is required.
pub struct View {
    /// Each row's index in the capture.
    pub rows: Vec<usize>,
    pub traces: Traces,
    pub metadata: Metadata,
    pub defects: DefectCounts,
}

/// The counts of removed rows and imputed samples.
#[derive(Debug, Clone, Copy, Default)]
pub struct DefectCounts {
    pub blank_rows: usize,
    pub corrupt_rows: usize,
    pub outlier_rows: usize,
    pub invalid_samples: usize,
}

impl View {
    /// Reads and screens the window `samples` of `rows`.
    pub fn read(
        capture: &Capture,
        rows: Range<usize>,
        samples: Range<usize>,
        target: &Target,
        on_rows: RowProgressCallback,
    ) -> Result<Self> {
        let metadata = capture.source.read_metadata(rows.clone())?;
        // Fail on a missing metadata field before reading the traces.
        target.texts(&metadata)?;
        let traces = capture.source.read_traces(rows.clone(), samples, on_rows)?;
        Ok(Self::from_screened_rows(rows.collect(), traces, metadata))
    }

    /// Removes blank, corrupt and outlier rows, and imputes the remaining invalid samples.
    pub fn from_screened_rows(rows: Vec<usize>, traces: Traces, metadata: Metadata) -> Self {
        let mut view = Self { rows, traces, metadata, defects: DefectCounts::default() };
        let (traces, unwritten_flags) = (&view.traces, find_unwritten_rows(&view.metadata));
        let is_all_zero =
            |row| traces.width >= MIN_BLANK_SAMPLES && traces.row_bytes(row).iter().all(|&byte| byte == 0);
        let blank_flags: Vec<bool> =
            unwritten_flags.iter().enumerate().map(|(row, &is_unwritten)| is_unwritten || is_all_zero(row)).collect();
        view.defects.blank_rows = view.remove_rows(&blank_flags);

        let imputed_counts = impute_samples(&mut view.traces);
        let is_corrupt = |imputed_count: &usize| 4 * imputed_count > view.traces.width;
        view.defects.invalid_samples = imputed_counts.iter().filter(|imputed_count| !is_corrupt(imputed_count)).sum();
        view.defects.corrupt_rows = view.remove_rows(&imputed_counts.iter().map(is_corrupt).collect::<Vec<_>>());
        view.defects.outlier_rows = view.remove_rows(&find_outlier_rows(&view.traces));
        view
    }

    /// Removes the rows whose flag is set, and returns their count.
    pub fn remove_rows(&mut self, flags: &[bool]) -> usize {
        let retained_rows: Vec<usize> = (0..flags.len()).filter(|&row| !flags[row]).collect();
        if retained_rows.len() < flags.len() {
            self.traces.retain(&flags.iter().map(|flag| !flag).collect::<Vec<_>>());
            self.metadata = self.metadata.select(&retained_rows);
            self.rows = retained_rows.iter().map(|&row| self.rows[row]).collect();
        }
        flags.len() - retained_rows.len()
    }
}

/// Flags rows that a capture tool allocated but never wrote: all their metadata is zero, while other rows have a key.
pub fn find_unwritten_rows(metadata: &Metadata) -> Vec<bool> {
    let texts: Vec<_> = [&metadata.plaintexts, &metadata.ciphertexts].into_iter().flatten().collect();
    let keys = metadata.keys.as_deref().unwrap_or_default();
    let has_key = keys.iter().any(|key| !key.is_zero());
    let row_count = texts.first().map_or(keys.len(), |field| field.len());
    (0..row_count)
        .map(|row| has_key && keys[row].is_zero() && texts.iter().all(|field| field[row] == [0; 16]))
        .collect()
}

/// Creates the warning that `row_count` rows were removed. `None` if it is 0.
pub fn create_removal_warning(code: &str, row_count: usize, reason: &str) -> Option<Warning> {
    (row_count > 0).then(|| Warning::new(code, format!("Left out {} {reason}.", format_count(row_count, "trace"))))
}

impl DefectCounts {
    /// Adds the counts of `other`.
    pub fn merge(self, other: Self) -> Self {
        Self {
            blank_rows: self.blank_rows + other.blank_rows,
            corrupt_rows: self.corrupt_rows + other.corrupt_rows,
            outlier_rows: self.outlier_rows + other.outlier_rows,
            invalid_samples: self.invalid_samples + other.invalid_samples,
        }
    }

    /// Returns a warning for each nonzero count.
    pub fn warnings(self) -> impl Iterator<Item = Warning> {
        let imputation_message = format!(
            "Replaced {} with the median at that position.",
            format_count(self.invalid_samples, "NaN, infinite or overrange sample")
        );
        [
            create_removal_warning("zero-rows", self.blank_rows, "whose samples or metadata are all zero"),
            create_removal_warning(
                "nan-rows",
                self.corrupt_rows,
                "with NaN, infinite or overrange values in over a quarter of the window",
            ),
            create_removal_warning(
                "outlying-rows",
                self.outlier_rows,
                "far from all the others, as after clipping or a missed trigger",
            ),
            (self.invalid_samples > 0).then(|| Warning::new("bad-samples", imputation_message)),
        ]
        .into_iter()
        .flatten()
    }
}
