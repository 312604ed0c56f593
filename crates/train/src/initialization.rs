//! Initialization of the output layer's kernel.
//!
//! With Boolean masking, the gradient that moves a network off its loss plateau is divided among 256 independent output
//! columns, and is too weak for many seeds. Power consumption correlates with the Hamming weight, so a rank-one term
//! `slope[unit] * (HW(class) - 4)` in the kernel makes all classes contribute to one gradient from the first step. The
//! architecture and the training step are unchanged.

use rand::RngExt;
use sca::random::{Stream, create_rng};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Each hidden unit's slope is uniform in `-MAX_SLOPE..MAX_SLOPE`.
const MAX_SLOPE: f32 = 0.15;

/// The initial values of the output layer's kernel. All other layers are initialized as in Keras.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Initialization {
    /// Glorot's uniform values, plus a term that is linear in the Hamming weight of the class.
    #[default]
    HammingWeight,
    /// Glorot's uniform values alone, as in the paper.
    Glorot,
}

impl Initialization {
    /// Adjusts a Glorot-initialized `kernel` of shape `[unit_count, class_count]`.
    pub(crate) fn adjust_output_kernel(self, kernel: &mut [f32], class_count: usize, seed: u32) {
        if self == Self::Glorot {
            return;
        }
        let mut rng = create_rng(seed, Stream::OutputSlopes, 0);
        for unit_weights in kernel.chunks_exact_mut(class_count) {
            let slope = rng.random_range(-MAX_SLOPE..MAX_SLOPE);
            for (class, weight) in unit_weights.iter_mut().enumerate() {
                *weight += slope * get_centered_hamming_weight(class, class_count);
            }
        }
    }
}

/// Returns the mean Hamming weight of the values in `class`, minus 4.
///
/// With 256 classes, `class` is the value. With 9 or 2, it is the number of set bits among 8 bits or 1 bit.
fn get_centered_hamming_weight(class: usize, class_count: usize) -> f32 {
    match class_count {
        256 => class.count_ones() as f32 - 4.0,
        _ => class as f32 - (class_count - 1) as f32 / 2.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, Network};
    use sca::{Leakage, Target};

    #[test]
    fn the_default_adds_one_hamming_weight_slope_per_unit_and_changes_no_other_weight() {
        for (seed, leakage) in
            (0..30).zip([Leakage::Identity, Leakage::HammingWeight, Leakage::Bit].into_iter().cycle())
        {
            let target = Target { leakage, ..Target::default() };
            let network = Network { model: Model::V1, sample_count: 40, class_count: target.class_count() };
            let [glorot, default] = [Initialization::Glorot, Initialization::default()]
                .map(|choice| network.create_initial_weights(choice, seed));
            let kernel =
                network.parameters().into_iter().find(|parameter| parameter.name == "output.kernel").unwrap().range;
            assert_eq!(glorot[..kernel.start], default[..kernel.start]);
            assert_eq!(glorot[kernel.end..], default[kernel.end..]);

            let mean_hamming_weight = |class: usize| {
                let values = Vec::from_iter((0..=255).filter(|&value| usize::from(target.get_class(value)) == class));
                values.iter().map(|value| value.count_ones() as f32).sum::<f32>() / values.len() as f32
            };
            let differences = Vec::from_iter(kernel.map(|index| default[index] - glorot[index]));
            for unit_differences in differences.chunks(target.class_count()) {
                let slope = unit_differences[0] / (mean_hamming_weight(0) - 4.0);
                assert!(slope != 0.0 && slope.abs() < MAX_SLOPE + 1e-6, "seed {seed}: slope {slope}");
                for (class, difference) in unit_differences.iter().enumerate() {
                    assert!((difference - slope * (mean_hamming_weight(class) - 4.0)).abs() < 1e-5, "seed {seed}");
                }
            }
        }
    }
}
