//! Perin et al.'s estimate of the mutual information between a model's output and the label.
//!
//! Each softmax vector is quantised and treated as one symbol T. The estimate is `H(T) - H(T | label)`, in bits. It
//! also increases on pure noise, as the variance of the outputs grows.

use std::hash::{DefaultHasher, Hash, Hasher};

/// The quantiser has 100 bin edges on [-1, 1].
const BINS_PER_UNIT: f32 = 99.0 / 2.0;

/// Accumulates quantised model outputs for the estimate.
#[derive(Default)]
pub struct MutualInformation {
    symbols: Vec<u64>,
}

impl MutualInformation {
    /// Appends complete rows of `class_count` log-probabilities.
    pub fn push(&mut self, log_probabilities: &[f32], class_count: usize) {
        // Most probabilities are below the first positive bin edge, so their `exp` is skipped.
        let first_edge = (0.5 / BINS_PER_UNIT).ln();
        let bin = |&log_probability: &f32| {
            if log_probability < first_edge { 0 } else { (log_probability.exp() * BINS_PER_UNIT + 0.5) as u8 }
        };
        for row in log_probabilities.chunks_exact(class_count) {
            let mut hasher = DefaultHasher::new();
            row.iter().map(bin).collect::<Vec<u8>>().hash(&mut hasher);
            self.symbols.push(hasher.finish());
        }
    }

    /// Returns the mutual information in bits. `labels` has one entry per appended row.
    pub fn estimate_bits(&self, labels: &[u8]) -> f64 {
        let pairs = || self.symbols.iter().copied().zip(labels.iter().copied());
        let symbol_entropy = compute_entropy(pairs().map(|(symbol, _)| (symbol, 0)));
        symbol_entropy + compute_entropy(pairs().map(|(_, label)| (0, label))) - compute_entropy(pairs())
    }
}

fn compute_entropy(outcomes: impl Iterator<Item = (u64, u8)>) -> f64 {
    let mut outcomes: Vec<_> = outcomes.collect();
    outcomes.sort_unstable();
    let probabilities = outcomes.chunk_by(|a, b| a == b).map(|group| group.len() as f64 / outcomes.len() as f64);
    // Sum in fixed point, so that the result does not depend on the order of the hashes and equal estimates tie
    // exactly.
    const FIXED_POINT_SCALE: f64 = (1u64 << 40) as f64;
    probabilities.map(|probability| (-probability * probability.log2() * FIXED_POINT_SCALE) as u64).sum::<u64>() as f64
        / FIXED_POINT_SCALE
}

#[cfg(test)]
mod tests {
    fn estimate_for_outputs(class_0_probabilities: [f32; 4]) -> f64 {
        let mut information = super::MutualInformation::default();
        information.push(class_0_probabilities.map(|p| [p.ln(), (1.0 - p).ln()]).as_flattened(), 2);
        information.estimate_bits(&[0, 0, 1, 1])
    }

    #[test]
    fn only_symbols_that_separate_labels_carry_information() {
        assert_eq!(estimate_for_outputs([0.9, 0.9, 0.1, 0.1]), 1.0);
        assert_eq!(estimate_for_outputs([0.9, 0.1, 0.9, 0.1]), 0.0);
        assert_eq!(estimate_for_outputs([0.001, 0.002, 0.009, 0.010]), 0.0);
        assert_eq!(estimate_for_outputs([0.001, 0.002, 0.011, 0.012]), 1.0);
    }
}
