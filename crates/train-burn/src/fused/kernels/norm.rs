//! Batch norm, applied to the first dense layer's per-channel sums. It is affine per channel, so it can be deferred
//! until the batch statistics are known.

use super::{Vec4, compute_pivot, load_vec4, store_vec4};
use crate::fused::layout::*;
use cubecl::prelude::*;
use train::network::{NORM_EPSILON, NORM_MOMENTUM};

/// Reduces the workgroups' partial sums into `totals`: `BATCH_SUM_COUNT` per-batch sums, then `TRACE_SUM_COUNT` sums
/// for this trace.
#[cube]
pub fn reduce_partial_sums(sums: &[Vec4], totals: &mut [Vec4], #[comptime] layout: Layout) {
    let (trace_index, thread_id) = (CUBE_POS_X as usize, UNIT_POS_X as usize);
    let mut partial_sums = Shared::<[Vec4]>::new_slice(2 * WORKGROUP_SIZE);
    let batch_partial = compute_partial_sum(sums, GROUP_SUMS_OFFSET, BATCH_SUM_COUNT, layout);
    let trace_partial = compute_partial_sum(
        sums,
        layout.trace_sums_offset + trace_index * layout.workgroup_count * TRACE_SUM_COUNT,
        TRACE_SUM_COUNT,
        layout,
    );
    partial_sums[thread_id] = batch_partial;
    partial_sums[WORKGROUP_SIZE + thread_id] = trace_partial;
    sync_cube();
    if thread_id < BATCH_SUM_COUNT {
        totals[thread_id] = reduce_column(&partial_sums, thread_id, BATCH_SUM_COUNT);
    }
    // Use threads of another subgroup, if there is one, so that the two reductions run in parallel.
    let index = (thread_id + WORKGROUP_SIZE / 2) % WORKGROUP_SIZE;
    if index < TRACE_SUM_COUNT {
        totals[BATCH_SUM_COUNT + index] = reduce_column(&partial_sums, WORKGROUP_SIZE + index, TRACE_SUM_COUNT);
    }
    sync_cube();
}

/// Returns this thread's partial sum of column `thread_id % column_count`, in a table with one row per workgroup.
#[cube]
fn compute_partial_sum(
    sums: &[Vec4],
    start: usize,
    #[comptime] column_count: usize,
    #[comptime] layout: Layout,
) -> Vec4 {
    let mut partial_sum = Vec4::new(0.0f32);
    #[unroll]
    for iteration in 0..comptime!(layout.workgroup_count.div_ceil(WORKGROUP_SIZE / column_count)) {
        let offset = iteration * (WORKGROUP_SIZE / column_count * column_count) + UNIT_POS_X as usize;
        let term = sums[start + min(offset, layout.workgroup_count * column_count - 1)];
        partial_sum += select(offset < layout.workgroup_count * column_count, term, Vec4::new(0.0f32));
    }
    partial_sum
}

#[cube]
fn reduce_column(partial_sums: &[Vec4], start: usize, #[comptime] column_count: usize) -> Vec4 {
    let mut sum = Vec4::new(0.0f32);
    for lane in 0..WORKGROUP_SIZE / column_count {
        sum += partial_sums[start + lane * column_count];
    }
    sum
}

/// A pooled, normalized activation is `scale * (sum of a pair) + shift`.
#[derive(CubeType)]
pub struct BatchNorm {
    /// `1 / (trace_count * sample_count)`.
    inverse_count: Vec4,
    /// Mean of the activations minus the pivot.
    mean: Vec4,
    variance: Vec4,
    inverse_std: Vec4,
    scale: Vec4,
    shift: Vec4,
}

#[cube]
impl BatchNorm {
    /// Computes the batch statistics from `totals`.
    pub fn new(state: &[f32], totals: &[Vec4], trace_count: f32, #[comptime] layout: Layout) -> BatchNorm {
        let inverse_count = Vec4::new(1.0f32 / (trace_count * comptime!(layout.sample_count as f32)));
        let mean = totals[2 * ACTIVATION_INDEX] * inverse_count;
        let variance = max(totals[2 * ACTIVATION_INDEX + 1] * inverse_count - mean * mean, Vec4::new(0.0f32));
        let inverse_std = (variance + Vec4::new(NORM_EPSILON)).inverse_sqrt();
        let gain = load_vec4(state, GAMMA_OFFSET) * inverse_std;
        let (scale, shift) = (gain * Vec4::new(0.5f32), load_vec4(state, BETA_OFFSET) - gain * mean);
        BatchNorm { inverse_count, mean, variance, inverse_std, scale, shift }
    }

    /// Returns the first dense layer's pre-activation for `unit`, without the bias.
    pub fn compute_preactivation(&self, totals: &[Vec4], unit: usize) -> f32 {
        self.scale.dot(totals[BATCH_SUM_COUNT + unit * COMPONENT_COUNT + ACTIVATION_INDEX])
            + self.shift.dot(totals[COMPONENT_SUM_COUNT + unit])
    }

    /// Writes this trace's contribution to the stem's gradients, which are linear in `deltas`, and the scale and shift.
    pub fn write_record(&self, totals: &[Vec4], deltas: &[f32], records: &mut [f32], record_offset: usize) {
        let beta_grad = dot_with_deltas(totals, COMPONENT_SUM_COUNT, 1usize, deltas);
        let scale_grad = dot_with_deltas(totals, BATCH_SUM_COUNT + ACTIVATION_INDEX, COMPONENT_COUNT, deltas);
        let gamma_grad = (scale_grad * Vec4::new(0.5f32) - self.mean * beta_grad) * self.inverse_std;
        #[unroll]
        for component in BIAS_DERIVATIVE_INDEX..COMPONENT_COUNT {
            let direct_term = dot_with_deltas(totals, BATCH_SUM_COUNT + component, COMPONENT_COUNT, deltas);
            let mean_term = beta_grad * totals[2 * component];
            let centered_product = totals[2 * component + 1] - self.mean * totals[2 * component];
            let statistics_term = (mean_term + gamma_grad * self.inverse_std * centered_product) * self.inverse_count;
            let weight_offset =
                comptime!(if component == BIAS_DERIVATIVE_INDEX { CONV_BIAS_OFFSET } else { CONV_KERNEL_OFFSET });
            store_vec4(
                records,
                record_offset + STEM_GRADS_OFFSET + weight_offset,
                self.scale * (direct_term - statistics_term * Vec4::new(2.0f32)),
            );
        }
        store_vec4(records, record_offset + STEM_GRADS_OFFSET + GAMMA_OFFSET, gamma_grad);
        store_vec4(records, record_offset + STEM_GRADS_OFFSET + BETA_OFFSET, beta_grad);
        store_vec4(records, record_offset + NORM_SCALE_OFFSET, self.scale);
        store_vec4(records, record_offset + NORM_SHIFT_OFFSET, self.shift);
    }

    /// Updates the moving mean and variance in `state`.
    pub fn update_running_statistics(&self, state: &mut [f32]) {
        let mean =
            self.mean + compute_pivot(load_vec4(&*state, CONV_KERNEL_OFFSET), load_vec4(&*state, CONV_BIAS_OFFSET));
        let (momentum, batch_weight) = (Vec4::new(NORM_MOMENTUM), Vec4::new(comptime!(1.0 - NORM_MOMENTUM)));
        let running_mean = load_vec4(&*state, MOVING_MEAN_OFFSET) * momentum + mean * batch_weight;
        let running_variance = load_vec4(&*state, MOVING_VARIANCE_OFFSET) * momentum + self.variance * batch_weight;
        store_vec4(state, MOVING_MEAN_OFFSET, running_mean);
        store_vec4(state, MOVING_VARIANCE_OFFSET, running_variance);
    }
}

/// Returns the sum over the units of `totals[start + unit * stride] * deltas[unit]`.
#[cube]
fn dot_with_deltas(totals: &[Vec4], start: usize, stride: usize, deltas: &[f32]) -> Vec4 {
    let mut sum = Vec4::new(0.0f32);
    for unit in 0..UNIT_COUNT {
        sum += totals[start + unit * stride] * Vec4::new(deltas[unit]);
    }
    sum
}
