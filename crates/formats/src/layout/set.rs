//! A set of traces with its metadata, validated for consistency.

use super::FileWarning;
use super::column::{Column, expand_single_bytes, make_column};
use super::names::Role;
use super::pairing::pair_rows;
use super::{Fields, Mapping, Requirement, key};
use crate::array::Array;
use crate::text::KeyRedactor;
use sca::{Code, Error, Key, Result, ensure, format_thousands};

/// Number of leading rows searched for a written ciphertext.
const KEY_SEARCH_ROW_COUNT: usize = 4_096;

fn warn_if_long_key(key_bytes: usize, warnings: &mut Vec<FileWarning>) {
    let fraction = if key_bytes == 32 { "half" } else { "two thirds" };
    let message =
        format!("The key has {key_bytes} bytes. One round key of 16 bytes is attacked, which is {fraction} of it.");
    let warning = FileWarning::new("long-key", message);
    if key_bytes > 16 && !warnings.contains(&warning) {
        warnings.push(warning);
    }
}

/// Returns the key candidate from the file names that encrypts a plaintext to its ciphertext. Constant ciphertexts are
/// skipped, because the first rows of a capture may be blank or lack a device response.
fn find_key_in_names(redactor: &KeyRedactor, plaintexts: &Column, ciphertexts: &Column) -> Result<Option<Key>> {
    if redactor.key_candidates().next().is_none() {
        return Ok(None);
    }
    let row_count = plaintexts.matrix.row_count.min(ciphertexts.matrix.row_count);
    let mut pairs = Vec::new();
    for row_range in [0..row_count.min(KEY_SEARCH_ROW_COUNT), row_count - 1..row_count] {
        let texts = plaintexts.read_blocks(row_range.clone())?.into_iter().zip(ciphertexts.read_blocks(row_range)?);
        pairs.extend(texts.filter(|(_, ciphertext)| ciphertext.iter().any(|&byte| byte != ciphertext[0])).take(4));
    }
    Ok(redactor
        .key_candidates()
        .map(Key::from)
        .find(|key| pairs.iter().any(|(plaintext, ciphertext)| key.encrypt(plaintext) == *ciphertext)))
}

pub(crate) enum KeySource {
    Unknown,
    Fixed(Key),
    /// A single row, or one row per trace.
    Stored(Column),
}

pub(crate) struct TraceSet {
    pub row_count: usize,
    pub traces: Option<Column>,
    pub plaintexts: Option<Column>,
    pub ciphertexts: Option<Column>,
    pub keys: KeySource,
    pub masks: Option<Column>,
    pub labels: Option<Column>,
}

impl TraceSet {
    /// `mapping` must contain full ids. `name` identifies the set in error messages.
    pub(super) fn new(
        fields: &Fields,
        mapping: &Mapping,
        manual_key: Option<&str>,
        requirement: Requirement,
        name: &str,
        warnings: &mut Vec<FileWarning>,
    ) -> Result<Self> {
        let find_array = |role| fields.arrays.iter().find(|array| Some(array.id.as_str()) == mapping.get_field(role).0);
        let get_column =
            |role| find_array(role).map(|array| make_column(array, role, mapping.get_field(role).1)).transpose();
        let mut traces = get_column(Role::Traces)?;
        if let Some(traces) = traces.as_mut().filter(|_| mapping.transpose == Some(true)) {
            traces.matrix = traces.matrix.clone().transpose();
            traces.columns = 0..traces.matrix.column_count;
        }
        // A vector with 16 values per trace contains flattened blocks, not single bytes.
        let is_flattened =
            |row_count: usize| traces.as_ref().is_some_and(|traces| row_count / 16 == traces.matrix.row_count);
        let is_unflattened = |array: &&Array| array.matrix.as_ref().is_ok_and(|matrix| !is_flattened(matrix.row_count));
        let expanded = find_array(Role::Plaintexts)
            .filter(is_unflattened)
            .filter(|_| get_column(Role::Plaintexts).is_err())
            .and_then(expand_single_bytes);
        let has_one_byte = expanded.is_some();
        let plaintexts = expanded.map_or_else(|| get_column(Role::Plaintexts), |expanded| expanded.map(Some))?;
        if let Some(Column { id, .. }) = plaintexts.as_ref().filter(|_| has_one_byte) {
            let describe = |subject| format!("{subject} holds one byte for each trace, which is taken as byte 0.");
            warnings
                .push(FileWarning::new("one-byte", describe("The plaintext field")).with_named_message(describe(id)));
        }
        let ciphertexts = get_column(Role::Ciphertexts)?;
        let (masks, labels) = (get_column(Role::Masks)?, get_column(Role::Labels)?);
        ensure!(
            plaintexts.is_some() || ciphertexts.is_some(),
            MissingField,
            "No plaintexts were found for {name}, nor ciphertexts.{} Add their file, or say which field holds them.",
            if labels.is_some() { " Labels alone cannot rank the key candidates." } else { "" }
        );
        let keys = if let Some(text) = manual_key {
            let is_one_byte = has_one_byte && text.trim().trim_start_matches("0x").len() == 2;
            let key = key::parse_key(&format!("{text}{}", if is_one_byte { " 00".repeat(15) } else { String::new() }))?;
            warn_if_long_key(key.len(), warnings);
            KeySource::Fixed(key)
        } else if let Some(stored) = get_column(Role::Keys)? {
            warn_if_long_key(stored.columns.len(), warnings);
            KeySource::Stored(stored)
        } else if let (Some(plaintexts), Some(ciphertexts)) = (&plaintexts, &ciphertexts)
            && let Some(key) = find_key_in_names(fields.contents.redactor(), plaintexts, ciphertexts)?
        {
            KeySource::Fixed(key)
        } else if requirement == Requirement::TracesWithoutKey {
            KeySource::Unknown
        } else {
            let hint = "Type the key, add its file, or say which field holds it.";
            return Err(Error::new(Code::MissingKey, format!("No key was found for {name}. {hint}")));
        };
        let mut set = Self { row_count: 0, traces, plaintexts, ciphertexts, keys, masks, labels };
        set.pair_rows(fields, mapping, warnings)?;
        set.count_rows(mapping.trim == Some(true), warnings)?;
        Ok(set)
    }

    pub fn sample_count(&self) -> usize {
        self.traces.as_ref().map_or(0, |traces| traces.matrix.column_count)
    }

    fn pair_rows(&mut self, fields: &Fields, mapping: &Mapping, warnings: &mut Vec<FileWarning>) -> Result<()> {
        let keys = match &mut self.keys {
            KeySource::Stored(keys) => Some(keys),
            _ => None,
        };
        let Self { traces, plaintexts, ciphertexts, masks, labels, .. } = self;
        let columns =
            [traces.as_mut(), plaintexts.as_mut(), ciphertexts.as_mut(), keys, masks.as_mut(), labels.as_mut()];
        match &mut columns.into_iter().flatten().collect::<Vec<_>>()[..] {
            [first, rest @ ..] => pair_rows(first, rest, &fields.joins, mapping, warnings),
            [] => Ok(()),
        }
    }

    fn count_rows(&mut self, trim: bool, warnings: &mut Vec<FileWarning>) -> Result<()> {
        let keys = match &self.keys {
            KeySource::Stored(keys) if keys.matrix.row_count > 1 => Some(keys),
            _ => None,
        };
        let required_fields: Vec<&Column> =
            [self.traces.as_ref(), self.plaintexts.as_ref(), self.ciphertexts.as_ref(), keys]
                .into_iter()
                .flatten()
                .collect();
        let row_counts: Vec<usize> = required_fields.iter().map(|field| field.matrix.row_count).collect();
        let row_count = row_counts.iter().copied().min().unwrap_or(0);
        // The texts give a more reliable trace count than the trace matrix, which may be transposed.
        let texts = required_fields[usize::from(self.traces.is_some())];
        // If the keys have the same row count as the traces, the check of the traces covers them.
        let keys_match_traces = keys.is_some_and(|keys| keys.matrix.row_count == row_counts[0]);
        for field in required_fields[..required_fields.len() - usize::from(keys_match_traces)]
            .iter()
            .filter(|field| field.matrix.row_count > row_count)
        {
            let shortest_id =
                required_fields.iter().find(|field| field.matrix.row_count == row_count).map_or("", |field| &field.id);
            let appears_transposed =
                self.sample_count() == texts.matrix.row_count && row_counts[0] != texts.matrix.row_count;
            field.ensure_trimmable(shortest_id, row_count, trim, appears_transposed)?;
            warnings.push(field.make_trim_warning(shortest_id, row_count));
        }
        for (role, optional) in [(Role::Masks, &mut self.masks), (Role::Labels, &mut self.labels)] {
            if let Some(field) = optional.take_if(|field| !row_counts.contains(&field.matrix.row_count)) {
                let outcome = format!(
                    "has {} rows where the set has {}. It is left out.",
                    format_thousands(field.matrix.row_count),
                    format_thousands(row_count)
                );
                let warning = FileWarning::new("field-ignored", format!("The field of {} {outcome}", role.name()));
                warnings.push(warning.with_named_message(format!("{} {outcome}", field.id)));
            }
        }
        self.row_count = row_count;
        Ok(())
    }
}
