//! Runs the scheduler's workers on native threads.

use super::{Command, Event, Host, Outcome, Output, Scheduler, Task, Worker};
use crate::study::Request;
use sca::{Code, Error, Result};
use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

enum Reply {
    Progress(f32),
    Outcome(Box<Result<Outcome>>),
}

struct Thread {
    tasks: Sender<Task>,
    is_busy: bool,
}

/// An iterator over the scheduler's events. It ends whenever no more events can occur without a command.
pub struct Threads<H> {
    scheduler: Scheduler,
    host: H,
    threads: HashMap<u32, Thread>,
    replies: Receiver<(u32, Reply)>,
    reply_sender: Sender<(u32, Reply)>,
    events: VecDeque<Event>,
    last_request_id: u32,
}

impl<H: Host + Clone + Send + 'static> Threads<H> {
    /// Creates a scheduler for `request`. Each worker gets a clone of `host`.
    pub fn new(request: Request, host: H, core_count: usize) -> Result<Self> {
        let (scheduler, (reply_sender, replies)) = (Scheduler::new(request, core_count)?, channel());
        Ok(Self {
            scheduler,
            host,
            threads: HashMap::new(),
            replies,
            reply_sender,
            events: VecDeque::new(),
            last_request_id: 0,
        })
    }

    /// Queues `command`, and returns the request ID that its answer will have.
    pub fn send(&mut self, command: Command) -> u32 {
        self.last_request_id += 1;
        self.scheduler.send(self.last_request_id, command);
        self.last_request_id
    }

    fn process_outputs(&mut self) {
        for output in self.scheduler.take_outputs() {
            match output {
                Output::Assign { worker_id, task } => {
                    let spawn_worker = || spawn_worker(worker_id, self.host.clone(), self.reply_sender.clone());
                    let thread = self.threads.entry(worker_id).or_insert_with(spawn_worker);
                    thread.is_busy = true;
                    thread.tasks.send(task).expect("a thread lives until it is retired");
                }
                Output::Retire { worker_id } => _ = self.threads.remove(&worker_id),
                Output::Event(event) => self.events.push_back(event),
            }
        }
    }
}

impl<H: Host + Clone + Send + 'static> Iterator for Threads<H> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            self.process_outputs();
            if !self.events.is_empty() || !self.threads.values().any(|thread| thread.is_busy) {
                return self.events.pop_front();
            }
            match self.replies.recv().ok()? {
                (worker_id, Reply::Progress(progress)) => self.scheduler.on_progress(worker_id, progress),
                (worker_id, Reply::Outcome(outcome)) => {
                    self.threads.entry(worker_id).and_modify(|thread| thread.is_busy = false);
                    self.scheduler.on_outcome(worker_id, *outcome);
                }
            }
        }
    }
}

/// Spawns a worker thread. It exits after its current task once the task sender is dropped.
fn spawn_worker(worker_id: u32, host: impl Host + Send + 'static, replies: Sender<(u32, Reply)>) -> Thread {
    let (tasks, task_receiver) = channel();
    thread::spawn(move || {
        let mut worker = Worker::new(host);
        // Sending fails only after the scheduler is dropped, so the error is ignored.
        let reply = |reply| _ = replies.send((worker_id, reply));
        for task in task_receiver {
            let run = || pollster::block_on(worker.run(task, &mut |progress| reply(Reply::Progress(progress))));
            let to_crash_error = |_| Err(Error::new(Code::Crashed, "The worker crashed."));
            reply(Reply::Outcome(Box::new(catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(to_crash_error))));
        }
    });
    Thread { tasks, is_busy: false }
}
