//! The WebGPU device and its error handling. WebGPU reports errors asynchronously, and reads return stale data after
//! one.

use crate::slice_sizer::get_elapsed_ms;
use burn_wgpu::{WgpuSetup, wgpu};
use sca::{Code, Error, Result, ensure};
use std::cell::OnceCell;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use web_time::Instant;

/// WebGPU's default `maxStorageBufferBindingSize`, which every adapter supports.
pub const MAX_BINDING_BYTES: usize = 128 << 20;

/// Resolves to the error, if any, of the calls made in [`Gpu::capture_errors`].
pub type ErrorScope = Pin<Box<dyn Future<Output = Result<()>>>>;

/// A buffer that is destroyed on drop, without waiting for JavaScript's garbage collector.
pub struct Buffer(wgpu::Buffer);

impl Deref for Buffer {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

/// A WebGPU device and its queue.
pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Latency from submitting an empty command buffer to its completion callback.
    pub round_trip_ms: f64,
    instance: wgpu::Instance,
    adapter: wgpu::Adapter,
    /// The first device-wide error: a device loss or an uncaptured error.
    failure: Arc<OnceLock<Error>>,
    cached_burn_device: OnceCell<Result<burn::tensor::Device>>,
}

impl Gpu {
    /// Requests a high-performance adapter and device, and measures `round_trip_ms`.
    pub async fn open() -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let options = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        let adapter =
            instance.request_adapter(&options).await.map_err(|_| to_unavailable_error("it offers no adapter"))?;
        // The fused kernels need only the defaults, but burn uses all of the adapter's features and limits.
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features(),
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(to_unavailable_error)?;

        let failure = Arc::new(OnceLock::new());
        let callback_failure = Arc::clone(&failure);
        device.set_device_lost_callback(move |_, reason| _ = callback_failure.set(to_device_lost_error(reason)));
        let gpu =
            Self { device, queue, round_trip_ms: 0.0, instance, adapter, failure, cached_burn_device: OnceCell::new() };
        Ok(Self { round_trip_ms: gpu.measure_round_trip().await?, ..gpu })
    }

    /// Returns the median of three round trips: the first may include device start-up, or begin just before a timer
    /// tick.
    async fn measure_round_trip(&self) -> Result<f64> {
        let mut durations_ms = [0.0; 3];
        for duration_ms in &mut durations_ms {
            let start_time = Instant::now();
            self.queue.submit([self.device.create_command_encoder(&Default::default()).finish()]);
            self.wait_for_queue().await?;
            *duration_ms = get_elapsed_ms(start_time);
        }
        durations_ms.sort_by(f64::total_cmp);
        Ok(durations_ms[1])
    }

    /// Registers this device with burn on first use. Only the modules engine needs it.
    pub fn get_burn_device(&self) -> Result<burn::tensor::Device> {
        let register_device = || {
            if !self.adapter.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
                return Err(to_unavailable_error("this model needs its timestamp-query feature"));
            }
            let setup = WgpuSetup {
                instance: self.instance.clone(),
                adapter: self.adapter.clone(),
                device: self.device.clone(),
                queue: self.queue.clone(),
                backend: self.adapter.get_info().backend,
            };
            let device = burn::tensor::Device::wgpu_options().setup(setup).init().map_err(to_unavailable_error)?;
            // Replaces CubeCL's error handler, which panics.
            let failure = Arc::clone(&self.failure);
            self.device.on_uncaptured_error(Arc::new(move |error| _ = failure.set(convert_wgpu_error(error))));
            Ok(device)
        };
        self.cached_burn_device.get_or_init(register_device).clone()
    }

    /// Runs `operation` inside WebGPU error scopes. Every use of an invalid object also fails, so a result is valid if
    /// the commands that produced it raised no error.
    pub fn capture_errors<T>(&self, operation: impl FnOnce() -> T) -> (T, ErrorScope) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [internal, validation, memory] =
            [Internal, Validation, OutOfMemory].map(|kind| self.device.push_error_scope(kind));
        let value = operation();
        let (memory, validation) = (memory.pop(), validation.pop());
        // wgpu panics when it reads an internal error. Discard that scope: later uses of the invalid object report the
        // failure.
        drop(internal);
        let scope =
            async move { memory.await.or(validation.await).map_or(Ok(()), |error| Err(convert_wgpu_error(error))) };
        (value, Box::pin(scope))
    }

    /// Returns the device-wide error, if one has occurred.
    pub fn check_status(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits until all submitted work has completed.
    pub async fn wait_for_queue(&self) -> Result<()> {
        let (sender, receiver) = async_channel::bounded(1);
        self.queue.on_submitted_work_done(move || _ = sender.try_send(()));
        receiver.recv().await.map_err(to_device_lost_error)?;
        self.check_status()
    }

    /// Reads the first `value_count` values of a mappable buffer, after pending writes to it have completed.
    pub async fn read_buffer(&self, buffer: &Buffer, value_count: usize) -> Result<Vec<f32>> {
        let byte_range = ..(value_count * size_of::<f32>()) as u64;
        let (sender, receiver) = async_channel::bounded(1);
        buffer.map_async(wgpu::MapMode::Read, byte_range, move |mapped| _ = sender.try_send(mapped));
        let values = match receiver.recv().await.map_err(to_device_lost_error)? {
            Ok(()) => buffer
                .get_mapped_range(byte_range)
                .map(|view| bytemuck::pod_collect_to_vec(&view[..]))
                .map_err(to_device_lost_error),
            Err(error) => Err(to_device_lost_error(error)),
        };
        buffer.unmap();
        self.check_status().and(values)
    }

    /// Creates a buffer with `usage` and `COPY_DST`.
    pub fn create_buffer(&self, byte_count: usize, usage: wgpu::BufferUsages) -> Buffer {
        let usage = usage | wgpu::BufferUsages::COPY_DST;
        let descriptor =
            wgpu::BufferDescriptor { label: None, size: byte_count as u64, usage, mapped_at_creation: false };
        Buffer(self.device.create_buffer(&descriptor))
    }
}

/// Fails with `BatchTooLarge` if `batch_size * trace_bytes` exceeds [`MAX_BINDING_BYTES`].
pub fn ensure_batch_fits(batch_size: usize, sample_count: usize, trace_bytes: usize) -> Result<()> {
    let max_batch_size = MAX_BINDING_BYTES / trace_bytes;
    ensure!(
        batch_size <= max_batch_size,
        BatchTooLarge at "training.batchSize",
        "This engine fits {} traces of {} samples in a batch, not {}. Choose a smaller batch or a shorter window.",
        sca::format_thousands(max_batch_size),
        sca::format_thousands(sample_count),
        sca::format_thousands(batch_size)
    );
    Ok(())
}

fn to_unavailable_error(cause: impl ToString) -> Error {
    Error::new(
        Code::NoWebgpu,
        format!("This browser's WebGPU cannot be used: {}. Choose the CPU engine.", cause.to_string()),
    )
}

fn to_device_lost_error(cause: impl ToString) -> Error {
    Error::new(
        Code::GpuLost,
        format!("The GPU was lost ({}). Train again, or choose the CPU engine.", cause.to_string()),
    )
}

/// Wraps `cause` in a `GpuFailed` error.
pub fn to_gpu_error(cause: impl ToString) -> Error {
    Error::new(
        Code::GpuFailed,
        format!("A GPU operation failed ({}). Choose the CPU engine.", cause.to_string().trim()),
    )
}

fn convert_wgpu_error(error: wgpu::Error) -> Error {
    match error {
        wgpu::Error::OutOfMemory { .. } => Error::new(
            Code::GpuOutOfMemory,
            "The GPU ran out of memory. Choose fewer traces, a shorter window or the CPU engine.",
        ),
        other => to_gpu_error(other),
    }
}
