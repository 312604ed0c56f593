//! Custom implementations of three operations, where burn's are slow or numerically unsafe.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{Autodiff, Flex, TensorMetadata};
use burn::tensor::{Device, Shape, Tensor, TensorData};
use std::iter::zip;
use train::network::{SELU_ALPHA, SELU_SCALE};
use train::simd::row_ops;

/// Maximum positions per partial sum. flex sums sequentially, so longer `f32` sums accumulate too much rounding error.
pub const MAX_SUM_LENGTH: usize = 2_048;

/// Computes `SELU(input + bias)`. burn's SELU also evaluates `exp` of positive inputs, which overflows and makes the
/// gradient NaN. flex's `exp` is scalar, so on flex this uses the SIMD engine's.
pub fn selu<const D: usize>(input: Tensor<D>, bias: Tensor<1>) -> Tensor<D> {
    let bias = bias.unsqueeze();
    if input.device() != Device::flex() {
        let preactivation = input + bias;
        let negative_branch = (preactivation.clone().clamp_max(0.0).exp() - 1.0) * SELU_ALPHA;
        return preactivation.clone().mask_where(preactivation.lower_elem(0.0), negative_branch) * SELU_SCALE;
    }
    run_flex_op([input, bias], |[values, bias]| {
        let (mut values, bias) = (make_contiguous(values), make_contiguous(bias));
        row_ops::apply_selu_in_place(values.storage_mut(), bias.storage());
        (values.clone(), BackwardState::Selu { outputs: values, bias })
    })
}

/// Sums over axis 1. burn's backward pass multiplies by a tensor of ones, which costs two extra passes on flex.
pub fn sum_positions(input: Tensor<3>) -> Tensor<3> {
    if input.device() != Device::flex() {
        return input.sum_dim(1);
    }
    run_flex_op([input], |[values]| (Flex::float_sum_dim(values.clone(), 1), BackwardState::Sum(values.shape())))
}

/// Sums `(input - centers)^2` over axis 1, in one pass instead of flex's three. `centers` gets no gradient.
pub fn sum_squared_distances(input: Tensor<3>, centers: Tensor<3>) -> Tensor<3> {
    if input.device() != Device::flex() {
        return (input - centers.detach()).square().sum_dim(1);
    }
    let [trace_count, length, channel_count] = input.dims();
    run_flex_op([input, centers.detach()], |inputs| {
        let ([values, centers], mut sums) = (inputs.map(make_contiguous), Vec::new());
        for (trace, center) in
            zip(values.storage().chunks(length * channel_count), centers.storage().chunks(channel_count))
        {
            let mut total = vec![0.0; channel_count];
            for block in trace.chunks(MAX_SUM_LENGTH * channel_count) {
                let mut partial_sum = vec![0.0; channel_count];
                row_ops::add_squared_distances(block, center, &mut partial_sum);
                zip(&mut total, partial_sum).for_each(|(total, partial_sum)| *total += partial_sum);
            }
            sums.extend(total);
        }
        (
            FlexTensor::from_data(TensorData::new(sums, [trace_count, 1, channel_count])),
            BackwardState::Distances { values, centers },
        )
    })
}

/// The values that an operation saves for its backward pass.
#[derive(Debug, Clone)]
enum BackwardState {
    Selu { outputs: FlexTensor, bias: FlexTensor },
    Sum(Shape),
    Distances { values: FlexTensor, centers: FlexTensor },
}

impl BackwardState {
    /// Returns the gradients of the differentiable inputs, which come first.
    fn compute_gradients(self, output_grad: FlexTensor) -> Vec<FlexTensor> {
        match self {
            Self::Selu { outputs, bias: mut bias_grad } => {
                let mut gradient = make_contiguous(output_grad);
                bias_grad.storage_mut().fill(0f32);
                row_ops::backpropagate_selu(gradient.storage_mut(), outputs.storage(), bias_grad.storage_mut());
                vec![gradient, bias_grad]
            }
            Self::Sum(shape) => vec![Flex::float_expand(output_grad, shape)],
            Self::Distances { values, centers } => {
                let ([_, length, channel_count], output_grad) = (values.shape().dims(), make_contiguous(output_grad));
                let mut gradient = Vec::with_capacity(values.shape().num_elements());
                let per_trace =
                    zip(centers.storage().chunks(channel_count), output_grad.storage().chunks(channel_count));
                for (trace, (center, sum_grads)) in zip(values.storage().chunks(length * channel_count), per_trace) {
                    row_ops::backpropagate_squared_distances(trace, center, sum_grads, &mut gradient);
                }
                vec![FlexTensor::from_data(TensorData::new(gradient, values.shape()))]
            }
        }
    }
}

fn run_flex_op<const D: usize, const N: usize>(
    inputs: [Tensor<D>; N],
    forward: impl FnOnce([FlexTensor; N]) -> (FlexTensor, BackwardState),
) -> Tensor<D> {
    if !inputs[0].device().is_autodiff() {
        let inputs = inputs.map(|input| input.try_into_primitive::<Flex>().expect("the input is a flex tensor"));
        return Tensor::from_primitive::<Flex>(forward(inputs).0);
    }
    let mut primitives = inputs.map(|input| {
        let (values, node) =
            input.try_into_primitive::<Autodiff<Flex>>().expect("the input is a flex tensor").into_parts();
        (Some(values), node)
    });
    let (output, backward_state) =
        forward(primitives.each_mut().map(|(values, _)| values.take().expect("each input is taken once")));
    let nodes = primitives.map(|(_, node)| node);
    Tensor::from_primitive::<Autodiff<Flex>>(
        match CustomBackward.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish(backward_state, output),
            OpsKind::UnTracked(node) => node.finish(output),
        },
    )
}

#[derive(Debug)]
struct CustomBackward;

impl<const N: usize> Backward<Flex, N> for CustomBackward {
    type State = BackwardState;

    fn backward(self, ops: Ops<BackwardState, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        for (parent, gradient) in zip(ops.parents, ops.state.compute_gradients(gradients.consume::<Flex>(&ops.node))) {
            if let Some(parent) = parent {
                gradients.register::<Flex>(parent.id, gradient);
            }
        }
    }
}

/// Returns `tensor` with contiguous storage. Taking it by value lets a later write to unshared storage skip the copy.
fn make_contiguous(tensor: FlexTensor) -> FlexTensor {
    tensor.to_contiguous()
}
