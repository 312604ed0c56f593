//! A capture is a source of traces and their metadata. It is opened once, and read through views.

pub(crate) mod alignment;
mod checks;
pub(crate) mod duplicates;
mod sets;
mod view;

pub use checks::{has_same_key, is_key_verified};
pub use sets::{Set, Sets};
pub use view::View;
pub(crate) use view::{DefectCounts, find_unwritten_rows};

use crate::Settings;
use formats::{InputFile, Mapping, Requirement};
use sca::{Device, Result, Shape, Simulator, TraceSource};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// A description of the traces' source, for the report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The format and shape of the files. It omits their names, which may hold a key.
    pub name: String,
    pub simulated: Option<Device>,
    /// A description of external predictions. If set, no model was trained here.
    pub predictions: Option<String>,
    pub shape: Shape,
}

/// An open trace source and its description.
pub struct Capture {
    pub origin: Origin,
    pub source: Box<dyn TraceSource>,
}

impl Capture {
    /// Wraps `source` under the display name `name`.
    pub fn new(name: String, source: impl TraceSource + 'static) -> Self {
        let origin = Origin { name, simulated: None, predictions: None, shape: source.shape() };
        Self { origin, source: Box::new(source) }
    }

    /// Opens `files`, which must provide the fields in `requirement`.
    pub fn from_files(files: &[InputFile], mapping: &Mapping, requirement: Requirement) -> Result<Self> {
        let source = formats::open(files, mapping, requirement)?;
        Ok(Self::new(source.get_label(), source))
    }

    /// Creates a simulated capture that leaks `settings.target`.
    pub fn simulated(device: Device, settings: &Settings) -> Result<Self> {
        settings.target.validate()?;
        let simulator = Simulator::new(device, settings.target, settings.device_seed())?;
        let mut capture = Self::new("Simulated AES device".into(), simulator);
        capture.origin.simulated = Some(device);
        Ok(capture)
    }
}
