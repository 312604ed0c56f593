//! The packed weight layout of the SIMD engine.

use super::products::{Column, UNIT_COUNT};
use crate::Network;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use wide::f32x4;

/// One value per unit, padded with two zero lanes.
pub type UnitVector = [f32x4; UNIT_COUNT.div_ceil(4)];
/// A ten-unit dense layer: a row for each input, then the bias.
pub type DenseWeights = [UnitVector; UNIT_COUNT + 1];

/// The weights whose size is independent of the sample and class counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FixedWeights {
    pub kernel: f32x4,
    pub bias: f32x4,
    pub gamma: f32x4,
    pub beta: f32x4,
    pub moving_mean: f32x4,
    pub moving_variance: f32x4,
    pub dense1_bias: UnitVector,
    /// In Model_v1, the second layer is unused and stays zero.
    pub hidden_layers: [DenseWeights; 2],
}

const FIXED_VECTOR_COUNT: usize = size_of::<FixedWeights>() / size_of::<f32x4>();

/// Mutable views into a packed vector of weights or gradients.
pub struct WeightViews<'a> {
    pub fixed: &'a mut FixedWeights,
    /// The first dense kernel: one column per pooled position, with one lane per channel.
    pub dense1: &'a mut [Column],
    /// The output kernel: one column per four classes.
    pub output: &'a mut [Column],
    pub output_bias: &'a mut [f32x4],
}

/// The mapping between the flat weight vector and the packed one.
pub struct Layout {
    /// Pooled positions, padded to an even count.
    pub position_count: usize,
    /// Vectors of four classes, padded to an even count.
    pub class_vector_count: usize,
    pub class_count: usize,
    /// Ten-unit layers after the first.
    pub hidden_layer_count: usize,
    /// The packed lane index of each weight in the flat vector.
    lane_indices: Vec<u32>,
}

impl Layout {
    /// Computes the layout of `network`, which must be v1 or v2.
    pub fn new(network: &Network) -> Self {
        let Network { model, sample_count, class_count } = *network;
        assert!(model.is_fused(), "the SIMD engine supports only v1 and v2");
        let position_count = (sample_count / 2).next_multiple_of(2);
        let class_vector_count = class_count.div_ceil(4).next_multiple_of(2);
        let hidden_layer_count = model.hidden_sizes().len() - 1;

        let (dense1_bias_offset, row_stride) = (6 * 4, size_of::<UnitVector>() / size_of::<f32>());
        let dense1_offset = FIXED_VECTOR_COUNT * 4;
        let output_offset = dense1_offset + position_count * UNIT_COUNT * 4;
        let output_bias_offset = output_offset + class_vector_count * UNIT_COUNT * 4;
        let get_column_offset =
            |long_index: usize, unit: usize| (long_index / 4 * UNIT_COUNT + unit) * 4 + long_index % 4;

        let mut lane_indices: Vec<usize> = (0..dense1_bias_offset).collect();
        lane_indices.extend(
            (0..sample_count / 2 * 4 * UNIT_COUNT)
                .map(|index| dense1_offset + get_column_offset(index / UNIT_COUNT, index % UNIT_COUNT)),
        );
        for row in 0..1 + hidden_layer_count * (UNIT_COUNT + 1) {
            lane_indices.extend((0..UNIT_COUNT).map(|unit| dense1_bias_offset + row * row_stride + unit));
        }
        lane_indices.extend(
            (0..UNIT_COUNT * class_count)
                .map(|index| output_offset + get_column_offset(index % class_count, index / class_count)),
        );
        lane_indices.extend(output_bias_offset..output_bias_offset + class_count);
        Self {
            position_count,
            class_vector_count,
            class_count,
            hidden_layer_count,
            lane_indices: lane_indices.into_iter().map(|lane| lane as u32).collect(),
        }
    }

    /// Allocates a packed vector of zeros.
    pub fn create_zeros(&self) -> Vec<f32x4> {
        vec![
            f32x4::ZERO;
            FIXED_VECTOR_COUNT + (self.position_count + self.class_vector_count) * UNIT_COUNT + self.class_vector_count
        ]
    }

    /// Converts a flat vector to the packed layout, with zero padding.
    pub fn pack(&self, flat: &[f32]) -> Vec<f32x4> {
        let mut packed = self.create_zeros();
        let values: &mut [f32] = cast_slice_mut(&mut packed);
        self.lane_indices.iter().zip(flat).for_each(|(&lane, &value)| values[lane as usize] = value);
        packed
    }

    /// Like [`Self::pack`], but sets the padding classes' biases to negative infinity.
    pub fn pack_weights(&self, flat: &[f32]) -> Vec<f32x4> {
        let mut packed = self.pack(flat);
        cast_slice_mut(self.split_views(&mut packed).output_bias)[self.class_count..].fill(f32::NEG_INFINITY);
        packed
    }

    /// The inverse of [`Self::pack`].
    pub fn unpack(&self, packed: &[f32x4]) -> Vec<f32> {
        let values: &[f32] = cast_slice(packed);
        self.lane_indices.iter().map(|&lane| values[lane as usize]).collect()
    }

    /// Splits `packed` into per-layer views.
    pub fn split_views<'a>(&self, packed: &'a mut [f32x4]) -> WeightViews<'a> {
        let (fixed, remainder) = packed.split_at_mut(FIXED_VECTOR_COUNT);
        let (columns, output_bias) =
            remainder.split_at_mut((self.position_count + self.class_vector_count) * UNIT_COUNT);
        let (dense1, output) = columns.as_chunks_mut().0.split_at_mut(self.position_count);
        WeightViews { fixed: &mut cast_slice_mut(fixed)[0], dense1, output, output_bias }
    }
}
