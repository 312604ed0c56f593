//! The common representation of fitted closed-form attacks.

use super::prediction::ValueScores;
use crate::algebra::{as_flat_slice, matmul};
use crate::{Points, Traces};
use ndarray::{Array1, Array2};
use wide::f32x4;

/// Projects selected samples onto a few features. Each value's score is linear in the features or in their squares.
#[derive(Debug, Clone, PartialEq)]
pub struct Discriminant {
    /// The selected samples.
    pub points: Points,
    /// The mean of each selected sample.
    pub centre: Vec<f32>,
    /// Points x features.
    pub projection: Array2<f32>,
    /// Whether the scores are linear in the squared features.
    pub is_squared: bool,
    /// Values x features.
    pub slopes: Array2<f32>,
    /// The constant term of each value's score.
    pub offsets: Array1<f32>,
}

impl Discriminant {
    /// Returns the features of `rows` (features x traces).
    pub(super) fn compute_features(&self, traces: &Traces, rows: impl ExactSizeIterator<Item = usize>) -> Array2<f32> {
        let mut features = matmul(self.projection.t(), traces.read_centred(rows, &self.points, &self.centre).t());
        if self.is_squared {
            features.mapv_inplace(|feature| feature * feature);
        }
        features
    }

    /// Writes to `scores` the log-likelihoods, up to a constant per trace, of the four traces from `4 * chunk_index`
    /// on.
    pub(super) fn compute_scores(&self, features: &Array2<f32>, chunk_index: usize, scores: &mut ValueScores) {
        let (slopes, feature_count) = (as_flat_slice(&self.slopes), self.slopes.ncols());
        let feature =
            |index: usize| f32x4::from(as_flat_slice(features)[index * features.ncols()..].as_chunks().0[chunk_index]);
        scores.iter_mut().zip(&self.offsets).for_each(|(score, &offset)| *score = f32x4::splat(offset));
        // Process four features per pass, then the remaining ones individually.
        for first in (0..feature_count - feature_count % 4).step_by(4) {
            let features: [f32x4; 4] = std::array::from_fn(|index| feature(first + index));
            for (score, slopes) in scores.iter_mut().zip(slopes.chunks_exact(feature_count)) {
                let slopes = &slopes[first..first + 4];
                *score += (features[0] * slopes[0] + features[1] * slopes[1])
                    + (features[2] * slopes[2] + features[3] * slopes[3]);
            }
        }
        for index in feature_count - feature_count % 4..feature_count {
            let feature = feature(index);
            scores
                .iter_mut()
                .zip(slopes.chunks_exact(feature_count))
                .for_each(|(score, slopes)| *score += feature * slopes[index]);
        }
    }
}
