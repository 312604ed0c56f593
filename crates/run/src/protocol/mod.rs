//! The messages between the scheduler, its jobs, its workers and its caller.

mod events;
mod job;
mod status;
mod tasks;

pub use events::{Answer, Command, Event};
pub use job::{CommandState, Job, MAX_CONSECUTIVE_FAULTS, Slot, Work, WorkerState};
pub use status::{Phase, SearchSummary, Status};
pub use tasks::{Outcome, Task};
