//! Infers from the first lines of a file whether it is a table, its delimiter, and its first data row.

use super::cell::{CellKind, is_hex_group, is_packed_hex, parse_decimal};
use super::lines::{Line, LineReader};
use super::split::{Cells, NO_DELIMITER, SPACES, Splitter, is_blank, strip_comment_prefix};
use super::values::BLOCK_LENGTHS;
use sca::Result;

/// Oscilloscopes write a few dozen lines of settings before the data rows.
const MAX_PROBE_LINES: usize = 200;
/// Beyond this offset, only `VOTING_LINE_COUNT` more lines are probed.
const MAX_PROBE_BYTES: u64 = 128 << 10;
/// The line format is chosen by a majority vote of this many lines at the end of the probe.
const VOTING_LINE_COUNT: usize = 5;
/// Fewer numeric columns than this are treated as oscilloscope channels, one field each.
pub(super) const MIN_RUN_LENGTH: usize = 9;
/// In order of preference: a comma can also be a decimal separator, and spaces can also be padding.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', SPACES];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnKind {
    Number,
    List,
    /// Text, dates or empty cells.
    Other,
}

pub(super) struct Schema {
    pub splitter: Splitter,
    /// The kind of each column, up to the last one that contains values.
    pub columns: Vec<ColumnKind>,
    /// The lines before the first data row: titles, comments and headers.
    pub preamble: Vec<Line>,
    /// The probed data rows. Never empty.
    pub rows: Vec<Line>,
}

impl Schema {
    /// Returns `None` if the text is not a table.
    pub fn read(lines: &mut LineReader) -> Result<Option<Self>> {
        let mut preamble = read_probe_lines(lines)?;
        let uncommented: Vec<Line> =
            preamble.iter().filter(|line| strip_comment_prefix(lines.get_text(line)).is_none()).cloned().collect();
        let voting_lines = &uncommented[uncommented.len().saturating_sub(VOTING_LINE_COUNT)..];
        let votes: Vec<_> = voting_lines.iter().filter_map(|line| detect_line_format(lines.get_text(line))).collect();
        let Some((delimiter, columns)) =
            votes.iter().max_by_key(|&vote| votes.iter().filter(|&other| other == vote).count())
        else {
            return Ok(None);
        };
        let mut schema = Self {
            splitter: Splitter::new(*delimiter),
            columns: columns.clone(),
            preamble: Vec::new(),
            rows: Vec::new(),
        };
        let is_hex = |line| {
            schema.splitter.split(lines.get_text(line)).iter().any(|cell| CellKind::classify(cell) == CellKind::Hex)
        };
        // In a decimal table, a cell such as C1 is a channel name, not hex.
        let allows_hex =
            columns.len() >= 16 || voting_lines.iter().skip(usize::from(voting_lines.len() > 1)).any(is_hex);
        let is_first_row = |index: usize| {
            let (text, next) =
                (lines.get_text(&uncommented[index]), uncommented.get(index + 1).map(|line| lines.get_text(line)));
            let cells = schema.splitter.split(text);
            is_row(&cells, columns, allows_hex) && !next.is_some_and(|next| next != text && is_numeric_header(&cells))
        };
        let Some(mut start) = (0..uncommented.len()).position(is_first_row) else { return Ok(None) };
        if start > 0 && has_invalid_first_cell(&schema.splitter.split(lines.get_text(&uncommented[start - 1])), columns)
        {
            start -= 1;
        }
        let total_length = |subset: &[Line]| subset.iter().map(|line| lines.get_text(line).len()).sum::<usize>();
        let rows = &uncommented[start..];
        // Reject notes and settings files, which contain only occasional numeric lines.
        if 2 * votes.len() <= rows.len().min(VOTING_LINE_COUNT)
            || 4 * total_length(rows) < total_length(&uncommented) && rows.len() < 32
        {
            return Ok(None);
        }
        preamble.retain(|line| line.number < rows[0].number);
        (schema.preamble, schema.rows) = (preamble, rows.to_vec());
        Ok((rows.len() > 1 || *columns != [ColumnKind::Number]).then_some(schema))
    }

    /// Whether `column` increases linearly, as a time or an index does. Tolerates rounding errors of up to two steps.
    pub fn is_linearly_increasing(&mut self, lines: &LineReader, column: usize) -> bool {
        let value =
            |line| parse_decimal(self.splitter.split(lines.get_text(line)).get(column)).map(|number| number.value);
        let values: Vec<f64> = self.rows.iter().map_while(value).collect();
        let [first, _, .., last] = values[..] else { return false };
        let step = (last - first) / (values.len() - 1) as f64;
        let tolerance = step * if values.len() < 16 { 0.01 } else { 2.0 };
        let is_within_tolerance = |(row, value): (usize, &f64)| (value - first - step * row as f64).abs() <= tolerance;
        // A few integer samples can be equally spaced by chance.
        let is_significant = values.len() >= 16 || step == 1.0 || step.fract() != 0.0;
        step > 0.0 && is_significant && values.is_sorted() && values.iter().enumerate().all(is_within_tolerance)
    }

    /// Resolves whether lines such as 12,5 contain two integers or one number with a decimal comma, and updates the
    /// schema in the second case. Returns false if the file is ambiguous.
    pub fn resolve_comma_ambiguity(&mut self, lines: &LineReader) -> bool {
        if self.splitter.delimiter != b','
            || self.columns != [ColumnKind::Number; 2]
            || self.is_linearly_increasing(lines, 0)
        {
            return true;
        }
        let texts = || self.rows.iter().map(|line| lines.get_text(line).trim_ascii());
        let header_length = self.preamble.last().map(|line| self.splitter.split(lines.get_text(line)).len());
        if header_length == Some(2) || texts().any(|text| parse_decimal(text).is_none()) {
            return true;
        }
        let integer_digit_counts = || texts().map(|text| text.iter().take_while(|&&byte| byte != b',').count());
        let has_zero_after_comma = |text: &[u8]| text.windows(3).any(|window| matches!(window, [b',', b'0', _]));
        let is_decimal_comma = header_length.is_some()
            || texts().any(|text| has_zero_after_comma(text) || text.starts_with(b"-0,") || !text.contains(&b','))
            || texts().all(|text| text.ends_with(b",0"))
            || integer_digit_counts().all(|digits| digits == 1);
        if is_decimal_comma {
            (self.splitter, self.columns) = (Splitter::new(NO_DELIMITER), vec![ColumnKind::Number]);
        }
        is_decimal_comma
    }
}

fn read_probe_lines(lines: &mut LineReader) -> Result<Vec<Line>> {
    let (mut probe_lines, mut remaining_lines) = (Vec::new(), VOTING_LINE_COUNT);
    while probe_lines.len() < MAX_PROBE_LINES
        && remaining_lines > 0
        && let Some(line) = lines.next()?
    {
        remaining_lines -= usize::from(lines.position() > MAX_PROBE_BYTES);
        probe_lines.extend((!is_blank(lines.get_text(&line))).then_some(line));
    }
    Ok(probe_lines)
}

/// Returns the delimiter that leaves the fewest bytes of `line` unparsed, and the resulting column kinds. Returns
/// `None` for a line of text.
fn detect_line_format(line: &[u8]) -> Option<(u8, Vec<ColumnKind>)> {
    let try_delimiter = |delimiter: u8| {
        let mut splitter = Splitter::new(delimiter);
        let cells = splitter.split(line);
        let kinds: Vec<CellKind> = cells.iter().map(CellKind::classify).collect();
        let count = |counted_kinds: &[CellKind]| kinds.iter().filter(|kind| counted_kinds.contains(kind)).count();
        let has_values =
            count(&[CellKind::List]) > 0 || count(&[CellKind::Decimal, CellKind::Hex]) > count(&[CellKind::Word]);
        let unparsed_length =
            cells.iter().zip(&kinds).filter(|(_, kind)| !kind.is_value() || **kind == CellKind::InvalidNumber);
        let unparsed_length: usize = unparsed_length.map(|(cell, _)| cell.len()).sum();
        (has_values && (kinds.len() > 1 || delimiter == NO_DELIMITER)).then_some((unparsed_length, delimiter, kinds))
    };
    let candidates = DELIMITERS.into_iter().filter(|delimiter| line.contains(delimiter)).filter_map(try_delimiter);
    let best = candidates.min_by_key(|(unparsed_length, ..)| *unparsed_length);
    // Space-separated hex words form one block, even if some contain only decimal digits.
    let is_single_block = || line.len() < 100 && CellKind::classify(line) == CellKind::List && is_packed_hex(line);
    let splits_block = |kinds: &[CellKind]| !kinds.contains(&CellKind::List) && is_single_block();
    let (_, delimiter, kinds) =
        best.filter(|(.., kinds)| !splits_block(kinds)).or_else(|| try_delimiter(NO_DELIMITER))?;
    let column = |kind: &CellKind| match kind {
        CellKind::List => ColumnKind::List,
        _ if kind.is_number() => ColumnKind::Number,
        _ => ColumnKind::Other,
    };
    let last = kinds.iter().rposition(|kind| kind.is_value())?;
    Some((delimiter, kinds[..=last].iter().map(column).collect()))
}

/// A malformed row still counts as a row: skipping it would misalign all following rows with the other fields.
fn is_row(cells: &Cells, columns: &[ColumnKind], allows_hex: bool) -> bool {
    let is_value =
        |cell| CellKind::classify(cell).is_value() && (allows_hex || CellKind::classify(cell) != CellKind::Hex);
    let value_columns = || columns.iter().zip(0..).filter(|(column, _)| **column != ColumnKind::Other);
    let list_cells =
        || value_columns().filter(|(column, _)| **column == ColumnKind::List).map(|(_, index)| cells.get(index));
    let is_partial_block = |cell: &[u8]| cell.len() >= 10 && is_hex_group(cell);
    if list_cells().any(|cell| {
        matches!(CellKind::classify(cell), CellKind::List | CellKind::InvalidNumber) || is_partial_block(cell)
    }) {
        return true;
    } else if list_cells().count() > 0 && list_cells().all(|cell| !cell.is_empty()) {
        return false;
    }
    let value_count = value_columns().filter(|&(_, index)| is_value(cells.get(index))).count();
    let starts_with_value = value_columns().next().is_some_and(|(_, index)| is_value(cells.get(index)));
    // An oscilloscope setting is a name followed by one number per channel.
    let may_be_setting = !starts_with_value && value_columns().count() < MIN_RUN_LENGTH;
    2 * value_count >= value_columns().count() && !may_be_setting
        || value_count >= MIN_RUN_LENGTH && cells.iter().all(is_value)
}

/// Whether a line that resembles a setting starts with a malformed number instead of a name.
fn has_invalid_first_cell(cells: &Cells, columns: &[ColumnKind]) -> bool {
    let mut numbers =
        (0..columns.len()).filter(|&index| columns[index] == ColumnKind::Number).map(|index| cells.get(index));
    let is_not_name = |cell: &[u8]| cell.is_empty() || String::from_utf8_lossy(cell).contains(char::is_numeric);
    !columns.contains(&ColumnKind::List)
        && numbers.next().is_some_and(is_not_name)
        && numbers.clone().count() > 0
        && numbers.all(|cell| CellKind::classify(cell) == CellKind::Decimal)
        && !is_numeric_header(cells)
}

/// Whether `cells` are consecutive column indices, the header that pandas writes for unnamed columns.
fn is_numeric_header(cells: &Cells) -> bool {
    let numbers = || cells.iter().filter(|cell| CellKind::classify(cell) == CellKind::Decimal);
    let parse_index =
        |cell: &[u8]| str::from_utf8(cell).ok()?.parse::<u32>().ok().filter(|_| cell == b"0" || cell[0] > b'0');
    let Some(mut numbers) = numbers().map(parse_index).collect::<Option<Vec<u32>>>() else { return false };
    if numbers.first() > numbers.last() {
        numbers.reverse();
    }
    let has_names = cells.get(0).is_empty() || cells.iter().any(|cell| CellKind::classify(cell) == CellKind::Word);
    let is_consecutive = numbers.is_sorted_by(|left, right| left.checked_add(1) == Some(*right));
    let is_likely_header = match numbers[..] {
        [0, ..] if cells.get(0).is_empty() => cells.len() == numbers.len() + 1,
        [0, ..] => numbers.len() > 2,
        [1, ..] if !has_names => numbers.len() > 2 && !BLOCK_LENGTHS.contains(&numbers.len()),
        _ => has_names && numbers.len() >= MIN_RUN_LENGTH,
    };
    is_consecutive
        && is_likely_header
        && !cells.iter().any(|cell| matches!(CellKind::classify(cell), CellKind::List | CellKind::Hex))
}
