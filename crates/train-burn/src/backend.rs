//! Backend selection and engine construction.

use crate::ValidatingEngine;
use crate::fused::{FusedGpuEngine, ProgramCache};
use crate::gpu::Gpu;
use crate::modules::ModulesEngine;
use sca::{Result, SampleType};
use std::rc::Rc;
use train::EngineConfig;

/// A compute device and its cache of compiled kernels.
#[derive(Clone)]
pub struct Backend {
    /// `None` selects flex, burn's CPU backend.
    gpu: Option<Rc<Gpu>>,
    programs: Rc<ProgramCache>,
}

impl Backend {
    /// Creates the CPU backend.
    pub fn flex() -> Self {
        Self { gpu: None, programs: Rc::default() }
    }

    /// Opens a WebGPU device.
    pub async fn webgpu() -> Result<Self> {
        Ok(Self { gpu: Some(Rc::new(Gpu::open().await?)), programs: Rc::default() })
    }

    /// Creates the fused engine if `config` requests it and the model and backend support it, otherwise the modules
    /// engine.
    pub fn create_engine(
        &self,
        config: EngineConfig,
        sample_type: SampleType,
        labels: Vec<u8>,
    ) -> Result<ValidatingEngine> {
        match &self.gpu {
            Some(gpu) if config.kernels.are_fused_for(config.network.model) => {
                ValidatingEngine::new(config, sample_type, labels, |config, labels| {
                    FusedGpuEngine::new(Rc::clone(gpu), &self.programs, config, sample_type, labels)
                })
            }
            gpu => ValidatingEngine::new(config, sample_type, labels, |config, labels| {
                ModulesEngine::new(gpu.clone(), config, sample_type, labels)
            }),
        }
    }
}
