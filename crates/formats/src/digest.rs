//! Computes the hash that identifies a capture in a report.

use crate::InputFile;
use crate::bytes::BLOCK_SIZE;
use sca::Result;
use sha2::{Digest, Sha256};

/// Returns the SHA-256 of `files` in hex, calling `on_progress` with the progress from 0 to 1.
///
/// For several files, it is the SHA-256 of their sorted hashes, one per line. The result is thus independent of file
/// names and order, and does not expose the hash of a key file.
pub fn compute_sha256(files: &[InputFile], on_progress: &mut dyn FnMut(f32)) -> Result<String> {
    let (total_bytes, mut bytes_done) = (files.iter().map(|file| file.bytes.length()).sum::<u64>(), 0);
    let mut hash_file = |file: &InputFile| {
        let mut hasher = Sha256::new();
        for offset in (0..file.bytes.length()).step_by(BLOCK_SIZE) {
            let block = file.read_up_to(offset, BLOCK_SIZE)?;
            hasher.update(&block);
            bytes_done += block.len() as u64;
            on_progress(bytes_done as f32 / total_bytes as f32);
        }
        Ok(hex::encode(hasher.finalize()))
    };
    let mut hashes = files.iter().map(&mut hash_file).collect::<Result<Vec<_>>>()?;
    hashes.sort_unstable();
    Ok(if hashes.len() == 1 { hashes.remove(0) } else { hex::encode(Sha256::digest(hashes.join("\n") + "\n")) })
}
