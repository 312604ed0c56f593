//! Automatic engine selection on a mock host. Its GPU wraps the SIMD engine, so every run must match the CPU's results.

use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, open_run, parse_settings, reopen_report};
use async_trait::async_trait;
use formats::Requirement;
use sca::{Code, Device, Error, Result, Traces};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use stillpoint_run::Settings;
use stillpoint_run::audit::AuditSettings;
use stillpoint_run::capture::Capture;
use stillpoint_run::engine_test::test_engine;
use stillpoint_run::engines::EngineName::{self, Cpu, Webgpu};
use stillpoint_run::engines::{EngineSegment, EngineTimings, GpuCheck, Probe};
use stillpoint_run::report::Report;
use stillpoint_run::scheduler::{Command, Event, Host};
use stillpoint_run::study::Request;
use train::simd::SimdEngine;
use train::{Engine, EngineConfig, Kernels, Pass, Progress};

/// Settings with enough epochs for the GPU to be probed.
const LONG_TRAINING: &str = r#"{"training": {"epochs": 1000}, "stop": {"halt": false}}"#;
const EPOCH_COUNT: usize = 6;
const NEVER: usize = usize::MAX;

fn create_passed_probe(device_step_ms: f64, device_wait_ms: f64) -> Probe {
    Probe::Passed {
        timings: Some(EngineTimings {
            sample_count: SMALL_DEVICE.samples,
            device_step_ms,
            device_wait_ms,
            cpu_step_ms: 1.0,
        }),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum GpuBehaviour {
    Correct,
    /// Other processes use the GPU, so an epoch takes 60 seconds.
    Contended,
    OutOfMemory,
    LostInSecondEpoch,
    Incorrect,
}

#[derive(Clone)]
struct MockHost {
    data: MemoryCapture,
    gpu: GpuBehaviour,
    probe: Probe,
    /// The probe completes once the worker has polled this many times.
    polls_until_ready: usize,
    /// The clock advances by this much on each read.
    tick_ms: usize,
    clock_ms: Arc<AtomicUsize>,
    poll_count: Arc<AtomicUsize>,
    probe_count: Arc<AtomicUsize>,
    gpu_engine_count: Arc<AtomicUsize>,
}

impl MockHost {
    /// A worker polls once at its start, and once before each training task.
    fn new(probe: Probe, polls_until_ready: usize) -> Self {
        let (data, (clock_ms, poll_count, probe_count, gpu_engine_count)) =
            (MemoryCapture::new(SMALL_DEVICE, &parse_settings(LONG_TRAINING)), Default::default());
        Self {
            data,
            gpu: GpuBehaviour::Correct,
            probe,
            polls_until_ready,
            tick_ms: 0,
            clock_ms,
            poll_count,
            probe_count,
            gpu_engine_count,
        }
    }

    fn train(&self, json: &str, epochs: usize) -> Report {
        let mut run = TestDriver::new(Request::Evaluate(parse_settings(json)), self.clone(), 1);
        (0..epochs).map(|_| run.execute_until_idle(Command::Step)).last().unwrap()
    }

    /// Trains, asserts the engine segments and `reason`, compares the results with the CPU's, and returns the report.
    #[track_caller]
    fn assert_segments(&self, json: &str, segments: &[(EngineName, usize, usize)], reason: &str) -> Report {
        let report = self.train(json, EPOCH_COUNT);
        let expected: Vec<_> =
            segments.iter().map(|&(engine, first, last)| EngineSegment { engine, first, last }).collect();
        assert_eq!((&report.engine_segments, report.engine), (&expected, expected.last().unwrap().engine));
        assert!(report.engine_reason.contains(reason), "{}", report.engine_reason);
        let cpu_only = Self { data: self.data.clone(), ..Self::new(Probe::Absent, 0) }.train(json, EPOCH_COUNT);
        let extract_metrics =
            |report: &Report| Vec::from_iter(report.epochs.iter().map(|it| (it.loss, it.curve.clone())));
        assert_eq!(extract_metrics(&report), extract_metrics(&cpu_only));
        report
    }
}

#[async_trait(?Send)]
impl Host for MockHost {
    fn open_capture(&self, _: &Settings, _: Requirement) -> Result<Capture> {
        Ok(self.data.to_capture())
    }

    fn now_ms(&self) -> f64 {
        self.clock_ms.fetch_add(self.tick_ms, Relaxed) as f64
    }

    async fn poll_messages(&self) {
        self.poll_count.fetch_add(1, Relaxed);
    }

    fn probe_gpu(&self, _: GpuCheck) -> Pin<Box<dyn Future<Output = Probe>>> {
        self.probe_count.fetch_add(1, Relaxed);
        let Self { probe, poll_count, polls_until_ready, .. } = self.clone();
        Box::pin(poll_fn(move |_| {
            if poll_count.load(Relaxed) < polls_until_ready { Poll::Pending } else { probe.clone().into() }
        }))
    }

    async fn create_burn_engine(
        &self,
        name: EngineName,
        config: &EngineConfig,
        traces: &Traces,
        labels: &[u8],
    ) -> Result<Box<dyn Engine>> {
        let simd = SimdEngine::new(config.clone(), Rc::new(traces.clone()), labels.into());
        if name == Cpu {
            return Ok(Box::new(simd));
        }
        self.gpu_engine_count.fetch_add(1, Relaxed);
        sca::ensure!(self.gpu != GpuBehaviour::OutOfMemory, GpuOutOfMemory, "The GPU is full.");
        Ok(Box::new(MockGpuEngine { simd, gpu: self.gpu, pass_count: 0 }))
    }
}

struct MockGpuEngine {
    simd: SimdEngine,
    gpu: GpuBehaviour,
    pass_count: usize,
}

#[async_trait(?Send)]
impl Engine for MockGpuEngine {
    fn begin(&mut self, mut pass: Pass) {
        if self.gpu == GpuBehaviour::Incorrect {
            pass.step_sizes.iter_mut().for_each(|size| *size *= 2.0);
        }
        self.pass_count += 1;
        self.simd.begin(pass);
    }

    async fn advance(&mut self) -> Result<Progress> {
        sca::ensure!(self.gpu != GpuBehaviour::LostInSecondEpoch || self.pass_count < 2, GpuLost, "The GPU was lost.");
        self.simd.advance().await
    }

    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>> {
        self.simd.predict(weights, traces).await
    }

    fn background_ms(&self) -> Option<f64> {
        Some(if self.gpu == GpuBehaviour::Contended { 60_000.0 } else { 0.0 })
    }
}

#[test]
fn a_faster_gpu_is_selected_between_epochs_and_the_saved_run_records_when() {
    for json in [LONG_TRAINING, r#"{"kernels": "burn", "stop": {"halt": false}}"#] {
        let report = MockHost::new(create_passed_probe(0.1, 0.0), 4).assert_segments(
            json,
            &[(Cpu, 1, 2), (Webgpu, 3, 6)],
            "10.0 times",
        );
        assert_eq!(reopen_report(&report).wait_for_decision().engine_segments, report.engine_segments);

        let mut legacy_json = serde_json::to_value(&report).unwrap();
        legacy_json.as_object_mut().unwrap().remove("stints").unwrap();
        let opened = open_run(&legacy_json.to_string());
        assert_eq!((opened.engine_segments, opened.epochs), (vec![], report.epochs));
    }
    MockHost::new(create_passed_probe(0.1, 0.0), 0).assert_segments(LONG_TRAINING, &[(Webgpu, 1, 6)], "10.0 times");
}

#[test]
fn an_epoch_restarts_on_the_gpu_only_if_it_then_finishes_sooner() {
    // Each training task is one slice, about a quarter of an epoch. The probe completes after the first.
    let data = MemoryCapture::new(Device { samples: 2_600, ..SMALL_DEVICE }, &parse_settings(LONG_TRAINING));
    for (gpu_step_ms, first_gpu_epoch) in [(0.5, 1), (0.9, 2)] {
        let host =
            MockHost { data: data.clone(), tick_ms: 100, ..MockHost::new(create_passed_probe(gpu_step_ms, 0.0), 3) };
        let (report, cpu_only) =
            (host.train(LONG_TRAINING, 2), MockHost { probe: Probe::Absent, ..host }.train(LONG_TRAINING, 2));
        assert_eq!(
            report.engine_segments.last(),
            Some(&EngineSegment { engine: Webgpu, first: first_gpu_epoch, last: 2 })
        );
        assert_eq!(report.epochs[1].loss, cpu_only.epochs[1].loss);
    }
}

#[test]
fn training_stays_on_the_cpu_if_the_probe_hangs_fails_or_finds_no_speedup() {
    for (probe, polls_until_ready, reason) in [
        (create_passed_probe(0.1, 0.0), NEVER, "has not finished"),
        (Probe::Failed { error: Error::new(Code::GpuCheckFailed, "They disagree.") }, 3, "They disagree."),
        (Probe::Software, 3, "software"),
        (create_passed_probe(1.1, 0.0), 3, "CPU is faster"),
        // A whole epoch on the CPU is shorter than the GPU's latency.
        (create_passed_probe(0.01, 100.0), 3, "CPU is faster"),
    ] {
        let host = MockHost::new(probe, polls_until_ready);
        assert_eq!(host.assert_segments(LONG_TRAINING, &[(Cpu, 1, 6)], reason).warnings, []);
        assert_eq!([host.probe_count.load(Relaxed), host.gpu_engine_count.load(Relaxed)], [1, 0]);
    }
}

#[test]
fn a_failing_or_slow_gpu_is_disabled_for_the_rest_of_the_run() {
    let segments_with_fallback =
        |fallback_epoch| vec![(Cpu, 1, 1), (Webgpu, 2, fallback_epoch - 1), (Cpu, fallback_epoch, 6)];
    for (gpu, segments, reason, expected_warning_count) in [
        (GpuBehaviour::OutOfMemory, vec![(Cpu, 1, 6)], "The GPU is full.", 0),
        (GpuBehaviour::Contended, segments_with_fallback(4), "more slowly", 0),
        (GpuBehaviour::LostInSecondEpoch, segments_with_fallback(3), "left alone", 1),
    ] {
        let host = MockHost { gpu, ..MockHost::new(create_passed_probe(0.1, 0.0), 3) };
        assert_eq!(host.assert_segments(LONG_TRAINING, &segments, reason).warnings.len(), expected_warning_count);
        assert_eq!([host.probe_count.load(Relaxed), host.gpu_engine_count.load(Relaxed)], [1, 1]);
    }
}

#[test]
fn a_short_job_does_not_probe_the_gpu() {
    let host = MockHost::new(create_passed_probe(0.1, 0.0), 0);
    assert!(host.train("{}", 1).engine_reason.contains("small") && host.probe_count.load(Relaxed) == 0);
}

#[test]
fn an_audit_probes_once_for_all_its_networks_and_does_not_wait() {
    let data =
        MemoryCapture::new(Device { whole_key: true, samples: 700, noise: 2.0, ..SMALL_DEVICE }, &Settings::default());
    let json = r#"{"workers": 1, "stop": {"halt": false, "patience": 2},
        "training": {"epochs": 1000, "schedule": "constant"}}"#;
    let [(cpu_scores, count_without_probe), (gpu_scores, count_with_probe)] = [NEVER, 3].map(|polls_until_ready| {
        let host = MockHost { data: data.clone(), ..MockHost::new(create_passed_probe(0.1, 0.0), polls_until_ready) };
        let mut driver = TestDriver::new(Request::Audit(AuditSettings::parse(json).unwrap(), None), host.clone(), 1);
        driver.execute(Command::Decision).unwrap();
        assert_eq!(host.probe_count.load(Relaxed), 1);
        let scores = driver.events.into_iter().rev().find_map(|event| match event {
            Event::Audited { audit } => Some(Vec::from_iter(audit.bytes.into_iter().map(|byte| byte.scores))),
            _ => None,
        });
        (scores.unwrap(), host.gpu_engine_count.load(Relaxed))
    });
    assert!(
        count_without_probe == 0 && count_with_probe >= 2,
        "{count_without_probe} and {count_with_probe} networks on the GPU"
    );
    assert_eq!(gpu_scores, cpu_scores);
}

#[test]
fn the_engine_test_distinguishes_a_correct_gpu_from_an_incorrect_one() {
    for (gpu, agrees) in [(GpuBehaviour::Correct, true), (GpuBehaviour::Incorrect, false)] {
        let host = MockHost { gpu, tick_ms: 1_000, ..MockHost::new(Probe::Absent, 0) };
        let test = pollster::block_on(test_engine(&host, Webgpu, Kernels::Fused)).unwrap();
        assert_eq!((test.agrees, test.difference == 0.0, test.step_ms), (agrees, agrees, 1_000.0), "{test:?}");
    }
}
