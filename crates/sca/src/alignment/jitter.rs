//! Detects time shifts between traces.

use crate::Traces;
use ndarray::{Array1, s};

const MAX_PAIRS: usize = 32;
const MAX_WIDTH: usize = 4_096;
const MAX_SHIFT: usize = 100;

/// Whether most pairs of adjacent traces correlate above 0.5 at some non-zero shift, and at least 0.05 more than at
/// shift 0.
pub fn is_jittered(traces: &Traces) -> bool {
    let width = traces.width.min(MAX_WIDTH);
    let read_standardised = |row: usize| {
        let mut trace = vec![0.0; width];
        traces.read_row(row, &mut trace);
        let trace = Array1::from(trace);
        (&trace - trace.mean().unwrap_or(0.0)) / trace.std(0.0)
    };
    let pair_count = MAX_PAIRS.min(traces.row_count() / 2);
    let shifted_pairs = (0..pair_count).filter(|pair| {
        let (first, second) = (read_standardised(2 * pair), read_standardised(2 * pair + 1));
        let correlation = |leading: &Array1<f32>, lagging: &Array1<f32>, shift: usize| {
            leading.slice(s![..width - shift]).dot(&lagging.slice(s![shift..])) / width as f32
        };
        let max_correlation = |shift| correlation(&first, &second, shift).max(correlation(&second, &first, shift));
        let best = (1..=MAX_SHIFT.min(width / 4)).map(max_correlation).fold(0.0, f32::max);
        best > 0.5 && best > max_correlation(0) + 0.05
    });
    2 * shifted_pairs.count() > pair_count
}

#[cfg(test)]
mod tests {
    use crate::{Device, Simulator, Target, TraceSource};

    #[test]
    fn jitter_is_detected_only_when_present() {
        for (seed, jitter) in (0..9).zip([0, 10, 50].into_iter().cycle()) {
            let simulator = Simulator::new(Device { jitter, ..Device::default() }, Target::default(), seed).unwrap();
            assert_eq!(super::is_jittered(&simulator.read_traces(0..64, 0..700, &mut |_| ()).unwrap()), jitter > 0);
        }
    }
}
