//! Lists the contents of each input file, recursing into archives.

use super::file_cache::{ArrayLoader, OpenFileCache};
use super::{HEAD_LENGTH, ensure_file_limit, read_arrays, unsupported, zip};
use crate::array::{Array, MAX_IN_MEMORY_BYTES, Matrix};
use crate::bytes::{ClosedFile, InputFile};
use crate::text::{KeyRedactor, group_into_series};
use sca::{Code, Error, Result, ensure, format_thousands};
use std::{collections::BTreeSet, rc::Rc};

/// With more files than this, each file is closed after it is listed.
pub(crate) const MANY_FILES_THRESHOLD: usize = 16;
/// With many files, arrays up to this total size per file are preloaded, because each read has a high fixed cost.
const MAX_PRELOAD_BYTES: u64 = 1 << 20;
/// Allows `.npz` files inside an archive.
const MAX_ARCHIVE_DEPTH: usize = 2;

/// The contents of one input file.
#[derive(Default)]
pub(crate) struct Listing {
    pub formats: Vec<String>,
    pub arrays: Vec<Array>,
    /// The trace files inside an archive.
    pub entries: Vec<Entry>,
    /// Files of unknown format that may contain raw samples.
    pub headerless: Vec<InputFile>,
    /// The name of each file that is not a trace file, with the reason.
    pub skipped_files: Vec<(String, Error)>,
}

pub(crate) struct Entry {
    pub id: String,
    pub size: u64,
    /// `None` after the entry's arrays have been listed.
    pub unopened: Option<zip::Member>,
}

type FileOpener = Rc<dyn Fn() -> Result<InputFile>>;

#[derive(Default)]
pub(super) struct FileLister {
    pub redactor: KeyRedactor,
    in_memory_bytes: u64,
    open_files: OpenFileCache,
}

impl Listing {
    pub fn merge(&mut self, other: Self) {
        other.formats.iter().for_each(|format| self.add_format(format));
        self.arrays.extend(other.arrays);
        self.entries.extend(other.entries);
        self.headerless.extend(other.headerless);
        self.skipped_files.extend(other.skipped_files);
    }

    fn add_format(&mut self, format: &str) {
        if !self.formats.iter().any(|existing| existing == format) {
            self.formats.push(format.into());
        }
    }
}

/// Whether `path` is a metadata file of the operating system or of version control.
pub(crate) fn is_hidden_file(path: &str) -> bool {
    // The name of the selected top-level directory is not checked.
    let relative_path = path.split_once('/').map_or(path, |(_, relative_path)| relative_path);
    relative_path
        .split('/')
        .any(|name| name.starts_with('.') || matches!(name, "__MACOSX" | "Thumbs.db" | "desktop.ini"))
}

impl FileLister {
    /// Returns the non-hidden files with their indices, renamed to the unique, redacted prefix of their ids.
    pub fn assign_names(&mut self, files: &[InputFile]) -> Result<Vec<(usize, InputFile)>> {
        ensure_file_limit(files.len())?;
        unsupported::ensure_not_zarr("This folder", files.iter().map(|file| file.name.as_str()))?;
        let mut names = BTreeSet::new();
        let mut named_files = Vec::new();
        for (index, file) in
            files.iter().enumerate().filter(|(_, file)| files.len() == 1 || !is_hidden_file(&file.name))
        {
            // An id must be unique and non-empty, because an empty id in a mapping means "no field".
            let mut name = if file.name.is_empty() { "file".into() } else { self.redactor.redact(&file.name) };
            while names.contains(&name) {
                name = format!("{name} ({})", names.len() + 1);
            }
            names.insert(name.clone());
            named_files.push((index, InputFile { name, bytes: file.bytes.clone() }));
        }
        ensure!(!named_files.is_empty(), NoFile, "No file was given. Choose a trace file.");
        Ok(named_files)
    }

    /// Lists one file. `file_count` is the total number of input files.
    pub fn list_file(&mut self, file: &InputFile, file_count: usize) -> Result<Listing> {
        let (mut listing, shared_file) = (Listing::default(), file.clone());
        self.add_or_skip(
            &mut listing,
            &file.name,
            Rc::new(move || Ok(shared_file.clone())),
            file_count > MANY_FILES_THRESHOLD,
            0,
        )?;
        Ok(listing)
    }

    pub fn list_entry(&mut self, member: zip::Member) -> Result<Listing> {
        let mut listing = Listing::default();
        self.add_member(&mut listing, member, false, 1)?;
        match listing.skipped_files.pop() {
            Some((_, error)) if listing.arrays.is_empty() => Err(error),
            _ => Ok(listing),
        }
    }

    fn add_member(
        &mut self,
        listing: &mut Listing,
        member: zip::Member,
        has_many_files: bool,
        depth: usize,
    ) -> Result<()> {
        let id = member.id.clone();
        self.add_or_skip(listing, &id, Rc::new(move || member.open()), has_many_files, depth)
    }

    fn add_or_skip(
        &mut self,
        listing: &mut Listing,
        name: &str,
        open_file: FileOpener,
        has_many_files: bool,
        depth: usize,
    ) -> Result<()> {
        let file = open_file()?;
        match self.add_file(listing, &file, open_file, has_many_files, depth) {
            // Skip notes, scripts and models in a directory or archive. For a directly selected file of a recognized
            // format, report the error.
            Err(error) if error.code == Code::UnknownFormat || name.contains('/') && is_non_trace_error(&error) => {
                listing.skipped_files.push((name.into(), error));
                Ok(())
            }
            // Archive corruption can cause any other error, so it is reported first.
            result => result.or_else(|error| file.bytes.verify().and(Err(error))),
        }
    }

    fn add_file(
        &mut self,
        listing: &mut Listing,
        file: &InputFile,
        open_file: FileOpener,
        has_many_files: bool,
        depth: usize,
    ) -> Result<()> {
        let buffered = if has_many_files { file.with_cache() } else { file.clone() };
        let head = buffered.read_up_to(0, HEAD_LENGTH)?;
        if zip::is_zip(&head) && depth < MAX_ARCHIVE_DEPTH {
            return self.add_archive(listing, file, has_many_files, depth);
        }
        let Some((format, mut arrays)) = read_arrays(&buffered, &head, &mut self.redactor)? else {
            let error = unsupported::make_format_error(
                file,
                &head,
                "an HDF5, NumPy, MATLAB, Riscure, LeCroy or zip file, nor a table of numbers",
            );
            if error.code == Code::UnknownFormat
                && unsupported::detect_unrelated_format(&head).is_none()
                && !is_plain_text(&file.name, &head)
            {
                let length = file.bytes.length();
                let bytes = match has_many_files && self.try_reserve(length) {
                    true => Rc::new(buffered.read_up_to(0, length as usize)?),
                    false => open_file()?.bytes,
                };
                listing.headerless.push(InputFile { name: file.name.clone(), bytes });
            }
            return Err(error);
        };
        listing.add_format(format);
        self.in_memory_bytes += sum_array_bytes(&arrays, true);
        ensure!(
            self.in_memory_bytes <= MAX_IN_MEMORY_BYTES,
            TooLarge,
            "{} brings the numbers that must be parsed and kept in memory past the limit of {} bytes. Give fewer \
             files, or save the traces with numpy.save.",
            file.name,
            format_thousands(MAX_IN_MEMORY_BYTES)
        );
        if has_many_files {
            self.close_file(&mut arrays, open_file)?;
        }
        listing.arrays.extend(arrays);
        Ok(())
    }

    fn add_archive(
        &mut self,
        listing: &mut Listing,
        file: &InputFile,
        has_many_files: bool,
        depth: usize,
    ) -> Result<()> {
        let zip::Members { arrays, partial_files, trace_files } = zip::list_members(file, &mut self.redactor)?;
        let ids: Vec<&str> = trace_files.iter().map(|member| member.id.as_str()).collect();
        // Numbered trace files form one capture. Otherwise the user selects one entry.
        let is_single_capture = ids.len() > 1 && group_into_series(&ids).len() == 1;
        let is_npz = partial_files.is_empty() && trace_files.is_empty();
        let initial_count = listing.arrays.len() + listing.entries.len() + listing.headerless.len();
        let mut members = arrays;
        if is_single_capture || trace_files.len() <= 1 {
            members.extend(partial_files);
        }
        if !is_npz {
            listing.add_format("zip");
        }
        for member in trace_files {
            let (id, size) = (member.id.clone(), member.size);
            members.extend(is_single_capture.then(|| member.clone()));
            listing.entries.extend((depth == 0).then(|| Entry {
                id,
                size,
                unopened: (!is_single_capture).then_some(member),
            }));
        }
        let has_many_files = has_many_files || members.len() > MANY_FILES_THRESHOLD;
        members.into_iter().try_for_each(|member| self.add_member(listing, member, has_many_files, depth + 1))?;
        ensure!(
            listing.arrays.len() + listing.entries.len() + listing.headerless.len() > initial_count,
            NoTraceFiles,
            "{} is a zip archive with no trace file in it. Choose a trace file.",
            file.name
        );
        Ok(())
    }

    /// Reserves `bytes` for preloading if they fit. Half of the memory limit is kept for arrays that must be in memory.
    fn try_reserve(&mut self, bytes: u64) -> bool {
        let fits = bytes <= MAX_PRELOAD_BYTES && self.in_memory_bytes + bytes <= MAX_IN_MEMORY_BYTES / 2;
        self.in_memory_bytes += if fits { bytes } else { 0 };
        fits
    }

    /// Releases the file's caches. Small arrays are preloaded; large ones reopen the file on demand.
    fn close_file(&mut self, arrays: &mut Vec<Array>, open_file: FileOpener) -> Result<()> {
        let load_arrays: ArrayLoader = Rc::new(move || {
            let file = open_file()?.with_cache();
            let result = read_arrays(&file, &file.read_up_to(0, HEAD_LENGTH)?, &mut KeyRedactor::default())?;
            Ok(result.unwrap_or_default().1)
        });
        let is_small = self.try_reserve(sum_array_bytes(arrays, false));
        for (index, array) in arrays.iter_mut().enumerate().filter(|(_, array)| !array.file.is_in_memory()) {
            let file = std::mem::replace(&mut array.file, Rc::new(ClosedFile));
            let Ok(matrix) = &mut array.matrix else { continue };
            *matrix = if is_small {
                array.file = Rc::new(matrix.read_raw(0..matrix.row_count, 0..matrix.column_count)?);
                file.verify()?;
                Matrix::from_bytes(array.file.clone(), matrix.number_type, matrix.row_count, matrix.column_count)
            } else {
                self.open_files.make_lazy_matrix(load_arrays.clone(), index, matrix)
            };
        }
        // Drop scalars: they are instrument settings that every file repeats.
        arrays.retain(|array| array.shape.iter().any(|&axis| axis != 1));
        Ok(())
    }
}

/// 8-bit samples can all be printable, but unlike text they contain no whitespace.
fn is_plain_text(name: &str, head: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    !head.iter().any(is_control) && (head.iter().any(u8::is_ascii_whitespace) || name.ends_with(".txt"))
}

fn is_non_trace_error(error: &Error) -> bool {
    use Code::{EmptyFile, GitLfsPointer, HtmlPage, KerasModel, NoTraceFiles, Pickled, UnsupportedFormat};
    matches!(error.code, EmptyFile | GitLfsPointer | HtmlPage | KerasModel | NoTraceFiles | Pickled | UnsupportedFormat)
}

/// Sums the sizes of the arrays that are in memory if `in_memory` is true, or of the other arrays if it is false.
pub(super) fn sum_array_bytes(arrays: &[Array], in_memory: bool) -> u64 {
    let matrices = arrays.iter().filter(|array| array.file.is_in_memory() == in_memory).flat_map(|array| &array.matrix);
    matrices.map(Matrix::byte_length).fold(0, u64::saturating_add)
}
