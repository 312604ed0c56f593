//! Derives the verdict from the attack results and the key check.

use super::{Report, Verdict};
use crate::measurements::{KeyCheck, ValidationScore};
use sca::entropy::{MIN_EVIDENCE, TraceCountEstimate};
use sca::templates::Method;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The tested network's validation score and key check, which the verdict uses.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct NetworkChecks {
    pub validation: ValidationScore,
    /// The key check on the network's outputs.
    pub key_check: KeyCheck,
}

impl Report {
    /// Returns the attack, network or baseline, that finds the byte with fewer test traces. A tie goes to the network.
    pub fn get_strongest_attack(&self) -> Option<(Method, TraceCountEstimate)> {
        let network = self.get_network_count().map(|estimate| (Method::Network, estimate));
        let baseline = self.baseline.as_ref().and_then(|baseline| Some((baseline.method, baseline.test.found?)));
        network.into_iter().chain(baseline).min_by_key(|(_, estimate)| estimate.traces)
    }

    /// Returns the number of test traces with which the network finds the stored byte, if it does.
    pub fn get_network_count(&self) -> Option<TraceCountEstimate> {
        self.test.as_ref().filter(|_| !self.has_diverged())?.found
    }

    /// Whether the network was trained here, and has never predicted held-out traces better than chance.
    pub fn is_on_plateau(&self) -> bool {
        let mut curves = self.epochs.iter().map(|epoch| &epoch.curve).chain(&self.test);
        self.data.predictions.is_none() && curves.all(|curve| curve.min_evidence() < MIN_EVIDENCE)
    }

    /// Whether training diverged before the rule fired, so that there is no usable network.
    pub fn has_diverged(&self) -> bool {
        self.diverged_epoch.is_some() && self.stop_epoch.is_none()
    }

    /// Recomputes the key check, the verdict and the strongest attack's trace count.
    pub(super) fn update_verdict(&mut self) {
        let strongest = self.get_strongest_attack();
        // The training keys of external predictions are unknown.
        let is_key_unseen = !self.same_key && self.data.predictions.is_none();
        let checks = [self.key_check_by_traces, self.network_checks.map(|checks| checks.key_check)];
        self.key_check = match checks.into_iter().flatten().find(|&check| check != KeyCheck::Unconfirmed) {
            _ if is_key_unseen && strongest.is_some() => KeyCheck::Fits,
            decisive => decisive.unwrap_or_default(),
        };
        let successful_attack = strongest.filter(|_| self.key_check == KeyCheck::Fits || self.is_key_unchecked);
        self.verdict = match successful_attack {
            Some(_) => Verdict::Recovered,
            None if self.has_diverged() => Verdict::Diverged,
            None => Verdict::Inconclusive,
        };
        self.method = successful_attack.map(|(method, _)| method);
        self.traces_to_key = successful_attack.map(|(_, estimate)| estimate.traces);
        self.interval = successful_attack.map(|(_, estimate)| [estimate.low, estimate.high]);
    }
}
