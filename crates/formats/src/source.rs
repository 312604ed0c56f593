//! Presents the input files as one trace source: the main set's rows, followed by the test set's.

use crate::layout::{self, Column, Fields, FileWarning, KeySource, Requirement, TraceSet};
use crate::{InputFile, Mapping};
use ndarray::Array2;
use sca::{
    Block, Code, Key, Metadata, Result, RowProgressCallback, SampleType, Shape, TraceSource, Traces, Warning,
    format_thousands,
};
use std::ops::Range;

/// Opens `files` as a trace source, detecting the fields that `mapping` leaves unspecified. Returns an error if the
/// files are invalid, ambiguous, or do not meet `requirement`.
///
/// # Examples
///
/// ```
/// use sca::TraceSource;
/// use std::rc::Rc;
/// use stillpoint_formats::{InputFile, Mapping, Requirement, open, write_npy};
///
/// let traces = InputFile { name: "traces.npy".into(), bytes: Rc::new(write_npy(&[0.5; 300], &[3, 100])) };
/// let plaintexts = InputFile { name: "plaintexts.npy".into(), bytes: Rc::new(write_npy(&[7.0; 48], &[3, 16])) };
/// let mapping = Mapping { key: Some("2b7e151628aed2a6abf7158809cf4f3c".into()), ..Mapping::default() };
///
/// let source = open(&[traces, plaintexts], &mapping, Requirement::TracesAndKey).unwrap();
/// assert_eq!(source.get_label(), "NumPy, 3 × 100");
/// assert_eq!(source.read_metadata(0..1).unwrap().plaintexts, Some(vec![[7; 16]]));
/// ```
pub fn open(files: &[InputFile], mapping: &Mapping, requirement: Requirement) -> Result<FileSource> {
    let (fields, mut mapping) = Fields::read(files, mapping)?;
    let mut source = FileSource::new(&fields, &mut mapping, requirement)?;
    if requirement != Requirement::KeyWithoutTraces {
        source.remove_dc_offset()?;
    }
    Ok(source)
}

/// A [`TraceSource`] that reads from the input files on demand. Created by [`open`].
pub struct FileSource {
    format: String,
    sets: Vec<TraceSet>,
    pub(crate) warnings: Vec<FileWarning>,
}

impl FileSource {
    pub(crate) fn new(fields: &Fields, mapping: &mut Mapping, requirement: Requirement) -> Result<Self> {
        let (format, mut warnings) = (fields.contents.get_format(), fields.get_warnings());
        Ok(Self { format, sets: layout::resolve_sets(fields, mapping, requirement, &mut warnings)?, warnings })
    }

    /// Returns the capture's label for results: its format and shape. It omits file names, which may contain a key.
    pub fn get_label(&self) -> String {
        match self.shape() {
            Shape { row_count: rows, sample_count: 0, .. } => {
                format!("{}, {} rows", self.format, format_thousands(rows))
            }
            Shape { row_count: rows, sample_count: samples, .. } => {
                format!("{}, {} × {}", self.format, format_thousands(rows), format_thousands(samples))
            }
        }
    }

    pub(crate) fn has_key(&self) -> bool {
        self.sets.iter().all(|set| !matches!(set.keys, KeySource::Unknown))
    }

    fn remove_dc_offset(&mut self) -> Result<()> {
        let mut matrices: Vec<_> =
            self.sets.iter_mut().flat_map(|set| &mut set.traces).map(|traces| &mut traces.matrix).collect();
        if matrices.iter().all(|matrix| matrix.number_type.exceeds_f32_precision())
            && let Some(dc_offset) = matrices[0].detect_dc_offset()?
        {
            matrices.iter_mut().for_each(|matrix| matrix.dc_offset = dc_offset);
            let message =
                format!("The samples sit on an offset of {}, which is taken from each.", f64::from(dc_offset));
            self.warnings.push(FileWarning::new("offset-removed", message));
        }
        Ok(())
    }

    /// Returns the sets that overlap `rows`, each with the overlap in its own row indices.
    fn split_rows(&self, rows: &Range<usize>) -> Vec<(&TraceSet, Range<usize>)> {
        let mut start = 0;
        let mut parts = Vec::new();
        for set in &self.sets {
            let local_rows = rows.start.saturating_sub(start)..rows.end.saturating_sub(start).min(set.row_count);
            parts.extend((!local_rows.is_empty()).then_some((set, local_rows)));
            start += set.row_count;
        }
        parts
    }

    /// Returns the bytes and row width of `field`, or `None` if a set lacks it or the sets' widths differ.
    fn read_bytes(
        &self,
        rows: &Range<usize>,
        field: fn(&TraceSet) -> &Option<Column>,
    ) -> Result<Option<(Vec<u8>, usize)>> {
        let mut joined = Vec::new();
        let mut width = None;
        for (set, rows) in self.split_rows(rows) {
            let has_width = |column: &&Column| *width.get_or_insert(column.columns.len()) == column.columns.len();
            let Some(column) = field(set).as_ref().filter(has_width) else { return Ok(None) };
            joined.extend(column.read_bytes(rows)?);
            column.file.verify()?;
        }
        Ok(width.map(|width| (joined, width)))
    }

    /// Reads one key per row. `texts` must contain the plaintexts and ciphertexts of `rows`.
    fn read_keys(&self, rows: &Range<usize>, texts: &Metadata) -> Result<Option<Vec<Key>>> {
        let mut keys = Vec::new();
        for (set, rows) in self.split_rows(rows) {
            let (start, end) = (keys.len(), keys.len() + rows.len());
            match &set.keys {
                KeySource::Unknown => return Ok(None),
                KeySource::Fixed(key) => keys.resize(end, *key),
                KeySource::Stored(stored) => {
                    let stored_keys = stored.read_keys(if stored.matrix.row_count == 1 { 0..1 } else { rows })?;
                    keys.extend(stored_keys.iter().cycle().take(end - start));
                    let omitted_rows =
                        Vec::from_iter((start..end).filter(|&row| is_key_omitted(&keys[row], texts, row)));
                    if !omitted_rows.is_empty() {
                        let first_key = stored.read_keys(0..1)?[0];
                        omitted_rows.into_iter().for_each(|row| keys[row] = first_key);
                    }
                    stored.file.verify()?;
                }
            }
        }
        Ok(Some(keys))
    }
}

/// ChipWhisperer stores a fixed key in row 0 only, with zeros in the other rows. A zero key is kept if the ciphertext
/// confirms it, or if the row's texts are also zero, which marks an unwritten row.
fn is_key_omitted(key: &Key, texts: &Metadata, row: usize) -> bool {
    let [plaintext, ciphertext]: [Option<Block>; 2] =
        [&texts.plaintexts, &texts.ciphertexts].map(|blocks| Some(blocks.as_ref()?[row]));
    key.is_zero()
        && plaintext.iter().chain(&ciphertext).any(|text| *text != [0; 16])
        && plaintext.zip(ciphertext).is_none_or(|(plaintext, ciphertext)| key.encrypt(&plaintext) != ciphertext)
}

impl TraceSource for FileSource {
    fn shape(&self) -> Shape {
        let types = self.sets.iter().flat_map(|set| &set.traces).map(|traces| traces.matrix.number_type.sample_type());
        let common_type = types.reduce(|first, second| if first == second { first } else { SampleType::F32 });
        Shape {
            row_count: self.sets.iter().map(|set| set.row_count).sum(),
            sample_count: self.sets[0].sample_count(),
            profiling_row_count: (self.sets.len() > 1).then(|| self.sets[0].row_count),
            sample_type: common_type.unwrap_or(SampleType::F32),
        }
    }

    fn read_traces(&self, rows: Range<usize>, samples: Range<usize>, on_rows: RowProgressCallback) -> Result<Traces> {
        let sample_type = self.shape().sample_type;
        let mut traces = Traces::zeros(sample_type, rows.len(), samples.len());
        let row_length = samples.len() * sample_type.byte_size();
        let mut rows_read = 0;
        for (set, rows) in self.split_rows(&rows) {
            let Some(stored) = &set.traces else { continue };
            let out = &mut traces.bytes_mut()[rows_read * row_length..][..rows.len() * row_length];
            stored.matrix.read(rows.clone(), samples.clone(), sample_type, out, &mut |set_rows_read| {
                on_rows(rows_read + set_rows_read)
            })?;
            stored.file.verify()?;
            rows_read += rows.len();
        }
        Ok(traces)
    }

    fn read_metadata(&self, rows: Range<usize>) -> Result<Metadata> {
        let read_blocks =
            |field| self.read_bytes(&rows, field).map(|result| result.map(|(bytes, _)| bytes.as_chunks().0.to_vec()));
        // Masks and labels are used only for checks, so non-byte values in those fields are ignored.
        let read_optional = |field| match self.read_bytes(&rows, field) {
            Err(error) if error.code == Code::NotBytes => Ok(None),
            result => result,
        };
        let (plaintexts, ciphertexts) = (read_blocks(|set| &set.plaintexts)?, read_blocks(|set| &set.ciphertexts)?);
        let texts = Metadata { plaintexts, ciphertexts, ..Metadata::default() };
        Ok(Metadata {
            keys: self.read_keys(&rows, &texts)?,
            masks: read_optional(|set| &set.masks)?
                .and_then(|(bytes, width)| Array2::from_shape_vec((rows.len(), width), bytes).ok()),
            labels: read_optional(|set| &set.labels)?.map(|(bytes, _)| bytes),
            ..texts
        })
    }

    fn warnings(&self) -> Vec<Warning> {
        self.warnings.iter().map(|warning| warning.without_names.clone()).collect()
    }
}
