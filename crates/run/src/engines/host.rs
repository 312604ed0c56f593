//! The interface to the environment that a worker runs in.

use super::{EngineName, GpuCheck, Probe};
use crate::Settings;
use crate::capture::Capture;
use async_trait::async_trait;
use formats::{Predictions, Requirement};
use sca::{Code, Error, Result, Traces};
use std::future::ready;
use std::pin::Pin;
use train::{Engine, EngineConfig};

/// The services that a worker needs from its environment. The default methods suit a host without burn.
#[async_trait(?Send)]
pub trait Host {
    /// Opens the capture, which must provide the fields in `requirement`.
    fn open_capture(&self, settings: &Settings, requirement: Requirement) -> Result<Capture>;

    /// Returns a monotonic time in milliseconds.
    fn now_ms(&self) -> f64;

    /// Processes pending messages, such as the result of a GPU probe, without blocking.
    async fn poll_messages(&self) {}

    /// Opens the external predictions.
    fn open_predictions(&self) -> Result<Predictions> {
        Predictions::open(&[])
    }

    /// Starts a GPU probe immediately, so that the GPU initializes while the traces load.
    fn probe_gpu(&self, _: GpuCheck) -> Pin<Box<dyn Future<Output = Probe>>> {
        Box::pin(ready(Probe::Absent))
    }

    /// Creates a burn engine for the given training set.
    async fn create_burn_engine(
        &self,
        _: EngineName,
        _: &EngineConfig,
        _: &Traces,
        _labels: &[u8],
    ) -> Result<Box<dyn Engine>> {
        Err(Error::new(Code::InvalidSettings, "This program has no burn. Choose v1 or v2, with the fused kernels."))
    }

    /// Frees the resources that were allocated for this engine.
    fn free_burn(&self, _: EngineName) {}
}
