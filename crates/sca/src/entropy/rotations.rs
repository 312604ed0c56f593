//! A z-score that remains valid if the rows are not independent.
//!
//! If both the traces and the labels vary slowly, as with drift and sorted plaintexts, they correlate by chance much
//! more often than a permutation test predicts. Rotating the labels against the traces preserves the order of both, so
//! the rotated totals give the correct null distribution.

const MAX_ROTATIONS: usize = 128;

/// Accumulates the total score under each rotation of the labels.
pub struct Rotations {
    /// The offset in rows and the total score of each rotation. The first offset is 0.
    totals: Vec<(usize, f64)>,
    /// The labels repeated twice, so that rotated indices need no wrap-around.
    labels: Vec<u8>,
}

impl Rotations {
    /// Selects at most `MAX_ROTATIONS` evenly spaced rotations.
    pub fn new(labels: &[u8]) -> Self {
        let row_count = labels.len();
        let count = row_count.min(MAX_ROTATIONS + 1);
        let totals =
            (0..count).map(|rotation| ((rotation as u64 * row_count as u64 / count as u64) as usize, 0.0)).collect();
        Self { totals, labels: labels.repeat(2) }
    }

    /// Adds one row's score for each class.
    #[inline(never)]
    pub fn add(&mut self, row: usize, scores: &[f32]) {
        let labels = &self.labels[row..];
        for (rotation, total) in &mut self.totals {
            *total += f64::from(scores[usize::from(labels[*rotation])]);
        }
    }

    /// The z-score of the unrotated total among the rotated totals, or 0 if their variance is negligible.
    pub fn z_score(&self) -> f64 {
        let [(_, unrotated), others @ ..] = &self.totals[..] else { return 0.0 };
        let mean = others.iter().map(|(_, total)| total).sum::<f64>() / others.len() as f64;
        let variance =
            others.iter().map(|(_, total)| (total - mean).powi(2)).sum::<f64>() / (others.len() as f64 - 1.0);
        if variance > 1e-9 && variance.is_finite() { (unrotated - mean) / variance.sqrt() } else { 0.0 }
    }
}
