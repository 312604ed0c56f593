//! The interface to a source of traces: a file or the simulated device.

use crate::{Key, Result, SampleType, Traces, Warning};
use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use ts_rs::TS;

/// One AES block or round key.
pub type Block = [u8; 16];

/// The metadata of a range of rows. Every present field has one entry per row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metadata {
    pub plaintexts: Option<Vec<Block>>,
    pub ciphertexts: Option<Vec<Block>>,
    pub keys: Option<Vec<Key>>,
    /// Masks in ASCAD's layout, 16 or 18 per row.
    pub masks: Option<Array2<u8>>,
    /// Stored labels. They are only compared with the computed labels.
    pub labels: Option<Vec<u8>>,
}

impl Metadata {
    /// Returns a copy of the given rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        fn select_rows<T: Copy>(field: &Option<Vec<T>>, rows: &[usize]) -> Option<Vec<T>> {
            field.as_ref().map(|values| rows.iter().map(|&row| values[row]).collect())
        }
        Self {
            plaintexts: select_rows(&self.plaintexts, rows),
            ciphertexts: select_rows(&self.ciphertexts, rows),
            keys: select_rows(&self.keys, rows),
            masks: self.masks.as_ref().map(|masks| {
                Array2::from_shape_fn((rows.len(), masks.len_of(Axis(1))), |(row, mask)| masks[[rows[row], mask]])
            }),
            labels: select_rows(&self.labels, rows),
        }
    }
}

/// The dimensions of a source. The profiling rows precede the attack rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    /// The number of traces.
    #[serde(rename = "rows")]
    pub row_count: usize,
    /// The number of samples per trace.
    #[serde(rename = "samples")]
    pub sample_count: usize,
    /// The index of the first attack trace, if the source has a separate attack set.
    #[serde(rename = "profilingRows")]
    pub profiling_row_count: Option<usize>,
    pub sample_type: SampleType,
}

/// A callback that receives the number of rows read so far.
pub type RowProgressCallback<'a> = &'a mut dyn FnMut(usize);

/// Random access to traces. Callers keep ranges non-empty and within [`TraceSource::shape`], and
/// bound their size; a range may cross from the profiling rows into the attack rows.
pub trait TraceSource {
    /// The dimensions and the sample type.
    fn shape(&self) -> Shape;

    /// Reads the range `samples` of each trace in `rows`.
    fn read_traces(
        &self,
        rows: Range<usize>,
        samples: Range<usize>,
        on_progress: RowProgressCallback,
    ) -> Result<Traces>;

    /// Reads the metadata of `rows`. A field is `None` unless the source has it for all of them.
    fn read_metadata(&self, rows: Range<usize>) -> Result<Metadata>;

    /// The assumptions made and the data skipped when the source was opened.
    fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }
}
