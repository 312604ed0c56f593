//! The input is a whole text file.

#![no_main]

use stillpoint_formats_fuzz::{file, read_every_field};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| read_every_field(&[file("traces.csv", bytes.to_vec())]));
