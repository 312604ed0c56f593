//! Training hyperparameters, the learning-rate schedule and per-epoch shuffling.

use crate::{Initialization, Model, Optimizer, Pass, State};
use rand::seq::SliceRandom;
use sca::random::{Stream, create_rng};
use sca::{Result, ensure};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

const MAX_EPOCHS: usize = 10_000;
const MAX_BATCH_SIZE: usize = 4_096;

/// The learning-rate schedule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// Rises linearly from 10% to 100% of the learning rate over 40% of the steps, returns to 10% over the next 40%,
    /// then decays to 0.1%.
    #[default]
    OneCycle,
    /// The same learning rate for every step.
    Constant,
}

/// The training hyperparameters.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Training {
    /// The network architecture.
    pub model: Model,
    /// The initialization of the output layer.
    pub initialization: Initialization,
    /// The maximum number of passes over the training set.
    pub epochs: usize,
    /// Traces per step.
    pub batch_size: usize,
    /// The optimization algorithm.
    pub optimizer: Optimizer,
    /// The learning rate; with One Cycle, its peak value.
    pub learning_rate: f64,
    /// The learning-rate schedule.
    pub schedule: Schedule,
}

impl Default for Training {
    fn default() -> Self {
        let (model, initialization, optimizer, schedule) = Default::default();
        Self { model, initialization, epochs: 50, batch_size: 50, optimizer, learning_rate: 5e-3, schedule }
    }
}

impl Training {
    /// Fails with `InvalidSettings` if a hyperparameter is out of range.
    pub fn validate(&self) -> Result<()> {
        let Self { epochs, batch_size, learning_rate, .. } = *self;
        ensure!(
            (1..=MAX_EPOCHS).contains(&epochs),
            InvalidSettings at "training.epochs",
            "training.epochs is {epochs}; choose 1 to {MAX_EPOCHS}."
        );
        ensure!(
            (1..=MAX_BATCH_SIZE).contains(&batch_size),
            InvalidSettings at "training.batchSize",
            "training.batchSize is {batch_size}; choose 1 to {MAX_BATCH_SIZE}."
        );
        ensure!(
            learning_rate > 0.0,
            InvalidSettings at "training.learningRate",
            "training.learningRate is {learning_rate}; choose a rate above 0."
        );
        Ok(())
    }

    /// The number of batches in `row_count` traces, including a partial last batch.
    pub fn steps_per_epoch(&self, row_count: usize) -> usize {
        row_count.div_ceil(self.batch_size)
    }

    /// Creates the pass for the zero-based `epoch_index`: a shuffle of `row_count` rows, and each batch's step size.
    ///
    /// # Examples
    ///
    /// ```
    /// use stillpoint_train::{Network, State, Training};
    ///
    /// let training = Training { batch_size: 50, ..Training::default() };
    /// let network = Network { model: training.model, sample_count: 100, class_count: 9 };
    /// let state = State::new(&network, training.initialization, 7);
    /// let pass = training.create_pass(state, 120, 0, 7);
    /// assert_eq!((pass.rows.len(), pass.step_sizes.len()), (120, 3));
    /// ```
    pub fn create_pass(&self, state: State, row_count: usize, epoch_index: usize, seed: u32) -> Pass {
        let mut shuffled_rows: Vec<u32> = (0..row_count as u32).collect();
        shuffled_rows.shuffle(&mut create_rng(seed, Stream::Shuffle, epoch_index));
        let step_count = self.steps_per_epoch(row_count);
        let get_step_size = |step_index| {
            self.optimizer.compute_step_size(
                self.compute_learning_rate(step_index, step_count as f64 * self.epochs as f64),
                step_index,
            )
        };
        Pass {
            state,
            rows: shuffled_rows,
            step_sizes: (epoch_index * step_count..(epoch_index + 1) * step_count).map(get_step_size).collect(),
        }
    }

    /// Returns the learning rate at the zero-based `step_index` of `total_steps`.
    pub fn compute_learning_rate(&self, step_index: usize, total_steps: f64) -> f64 {
        let (step_index, warmup_steps) = (step_index as f64, (0.4 * total_steps).floor().max(1.0));
        let fraction = match self.schedule {
            Schedule::Constant => 1.0,
            Schedule::OneCycle if step_index <= 2.0 * warmup_steps => {
                1.0 - 0.9 * (step_index - warmup_steps).abs() / warmup_steps
            }
            Schedule::OneCycle => 0.1 - 0.099 * (step_index - 2.0 * warmup_steps) / (total_steps - 2.0 * warmup_steps),
        };
        self.learning_rate * fraction
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cycle_has_the_expected_rates_at_its_breakpoints() {
        for (step_index, expected) in [(0, 5e-4), (200, 2.75e-3), (400, 5e-3), (800, 5e-4), (1000, 5e-6)] {
            assert!(
                (Training::default().compute_learning_rate(step_index, 1000.0) - expected).abs() < 1e-12,
                "step {step_index}"
            );
        }
    }

    #[test]
    fn each_epoch_uses_every_row_once_in_a_new_order() {
        let create_pass = |epoch_index| Training::default().create_pass(State::from_flat(&[]), 101, epoch_index, 7);
        assert_eq!(create_pass(0), create_pass(0));
        assert_ne!(create_pass(0).rows, create_pass(1).rows);
        let Pass { mut rows, step_sizes, .. } = create_pass(3);
        rows.sort_unstable();
        assert_eq!((rows, step_sizes.len()), ((0..101).collect(), 3));
    }
}
