//! The results that an audit has collected, and the conclusions derived from them.

use super::key::{KeyEvidence, RecoveredKey};
use super::model::{AttackTarget, Models, ProfileMetadata};
use super::points_of_interest::{MIN_AGREEING_BYTES, PointsOfInterest, ScanResults, pad_window};
use super::tasks::{CpaResult, DatasetLayout, ProfiledResult, TaskResult, TraceCountResult, find_top_two};
use crate::measurements::KeyCheckResult;
use crate::report::{AuditedByte, ByteState, KeyRank, StoredKey};
use sca::Block;
use sca::templates::Method;

/// The results of one CPA pass, with plaintexts and ciphertexts either as stored or swapped.
#[derive(Default)]
pub struct CpaPass {
    pub are_texts_swapped: bool,
    pub results: Vec<CpaResult>,
}

impl CpaPass {
    /// Returns the result for `byte` whose intermediate value has the highest score.
    pub fn get_best_result(&self, byte: usize) -> Option<&CpaResult> {
        let existing = self.results.iter().filter(|result| result.byte == byte);
        existing.max_by(|a, b| find_top_two(&a.scores).1.total_cmp(&find_top_two(&b.scores).1))
    }

    /// Returns the number of significant bytes, and the sum of all bytes' margins over their runner-up.
    pub fn compute_strength(&self, sample_count: usize) -> (usize, f32) {
        let best_results = || (0..16).filter_map(|byte| self.get_best_result(byte));
        let get_margin =
            |result: &CpaResult| Some(find_top_two(&result.scores)).map(|(_, best, runner_up)| best - runner_up);
        (
            best_results().filter(|result| result.is_significant(sample_count)).count(),
            best_results().filter_map(get_margin).sum(),
        )
    }
}

/// One byte's best attack.
struct BestAttack<'a> {
    scores: &'a [f32],
    is_found: bool,
    row_count: usize,
}

/// The results of all completed tasks of an audit.
pub struct AuditState {
    pub layout: DatasetLayout,
    pub scan_results: ScanResults,
    pub points_of_interest: Vec<PointsOfInterest>,
    pub profiled_results: [Option<ProfiledResult>; 16],
    /// The CPA pass in progress. `best_pass` is the strongest completed one.
    pub current_pass: CpaPass,
    pub best_pass: CpaPass,
    pub correlation_counts: [Option<TraceCountResult>; 16],
    pub enumerated_key: Option<Block>,
    pub rank: Option<KeyRank>,
    /// Whether `rank` reflects the current attack results.
    pub is_ranked: bool,
}

/// What the attack results show about the round key and the stored key.
pub struct KeyAnalysis {
    pub evidence: KeyEvidence,
    pub recovered: Option<RecoveredKey>,
    pub stored_key: StoredKey,
    /// The true key of the attacked round, if it is stored or recovered.
    pub round_key: Option<Block>,
}

impl AuditState {
    /// Creates a state without results.
    pub fn new(layout: DatasetLayout) -> Self {
        let (scan_results, points_of_interest, profiled_results, current_pass, best_pass, correlation_counts) =
            Default::default();
        Self {
            layout,
            scan_results,
            points_of_interest,
            profiled_results,
            current_pass,
            best_pass,
            correlation_counts,
            enumerated_key: None,
            rank: None,
            is_ranked: false,
        }
    }

    /// Stores the result of a task.
    pub fn apply_result(&mut self, task_result: TaskResult) {
        match task_result {
            TaskResult::DatasetPrepared(layout) => self.layout = *layout,
            TaskResult::Shifts(shifts) => {
                for (row, shift) in shifts {
                    self.layout.shifts.resize(self.layout.shifts.len().max(row + 1), 0);
                    self.layout.shifts[row] = shift;
                }
            }
            TaskResult::Scanned(results) => {
                results.into_iter().for_each(|(quantity, scan_result)| self.scan_results.add(quantity, scan_result))
            }
            TaskResult::SecondOrderScanned(results) => {
                results.into_iter().for_each(|(byte, location)| self.scan_results.add_second_order(byte, location))
            }
            TaskResult::Correlated(results) if self.current_pass.results.is_empty() => {
                self.current_pass.results = results
            }
            TaskResult::Correlated(results) => {
                self.current_pass.results.iter_mut().zip(&results).for_each(|(existing, other)| existing.merge(other))
            }
            TaskResult::Counted(results) => {
                results.into_iter().for_each(|(byte, trace_counts)| self.correlation_counts[byte] = Some(trace_counts))
            }
            TaskResult::Attacked(byte, profiled_result, warning) => {
                let warnings = &mut self.layout.warnings;
                warnings.extend(warning.filter(|new| warnings.iter().all(|old| old.code != new.code)));
                // A network with a better validation score must not replace an attack that found the byte unless it
                // does too.
                let is_no_regression =
                    |new: &ProfiledResult| is_found(new) || !self.profiled_results[byte].as_ref().is_some_and(is_found);
                if let Some(profiled_result) = profiled_result.filter(|new| is_no_regression(new)) {
                    (self.profiled_results[byte], self.is_ranked) = (Some(*profiled_result), false);
                }
            }
            TaskResult::Enumerated(round_key) => self.enumerated_key = round_key,
            TaskResult::Ranked(rank) => (self.rank, self.is_ranked) = (Some(rank), true),
        }
    }

    /// Returns the profiled results whose training key byte passed the key check.
    pub fn confirmed_profiles(&self) -> impl Iterator<Item = &ProfiledResult> {
        self.profiled_results
            .iter()
            .flatten()
            .filter(|profiled_result| profiled_result.key_check == KeyCheckResult::GivenByte)
    }

    /// Whether the last round is attacked. CPA decides if it finds more bytes than the profiled attacks.
    fn is_last_round(&self) -> bool {
        let profile_value = self.confirmed_profiles().next().map(|profiled_result| profiled_result.target.value);
        let correlation_value = self.best_pass.results.first().map(|result| result.value);
        let is_correlation_stronger = self.best_pass.compute_strength(self.layout.samples.len()).0
            > self.confirmed_profiles().filter(|result| result.is_significant).count();
        correlation_value
            .filter(|_| is_correlation_stronger)
            .or(profile_value)
            .or(correlation_value)
            .is_some_and(|value| value.is_last_round())
    }

    /// Returns the profiled result for `byte`. An unconfirmed byte is accepted if at least 8 bytes passed the key
    /// check.
    pub fn get_usable_profile(&self, byte: usize, is_last_round: bool) -> Option<&ProfiledResult> {
        self.profiled_results[byte]
            .as_ref()
            .filter(|profiled_result| profiled_result.target.value.is_last_round() == is_last_round)
            .filter(|profiled_result| match profiled_result.key_check {
                KeyCheckResult::GivenByte => true,
                KeyCheckResult::Inconclusive => self.confirmed_profiles().count() >= MIN_AGREEING_BYTES,
                KeyCheckResult::OtherByte(_) => false,
            })
    }

    /// Returns the best CPA result for `byte`, if it attacks the given round.
    pub fn get_usable_correlation(&self, byte: usize, is_last_round: bool) -> Option<&CpaResult> {
        self.best_pass.get_best_result(byte).filter(|result| result.value.is_last_round() == is_last_round)
    }

    fn get_best_attack(&self, byte: usize, is_last_round: bool) -> Option<BestAttack<'_>> {
        let profiled_result = self.get_usable_profile(byte, is_last_round).map(|result| BestAttack {
            scores: &result.scores,
            is_found: is_found(result),
            row_count: self.layout.test.len(),
        });
        let correlation = self.get_usable_correlation(byte, is_last_round).map(|result| BestAttack {
            scores: &result.scores,
            is_found: result.is_significant(self.layout.samples.len()),
            row_count: self.layout.correlated_rows().len(),
        });
        match (profiled_result, correlation) {
            (Some(profiled_result), Some(correlation)) if correlation.is_found && !profiled_result.is_found => {
                Some(correlation)
            }
            (profiled_result, correlation) => profiled_result.or(correlation),
        }
    }

    /// Combines each byte's best attack into conclusions about the key.
    pub fn analyze_key(&self) -> KeyAnalysis {
        let is_last_round = self.is_last_round();
        let best: [_; 16] = std::array::from_fn(|byte| self.get_best_attack(byte, is_last_round));
        let scores = best
            .each_ref()
            .map(|best| std::array::from_fn(|candidate| best.as_ref().map_or(0.0, |best| best.scores[candidate])));
        let found = best.map(|best| best.filter(|best| best.is_found).map(|best| find_top_two(best.scores).0));
        let evidence = KeyEvidence { is_last_round, scores, found };
        let recovered = evidence.recover(&self.layout.attacked_row, self.enumerated_key);
        let (stored_key, round_key) = evidence.check_stored_key(&self.layout.attacked_row, recovered);
        KeyAnalysis { evidence, recovered, stored_key, round_key }
    }

    /// Returns the trace counts for `byte`, preferring the profiled attack's: CPA's assume that the leaking sample is
    /// known.
    pub fn get_trace_counts(&self, byte: usize, is_last_round: bool) -> Option<&TraceCountResult> {
        self.get_usable_profile(byte, is_last_round)
            .map(|profiled_result| &profiled_result.trace_counts)
            .or(self.correlation_counts[byte].as_ref())
    }

    /// Builds the report entry of `byte`.
    pub fn describe_byte(
        &self,
        byte: usize,
        state: ByteState,
        KeyAnalysis { evidence, recovered, round_key, .. }: &KeyAnalysis,
    ) -> AuditedByte {
        let KeyEvidence { is_last_round, scores, found } = evidence;
        // Discard a guess that contradicts the recovered key.
        let guess =
            found[byte].filter(|&guess| recovered.is_none_or(|recovered_key| recovered_key.round_key[byte] == guess));
        let true_byte = round_key.map(|key| key[byte]).or(guess);
        let trace_counts =
            self.get_trace_counts(byte, *is_last_round).filter(|trace_counts| Some(trace_counts.key_byte) == true_byte);
        let estimate = trace_counts.and_then(|trace_counts| trace_counts.found);
        let mut audited_byte = AuditedByte {
            is_found: guess.is_some(),
            guess,
            traces_to_key: estimate.map(|estimate| estimate.traces),
            found: estimate,
            measured_traces: trace_counts.map_or(0, |trace_counts| trace_counts.max_traces),
            ..AuditedByte::new(byte, state)
        };
        let correlation = self.get_usable_correlation(byte, *is_last_round);
        let target = if let Some(profiled_result) = self.get_usable_profile(byte, *is_last_round) {
            let points = self.points_of_interest.iter().find(|points| points.target.byte == byte);
            audited_byte.leak = points.map(|points| to_correlations(&points.plot)).unwrap_or_default();
            audited_byte.information =
                (Some(profiled_result.trace_counts.key_byte) == true_byte).then_some(profiled_result.information);
            audited_byte.method = Some(profiled_result.method);
            audited_byte.engine_segments.clone_from(&profiled_result.engine_segments);
            Some((
                profiled_result.target.value,
                profiled_result.target.window.clone(),
                profiled_result.target.is_masked,
            ))
        } else {
            audited_byte.leak = correlation.map(|result| to_correlations(&result.scan_result.plot)).unwrap_or_default();
            correlation.filter(|_| guess.is_some()).map(|result| {
                let sample = result.samples[usize::from(find_top_two(&result.scores).0)];
                audited_byte.method = Some(Method::Correlation);
                (result.value, pad_window(&self.layout, sample..sample + 1), false)
            })
        };
        if let Some((value, window, is_masked)) = target {
            (audited_byte.value, audited_byte.window, audited_byte.is_masked) =
                (Some(value), Some([window.start, window.end]), is_masked);
        }
        if let Some(best) = self.get_best_attack(byte, *is_last_round) {
            (audited_byte.scores, audited_byte.attacked_rows) = (scores[byte].to_vec(), best.row_count);
        }
        audited_byte
    }

    /// Returns the usable profiled result of each byte that has one.
    pub fn exportable_profiles(&self) -> impl Iterator<Item = &ProfiledResult> {
        let is_last_round = self.is_last_round();
        (0..16).filter_map(move |byte| self.get_usable_profile(byte, is_last_round))
    }

    /// Collects the usable models into a profile.
    pub fn export_models(&self) -> Models {
        let DatasetLayout { origin, samples: sample_count, alignment, are_texts_swapped, .. } = &self.layout;
        let metadata = ProfileMetadata {
            data: origin.name.clone(),
            samples: sample_count.clone(),
            alignment: alignment.clone(),
            is_decryption: *are_texts_swapped,
        };
        let to_saved_model = |profiled_result: &ProfiledResult| -> (AttackTarget, _) {
            (profiled_result.target.clone(), profiled_result.model.clone())
        };
        Models { metadata, bytes: self.exportable_profiles().map(to_saved_model).collect() }
    }
}

fn is_found(profiled_result: &ProfiledResult) -> bool {
    profiled_result.is_significant && profiled_result.key_check == KeyCheckResult::GivenByte
}

/// The scans measure the fraction of a sample's variance that is explained, which is the squared correlation.
fn to_correlations(explained_variances: &[f32]) -> Vec<f32> {
    explained_variances.iter().map(|variance| variance.sqrt()).collect()
}
