//! Pairs numbered trace files with the rows of the other fields. An ambiguous pairing is returned as an error for the
//! user to resolve, because a wrong pairing would make the device appear resistant.

use super::Column;
use super::FileWarning;
use super::joining::{Join, Joins};
use super::mapping::{Mapping, Pairing, make_ambiguity_error};
use crate::array::{Matrix, Segment};
use sca::{Code, Error, Result, ensure, format_thousands};

const PAIRING_HINT: &str = "Add any missing files, or say how files and rows pair up.";

/// Aligns the rows of `fields` with `traces`. The caller checks for remaining row count mismatches.
pub(super) fn pair_rows(
    traces: &mut Column,
    fields: &mut [&mut Column],
    joins: &Joins,
    mapping: &Mapping,
    warnings: &mut Vec<FileWarning>,
) -> Result<()> {
    if mapping.pairing.is_none() {
        let ids = [&traces.id].into_iter().chain(fields.iter().map(|field| &field.id));
        ids.filter_map(|id| joins.get(id)).try_for_each(ensure_no_gap)?;
    }
    let Some(trace_join) = joins.get(&traces.id) else { return Ok(()) };
    if let (min_width, max_width) = trace_join.get_width_range()
        && min_width < max_width
    {
        let (min_width, max_width) = (format_thousands(min_width), format_thousands(max_width));
        let message =
            format!("The traces have {min_width} to {max_width} samples. All are cut to the first {min_width}.");
        warnings.push(FileWarning::new("traces-cut", message));
    }
    let matching_join =
        |field: &Column| joins.get(&field.id).filter(|field_join| field_join.numbers == trace_join.numbers);
    let (mut parallel_fields, other_fields): (Vec<_>, Vec<_>) =
        fields.iter_mut().map(|field| &mut **field).partition(|field| matching_join(field).is_some());
    pair_per_file(traces, &mut parallel_fields, joins, mapping.trim == Some(true), warnings)?;
    for field in other_fields.into_iter().filter(|field| field.matrix.row_count > 1) {
        match (mapping.pairing, joins.get(&field.id)) {
            (Some(Pairing::InOrder), _) => {}
            (Some(pairing), field_join) => {
                pair_by_number(field, trace_join, field_join, u64::from(pairing == Pairing::FromOne))?
            }
            (None, Some(field_join)) if field_join.numbers[0] != trace_join.numbers[0] => {
                let (first_trace_id, first_field_id) = (&trace_join.segments[0].id, &field_join.segments[0].id);
                let message = format!(
                    "The traces start with {first_trace_id} and the other files with {first_field_id}. {PAIRING_HINT}"
                );
                return Err(Error::new(Code::NumberingGaps, message));
            }
            (None, Some(_)) => {}
            (None, None) if are_channel_files(trace_join, field) => {
                let ids: Vec<&str> = trace_join.segments.iter().map(|segment| segment.id.as_str()).collect();
                return Err(make_ambiguity_error("traces", &ids));
            }
            (None, None) => truncate_to_file_count(field, trace_join, warnings),
        }
    }
    Ok(())
}

fn ensure_no_gap(join: &Join) -> Result<()> {
    let Some(previous) = join.numbers.windows(2).position(|pair| pair[1] - pair[0] != 1) else { return Ok(()) };
    let (previous, next) = (&join.segments[previous].id, &join.segments[previous + 1].id);
    Err(Error::new(Code::NumberingGaps, format!("The numbering has gaps: {next} follows {previous}. {PAIRING_HINT}")))
}

/// Whether every file has one trace per row of `field`, as files of separate channels do.
fn are_channel_files(trace_join: &Join, field: &Column) -> bool {
    trace_join.segments.iter().all(|segment| segment.matrix.row_count == field.matrix.row_count)
}

/// Truncates `field` to the file count if it has at least twice as many rows: users often copy the first files of a
/// long capture with all its plaintexts. A smaller excess suggests missing files and remains an error.
fn truncate_to_file_count(field: &mut Column, trace_join: &Join, warnings: &mut Vec<FileWarning>) {
    let file_count = trace_join.segments.len();
    if trace_join.has_one_row_per_file() && trace_join.numbers[0] <= 1 && field.matrix.row_count >= 2 * file_count {
        let (row_count, first_id) = (format_thousands(field.matrix.row_count), &trace_join.segments[0].id);
        let outcome = format!("has {row_count} rows: the first {} are used", format_thousands(file_count));
        let warning = FileWarning::new("rows-trimmed", format!("One field {outcome}, one for each trace file."));
        warnings.push(warning.with_named_message(format!("{} {outcome}, from {first_id} on.", field.id)));
        field.matrix.row_count = file_count;
    }
}

fn pair_by_number(field: &mut Column, trace_join: &Join, field_join: Option<&Join>, first_number: u64) -> Result<()> {
    ensure!(
        trace_join.has_one_row_per_file() && field_join.is_none_or(Join::has_one_row_per_file),
        BadMapping,
        "Files that hold several traces cannot be paired with rows by their numbers. Pair them in order."
    );
    let find_row = |(number, segment): (&u64, &Segment)| {
        let row = match field_join {
            Some(field_join) => field_join.numbers.binary_search(number).ok(),
            None => number
                .checked_sub(first_number)
                .filter(|&row| row < field.matrix.row_count as u64)
                .map(|row| row as usize),
        };
        row.ok_or_else(|| {
            Error::new(Code::NumberingGaps, format!("{} has no row for {}. {PAIRING_HINT}", field.id, segment.id))
        })
    };
    let rows: Vec<usize> = trace_join.numbers.iter().zip(&trace_join.segments).map(find_row).collect::<Result<_>>()?;
    field.select_rows(&rows)
}

/// Matches row counts per file. Equal totals are not sufficient, because rows belong to the traces of the same file.
fn pair_per_file(
    traces: &mut Column,
    parallel_fields: &mut [&mut Column],
    joins: &Joins,
    trim: bool,
    warnings: &mut Vec<FileWarning>,
) -> Result<()> {
    // A file may contain one key for all its traces.
    let (per_file_keys, per_trace_fields): (Vec<_>, Vec<_>) = parallel_fields
        .iter_mut()
        .map(|field| &mut **field)
        .partition(|field| field.is_keys && joins[&field.id].has_one_row_per_file());
    let mut columns: Vec<&mut Column> = [traces].into_iter().chain(per_trace_fields).collect();
    let segment_lists: Vec<&[Segment]> = columns.iter().map(|column| &joins[&column.id].segments[..]).collect();
    let find_shortest = |file_index: usize| {
        segment_lists.iter().map(|segments| &segments[file_index]).min_by_key(|segment| segment.matrix.row_count)
    };
    let shortest_segments: Vec<&Segment> = (0..segment_lists[0].len()).filter_map(find_shortest).collect();
    let appears_transposed =
        segment_lists.get(1).is_some_and(|texts| texts[0].matrix.row_count == segment_lists[0][0].matrix.column_count);

    for (column, segments) in columns.iter_mut().zip(&segment_lists) {
        let mut longer_segments = segments
            .iter()
            .zip(&shortest_segments)
            .filter(|(segment, shortest)| segment.matrix.row_count > shortest.matrix.row_count)
            .peekable();
        let Some(&(first_segment, shortest)) = longer_segments.peek() else { continue };
        for (segment, shortest) in longer_segments {
            column.for_segment(segment).ensure_trimmable(
                &shortest.id,
                shortest.matrix.row_count,
                trim,
                appears_transposed,
            )?;
        }
        warnings.push(column.for_segment(first_segment).make_trim_warning(&shortest.id, shortest.matrix.row_count));
        let truncate = |(segment, shortest): (&Segment, &&Segment)| Segment {
            matrix: Matrix { row_count: shortest.matrix.row_count, ..segment.matrix.clone() },
            ..segment.clone()
        };
        column.matrix = Matrix::stack(segments.iter().zip(&shortest_segments).map(truncate).collect());
    }
    let file_indices = shortest_segments
        .iter()
        .enumerate()
        .flat_map(|(file_index, segment)| std::iter::repeat_n(file_index, segment.matrix.row_count));
    per_file_keys.into_iter().try_for_each(|keys| keys.select_rows(&file_indices.clone().collect::<Vec<_>>()))
}
