//! Reports the contents of the input files and any mapping choices that the user must still make.

use crate::array::{Array, NumberKind, NumberType};
use crate::layout::{Fields, Requirement};
use crate::source::FileSource;
use crate::{InputFile, Mapping};
use sca::{Code, Error, Result, Shape, TraceSource, Warning};
use serde::Serialize;
use ts_rs::TS;

/// Limits I/O: each preview requires a read.
const MAX_PREVIEWS: usize = 100;
/// More than the page can usefully list.
const MAX_ENTRIES: usize = 2_000;

/// The result of [`inspect`].
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    /// The file names, for display only: a name may contain a key.
    pub name: String,
    /// The capture's label in results and exports. Present if the files open with `mapping`.
    pub label: Option<String>,
    /// The format names, such as "HDF5" or "zip + HDF5".
    pub format: String,
    /// The arrays in the files.
    pub fields: Vec<Field>,
    /// The trace files inside archives.
    pub entries: Vec<Entry>,
    /// The sample types and shapes that match the size of a headerless file.
    pub raw_shapes: Vec<RawShape>,
    /// The input mapping, completed with the detected values.
    pub mapping: Mapping,
    /// Present if the files open with `mapping`.
    pub shape: Option<Shape>,
    /// Whether the files open and every set has a key.
    pub has_key: bool,
    /// The error that prevents the files from opening, if any.
    pub problem: Option<Error>,
    /// Warnings about assumptions made and data skipped.
    pub warnings: Vec<Warning>,
}

/// An array in a file.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
pub struct Field {
    /// The file name and the path within the file, joined by slashes. A mapping refers to fields by this id.
    pub id: String,
    /// The length of each axis.
    pub shape: Vec<f64>,
    /// The element type, such as "i8" or "f32".
    #[serde(rename = "type")]
    pub type_name: String,
    /// The first values, with bytes in hex. Empty if they are unreadable or expensive to read.
    pub preview: String,
}

/// One candidate interpretation of a headerless file.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct RawShape {
    /// The value for `Mapping::sample_type`.
    pub sample_type: String,
    /// The sample count per trace: the value for `Mapping::samples`.
    pub samples: u32,
    /// The resulting trace count.
    pub rows: u32,
    /// The first samples under this interpretation.
    pub preview: String,
}

/// A trace file inside an archive.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
pub struct Entry {
    /// The archive name and the path within the archive.
    pub id: String,
    /// The uncompressed size in bytes.
    pub size: f64,
}

/// Lists the fields of `files` and completes `mapping`. Returns an error only if the files cannot be listed; other
/// errors are reported in [`Inspection::problem`].
pub fn inspect(files: &[InputFile], mapping: &Mapping, requirement: Requirement) -> Result<Inspection> {
    let (fields, mut mapping) = Fields::read(files, mapping)?;
    let source = FileSource::new(&fields, &mut mapping, requirement);
    let to_field = |(index, array): (usize, &Array)| Field {
        id: array.id.clone(),
        shape: array.shape.iter().map(|&axis| axis as f64).collect(),
        type_name: array.type_name.clone(),
        preview: if index < MAX_PREVIEWS { format_preview(array).unwrap_or_default() } else { String::new() },
    };
    let to_raw_shape = |(name, (row_count, sample_count), array): (&str, (u64, u64), Array)| RawShape {
        sample_type: name.into(),
        samples: sample_count as u32,
        rows: row_count as u32,
        preview: format_preview(&array).unwrap_or_default(),
    };
    let lists_raw_shapes =
        mapping.sample_type.is_some() || source.as_ref().is_err_and(|error| error.code == Code::ChooseSampleType);
    let warnings = match &source {
        Ok(source) => source.warnings.clone(),
        // The headerless file awaits a sample type, so it must not be reported as skipped.
        Err(_) if lists_raw_shapes => Vec::new(),
        Err(_) => fields.get_warnings(),
    };
    let listing = &fields.contents.listing;
    Ok(Inspection {
        name: fields.contents.names.clone(),
        label: source.as_ref().ok().map(FileSource::get_label),
        format: fields.contents.get_format(),
        fields: fields.arrays.iter().chain(&fields.members).enumerate().map(to_field).collect(),
        entries: listing
            .entries
            .iter()
            .take(MAX_ENTRIES)
            .map(|entry| Entry { id: entry.id.clone(), size: entry.size as f64 })
            .collect(),
        raw_shapes: fields
            .raw_samples
            .iter()
            .filter(|_| lists_raw_shapes)
            .flat_map(|samples| samples.list_candidates())
            .map(to_raw_shape)
            .collect(),
        mapping,
        shape: source.as_ref().ok().map(FileSource::shape),
        has_key: source.as_ref().is_ok_and(FileSource::has_key),
        problem: source.as_ref().err().cloned(),
        warnings: warnings.into_iter().map(|warning| warning.with_names).collect(),
    })
}

fn format_preview(array: &Array) -> Option<String> {
    let matrix = array.matrix.clone().ok().filter(|matrix| matrix.storage.is_cheap_to_read())?;
    let is_hex = matrix.number_type == NumberType::BYTE;
    let value_count = if is_hex { 16 } else { 6 };
    // Preview the first elements of a vector, or the first row of a matrix.
    let matrix = if matrix.column_count == 1 { matrix.transpose() } else { matrix };
    let format_value = |value: &f32| match matrix.number_type.kind {
        _ if is_hex => format!("{:02x}", *value as u8),
        NumberKind::Float if *value != 0.0 && !(1e-4..1e7).contains(&value.abs()) => format!("{value:e}"),
        _ => value.to_string(),
    };
    let values: Vec<String> =
        matrix.read_floats(0..1, 0..matrix.column_count.min(value_count)).ok()?.iter().map(format_value).collect();
    Some(values.join(" ") + if matrix.column_count > value_count { " ..." } else { "" })
}
