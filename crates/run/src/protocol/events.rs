//! The commands that the scheduler accepts, and the events that it emits.

use crate::attack::Attack;
use crate::export::{Chunk, Export, ExportCursor};
use crate::protocol::{SearchSummary, Status};
use crate::report::{Audit, Epoch, Report};
use crate::{EpochPreview, Plan, RuleChange};
use sca::Error;
use sca::entropy::Curve;
use serde::{Deserialize, Serialize};
use train::Training;
use ts_rs::TS;

/// Each command is answered once. All but the first five apply to the displayed run, and wait until its data is loaded.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Command {
    Pause,
    Resume,
    /// Finishes one epoch, then pauses.
    Step,
    /// Ends training or a search, keeping the finished epochs.
    Stop,
    /// Interrupts all work, and retires the workers until the next command.
    Release,
    /// Continues training: to the last epoch if the stopping rule has fired, and otherwise until it fires.
    KeepTraining,
    /// Trains one epoch past the end of training.
    #[serde(rename = "oneMore")]
    TrainOneEpoch,
    SetRule {
        #[ts(type = "object")]
        rule: RuleChange,
    },
    /// Starts a control run in parallel, with the same settings and shuffled labels.
    Control,
    CancelControl,
    /// Repeats the run in parallel with `count` seeds, on the same traces.
    RepeatSeeds {
        count: usize,
    },
    CancelSeeds,
    /// Shows another run of a finished search.
    Show {
        run: usize,
    },
    /// Is answered once training has ended and the result is tested, for every seed.
    Decision,
    /// Tests the selected epoch now.
    Conclude,
    /// Adds the epochs that other stopping rules select to the report, and keeps them up to date.
    Compare,
    TestEpoch {
        epoch: usize,
    },
    Attack,
    #[serde(rename = "glimpse")]
    EpochPreview {
        epoch: usize,
    },
    /// Returns the first chunk of a file.
    Export {
        export: Export,
    },
    #[serde(rename = "nextPiece")]
    NextChunk {
        #[serde(rename = "mark")]
        cursor: ExportCursor,
    },
}

/// The result of a command.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Answer {
    Done,
    Curve(Curve),
    Attack(Attack),
    EpochPreview(EpochPreview),
    File(Chunk),
}

/// `run` is an index into a search's combinations, and otherwise 0.
#[derive(Debug, Clone, PartialEq, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[ts(rename = "DriverEvent")]
pub enum Event {
    /// The run's current report, without the unchanged epochs before index `from`.
    Changed {
        run: usize,
        is_shown: bool,
        #[serde(rename = "from")]
        first_changed_epoch: usize,
        report: Box<Report>,
    },
    /// The audit's current report.
    Audited {
        audit: Box<Audit>,
    },
    Status {
        status: Status,
    },
    Plan {
        run: usize,
        plan: Box<Plan>,
    },
    Loading {
        run: usize,
        #[serde(rename = "share")]
        progress: f32,
    },
    /// An engine was selected. It is emitted again after a fault.
    Started {
        run: usize,
    },
    Progress {
        run: usize,
        /// The epoch being trained.
        epoch: usize,
        /// The completed fraction of the epoch.
        #[serde(rename = "share")]
        progress: f64,
        /// The time until the last epoch; the stopping rule may fire sooner.
        seconds_left: f64,
    },
    Epoch {
        run: usize,
        is_shown: bool,
        epoch: Box<Epoch>,
    },
    Comparing {
        run: usize,
        #[serde(rename = "share")]
        progress: f32,
    },
    /// The run has a new decision.
    Report {
        run: usize,
    },
    /// A search starts, or restarts with another attack count.
    Grid {
        combinations: Vec<Training>,
        attacks: Option<usize>,
    },
    /// Combinations after this index are no longer needed.
    Halted {
        index: usize,
    },
    Searched {
        summary: SearchSummary,
    },
    /// The displayed run has a new decision, and no search is running.
    Decided,
    /// The job failed, and is idle until the next command.
    Failed {
        error: Error,
    },
    Answered {
        #[serde(rename = "ticket")]
        request_id: u32,
        #[ts(type = "unknown")]
        answer: Answer,
    },
    #[serde(rename = "refused")]
    Rejected {
        #[serde(rename = "ticket")]
        request_id: u32,
        error: Error,
    },
}
