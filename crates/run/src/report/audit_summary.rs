//! Formats an audit's result as text.

use super::{Audit, AuditVerdict, ByteState, Confirmation, EndReason, StoredKey, format_count};
use sca::{Intermediate, format_thousands};

impl Audit {
    /// Returns the noun for the 16 attacked bytes.
    pub fn get_key_noun(&self) -> &'static str {
        if self.is_round_key_only { "round key" } else { "whole key" }
    }

    /// Returns the verdict's label. Only a finished audit is labelled inconclusive.
    pub(super) fn get_verdict_label(&self) -> &'static str {
        match (self.verdict, self.end_reason) {
            (AuditVerdict::Recovered, _) if self.is_round_key_only => "Round key recovered",
            (AuditVerdict::Recovered, _) => "Key recovered",
            (AuditVerdict::Partial, Some(EndReason::Finished)) => "Some bytes found",
            (AuditVerdict::Partial, None) => "In progress: some bytes found",
            (AuditVerdict::Partial, Some(_)) => "Incomplete: some bytes found",
            (AuditVerdict::Inconclusive, Some(EndReason::Finished)) => "Inconclusive",
            (AuditVerdict::Inconclusive, None) => "In progress",
            (AuditVerdict::Inconclusive, Some(_)) => "Incomplete",
        }
    }

    /// Returns the code and message of the warning about the stored key, if there is one.
    pub(super) fn get_stored_key_warning(&self) -> Option<(&'static str, &'static str)> {
        match self.stored_key {
            StoredKey::Wrong => Some(("wrong-key", "The stored key does not fit the traces under attack.")),
            StoredKey::RoundKey => Some(("round-key", "The stored key is the last round key, not the cipher key.")),
            _ => None,
        }
    }

    /// Formats the result as sentences.
    pub(super) fn format_decision(&self) -> String {
        let sentences = [
            self.format_interruption(),
            Some(self.format_finding()),
            self.format_trace_counts(),
            self.format_window(),
            self.get_stored_key_warning().map(|(_, message)| message.into()),
            self.untested_reason.clone().filter(|_| self.end_reason == Some(EndReason::Finished)),
            self.data.simulated.map(|_| "The device is simulated.".into()),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn format_interruption(&self) -> Option<String> {
        let cause = match self.end_reason? {
            EndReason::Finished => return None,
            EndReason::Stopped => "stopped",
            EndReason::Interrupted => "interrupted",
        };
        Some(match self.bytes.iter().filter(|byte| byte.state == ByteState::Waiting).count() {
            0 => format!("The audit was {cause} before its end."),
            byte_count => format!("The audit was {cause} with {} not attacked.", format_count(byte_count, "byte")),
        })
    }

    fn format_finding(&self) -> String {
        let found_count = self.bytes.iter().filter(|byte| byte.is_found).count();
        let is_finished = self.end_reason == Some(EndReason::Finished);
        match self.verdict {
            AuditVerdict::Recovered => self.format_recovery(found_count),
            AuditVerdict::Partial => {
                let key = if self.is_round_key_only { "round key" } else { "key" };
                let progress_suffix = if is_finished { "" } else { " so far" };
                format!("The traces give away {found_count} of the {key}'s 16 bytes{progress_suffix}.")
            }
            AuditVerdict::Inconclusive if is_finished => {
                "No byte of the key is found. That does not show that the device is safe: more traces, or another \
                 attack, may succeed."
                    .into()
            }
            AuditVerdict::Inconclusive => "No byte of the key is found so far.".into(),
        }
    }

    fn format_recovery(&self, found_count: usize) -> String {
        let is_last_round = self.bytes.iter().any(|byte| byte.value.is_some_and(Intermediate::is_last_round));
        let subject = match (self.is_round_key_only, self.confirmed_by) {
            (true, _) if is_last_round => "the last round key",
            (true, _) => "the first round key",
            (false, None) => "the first round key, which is the whole key of AES-128",
            (false, Some(_)) => "the whole key",
        };
        let remainder = match found_count {
            16 => String::new(),
            _ => format!(": {found_count} bytes stand out, and the rest are among the likeliest"),
        };
        let confirmation = match self.confirmed_by {
            Some(Confirmation::Ciphertext) => "A ciphertext confirms it.",
            Some(Confirmation::GivenKey) => "The stored key confirms it.",
            None => "No ciphertext or stored key confirms it.",
        };
        let limit = match self.is_round_key_only {
            true => " The cipher key of AES-192 or AES-256 takes a second round key, which is not attacked.",
            false => "",
        };
        format!("The traces give away {subject}{remainder}. {confirmation}{limit}")
    }

    fn format_trace_counts(&self) -> Option<String> {
        let key = if self.is_round_key_only { "the round key" } else { "the key" };
        let format_traces = |traces: u32| format_count(traces as usize, "trace");
        let format_enumerable = |traces, key| format!("{} to bring {key} among the first 2^32", format_traces(traces));
        let first_rank_text = self.traces_to_key.map(|traces| format!("{} to rank {key} first", format_traces(traces)));
        let counts = match (first_rank_text, self.traces_to_enumerable) {
            (Some(first_rank_text), Some(traces)) if Some(traces) < self.traces_to_key => {
                format!("{first_rank_text}, and {}", format_enumerable(traces, "it"))
            }
            (Some(first_rank_text), _) => first_rank_text,
            (None, traces) => format_enumerable(traces?, key),
        };
        Some(format!("The median attack needs {counts}."))
    }

    fn format_window(&self) -> Option<String> {
        let ([start, end], sample_count) = (self.samples, self.data.shape.sample_count);
        (end - start < sample_count).then(|| {
            format!(
                "Only samples {} to {} of {} were searched.",
                format_thousands(start),
                format_thousands(end),
                format_thousands(sample_count)
            )
        })
    }
}
