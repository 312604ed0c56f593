//! Runs repeated over several seeds.

use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, parse_settings, reopen_report};
use sca::{Code, Device};
use stillpoint_run::report::Report;
use stillpoint_run::scheduler::Command;
use stillpoint_run::study::Request;
use stillpoint_run::{Seeds, Settings};

const NOISY: Device = Device { noise: 3.0, ..SMALL_DEVICE };

fn repeat_over_seeds(run_settings: Settings, count: usize, core_count: usize) -> (TestDriver<MemoryCapture>, Report) {
    let mut run =
        TestDriver::new(Request::Evaluate(run_settings), MemoryCapture::new(NOISY, &run_settings), core_count);
    run.wait_for_decision();
    run.execute(Command::RepeatSeeds { count }).unwrap();
    let report = run.wait_for_decision();
    (run, report)
}

#[test]
fn each_seed_matches_a_separate_run_on_any_number_of_threads() {
    let run_settings = parse_settings(r#"{"seed": 5}"#);
    let (_, report) = repeat_over_seeds(run_settings, 3, 1);
    assert_eq!(repeat_over_seeds(run_settings, 3, 4).1, report);

    let run_single_seed = |seed| {
        let seeds = Seeds { device: None, weights: Some(seed), attacks: Some(seed) };
        MemoryCapture::new(NOISY, &run_settings).evaluate(Settings { seeds, ..run_settings }).test.unwrap()
    };
    let (tests, statistics) = ([5, 6, 7].map(run_single_seed), report.seed_variation.clone().unwrap());
    assert_eq!(Some(&tests[0]), report.test.as_ref());
    let mut trace_counts = tests.each_ref().map(|test| test.confirmed_traces_to_key());
    assert_eq!(Vec::from_iter(statistics.runs.iter().map(|run| run.traces_to_key)), trace_counts);
    trace_counts.sort();
    assert!(trace_counts[0].is_some() && trace_counts[0] < trace_counts[2]);
    assert_eq!(statistics.median_traces, trace_counts[1]);
    for point in 0..statistics.traces.len() {
        let mut ge = tests.each_ref().map(|test| test.ge[point]);
        ge.sort_by(f32::total_cmp);
        assert_eq!([statistics.lowest[point], statistics.median[point], statistics.highest[point]], ge);
    }
    assert_eq!(reopen_report(&report).wait_for_decision().seed_variation, Some(statistics));
}

#[test]
fn seed_statistics_apply_only_to_the_rule_they_were_computed_with() {
    let (mut run, _) = repeat_over_seeds(parse_settings("{}"), 2, 2);
    assert!(!run.set_rule(r#"{"patience": 1}"#).seed_variation.unwrap().matches_current_rule);
    assert!(run.set_rule(r#"{"patience": 3}"#).seed_variation.unwrap().matches_current_rule);
}

#[test]
fn cancelling_keeps_the_seeds_that_have_finished() {
    let (mut run, _) = repeat_over_seeds(parse_settings("{}"), 2, 1);
    assert_eq!(run.execute(Command::RepeatSeeds { count: 1 }).unwrap_err().code, Code::OutOfRange);
    run.execute(Command::RepeatSeeds { count: 100 }).unwrap();
    while run
        .report
        .as_ref()
        .and_then(|report| report.seed_variation.as_ref())
        .is_none_or(|statistics| statistics.pending != 99)
    {
        run.next_event();
    }
    let statistics = run.execute_until_idle(Command::CancelSeeds).seed_variation.unwrap();
    assert_eq!((statistics.runs.len(), statistics.pending), (1, 0));
}
