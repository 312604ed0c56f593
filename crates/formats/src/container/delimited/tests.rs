use super::*;
use crate::bytes::{BLOCK_SIZE, Bytes};
use crate::container::HEAD_LENGTH;
use rand::{RngExt, SeedableRng};
use sca::random::SeededRng;
use std::{cell::Cell, rc::Rc};

const KEY: &str = "2b7e151628aed2a6abf7158809cf4f3c";

fn read_bytes(bytes: Rc<dyn Bytes>) -> Result<Option<Vec<Array>>> {
    let file = InputFile { name: "a".into(), bytes };
    list_arrays(&file, &file.read_up_to(0, HEAD_LENGTH)?, &mut KeyRedactor::default())
}

fn read_text(text: &str) -> Result<Option<Vec<Array>>> {
    read_bytes(Rc::new(text.as_bytes().to_vec()))
}

fn read_values(array: &Array) -> Vec<f32> {
    let matrix = array.matrix.as_ref().unwrap();
    matrix.read_floats(0..matrix.row_count, 0..matrix.column_count).unwrap()
}

fn read_single_array(text: &str) -> Array {
    let mut arrays = read_text(text).unwrap().unwrap_or_default();
    assert_eq!(arrays.iter().map(|array| &array.id).collect::<Vec<_>>(), ["a"], "{text}");
    arrays.remove(0)
}

/// Returns the error message for the file, or for its first unreadable array.
fn get_error_message(text: &str) -> String {
    let first_array_error = |arrays: Option<Vec<Array>>| arrays?.into_iter().find_map(|array| array.matrix.err());
    read_text(text)
        .map_or_else(Some, first_array_error)
        .unwrap_or_else(|| panic!("expected an error for {text}"))
        .message
}

fn get_sample(row: usize) -> f32 {
    (row * 37 % 101) as f32 / 8.0 - 5.0
}

/// Generates 300 rows from `pattern`, replacing `N` with the row index, `T` with the time and `V` with the sample.
fn generate_export(preamble: &str, pattern: &str) -> String {
    let row = |row: usize| {
        let time = format!("{:.5e}", row as f64 * 4e-9 - 1e-7);
        pattern.replace('N', &row.to_string()).replace('T', &time).replace('V', &get_sample(row).to_string()) + "\r\n"
    };
    preamble.to_string() + &(0..300).map(row).collect::<String>()
}

#[test]
fn reads_oscilloscope_export_as_one_vector() {
    let lecroy = "LECROYHDO4104,18445,Waveform\nSegments,1,SegmentSize,300\n";
    let to_decimal_commas = |text: String| text.replace('.', ",");
    for text in [
        generate_export(&format!("{lecroy}Ampl\n"), "V"),
        generate_export(
            &format!("{lecroy}Segment,TrigTime,TimeSinceSegment1\n#1,01-Jan-2020 12:00:00,0\nTime,Ampl\n"),
            "T,V",
        ),
        generate_export("Model,MSO54\nSample Interval,4e-09\nRecord Length,300\n\nTIME,CH1\n", "T,V"),
        generate_export("", ",,,T,V,").replacen(",,", "\"Record Length\",300,Points", 1).replacen(
            "\n,,",
            "\nSource,CH1,",
            1,
        ),
        generate_export("x-axis,1\nsecond,Volt\n", "T,V"),
        generate_export("X,CH1,Start,Increment,\nSequence,VOLT,-1e-07,4e-09\n", "N,V,"),
        to_decimal_commas(generate_export("Zeit;Kanal A\n(us);(V)\n\n", "T;V")),
        to_decimal_commas(generate_export("", "V")),
        to_decimal_commas(generate_export("", "T V")),
        generate_export("C1\n", "V"),
        generate_export(",0\n", "N,V"),
        generate_export("% time, volts\n", "  T\t V"),
    ] {
        let array = read_single_array(&text);
        assert_eq!(array.shape, [300], "{text}");
        assert_eq!(read_values(&array), (0..300).map(get_sample).collect::<Vec<_>>(), "{text}");
    }
}

#[test]
fn reads_each_channel_even_if_linearly_increasing() {
    for (preamble, names) in [
        ("x-axis,1,2\nsecond,Volt,Volt\n", ["a/1", "a/2"]),
        ("Sample Interval,4e-09,4e-09\nTIME,CH1,CH2\n", ["a/CH1", "a/CH2"]),
        (&format!("t,{KEY}.trs,a/b\n"), ["a/….trs", "a/a b"]),
    ] {
        let arrays = read_text(&generate_export(preamble, "T,V,N")).unwrap().unwrap();
        assert_eq!(arrays.iter().map(|array| &array.id).collect::<Vec<_>>(), names);
        assert_eq!((read_values(&arrays[0])[299], read_values(&arrays[1])[299]), (get_sample(299), 299.0));
    }
}

#[test]
fn reads_key_in_common_notations_as_16_bytes() {
    let key = u128::from_str_radix(KEY, 16).unwrap().to_be_bytes();
    let format_key = |format_byte: fn(u8) -> String, separator: &str| key.map(format_byte).join(separator);
    for text in [
        format!("Key\n0x{KEY}"),
        format!("key = {KEY}\n"),
        "2b7e1516 28aed2a6 abf71588 09cf4f3c".into(),
        format_key(|byte| format!("{byte:02X}"), "-"),
        format_key(|byte| format!("{byte:x}"), "\n"),
        format_key(|byte| byte.to_string(), "\n"),
        format_key(|byte| format!("\\x{byte:02x}"), ""),
        format!("[{}]", format_key(|byte| format!("{byte:3}"), " ")),
    ] {
        let array = read_single_array(&text);
        assert_eq!((&array.shape[..], read_values(&array)), (&[16][..], key.map(f32::from).to_vec()), "{text}");
    }
}

#[test]
fn infers_radix_from_all_values() {
    let rows = "00 01 02 03 04 05 06 07 08 09 10 11 12 13 14 15\n".repeat(1_000);
    let with_last = |byte: &str| format!("{rows}{}{byte}\n", "00 ".repeat(15));
    assert_eq!(["0a", "100"].map(|byte| read_values(&read_single_array(&with_last(byte)))[15]), [21.0, 15.0]);
    assert!(get_error_message(&with_last("99")).contains("could be hex or decimal"));
}

#[test]
fn selects_smallest_element_type() {
    for (last, name) in [("255", "u8"), ("-1", "i8"), ("-200", "i16"), ("40000", "u16"), ("0.5", "f32"), ("inf", "f32")]
    {
        let array = read_single_array(&format!("{}{last}\n", "7\n90\n".repeat(5_000)));
        assert_eq!(array.type_name, name);
        assert_eq!(read_values(&array)[9_998..], [7.0, 90.0, last.parse().unwrap()]);
    }
    assert_eq!(read_single_array("1000000000.25\n1000000001.5\n1000000000.75\n").type_name, "f64");
}

#[test]
fn parses_random_tables_across_block_boundaries() {
    let mut rng = SeededRng::seed_from_u64(7);
    for (column_count, delimiter, line_ending, separator) in
        [(1, ",", "\r\n", "."), (70, ";", "\r", ","), (60_000, "\t", "\n", ".")]
    {
        let (mut text, mut expected) = (String::new(), Vec::new());
        while text.len() < BLOCK_SIZE + BLOCK_SIZE / 8 {
            let mut cell = |_| {
                let (value, precision) = (rng.random_range(-99.0..99.0), rng.random_range(0..18));
                let cell =
                    if rng.random_bool(0.1) { format!("{value:.precision$E}") } else { format!("{value:.precision$}") };
                expected.push(cell.parse::<f64>().unwrap() as f32);
                cell.replace('.', separator)
            };
            text += &((0..column_count).map(&mut cell).collect::<Vec<_>>().join(delimiter) + line_ending);
        }
        assert!(read_values(&read_single_array(&text)) == expected);
        let last_line = sca::format_thousands(expected.len() / column_count + 1);
        assert!(
            get_error_message(&(text + "The end" + line_ending)).starts_with(&format!("Line {last_line} of a holds"))
        );
    }
}

#[test]
fn reports_malformed_rows() {
    for (text, expected_message) in [
        (generate_export("Time,Ampl\n0,n/a\n", "T,V"), "Line 2 of a holds something that is not a number in column 2"),
        (generate_export("about 0,1\n", "T,V"), "Line 1 of a holds something that is not a number in column 1"),
        (generate_export("#N/A\n", "V"), "Line 1 of a holds something that is not a number"),
        (generate_export("", "V") + "1,5\n", "Line 301 of a mixes points and commas"),
        ("38\n41\n".repeat(50) + "1e\n38\n", "Line 101 of a holds something that is not a number"),
        ("987;1,234;1,002\n".repeat(3), "between thousands"),
        ("38,5\n41,25\n36,75\n".into(), "or one with a decimal comma"),
        (format!("{KEY}\n{}\n{KEY}\n", &KEY[2..]), "Line 2 of a has 15 values in its list where the first row has 16"),
        (format!("{}\n{KEY}\n{KEY}\n", &KEY[..12]), "has 16 values in its list where the first row has 6"),
        (format!("{KEY}\n{KEY}\n{}", &KEY[..27]), "truncated: it ends within line 3"),
    ] {
        assert!(get_error_message(&text).contains(expected_message), "{}", get_error_message(&text));
    }
}

#[test]
fn unmatched_quote_does_not_merge_rows() {
    let text = generate_export("Time,Ampl,remarks\n", "T,V,ok").replacen("ok", "\"ok", 2);
    assert_eq!(read_single_array(&text).shape, [300]);
}

#[test]
fn rejects_non_tabular_text() {
    for text in [
        "",
        "3\n",
        "Traces of AES, taken in 2020.\n\nThere are 5,000 of them.\n",
        "[Trace Config]\nnumTraces = 800\nnumPoints = 40\ngain=45\n",
        "{\n \"rate\": 5e6,\n \"window\": [\n  100,\n  200\n ],\n \"gain\": 45\n}\n",
        "<!DOCTYPE html>\n<html><body>\n404\n</body></html>\n",
        &format!("version https://git-lfs.github.com/spec/v1\noid sha256:{KEY}{KEY}\nsize 46566904\n"),
        "1,2\n3,\0\n",
    ] {
        assert!(read_text(text).unwrap().is_none(), "{text}");
    }
}

/// A 100 GB source that repeats a pattern and counts the bytes read.
struct RepeatingBytes(&'static [u8], Cell<usize>);

impl Bytes for RepeatingBytes {
    fn length(&self) -> u64 {
        100_000_000_000
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.1.set(self.1.get() + out.len());
        let pattern = self.0.iter().cycle().skip(offset as usize % self.0.len());
        out.iter_mut().zip(pattern).for_each(|(out, &byte)| *out = byte);
        Ok(())
    }
}

#[test]
fn rejects_oversized_input_early() {
    for (pattern, expected_message, block_count) in
        [(&b"0.5,1.5,0.25\n"[..], "past the limit of 1,024 MiB", 1), (b"0.5,", "16 MiB", 4)]
    {
        let bytes = Rc::new(RepeatingBytes(pattern, Cell::new(0)));
        let error = read_bytes(bytes.clone()).err().unwrap();
        assert!(error.code == Code::TooLarge && error.message.contains(expected_message), "{error:?}");
        assert_eq!(bytes.1.get(), HEAD_LENGTH + block_count * BLOCK_SIZE);
    }
}
