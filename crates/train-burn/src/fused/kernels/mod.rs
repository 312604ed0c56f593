//! The CubeCL kernels. A step is [`stem::update_and_stem`], then [`head::head`].
//!
//! A step is bound by memory latency, so loops that load from a buffer or index a thread-private array are unrolled:
//! the loads are issued together, and the array stays in registers.

pub mod gather;
pub mod head;
mod norm;
pub mod stem;
mod update;

use super::layout::{CHANNEL_COUNT, Layout};
use cubecl::prelude::*;
use train::network::{SELU_ALPHA, SELU_SCALE};

/// One value per channel, or four consecutive samples.
pub type Vec4 = Vector<f32, Const<4>>;

/// SELU tends to `-SELU_SCALED_ALPHA` for large negative inputs.
const SELU_SCALED_ALPHA: f32 = SELU_SCALE * SELU_ALPHA;

/// Propagates NaN. If `exp` overflows for a large `input`, that branch is not selected.
#[cube]
fn selu(input: Vec4) -> Vec4 {
    let negative_branch = input.exp() * Vec4::new(SELU_SCALED_ALPHA) - Vec4::new(SELU_SCALED_ALPHA);
    select_many(input.less_than(&Vec4::new(0.0f32)), negative_branch, input * Vec4::new(SELU_SCALE))
}

/// Computes SELU's derivative from its `output`.
#[cube]
fn compute_selu_derivative(output: Vec4) -> Vec4 {
    select_many(output.less_than(&Vec4::new(0.0f32)), output + Vec4::new(SELU_SCALED_ALPHA), Vec4::new(SELU_SCALE))
}

/// Returns the stem's activation for input 0.5, the middle of the input range. It is subtracted from activations before
/// they are summed, to avoid catastrophic cancellation in the variance.
#[cube]
fn compute_pivot(kernel: Vec4, bias: Vec4) -> Vec4 {
    selu(kernel * Vec4::new(0.5f32) + bias)
}

#[cube]
fn load_vec4(values: &[f32], offset: usize) -> Vec4 {
    let mut vector = Vec4::new(0.0f32);
    #[unroll]
    for lane in 0..CHANNEL_COUNT {
        vector.insert(lane, values[offset + lane]);
    }
    vector
}

#[cube]
fn store_vec4(values: &mut [f32], offset: usize, vector: Vec4) {
    #[unroll]
    for lane in 0..CHANNEL_COUNT {
        values[offset + lane] = vector.extract(lane);
    }
}

/// Returns the offset in `plan` of the step size of `step`. The step's trace entries follow it.
#[cube]
fn get_plan_offset(step: usize, #[comptime] layout: Layout) -> usize {
    1 + step * (layout.batch_size + 1)
}

/// Returns the number of traces in the batch of `step`, or 0 past the end of the pass.
#[cube]
fn get_batch_size(plan: &[u32], step: usize, #[comptime] layout: Layout) -> usize {
    let row_count = plan[0] as usize;
    min(row_count, (step + 1) * layout.batch_size) - min(row_count, step * layout.batch_size)
}

/// Returns the offset of a trace of `step` in the `inputs` ring buffer.
#[cube]
fn get_input_offset(step: usize, trace_index: usize, #[comptime] layout: Layout) -> usize {
    (step % layout.ring_steps * layout.batch_size + trace_index) * layout.vectors_per_row
}
