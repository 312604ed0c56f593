//! Classifies the selected files: first by content, then by the other files, and last by file name.

use crate::container::is_hidden_file;
use crate::text::split_words;
use crate::{InputFile, Mapping, Predictions, Requirement, Tensors, inspect, is_distribution};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use ts_rs::TS;

/// The value of the `format` field in a saved audit.
pub const AUDIT_FORMAT: &str = "stillpoint-audit";
/// Class counts of the identity, Hamming weight and single-bit leakage models.
const CLASS_COUNTS: [usize; 3] = [256, 9, 2];
const DETECTION_ROW_COUNT: usize = 32;
/// Limits I/O: examining a file requires a few reads.
const MAX_EXAMINED_FILES: usize = 200;
/// Larger than a saved run with the maximum epoch count.
const MAX_SAVED_FILE_SIZE: u64 = 1 << 29;

/// The purpose of an input file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    /// Traces, their metadata, or an unknown format, which the readers then report.
    Capture,
    /// Outputs of an external model.
    Predictions,
    /// A trained model in safetensors format.
    Profile,
    /// A run exported as JSON.
    SavedRun,
    /// An audit exported as JSON.
    SavedAudit,
    /// A metadata file of the operating system or of version control.
    Hidden,
}

/// The capture that is already loaded when files are added.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoadedCapture {
    /// No capture is loaded.
    Absent,
    /// The capture has only metadata.
    WithoutTraces,
    /// The capture has traces of `sample_count` samples.
    Traces { sample_count: usize },
}

/// Returns, for each of `names`, the index of the file to examine for it.
///
/// With more than 200 names, the first file of a numbered series represents the series, and `None` marks a file that is
/// treated as part of the capture without examination.
pub fn select_representatives(names: &[String]) -> Vec<Option<usize>> {
    if names.len() <= MAX_EXAMINED_FILES {
        return (0..names.len()).map(Some).collect();
    }
    let mut first_indices = BTreeMap::new();
    let first_of_series = |(index, name): (usize, &String)| {
        let series = name.replace(|character: char| character.is_ascii_hexdigit(), "");
        if first_indices.len() < MAX_EXAMINED_FILES {
            Some(*first_indices.entry(series).or_insert(index))
        } else {
            first_indices.get(&series).copied()
        }
    };
    names.iter().enumerate().map(first_of_series).collect()
}

/// Returns the kind of each file. An unreadable file is classified as a capture, whose reader reports the error.
pub fn classify_files(files: &[InputFile], loaded: LoadedCapture) -> Vec<FileKind> {
    let is_hidden_file = |file: &InputFile| files.len() > 1 && is_hidden_file(&file.name);
    let is_only_file = files.iter().filter(|file| !is_hidden_file(file)).count() == 1;
    let classify = |file| {
        if is_hidden_file(file) { ContentClass::Known(FileKind::Hidden) } else { classify_content(file, is_only_file) }
    };
    let contents: Vec<ContentClass> = files.iter().map(classify).collect();

    let is_capture = |(_, content): &(&InputFile, &ContentClass)| **content == ContentClass::Known(FileKind::Capture);
    let capture_files: Vec<InputFile> =
        files.iter().zip(&contents).filter(is_capture).map(|(file, _)| file.clone()).collect();
    let has_scores = contents.iter().any(|content| matches!(content, ContentClass::Scores { .. }));
    let capture = if has_scores && !capture_files.is_empty() { inspect_capture(&capture_files) } else { loaded };
    let kind = |(file, content): (&InputFile, ContentClass)| match content {
        ContentClass::Known(kind) => kind,
        ContentClass::Scores { class_count } if are_logits(file, class_count, capture) => FileKind::Predictions,
        ContentClass::Scores { .. } => FileKind::Capture,
    };
    files.iter().zip(contents).map(kind).collect()
}

#[derive(PartialEq)]
enum ContentClass {
    Known(FileKind),
    /// Floats with the shape of predictions, which could be either logits or traces.
    Scores {
        class_count: usize,
    },
}

fn classify_content(file: &InputFile, is_only_file: bool) -> ContentClass {
    let head = file.read_up_to(0, 64).unwrap_or_default();
    if Tensors::has_signature(&head) {
        return ContentClass::Known(FileKind::Profile);
    }
    // A JSON file selected together with other files is treated as capture metadata.
    let saved_report = if is_only_file { detect_saved_report(file, &head).map(ContentClass::Known) } else { None };
    saved_report.or_else(|| detect_predictions(file)).unwrap_or(ContentClass::Known(FileKind::Capture))
}

/// Any JSON object that is not an audit is classified as a run, whose reader validates it.
fn detect_saved_report(file: &InputFile, head: &[u8]) -> Option<FileKind> {
    #[derive(Deserialize)]
    struct Header {
        format: String,
    }
    let head = String::from_utf8_lossy(head);
    let json_body = head.trim_start_matches('\u{feff}').trim_start().strip_prefix('{')?;
    if !json_body.trim_start().starts_with(['"', '}']) || file.bytes.length() > MAX_SAVED_FILE_SIZE {
        return None;
    }
    let text = String::from_utf8(file.read_up_to(0, MAX_SAVED_FILE_SIZE as usize).ok()?).ok()?;
    let header = serde_json::from_str::<Header>(text.trim_start_matches('\u{feff}'));
    let is_audit = header.is_ok_and(|header| header.format == AUDIT_FORMAT);
    Some(if is_audit { FileKind::SavedAudit } else { FileKind::SavedRun })
}

fn detect_predictions(file: &InputFile) -> Option<ContentClass> {
    let predictions = Predictions::open(std::slice::from_ref(file)).ok()?;
    let class_count = predictions.class_count();
    if !CLASS_COUNTS.contains(&class_count) || predictions.row_count() < 2 || predictions.has_sibling_trace_files {
        return None;
    }
    let values = predictions.read_first_rows(DETECTION_ROW_COUNT).ok()?;
    let exponentials: Vec<f32> = values.iter().map(|value| value.exp()).collect();
    if ![&values, &exponentials].iter().any(|values| values.chunks(class_count).all(is_distribution)) {
        return Some(ContentClass::Scores { class_count });
    }
    // One-hot rows are usually labels; a model rarely outputs only exact zeros and ones.
    let is_one_hot = values.iter().all(|&value| value == 0.0 || value == 1.0);
    (!is_one_hot || name_has_word_prefix(file, &PREDICTION_PREFIXES))
        .then_some(ContentClass::Known(FileKind::Predictions))
}

fn inspect_capture(capture_files: &[InputFile]) -> LoadedCapture {
    let sample_count =
        inspect(capture_files, &Mapping::default(), Requirement::TracesWithoutKey).ok().and_then(|inspection| {
            let traces =
                inspection.fields.iter().find(|field| Some(&field.id) == inspection.mapping.traces.as_ref())?;
            traces.shape.last().copied()
        });
    sample_count.map_or(LoadedCapture::WithoutTraces, |sample_count| LoadedCapture::Traces {
        sample_count: sample_count as usize,
    })
}

const PREDICTION_PREFIXES: [&str; 5] = ["pred", "prob", "logit", "score", "epoch"];

fn name_has_word_prefix(file: &InputFile, prefixes: &[&str]) -> bool {
    // "probe" starts with "prob" but indicates traces.
    let has_prefix =
        |word: &String| !word.starts_with("probe") && prefixes.iter().any(|prefix| word.starts_with(prefix));
    split_words(file.name.rsplit('/').next().unwrap_or_default()).iter().any(has_prefix)
}

fn are_logits(file: &InputFile, class_count: usize, capture: LoadedCapture) -> bool {
    let is_candidate = !name_has_word_prefix(file, &["trace", "wave"]);
    match capture {
        // Without a capture, they would stay pending and be wrongly applied to the next one.
        LoadedCapture::Absent => false,
        // If `class_count` equals `sample_count`, the file could contain more traces.
        LoadedCapture::Traces { sample_count } if sample_count != class_count => is_candidate,
        _ => is_candidate && name_has_word_prefix(file, &PREDICTION_PREFIXES),
    }
}

#[cfg(test)]
mod tests {
    use super::FileKind::{Capture, Hidden, Profile, SavedAudit, SavedRun};
    use super::*;
    use crate::write_npy;
    use rand::RngExt;
    use sca::random::{Stream, create_rng};
    use std::rc::Rc;

    const PREDICTIONS: FileKind = FileKind::Predictions;
    const LOADED_700_SAMPLES: LoadedCapture = LoadedCapture::Traces { sample_count: 700 };

    fn make_file(name: &str, bytes: impl Into<Vec<u8>>) -> InputFile {
        InputFile { name: name.into(), bytes: Rc::new(bytes.into()) }
    }

    fn generate_noise(count: usize) -> Vec<f32> {
        let mut rng = create_rng(0, Stream::Shuffle, 0);
        (0..count).map(|_| rng.random_range(-3.0..3.0)).collect()
    }

    fn make_float_file(name: &str, shape: &[usize]) -> InputFile {
        make_file(name, write_npy(&generate_noise(shape.iter().product()), shape))
    }

    fn softmax(row: &[f32]) -> Vec<f32> {
        let sum: f32 = row.iter().map(|logit| logit.exp()).sum();
        row.iter().map(|logit| logit.exp() / sum).collect()
    }

    #[test]
    fn classifies_probabilities_and_log_probabilities_as_predictions() {
        for shape in [&[50, 256][..], &[3, 50, 9], &[5, 2], &[1, 5, 9]] {
            let logits = generate_noise(shape.iter().product());
            let probabilities: Vec<f32> = logits.chunks(shape[shape.len() - 1]).flat_map(softmax).collect();
            let logarithms: Vec<f32> = probabilities.iter().map(|value| value.ln()).collect();
            for values in [probabilities, logarithms] {
                assert_eq!(
                    classify_files(&[make_file("traces.bin", write_npy(&values, shape))], LoadedCapture::Absent),
                    [PREDICTIONS]
                );
            }
        }
    }

    #[test]
    fn file_name_alone_does_not_imply_predictions() {
        for loaded in [LoadedCapture::Absent, LoadedCapture::WithoutTraces, LOADED_700_SAMPLES] {
            for file in
                [make_float_file("traces_epoch1.npy", &[50, 256]), make_float_file("predictions.npy", &[50, 700])]
            {
                assert_eq!(classify_files(&[file], loaded), [Capture]);
            }
        }
        assert_eq!(classify_files(&[make_float_file("epoch1.npy", &[50, 256])], LoadedCapture::Absent), [Capture]);
    }

    #[test]
    fn classifies_logits_by_trace_length_then_file_name() {
        let outputs = || make_float_file("out.npy", &[50, 256]);
        let plaintexts = || make_float_file("plaintext.npy", &[50, 16]);
        assert_eq!(classify_files(&[outputs()], LOADED_700_SAMPLES), [PREDICTIONS]);
        assert_eq!(classify_files(&[outputs()], LoadedCapture::Traces { sample_count: 256 }), [Capture]);
        assert_eq!(
            classify_files(&[outputs(), make_float_file("traces.npy", &[50, 700])], LoadedCapture::Absent),
            [PREDICTIONS, Capture]
        );
        assert_eq!(classify_files(&[outputs(), plaintexts()], LOADED_700_SAMPLES), [Capture, Capture]);
        assert_eq!(
            classify_files(&[make_float_file("logits.npy", &[50, 256]), plaintexts()], LoadedCapture::Absent),
            [PREDICTIONS, Capture]
        );
        assert_eq!(
            classify_files(&[make_float_file("probe2.npy", &[50, 256]), plaintexts()], LoadedCapture::Absent),
            [Capture, Capture]
        );
    }

    #[test]
    fn classifies_one_hot_labels_as_capture() {
        let one_hot = write_npy(&[0.0, 1.0, 1.0, 0.0, 0.0, 1.0], &[3, 2]);
        assert_eq!(
            classify_files(&[make_file("y.npy", one_hot.clone()), make_file("preds.npy", one_hot)], LOADED_700_SAMPLES),
            [Capture, PREDICTIONS]
        );
    }

    #[test]
    fn classifies_exports_regardless_of_file_name() {
        let tensors = Tensors { tensors: vec![("bias".into(), vec![1], vec![0.5])], ..Tensors::default() };
        for (bytes, kind) in [
            (tensors.write(), Profile),
            (r#"{"format":"stillpoint-run"}"#.into(), SavedRun),
            (r#"{"format":"stillpoint-run","epochs":[{"#.into(), SavedRun),
            ("\u{feff}\n{\n  \"bytes\": [],\n  \"format\": \"stillpoint-audit\"\n}".into(), SavedAudit),
            ("{0x2b, 0x7e}".into(), Capture),
            (Vec::new(), Capture),
        ] {
            for name in ["a.json", "a.npy"] {
                assert_eq!(classify_files(&[make_file(name, bytes.clone())], LOADED_700_SAMPLES), [kind]);
            }
        }
        let directory =
            [make_file("a/notes.json", "{}"), make_file("a/.DS_Store", "x"), make_float_file("a/traces.npy", &[5, 40])];
        assert_eq!(classify_files(&directory, LOADED_700_SAMPLES), [Capture, Hidden, Capture]);
        assert_eq!(classify_files(&directory[..2], LOADED_700_SAMPLES), [SavedRun, Hidden]);
    }

    #[test]
    fn limits_examined_file_count() {
        let mut names: Vec<String> = (0..100_000).map(|number| format!("run/trace_{number:x}.npy")).collect();
        names.extend(["run/epoch1.npy", "run/epoch2.npy", "profile.safetensors"].map(String::from));
        let representatives = select_representatives(&names);
        assert!(representatives[..100_000].iter().all(|&index| index == Some(0)));
        assert_eq!(representatives[100_000..], [Some(100_000), Some(100_000), Some(100_002)]);
        assert_eq!(select_representatives(&names[..3]), [Some(0), Some(1), Some(2)]);

        let distinct_names: Vec<String> = (1..=1_000).map(|length| "x".repeat(length)).collect();
        assert_eq!(select_representatives(&distinct_names).iter().flatten().count(), MAX_EXAMINED_FILES);
    }
}
