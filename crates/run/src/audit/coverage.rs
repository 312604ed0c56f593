//! Checks whether every standard attack ran on the bytes that were not found.

use super::stages::MIN_SECOND_ORDER_ROWS;
use super::state::{AuditState, KeyAnalysis};
use crate::report::StoredKey;
use sca::format_thousands;

impl AuditState {
    /// Returns why a standard attack did not run or may not apply. `None` if all ran, or the key is recovered.
    pub fn get_untested_reason(&self, analysis: &KeyAnalysis, uses_profile: bool) -> Option<String> {
        let layout = &self.layout;
        // Leakage confirms only the key bytes that leak. If the keys vary, one confirmed byte confirms the whole field.
        let is_key_verified =
            layout.is_training_key_verified || layout.has_many_keys && self.confirmed_profiles().next().is_some();
        Some(match analysis.stored_key {
            _ if analysis.recovered.is_some() => return None,
            _ if uses_profile => "Only the given profile was applied, and it may not fit these traces.".into(),
            _ if !layout.has_training_keys && layout.attacked_row.key.is_none() => {
                "No key is stored, so no attack on masking ran.".into()
            }
            StoredKey::Wrong => "The attacks on masking need the right key to train with.".into(),
            _ if !layout.can_profile() || layout.second_order_rows().len() < MIN_SECOND_ORDER_ROWS => {
                format!(
                    "The search for masked leaks needs {} training traces with a key.",
                    format_thousands(MIN_SECOND_ORDER_ROWS)
                )
            }
            _ if !is_key_verified => {
                "No ciphertext confirms the stored key, and under a wrong key the attacks on masking find nothing."
                    .into()
            }
            _ => return None,
        })
    }
}
