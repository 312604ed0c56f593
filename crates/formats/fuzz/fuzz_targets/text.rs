//! Fuzzes user-entered text. The input lines are a key, a field name, and then file names.

#![no_main]

use formats::{Mapping, write_npy};
use stillpoint_formats_fuzz::{make_file, open_and_read};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let mut next_line = || lines.next().filter(|line| !line.is_empty()).map(String::from);
    let mapping = Mapping { key: next_line(), traces: next_line(), ..Mapping::default() };
    let make_array_file = |(name, width): (&str, usize)| make_file(name, write_npy(&vec![1.0; 2 * width], &[2, width]));
    let files: Vec<_> = lines.zip([20, 16, 16, 20, 16, 48, 1]).map(make_array_file).collect();
    open_and_read(&files, &mapping);
});
