//! The fused WebGPU engine for Model_v1 and Model_v2: two dispatches per step, one readback per pass.

mod buffers;
mod kernels;
mod layout;
mod program;

pub use program::ProgramCache;

use crate::gpu::{ErrorScope, Gpu, ensure_batch_fits};
use crate::slice_sizer::{SliceSizer, get_elapsed_ms};
use crate::validation::LoadableEngine;
use async_trait::async_trait;
use buffers::{Shards, Workspace, parse_readback};
use kernels::gather::GATHER_WORKGROUP_SIZE;
use layout::{Layout, MAX_ROWS};
use program::Program;
use sca::{Result, SampleType, Traces, ensure, format_thousands};
use std::ops::Range;
use std::rc::Rc;
use train::simd::Predictor;
use train::{Engine, EngineConfig, Pass, Progress};
use web_time::Instant;

/// Trains with the fused kernels on the GPU, and predicts on the CPU.
pub struct FusedGpuEngine {
    gpu: Rc<Gpu>,
    program: Rc<Program>,
    config: EngineConfig,
    layout: Layout,
    labels: Vec<u8>,
    shards: Shards,
    workspace: Workspace,
    /// Error scopes of the calls made since the last slice.
    error_scopes: Vec<ErrorScope>,
    slice_sizer: SliceSizer,
    /// Rows in the current pass.
    pass_row_count: usize,
    completed_steps: usize,
}

impl FusedGpuEngine {
    /// Compiles the kernels, unless they are cached, and allocates buffers for one trace per label.
    pub fn new(
        gpu: Rc<Gpu>,
        programs: &ProgramCache,
        config: EngineConfig,
        sample_type: SampleType,
        labels: Vec<u8>,
    ) -> Result<Self> {
        let (layout, row_count) = (Layout::new(&config.network, config.batch_size), labels.len());
        ensure_batch_fits(layout.batch_size, layout.sample_count, layout.record_bytes())?;
        ensure!(
            row_count < MAX_ROWS,
            TooManyTraces,
            "WebGPU trains on fewer than {} traces, not {}. Choose fewer.",
            format_thousands(MAX_ROWS),
            format_thousands(row_count)
        );
        gpu.check_status()?;
        let (resources, scope) = gpu.capture_errors(|| -> Result<_> {
            let program = programs.get_or_compile(&gpu, (layout, config.optimizer, sample_type))?;
            let shards = Shards::new(&gpu, row_count, layout.sample_count, sample_type);
            let workspace = Workspace::new(&gpu, &program, &layout, &shards, &config.scaling, row_count);
            Ok((program, shards, workspace))
        });
        let (program, shards, workspace) = resources?;
        let (error_scopes, slice_sizer) = (vec![scope], SliceSizer::new(gpu.round_trip_ms));
        Ok(Self {
            gpu,
            program,
            config,
            layout,
            labels,
            shards,
            workspace,
            error_scopes,
            slice_sizer,
            pass_row_count: 0,
            completed_steps: 0,
        })
    }

    /// Submits at most `layout.ring_steps` steps. The kernels maintain the step counter, so a dispatch needs no
    /// arguments.
    fn submit_steps(&self, steps: Range<usize>) {
        let Self { gpu, program, layout, workspace, .. } = self;
        let rows = steps.start * layout.batch_size..self.pass_row_count.min(steps.end * layout.batch_size);
        let is_last_submission = rows.end == self.pass_row_count;
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        let mut compute_pass = encoder.begin_compute_pass(&Default::default());

        compute_pass.set_pipeline(&program.gather);
        for bind_group in &workspace.gather_bind_groups {
            compute_pass.set_bind_group(0, bind_group, &[]);
            compute_pass.dispatch_workgroups(
                layout.vectors_per_row.div_ceil(GATHER_WORKGROUP_SIZE) as u32,
                rows.len() as u32,
                1,
            );
        }
        compute_pass.set_bind_group(0, &workspace.step_bind_group, &[]);
        let mut dispatch = |pipeline, workgroup_count: usize| {
            compute_pass.set_pipeline(pipeline);
            compute_pass.dispatch_workgroups(workgroup_count as u32, 1, 1);
        };
        let stem_workgroup_count = layout.workgroup_count + layout.head_workgroup_count();
        for first_row in rows.step_by(layout.batch_size) {
            dispatch(&program.update_and_stem, stem_workgroup_count);
            dispatch(&program.head, layout.batch_size.min(self.pass_row_count - first_row));
        }
        if is_last_submission {
            // Apply the last step's pending update.
            dispatch(&program.update_and_stem, stem_workgroup_count);
        }
        drop(compute_pass);
        if is_last_submission {
            let byte_count = 4 * layout.state_length(self.pass_row_count) as u64;
            encoder.copy_buffer_to_buffer(&workspace.state, 0, &workspace.readback, 0, byte_count);
        }
        gpu.queue.submit([encoder.finish()]);
    }
}

impl LoadableEngine for FusedGpuEngine {
    fn store_rows(&mut self, first_row: usize, bytes: &[u8]) {
        self.error_scopes.push(self.gpu.capture_errors(|| self.shards.store_rows(&self.gpu, first_row, bytes)).1);
    }
}

#[async_trait(?Send)]
impl Engine for FusedGpuEngine {
    fn begin(&mut self, pass: Pass) {
        (self.pass_row_count, self.completed_steps) = (pass.rows.len(), 0);
        let Self { gpu, program, config, layout, labels, shards, workspace, error_scopes, pass_row_count, .. } = self;
        let ((), scope) = gpu.capture_errors(|| {
            if *pass_row_count > workspace.capacity {
                *workspace = Workspace::new(gpu, program, layout, shards, &config.scaling, *pass_row_count);
            }
            workspace.upload_pass(gpu, layout, &pass, labels);
        });
        error_scopes.push(scope);
    }

    async fn advance(&mut self) -> Result<Progress> {
        let (start_time, ring_steps, step_count) =
            (Instant::now(), self.layout.ring_steps, self.pass_row_count.div_ceil(self.layout.batch_size));
        let slice_steps = self.slice_sizer.next_step_count(step_count - self.completed_steps);
        let end_step = self.completed_steps + slice_steps;
        let submit_all = || {
            (self.completed_steps..end_step)
                .step_by(ring_steps)
                .for_each(|first_step| self.submit_steps(first_step..end_step.min(first_step + ring_steps)))
        };
        let ((), scope) = self.gpu.capture_errors(submit_all);
        self.error_scopes.push(scope);
        self.completed_steps = end_step;

        let progress = if end_step < step_count {
            self.gpu.wait_for_queue().await.map(|()| Progress::Working { step_count: end_step })
        } else {
            let values =
                self.gpu.read_buffer(&self.workspace.readback, self.layout.state_length(self.pass_row_count)).await;
            values
                .map(|values| parse_readback(&self.layout, &values))
                .map(|(state, loss)| Progress::Done { state, loss })
        };
        // Report a captured error first: it is more specific than the readback failure that it causes.
        for scope in self.error_scopes.drain(..) {
            scope.await?;
        }
        self.slice_sizer.record_slice(slice_steps, get_elapsed_ms(start_time));
        progress
    }

    /// Runs on the CPU, concurrently with the next epoch's training on the GPU.
    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>> {
        Ok(Predictor::new(&self.config.network, weights).predict(&self.config.scaling, traces, 0..traces.row_count()))
    }
}
