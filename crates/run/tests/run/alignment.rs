//! Trace alignment, and gain and offset correction.

use crate::harness::{MemoryCapture, SMALL_DEVICE, open_profile, open_run, parse_settings};
use sca::{Code, Device};
use stillpoint_run::capture::Sets;
use stillpoint_run::explain::{preview_traces, scan_leakage};
use stillpoint_run::export::Export;
use stillpoint_run::scheduler::{Answer, Command};
use stillpoint_run::{Align, Settings};

/// Byte 2 leaks in samples 80 to 100, shifted by up to 30 in either direction.
const SHIFTED: Device = Device { whole_key: true, jitter: 60, samples: 400, ..SMALL_DEVICE };
const UNSHIFTED: Device = Device { jitter: 0, ..SHIFTED };
/// A window of 40 samples, narrower than the range of the shifts.
const NARROW_WINDOW: &str = r#""subset": {"samples": [70, 110]}"#;

fn load_sets(data: &MemoryCapture, json: &str) -> Sets {
    Sets::load(&data.to_capture(), &parse_settings(json), false, &mut |_| ()).unwrap()
}

fn get_warning_codes(sets: &Sets) -> Vec<&str> {
    sets.warnings.iter().map(|warning| &*warning.code).collect()
}

fn measure_peak_snr(data: &MemoryCapture, json: &str) -> f32 {
    let leaks = scan_leakage(&data.to_capture(), &parse_settings(json), &mut |_| ()).unwrap();
    leaks.leaking.iter().find(|leak| leak.byte == 2).map_or(0.0, |leak| leak.peak)
}

#[test]
fn shifted_traces_are_aligned_unless_the_settings_disable_it() {
    let data = MemoryCapture::new(SHIFTED, &Settings::default());
    let sets = load_sets(&data, "{}");
    assert_eq!((get_warning_codes(&sets), sets.test.traces.width, sets.test.rows.len()), (vec!["aligned"], 400, 600));
    let numbers: Vec<i32> = sets.warnings[0].message.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert_eq!(numbers[1] - numbers[0], 60);
    for json in [r#"{"align": "off"}"#, r#"{"training": {"model": "jitter"}}"#] {
        let sets = load_sets(&data, json);
        assert_eq!((get_warning_codes(&sets), &sets.alignment), (vec![], &None), "{json}");
    }
}

#[test]
fn already_aligned_traces_are_identical_with_alignment_on_or_off() {
    let data = MemoryCapture::new(UNSHIFTED, &Settings::default());
    for window in ["null", "[70, 110]"] {
        let json = |align| format!(r#"{{"align": "{align}", "subset": {{"samples": {window}}}}}"#);
        let [auto, off] = ["auto", "off"].map(|align| load_sets(&data, &json(align)));
        assert!(
            auto.warnings.is_empty() && auto.train.traces == off.train.traces && auto.test.traces == off.test.traces
        );
    }
}

#[test]
fn only_training_rows_affect_the_alignment_pattern() {
    let json = r#"{"subset": {"test": [0, 200], "validation": [200, 400], "train": [400, 600]}}"#;
    let mut data = MemoryCapture::new(SHIFTED, &Settings::default());
    let before = load_sets(&data, json).alignment;
    (0..400).chain(600..3_600).for_each(|row| data.rows[row].reverse());
    assert!(before.is_some() && load_sets(&data, json).alignment == before);
}

#[test]
fn the_snr_peak_is_restored_even_in_a_window_narrower_than_the_shifts() {
    for seed in 0..3 {
        let seeded_settings = Settings { seed, ..Settings::default() };
        let [unshifted, shifted] = [UNSHIFTED, SHIFTED].map(|device| MemoryCapture::new(device, &seeded_settings));
        let unshifted_peak = measure_peak_snr(&unshifted, "{}");
        for json in ["{}".into(), format!("{{{NARROW_WINDOW}}}")] {
            assert!(measure_peak_snr(&shifted, &json) > 0.8 * unshifted_peak, "seed {seed}, {json}");
        }
        assert!(measure_peak_snr(&shifted, r#"{"align": "off"}"#) < 0.1 * unshifted_peak);
    }
}

#[test]
fn a_window_after_a_random_delay_is_aligned_on_its_own() {
    let mut data = MemoryCapture::new(UNSHIFTED, &Settings::default());
    let json = r#"{"subset": {"samples": [50, 150]}}"#;
    let unshifted_peak = measure_peak_snr(&data, json);
    // The delay is compensated after the window, so most of each trace is not shifted.
    data.rows.iter_mut().enumerate().for_each(|(row, trace)| trace[20..170].rotate_right(4 * (row * row % 7)));
    assert!(measure_peak_snr(&data, json) > 0.8 * unshifted_peak);
}

#[test]
fn a_trace_that_does_not_match_the_pattern_is_excluded() {
    let mut data = MemoryCapture::new(Device { noise: 0.3, ..SHIFTED }, &Settings::default());
    data.rows[3_100] = (0..400).map(|sample| (sample * sample % 83 - 41) as f32).collect();
    let sets = load_sets(&data, "{}");
    assert_eq!(get_warning_codes(&sets), ["aligned", "outlying-rows"]);
    assert!(sets.test.rows.len() == 599 && !sets.test.rows.contains(&3_100));
    assert_eq!(sets.test.metadata.plaintexts.unwrap()[100], data.metadata.plaintexts.unwrap()[3_101]);
}

#[test]
fn a_test_set_of_another_gain_and_offset_is_corrected() {
    for device in [UNSHIFTED, SHIFTED] {
        let mut data = MemoryCapture::new(device, &Settings::default());
        data.rows[3_000..].iter_mut().flatten().for_each(|sample| *sample = 0.6 * *sample + 20.0);
        let (corrected, off) = (load_sets(&data, "{}"), load_sets(&data, r#"{"align": "off"}"#));
        assert!(
            get_warning_codes(&corrected).contains(&"levelled")
                && !get_warning_codes(&corrected).contains(&"test-traces-differ")
        );
        assert_eq!(get_warning_codes(&off), ["test-traces-differ"]);
    }
}

#[test]
fn a_preview_shows_the_traces_before_and_after() {
    let create_preview = |device, json| {
        preview_traces(&MemoryCapture::new(device, &parse_settings(json)).to_capture(), &parse_settings(json)).unwrap()
    };
    let sum_squared_differences = |traces: &[Vec<f32>]| -> f32 {
        traces.windows(2).flat_map(|pair| pair[0].iter().zip(&pair[1]).map(|(a, b)| (a - b).powi(2))).sum()
    };
    let shifted = create_preview(SHIFTED, "{}");
    assert!(sum_squared_differences(&shifted.aligned.unwrap()) < 0.3 * sum_squared_differences(&shifted.values));
    assert_eq!(
        [create_preview(UNSHIFTED, "{}").aligned, create_preview(SHIFTED, r#"{"align": "off"}"#).aligned],
        [None, None]
    );
}

#[test]
fn exported_weights_align_the_capture_that_they_attack() {
    let run_settings = parse_settings(&format!(r#"{{{NARROW_WINDOW}, "target": {{"leakage": "hamming-weight"}}}}"#));
    let mut data = MemoryCapture::new(SHIFTED, &run_settings);
    let mut run = data.start_evaluation(run_settings);
    run.wait_for_decision();
    let Answer::File(file) = run.execute(Command::Export { export: Export::Weights }).unwrap() else {
        panic!("expected a file")
    };
    let profile = open_profile(&file.bytes.0).unwrap();
    assert_eq!(profile.save(), file.bytes.0);

    let key = data.metadata.keys.take().unwrap()[3_000];
    let attack_rows = data.select(&Vec::from_iter(3_000..3_030));
    let scores = &attack_rows.audit_with_profile(&file.bytes.0).unwrap().bytes[2].scores;
    assert!(scores.len() == 256 && scores.iter().all(|&score| score <= scores[usize::from(key[2])]));
    assert_eq!(
        MemoryCapture::new(SMALL_DEVICE, &run_settings).audit_with_profile(&file.bytes.0).unwrap_err().code,
        Code::InvalidInput
    );
    let mut damaged = profile;
    damaged.alignment.as_mut().unwrap().max_shift = usize::MAX;
    assert_eq!(open_profile(&damaged.save()).unwrap_err().code, Code::InvalidInput);
}

#[test]
fn a_run_without_alignment_recommends_enabling_it() {
    let run_settings = parse_settings(r#"{"align": "off", "training": {"epochs": 1}}"#);
    let report = MemoryCapture::new(Device { masked: true, ..SHIFTED }, &run_settings).evaluate(run_settings);
    assert_eq!((&*report.causes[0].code, report.causes[0].settings.unwrap().align), ("jitter", Align::Auto));
}

#[test]
fn saved_runs_without_the_align_setting_open_with_alignment_off() {
    let report = open_run(include_str!("../../../../tests/browser/stored/run-1-soft.json"));
    assert_eq!([report.settings.align, report.requested.align], [Align::Off; 2]);
}
