//! Axis scales and ticks.

use serde::Deserialize;

/// A mapping from values to positions, other than the default linear one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    /// Logarithmic.
    Log,
    /// Inverse hyperbolic sine: logarithmic for large values, and defined at 0.
    Rank,
    /// Linear, with integer ticks.
    Count,
}

/// The label, range and scale of one axis.
#[derive(Debug, Clone, Deserialize)]
pub struct Axis {
    pub label: String,
    pub range: [f64; 2],
    /// `None` is linear.
    pub scale: Option<Scale>,
}

impl Axis {
    /// Maps `value` to 0 at the start of the range and 1 at its end, clamped to that interval.
    pub fn normalise(&self, value: f64) -> f64 {
        let [low, high, value] = [self.range[0], self.range[1], value].map(|value| match self.scale {
            Some(Scale::Log) => value.ln(),
            Some(Scale::Rank) => value.asinh(),
            Some(Scale::Count) | None => value,
        });
        let fraction = (value - low) / (high - low);
        if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) }
    }

    /// Returns the round values within the range, each with its label.
    pub fn compute_ticks(&self) -> Vec<(f64, String)> {
        let [low, high] = self.range;
        let list_round_values = |powers: std::ops::Range<i32>| {
            powers.flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)))
        };
        let (values, decimals): (Vec<f64>, _) = match self.scale {
            Some(Scale::Log | Scale::Rank) => ([0.0].into_iter().chain(list_round_values(0..9)).collect(), 0),
            linear => {
                let min_power = if linear.is_some() { 0 } else { -12 };
                let step = list_round_values(min_power..40).find(|step| high - low <= 8.0 * step).unwrap_or(f64::NAN);
                let values = (0..10).map(|index| ((low / step).ceil() + f64::from(index)) * step);
                (values.collect(), (-step.log10() - 1e-9).ceil() as usize)
            }
        };
        let format_label = |value: f64| match decimals {
            0 if value >= 0.0 => sca::format_thousands(value as u64),
            _ => format!("{value:.decimals$}"),
        };
        values
            .into_iter()
            .filter(|value| (low..=high).contains(value))
            .map(|value| (value, format_label(value)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_within_the_range() {
        for (range, scale, expected_labels) in [
            ([-0.55, 255.0], Some(Scale::Rank), "0 1 2 5 10 20 50 100 200"),
            ([150.0, 5_000.0], Some(Scale::Log), "200 500 1,000 2,000 5,000"),
            ([0.5, 3.5], Some(Scale::Count), "1 2 3"),
            ([-0.04, 1.04], None, "0.0 0.2 0.4 0.6 0.8 1.0"),
            ([-0.031, -0.005], None, "-0.030 -0.025 -0.020 -0.015 -0.010 -0.005"),
            ([-45.0, 70.0], None, "-40 -20 0 20 40 60"),
        ] {
            let ticks = Axis { label: String::new(), range, scale }.compute_ticks();
            assert_eq!(Vec::from_iter(ticks.into_iter().map(|(_, label)| label)).join(" "), expected_labels);
        }
    }
}
