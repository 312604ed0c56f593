//! The settings of an audit.

use crate::{Align, EnginePreference, Seeds, Settings, Stop, Subset, parse};
use sca::rule::Case;
use sca::{Result, ensure};
use serde::{Deserialize, Serialize};
use train::Training;
use ts_rs::TS;

/// The settings of an attack on all key bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct AuditSettings {
    pub subset: Subset,
    /// The key bytes to attack. Null means all 16.
    pub bytes: Option<Vec<usize>>,
    /// Whether to train networks after the closed-form attacks.
    pub networks: bool,
    pub training: Training,
    pub stop: Stop,
    pub align: Align,
    pub engine: EnginePreference,
    pub seed: u32,
    pub seeds: Seeds,
    /// The worker count. Null means one per core, limited by memory.
    pub workers: Option<usize>,
}

impl Default for AuditSettings {
    fn default() -> Self {
        let Settings { subset, training, stop, align, engine, seed, seeds, .. } = Settings::default();
        let stop = Stop { case: Case::Best, ..stop };
        Self { subset, bytes: None, networks: true, training, stop, align, engine, seed, seeds, workers: None }
    }
}

impl AuditSettings {
    /// Parses `json`. `stop.case` defaults to `Case::Best`.
    pub fn parse(json: &str) -> Result<Self> {
        let mut settings: Self = parse("", json)?;
        if parse::<serde_json::Value>("", json)?["stop"]["case"].is_null() {
            settings.stop.case = Case::Best;
        }
        Ok(settings)
    }

    /// Checks the settings that do not depend on the capture.
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.workers != Some(0), InvalidSettings at "workers", "workers is 0; choose 1 or more.");
        let are_valid_bytes = |bytes: &Vec<usize>| !bytes.is_empty() && bytes.iter().all(|&byte| byte < 16);
        ensure!(self.bytes.iter().all(are_valid_bytes), InvalidSettings at "bytes", "bytes must list some of 0 to 15.");
        self.training.validate()?;
        self.stop.resolve(usize::MAX).map(drop)
    }

    /// Returns the bytes to attack, sorted and without duplicates.
    pub fn selected_bytes(&self) -> Vec<usize> {
        (0..16).filter(|byte| self.bytes.as_ref().is_none_or(|bytes| bytes.contains(byte))).collect()
    }

    /// Converts to the settings of a single-byte run, with the default target.
    pub fn to_run_settings(&self) -> Settings {
        let Self { subset, training, stop, align, engine, seed, seeds, .. } = *self;
        Settings { subset, training, stop, align, engine, seed, seeds, ..Settings::default() }
    }
}
