//! The axes of a grid search.

use serde::{Deserialize, Serialize};
use train::{Initialization, Model, Optimizer, Schedule, Training};
use ts_rs::TS;

/// The values that one setting takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Axis {
    Model(Vec<Model>),
    Initialization(Vec<Initialization>),
    BatchSize(Vec<usize>),
    Epochs(Vec<usize>),
    Optimizer(Vec<Optimizer>),
    LearningRate(Vec<f64>),
    Schedule(Vec<Schedule>),
}

impl Axis {
    /// Returns one copy of `base` for each value of this axis.
    pub(crate) fn expand(&self, base: Training) -> Vec<Training> {
        match self {
            Self::Model(values) => values.iter().map(|&model| Training { model, ..base }).collect(),
            Self::Initialization(values) => {
                values.iter().map(|&initialization| Training { initialization, ..base }).collect()
            }
            Self::BatchSize(values) => values.iter().map(|&batch_size| Training { batch_size, ..base }).collect(),
            Self::Epochs(values) => values.iter().map(|&epochs| Training { epochs, ..base }).collect(),
            Self::Optimizer(values) => values.iter().map(|&optimizer| Training { optimizer, ..base }).collect(),
            Self::LearningRate(values) => {
                values.iter().map(|&learning_rate| Training { learning_rate, ..base }).collect()
            }
            Self::Schedule(values) => values.iter().map(|&schedule| Training { schedule, ..base }).collect(),
        }
    }
}
