//! Evaluates predictions made by external models.

mod assess;
mod entropy;

pub(crate) use assess::assess;
pub use entropy::{Entropy, EntropyInput, EntropySettings};

use crate::plan::check_memory;
use formats::is_distribution;
use sca::entropy::Scores;
use sca::{Result, Target, ensure, format_thousands};

fn check_shape(value_count: usize, row_count: usize, target: &Target) -> Result<()> {
    check_memory(2 * row_count as u64 * Scores::ROW_BYTES)?;
    let class_count = target.class_count();
    ensure!(
        value_count == row_count * class_count,
        InvalidInput,
        "There are {} predicted values, but {} traces of {class_count} classes need {}. Check the rows, and \
         target.leakage: identity has 256 classes, hamming-weight 9 and bit 2.",
        format_thousands(value_count),
        format_thousands(row_count),
        format_thousands(row_count * class_count)
    );
    Ok(())
}
