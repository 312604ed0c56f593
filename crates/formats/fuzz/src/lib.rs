//! Helpers shared by the fuzz targets. `docs/files.md` lists the commands.

use formats::{InputFile, Mapping, Requirement, inspect, open};
use sca::TraceSource;
use std::rc::Rc;

/// Creates an in-memory input file.
pub fn make_file(name: &str, bytes: Vec<u8>) -> InputFile {
    InputFile { name: name.into(), bytes: Rc::new(bytes) }
}

/// Maps each of the first 4 fields as traces and plaintexts, so that the read path runs for any field name.
pub fn read_every_field(files: &[InputFile]) {
    let Ok(inspection) = inspect(files, &Mapping::default(), Requirement::TracesAndKey) else { return };
    open_and_read(files, &Mapping::default());
    for field in inspection.fields.iter().take(4) {
        let id = Some(field.id.clone());
        let (key, plaintext_offset) = (Some("00".repeat(16)), Some(0));
        open_and_read(
            files,
            &Mapping { traces: id.clone(), plaintexts: id, plaintext_offset, key, ..Mapping::default() },
        );
    }
}

/// Asserts that a source that opens can be read without a panic and returns the requested row count.
pub fn open_and_read(files: &[InputFile], mapping: &Mapping) {
    let Ok(source) = open(files, mapping, Requirement::TracesWithoutKey) else { return };
    let shape = source.shape();
    let (rows, samples) = (shape.rows.saturating_sub(50)..shape.rows, shape.samples.saturating_sub(50)..shape.samples);
    if let Ok(traces) = source.traces(rows.clone(), samples, &mut |_| ()) {
        assert_eq!(traces.rows(), rows.len());
    }
    if let Ok(metadata) = source.metadata(rows.clone()) {
        let keys = metadata.keys.map(|keys| keys.iter().map(|key| key.first_round_key()).collect());
        for blocks in [metadata.plaintexts, metadata.ciphertexts, keys].into_iter().flatten() {
            assert_eq!(blocks.len(), rows.len());
        }
    }
}
