//! Fuzzes the Riscure reader, which receives any input without another format's signature. The input is a complete
//! file.

#![no_main]

use stillpoint_formats_fuzz::{make_file, read_every_field};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| read_every_field(&[make_file("a.trs", bytes.to_vec())]));
