//! The second dispatch of a step. Each workgroup runs the head's forward and backward passes for one trace, and writes
//! a record from which all weight gradients are computed.

use super::norm::{BatchNorm, reduce_partial_sums};
use super::update::Weight;
use super::{Vec4, compute_selu_derivative, get_batch_size, get_plan_offset, selu};
use crate::fused::layout::*;
use cubecl::prelude::*;

/// Threads among which a reduction over the classes is split.
const LANE_COUNT: usize = 16;
/// The logit of a padding class, whose probability is 0.
const MASKED_LOGIT: f32 = -1e30;

/// Computes one trace's loss and deltas. Workgroup 0 also updates the running statistics and the step counter.
#[cube]
pub fn head(plan: &[u32], state: &mut [f32], records: &mut [f32], sums: &mut [Vec4], #[comptime] layout: Layout) {
    let (trace_index, thread_id) = (CUBE_POS_X as usize, UNIT_POS_X as usize);
    let step = usize::cast_from(sums[CURRENT_STEP_OFFSET].extract(0usize));
    let trace_count = f32::cast_from(get_batch_size(plan, step, layout));
    let label = (plan[get_plan_offset(step, layout) + 1 + trace_index] & LABEL_MASK) as usize;
    let record_offset = trace_index * layout.record_length;

    // The first dense layer's bias, then the other hidden layers' weights.
    let hidden_weight_count = comptime!(UNIT_COUNT + (layout.hidden_layer_count - 1) * INPUT_COUNT * UNIT_COUNT);
    let mut hidden_weights = Shared::<[f32]>::new_slice(WORKGROUP_SIZE);
    hidden_weights[thread_id] = state[layout.head_offset + min(thread_id, hidden_weight_count)];
    let output_layer = OutputLayer::read(&*state, layout.head_offset + hidden_weight_count, label, layout);

    let mut totals = Shared::<[Vec4]>::new_slice(BATCH_SUM_COUNT + TRACE_SUM_COUNT);
    reduce_partial_sums(&*sums, &mut totals, layout);
    let norm = BatchNorm::new(&*state, &totals, trace_count, layout);

    // Both arrays have the same layout as in a record.
    let mut inputs = Shared::<[f32]>::new_slice(STEM_GRADS_OFFSET);
    let mut deltas = Shared::<[f32]>::new_slice(MAX_HIDDEN_LAYERS * UNIT_COUNT);
    if thread_id < UNIT_COUNT {
        inputs[INPUT_COUNT + thread_id] =
            apply_scalar_selu(norm.compute_preactivation(&totals, thread_id) + hidden_weights[thread_id]);
    } else if thread_id <= UNIT_COUNT + layout.hidden_layer_count {
        inputs[(thread_id - UNIT_COUNT) * INPUT_COUNT + BIAS_INPUT_OFFSET] = 1.0f32;
    }
    sync_cube();
    #[unroll]
    for layer in 1..layout.hidden_layer_count {
        if thread_id < UNIT_COUNT {
            let mut sum = 0.0f32;
            for input in 0..INPUT_COUNT {
                sum += inputs[layer * INPUT_COUNT + input] * hidden_weights[get_weight_index(layer, input, thread_id)];
            }
            inputs[(layer + 1) * INPUT_COUNT + thread_id] = apply_scalar_selu(sum);
        }
        sync_cube();
    }

    let softmax = output_layer.compute_softmax(&inputs, label, layout);
    if thread_id < layout.class_count {
        records[record_offset + DELTAS_OFFSET + layout.hidden_layer_count * UNIT_COUNT + thread_id] =
            softmax.logit_grad / trace_count;
    }
    if thread_id == label {
        state[3 * layout.state_stride + step * layout.batch_size + trace_index] = softmax.loss;
    }
    if thread_id < UNIT_COUNT {
        let derivative = compute_scalar_derivative(inputs[layout.hidden_layer_count * INPUT_COUNT + thread_id]);
        deltas[(layout.hidden_layer_count - 1) * UNIT_COUNT + thread_id] =
            softmax.input_grad / trace_count * derivative;
    }
    sync_cube();
    #[unroll]
    for reverse_index in 1..layout.hidden_layer_count {
        let layer = layout.hidden_layer_count - reverse_index;
        if thread_id < UNIT_COUNT {
            let mut input_grad = 0.0f32;
            for unit in 0..UNIT_COUNT {
                input_grad +=
                    deltas[layer * UNIT_COUNT + unit] * hidden_weights[get_weight_index(layer, thread_id, unit)];
            }
            deltas[(layer - 1) * UNIT_COUNT + thread_id] =
                input_grad * compute_scalar_derivative(inputs[layer * INPUT_COUNT + thread_id]);
        }
        sync_cube();
    }

    if thread_id < STEM_GRADS_OFFSET {
        records[record_offset + thread_id] = inputs[thread_id];
    }
    if thread_id < layout.hidden_layer_count * UNIT_COUNT {
        records[record_offset + DELTAS_OFFSET + thread_id] = deltas[thread_id];
    }
    if thread_id == WORKGROUP_SIZE - 1 {
        norm.write_record(&totals, &deltas, records, record_offset);
    }
    if trace_index == 0 && thread_id < STEM_WEIGHT_COUNT {
        Weight::read(&*state, thread_id, layout).write(state, layout.weight_count + thread_id, layout);
    }
    if trace_index == 0 && thread_id == WORKGROUP_SIZE / 2 {
        norm.update_running_statistics(state);
        let mut next_step = Vec4::new(f32::cast_from(step + 1));
        next_step.insert(1usize, trace_count);
        next_step.insert(2usize, f32::reinterpret(plan[get_plan_offset(step, layout)]));
        sums[NEXT_STEP_OFFSET] = next_step;
    }
}

#[cube]
fn get_weight_index(layer: usize, input: usize, unit: usize) -> usize {
    UNIT_COUNT + ((layer - 1) * INPUT_COUNT + input) * UNIT_COUNT + unit
}

#[cube]
fn apply_scalar_selu(sum: f32) -> f32 {
    selu(Vec4::new(sum)).extract(0usize)
}

#[cube]
fn compute_scalar_derivative(output: f32) -> f32 {
    compute_selu_derivative(Vec4::new(output)).extract(0usize)
}

/// One thread's output-layer weights, prefetched so that the load latency overlaps other work.
#[derive(CubeType)]
struct OutputLayer {
    /// Weights from each input to class `thread_id`.
    column: Array<f32>,
    /// Weights from input `thread_id / LANE_COUNT` to every `LANE_COUNT`th class; all 1 for the bias input.
    row: Array<f32>,
    /// Weight from input `thread_id` to the true class.
    label_weight: f32,
}

/// The cross-entropy loss and its gradients for class `thread_id` (`loss`, `logit_grad`) or input `thread_id`
/// (`input_grad`).
#[derive(CubeType)]
struct SoftmaxResult {
    loss: f32,
    logit_grad: f32,
    input_grad: f32,
}

#[cube]
impl OutputLayer {
    fn read(state: &[f32], start: usize, label: usize, #[comptime] layout: Layout) -> OutputLayer {
        let thread_id = UNIT_POS_X as usize;
        let mut column = Array::<f32>::new(INPUT_COUNT);
        #[unroll]
        for input in 0..INPUT_COUNT {
            column[input] = state[start + input * layout.class_count + min(thread_id, layout.class_count - 1)];
        }
        let classes_per_lane = comptime!(layout.class_count.div_ceil(LANE_COUNT));
        let mut row = Array::<f32>::new(classes_per_lane);
        let input = min(thread_id / LANE_COUNT, UNIT_COUNT);
        #[unroll]
        for iteration in 0..classes_per_lane {
            let class = min(iteration * LANE_COUNT + thread_id % LANE_COUNT, layout.class_count - 1);
            row[iteration] = select(input == UNIT_COUNT, 1.0f32, state[start + input * layout.class_count + class]);
        }
        OutputLayer {
            column,
            row,
            label_weight: state[start + min(thread_id, UNIT_COUNT) * layout.class_count + label],
        }
    }

    fn compute_softmax(&self, inputs: &[f32], label: usize, #[comptime] layout: Layout) -> SoftmaxResult {
        let thread_id = UNIT_POS_X as usize;
        let classes_per_lane = comptime!(layout.class_count.div_ceil(LANE_COUNT));
        let mut scores = Shared::<[f32]>::new_slice(WORKGROUP_SIZE);
        let mut partial_sums = Shared::<[f32]>::new_slice(WORKGROUP_SIZE);
        let mut lane_maxima = Shared::<[f32]>::new_slice(LANE_COUNT);

        let mut logit = 0.0f32;
        #[unroll]
        for input in 0..INPUT_COUNT {
            logit += inputs[layout.hidden_layer_count * INPUT_COUNT + input] * self.column[input];
        }
        scores[thread_id] = select(thread_id < layout.class_count, logit, MASKED_LOGIT);
        sync_cube();
        if thread_id < LANE_COUNT {
            let mut max_logit = scores[thread_id];
            for iteration in 1..classes_per_lane {
                max_logit = max(max_logit, scores[iteration * LANE_COUNT + thread_id]);
            }
            lane_maxima[thread_id] = max_logit;
        }
        sync_cube();
        let mut max_logit = lane_maxima[0];
        for lane in 1..LANE_COUNT {
            max_logit = max(max_logit, lane_maxima[lane]);
        }
        let score = select(thread_id < layout.class_count, (logit - max_logit).exp(), 0.0f32);
        scores[thread_id] = score;
        sync_cube();
        // Dot products of `scores` with each input's weights, and with ones for the softmax denominator.
        let mut partial_sum = 0.0f32;
        #[unroll]
        for iteration in 0..classes_per_lane {
            partial_sum += scores[iteration * LANE_COUNT + thread_id % LANE_COUNT] * self.row[iteration];
        }
        partial_sums[thread_id] = partial_sum;
        sync_cube();
        let mut total = 0.0f32;
        let mut weighted_sum = 0.0f32;
        for lane in 0..LANE_COUNT {
            total += partial_sums[UNIT_COUNT * LANE_COUNT + lane];
            weighted_sum += partial_sums[min(thread_id, UNIT_COUNT) * LANE_COUNT + lane];
        }
        SoftmaxResult {
            loss: total.ln() + (max_logit - logit),
            logit_grad: score / total - f32::cast_from(thread_id == label),
            input_grad: weighted_sum / total - self.label_weight,
        }
    }
}
