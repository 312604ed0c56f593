//! When a required number of traces is passed, broken or untested.

use crate::audit::{NO_NETWORKS, WHOLE_KEY_DEVICE, export_profile, run_audit, start_audit, wait_for_audit};
use crate::harness::{MemoryCapture, SMALL_DEVICE, parse_settings, simulate_fixed_key};
use crate::synthetic::Synthetic;
use sca::{Device, Key};
use stillpoint_run::report::{Audit, Gate, Saved};

fn check_audit(audit: &Audit, required_traces: usize) -> Gate {
    Saved::Audit(Box::new(audit.clone())).check_gate(required_traces)
}

#[track_caller]
fn assert_untested(gate: Gate, expected_reason: &str) {
    assert!(matches!(&gate, Gate::Untested(reason) if reason.contains(expected_reason)), "{gate:?}");
}

fn generate_capture_without_leakage(row_count: usize) -> MemoryCapture {
    Synthetic { gain: 0.0, row_count, ..Synthetic::new(0, 16) }.generate()
}

#[test]
fn the_first_byte_or_an_enumerable_key_breaks_the_gate() {
    for seed in 0..3 {
        let audit =
            run_audit(&Synthetic { gain: 0.2, row_count: 6_000, ..Synthetic::new(seed, 16) }.generate(), NO_NETWORKS);
        let counts = audit.bytes.iter().map(|byte| byte.traces_to_key).chain([audit.traces_to_enumerable]);
        let min_count = counts.map(Option::unwrap).min().unwrap();
        assert!(Some(min_count) < audit.traces_to_key);
        assert_eq!(check_audit(&audit, min_count as usize), Gate::Passed);
        assert!(matches!(check_audit(&audit, min_count as usize + 1), Gate::Broken(_)));
    }
}

#[test]
fn the_row_count_is_not_a_measured_trace_count() {
    // Each byte needs about 15,000 traces, and GE is measured up to 5,000.
    let mut data = Synthetic { gain: 0.02, row_count: 150_000, ..Synthetic::new(1, 16) }.generate();
    (data.metadata.keys, data.metadata.ciphertexts) = (None, None);
    let audit = run_audit(&data, r#"{"networks": false, "bytes": [0], "subset": {"test": [0, 150000]}}"#);
    assert_eq!((audit.bytes[0].is_found, audit.bytes[0].traces_to_key), (true, None));
    assert_untested(check_audit(&audit, 100_000), "measured up to");
    assert!(matches!(check_audit(&audit, 150_001), Gate::Broken(reason) if reason.contains("at most 150,000 traces")));
}

#[test]
fn a_capture_without_leakage_passes_up_to_the_traces_that_were_attacked() {
    let audit = run_audit(&generate_capture_without_leakage(2_000), NO_NETWORKS);
    assert_eq!(check_audit(&audit, 300), Gate::Passed);
    assert_untested(check_audit(&audit, 301), "measured up to 300 traces");
}

#[test]
fn a_masked_capture_without_its_key_is_untested() {
    let device = Device { masked: true, noise: 0.5, traces: 4_000, ..WHOLE_KEY_DEVICE };
    let mut data = simulate_fixed_key(device, &parse_settings("{}"));
    assert!(matches!(check_audit(&run_audit(&data, NO_NETWORKS), 300), Gate::Broken(_)));
    data.metadata.masks = None;
    data.metadata.keys.as_mut().unwrap().fill(Key::from([7; 16]));
    assert_untested(check_audit(&run_audit(&data, NO_NETWORKS), 300), "No ciphertext confirms the stored key");
    data.metadata.keys = None;
    assert_untested(check_audit(&run_audit(&data, NO_NETWORKS), 300), "No key is stored");
}

#[test]
fn too_few_training_traces_leave_masking_untested() {
    assert_untested(
        check_audit(&run_audit(&generate_capture_without_leakage(1_000), NO_NETWORKS), 100),
        "needs 1,000 training traces",
    );
}

#[test]
fn a_profile_that_finds_nothing_is_untested() {
    let device = Synthetic { row_count: 2_000, ..Synthetic::new(2, 16) };
    let mut profiling = start_audit(device.generate(), NO_NETWORKS, None);
    wait_for_audit(&mut profiling);
    // The same leaks, at other samples.
    let mut other_device = device.generate();
    other_device.rows.iter_mut().for_each(|trace| trace.rotate_right(3));
    let audit = wait_for_audit(&mut start_audit(other_device, NO_NETWORKS, Some(export_profile(&mut profiling))));
    assert_untested(check_audit(&audit, 100), "profile");
}

#[test]
fn a_fixed_versus_random_capture_is_untested() {
    let mut data = generate_capture_without_leakage(8_000);
    let (fixed_plaintext, fixed_ciphertext) =
        (data.metadata.plaintexts.as_ref().unwrap()[0], data.metadata.ciphertexts.as_ref().unwrap()[0]);
    for row in (0..8_000).step_by(2) {
        data.metadata.plaintexts.as_mut().unwrap()[row] = fixed_plaintext;
        data.metadata.ciphertexts.as_mut().unwrap()[row] = fixed_ciphertext;
    }
    assert_untested(check_audit(&run_audit(&data, NO_NETWORKS), 100), "4,000 of 8,000 traces have the same plaintext");
    let run = data.evaluate(parse_settings(r#"{"training": {"epochs": 1}}"#));
    assert_untested(Saved::Run(Box::new(run)).check_gate(100), "fixed-versus-random");
}

#[test]
fn a_run_that_finds_nothing_passes_only_under_a_verified_key() {
    let settings = parse_settings(r#"{"training": {"epochs": 1}}"#);
    let mut data = MemoryCapture::new(Device { leak: sca::Leak::None, ..SMALL_DEVICE }, &settings);
    let check_run = |data: &MemoryCapture| Saved::Run(Box::new(data.evaluate(settings))).check_gate(600);
    assert_eq!(check_run(&data), Gate::Passed);
    data.metadata.ciphertexts = None;
    assert_untested(check_run(&data), "Nothing confirms");
}
