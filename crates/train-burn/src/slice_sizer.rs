//! Chooses the number of steps per slice of a pass. A step takes microseconds on a GPU and up to seconds on a software
//! adapter.

use web_time::Instant;

const TARGET_SLICE_MS: f64 = 60.0;
/// Limits the growth from one slice to the next, because timings of short slices are imprecise.
const MAX_GROWTH_FACTOR: f64 = 16.0;

/// Returns the milliseconds since `start`.
pub fn get_elapsed_ms(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Adapts the step count per slice to the measured duration of previous slices.
pub struct SliceSizer {
    step_count: usize,
    round_trip_ms: f64,
}

impl SliceSizer {
    /// `round_trip_ms` is the duration of a slice with no steps. Firefox polls for completed work every 100 ms.
    pub fn new(round_trip_ms: f64) -> Self {
        Self { step_count: 1, round_trip_ms }
    }

    /// Returns the step count of the next slice, at most `remaining_steps`.
    pub fn next_step_count(&self, remaining_steps: usize) -> usize {
        self.step_count.min(remaining_steps)
    }

    /// Updates the slice size after `step_count` steps took `duration_ms`.
    pub fn record_slice(&mut self, step_count: usize, duration_ms: f64) {
        // Keep compute time above the latency, even if the latency is high.
        let target_ms = TARGET_SLICE_MS.max(2.0 * self.round_trip_ms);
        // Work that ends before the next timer tick is not measurable, so assume at least half a round trip.
        let work_ms = (duration_ms - self.round_trip_ms).max(self.round_trip_ms / 2.0);
        let scaled_step_count = (step_count as f64 * (target_ms / work_ms).min(MAX_GROWTH_FACTOR)) as usize;
        // The last slice of a pass may be short, so shrink only if a slice exceeded `target_ms`.
        self.step_count =
            if work_ms > target_ms { scaled_step_count.max(1) } else { scaled_step_count.max(self.step_count) };
    }
}
