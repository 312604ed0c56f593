//! The fused CPU engine for Model_v1 and Model_v2, on 128-bit SIMD. It uses no FMA instructions, so results are
//! bit-identical on every machine.

mod head;
mod layout;
mod math;
mod norm;
mod predict;
mod products;
pub mod row_ops;
mod stem;
mod step;

pub use predict::Predictor;

use crate::optimizer::UpdateRule;
use crate::{Engine, EngineConfig, Pass, Progress, State};
use async_trait::async_trait;
use layout::Layout;
use sca::{Result, Traces};
use std::rc::Rc;
use step::{Batch, Workspace};
use wide::f32x4;

/// The cost of about 10 ms of work, where each trace costs `sample_count + class_count`.
const SLICE_COST: usize = 2_000_000;

/// Trains v1 or v2 on the calling thread.
pub struct SimdEngine {
    config: EngineConfig,
    traces: Rc<Traces>,
    labels: Rc<[u8]>,
    layout: Layout,
    workspace: Workspace,
    gradients: Vec<f32x4>,
    pass: PackedPass,
}

#[derive(Default)]
struct PackedPass {
    weights: Vec<f32x4>,
    first_moment: Vec<f32x4>,
    second_moment: Vec<f32x4>,
    rows: Vec<u32>,
    step_sizes: Vec<f32>,
    completed_steps: usize,
    loss_sum: f64,
}

impl SimdEngine {
    /// Creates an engine for `traces` and their `labels`. Panics if the model is not [fused](crate::Model::is_fused).
    pub fn new(config: EngineConfig, traces: Rc<Traces>, labels: Rc<[u8]>) -> Self {
        let layout = Layout::new(&config.network);
        let workspace = Workspace::new(&layout, traces.width, config.batch_size.min(labels.len()));
        Self {
            gradients: layout.create_zeros(),
            config,
            traces,
            labels,
            layout,
            workspace,
            pass: PackedPass::default(),
        }
    }

    fn run_step(&mut self) {
        let Self { config, traces, layout, pass, .. } = self;
        let rows = &pass.rows[pass.completed_steps * config.batch_size..];
        let labels: Vec<u8> = rows.iter().take(config.batch_size).map(|&row| self.labels[row as usize]).collect();
        // wasm has no prefetch instruction. Reading one byte per cache line of the batch lets the cache misses overlap.
        let cache_lines =
            rows[..labels.len()].iter().flat_map(|&row| traces.row_bytes(row as usize).iter().step_by(64));
        std::hint::black_box(cache_lines.fold(0, |combined, byte| combined | byte));
        let read_trace = |index: usize, output: &mut [f32]| config.scaling.apply(traces, rows[index] as usize, output);
        let (mut weights, mut gradients) =
            (layout.split_views(&mut pass.weights), layout.split_views(&mut self.gradients));
        let loss = self.workspace.compute_gradients(
            layout,
            &mut weights,
            &mut gradients,
            &Batch { labels: &labels, read_trace: &read_trace },
        );
        pass.loss_sum += f64::from(loss);
        pass.apply_update(config.optimizer.update_rule(), &self.gradients);
    }
}

impl PackedPass {
    #[inline(never)]
    fn apply_update(&mut self, rule: UpdateRule, gradients: &[f32x4]) {
        let [first_rate, second_rate, epsilon_inside, epsilon_outside, step_size] = [
            1.0 - rule.first_decay,
            1.0 - rule.second_decay,
            rule.epsilon_inside,
            rule.epsilon_outside,
            self.step_sizes[self.completed_steps],
        ]
        .map(f32x4::splat);
        let moments = self.first_moment.iter_mut().zip(&mut self.second_moment);
        for ((weight, (first_moment, second_moment)), &gradient) in self.weights.iter_mut().zip(moments).zip(gradients)
        {
            *first_moment += (gradient - *first_moment) * first_rate;
            *second_moment += (gradient * gradient - *second_moment) * second_rate;
            *weight -= step_size * *first_moment / ((*second_moment + epsilon_inside).sqrt() + epsilon_outside);
        }
        self.completed_steps += 1;
    }
}

#[async_trait(?Send)]
impl Engine for SimdEngine {
    fn begin(&mut self, Pass { state, rows, step_sizes }: Pass) {
        self.pass = PackedPass {
            weights: self.layout.pack_weights(&state.weights),
            first_moment: self.layout.pack(&state.first_moment),
            second_moment: self.layout.pack(&state.second_moment),
            rows,
            step_sizes,
            ..PackedPass::default()
        };
    }

    async fn advance(&mut self) -> Result<Progress> {
        // The weight update costs about as much as four traces.
        let step_cost =
            (self.config.batch_size + 4) * (self.config.network.sample_count + self.config.network.class_count);
        let step_count = self.pass.step_sizes.len();
        for _ in 0..SLICE_COST.div_ceil(step_cost).min(step_count - self.pass.completed_steps) {
            self.run_step();
        }
        let Self { pass, layout, .. } = self;
        if pass.completed_steps < step_count {
            return Ok(Progress::Working { step_count: pass.completed_steps });
        }
        let state = State {
            weights: layout.unpack(&pass.weights),
            first_moment: layout.unpack(&pass.first_moment),
            second_moment: layout.unpack(&pass.second_moment),
        };
        Ok(Progress::Done { state, loss: (pass.loss_sum / pass.rows.len() as f64) as f32 })
    }

    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>> {
        Ok(Predictor::new(&self.config.network, weights).predict(&self.config.scaling, traces, 0..traces.row_count()))
    }
}
