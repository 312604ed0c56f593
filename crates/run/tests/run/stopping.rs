//! The stopping rule, and saved runs.

use crate::harness::{MemoryCapture, SMALL_DEVICE, evaluate_device, parse_settings, reopen_report};
use sca::{Code, Device, Leak};
use stillpoint_run::Settings;
use stillpoint_run::report::{Report, Saved, Verdict};
use stillpoint_run::scheduler::{Answer, Command};

#[test]
fn every_kind_of_target_is_recovered() {
    for json in [
        "{}",
        r#"{"target": {"byte": 15, "leakage": "hamming-weight"}, "training": {"model": "v2", "batchSize": 37}}"#,
        r#"{"target": {"byte": 4, "value": "last-round"}, "training": {"optimizer": "rmsprop"}}"#,
        r#"{"target": {"leakage": "bit", "bit": 7}, "stop": {"persistence": 0.9}, "subset": {"samples": [1, 56]}}"#,
    ] {
        let report = evaluate_device(SMALL_DEVICE, json);
        assert_eq!((report.verdict, report.same_key), (Verdict::Recovered, false), "{json}: {}", report.decision);
        assert!(report.test.unwrap().found.is_some(), "{json}");
        assert_eq!((report.stop_epoch, report.kept_epoch), (Some(report.epochs.len()), report.stop_epoch), "{json}");
    }
}

#[test]
fn no_epoch_is_a_hit_without_key_leakage() {
    for seed in 0..3 {
        for (leak, shuffled) in [(Leak::None, false), (Leak::Plaintext, false), (Leak::Key, true)] {
            // With `w` at 255 every curve meets the threshold, so only the evidence test can prevent a hit.
            let json = format!(
                r#"{{"seed": {seed}, "shuffleLabels": {shuffled}, "training": {{"epochs": 15}}, "stop": {{"w": 255}}}}"#
            );
            let report = evaluate_device(Device { leak, ..SMALL_DEVICE }, &json);
            assert!(report.epochs.iter().all(|epoch| !epoch.epoch_decision.hit), "{leak:?} {json}");
            assert_eq!((report.verdict, report.stop_epoch), (Verdict::Inconclusive, None));
        }
    }
}

#[test]
fn non_finite_values_are_reported_as_divergence() {
    for (leak, verdict) in [(Leak::None, Verdict::Diverged), (Leak::Key, Verdict::Recovered)] {
        let report = evaluate_device(Device { leak, ..SMALL_DEVICE }, r#"{"training": {"learningRate": 1e30}}"#);
        assert!(report.decision.starts_with("Training diverged in epoch 1"));
        assert_eq!((report.verdict, report.diverged_epoch, report.test), (verdict, Some(1), None));
    }
}

#[test]
fn the_seed_alone_determines_the_report() {
    assert_eq!(evaluate_device(SMALL_DEVICE, r#"{"seed": 1}"#), evaluate_device(SMALL_DEVICE, r#"{"seed": 1}"#));
    assert_ne!(
        evaluate_device(SMALL_DEVICE, r#"{"seed": 1}"#).epochs[0].loss,
        evaluate_device(SMALL_DEVICE, r#"{"seed": 2}"#).epochs[0].loss
    );
}

#[test]
fn a_changed_rule_gives_the_same_decision_as_a_new_run() {
    let base = parse_settings(r#"{"training": {"epochs": 25}, "stop": {"halt": false}}"#);
    let data = MemoryCapture::new(Device { noise: 3.0, ..SMALL_DEVICE }, &base);
    let mut experiment = data.start_evaluation(base);
    assert_eq!(experiment.wait_for_decision().epochs.len(), 25);
    let extract_decision =
        |report: Report| (report.stop_epoch, report.kept_epoch, report.averaging, report.test, report.decision);
    let mut stop_epochs = std::collections::HashSet::new();
    for rule in [
        r#"{"patience": 1, "w": 2}"#,
        r#"{"patience": 5, "persistence": 0.9, "w": 0}"#,
        r#"{"case": "greedy", "v": 1}"#,
        r#"{"v": 200, "patience": 2}"#,
        r#"{"case": "best", "patience": 2}"#,
    ] {
        let mut changed = experiment.set_rule(rule);
        changed.decision = changed.decision.replace("The rule fired at", "Stopped at");
        let fresh =
            data.evaluate(Settings { stop: stillpoint_run::Stop { halt: true, ..changed.settings.stop }, ..base });
        stop_epochs.insert(fresh.stop_epoch);
        assert_eq!(extract_decision(changed), extract_decision(fresh), "{rule}");
    }
    assert!(stop_epochs.len() >= 4, "{stop_epochs:?}");
}

#[test]
fn the_test_traces_do_not_affect_the_stop() {
    let settings = parse_settings(r#"{"stop": {"case": "best", "patience": 2}}"#);
    let mut data = MemoryCapture::new(SMALL_DEVICE, &settings);
    let before = data.evaluate(settings);
    data.rows[3_000..].reverse();
    let after = data.evaluate(settings);
    assert_eq!((before.verdict, after.verdict), (Verdict::Recovered, Verdict::Inconclusive));
    assert_eq!((before.epochs, before.averaging), (after.epochs, after.averaging));
}

#[test]
fn the_best_case_beats_every_single_epoch_of_an_overtrained_model() {
    for seed in 0..3 {
        let settings = parse_settings(&format!(r#"{{"seed": {seed}, "stop": {{"case": "best", "halt": false}}}}"#));
        let mut experiment =
            MemoryCapture::new(Device { noise: 4.0, ..SMALL_DEVICE }, &settings).start_evaluation(settings);
        let best_case_traces = experiment.wait_for_decision().test.unwrap().traces_to_key.unwrap();
        let single_epoch_traces =
            (1..=50).filter_map(|epoch| match experiment.execute(Command::TestEpoch { epoch }).unwrap() {
                Answer::Curve(curve) => curve.traces_to_key,
                other => panic!("{other:?}"),
            });
        let single_epoch_traces = single_epoch_traces.min();
        assert!(
            best_case_traces < single_epoch_traces.unwrap(),
            "seed {seed}: {best_case_traces} against {single_epoch_traces:?}"
        );
    }
}

#[test]
fn the_papers_protocol_is_labelled() {
    let report = evaluate_device(SMALL_DEVICE, r#"{"stop": {"monitor": "test"}}"#);
    assert_eq!(report.settings.stop.attack_traces, Some(600));
    assert!(report.decision.contains("paper's protocol") && !report.decision.contains("unseen"), "{}", report.decision);
}

#[test]
fn a_saved_run_round_trips_and_reports_only_the_tests_it_contains() {
    let settings = parse_settings(r#"{"training": {"epochs": 12}, "stop": {"halt": false}}"#);
    let mut experiment = MemoryCapture::new(SMALL_DEVICE, &settings).start_evaluation(settings);
    experiment.wait_for_decision();
    let report = experiment.execute_until_idle(Command::Compare);
    let saved = serde_json::to_string(&report).unwrap();

    let mut opened = reopen_report(&report);
    assert!(opened.wait_for_decision() == report && report.comparison.is_some());
    let changed = opened.set_rule(r#"{"patience": 1}"#);
    assert!(changed.test.is_none() && changed.decision.contains("has not been tried on the test traces"));
    assert_eq!(opened.set_rule(r#"{"patience": null}"#), report);
    // A run saved under the changed rule keeps the test result of the original rule.
    let mut reopened = reopen_report(&changed);
    assert_eq!(reopened.wait_for_decision(), changed);
    assert_eq!(reopened.set_rule(r#"{"patience": 3}"#).test, report.test);

    let future_version = saved.replace(r#""formatVersion":3"#, r#""formatVersion":4"#);
    for damaged in [&saved[..saved.len() / 2], "{}", &future_version, &saved.replacen(r#""ge":["#, r#""ge":[1,"#, 1)] {
        assert_eq!(Saved::open(damaged).err().unwrap().code, Code::InvalidRun);
    }
}

#[test]
fn the_decision_gives_the_persistence_as_it_was_typed_and_stops_only_with_a_halt() {
    let mut run = MemoryCapture::new(SMALL_DEVICE, &parse_settings("{}"))
        .start_evaluation(parse_settings(r#"{"training": {"epochs": 12}, "stop": {"halt": false}}"#));
    assert!(run.wait_for_decision().decision.starts_with("The rule fired at epoch"));
    for percent in 1..100 {
        let decision = run.set_rule(&format!(r#"{{"persistence": 0.{percent:02}}}"#)).decision;
        assert!(decision.contains(&format!(" at least {percent}% ")), "{decision}");
    }
}
