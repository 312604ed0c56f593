//! False verdicts under default settings. `scripts/calibrate` runs the ignored, longer tests.

use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, replace_keys, simulate_fixed_key};
use formats::{InputFile, Mapping, Requirement};
use rand::RngExt;
use rand_distr::StandardNormal;
use sca::random::{SeededRng, Stream, create_rng};
use sca::{Device, Leak, Result};
use std::ops::Range;
use std::rc::Rc;
use stillpoint_run::Settings;
use stillpoint_run::capture::Capture;
use stillpoint_run::report::Verdict;
use stillpoint_run::scheduler::Host;
use stillpoint_run::study::Request;

/// The kinds of capture from which no attack may recover the key.
pub const NEGATIVE_CONTROL_KINDS: [&str; 7] =
    ["independent", "drifting", "in blocks", "sorted", "repeated", "plaintext only", "wrong key"];

fn add_drift(data: &mut MemoryCapture, rng: &mut SeededRng) {
    let mut drift = 0.0;
    for row in &mut data.rows {
        drift = 0.995 * drift + rng.sample::<f32, _>(StandardNormal);
        row.iter_mut().for_each(|sample| *sample += drift);
    }
}

/// Simulates a fixed-key capture of `kind`, with a trace count drawn from `traces`. No attack may recover its key.
pub fn simulate_negative_control(kind: &str, settings: &Settings, traces: Range<usize>) -> MemoryCapture {
    let rng = &mut create_rng(settings.seed, Stream::StartUpCheck, 0);
    let leak = match kind {
        "plaintext only" => Leak::Plaintext,
        "wrong key" => Leak::Key,
        _ => Leak::None,
    };
    let (traces, masked) = (rng.random_range(traces), rng.random_bool(0.3));
    let mut data = simulate_fixed_key(
        Device { leak, traces, masked, noise: rng.random_range(0.1..2.0), ..SMALL_DEVICE },
        settings,
    );
    let (key, rows) = (data.metadata.keys.as_ref().unwrap()[0].first_round_key(), 0..traces);
    let plaintexts = data.metadata.plaintexts.as_mut().unwrap();
    match kind {
        "in blocks" => rows.filter(|row| row / 250 % 2 == 0).for_each(|row| plaintexts[row] = plaintexts[0]),
        "sorted" => plaintexts.sort_by_key(|plaintext| plaintext[2]),
        "repeated" => {
            // Each trace is repeated `repeat_count` times with slight noise, and then the first third is appended again.
            let repeat_count = rng.random_range(1..5);
            data = data.select(&rows.chain(0..traces / 3).map(|row| row / repeat_count).collect::<Vec<_>>());
            data.rows.iter_mut().flatten().for_each(|sample| *sample += rng.random_range(-0.01..0.01));
        }
        _ => {}
    }
    if ["drifting", "in blocks", "sorted"].contains(&kind) {
        add_drift(&mut data, rng);
    }
    let key_difference = if kind == "wrong key" { rng.random_range(1..=255) } else { 0 };
    replace_keys(&mut data, |_| key.map(|byte| byte ^ key_difference));
    data
}

fn assert_none_recovered(seeds: Range<u32>) {
    let (mut false_positive_count, mut recovered) = (0, Vec::new());
    for (seed, kind) in seeds.clone().zip(NEGATIVE_CONTROL_KINDS.into_iter().cycle()) {
        let settings = Settings { seed, ..Settings::default() };
        let report = simulate_negative_control(kind, &settings, 600..6_000).evaluate(settings);
        false_positive_count +=
            usize::from(report.test.is_some_and(|test| test.traces_to_key.is_some() && test.evidence >= 4.0));
        recovered.extend((report.verdict == Verdict::Recovered).then_some((kind, seed)));
    }
    println!(
        "{} of {} simulated captures recovered; the network alone passed on {false_positive_count}.",
        recovered.len(),
        seeds.len()
    );
    assert_eq!(recovered, []);
    assert!(
        false_positive_count > 0,
        "no capture caused a false positive of the network, so the verdict was not tested"
    );
}

#[test]
fn a_few_negative_controls_are_not_recovered() {
    assert_none_recovered(1_000..1_014);
}

#[test]
#[ignore = "scripts/calibrate runs it"]
fn two_hundred_negative_controls_are_not_recovered() {
    assert_none_recovered(0..200);
}

#[derive(Clone)]
struct FileHost(String);

impl Host for FileHost {
    fn open_capture(&self, _: &Settings, requirement: Requirement) -> Result<Capture> {
        let file = InputFile { name: "file".into(), bytes: Rc::new(std::fs::read(&self.0).unwrap()) };
        Capture::from_files(&[file], &Mapping::default(), requirement)
    }

    fn now_ms(&self) -> f64 {
        0.0
    }
}

#[test]
#[ignore = "scripts/calibrate runs it"]
fn files_that_leak_are_recovered_with_every_seed() {
    for path in std::env::var("STILLPOINT_FILES").expect("scripts/calibrate sets it").lines() {
        let evaluate_seed = |seed| {
            TestDriver::new(Request::Evaluate(Settings { seed, ..Settings::default() }), FileHost(path.into()), 1)
                .wait_for_decision()
        };
        let mut counts: Vec<_> = (0..20).map(|seed| evaluate_seed(seed).traces_to_key).collect();
        counts.sort_unstable();
        println!(
            "{path}: {} of 20 seeds recovered, with {:?} to {:?} traces.",
            counts.iter().flatten().count(),
            counts[0],
            counts[19]
        );
        assert!(counts[0].is_some());
    }
}
