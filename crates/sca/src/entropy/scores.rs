//! Each trace's score for each key candidate: `ln p(class) - ln prior(class)`.

use super::evidence::Evidence;
use super::ranks::{STRIP_COUNT, STRIP_WIDTH, Strip};
use super::rotations::Rotations;
use crate::{Hypotheses, LabelledHypotheses, Result, Target, ensure, format_thousands};
use bytemuck::{cast, cast_slice, cast_slice_mut};
use std::array::from_fn;
use std::hint::black_box;
use wide::{f32x4, u8x16};

/// ln(1e-36). Clamping to it prevents a single trace from eliminating a candidate permanently.
const MIN_LOG_PROBABILITY: f32 = -82.893_06;
/// Far above any log-probability or logit, and low enough that no sum overflows.
const MAX_LOG_PROBABILITY: f32 = 1e12;

/// The candidates' scores relative to the true key's. Each row indexes candidates by their XOR with its key byte, so
/// that sets with varying keys are ranked correctly. Predictions are appended in batches and are not stored.
pub struct Scores {
    ground_truth: LabelledHypotheses,
    labels: Vec<u8>,
    log_prior: Vec<f32x4>,
    /// Each candidate's score minus the true key's, indexed by strip and then by row. The true key's entry is minus
    /// infinity, so that it does not count towards its own rank.
    margins: [Vec<Strip>; STRIP_COUNT],
    evidence: Evidence,
    rotations: Option<Rotations>,
    loss: f64,
    filled_row_count: usize,
}

impl Scores {
    /// The memory used per trace, in bytes.
    pub const ROW_BYTES: u64 = size_of::<[Strip; STRIP_COUNT]>() as u64;

    /// Creates an empty table for the rows of `ground_truth`.
    pub fn new(ground_truth: LabelledHypotheses) -> Self {
        let labels = ground_truth.labels();
        let mut log_prior = vec![f32x4::ZERO; ground_truth.target().class_count().div_ceil(4)];
        let lanes: &mut [f32] = cast_slice_mut(&mut log_prior);
        lanes.iter_mut().zip(ground_truth.target().prior()).for_each(|(lane, probability)| *lane = probability.ln());
        let evidence = Evidence::new(&labels, log_prior.len());
        let margins = from_fn(|_| Vec::with_capacity(labels.len()));
        Self { ground_truth, labels, log_prior, margins, evidence, rotations: None, loss: 0.0, filled_row_count: 0 }
    }

    /// Like [`Self::new`], but also computes the rotated evidence, which a verdict requires.
    pub fn with_rotations(ground_truth: LabelledHypotheses) -> Self {
        let scores = Self::new(ground_truth);
        Self { rotations: Some(Rotations::new(&scores.labels)), ..scores }
    }

    /// Appends complete rows of log-probabilities. Fails if one contains NaN or positive infinity.
    pub fn push(&mut self, log_probabilities: &[f32]) -> Result<()> {
        let target = self.ground_truth.target();
        let classes: [u8; 256] = from_fn(|value| target.get_class(value as u8));
        let mut scores = vec![f32x4::ZERO; self.log_prior.len()];
        for predicted in log_probabilities.chunks_exact(target.class_count()) {
            let (row, label) = (self.filled_row_count, self.labels[self.filled_row_count]);
            ensure!(
                self.compute_class_scores(predicted, &mut scores),
                NotFinite,
                "The prediction for trace {} holds NaN or infinity. Check that the model has not diverged.",
                format_thousands(row)
            );
            self.loss -= f64::from(predicted[usize::from(label)].max(MIN_LOG_PROBABILITY));
            self.evidence.add(&scores, label);

            let class_scores: &[f32] = cast_slice(&scores);
            self.rotations.iter_mut().for_each(|rotations| rotations.add(row, class_scores));
            match class_scores.try_into() {
                Ok(value_scores) => self.push_margins(row, value_scores),
                Err(_) => self.push_margins(row, &classes.map(|class| class_scores[usize::from(class)])),
            }
            self.filled_row_count += 1;
        }
        Ok(())
    }

    /// The attacked intermediate value and its leakage model.
    pub fn target(&self) -> Target {
        self.ground_truth.target()
    }

    /// The number of traces.
    pub fn row_count(&self) -> usize {
        self.labels.len()
    }

    /// The mean cross-entropy.
    pub fn loss(&self) -> f32 {
        (self.loss / self.row_count() as f64) as f32
    }

    /// The z-score of the permutation test. See [`super::Curve::evidence`].
    pub fn evidence(&self) -> f64 {
        self.evidence.z_score()
    }

    pub(super) fn rotated_evidence(&self) -> Option<f64> {
        self.rotations.as_ref().map(Rotations::z_score)
    }

    /// For each strip of candidates, its margins in every row.
    pub(super) fn strips(&self) -> &[Vec<Strip>; STRIP_COUNT] {
        assert_eq!(self.filled_row_count, self.row_count(), "every row must have a prediction");
        &self.margins
    }

    /// Converts the log-probabilities `predicted` to `scores`. Returns false if one is NaN or at least
    /// `MAX_LOG_PROBABILITY`.
    #[inline(never)]
    fn compute_class_scores(&self, predicted: &[f32], scores: &mut [f32x4]) -> bool {
        // `black_box` prevents constant folding, because V8 rebuilds vector constants on every loop iteration.
        let [min, max] = black_box([MIN_LOG_PROBABILITY, MAX_LOG_PROBABILITY].map(f32x4::splat));
        let mut is_valid = min.simd_lt(max);
        let mut score = |values: [f32; 4], log_prior: f32x4| {
            is_valid &= f32x4::from(values).simd_lt(max);
            f32x4::from(values).fast_max(min) - log_prior
        };
        let (chunks, tail) = predicted.as_chunks();
        for ((out, &values), &log_prior) in scores.iter_mut().zip(chunks).zip(&self.log_prior) {
            *out = score(values, log_prior);
        }
        if let Some(out) = scores.get_mut(chunks.len()) {
            *out = score(from_fn(|lane| tail.get(lane).copied().unwrap_or(0.0)), self.log_prior[chunks.len()]);
        }
        is_valid.all()
    }

    #[inline(never)]
    fn push_margins(&mut self, row: usize, value_scores: &[f32; 256]) {
        let values = self.compute_intermediates(row);
        let true_score = f32x4::splat(value_scores[usize::from(values[0].as_array()[0])]);
        for (margins, values) in self.margins.iter_mut().zip(&values) {
            let score = |lane: usize| value_scores[usize::from(values.as_array()[lane])];
            let scores: [f32x4; 4] = cast::<[f32; STRIP_WIDTH], _>(from_fn(score));
            margins.push(Strip(from_fn(|vector| scores[vector] - true_score)));
        }
        cast_slice_mut(&mut self.margins[0][row].0)[0] = f32::NEG_INFINITY;
    }

    /// Returns the intermediate value under each candidate. XORing the table index permutes the strips, and the lanes
    /// within each strip.
    #[inline(never)]
    fn compute_intermediates(&self, row: usize) -> [u8x16; STRIP_COUNT] {
        let Hypotheses { target, texts } = &self.ground_truth.hypotheses;
        let (table, (input, other)) = (target.value.table().as_chunks::<STRIP_WIDTH>().0, target.operands(&texts[row]));
        let index = usize::from(input ^ self.ground_truth.key_bytes[row]);
        let lanes =
            u8x16::from(from_fn::<_, STRIP_WIDTH, _>(|lane| lane as u8)) ^ u8x16::splat((index % STRIP_WIDTH) as u8);
        from_fn(|strip| u8x16::from(table[strip ^ (index / STRIP_WIDTH)]).shuffle_zeroing(lanes) ^ u8x16::splat(other))
    }
}
