//! Writes results to standard output and to files. A failed write is an error, and leaves the previous file intact.

use crate::files::{DiskFile, create_file_error};
use sca::Result;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Prints `text` and a newline. A broken pipe is not an error, because a reader such as `head` closes it early.
pub fn print_line(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(create_file_error(Path::new("Standard output"), "written", cause))
        }
        _ => Ok(()),
    }
}

/// Replaces the file at `path` atomically.
pub fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    let write = || match create_replacement(path)? {
        Some((mut replacement, destination)) => {
            replacement.write_all(content)?;
            replacement.as_file().sync_all()?;
            Ok(replacement.persist(destination).map(drop)?)
        }
        None => fs::write(path, content),
    };
    write().map_err(|cause| create_file_error(path, "written", cause))
}

/// Fails before any work is done if `path` cannot be written, or is one of the `inputs`.
pub fn check_writable(path: &Path, inputs: &[DiskFile]) -> Result<()> {
    if let Ok(existing) = path.canonicalize()
        && inputs.iter().any(|input| input.path.canonicalize().is_ok_and(|input_path| input_path == existing))
    {
        return Err(create_file_error(path, "written", "it is one of the capture's files"));
    }
    create_replacement(path).map(drop).map_err(|cause| create_file_error(path, "written", cause))
}

/// Returns an empty temporary file and the path to rename it to, or `None` for a device or pipe, which is written in place.
fn create_replacement(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
        return Ok(None);
    }
    // Renaming would bypass the permissions of an existing file, and replace a symbolic link instead of its target.
    let destination = match existing {
        Some(_) => fs::File::options().append(true).open(path).and_then(|_| path.canonicalize())?,
        None => std::path::absolute(path)?,
    };
    let directory = destination.parent().ok_or(ErrorKind::IsADirectory)?;
    let replacement = tempfile::Builder::new().make_in(directory, |path| fs::File::create_new(path))?;
    if let Some(metadata) = existing {
        replacement.as_file().set_permissions(metadata.permissions())?;
    }
    Ok(Some((replacement, destination)))
}
