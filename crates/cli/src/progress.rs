//! The progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEP_COUNT: f64 = 1_000.0;

/// A progress bar on standard error, if that is a terminal. It is cleared on drop.
pub struct Progress(ProgressBar);

impl Progress {
    /// Creates an empty bar.
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}").expect("the template is valid");
        Self(ProgressBar::new(STEP_COUNT as u64).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// Shows `text`, and fills `fraction` of the bar, from 0 to 1.
    pub fn update(&self, text: &str, fraction: f64) {
        self.0.set_position((fraction * STEP_COUNT) as u64);
        self.0.set_message(text.to_string());
    }
}
