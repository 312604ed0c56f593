//! Renders results as one self-contained HTML page without scripts.

mod audit;
mod charts;
mod headline;
mod run;

pub use headline::{Headline, list_keys};

use ::run::capture::Origin;
use ::run::report::Saved;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sca::entropy::TraceCountEstimate;
use sca::{Warning, format_thousands};
use serde::Serialize;
use serde_json::Value;

const GENERAL_LIMITATIONS: [&str; 3] = [
    "No result shows that a device is secure. Other attacks, more traces or better measurements may need fewer traces.",
    "Counts are for this capture, and an attacker who can train on the same device. Another device or probe may differ.",
    "An interval covers the draw of the attacks and of the traces. It does not cover the seed of a network.",
];

/// Renders `results`, which must come from the same data. `sha256` is the hash of its files, if they are available.
pub fn render_html_report(results: &[Saved], sha256: Option<&str>) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Stillpoint report" @for result in results.iter().take(1) { ": " (get_origin(result).name) } }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { "Stillpoint report" }
                @for result in results.iter().take(1) { (render_data_summary(get_origin(result), sha256)) }
                @for result in results {
                    @match result {
                        Saved::Audit(audit) => (audit::render_section(audit, &Headline::new(result))),
                        Saved::Run(report) => (run::render_section(report, &Headline::new(result))),
                    }
                }
                section {
                    h2 { "What no result here shows" }
                    ul { @for limitation in GENERAL_LIMITATIONS { li { (limitation) } } }
                }
                footer { "Written by Stillpoint " (env!("CARGO_PKG_VERSION")) "." }
            }
        }
    };
    page.into_string()
}

fn get_origin(result: &Saved) -> &Origin {
    match result {
        Saved::Audit(audit) => &audit.data,
        Saved::Run(report) => &report.data,
    }
}

fn render_data_summary(Origin { name, simulated, predictions, shape }: &Origin, sha256: Option<&str>) -> Markup {
    html! {
        dl {
            dt { "Data" } dd { (name) }
            dt { "Size" } dd { (format_thousands(shape.row_count)) " traces of " (format_thousands(shape.sample_count)) " samples" }
            @if let Some(predictions) = predictions { dt { "Predictions" } dd { (predictions) } }
            dt { "SHA-256" }
            dd {
                @match (simulated, sha256) {
                    (Some(_), _) => "None: the traces are simulated, and follow from the settings below.",
                    (None, Some(hash)) => code { (hash) },
                    (None, None) => "Not known: this result was reopened without its files.",
                }
            }
        }
    }
}

fn render_verdict(Headline { verdict, trace_count }: &Headline) -> Markup {
    html! {
        p.verdict { strong { (verdict) } @if let Some(count) = trace_count { ": " (count) } }
    }
}

/// Lists the limitations of a result: the `warnings` of the data checks, then `others`.
fn render_limitations<'a>(warnings: &'a [Warning], others: impl IntoIterator<Item = &'a str>) -> Markup {
    html! {
        h3 { "Limits of this result" }
        ul { @for limitation in warnings.iter().map(|warning| warning.message.as_str()).chain(others) { li { (limitation) } } }
    }
}

/// Lists every setting under its dotted path in the API.
fn render_settings(settings: &impl Serialize, data: &Origin) -> Markup {
    fn flatten_settings(path: String, value: &Value) -> Vec<(String, String)> {
        match value {
            Value::Object(fields) => {
                fields.iter().flat_map(|(name, field)| flatten_settings(format!("{path}.{name}"), field)).collect()
            }
            Value::Null => vec![(path, "default".into())],
            Value::String(text) => vec![(path, text.clone())],
            other => vec![(path, other.to_string())],
        }
    }
    let mut tree = serde_json::json!(settings);
    // A round trip through a string keeps an f32's shortest digits, which widening to f64 would lose.
    let device = data.simulated.and_then(|device| serde_json::from_str(&serde_json::to_string(&device).ok()?).ok());
    device.into_iter().for_each(|device| tree["simulated"] = device);
    html! {
        h3 { "Settings" }
        ul.settings { @for (path, value) in flatten_settings(String::new(), &tree) { li { span { (path[1..]) } " " (value) } } }
    }
}

/// Formats a trace count with its confidence interval.
fn format_estimate(estimate: Option<TraceCountEstimate>) -> String {
    let format_with_interval = |TraceCountEstimate { traces, low, high }| {
        format!("{} ({} to {})", format_thousands(traces), format_thousands(low), format_thousands(high))
    };
    estimate.map_or("not found".into(), format_with_interval)
}

fn format_range([start, end]: [usize; 2]) -> String {
    format!("{} to {}", format_thousands(start), format_thousands(end))
}
