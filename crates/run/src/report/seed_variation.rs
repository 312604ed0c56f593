//! The variation of a network's result across seeds.

use super::{KeyCheck, Report, format_count};
use sca::entropy::Curve;
use sca::format_thousands;
use sca::lists::{serialize_counts, serialize_floats};
use sca::rule::Rule;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The result of a run with one seed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct SeedRun {
    /// The seed of the weights.
    pub seed: u32,
    pub stop_epoch: Option<usize>,
    /// The network's trace count on the test set. Null unless it finds the byte and the key check passes.
    pub traces_to_key: Option<u32>,
}

impl SeedRun {
    /// Extracts the result from a finished run's report.
    pub fn from_report(report: &Report) -> Self {
        let test = report.test.as_ref().filter(|_| report.key_check == KeyCheck::Fits && !report.has_diverged());
        let (seed, stop_epoch) = (report.settings.weights_seed(), report.stop_epoch);
        Self { seed, stop_epoch, traces_to_key: test.and_then(Curve::confirmed_traces_to_key) }
    }
}

/// The results of one run repeated with several seeds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Spread")]
pub struct SeedVariation {
    pub rule: Rule,
    /// False if the main run's rule has changed since.
    #[serde(rename = "isOfThisRule")]
    pub matches_current_rule: bool,
    /// The number of unfinished seeds.
    pub pending: usize,
    pub runs: Vec<SeedRun>,
    /// Null unless most seeds find the key.
    pub median_traces: Option<u32>,
    pub decision: String,
    #[serde(serialize_with = "serialize_counts")]
    #[ts(type = "Uint32Array")]
    pub traces: Vec<u32>,
    /// The minimum test-set GE over the seeds, at each of `traces`.
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub lowest: Vec<f32>,
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub median: Vec<f32>,
    #[serde(serialize_with = "serialize_floats")]
    #[ts(type = "Float32Array")]
    pub highest: Vec<f32>,
}

impl SeedVariation {
    /// Summarizes `runs`. All `tests` must have the same trace counts.
    pub fn new(rule: Rule, planned_count: usize, runs: Vec<SeedRun>, tests: &[&Curve]) -> Self {
        let traces = tests.first().map(|test| test.traces.clone()).unwrap_or_default();
        let get_quantiles_at = |point: usize| compute_quantiles(tests.iter().map(|test| test.ge[point]));
        let (lowest, median, highest) = (0..traces.len()).map(get_quantiles_at).collect();
        let trace_counts = runs.iter().map(|run| run.traces_to_key.map_or(f32::INFINITY, |traces| traces as f32));
        let median_count = (!runs.is_empty()).then(|| compute_quantiles(trace_counts).1);
        let median_traces = median_count.filter(|traces| traces.is_finite()).map(|traces| traces.ceil() as u32);
        let (pending, decision) = (planned_count - runs.len(), format_decision(&runs, median_traces));
        Self {
            rule,
            matches_current_rule: true,
            pending,
            runs,
            median_traces,
            decision,
            traces,
            lowest,
            median,
            highest,
        }
    }

    /// Drops the pending seeds. Returns `None` if no seed has finished.
    pub fn abort(self) -> Option<Self> {
        (!self.runs.is_empty()).then_some(Self { pending: 0, ..self })
    }

    /// Whether all curves have one point per trace count.
    pub(super) fn is_valid(&self) -> bool {
        [&self.lowest, &self.median, &self.highest].iter().all(|points| points.len() == self.traces.len())
    }
}

/// Returns the minimum, the median and the maximum.
fn compute_quantiles(values: impl Iterator<Item = f32>) -> (f32, f32, f32) {
    let mut sorted: Vec<f32> = values.collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let last = sorted.len() - 1;
    (sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last])
}

fn format_decision(runs: &[SeedRun], median: Option<u32>) -> String {
    let (successful_counts, seeds) =
        (Vec::from_iter(runs.iter().filter_map(|run| run.traces_to_key)), format_count(runs.len(), "seed"));
    let Some((&min_traces, &max_traces)) = successful_counts.iter().min().zip(successful_counts.iter().max()) else {
        return if runs.is_empty() {
            "No seed has finished.".into()
        } else {
            format!("Over {seeds} the network never finds the key byte.")
        };
    };
    let range_start =
        if min_traces < max_traces { format!("{} to ", format_thousands(min_traces)) } else { String::new() };
    let median = median.map(|median| format!(", with a median of {}", format_thousands(median))).unwrap_or_default();
    let failures = match runs.len() - successful_counts.len() {
        0 => String::new(),
        failures => format!(" With {failures} of them it does not find the key byte."),
    };
    format!(
        "Over {seeds} the network needs {range_start}{}{median}.{failures}",
        format_count(max_traces as usize, "test trace")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stop;

    fn create_variation(trace_counts: &[Option<u32>]) -> SeedVariation {
        let runs = trace_counts.iter().map(|&traces_to_key| SeedRun { seed: 0, stop_epoch: None, traces_to_key });
        SeedVariation::new(Stop::default().rule(), trace_counts.len(), runs.collect(), &[])
    }

    #[test]
    fn median_includes_failed_seeds() {
        let all_successful = create_variation(&[Some(128), Some(72), Some(90), Some(101)]);
        assert_eq!(
            all_successful.decision,
            "Over 4 seeds the network needs 72 to 128 test traces, with a median of 96."
        );
        assert_eq!(create_variation(&[Some(10), None, Some(30)]).median_traces, Some(30));
        assert_eq!(
            create_variation(&[Some(10), None]).decision,
            "Over 2 seeds the network needs 10 test traces. With 1 of them it does not find the key byte."
        );
        assert_eq!(create_variation(&[None, None]).decision, "Over 2 seeds the network never finds the key byte.");
    }
}
