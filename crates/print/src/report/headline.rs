//! The first line of a result, and the keys that a result may show.

use run::report::{Audit, Saved, Summary, format_count};
use std::fmt;

/// The one-line summary of a result.
pub struct Headline {
    /// The verdict's label.
    pub verdict: String,
    /// An audit's trace count with its unit. `None` for a run, whose table has a count for each attack.
    pub trace_count: Option<String>,
}

impl Headline {
    /// Summarises `result`.
    pub fn new(result: &Saved) -> Self {
        match result {
            Saved::Audit(audit) => {
                let format_trace_count =
                    |traces| format!("{} to the {}", format_count(traces as usize, "trace"), audit.get_key_noun());
                Self { verdict: audit.verdict_label.clone(), trace_count: audit.traces_to_key.map(format_trace_count) }
            }
            Saved::Run(report) => Self { verdict: Summary::new(report).verdict_label, trace_count: None },
        }
    }
}

impl fmt::Display for Headline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.verdict)?;
        self.trace_count.iter().try_for_each(|count| write!(formatter, ": {count}"))
    }
}

/// Returns the cipher key of `audit`, or else its round keys, each as a label and hex digits.
pub fn list_keys(audit: &Audit) -> Vec<(String, String)> {
    if let Some(key) = &audit.key {
        return vec![("Key".into(), key.clone())];
    }
    let mut keys = Vec::new();
    for round_key in &audit.round_keys {
        let label = round_key.round.map_or("Last round key".into(), |round| format!("Round key {round}"));
        keys.push((label, round_key.key.clone()));
        keys.extend(
            round_key.round.is_none().then(|| ("Key, if the cipher is AES-128".into(), round_key.aes_128_key.clone())),
        );
    }
    keys
}
