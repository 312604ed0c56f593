//! The test harness: in-memory captures, and a driver that records its events.

use formats::{Requirement, Tensors};
use sca::{Device, Metadata, Result, RowProgressCallback, Samples, Shape, Simulator, TraceSource, Traces};
use std::ops::Range;
use stillpoint_run::capture::Capture;
use stillpoint_run::profile::Profile;
use stillpoint_run::report::{Audit, Report, Saved};
use stillpoint_run::scheduler::{Answer, Command, Event, Host, Threads};
use stillpoint_run::study::{Request, Status};
use stillpoint_run::{Settings, parse};

/// An unmasked device with few, short traces, on which training is fast.
pub const SMALL_DEVICE: Device = Device {
    masked: false,
    noise: 1.0,
    jitter: 0,
    leak: sca::Leak::Key,
    byte: None,
    whole_key: false,
    traces: 3_600,
    samples: 56,
};

/// Parses `json` as run settings.
pub fn parse_settings(json: &str) -> Settings {
    parse("", json).unwrap()
}

/// A simulated capture in memory, which tests can modify.
#[derive(Clone)]
pub struct MemoryCapture {
    pub shape: Shape,
    pub rows: Vec<Vec<f32>>,
    pub metadata: Metadata,
}

impl MemoryCapture {
    /// Simulates every trace of `device`.
    pub fn new(device: Device, settings: &Settings) -> Self {
        let simulator = Simulator::new(device, settings.target, settings.device_seed()).unwrap();
        let traces = simulator.read_traces(0..device.traces, 0..device.samples, &mut |_| ()).unwrap();
        let mut rows = vec![vec![0.0; device.samples]; device.traces];
        rows.iter_mut().enumerate().for_each(|(row, out)| traces.read_row(row, out));
        let shape = Shape { sample_type: sca::SampleType::F32, ..simulator.shape() };
        Self { shape, rows, metadata: simulator.read_metadata(0..device.traces).unwrap() }
    }

    /// Overwrites the trace and metadata of row `destination` with those of row `source`.
    pub fn copy_row(&mut self, source: usize, destination: usize) {
        let order: Vec<usize> = (0..self.rows.len()).map(|row| if row == destination { source } else { row }).collect();
        self.metadata = self.metadata.select(&order);
        self.rows[destination] = self.rows[source].clone();
    }

    /// Returns a capture of only `rows`, without a split into profiling and attack rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            shape: Shape { row_count: rows.len(), profiling_row_count: None, ..self.shape },
            rows: rows.iter().map(|&row| self.rows[row].clone()).collect(),
            metadata: self.metadata.select(rows),
        }
    }

    /// Wraps a copy of the data as a [`Capture`].
    pub fn to_capture(&self) -> Capture {
        Capture::new("simulated".into(), self.clone())
    }

    /// Creates a driver that evaluates this capture on one core.
    pub fn start_evaluation(&self, settings: Settings) -> TestDriver<Self> {
        TestDriver::new(Request::Evaluate(settings), self.clone(), 1)
    }

    /// Loads the capture, and returns the report before any training.
    pub fn load_report(&self, settings: Settings) -> Result<Report> {
        let mut run = self.start_evaluation(settings);
        run.execute(Command::Pause)?;
        run.execute(Command::Conclude)?;
        Ok(run.report.unwrap())
    }

    /// Audits this capture with an exported `profile`.
    pub fn audit_with_profile(&self, profile: &[u8]) -> Result<Audit> {
        let mut audit = TestDriver::new(Request::Audit(Default::default(), Some(profile.into())), self.clone(), 1);
        audit.execute(Command::Decision)?;
        let extract_audit = |event| if let Event::Audited { audit } = event { Some(*audit) } else { None };
        Ok(audit.events.into_iter().rev().find_map(extract_audit).unwrap())
    }

    /// Evaluates this capture, and returns the final report.
    pub fn evaluate(&self, settings: Settings) -> Report {
        self.start_evaluation(settings).wait_for_decision()
    }
}

impl Host for MemoryCapture {
    fn open_capture(&self, _: &Settings, _: Requirement) -> Result<Capture> {
        Ok(self.to_capture())
    }

    /// A constant clock makes reports comparable with `==`.
    fn now_ms(&self) -> f64 {
        0.0
    }
}

/// A driver on threads, with the state accumulated from its events.
pub struct TestDriver<H> {
    threads: Threads<H>,
    /// Every event other than report changes and statuses.
    pub events: Vec<Event>,
    /// The latest report of the selected run.
    pub report: Option<Report>,
    pub status: Option<Status>,
    reports: Vec<Option<Report>>,
}

impl<H: Host + Clone + Send + 'static> TestDriver<H> {
    /// Creates a driver for `request`.
    pub fn new(request: Request, host: H, core_count: usize) -> Self {
        let threads = Threads::new(request, host, core_count).unwrap();
        Self { threads, events: Vec::new(), report: None, status: None, reports: vec![None; 16] }
    }

    /// Sends `command`, and processes events until its response arrives.
    pub fn execute(&mut self, command: Command) -> Result<Answer> {
        let request_id = self.threads.send(command);
        loop {
            match self.next_event().expect("every command is answered") {
                Event::Answered { request_id: ticket, answer } if ticket == request_id => return Ok(answer),
                Event::Rejected { request_id: ticket, error } if ticket == request_id => return Err(error),
                _ => {}
            }
        }
    }

    /// Executes `command`, waits until the driver is idle, and returns the report.
    pub fn execute_until_idle(&mut self, command: Command) -> Report {
        self.execute(command).unwrap();
        while self.next_event().is_some() {}
        self.report.clone().unwrap()
    }

    /// Waits for the decision, and returns the report.
    pub fn wait_for_decision(&mut self) -> Report {
        self.execute_until_idle(Command::Decision)
    }

    /// Changes the stopping rule to the JSON `rule`, and returns the new report.
    pub fn set_rule(&mut self, rule: &str) -> Report {
        self.execute_until_idle(Command::SetRule { rule: parse("stop", rule).unwrap() })
    }

    /// Records and returns the next event. `None` if the driver is idle.
    pub fn next_event(&mut self) -> Option<Event> {
        let event = self.threads.next()?;
        match event.clone() {
            Event::Changed { run, is_shown, first_changed_epoch: from, mut report } => {
                report
                    .epochs
                    .splice(..0, self.reports[run].iter().flat_map(|previous| previous.epochs[..from].to_vec()));
                self.reports[run] = Some(*report.clone());
                self.report = is_shown.then_some(*report).or(self.report.take());
            }
            Event::Status { status } => self.status = Some(status),
            other => self.events.push(other),
        }
        Some(event)
    }
}

/// Parses a saved run.
pub fn open_run(json: &str) -> Report {
    let Saved::Run(report) = Saved::open(json).unwrap() else { panic!("expected a run, found an audit") };
    *report
}

/// Saves `report`, and opens it in a new driver.
pub fn reopen_report(report: &Report) -> TestDriver<MemoryCapture> {
    let unused_capture = MemoryCapture::new(Device { traces: 60, ..SMALL_DEVICE }, &Settings::default());
    TestDriver::new(Request::Open(serde_json::to_string(report).unwrap()), unused_capture, 1)
}

impl TraceSource for MemoryCapture {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn read_traces(&self, rows: Range<usize>, samples: Range<usize>, _: RowProgressCallback) -> Result<Traces> {
        let values = self.rows[rows].iter().flat_map(|row| &row[samples.clone()]).copied().collect();
        Ok(Traces { samples: Samples::F32(values), width: samples.len() })
    }

    fn read_metadata(&self, rows: Range<usize>) -> Result<Metadata> {
        Ok(self.metadata.select(&rows.collect::<Vec<_>>()))
    }
}

/// Simulates `device`, and evaluates it with the settings in `json`.
pub fn evaluate_device(device: Device, json: &str) -> Report {
    MemoryCapture::new(device, &parse_settings(json)).evaluate(parse_settings(json))
}

/// Sets each row's key to `key_for_row(row)`, and recomputes its ciphertext. The traces are unchanged.
pub fn replace_keys(data: &mut MemoryCapture, key_for_row: impl Fn(usize) -> [u8; 16]) {
    let keys: Vec<_> = (0..data.rows.len()).map(key_for_row).map(sca::Key::from).collect();
    let plaintexts = data.metadata.plaintexts.iter().flatten();
    data.metadata.ciphertexts = Some(plaintexts.zip(&keys).map(|(plaintext, key)| key.encrypt(plaintext)).collect());
    data.metadata.keys = Some(keys);
}

/// Returns only the attack rows of the simulated device, which all have the same key.
pub fn simulate_fixed_key(device: Device, settings: &Settings) -> MemoryCapture {
    let all_rows = MemoryCapture::new(Device { traces: 6 * device.traces, ..device }, settings);
    all_rows.select(&(5 * device.traces..6 * device.traces).collect::<Vec<_>>())
}

/// Parses an exported profile.
pub fn open_profile(file: &[u8]) -> Result<Profile> {
    Profile::from_tensors(Tensors::read(file)?)
}
