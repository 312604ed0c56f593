//! Rough estimates of the time to evaluate a network on a recent laptop.

use crate::Stop;
use sca::entropy::Attacks;
use sca::rule::Case;
use train::{Model, Network};

/// `Case::Best` evaluates this many averaging candidates, each with [`AVERAGING_ATTACKS`] attacks.
const AVERAGING_CANDIDATES: f64 = 12.0;
const AVERAGING_ATTACKS: usize = 100;

/// Estimates the evaluation time after each epoch, for a monitored set of `row_count` rows.
pub fn estimate_monitoring_seconds(network: &Network, stop: &Stop, row_count: usize) -> f64 {
    estimate_curve_seconds(network, stop.monitoring_attacks(), row_count)
}

/// Estimates the time after training: weight averaging, and the tests of the network and the baseline.
pub fn estimate_final_seconds(network: &Network, stop: &Stop, monitored_rows: usize, test_row_count: usize) -> f64 {
    let candidate_count = if stop.case == Case::Best { AVERAGING_CANDIDATES } else { 0.0 };
    let averaging_attacks = Attacks { count: AVERAGING_ATTACKS, step: 1, ..stop.monitoring_attacks() };
    candidate_count * estimate_curve_seconds(network, averaging_attacks, monitored_rows)
        + 2.0 * estimate_curve_seconds(network, stop.test_attacks(test_row_count), test_row_count)
}

fn estimate_curve_seconds(network: &Network, attacks: Attacks, row_count: usize) -> f64 {
    let ns_per_sample = if network.model == Model::Jitter { 180.0 } else { 2.0 };
    let scoring_ns = row_count as f64 * (ns_per_sample * network.sample_count as f64 + 1_500.0);
    // The scores of a large set no longer fit the cache.
    let ns_per_draw = if row_count > 20_000 { 60.0 } else { 20.0 };
    (scoring_ns
        + attacks.count as f64 * (ns_per_draw * attacks.trace_count as f64 + 10.0 * attacks.point_count() as f64))
        / 1e9
}
