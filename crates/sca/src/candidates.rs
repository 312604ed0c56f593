//! Non-profiled correlation of features with the intermediate value under each of the 256 key candidates.
//!
//! A bit of the intermediate value, as a sign, is `sign(table[input ^ candidate]) sign(other)`. The features are
//! therefore summed once per input value. The result for all candidates is an XOR convolution of those sums, which the
//! Walsh-Hadamard transform computes.

use crate::algebra::{
    apply_by_column, as_flat_slice, as_flat_slice_mut, centre_columns, compute_column_mean_squares, compute_covariance,
    matmul, solve_cholesky,
};
use crate::walsh::transform_walsh;
use crate::{Hypotheses, LabelledHypotheses};
use ndarray::{Array2, Axis};
use std::array::from_fn;

/// A chi-square variable with 8 degrees of freedom exceeds this with probability 1e-6.
const TEXT_LEAKAGE_THRESHOLD: f32 = 43.0;

fn bit_to_sign(byte: u8, bit: usize) -> f32 {
    f32::from(byte >> bit & 1) * 2.0 - 1.0
}

/// Correlates features with the intermediate values of all 256 key candidates.
pub struct CandidateCorrelator {
    /// The S-box input byte and the output XOR operand of each row. See [`crate::Target::operands`].
    operands: Vec<(u8, u8)>,
    /// For each output bit of the S-box, the Walsh-Hadamard transform of its sign.
    spectra: [[f32; 256]; 8],
    /// For each candidate, the factor that normalises its sum of products to a correlation.
    weight_factors: [f32; 256],
}

/// The Walsh-Hadamard transform of the feature sums per input value.
pub struct InputSums<'a> {
    correlator: &'a CandidateCorrelator,
    unsigned_sums: Array2<f32>,
    /// For each bit, the sums weighted by the sign of that bit of the XOR operand. Empty if all XOR operands are 0.
    signed_sums: Vec<Array2<f32>>,
}

impl CandidateCorrelator {
    /// Creates a correlator whose candidates are the values of the key byte.
    pub fn from_hypotheses(hypotheses: &Hypotheses) -> Self {
        let target = hypotheses.target;
        Self::new(target.value.table(), hypotheses.texts.iter().map(|text| target.operands(text)).collect())
    }

    /// Creates a correlator whose candidates are XOR offsets from each row's key byte, so candidate 0 is the given key.
    pub fn from_ground_truth(ground_truth: &LabelledHypotheses) -> Self {
        let target = ground_truth.target();
        let operands =
            ground_truth.hypotheses.texts.iter().map(|text| target.operands(text)).zip(&ground_truth.key_bytes);
        Self::new(target.value.table(), operands.map(|((input, other), key)| (input ^ key, other)).collect())
    }

    fn new(table: &[u8; 256], operands: Vec<(u8, u8)>) -> Self {
        let mut sorted = operands.clone();
        sorted.sort_unstable();
        let mut sums = [(0u64, 0u64); 256];
        for group in sorted.chunk_by(|a, b| a == b) {
            let ((input, other), count) = (group[0], group.len() as u64);
            for (candidate, (sum, sum_of_squares)) in (0..=255).zip(&mut sums) {
                let weight = u64::from((table[usize::from(input ^ candidate)] ^ other).count_ones());
                (*sum, *sum_of_squares) = (*sum + count * weight, *sum_of_squares + count * weight * weight);
            }
        }
        let weight_factors =
            sums.map(|(sum, sum_of_squares)| match operands.len() as u64 * sum_of_squares - sum * sum {
                0 => 0.0,
                scaled_variance => (0.5 / (scaled_variance as f64).sqrt()) as f32,
            });
        let mut spectra: [[f32; 256]; 8] = from_fn(|bit| table.map(|value| bit_to_sign(value, bit) / 256.0));
        spectra.iter_mut().for_each(|spectrum| transform_walsh(spectrum));
        Self { operands, spectra, weight_factors }
    }

    /// The number of traces.
    pub fn row_count(&self) -> usize {
        self.operands.len()
    }

    /// Returns the fraction of each feature's variance that each candidate explains (candidates x features). Leakage of
    /// the plaintext or ciphertext correlates with every candidate, so a feature with such leakage is scored on its
    /// residual.
    pub fn compute_explained_variance(&self, features: &Array2<f32>) -> Array2<f32> {
        let sums = self.sum_by_input(features);
        let (mut fractions, text_fractions) = (sums.weight_correlations(), sums.variance_explained_by_input());
        apply_by_column(&mut fractions, &text_fractions, |fraction, text_fraction| {
            let square = *fraction * *fraction;
            *fraction = if text_fraction > 2.0 * square { 0.0 } else { square };
        });
        let leaks_text = |&feature: &usize| text_fractions[feature] * self.row_count() as f32 > TEXT_LEAKAGE_THRESHOLD;
        let leaking_features: Vec<usize> = (0..text_fractions.len()).filter(leaks_text).collect();
        if !leaking_features.is_empty() {
            let selected = Array2::from_shape_fn((features.nrows(), leaking_features.len()), |(row, index)| {
                features[[row, leaking_features[index]]]
            });
            let residual_correlations = self.sum_by_input(&self.regress_out_input(&selected)).weight_correlations();
            for (&feature, residual_correlations) in leaking_features.iter().zip(residual_correlations.columns()) {
                fractions.column_mut(feature).zip_mut_with(&residual_correlations, |fraction, correlation| {
                    *fraction = fraction.max(correlation * correlation)
                });
            }
        }
        fractions
    }

    /// Regresses `features` on the input bits, and returns the residuals scaled to variance 1. `features` is as for
    /// [`Self::sum_by_input`].
    fn regress_out_input(&self, features: &Array2<f32>) -> Array2<f32> {
        let mut bits =
            Array2::from_shape_fn((self.row_count(), 8), |(row, bit)| bit_to_sign(self.operands[row].0, bit));
        centre_columns(&mut bits);
        // The ridge term gives a constant bit a slope of 0.
        let gram = compute_covariance(&bits) + Array2::<f32>::eye(8) * 1e-6;
        let slopes = solve_cholesky(gram.view(), (matmul(bits.t(), features.view()) / self.row_count() as f32).view());
        let Some(slopes) = slopes else { return Array2::zeros(features.dim()) };
        let mut residuals = features - matmul(bits.view(), slopes.view());
        // A variance of 1e-3 or less is rounding error.
        let factor = |variance: f32| if variance > 1e-3 { variance.sqrt().recip() } else { 0.0 };
        let factors: Vec<f32> = compute_column_mean_squares(&residuals).into_iter().map(factor).collect();
        apply_by_column(&mut residuals, &factors, |value, factor| *value *= factor);
        residuals
    }

    /// Sums `features` per input value. `features` has one row per trace, and each column has mean 0 and variance 1.
    pub fn sum_by_input(&self, features: &Array2<f32>) -> InputSums<'_> {
        let width = features.ncols();
        let sum_weighted = |factor: &dyn Fn(u8) -> f32| {
            let mut sums = Array2::zeros((256, width));
            for (row, &(input, other)) in as_flat_slice(features).chunks_exact(width).zip(&self.operands) {
                add_scaled(
                    &mut as_flat_slice_mut(&mut sums)[usize::from(input) * width..][..width],
                    row,
                    factor(other),
                );
            }
            transform_walsh(as_flat_slice_mut(&mut sums));
            sums
        };
        let bit_count = if self.operands.iter().any(|&(_, other)| other != 0) { 8 } else { 0 };
        let signed_sums = (0..bit_count).map(|bit| sum_weighted(&|other| -bit_to_sign(other, bit))).collect();
        InputSums { correlator: self, unsigned_sums: sum_weighted(&|_| 1.0), signed_sums }
    }
}

#[inline(always)]
fn add_scaled(sums: &mut [f32], values: &[f32], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

impl InputSums<'_> {
    /// The correlation with the Hamming weight of the intermediate value (candidates x features).
    pub fn weight_correlations(&self) -> Array2<f32> {
        let mut sums = self.sum_products(0..8);
        sums.rows_mut().into_iter().zip(self.correlator.weight_factors).for_each(|(mut row, factor)| row *= factor);
        sums
    }

    /// The fraction of variance that the bits of the intermediate value explain, assuming that they are uncorrelated
    /// (candidates x features).
    pub fn variance_explained_by_bits(&self) -> Array2<f32> {
        let row_count = self.correlator.row_count() as f32;
        (0..8).fold(Array2::zeros(self.unsigned_sums.dim()), |fractions, bit| {
            fractions + self.sum_products(bit..bit + 1).mapv(|sum| (sum / row_count).powi(2))
        })
    }

    /// The fraction of each feature's variance that the input bits explain. It does not depend on the key.
    pub fn variance_explained_by_input(&self) -> Vec<f32> {
        let bit_sums = self.unsigned_sums.select(Axis(0), &from_fn::<_, 8, _>(|bit| 1 << bit));
        bit_sums.mapv(|sum| (sum / self.correlator.row_count() as f32).powi(2)).sum_axis(Axis(0)).to_vec()
    }

    /// Returns the sum over all rows of each feature times the signs of `bits` (candidates x features).
    fn sum_products(&self, bits: std::ops::Range<usize>) -> Array2<f32> {
        let (spectra, width) = (&self.correlator.spectra, self.unsigned_sums.ncols());
        let mut products = Array2::zeros((256, width));
        for (term, out) in as_flat_slice_mut(&mut products).chunks_exact_mut(width).enumerate() {
            let range = term * width..(term + 1) * width;
            match &self.signed_sums[..] {
                [] => add_scaled(
                    out,
                    &as_flat_slice(&self.unsigned_sums)[range],
                    bits.clone().map(|bit| spectra[bit][term]).sum(),
                ),
                signed_sums => bits.clone().for_each(|bit| {
                    add_scaled(out, &as_flat_slice(&signed_sums[bit])[range.clone()], spectra[bit][term])
                }),
            }
        }
        transform_walsh(as_flat_slice_mut(&mut products));
        products
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::algebra::standardise_columns;
    use crate::random::{Stream, create_rng};
    use crate::{Intermediate, Target};
    use rand::RngExt;

    #[test]
    fn correlations_match_the_reference() {
        for (seed, value) in (0..6).zip([Intermediate::Sbox, Intermediate::LastRound].into_iter().cycle()) {
            let mut rng = create_rng(seed, Stream::Device, 0);
            let (row_count, target) =
                (rng.random_range(5..300), Target { value, byte: rng.random_range(0..16), ..Target::default() });
            let hypotheses = Hypotheses { target, texts: (0..row_count).map(|_| rng.random()).collect() };
            let features = standardise_columns(Array2::from_shape_simple_fn((row_count, 3), || rng.random()));
            let weight = |(row, candidate)| hypotheses.intermediate_fn(row)(candidate as u8).count_ones() as f32;
            let expected =
                matmul(standardise_columns(Array2::from_shape_fn((row_count, 256), weight)).t(), features.view())
                    / row_count as f32;
            let actual =
                CandidateCorrelator::from_hypotheses(&hypotheses).sum_by_input(&features).weight_correlations();
            assert!((actual - expected).iter().all(|error| error.abs() < 1e-4));
        }
    }
}
