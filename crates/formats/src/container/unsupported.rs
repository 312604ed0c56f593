//! Identifies unsupported file formats, to report a specific error for each.

use super::hdf5;
use crate::bytes::InputFile;
use sca::{Code, Error, Result, ensure, format_thousands};

const UNPACK_HINT: &str = "Unpack it first.";
/// Tuples of signature, format description and hint.
const UNSUPPORTED_SIGNATURES: [(&[u8], &str, &str); 7] = [
    (b"\x1f\x8b", "a gzip archive", UNPACK_HINT),
    (b"7z\xbc\xaf", "a 7z archive", "Unpack it first, with 7-Zip or \"7z x\", and choose the files in it."),
    (b"Rar!", "a RAR archive", UNPACK_HINT),
    (b"\xfd7zXZ", "an xz archive", UNPACK_HINT),
    (b"BZh", "a bzip2 archive", UNPACK_HINT),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive", UNPACK_HINT),
    (b"PAR1", "a Parquet table", "Save its columns with numpy.save."),
];

/// Signatures of documents, images and executables. Each is too long to occur by chance at the start of raw samples.
const UNRELATED_SIGNATURES: [(&[u8], &str); 12] = [
    (b"%PDF-", "a PDF document"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1", "an Office document"),
    (b"\x89PNG\r\n", "a PNG picture"),
    (b"\xff\xd8\xff\xe0", "a JPEG picture"),
    (b"\xff\xd8\xff\xe1", "a JPEG picture"),
    (b"\xff\xd8\xff\xdb", "a JPEG picture"),
    (b"GIF87a", "a GIF picture"),
    (b"GIF89a", "a GIF picture"),
    (b"\x7fELF", "a program"),
    (b"MZ\x90\x00", "a program"),
    (b"\xcf\xfa\xed\xfe", "a program"),
    (b"\0\0\0\x01Bud1", "a folder's settings from macOS"),
];

/// Returns a description if `head` matches a common format that never contains samples.
pub(crate) fn detect_unrelated_format(head: &[u8]) -> Option<&'static str> {
    UNRELATED_SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)).map(|(_, description)| *description)
}

/// Returns an error if the directory or archive `paths` include Zarr metadata. The message calls the selection `name`.
pub(crate) fn ensure_not_zarr<'a>(name: &str, paths: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let is_metadata = |path: &str| matches!(path.rsplit(['/', '\\']).next(), Some("zarr.json" | ".zarray" | ".zgroup"));
    ensure!(
        !paths.into_iter().any(is_metadata),
        UnsupportedFormat,
        "{name} belongs to a Zarr store, such as a ChipWhisperer project, which is not read. Save its arrays with \
         NumPy: p = cw.open_project(path); numpy.savez(\"capture\", traces=p.traces, plaintexts=p.plaintexts, \
         keys=p.keys)"
    );
    Ok(())
}

/// Builds the error for a file that is not in the `expected` format, naming its actual format if known.
pub(crate) fn make_format_error(file: &InputFile, head: &[u8], expected: &str) -> Error {
    let text = String::from_utf8_lossy(head).to_ascii_lowercase();
    let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    let is_html = ["<!doctype html", "<html", "<head", "<body", "<error>"].iter().any(|tag| text.contains(tag));
    let (code, description, hint) = if head.is_empty() {
        (Code::EmptyFile, "empty (0 bytes)", "Download or copy it again.")
    } else if text.starts_with('<') && is_html {
        (Code::HtmlPage, "an HTML page, likely an error or sign-in page", "Download the raw file itself.")
    } else if text.starts_with("version https://git-lfs") {
        (Code::GitLfsPointer, "a Git LFS pointer, not the data", "Fetch the data with \"git lfs pull\".")
    } else if matches!(head, [0x80, 2..=5, ..]) {
        (Code::Pickled, "a Python pickle, which could run code and is never opened", "Save its arrays with numpy.save.")
    } else if let Some((_, description, hint)) =
        UNSUPPORTED_SIGNATURES.iter().find(|(signature, ..)| head.starts_with(signature))
    {
        (Code::UnsupportedFormat, *description, *hint)
    } else if let Some(description) = detect_unrelated_format(head) {
        (Code::UnknownFormat, description, "Choose a trace file.")
    } else if let Err(error) = ensure_not_zarr(&file.name, [file.name.as_str()]) {
        return error;
    } else if let Some(length) = find_user_block_length(file) {
        let (name, length, limit) = (&file.name, format_thousands(length), format_thousands(hdf5::MAX_USER_BLOCK_SIZE));
        let message = format!(
            "{name} is an HDF5 file behind a user block of {length} bytes, past the limit of {limit}. Remove the \
             block: h5unjam -i in.h5 -o out.h5 --delete"
        );
        return Error::new(Code::UnsupportedFormat, message);
    } else {
        let message = format!("{} is not {expected}. Check the file, or save its arrays with numpy.save.", file.name);
        return Error::new(Code::UnknownFormat, message);
    };
    Error::new(code, format!("{} is {description}. {hint}", file.name))
}

/// Searches for an HDF5 signature after an oversized user block, whose length is a power of two.
fn find_user_block_length(file: &InputFile) -> Option<u64> {
    let has_signature =
        |&offset: &u64| file.read_up_to(offset, hdf5::SIGNATURE.len()).is_ok_and(|bytes| bytes == hdf5::SIGNATURE);
    (hdf5::MAX_USER_BLOCK_SIZE.ilog2() + 1..u64::BITS).map(|bits| 1 << bits).find(has_signature)
}
