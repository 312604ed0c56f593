//! The mathematics of a profiled side-channel evaluation. `docs/method.md` gives the definitions.

pub mod aes;
pub mod algebra;
pub mod alignment;
pub mod candidates;
mod components;
pub mod entropy;
mod error;
pub mod exponential;
mod hypotheses;
pub mod information;
pub mod key_check;
pub mod lists;
mod moments;
pub mod outliers;
pub mod random;
pub mod rule;
pub mod second_order;
mod simulator;
mod smoothing;
mod snr;
mod source;
mod target;
pub mod templates;
mod traces;
mod walsh;
pub mod whole_key;

pub use aes::Key;
pub use error::{Code, Error, Result, Warning, format_thousands};
pub use hypotheses::{Hypotheses, LabelledHypotheses};
pub use moments::Moments;
pub use simulator::{Device, Leak, Simulator};
pub use smoothing::smooth_class_scores;
pub use snr::Snr;
pub use source::{Block, Metadata, RowProgressCallback, Shape, TraceSource};
pub use target::{Intermediate, Leakage, Target};
pub use traces::{Points, SampleType, Samples, Traces};
