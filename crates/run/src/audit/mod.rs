//! Attacks all 16 bytes of a capture's key. `docs/audit.md` describes the method.
//!
//! `state` collects the results, `stages` creates the tasks, and `tasks` runs them in a worker.

mod coverage;
mod key;
mod model;
mod points_of_interest;
mod stages;
mod state;
mod tasks;

pub use crate::settings::AuditSettings;
pub use tasks::{AuditTask, TaskResult};

pub(crate) use model::Models;
pub(crate) use stages::{Stage, StageContext, get_max_workers};
pub(crate) use state::{AuditState, KeyAnalysis};
pub(crate) use tasks::{TraceTask, WorkerCache};
