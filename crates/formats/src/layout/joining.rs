//! Joins the arrays of numbered files (single traces, segments or shards) into one array.

use super::names::{Name, Role};
use crate::array::{Array, Matrix, Segment};
use crate::bytes::ClosedFile;
use crate::container::MANY_FILES_THRESHOLD;
use crate::text::{Series, group_into_series};
use sca::{Code, Error, Result, format_thousands};
use std::{collections::BTreeMap, rc::Rc};

/// The sources of a joined array.
pub(super) struct Join {
    /// One segment per file, with one row per trace.
    pub segments: Vec<Segment>,
    /// The sequence number in each file's name.
    pub numbers: Vec<u64>,
}

/// Keyed by the id of the joined array.
pub(super) type Joins = BTreeMap<String, Join>;

impl Join {
    pub fn has_one_row_per_file(&self) -> bool {
        self.segments.iter().all(|segment| segment.matrix.row_count == 1)
    }

    /// Returns the minimum and maximum column count of the segments.
    pub fn get_width_range(&self) -> (usize, usize) {
        let widths = self.segments.iter().map(|segment| segment.matrix.column_count);
        (widths.clone().min().unwrap_or(0), widths.max().unwrap_or(0))
    }
}

/// Returns the joined arrays and, for each of `arrays`, whether it was joined. If `transposed` is set, traces are
/// columns both in each file and in the joined array.
pub(super) fn join_series(arrays: &[Array], transposed: bool, joins: &mut Joins) -> (Vec<Array>, Vec<bool>) {
    let (mut joined, mut is_joined) = (Vec::new(), vec![false; arrays.len()]);
    for Series { label, members, numbers } in
        group_into_series(&arrays.iter().map(|array| array.id.as_str()).collect::<Vec<_>>())
    {
        // A few numbered fields within one file are channels or variants, and are not joined.
        let is_file_series = label.rsplit_once('*').is_some_and(|(_, rest)| rest.contains('.'))
            || label.split('/').next().is_some_and(|file| file.contains('*'));
        let is_long_series = members.len() > MANY_FILES_THRESHOLD;
        if members.len() == 1 || !(is_file_series || is_long_series) {
            continue;
        }
        let name = Name::new(&label);
        let contains_blocks = Role::BLOCKS
            .into_iter()
            .chain([Role::Masks, Role::Labels, Role::DataRow])
            .any(|role| name.contains_role(role));
        let member_arrays: Vec<&Array> = members.iter().map(|&index| &arrays[index]).collect();
        let segments = build_segments(&member_arrays, &name, contains_blocks, transposed);
        if segments.is_err() && !is_long_series {
            continue;
        }
        let matrix = segments.clone().map(Matrix::stack);
        let matrix = if transposed && !contains_blocks { matrix.map(Matrix::transpose) } else { matrix };
        let (shape, type_name) = match &matrix {
            Ok(matrix) => (vec![matrix.row_count as u64, matrix.column_count as u64], matrix.number_type.name()),
            Err(_) => {
                ([&[members.len() as u64], &member_arrays[0].shape[..]].concat(), member_arrays[0].type_name.clone())
            }
        };
        joins.extend(segments.ok().map(|segments| (label.clone(), Join { segments, numbers })));
        joined.push(Array { id: label, shape, type_name, matrix, file: Rc::new(ClosedFile) });
        members.into_iter().for_each(|index| is_joined[index] = true);
    }
    (joined, is_joined)
}

/// Transposes each array as needed to have one row per trace, and checks that the widths match.
fn build_segments(
    member_arrays: &[&Array],
    name: &Name,
    contains_blocks: bool,
    transposed: bool,
) -> Result<Vec<Segment>> {
    let segment =
        |array: &&Array| Ok(Segment { id: array.id.clone(), matrix: array.matrix.clone()?, file: array.file.clone() });
    let mut segments: Vec<Segment> = member_arrays.iter().map(segment).collect::<Result<_>>()?;
    let matrices = || segments.iter().map(|segment| &segment.matrix);
    // A vector is one trace or one block, unless the files are shards with one value per trace.
    let are_vectors = matrices().all(|matrix| matrix.column_count == 1);
    let needs_transpose = match contains_blocks {
        true if are_vectors && name.contains_role(Role::Labels) => false,
        true if are_vectors => matrices().all(|matrix| matrix.row_count.is_multiple_of(8) && matrix.row_count <= 48),
        true => matrices().all(|matrix| matrix.row_count == 16) && matrices().any(|matrix| matrix.column_count != 16),
        false => are_vectors || transposed,
    };
    // The last shard may have a single row, which is stored as a vector.
    for Segment { matrix, .. } in &mut segments {
        if needs_transpose || !are_vectors && matrix.column_count == 1 {
            *matrix = matrix.clone().transpose();
        }
    }

    let mut widths: Vec<usize> = segments.iter().map(|segment| segment.matrix.column_count).collect();
    widths.sort_unstable();
    let median_width = widths[widths.len() / 2];
    // Oscilloscope traces can differ in length by a few samples.
    let tolerance = if contains_blocks { 0 } else { median_width / 10 };
    match segments.iter().find(|segment| segment.matrix.column_count.abs_diff(median_width) > tolerance) {
        Some(Segment { id, matrix, .. }) => {
            let (width, median_width) = (format_thousands(matrix.column_count), format_thousands(median_width));
            let message =
                format!("{id} has {width} values a row, where the files like it have {median_width}. Leave it out.");
            Err(Error::new(Code::WrongShape, message))
        }
        None => Ok(segments),
    }
}
