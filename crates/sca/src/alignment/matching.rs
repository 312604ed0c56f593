//! Finds the shift at which a trace segment best matches a pattern.

use super::fft_correlator::FftCorrelator;
use super::rows::compute_mean;

/// A pattern window with less than this fraction of the maximum window energy is constant up to rounding error.
const MIN_RELATIVE_ENERGY: f64 = 1e-6;
/// A peak with at least this fraction of the maximum correlation is treated as another cycle of the same clock.
const MIN_RELATIVE_PEAK: f32 = 0.7;

/// The fit of a segment, which is approximately `mean + gain * (pattern - pattern_mean)`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Match {
    pub shift: i32,
    pub mean: f32,
    pub gain: f32,
    pub pattern_mean: f32,
}

/// Finds the shift with the least squared distance after fitting the trace's gain and offset, which is the shift with
/// the highest correlation.
pub struct Matcher {
    max_shift: usize,
    /// For each offset in the pattern, the mean of the window that a segment covers.
    window_means: Vec<f32>,
    /// The reciprocal of each centred window's norm.
    scales: Vec<f32>,
    correlator: FftCorrelator,
    /// The last segment's correlation with each window, times the segment's norm.
    scores: Vec<f32>,
}

impl Matcher {
    /// Creates a matcher for segments that are `2 * max_shift` samples shorter than `pattern`.
    pub fn new(pattern: &[f32], max_shift: usize) -> Self {
        let (window_means, scales) = compute_window_statistics(pattern, pattern.len() - 2 * max_shift);
        Self {
            max_shift,
            window_means,
            scales,
            correlator: FftCorrelator::new(pattern, compute_mean(pattern)),
            scores: vec![0.0; 2 * max_shift + 1],
        }
    }

    /// Returns the best match. Its shift is 0 if no correlation is positive.
    pub fn find_best_match(&mut self, segment: &[f32]) -> Match {
        let mean = compute_mean(segment);
        self.correlator.cross_correlate(segment, mean, &mut self.scores);
        self.scores.iter_mut().zip(&self.scales).for_each(|(score, scale)| *score *= scale);
        let (mut offset, mut best_score) = (self.max_shift, self.scores[self.max_shift].max(0.0));
        for (index, &score) in self.scores.iter().enumerate() {
            if score > best_score {
                (offset, best_score) = (index, score);
            }
        }
        let shift = self.max_shift as i32 - offset as i32;
        Match { shift, mean, gain: best_score * self.scales[offset], pattern_mean: self.window_means[offset] }
    }

    /// Returns the shift of [`Self::find_best_match`].
    pub fn find_best_shift(&mut self, segment: &[f32]) -> i32 {
        self.find_best_match(segment).shift
    }

    /// Returns the smallest shift at which the correlation has a peak close to its maximum: the shift to the nearest
    /// clock cycle.
    pub fn find_nearest_shift(&mut self, segment: &[f32]) -> i32 {
        let (best, max_shift) = (self.find_best_shift(segment), self.max_shift as i32);
        let score = |shift: i32| self.scores[(max_shift - shift.clamp(-max_shift, max_shift)) as usize];
        let is_peak = |&shift: &i32| {
            score(shift) >= (MIN_RELATIVE_PEAK * score(best)).max(score(shift - 1)).max(score(shift + 1))
        };
        (0..best.abs()).flat_map(|magnitude| [magnitude, -magnitude]).find(is_peak).unwrap_or(best)
    }
}

fn compute_window_statistics(pattern: &[f32], window_length: usize) -> (Vec<f32>, Vec<f32>) {
    let (centre, mut prefix_sums) = (f64::from(compute_mean(pattern)), vec![(0.0, 0.0)]);
    for (index, &value) in pattern.iter().enumerate() {
        let ((sum, sum_of_squares), deviation) = (prefix_sums[index], f64::from(value) - centre);
        prefix_sums.push((sum + deviation, sum_of_squares + deviation * deviation));
    }
    let summarise_window = |(before, after): (&(f64, f64), &(f64, f64))| {
        let deviation = (after.0 - before.0) / window_length as f64;
        ((centre + deviation) as f32, after.1 - before.1 - window_length as f64 * deviation * deviation)
    };
    let (window_means, energies): (Vec<f32>, Vec<f64>) =
        prefix_sums.iter().zip(&prefix_sums[window_length..]).map(summarise_window).unzip();
    let min_energy = MIN_RELATIVE_ENERGY * energies.iter().copied().fold(0.0, f64::max);
    let scale = |energy: f64| if energy > min_energy { energy.sqrt().recip() as f32 } else { 0.0 };
    (window_means, energies.into_iter().map(scale).collect())
}
