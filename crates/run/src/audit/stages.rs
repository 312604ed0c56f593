//! The stages of an audit. A stage's tasks run in parallel, and their results select the next stage.

use super::AuditSettings;
use super::model::{AttackTarget, Models, count_columns};
use super::points_of_interest::MIN_AGREEING_BYTES;
use super::state::{AuditState, CpaPass, KeyAnalysis};
use super::tasks::{
    AuditTask, ByteAttack, DatasetLayout, KeySource, Peak, ProfiledResult, QUICK_SCAN_ROWS, TraceTask, find_top_two,
};
use crate::capture::alignment;
use crate::measurements::KeyCheckResult;
use crate::report::StoredKey;
use sca::{Intermediate, Target, Warning};
use std::ops::Range;

/// The trace memory of all workers together. Processing needs about the same amount again.
const MAX_CACHED_BYTES: usize = 512 << 20;
/// The tile width if memory allows. Narrower tiles balance the load better, but each costs a pass over the file.
const MAX_TILE_SAMPLES: usize = 12_000;
/// The product of row count and explained variance above which more rows would select the same samples.
const STRONG_LEAK_THRESHOLD: f32 = 200.0;
/// The minimum number of training rows for a second-order scan.
pub const MIN_SECOND_ORDER_ROWS: usize = 1_000;
const MIN_NETWORK_TRAINING_ROWS: usize = 2_000;
/// No network is trained for a byte whose attack needs at most this many traces.
const MAX_TRACES_WITHOUT_NETWORK: u32 = 10;
/// For each pass, whether plaintexts and ciphertexts are swapped, and whether the last round is attacked.
const CPA_PASSES: [(bool, bool); 4] = [(false, false), (false, true), (true, true), (true, false)];

/// The stages, in order of execution.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    PrepareDataset,
    Align,
    /// A scan of the first rows. The full scan is skipped if every leak is strong.
    QuickScan,
    Scan,
    SecondOrderScan,
    Attack,
    /// Holds an index into [`CPA_PASSES`].
    Correlate(usize),
    Enumerate,
    CountTraces,
    Rank,
    TrainNetworks,
    EnumerateAgain,
    RankAgain,
}

impl Stage {
    /// Returns the text shown while the stage runs.
    pub fn status_text(self) -> &'static str {
        match self {
            Self::PrepareDataset => "Reading the capture",
            Self::Align => "Aligning the traces",
            Self::QuickScan | Self::Scan => "Looking for leaks",
            Self::SecondOrderScan => "Looking for masked leaks",
            Self::Attack => "Attacking the bytes",
            Self::Correlate(_) => "Correlating",
            Self::Enumerate | Self::EnumerateAgain => "Trying keys against a ciphertext",
            Self::CountTraces | Self::Rank | Self::RankAgain => "Ranking the whole key",
            Self::TrainNetworks => "Training networks",
        }
    }
}

/// The inputs that all stages use.
pub struct StageContext<'a> {
    pub settings: &'a AuditSettings,
    pub profile: Option<&'a Models>,
    pub worker_count: usize,
}

impl AuditState {
    /// Processes the results of the completed `stage`, and returns the next stage.
    pub fn finish_stage(&mut self, stage: Stage, context: &StageContext) -> Option<Stage> {
        Some(match stage {
            Stage::PrepareDataset => Stage::Align,
            Stage::Align => {
                let DatasetLayout { shifts, has_delays, .. } = &self.layout;
                let shifts: Vec<i32> = self.layout.rows().iter().filter_map(|&row| shifts.get(row).copied()).collect();
                let delay_message = "The traces drift apart along their length, so each stretch is aligned by itself.";
                let warnings = [
                    alignment::create_warning(&shifts),
                    has_delays.then(|| Warning::new("random-delays", delay_message)),
                ];
                self.layout.warnings.extend(warnings.into_iter().flatten());
                Stage::QuickScan
            }
            Stage::QuickScan => {
                let (bytes, row_count) = (context.settings.selected_bytes(), QUICK_SCAN_ROWS as f32);
                let selections = self.scan_results.select_points_of_interest(&self.layout, &bytes);
                if selections.len() == bytes.len()
                    && selections.iter().all(|points| points.peak * row_count > STRONG_LEAK_THRESHOLD)
                {
                    self.points_of_interest = selections;
                    return Some(Stage::Attack);
                }
                self.scan_results.clear_unmasked();
                Stage::Scan
            }
            Stage::Scan => Stage::SecondOrderScan,
            Stage::SecondOrderScan => {
                self.points_of_interest =
                    self.scan_results.select_points_of_interest(&self.layout, &context.settings.selected_bytes());
                Stage::Attack
            }
            Stage::Attack if matches!(self.layout.key_source, KeySource::Recovered(_)) => Stage::CountTraces,
            Stage::Attack if self.may_store_round_key() => self.restart_with_keys(KeySource::LastRoundKey),
            Stage::Attack => Stage::Correlate(0),
            Stage::Correlate(pass_index) => {
                let (finished_pass, sample_count) = (std::mem::take(&mut self.current_pass), self.layout.samples.len());
                if !finished_pass.results.is_empty()
                    && (self.best_pass.results.is_empty()
                        || finished_pass.compute_strength(sample_count) > self.best_pass.compute_strength(sample_count))
                {
                    self.best_pass = finished_pass;
                }
                if pass_index + 1 < CPA_PASSES.len() { Stage::Correlate(pass_index + 1) } else { Stage::Enumerate }
            }
            Stage::Enumerate => {
                let KeyAnalysis { recovered, stored_key, .. } = self.analyze_key();
                let needs_profiles =
                    self.confirmed_profiles().count() < MIN_AGREEING_BYTES || stored_key == StoredKey::Wrong;
                match recovered.filter(|_| needs_profiles && self.layout.can_train_on_recovered_key()) {
                    Some(recovered_key) => {
                        self.layout.are_texts_swapped = self.best_pass.are_texts_swapped;
                        self.restart_with_keys(KeySource::Recovered(recovered_key.aes_128_key))
                    }
                    None => Stage::CountTraces,
                }
            }
            Stage::CountTraces => Stage::Rank,
            Stage::Rank => Stage::TrainNetworks,
            Stage::TrainNetworks => Stage::EnumerateAgain,
            Stage::EnumerateAgain => Stage::RankAgain,
            Stage::RankAgain => return None,
        })
    }

    /// Creates the tasks of `stage`. The list may be empty.
    pub fn create_tasks(&mut self, stage: Stage, context: &StageContext) -> Vec<AuditTask> {
        let (layout, bytes) = (&self.layout, context.settings.selected_bytes());
        let trace_tasks = match stage {
            Stage::Align if layout.alignment.is_some() => {
                let rows = layout.rows();
                rows.chunks(rows.len().div_ceil(context.worker_count))
                    .map(|rows| TraceTask::MeasureShifts(rows.to_vec()))
                    .collect()
            }
            Stage::QuickScan if should_quick_scan(layout) => {
                let first_rows = DatasetLayout { train: layout.train[..QUICK_SCAN_ROWS].to_vec(), ..layout.clone() };
                return create_scan_tasks(&first_rows, bytes, true, context.worker_count);
            }
            Stage::Scan if layout.can_profile() => {
                return create_scan_tasks(layout, bytes, !should_quick_scan(layout), context.worker_count);
            }
            Stage::SecondOrderScan => self.create_second_order_tasks(bytes, context.worker_count),
            Stage::Attack => {
                let template_attacks = self
                    .points_of_interest
                    .iter()
                    .map(|points| (points.target.clone(), ByteAttack::Fit(points.methods.clone())));
                let saved_models = context
                    .profile
                    .iter()
                    .flat_map(|models| &models.bytes)
                    .filter(|(target, _)| bytes.contains(&target.byte));
                let saved_attacks =
                    saved_models.map(|(target, model)| (target.clone(), ByteAttack::Apply(model.clone())));
                create_byte_tasks(layout, template_attacks.chain(saved_attacks).collect(), context.worker_count)
            }
            Stage::Correlate(pass_index) if context.profile.is_none() => {
                return self.create_cpa_tasks(CPA_PASSES[pass_index], &bytes, context.worker_count);
            }
            Stage::Enumerate => return self.create_enumeration_tasks(),
            Stage::EnumerateAgain if !self.is_ranked && self.profiled_results.iter().flatten().any(uses_network) => {
                return self.create_enumeration_tasks();
            }
            Stage::CountTraces => return self.create_count_tasks(),
            Stage::Rank | Stage::RankAgain => return self.create_rank_tasks(),
            Stage::TrainNetworks if context.settings.networks => {
                create_byte_tasks(layout, self.plan_network_attacks(context.settings), context.worker_count)
            }
            _ => Vec::new(),
        };
        attach_layout(layout, trace_tasks)
    }

    /// Whether an unconfirmed stored key may be the last round key, as in the AES_HD dataset.
    fn may_store_round_key(&self) -> bool {
        let DatasetLayout { key_source, attacked_row, .. } = &self.layout;
        let has_only_ciphertexts = attacked_row.input.is_none();
        *key_source == KeySource::Stored
            && self.layout.can_profile()
            && has_only_ciphertexts
            && attacked_row.key.is_some_and(|key| key.is_aes_128())
            && self.confirmed_profiles().next().is_none()
    }

    fn restart_with_keys(&mut self, key_source: KeySource) -> Stage {
        self.layout.key_source = key_source;
        (self.scan_results, self.points_of_interest, self.profiled_results) = Default::default();
        Stage::QuickScan
    }

    fn create_second_order_tasks(&self, mut bytes: Vec<usize>, worker_count: usize) -> Vec<TraceTask> {
        let (layout, row_count) = (&self.layout, self.layout.second_order_rows().len());
        let selections = self.scan_results.select_points_of_interest(layout, &bytes);
        bytes.retain(|&byte| selections.iter().all(|points| points.target.byte != byte));
        let is_needed = layout.can_profile() && row_count >= MIN_SECOND_ORDER_ROWS && !bytes.is_empty();
        let Some(value) = layout.masked_value().filter(|_| is_needed) else { return Vec::new() };
        let windows = layout.get_second_order_windows();
        let windows_per_tile = (2 * get_max_tile_width(layout, row_count, worker_count) / windows[0].len())
            .clamp(1, windows.len().div_ceil(worker_count));
        windows
            .chunks(windows_per_tile)
            .map(|windows| TraceTask::SecondOrderScan { value, bytes: bytes.clone(), windows: windows.to_vec() })
            .collect()
    }

    fn create_cpa_tasks(
        &mut self,
        (are_texts_swapped, is_last_round): (bool, bool),
        bytes: &[usize],
        worker_count: usize,
    ) -> Vec<AuditTask> {
        let (significant_count, _) = self.best_pass.compute_strength(self.layout.samples.len());
        let attacked_row = &self.layout.attacked_row;
        let known_direction = attacked_row.key.and_then(|key| attacked_row.is_decrypted_by(&key));
        // With a verified key, the profiled attacks have used every leak that CPA could find. An unverified key may be
        // correct in the bytes that were found, and wrong in all others.
        let is_sparse = self.layout.is_training_key_verified
            && (1..MIN_AGREEING_BYTES).contains(&self.confirmed_profiles().count());
        if significant_count >= MIN_AGREEING_BYTES.min(bytes.len())
            || is_sparse
            || known_direction == Some(!are_texts_swapped)
            || self.analyze_key().recovered.is_some()
        {
            return Vec::new();
        }
        let layout = DatasetLayout { are_texts_swapped, ..self.layout.clone() };
        let values = layout.available_values(are_texts_swapped).filter(|value| value.is_last_round() == is_last_round);
        let create_targets =
            |value: Intermediate| bytes.iter().map(move |&byte| Target { value, byte, ..Target::default() });
        let targets: Vec<Target> = values.flat_map(create_targets).collect();
        self.current_pass = CpaPass { are_texts_swapped, results: Vec::new() };
        let tiles =
            split_into_tiles(&layout, layout.correlated_rows().len(), worker_count).filter(|_| !targets.is_empty());
        attach_layout(&layout, tiles.map(|tile| TraceTask::Correlate { targets: targets.clone(), tile }).collect())
    }

    fn create_enumeration_tasks(&self) -> Vec<AuditTask> {
        let (analysis, attacked_row) = (self.analyze_key(), self.layout.attacked_row.clone());
        let is_confirmed = analysis.recovered.is_some_and(|recovered| recovered.confirmed_by.is_some());
        let is_needed = !is_confirmed && attacked_row.has_text_pair() && analysis.evidence.is_enumeration_feasible();
        let (scores, is_last_round) =
            (analysis.evidence.scores.map(Vec::from).to_vec(), analysis.evidence.is_last_round);
        Vec::from_iter(is_needed.then_some(AuditTask::Enumerate { scores, is_last_round, attacked_row }))
    }

    /// Creates the task that estimates trace counts for the bytes that only CPA finds.
    fn create_count_tasks(&self) -> Vec<AuditTask> {
        let (analysis, layout) = (
            self.analyze_key(),
            DatasetLayout { are_texts_swapped: self.best_pass.are_texts_swapped, ..self.layout.clone() },
        );
        let is_last_round = analysis.evidence.is_last_round;
        let find_peak = |byte: usize| {
            let result = self
                .get_usable_correlation(byte, is_last_round)
                .filter(|_| self.get_usable_profile(byte, is_last_round).is_none())?;
            let (best, score, _) = find_top_two(&result.scores);
            // If the key byte does not rank first, its peak is noise.
            let true_byte = analysis.round_key.map(|key| key[byte]).filter(|_| analysis.recovered.is_some());
            let key_byte = true_byte.or(analysis.evidence.found[byte]).filter(|&known_byte| known_byte == best)?;
            let target = Target { byte, value: result.value, ..Target::default() };
            Some(Peak { target, key_byte, sample: result.samples[usize::from(best)], score })
        };
        let peaks: Vec<Peak> = (0..16).filter_map(find_peak).collect();
        attach_layout(&layout, Vec::from_iter((!peaks.is_empty()).then_some(TraceTask::CountTraces(peaks))))
    }

    fn create_rank_tasks(&self) -> Vec<AuditTask> {
        let analysis = self.analyze_key();
        let get_scores = |byte| {
            self.get_trace_counts(byte, analysis.evidence.is_last_round)
                .map(|trace_counts| trace_counts.cumulative_scores.clone())
        };
        let round_key = analysis.round_key.filter(|_| !self.is_ranked);
        let task_input = round_key.map(|round_key| ((0..16).map(get_scores).collect::<Vec<_>>(), round_key));
        Vec::from_iter(
            task_input
                .filter(|(cumulative_scores, _)| cumulative_scores.iter().any(Option::is_some))
                .map(|(cumulative_scores, round_key)| AuditTask::Rank { cumulative_scores, round_key }),
        )
    }

    /// Lists the networks to train. Bytes that need the most traces come first, since the user may stop at any time.
    fn plan_network_attacks(&self, settings: &AuditSettings) -> Vec<(AttackTarget, ByteAttack)> {
        let get_trace_count = |profiled_result: &ProfiledResult| {
            profiled_result.validation.found.map_or(u32::MAX, |estimate| estimate.traces)
        };
        let can_improve = |profiled_result: &&ProfiledResult| {
            let is_wide_enough = profiled_result.target.window.len() >= settings.training.model.min_sample_count();
            let has_leak = profiled_result.key_check == KeyCheckResult::GivenByte
                || profiled_result.key_check == KeyCheckResult::Inconclusive && profiled_result.target.is_masked;
            self.layout.train.len() >= MIN_NETWORK_TRAINING_ROWS
                && is_wide_enough
                && has_leak
                && get_trace_count(profiled_result) > MAX_TRACES_WITHOUT_NETWORK
        };
        let mut candidates: Vec<&ProfiledResult> = self.profiled_results.iter().flatten().filter(can_improve).collect();
        candidates.sort_by_key(|profiled_result| std::cmp::Reverse(get_trace_count(profiled_result)));
        let to_training_attack = |ProfiledResult { target, validation, .. }: &ProfiledResult| {
            (AttackTarget { spans: vec![target.window.clone()], ..target.clone() }, ByteAttack::Train(*validation))
        };
        candidates.into_iter().map(to_training_attack).collect()
    }
}

fn should_quick_scan(layout: &DatasetLayout) -> bool {
    layout.can_profile() && layout.is_shuffled && layout.scanned_rows().len() >= 2 * QUICK_SCAN_ROWS
}

fn create_scan_tasks(
    layout: &DatasetLayout,
    bytes: Vec<usize>,
    with_masks: bool,
    worker_count: usize,
) -> Vec<AuditTask> {
    let create_task = |tile| TraceTask::Scan { bytes: bytes.clone(), tile, with_masks };
    attach_layout(
        layout,
        split_into_tiles(layout, layout.scanned_rows().len(), worker_count).map(create_task).collect(),
    )
}

fn uses_network(profiled_result: &ProfiledResult) -> bool {
    profiled_result.method == sca::templates::Method::Network
}

fn attach_layout(layout: &DatasetLayout, trace_tasks: Vec<TraceTask>) -> Vec<AuditTask> {
    trace_tasks.into_iter().map(|trace_task| AuditTask::Read(Box::new(layout.clone()), trace_task)).collect()
}

fn get_max_tile_width(layout: &DatasetLayout, row_count: usize, worker_count: usize) -> usize {
    (MAX_CACHED_BYTES / worker_count / (row_count * layout.origin.shape.sample_type.byte_size()))
        .clamp(1, MAX_TILE_SAMPLES)
}

fn split_into_tiles(
    layout: &DatasetLayout,
    row_count: usize,
    worker_count: usize,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let Range { start, end } = layout.samples;
    let tile_count =
        (end - start).div_ceil(get_max_tile_width(layout, row_count, worker_count)).next_multiple_of(worker_count);
    let tile_width = (end - start).div_ceil(tile_count);
    (start..end).step_by(tile_width).map(move |tile_start| tile_start..end.min(tile_start + tile_width))
}

/// Task `i` runs on worker `i % worker_count`, so each task can list the spans that its worker will need next.
fn create_byte_tasks(
    layout: &DatasetLayout,
    attacks: Vec<(AttackTarget, ByteAttack)>,
    worker_count: usize,
) -> Vec<TraceTask> {
    let row_count = layout.train.len() + layout.validation.len() + layout.test.len();
    let max_columns = MAX_CACHED_BYTES / worker_count / (row_count * layout.origin.shape.sample_type.byte_size());
    let create_task = |(index, (target, attack)): (usize, &(AttackTarget, ByteAttack))| {
        let mut column_count = count_columns(&target.spans);
        let prefetch_spans =
            attacks[index..].iter().step_by(worker_count).skip(1).map(|(target, _)| target.spans.clone());
        let fits_in_memory = |spans: &_| {
            column_count += if *spans == target.spans { 0 } else { count_columns(spans) };
            column_count <= max_columns
        };
        TraceTask::AttackByte {
            target: target.clone(),
            attack: attack.clone(),
            prefetch_spans: prefetch_spans.take_while(fits_in_memory).collect(),
        }
    };
    attacks.iter().enumerate().map(create_task).collect()
}

/// Returns the worker limit: each worker must fit one byte's columns in memory, and have enough work to justify its
/// startup.
pub fn get_max_workers(layout: &DatasetLayout) -> usize {
    let (row_count, sample_count) = (layout.rows().len(), layout.samples.len());
    let memory_per_worker =
        row_count.min(75_000) * (sample_count.min(1_100) * layout.origin.shape.sample_type.byte_size() + 1_024);
    (MAX_CACHED_BYTES / memory_per_worker).min(row_count.saturating_mul(sample_count) >> 16).clamp(1, 8)
}
