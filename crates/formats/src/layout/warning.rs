//! Warnings about how files were read.

use sca::Warning;

/// A warning in two versions. A file or field name may contain a key in any encoding, so results, which users export,
/// use the version without names. An inspection shows the version with names.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FileWarning {
    pub without_names: Warning,
    pub with_names: Warning,
}

impl FileWarning {
    /// `message` must contain no text from the user's files or their names.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        let warning = Warning::new(code, message);
        Self { with_names: warning.clone(), without_names: warning }
    }

    /// Sets the message that an inspection shows.
    pub fn with_named_message(mut self, message: String) -> Self {
        self.with_names.message = message;
        self
    }
}
