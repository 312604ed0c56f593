//! Exported profiles and predictions.

use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, open_profile, parse_settings};
use pollster::block_on;
use sca::{Code, Device};
use stillpoint_run::attack::Attacker;
use stillpoint_run::capture::Sets;
use stillpoint_run::export::{Chunk, Export};
use stillpoint_run::scheduler::{Answer, Command};

fn request_chunk(run: &mut TestDriver<MemoryCapture>, command: Command) -> Chunk {
    let Answer::File(chunk) = run.execute(command).unwrap() else { panic!("expected a file") };
    chunk
}

fn train_and_export(data: &MemoryCapture, json: &str, export: Export) -> Vec<u8> {
    let mut run = data.start_evaluation(parse_settings(json));
    run.wait_for_decision();
    request_chunk(&mut run, Command::Export { export }).bytes.0
}

#[test]
fn a_saved_profile_finds_the_key_byte_of_a_capture_that_has_no_key() {
    for json in [r#"{"subset": {"samples": [4, 52]}}"#, r#"{"target": {"byte": 7, "value": "last-round"}}"#] {
        let mut data = MemoryCapture::new(SMALL_DEVICE, &parse_settings(json));
        let file = train_and_export(&data, json, Export::Weights);
        let profile = open_profile(&file).unwrap();
        assert_eq!(profile.save(), file);
        assert_eq!(open_profile(&file[..file.len() - 1]).unwrap_err().code, Code::DamagedFile);

        let (key, target) = (data.metadata.keys.take().unwrap()[3_000], profile.settings.target);
        let audit = data.select(&Vec::from_iter(3_000..3_600)).audit_with_profile(&file).unwrap();
        assert_eq!(audit.bytes[target.byte].guess, Some(target.key_byte(&key)));
    }
}

#[test]
fn an_excluded_row_changes_no_other_prediction() {
    let json = r#"{"target": {"leakage": "bit"}, "training": {"epochs": 2}}"#;
    let mut data = MemoryCapture::new(SMALL_DEVICE, &parse_settings(json));
    let mut expected = train_and_export(&data, json, Export::Predictions);
    data.rows[3_001].fill(0.0);
    let second_row_offset = expected.len() - 599 * 8;
    expected[second_row_offset..][..8].copy_from_slice(&[0.5f32.to_le_bytes(); 2].concat());
    assert_eq!(train_and_export(&data, json, Export::Predictions), expected);
}

#[test]
fn all_prediction_chunks_use_the_same_weights_while_training_continues() {
    let json = r#"{"subset": {"train": [0, 2000], "validation": [2000, 2500], "test": [2500, 12000]},
        "stop": {"case": "best", "finalAttacks": 1}}"#;
    let mut data = MemoryCapture::new(Device { traces: 12_000, ..SMALL_DEVICE }, &parse_settings(json));
    data.rows[7_000].fill(0.0);
    let mut run = data.start_evaluation(parse_settings(json));
    run.execute_until_idle(Command::Step);
    let profile = open_profile(&request_chunk(&mut run, Command::Export { export: Export::Weights }).bytes.0).unwrap();

    let mut chunks = vec![request_chunk(&mut run, Command::Export { export: Export::Predictions })];
    while let Some(cursor) = chunks[chunks.len() - 1].next {
        assert_ne!(run.execute_until_idle(Command::Step).kept_epoch, Some(cursor.checkpoint.epoch));
        chunks.push(request_chunk(&mut run, Command::NextChunk { cursor }));
    }
    assert_eq!(chunks.len(), 3);

    let sets = Sets::load(&data.to_capture(), &profile.settings, false, &mut |_| ()).unwrap();
    let expected =
        block_on(Attacker { profile, engine: None }.predict_probabilities(&sets.test, 2_500..12_000)).unwrap();
    let file: Vec<u8> = chunks.into_iter().flat_map(|chunk| chunk.bytes.0).collect();
    assert!(file == formats::write_npy(&expected, &[9_500, 256]));
}

#[test]
fn weights_exported_by_the_first_release_open_as_a_profile() {
    let profile = open_profile(include_bytes!("../../../../tests/browser/stored/weights-1.safetensors")).unwrap();
    assert_eq!((profile.window(), profile.network.class_count, &*profile.data), (0..28, 9, "Simulated AES device"));
    assert_eq!(profile.weights.len(), profile.network.weight_count());
}
