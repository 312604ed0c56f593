//! The checks on a capture when it is loaded, and their warnings.

use crate::harness::{MemoryCapture, SMALL_DEVICE, parse_settings, replace_keys};
use sca::{Code, Target};
use stillpoint_run::Settings;
use stillpoint_run::report::{Report, Verdict};

fn load_modified(modify: impl FnOnce(&mut MemoryCapture)) -> Report {
    let mut data = MemoryCapture::new(SMALL_DEVICE, &Settings::default());
    modify(&mut data);
    data.load_report(Settings::default()).unwrap()
}

fn get_only_warning(modify: impl FnOnce(&mut MemoryCapture)) -> (String, String) {
    let [warning] = load_modified(modify).warnings.try_into().unwrap();
    (warning.code, warning.message)
}

#[test]
fn clean_data_raises_no_warning() {
    for seed in 0..10 {
        let settings = Settings { seed, ..Settings::default() };
        let device = sca::Device { traces: [60, 600][seed as usize % 2], ..SMALL_DEVICE };
        assert_eq!(MemoryCapture::new(device, &settings).load_report(settings).unwrap().warnings, []);
    }
}

#[test]
fn blank_and_nan_rows_are_excluded_and_counted() {
    let (code, message) = get_only_warning(|data| {
        data.rows[5].fill(0.0);
        let metadata = &mut data.metadata;
        for field in [&mut metadata.plaintexts, &mut metadata.ciphertexts] {
            field.as_mut().unwrap()[3_599] = [0; 16];
        }
        metadata.keys.as_mut().unwrap()[3_599].fill(0);
    });
    assert_eq!((&*code, message.contains("2 traces")), ("zero-rows", true));

    let mut data = MemoryCapture::new(SMALL_DEVICE, &Settings::default());
    (data.rows[0][3], data.rows[2_700][55], data.rows[3_001][0]) = (f32::NAN, f32::INFINITY, 9.9e37);
    data.rows[2_800][..20].fill(f32::NAN);
    data.rows[100].fill(127.0);
    data.rows.iter_mut().for_each(|row| row[1] = 7.0);
    let report = data.evaluate(Settings::default());
    let expected_messages = ["1 trace with NaN", "1 trace far from", "Replaced 3 NaN"];
    assert!(
        report.warnings.len() == 3
            && report
                .warnings
                .iter()
                .zip(expected_messages)
                .all(|(warning, expected)| warning.message.contains(expected))
    );
    assert_eq!((report.verdict, report.settings.stop.attack_traces), (Verdict::Recovered, Some(299)));
}

#[test]
fn duplicates_of_training_rows_are_excluded_from_the_test_set() {
    let settings = parse_settings(r#"{"training": {"epochs": 40}, "subset": {"train": [0, 300]}}"#);
    let mut data = MemoryCapture::new(sca::Device { leak: sca::Leak::None, ..SMALL_DEVICE }, &settings);
    (0..300).for_each(|row| data.copy_row(row, 3_000 + row));
    data.copy_row(3_400, 3_401);
    let report = data.evaluate(settings);
    let messages: Vec<_> = report.warnings.iter().map(|warning| &warning.message).collect();
    assert!(
        messages[0].contains("300 traces of the test set for repeating the plaintext and key of training")
            && messages[1].contains("1 trace ")
    );
    assert_eq!(report.verdict, Verdict::Inconclusive);
}

#[test]
fn inconsistent_metadata_raises_a_warning() {
    assert_eq!(get_only_warning(|data| data.metadata.ciphertexts.as_mut().unwrap().reverse()).0, "ciphertext-mismatch");
    assert_eq!(get_only_warning(|data| replace_keys(data, |_| [0; 16])).0, "zero-key");
    let set_labels = |data: &mut MemoryCapture, byte| {
        data.metadata.labels =
            Some(Target { byte, ..Target::default() }.build_labelled(&data.metadata).unwrap().labels());
    };
    assert!(get_only_warning(|data| set_labels(data, 9)).1.contains("those of byte 9"));
    assert_eq!(load_modified(|data| set_labels(data, 2)).warnings, []);
}

#[test]
fn shifted_or_scaled_test_traces_are_detected() {
    for (scale, shift) in [(1.0, 5.0), (2.0, 0.0)] {
        let transform_test_rows =
            |data: &mut MemoryCapture| data.rows[3_000..].iter_mut().flatten().for_each(|x| *x = *x * scale + shift);
        assert_eq!(get_only_warning(transform_test_rows).0, "levelled");
    }
}

#[test]
fn a_test_key_that_occurs_in_training_is_flagged() {
    let has_same_key = |key: fn(usize) -> [u8; 16]| load_modified(|data| replace_keys(data, key)).same_key;
    assert!(has_same_key(|_| [1; 16]) && has_same_key(|row| [(row % 100) as u8; 16]));
    assert!(has_same_key(|row| std::array::from_fn(|byte| u8::from(byte != 2 && row >= 3_000))));
    assert!(!has_same_key(|row| [1 + u8::from(row >= 3_000); 16]));
}

#[test]
fn a_job_over_the_size_limit_is_rejected_before_reading() {
    let mut data = MemoryCapture::new(SMALL_DEVICE, &Settings::default());
    data.shape = sca::Shape { row_count: 1_000_000, sample_count: 1_000, profiling_row_count: None, ..data.shape };
    assert_eq!(data.load_report(Settings::default()).err().unwrap().code, Code::TooLarge);
}

#[test]
fn a_default_set_of_only_duplicates_is_moved() {
    let data = MemoryCapture::new(SMALL_DEVICE, &Settings::default());
    let with_duplicates = |rows: std::ops::Range<usize>| {
        let order: Vec<usize> = (0..1_000).map(|row| if rows.contains(&row) { 0 } else { row }).collect();
        data.select(&order)
    };
    for (rows, test) in [(700..1_000, [595, 700]), (700..850, [872, 1_000])] {
        assert_eq!(with_duplicates(rows).load_report(Settings::default()).unwrap().settings.subset.test, Some(test));
    }
    let error =
        with_duplicates(700..1_000).load_report(parse_settings(r#"{"subset": {"test": [850, 1000]}}"#)).unwrap_err();
    assert!(error.message.contains("repeat an earlier trace's plaintext"), "{error}");
}
