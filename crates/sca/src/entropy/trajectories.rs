//! The candidates' scores during a single attack, for plotting.

use super::Scores;
use super::attacks::sample_rows;
use super::ranks::{STRIP_COUNT, Strip, add_double_ranks};
use crate::random::SeededRng;
use serde::{Deserialize, Serialize};
use std::iter::once;
use ts_rs::TS;

/// The scores of all 256 candidates as a function of the trace count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[ts(rename = "Race")]
pub struct ScoreTrajectories {
    /// The trace count at each point: consecutive at first, then increasingly sparse.
    #[serde(serialize_with = "crate::lists::serialize_counts")]
    #[ts(type = "Uint32Array")]
    pub traces: Vec<u32>,
    /// 256 scores per point, minus their mean. Candidates are XOR offsets, so the first is the true key.
    #[serde(serialize_with = "crate::lists::serialize_floats")]
    #[ts(type = "Float32Array")]
    pub scores: Vec<f32>,
    /// The true key's rank at each point.
    #[serde(serialize_with = "crate::lists::serialize_floats")]
    #[ts(type = "Float32Array")]
    pub ranks: Vec<f32>,
}

impl ScoreTrajectories {
    /// Runs one attack on `trace_count` randomly sampled rows of `scores`.
    pub fn new(scores: &Scores, trace_count: usize, rng: &mut SeededRng) -> Self {
        let mut trajectories = Self { traces: Vec::new(), scores: Vec::new(), ranks: Vec::new() };
        let mut pool: Vec<u32> = (0..scores.row_count() as u32).collect();
        let mut totals = [Strip::default(); STRIP_COUNT];
        let mut next_point = 1;
        for (count, &row) in (1..).zip(sample_rows(&mut pool, trace_count, rng)) {
            let mut double_rank = [0];
            for (total, margins) in totals.iter_mut().zip(scores.strips()) {
                add_double_ranks(total, margins, &[row], 1, &mut double_rank);
            }
            if count == next_point || count == trace_count {
                next_point += 1 + count / 32;
                let lanes = || totals.iter().flat_map(|strip| strip.0).flat_map(|vector| vector.to_array());
                let margins = || once(0.0).chain(lanes().skip(1));
                let mean = margins().sum::<f32>() / 256.0;
                trajectories.traces.push(count as u32);
                trajectories.scores.extend(margins().map(|margin| margin - mean));
                trajectories.ranks.push(f32::from(double_rank[0]) / 2.0);
            }
        }
        trajectories
    }
}
