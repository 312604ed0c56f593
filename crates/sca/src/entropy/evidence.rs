//! Tests whether predictions depend on the traces, by the closed-form z-score of a permutation test.
//!
//! Shuffling the rows of the score matrix preserves its column means. After centring each row (with classes weighted by
//! their label frequencies) and each column, the labels' total score under shuffling has mean 0 and a variance of
//! `n / (n - 1)` times the weighted sum of squares.

use wide::f32x4;

/// The minimum z-score at which a low guessing entropy is accepted.
pub const MIN_EVIDENCE: f64 = 4.0;
/// The number of rows summed in `f32` before the sums are added to the `f64` totals.
const BLOCK_ROWS: usize = 64;

/// Describes a `z` below [`MIN_EVIDENCE`]. It rounds `z` down, so that it is never displayed as 4.0.
pub fn format_insufficient_evidence(z: f64) -> String {
    format!("z is {:.1}, and must reach {MIN_EVIDENCE}", (z * 10.0).floor() / 10.0)
}

/// Accumulates the sums of the permutation test.
pub struct Evidence {
    frequencies: Vec<f32x4>,
    /// The first row. Subtracting it from every row affects only rounding, and makes constant predictions exactly 0.
    origin: Vec<f32x4>,
    block_sums: Vec<f32x4>,
    column_sums: Vec<f64>,
    sum_of_squares: f64,
    total: f64,
    row_count: usize,
}

impl Evidence {
    /// Creates an accumulator for rows of `vector_count` SIMD vectors of four classes.
    pub fn new(labels: &[u8], vector_count: usize) -> Self {
        let mut counts = vec![[0u32; 4]; vector_count];
        labels.iter().for_each(|&label| counts.as_flattened_mut()[usize::from(label)] += 1);
        let frequencies =
            counts.iter().map(|lanes| lanes.map(|count| count as f32 / labels.len() as f32).into()).collect();
        let (block_sums, column_sums) = (vec![f32x4::ZERO; vector_count], vec![0.0; 4 * vector_count]);
        Self { frequencies, origin: Vec::new(), block_sums, column_sums, sum_of_squares: 0.0, total: 0.0, row_count: 0 }
    }

    /// Accumulates one row's class `scores` and its true `label`.
    #[inline(never)]
    pub fn add(&mut self, scores: &[f32x4], label: u8) {
        if self.row_count == 0 {
            self.origin = scores.to_vec();
        }
        let shifted = || scores.iter().zip(&self.origin).map(|(&score, &origin)| score - origin).zip(&self.frequencies);
        let mean = shifted().fold(f32x4::ZERO, |sum, (score, &frequency)| sum + score * frequency).reduce_add();
        let mut sum_of_squares = f32x4::ZERO;
        for ((score, &frequency), sum) in shifted().zip(&mut self.block_sums) {
            let centred = score - mean;
            *sum += centred;
            sum_of_squares += centred * centred * frequency;
        }
        let label_score = |row: &[f32x4]| bytemuck::cast_slice::<_, f32>(row)[usize::from(label)];
        self.total += f64::from(label_score(scores) - label_score(&self.origin) - mean);
        self.sum_of_squares += f64::from(sum_of_squares.reduce_add());
        self.row_count += 1;
        if self.row_count.is_multiple_of(BLOCK_ROWS) {
            self.column_sums = self.total_column_sums().collect();
            self.block_sums.fill(f32x4::ZERO);
        }
    }

    /// The z-score, or 0 if the variance is negligible.
    pub fn z_score(&self) -> f64 {
        let row_count = self.row_count as f64;
        let frequencies: &[f32] = bytemuck::cast_slice(&self.frequencies);
        let mean_term: f64 =
            self.total_column_sums().zip(frequencies).map(|(sum, &frequency)| f64::from(frequency) * sum * sum).sum();
        let variance = (self.sum_of_squares - mean_term / row_count) * row_count / (row_count - 1.0);
        if self.row_count > 1 && variance > 1e-9 * row_count { self.total / variance.sqrt() } else { 0.0 }
    }

    fn total_column_sums(&self) -> impl Iterator<Item = f64> {
        let block: &[f32] = bytemuck::cast_slice(&self.block_sums);
        self.column_sums.iter().zip(block).map(|(total, &block_sum)| total + f64::from(block_sum))
    }
}
