//! Tests multi-file captures and packs.

use crate::support::{Case, ReadMonitor, check_all_cases, inspect, open, to_floats};
use sca::{Code, TraceSource};
use std::rc::Rc;
use stillpoint_formats::{InputFile, Mapping, write_npy, write_pack};

fn make_file(name: impl Into<String>, bytes: Vec<u8>) -> InputFile {
    InputFile { name: name.into(), bytes: Rc::new(bytes) }
}

fn pack_files(files: &[InputFile]) -> sca::Result<Vec<InputFile>> {
    let mut bytes = Vec::new();
    Ok(match write_pack(files, &mut |chunk, _| bytes.extend(chunk))? {
        Some(unpacked_indices) => [make_file("", bytes)]
            .into_iter()
            .chain(unpacked_indices.into_iter().map(|index| files[index].clone()))
            .collect(),
        None => files.to_vec(),
    })
}

#[test]
fn pack_returns_same_data_and_errors_as_source_files() {
    check_all_cases(Case::load_all().into_iter().filter(|case| case.window_origin.is_none()), 150, |case| {
        let read_content = |files: &[InputFile]| {
            let mut inspection = inspect(files, &case.mapping)?;
            inspection.fields.iter_mut().for_each(|field| field.preview.clear());
            let data = open(files, &case.mapping).and_then(|source| {
                let shape = source.shape();
                Ok((
                    to_floats(&source.read_traces(0..shape.row_count, 0..shape.sample_count, &mut |_| ())?),
                    source.read_metadata(0..shape.row_count)?,
                ))
            });
            Ok((inspection, data))
        };
        let expected: sca::Result<_> = read_content(&case.open_files());
        assert!(pack_files(&case.open_files()).and_then(|files| read_content(&files)) == expected);
    });
}

#[test]
fn small_files_are_read_once_and_never_after_packing() {
    let (case, monitor) = (Case::from_name("each-npy"), Rc::new(ReadMonitor::default()));
    let files = pack_files(&case.open_monitored_files(&monitor)).unwrap();
    assert_eq!((files.len(), monitor.read_count.get()), (1, case.files.len() as u64));
    assert_eq!(inspect(&files, &case.mapping).unwrap().name, "key.npy, plaintexts.npy, trace_*.npy (800 files)");
}

#[test]
fn random_access_files_are_not_packed() {
    assert_eq!(write_pack(&Case::from_name("hdf5-clean").open_files(), &mut |_, _| ()), Ok(None));
}

#[test]
fn opens_100_000_files_in_order_and_enforces_file_limit() {
    let trace = |number: usize| make_file(format!("run/{number}.npy"), write_npy(&[number as f32, 0.0], &[2]));
    let mut files: Vec<_> = (0..100_000).rev().map(trace).collect();
    files.push(make_file("run/plaintexts.bin", vec![0; 1_600_000]));
    let mapping = Mapping { key: Some("00".repeat(16)), ..Mapping::default() };
    let source = open(&pack_files(&files).unwrap(), &mapping).unwrap();
    let first_samples = to_floats(&source.read_traces(0..100_000, 0..1, &mut |_| ()).unwrap());
    assert!(first_samples.into_iter().eq((0..100_000).map(|number| number as f32)));

    files.extend((100_000..101_000).map(trace));
    assert_eq!(inspect(&files, &mapping).unwrap_err().code, Code::TooManyFiles);
}

#[test]
fn skips_unrelated_files_and_reports_invalid_required_file() {
    let mut files = Case::from_name("npy-fortran").open_files();
    files.iter_mut().for_each(|file| file.name.insert_str(0, "run/"));
    let lfs_pointer = || b"version https://git-lfs.github.com/spec/v1\n".to_vec();
    files.extend([
        make_file("run/.DS_Store", vec![1; 64]),
        make_file("run/log", Vec::new()),
        make_file("run/model.h5", lfs_pointer()),
    ]);
    let [exported] = &open(&files, &Mapping::default()).unwrap().warnings()[..] else { panic!() };
    assert_eq!(exported.message, "2 files are not trace files, and are left out.");
    let [warning] = &inspect(&files, &Mapping::default()).unwrap().warnings[..] else { panic!() };
    assert!(warning.message.ends_with("left out: run/log, run/model.h5."), "{}", warning.message);

    files.iter_mut().find(|file| file.name == "run/traces.npy").unwrap().bytes = Rc::new(lfs_pointer());
    assert_eq!(inspect(&files, &Mapping::default()).unwrap().problem.unwrap().code, Code::GitLfsPointer);
}

#[test]
fn lists_all_matching_shapes_for_raw_samples() {
    let shapes = inspect(&Case::from_name("bare-asked").open_files(), &Mapping::default()).unwrap().raw_shapes;
    let candidates: Vec<_> =
        shapes.iter().map(|shape| (shape.sample_type.as_str(), shape.rows, shape.samples)).collect();
    assert_eq!(candidates[..3], [("f32", 800, 40), ("i16", 800, 80), ("i8", 800, 160)]);
    let first_samples = to_floats(
        &open(&Case::from_name("hdf5-clean").open_files(), &Mapping::default())
            .unwrap()
            .read_traces(0..1, 0..2, &mut |_| ())
            .unwrap(),
    );
    assert!(shapes[0].preview.starts_with(&format!("{} {} ", first_samples[0], first_samples[1])));
}

#[test]
fn maps_single_plaintext_and_key_byte_to_byte_0() {
    let traces = make_file("traces.npy", write_npy(&[1.0; 6], &[3, 2]));
    let files = [traces.clone(), make_file("inputs.npy", write_npy(&[7.0, 200.0, 9.0], &[3]))];
    let mapping = Mapping { key: Some("0xD0".into()), ..Mapping::default() };
    let metadata = open(&files, &mapping).unwrap().read_metadata(1..2).unwrap();
    let block = |byte: u8| u128::from(byte).to_le_bytes();
    assert_eq!((metadata.plaintexts, metadata.keys), (Some(vec![block(200)]), Some(vec![block(0xd0).into()])));

    let flattened = [traces, make_file("inputs.npy", write_npy(&[7.0; 48], &[48]))];
    assert_eq!(open(&flattened, &mapping).err().unwrap().code, Code::WrongShape);
}
