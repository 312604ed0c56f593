//! Groups a table's columns into named fields.

use super::cell::{CellKind, parse_decimal};
use super::lines::LineReader;
use super::schema::{ColumnKind, MIN_RUN_LENGTH, Schema};
use super::split::strip_comment_prefix;
use super::values::BLOCK_LENGTHS;

/// If a header has more distinct name stems than this, its columns are treated as samples.
const MAX_DISTINCT_NAMES: usize = 64;
const SAMPLES_FIELD_NAME: &str = "samples";

pub(super) struct Field {
    pub name: String,
    /// Column indices in value order. A list field has exactly one.
    pub columns: Vec<usize>,
    pub is_list: bool,
}

/// Returns the data fields, excluding text, time and index columns.
pub(super) fn detect_fields(schema: &mut Schema, lines: &LineReader) -> Vec<Field> {
    let names = parse_header(schema, lines);
    let name = |column: usize| match names.get(column).filter(|name| !name.is_empty()) {
        Some(name) => String::from_utf8_lossy(name).into_owned(),
        None => format!("column {}", column + 1),
    };
    let single_column_field = |column: usize, is_list| Field { name: name(column), columns: vec![column], is_list };
    let mut fields: Vec<Field> =
        filter_columns(schema, ColumnKind::List).map(|column| single_column_field(column, true)).collect();
    let runs = find_named_runs(schema, &names).unwrap_or_else(|| vec![build_unnamed_run(schema, lines, &names)]);
    let max_width = runs.iter().map(|run| run.columns.len()).max().unwrap_or(0);
    let axis_columns = find_axis_columns(schema, lines, &names);
    for mut run in runs.into_iter().filter(|run| !run.columns.is_empty()) {
        let width = run.columns.len();
        if width < MIN_RUN_LENGTH && !names.is_empty() {
            let data_columns = run.columns.into_iter().filter(|column| !axis_columns.contains(column));
            fields.extend(data_columns.map(|column| single_column_field(column, false)));
            continue;
        }
        let may_be_bytes = (BLOCK_LENGTHS.contains(&width) || matches!(width, 18 | 48)) && run.name != "s";
        if run.name.is_empty() || width == max_width && width > 1 && !may_be_bytes {
            run.name = SAMPLES_FIELD_NAME.into();
        }
        fields.push(run);
    }
    fields
}

fn filter_columns(schema: &Schema, kind: ColumnKind) -> impl DoubleEndedIterator<Item = usize> {
    (0..schema.columns.len()).filter(move |&column| schema.columns[column] == kind)
}

/// Returns the time and index columns of a table with a header. A slow signal can also increase linearly, so that test
/// applies only to the first numeric column.
fn find_axis_columns(schema: &mut Schema, lines: &LineReader, names: &[Vec<u8>]) -> Vec<usize> {
    if names.is_empty() || schema.columns.iter().filter(|&&column| column != ColumnKind::Other).count() == 1 {
        return Vec::new();
    }
    let is_time = |&column: &usize| names[column].to_ascii_lowercase().starts_with(b"time");
    let first = filter_columns(schema, ColumnKind::Number).find(|&column| !names[column].is_empty());
    let mut axis_columns: Vec<usize> =
        filter_columns(schema, ColumnKind::Number).filter(is_time).take(MAX_DISTINCT_NAMES).collect();
    if axis_columns.is_empty() {
        axis_columns.extend(first.filter(|&column| schema.is_linearly_increasing(lines, column)));
    }
    axis_columns.extend(names[0].is_empty().then_some(0));
    axis_columns
}

/// Returns one name per column, or an empty vector if there is no header. The header may be followed by a row of units
/// or preceded by a row of group names.
fn parse_header(schema: &mut Schema, lines: &LineReader) -> Vec<Vec<u8>> {
    let row_length = schema.splitter.split(lines.get_text(&schema.rows[0])).len();
    let (mut best_names, mut best_count) = (Vec::new(), 0);
    for line in schema.preamble.iter().rev().take(2) {
        let comment = strip_comment_prefix(lines.get_text(line));
        let cells = schema.splitter.split(comment.unwrap_or(lines.get_text(line)));
        let mut names: Vec<Vec<u8>> = cells.iter().map(Vec::from).collect();
        // R writes no header cell for its row-name column.
        if names.len() + 1 == schema.columns.len() && names.len() >= MIN_RUN_LENGTH {
            names.insert(0, Vec::new());
        }
        let is_name = |&column: &usize| {
            let name = &names[column];
            name.first().is_some_and(|first| !b"([".contains(first)) && (column == 0 || *name != names[column - 1])
        };
        let has_matching_length =
            names.len() >= schema.columns.len() && (comment.is_none() || names.len() == row_length);
        let count = if has_matching_length { (0..schema.columns.len()).filter(is_name).count() } else { 0 };
        if count > best_count && 2 * count >= schema.columns.len() {
            (best_names, best_count) = (names, count);
        }
    }
    best_names
}

/// Groups columns whose names differ only in a number, such as pt0 to pt15, sorted by that number.
fn find_named_runs(schema: &Schema, names: &[Vec<u8>]) -> Option<Vec<Field>> {
    let mut runs: Vec<Field> = Vec::new();
    // A column that is non-numeric in its first rows stays in its run, so that parsing reports the error.
    for (column, name) in names.iter().enumerate() {
        let kind = schema.columns.get(column).copied().unwrap_or(ColumnKind::Other);
        let stem = if name.is_empty() { format!("column {}", column + 1) } else { get_stem(name) };
        let is_numbered = name.iter().any(u8::is_ascii_digit);
        match runs.iter_mut().find(|run| run.name == stem) {
            Some(run) if kind == ColumnKind::Number => run.columns.push(column),
            Some(run) if kind == ColumnKind::Other && is_numbered && run.columns.len() > 1 => run.columns.push(column),
            None if kind == ColumnKind::Number => {
                runs.push(Field { name: stem, columns: vec![column], is_list: false })
            }
            _ => {}
        }
        if runs.len() > MAX_DISTINCT_NAMES {
            return None;
        }
    }
    for run in &mut runs {
        if run.columns.iter().all(|&column| parse_name_index(&names[column]).is_some()) {
            run.columns.sort_by_key(|&column| parse_name_index(&names[column]));
        }
    }
    (!names.is_empty()).then_some(runs)
}

/// Returns `name` without its numbers. The result is empty for a numeric name such as 1e-9.
fn get_stem(name: &[u8]) -> String {
    let letters = if parse_decimal(name).is_some() { &[][..] } else { name };
    let words = String::from_utf8_lossy(letters).to_ascii_lowercase();
    words
        .split(|character: char| !character.is_alphabetic())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// Returns the integer in `name` if it contains exactly one.
fn parse_name_index(name: &[u8]) -> Option<u32> {
    let mut numbers = name.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let (digits, None) = (numbers.next()?, numbers.next()) else { return None };
    str::from_utf8(digits).ok()?.parse().ok().filter(|_| !name.contains(&b'-'))
}

/// Returns all numeric columns as one field. Text columns between them are included, so that parsing reports them.
fn build_unnamed_run(schema: &mut Schema, lines: &LineReader, names: &[Vec<u8>]) -> Field {
    let first = filter_columns(schema, ColumnKind::Number).next().unwrap_or(1);
    let last = filter_columns(schema, ColumnKind::Number).next_back().unwrap_or(0);
    let row = schema.splitter.split(lines.get_text(&schema.rows[schema.rows.len() / 2]));
    let is_value = |&column: &usize| match schema.columns[column] {
        ColumnKind::Other => CellKind::classify(row.get(column)) != CellKind::Empty || schema.rows.len() == 1,
        kind => kind == ColumnKind::Number,
    };
    let mut columns: Vec<usize> = (first..=last).filter(is_value).collect();
    // The first byte of a block can be a counter, so it is not dropped as an index column.
    let keeps_all_columns = schema.columns.len() == 1 || BLOCK_LENGTHS.contains(&columns.len()) || columns.len() == 48;
    let is_only_field = columns.len() == 1 && !schema.columns.contains(&ColumnKind::List);
    let is_index = |schema: &mut Schema| {
        names.get(first).is_some_and(Vec::is_empty) || schema.is_linearly_increasing(lines, first)
    };
    if !columns.is_empty() && !keeps_all_columns && !is_only_field && is_index(schema) {
        columns.remove(0);
    }
    let name = if columns.len() == 1 { format!("column {}", columns[0] + 1) } else { String::new() };
    Field { name, columns, is_list: false }
}
