//! Converts the datatype of a dataset or an attribute to table members.

use super::file::{File, make_malformed_error};
use crate::array::{Array, Matrix, Member, NumberKind, NumberType, Storage, Table, Tile, TileCallback, hex};
use hdf5_reader::error::Result as Hdf5Result;
use hdf5_reader::messages::datatype::{Datatype, StringSize, VarLenKind};
use hdf5_reader::{ByteOrder, global_heap::GlobalHeapCollection, io::Cursor};
use sca::{Result, SampleType};
use std::{cell::RefCell, ops::Range, rc::Rc};

pub(super) const UNSUPPORTED_TYPE: &str = "an unusual type";
/// Variable-length strings are padded or truncated to this width, which fits a key in any hex notation.
const STRING_WIDTH: usize = 256;
const STRINGS_PER_TILE: usize = 4_096;

/// The stored table, in which a variable-length string is represented by its heap reference.
pub(super) struct Elements {
    pub table: Table,
    /// Indices of the members that are variable-length strings.
    string_indices: Vec<usize>,
}

impl Elements {
    /// For an unsupported type, `datatype` is `Err` with the type's name.
    pub fn new(file: &File, id: String, shape: Vec<u64>, datatype: std::result::Result<&Datatype, &str>) -> Self {
        let element_size = datatype.map_or(1, |datatype| get_type_size(file, datatype));
        let table = Table { id, shape, element_size, members: Vec::new(), column_major: false };
        let mut elements = Self { table, string_indices: Vec::new() };
        match datatype {
            Ok(datatype) => elements.add_members(file, datatype, String::new(), 0, Vec::new()),
            Err(name) => {
                let member =
                    Member { path: String::new(), offset: 0, shape: Vec::new(), number_type: Err(name.into()) };
                elements.table.members.push(member);
            }
        }
        elements
    }

    fn add_members(&mut self, file: &File, datatype: &Datatype, path: String, offset: u64, mut shape: Vec<u64>) {
        let size = get_type_size(file, datatype);
        let number_type = |kind, order: &ByteOrder| {
            NumberType::new(kind, size, *order == ByteOrder::BigEndian).ok_or(UNSUPPORTED_TYPE)
        };
        let number_type = match datatype {
            Datatype::Compound { fields, .. } if shape.is_empty() => {
                for field in fields {
                    let (path, offset) = (format!("{path}/{}", field.name), offset + u64::from(field.byte_offset));
                    self.add_members(file, &field.datatype, path, offset, Vec::new());
                }
                return;
            }
            Datatype::Array { base, dims } => {
                shape.extend(dims);
                return self.add_members(file, base, path, offset, shape);
            }
            Datatype::Enum { base, .. } => return self.add_members(file, base, path, offset, shape),
            Datatype::FixedPoint { signed: true, byte_order, .. } => number_type(NumberKind::Signed, byte_order),
            Datatype::FixedPoint { byte_order, .. } => number_type(NumberKind::Unsigned, byte_order),
            Datatype::FloatingPoint { byte_order, .. } => number_type(NumberKind::Float, byte_order),
            Datatype::String { size: StringSize::Fixed(_), .. } | Datatype::Opaque { .. } => {
                shape.push(size);
                Ok(NumberType::BYTE)
            }
            Datatype::VarLen { kind: VarLenKind::String, .. } => {
                self.string_indices.push(self.table.members.len());
                shape.push(size);
                Ok(NumberType::BYTE)
            }
            Datatype::VarLen { .. } => Err("lists of varying length"),
            Datatype::Reference { .. } => Err("references, as a cell array of MATLAB's does"),
            _ => Err(UNSUPPORTED_TYPE),
        };
        self.table.members.push(Member { path, offset, shape, number_type: number_type.map_err(String::from) });
    }

    pub fn to_arrays(&self, file: &Rc<File>, storage: Result<Rc<dyn Storage>>) -> Vec<Array> {
        let arrays = self.table.to_arrays(&file.input, storage).into_iter().enumerate();
        arrays
            .map(
                |(index, array)| if self.string_indices.contains(&index) { decode_strings(file, array) } else { array },
            )
            .collect()
    }
}

fn get_type_size(file: &File, datatype: &Datatype) -> u64 {
    match datatype {
        Datatype::FixedPoint { size, .. }
        | Datatype::FloatingPoint { size, .. }
        | Datatype::Reference { size, .. }
        | Datatype::Bitfield { size, .. } => (*size).into(),
        Datatype::String { size: StringSize::Fixed(size), .. }
        | Datatype::Compound { size, .. }
        | Datatype::Opaque { size, .. } => (*size).into(),
        Datatype::Array { base, dims } => {
            dims.iter().fold(get_type_size(file, base), |size, &axis| size.saturating_mul(axis))
        }
        Datatype::Enum { base, .. } => get_type_size(file, base),
        // A heap reference: the length, the heap address and the object index.
        Datatype::String { .. } | Datatype::VarLen { .. } => 8 + u64::from(file.offset_size),
    }
}

/// Resolves variable-length strings and decodes them as hex.
fn decode_strings(file: &Rc<File>, mut array: Array) -> Array {
    array.shape.pop();
    array.matrix = array.matrix.map(|references| {
        let (row_count, number_type) = (references.row_count, NumberType::BYTE);
        let storage = Rc::new(VarLenStringStorage { file: file.clone(), references, heap: RefCell::default() });
        Matrix {
            storage,
            offset: 0,
            number_type,
            row_count,
            column_count: STRING_WIDTH,
            transposed: false,
            dc_offset: 0.0,
        }
    });
    hex::reject_non_hex_text(hex::decode(array))
}

struct VarLenStringStorage {
    file: Rc<File>,
    references: Matrix,
    /// The most recently read heap and its address. Consecutive strings usually use the same heap.
    heap: RefCell<Option<(u64, GlobalHeapCollection)>>,
}

impl VarLenStringStorage {
    fn copy_string(&self, reference: &[u8], out: &mut [u8]) -> Hdf5Result<()> {
        let (file, mut cursor) = (&*self.file, Cursor::new(reference));
        let (length, address) = (cursor.read_u32_le()? as usize, cursor.read_offset(file.offset_size)?);
        if length == 0 {
            return Ok(());
        }
        let mut cached_heap = self.heap.borrow_mut();
        let heap = match cached_heap.take() {
            Some((cached_address, heap)) if cached_address == address => heap,
            _ => GlobalHeapCollection::parse_at_storage(file, address, file.offset_size, file.length_size)?,
        };
        let object = cached_heap.insert((address, heap)).1.get_object(cursor.read_u16_le()?);
        let string =
            object.and_then(|object| object.data.get(..length.min(out.len()))).ok_or_else(make_malformed_error)?;
        out[..string.len()].copy_from_slice(string);
        Ok(())
    }
}

impl Storage for VarLenStringStorage {
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        for first_row in rows.clone().step_by(STRINGS_PER_TILE) {
            let (rows, size) = (first_row..rows.end.min(first_row + STRINGS_PER_TILE), self.references.column_count);
            let (mut references, mut bytes) = (vec![0; rows.len() * size], vec![0; rows.len() * STRING_WIDTH]);
            self.references.read(rows.clone(), 0..size, SampleType::U8, &mut references, &mut |_| ())?;
            for (reference, out) in references.chunks(size).zip(bytes.chunks_mut(STRING_WIDTH)) {
                self.copy_string(reference, out).map_err(|error| self.file.convert_error(error))?;
            }
            on_tile(Tile { rows, span: span.clone(), bytes: &bytes[span.start as usize..], stride: STRING_WIDTH });
        }
        Ok(())
    }

    fn is_cheap_to_read(&self) -> bool {
        self.references.storage.is_cheap_to_read()
    }
}
