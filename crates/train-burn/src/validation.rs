//! Argument validation for engines. Calls come from another worker, and on a GPU an out-of-range index gives wrong
//! values instead of an error.

use async_trait::async_trait;
use sca::{Code, Error, Result, SampleType, Traces, ensure};
use train::{Engine, EngineConfig, Pass, Progress, Scaling};

/// An engine that receives its training traces in chunks.
pub(crate) trait LoadableEngine: Engine {
    /// Stores whole rows, starting at `first_row`.
    fn store_rows(&mut self, first_row: usize, bytes: &[u8]);
}

/// Wraps an engine, and validates the arguments and the order of calls.
pub struct ValidatingEngine {
    engine: Box<dyn LoadableEngine>,
    config: EngineConfig,
    sample_type: SampleType,
    row_count: usize,
    stored_row_count: usize,
    /// `Ok` while a valid pass is in progress; otherwise the error that `advance` returns.
    pass_status: Result<()>,
    /// The first error from `advance`. It is permanent, because a failed engine may have lost its traces.
    engine_status: Result<()>,
}

impl ValidatingEngine {
    pub(crate) fn new<E: LoadableEngine + 'static>(
        config: EngineConfig,
        sample_type: SampleType,
        labels: Vec<u8>,
        build_engine: impl FnOnce(EngineConfig, Vec<u8>) -> Result<E>,
    ) -> Result<Self> {
        validate_config(&config, &labels)?;
        let row_count = labels.len();
        let engine = Box::new(build_engine(config.clone(), labels)?);
        Ok(Self {
            engine,
            config,
            sample_type,
            row_count,
            stored_row_count: 0,
            pass_status: Err(create_no_pass_error()),
            engine_status: Ok(()),
        })
    }

    /// Appends whole rows to the training traces.
    pub fn append_rows(&mut self, bytes: &[u8]) -> Result<()> {
        let end_row = self.stored_row_count + self.count_rows(bytes)?;
        ensure!(end_row <= self.row_count, InvalidCall, "{end_row} traces were given for {} labels.", self.row_count);
        self.engine.store_rows(self.stored_row_count, bytes);
        self.stored_row_count = end_row;
        Ok(())
    }

    /// Parses whole rows as traces with this engine's sample count and sample type.
    pub fn parse_traces(&self, bytes: &[u8]) -> Result<Traces> {
        let mut traces = Traces::zeros(self.sample_type, self.count_rows(bytes)?, self.config.network.sample_count);
        traces.bytes_mut().copy_from_slice(bytes);
        Ok(traces)
    }

    fn count_rows(&self, bytes: &[u8]) -> Result<usize> {
        let (actual_count, row_bytes) = (bytes.len(), self.config.network.sample_count * self.sample_type.byte_size());
        ensure!(
            actual_count.is_multiple_of(row_bytes),
            InvalidCall,
            "{actual_count} bytes are not whole traces of {row_bytes} bytes."
        );
        Ok(actual_count / row_bytes)
    }

    fn validate_weights(&self, vector: &[f32]) -> Result<()> {
        let (actual_count, weight_count) = (vector.len(), self.config.network.weight_count());
        ensure!(
            actual_count == weight_count,
            InvalidCall,
            "The network has {weight_count} weights, not {actual_count}."
        );
        Ok(())
    }

    fn validate_pass(&self, Pass { state, rows, step_sizes }: &Pass) -> Result<()> {
        let Self { row_count, stored_row_count, .. } = *self;
        ensure!(
            stored_row_count == row_count,
            InvalidCall,
            "Only {stored_row_count} of {row_count} traces have been given."
        );
        for vector in [&state.weights, &state.first_moment, &state.second_moment] {
            self.validate_weights(vector)?;
        }
        let is_in_range = !rows.is_empty() && rows.iter().all(|&row| (row as usize) < row_count);
        ensure!(is_in_range, InvalidCall, "A pass needs at least one row, and only rows below {row_count}.");
        let (actual_count, step_count) = (step_sizes.len(), rows.len().div_ceil(self.config.batch_size));
        ensure!(
            actual_count == step_count,
            InvalidCall,
            "The pass has {step_count} steps and {actual_count} step sizes."
        );
        Ok(())
    }
}

#[async_trait(?Send)]
impl Engine for ValidatingEngine {
    fn begin(&mut self, pass: Pass) {
        self.pass_status = self.validate_pass(&pass).map(|()| self.engine.begin(pass));
    }

    async fn advance(&mut self) -> Result<Progress> {
        self.engine_status.clone().and(self.pass_status.clone())?;
        let progress = self.engine.advance().await;
        match &progress {
            Ok(Progress::Working { .. }) => {}
            Ok(Progress::Done { .. }) => self.pass_status = Err(create_no_pass_error()),
            Err(error) => self.engine_status = Err(error.clone()),
        }
        progress
    }

    async fn predict(&mut self, weights: &[f32], traces: &Traces) -> Result<Vec<f32>> {
        self.validate_weights(weights)?;
        self.engine.predict(weights, traces).await
    }
}

fn create_no_pass_error() -> Error {
    Error::new(Code::InvalidCall, "No pass is in progress: call begin first.")
}

fn validate_config(EngineConfig { network, batch_size, scaling, .. }: &EngineConfig, labels: &[u8]) -> Result<()> {
    let (sample_count, min_sample_count, class_count) =
        (network.sample_count, network.model.min_sample_count(), network.class_count);
    ensure!(
        sample_count >= min_sample_count,
        InvalidCall,
        "The model needs {min_sample_count} samples or more, not {sample_count}."
    );
    ensure!(*batch_size > 0 && !labels.is_empty(), InvalidCall, "A batch needs at least one trace.");
    let is_in_range = class_count <= 256 && labels.iter().all(|&label| usize::from(label) < class_count);
    ensure!(
        is_in_range,
        InvalidCall,
        "The class count is {class_count}; it must be at most 256 and greater than every label."
    );
    let is_compatible = match scaling {
        Scaling::PerPosition { minimum, factor } => minimum.len() == sample_count && factor.len() == sample_count,
        Scaling::PerTrace => !network.model.is_fused(),
    };
    ensure!(is_compatible, InvalidCall, "The scaling was not fitted for this model on {sample_count} samples.");
    Ok(())
}
