//! Audits of simulated captures.

use crate::calibration::{NEGATIVE_CONTROL_KINDS, simulate_negative_control};
use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, parse_settings, replace_keys, simulate_fixed_key};
use formats::Requirement;
use sca::templates::Method;
use sca::{Block, Code, Device, Error, Metadata, Result, RowProgressCallback, Shape, TraceSource, Traces};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use stillpoint_run::Settings;
use stillpoint_run::audit::AuditSettings;
use stillpoint_run::capture::Capture;
use stillpoint_run::export::Export;
use stillpoint_run::report::{Audit, AuditVerdict, ByteState, Confirmation, EndReason, StoredKey};
use stillpoint_run::scheduler::{Answer, Command, Event, Host, Output, Scheduler, Worker};
use stillpoint_run::study::Request;

/// A device that leaks all 16 key bytes.
pub const WHOLE_KEY_DEVICE: Device = Device { whole_key: true, samples: 700, ..SMALL_DEVICE };
/// Audit settings that run only the closed-form attacks.
pub const NO_NETWORKS: &str = r#"{"networks": false}"#;

/// Creates a driver on two cores for an audit with the settings in `json`.
pub fn start_audit<H: Host + Clone + Send + 'static>(host: H, json: &str, profile: Option<Vec<u8>>) -> TestDriver<H> {
    TestDriver::new(Request::Audit(AuditSettings::parse(json).unwrap(), profile), host, 2)
}

fn get_latest_audit<H>(driver: &TestDriver<H>) -> Option<Audit> {
    driver
        .events
        .iter()
        .rev()
        .find_map(|event| if let Event::Audited { audit } = event { Some(*audit.clone()) } else { None })
}

/// Waits for the decision, and returns the final audit.
pub fn wait_for_audit<H: Host + Clone + Send + 'static>(driver: &mut TestDriver<H>) -> Audit {
    driver.execute(Command::Decision).unwrap();
    get_latest_audit(driver).unwrap()
}

/// Audits `data` with the settings in `json`.
pub fn run_audit(data: &MemoryCapture, json: &str) -> Audit {
    wait_for_audit(&mut start_audit(data.clone(), json, None))
}

/// Returns the exported profile.
pub fn export_profile(driver: &mut TestDriver<MemoryCapture>) -> Vec<u8> {
    let Ok(Answer::File(file)) = driver.execute(Command::Export { export: Export::Weights }) else {
        panic!("expected a file")
    };
    file.bytes.0
}

fn get_attacked_key(data: &MemoryCapture) -> Block {
    data.metadata.keys.as_ref().unwrap().last().unwrap().first_round_key()
}

fn format_key(key: Block) -> Option<String> {
    Some(key.map(|byte| format!("{byte:02x}")).concat())
}

fn keep_only_plaintexts(mut data: MemoryCapture) -> MemoryCapture {
    data.metadata = Metadata { plaintexts: data.metadata.plaintexts, ..Metadata::default() };
    data
}

#[test]
fn an_audit_recovers_the_key_and_its_rank_falls_to_first() {
    let data = MemoryCapture::new(WHOLE_KEY_DEVICE, &Settings::default());
    let audit = run_audit(&data, NO_NETWORKS);
    assert_eq!(
        (&audit.key, audit.confirmed_by),
        (&format_key(get_attacked_key(&data)), Some(Confirmation::Ciphertext))
    );
    assert!(audit.bytes.iter().all(|byte| byte.method == Some(Method::Template) && byte.information > Some(0.1)));
    let rank = audit.rank.unwrap();
    assert!(rank.log2_rank[0] > 64.0 && audit.traces_to_enumerable < audit.traces_to_key);
    for (point, &median) in rank.log2_rank.iter().enumerate() {
        assert!(
            rank.lowest[point].max(rank.lower[point]) <= median && median <= rank.highest[point].min(rank.upper[point])
        );
    }
    assert!(
        !audit.decision.contains(&audit.key.unwrap()[..4])
            && audit.decision.contains("simulated") == audit.data.simulated.is_some()
    );
}

#[test]
fn masked_bytes_are_found_with_their_masks_and_without() {
    let mut data = MemoryCapture::new(
        Device { masked: true, noise: 0.5, traces: 12_000, ..WHOLE_KEY_DEVICE },
        &Settings::default(),
    );
    for method in [Method::Shares, Method::Covariance] {
        let audit = run_audit(&data, r#"{"networks": false, "bytes": [3, 12]}"#);
        assert_eq!(audit.verdict, AuditVerdict::Partial);
        for byte in audit.bytes {
            assert_eq!(
                (byte.guess, byte.method, byte.is_masked),
                (Some(get_attacked_key(&data)[byte.byte]), Some(method), true)
            );
        }
        data.metadata.masks = None;
    }
}

#[test]
fn the_true_key_is_recovered_when_the_stored_key_is_wrong_or_absent() {
    for (seed, traces) in (0..).zip([100, 400, 1_500]) {
        let mut data = simulate_fixed_key(
            Device { traces, noise: 0.5, ..WHOLE_KEY_DEVICE },
            &Settings { seed, ..Settings::default() },
        );
        let key = get_attacked_key(&data);
        let without_key = run_audit(&keep_only_plaintexts(data.clone()), NO_NETWORKS);
        assert_eq!(
            (without_key.key, without_key.confirmed_by, without_key.stored_key),
            (format_key(key), None, StoredKey::Absent)
        );
        // A single wrong byte is the hardest case to detect.
        for wrong_byte_count in [1, 16] {
            replace_keys(&mut data, |_| std::array::from_fn(|byte| key[byte] ^ u8::from(byte < wrong_byte_count)));
            data.metadata.ciphertexts = None;
            let with_wrong_key = run_audit(&data, NO_NETWORKS);
            assert_eq!(
                (with_wrong_key.key, with_wrong_key.stored_key),
                (format_key(key), StoredKey::Wrong),
                "{traces} {wrong_byte_count}"
            );
        }
    }
}

#[test]
fn no_wrong_byte_is_reported_with_few_traces() {
    for (seed, traces) in (0..120).zip([5, 20, 12, 16].into_iter().cycle()) {
        let device = Device { traces: 60, noise: [0.0, 0.3, 1.0][seed as usize % 3], ..WHOLE_KEY_DEVICE };
        let data =
            simulate_fixed_key(device, &Settings { seed, ..Settings::default() }).select(&Vec::from_iter(0..traces));
        let (key, audit) = (get_attacked_key(&data), run_audit(&keep_only_plaintexts(data), NO_NETWORKS));
        assert!(audit.bytes.iter().all(|byte| byte.guess.is_none_or(|guess| guess == key[byte.byte])), "seed {seed}");
    }
}

fn assert_no_byte_found(seeds: Range<u32>, max_traces: f32) {
    let kinds = NEGATIVE_CONTROL_KINDS.into_iter().filter(|&kind| kind != "wrong key").cycle();
    let mut failures = Vec::new();
    for (seed, kind) in seeds.clone().zip(kinds) {
        let traces = (50.0 * (max_traces / 50.0).powf(seed as f32 / (seeds.end - 1) as f32)) as usize;
        let mut data = simulate_negative_control(kind, &Settings { seed, ..Settings::default() }, traces..traces + 1);
        if seed / 6 % 2 == 1 {
            data.metadata.keys = None;
        }
        let audit = run_audit(&data, "{}");
        if audit.verdict != AuditVerdict::Inconclusive || audit.bytes.iter().any(|byte| byte.guess.is_some()) {
            let found =
                audit.bytes.iter().filter(|byte| byte.is_found).map(|byte| (byte.byte, byte.value, byte.method));
            failures.push(format!("{kind}, seed {seed}, {traces} traces: {:?}", Vec::from_iter(found)));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn no_byte_is_found_in_negative_controls() {
    assert_no_byte_found(0..24, 3_000.0);
}

#[test]
#[ignore = "slow: scripts/calibrate runs it"]
fn no_byte_is_found_in_100_negative_controls() {
    assert_no_byte_found(0..100, 20_000.0);
}

#[test]
fn a_profile_attacks_other_traces_of_the_device_and_finds_nothing_in_another() {
    let data = MemoryCapture::new(WHOLE_KEY_DEVICE, &Settings::default());
    let mut profiling = start_audit(data.select(&Vec::from_iter(0..3_000)), NO_NETWORKS, None);
    wait_for_audit(&mut profiling);
    let (profile, attack_rows) = (export_profile(&mut profiling), data.select(&Vec::from_iter(3_500..3_600)));
    let applied =
        wait_for_audit(&mut start_audit(keep_only_plaintexts(attack_rows.clone()), "{}", Some(profile.clone())));
    assert_eq!(
        (applied.key, applied.profile.as_deref()),
        (format_key(get_attacked_key(&attack_rows)), Some("simulated"))
    );

    let without_leakage =
        simulate_fixed_key(Device { leak: sca::Leak::None, traces: 500, ..WHOLE_KEY_DEVICE }, &Settings::default());
    assert_eq!(
        wait_for_audit(&mut start_audit(without_leakage, "{}", Some(profile.clone()))).verdict,
        AuditVerdict::Inconclusive
    );
    let shorter_traces = MemoryCapture::new(SMALL_DEVICE, &Settings::default());
    assert_eq!(
        start_audit(shorter_traces, "{}", Some(profile)).execute(Command::Decision).unwrap_err().code,
        Code::InvalidInput
    );
}

#[test]
fn the_weights_of_a_run_work_as_a_profile() {
    let settings = parse_settings(r#"{"target": {"leakage": "hamming-weight"}, "stop": {"case": "best"}}"#);
    let data = MemoryCapture::new(SMALL_DEVICE, &settings);
    let mut run = data.start_evaluation(settings);
    run.wait_for_decision();
    let applied = wait_for_audit(&mut start_audit(data.clone(), "{}", Some(export_profile(&mut run))));
    let found: Vec<_> = applied.bytes.iter().filter_map(|byte| Some((byte.byte, byte.guess?, byte.method?))).collect();
    assert_eq!(found, [(2, get_attacked_key(&data)[2], Method::Network)]);
}

#[test]
fn stopping_during_network_training_keeps_the_partial_result_which_reopens() {
    let data = MemoryCapture::new(Device { noise: 2.0, ..WHOLE_KEY_DEVICE }, &Settings::default());
    let mut driver = start_audit(data.clone(), "{}", None);
    let is_training = |audit: Audit| audit.bytes.iter().any(|byte| byte.state == ByteState::Training);
    while !get_latest_audit(&driver).is_some_and(is_training) {
        driver.next_event().unwrap();
    }
    driver.execute(Command::Stop).unwrap();
    let stopped = wait_for_audit(&mut driver);
    assert_eq!((&stopped.key, stopped.end_reason), (&format_key(get_attacked_key(&data)), Some(EndReason::Stopped)));
    assert!(stopped.traces_to_key.is_some());
    let saved = serde_json::to_string(&stopped).unwrap();
    assert_eq!(wait_for_audit(&mut TestDriver::new(Request::Open(saved), data, 1)), stopped);
}

#[test]
fn a_stop_at_any_stage_terminates_busy_workers_and_yields_a_decision() {
    let data = MemoryCapture::new(WHOLE_KEY_DEVICE, &Settings::default());
    for job_count_before_stop in [1, 2, 4, 12] {
        let mut driver = Scheduler::new(Request::Audit(AuditSettings::default(), None), 2).unwrap();
        let (mut busy, mut terminated, mut is_decided) = (VecDeque::new(), Vec::new(), false);
        let mut busy_at_stop = Vec::new();
        for finished_count in 0.. {
            for output in driver.take_outputs() {
                match output {
                    Output::Assign { worker_id: worker, task } => busy.push_back((worker, task)),
                    Output::Retire { worker_id: worker } => terminated.push(worker),
                    Output::Event(event) => is_decided |= event == Event::Decided,
                }
            }
            if finished_count == job_count_before_stop {
                busy_at_stop = busy.drain(..).map(|(worker, _)| worker).collect();
                driver.send(1, Command::Stop);
                continue;
            }
            let Some((worker, task)) = busy.pop_front() else { break };
            driver.on_outcome(worker, pollster::block_on(Worker::new(data.clone()).run(task, &mut |_| ())));
        }
        assert!(
            is_decided && !busy_at_stop.is_empty() && busy_at_stop.iter().all(|worker| terminated.contains(worker))
        );
    }
}

/// A host that panics on the nth read of metadata if `should_crash(n)`.
#[derive(Clone)]
struct CrashingHost {
    data: MemoryCapture,
    read_count: Arc<AtomicUsize>,
    should_crash: Arc<dyn Fn(usize) -> bool + Send + Sync>,
}

impl TraceSource for CrashingHost {
    fn shape(&self) -> Shape {
        self.data.shape
    }

    fn read_traces(&self, rows: Range<usize>, samples: Range<usize>, on_rows: RowProgressCallback) -> Result<Traces> {
        self.data.read_traces(rows, samples, on_rows)
    }

    fn read_metadata(&self, rows: Range<usize>) -> Result<Metadata> {
        assert!(!(self.should_crash)(self.read_count.fetch_add(1, Ordering::Relaxed)), "injected crash");
        self.data.read_metadata(rows)
    }
}

impl Host for CrashingHost {
    fn open_capture(&self, _: &Settings, _: Requirement) -> Result<Capture> {
        Ok(Capture::new("simulated".into(), self.clone()))
    }

    fn now_ms(&self) -> f64 {
        0.0
    }
}

#[test]
fn a_crashed_worker_loses_no_finished_byte() {
    let data = MemoryCapture::new(WHOLE_KEY_DEVICE, &Settings::default());
    let start_crashing = |should_crash| {
        start_audit(CrashingHost { data: data.clone(), read_count: Arc::default(), should_crash }, NO_NETWORKS, None)
    };
    assert_eq!(
        wait_for_audit(&mut start_crashing(Arc::new(|read_index| read_index % 17 == 2))),
        run_audit(&data, NO_NETWORKS)
    );

    // Every task fails once 3 bytes are found.
    let mut driver = Scheduler::new(Request::Audit(AuditSettings::parse(NO_NETWORKS).unwrap(), None), 1).unwrap();
    let (mut worker, mut partial_audit, mut failure) = (Worker::new(data.clone()), None::<Audit>, None);
    while failure.is_none() {
        for output in driver.take_outputs() {
            let found = partial_audit.iter().flat_map(|audit| &audit.bytes).filter(|byte| byte.is_found).count();
            match output {
                Output::Assign { worker_id: worker, .. } if found >= 3 => {
                    driver.on_outcome(worker, Err(Error::new(Code::Crashed, "")))
                }
                Output::Assign { worker_id, task } => {
                    driver.on_outcome(worker_id, pollster::block_on(worker.run(task, &mut |_| ())))
                }
                Output::Event(Event::Audited { audit }) => partial_audit = Some(*audit),
                Output::Event(Event::Failed { error }) => failure = Some(error.code),
                Output::Event(Event::Decided) => panic!("the audit continued after the failure"),
                _ => {}
            }
        }
    }
    assert_eq!(failure, Some(Code::Crashed));
    let partial_audit = partial_audit.unwrap();
    assert_eq!(
        (partial_audit.verdict, partial_audit.end_reason),
        (AuditVerdict::Partial, Some(EndReason::Interrupted))
    );
}

#[test]
fn an_audit_of_variable_keys_reports_the_key_of_the_first_attack_row() {
    let all_rows = MemoryCapture::new(Device { noise: 0.5, ..WHOLE_KEY_DEVICE }, &Settings::default());
    for (traces, first_attack_row) in [(100, 0), (1_000, 850)] {
        let data = all_rows.select(&Vec::from_iter(0..traces));
        let (keys, audit) = (data.metadata.keys.clone().unwrap(), run_audit(&data, NO_NETWORKS));
        assert_ne!(keys[first_attack_row], keys[first_attack_row + 1]);
        assert_eq!(audit.key, format_key(keys[first_attack_row].first_round_key()));
        assert!(audit.warnings.iter().any(|warning| warning.code == "many-keys"));
    }
}

#[test]
fn drift_over_sorted_plaintexts_is_not_reported_as_leakage() {
    for seed in 0..6 {
        let mut data = simulate_negative_control("sorted", &Settings { seed, ..Settings::default() }, 15_000..20_000);
        data.metadata.keys = None;
        assert_eq!(run_audit(&data, r#"{"bytes": [2]}"#).verdict, AuditVerdict::Inconclusive, "seed {seed}");
    }
}

#[test]
fn rows_that_differ_in_any_single_byte_are_not_duplicates() {
    for byte in [0, 2, 15] {
        let mut data = simulate_fixed_key(Device { traces: 600, ..WHOLE_KEY_DEVICE }, &parse_settings("{}"));
        let zero_other_bytes = |plaintext: &mut Block| {
            *plaintext = std::array::from_fn(|index| if index == byte { plaintext[index] } else { 0 })
        };
        data.metadata.plaintexts.iter_mut().flatten().for_each(zero_other_bytes);
        (data.metadata.ciphertexts, data.metadata.keys) = (None, None);
        let report = run_audit(&data, NO_NETWORKS);
        assert_eq!(report.warnings.iter().filter(|warning| warning.code == "repeated-traces").count(), 0, "{byte}");
        assert!(report.bytes.iter().all(|found| found.guess.is_some() == (found.byte == byte)), "{byte}");
    }
}

#[test]
fn key_leakage_is_found_despite_stronger_plaintext_leakage() {
    let mut data = simulate_fixed_key(Device { traces: 600, ..SMALL_DEVICE }, &parse_settings("{}"));
    let key_byte = get_attacked_key(&data)[2];
    for (row, plaintext) in data.rows.iter_mut().zip(data.metadata.plaintexts.iter().flatten()) {
        row.iter_mut().for_each(|sample| *sample += 40.0 * plaintext[2].count_ones() as f32);
    }
    (data.metadata.ciphertexts, data.metadata.keys) = (None, None);
    let guesses: Vec<_> =
        run_audit(&data, NO_NETWORKS).bytes.iter().filter_map(|found| Some((found.byte, found.guess?))).collect();
    assert_eq!(guesses, [(2, key_byte)]);
}

#[test]
fn the_quick_scan_finds_strong_leakage_and_does_not_hide_weak_leakage() {
    let mut data = simulate_fixed_key(Device { traces: 9_000, ..WHOLE_KEY_DEVICE }, &parse_settings("{}"));
    let list_methods = |report: &Audit| report.bytes.iter().map(|byte| byte.method).collect::<Vec<_>>();
    assert_eq!(list_methods(&run_audit(&data, NO_NETWORKS)), [Some(Method::Template); 16]);

    // Byte 5 leaks only in the rows after those of the quick scan, because the earlier plaintexts are wrong.
    let plaintexts = data.metadata.plaintexts.as_mut().unwrap();
    (0..2_500).for_each(|row| plaintexts[row][5] = plaintexts[row + 3_000][5]);
    data.metadata.ciphertexts = None;
    let report = run_audit(&data, NO_NETWORKS);
    assert_eq!((report.verdict, list_methods(&report)), (AuditVerdict::Recovered, vec![Some(Method::Template); 16]));
}
