//! Measures the step time as the difference between passes of two lengths. This cancels the GPU's completion latency,
//! which is 5 to 15 ms in Chrome and up to one tick of a 100 ms timer in Firefox.

use sca::Result;

const GROWTH_FACTOR: usize = 4;
/// The longer pass must exceed the baseline by `MARGIN_FACTOR * baseline_ms`, clamped to the two bounds below.
const MARGIN_FACTOR: f64 = 6.0;
const MIN_MARGIN_MS: f64 = 8.0;
const MAX_MARGIN_MS: f64 = 400.0;
/// Above this duration, compute time dominates latency, so no longer pass is run.
const SLOW_PASS_MS: f64 = 800.0;

/// A linear model of a pass's duration: `latency_ms + step_count * step_ms`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    /// The duration of one training step.
    pub step_ms: f64,
    /// The fixed overhead per pass.
    pub latency_ms: f64,
}

/// Times passes of increasing length, from `min_rows` (which may be less than `batch_size`) up to `max_rows`.
/// `time_pass` runs a pass with the given row count and returns its duration in milliseconds.
pub async fn measure_step_time(
    batch_size: usize,
    [min_rows, max_rows]: [usize; 2],
    mut time_pass: impl AsyncFnMut(usize) -> Result<f64>,
) -> Result<Timing> {
    // Use the minimum of two runs, because the first pass of a new length may compile shaders or allocate.
    let mut baseline_rows = min_rows.min(batch_size);
    let mut baseline_ms = time_pass(baseline_rows).await?.min(time_pass(baseline_rows).await?);
    let (mut row_count, mut duration_ms) = (baseline_rows, baseline_ms);
    loop {
        let next_rows =
            if row_count < batch_size { batch_size.min(row_count * GROWTH_FACTOR) } else { row_count * GROWTH_FACTOR };
        if baseline_ms > SLOW_PASS_MS || next_rows > max_rows {
            break;
        }
        // A partial batch overestimates the time per row, so require the maximum margin to stop before a full batch.
        let min_margin_ms = if next_rows <= batch_size { MAX_MARGIN_MS } else { MIN_MARGIN_MS };
        let target_ms = baseline_ms + (MARGIN_FACTOR * baseline_ms).clamp(min_margin_ms, MAX_MARGIN_MS);
        (row_count, duration_ms) = (next_rows, time_pass(next_rows).await?);
        if duration_ms >= target_ms || row_count == batch_size {
            duration_ms = duration_ms.min(time_pass(row_count).await?);
        }
        if duration_ms >= target_ms {
            break;
        }
        if row_count == batch_size {
            (baseline_rows, baseline_ms) = (row_count, duration_ms);
        }
    }
    let row_ms = if duration_ms > baseline_ms {
        (duration_ms - baseline_ms) / (row_count - baseline_rows) as f64
    } else {
        duration_ms / row_count as f64
    };
    Ok(Timing {
        step_ms: row_ms * batch_size as f64,
        latency_ms: (baseline_ms - row_ms * baseline_rows as f64).max(0.0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::RngExt;
    use sca::random::{Stream, create_rng};
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    /// Returns the timing and the total simulated duration. `add_latency` maps compute time to a pass's duration.
    fn simulate_timing(step_ms: f64, row_limits: [usize; 2], mut add_latency: impl FnMut(f64) -> f64) -> (Timing, f64) {
        let mut total_ms = 0.0;
        let time_pass = async |row_count: usize| {
            let duration_ms = add_latency(step_ms * row_count as f64 / 50.0);
            total_ms += duration_ms;
            Ok(duration_ms)
        };
        let poll_result =
            pin!(measure_step_time(50, row_limits, time_pass)).poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(Ok(timing)) = poll_result else { panic!("the simulated pass is synchronous and infallible") };
        (timing, total_ms)
    }

    const STEP_DURATIONS_MS: [f64; 6] = [0.03, 0.1, 0.7, 4.0, 60.0, 900.0];
    /// `[min_rows, max_rows]`, starting from a full batch and from a partial batch.
    const ROW_LIMITS: [[usize; 2]; 2] = [[75, 1 << 21], [4, 1 << 21]];

    #[test]
    fn step_time_is_measured_despite_a_latency_of_5_to_15_ms() {
        for (seed, step_ms) in (0..200).flat_map(|seed| STEP_DURATIONS_MS.map(|step_ms| (seed, step_ms))) {
            let mut rng = create_rng(seed, Stream::StartUpCheck, 0);
            let (timing, _) = simulate_timing(step_ms, ROW_LIMITS[seed as usize % 2], |duration_ms| {
                duration_ms + rng.random_range(5.0..15.0)
            });
            // The latencies differ by at most 10 ms, and the pass durations by at least 30 ms.
            assert!((0.75..1.5).contains(&(timing.step_ms / step_ms)), "seed {seed}: {timing:?} for {step_ms}");
        }
    }

    #[test]
    fn step_time_is_measured_within_5_s_with_a_100_ms_timer() {
        for (row_limits, step_ms) in
            ROW_LIMITS.into_iter().flat_map(|row_limits| STEP_DURATIONS_MS.map(|step_ms| (row_limits, step_ms)))
        {
            let (timing, total_ms) =
                simulate_timing(step_ms, row_limits, |duration_ms| 100.0 * (duration_ms / 100.0).ceil());
            // One timer tick is at most 25% of the difference between the passes.
            assert!((0.8..1.34).contains(&(timing.step_ms / step_ms)), "{timing:?} for {step_ms}");
            assert!(total_ms < 5_000.0 && (step_ms > 1.0 || timing.latency_ms > 99.0), "{timing:?} in {total_ms}");
        }
    }

    #[test]
    fn compile_time_in_the_first_passes_is_excluded() {
        let mut compile_times_ms = [900.0, 0.0, 900.0].into_iter();
        let (timing, _) =
            simulate_timing(0.5, ROW_LIMITS[0], |duration_ms| duration_ms + compile_times_ms.next().unwrap_or(0.0));
        assert!((timing.step_ms - 0.5).abs() < 1e-9 && timing.latency_ms < 1e-9, "{timing:?}");
    }

    #[test]
    fn a_very_slow_engine_is_timed_on_a_partial_batch() {
        for row_limits in [[2, 2], [2, 1 << 21]] {
            let (timing, total_ms) = simulate_timing(20_000.0, row_limits, |duration_ms| duration_ms);
            assert!(timing.step_ms == 20_000.0 && total_ms < 10_000.0, "{timing:?} in {total_ms}");
        }
    }
}
