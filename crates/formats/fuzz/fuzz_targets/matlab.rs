//! Fuzzes the MATLAB reader. The input is a complete file. It is also read with its content compressed, because few
//! mutations of compressed data pass the checksum.

#![no_main]

use stillpoint_formats_fuzz::{make_file, read_every_field};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read_every_field(&[make_file("a.mat", bytes.to_vec())]);
    if let Some((header, content)) = bytes.split_at_checked(128) {
        let compressed = miniz_oxide::deflate::compress_to_vec_zlib(content, 0);
        let tag = [15, compressed.len() as u32].map(u32::to_le_bytes);
        read_every_field(&[make_file("a.mat", [header, tag.as_flattened(), &compressed].concat())]);
    }
});
