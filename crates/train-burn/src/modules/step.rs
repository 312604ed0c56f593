//! One training step. The optimizer updates the flat weight vector in about 12 tensor operations. burn's optimizers
//! need that many per parameter, and differ from Keras's.

use super::model::Classifier;
use burn::tensor::{Device, Tensor, TensorData};
use train::optimizer::UpdateRule;
use train::{EngineConfig, Network, State};

/// A [`State`] on the device, and the loss summed over the traces so far.
pub struct DeviceState {
    weights: Tensor<1>,
    first_moment: Tensor<1>,
    second_moment: Tensor<1>,
    loss: Tensor<1>,
}

impl DeviceState {
    /// Uploads `state`, with a loss of 0.
    pub fn new(state: &State, device: &Device) -> Self {
        let vectors: [&[f32]; 4] = [&state.weights, &state.first_moment, &state.second_moment, &[0.0]];
        let [weights, first_moment, second_moment, loss] = vectors.map(|vector| upload_vector(vector, device));
        Self { weights, first_moment, second_moment, loss }
    }

    /// Concatenates the state, in the order of [`State::to_flat`], and the loss.
    pub fn into_flat(self) -> Tensor<1> {
        Tensor::cat(vec![self.weights, self.first_moment, self.second_moment, self.loss], 0)
    }

    /// Trains on one batch. `inputs` holds the scaled traces, as `[labels.len(), sample_count]`.
    pub fn train_step(self, config: &EngineConfig, inputs: Tensor<2>, labels: &[u8], step_size: f32) -> Self {
        let EngineConfig { network, optimizer, .. } = config;
        let enable_grad = |parameter: Tensor<1>| parameter.autodiff().require_grad();
        let parameters: Vec<_> = split_parameters(network, &self.weights).into_iter().map(enable_grad).collect();
        let model = Classifier::new(network, &parameters);

        let targets = create_cross_entropy_weights(labels, network.class_count, &inputs.device());
        let loss = (model.forward(inputs.autodiff()) * targets.autodiff()).sum();
        let mut gradients = loss.backward();
        // Running statistics have no gradient.
        let take_gradient = |parameter: Tensor<1>| {
            parameter.grad_remove(&mut gradients).unwrap_or_else(|| parameter.inner().zeros_like())
        };
        let gradient = Tensor::cat(parameters.into_iter().map(take_gradient).collect(), 0);

        let UpdateRule { first_decay, second_decay, epsilon_inside, epsilon_outside } = optimizer.update_rule();
        let update_average =
            |average: Tensor<1>, value: Tensor<1>, decay: f32| average.clone() + (value - average) * (1.0 - decay);
        let first_moment = update_average(self.first_moment, gradient.clone(), first_decay);
        let second_moment = update_average(self.second_moment, gradient.clone() * gradient, second_decay);
        let denominator = (second_moment.clone() + epsilon_inside).sqrt() + epsilon_outside;
        let mut weights = self.weights - first_moment.clone() * step_size / denominator;

        let running_parameters =
            network.parameters().into_iter().filter(|parameter| parameter.name.contains("moving_"));
        for (parameter, statistic) in running_parameters.zip(model.running_statistics()) {
            weights = weights.slice_assign(parameter.range, statistic.inner());
        }
        Self { weights, first_moment, second_moment, loss: self.loss + loss.inner() * labels.len() as f32 }
    }
}

/// Copies `vector` to `device`.
pub fn upload_vector(vector: &[f32], device: &Device) -> Tensor<1> {
    Tensor::from_data(TensorData::new(vector.to_vec(), [vector.len()]), device)
}

/// Splits `weights` into one flat tensor for each of [`Network::parameters`].
pub fn split_parameters(network: &Network, weights: &Tensor<1>) -> Vec<Tensor<1>> {
    network.parameters().into_iter().map(|parameter| weights.clone().slice(parameter.range)).collect()
}

/// Returns one-hot weights whose dot product with the log-probabilities is the mean cross-entropy. burn's `one_hot`
/// reads from the GPU synchronously, which is impossible in a browser.
fn create_cross_entropy_weights(labels: &[u8], class_count: usize, device: &Device) -> Tensor<2> {
    let mut weights = vec![0.0f32; labels.len() * class_count];
    for (row, &label) in weights.chunks_exact_mut(class_count).zip(labels) {
        row[usize::from(label)] = -1.0 / labels.len() as f32;
    }
    Tensor::from_data(TensorData::new(weights, [labels.len(), class_count]), device)
}
