//! Groups names that differ only in their numbers, such as the files of one capture.

use super::split_words;
use std::collections::{BTreeMap, BTreeSet};

/// Names that match one pattern. A name without other matches forms a series of length 1.
#[derive(Debug, PartialEq)]
pub(crate) struct Series {
    /// The name pattern, with `*` for each number that varies.
    pub label: String,
    /// Indices of the names, sorted by counter value.
    pub members: Vec<usize>,
    /// The counter value of each member.
    pub numbers: Vec<u64>,
}

/// Returns `name` with each run of digits replaced by a NUL character, and the runs.
fn split_digit_runs(name: &str) -> (String, Vec<&str>) {
    let (mut pattern, mut runs, mut rest) = (String::new(), Vec::new(), name);
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit() || character == '\0') {
        pattern += &rest[..start];
        let remainder = rest[start + 1..].trim_start_matches(|character: char| character.is_ascii_digit());
        // A number after an ellipsis is the index of a redacted key, not a counter.
        if !pattern.ends_with('…') {
            pattern.push('\0');
            runs.push(&rest[start..rest.len() - remainder.len()]);
        }
        rest = remainder;
    }
    (pattern + rest, runs)
}

fn parse_number(run: &str) -> u64 {
    run.parse().unwrap_or(u64::MAX)
}

/// Groups `names` into series, ordered by first occurrence.
pub(crate) fn group_into_series(names: &[&str]) -> Vec<Series> {
    let (patterns, runs): (Vec<_>, Vec<_>) = names.iter().map(|name| split_digit_runs(name)).unzip();
    let mut all_series = Vec::new();
    for matching_indices in group_by_key(0..names.len(), |index| patterns[index].as_str()) {
        let pattern = &patterns[matching_indices[0]];
        let count_distinct = |run_index: usize| {
            matching_indices.iter().map(|&index| runs[index][run_index]).collect::<BTreeSet<_>>().len()
        };
        // The counter is the run with the most distinct values. Ties go to the last run in the outermost path
        // component, which follows any timestamp.
        let depth =
            |run_index: usize| pattern.split('\0').take(run_index + 1).map(|text| text.matches('/').count()).sum();
        let run_indices = 0..runs[matching_indices[0]].len();
        let counts = run_indices
            .map(|run_index| (count_distinct(run_index), std::cmp::Reverse::<usize>(depth(run_index)), run_index));
        let Some((count, _, counter_index)) = counts.max().filter(|&(count, ..)| count > 1) else {
            let to_singleton =
                |&index: &usize| Series { label: names[index].into(), members: vec![index], numbers: vec![0] };
            all_series.extend(matching_indices.iter().map(to_singleton));
            continue;
        };
        // If counter values repeat, the other numbers distinguish channels or directories.
        let other_runs = |index: usize| match count == matching_indices.len() {
            true => Vec::new(),
            false => [&runs[index][..counter_index], &runs[index][counter_index + 1..]].concat(),
        };
        for mut members in group_by_key(matching_indices.iter().copied(), other_runs) {
            members.sort_by_key(|&index| parse_number(runs[index][counter_index]));
            let label_runs = runs[members[0]].iter().enumerate().map(|(run_index, &run)| {
                if members.iter().all(|&index| runs[index][run_index] == run) { run } else { "*" }
            });
            let label = pattern.split('\0').zip(label_runs.chain([""])).flat_map(<[&str; 2]>::from).collect();
            let numbers = members.iter().map(|&index| parse_number(runs[index][counter_index])).collect();
            all_series.push(Series { label, members, numbers });
        }
    }
    all_series.sort_by_cached_key(|series| series.members.iter().copied().min());
    all_series
}

fn group_by_key<Key: Ord>(indices: impl Iterator<Item = usize>, key: impl Fn(usize) -> Key) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    indices.for_each(|index| groups.entry(key(index)).or_default().push(index));
    groups.into_values().collect()
}

/// Returns a sort key in which numbers are zero-padded, so that they sort numerically.
pub(crate) fn get_natural_sort_key(name: &str) -> String {
    let padded = |word: &String| format!("{word:0>0$} ", if word.as_bytes()[0].is_ascii_digit() { 20 } else { 0 });
    split_words(name).iter().map(padded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, seq::SliceRandom};

    fn summarize(names: &[&str]) -> Vec<(String, Vec<u64>)> {
        group_into_series(names).into_iter().map(|series| (series.label, series.numbers)).collect()
    }

    #[test]
    fn sorts_numbered_names_by_counter() {
        let mut rng = sca::random::SeededRng::seed_from_u64(7);
        type Formatter = fn(u64) -> String;
        let formatters: [(Formatter, &str); 4] = [
            (|number| format!("Trace ({number}).mat/A"), "Trace (*).mat/A"),
            (|number| format!("run 2/C1--{number:05}.trc"), "run 2/C1--*.trc"),
            (|number| format!("{number}"), "*"),
            (|number| format!("n={number}_m=…{}.h5", number * 7 % 5), "n=*_m=….h5"),
        ];
        for (format_name, label) in formatters.into_iter().cycle().take(40) {
            let numbers: Vec<u64> = (0..200).filter(|_| rng.random_bool(0.8)).collect();
            let mut names: Vec<String> = numbers.iter().map(|&number| format_name(number)).collect();
            names.shuffle(&mut rng);
            let [actual] = &group_into_series(&names.iter().map(String::as_str).collect::<Vec<_>>())[..] else {
                panic!("{label}")
            };
            assert_eq!((actual.label.as_str(), &actual.numbers), (label, &numbers));
            assert!(actual.members.iter().zip(numbers).all(|(&index, number)| names[index] == format_name(number)));
        }
    }

    #[test]
    fn separates_channels_and_ignores_timestamps() {
        let channels = summarize(&["C1_0.trc", "C2_0.trc", "C1_1.trc", "C2_1.trc", "key.npy"]);
        let make_summary = |label: &str, numbers: &[u64]| (label.to_string(), numbers.to_vec());
        assert_eq!(
            channels,
            [make_summary("C1_*.trc", &[0, 1]), make_summary("C2_*.trc", &[0, 1]), make_summary("key.npy", &[0])]
        );
        let segments = summarize(&["10.59.58_0traces.npy", "11.07.03_1traces.npy"]);
        assert_eq!(segments, [make_summary("*.*.*_*traces.npy", &[0, 1])]);
        let shards = summarize(&["0.npz/arr_0.npy", "0.npz/arr_1.npy", "1.npz/arr_0.npy", "1.npz/arr_1.npy"]);
        assert_eq!(shards, [make_summary("*.npz/arr_0.npy", &[0, 1]), make_summary("*.npz/arr_1.npy", &[0, 1])]);
    }
}
