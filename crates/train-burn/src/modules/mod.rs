//! The reference engine: burn modules and autodiff, for every model, on WebGPU or flex.

mod model;
mod operations;
mod step;

use crate::gpu::{Gpu, ensure_batch_fits, to_gpu_error};
use crate::slice_sizer::{SliceSizer, get_elapsed_ms};
use crate::validation::LoadableEngine;
use async_trait::async_trait;
use burn::tensor::{Device, Tensor, TensorData};
use model::Classifier;
use sca::{Result, SampleType, Traces};
use std::rc::Rc;
use step::{DeviceState, split_parameters, upload_vector};
use train::{Engine, EngineConfig, Network, Pass, Progress, State};
use web_time::Instant;

/// Target size of the largest activation tensor during prediction.
const MAX_PREDICTION_BYTES: usize = 8 << 20;

/// Trains and predicts with burn's modules.
pub struct ModulesEngine {
    executor: Executor,
    config: EngineConfig,
    traces: Traces,
    labels: Vec<u8>,
    slice_sizer: SliceSizer,
    pass: Option<Pass>,
    /// Created by the first slice of a pass.
    device_state: Option<DeviceState>,
    completed_steps: usize,
}

struct Executor {
    device: Device,
    gpu: Option<Rc<Gpu>>,
}

impl Executor {
    /// Runs `operations`, waits for their completion and checks for GPU errors.
    async fn run<T>(&self, operations: impl FnOnce() -> T) -> Result<T> {
        let Some(gpu) = &self.gpu else { return Ok(operations()) };
        gpu.check_status()?;
        let ((value, flush_result), scope) = gpu.capture_errors(|| (operations(), self.device.flush()));
        gpu.wait_for_queue().await?;
        scope.await?;
        flush_result.map_err(to_gpu_error)?;
        Ok(value)
    }

    async fn read_tensor(&self, operations: impl FnOnce() -> Tensor<1>) -> Result<Vec<f32>> {
        let data = self.run(operations).await?.into_data_async().await;
        self.gpu.as_deref().map_or(Ok(()), Gpu::check_status)?;
        data.map_err(to_gpu_error)?.try_into_vec().map_err(to_gpu_error)
    }
}

impl ModulesEngine {
    /// Creates an engine on `gpu`, or on flex if it is `None`, with space for one trace per label.
    pub fn new(gpu: Option<Rc<Gpu>>, config: EngineConfig, sample_type: SampleType, labels: Vec<u8>) -> Result<Self> {
        let sample_count = config.network.sample_count;
        ensure_batch_fits(config.batch_size, sample_count, get_activation_bytes(&config.network))?;
        let device = gpu.as_deref().map_or_else(|| Ok(Device::flex()), Gpu::get_burn_device)?;
        let traces = Traces::zeros(sample_type, labels.len(), sample_count);
        let slice_sizer = SliceSizer::new(gpu.as_ref().map_or(0.0, |gpu| gpu.round_trip_ms));
        let executor = Executor { device, gpu };
        Ok(Self { executor, config, traces, labels, slice_sizer, pass: None, device_state: None, completed_steps: 0 })
    }
}

/// Returns the size of one trace's largest activation, the first convolution's output.
fn get_activation_bytes(Network { model, sample_count, .. }: &Network) -> usize {
    sample_count / model.input_pool_size() * model.conv_blocks()[0].filter_count * size_of::<f32>()
}

/// Returns the scaled `rows` as a `[row_count, sample_count]` tensor.
fn create_input_tensor(
    config: &EngineConfig,
    traces: &Traces,
    rows: impl ExactSizeIterator<Item = usize>,
    device: &Device,
) -> Tensor<2> {
    let shape = [rows.len(), traces.width];
    let mut scaled = vec![0.0; rows.len() * traces.width];
    for (row, scaled_row) in rows.zip(scaled.chunks_exact_mut(traces.width)) {
        config.scaling.apply(traces, row, scaled_row);
    }
    Tensor::from_data(TensorData::new(scaled, shape), device)
}

impl LoadableEngine for ModulesEngine {
    fn store_rows(&mut self, first_row: usize, bytes: &[u8]) {
        let byte_offset = first_row * self.traces.row_bytes(0).len();
        self.traces.bytes_mut()[byte_offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

#[async_trait(?Send)]
impl Engine for ModulesEngine {
    fn begin(&mut self, pass: Pass) {
        (self.pass, self.device_state, self.completed_steps) = (Some(pass), None, 0);
    }

    async fn advance(&mut self) -> Result<Progress> {
        let Self { executor, config, traces, labels, slice_sizer, pass, device_state, completed_steps } = self;
        let Pass { state, rows, step_sizes } = pass.as_ref().expect("a pass has begun");
        let (start_time, slice_steps) =
            (Instant::now(), slice_sizer.next_step_count(step_sizes.len() - *completed_steps));
        let batches = rows.chunks(config.batch_size).zip(step_sizes).skip(*completed_steps).take(slice_steps);
        let train_slice = || {
            let initial_state = device_state.take().unwrap_or_else(|| DeviceState::new(state, &executor.device));
            batches.fold(initial_state, |device_state, (rows, &step_size)| {
                let rows = rows.iter().map(|&row| row as usize);
                let labels: Vec<u8> = rows.clone().map(|row| labels[row]).collect();
                device_state.train_step(
                    config,
                    create_input_tensor(config, traces, rows, &executor.device),
                    &labels,
                    step_size,
                )
            })
        };
        let trained_state = executor.run(train_slice).await?;
        slice_sizer.record_slice(slice_steps, get_elapsed_ms(start_time));
        *completed_steps += slice_steps;
        if *completed_steps < step_sizes.len() {
            *device_state = Some(trained_state);
            return Ok(Progress::Working { step_count: *completed_steps });
        }
        let values = executor.read_tensor(|| trained_state.into_flat()).await?;
        let (loss, state) = values.split_last().expect("the loss follows the state");
        Ok(Progress::Done { state: State::from_flat(state), loss: loss / rows.len() as f32 })
    }

    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>> {
        let Self { executor, config, .. } = self;
        let (network, device, row_count) = (&config.network, &executor.device, traces.row_count());
        let model = executor
            .run(|| Classifier::new(network, &split_parameters(network, &upload_vector(weights, device))))
            .await?;
        let chunk_rows = MAX_PREDICTION_BYTES.div_ceil(get_activation_bytes(network));
        let mut log_probabilities = Vec::with_capacity(row_count * network.class_count);
        for first_row in (0..row_count).step_by(chunk_rows) {
            let forward = || {
                model
                    .forward(create_input_tensor(
                        config,
                        traces,
                        first_row..row_count.min(first_row + chunk_rows),
                        device,
                    ))
                    .flatten(0, 1)
            };
            log_probabilities.extend(executor.read_tensor(forward).await?);
        }
        Ok(log_probabilities)
    }
}
