//! Assigns arrays to roles. `fields` collects the arrays, `detect` completes the user's mapping, and `set` validates
//! it.

mod column;
mod detect;
mod fields;
mod headerless;
mod joining;
mod key;
mod mapping;
mod names;
mod pairing;
mod set;
mod warning;

pub(crate) use column::Column;
pub(crate) use fields::Fields;
pub use mapping::Mapping;
pub(crate) use set::{KeySource, TraceSet};
pub(crate) use warning::FileWarning;

use sca::{Code, Result, ensure, format_thousands};

/// The data that the files must contain in addition to plaintexts or ciphertexts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requirement {
    /// Traces and a key are required.
    TracesAndKey,
    /// Traces are required. The key is read if present.
    TracesWithoutKey,
    /// A key is required, for external predictions. Without traces, the source has 0 samples.
    KeyWithoutTraces,
}

/// Returns the main set, followed by the test set if there is one. `mapping` is completed as far as possible, even on
/// error.
pub(crate) fn resolve_sets(
    fields: &Fields,
    mapping: &mut Mapping,
    requirement: Requirement,
    warnings: &mut Vec<FileWarning>,
) -> Result<Vec<TraceSet>> {
    fields.error.clone().map_or(Ok(()), Err)?;
    build_sets(fields, mapping, requirement, warnings).map_err(|error| match error.code {
        Code::MissingField => {
            fields.find_root_cause(error, mapping.traces.is_none() && requirement != Requirement::KeyWithoutTraces)
        }
        _ => error,
    })
}

fn build_sets(
    fields: &Fields,
    mapping: &mut Mapping,
    requirement: Requirement,
    warnings: &mut Vec<FileWarning>,
) -> Result<Vec<TraceSet>> {
    detect::complete_mapping(fields, mapping, requirement, warnings)?;
    let test = mapping.test.as_deref().filter(|test| !test.is_disabled());
    let has_stored_keys = |set: &Mapping| set.keys.as_ref().is_some_and(|id| !id.is_empty());
    // A manual key for a set without stored keys must not override the other set's keys, which may vary per trace.
    let overrides_stored_keys =
        has_stored_keys(mapping) && test.is_none_or(|test| has_stored_keys(test) || test.manual_key().is_some());
    let manual_key_for =
        |set: &Mapping| mapping.manual_key().filter(|_| overrides_stored_keys || !has_stored_keys(set));

    let name = if test.is_some() { "the profiling set" } else { "these traces" };
    let mut sets = vec![TraceSet::new(fields, mapping, manual_key_for(mapping), requirement, name, warnings)?];
    if let Some(test) = test {
        let (transpose, trim) = (test.transpose.or(mapping.transpose), test.trim.or(mapping.trim));
        let inherited = Mapping { transpose, trim, pairing: test.pairing.or(mapping.pairing), ..test.clone() };
        let key = test.manual_key().or(manual_key_for(test));
        sets.push(TraceSet::new(fields, &inherited, key, requirement, "the test set", warnings)?);
        ensure!(
            sets[0].sample_count() == sets[1].sample_count(),
            SetsDiffer,
            "The profiling traces have {} samples and the test traces have {}. Use sets of the same length.",
            format_thousands(sets[0].sample_count()),
            format_thousands(sets[1].sample_count())
        );
    }
    Ok(sets)
}
