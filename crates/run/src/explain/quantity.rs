//! The quantities that a leakage scan tests.

use ndarray::Array2;
use sca::templates::centred_hamming_weight;
use sca::{Intermediate, Metadata, Target};
use serde::{Deserialize, Serialize};

/// A byte whose Hamming weight is correlated with the traces.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Quantity {
    /// An intermediate value, a byte index, and optionally the column of a stored mask to XOR it with.
    Value(Intermediate, usize, Option<usize>),
    Mask(usize),
    Text(Intermediate, usize),
}

impl Quantity {
    /// Returns the centred Hamming weights as a matrix of `row_count` x `quantities.len()`.
    pub fn compute_weights(quantities: &[Self], metadata: &Metadata, row_count: usize) -> Array2<f32> {
        let mut weights = Array2::zeros((row_count, quantities.len()));
        for (mut weights, quantity) in weights.columns_mut().into_iter().zip(quantities) {
            weights
                .iter_mut()
                .zip(quantity.compute_bytes(metadata))
                .for_each(|(weight, byte)| *weight = centred_hamming_weight(byte));
        }
        weights
    }

    fn compute_bytes(self, metadata: &Metadata) -> Vec<u8> {
        let get_mask = |column: Option<usize>, row| {
            metadata.masks.as_ref().zip(column).map_or(0, |(masks, mask_index)| masks[[row, mask_index]])
        };
        let create_target = |value, byte| Target { value, byte, ..Target::default() };
        match self {
            Self::Value(value, byte, column) => {
                let ground_truth = create_target(value, byte).build_labelled(metadata);
                ground_truth
                    .iter()
                    .flat_map(|ground_truth| ground_truth.values().enumerate())
                    .map(|(row, value)| value ^ get_mask(column, row))
                    .collect()
            }
            Self::Mask(column) => metadata.masks.iter().flat_map(|masks| masks.column(column).to_vec()).collect(),
            Self::Text(value, byte) => {
                create_target(value, byte).texts(metadata).into_iter().flatten().map(|text| text[byte]).collect()
            }
        }
    }
}
