//! Builds the arrays that a mapping can refer to: joins numbered files, and reads headerless files as it specifies.

use super::FileWarning;
use super::column::make_column;
use super::headerless::{self, RawSampleFiles};
use super::joining::{Joins, join_series};
use super::mapping::{Mapping, find_id};
use super::names::{Name, Role};
use crate::array::Array;
use crate::bytes::InputFile;
use crate::container::{Contents, MANY_FILES_THRESHOLD, ensure_field_limit, summarize_names};
use sca::{Code, Error, Result};
use std::collections::BTreeSet;

pub(crate) struct Fields {
    pub contents: Contents,
    pub arrays: Vec<Array>,
    /// The members of short joined series. If the mapping names one, no series is joined.
    pub members: Vec<Array>,
    pub raw_samples: Option<RawSampleFiles>,
    pub(super) joins: Joins,
    /// The error from reading raw samples with the mapping's type and sample count.
    pub(super) error: Option<Error>,
    /// Whether the user must still select an archive entry.
    pub(super) needs_entry_selection: bool,
}

impl Fields {
    /// Returns the fields and a copy of `mapping` whose names are redacted like the ids.
    pub fn read(files: &[InputFile], mapping: &Mapping) -> Result<(Self, Mapping)> {
        let (mut contents, mut mapping) = (Contents::from_files(files)?, mapping.clone());
        open_entries(&mut contents, &mut mapping)?;
        mapping.redact_keys(&mut contents.redactor().clone());
        let listing = &mut contents.listing;
        let is_raw_file = |file| mapping.sample_type.is_some() || headerless::has_raw_file_name(file);
        if listing.formats.is_empty() && !listing.headerless.iter().any(is_raw_file) {
            let most_specific = listing.skipped_files.iter().min_by_key(|(_, error)| error.code == Code::UnknownFormat);
            most_specific.map_or(Ok(()), |(_, error)| Err(error.clone()))?;
        }
        let mut arrays = std::mem::take(&mut listing.arrays);
        arrays.extend(listing.headerless.iter().filter_map(headerless::read_raw_blocks));
        let needs_entry_selection =
            mapping.entry.is_none() && listing.entries.iter().any(|entry| entry.unopened.is_some());

        let (members, joins) = Default::default();
        let mut fields = Self {
            contents,
            arrays: Vec::new(),
            members,
            raw_samples: None,
            joins,
            error: None,
            needs_entry_selection,
        };
        fields.add_arrays(arrays, &mapping);
        fields.raw_samples =
            RawSampleFiles::from_files(&fields.contents.listing.headerless, fields.get_text_row_counts());
        match fields.raw_samples.as_ref().map(|samples| samples.to_arrays(&mapping)) {
            Some(Ok(arrays)) => fields.add_arrays(arrays, &mapping),
            result => fields.error = result.and_then(Result::err),
        }
        ensure_field_limit(&fields.contents.names, fields.arrays.len())?;
        Ok((fields, mapping))
    }

    fn add_arrays(&mut self, arrays: Vec<Array>, mapping: &Mapping) {
        let (joined, is_joined) = join_series(&arrays, mapping.transpose == Some(true), &mut self.joins);
        let top_level_ids = joined
            .iter()
            .chain(arrays.iter().zip(&is_joined).filter(|(_, is_member)| !**is_member).map(|(array, _)| array));
        let (top_level_ids, all_ids): (Vec<&str>, Vec<&str>) = (
            top_level_ids.map(|array| array.id.as_str()).collect(),
            arrays.iter().map(|array| array.id.as_str()).collect(),
        );
        let is_unknown =
            |ids: &[&str], name| find_id(ids, name, "").is_err_and(|error| error.code == Code::UnknownField);
        let is_in_entry = |entry: &String| !entry.is_empty() && !top_level_ids.iter().any(|id| id.starts_with(entry));
        let refers_to_member = mapping
            .list_field_names()
            .into_iter()
            .any(|name| is_unknown(&top_level_ids, name) && !is_unknown(&all_ids, name));
        if refers_to_member || mapping.entry.as_ref().is_some_and(is_in_entry) {
            return self.arrays.extend(arrays);
        }
        let keeps_members = is_joined.iter().filter(|&&is_member| is_member).count() <= 2 * MANY_FILES_THRESHOLD;
        self.arrays.extend(joined);
        for (array, is_joined) in arrays.into_iter().zip(is_joined) {
            match is_joined {
                true => self.members.extend(keeps_members.then_some(array)),
                false => self.arrays.push(array),
            }
        }
    }

    fn get_text_row_counts(&self) -> Vec<u64> {
        let get_row_count = |array: &Array| {
            let name = Name::new(&array.id);
            let role = [Role::Plaintexts, Role::Ciphertexts, Role::DataRow]
                .into_iter()
                .find(|&role| name.contains_role(role))?;
            Some(
                make_column(array, role, None)
                    .map_or(array.matrix.as_ref().ok()?.row_count, |texts| texts.matrix.row_count)
                    as u64,
            )
        };
        self.arrays.iter().filter_map(get_row_count).collect()
    }

    /// Iterates over the files that were used neither as a known format nor as raw data, each with its error.
    fn iter_skipped_files(&self) -> impl Iterator<Item = &(String, Error)> {
        let segment_ids = self.joins.values().flat_map(|join| &join.segments).map(|segment| &segment.id);
        let used_ids: BTreeSet<_> = self.arrays.iter().map(|array| &array.id).chain(segment_ids).collect();
        self.contents.listing.skipped_files.iter().filter(move |(name, _)| !used_ids.contains(name))
    }

    pub fn get_warnings(&self) -> Vec<FileWarning> {
        // Unrelated files inside an archive are expected and cause no warning.
        let is_outside_archive = |name: &&str| !name.to_ascii_lowercase().contains(".zip/");
        let names: Vec<&str> =
            self.iter_skipped_files().map(|(name, _)| name.as_str()).filter(is_outside_archive).collect();
        let (message, named_message) = match names[..] {
            [] => return Vec::new(),
            [name] => (
                "One file is not a trace file: it is left out.".into(),
                format!("{name} is not a trace file: it is left out."),
            ),
            _ => (
                format!("{} files are not trace files, and are left out.", sca::format_thousands(names.len())),
                format!("These are not trace files, and are left out: {}.", summarize_names(&names)),
            ),
        };
        vec![FileWarning::new("file-ignored", message).with_named_message(named_message)]
    }

    /// Returns the error of a skipped file if it explains the missing field, or else `missing_error`.
    pub(super) fn find_root_cause(&self, missing_error: Error, lacks_traces: bool) -> Error {
        let is_required = |name: &str| {
            let required_roles: &[Role] =
                if lacks_traces { &[Role::Traces] } else { &[Role::Plaintexts, Role::Ciphertexts] };
            required_roles.iter().any(|&role| Name::new(name).contains_role(role))
        };
        let sample_type_error =
            self.raw_samples.as_ref().filter(|_| lacks_traces).map(RawSampleFiles::make_sample_type_error);
        let skipped =
            self.iter_skipped_files().find(|(name, error)| error.code != Code::UnknownFormat && is_required(name));
        skipped.map(|(_, error)| error.clone()).or(sample_type_error).unwrap_or(missing_error)
    }
}

/// Opens the archive entries that `mapping` names, or the only entry if it names none.
fn open_entries(contents: &mut Contents, mapping: &mut Mapping) -> Result<()> {
    let ids: Vec<String> = contents.listing.entries.iter().map(|entry| entry.id.clone()).collect();
    if let ([only_id], None) = (&ids[..], &mapping.entry) {
        mapping.entry = Some(only_id.clone());
        return contents.open_entry(0);
    }
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let test = mapping.test.as_deref_mut().and_then(|test| test.entry.as_mut());
    for entry in mapping.entry.iter_mut().chain(test) {
        // An unknown entry is reported later, when the mapping is validated.
        if let Ok(index) = find_id(&ids, &contents.redactor().clone().redact(entry), "entry") {
            *entry = ids[index].into();
            contents.open_entry(index)?;
        }
    }
    Ok(())
}
