//! Files on disk, with random-access reads from any thread.

use formats::{Bytes, FileKind, InputFile, KeyRedactor, LoadedCapture};
use sca::{Code, Error, Result, ensure};
use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;
use walkdir::WalkDir;

/// An input file. Each read reopens it, because a capture may have more files than the limit on open descriptors.
#[derive(Clone)]
pub struct DiskFile {
    /// The path relative to the parent of the command-line argument, as the page would name the file.
    name: String,
    pub path: PathBuf,
    /// The length and modification time when the file was listed.
    length: u64,
    modified: Option<SystemTime>,
}

impl DiskFile {
    /// Fails if the length or modification time in `metadata` differs from when the file was listed.
    fn check_metadata(&self, metadata: io::Result<Metadata>) -> Result<()> {
        let metadata = metadata.map_err(|cause| create_file_error(&self.path, "read", cause))?;
        if (metadata.len(), metadata.modified().ok()) == (self.length, self.modified) {
            return Ok(());
        }
        Err(create_file_error(&self.path, "read", "it changed while Stillpoint was running"))
    }
}

/// Fails if any of `files` has changed since it was listed.
pub fn check_unchanged(files: &[DiskFile]) -> Result<()> {
    files.iter().try_for_each(|file| file.check_metadata(file.path.metadata()))
}

impl Bytes for DiskFile {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut file = File::open(&self.path).map_err(|cause| create_file_error(&self.path, "read", cause))?;
        let outcome = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
        // Checking after the read also detects a write that overlapped it.
        self.check_metadata(file.metadata())?;
        outcome.map_err(|cause| create_file_error(&self.path, "read", cause))
    }
}

/// The output of [`formats::write_pack`], shared between all workers.
#[derive(Clone)]
pub struct Pack(pub Arc<Vec<u8>>);

impl Bytes for Pack {
    fn length(&self) -> u64 {
        self.0.length()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_at(offset, buffer)
    }
}

/// Wraps `files` for the readers of [`formats`].
pub fn to_input_files(files: &[DiskFile]) -> Vec<InputFile> {
    files.iter().map(|file| InputFile { name: file.name.clone(), bytes: Rc::new(file.clone()) }).collect()
}

/// Lists the capture's files under `paths`, recursively. Other files, such as an earlier result, are excluded.
pub fn list_capture_files(paths: &[PathBuf]) -> Result<Vec<DiskFile>> {
    let mut files = Vec::new();
    for path in paths {
        let absolute_path = std::path::absolute(path).map_err(|cause| create_file_error(path, "read", cause))?;
        for entry in WalkDir::new(&absolute_path).follow_links(true).sort_by_file_name() {
            let entry = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
            let (metadata, file_path) =
                entry.map_err(|cause| create_file_error(path, "read", io::Error::from(cause).kind()))?;
            let relative_path =
                file_path.strip_prefix(absolute_path.parent().unwrap_or(&absolute_path)).unwrap_or(&file_path);
            let name = relative_path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            let (length, modified) = (metadata.len(), metadata.modified().ok());
            files.extend(metadata.is_file().then_some(DiskFile { name, path: file_path, length, modified }));
        }
    }
    disambiguate_names(&mut files);
    let representatives = formats::select_representatives(&Vec::from_iter(files.iter().map(|file| file.name.clone())));
    let examined_indices: Vec<usize> =
        (0..files.len()).filter(|&index| representatives[index] == Some(index)).collect();
    let kinds = formats::classify_files(
        &to_input_files(&Vec::from_iter(examined_indices.iter().map(|&index| files[index].clone()))),
        LoadedCapture::Absent,
    );
    let get_kind = |representative: usize| kinds[examined_indices.partition_point(|&index| index < representative)];
    let mut is_capture_file = representatives
        .iter()
        .map(|representative| representative.is_none_or(|index| get_kind(index) == FileKind::Capture));
    files.retain(|_| is_capture_file.next() == Some(true));
    ensure!(!files.is_empty(), NoFile, "None of these files holds traces. A saved result opens on the page.");
    Ok(files)
}

/// If two names are equal, as for train/traces.npy and test/traces.npy, prefixes every name with its parent directory.
fn disambiguate_names(files: &mut [DiskFile]) {
    let mut names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
    names.sort_unstable();
    if names.windows(2).any(|pair| pair[0] == pair[1]) {
        for file in files {
            let directory = file.path.ancestors().nth(file.name.split('/').count()).and_then(Path::file_name);
            file.name = format!("{}/{}", directory.unwrap_or_default().display(), file.name);
        }
    }
}

/// Reads the whole file at `path`.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| create_file_error(path, "read", cause))
}

/// Returns the error "`path` could not be `operation`: `cause`", with any key in `path` redacted.
pub fn create_file_error(path: &Path, operation: &str, cause: impl Display) -> Error {
    let name = KeyRedactor::default().redact(&path.to_string_lossy());
    Error::new(Code::UnreadableFile, format!("{name} could not be {operation}: {cause}."))
}
