use crate::support::{Case, FIXTURE_DIRECTORY, open_path};
use sca::Code;
use stillpoint_formats::Predictions;

fn open_fixture(name: &str) -> sca::Result<Predictions> {
    Predictions::open(&open_path(&FIXTURE_DIRECTORY.join("predictions").join(name)))
}

#[test]
fn all_layouts_return_epochs_in_order() {
    for name in ["stacked", "stacked-fortran", "by-epoch", "by-epoch-fortran", "npz"] {
        let predictions = open_fixture(name).unwrap();
        assert_eq!(
            (predictions.epoch_count(), predictions.row_count(), predictions.class_count()),
            (11, 5, 9),
            "{name}"
        );
        let values = (0..11).flat_map(|epoch| predictions.read_epoch(epoch).unwrap());
        assert!(values.eq((0..11 * 5 * 9u16).map(f32::from)), "{name}");
        assert_eq!(predictions.read_epoch(11).unwrap_err().code, Code::OutOfRange);
    }
}

#[test]
fn rejects_non_prediction_arrays_and_files() {
    assert_eq!(
        ["integers", "uneven"].map(|name| open_fixture(name).err().unwrap().code),
        [Code::NotPredictions, Code::WrongShape]
    );
    for (name, code) in [
        ("stranger-html", Code::HtmlPage),
        ("hdf5-clean", Code::UnknownFormat),
        ("traces-pickled", Code::Pickled),
        ("damaged-npy-overflow", Code::ImpossibleSize),
    ] {
        assert_eq!(Predictions::open(&Case::from_name(name).open_files()).err().unwrap().code, code);
    }
}
