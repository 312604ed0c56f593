//! Tests on third-party files in `../shared/data`, which cannot be redistributed. Run them with `--ignored`.

use crate::support::{get_repository_root, open_path, to_floats};
use crate::support::{inspect, open};
use sca::{Code, SampleType, TraceSource};
use stillpoint_formats::{FileSource, InputFile, Mapping};

fn open_shared_data(name: &str) -> Vec<InputFile> {
    let path = get_repository_root().join("../shared/data").join(name);
    assert!(path.exists(), "../shared/data/{name} does not exist");
    open_path(&path)
}

fn assert_shape(files: &[InputFile], expected: (usize, Option<usize>, usize, SampleType)) -> FileSource {
    let source = open(files, &Mapping::default()).unwrap();
    let shape = source.shape();
    assert_eq!((shape.row_count, shape.profiling_row_count, shape.sample_count, shape.sample_type), expected);
    source
}

fn assert_valid_ciphertexts(source: &dyn TraceSource) {
    let metadata = source.read_metadata(0..source.shape().row_count).unwrap();
    let pairs = metadata.plaintexts.iter().flatten().zip(metadata.keys.iter().flatten());
    assert!(pairs.map(|(plaintext, key)| key.encrypt(plaintext)).eq(metadata.ciphertexts.unwrap()));
}

#[test]
#[ignore = "needs ../shared"]
fn xmega_capture_matches_in_hdf5_and_numpy() {
    let (hdf5, numpy) = (open_shared_data("xmega.h5"), open_shared_data("xmega"));
    let hdf5 = assert_shape(&hdf5, (1_000, Some(850), 700, SampleType::I16));
    let numpy = assert_shape(&numpy, (1_000, None, 3_000, SampleType::F32));
    let (first, second) = (hdf5.read_metadata(0..1_000).unwrap(), numpy.read_metadata(0..1_000).unwrap());
    assert!(first.plaintexts == second.plaintexts && first.keys == second.keys);
    assert_valid_ciphertexts(&hdf5);

    // The HDF5 samples are the NumPy samples scaled to integers, so both have the same sort order.
    let integers = to_floats(&hdf5.read_traces(0..1_000, 0..700, &mut |_| ()).unwrap());
    let mut pairs: Vec<_> =
        to_floats(&numpy.read_traces(0..1_000, 2_100..2_800, &mut |_| ()).unwrap()).into_iter().zip(integers).collect();
    pairs.sort_by(|first, second| first.0.total_cmp(&second.0));
    assert!(pairs.is_sorted_by_key(|pair| pair.1) && pairs[0].1 < pairs[pairs.len() - 1].1);
}

#[test]
#[ignore = "needs ../shared"]
fn fpga_capture_opens_without_labels() {
    let files = open_shared_data("fpga-em.h5");
    let source = assert_shape(&files, (20_000, Some(17_000), 700, SampleType::I16));
    assert_eq!(source.read_metadata(0..20_000).unwrap().labels, None);
    assert_valid_ciphertexts(&source);
}

#[test]
#[ignore = "needs ../shared"]
fn eshard_trace_set_opens_with_key_from_file_name() {
    let files = open_shared_data("other/aes128_sb_ciph_0fec9ca47fb2f2fd4df14dcb93aa4967.trs");
    assert_valid_ciphertexts(&assert_shape(&files, (500, None, 1_920, SampleType::I8)));
}

#[test]
#[ignore = "needs ../shared"]
fn riscure_trace_set_lists_samples_and_reports_missing_key() {
    let files = open_shared_data("other/90x500xfloat.trs");
    let inspection = inspect(&files, &Mapping::default()).unwrap();
    assert_eq!((&inspection.fields[0].shape[..], inspection.fields[0].type_name.as_str()), (&[90.0, 500.0][..], "f32"));
    assert_eq!(inspection.problem.unwrap().code, Code::MissingKey);
}

#[test]
#[ignore = "needs ../shared"]
fn reports_keras_model_error() {
    let files = open_shared_data("other/keras-model.h5");
    assert_eq!(inspect(&files, &Mapping::default()).unwrap_err().code, Code::KerasModel);
}
