//! Sends commands to the driver, and accumulates its events into a result.

use crate::host::NativeHost;
use crate::interrupt;
use crate::progress::Progress;
use run::report::Saved;
use run::scheduler::{Answer, Command, Event, Threads};
use run::study::Request;
use sca::Result;
use std::num::NonZero;
use std::thread::available_parallelism;

/// One audit or evaluation on worker threads.
pub struct Session<'a> {
    threads: Threads<NativeHost>,
    progress: &'a Progress,
    is_stop_sent: bool,
    /// The latest result. `None` until the traces are loaded.
    pub result: Option<Saved>,
}

impl<'a> Session<'a> {
    /// Creates a driver for `request` that may use every core.
    pub fn new(request: Request, host: NativeHost, progress: &'a Progress) -> Result<Self> {
        let threads = Threads::new(request, host, available_parallelism().map_or(1, NonZero::get))?;
        Ok(Self { threads, progress, is_stop_sent: false, result: None })
    }

    /// Sends `command`, and processes events until its response arrives.
    pub fn execute(&mut self, command: Command) -> Result<Answer> {
        let request_id = self.threads.send(command);
        loop {
            self.forward_interrupt();
            match self.threads.next().expect("every command is answered") {
                Event::Answered { request_id: id, answer } if id == request_id => return Ok(answer),
                Event::Rejected { request_id: id, error } if id == request_id => return Err(error),
                Event::Status { status } => self.progress.update(&status.text, status.progress.unwrap_or(0.0)),
                Event::Audited { audit } => self.result = Some(Saved::Audit(audit)),
                Event::Changed { first_changed_epoch: from, mut report, .. } => {
                    if let Some(Saved::Run(mut previous)) = self.result.take() {
                        previous.epochs.truncate(from);
                        previous.epochs.append(&mut report.epochs);
                        report.epochs = previous.epochs;
                    }
                    if let Some(spread) = &report.seed_variation {
                        let finished_count = spread.runs.len() as f64;
                        self.progress
                            .update("Repeating over seeds", finished_count / (finished_count + spread.pending as f64));
                    }
                    self.result = Some(Saved::Run(report));
                }
                _ => {}
            }
        }
    }

    /// Enables partial results once there is one, and stops the driver after the first interrupt.
    fn forward_interrupt(&mut self) {
        let Some(result) = &self.result else { return };
        interrupt::mark_result_available();
        if interrupt::is_interrupted() && !std::mem::replace(&mut self.is_stop_sent, true) {
            self.threads.send(Command::Stop);
            if matches!(result, Saved::Run(_)) {
                self.threads.send(Command::CancelSeeds);
            }
        }
    }
}
