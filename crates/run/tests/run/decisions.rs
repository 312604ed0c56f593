//! The table of a run's decision.

use crate::harness::{MemoryCapture, SMALL_DEVICE, evaluate_device, parse_settings};
use sca::Device;
use sca::templates::Method;
use stillpoint_run::report::{EndReason, Verdict};
use stillpoint_run::scheduler::Command;
use train::Initialization;

#[test]
fn the_table_has_each_attacks_counts_and_marks_the_lowest_as_strongest() {
    let mut strongest_methods = Vec::new();
    for seed in 0..12 {
        // A small validation set ranks the two attacks unreliably.
        let json = format!(
            r#"{{"seed": {seed}, "target": {{"leakage": "hamming-weight"}}, "stop": {{"case": "best"}},
                "subset": {{"validation": [2700, 2800]}}}}"#
        );
        let report = evaluate_device(Device { noise: 2.0, ..SMALL_DEVICE }, &json);
        let tests = [report.test.as_ref().unwrap(), &report.baseline.as_ref().unwrap().test];
        let [network, baseline] = &report.summary.attacks[..] else { panic!("{}", report.decision) };
        for (row, test) in [network, baseline].into_iter().zip(tests) {
            assert_eq!((row.found, row.traces_to_zero), (test.found, test.traces_to_zero));
        }
        let strongest = Vec::from_iter([network, baseline].into_iter().filter(|row| row.is_strongest));
        let min_count = tests.iter().filter_map(|test| test.confirmed_traces_to_key()).min();
        assert_eq!((strongest.len(), strongest[0].found.map(|count| count.traces)), (1, min_count), "seed {seed}");
        assert_eq!((report.traces_to_key, &*network.name), (min_count, "Network"));
        assert!(report.decision.starts_with(report.summary.stop.as_ref().unwrap()));
        strongest_methods.push(report.method.unwrap());
    }
    assert!(
        strongest_methods.contains(&Method::Network) && strongest_methods.contains(&Method::Template),
        "{strongest_methods:?}"
    );
}

#[test]
fn a_network_plateau_is_reported_when_only_the_baseline_succeeds() {
    let json = r#"{"training": {"epochs": 2, "initialization": "glorot"}}"#;
    let data = MemoryCapture::new(Device { masked: true, noise: 0.5, ..SMALL_DEVICE }, &parse_settings(json));
    let report = data.evaluate(parse_settings(json));
    assert_eq!(
        (report.verdict, &*report.summary.verdict_label),
        (Verdict::Recovered, "Recovered by the baseline only")
    );
    let [network, baseline] = &report.summary.attacks[..] else { panic!("{}", report.decision) };
    assert!(network.failure.as_ref().unwrap().contains("plateau"));
    assert!(baseline.assumption.as_ref().unwrap().contains("with the stored masks"));

    // Each recommendation changes a setting that has not been tried yet.
    let [first] = report.causes.try_into().unwrap();
    assert_eq!(
        (&*first.code, first.settings.unwrap().training.initialization),
        ("plateau", Initialization::HammingWeight)
    );
    let [second] = data.evaluate(first.settings.unwrap()).causes.try_into().unwrap();
    assert_eq!(second.settings.unwrap().training.epochs, 50);
}

#[test]
fn an_extra_epoch_after_the_stop_is_not_a_manual_stop() {
    let mut run = MemoryCapture::new(SMALL_DEVICE, &parse_settings("{}")).start_evaluation(parse_settings("{}"));
    let stop_epoch = run.wait_for_decision().stop_epoch.unwrap();
    run.execute(Command::TrainOneEpoch).unwrap();
    let report = run.wait_for_decision();
    assert_eq!((report.epochs.len(), report.end_reason), (stop_epoch + 1, Some(EndReason::Finished)));
    assert!(report.decision.starts_with(&format!("Stopped at epoch {stop_epoch}:")), "{}", report.decision);
}
