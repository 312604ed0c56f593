//! The scheduler takes commands and emits one stream of events. It never blocks: its host sends the tasks to workers,
//! and passes their outcomes back.

#[cfg(not(target_arch = "wasm32"))]
mod threads;
mod worker;

pub use crate::engines::Host;
pub use crate::pod_buffer::PodBuffer;
pub use crate::protocol::{Answer, Command, Event, Outcome, Task};
#[cfg(not(target_arch = "wasm32"))]
pub use threads::Threads;
pub use worker::Worker;

use crate::audit_job::AuditJob;
use crate::capture::Origin;
use crate::protocol::{CommandState, Job, Slot, Status, Work, WorkerState};
use crate::report::Saved;
use crate::study::{Request, Study};
use sca::{Code, Error, Result};

/// An instruction from the scheduler to its host.
#[derive(Debug)]
pub enum Output {
    /// Sends `task` to a worker, which the host starts if `worker_id` is new.
    Assign {
        worker_id: u32,
        task: Task,
    },
    /// Terminates a worker. Its ID is never reused.
    Retire {
        worker_id: u32,
    },
    Event(Event),
}

/// The scheduler's record of a worker.
struct WorkerHandle {
    worker_id: u32,
    slot: Slot,
    /// The origin of the worker's capture, once it is open.
    origin: Option<Origin>,
    /// Whether the worker's trainer is at the same epoch as its trial.
    is_started: bool,
    is_busy: bool,
    /// The command that the current task serves, if any.
    request_id: Option<u32>,
}

/// Runs one job by assigning its tasks to workers.
pub struct Scheduler {
    job: Box<dyn Job>,
    core_count: usize,
    /// The job's round in which the workers were started.
    round: usize,
    handles: Vec<WorkerHandle>,
    last_worker_id: u32,
    /// Unanswered commands with their request IDs, in order of arrival.
    pending_commands: Vec<(u32, Command)>,
    answers: Vec<Event>,
    status: Option<Status>,
    outputs: Vec<Output>,
}

impl Scheduler {
    /// Creates the job for `request`. `core_count` limits the number of workers.
    pub fn new(request: Request, core_count: usize) -> Result<Self> {
        let job: Box<dyn Job> = match request {
            Request::Evaluate(settings) => Box::new(Study::for_training(settings)),
            Request::Search(settings, search_settings) => Box::new(Study::for_search(settings, search_settings)?),
            Request::Assess(settings) => Box::new(Study::for_assessment(settings)),
            Request::Audit(settings, profile) => Box::new(AuditJob::new(settings, profile.as_deref(), core_count)?),
            Request::Open(saved) => match Saved::open(&saved)? {
                Saved::Audit(audit) => Box::new(AuditJob::from_audit(*audit)),
                Saved::Run(report) => Box::new(Study::from_report(*report)),
            },
        };
        let (handles, pending_commands, answers, outputs) = Default::default();
        Ok(Self {
            job,
            core_count,
            round: 0,
            handles,
            last_worker_id: 0,
            pending_commands,
            answers,
            status: None,
            outputs,
        })
    }

    /// Queues `command`. Its answer or error is emitted as an event with `request_id`.
    pub fn send(&mut self, request_id: u32, command: Command) {
        if command == Command::Release {
            self.reject_all(&Error::new(Code::Cancelled, "The run was cancelled."));
        }
        self.pending_commands.push((request_id, command));
    }

    /// Records the completed fraction of a worker's task.
    pub fn on_progress(&mut self, worker_id: u32, progress: f32) {
        if let Some(handle) = self.handles.iter().find(|handle| handle.worker_id == worker_id) {
            self.job.on_progress(handle.slot, progress);
        }
    }

    /// Applies the outcome of a worker's task. Outcomes of retired workers are ignored.
    pub fn on_outcome(&mut self, worker_id: u32, outcome: Result<Outcome>) {
        let Some(handle) = self.handles.iter_mut().find(|handle| handle.worker_id == worker_id) else { return };
        let (slot, request_id) = (handle.slot, handle.request_id);
        handle.is_busy = false;
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                self.retire_workers(|handle| handle.worker_id == worker_id);
                return self.handle_failure(slot, request_id, error);
            }
        };
        match &outcome {
            Outcome::Opened(origin) => handle.origin = Some(origin.clone()),
            Outcome::Started(..) => handle.is_started = true,
            // The trial discards this epoch, so the worker's trainer is now ahead of it.
            Outcome::Epoch(..) | Outcome::Diverged if self.job.has_ended(slot) => handle.is_started = false,
            _ => {}
        }
        if let Some((answer, request_id)) = self.job.on_outcome(slot, outcome).zip(request_id) {
            self.send_answer(request_id, Ok(answer));
        }
    }

    /// Advances the job and drains the outputs. Tasks come before events, so that workers do not wait for event
    /// handlers.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        loop {
            let command_work = self.process_commands();
            if self.dispatch(command_work) {
                break;
            }
        }
        let status = self.job.status();
        let status_event =
            (self.status.replace(status.clone()).as_ref() != Some(&status)).then_some(Event::Status { status });
        let events = status_event.into_iter().chain(self.job.take_events()).chain(self.answers.drain(..));
        self.outputs.drain(..).chain(events.map(Output::Event)).collect()
    }

    /// Answers the commands that are done, and returns the work that the first blocked command needs.
    fn process_commands(&mut self) -> Option<(u32, Work)> {
        'again: loop {
            if let Err(error) = self.job.advance() {
                self.reject_all(&error);
            }
            if std::mem::replace(&mut self.round, self.job.round()) != self.round {
                self.retire_workers(|_| true);
            }
            let mut command_work = None;
            for (request_id, command) in self.pending_commands.clone() {
                match self.job.try_command(command) {
                    Ok(CommandState::Pending) => continue,
                    Ok(CommandState::Needs(work)) => {
                        command_work.get_or_insert((request_id, work));
                        continue;
                    }
                    Ok(CommandState::Done(answer)) => self.send_answer(request_id, Ok(answer)),
                    Err(error) => self.send_answer(request_id, Err(error)),
                }
                continue 'again;
            }
            return command_work;
        }
    }

    /// Assigns a task to each idle worker. Returns false if creating a task failed, which changes the pending work.
    fn dispatch(&mut self, command_work: Option<(u32, Work)>) -> bool {
        let active_slots = self.job.get_active_slots(self.core_count);
        let is_unused = |handle: &WorkerHandle| active_slots.iter().all(|(slot, _)| *slot != handle.slot);
        for &(slot, slot_work) in &active_slots {
            let command_work = command_work.filter(|_| slot == self.job.shown_slot());
            let Some(work) = command_work.map(|(_, work)| work).or(slot_work) else { continue };
            let index = self.acquire_worker(slot, &is_unused);
            let (handle, request_id) = (&mut self.handles[index], command_work.map(|(request_id, _)| request_id));
            if handle.is_busy {
                continue;
            }
            match self.job.create_task(
                slot,
                work,
                WorkerState { origin: handle.origin.as_ref(), is_started: handle.is_started },
            ) {
                Ok(task) => {
                    (handle.is_busy, handle.request_id) = (true, request_id);
                    self.outputs.push(Output::Assign { worker_id: handle.worker_id, task });
                }
                Err(error) => {
                    self.handle_failure(slot, request_id, error);
                    return false;
                }
            }
        }
        self.retire_workers(is_unused);
        true
    }

    /// Returns the handle index for `slot`: its current worker, an unused worker, or a new one.
    fn acquire_worker(&mut self, slot: Slot, is_unused: &dyn Fn(&WorkerHandle) -> bool) -> usize {
        if let Some(index) = self.handles.iter().position(|handle| handle.slot == slot) {
            return index;
        }
        // A control run's sets have shuffled labels, so they cannot be reused.
        let is_reusable = |handle: &WorkerHandle| {
            is_unused(handle) && !handle.is_busy && ![slot, handle.slot].contains(&Slot::Control)
        };
        if let Some(unused_index) = self.handles.iter().position(is_reusable) {
            (self.handles[unused_index].slot, self.handles[unused_index].is_started) = (slot, false);
            return unused_index;
        }
        self.last_worker_id += 1;
        self.handles.push(WorkerHandle {
            worker_id: self.last_worker_id,
            slot,
            origin: None,
            is_started: false,
            is_busy: false,
            request_id: None,
        });
        self.handles.len() - 1
    }

    fn retire_workers(&mut self, should_retire: impl Fn(&WorkerHandle) -> bool) {
        let retired = self.handles.extract_if(.., |handle| should_retire(handle));
        self.outputs.extend(retired.map(|handle| Output::Retire { worker_id: handle.worker_id }));
    }

    /// Tries to recover from `error`. Otherwise rejects the command that the task served, or else fails the slot.
    fn handle_failure(&mut self, slot: Slot, request_id: Option<u32>, error: Error) {
        match (self.job.try_recover(slot, error), request_id) {
            (Ok(()), _) => {}
            (Err(error), Some(request_id)) => self.send_answer(request_id, Err(error)),
            (Err(error), None) => self.job.on_failure(slot, error),
        }
    }

    fn send_answer(&mut self, request_id: u32, answer: Result<Answer>) {
        self.pending_commands.retain(|(pending_id, _)| *pending_id != request_id);
        self.answers.push(match answer {
            Ok(answer) => Event::Answered { request_id, answer },
            Err(error) => Event::Rejected { request_id, error },
        });
    }

    fn reject_all(&mut self, error: &Error) {
        self.answers.extend(
            self.pending_commands.drain(..).map(|(request_id, _)| Event::Rejected { request_id, error: error.clone() }),
        );
    }
}
