//! Decodes a chunk by applying its filter pipeline in reverse.

use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::filters::{FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_SCALEOFFSET, FILTER_SHUFFLE};
use hdf5_reader::filters::{deflate, fletcher32, scaleoffset, shuffle};
use hdf5_reader::messages::filter_pipeline::FilterDescription as Filter;
use sca::{Result, ensure};

const FILTER_LZF: u16 = 32_000;

pub(super) fn ensure_supported(id: &str, filter: &Filter) -> Result<()> {
    let name = match filter.id {
        4 => "szip",
        5 => "N-bit",
        307 => "bzip2",
        32_001 | 32_026 => "Blosc",
        32_004 => "LZ4",
        32_008 => "bitshuffle",
        32_013 => "ZFP",
        32_015 => "Zstandard",
        _ => filter.name.as_deref().unwrap_or("unnamed"),
    };
    ensure!(
        matches!(filter.id, FILTER_DEFLATE | FILTER_SHUFFLE | FILTER_FLETCHER32 | FILTER_SCALEOFFSET | FILTER_LZF),
        UnsupportedFilter,
        "{id} is compressed with the {name} filter ({}), which is not supported. Repack it with gzip: h5repack -f \
         GZIP=4 in.h5 out.h5",
        filter.id
    );
    Ok(())
}

/// Bit `i` of `skip_mask` is set if filter `i` was not applied to this chunk. The result has exactly `length` bytes.
pub(super) fn decode(mut chunk: Vec<u8>, filters: &[Filter], skip_mask: u32, length: usize) -> Hdf5Result<Vec<u8>> {
    let filter_error = || Hdf5Error::FilterError(String::new());
    // Intermediate results can be slightly longer than the decoded chunk.
    let limit = length + length / 8 + 1_024;
    for (index, filter) in filters.iter().enumerate().rev() {
        chunk = match filter.id {
            _ if skip_mask.unbounded_shr(index as u32) & 1 != 0 => continue,
            FILTER_DEFLATE => deflate::decompress_with_limit(&chunk, limit)?,
            FILTER_SHUFFLE => {
                shuffle::unshuffle(&chunk, *filter.client_data.first().ok_or_else(filter_error)? as usize)
            }
            FILTER_FLETCHER32 => fletcher32::verify_and_strip(&chunk)?,
            FILTER_SCALEOFFSET => scaleoffset::decompress_with_limit(&chunk, &filter.client_data, limit)?,
            FILTER_LZF => {
                let mut decoded = vec![0; limit];
                let bytes_written = lzf_rust::decompress(&chunk, &mut decoded).map_err(|_| filter_error())?;
                decoded.truncate(bytes_written);
                decoded
            }
            _ => return Err(filter_error()),
        };
    }
    if chunk.len() == length { Ok(chunk) } else { Err(filter_error()) }
}
