//! Principal components of traces.

use crate::Traces;
use crate::algebra::{centre_columns, compute_whitening_matrix, find_leading_subspace, matmul};
use ndarray::{Array1, Array2, Axis};

/// The number of samples used to estimate the leading subspace, subject to `MIN_SUBSPACE_ROWS`.
const SUBSPACE_SAMPLES: usize = 1 << 21;
const MIN_SUBSPACE_ROWS: usize = 500;

/// The leading principal components of a set of traces, scaled to variance 1.
pub struct Components {
    pub centre: Vec<f32>,
    /// Samples x components.
    pub projection: Array2<f32>,
    /// Traces x components.
    pub values: Array2<f32>,
}

impl Components {
    /// Computes at most `count` components from the given `rows` of `traces`.
    pub fn from_traces(traces: &Traces, rows: &[usize], count: usize) -> Self {
        let (samples, origin) = (traces.all_samples(), traces.estimate_mean());
        let stride = rows.len().div_ceil((SUBSPACE_SAMPLES / traces.width).max(MIN_SUBSPACE_ROWS));
        let mut sampled = traces.read_centred(rows.iter().copied().step_by(stride), &samples, &origin);
        centre_columns(&mut sampled);
        let subspace = find_leading_subspace(&sampled, count);
        drop(sampled);

        let (mut reduced, mut sums) = (Array2::zeros((rows.len(), subspace.ncols())), Array1::zeros(traces.width));
        for (rows, mut out) in rows.chunks(128).zip(reduced.axis_chunks_iter_mut(Axis(0), 128)) {
            let block = traces.read_centred(rows.iter().copied(), &samples, &origin);
            sums += &block.sum_axis(Axis(0));
            out.assign(&matmul(block.view(), subspace.view()));
        }
        centre_columns(&mut reduced);
        let whitening = compute_whitening_matrix(&reduced, count);
        Self {
            centre: (sums / rows.len() as f32 + Array1::from(origin)).to_vec(),
            projection: matmul(subspace.view(), whitening.view()),
            values: matmul(reduced.view(), whitening.view()),
        }
    }
}
