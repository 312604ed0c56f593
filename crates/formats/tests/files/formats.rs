//! Tests that one capture yields the same traces and metadata in every file format.

use crate::support::{Case, FIXTURE_DIRECTORY, ReadMonitor, check_all_cases, to_floats};
use crate::support::{inspect, open};
use rand::{RngExt, SeedableRng};
use sca::{Code, SampleType, TraceSource, random::SeededRng};
use std::{fs, ops::Range, rc::Rc};
use stillpoint_formats::{Mapping, Requirement};

const SAMPLE_COUNT: usize = 40;

fn read_reference(case: &Case, field: &str) -> Vec<u8> {
    fs::read(FIXTURE_DIRECTORY.join("truth").join(case.reference.as_ref().unwrap()).join(field)).unwrap()
}

fn assert_window(case: &Case, source: &dyn TraceSource, rows: Range<usize>, samples: Range<usize>) {
    let [row_offset, sample_offset] = case.window_origin.unwrap_or_default();
    let file_rows = row_offset + rows.start..row_offset + rows.end;
    let mut progress = Vec::new();
    let window = sample_offset + samples.start..sample_offset + samples.end;
    let traces = source.read_traces(file_rows.clone(), window, &mut |rows_read| progress.push(rows_read)).unwrap();
    let reference_samples: Vec<f32> =
        read_reference(case, "traces").as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let expected: Vec<f32> =
        rows.clone().flat_map(|row| reference_samples[row * SAMPLE_COUNT..][samples.clone()].to_vec()).collect();
    assert!(to_floats(&traces) == expected, "samples {samples:?} of rows {rows:?}");
    assert_eq!(traces.sample_type(), source.shape().sample_type);
    assert!(progress.is_sorted() && progress.last() == Some(&rows.len()));

    let metadata = source.read_metadata(file_rows).unwrap();
    for (field, width, actual) in [
        ("plaintexts", 16, metadata.plaintexts.map(Vec::into_flattened)),
        ("ciphertexts", 16, metadata.ciphertexts.map(Vec::into_flattened)),
        ("keys", 16, metadata.keys.map(|keys| keys.iter().flat_map(sca::Key::first_round_key).collect())),
        ("masks", 16, metadata.masks.map(|masks| masks.into_iter().collect())),
        ("labels", 1, metadata.labels),
    ] {
        let is_stored = matches!(field, "plaintexts" | "keys") || case.optional_fields.iter().any(|name| name == field);
        let expected = is_stored.then(|| read_reference(case, field)[rows.start * width..rows.end * width].to_vec());
        assert!(actual == expected, "{field} of rows {rows:?}");
    }
}

fn load_valid_cases() -> impl Iterator<Item = Case> {
    Case::load_all().into_iter().filter(|case| case.reference.is_some())
}

#[test]
fn all_formats_return_reference_values() {
    check_all_cases(load_valid_cases(), 70, |case| {
        let source = open(&case.open_files(), &case.mapping).unwrap();
        let (shape, row_count) = (source.shape(), read_reference(case, "labels").len());
        assert_eq!(
            (shape.row_count, shape.sample_count),
            case.window_origin.map_or((row_count, SAMPLE_COUNT), |_| (60_000, 100_000))
        );
        assert_eq!(shape.profiling_row_count, case.has_test_set.then_some(600));
        assert_eq!(source.warnings().into_iter().map(|warning| warning.code).collect::<Vec<_>>(), case.warnings);
        let exported_text = format!("{} {:?}", source.get_label(), source.warnings());
        for file in case.open_files() {
            let extension = file.name.rfind('.').map_or(&*file.name, |dot_index| &file.name[dot_index..]);
            assert!(!exported_text.contains(extension), "{exported_text} names {}", file.name);
        }

        assert_window(case, &source, 0..row_count, 0..SAMPLE_COUNT);
        let mut rng = SeededRng::seed_from_u64(5);
        let mut random_range = |length: usize| {
            let start = rng.random_range(0..length);
            start..rng.random_range(start..length) + 1
        };
        for _ in 0..8 {
            assert_window(case, &source, random_range(row_count), random_range(SAMPLE_COUNT));
        }
    });
}

#[test]
fn resolved_mapping_is_equivalent_and_idempotent() {
    check_all_cases(load_valid_cases(), 70, |case| {
        let inspection = inspect(&case.open_files(), &case.mapping).unwrap();
        assert_eq!(inspection.problem, None);
        assert_eq!(inspect(&case.open_files(), &inspection.mapping).unwrap().mapping, inspection.mapping);
        let source = open(&case.open_files(), &inspection.mapping).unwrap();
        assert_eq!(inspection.shape, Some(source.shape()));
        assert_window(case, &source, 0..read_reference(case, "labels").len(), 0..SAMPLE_COUNT);
    });
}

#[test]
fn preserves_8_and_16_bit_sample_types() {
    use SampleType::{F32, I8, I16, U8, U16};
    let names = ["clean", "u1", "big-i2", "little-u2", "little-i4", "little-f2", "big-f8", "sets-of-two-types"];
    let source = |name| open(&Case::from_name(&format!("hdf5-{name}")).open_files(), &Mapping::default()).unwrap();
    assert_eq!(names.map(|name| source(name).shape().sample_type), [I8, U8, I16, U16, F32, F32, F32, F32]);
}

#[test]
fn inspection_lists_fields_with_previews() {
    let case = Case::from_name("hdf5-clean");
    let inspection = inspect(&case.open_files(), &case.mapping).unwrap();
    assert_eq!((inspection.format.as_str(), inspection.fields.len()), ("HDF5", 14));
    let key = inspection.fields.iter().find(|field| field.id == "traces.h5/Attack_traces/metadata/key").unwrap();
    assert_eq!((&key.shape[..], key.type_name.as_str()), (&[200.0, 16.0][..], "u8"));
    assert_eq!(key.preview, "2b 7e 15 16 28 ae d2 a6 ab f7 15 88 09 cf 4f 3c");
    assert_eq!(inspection.mapping.test.unwrap().keys.as_ref(), Some(&key.id));
}

#[test]
fn empty_name_disables_field_or_test_set() {
    let mapping = serde_json::from_str(r#"{ "labels": "", "test": { "traces": "" } }"#).unwrap();
    let source = open(&Case::from_name("hdf5-clean").open_files(), &mapping).unwrap();
    assert_eq!((source.shape().row_count, source.shape().profiling_row_count), (600, None));
    assert_eq!(source.read_metadata(0..600).unwrap().labels, None);
}

#[test]
fn assigns_unique_ids_to_unnamed_and_duplicate_files() {
    let mut files = Case::from_name("npy-fortran").open_files();
    for (file, name) in files.iter_mut().zip(["a", "a (3)", "a", ""]) {
        file.name = name.into();
    }
    let mapping = serde_json::from_str(r#"{ "keys": "a (3)", "plaintexts": "a (3) (3)" }"#).unwrap();
    assert_eq!(inspect(&files, &mapping).unwrap().mapping.traces.unwrap(), "file");
    let case = Case { optional_fields: Vec::new(), ..Case::from_name("npy-fortran") };
    assert_window(&case, &open(&files, &mapping).unwrap(), 0..800, 0..SAMPLE_COUNT);
}

#[test]
fn manual_key_overrides_stored_keys_of_its_sets() {
    let files = Case::from_name("hdf5-clean").open_files();
    let manual_key = Mapping { key: Some("07".repeat(16)), ..Mapping::default() };
    let for_test = Mapping { test: Some(Box::new(manual_key.clone())), ..Mapping::default() };
    let first_bytes = |mapping| {
        let keys = open(&files, mapping).unwrap().read_metadata(599..601).unwrap().keys.unwrap();
        [keys[0][0], keys[1][0]]
    };
    assert_eq!([&manual_key, &for_test].map(first_bytes), [[7, 7], [0x2b, 7]]);
}

#[test]
fn metadata_opens_without_traces() {
    for (name, profiling_rows) in [("zaid", Some(600)), ("chipwhisperer", None), ("sparse-npy", None)] {
        let files = Case::from_name(name).open_files();
        let with_traces = stillpoint_formats::open(&files, &Mapping::default(), Requirement::KeyWithoutTraces).unwrap();
        let metadata_files: Vec<_> = files.into_iter().filter(|file| !file.name.contains("traces")).collect();
        let without_traces =
            stillpoint_formats::open(&metadata_files, &Mapping::default(), Requirement::KeyWithoutTraces).unwrap();
        let row_count = with_traces.shape().row_count;
        assert_eq!(
            (
                without_traces.shape().row_count,
                without_traces.shape().sample_count,
                without_traces.shape().profiling_row_count
            ),
            (row_count, 0, profiling_rows)
        );
        assert!(without_traces.read_metadata(0..row_count) == with_traces.read_metadata(0..row_count), "{name}");
        assert_eq!(open(&metadata_files, &Mapping::default()).err().unwrap().code, Code::MissingField);
    }
}

#[test]
fn reads_only_requested_window_of_large_file() {
    check_all_cases(load_valid_cases().filter(|case| case.name.starts_with("sparse")), 4, |case| {
        let monitor = Rc::new(ReadMonitor::default());
        inspect(&case.open_monitored_files(&monitor), &case.mapping).unwrap();
        assert!(
            monitor.read_count.get() <= 12 && monitor.byte_count.get() < 2 << 20,
            "{:?} {:?}",
            monitor.read_count,
            monitor.byte_count
        );
        assert_window(
            case,
            &open(&case.open_monitored_files(&monitor), &case.mapping).unwrap(),
            0..800,
            0..SAMPLE_COUNT,
        );
        // The requested window spans 800 rows of 100,000 samples.
        assert!(
            monitor.read_count.get() <= 50 && monitor.byte_count.get() < 84_000_000,
            "{:?} {:?}",
            monitor.read_count,
            monitor.byte_count
        );
        assert!(monitor.max_read_length.get() <= 4 << 20);
    });
}
