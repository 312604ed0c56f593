//! The screened, disjoint and labelled training, validation and test sets.

use super::view::{DefectCounts, create_removal_warning};
use super::{Capture, View, alignment, checks, duplicates};
use crate::{Monitor, ResolvedSubset, Settings, Subset};
use sca::alignment::{Alignment, correct_gain_and_offset};
use sca::random::Stream;
use sca::{Code, Error, LabelledHypotheses, Metadata, Result, Shape, Target, Traces, Warning};
use std::ops::Range;
use std::rc::Rc;

/// Fewer rows would leave a set with fewer than 2.
const MIN_ROWS_TO_SPLIT: usize = 20;

/// Traces with their metadata and labels.
#[derive(Clone)]
pub struct Set {
    /// Each row's index in the capture.
    pub rows: Vec<usize>,
    pub traces: Rc<Traces>,
    pub metadata: Metadata,
    pub ground_truth: LabelledHypotheses,
}

/// The training, validation and test sets of a run.
#[derive(Clone)]
pub struct Sets {
    pub train: Set,
    pub validation: Set,
    pub test: Set,
    /// The rows and the window that were read.
    pub subset: Subset,
    /// The applied alignment, in the capture's sample indices.
    pub alignment: Option<Alignment>,
    pub same_key: bool,
    pub warnings: Vec<Warning>,
}

impl Sets {
    /// Loads the sets, calling `on_progress` with the fraction loaded. If a set contains only duplicates and
    /// `allow_resplit` is set, as it is for a default split, the usable rows are split again.
    pub fn load(
        capture: &Capture,
        settings: &Settings,
        allow_resplit: bool,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Self> {
        let ResolvedSubset { train, validation, test, samples } = settings.subset.resolve(&capture.origin.shape)?;
        let (total_rows, mut rows_read) = (train.len() + validation.len() + test.len(), 0);
        let (alignment, mut shifts) = (alignment::find_alignment(capture, settings)?, Vec::new());
        let mut read_set = |rows: Range<usize>| {
            let previous_rows = rows_read;
            rows_read += rows.len();
            let on_rows = &mut |rows| on_progress((previous_rows + rows) as f32 / total_rows as f32);
            let (view, set_shifts) =
                alignment::read_aligned(capture, rows, samples.clone(), &settings.target, alignment.as_ref(), on_rows)?;
            shifts.extend(set_shifts);
            Ok::<_, Error>(view)
        };
        let mut views = [read_set(train)?, read_set(validation)?, read_set(test)?];

        let mut warnings = capture.source.warnings();
        warnings.extend(alignment::create_warning(&shifts));
        warnings.extend(views.iter().fold(DefectCounts::default(), |sum, view| sum.merge(view.defects)).warnings());
        let duplicates::Duplicates { flags, warnings: duplicate_warnings } = duplicates::find_duplicates(
            views.each_ref().map(|view| (&view.metadata, Some(&view.traces))),
            &settings.target,
        )?;
        warnings.extend(duplicate_warnings.concat());
        let duplicate_counts = [0, 1, 2].map(|set| views[set].remove_rows(&flags[set]));
        if let Some(set) = views.iter().position(|view| view.rows.len() < 2) {
            let usable_rows: Vec<usize> = views.iter().flat_map(|view| view.rows.clone()).collect();
            if !allow_resplit || duplicate_counts[set] == 0 || usable_rows.len() < MIN_ROWS_TO_SPLIT {
                return Err(create_too_few_rows_error(
                    set,
                    duplicate_counts[set],
                    views[set].defects,
                    &settings.target,
                ));
            }
            drop(views);
            let shape = Shape { row_count: usable_rows.len(), profiling_row_count: None, ..capture.origin.shape };
            let ResolvedSubset { train, validation, test, .. } = Subset::default().resolve(&shape)?;
            let end = usable_rows[usable_rows.len() - 1] + 1;
            let [train, validation, test] = [train, validation, test]
                .map(|set| Some([usable_rows[set.start], usable_rows.get(set.end).map_or(end, |&row| row)]));
            let subset = Subset { train, validation, test, ..settings.subset };
            let mut sets = Self::load(capture, &Settings { subset, ..*settings }, false, on_progress)?;
            let reason = "at the end for repeating earlier ones, and split the others anew";
            sets.warnings.extend(create_removal_warning(
                "repeated-traces",
                capture.origin.shape.row_count - end,
                reason,
            ));
            // The new split omits a fixed group at the end of the capture.
            let is_fixed_group = |warning: &Warning| warning.code == duplicates::FIXED_VERSUS_RANDOM;
            sets.warnings.retain(|warning| !is_fixed_group(warning));
            sets.warnings.extend(warnings.into_iter().filter(is_fixed_group));
            return Ok(sets);
        }
        let [train, validation, mut test] = views;
        if settings.is_alignment_enabled() {
            warnings.extend(correct_gain_and_offset(&train.traces, &mut test.traces));
        }
        warnings.extend(checks::collect_warnings(&train, &test, &settings.target));
        let same_key = checks::has_same_key(&train.metadata, &test.metadata, &settings.target)?;

        let set = |index: usize, View { rows, traces, metadata, .. }: View| {
            let mut ground_truth = settings.target.build_labelled(&metadata)?;
            if settings.shuffle_labels {
                ground_truth = ground_truth.shuffled(&mut settings.create_attack_rng(Stream::ShuffledLabels, index));
            }
            Ok(Set { rows, traces: Rc::new(traces), metadata, ground_truth })
        };
        Ok(Self {
            train: set(0, train)?,
            validation: set(1, validation)?,
            test: set(2, test)?,
            subset: settings.subset,
            alignment,
            same_key,
            warnings,
        })
    }

    /// Wraps sets that are already loaded.
    pub fn new(train: Set, validation: Set, test: Set) -> Self {
        let (subset, alignment, same_key, warnings) = Default::default();
        Self { train, validation, test, subset, alignment, same_key, warnings }
    }

    /// Returns the set that the stopping rule monitors.
    pub fn monitored_set(&self, monitor: Monitor) -> &Set {
        match monitor {
            Monitor::Validation => &self.validation,
            Monitor::Test => &self.test,
        }
    }
}

fn create_too_few_rows_error(set: usize, duplicate_count: usize, defects: DefectCounts, target: &Target) -> Error {
    let name = ["train", "validation", "test"][set];
    let duplicate_cause =
        format!("repeat an earlier trace's {0} and key. Record traces with more {0}s", target.value.text_name());
    let causes = [
        (duplicate_count, &*duplicate_cause),
        (defects.blank_rows, "are all zero. Choose other rows or samples"),
        (defects.corrupt_rows, "hold NaN, infinite or overrange samples. Choose other rows or samples"),
    ];
    let cause = causes.into_iter().max_by_key(|(row_count, _)| *row_count).map_or("", |(_, cause)| cause);
    Error::new(Code::InvalidSubset, format!("Fewer than 2 traces of the {name} set are usable: the others {cause}."))
        .with_setting(format!("subset.{name}"))
}
