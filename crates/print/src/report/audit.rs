//! The report's section on the whole key.

use super::{
    Headline, charts, format_estimate, format_range, list_keys, render_limitations, render_settings, render_verdict,
};
use maud::{Markup, html};
use run::report::{Audit, AuditedByte, ByteState, EndReason};
use sca::templates::Method;

/// Renders the verdict, key rank, per-byte table, limitations and settings of `audit`.
pub fn render_section(audit: &Audit, headline: &Headline) -> Markup {
    let specific_limitations = [
        Some("The counts for the whole key are those of the median attack, so half of all attacks need fewer traces."),
        (audit.end_reason != Some(EndReason::Finished)).then_some("The audit was cut short."),
        (!audit.requested.networks).then_some("No network was trained."),
        audit.requested.bytes.is_some().then_some("Only the chosen bytes were attacked."),
    ];
    html! {
        section {
            h2 { "The " (audit.get_key_noun()) }
            (render_verdict(headline))
            p { (audit.decision) }
            dl {
                @for (label, key) in list_keys(audit) { dt { (label) } dd { code { (key) } } }
                dt { "Samples" } dd { (format_range(audit.samples)) }
            }
            @if let Some(profile) = &audit.profile { p { "The attacks use a profile that was learnt from " (profile) "." } }
            @match &audit.rank {
                Some(rank) => (charts::plot_key_rank(audit, rank).to_svg()),
                None if audit.end_reason != Some(EndReason::Finished) => p { "The key has no rank, since the audit is incomplete." },
                None => p { "The key has no rank, since it is neither given nor found." },
            }
            table {
                thead { tr {
                    @for heading in ["Byte", "Result", "Value", "Samples", "Attack", "Traces (95% interval)", "Bits per trace"] { th { (heading) } }
                } }
                tbody { @for byte in &audit.bytes { (render_byte_row(byte)) } }
            }
            (render_limitations(&audit.warnings, specific_limitations.into_iter().flatten()))
            (render_settings(&audit.requested, &audit.data))
        }
    }
}

fn render_byte_row(byte: &AuditedByte) -> Markup {
    html! {
        tr {
            th { (byte.byte) }
            td {
                @match byte.guess.filter(|_| byte.is_found) {
                    Some(guess) => code { (format!("{guess:#04x}")) },
                    None if byte.is_found => "found",
                    None if byte.state == ByteState::Waiting => "not attacked",
                    None => "not found",
                }
            }
            td { @if let Some(value) = byte.value { (value.name()) @if byte.is_masked { ", masked" } } }
            td { (byte.window.map(format_range).unwrap_or_default()) }
            td { (byte.method.map(Method::get_label).unwrap_or_default()) }
            td { @if byte.found.is_some() { (format_estimate(byte.found)) } }
            td { @if let Some(bits) = byte.information { (format!("{bits:.3}")) } }
        }
    }
}
