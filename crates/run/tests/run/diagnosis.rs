//! The diagnosis of failed attacks, the SNR survey, and trace previews.

use crate::harness::{MemoryCapture, SMALL_DEVICE, evaluate_device, parse_settings, simulate_fixed_key};
use sca::{Device, Leak};
use stillpoint_run::explain::{preview_traces, scan_leakage};
use stillpoint_run::report::Verdict;

fn get_cause_codes(device: Device, json: &str) -> Vec<String> {
    evaluate_device(device, json).causes.into_iter().map(|cause| cause.code).collect()
}

#[test]
fn a_wrong_target_byte_recommends_the_leaking_one_masked_or_not() {
    for masked in [false, true] {
        let settings = parse_settings(r#"{"target": {"byte": 5}, "training": {"epochs": 3}}"#);
        let data = MemoryCapture::new(Device { masked, byte: Some(2), ..SMALL_DEVICE }, &settings);
        let leaks = scan_leakage(&data.to_capture(), &settings, &mut |_| ()).unwrap();
        assert_eq!(leaks.leaking.iter().map(|leak| (leak.byte, leak.masked)).collect::<Vec<_>>(), [(2, masked)]);
        let cause = data.evaluate(settings).causes.remove(0);
        assert_eq!((&*cause.code, cause.settings.unwrap().target.byte), ("wrong-byte", 2));
        if !masked {
            assert_eq!(
                data.evaluate(stillpoint_run::Settings { training: Default::default(), ..cause.settings.unwrap() })
                    .verdict,
                Verdict::Recovered
            );
        }
    }
}

#[test]
fn a_flat_snr_on_masked_traces_is_not_reported_as_no_leakage() {
    let settings = parse_settings("{}");
    let mut data = MemoryCapture::new(Device { masked: true, ..SMALL_DEVICE }, &settings);
    let leaks = scan_leakage(&data.to_capture(), &settings, &mut |_| ()).unwrap();
    let peaks: Vec<_> = leaks.series.iter().map(|series| series.snr.iter().any(|&ratio| ratio > 1.0)).collect();
    assert_eq!((peaks, leaks.row_count), (vec![false, true, true, true, true], 2_700));
    assert!(leaks.summary.contains("masked shares"));
    data.metadata.masks = None;
    assert!(scan_leakage(&data.to_capture(), &settings, &mut |_| ()).unwrap().summary.contains("settles nothing"));
}

#[test]
fn each_fault_is_the_first_reported_cause() {
    let two_epochs = r#""training": {"epochs": 2}"#;
    let masked = Device { masked: true, ..SMALL_DEVICE };
    assert_eq!(
        get_cause_codes(
            Device { jitter: 20, samples: 700, noise: 4.0, ..masked },
            &format!(r#"{{{two_epochs}, "align": "off"}}"#)
        )[0],
        "jitter"
    );
    assert_eq!(
        get_cause_codes(SMALL_DEVICE, &format!(r#"{{{two_epochs}, "subset": {{"samples": [0, 6]}}}}"#))[0],
        "wrong-window"
    );
    assert_eq!(
        get_cause_codes(Device { noise: 6.0, ..masked }, &format!("{{{two_epochs}}}")),
        ["too-few-traces", "plateau"]
    );
    assert_eq!(
        get_cause_codes(SMALL_DEVICE, r#"{"training": {"epochs": 8}, "stop": {"attackTraces": 1}}"#),
        ["too-few-attack-traces"]
    );
    assert_eq!(
        get_cause_codes(SMALL_DEVICE, r#"{"stop": {"finalTraces": 1}}"#),
        ["too-few-attack-traces", "stopped-early"]
    );
    let without_leakage = Device { leak: Leak::None, ..SMALL_DEVICE };
    assert_eq!(
        get_cause_codes(without_leakage, r#"{"subset": {"train": [0, 200]}}"#),
        ["no-peak", "too-few-traces", "overfitted"]
    );
}

#[test]
fn a_test_set_that_is_too_small_is_named_when_validation_succeeded() {
    let report = evaluate_device(
        Device { noise: 10.0, traces: 24_000, ..SMALL_DEVICE },
        r#"{"training": {"epochs": 2}, "subset": {"test": [20000, 20050]}}"#,
    );
    let [cause] = report.causes.try_into().unwrap();
    assert!(
        cause.message.contains("on the validation set") && cause.message.contains("50 traces"),
        "{}",
        cause.message
    );
}

#[test]
fn a_window_with_one_share_is_never_reported_to_contain_both() {
    let (masked, mut single_share_count) = (Device { masked: true, noise: 0.5, ..SMALL_DEVICE }, 0);
    for cycle in 3..25 {
        let settings = parse_settings(&format!(
            r#"{{"training": {{"epochs": 1}}, "subset": {{"samples": [{}, {}]}}}}"#,
            2 * cycle,
            2 * cycle + 2
        ));
        let data = MemoryCapture::new(masked, &settings);
        let summary = scan_leakage(&data.to_capture(), &settings, &mut |_| ()).unwrap().summary;
        assert_eq!(summary.contains("One share alone"), data.evaluate(settings).causes[0].code == "one-share");
        assert!(!summary.contains("can combine"));
        single_share_count += usize::from(summary.contains("One share alone"));
    }
    assert_eq!(single_share_count, 8);
}

#[test]
fn constant_data_is_the_only_reported_cause() {
    let settings = parse_settings(r#"{"training": {"epochs": 2}}"#);
    let get_causes_after = |modify: fn(&mut MemoryCapture)| {
        let mut data = simulate_fixed_key(Device { leak: Leak::None, ..SMALL_DEVICE }, &settings);
        modify(&mut data);
        data.evaluate(settings).causes.into_iter().map(|cause| cause.code).collect::<Vec<_>>()
    };
    assert_eq!(get_causes_after(|data| data.rows.iter_mut().for_each(|row| row.fill(7.0))), ["constant-traces"]);
    assert_eq!(
        get_causes_after(|data| data.metadata.plaintexts.as_mut().unwrap().fill([9; 16])),
        ["constant-plaintext"]
    );
    assert_eq!(
        get_causes_after(|data| data.metadata.plaintexts.iter_mut().flatten().for_each(|text| text[2] = 9)),
        ["constant-plaintext"]
    );
}

#[test]
fn advice_for_the_last_round_names_the_value_too() {
    let data = MemoryCapture::new(SMALL_DEVICE, &parse_settings(r#"{"target": {"value": "last-round", "byte": 9}}"#));
    let [cause] = data.evaluate(parse_settings(r#"{"training": {"epochs": 2}}"#)).causes.try_into().unwrap();
    assert!(cause.message.ends_with("Try Key byte 9 and Value \"Last round\"."), "{}", cause.message);
}

#[test]
fn a_preview_of_long_traces_keeps_their_spikes() {
    let mut data = MemoryCapture::new(Device { traces: 60, samples: 50_001, ..SMALL_DEVICE }, &parse_settings("{}"));
    data.rows[1][50_000] = 999.0;
    let preview = preview_traces(&data.to_capture(), &parse_settings("{}")).unwrap();
    assert!(preview.positions.len() <= 2_000 && preview.values[1].len() == preview.positions.len());
    assert_eq!(preview.values[1].last(), Some(&999.0));
}
