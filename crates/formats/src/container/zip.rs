//! Reads zip archives, including `.npz`. Members are listed from the central directory and decompressed on demand.

use super::unsupported::ensure_not_zarr;
use super::{ensure_file_limit, make_corruption_error};
use crate::bytes::{ByteSlice, Bytes, InflatedBytes, InputFile};
use crate::text::{KeyRedactor, split_words};
use rawzip::{CompressionMethod, ErrorKind, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator};
use sca::{Code, Error, Result, ensure, format_thousands};
use std::{cell::Cell, io, rc::Rc};

const TRACE_FILE_EXTENSIONS: [&str; 7] = ["h5", "hdf5", "hdf", "ets", "mat", "trs", "npz"];
const PARTIAL_FILE_EXTENSIONS: [&str; 9] = ["csv", "tsv", "txt", "dat", "hex", "trc", "bin", "raw", "traces"];
/// The maximum compression ratio of deflate.
const MAX_DEFLATE_RATIO: u64 = 1_032;

pub(crate) fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

struct Reader {
    file: InputFile,
    /// The last read error, which `io::Error` cannot carry through `rawzip`.
    read_error: Cell<Option<Error>>,
}

impl Reader {
    fn convert_error(&self, error: &rawzip::Error) -> Error {
        let name = &self.file.name;
        self.read_error.take().unwrap_or_else(|| match error.kind() {
            ErrorKind::MissingEndOfCentralDirectory | ErrorKind::Eof => Error::new(
                Code::TruncatedFile,
                format!("{name} is truncated: the zip directory at its end is missing. Download or copy it again."),
            ),
            _ => make_corruption_error(name, "its zip directory cannot be read"),
        })
    }
}

impl ReaderAt for Reader {
    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        let bytes = self.file.read_up_to(offset, out.len()).map_err(|error| {
            self.read_error.set(Some(error));
            io::ErrorKind::Other
        })?;
        out[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}

#[derive(Clone)]
pub(crate) struct Member {
    pub id: String,
    pub size: u64,
    archive: Rc<ZipArchive<Reader>>,
    wayfinder: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    checksum: u32,
}

impl Member {
    pub fn open(&self) -> Result<InputFile> {
        let (id, reader) = (&self.id, self.archive.get_ref());
        let is_stored = self.method == CompressionMethod::STORE;
        ensure!(!self.is_encrypted, EncryptedArchive, "{id} is encrypted. Unpack the archive first.");
        ensure!(
            is_stored || self.method == CompressionMethod::DEFLATE,
            UnsupportedCompression,
            "{id} is compressed with {}, and only deflate can be read. Unpack the archive first.",
            self.method.name().unwrap_or("an unknown method")
        );
        let compressed_size = self.wayfinder.compressed_size_hint();
        ensure!(
            if is_stored { self.size == compressed_size } else { self.size / MAX_DEFLATE_RATIO <= compressed_size },
            ImpossibleSize,
            "{id} claims an impossible size, {} bytes packed into {}, so the archive is damaged. Get another copy.",
            format_thousands(self.size),
            format_thousands(compressed_size)
        );
        reader.file.ensure_min_length(compressed_size)?;
        let (start, _) = self
            .archive
            .get_entry(self.wayfinder)
            .map_err(|error| reader.convert_error(&error))?
            .compressed_data_range();
        reader.file.ensure_min_length(start.saturating_add(compressed_size))?;
        let slice: Rc<dyn Bytes> =
            Rc::new(ByteSlice { source: reader.file.bytes.clone(), start, length: compressed_size });
        let bytes =
            if is_stored { slice } else { Rc::new(InflatedBytes::new(id.clone(), slice, self.size, self.checksum)) };
        Ok(InputFile { name: id.clone(), bytes })
    }
}

/// The archive members with a supported file extension.
#[derive(Default)]
pub(crate) struct Members {
    /// `.npy` files.
    pub arrays: Vec<Member>,
    /// Other files that contain part of a capture, such as one trace or the plaintexts.
    pub partial_files: Vec<Member>,
    /// Files that contain a complete capture.
    pub trace_files: Vec<Member>,
}

pub(crate) fn list_members(file: &InputFile, redactor: &mut KeyRedactor) -> Result<Members> {
    let reader = Reader { file: file.with_cache(), read_error: Cell::default() };
    let mut buffer = vec![0; 4 * rawzip::RECOMMENDED_BUFFER_SIZE];
    let located = ZipLocator::new().locate_in_reader(reader, &mut buffer, file.bytes.length());
    let archive = Rc::new(located.map_err(|(reader, error)| reader.convert_error(&error))?);

    let (Members { mut arrays, mut partial_files, mut trace_files }, mut models) = (Members::default(), Vec::new());
    let mut records = archive.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(|error| archive.get_ref().convert_error(&error))? {
        let path = String::from_utf8_lossy(record.file_path().as_bytes()).replace('\\', "/");
        ensure_not_zarr(&file.name, [path.as_str()])?;
        let name = path.rsplit('/').next().unwrap_or_default();
        let extension = name.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
        // macOS adds an AppleDouble file with the prefix "._" for each file.
        let list = if name.starts_with("._") {
            continue;
        } else if extension == "npy" {
            &mut arrays
        } else if PARTIAL_FILE_EXTENSIONS.contains(&extension.as_str()) {
            &mut partial_files
        } else if !TRACE_FILE_EXTENSIONS.contains(&extension.as_str()) {
            continue;
        } else if split_words(&path).iter().any(|word| matches!(word.as_str(), "model" | "models" | "weights")) {
            &mut models
        } else {
            &mut trace_files
        };
        list.push(Member {
            id: format!("{}/{}", file.name, redactor.redact(&path)),
            size: record.uncompressed_size_hint(),
            archive: archive.clone(),
            wayfinder: record.wayfinder(),
            method: record.compression_method(),
            is_encrypted: record.flags().is_encrypted(),
            checksum: record.crc32(),
        });
        ensure_file_limit(list.len())?;
    }
    // ASCAD's archive also contains trained models. Files named as models are listed only if there is no other
    // candidate.
    let has_only_models = arrays.is_empty() && trace_files.is_empty();
    Ok(Members { arrays, partial_files, trace_files: if has_only_models { models } else { trace_files } })
}
