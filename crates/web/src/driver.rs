//! The driver's bindings, for the main thread.

use crate::blob::free_buffer;
use crate::conversions::{JsResult, decode, encode, from_js_error, to_js};
use js_sys::Uint8Array;
use run::audit::AuditSettings;
use run::scheduler::{Event, Output, PodBuffer};
use run::study::Request;
use run::{RuleChange, Stop, parse};
use serde::Serialize;
use wasm_bindgen::prelude::*;

/// Schedules one run, search or audit. All settings and commands are JSON.
#[wasm_bindgen]
pub struct Driver(run::scheduler::Scheduler);

/// An [`Output`] with its task serialised.
#[derive(Serialize)]
#[serde(untagged)]
enum SerializedOutput {
    /// Assigns `task` to `worker`, or terminates the worker if `task` is `None`.
    Worker {
        worker: u32,
        task: Option<PodBuffer<u8>>,
    },
    Event(Event),
}

#[wasm_bindgen]
impl Driver {
    /// Creates a driver that trains one network.
    pub fn evaluate(settings: &str, core_count: usize) -> JsResult<Driver> {
        Self::new(Request::Evaluate(parse("", settings)?), core_count)
    }

    /// Creates a driver for a hyperparameter search.
    pub fn search(settings: &str, search: &str, core_count: usize) -> JsResult<Driver> {
        Self::new(Request::Search(parse("", settings)?, parse("", search)?), core_count)
    }

    /// Creates a driver that applies the stopping rule to external predictions.
    pub fn assess(settings: &str) -> JsResult<Driver> {
        Self::new(Request::Assess(parse("", settings)?), 1)
    }

    /// Creates a driver that attacks the whole key, with `profile` instead of training if it is given.
    pub fn audit(settings: &str, profile: Option<Vec<u8>>, core_count: usize) -> JsResult<Driver> {
        Self::new(Request::Audit(AuditSettings::parse(settings)?, profile), core_count)
    }

    /// Creates a driver for a saved run or audit.
    pub fn open(saved: String) -> JsResult<Driver> {
        Self::new(Request::Open(saved), 1)
    }

    /// Queues `command`. Its response is an event that carries `request_id`.
    pub fn send(&mut self, request_id: u32, command: &str) -> JsResult<()> {
        self.0.send(request_id, parse("", command)?);
        Ok(())
    }

    /// Queues a change of the stopping rule. `rule` is parsed separately, so that errors name paths under `stop`.
    #[wasm_bindgen(js_name = setRule)]
    pub fn set_rule(&mut self, request_id: u32, rule: &str) -> JsResult<()> {
        self.0.send(request_id, run::scheduler::Command::SetRule { rule: parse("stop", rule)? });
        Ok(())
    }

    /// Records that `fraction` of the task of `worker` is complete.
    pub fn progress(&mut self, worker: u32, fraction: f32) {
        self.0.on_progress(worker, fraction);
    }

    /// Records the serialised `outcome` of the task of `worker`, and frees its buffer.
    pub fn finish(&mut self, worker: u32, outcome: &Uint8Array) {
        let bytes = outcome.to_vec();
        free_buffer(&outcome.buffer());
        self.0.on_outcome(worker, Ok(decode(&bytes)));
    }

    /// Records that the task of `worker` threw `thrown`.
    pub fn fail(&mut self, worker: u32, thrown: JsValue) {
        self.0.on_outcome(worker, Err(from_js_error(thrown)));
    }

    /// Removes and returns the pending worker instructions and events.
    #[wasm_bindgen(js_name = takeOutputs)]
    pub fn take_outputs(&mut self) -> JsValue {
        let serialize_output = |output| match output {
            Output::Assign { worker_id: worker, task } => {
                SerializedOutput::Worker { worker, task: Some(PodBuffer(encode(&task))) }
            }
            Output::Retire { worker_id: worker } => SerializedOutput::Worker { worker, task: None },
            Output::Event(event) => SerializedOutput::Event(event),
        };
        to_js(&self.0.take_outputs().into_iter().map(serialize_output).collect::<Vec<_>>())
    }

    fn new(request: Request, core_count: usize) -> JsResult<Self> {
        Ok(Self(run::scheduler::Scheduler::new(request, core_count)?))
    }
}

/// Returns the settings `stop` with `change` applied and validated.
#[wasm_bindgen(js_name = changeRule)]
pub fn change_rule(stop: &str, change: &str, attack_traces: Option<usize>) -> JsResult<JsValue> {
    let (stop, change): (Stop, RuleChange) = (parse("stop", stop)?, parse("stop", change)?);
    Ok(to_js(&stop.with_rule(change, attack_traces.unwrap_or(stop.monitoring_attacks().trace_count))?))
}
