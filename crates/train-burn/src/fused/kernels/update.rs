//! The gradient and update of one weight. Every gradient is a sum of `input * delta` over the batch's records, so all
//! weights use the same code path.

use super::Vec4;
use crate::fused::layout::*;
use cubecl::prelude::*;
use train::optimizer::UpdateRule;

/// Records whose loads are issued together.
const UNROLL_FACTOR: usize = 10;

/// A weight and its optimizer moments.
#[derive(CubeType)]
pub struct Weight {
    pub value: f32,
    first_moment: f32,
    second_moment: f32,
}

#[cube]
impl Weight {
    /// Loads the weight and moments at `index`.
    pub fn read(state: &[f32], index: usize, #[comptime] layout: Layout) -> Weight {
        Weight {
            value: state[index],
            first_moment: state[layout.state_stride + index],
            second_moment: state[2 * layout.state_stride + index],
        }
    }

    /// Stores the weight and moments at `index`.
    pub fn write(&self, state: &mut [f32], index: usize, #[comptime] layout: Layout) {
        state[index] = self.value;
        state[layout.state_stride + index] = self.first_moment;
        state[2 * layout.state_stride + index] = self.second_moment;
    }

    /// Returns the weight after one optimizer step, or unchanged if no update is pending. `next_step` is
    /// `sums[NEXT_STEP_OFFSET]`.
    pub fn apply_update(&self, gradient: f32, next_step: Vec4, #[comptime] rule: UpdateRule) -> Weight {
        let (is_pending, step_size) = (next_step.extract(1usize) > 0.0f32, next_step.extract(2usize));
        let first_moment = self.first_moment + (gradient - self.first_moment) * comptime!(1.0 - rule.first_decay);
        let second_moment =
            self.second_moment + (gradient * gradient - self.second_moment) * comptime!(1.0 - rule.second_decay);
        let denominator = (second_moment + rule.epsilon_inside).sqrt() + rule.epsilon_outside;
        Weight {
            value: select(is_pending, self.value - step_size * first_moment / denominator, self.value),
            first_moment: select(is_pending, first_moment, self.first_moment),
            second_moment: select(is_pending, second_moment, self.second_moment),
        }
    }
}

/// Returns the sum of `(record[input_offset] * scale + shift) * record[delta_offset]` over the batch of the pending
/// update.
#[cube]
pub fn compute_gradient(
    records: &[f32],
    input_offset: usize,
    delta_offset: usize,
    scale: f32,
    shift: f32,
    next_step: Vec4,
    #[comptime] layout: Layout,
) -> f32 {
    let trace_count = usize::cast_from(next_step.extract(1usize));
    let mut sum = 0.0f32;
    for block in 0..comptime!(layout.batch_size.div_ceil(UNROLL_FACTOR)) {
        #[unroll]
        for offset in 0..UNROLL_FACTOR {
            let trace_index = block * UNROLL_FACTOR + offset;
            let record_offset = min(trace_index, layout.batch_size - 1) * layout.record_length;
            let term = (records[record_offset + input_offset] * scale + shift) * records[record_offset + delta_offset];
            sum += select(trace_index < trace_count, term, 0.0f32);
        }
    }
    sum
}

/// Updates the weight at `layout.head_offset + index`. In Keras's order a bias follows its kernel as an extra row, so
/// the head is a sequence of matrices with `INPUT_COUNT` rows. Of the first matrix, it has only the bias row.
#[cube]
pub fn update_head(
    state: &mut [f32],
    records: &[f32],
    index: usize,
    next_step: Vec4,
    #[comptime] layout: Layout,
    #[comptime] rule: UpdateRule,
) {
    let padded_index = index + UNIT_COUNT * UNIT_COUNT;
    let layer = min(padded_index / (INPUT_COUNT * UNIT_COUNT), layout.hidden_layer_count);
    let index_in_layer = padded_index - layer * INPUT_COUNT * UNIT_COUNT;
    let column_count = select(layer == layout.hidden_layer_count, layout.class_count, UNIT_COUNT);
    let (input_offset, delta_offset) = (
        layer * INPUT_COUNT + index_in_layer / column_count,
        DELTAS_OFFSET + layer * UNIT_COUNT + index_in_layer % column_count,
    );
    let previous = Weight::read(&*state, layout.head_offset + index, layout);
    let updated_weight = previous.apply_update(
        compute_gradient(records, input_offset, delta_offset, 1.0f32, 0.0f32, next_step, layout),
        next_step,
        rule,
    );
    updated_weight.write(state, layout.head_offset + index, layout);
}
