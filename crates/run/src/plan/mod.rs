//! Validates a run and estimates its time and memory, before the traces are read.

mod memory;
mod time;

use crate::capture::Origin;
use crate::engines::{GpuCheck, estimate_cpu_epoch_seconds, should_probe_gpu};
use crate::text::format_duration;
use crate::{EnginePreference, Monitor, Settings};
use sca::entropy::Attacks;
use sca::{Result, ensure, format_thousands};
use serde::{Deserialize, Serialize};
use train::Network;
use ts_rs::TS;

const MAX_WINDOW_SAMPLES: usize = 100_000;
/// The memory limit. A wasm module can address 4 GiB, and needs headroom to grow its buffers.
pub const MAX_MEMORY_BYTES: u64 = 2 << 30;
/// A point takes up to 54 characters in a saved run, and Chromium limits a string to 2^29 characters.
const MAX_POINTS: u64 = 9_000_000;
const SLOW_SECONDS: f64 = 60.0;

/// A validated run with its estimated costs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The settings, with the subset resolved.
    pub settings: Settings,
    pub data: Origin,
    pub network: Network,
    /// The traces per attack, assuming that no row is removed.
    pub attack_traces: usize,
    /// The estimated peak memory growth of the tab.
    pub memory_bytes: f64,
    /// The estimated duration on the CPU, including attacks. Null unless it is long.
    #[serde(rename = "slow")]
    pub duration_warning: Option<String>,
    #[serde(rename = "tryGpu")]
    pub should_probe_gpu: bool,
}

impl Plan {
    /// Validates `settings` against `data`, and estimates the costs.
    pub fn new(mut settings: Settings, data: Origin) -> Result<Self> {
        settings.target.validate()?;
        settings.training.validate()?;
        let rows = settings.subset.resolve(&data.shape)?;
        settings.subset = (&rows).into();
        let monitored_rows = if settings.stop.monitor == Monitor::Test { &rows.test } else { &rows.validation };
        let stop = settings.stop.resolve(monitored_rows.len())?;
        let attacks = stop.monitoring_attacks();

        let (model, sample_count) = (settings.training.model, rows.samples.len());
        let min_sample_count = model.min_sample_count();
        ensure!(
            sample_count >= min_sample_count,
            InvalidSubset at "subset.samples",
            "This model needs a window of {min_sample_count} samples or more, and has {sample_count}. Widen subset.samples."
        );
        check_window(sample_count)?;
        let network = Network { model, sample_count, class_count: settings.target.class_count() };
        let memory_bytes = memory::estimate_peak_bytes(&settings, &rows, &network, &data.shape, attacks.point_count());
        check_memory(memory_bytes)?;
        check_curves(settings.training.epochs, attacks, stop.test_attacks(rows.test.len()))?;

        let training_seconds = estimate_cpu_epoch_seconds(&network, rows.train.len(), &settings);
        let epoch_seconds = training_seconds + time::estimate_monitoring_seconds(&network, &stop, monitored_rows.len());
        let final_seconds = time::estimate_final_seconds(&network, &stop, monitored_rows.len(), rows.test.len());
        let total_seconds = epoch_seconds * settings.training.epochs as f64 + final_seconds;
        // A GPU accelerates only the training, not the attacks.
        let prefix =
            if training_seconds > epoch_seconds / 2.0 { "Without a GPU, expect" } else { "With these attacks, expect" };
        let duration_warning = (total_seconds > SLOW_SECONDS).then(|| {
            format!(
                "{prefix} about {} an epoch, and {} if the rule never fires.",
                format_duration(epoch_seconds),
                format_duration(total_seconds)
            )
        });
        let try_gpu = should_probe_gpu(&settings, training_seconds);
        Ok(Self {
            settings,
            data,
            network,
            attack_traces: attacks.trace_count,
            memory_bytes: memory_bytes as f64,
            duration_warning,
            should_probe_gpu: try_gpu,
        })
    }
}

/// Fails if `sample_count` exceeds the window limit.
pub fn check_window(sample_count: usize) -> Result<()> {
    ensure!(
        sample_count <= MAX_WINDOW_SAMPLES,
        TooLarge at "subset.samples",
        "The window has {} samples, and the limit is {}. Narrow subset.samples.",
        format_thousands(sample_count),
        format_thousands(MAX_WINDOW_SAMPLES)
    );
    Ok(())
}

/// Fails if `bytes` exceeds the memory limit.
pub fn check_memory(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_MEMORY_BYTES,
        TooLarge,
        "This would need {} MB of memory, and the limit is {} MB. Choose fewer traces, samples or epochs, or a smaller \
         batch.",
        format_thousands(bytes / 1_000_000),
        format_thousands(MAX_MEMORY_BYTES / 1_000_000)
    );
    Ok(())
}

/// Checks that the curves fit in a saved run, which is one string whose length browsers limit.
pub fn check_curves(epochs: usize, monitoring_attacks: Attacks, test_attacks: Attacks) -> Result<()> {
    // A report holds up to four tests: the network's, an earlier one, the baseline's and the control's.
    let point_count = epochs as u64 * monitoring_attacks.point_count() as u64 + 4 * test_attacks.point_count() as u64;
    ensure!(
        point_count <= MAX_POINTS,
        TooLarge at "stop.step",
        "The curves would have {} points in all, and a saved run can hold {}. Raise stop.step, or choose fewer epochs \
         or fewer traces in each attack.",
        format_thousands(point_count),
        format_thousands(MAX_POINTS)
    );
    Ok(())
}

impl GpuCheck {
    /// Creates the probe workload for a plan.
    pub fn from_plan(Plan { settings, network, data, .. }: &Plan) -> Self {
        Self {
            is_requested: settings.engine == EnginePreference::Webgpu,
            network: *network,
            optimizer: settings.training.optimizer,
            batch_size: settings.training.batch_size,
            kernels: settings.kernels,
            sample_type: data.shape.sample_type,
        }
    }
}
