//! Traces in memory, in their stored sample type.

use crate::algebra::{as_flat_slice_mut, compute_column_means};
use ndarray::Array2;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use ts_rs::TS;

/// The in-memory type of samples. Other stored types (16- and 64-bit floats, wider integers) become `F32`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum SampleType {
    I8,
    U8,
    I16,
    U16,
    F32,
}

impl SampleType {
    /// The size of one sample in bytes.
    pub fn byte_size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::F32 => 4,
        }
    }
}

/// Samples in row-major order.
#[derive(Debug, Clone, PartialEq)]
pub enum Samples {
    I8(Vec<i8>),
    U8(Vec<u8>),
    I16(Vec<i16>),
    U16(Vec<u16>),
    F32(Vec<f32>),
}

/// Evaluates `$body` with `$values` bound to the vector inside [`Samples`], whatever its type.
#[macro_export]
macro_rules! with_samples {
    ($samples:expr, $values:ident => $body:expr) => {
        match $samples {
            $crate::Samples::I8($values) => $body,
            $crate::Samples::U8($values) => $body,
            $crate::Samples::I16($values) => $body,
            $crate::Samples::U16($values) => $body,
            $crate::Samples::F32($values) => $body,
        }
    };
}

/// A selection of sample indices.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Points {
    Span(Range<usize>),
    #[serde(rename = "Chosen")]
    Indices(Vec<usize>),
}

impl Points {
    /// The number of selected samples.
    pub fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Indices(indices) => indices.len(),
        }
    }

    /// Whether no sample is selected.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// A matrix of traces.
#[derive(Debug, Clone, PartialEq)]
pub struct Traces {
    pub samples: Samples,
    /// The number of samples per trace; never 0.
    pub width: usize,
}

impl Traces {
    /// Creates `row_count` traces of `width` samples, all 0.
    pub fn zeros(sample_type: SampleType, row_count: usize, width: usize) -> Self {
        let length = row_count * width;
        let samples = match sample_type {
            SampleType::I8 => Samples::I8(vec![0; length]),
            SampleType::U8 => Samples::U8(vec![0; length]),
            SampleType::I16 => Samples::I16(vec![0; length]),
            SampleType::U16 => Samples::U16(vec![0; length]),
            SampleType::F32 => Samples::F32(vec![0.0; length]),
        };
        Self { samples, width }
    }

    /// The in-memory type of the samples.
    pub fn sample_type(&self) -> SampleType {
        match self.samples {
            Samples::I8(_) => SampleType::I8,
            Samples::U8(_) => SampleType::U8,
            Samples::I16(_) => SampleType::I16,
            Samples::U16(_) => SampleType::U16,
            Samples::F32(_) => SampleType::F32,
        }
    }

    /// The number of traces.
    pub fn row_count(&self) -> usize {
        with_samples!(&self.samples, values => values.len()) / self.width
    }

    /// All samples as bytes, in native byte order.
    pub fn bytes(&self) -> &[u8] {
        with_samples!(&self.samples, values => bytemuck::cast_slice(values))
    }

    /// The mutable form of [`Self::bytes`].
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        with_samples!(&mut self.samples, values => bytemuck::cast_slice_mut(values))
    }

    /// The samples of `row` as bytes, in native byte order.
    pub fn row_bytes(&self, row: usize) -> &[u8] {
        let length = self.width * self.sample_type().byte_size();
        &self.bytes()[row * length..][..length]
    }

    /// Copies one trace into `out`, which holds at most `width` samples.
    #[inline]
    pub fn read_row(&self, row: usize, out: &mut [f32]) {
        fn convert_to_f32<T: Copy + Into<f32>>(row: &[T], out: &mut [f32]) {
            for (out, &sample) in out.iter_mut().zip(row) {
                *out = sample.into();
            }
        }
        with_samples!(&self.samples, values => convert_to_f32(&values[row * self.width..][..self.width], out));
    }

    /// Returns the selected `rows` and `samples` as `f32`, minus `centre`, which has one entry per selected sample.
    pub fn read_centred(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
        samples: &Points,
        centre: &[f32],
    ) -> Array2<f32> {
        #[inline(never)]
        fn subtract_centre<T: Copy + Into<f32>>(row: &[T], samples: &Points, centre: &[f32], out: &mut [f32]) {
            let out = out.iter_mut().zip(centre);
            match samples {
                Points::Span(span) => {
                    out.zip(&row[span.clone()]).for_each(|((out, centre), &x)| *out = x.into() - centre)
                }
                Points::Indices(indices) => {
                    out.zip(indices).for_each(|((out, centre), &index)| *out = row[index].into() - centre)
                }
            }
        }
        let mut block = Array2::zeros((rows.len(), samples.len()));
        for (row, out) in rows.zip(as_flat_slice_mut(&mut block).chunks_exact_mut(samples.len().max(1))) {
            with_samples!(&self.samples, values => subtract_centre(&values[row * self.width..], samples, centre, out));
        }
        block
    }

    /// The selection of every sample.
    pub fn all_samples(&self) -> Points {
        Points::Span(0..self.width)
    }

    /// Returns each sample's mean over the first 32 rows. Subtracting it from all rows prevents a DC offset from
    /// costing precision in `f32` sums.
    pub fn estimate_mean(&self) -> Vec<f32> {
        let mut first = vec![0.0; self.width];
        self.read_row(0, &mut first);
        let offsets =
            compute_column_means(&self.read_centred(0..self.row_count().min(32), &self.all_samples(), &first));
        first.iter().zip(offsets).map(|(first, offset)| first + offset).collect()
    }

    /// Returns a copy of the given rows.
    pub fn select(&self, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut selected = Self::zeros(self.sample_type(), rows.len(), self.width);
        let length = self.width * self.sample_type().byte_size();
        for (out, row) in selected.bytes_mut().chunks_exact_mut(length).zip(rows) {
            out.copy_from_slice(self.row_bytes(row));
        }
        selected
    }

    /// Appends the `spans` of `row` of `source`, offset by `shift`. `source` must have the same sample type.
    /// Out-of-range indices are clamped to the row.
    pub fn push_from(&mut self, source: &Self, row: usize, spans: &[Range<usize>], shift: isize) {
        fn push<T: bytemuck::Pod>(out: &mut Vec<T>, row: &[u8], spans: &[Range<usize>], shift: isize) {
            let row: &[T] = bytemuck::cast_slice(row);
            for span in spans {
                let shifted = span.start.checked_add_signed(shift).and_then(|start| row.get(start..start + span.len()));
                match shifted {
                    // Avoid a block copy for one sample: in a browser it is a call out of the wasm module.
                    Some(&[sample]) => out.push(sample),
                    Some(samples) => out.extend_from_slice(samples),
                    None => {
                        out.extend(span.clone().map(|index| row[index.saturating_add_signed(shift).min(row.len() - 1)]))
                    }
                }
            }
        }
        with_samples!(&mut self.samples, values => push(values, source.row_bytes(row), spans, shift));
    }

    /// Creates an empty matrix with capacity for `row_count` traces.
    pub fn with_capacity(sample_type: SampleType, row_count: usize, width: usize) -> Self {
        let mut traces = Self::zeros(sample_type, 0, width);
        with_samples!(&mut traces.samples, values => values.reserve_exact(row_count * width));
        traces
    }

    /// Returns a copy of the samples in `span` of every row.
    pub fn window(&self, span: Range<usize>) -> Self {
        let mut window = Self::with_capacity(self.sample_type(), self.row_count(), span.len());
        (0..self.row_count()).for_each(|row| window.push_from(self, row, std::slice::from_ref(&span), 0));
        window
    }

    /// Keeps the rows whose flag is set, in place.
    pub fn retain(&mut self, keep: &[bool]) {
        let width = self.width;
        with_samples!(&mut self.samples, values => {
            let mut retained_count = 0;
            for row in (0..keep.len()).filter(|&row| keep[row]) {
                if row != retained_count {
                    values.copy_within(row * width..(row + 1) * width, retained_count * width);
                }
                retained_count += 1;
            }
            values.truncate(retained_count * width);
        });
    }
}
