//! The report's figures.

use crate::figure::{Axis, Figure, Scale, Shape, Style};
use run::report::{Audit, KeyRank, Report, SeedVariation};
use sca::Leakage;
use sca::templates::Method;

const BLUE: &str = "#2353d4";
const GREEN: &str = "#08704e";
const GREY: &str = "#97a6c4";
const DASHED: &[f32] = &[6.0, 4.0];
/// The maximum number of epochs drawn before the selected one.
const MAX_EARLIER_EPOCHS: usize = 12;

type Points = Vec<(f64, Option<f64>)>;

fn zip_points(traces: &[u32], values: &[f32]) -> Points {
    traces.iter().zip(values).map(|(&x, &y)| (x.into(), Some(y.into()))).collect()
}

/// Returns the outline of the area between `lower` and `upper`.
fn build_band(traces: &[u32], lower: &[f32], upper: &[f32]) -> Points {
    zip_points(traces, upper).into_iter().chain(zip_points(traces, lower).into_iter().rev()).collect()
}

impl Figure {
    /// An empty figure whose x axis is the number of traces.
    fn with_trace_axis(title: &str, subtitles: Vec<String>, traces: &[u32], y: Axis) -> Self {
        let [first, last] = [traces.first(), traces.last()].map(|end| f64::from(*end.unwrap_or(&1)));
        let x = Axis { label: "Traces".into(), range: [first, last.max(2.0 * first)], scale: Some(Scale::Log) };
        Self { title: title.into(), subtitles, x, y, shapes: Vec::new(), legend: Vec::new() }
    }

    /// An empty figure of guessing entropy against the number of traces.
    fn with_entropy_axes(title: &str, report: &Report, traces: &[u32]) -> Self {
        let (target, seed) = (report.settings.target, report.settings.weights_seed());
        let classes = match target.leakage {
            Leakage::Identity => "identity".into(),
            Leakage::HammingWeight => "Hamming weight".into(),
            Leakage::Bit => format!("bit {}", target.bit),
        };
        let target_description = format!("Byte {}, {}, {classes}, seed {seed}", target.byte, target.value.name());
        let y = Axis { label: "Guessing entropy".into(), range: [-0.55, 255.0], scale: Some(Scale::Rank) };
        Self::with_trace_axis(title, vec![report.data.name.clone(), target_description], traces, y)
    }

    /// Adds a path, and a legend entry unless `label` already has one.
    fn with_series(mut self, label: &str, points: Points, style: Style) -> Self {
        if self.legend.iter().all(|(existing_label, _)| existing_label != label) {
            self.legend.push((label.into(), style.clone()));
        }
        self.shapes.push(Shape::Path(points, style));
        self
    }
}

/// Plots the rank of the whole key, with its percentile band.
pub fn plot_key_rank(audit: &Audit, KeyRank { traces, log2_rank, lower, upper, .. }: &KeyRank) -> Figure {
    let subtitles = vec![audit.data.name.clone(), format!("All bytes, seed {}", audit.requested.seed)];
    let y = Axis { label: "Rank, in bits".into(), range: [-4.0, 132.0], scale: None };
    let figure = Figure::with_trace_axis(&format!("Rank of the {}", audit.get_key_noun()), subtitles, traces, y);
    let enumeration_limit = figure.x.range.map(|x| (x, Some(32.0))).into();
    figure
        .with_series("10th to 90th percentile", build_band(traces, lower, upper), Style::fill(BLUE))
        .with_series("2^32 keys", enumeration_limit, Style::line(GREEN, DASHED))
        .with_series("Median attack", zip_points(traces, log2_rank), Style::line(BLUE, &[]))
}

/// Plots the test GE of the network and the baseline. `None` if neither was tested.
pub fn plot_test_entropy(report: &Report) -> Option<Figure> {
    let network = report.test.iter().map(|test| (Method::Network, test, Style::line(BLUE, &[])));
    let baseline = report.baseline.iter().map(|baseline| (baseline.method, &baseline.test, Style::line(GREEN, DASHED)));
    let attacks: Vec<_> = network.chain(baseline).collect();
    let figure = Figure::with_entropy_axes("GE on the test set", report, &attacks.first()?.1.traces);
    Some(attacks.into_iter().fold(figure, |figure, (method, curve, style)| {
        figure.with_series(method.get_label(), zip_points(&curve.traces, &curve.ge), style)
    }))
}

/// Plots the monitored GE of the selected epoch and the epochs before it. `None` if no epoch is selected.
pub fn plot_epochs(report: &Report) -> Option<Figure> {
    let (selected, earlier_epochs) = report.epochs.get(..report.kept_epoch?)?.split_last()?;
    let title = format!("GE on the {} set, up to the kept epoch", report.settings.stop.monitor.name());
    let mut figure = Figure::with_entropy_axes(&title, report, &selected.curve.traces);
    for epoch in earlier_epochs.iter().rev().take(MAX_EARLIER_EPOCHS) {
        let style = Style { width: Some(1.0), ..Style::line(GREY, &[]) };
        figure = figure.with_series("Earlier epochs", zip_points(&epoch.curve.traces, &epoch.curve.ge), style);
    }
    Some(figure.with_series(
        &format!("Epoch {}", selected.epoch),
        zip_points(&selected.curve.traces, &selected.curve.ge),
        Style::line(BLUE, &[]),
    ))
}

/// Plots the median and range of the test GE over seeds. `None` if there is no curve.
pub fn plot_seeds(
    report: &Report,
    SeedVariation { traces, lowest, median, highest, runs, .. }: &SeedVariation,
) -> Option<Figure> {
    let title = format!("The network's GE on the test set, over {} seeds", runs.len());
    (!traces.is_empty()).then(|| {
        Figure::with_entropy_axes(&title, report, traces)
            .with_series("Lowest to highest", build_band(traces, lowest, highest), Style::fill(BLUE))
            .with_series("Median", zip_points(traces, median), Style::line(BLUE, &[]))
    })
}
