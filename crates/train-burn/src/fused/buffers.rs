//! The engine's GPU buffers. `layout.rs` describes their contents.

use super::kernels::gather::{SHARD_HEADER_WORDS, count_row_words};
use super::layout::{LABEL_BITS, Layout, NEXT_STEP_OFFSET, STEM_WEIGHT_COUNT};
use super::program::Program;
use crate::gpu::{Buffer, Gpu, MAX_BINDING_BYTES};
use burn_wgpu::wgpu::{BindGroup, BufferUsages};
use bytemuck::{Pod, cast_slice};
use sca::SampleType;
use train::{Pass, Scaling, State};

fn create_storage_buffer(gpu: &Gpu, byte_count: usize) -> Buffer {
    gpu.create_buffer(byte_count.next_multiple_of(16), BufferUsages::STORAGE | BufferUsages::COPY_SRC)
}

/// Writes `values` to `buffer`, starting at the 32-bit word `word_offset`.
fn write_words<T: Pod>(gpu: &Gpu, buffer: &Buffer, word_offset: usize, values: &[T]) {
    gpu.queue.write_buffer(buffer, 4 * word_offset as u64, cast_slice(values));
}

/// The training traces in their stored sample type, sharded by rows to fit WebGPU's binding size limit.
pub struct Shards {
    buffers: Vec<Buffer>,
    rows_per_shard: usize,
    row_bytes: usize,
    row_words: usize,
}

impl Shards {
    /// Allocates shards for `row_count` traces and writes their headers.
    pub fn new(gpu: &Gpu, row_count: usize, sample_count: usize, sample_type: SampleType) -> Self {
        let row_words = count_row_words(sample_count, sample_type);
        let rows_per_shard = (MAX_BINDING_BYTES / 4 - SHARD_HEADER_WORDS) / row_words;
        let create_shard = |first_row: usize| {
            let shard_rows = rows_per_shard.min(row_count - first_row);
            let buffer = create_storage_buffer(gpu, 4 * (SHARD_HEADER_WORDS + shard_rows * row_words));
            write_words(gpu, &buffer, 0, &[first_row as u32, shard_rows as u32]);
            buffer
        };
        let buffers = (0..row_count).step_by(rows_per_shard).map(create_shard).collect();
        Self { buffers, rows_per_shard, row_bytes: sample_count * sample_type.byte_size(), row_words }
    }

    /// Uploads whole rows starting at `row`, each padded to a 32-bit boundary.
    pub fn store_rows(&self, gpu: &Gpu, mut row: usize, mut bytes: &[u8]) {
        let Self { rows_per_shard, row_bytes, row_words, .. } = *self;
        while !bytes.is_empty() {
            let shard_rows = (bytes.len() / row_bytes).min(rows_per_shard - row % rows_per_shard);
            let (rows, remainder) = bytes.split_at(shard_rows * row_bytes);
            let mut padded = vec![0; shard_rows * 4 * row_words];
            for (padded_row, row) in padded.chunks_exact_mut(4 * row_words).zip(rows.chunks_exact(row_bytes)) {
                padded_row[..row_bytes].copy_from_slice(row);
            }
            write_words(
                gpu,
                &self.buffers[row / rows_per_shard],
                SHARD_HEADER_WORDS + row % rows_per_shard * row_words,
                &padded,
            );
            (row, bytes) = (row + shard_rows, remainder);
        }
    }
}

/// All buffers except the shards, sized for passes of up to `capacity` rows.
pub struct Workspace {
    pub capacity: usize,
    pub state: Buffer,
    pub readback: Buffer,
    pub step_bind_group: BindGroup,
    /// One bind group per shard.
    pub gather_bind_groups: Vec<BindGroup>,
    plan: Buffer,
    sums: Buffer,
    _bound_buffers: [Buffer; 3],
}

impl Workspace {
    pub fn new(
        gpu: &Gpu,
        program: &Program,
        layout: &Layout,
        shards: &Shards,
        scaling: &Scaling,
        capacity: usize,
    ) -> Self {
        let state_bytes = 4 * layout.state_length(capacity);
        let [plan, inputs, state, records, sums, scales] = [
            4 * layout.plan_length(capacity),
            layout.inputs_bytes(),
            state_bytes,
            layout.batch_size * layout.record_bytes(),
            layout.sums_bytes(),
            2 * 16 * layout.vectors_per_row,
        ]
        .map(|byte_count| create_storage_buffer(gpu, byte_count));
        write_words(gpu, &scales, 0, &interleave_scaling(scaling, layout));
        let create_gather_group =
            |shard| program.gather_bindings.create_bind_group(gpu, [&plan, &sums, shard, &scales, &inputs]);
        Self {
            capacity,
            readback: gpu.create_buffer(state_bytes, BufferUsages::MAP_READ),
            step_bind_group: program.step_bindings.create_bind_group(gpu, [&plan, &inputs, &state, &records, &sums]),
            gather_bind_groups: shards.buffers.iter().map(create_gather_group).collect(),
            state,
            plan,
            sums,
            _bound_buffers: [inputs, records, scales],
        }
    }

    /// Uploads the plan and the state of a pass, and resets the step counter.
    pub fn upload_pass(&self, gpu: &Gpu, layout: &Layout, Pass { state, rows, step_sizes }: &Pass, labels: &[u8]) {
        let mut plan = Vec::with_capacity(layout.plan_length(rows.len()));
        plan.push(rows.len() as u32);
        for (batch, step_size) in rows.chunks(layout.batch_size).zip(step_sizes) {
            plan.push(step_size.to_bits());
            plan.extend(batch.iter().map(|&row| row << LABEL_BITS | u32::from(labels[row as usize])));
        }
        write_words(gpu, &self.plan, 0, &plan);
        let vectors = [&state.weights, &state.first_moment, &state.second_moment]
            .map(|vector| [vector, &vector[..STEM_WEIGHT_COUNT]]);
        write_words(gpu, &self.state, 0, &vectors.as_flattened().concat());
        write_words(gpu, &self.sums, 4 * NEXT_STEP_OFFSET, &[0.0f32; 4]);
    }
}

/// Extracts the state and the mean loss from the contents of the `state` buffer.
pub fn parse_readback(layout: &Layout, values: &[f32]) -> (State, f32) {
    let [weights, first_moment, second_moment] =
        [0, 1, 2].map(|index| values[index * layout.state_stride..][..layout.weight_count].to_vec());
    let losses = &values[layout.state_length(0)..];
    let loss = losses.iter().copied().map(f64::from).sum::<f64>() / losses.len() as f64;
    (State { weights, first_moment, second_moment }, loss as f32)
}

/// Alternates four minimums with their four factors. Padding samples get factor 0.
fn interleave_scaling(scaling: &Scaling, layout: &Layout) -> Vec<f32> {
    let Scaling::PerPosition { minimum, factor } = scaling else {
        unreachable!("`validate_config` requires per-position scaling")
    };
    let mut values = vec![0.0; 8 * layout.vectors_per_row];
    for (sample, (&minimum, &factor)) in minimum.iter().zip(factor).enumerate() {
        let index = sample / 4 * 8 + sample % 4;
        (values[index], values[index + 4]) = (minimum, factor);
    }
    values
}
