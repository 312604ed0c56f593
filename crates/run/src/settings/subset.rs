//! Which rows and samples a run uses.

use sca::{Result, Shape, ensure, format_thousands};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use ts_rs::TS;

/// Each range is [start, end). Row indices run through the profiling traces, then the attack traces.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct Subset {
    pub train: Option<[usize; 2]>,
    pub validation: Option<[usize; 2]>,
    pub test: Option<[usize; 2]>,
    pub samples: Option<[usize; 2]>,
}

/// A [`Subset`] whose ranges are all set and in bounds, and whose row ranges are disjoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ResolvedSubset {
    pub train: Range<usize>,
    pub validation: Range<usize>,
    pub test: Range<usize>,
    pub samples: Range<usize>,
}

const SET_NAMES: [&str; 3] = ["train", "validation", "test"];

impl Subset {
    /// Fills in the default ranges for `shape`, and validates all ranges.
    pub fn resolve(&self, shape: &Shape) -> Result<ResolvedSubset> {
        let take_percent = |row_count: usize, percent: u64| (row_count as u64 * percent / 100) as usize;
        let (train_end, validation_end) = match shape.profiling_row_count {
            Some(profiling) => (profiling - take_percent(profiling, 10), profiling),
            None => (take_percent(shape.row_count, 70), take_percent(shape.row_count, 85)),
        };
        let explicit = [self.train, self.validation, self.test];
        let defaults = [0..train_end, train_end..validation_end, validation_end..shape.row_count];
        let mut sets = defaults.clone();
        for ((set, range), name) in sets.iter_mut().zip(explicit).zip(SET_NAMES) {
            *set = match range {
                Some(range) => validate_range(name, range, shape.row_count, "traces")?,
                None => explicit.iter().flatten().fold(set.clone(), subtract_range),
            };
        }
        let is_default_too_small = |set: usize| explicit[set].is_none() && sets[set].len() < 2;
        if explicit.iter().any(Option::is_some) && (0..3).any(is_default_too_small) {
            split_free_rows(&mut sets, explicit, &defaults)?;
        }
        for (set, name) in sets.iter().zip(SET_NAMES) {
            ensure!(
                set.len() >= 2,
                InvalidSubset at format!("subset.{name}"),
                "The {name} set would have fewer than 2 of the {} traces. Give subset.{name} a wider range.",
                format_thousands(shape.row_count)
            );
        }
        for (a, b) in [(0, 1), (0, 2), (1, 2)] {
            ensure!(
                sets[a].end <= sets[b].start || sets[b].end <= sets[a].start,
                OverlappingSets at format!("subset.{}", SET_NAMES[if explicit[a].is_some() { a } else { b }]),
                "The {} set ({:?}) and the {} set ({:?}) overlap. A trace may be in only one: give ranges that are apart.",
                SET_NAMES[a],
                sets[a],
                SET_NAMES[b],
                sets[b]
            );
        }
        let [train, validation, test] = sets;
        let samples = validate_range(
            "samples",
            self.samples.unwrap_or([0, shape.sample_count]),
            shape.sample_count,
            "samples a trace",
        )?;
        Ok(ResolvedSubset { train, validation, test, samples })
    }
}

/// Checks that the range `subset.{name}` is not empty and ends within `length`.
pub fn validate_range(name: &str, [start, end]: [usize; 2], length: usize, unit: &str) -> Result<Range<usize>> {
    ensure!(
        start < end,
        InvalidSubset at format!("subset.{name}"),
        "subset.{name} is [{start}, {end}], which is empty. Its end must follow its start."
    );
    ensure!(
        end <= length,
        OutOfRange at format!("subset.{name}"),
        "subset.{name} ends at {}, past the end: the data has {} {unit}. Choose a range within that.",
        format_thousands(end),
        format_thousands(length)
    );
    Ok(start..end)
}

/// Returns the larger part of `range` that lies outside the excluded range.
fn subtract_range(range: Range<usize>, &[start, end]: &[usize; 2]) -> Range<usize> {
    let (before, after) = (range.start..range.end.min(start), range.start.max(end)..range.end);
    if before.len() >= after.len() { before } else { after }
}

/// Splits the longest range of free rows among the one or two unset sets, in the ratio of their default sizes.
fn split_free_rows(
    sets: &mut [Range<usize>; 3],
    explicit: [Option<[usize; 2]>; 3],
    defaults: &[Range<usize>; 3],
) -> Result<()> {
    let (row_count, explicit_ranges) = (defaults[2].end, || explicit.iter().flatten());
    let free_from = |free_start: usize| {
        free_start
            ..explicit_ranges().filter(|[_, end]| *end > free_start).map(|[start, _]| *start).min().unwrap_or(row_count)
    };
    let free =
        explicit_ranges().map(|[_, end]| *end).chain([0]).map(free_from).max_by_key(Range::len).unwrap_or_default();
    let unset: Vec<usize> = (0..3).filter(|&set| explicit[set].is_none()).collect();
    let names: Vec<&str> = unset.iter().map(|&set| SET_NAMES[set]).collect();
    ensure!(
        free.len() >= 2 * unset.len(),
        InvalidSubset at format!("subset.{}", SET_NAMES[explicit.iter().position(Option::is_some).unwrap_or(0)]),
        "The given ranges leave too few of the {} traces for the {} set. Narrow them, so that each set has 2 or more.",
        format_thousands(row_count),
        names.join(" set and the ")
    );
    if let [earlier, later] = unset[..] {
        let [earlier_length, later_length] = [earlier, later].map(|set| defaults[set].len().max(1) as u64);
        let earlier_count = (free.len() as u64 * earlier_length / (earlier_length + later_length)) as usize;
        let boundary = free.start + earlier_count.clamp(2, free.len() - 2);
        (sets[earlier], sets[later]) = (free.start..boundary, boundary..free.end);
    } else {
        sets[unset[0]] = free;
    }
    Ok(())
}

impl From<&ResolvedSubset> for Subset {
    fn from(rows: &ResolvedSubset) -> Self {
        let to_bounds = |range: &Range<usize>| Some([range.start, range.end]);
        let ResolvedSubset { train, validation, test, samples } = rows;
        Self {
            train: to_bounds(train),
            validation: to_bounds(validation),
            test: to_bounds(test),
            samples: to_bounds(samples),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::RngExt;
    use sca::random::{Stream, create_rng};
    use sca::{Code, SampleType};

    const ASCAD: Shape =
        Shape { row_count: 60_000, sample_count: 700, profiling_row_count: Some(50_000), sample_type: SampleType::I8 };

    fn sets(subset: Subset, shape: Shape) -> Result<[Range<usize>; 3]> {
        subset.resolve(&shape).map(|rows| [rows.train, rows.validation, rows.test])
    }

    #[test]
    fn default_split_uses_groups_or_70_15_15() {
        assert_eq!(sets(Subset::default(), ASCAD), Ok([0..45_000, 45_000..50_000, 50_000..60_000]));
        let ungrouped = Shape { row_count: 1_000, profiling_row_count: None, ..ASCAD };
        assert_eq!(sets(Subset::default(), ungrouped), Ok([0..700, 700..850, 850..1_000]));
    }

    #[test]
    fn default_range_excludes_explicit_range() {
        let subset = Subset { validation: Some([40_000, 50_000]), ..Subset::default() };
        assert_eq!(sets(subset, ASCAD).unwrap()[0], 0..40_000);
    }

    #[test]
    fn displaced_defaults_split_free_rows() {
        let train = |end| Subset { train: Some([0, end]), ..Subset::default() };
        let xmega = Shape { row_count: 1_000, profiling_row_count: Some(850), ..ASCAD };
        assert_eq!(sets(train(800), xmega), Ok([0..800, 800..850, 850..1_000]));
        assert_eq!(sets(train(850), xmega), Ok([0..850, 850..904, 904..1_000]));
        assert_eq!(sets(train(996), xmega), Ok([0..996, 996..998, 998..1_000]));
        assert_eq!(sets(train(997), xmega).unwrap_err().code, Code::InvalidSubset);
        let both = Subset { test: Some([900, 1_000]), ..train(850) };
        assert_eq!(sets(both, xmega), Ok([0..850, 850..900, 900..1_000]));
    }

    #[test]
    fn only_explicit_ranges_cause_overlap_error() {
        let mut rng = create_rng(1, Stream::Shuffle, 0);
        let shape = Shape { row_count: 40, profiling_row_count: Some(30), ..ASCAD };
        let mut range = || rng.random::<bool>().then(|| [0; 2].map(|_| rng.random_range(0..=40)));
        let mut rejected_count = 0;
        for explicit in (0..5_000).map(|_| [range(), range(), range()]) {
            let [train, validation, test] = explicit;
            let resolved = sets(Subset { train, validation, test, samples: None }, shape);
            if resolved.is_err_and(|error| error.code == Code::OverlappingSets) {
                rejected_count += 1;
                assert!(
                    (0..40).any(|row| explicit
                        .iter()
                        .flatten()
                        .filter(|[start, end]| (*start..*end).contains(&row))
                        .count()
                        > 1)
                );
            }
        }
        assert!(rejected_count > 50);
    }

    #[test]
    fn accepted_sets_are_disjoint_and_in_bounds() {
        let mut rng = create_rng(0, Stream::Shuffle, 0);
        let shape = Shape { row_count: 40, profiling_row_count: Some(30), ..ASCAD };
        let mut range = || rng.random::<bool>().then(|| [0; 2].map(|_| rng.random_range(0..45)));
        let subsets = (0..5_000).map(|_| Subset { train: range(), validation: range(), test: range(), samples: None });
        let accepted: Vec<_> = subsets.filter_map(|subset| sets(subset, shape).ok()).collect();
        assert!(accepted.len() > 500);
        for sets in accepted {
            assert!((0..45).all(|row| sets.iter().filter(|set| set.contains(&row)).count() <= usize::from(row < 40)));
        }
    }
}
