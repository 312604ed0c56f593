//! Copies the traces of the next steps from a shard and scales them. Only this kernel depends on the sample type.

use super::{Vec4, get_input_offset, get_plan_offset};
use crate::fused::layout::*;
use cubecl::prelude::*;
use sca::SampleType;

/// Threads per workgroup of the `gather` kernel.
pub const GATHER_WORKGROUP_SIZE: usize = 64;
/// A shard's header is its first row index and its row count.
pub const SHARD_HEADER_WORDS: usize = 2;

/// Returns the 32-bit words per row, including padding to a word boundary.
pub fn count_row_words(sample_count: usize, sample_type: SampleType) -> usize {
    (sample_count * sample_type.byte_size()).div_ceil(4)
}

/// Runs one thread per four samples (x) of each trace in the submission (y). `scaling` alternates four minimums with
/// their four factors.
#[cube]
pub fn gather(
    plan: &[u32],
    sums: &[Vec4],
    shard: &[u32],
    scaling: &[Vec4],
    inputs: &mut [Vec4],
    #[comptime] layout: Layout,
    #[comptime] sample_type: SampleType,
) {
    let (vector_index, row_offset) = (ABSOLUTE_POS_X as usize, CUBE_POS_Y as usize);
    let step = usize::cast_from(sums[NEXT_STEP_OFFSET].extract(0usize)) + row_offset / layout.batch_size;
    let trace_index = row_offset % layout.batch_size;
    // For a row before this shard, the subtraction wraps around and fails the bounds check below.
    let row = (plan[get_plan_offset(step, layout) + 1 + trace_index] >> LABEL_BITS) - shard[0];
    if vector_index < layout.vectors_per_row && row < shard[1] {
        let row_start =
            SHARD_HEADER_WORDS + row as usize * comptime!(count_row_words(layout.sample_count, sample_type));
        let mut vector = Vec4::new(0.0f32);
        #[unroll]
        for lane in 0..4usize {
            vector.insert(
                lane,
                decode_sample(shard, row_start, min(4 * vector_index + lane, layout.sample_count - 1), sample_type),
            );
        }
        inputs[get_input_offset(step, trace_index, layout) + vector_index] =
            (vector - scaling[2 * vector_index]) * scaling[2 * vector_index + 1];
    }
}

#[cube]
fn decode_sample(shard: &[u32], row_start: usize, index: usize, #[comptime] sample_type: SampleType) -> f32 {
    let bit_count = comptime!(8 * sample_type.byte_size());
    let word = shard[row_start + index * bit_count / 32];
    if comptime!(sample_type == SampleType::F32) {
        f32::reinterpret(word)
    } else {
        // Flipping the sign bit turns two's complement into an offset from the lowest value.
        let is_signed = comptime!(matches!(sample_type, SampleType::I8 | SampleType::I16));
        let sign_mask = comptime!(u32::from(is_signed) << (bit_count - 1));
        let raw_bits = (word >> (index * bit_count % 32) as u32) & comptime!((1u32 << bit_count) - 1);
        f32::cast_from(raw_bits ^ sign_mask) - comptime!(sign_mask as f32)
    }
}
