//! Finds rows with the same plaintext and key. A duplicate adds no information about the key: in a test set it inflates
//! the evidence and lowers the trace count, and if it is also in the training set it is not held out.

use super::view::create_removal_warning;
use ndarray::{Array2, Axis};
use rustc_hash::FxHashMap;
use sca::{Block, Key, Metadata, Points, Result, Target, Traces, Warning, format_thousands};

const SET_NAMES: [&str; 3] = ["training", "validation", "test"];
/// The number of samples compared to distinguish a copy from a new measurement: their signs are hashed, and their
/// distance confirms a match.
const SKETCH_SAMPLES: usize = 32;
/// A fraction of the RMS distance of a trace from the mean trace.
const MAX_COPY_DISTANCE: f32 = 0.1;

/// The code of the warning that one text fills a large part of the capture.
pub const FIXED_VERSUS_RANDOM: &str = "fixed-versus-random";
/// The minimum fraction of the rows in a fixed group. Captures with several fixed groups have less than half in each.
const MIN_FIXED_FRACTION: f32 = 0.2;

/// A set index, and a row index in that set.
type RowIndex = (usize, usize);

/// One set's metadata, and its traces if available.
pub type SetRows<'a> = (&'a Metadata, Option<&'a Traces>);

/// The duplicates in the training, validation and test sets.
#[derive(Default)]
pub struct Duplicates {
    /// Whether each row is a duplicate.
    pub flags: [Vec<bool>; 3],
    pub warnings: [Vec<Warning>; 3],
}

/// Flags the rows that duplicate an earlier row of the same or an earlier set.
pub fn find_duplicates(sets: [SetRows; 3], target: &Target) -> Result<Duplicates> {
    let texts = sets.iter().map(|(metadata, _)| target.texts(metadata)).collect::<Result<Vec<_>>>()?;
    // If only one byte varies, equal texts are unavoidable, so duplicates are identified by their samples.
    let is_byte_varying = |byte: &usize| {
        let mut values = texts.iter().copied().flatten().map(|text| text[*byte]);
        values.next().is_some_and(|first| values.any(|value| value != first))
    };
    let is_single_byte_varying = (0..16).filter(is_byte_varying).count() <= 1;
    let centre = sets[0].1.filter(|traces| is_single_byte_varying && traces.row_count() > 0).map(Traces::estimate_mean);

    let sketches =
        sets.map(|(_, traces)| traces.zip(centre.as_ref()).map(|(traces, centre)| compute_sketch(traces, centre)));
    let mean_squared_distance =
        sketches[0].as_ref().and_then(|train| train.powi(2).sum_axis(Axis(1)).mean()).unwrap_or(0.0);
    let is_copy = |(set, row): RowIndex, (first_set, first): RowIndex| match (&sketches[set], &sketches[first_set]) {
        (Some(row_sketch), Some(other)) => {
            (&row_sketch.row(row) - &other.row(first)).powi(2).sum()
                <= MAX_COPY_DISTANCE.powi(2) * mean_squared_distance
        }
        _ => !is_single_byte_varying,
    };

    let mut first_occurrences: FxHashMap<(&Block, Option<&Key>, u32), (RowIndex, usize)> = FxHashMap::default();
    first_occurrences.reserve(texts.iter().map(|texts| texts.len()).sum());
    let Duplicates { mut flags, mut warnings } = Duplicates::default();
    for (set, ((metadata, _), texts)) in sets.into_iter().zip(texts).enumerate() {
        // Repeated measurements help training, so they are kept up to the average class size.
        let max_occurrences = if set == 0 { (texts.len() / 256).max(1) } else { 1 };
        let mut duplicate_counts = [0; 3];
        for (row, text) in texts.iter().enumerate() {
            let sign_bits =
                sketches[set].iter().flat_map(|sketch| sketch.row(row)).map(|&deviation| u32::from(deviation > 0.0));
            let dedup_key =
                (text, metadata.keys.as_ref().map(|keys| &keys[row]), sign_bits.fold(0, |bits, sign| bits << 1 | sign));
            let (first, occurrences) = first_occurrences.entry(dedup_key).or_insert(((set, row), 0));
            let is_duplicate = *first == (set, row) || is_copy((set, row), *first);
            *occurrences += usize::from(is_duplicate);
            flags[set].push(is_duplicate && *occurrences > max_occurrences);
            duplicate_counts[first.0] += usize::from(flags[set][row]);
        }
        warnings[set].extend(duplicate_counts.into_iter().zip(SET_NAMES).filter_map(
            |(duplicate_count, source_set_name)| {
                let reason = format!(
                    "of the {} set for repeating the {} and key of {source_set_name} traces",
                    SET_NAMES[set],
                    target.value.text_name()
                );
                create_removal_warning("repeated-traces", duplicate_count, &reason)
            },
        ));
    }
    let row_count: usize = flags.iter().map(Vec::len).sum();
    let fixed_count = first_occurrences.values().map(|(_, occurrences)| *occurrences).max().unwrap_or(0);
    let is_mostly_distinct = 2 * first_occurrences.len() > row_count - fixed_count;
    if !is_single_byte_varying
        && is_mostly_distinct
        && fixed_count > 1
        && fixed_count as f32 >= MIN_FIXED_FRACTION * row_count as f32
    {
        let message = format!(
            "{} of {} traces have the same {}, as in a fixed-versus-random test. The two groups are not compared.",
            format_thousands(fixed_count),
            format_thousands(row_count),
            target.value.text_name()
        );
        warnings[2].push(Warning::new(FIXED_VERSUS_RANDOM, message));
    }
    Ok(Duplicates { flags, warnings })
}

/// Returns each trace's deviation from `centre` at evenly spaced samples.
fn compute_sketch(traces: &Traces, centre: &[f32]) -> Array2<f32> {
    let points: Vec<usize> = (0..traces.width).step_by(traces.width.div_ceil(SKETCH_SAMPLES)).collect();
    let centre: Vec<f32> = points.iter().map(|&point| centre[point]).collect();
    traces.read_centred(0..traces.row_count(), &Points::Indices(points), &centre)
}
