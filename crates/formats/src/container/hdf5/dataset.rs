//! Parses a dataset's shape, datatype and storage layout.

use super::chunks::ChunkedStorage;
use super::elements::{Elements, UNSUPPORTED_TYPE};
use super::file::{File, make_malformed_error};
use super::object::{Object, parse};
use crate::array::{Array, Storage, Table};
use crate::bytes::InputFile;
use crate::container::make_corruption_error;
use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::dataspace::{self, DataspaceMessage, DataspaceType};
use hdf5_reader::messages::layout::{self, DataLayout};
use hdf5_reader::messages::{MSG_DATA_LAYOUT, MSG_DATASPACE, MSG_DATATYPE, MSG_EXTERNAL_FILES, datatype};
use sca::{Code, Error, Result};
use std::rc::Rc;

/// HDF5 datatype classes.
const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const COMPLEX: u8 = 11;
/// HDF5 layout classes.
const CHUNKED: u8 = 2;
const VIRTUAL: u8 = 3;

pub(super) fn list_arrays(file: &Rc<File>, dataset: &Object, id: &str) -> Result<Vec<Array>> {
    let description = parse_description(file, dataset, id);
    let (elements, dataspace) = description.map_err(|error| file.convert_error(error))?;
    Ok(elements.to_arrays(file, open_storage(file, dataset, &elements.table, &dataspace)))
}

pub(super) fn get_shape(dataspace: &DataspaceMessage) -> Vec<u64> {
    if dataspace.dataspace_type == DataspaceType::Null { vec![0] } else { dataspace.dims.clone() }
}

fn parse_description(file: &File, dataset: &Object, id: &str) -> Hdf5Result<(Elements, DataspaceMessage)> {
    let dataspace = dataset.parse_message(file, MSG_DATASPACE, dataspace::parse)?.ok_or_else(make_malformed_error)?;
    let bytes = dataset.read_message(file, MSG_DATATYPE)?.ok_or_else(make_malformed_error)?;
    let parsed = datatype::parse(&mut Cursor::new(&bytes), bytes.len());
    let datatype = match &parsed {
        Ok(message) if has_standard_bit_layout(&bytes) => Ok(&message.datatype),
        Err(Hdf5Error::UnsupportedDatatypeClass(COMPLEX)) => Err("complex numbers"),
        _ => Err(UNSUPPORTED_TYPE),
    };
    Ok((Elements::new(file, id.into(), get_shape(&dataspace), datatype), dataspace))
}

/// Checks the precision and exponent size. `hdf5_reader` exposes only the byte size, so a 12-bit integer in 16 bits or
/// a bfloat16 would be misread.
fn has_standard_bit_layout(datatype: &[u8]) -> bool {
    match *datatype {
        [class, _, _, _, size, _, _, _, _, _, precision, ..] if class & 15 == INTEGER => precision / 8 == size,
        [class, flags, _, _, size, _, _, _, _, _, _, _, _, exponent_bits, ..] if class & 15 == FLOAT => {
            let is_vax = flags & 0x40 != 0;
            matches!((size, exponent_bits), (2, 5) | (4, 8) | (8, 11)) && !is_vax
        }
        _ => true,
    }
}

fn open_storage(
    file: &Rc<File>,
    dataset: &Object,
    table: &Table,
    dataspace: &DataspaceMessage,
) -> Result<Rc<dyn Storage>> {
    let (id, length) = (&table.id, table.byte_length()?);
    let missing_data_error = |cause: &str| Err(Error::new(Code::DataElsewhere, format!("{id} {cause}")));
    let hint = "Read it with h5py beside those files, and save it as an ordinary dataset.";
    let layout = match dataset.find_messages(MSG_DATA_LAYOUT).next().unwrap_or_default() {
        [4 | 5, VIRTUAL, ..] => {
            return missing_data_error(&format!("is a virtual dataset, which only points to other files. {hint}"));
        }
        _ if dataset.has_message(MSG_EXTERNAL_FILES) => {
            return missing_data_error(&format!("keeps its data in other files. {hint}"));
        }
        [4 | 5, CHUNKED, flags, ..] if flags & 1 != 0 => {
            Err(Hdf5Error::UnsupportedEncoding("unfiltered edge chunks".into()))
        }
        bytes => parse(file, bytes, layout::parse),
    };
    let unwritten_message = "was never written. Check that the capture ran to its end and closed its file.";
    match layout.map_err(|error| file.convert_error(error))?.layout {
        DataLayout::Contiguous { address, .. } if !file.is_defined(address) => missing_data_error(unwritten_message),
        DataLayout::Contiguous { address, size } if size >= length => {
            table.open_contiguous(&file.input, file.base_address.saturating_add(address))
        }
        DataLayout::Compact { data } if data.len() as u64 >= length => make_in_memory_storage(table, data),
        DataLayout::Chunked { address, dims, chunk_indexing, .. } => {
            let chunked = ChunkedStorage::new(file, dataset, table, dataspace, address, dims, chunk_indexing)?;
            if file.is_defined(address) { Ok(Rc::new(chunked)) } else { missing_data_error(unwritten_message) }
        }
        _ => Err(make_corruption_error(id, "its shape is larger than its data")),
    }
}

/// Returns storage for data that is embedded in an object header.
pub(super) fn make_in_memory_storage(table: &Table, bytes: Vec<u8>) -> Result<Rc<dyn Storage>> {
    table.open_contiguous(&InputFile { name: table.id.clone(), bytes: Rc::new(bytes) }, 0)
}
