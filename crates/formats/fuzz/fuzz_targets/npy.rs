//! Fuzzes the NumPy reader. The input is the text of a header.

#![no_main]

use formats::Predictions;
use stillpoint_formats_fuzz::{make_file, read_every_field};

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let length = (header.len() as u32).to_le_bytes();
    let files = [make_file("a.npy", [b"\x93NUMPY\x02\x00", &length[..], header, &[1; 4_096]].concat())];
    read_every_field(&files);
    if let Ok(predictions) = Predictions::open(&files) {
        let last_epoch = predictions.read_epoch(predictions.epoch_count() - 1).unwrap();
        assert_eq!(last_epoch.len(), predictions.row_count() * predictions.class_count());
    }
});
