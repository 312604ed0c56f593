//! Guessing entropy (GE): predictions are converted to [`Scores`], and [`Attacks`] on the scores produce a [`Curve`].
//!
//! # Examples
//!
//! ```
//! use stillpoint_sca::entropy::{Attacks, Order, Scores};
//! use stillpoint_sca::random::{Stream, create_rng};
//! use stillpoint_sca::{Device, Simulator, Target, TraceSource};
//!
//! let target = Target::default();
//! let metadata = Simulator::new(Device::default(), target, 0)?.read_metadata(0..100)?;
//! let ground_truth = target.build_labelled(&metadata)?;
//!
//! // A model that assigns probability 1/2 to the true label.
//! let mut scores = Scores::new(ground_truth.clone());
//! for label in ground_truth.labels() {
//!     let mut log_probabilities = [(0.5f32 / 255.0).ln(); 256];
//!     log_probabilities[usize::from(label)] = 0.5f32.ln();
//!     scores.push(&log_probabilities)?;
//! }
//!
//! let attacks = Attacks { count: 10, trace_count: 20, step: 1 };
//! let curve = attacks.compute_curve(&scores, Order::Random(create_rng(0, Stream::Attacks, 0)));
//! assert_eq!(curve.traces_to_key, Some(1));
//! # Ok::<(), stillpoint_sca::Error>(())
//! ```

mod attacks;
mod evidence;
mod pruning;
mod ranks;
mod rotations;
mod scores;
mod trajectories;
mod upper_bounds;

pub use attacks::{Attacks, Order, RankSums, sample_rows};
pub use evidence::{MIN_EVIDENCE, format_insufficient_evidence};
pub use scores::Scores;
pub use trajectories::ScoreTrajectories;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The standard deviation of the logarithm of traces to key, times the square root of the attack count.
const LOG_COUNT_DEVIATION: f64 = 1.2;

/// The rank of the true key as a function of the number of attack traces.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Curve {
    /// The trace count at each point.
    #[serde(serialize_with = "crate::lists::serialize_counts")]
    #[ts(type = "Uint32Array")]
    pub traces: Vec<u32>,
    /// The mean rank over the attacks. Rank 0 is best, and a tie counts half.
    #[serde(serialize_with = "crate::lists::serialize_floats")]
    #[ts(type = "Float32Array")]
    pub ge: Vec<f32>,
    /// The fraction of attacks with rank 0.
    #[serde(serialize_with = "crate::lists::serialize_floats")]
    #[ts(type = "Float32Array")]
    pub success_rate: Vec<f32>,
    /// The minimum trace count from which GE stays below 1.
    pub traces_to_key: Option<u32>,
    /// The minimum trace count from which GE stays exactly 0.
    pub traces_to_zero: Option<u32>,
    /// The z-score of the true labels' total score against predictions shuffled among the traces.
    pub evidence: f64,
    /// The z-score against cyclic rotations of the rows, which preserve their order. Only a test set's curve has it.
    pub rotated_evidence: Option<f64>,
    /// Traces to key with its interval, if the evidence rules out a model that ignores the traces.
    pub found: Option<TraceCountEstimate>,
}

/// A trace count, and its 95% interval for other attacks on other traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[ts(rename = "Count")]
pub struct TraceCountEstimate {
    pub traces: u32,
    pub low: u32,
    pub high: u32,
}

impl Curve {
    /// Creates a curve from points that are averaged over `attack_count` attacks.
    pub fn new(traces: Vec<u32>, ge: Vec<f32>, success_rate: Vec<f32>, evidence: f64, attack_count: usize) -> Self {
        let mut curve = Self { traces, ge, success_rate, evidence, ..Self::default() };
        curve.update_trace_counts(attack_count);
        curve
    }

    /// Recomputes `traces_to_key`, `traces_to_zero` and `found` from the points and the evidence.
    pub fn update_trace_counts(&mut self, attack_count: usize) {
        let find_suffix_start = |predicate: fn(f32) -> bool| {
            let suffix_length = self.ge.iter().rev().take_while(|&&ge| predicate(ge)).count();
            Some(self.ge.len() - suffix_length).filter(|&point| point < self.traces.len())
        };
        let (key_index, zero_index) = (find_suffix_start(|ge| ge < 1.0), find_suffix_start(|ge| ge == 0.0));
        (self.traces_to_key, self.traces_to_zero) =
            (key_index.map(|index| self.traces[index]), zero_index.map(|index| self.traces[index]));
        self.found = key_index.filter(|_| self.min_evidence() >= MIN_EVIDENCE).map(|point| {
            // The trace count is proportional to 1 / z², and z has a standard error of 1.
            let factor = (1.96 * (LOG_COUNT_DEVIATION / (attack_count as f64).sqrt()).hypot(2.0 / self.evidence)).exp();
            let (traces, previous) =
                (self.traces[point], point.checked_sub(1).map_or(0, |previous| self.traces[previous]));
            let (low, high) = (f64::from(previous + 1) / factor, f64::from(traces) * factor);
            TraceCountEstimate { traces, low: (low as u32).max(1), high: high.ceil() as u32 }
        });
    }

    /// The minimum of `evidence` and `rotated_evidence`.
    pub fn min_evidence(&self) -> f64 {
        self.evidence.min(self.rotated_evidence.unwrap_or(f64::INFINITY))
    }

    /// The number of traces at the curve's last point.
    pub fn get_max_traces(&self) -> usize {
        self.traces.last().map_or(0, |&traces| traces as usize)
    }

    /// Traces to key, if the evidence is at least [`MIN_EVIDENCE`].
    pub fn confirmed_traces_to_key(&self) -> Option<u32> {
        self.found.map(|count| count.traces)
    }
}
