//! Vector operations on trace segments.

use ndarray::ArrayView1;

/// A trace segment with its mean subtracted.
pub type Row = Vec<f32>;

/// Sums the differences from the first value, so that a large offset costs no precision, in 8 lanes for speed.
pub fn compute_mean(values: &[f32]) -> f32 {
    let (first, (chunks, tail)) = (values[0], values.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += value - first);
    }
    first + (sums.iter().sum::<f32>() + tail.iter().map(|value| value - first).sum::<f32>()) / values.len() as f32
}

/// Returns the dot product over the length of the shorter slice.
pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    let length = left.len().min(right.len());
    ArrayView1::from(&left[..length]).dot(&ArrayView1::from(&right[..length]))
}

/// Returns the given percentile of `values`. `percent` must be below 100.
pub fn compute_percentile(values: impl Iterator<Item = f32>, percent: usize) -> f32 {
    let mut values: Vec<f32> = values.collect();
    values.sort_unstable_by(f32::total_cmp);
    values[values.len() * percent / 100]
}

/// Returns a copy of `values` with mean 0.
pub fn subtract_mean(values: &[f32]) -> Row {
    let mean = compute_mean(values);
    values.iter().map(|value| value - mean).collect()
}

/// Returns the sum of squares.
pub fn compute_energy(row: &[f32]) -> f32 {
    dot(row, row)
}

/// Returns `row` minus its least-squares fit, with non-negative gain, to the start of `pattern`.
pub fn compute_residual(row: &[f32], pattern: &[f32]) -> Row {
    let pattern = subtract_mean(&pattern[..row.len()]);
    let gain = (dot(row, &pattern) / compute_energy(&pattern)).max(0.0);
    row.iter().zip(pattern).map(|(value, pattern_value)| value - gain * pattern_value).collect()
}
