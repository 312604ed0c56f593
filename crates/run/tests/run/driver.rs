//! The driver's commands, crash recovery and seeds.

use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, evaluate_device, parse_settings, reopen_report};
use formats::Requirement;
use rand::RngExt;
use sca::random::{Stream, create_rng};
use sca::{Code, Device, Leak, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use stillpoint_run::capture::Capture;
use stillpoint_run::report::{EndReason, Report};
use stillpoint_run::scheduler::{Command, Event, Host};
use stillpoint_run::study::{Phase, Request};
use stillpoint_run::{Settings, parse};

/// A host that panics on the nth read of the clock if `should_crash(n)`.
#[derive(Clone)]
struct CrashingHost {
    data: MemoryCapture,
    clock_read_count: Arc<AtomicUsize>,
    should_crash: fn(usize) -> bool,
}

impl Host for CrashingHost {
    fn open_capture(&self, settings: &Settings, requirement: Requirement) -> Result<Capture> {
        Host::open_capture(&self.data, settings, requirement)
    }

    fn now_ms(&self) -> f64 {
        assert!(!(self.should_crash)(self.clock_read_count.fetch_add(1, Ordering::Relaxed)), "injected crash");
        0.0
    }
}

#[test]
fn a_crashed_worker_loses_no_epoch_and_three_in_a_row_end_the_run() {
    let settings = parse_settings(r#"{"training": {"epochs": 6}, "stop": {"case": "best"}}"#);
    let data = MemoryCapture::new(SMALL_DEVICE, &settings);
    let start_crashing = |should_crash| {
        TestDriver::new(
            Request::Evaluate(settings),
            CrashingHost { data: data.clone(), clock_read_count: Arc::default(), should_crash },
            1,
        )
    };
    let resumed = start_crashing(|read_index| read_index == 12).wait_for_decision();
    assert_eq!(resumed.warnings.iter().map(|warning| &*warning.code).collect::<Vec<_>>(), ["resumed"]);
    assert_eq!(Report { warnings: Vec::new(), ..resumed }, data.evaluate(settings));

    let mut failing = start_crashing(|read_index| read_index >= 12);
    assert_eq!(failing.execute(Command::Decision).unwrap_err().code, Code::Crashed);
    let partial_report = failing.report.unwrap();
    assert_eq!((partial_report.end_reason, partial_report.epochs.len()), (Some(EndReason::Interrupted), 2));
}

#[test]
fn each_seed_affects_only_its_own_random_stream() {
    let run_with_seeds = |seeds: &str| {
        evaluate_device(SMALL_DEVICE, &format!(r#"{{"seed": 4, "seeds": {{{seeds}}}, "training": {{"epochs": 1}}}}"#))
    };
    let get_first_epoch = |report: Report| (report.epochs[0].loss, report.epochs[0].curve.clone());
    let reference = get_first_epoch(run_with_seeds(""));
    assert_eq!(get_first_epoch(run_with_seeds(r#""device": 4, "weights": 4, "attacks": 4"#)), reference);
    let attacks = get_first_epoch(run_with_seeds(r#""attacks": 5"#));
    assert!(attacks.0 == reference.0 && attacks.1 != reference.1);
    assert_ne!(get_first_epoch(run_with_seeds(r#""weights": 5"#)).0, reference.0);

    let read_traces = |json| {
        let capture = Capture::simulated(SMALL_DEVICE, &parse_settings(json)).unwrap();
        capture.source.read_traces(0..2, 0..56, &mut |_| ()).unwrap()
    };
    assert_eq!(read_traces(r#"{"seeds": {"weights": 1, "attacks": 1}}"#), read_traces("{}"));
    assert!(
        read_traces(r#"{"seeds": {"device": 1}}"#) == read_traces(r#"{"seed": 1}"#)
            && read_traces(r#"{"seed": 1}"#) != read_traces("{}")
    );
}

#[test]
fn the_recommended_seed_keeps_the_device_seed() {
    // At this learning rate, 50 epochs do not overfit.
    let report = evaluate_device(
        Device { leak: Leak::None, ..SMALL_DEVICE },
        r#"{"seed": 3, "training": {"learningRate": 1e-5}}"#,
    );
    let recommended = report.causes.iter().find(|cause| cause.code == "plateau").unwrap().settings.unwrap();
    assert_eq!((recommended.device_seed(), recommended.weights_seed()), (3, 4));
}

#[test]
fn an_extra_epoch_after_a_stop_keeps_halting_enabled() {
    let mut run = MemoryCapture::new(SMALL_DEVICE, &Settings::default()).start_evaluation(Settings::default());
    let stopped = run.wait_for_decision();
    let longer = run.execute_until_idle(Command::TrainOneEpoch);
    assert_eq!(
        (longer.epochs.len(), longer.settings, longer.test),
        (stopped.epochs.len() + 1, stopped.settings, stopped.test)
    );
    assert_eq!(run.status.unwrap().phase, Phase::Done);
}

#[test]
fn an_incomplete_run_reports_why_it_ended() {
    let mut run = MemoryCapture::new(SMALL_DEVICE, &Settings::default()).start_evaluation(Settings::default());
    let paused = run.execute_until_idle(Command::Step);
    assert!(reopen_report(&paused).wait_for_decision().decision.starts_with("Training was interrupted after 1 epoch."));
    let stopped = run.execute_until_idle(Command::Stop);
    assert!(stopped.decision.starts_with("Training was stopped by hand after 1 epoch.") && stopped.test.is_some());
    assert_eq!(reopen_report(&stopped).wait_for_decision(), stopped);
}

#[test]
fn causes_and_the_control_are_saved_and_follow_the_rule() {
    let settings = parse_settings(r#"{"training": {"epochs": 3}}"#);
    let mut run = MemoryCapture::new(Device { leak: Leak::None, ..SMALL_DEVICE }, &settings).start_evaluation(settings);
    run.wait_for_decision();
    let report = run.execute_until_idle(Command::Control);
    let control = report.control.clone().unwrap();
    assert!(
        control.decision.unwrap().contains("shuffled labels")
            && control.matches_current_rule
            && !report.causes.is_empty()
    );
    assert_eq!(run.events.iter().filter(|event| **event == Event::Decided).count(), 1);

    let mut opened = reopen_report(&report);
    assert!(!opened.set_rule(r#"{"case": "best"}"#).control.unwrap().matches_current_rule);
    assert_eq!(opened.set_rule(r#"{"case": "soft"}"#), report);
}

#[test]
fn after_any_commands_the_report_is_that_of_a_fresh_run_of_as_many_epochs() {
    let base = parse_settings(r#"{"training": {"epochs": 9}, "stop": {"finalAttacks": 5}}"#);
    let data = MemoryCapture::new(Device { traces: 1_200, samples: 28, ..SMALL_DEVICE }, &base);
    let rules = [r#"{"patience": 1, "w": 9}"#, r#"{"case": "best", "patience": 2}"#, r#"{"case": "soft", "w": 0}"#];
    for seed in 0..12 {
        let (mut rng, mut run) = (create_rng(seed, Stream::Shuffle, 0), data.start_evaluation(base));
        run.execute_until_idle(Command::Step);
        for _ in 0..8 {
            let rule = parse("stop", rules[rng.random_range(0..3)]).unwrap();
            use Command::{Compare, KeepTraining, Release, Resume, SetRule, Step, Stop, TrainOneEpoch};
            let commands = [Step, Step, Resume, Stop, Release, KeepTraining, TrainOneEpoch, Compare, SetRule { rule }];
            run.execute(commands[rng.random_range(0..commands.len())]).unwrap();
        }
        let report = run.execute_until_idle(Command::Stop);

        let mut fresh = data
            .start_evaluation(Settings { stop: stillpoint_run::Stop { halt: false, ..report.requested.stop }, ..base });
        report.epochs.iter().for_each(|_| drop(fresh.execute_until_idle(Command::Step)));
        let extract_result =
            |report: Report| (report.epochs, report.stop_epoch, report.averaging, report.test, report.verdict);
        assert_eq!(extract_result(report), extract_result(fresh.execute_until_idle(Command::Stop)), "seed {seed}");
    }
}
