//! The settings of the stopping rule, and of the attacks that it monitors.

use sca::Result;
use sca::entropy::Attacks;
use sca::rule::{Case, Rule};
use serde::{Deserialize, Deserializer, Serialize};
use ts_rs::TS;

const DEFAULT_ATTACK_TRACES: usize = 5_000;
/// The paper's value of `v`, which is the default for the greedy case.
const PAPER_V: usize = 100;

/// The set that the stopping rule monitors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Monitor {
    #[default]
    Validation,
    /// The paper's protocol: it stops on the traces that it reports on, which biases the result optimistically.
    Test,
}

impl Monitor {
    /// Returns the set's name.
    pub fn name(self) -> &'static str {
        if self == Self::Test { "test" } else { "validation" }
    }
}

/// The stopping rule and the attack parameters.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Stop {
    pub case: Case,
    /// The upper bound of the paper's area of hit, as a rank.
    pub w: f64,
    /// The trace count at which the greedy case's area of hit starts.
    pub v: Option<u32>,
    /// The fraction of the points from `v` on that must be in the area of hit; 1 requires all.
    pub persistence: f64,
    /// Null selects the default for `case`.
    pub patience: Option<usize>,
    /// Traces per attack. Null means 5,000, or the whole monitored set if that is smaller.
    pub attack_traces: Option<usize>,
    /// Attacks per epoch.
    pub attacks: usize,
    pub step: usize,
    /// Attacks on the test set.
    pub final_attacks: usize,
    /// The maximum traces per attack on the test set. Null means `attackTraces` if that is set, and otherwise 5,000.
    pub final_traces: Option<usize>,
    pub monitor: Monitor,
    /// Whether training stops when the rule fires. If false, all epochs are trained and the decision is the same.
    pub halt: bool,
}

impl Default for Stop {
    fn default() -> Self {
        Self {
            case: Case::Soft,
            w: 0.0,
            v: None,
            persistence: 1.0,
            patience: None,
            attack_traces: None,
            attacks: 10,
            step: 10,
            final_attacks: 100,
            final_traces: None,
            monitor: Monitor::Validation,
            halt: true,
        }
    }
}

impl Stop {
    /// Returns the stopping rule, with the default patience filled in.
    pub fn rule(&self) -> Rule {
        let Self { case, w, v, persistence, .. } = *self;
        let patience = self.patience.unwrap_or(if case == Case::Best { 10 } else { 3 });
        Rule { case, w, v, persistence, patience }
    }

    /// Returns the parameters of the attacks after each epoch.
    pub fn monitoring_attacks(&self) -> Attacks {
        Attacks {
            count: self.attacks,
            trace_count: self.attack_traces.unwrap_or(DEFAULT_ATTACK_TRACES),
            step: self.step,
        }
    }

    /// Returns the parameters of the final attacks, on a test set of `row_count` traces.
    pub fn test_attacks(&self, row_count: usize) -> Attacks {
        Attacks { count: self.final_attacks, trace_count: self.max_final_traces().min(row_count), step: 1 }
    }

    /// Returns the test's trace limit. A small validation set must not lower it, which would overrate the device.
    fn max_final_traces(&self) -> usize {
        self.final_traces.unwrap_or(self.monitoring_attacks().trace_count)
    }

    /// Fills in the defaults for a monitored set of `row_count` traces, and validates the result.
    pub fn resolve(self, row_count: usize) -> Result<Self> {
        let trace_count = self.attack_traces.unwrap_or(DEFAULT_ATTACK_TRACES.min(row_count));
        let (final_traces, patience) = (Some(self.max_final_traces()), Some(self.rule().patience));
        let resolved = Self { attack_traces: Some(trace_count), final_traces, patience, ..self };
        resolved.monitoring_attacks().validate(row_count, ["stop.attacks", "stop.attackTraces", "stop.step"])?;
        resolved.test_attacks(row_count).validate(row_count, ["stop.finalAttacks", "stop.finalTraces", "stop.step"])?;
        resolved.rule().validate(trace_count)?;
        Ok(resolved)
    }

    /// Applies `change` and validates it for attacks of `attack_traces`. An unset patience stays unset.
    pub fn with_rule(self, change: RuleChange, attack_traces: usize) -> Result<Self> {
        let case = change.case.unwrap_or(self.case);
        let retained_v = self.v.filter(|_| case == Case::Greedy || change.case.is_none());
        let default_v = (case == Case::Greedy).then(|| PAPER_V.min(attack_traces) as u32);
        // Patience counts hits in the soft and greedy cases, and epochs without improvement in `Case::Best`.
        let is_same_patience_unit = (case == Case::Best) == (self.case == Case::Best);
        let changed = Self {
            case,
            w: change.w.unwrap_or(self.w),
            v: change.v.unwrap_or(retained_v).or(default_v),
            persistence: change.persistence.unwrap_or(self.persistence),
            patience: change.patience.unwrap_or(self.patience.filter(|_| is_same_patience_unit)),
            ..self
        };
        changed.rule().validate(attack_traces)?;
        Ok(changed)
    }
}

/// The fields of a [`Stop`] that can change after training, since they do not affect the curves. An omitted field is
/// unchanged, and null resets `v` or `patience` to its default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleChange {
    pub case: Option<Case>,
    pub w: Option<f64>,
    #[serde(deserialize_with = "deserialize_some")]
    pub v: Option<Option<u32>>,
    pub persistence: Option<f64>,
    #[serde(deserialize_with = "deserialize_some")]
    pub patience: Option<Option<usize>>,
}

fn deserialize_some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_change_resets_v_and_patience() {
        let mut stop = Stop::default();
        for (change, v, patience) in [
            (r#"{"case": "greedy", "patience": 5}"#, Some(85), Some(5)),
            (r#"{"v": 20}"#, Some(20), Some(5)),
            (r#"{"case": "soft"}"#, None, Some(5)),
            (r#"{"case": "best"}"#, None, None),
            (r#"{"patience": 2}"#, None, Some(2)),
            (r#"{"patience": null}"#, None, None),
        ] {
            stop = stop.with_rule(crate::parse("stop", change).unwrap(), 85).unwrap();
            assert_eq!((stop.v, stop.patience), (v, patience), "{change}");
        }
    }

    #[test]
    fn invalid_final_attacks_error_names_setting() {
        let error = Stop { final_attacks: 0, ..Stop::default() }.resolve(85).unwrap_err();
        assert_eq!(error.setting.unwrap(), "stop.finalAttacks");
    }

    #[test]
    fn small_validation_set_does_not_limit_test_traces() {
        let get_test_trace_count =
            |stop: Stop| stop.resolve(85).unwrap().resolve(85).unwrap().test_attacks(150).trace_count;
        assert_eq!(
            (
                get_test_trace_count(Stop::default()),
                get_test_trace_count(Stop { attack_traces: Some(40), ..Stop::default() })
            ),
            (150, 40)
        );
    }

    #[test]
    fn attack_traces_are_clamped_only_when_unset() {
        assert_eq!(Stop::default().resolve(85).unwrap().attack_traces, Some(85));
        assert!(Stop { attack_traces: Some(86), ..Stop::default() }.resolve(85).is_err());
        assert!(Stop { v: Some(86), ..Stop::default() }.resolve(85).unwrap_err().message.contains("stop.v is 86"));
    }
}
