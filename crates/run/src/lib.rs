//! Runs an evaluation, from settings to a report. It has no JavaScript bindings, and the host provides the clock.
//!
//! Each module uses only those above it. `tests/module_graph.rs` checks that there is no cycle.
//!
//! | Module | Contents |
//! |---|---|
//! | `text` | number formatting for messages |
//! | `pod_buffer` | numeric arrays that are serialized as bytes |
//! | `settings` | the settings of runs, searches and audits |
//! | `capture` | trace sources, and the screened and aligned sets read from them |
//! | `engines` | the `Host` trait, engine selection and cost estimates |
//! | `engine_test` | the benchmark of one engine |
//! | `plan` | a run's validation, and its time and memory estimates |
//! | `measurements` | the results that workers return and reports store |
//! | `profile` | a trained network with its preprocessing, and its file format |
//! | `attack` | a profile or a template applied to a set |
//! | `explain` | leakage scans, trace previews and diagnostics |
//! | `export` | a run's exported files, in chunks |
//! | `trainer` | training, the baseline attack and weight averaging |
//! | `external` | the evaluation of external predictions |
//! | `report` | results, verdicts, causes of failure and saved formats |
//! | `audit` | the analysis of all 16 key bytes: its stages, tasks and results |
//! | `protocol` | commands, events, tasks, status and the `Job` trait |
//! | `study` | the job of one run, or of a grid search |
//! | `audit_job` | the job of an audit |
//! | `scheduler` | the scheduler, its workers and their native threads |

pub mod attack;
pub mod audit;
mod audit_job;
pub mod capture;
pub mod engine_test;
pub mod engines;
pub mod explain;
pub mod export;
pub mod external;
mod measurements;
mod plan;
mod pod_buffer;
pub mod profile;
mod protocol;
pub mod report;
pub mod scheduler;
mod settings;
pub mod study;
mod text;
mod trainer;

pub use plan::Plan;
pub use settings::{
    Align, EnginePreference, Monitor, ResolvedSubset, RuleChange, Seeds, Settings, Stop, Subset, parse,
};
pub use trainer::EpochPreview;
