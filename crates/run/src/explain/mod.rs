//! Leakage diagnostics and trace previews, which help to tell a resistant device from a faulty model.

mod diagnostics;
mod leaks;
mod quantity;
mod scan;
mod survey;

pub use diagnostics::TraceDiagnostics;
pub use leaks::Leaks;
pub(crate) use leaks::VisibleLeakage;
pub use quantity::Quantity;
pub use survey::{Preview, preview_traces, scan_leakage};
