//! Adapts an input file to `hdf5_reader`, and converts its errors to user-facing errors.

use super::find_signature_offset;
use crate::bytes::{CachedBytes, InputFile};
use crate::container::{HEAD_LENGTH, ensure_field_limit, make_corruption_error};
use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::{Storage, StorageBuffer, io::Cursor, superblock::Superblock};
use sca::{Code, Error, Result};
use send_wrapper::SendWrapper;
use std::{cell::Cell, rc::Rc};

/// The maximum chunk size plus filter overhead. Metadata reads are far smaller.
const MAX_READ_LENGTH: usize = 288 << 20;
const MAX_SUPERBLOCK_LENGTH: u64 = 100;
/// Error marker for a group that exceeds the link limit before its names are read.
pub(super) const TOO_MANY_LINKS: &str = "too many links";

/// `hdf5_reader` requires `Send + Sync` storage. Only one thread accesses it, so the fields use `SendWrapper`.
pub(super) struct File {
    pub input: SendWrapper<InputFile>,
    /// The last I/O error, which `hdf5_reader`'s error type cannot carry.
    read_error: SendWrapper<Cell<Option<Error>>>,
    /// File offset of HDF5 address 0: the end of the user block.
    pub base_address: u64,
    pub offset_size: u8,
    pub length_size: u8,
}

impl File {
    /// Returns the file and the address of its root group.
    pub fn open(input: &InputFile) -> Result<(Self, u64)> {
        let input = InputFile { name: input.name.clone(), bytes: Rc::new(CachedBytes::new(input.bytes.clone())) };
        let head = input.read_up_to(0, HEAD_LENGTH)?;
        let base_address = find_signature_offset(&head).unwrap_or(0) as u64;
        input.ensure_min_length(base_address + MAX_SUPERBLOCK_LENGTH)?;
        let read_error = SendWrapper::new(Cell::default());
        let file = Self { input: SendWrapper::new(input), read_error, base_address, offset_size: 8, length_size: 8 };
        let superblock = Superblock::parse(&mut Cursor::new(&head)).map_err(|error| file.convert_error(error))?;
        file.input.ensure_min_length(superblock.eof_address)?;
        let root_address = superblock.root_object_header_address().map_err(|error| file.convert_error(error))?;
        Ok((Self { offset_size: superblock.offset_size, length_size: superblock.length_size, ..file }, root_address))
    }

    pub fn read(&self, address: u64, length: usize) -> Hdf5Result<Vec<u8>> {
        if address.saturating_add(length as u64) > self.len() {
            return Err(Hdf5Error::OffsetOutOfBounds(address));
        } else if length > MAX_READ_LENGTH {
            return Err(make_malformed_error());
        }
        self.input.read_up_to(self.base_address + address, length).map_err(|error| {
            self.read_error.set(Some(error));
            make_malformed_error()
        })
    }

    pub fn is_defined(&self, address: u64) -> bool {
        !Cursor::is_undefined_offset(address, self.offset_size)
    }

    /// Returns any pending I/O error. Callers that ignore parse errors must still report I/O errors.
    pub fn check_read_error(&self) -> Result<()> {
        self.read_error.replace(None).map_or(Ok(()), Err)
    }

    pub fn convert_error(&self, hdf5_error: Hdf5Error) -> Error {
        let name = &self.input.name;
        let unsupported_error = |feature: &str| {
            let hint = "Copy its arrays into a new file with h5py, or save them with numpy.save.";
            Error::new(
                Code::UnsupportedFormat,
                format!("{name} uses a part of HDF5 that is not read: {feature}. {hint}"),
            )
        };
        self.check_read_error().err().unwrap_or_else(|| match hdf5_error {
            Hdf5Error::UnsupportedEncoding(feature) => unsupported_error(&feature),
            Hdf5Error::UnsupportedSuperblockVersion(version) => {
                unsupported_error(&format!("superblock version {version}"))
            }
            Hdf5Error::UnsupportedLayoutVersion(version) => unsupported_error(&format!("layout version {version}")),
            Hdf5Error::Other(marker)
                if marker == TOO_MANY_LINKS
                    && let Err(error) = ensure_field_limit(name, usize::MAX) =>
            {
                error
            }
            Hdf5Error::ChecksumMismatch { .. } => {
                make_corruption_error(name, "a part of it does not match its checksum")
            }
            Hdf5Error::DecompressionError(_) | Hdf5Error::FilterError(_) => {
                make_corruption_error(name, "a chunk cannot be decoded")
            }
            Hdf5Error::OffsetOutOfBounds(_) => make_corruption_error(name, "it points past its own end"),
            _ => make_corruption_error(name, "its HDF5 structure contradicts itself"),
        })
    }
}

/// Returns the `hdf5_reader` error for an inconsistent file structure.
pub(super) fn make_malformed_error() -> Hdf5Error {
    Hdf5Error::InvalidData(String::new())
}

impl Storage for File {
    fn len(&self) -> u64 {
        self.input.bytes.length() - self.base_address
    }

    fn read_range(&self, address: u64, length: usize) -> Hdf5Result<StorageBuffer> {
        self.read(address, length).map(StorageBuffer::from_vec)
    }
}
