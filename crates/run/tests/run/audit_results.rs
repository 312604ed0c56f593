//! What an audit claims about the key, and about work that it did not finish.

use crate::audit::{NO_NETWORKS, WHOLE_KEY_DEVICE, run_audit};
use crate::harness::{MemoryCapture, parse_settings};
use crate::synthetic::Synthetic;
use sca::{Intermediate, Key};
use stillpoint_run::Settings;
use stillpoint_run::audit::AuditSettings;
use stillpoint_run::report::{Audit, AuditVerdict, ByteState, Gate, KeyCheck, Saved, StoredKey, Verdict};
use stillpoint_run::scheduler::{Command, Event, Output, Scheduler, Worker};
use stillpoint_run::study::Request;

fn count_found_bytes(audit: &Audit) -> usize {
    audit.bytes.iter().filter(|byte| byte.is_found).count()
}

#[test]
fn a_zero_key_is_recovered_only_from_leakage() {
    for (seed, row_count) in (0..6).zip([100, 2_000].into_iter().cycle()) {
        let device = Synthetic { key: Key::from([0; 16]), row_count, ..Synthetic::new(seed, 16) };
        let without_leakage = run_audit(&Synthetic { gain: 0.0, ..device }.generate(), NO_NETWORKS);
        assert_eq!(
            (without_leakage.verdict, without_leakage.key, without_leakage.round_keys),
            (AuditVerdict::Inconclusive, None, vec![])
        );

        let leaking = run_audit(&device.generate(), NO_NETWORKS);
        assert_eq!((leaking.key.as_deref(), count_found_bytes(&leaking)), (Some(&*"00".repeat(16)), 16), "seed {seed}");
        assert!(leaking.traces_to_key.is_some_and(|traces| traces < 100), "seed {seed}");
        assert!(matches!(Saved::Audit(Box::new(leaking)).check_gate(100), Gate::Broken(_)));
    }
}

#[test]
fn one_round_of_a_longer_key_is_reported_as_a_round_key() {
    for (seed, key_length, last_round) in [(0, 24, 12), (1, 32, 14)] {
        for (value, round) in [(Intermediate::Sbox, 0), (Intermediate::LastSbox, last_round)] {
            let device = Synthetic { value, ..Synthetic::new(seed, key_length) };
            let (mut data, expected_key) = (device.generate(), hex::encode(value.round_key(&device.key)));
            let check_round_key =
                |data: &MemoryCapture, expected_round: Option<usize>, expected_stored_key: StoredKey| {
                    let audit = run_audit(data, NO_NETWORKS);
                    let round_keys = Vec::from_iter(audit.round_keys.iter().map(|it| (it.round, &it.key)));
                    assert_eq!(
                        (&audit.key, round_keys),
                        (&None, vec![(expected_round, &expected_key)]),
                        "{}",
                        audit.decision
                    );
                    assert_eq!((&*audit.verdict_label, audit.stored_key), ("Round key recovered", expected_stored_key));
                    assert!(!audit.decision.contains("whole key"), "{}", audit.decision);
                    let mut redacted = audit.clone();
                    redacted.redact_key();
                    assert!(!serde_json::to_string(&redacted).unwrap().contains(&expected_key));
                    audit
                };
            assert_eq!(check_round_key(&data, Some(round), StoredKey::Fits).warnings, []);
            data.metadata.keys = None;
            check_round_key(&data, (round == 0).then_some(0), StoredKey::Absent);
        }
    }
}

#[test]
fn a_last_round_key_is_the_whole_key_only_where_the_files_show_aes_128() {
    let device = Synthetic { value: Intermediate::LastSbox, ..Synthetic::new(2, 16) };
    let (mut data, key) = (device.generate(), hex::encode(&*device.key));
    data.metadata.keys = None;
    let confirmed = run_audit(&data, NO_NETWORKS);
    assert_eq!((confirmed.key.as_ref(), confirmed.round_keys[0].round), (Some(&key), Some(10)));
    data.metadata.plaintexts = None;
    let unconfirmed = run_audit(&data, NO_NETWORKS);
    let round_key = &unconfirmed.round_keys[0];
    assert_eq!((&unconfirmed.key, round_key.round, &round_key.aes_128_key), (&None, None, &key));
}

#[test]
fn a_run_labels_the_last_round_by_the_schedule_of_its_key() {
    let data = Synthetic { value: Intermediate::LastSbox, row_count: 2_000, ..Synthetic::new(3, 32) }.generate();
    let report = data.evaluate(parse_settings(r#"{"target": {"value": "last-sbox"}, "training": {"epochs": 1}}"#));
    assert_eq!((report.verdict, report.key_check, report.warnings), (Verdict::Recovered, KeyCheck::Fits, vec![]));
}

#[test]
fn a_partly_wrong_key_does_not_prevent_finding_any_byte() {
    for (seed, correct_byte_count) in (0..).zip([1, 2, 7, 8, 15]) {
        let device = Synthetic { row_count: 2_000, gain: 0.5, ..Synthetic::new(seed, 16) };
        let mut data = device.generate();
        data.metadata.ciphertexts = None;
        let traces_with_correct_key = run_audit(&data, NO_NETWORKS).traces_to_key;
        for key in data.metadata.keys.iter_mut().flatten() {
            key[correct_byte_count..].iter_mut().for_each(|byte| *byte ^= 0x5a);
        }
        let audit = run_audit(&data, NO_NETWORKS);
        assert_eq!(count_found_bytes(&audit), 16, "{correct_byte_count} right bytes");
        assert_eq!((audit.key, audit.stored_key), (Some(hex::encode(&*device.key)), StoredKey::Wrong));
        assert_eq!(audit.traces_to_key, traces_with_correct_key);
    }
}

#[test]
fn the_reported_leakage_of_a_byte_equals_its_correlation() {
    // The Hamming weight has the variance 2, and the noise 1.
    let device = Synthetic { row_count: 6_000, gain: 0.25, ..Synthetic::new(4, 16) };
    let expected = (2.0 * device.gain.powi(2) / (2.0 * device.gain.powi(2) + 1.0)).sqrt();
    let with_key = device.generate();
    let mut without_key = with_key.clone();
    without_key.metadata.keys = None;
    for data in [with_key, without_key] {
        let peak = run_audit(&data, r#"{"networks": false, "bytes": [5]}"#).bytes[0].leak[5];
        assert!((peak - expected).abs() < 0.05, "{peak} against {expected}");
    }
}

#[test]
fn an_audit_of_a_window_reports_the_sample_range() {
    let data = Synthetic::new(5, 16).generate();
    let decision = run_audit(&data, r#"{"networks": false, "subset": {"samples": [16, 24]}}"#).decision;
    assert!(decision.contains("Only samples 16 to 24 of 24 were searched."), "{decision}");
    assert!(!run_audit(&data, NO_NETWORKS).decision.contains("Only samples"));
}

/// Runs an audit on one worker, and stops it after `job_count` jobs. Returns every report, and the last status text.
fn stop_after_jobs(data: &MemoryCapture, job_count: usize) -> (Vec<Audit>, String) {
    let mut driver = Scheduler::new(Request::Audit(AuditSettings::parse(NO_NETWORKS).unwrap(), None), 1).unwrap();
    let (mut reports, mut status_text, mut assigned_count) = (Vec::new(), String::new(), 0);
    loop {
        let outputs = driver.take_outputs();
        if outputs.is_empty() {
            return (reports, status_text);
        }
        for output in outputs {
            match output {
                Output::Assign { worker_id: worker, task } => {
                    assigned_count += 1;
                    if assigned_count == job_count + 1 {
                        driver.send(1, Command::Stop);
                    } else {
                        driver.on_outcome(worker, pollster::block_on(Worker::new(data.clone()).run(task, &mut |_| ())));
                    }
                }
                Output::Event(Event::Audited { audit }) => reports.push(*audit),
                Output::Event(Event::Status { status }) => status_text = status.text,
                _ => {}
            }
        }
    }
}

#[test]
fn a_stopped_or_running_audit_claims_nothing_about_bytes_that_it_did_not_attack() {
    let data = MemoryCapture::new(WHOLE_KEY_DEVICE, &Settings::default());
    let mut found_counts = Vec::new();
    for job_count in [1, 3, 8, 12] {
        let (reports, status_text) = stop_after_jobs(&data, job_count);
        let (stopped, running) = reports.split_last().unwrap();
        assert!(running.iter().all(|audit| audit.verdict_label.starts_with("In progress")));
        assert_eq!(status_text, "Stopped");

        let Saved::Audit(reopened) = Saved::open(&serde_json::to_string(stopped).unwrap()).unwrap() else { panic!() };
        assert_eq!(*reopened, *stopped);
        let unattacked_count = stopped.bytes.iter().filter(|byte| byte.state == ByteState::Waiting).count();
        assert_eq!(unattacked_count + count_found_bytes(stopped), 16);
        assert!(stopped.verdict_label.starts_with("Incomplete") && stopped.rank.is_none(), "{}", stopped.verdict_label);
        assert!(
            stopped.decision.starts_with(&format!("The audit was stopped with {unattacked_count} bytes not attacked."))
        );
        found_counts.push(count_found_bytes(stopped));
    }
    assert!(found_counts[0] == 0 && found_counts[3] > 8, "{found_counts:?}");
}
