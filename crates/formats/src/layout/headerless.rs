//! Reads headerless files of raw values. Texts and keys are identified by file name; the user specifies the sample
//! type.

use super::Mapping;
use super::names::{Name, Role};
use crate::array::{Array, NumberType, Table};
use crate::bytes::InputFile;
use crate::text::{group_into_series, split_words};
use sca::{Code, Error, Result, ensure, format_thousands};

/// Sample types, most common first.
const CANDIDATE_TYPES: [&str; 9] = ["f32", "i16", "i8", "u8", "u16", "f64", "i32", "i16be", "f32be"];

fn get_role_from_name(file: &InputFile) -> Option<Role> {
    let name = Name::new(&file.name);
    Role::BLOCKS.into_iter().find(|&role| name.contains_role(role) && file.bytes.length().is_multiple_of(8))
}

/// Returns `file` as consecutive 16-byte blocks if its name indicates plaintexts, ciphertexts or keys.
pub(super) fn read_raw_blocks(file: &InputFile) -> Option<Array> {
    let length = file.bytes.length();
    let shape = match get_role_from_name(file)? {
        Role::Keys if length <= 32 => vec![length],
        _ => length.is_multiple_of(16).then(|| vec![length / 16, 16])?,
    };
    Some(Table::from_number_type(file.name.clone(), shape, NumberType::BYTE, false).to_array_at(file, 0))
}

/// Whether the file name suggests raw values, as opposed to a file selected by mistake.
pub(super) fn has_raw_file_name(file: &InputFile) -> bool {
    let has_raw_extension =
        split_words(&file.name).last().is_some_and(|extension| matches!(extension.as_str(), "bin" | "raw" | "dat"));
    has_raw_extension || Name::new(&file.name).contains_role(Role::Traces)
}

/// The headerless files that may contain samples.
pub(crate) struct RawSampleFiles {
    files: Vec<InputFile>,
    /// The label and file indices of the series with the largest total size.
    largest_series: (String, Vec<usize>),
    /// Candidate trace counts, taken from the row counts of the texts.
    row_counts: Vec<u64>,
}

impl RawSampleFiles {
    pub(super) fn from_files(files: &[InputFile], mut row_counts: Vec<u64>) -> Option<Self> {
        let files: Vec<InputFile> = files.iter().filter(|file| get_role_from_name(file).is_none()).cloned().collect();
        let all_series = group_into_series(&files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>());
        let total_size = |members: &[usize]| members.iter().map(|&index| files[index].bytes.length()).sum::<u64>();
        let largest_series = all_series.into_iter().max_by_key(|series| total_size(&series.members))?;
        row_counts.sort_unstable_by(|first, second| second.cmp(first));
        row_counts.dedup();
        Some(Self { files, largest_series: (largest_series.label, largest_series.members), row_counts })
    }

    fn file_lengths(&self) -> impl Iterator<Item = u64> {
        self.largest_series.1.iter().map(|&index| self.files[index].bytes.length())
    }

    fn has_one_trace_per_file(&self) -> bool {
        let file_count = self.largest_series.1.len() as u64;
        // Shards contain many traces each, so their count is far below the plaintext count.
        file_count > 1 && self.row_counts.iter().all(|&row_count| row_count < 2 * file_count)
    }

    /// Returns the (row count, sample count) pairs that match the file sizes for `number_type`.
    fn find_shapes(&self, number_type: NumberType) -> Vec<(u64, u64)> {
        let (size, total_bytes) = (number_type.size as u64, self.file_lengths().sum::<u64>());
        let is_divisible =
            |divisor: u64| divisor > 0 && self.file_lengths().all(|length| length.is_multiple_of(divisor));
        let shapes = match self.has_one_trace_per_file() {
            true if is_divisible(size) => {
                vec![(self.largest_series.1.len() as u64, self.file_lengths().min().unwrap_or(0) / size)]
            }
            true => Vec::new(),
            false => {
                let candidates = self.row_counts.iter().map(|&row_count| (row_count, total_bytes / row_count / size));
                candidates
                    .filter(|&(row_count, sample_count)| {
                        row_count * sample_count * size == total_bytes && is_divisible(sample_count * size)
                    })
                    .collect()
            }
        };
        shapes.into_iter().filter(|&(_, sample_count)| (2..=u32::MAX.into()).contains(&sample_count)).collect()
    }

    /// Iterates over the matching types and shapes, each with the first file interpreted accordingly.
    pub fn list_candidates(&self) -> impl Iterator<Item = (&'static str, (u64, u64), Array)> {
        let number_types = CANDIDATE_TYPES.into_iter().filter_map(|name| Some((name, NumberType::from_name(name)?)));
        number_types.flat_map(move |(name, number_type)| {
            let first_file = &self.files[self.largest_series.1[0]];
            self.find_shapes(number_type)
                .into_iter()
                .map(move |shape| (name, shape, make_raw_array(first_file, number_type, Some(shape.1))))
        })
    }

    pub(super) fn make_sample_type_error(&self) -> Error {
        let (name, size) = (&self.largest_series.0, format_thousands(self.file_lengths().sum::<u64>()));
        let hint = match (self.list_candidates().next(), self.row_counts.first()) {
            (Some(_), _) => "Say which type its samples have.".into(),
            (None, None) => "Add the plaintexts, which give the count of traces.".into(),
            (None, Some(&row_count)) => format!(
                "Its {size} bytes do not divide into {} traces: say the type of its samples, and how many a trace has.",
                format_thousands(row_count)
            ),
        };
        Error::new(
            Code::ChooseSampleType,
            format!("{name} has no header that Stillpoint knows, and may be bare samples. {hint}"),
        )
    }

    /// Returns no arrays if `mapping.sample_type` is unset.
    pub(super) fn to_arrays(&self, mapping: &Mapping) -> Result<Vec<Array>> {
        let Some(name) = mapping.sample_type.as_deref().filter(|name| !name.is_empty()) else { return Ok(Vec::new()) };
        let unknown_type_message =
            || format!("\"{name}\" is no type of sample. Use one such as {}.", CANDIDATE_TYPES.join(", "));
        let number_type =
            NumberType::from_name(name).ok_or_else(|| Error::new(Code::BadMapping, unknown_type_message()))?;
        let inferred_count = self.find_shapes(number_type).first().map(|&(_, sample_count)| sample_count);
        let sample_count =
            mapping.samples.map(u64::from).or(inferred_count).ok_or_else(|| self.make_sample_type_error())?;
        if self.has_one_trace_per_file() && Some(sample_count) == inferred_count {
            return Ok(self
                .largest_series
                .1
                .iter()
                .map(|&index| make_raw_array(&self.files[index], number_type, None))
                .collect());
        }
        let is_divisible =
            |length: u64| sample_count > 0 && length.is_multiple_of(sample_count * number_type.size as u64);
        ensure!(
            self.file_lengths().all(is_divisible),
            ChooseSampleType,
            "{} does not divide into traces of {} samples of type {name}. Check both answers.",
            self.largest_series.0,
            format_thousands(sample_count)
        );
        let divisible_files = self.files.iter().filter(|file| is_divisible(file.bytes.length()));
        Ok(divisible_files.map(|file| make_raw_array(file, number_type, Some(sample_count))).collect())
    }
}

/// If `sample_count` is `None`, the file is read as one vector.
fn make_raw_array(file: &InputFile, number_type: NumberType, sample_count: Option<u64>) -> Array {
    let value_count = file.bytes.length() / number_type.size as u64;
    let shape = sample_count.map_or(vec![value_count], |sample_count| vec![value_count / sample_count, sample_count]);
    Table::from_number_type(file.name.clone(), shape, number_type, false).to_array_at(file, 0)
}
