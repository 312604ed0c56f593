//! The engines that depend on burn: its modules with autodiff, and fused CubeCL kernels. See `docs/engines.md`.

mod backend;
mod check;
mod fused;
mod gpu;
mod modules;
pub mod slice_sizer;
mod validation;

pub use backend::Backend;
pub use check::VerifiedBackend;
pub use validation::ValidatingEngine;
