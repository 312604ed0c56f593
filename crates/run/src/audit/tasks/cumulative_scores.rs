//! Each byte's scores as a function of the trace count, and the full key's rank computed from all 16.

use crate::Settings;
use crate::pod_buffer::PodBuffer;
use crate::report::KeyRank;
use sca::Block;
use sca::entropy::{Curve, TraceCountEstimate};
use sca::random::Stream;
use sca::whole_key::{KeyScores, RankEstimate, estimate_log2_rank};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Odd, so that the median is one of the attacks.
const ATTACK_COUNT: usize = 41;
const MAX_TRACES: usize = 10_000;
/// Each trace count exceeds the previous one by `1 / GROWTH_DIVISOR` of it.
const GROWTH_DIVISOR: usize = 14;
/// Once every attack has this margin over the runner-up, more traces would not change the ranks.
const CONVERGED_MARGIN: f32 = 30.0;
/// The scale of the 16-bit fixed-point gaps. They are quantized because every byte's scores are sent between workers
/// twice.
const STEPS_PER_NAT: f32 = 128.0;

/// Returns the best candidate, its score and the runner-up's score.
pub fn find_top_two(scores: &[f32]) -> (u8, f32, f32) {
    sca::key_check::find_top_two(scores.iter().copied())
}

/// Generates the trace counts at which scores are recorded. They are the same for every byte.
fn generate_trace_counts() -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), |trace_count| Some(trace_count + (trace_count / GROWTH_DIVISOR).max(1)))
        .take_while(|&trace_count| trace_count <= MAX_TRACES)
}

/// Each candidate's score gap to the best candidate, for each trace count and attack, up to convergence.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CumulativeScores {
    gaps: Arc<PodBuffer<u16>>,
    /// The number of trace counts that do not exceed the row count.
    point_count: usize,
}

/// The traces that an attack needs, assuming that `key_byte` is correct.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TraceCountResult {
    pub key_byte: u8,
    pub found: Option<TraceCountEstimate>,
    /// The largest number of traces at which GE was measured.
    pub max_traces: usize,
    pub cumulative_scores: CumulativeScores,
}

impl TraceCountResult {
    /// Takes the trace counts from `curve`.
    pub fn new(key_byte: u8, curve: &Curve, cumulative_scores: CumulativeScores) -> Self {
        Self { key_byte, found: curve.found, max_traces: curve.get_max_traces(), cumulative_scores }
    }
}

impl CumulativeScores {
    /// Simulates attacks on random rows. Bytes with the same `row_count` draw the same rows, as a real attacker would.
    pub fn simulate_attacks<State>(
        settings: &Settings,
        row_count: usize,
        create_state: impl Fn() -> State,
        add_row: impl Fn(&mut State, usize),
        scores: impl Fn(&State) -> [f32; 256],
    ) -> Self {
        let (mut row_pool, mut rng): (Vec<u32>, _) =
            ((0..row_count as u32).collect(), settings.create_attack_rng(Stream::FinalAttacks, 1));
        let start_attack = |_| {
            (sca::entropy::sample_rows(&mut row_pool, row_count.min(MAX_TRACES), &mut rng).to_vec(), create_state())
        };
        let mut attacks: Vec<(Vec<u32>, State)> = (0..ATTACK_COUNT).map(start_attack).collect();
        let (counts, mut gaps, mut previous_count) = (
            Vec::from_iter(generate_trace_counts().take_while(|&trace_count| trace_count <= row_count)),
            Vec::new(),
            0,
        );
        for &trace_count in &counts {
            let mut top_candidates = Vec::new();
            for (order, state) in &mut attacks {
                order[previous_count..trace_count].iter().for_each(|&row| add_row(state, row as usize));
                let scores = scores(state);
                let (top_candidate, best, runner_up) = find_top_two(&scores);
                gaps.extend(scores.map(|score| ((best - score) * STEPS_PER_NAT).ceil() as u16));
                top_candidates.push((best - runner_up > CONVERGED_MARGIN).then_some(top_candidate));
            }
            if top_candidates.iter().all(|&top_candidate| top_candidate.is_some() && top_candidate == top_candidates[0])
            {
                break;
            }
            previous_count = trace_count;
        }
        Self { gaps: Arc::new(PodBuffer(gaps)), point_count: counts.len() }
    }

    fn get_scores(&self, attack: usize, point: usize) -> [f32; 256] {
        let gaps = self.gaps.0.as_chunks::<256>().0;
        gaps[point.min(gaps.len() / ATTACK_COUNT - 1) * ATTACK_COUNT + attack]
            .map(|gap| -f32::from(gap) / STEPS_PER_NAT)
    }

    /// Computes the GE and success rate curves of `key_byte`.
    pub fn compute_curve(&self, key_byte: u8, evidence: f64) -> Curve {
        let get_rank = |scores: [f32; 256]| {
            let key_score = scores[usize::from(key_byte)];
            scores
                .iter()
                .map(|&score| f32::from(u8::from(score > key_score) + u8::from(score >= key_score)) / 2.0)
                .sum::<f32>()
                - 0.5
        };
        let compute_mean = |metric: fn(f32) -> f32| {
            let mean_at_point = |point| {
                (0..ATTACK_COUNT).map(|attack| metric(get_rank(self.get_scores(attack, point)))).sum::<f32>()
                    / ATTACK_COUNT as f32
            };
            (0..self.point_count).map(mean_at_point).collect()
        };
        let traces = generate_trace_counts().take(self.point_count).map(|trace_count| trace_count as u32).collect();
        Curve::new(
            traces,
            compute_mean(|rank| rank),
            compute_mean(|rank| f32::from(rank == 0.0)),
            evidence,
            ATTACK_COUNT,
        )
    }
}

/// Computes the rank of `key` at each trace count. A byte without scores counts as uniform. Stops once `upper` has been
/// 0 for several consecutive counts.
pub fn compute_key_rank(bytes: &[Option<CumulativeScores>], key: &Block, on_progress: &mut dyn FnMut(f32)) -> KeyRank {
    let point_count = bytes.iter().flatten().map(|cumulative_scores| cumulative_scores.point_count).min().unwrap_or(0);
    let mut curve = KeyRank::default();
    for (point, trace_count) in generate_trace_counts().take(point_count).enumerate() {
        let estimate_rank = |attack| {
            let scores: KeyScores = std::array::from_fn(|byte| {
                bytes[byte].as_ref().map_or([0.0; 256], |cumulative_scores| cumulative_scores.get_scores(attack, point))
            });
            estimate_log2_rank(&scores, key)
        };
        let mut ranks: Vec<RankEstimate> = (0..ATTACK_COUNT).map(estimate_rank).collect();
        ranks.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
        let RankEstimate { lower_bound: lowest, estimate, upper_bound: highest } = ranks[ATTACK_COUNT / 2];
        curve.traces.push(trace_count as u32);
        curve.log2_rank.push(estimate);
        curve.lowest.push(lowest);
        curve.highest.push(highest);
        curve.lower.push(ranks[ATTACK_COUNT / 10].estimate);
        curve.upper.push(ranks[ATTACK_COUNT - 1 - ATTACK_COUNT / 10].estimate);
        if curve.upper.iter().rev().take_while(|&&upper| upper == 0.0).count() > GROWTH_DIVISOR / 2 {
            break;
        }
        on_progress(point as f32 / point_count as f32);
    }
    curve
}
