//! Time estimates, size limits and worker counts.

use crate::harness::{MemoryCapture, SMALL_DEVICE, parse_settings};
use sca::{Code, Device, Result};
use std::collections::HashSet;
use stillpoint_run::capture::Capture;
use stillpoint_run::scheduler::{Output, Scheduler, Worker};
use stillpoint_run::study::Request;
use stillpoint_run::{Plan, parse};

fn create_plan(traces: usize, json: &str) -> Result<Plan> {
    let settings = parse_settings(json);
    Plan::new(settings, Capture::simulated(Device { traces, ..SMALL_DEVICE }, &settings)?.origin)
}

#[test]
fn slow_attacks_are_reported_but_do_not_trigger_a_gpu_probe() {
    assert_eq!(create_plan(60_000, "{}").unwrap().duration_warning, None);
    let many_attacks = r#"{"subset": {"train": [0, 5000]}, "stop": {"attacks": 10000}, "training": {"epochs": 200}}"#;
    let many_attacks = create_plan(60_000, many_attacks).unwrap();
    assert!(many_attacks.duration_warning.unwrap().starts_with("With these attacks, expect about"));
    assert!(!many_attacks.should_probe_gpu);
    let long_test = r#"{"stop": {"finalAttacks": 10000, "finalTraces": 100000}, "training": {"epochs": 1}}"#;
    assert!(create_plan(600_000, long_test).unwrap().duration_warning.is_some());
}

#[test]
fn a_run_too_long_to_be_saved_is_rejected() {
    let plan_with = |epochs, step| {
        create_plan(60_000, &format!(r#"{{"training": {{"epochs": {epochs}}}, "stop": {{"step": {step}}}}}"#))
    };
    assert!(plan_with(10_000, 10).is_ok() && plan_with(1_796, 1).is_ok());
    let error = plan_with(1_797, 1).unwrap_err();
    assert_eq!((error.code, error.setting.as_deref()), (Code::TooLarge, Some("stop.step")));
}

/// Runs tasks until the first run has started, and returns the number of workers that were assigned a task.
fn count_started_workers(requested_count: usize, core_count: usize) -> usize {
    let (settings, batch_sizes) = (parse_settings("{}"), (1..=200).collect::<Vec<_>>());
    let search =
        parse("", &format!(r#"{{"grid": [{{"batchSize": {batch_sizes:?}}}], "workers": {requested_count}}}"#)).unwrap();
    let mut driver = Scheduler::new(Request::Search(settings, search), core_count).unwrap();
    let (mut first_worker, mut started) = (Worker::new(MemoryCapture::new(SMALL_DEVICE, &settings)), HashSet::new());
    for _ in ["open", "start", "train"] {
        for output in driver.take_outputs() {
            let Output::Assign { worker_id: worker, task } = output else { continue };
            started.insert(worker);
            if worker == 1 {
                driver.on_outcome(worker, pollster::block_on(first_worker.run(task, &mut |_| ())));
            }
        }
    }
    started.len()
}

#[test]
fn a_search_starts_no_more_workers_than_cores_and_memory_allow() {
    assert_eq!([count_started_workers(3, 4), count_started_workers(128, 4)], [3, 4]);
    // Chromium can allocate about 100 wasm memories.
    assert!((16..64).contains(&count_started_workers(128, 256)));
}
