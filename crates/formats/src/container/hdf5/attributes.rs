//! Reads keys and other blocks from HDF5 attributes. Other attributes are settings or notes and are not listed.

use super::{dataset, elements::Elements, file::File, members, object::Object};
use crate::array::{Array, hex, squeeze_shape};
use crate::text::{KeyRedactor, split_words};
use sca::Result;
use std::{collections::BTreeSet, rc::Rc};

const BLOCK_LENGTHS: [u64; 3] = [16, 24, 32];

/// Returns the attributes of `object` that are blocks, each with the id `{id}/{attribute name}`.
pub(super) fn read_blocks(
    file: &Rc<File>,
    object: &Object,
    id: &str,
    redactor: &mut KeyRedactor,
) -> Result<Vec<Array>> {
    let mut blocks = Vec::new();
    members::for_each_attribute(file, object, &mut |attribute| {
        let (id, shape) =
            (format!("{id}/{}", redactor.redact(&attribute.name)), dataset::get_shape(&attribute.dataspace));
        let elements = Elements::new(file, id, shape, Ok(&attribute.datatype));
        let storage = dataset::make_in_memory_storage(&elements.table, attribute.raw_data);
        blocks.extend(elements.to_arrays(file, storage).into_iter().filter(is_block));
    });
    file.check_read_error()?;
    Ok(blocks)
}

fn is_block(array: &Array) -> bool {
    let (Ok(matrix), [length]) = (&array.matrix, &squeeze_shape(&array.shape)[..]) else { return false };
    if !BLOCK_LENGTHS.contains(length) {
        return false;
    } else if array.type_name == hex::TYPE_NAME || get_content_name(&array.id) == "key" {
        return true;
    }
    let Ok(values) = matrix.read_floats(0..matrix.row_count, 0..matrix.column_count) else { return false };
    // A date or other text can have the same length as a block.
    let is_text = values.iter().all(|&value| value == 0.0 || (32.0..127.0).contains(&value));
    !is_text && values.iter().all(|value| value.fract() == 0.0 && (-128.0..256.0).contains(value))
}

/// Returns the last component of `id`, normalized to lowercase and singular. All key names become "key".
fn get_content_name(id: &str) -> String {
    let name = split_words(id.rsplit('/').next().unwrap_or_default()).concat();
    if name.contains("key") && !name.contains("round") { "key".into() } else { name.trim_end_matches('s').into() }
}

/// Iterates over the ancestor paths of `id`, innermost first.
fn iter_parent_paths(id: &str) -> impl Iterator<Item = &str> {
    id.rmatch_indices('/').map(|(slash_index, _)| &id[..slash_index])
}

/// Removes each attribute that has a dataset with the same content name in the same trace group. The dataset takes
/// precedence because it can vary per row.
pub(super) fn remove_shadowed(datasets: &[Array], attributes: &mut Vec<Array>) {
    let is_trace_matrix = |array: &&Array| matches!(squeeze_shape(&array.shape)[..], [row_count, column_count] if row_count.min(column_count) > 32);
    let trace_groups: BTreeSet<&str> =
        datasets.iter().filter(is_trace_matrix).flat_map(|array| iter_parent_paths(&array.id)).collect();
    let content_key = |array: &Array| {
        (
            iter_parent_paths(&array.id).find(|path| trace_groups.contains(path)).map(String::from),
            get_content_name(&array.id),
        )
    };
    let has_block_axis = |array: &&Array| array.shape.iter().any(|axis| BLOCK_LENGTHS.contains(axis));
    let dataset_keys: BTreeSet<_> = datasets.iter().filter(has_block_axis).map(content_key).collect();
    let mut ids: BTreeSet<String> = datasets.iter().map(|array| array.id.clone()).collect();
    attributes.retain(|array| !dataset_keys.contains(&content_key(array)) && ids.insert(array.id.clone()));
}
