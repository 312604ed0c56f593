//! The early stopping rule. An epoch is a hit if its guessing entropy (GE) curve stays in the area of hit, and training
//! stops after `patience` consecutive hits.

use crate::entropy::{Curve, MIN_EVIDENCE, format_insufficient_evidence};
use crate::{Result, ensure, format_thousands};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The variant of the stopping rule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Case {
    /// The area starts at the first point where GE is at most w.
    #[default]
    Soft,
    /// The area starts at v.
    Greedy,
    /// Once the key is found, patience counts the epochs since the one with the highest evidence.
    Best,
}

/// The parameters of the stopping rule.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
pub struct Rule {
    pub case: Case,
    /// The upper bound of the area of hit, as a rank.
    pub w: f64,
    /// The trace count at which the area starts in the greedy case.
    pub v: Option<u32>,
    /// The minimum fraction of the points from v on that must be inside the area.
    pub persistence: f64,
    /// The streak length at which training stops.
    pub patience: usize,
}

/// The reason why an epoch is not a hit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
#[ts(rename = "Miss")]
pub enum MissReason {
    /// The curve never enters the area.
    NeverInside,
    /// GE is above w at v.
    OutsideAtV,
    /// The fraction of points inside the area is below `persistence`.
    LeavesArea,
    /// GE is low, but the evidence is below [`MIN_EVIDENCE`].
    NoEvidence,
}

/// The result of the stopping rule for one epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(rename = "Judgement")]
pub struct EpochDecision {
    pub hit: bool,
    /// The trace count at which the area starts; null if GE never reaches w in the soft case.
    pub v: Option<u32>,
    pub miss: Option<MissReason>,
    /// A sentence that explains the hit or the miss.
    pub reason: String,
    /// The number of consecutive epochs that count towards `patience`.
    pub streak: usize,
}

/// Applies a [`Rule`] to successive epochs, which are numbered from 1.
///
/// # Examples
///
/// ```
/// use stillpoint_sca::entropy::Curve;
/// use stillpoint_sca::rule::{Case, EarlyStopping, Rule};
///
/// let rule = Rule { case: Case::Soft, w: 0.0, v: None, persistence: 1.0, patience: 2 };
/// let mut early_stopping = EarlyStopping::new(rule);
/// // GE is 0 from 20 traces on, and the evidence is z = 9.
/// let curve = Curve::new(vec![10, 20, 30], vec![5.0, 0.0, 0.0], vec![0.2, 1.0, 1.0], 9.0, 10);
///
/// assert!(early_stopping.evaluate_epoch(&curve).hit);
/// assert_eq!(early_stopping.stop_epoch(), None);
/// assert_eq!(early_stopping.evaluate_epoch(&curve).streak, 2);
/// assert_eq!(early_stopping.stop_epoch(), Some(2));
/// ```
#[derive(Debug, Clone)]
pub struct EarlyStopping {
    rule: Rule,
    epoch_count: usize,
    streak: usize,
    /// The best epoch so far: whether it finds the key, its evidence, and its number.
    best: Option<(bool, f64, usize)>,
    /// The epoch at which the rule stopped, and the selected epoch.
    stopped: Option<(usize, usize)>,
}

impl Rule {
    /// Checks that the parameters are in range for attacks of `attack_trace_count` traces.
    pub fn validate(&self, attack_trace_count: usize) -> Result<()> {
        let Self { case, w, v, persistence, patience } = *self;
        ensure!((0.0..=255.0).contains(&w), InvalidSettings at "stop.w", "stop.w is {w}; choose a rank from 0 to 255.");
        ensure!(
            persistence > 0.0 && persistence <= 1.0,
            InvalidSettings at "stop.persistence",
            "stop.persistence is {persistence}; choose a fraction above 0 and up to 1."
        );
        ensure!(patience >= 1, InvalidSettings at "stop.patience", "stop.patience is 0; choose 1 or more.");
        ensure!(
            case != Case::Greedy || v.is_some(),
            InvalidSettings at "stop.v",
            "The greedy case needs stop.v, the number of traces that must find the key."
        );
        ensure!(
            v.is_none_or(|v| (1..=attack_trace_count).contains(&(v as usize))),
            InvalidSettings at "stop.v",
            "stop.v is {}, but an attack has {max} traces (attackTraces); choose 1 to {max}.",
            format_thousands(v.unwrap_or(0)),
            max = format_thousands(attack_trace_count)
        );
        Ok(())
    }

    /// Formats `w` for a message: "at 0" or "at or below 2".
    pub fn format_threshold(&self) -> String {
        if self.w == 0.0 { "at 0".into() } else { format!("at or below {}", self.w) }
    }

    /// Returns the trace count at which the area starts, the miss reason if there is one, and an explanation.
    fn evaluate_curve(&self, curve: &Curve) -> (Option<u32>, Option<MissReason>, String) {
        if self.case == Case::Best {
            return match curve.traces_to_key {
                Some(v) => (Some(v), None, format!("GE stays below 1 from {} traces on.", format_thousands(v))),
                None => (None, Some(MissReason::NeverInside), "GE does not stay below 1.".into()),
            };
        }
        // GE is single precision, so a w such as 0.1 must be rounded the same way.
        let is_inside = |ge: &f32| *ge <= self.w as f32;
        let threshold = self.format_threshold();
        let start = match self.v.filter(|_| self.case == Case::Greedy) {
            Some(v) => curve.traces.iter().position(|&traces| traces >= v),
            None => curve.ge.iter().position(is_inside),
        };
        let Some(start) = start else {
            return (None, Some(MissReason::NeverInside), format!("GE is never {threshold}."));
        };
        let (v, area) = (format_thousands(curve.traces[start]), &curve.ge[start..]);
        let (inside_count, point_count) = (area.iter().filter(|ge| is_inside(ge)).count(), area.len());
        let coverage = format!(
            "{} of {} points from {v} traces on",
            format_thousands(inside_count),
            format_thousands(point_count)
        );
        let (miss, reason) = if !is_inside(&area[0]) {
            (Some(MissReason::OutsideAtV), format!("GE is still {:.2} at {v} traces.", area[0]))
        } else if (inside_count as f64 / point_count as f64) < self.persistence {
            (Some(MissReason::LeavesArea), format!("GE leaves the area again: it is {threshold} for only {coverage}."))
        } else {
            (None, format!("GE is {threshold} for {coverage}."))
        };
        (Some(curve.traces[start]), miss, reason)
    }
}

impl EarlyStopping {
    /// Creates the state before the first epoch.
    pub fn new(rule: Rule) -> Self {
        Self { rule, epoch_count: 0, streak: 0, best: None, stopped: None }
    }

    /// Evaluates the next epoch's `curve`. [`Self::stop_epoch`] is set once the returned `streak` reaches `patience`.
    pub fn evaluate_epoch(&mut self, curve: &Curve) -> EpochDecision {
        let (v, mut miss, mut reason) = self.rule.evaluate_curve(curve);
        if miss.is_none() && curve.evidence < MIN_EVIDENCE {
            miss = Some(MissReason::NoEvidence);
            reason =
                format!("GE is low, but chance could explain it: {}.", format_insufficient_evidence(curve.evidence));
        }
        self.epoch_count += 1;
        let score = (curve.confirmed_traces_to_key().is_some(), curve.evidence);
        let (is_key_found, _, best_epoch) = *match &mut self.best {
            Some(previous) if (previous.0, previous.1) >= score => previous,
            slot => slot.insert((score.0, score.1, self.epoch_count)),
        };
        let selected;
        (self.streak, selected) = match self.rule.case {
            Case::Best => (if is_key_found { self.epoch_count - best_epoch } else { 0 }, best_epoch),
            Case::Soft | Case::Greedy => (if miss.is_none() { self.streak + 1 } else { 0 }, self.epoch_count),
        };
        if self.streak == self.rule.patience {
            self.stopped.get_or_insert((self.epoch_count, selected));
        }
        EpochDecision { hit: miss.is_none(), v, miss, reason, streak: self.streak }
    }

    /// The first epoch whose streak reached `patience`, if there is one.
    pub fn stop_epoch(&self) -> Option<usize> {
        self.stopped.map(|(stop, _)| stop)
    }

    /// The epoch that the rule selected or, if it has not stopped, the best epoch so far.
    pub fn selected_epoch(&self) -> Option<usize> {
        self.stopped.map(|(_, selected)| selected).or(self.best.map(|(_, _, epoch)| epoch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOFT: Rule = Rule { case: Case::Soft, w: 0.0, v: None, persistence: 1.0, patience: 3 };

    fn build_curve(ge: &[f32], evidence: f64) -> Curve {
        Curve::new((1..=ge.len() as u32).map(|point| 10 * point).collect(), ge.to_vec(), ge.to_vec(), evidence, 10)
    }

    #[test]
    fn each_miss_reports_its_reason() {
        let evaluate = |rule, ge: &[f32], evidence| {
            let EpochDecision { v, miss, .. } = EarlyStopping::new(rule).evaluate_epoch(&build_curve(ge, evidence));
            (v, miss)
        };
        let greedy = |v| Rule { case: Case::Greedy, v: Some(v), ..SOFT };
        assert_eq!(evaluate(SOFT, &[9., 0., 0.], 4.0), (Some(20), None));
        assert_eq!(evaluate(SOFT, &[9., 0., 0.], 3.9), (Some(20), Some(MissReason::NoEvidence)));
        assert_eq!(evaluate(SOFT, &[9., 1., 1.], 9.0), (None, Some(MissReason::NeverInside)));
        assert_eq!(evaluate(SOFT, &[0., 1., 0., 0.], 9.0), (Some(10), Some(MissReason::LeavesArea)));
        assert_eq!(evaluate(Rule { persistence: 0.75, ..SOFT }, &[0., 1., 0., 0.], 9.0), (Some(10), None));
        assert_eq!(evaluate(Rule { w: 0.1, ..SOFT }, &[0.1], 9.0), (Some(10), None));
        assert_eq!(evaluate(greedy(10), &[9., 0., 0.], 9.0), (Some(10), Some(MissReason::OutsideAtV)));
        assert_eq!(evaluate(greedy(11), &[9., 0., 0.], 9.0), (Some(20), None));
    }

    fn run_epochs(rule: Rule, epochs: &[(f32, f64)]) -> (Option<usize>, Option<usize>) {
        let mut early_stopping = EarlyStopping::new(rule);
        epochs.iter().for_each(|&(ge, evidence)| drop(early_stopping.evaluate_epoch(&build_curve(&[ge], evidence))));
        (early_stopping.stop_epoch(), early_stopping.selected_epoch())
    }

    #[test]
    fn a_miss_resets_the_streak_and_the_first_stop_is_final() {
        let epochs = [0., 0., 5., 0., 0., 0., 5., 0., 0., 0.].map(|ge| (ge, 9.0));
        assert_eq!(run_epochs(SOFT, &epochs), (Some(6), Some(6)));
    }

    #[test]
    fn the_best_epoch_is_selected_if_the_rule_never_stops() {
        assert_eq!(run_epochs(SOFT, &[(5., 1.), (5., 3.), (5., 2.)]), (None, Some(2)));
        assert_eq!(run_epochs(SOFT, &[(0., 5.), (5., 7.)]), (None, Some(1)));
    }

    #[test]
    fn best_case_requires_the_key_and_selects_the_earliest_tie() {
        let best = Rule { case: Case::Best, patience: 2, ..SOFT };
        assert_eq!(run_epochs(best, &[(5., 3.), (5., 2.), (5., 1.)]), (None, Some(1)));
        assert_eq!(run_epochs(best, &[(0., 5.), (0., 7.), (0., 7.), (0., 6.), (0., 9.)]), (Some(4), Some(2)));
    }
}
