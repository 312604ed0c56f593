//! Tests that malformed files produce specific errors and never cause a panic.

use crate::support::{Case, FIXTURE_DIRECTORY, ReadMonitor, check_all_cases, open_and_read};
use crate::support::{inspect, open};
use rand::{RngExt, SeedableRng};
use sca::Code;
use sca::random::SeededRng;
use std::{fs, rc::Rc};

const FORMAT_CASE_NAMES: [&str; 7] = [
    "hdf5-clean",
    "hdf5-gzip",
    "npy-all-in-records",
    "npz-compressed",
    "zip-one-entry",
    "trs-v2-float",
    "trs-odd-tags",
];

#[test]
fn reports_each_error_before_any_large_read() {
    check_all_cases(Case::load_all().into_iter().filter(|case| case.code.is_some()), 50, |case| {
        let monitor = Rc::new(ReadMonitor::default());
        let error = open_and_read(&case.open_monitored_files(&monitor), &case.mapping).unwrap_err();
        assert!(Some(error.code) == case.code && error.message.contains(&case.expected_message), "{error:?}");
        assert!(monitor.byte_count.get() < 1 << 20);
        assert_eq!(open(&case.open_files(), &case.mapping).is_ok(), case.is_openable);
        match inspect(&case.open_files(), &case.mapping) {
            Ok(inspection) if case.is_openable => assert_eq!(inspection.problem, None),
            Ok(inspection) => {
                assert!(case.is_inspectable && inspection.shape.is_none());
                assert_eq!(inspection.problem.unwrap().message, error.message);
            }
            Err(inspect_error) => assert!(!case.is_inspectable && inspect_error == error, "{inspect_error:?}"),
        }
    });
}

#[test]
fn propagates_read_errors() {
    for case in FORMAT_CASE_NAMES.map(Case::from_name) {
        let baseline = Rc::new(ReadMonitor::default());
        open_and_read(&case.open_monitored_files(&baseline), &case.mapping).unwrap();
        for read_count in 0..baseline.read_count.get() {
            let monitor = Rc::new(ReadMonitor { read_limit: Some(read_count).into(), ..ReadMonitor::default() });
            assert_eq!(
                open_and_read(&case.open_monitored_files(&monitor), &case.mapping).unwrap_err().code,
                Code::UnreadableFile,
                "{}",
                case.name
            );
        }
    }
}

#[test]
fn random_header_corruption_never_panics() {
    let mut rng = SeededRng::seed_from_u64(6);
    for case in FORMAT_CASE_NAMES.map(Case::from_name) {
        let (mut files, original) = (case.open_files(), fs::read(FIXTURE_DIRECTORY.join(&case.files[0])).unwrap());
        let mut rejected_count = 0;
        for _ in 0..300 {
            let mut corrupted = original.clone();
            for _ in 0..3 {
                let max_offset = 1 << rng.random_range(5..13);
                let position = rng.random_range(0..max_offset);
                corrupted[if rng.random_bool(0.8) { position } else { original.len() - 1 - position }] = rng.random();
            }
            files[0].bytes = Rc::new(corrupted);
            let is_inspected = inspect(&files, &case.mapping).is_ok();
            let is_loaded = open_and_read(&files, &case.mapping).is_ok();
            assert!(is_inspected || !is_loaded);
            rejected_count += usize::from(!is_loaded);
        }
        assert!(rejected_count > 30, "{}: only {rejected_count} of 300 corrupted files were rejected", case.name);
    }
}
