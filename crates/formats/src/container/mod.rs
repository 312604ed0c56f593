//! Detects file formats by content and lists the arrays in each file.

mod delimited;
mod file_cache;
mod hdf5;
mod lecroy;
mod listing;
mod matlab;
pub(crate) mod npy;
mod pack;
mod trs;
mod unsupported;
pub(crate) mod zip;

pub(crate) use listing::{Listing, MANY_FILES_THRESHOLD, is_hidden_file};
pub use pack::write_pack;
pub(crate) use unsupported::make_format_error;

use crate::array::Array;
use crate::bytes::InputFile;
use crate::text::{KeyRedactor, format_list, group_into_series};
use listing::FileLister;
use sca::{Code, Error, Result, ensure, format_thousands};

const MAX_ARRAYS: usize = 2_000;
/// Allows 100,000 single-trace files plus metadata files.
const MAX_FILES: usize = 101_000;
/// Number of leading bytes read for format detection. Covers every signature, including HDF5's after a user block.
pub(crate) const HEAD_LENGTH: usize = 8 << 10;

/// The combined contents of all input files.
pub(crate) struct Contents {
    /// The file names, separated by commas.
    pub names: String,
    pub listing: Listing,
    lister: FileLister,
}

impl Contents {
    /// Lists `files`. Archive entries that the user must select among are not opened.
    pub fn from_files(files: &[InputFile]) -> Result<Self> {
        let mut lister = FileLister::default();
        let listings = match pack::unpack(files, &mut lister)? {
            Some(listings) => listings,
            None => {
                let named_files = lister.assign_names(files)?;
                let list_one = |(_, file): &(usize, InputFile)| {
                    Ok((file.name.clone(), lister.list_file(file, named_files.len())?))
                };
                named_files.iter().map(list_one).collect::<Result<_>>()?
            }
        };
        let names = summarize_names(&listings.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
        let mut listing = Listing::default();
        listings.into_iter().for_each(|(_, file_listing)| listing.merge(file_listing));
        Ok(Self { names, listing, lister })
    }

    /// Returns the format names, such as "HDF5" or "zip + HDF5".
    pub fn get_format(&self) -> String {
        if self.listing.formats.is_empty() { "bare numbers".into() } else { self.listing.formats.join(" + ") }
    }

    pub fn redactor(&self) -> &KeyRedactor {
        &self.lister.redactor
    }

    /// Opens the archive entry at `index` and adds its arrays.
    pub fn open_entry(&mut self, index: usize) -> Result<()> {
        if let Some(member) = self.listing.entries[index].unopened.take() {
            self.listing.merge(self.lister.list_entry(member)?);
        }
        Ok(())
    }
}

/// Formats `names` as a list, collapsing each series of more than 4 names into one item.
pub(crate) fn summarize_names(names: &[&str]) -> String {
    let mut labels = Vec::new();
    for series in group_into_series(names) {
        match series.members.len() {
            ..=4 => labels.extend(series.members.iter().map(|&index| (index, names[index].to_string()))),
            count => labels.push((series.members[0], format!("{} ({} files)", series.label, format_thousands(count)))),
        }
    }
    labels.sort_unstable();
    format_list(&labels.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>())
}

/// Returns the format name and the arrays of `file`, or `None` if the format is unknown.
fn read_arrays(
    file: &InputFile,
    head: &[u8],
    redactor: &mut KeyRedactor,
) -> Result<Option<(&'static str, Vec<Array>)>> {
    Ok(if npy::is_npy(head) {
        Some(("NumPy", npy::list_arrays(file)?))
    } else if hdf5::is_hdf5(head) {
        Some(("HDF5", hdf5::list_arrays(file, redactor)?))
    } else if let Some(arrays) = lecroy::list_arrays(file, head)? {
        Some(("LeCroy", arrays))
    } else if let Some(arrays) = matlab::list_arrays(file, head, redactor)? {
        Some(("MATLAB", arrays))
    } else if let Some(arrays) = delimited::list_arrays(file, head, redactor)? {
        Some(("text", arrays))
    } else {
        trs::list_arrays(file)?.map(|arrays| ("Riscure TRS", arrays))
    })
}

pub(crate) fn ensure_field_limit(name: &str, field_count: usize) -> Result<()> {
    ensure!(
        field_count <= MAX_ARRAYS,
        TooManyFields,
        "{name} brings the count of fields past the limit of {}. Save the traces as one array, with a row for each.",
        format_thousands(MAX_ARRAYS)
    );
    Ok(())
}

fn ensure_file_limit(file_count: usize) -> Result<()> {
    ensure!(
        file_count <= MAX_FILES,
        TooManyFiles,
        "There are more files than the limit of {}. Give fewer, or save the traces as one array, with a row for each.",
        format_thousands(MAX_FILES)
    );
    Ok(())
}

fn make_corruption_error(name: &str, reason: &str) -> Error {
    Error::new(Code::DamagedFile, format!("{name} is damaged: {reason}. Save, download or copy it again."))
}
