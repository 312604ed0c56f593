//! The tasks of an audit. Any worker can run any task, and a task can be retried after a crash.

mod columns;
mod correlation;
mod cumulative_scores;
mod layout;
mod network;
mod profiled;
mod reader;
mod scan;

pub use correlation::{CpaResult, Peak};
pub use cumulative_scores::{CumulativeScores, TraceCountResult, find_top_two};
pub use layout::{AttackedRow, DatasetLayout, KeySource};
pub use profiled::ProfiledResult;
pub use scan::{LeakageScanResult, MAX_POINTS, QUICK_SCAN_ROWS};

use super::model::{AttackTarget, Model, ProfileMetadata, Spans};
use crate::Settings;
use crate::capture::{Capture, Sets};
use crate::engines::Host;
use crate::explain::Quantity;
use crate::measurements::{KeyCheckResult, ValidationScore};
use crate::report::KeyRank;
use crate::trainer::EngineSelector;
use columns::ColumnCache;
use formats::{Requirement, Tensors};
use sca::second_order::ShareLocation;
use sca::templates::Method;
use sca::{Block, Intermediate, Result, Target, Warning};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The base-2 logarithm of the maximum number of keys tested against a ciphertext.
pub const MAX_ENUMERATED_KEYS_LOG2: u32 = 24;

/// One unit of an audit's work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum AuditTask {
    PrepareDataset(Option<ProfileMetadata>),
    Enumerate { scores: Vec<Vec<f32>>, is_last_round: bool, attacked_row: AttackedRow },
    Rank { cumulative_scores: Vec<Option<CumulativeScores>>, round_key: Block },
    Read(Box<DatasetLayout>, TraceTask),
}

/// A task that reads traces.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TraceTask {
    MeasureShifts(Vec<usize>),
    Scan {
        bytes: Vec<usize>,
        tile: Range<usize>,
        with_masks: bool,
    },
    SecondOrderScan {
        value: Intermediate,
        bytes: Vec<usize>,
        windows: Vec<Range<usize>>,
    },
    Correlate {
        targets: Vec<Target>,
        tile: Range<usize>,
    },
    CountTraces(Vec<Peak>),
    /// `prefetch_spans` are the columns of this worker's next bytes, which are read in the same pass.
    AttackByte {
        target: AttackTarget,
        attack: ByteAttack,
        prefetch_spans: Vec<Spans>,
    },
}

/// How to obtain the model for one byte.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ByteAttack {
    Fit(Vec<Method>),
    /// Trains networks. Holds the validation score that they must beat.
    Train(ValidationScore),
    Apply(Tensors),
}

/// The result of an [`AuditTask`].
#[derive(Debug, Serialize, Deserialize)]
pub enum TaskResult {
    DatasetPrepared(Box<DatasetLayout>),
    Shifts(Vec<(usize, i32)>),
    Scanned(Vec<(Quantity, LeakageScanResult)>),
    SecondOrderScanned(Vec<(usize, ShareLocation)>),
    Correlated(Vec<CpaResult>),
    Counted(Vec<(usize, TraceCountResult)>),
    Attacked(usize, Option<Box<ProfiledResult>>, Option<Warning>),
    /// The round key, if the enumeration found it.
    Enumerated(Option<Block>),
    Ranked(KeyRank),
}

/// The data that a worker keeps between audit tasks.
#[derive(Default)]
pub struct WorkerCache {
    capture: Option<Capture>,
    columns: ColumnCache,
    engine_selector: EngineSelector,
}

impl WorkerCache {
    /// Runs `task`, calling `on_progress` with the completed fraction.
    pub async fn run(
        &mut self,
        host: &impl Host,
        settings: &Settings,
        task: AuditTask,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<TaskResult> {
        if !matches!(task, AuditTask::Read(_, TraceTask::AttackByte { .. })) {
            self.columns = ColumnCache::default();
        }
        match task {
            AuditTask::Enumerate { scores, is_last_round, attacked_row } => {
                let scores = std::array::from_fn(|byte| std::array::from_fn(|candidate| scores[byte][candidate]));
                let is_key = &mut |key: &Block| {
                    attacked_row.is_decrypted_by(&super::key::derive_aes_128_key(key, is_last_round)).is_some()
                };
                Ok(TaskResult::Enumerated(sca::whole_key::enumerate_keys(
                    &scores,
                    1 << MAX_ENUMERATED_KEYS_LOG2,
                    is_key,
                    on_progress,
                )))
            }
            AuditTask::Rank { cumulative_scores, round_key } => {
                Ok(TaskResult::Ranked(cumulative_scores::compute_key_rank(&cumulative_scores, &round_key, on_progress)))
            }
            AuditTask::PrepareDataset(profile_metadata) => {
                Ok(TaskResult::DatasetPrepared(Box::new(DatasetLayout::new(
                    get_or_open_capture(&mut self.capture, host, settings)?,
                    settings,
                    profile_metadata,
                    on_progress,
                )?)))
            }
            AuditTask::Read(layout, trace_task) => {
                self.run_trace_task(host, settings, &layout, trace_task, on_progress).await
            }
        }
    }

    async fn run_trace_task(
        &mut self,
        host: &impl Host,
        settings: &Settings,
        layout: &DatasetLayout,
        trace_task: TraceTask,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<TaskResult> {
        let capture = get_or_open_capture(&mut self.capture, host, settings)?;
        match trace_task {
            TraceTask::MeasureShifts(rows) => {
                layout.measure_shifts(capture, &rows, on_progress).map(TaskResult::Shifts)
            }
            TraceTask::Scan { bytes, tile, with_masks } => {
                scan::scan_first_order(capture, layout, &bytes, tile, with_masks, on_progress).map(TaskResult::Scanned)
            }
            TraceTask::SecondOrderScan { value, bytes, windows } => {
                scan::scan_second_order(capture, layout, (value, &bytes), &windows, on_progress)
                    .map(TaskResult::SecondOrderScanned)
            }
            TraceTask::Correlate { targets, tile } => {
                correlation::correlate_tile(capture, layout, &targets, tile, on_progress).map(TaskResult::Correlated)
            }
            TraceTask::CountTraces(peaks) => {
                correlation::count_traces(capture, layout, settings, &peaks, on_progress).map(TaskResult::Counted)
            }
            TraceTask::AttackByte { target, attack, prefetch_spans } => {
                let traces = self.columns.read(capture, layout, &target.spans, prefetch_spans, &mut |progress| {
                    on_progress(progress / 4.0)
                })?;
                let (byte, (sets, warning)) =
                    (target.byte, self.columns.build_sets(capture, layout, &target, traces, settings.align)?);
                let profiled_result = attack_byte(
                    (host, &mut self.engine_selector),
                    (settings, layout),
                    (target, sets),
                    attack,
                    &mut |progress| on_progress(0.25 + 0.75 * progress),
                )
                .await?;
                Ok(TaskResult::Attacked(byte, profiled_result.map(Box::new), warning))
            }
        }
    }
}

fn get_or_open_capture<'a>(
    cached: &'a mut Option<Capture>,
    host: &impl Host,
    settings: &Settings,
) -> Result<&'a Capture> {
    let capture = cached.take().map_or_else(|| host.open_capture(settings, Requirement::TracesWithoutKey), Ok)?;
    Ok(cached.insert(capture))
}

async fn attack_byte(
    engine_source: (&impl Host, &mut EngineSelector),
    (settings, layout): (&Settings, &DatasetLayout),
    (target, mut sets): (AttackTarget, Sets),
    attack: ByteAttack,
    on_progress: &mut dyn FnMut(f32),
) -> Result<Option<ProfiledResult>> {
    if let Some(alignment) = &target.alignment {
        sets = profiled::align_sets(&sets, alignment);
    }
    let (model, validation_results) = match attack {
        ByteAttack::Train(score_to_beat) => {
            return network::train_networks(
                engine_source,
                (settings, &layout.origin),
                (target, sets),
                score_to_beat,
                on_progress,
            )
            .await;
        }
        // Exported models have already passed the key check.
        ByteAttack::Apply(saved) => (Model::open(&saved)?, (KeyCheckResult::GivenByte, ValidationScore::default())),
        ByteAttack::Fit(methods) => {
            let Some((model, aligned_sets)) = profiled::fit_template(target, sets, &methods, layout.has_delays) else {
                return Ok(None);
            };
            sets = aligned_sets;
            let outputs = model.predict(&sets.validation.traces).await?;
            let validation = profiled::score_validation(&outputs, &sets.validation.ground_truth, settings)?;
            let key_check = profiled::check_key(&sets, model.target.is_masked, &outputs, validation);
            (model, (key_check, validation))
        }
    };
    profiled::evaluate_model(
        &model,
        &model.predict(&sets.test.traces).await?,
        &sets.test.ground_truth,
        validation_results,
        settings,
    )
    .map(Some)
}
