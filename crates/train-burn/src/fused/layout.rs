//! Memory layout of the five buffers that the kernels use.
//!
//! | Buffer | Elements | Holds |
//! |---|---|---|
//! | `plan` | `u32` | the pass's row count; then for each step its step size, and `row << 8 \| label` for each trace |
//! | `inputs` | four `f32` | the scaled traces of the next few steps, as a ring buffer |
//! | `state` | `f32` | weights and both moments, each in Keras's order; then each trace's loss |
//! | `records` | `f32` | per trace of a batch, every layer's inputs and deltas (gradients of its pre-activations) |
//! | `sums` | four `f32` | the step counters; then each workgroup's partial sums over positions |

use crate::gpu::MAX_BINDING_BYTES;
use train::Network;

/// WebGPU's default limit on threads per workgroup.
pub const WORKGROUP_SIZE: usize = 256;
/// Output channels of the convolution.
pub const CHANNEL_COUNT: usize = 4;
/// Units per hidden dense layer.
pub const UNIT_COUNT: usize = 10;
/// Inputs of a dense layer, including the constant 1 for its bias.
pub const INPUT_COUNT: usize = UNIT_COUNT + 1;
/// Hidden dense layers in Model_v2.
pub const MAX_HIDDEN_LAYERS: usize = 3;

// Offsets in the flat weights.
pub const CONV_KERNEL_OFFSET: usize = 0;
pub const CONV_BIAS_OFFSET: usize = CHANNEL_COUNT;
pub const GAMMA_OFFSET: usize = 2 * CHANNEL_COUNT;
pub const BETA_OFFSET: usize = 3 * CHANNEL_COUNT;
/// Trainable weights of the convolution and batch norm, which come first. Each vector of `state` ends with a copy of
/// them, which workgroups read while the originals are updated.
pub const STEM_WEIGHT_COUNT: usize = 4 * CHANNEL_COUNT;
pub const MOVING_MEAN_OFFSET: usize = STEM_WEIGHT_COUNT;
pub const MOVING_VARIANCE_OFFSET: usize = 5 * CHANNEL_COUNT;
pub const DENSE1_KERNEL_OFFSET: usize = 6 * CHANNEL_COUNT;

/// Pooled positions per tile: the maximum that leaves one thread for each tile weight and each stem weight.
pub const TILE_POSITIONS: usize = (WORKGROUP_SIZE - STEM_WEIGHT_COUNT) / (CHANNEL_COUNT * UNIT_COUNT);
/// Inputs of the first dense layer per tile.
pub const TILE_FEATURES: usize = TILE_POSITIONS * CHANNEL_COUNT;
/// Weights of the first dense layer per tile.
pub const TILE_WEIGHTS: usize = TILE_FEATURES * UNIT_COUNT;
/// Trace samples per tile.
pub const TILE_SAMPLES: usize = 2 * TILE_POSITIONS;
/// Vectors of four samples per tile.
pub const TILE_VECTORS: usize = TILE_SAMPLES / 4;

/// The stem's output has three components: the activation, and its derivatives with respect to the convolution's bias
/// and kernel.
pub const COMPONENT_COUNT: usize = 3;
pub const ACTIVATION_INDEX: usize = 0;
pub const BIAS_DERIVATIVE_INDEX: usize = 1;
pub const KERNEL_DERIVATIVE_INDEX: usize = 2;
/// Sums per trace: the dot product of each component with each unit's weights, at `unit * COMPONENT_COUNT + component`.
pub const TRACE_SUM_COUNT: usize = UNIT_COUNT * COMPONENT_COUNT;
/// The per-batch sums start with two per component: of the component, and of its product with the activation.
pub const COMPONENT_SUM_COUNT: usize = 2 * COMPONENT_COUNT;
/// Sums per batch: the component sums, then the sum of each unit's weights.
pub const BATCH_SUM_COUNT: usize = COMPONENT_SUM_COUNT + UNIT_COUNT;

// Offsets in `sums`. A kernel never writes a counter that it reads, since its workgroups run in any order.
/// The next step's index, then the trace count (0 if none) and step size of the pending update.
pub const NEXT_STEP_OFFSET: usize = 0;
/// The current step's index.
pub const CURRENT_STEP_OFFSET: usize = 1;
/// Each workgroup's partial per-batch sums.
pub const GROUP_SUMS_OFFSET: usize = 2;

// Offsets in a record, which starts with the `INPUT_COUNT` of each dense layer.
/// The first layer's bias input. Its other inputs are the pooled activations, at the record's end.
pub const BIAS_INPUT_OFFSET: usize = UNIT_COUNT;
/// The trace's contribution to the gradient of each stem weight.
pub const STEM_GRADS_OFFSET: usize = (MAX_HIDDEN_LAYERS + 1) * INPUT_COUNT;
/// Batch norm's scale for each channel.
pub const NORM_SCALE_OFFSET: usize = STEM_GRADS_OFFSET + STEM_WEIGHT_COUNT;
/// Batch norm's shift for each channel.
pub const NORM_SHIFT_OFFSET: usize = NORM_SCALE_OFFSET + CHANNEL_COUNT;
/// Each dense layer's deltas: `UNIT_COUNT` per hidden layer, then one per class.
pub const DELTAS_OFFSET: usize = NORM_SHIFT_OFFSET + CHANNEL_COUNT;

/// Low bits of a `plan` entry that hold the label.
pub const LABEL_BITS: u32 = 8;
pub const LABEL_MASK: u32 = (1 << LABEL_BITS) - 1;
/// Limited by the 24 bits of a row index in `plan`, and by the step counter, an `f32` that is exact up to 2^24.
pub const MAX_ROWS: usize = 1 << (32 - LABEL_BITS);

/// More workgroups would only add partial sums for the `head` kernel to reduce.
const MAX_WORKGROUPS: usize = 128;
const RING_BYTES: usize = 16 << 20;
/// Steps per submission. The GPU executes one submission while the next is encoded.
const MAX_RING_STEPS: usize = 64;
/// WebGPU's limit on workgroups per dimension. The `gather` dispatch has one per row.
const MAX_RING_ROWS: usize = 65_535;

/// The sizes that the kernels are compiled for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Samples per trace.
    pub sample_count: usize,
    /// Output classes.
    pub class_count: usize,
    /// Dense layers with `UNIT_COUNT` units.
    pub hidden_layer_count: usize,
    /// Traces in a full batch.
    pub batch_size: usize,
    /// Weights in the first dense layer's kernel.
    pub dense1_weight_count: usize,
    /// Offset of the weights that follow that kernel.
    pub head_offset: usize,
    /// Length of the flat weight vector.
    pub weight_count: usize,
    /// Stride between the three vectors of `state`.
    pub state_stride: usize,
    /// Workgroups among which the window is partitioned.
    pub workgroup_count: usize,
    /// Tiles that each of them processes in sequence.
    pub tiles_per_workgroup: usize,
    /// Vectors in a row of `inputs`.
    pub vectors_per_row: usize,
    /// Capacity of the `inputs` ring buffer, in steps.
    pub ring_steps: usize,
    /// Offset of the pooled activations in a record.
    pub pooled_offset: usize,
    /// Elements per record.
    pub record_length: usize,
    /// Offset of the per-trace sums in `sums`.
    pub trace_sums_offset: usize,
}

impl Layout {
    /// Computes the layout for `network` and `batch_size`.
    pub fn new(network: &Network, batch_size: usize) -> Self {
        let Network { model, sample_count, class_count } = *network;
        let (hidden_layer_count, weight_count, dense1_weight_count) =
            (model.hidden_sizes().len(), network.weight_count(), sample_count / 2 * CHANNEL_COUNT * UNIT_COUNT);
        let max_workgroups = MAX_BINDING_BYTES / 2 / (TRACE_SUM_COUNT * 16) / batch_size;
        let tiles_per_workgroup = sample_count.div_ceil(TILE_SAMPLES).div_ceil(max_workgroups.clamp(1, MAX_WORKGROUPS));
        let workgroup_count = sample_count.div_ceil(tiles_per_workgroup * TILE_SAMPLES);
        let vectors_per_row = workgroup_count * tiles_per_workgroup * TILE_VECTORS;
        let pooled_offset = DELTAS_OFFSET + hidden_layer_count * UNIT_COUNT + class_count;
        Self {
            sample_count,
            class_count,
            hidden_layer_count,
            batch_size,
            dense1_weight_count,
            head_offset: DENSE1_KERNEL_OFFSET + dense1_weight_count,
            weight_count,
            state_stride: weight_count + STEM_WEIGHT_COUNT,
            workgroup_count,
            tiles_per_workgroup,
            vectors_per_row,
            ring_steps: ((RING_BYTES / 16 / vectors_per_row).min(MAX_RING_ROWS) / batch_size).clamp(1, MAX_RING_STEPS),
            pooled_offset,
            record_length: pooled_offset + workgroup_count * tiles_per_workgroup * TILE_FEATURES,
            trace_sums_offset: GROUP_SUMS_OFFSET + workgroup_count * BATCH_SUM_COUNT,
        }
    }

    /// Workgroups that update the weights from `head_offset` onwards.
    pub fn head_workgroup_count(&self) -> usize {
        (self.weight_count - self.head_offset).div_ceil(WORKGROUP_SIZE)
    }

    /// Size of the `inputs` buffer.
    pub fn inputs_bytes(&self) -> usize {
        self.ring_steps * self.batch_size * self.vectors_per_row * 16
    }

    /// Size of one trace's record.
    pub fn record_bytes(&self) -> usize {
        self.record_length * 4
    }

    /// Size of the `sums` buffer.
    pub fn sums_bytes(&self) -> usize {
        (self.trace_sums_offset + self.batch_size * self.workgroup_count * TRACE_SUM_COUNT) * 16
    }

    /// Elements of `plan` for a pass of `row_count` rows.
    pub fn plan_length(&self, row_count: usize) -> usize {
        1 + row_count.div_ceil(self.batch_size) + row_count
    }

    /// Elements of `state` for a pass of `row_count` rows.
    pub fn state_length(&self, row_count: usize) -> usize {
        3 * self.state_stride + row_count
    }
}
