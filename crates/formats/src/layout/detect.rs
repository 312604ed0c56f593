//! Completes a mapping from the array names and shapes. A tie between candidates is returned as an error for the user
//! to resolve, because a wrong choice would make the device appear resistant.

use super::FileWarning;
use super::column::make_column;
use super::joining::Join;
use super::mapping::{find_id, make_ambiguity_error};
use super::names::{Name, Role, Split};
use super::{Fields, Mapping, Requirement};
use crate::array::Array;
use crate::text::format_list;
use sca::{Code, Error, Result, ensure};

struct Candidate<'a> {
    array: &'a Array,
    name: Name,
    role: Option<Role>,
    /// Whether the array's shape and type are valid for `role`.
    fits_role: bool,
    /// Whether the array was joined from single-row files.
    has_one_row_per_file: bool,
}

impl<'a> Candidate<'a> {
    fn new(array: &'a Array, path: &str, join: Option<&Join>) -> Self {
        let name = Name::new(path);
        // A scalar is a setting, such as an input impedance.
        let is_setting = array.shape.iter().all(|&axis| axis == 1) && array.matrix.is_ok();
        let matching = || Role::ALL.into_iter().filter(|&role| !is_setting && name.contains_role(role));
        let fitting_role = matching().find(|&role| make_column(array, role, None).is_ok());
        Self {
            array,
            role: fitting_role.or(matching().next()),
            fits_role: fitting_role.is_some(),
            name,
            has_one_row_per_file: join.is_some_and(Join::has_one_row_per_file),
        }
    }

    fn has_exact_role_name(&self) -> bool {
        self.role.is_some_and(|role| self.name.matches_exactly(role))
    }

    fn is_single_row(&self) -> bool {
        make_column(self.array, Role::Keys, None).is_ok_and(|keys| keys.matrix.row_count == 1)
    }

    /// Whether the array is a matrix whose width rules out keys and data rows.
    fn has_trace_shape(&self) -> bool {
        let fits_role = |role| make_column(self.array, role, None).is_ok();
        matches!(self.role, None | Some(Role::DataRow))
            && fits_role(Role::Traces)
            && !fits_role(Role::Keys)
            && !fits_role(Role::DataRow)
    }
}

/// Assigns fields to sets. Each set has an anchor array: its traces or, if traces are not required, its texts.
struct Detector<'a> {
    candidates: &'a [Candidate<'a>],
    anchor_role: Role,
    anchors: Vec<&'a Candidate<'a>>,
    /// A manual key for the main set also applies to any set without a key.
    has_manual_key: bool,
}

pub(super) fn complete_mapping(
    fields: &Fields,
    main: &mut Mapping,
    requirement: Requirement,
    warnings: &mut Vec<FileWarning>,
) -> Result<()> {
    let mut test = main.test.as_deref().cloned().unwrap_or_default();
    ensure!(test.test.is_none(), BadMapping, "The test set's mapping has a test set of its own. Remove it.");
    let entries: Vec<&str> = fields.contents.listing.entries.iter().map(|entry| entry.id.as_str()).collect();
    ensure!(
        !fields.needs_entry_selection,
        ChooseEntry,
        "The archive holds several trace files: {}. Choose one.",
        format_list(&entries)
    );
    let ids: Vec<&str> = fields.arrays.iter().map(|array| array.id.as_str()).collect();
    expand_ids(main, &entries, &ids)?;
    expand_ids(&mut test, &entries, &ids)?;

    // Ignore the prefix common to all ids, such as a file name test.h5: it does not distinguish the arrays.
    let prefix_length = get_common_directory_length(&ids);
    let candidates: Vec<_> = fields
        .arrays
        .iter()
        .map(|array| Candidate::new(array, &array.id[prefix_length..], fields.joins.get(&array.id)))
        .collect();
    let detector = Detector::new(&candidates, main, requirement);
    let main_anchor = detector.select_main_anchor(main, &test)?;
    let result = detector.assign_fields(main, main_anchor, None, warnings);
    let test_anchor = detector.select_test_anchor(&test, main_anchor)?;
    let result = result.and(
        test_anchor.map_or(Ok(()), |anchor| detector.assign_fields(&mut test, anchor, Some(main_anchor), warnings)),
    );
    main.test = (test != Mapping::default()).then(|| Box::new(test));
    result
}

/// Replaces each user-supplied name in `set` with the full id.
fn expand_ids(set: &mut Mapping, entries: &[&str], ids: &[&str]) -> Result<()> {
    if let Some(entry) = set.entry.as_mut().filter(|entry| !entry.is_empty()) {
        *entry = entries[find_id(entries, entry, "archive's entry")?].into();
    }
    for role in Role::ALL {
        if let Some(requested) = set.get_field(role).0.filter(|requested| !requested.is_empty()) {
            set.assign(role, ids[find_id(ids, requested, role.name())?], None);
        }
    }
    Ok(())
}

fn get_common_directory_length(ids: &[&str]) -> usize {
    let first = ids.first().copied().unwrap_or_default();
    let mut ends = first.rmatch_indices('/').map(|(slash_index, _)| slash_index + 1);
    ends.find(|&end| ids.iter().all(|id| id.starts_with(&first[..end]))).unwrap_or(0)
}

/// Returns the candidate with the highest `score`. A tie is an error, unless the tied candidates are unusable.
fn select_best<'a>(
    candidates: Vec<&'a Candidate<'a>>,
    description: &str,
    score: &dyn Fn(&Candidate) -> [usize; 5],
) -> Result<Option<&'a Candidate<'a>>> {
    let max_score = candidates.iter().map(|candidate| score(candidate)).max();
    let best_candidates: Vec<_> =
        candidates.into_iter().filter(|candidate| Some(score(candidate)) == max_score).collect();
    if best_candidates.len() > 1 && (best_candidates[0].fits_role || best_candidates[0].has_trace_shape()) {
        return Err(make_ambiguity_error(
            description,
            &best_candidates.iter().map(|candidate| candidate.array.id.as_str()).collect::<Vec<_>>(),
        ));
    }
    Ok(best_candidates.first().copied())
}

impl<'a> Detector<'a> {
    fn new(candidates: &'a [Candidate<'a>], main: &Mapping, requirement: Requirement) -> Self {
        let matching = |role| candidates.iter().filter(move |candidate| candidate.role == Some(role));
        let is_present = |&role: &Role| {
            main.get_field(role).0.map_or(matching(role).any(|candidate| candidate.fits_role), |id| !id.is_empty())
        };
        let anchor_role = match requirement {
            Requirement::TracesAndKey | Requirement::TracesWithoutKey => Role::Traces,
            Requirement::KeyWithoutTraces => [Role::Traces, Role::Plaintexts, Role::Ciphertexts, Role::DataRow]
                .into_iter()
                .find(is_present)
                .unwrap_or(Role::Plaintexts),
        };
        let mut anchors: Vec<_> =
            matching(anchor_role).filter(|candidate| candidate.fits_role || candidate.has_exact_role_name()).collect();
        if anchors.is_empty() && anchor_role == Role::Traces {
            anchors.extend(candidates.iter().filter(|candidate| candidate.has_trace_shape()));
        }
        if anchors.is_empty() {
            anchors.extend(matching(anchor_role));
        }
        Self { candidates, anchor_role, anchors, has_manual_key: main.manual_key().is_some() }
    }

    fn find_explicit_anchor(&self, set: &Mapping) -> Option<&'a Candidate<'a>> {
        self.candidates.iter().find(|candidate| Some(candidate.array.id.as_str()) == set.get_field(self.anchor_role).0)
    }

    fn filter_anchors(&self, set: &Mapping, predicate: &dyn Fn(&Candidate) -> bool) -> Vec<&'a Candidate<'a>> {
        let entry = set.entry.as_deref().unwrap_or_default();
        self.anchors.iter().copied().filter(|anchor| anchor.array.id.starts_with(entry) && predicate(anchor)).collect()
    }

    fn make_missing_anchor_error(&self, set_prefix: &str) -> Error {
        // If no array is readable, the read error is more useful than a missing-field error.
        let errors: Vec<_> =
            self.candidates.iter().filter_map(|candidate| candidate.array.matrix.as_ref().err()).collect();
        if let Some(&error) = errors.first().filter(|_| errors.len() == self.candidates.len()) {
            return error.clone();
        }
        let ids: Vec<&str> = self.candidates.iter().map(|candidate| candidate.array.id.as_str()).collect();
        let description = self.anchor_role.name();
        let message = format!(
            "No {set_prefix}{description} were found. Add their file, or say which field holds them: {}.",
            format_list(&ids)
        );
        Error::new(Code::MissingField, message)
    }

    fn select_main_anchor(&self, main: &Mapping, test: &Mapping) -> Result<&'a Candidate<'a>> {
        if let Some(explicit_anchor) = self.find_explicit_anchor(main) {
            return Ok(explicit_anchor);
        }
        let test_anchor_id = test.get_field(self.anchor_role).0;
        let available = self.filter_anchors(main, &|anchor| Some(anchor.array.id.as_str()) != test_anchor_id);
        let score = |anchor: &Candidate| {
            let split = match anchor.name.split {
                Some(Split::Profiling) => 2,
                None => 1,
                Some(Split::Validation | Split::Attack) => 0,
            };
            [split.min(1), anchor.has_exact_role_name().into(), split, 0, 0]
        };
        let selected = if main.get_field(self.anchor_role).0.is_none() {
            select_best(available, self.anchor_role.name(), &score)?
        } else {
            None
        };
        selected.ok_or_else(|| self.make_missing_anchor_error(""))
    }

    fn select_test_anchor(&self, test: &Mapping, main: &Candidate) -> Result<Option<&'a Candidate<'a>>> {
        let explicit_anchor = self.find_explicit_anchor(test);
        if explicit_anchor.is_some() || test.is_disabled() {
            return Ok(explicit_anchor);
        }
        let is_attack = |anchor: &Candidate| anchor.name.split == Some(Split::Attack);
        let may_be_test = |anchor: &Candidate| test.entry.is_some() || is_attack(anchor) && !is_attack(main);
        let available = self.filter_anchors(test, &|anchor| anchor.array.id != main.array.id && may_be_test(anchor));
        let score = |anchor: &Candidate| {
            [
                is_attack(anchor).into(),
                anchor.name.common_prefix_length(&main.name),
                anchor.has_exact_role_name().into(),
                0,
                0,
            ]
        };
        match select_best(available, "test set", &score)? {
            None if *test != Mapping::default() => Err(self.make_missing_anchor_error("test ")),
            selected => Ok(selected),
        }
    }

    /// Whether `candidate` belongs to the set of `anchor`. For the test set, `main` is the main set's anchor.
    fn belongs_to_set(&self, candidate: &Candidate, anchor: &Candidate, main: Option<&Candidate>) -> bool {
        let common_prefix_length = |other: &Candidate| candidate.name.common_prefix_length(&other.name);
        let is_competing = |other: &Candidate| other.has_exact_role_name() || !anchor.has_exact_role_name();
        if self
            .anchors
            .iter()
            .any(|other| is_competing(other) && common_prefix_length(other) > common_prefix_length(anchor))
        {
            return false;
        }
        match (candidate.name.split, main) {
            // A single key is the only field that both sets can use.
            (None, Some(main)) => {
                candidate.is_single_row() || common_prefix_length(anchor) > common_prefix_length(main)
            }
            (None, None) => true,
            (Some(split), Some(_)) => split == anchor.name.split.unwrap_or(Split::Attack),
            (Some(split), None) => split == anchor.name.split.unwrap_or(Split::Profiling),
        }
    }

    fn select_field(
        &self,
        role: Role,
        anchor: &Candidate,
        main: Option<&Candidate>,
    ) -> Result<Option<&'a Candidate<'a>>> {
        let is_eligible =
            |candidate: &&Candidate| candidate.role == Some(role) && self.belongs_to_set(candidate, anchor, main);
        let score = |candidate: &Candidate| {
            let is_same_split = candidate.name.split == anchor.name.split;
            let is_per_trace =
                !candidate.is_single_row() && (anchor.has_one_row_per_file || !candidate.has_one_row_per_file);
            let common_prefix_length = candidate.name.common_prefix_length(&anchor.name);
            [
                candidate.fits_role.into(),
                common_prefix_length,
                is_same_split.into(),
                candidate.has_exact_role_name().into(),
                is_per_trace.into(),
            ]
        };
        select_best(self.candidates.iter().filter(is_eligible).collect(), role.name(), &score)
    }

    /// Assigns the fields that `set` leaves unspecified.
    fn assign_fields(
        &self,
        set: &mut Mapping,
        anchor: &Candidate,
        main: Option<&Candidate>,
        warnings: &mut Vec<FileWarning>,
    ) -> Result<()> {
        set.assign(self.anchor_role, &anchor.array.id, None);
        let mut invalid_fields = Vec::new();
        let mut ambiguity = Ok(());
        let needs_keys = !self.has_manual_key && set.manual_key().is_none();
        for role in [Role::Plaintexts, Role::Ciphertexts, Role::Keys, Role::Masks, Role::Labels] {
            let (None, offset) = set.get_field(role) else { continue };
            let is_required = Role::BLOCKS.contains(&role) && (role != Role::Keys || needs_keys);
            match self.select_field(role, anchor, main) {
                Ok(Some(candidate)) => match make_column(candidate.array, role, offset) {
                    Ok(_) => set.assign(role, &candidate.array.id, None),
                    Err(error) => invalid_fields.extend(is_required.then_some((role, candidate, error))),
                },
                Err(error) if is_required => ambiguity = ambiguity.and(Err(error)),
                _ => {}
            }
        }
        ambiguity?;
        let has_texts = |set: &Mapping| set.plaintexts.is_some() || set.ciphertexts.is_some();
        if !has_texts(set)
            && let Some(data) = self.select_field(Role::DataRow, anchor, main)?
        {
            split_data_row(set, data.array, warnings);
        }
        let has_valid_texts = has_texts(set);
        for (role, candidate, error) in invalid_fields {
            if role != Role::Keys && has_valid_texts {
                let message = format!("The field of {} has an unsupported shape or type. It is left out.", role.name());
                warnings.push(
                    FileWarning::new("field-ignored", message).with_named_message(format!("{error} It is left out.")),
                );
            } else if set.get_field(role).0.is_none() {
                // Assign the invalid field, so that `TraceSet::new` reports its error.
                set.assign(role, &candidate.array.id, None);
            }
        }
        Ok(())
    }
}

fn split_data_row(set: &mut Mapping, data: &Array, warnings: &mut Vec<FileWarning>) {
    let width = make_column(data, Role::DataRow, None).map_or(0, |data| data.columns.end as u32);
    for (role, offset) in Role::BLOCKS.into_iter().zip((0..width).step_by(16)) {
        if set.get_field(role).0.is_none() {
            set.assign(role, &data.id, Some(offset));
        }
    }
    // If the row has both texts, the AES consistency check detects a wrong order, so no warning is needed.
    if width == 16 {
        let describe =
            |field| format!("The 16 bytes of {field} are taken as plaintexts. Map them if they are ciphertexts.");
        warnings.push(
            FileWarning::new("assumed-plaintexts", describe("the data field")).with_named_message(describe(&data.id)),
        );
    }
}
