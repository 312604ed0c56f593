//! Models, learning-rate schedules, optimizers, and the SIMD engine, which does not depend on burn.

pub mod check;
pub mod engine;
mod initialization;
pub mod network;
pub mod optimizer;
mod scaling;
mod schedule;
pub mod simd;
pub mod timing;

pub use engine::{Engine, EngineConfig, Kernels, Pass, Progress, State};
pub use initialization::Initialization;
pub use network::{Model, Network};
pub use optimizer::Optimizer;
pub use scaling::Scaling;
pub use schedule::{Schedule, Training};
