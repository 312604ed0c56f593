//! The start-up check: compares the device's training results with the CPU's, and times both.

use crate::slice_sizer::get_elapsed_ms;
use crate::{Backend, ValidatingEngine};
use sca::{Code, Error, Result, SampleType, ensure};
use train::check::{MAX_TIMED_ROWS, SyntheticWorkload};
use train::timing::Timing;
use train::{Engine, Kernels, Network, Optimizer};
use web_time::Instant;

/// Maximum samples per compared pass, for the fused kernels and for burn's. Limits the CPU time to milliseconds.
const MAX_COMPARED_SAMPLES: [usize; 2] = [200_000, 3_000];

/// A backend whose results match the CPU's, with the engines that were compared.
pub struct VerifiedBackend {
    workload: SyntheticWorkload,
    device_engine: ValidatingEngine,
    cpu_engine: Box<dyn Engine>,
    max_cpu_rows: usize,
}

impl Backend {
    /// Compares a few training steps with the CPU's. Also compiles the shaders that an engine with the same settings
    /// will use.
    pub async fn verify(
        &self,
        network: Network,
        optimizer: Optimizer,
        batch_size: usize,
        kernels: Kernels,
        sample_type: SampleType,
    ) -> Result<VerifiedBackend> {
        ensure!(
            network.sample_count > 0 && network.class_count > 0,
            InvalidCall,
            "A network needs samples and classes."
        );
        let is_fused = kernels.are_fused_for(network.model);
        // Use 1.5 batches if `max_rows` allows it, so that a partial batch is tested too.
        let max_rows = MAX_COMPARED_SAMPLES[usize::from(!is_fused)] / network.sample_count;
        let row_count = max_rows.min(batch_size + batch_size / 2).max(2);
        let workload = SyntheticWorkload::new(network, optimizer, batch_size, kernels, sample_type, row_count);
        let create_loaded_engine = |backend: &Backend| {
            let mut engine = backend.create_engine(workload.config.clone(), sample_type, workload.labels.clone())?;
            engine.append_rows(workload.traces.bytes()).map(|()| engine)
        };

        let mut device_engine = create_loaded_engine(self)?;
        let mut cpu_engine: Box<dyn Engine> = if is_fused {
            Box::new(workload.create_simd_engine())
        } else {
            Box::new(create_loaded_engine(&Backend::flex())?)
        };
        let differences = workload.compare_engines(&mut device_engine, &mut *cpu_engine).await?;
        if let Some(mismatch) = differences.iter().find(|difference| !difference.is_within_tolerance()) {
            let (quantity, percent) = (mismatch.quantity, 100.0 * mismatch.tolerance);
            let message = format!(
                "On a trial, this GPU and the CPU disagree on the {quantity} by more than {percent:.0}%. Choose the CPU engine."
            );
            return Err(Error::new(Code::GpuCheckFailed, message));
        }
        // The SIMD engine's workspace holds at most `row_count` traces per batch.
        let max_cpu_rows = if is_fused && row_count < batch_size { row_count } else { MAX_TIMED_ROWS };
        Ok(VerifiedBackend { workload, device_engine, cpu_engine, max_cpu_rows })
    }
}

impl VerifiedBackend {
    /// Returns the timings of the device and the CPU, in that order.
    pub async fn measure_timings(mut self) -> Result<[Timing; 2]> {
        let start_time = Instant::now();
        let now_ms = &|| get_elapsed_ms(start_time);
        Ok([
            self.workload.time_engine(&mut self.device_engine, MAX_TIMED_ROWS, now_ms).await?,
            self.workload.time_engine(&mut *self.cpu_engine, self.max_cpu_rows, now_ms).await?,
        ])
    }
}
