//! Reads HDF5 files. This is the only module that uses `hdf5_reader`.
//!
//! That crate parses the messages, indices and filters. Its group and dataset API is not used: it fails entirely on one
//! unsupported attribute or virtual dataset, and cannot read a window of raw bytes.

mod attributes;
mod chunks;
mod dataset;
mod elements;
mod file;
mod filters;
mod members;
mod object;

use super::ensure_field_limit;
use crate::array::Array;
use crate::bytes::InputFile;
use crate::text::KeyRedactor;
use file::File;
use hdf5_reader::messages::MSG_DATA_LAYOUT;
use object::Object;
use sca::{Result, ensure};
use std::rc::Rc;

pub(super) const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
pub(super) const MAX_USER_BLOCK_SIZE: usize = 4_096;
/// Also terminates the traversal if links form a cycle.
const MAX_GROUP_DEPTH: usize = 16;

pub(super) fn is_hdf5(head: &[u8]) -> bool {
    find_signature_offset(head).is_some()
}

/// The signature is at offset 0, or after a user block such as MATLAB's.
fn find_signature_offset(head: &[u8]) -> Option<usize> {
    let has_signature_at = |offset: &usize| head.get(*offset..).is_some_and(|rest| rest.starts_with(SIGNATURE));
    [0, 512, 1_024, 2_048, MAX_USER_BLOCK_SIZE].into_iter().find(has_signature_at)
}

pub(super) fn list_arrays(input: &InputFile, redactor: &mut KeyRedactor) -> Result<Vec<Array>> {
    let (file, root_address) = File::open(input)?;
    let mut traversal =
        Traversal { file: Rc::new(file), redactor, datasets: Vec::new(), attributes: Vec::new(), group_count: 0 };
    let name = &input.name;
    traversal.visit(root_address, name, 0)?;
    let Traversal { mut datasets, mut attributes, .. } = traversal;
    let is_weight = |array: &Array| {
        let path = &array.id[name.len()..];
        path.starts_with("/model_weights/") || path.ends_with("/kernel:0") || path.ends_with("/vars/0")
    };
    ensure!(
        !datasets.iter().any(is_weight),
        KerasModel,
        "{name} is a Keras model: it holds trained weights and no traces. Choose a trace file."
    );
    attributes::remove_shadowed(&datasets, &mut attributes);
    datasets.extend(attributes);
    Ok(datasets)
}

struct Traversal<'a> {
    file: Rc<File>,
    redactor: &'a mut KeyRedactor,
    datasets: Vec<Array>,
    attributes: Vec<Array>,
    group_count: usize,
}

impl Traversal<'_> {
    fn visit(&mut self, address: u64, id: &str, depth: usize) -> Result<()> {
        let file = self.file.clone();
        let object = Object::read(&file, address).map_err(|error| file.convert_error(error))?;
        self.attributes.extend(attributes::read_blocks(&file, &object, id, self.redactor)?);
        ensure_field_limit(&file.input.name, self.attributes.len())?;
        if object.has_message(MSG_DATA_LAYOUT) {
            self.datasets.extend(dataset::list_arrays(&file, &object, id)?);
            return ensure_field_limit(&file.input.name, self.datasets.len());
        }
        self.group_count += 1;
        ensure_field_limit(&file.input.name, self.group_count)?;
        if depth <= MAX_GROUP_DEPTH {
            let links = members::read_links(&file, &object).map_err(|error| file.convert_error(error))?;
            drop(object);
            for (name, address) in links {
                let name = self.redactor.redact(&name);
                self.visit(address, &format!("{id}/{name}"), depth + 1)?;
            }
        }
        Ok(())
    }
}
