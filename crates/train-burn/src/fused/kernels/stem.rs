//! The first dispatch of a step: the previous step's weight update, then this step's stem (convolution, SELU and
//! pooling).
//!
//! Each workgroup owns a range of the window and the first dense layer's weights for that range, so it can update and
//! then use them without synchronizing with other workgroups. It also needs the updated convolution weights, so each
//! workgroup recomputes those. Additional workgroups update the head's weights.

use super::update::{Weight, compute_gradient, update_head};
use super::{
    Vec4, compute_pivot, compute_selu_derivative, get_batch_size, get_input_offset, load_vec4, selu, store_vec4,
};
use crate::fused::layout::*;
use cubecl::prelude::*;
use train::optimizer::UpdateRule;

/// Traces that a workgroup processes in parallel, with one thread per component.
const CONCURRENT_TRACES: usize = WORKGROUP_SIZE / COMPONENT_COUNT;

/// Applies the pending update, then writes the next batch's partial sums and pooled activations.
#[cube]
pub fn update_and_stem(
    plan: &[u32],
    inputs: &[Vec4],
    state: &mut [f32],
    records: &mut [f32],
    sums: &mut [Vec4],
    #[comptime] layout: Layout,
    #[comptime] rule: UpdateRule,
) {
    let (workgroup_id, thread_id) = (CUBE_POS_X as usize, UNIT_POS_X as usize);
    // A tile's weights, as `[position][unit][channel]`; then the stem's.
    let mut weights = Shared::<[f32]>::new_slice(WORKGROUP_SIZE);
    let mut component_sums = Shared::<[Vec4]>::new_slice(2 * WORKGROUP_SIZE);
    let next_step = sums[NEXT_STEP_OFFSET];

    if workgroup_id >= layout.workgroup_count {
        let index = (workgroup_id - layout.workgroup_count) * WORKGROUP_SIZE + thread_id;
        if index < layout.weight_count - layout.head_offset {
            update_head(state, &*records, index, next_step, layout, rule);
        }
        if index == 0 {
            sums[CURRENT_STEP_OFFSET] = next_step;
        }
    } else {
        let step = usize::cast_from(next_step.extract(0usize));
        let trace_count = get_batch_size(plan, step, layout);
        let mut batch_sum = Vec4::new(0.0f32);
        for local_tile in 0..layout.tiles_per_workgroup {
            let tile = workgroup_id * layout.tiles_per_workgroup + local_tile;
            update_tile(state, &*records, &mut weights, tile, next_step, layout, rule);
            sync_storage();

            let mut trace_index =
                select(thread_id < CONCURRENT_TRACES * COMPONENT_COUNT, thread_id / COMPONENT_COUNT, trace_count);
            while trace_index < trace_count {
                accumulate_tile(
                    inputs,
                    records,
                    sums,
                    &weights,
                    &mut component_sums,
                    step,
                    trace_index,
                    local_tile,
                    layout,
                );
                trace_index += CONCURRENT_TRACES;
            }
            // Each of the `UNIT_COUNT` threads from `COMPONENT_SUM_COUNT` onwards sums one unit's weights.
            let unit = (thread_id + WORKGROUP_SIZE - COMPONENT_SUM_COUNT) % WORKGROUP_SIZE;
            if unit < UNIT_COUNT {
                for position in 0..TILE_POSITIONS {
                    batch_sum += load_vec4(&weights, (position * UNIT_COUNT + unit) * CHANNEL_COUNT);
                }
            }
            sync_cube();
        }
        if thread_id < COMPONENT_SUM_COUNT {
            for lane in 0..comptime!(layout.batch_size.min(CONCURRENT_TRACES)) {
                batch_sum += component_sums[lane * COMPONENT_SUM_COUNT + thread_id];
            }
        }
        if thread_id < BATCH_SUM_COUNT {
            sums[GROUP_SUMS_OFFSET + workgroup_id * BATCH_SUM_COUNT + thread_id] = batch_sum;
        }
    }
}

/// Each thread updates one tile weight or stem weight, and stores the new value in `weights`.
#[cube]
fn update_tile(
    state: &mut [f32],
    records: &[f32],
    weights: &mut [f32],
    tile: usize,
    next_step: Vec4,
    #[comptime] layout: Layout,
    #[comptime] rule: UpdateRule,
) {
    let thread_id = UNIT_POS_X as usize;
    let (is_stem_weight, stem_index) = (thread_id >= TILE_WEIGHTS, thread_id % TILE_WEIGHTS);
    let (feature, unit) = (thread_id / UNIT_COUNT, thread_id % UNIT_COUNT);
    let channel = feature % CHANNEL_COUNT;
    let index = tile * TILE_WEIGHTS + thread_id;
    // Padding positions and an unpaired last sample have weight 0.
    let mut value = 0.0f32;
    if is_stem_weight || index < layout.dense1_weight_count {
        let input_offset =
            select(is_stem_weight, BIAS_INPUT_OFFSET, layout.pooled_offset + tile * TILE_FEATURES + feature);
        let delta_offset = select(is_stem_weight, STEM_GRADS_OFFSET + stem_index, DELTAS_OFFSET + unit);
        let scale = select(is_stem_weight, 1.0f32, records[NORM_SCALE_OFFSET + channel]);
        let shift = select(is_stem_weight, 0.0f32, records[NORM_SHIFT_OFFSET + channel]);
        let previous = Weight::read(
            &*state,
            select(is_stem_weight, layout.weight_count + stem_index, DENSE1_KERNEL_OFFSET + index),
            layout,
        );
        let updated_weight = previous.apply_update(
            compute_gradient(records, input_offset, delta_offset, scale, shift, next_step, layout),
            next_step,
            rule,
        );
        if !is_stem_weight || tile == 0 {
            updated_weight.write(state, select(is_stem_weight, stem_index, DENSE1_KERNEL_OFFSET + index), layout);
        }
        value = updated_weight.value;
    }
    weights
        [select(is_stem_weight, thread_id, (feature / CHANNEL_COUNT * UNIT_COUNT + unit) * CHANNEL_COUNT + channel)] =
        value;
}

/// Accumulates one component of one trace over a tile, into the per-trace sums and this thread's `component_sums`.
#[cube]
#[expect(clippy::too_many_arguments, reason = "a kernel's buffers cannot be fields")]
fn accumulate_tile(
    inputs: &[Vec4],
    records: &mut [f32],
    sums: &mut [Vec4],
    weights: &[f32],
    component_sums: &mut [Vec4],
    step: usize,
    trace_index: usize,
    local_tile: usize,
    #[comptime] layout: Layout,
) {
    let (workgroup_id, thread_id) = (CUBE_POS_X as usize, UNIT_POS_X as usize);
    let (tile, component) = (workgroup_id * layout.tiles_per_workgroup + local_tile, thread_id % COMPONENT_COUNT);
    let (kernel, bias) =
        (load_vec4(weights, TILE_WEIGHTS + CONV_KERNEL_OFFSET), load_vec4(weights, TILE_WEIGHTS + CONV_BIAS_OFFSET));
    let pivot = compute_pivot(kernel, bias);
    let output_offset =
        layout.trace_sums_offset + (trace_index * layout.workgroup_count + workgroup_id) * TRACE_SUM_COUNT + component;

    let mut unit_sums = Array::<Vec4>::new(UNIT_COUNT);
    #[unroll]
    for unit in 0..UNIT_COUNT {
        unit_sums[unit] = Vec4::new(0.0f32);
    }
    if local_tile > 0 {
        #[unroll]
        for unit in 0..UNIT_COUNT {
            unit_sums[unit] = sums[output_offset + unit * COMPONENT_COUNT];
        }
    }
    // WebGPU zero-initializes workgroup memory.
    let mut total = component_sums[2 * thread_id];
    let mut product = component_sums[2 * thread_id + 1];
    for vector_index in 0..TILE_VECTORS {
        let vector = inputs[get_input_offset(step, trace_index, layout) + tile * TILE_VECTORS + vector_index];
        #[unroll]
        for pair in 0..2usize {
            let position = 2 * vector_index + pair;
            let mut pooled = Vec4::new(0.0f32);
            #[unroll]
            for pair_offset in 0..2usize {
                let input = vector.extract(2 * pair + pair_offset);
                let output = selu(kernel * Vec4::new(input) + bias);
                let activation = output - pivot;
                let derivative = compute_selu_derivative(output)
                    * Vec4::new(select(component == KERNEL_DERIVATIVE_INDEX, input, 1.0f32));
                let in_window = f32::cast_from(tile * TILE_SAMPLES + 2 * position + pair_offset < layout.sample_count);
                let value = select(component == ACTIVATION_INDEX, activation, derivative) * Vec4::new(in_window);
                pooled += value;
                product += value * activation;
            }
            total += pooled;
            #[unroll]
            for unit in 0..UNIT_COUNT {
                unit_sums[unit] += pooled * load_vec4(weights, (position * UNIT_COUNT + unit) * CHANNEL_COUNT);
            }
            if component == ACTIVATION_INDEX {
                store_vec4(
                    records,
                    trace_index * layout.record_length
                        + layout.pooled_offset
                        + (tile * TILE_POSITIONS + position) * CHANNEL_COUNT,
                    pooled,
                );
            }
        }
    }
    component_sums[2 * thread_id] = total;
    component_sums[2 * thread_id + 1] = product;
    #[unroll]
    for unit in 0..UNIT_COUNT {
        sums[output_offset + unit * COMPONENT_COUNT] = unit_sums[unit];
    }
}
