//! The user's assignment of fields to roles, and related read options.

use super::names::Role;
use crate::text::{KeyRedactor, format_list};
use sca::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Assigns fields to roles. An omitted value is detected, and `""` means that the field does not exist. A field is
/// referenced by its id or by a unique suffix of its id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[ts(optional_fields)]
pub struct Mapping {
    /// The trace file to open inside an archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// The field with the traces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traces: Option<String>,
    /// The field with the plaintexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plaintexts: Option<String>,
    /// The field with the ciphertexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ciphertexts: Option<String>,
    /// The field with one key, or one key per trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    /// The field with the masks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masks: Option<String>,
    /// The field with the labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<String>,
    /// Byte offset of the 16-byte plaintext within a wider row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plaintext_offset: Option<u32>,
    /// Byte offset of the 16-byte ciphertext within a wider row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ciphertext_offset: Option<u32>,
    /// Byte offset of the 16-byte key within a wider row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_offset: Option<u32>,
    /// A hex key for each set without stored keys. If all sets have stored keys, it overrides them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether each trace is stored as a column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transpose: Option<bool>,
    /// Whether to truncate all fields to the smallest row count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<bool>,
    /// How numbered files correspond to the rows of other fields if the numbering has gaps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Pairing>,
    /// The sample type of a headerless file, such as "i16", "f32" or "f32be".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_type: Option<String>,
    /// The sample count per trace in a headerless file. The default gives one trace per plaintext.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u32>,
    /// The mapping of the test set, which may be in another file. `{ traces: "" }` disables the test set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Box<Mapping>>,
}

/// How numbered files correspond to the rows of other fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
pub enum Pairing {
    /// Files correspond to consecutive rows, regardless of their numbers.
    #[serde(rename = "in-order")]
    InOrder,
    /// File `n` corresponds to row `n`; the rows of missing files are skipped.
    #[serde(rename = "from-0")]
    FromZero,
    /// File `n` corresponds to row `n - 1`.
    #[serde(rename = "from-1")]
    FromOne,
}

impl Mapping {
    pub(super) fn get_field(&self, role: Role) -> (Option<&str>, Option<u32>) {
        let (id, offset) = match role {
            Role::Traces => (&self.traces, None),
            Role::Plaintexts => (&self.plaintexts, self.plaintext_offset),
            Role::Ciphertexts => (&self.ciphertexts, self.ciphertext_offset),
            Role::Keys => (&self.keys, self.key_offset),
            Role::Masks => (&self.masks, None),
            Role::Labels => (&self.labels, None),
            Role::DataRow => (&None, None),
        };
        (id.as_deref(), offset)
    }

    /// Assigns `id` to `role`. An existing offset takes precedence over `offset`.
    pub(super) fn assign(&mut self, role: Role, id: &str, offset: Option<u32>) {
        let (field, current_offset) = match role {
            Role::Traces => (&mut self.traces, &mut None),
            Role::Plaintexts => (&mut self.plaintexts, &mut self.plaintext_offset),
            Role::Ciphertexts => (&mut self.ciphertexts, &mut self.ciphertext_offset),
            Role::Keys => (&mut self.keys, &mut self.key_offset),
            Role::Masks => (&mut self.masks, &mut None),
            Role::Labels => (&mut self.labels, &mut None),
            Role::DataRow => return,
        };
        (*field, *current_offset) = (Some(id.into()), current_offset.or(offset));
    }

    /// Redacts keys in all names, so that they match the redacted ids.
    pub(super) fn redact_keys(&mut self, redactor: &mut KeyRedactor) {
        let Self { entry, traces, plaintexts, ciphertexts, keys, masks, labels, test, .. } = self;
        for name in [entry, traces, plaintexts, ciphertexts, keys, masks, labels].into_iter().flatten() {
            *name = redactor.redact(name);
        }
        test.iter_mut().for_each(|test| test.redact_keys(redactor));
    }

    /// Returns all non-empty field names, including those of the test set.
    pub(super) fn list_field_names(&self) -> Vec<&str> {
        let field_names =
            Role::ALL.into_iter().filter_map(|role| self.get_field(role).0).filter(|name| !name.is_empty());
        field_names.chain(self.test.iter().flat_map(|test| test.list_field_names())).collect()
    }

    /// The user-entered key. A blank string counts as no key.
    pub(super) fn manual_key(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| !key.trim().is_empty())
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.traces.as_deref() == Some("")
    }
}

/// Returns the index of the id that equals `query` or uniquely ends with it. `description` is used in error messages.
pub(super) fn find_id(ids: &[&str], query: &str, description: &str) -> Result<usize> {
    let normalize = |id: &str| {
        let id = id.trim().trim_start_matches('/').to_ascii_lowercase();
        format!("/{}", id.strip_suffix(".npy").unwrap_or(&id))
    };
    let suffix = normalize(query);
    let matching_indices: Vec<usize> =
        (0..ids.len()).filter(|&index| normalize(ids[index]).ends_with(&suffix)).collect();
    match (ids.iter().position(|id| *id == query), &matching_indices[..]) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        (None, []) => {
            let message =
                format!("There is no \"{query}\" to use as the {description}. The choices are: {}.", format_list(ids));
            Err(Error::new(Code::UnknownField, message))
        }
        (None, _) => Err(make_ambiguity_error(
            description,
            &matching_indices.iter().map(|&index| ids[index]).collect::<Vec<_>>(),
        )),
    }
}

pub(super) fn make_ambiguity_error(description: &str, ids: &[&str]) -> Error {
    Error::new(
        Code::AmbiguousField,
        format!("Several fields could be the {description}: {}. Say which one it is.", format_list(ids)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_field_by_unique_suffix() {
        let ids = ["a.h5/One/traces", "a.h5/Two/traces", "a.h5/two/Traces", "my_key.npy", "key.npy"];
        let lookup = |query| find_id(&ids, query, "traces").map_err(|error| error.code);
        assert_eq!(["/one/traces ", "a.h5/two/Traces", "key", "KEY.npy"].map(lookup), [Ok(0), Ok(2), Ok(4), Ok(4)]);
        assert_eq!(["traces", "races"].map(lookup), [Err(Code::AmbiguousField), Err(Code::UnknownField)]);
    }
}
