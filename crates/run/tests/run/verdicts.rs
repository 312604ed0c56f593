//! Verdicts and key checks.

use crate::harness::{
    MemoryCapture, SMALL_DEVICE, evaluate_device, parse_settings, reopen_report, replace_keys, simulate_fixed_key,
};
use sca::templates::Method;
use sca::{Device, Leak};
use stillpoint_run::report::{KeyCheck, Report, Verdict};

const TWO_EPOCHS: &str = r#"{"training": {"epochs": 2}}"#;
const MASKED: Device = Device { masked: true, noise: 0.5, ..SMALL_DEVICE };

fn get_cause_codes(report: &Report) -> Vec<&str> {
    report.causes.iter().map(|cause| &*cause.code).collect()
}

#[test]
fn each_kind_of_leakage_selects_its_template_in_any_mask_order() {
    let settings = parse_settings(TWO_EPOCHS);
    let get_method = |data: &MemoryCapture| data.evaluate(settings).method;
    assert_eq!(get_method(&MemoryCapture::new(SMALL_DEVICE, &settings)), Some(Method::Template));
    let mut data = MemoryCapture::new(MASKED, &settings);
    let count = data.evaluate(settings).traces_to_key;
    data.metadata.masks.as_mut().unwrap().invert_axis(ndarray::Axis(1));
    let report = data.evaluate(settings);
    assert_eq!((report.method, report.traces_to_key), (Some(Method::Shares), count));
    assert!(report.decision.contains("Templates on the shares: the key byte is found with"), "{}", report.decision);
    data.metadata.masks = None;
    assert_eq!(get_method(&data), Some(Method::Covariance));
}

#[test]
fn a_wrong_key_is_contradicted_and_the_right_one_fits() {
    for (seed, device) in (0..8).zip([SMALL_DEVICE, MASKED].into_iter().cycle()) {
        let value = if seed % 4 == 2 { "last-round" } else { "sbox" };
        let settings = parse_settings(&format!(
            r#"{{"seed": {seed}, "target": {{"value": "{value}"}}, "training": {{"epochs": 2}}}}"#
        ));
        let mut data = simulate_fixed_key(device, &settings);
        let with_correct_key = data.evaluate(settings);
        assert_eq!(
            (with_correct_key.verdict, with_correct_key.key_check, with_correct_key.same_key),
            (Verdict::Recovered, KeyCheck::Fits, true)
        );

        let key = data.metadata.keys.as_ref().unwrap()[0];
        data.metadata.keys.iter_mut().flatten().for_each(|key| key[2] ^= 1 + seed);
        let mut run = data.start_evaluation(settings);
        let with_wrong_key = run.wait_for_decision();
        assert_eq!(
            (with_wrong_key.key_check, with_wrong_key.traces_to_key, get_cause_codes(&with_wrong_key)),
            (KeyCheck::Contradicted, None, vec!["wrong-key"])
        );
        assert_eq!(run.status.unwrap().indicated_key_byte, Some(settings.target.key_byte(&key)));

        let leaks = stillpoint_run::explain::scan_leakage(&data.to_capture(), &settings, &mut |_| ()).unwrap();
        assert!(!leaks.summary.contains("no peak") || device.masked || value == "last-round", "{}", leaks.summary);

        let mut opened = reopen_report(&with_wrong_key);
        assert_eq!((opened.wait_for_decision(), opened.status.unwrap().indicated_key_byte), (with_wrong_key, None));
    }
}

#[test]
fn a_wrong_key_for_the_test_set_alone_is_contradicted() {
    let mut data = MemoryCapture::new(SMALL_DEVICE, &parse_settings(TWO_EPOCHS));
    let keys = data.metadata.keys.clone().unwrap();
    replace_keys(&mut data, |row| {
        if row < 3_000 { keys[row].first_round_key() } else { keys[row].first_round_key().map(|byte| !byte) }
    });
    assert_eq!(get_cause_codes(&data.evaluate(parse_settings(TWO_EPOCHS))), ["wrong-key"]);
}

#[test]
fn plaintext_only_leakage_is_reported_with_fixed_or_variable_keys() {
    let device = Device { leak: Leak::Plaintext, noise: 0.3, ..SMALL_DEVICE };
    let fixed_key = simulate_fixed_key(device, &parse_settings("{}")).evaluate(parse_settings("{}"));
    assert!(fixed_key.test.as_ref().unwrap().found.is_some());
    assert_eq!((fixed_key.key_check, get_cause_codes(&fixed_key)), (KeyCheck::Unconfirmed, vec!["plaintext-only"]));
    assert_eq!(get_cause_codes(&evaluate_device(device, TWO_EPOCHS)), ["plaintext-only"]);
}

#[test]
fn fixed_plaintexts_do_not_lower_the_trace_count() {
    let settings = parse_settings(TWO_EPOCHS);
    let random = simulate_fixed_key(Device { noise: 8.0, traces: 6_000, ..SMALL_DEVICE }, &settings);
    let mixed = random.select(&(0..12_000).map(|row| row / 2 * (row % 2)).collect::<Vec<_>>());
    let ([low, high], count) =
        (random.evaluate(settings).interval.unwrap(), mixed.evaluate(settings).traces_to_key.unwrap());
    assert!((low..=high).contains(&count) && low > 30, "{count} against {low} to {high}");
}

#[test]
fn a_capture_in_which_only_the_attacked_byte_varies_keeps_its_rows() {
    let settings = parse_settings(TWO_EPOCHS);
    let mut data = simulate_fixed_key(SMALL_DEVICE, &settings);
    data.metadata
        .plaintexts
        .iter_mut()
        .flatten()
        .for_each(|text| *text = std::array::from_fn(|byte| text[2] * u8::from(byte == 2)));
    let report = data.evaluate(settings);
    assert!(report.verdict == Verdict::Recovered && report.test_row_count > Some(500), "{:?}", report.test_row_count);
}

#[test]
fn the_counts_and_the_verdict_of_a_reopened_run_come_from_its_curves() {
    let original = evaluate_device(Device { leak: Leak::None, ..SMALL_DEVICE }, TWO_EPOCHS);
    let mut edited = Report { verdict: Verdict::Recovered, traces_to_key: Some(1), ..original.clone() };
    let found = evaluate_device(SMALL_DEVICE, TWO_EPOCHS).baseline.unwrap().test.found;
    for curve in
        [edited.test.as_mut().unwrap(), &mut edited.baseline.as_mut().unwrap().test, &mut edited.epochs[0].curve]
    {
        (curve.traces_to_key, curve.found) = (Some(1), found);
    }
    assert_eq!(reopen_report(&edited).wait_for_decision(), original);
}

#[test]
fn attacks_on_the_whole_test_set_are_reported_as_identical() {
    assert!(
        evaluate_device(SMALL_DEVICE, "{}")
            .success
            .unwrap()
            .starts_with("With all 600 test traces, the attacks are one and the same")
    );
    let part = evaluate_device(SMALL_DEVICE, r#"{"stop": {"finalTraces": 200}}"#).success.unwrap();
    assert!(part.contains("100 of 100 attacks") && part.contains("not independent"), "{part}");
}
