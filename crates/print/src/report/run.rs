//! The report's section on one byte.

use super::{Headline, charts, format_estimate, format_range, render_limitations, render_settings, render_verdict};
use maud::{Markup, html};
use run::report::{AttackSummary, Report, Summary};
use sca::format_thousands;

/// Renders the verdict, attack table, figures, limitations and settings of `report`.
pub fn render_section(report: &Report, headline: &Headline) -> Markup {
    let (subset, spread) =
        (report.settings.subset, report.seed_variation.as_ref().filter(|spread| spread.matches_current_rule));
    let row_ranges =
        [("Training rows", subset.train), ("Validation rows", subset.validation), ("Test rows", subset.test)];
    let specific_limitations = [
        Some("One byte of one round key was attacked."),
        (spread.is_none() && report.data.predictions.is_none())
            .then_some("The network was trained under one seed only."),
        Some("GE is the mean rank of the key over the attacks. Rank 0 is best, and a tie counts half."),
    ];
    let causes = report.causes.iter().map(|cause| cause.message.as_str());
    html! {
        section {
            h2 { "Key byte " (report.settings.target.byte) }
            (render_verdict(headline))
            (render_summary(&Summary::new(report)))
            @if let Some(spread) = spread { p { (spread.decision) } }
            @if let Some(decision) = report.search.as_ref().and_then(|search| search.decision.as_ref()) { p { "The search: " (decision) } }
            @if let Some(decision) = report.control.as_ref().and_then(|control| control.decision.as_ref()) { p { "The control: " (decision) } }
            dl {
                @for (name, range) in row_ranges.into_iter().chain([("Samples", subset.samples)]) {
                    @if let Some(range) = range { dt { (name) } dd { (format_range(range)) } }
                }
                dt { "Engine" } dd { (report.engine_reason) }
            }
            @for figure in [charts::plot_test_entropy(report), charts::plot_epochs(report), spread.and_then(|spread| charts::plot_seeds(report, spread))] {
                @if let Some(figure) = figure { (figure.to_svg()) }
            }
            (render_limitations(&report.warnings, causes.chain(specific_limitations.into_iter().flatten())))
            (render_settings(&report.settings, &report.data))
        }
    }
}

fn render_summary(Summary { stop, attacks, notes, .. }: &Summary) -> Markup {
    html! {
        @if let Some(stop) = stop { p { (stop) } }
        table {
            thead { tr { th { "Attack" } th { "Test traces to GE below 1 (95% interval)" } th { "To GE 0" } } }
            tbody { @for attack in attacks { (render_attack(attack)) } }
        }
        p { (Vec::from_iter(attacks.iter().flat_map(|attack| &attack.assumption).chain(notes).cloned()).join(" ")) }
    }
}

fn render_attack(AttackSummary { name, found, traces_to_zero, failure, is_strongest, .. }: &AttackSummary) -> Markup {
    html! {
        tr {
            th { (name) @if *is_strongest { " (strongest)" } }
            @match failure {
                Some(failure) => td colspan="2" { (failure) },
                None => { td { (format_estimate(*found)) } td { (traces_to_zero.map_or("not reached".into(), format_thousands)) } },
            }
        }
    }
}
