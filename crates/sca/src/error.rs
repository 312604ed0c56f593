//! The error and warning types of all Stillpoint crates.

use serde::{Deserialize, Serialize};
use std::fmt;
use ts_rs::TS;

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// The kind of an [`Error`]. Codes are serialized in kebab case, and are stable across releases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    // Invalid settings and requests.
    InvalidSettings,
    InvalidSubset,
    OutOfRange,
    OverlappingSets,
    TooLarge,
    InvalidInput,
    NotFinite,
    InvalidRun,
    NoTraces,
    NoWeights,
    InvalidCall,
    Cancelled,

    // Files that cannot be read.
    NoFile,
    DownloadFailed,
    UnreadableFile,
    EmptyFile,
    TruncatedFile,
    DamagedFile,
    ImpossibleSize,
    UnknownFormat,
    UnsupportedFormat,
    UnsupportedCompression,
    UnsupportedFilter,
    UnsupportedType,
    HtmlPage,
    GitLfsPointer,
    Pickled,
    KerasModel,
    EncryptedArchive,
    ArchiveOverflow,
    NoTraceFiles,
    ChunkTooLarge,
    DataElsewhere,
    TooManyFields,
    TooManyFiles,
    BadTable,
    NotPredictions,

    // Ambiguities that a mapping must resolve, and errors in a mapping.
    ChooseEntry,
    ChooseSampleType,
    NumberingGaps,
    AmbiguousField,
    MissingField,
    MissingKey,
    Transposed,
    RowCountMismatch,
    UnknownField,
    EmptyField,
    WrongShape,
    NotBytes,
    SetsDiffer,
    BadKey,
    BadMapping,

    // Engines and workers.
    NoWebgpu,
    BatchTooLarge,
    TooManyTraces,
    GpuCheckFailed,
    GpuLost,
    GpuFailed,
    GpuOutOfMemory,
    EngineCrashed,
    EngineFailed,
    Crashed,
}

/// A failure that a user can act on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, TS)]
#[ts(rename = "Failure")]
pub struct Error {
    pub code: Code,
    /// Names the cause and the remedy.
    pub message: String,
    /// The path of the invalid setting, such as "stop.v".
    pub setting: Option<String>,
}

impl Error {
    /// Whether the GPU or burn caused the error, so that another engine may succeed.
    pub fn is_engine_failure(&self) -> bool {
        use Code::{EngineCrashed, EngineFailed, GpuFailed, GpuLost, GpuOutOfMemory};
        matches!(self.code, EngineCrashed | EngineFailed | GpuFailed | GpuLost | GpuOutOfMemory)
    }

    /// Creates an error that refers to no setting.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), setting: None }
    }

    /// Attaches the path of the invalid setting.
    pub fn with_setting(self, setting: impl Into<String>) -> Self {
        Self { setting: Some(setting.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Returns early with an [`Error`] of the given [`Code`] unless the condition holds. `at` gives the
/// path of the invalid setting.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $code:ident $(at $setting:expr)?, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err($crate::Error::new($crate::Code::$code, format!($($message)+))$(.with_setting($setting))?);
        }
    };
}

/// A non-fatal condition that is reported to the user.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    /// Creates a warning. `code` is a stable identifier in kebab case.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

/// Formats a count with thousands separators: 5,000.
pub fn format_thousands(count: impl ToString) -> String {
    let mut digits = count.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_have_thousands_separators() {
        let formatted = [0, 999, 1_000, 45_000, 100_000, 1_234_567].map(super::format_thousands);
        assert_eq!(formatted, ["0", "999", "1,000", "45,000", "100,000", "1,234,567"]);
    }
}
