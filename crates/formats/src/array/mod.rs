//! Named arrays, independent of the file format.

mod compact;
pub(crate) mod hex;
mod matrix;
mod number_type;
mod stacked;
mod storage;

pub(crate) use compact::CompactVec;
pub(crate) use matrix::Matrix;
pub(crate) use number_type::{NumberKind, NumberType};
pub(crate) use stacked::Segment;
pub(crate) use storage::{RecordCache, Storage, StridedStorage, Tile, TileCallback};

use crate::bytes::{Bytes, InputFile};
use sca::{Code, Error, Result, ensure, format_thousands};
use std::rc::Rc;

/// Keeps the combined row count of two sets within 32 bits.
const MAX_AXIS_LENGTH: u64 = 1_000_000_000;
const MAX_ARRAY_BYTES: u64 = 1 << 44;
/// Limit on the total size of in-memory arrays. A growing vector temporarily needs twice its size.
pub(crate) const MAX_IN_MEMORY_BYTES: u64 = 1 << 30;

pub(crate) struct Array {
    /// The file name and the path within the file, joined by slashes.
    pub id: String,
    pub shape: Vec<u64>,
    pub type_name: String,
    /// The data, or the error that is reported only if this array is used.
    pub matrix: Result<Matrix>,
    pub file: Rc<dyn Bytes>,
}

impl Array {
    /// Creates an in-memory array from `values` that were parsed or decompressed.
    pub fn from_memory(
        id: String,
        shape: Vec<u64>,
        number_type: NumberType,
        column_major: bool,
        values: Vec<u8>,
    ) -> Self {
        let file = InputFile { name: id.clone(), bytes: Rc::new(values) };
        Table::from_number_type(id, shape, number_type, column_major).to_array_at(&file, 0)
    }
}

/// One field of an array's element type. A structured type has several.
pub(crate) struct Member {
    /// Empty, or the field names, each preceded by a slash.
    pub path: String,
    pub offset: u64,
    pub shape: Vec<u64>,
    /// The numeric type, or the name of a non-numeric type.
    pub number_type: std::result::Result<NumberType, String>,
}

/// Describes the shape, element type and storage order of a stored array.
pub(crate) struct Table {
    pub id: String,
    pub shape: Vec<u64>,
    pub element_size: u64,
    pub members: Vec<Member>,
    pub column_major: bool,
}

impl Table {
    /// Creates a table whose elements are scalars of `number_type`.
    pub fn from_number_type(id: String, shape: Vec<u64>, number_type: NumberType, column_major: bool) -> Self {
        let members = vec![Member { path: String::new(), offset: 0, shape: Vec::new(), number_type: Ok(number_type) }];
        Self { id, shape, element_size: number_type.size as u64, members, column_major }
    }

    /// Returns the array of a scalar table that is stored contiguously at offset `start`.
    pub fn to_array_at(&self, file: &InputFile, start: u64) -> Array {
        self.to_arrays(file, self.open_contiguous(file, start)).swap_remove(0)
    }

    /// Returns the size in bytes. Rejects implausible sizes, so that later arithmetic cannot overflow.
    pub fn byte_length(&self) -> Result<u64> {
        compute_byte_length(&self.id, &self.shape, self.element_size)
    }

    /// Returns the stored row count and the element count per row, ignoring axes of length 1.
    pub fn get_grid_shape(&self) -> Option<(u64, u64)> {
        match squeeze_shape(&self.shape)[..] {
            [] => Some((1, 1)),
            [row_count] => Some((row_count, 1)),
            [row_count, column_count] => {
                Some(if self.column_major { (column_count, row_count) } else { (row_count, column_count) })
            }
            _ => None,
        }
    }

    /// Returns the storage of a table that is stored contiguously at offset `start`.
    pub fn open_contiguous(&self, file: &InputFile, start: u64) -> Result<Rc<dyn Storage>> {
        file.ensure_min_length(start.saturating_add(self.byte_length()?))?;
        let stride = self.get_grid_shape().map_or(0, |(_, column_count)| column_count * self.element_size);
        Ok(Rc::new(StridedStorage { bytes: file.bytes.clone(), start, stride }))
    }

    /// Returns one array per member. Hex strings are decoded to bytes.
    pub fn to_arrays(&self, file: &InputFile, storage: Result<Rc<dyn Storage>>) -> Vec<Array> {
        let is_structured = self.members.len() > 1;
        let storage =
            storage.map(|storage| if is_structured { RecordCache::wrap(storage, self.element_size) } else { storage });
        let to_array = |member: &Member| {
            let id = format!("{}{}", self.id, member.path);
            let shape = [&self.shape[..], &member.shape[..]].concat();
            let matrix = storage.clone().and_then(|storage| self.build_matrix(&id, &shape, member, storage));
            let type_name = member.number_type.clone().map_or_else(|name| name, NumberType::name);
            hex::decode(Array { id, shape, type_name, matrix, file: file.bytes.clone() })
        };
        self.members.iter().map(to_array).collect()
    }

    fn build_matrix(&self, id: &str, shape: &[u64], member: &Member, storage: Rc<dyn Storage>) -> Result<Matrix> {
        let number_type = member.number_type.clone().map_err(|name| {
            Error::new(Code::UnsupportedType, format!("{id} holds {name}. Save it as plain integers or floats."))
        })?;
        let member_size = compute_byte_length(id, &member.shape, number_type.size as u64)?;
        ensure!(
            member.offset.saturating_add(member_size) <= self.element_size,
            DamagedFile,
            "{id} is damaged: it lies outside its record. Save or copy the file again."
        );
        ensure!(!shape.contains(&0), EmptyField, "{id} is empty: its shape is {}.", format_shape(shape));
        let is_scalar = self.members.len() == 1 && self.element_size == number_type.size as u64;
        let grid = self
            .get_grid_shape()
            .filter(|&(_, column_count)| is_scalar || column_count == 1 && squeeze_shape(&member.shape).len() <= 1);
        let Some((row_count, element_count)) = grid else {
            let message = format!("{id} has the shape {}. Save it with one row for each trace.", format_shape(shape));
            return Err(Error::new(Code::WrongShape, message));
        };
        let column_count = (element_count * member_size / number_type.size as u64) as usize;
        let matrix = Matrix {
            storage,
            offset: member.offset,
            number_type,
            row_count: row_count as usize,
            column_count,
            transposed: false,
            dc_offset: 0.0,
        };
        Ok(if self.column_major && element_count > 1 { matrix.transpose() } else { matrix })
    }
}

pub(crate) fn compute_byte_length(id: &str, shape: &[u64], element_size: u64) -> Result<u64> {
    let upper_bound = shape.iter().fold(element_size.max(1), |bytes, &axis| bytes.saturating_mul(axis.max(1)));
    ensure!(
        upper_bound <= MAX_ARRAY_BYTES && shape.iter().all(|&axis| axis <= MAX_AXIS_LENGTH),
        ImpossibleSize,
        "{id} claims an impossible size, {} values of {element_size} bytes, so its header is damaged. Save or copy \
         the file again.",
        format_shape(shape)
    );
    Ok(shape.iter().product::<u64>() * element_size)
}

pub(crate) fn squeeze_shape(shape: &[u64]) -> Vec<u64> {
    shape.iter().copied().filter(|&axis| axis != 1).collect()
}

/// Formats `shape` as, for example, "50,000 x 700".
pub(crate) fn format_shape(shape: &[u64]) -> String {
    if shape.is_empty() { "1".into() } else { shape.iter().map(format_thousands).collect::<Vec<_>>().join(" x ") }
}
