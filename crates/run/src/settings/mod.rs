//! The user's settings and their defaults.

mod audit;
mod axis;
mod parse;
mod stop;
mod subset;

pub use audit::AuditSettings;
pub use axis::Axis;
pub use parse::parse;
pub use stop::{Monitor, RuleChange, Stop};
pub use subset::{ResolvedSubset, Subset, validate_range};

use sca::Target;
use sca::entropy::Order;
use sca::random::{SeededRng, Stream, create_rng};
use serde::{Deserialize, Serialize};
use train::{Kernels, Model, Training};
use ts_rs::TS;

/// The settings of a run on one key byte.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Settings {
    pub subset: Subset,
    pub target: Target,
    pub align: Align,
    pub training: Training,
    pub stop: Stop,
    pub engine: EnginePreference,
    pub kernels: Kernels,
    pub seed: u32,
    pub seeds: Seeds,
    /// Shuffles the labels, for a control run in which no attack should succeed.
    pub shuffle_labels: bool,
}

/// Separate seeds. Each one that is null defaults to `seed`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
pub struct Seeds {
    /// Seeds the simulated device, its keys and its traces.
    pub device: Option<u32>,
    /// Seeds the initial weights, and the order of the training traces.
    pub weights: Option<u32>,
    /// Seeds the traces that each attack draws, and a control run's shuffle.
    pub attacks: Option<u32>,
}

/// The engine that the user requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
#[ts(rename = "Preference")]
pub enum EnginePreference {
    /// Uses a hardware adapter that passes a check against the CPU, unless the CPU would finish sooner.
    #[default]
    Auto,
    /// Accepts a software adapter too, and never falls back.
    Webgpu,
    Cpu,
}

/// Whether shifted traces are aligned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Align {
    /// Aligns shifted traces, except for the jitter model.
    #[default]
    Auto,
    Off,
}

impl Settings {
    /// Whether traces are aligned. They are not for the jitter model, which handles shifts itself.
    pub fn is_alignment_enabled(&self) -> bool {
        self.align == Align::Auto && self.training.model != Model::Jitter
    }

    /// Returns the seed of the simulated device.
    pub fn device_seed(&self) -> u32 {
        self.seeds.device.unwrap_or(self.seed)
    }

    /// Returns the seed of the initial weights and the training order.
    pub fn weights_seed(&self) -> u32 {
        self.seeds.weights.unwrap_or(self.seed)
    }

    /// Returns the seed of the attacks.
    pub fn attacks_seed(&self) -> u32 {
        self.seeds.attacks.unwrap_or(self.seed)
    }

    /// Creates the generator for `stream` and `index` from the attack seed.
    pub fn create_attack_rng(&self, stream: Stream, index: usize) -> SeededRng {
        create_rng(self.attacks_seed(), stream, index)
    }

    /// Returns the trace order of the attacks on the monitored set after `epoch`. Epoch 0 is used to compare finished
    /// models.
    pub fn monitoring_order(&self, epoch: usize) -> Order<'static> {
        Order::Random(self.create_attack_rng(Stream::Attacks, epoch))
    }

    /// Returns the trace order of the attacks on the test set.
    pub fn test_order(&self) -> Order<'static> {
        Order::Random(self.create_attack_rng(Stream::FinalAttacks, 0))
    }
}
