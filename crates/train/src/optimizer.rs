//! Adam and RMSprop as defined by Keras, in one form that every engine applies to each weight:
//!
//! ```text
//! first  += (gradient   - first)  * (1 - first_decay)
//! second += (gradient^2 - second) * (1 - second_decay)
//! weight -= step_size * first / (sqrt(second + epsilon_inside) + epsilon_outside)
//! ```

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The optimization algorithm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    /// Adam, with Keras's default constants.
    #[default]
    Adam,
    /// RMSprop, with Keras's default constants.
    Rmsprop,
}

/// The constants of the update formula in the module documentation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UpdateRule {
    /// Decay of the first moment (beta 1).
    pub first_decay: f32,
    /// Decay of the second moment (beta 2, or rho).
    pub second_decay: f32,
    /// Added before the square root.
    pub epsilon_inside: f32,
    /// Added after the square root.
    pub epsilon_outside: f32,
}

impl Optimizer {
    /// Returns this optimizer's constants.
    pub fn update_rule(self) -> UpdateRule {
        match self {
            Self::Adam => {
                UpdateRule { first_decay: 0.9, second_decay: 0.999, epsilon_inside: 0.0, epsilon_outside: 1e-7 }
            }
            Self::Rmsprop => {
                UpdateRule { first_decay: 0.0, second_decay: 0.9, epsilon_inside: 1e-7, epsilon_outside: 0.0 }
            }
        }
    }

    /// Returns `learning_rate` times Adam's bias correction at the zero-based `step_index`. RMSprop has no correction.
    pub fn compute_step_size(self, learning_rate: f64, step_index: usize) -> f32 {
        let UpdateRule { first_decay, second_decay, .. } = self.update_rule();
        let compute_correction = |decay: f32| 1.0 - f64::from(decay).powf(step_index as f64 + 1.0);
        match self {
            Self::Adam => {
                (learning_rate * compute_correction(second_decay).sqrt() / compute_correction(first_decay)) as f32
            }
            Self::Rmsprop => learning_rate as f32,
        }
    }
}
