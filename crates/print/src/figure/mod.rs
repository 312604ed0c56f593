//! A figure as data, in the units of its axes.

mod axis;
mod svg;

pub use axis::{Axis, Scale};

use serde::Deserialize;

/// A two-dimensional plot, which the page supplies as JSON.
#[derive(Debug, Clone, Deserialize)]
pub struct Figure {
    pub title: String,
    /// The lines under the title, which name the data, byte, target and seed.
    #[serde(rename = "origin")]
    pub subtitles: Vec<String>,
    pub x: Axis,
    pub y: Axis,
    /// In drawing order: later shapes cover earlier ones.
    pub shapes: Vec<Shape>,
    pub legend: Vec<(String, Style)>,
}

/// The stroke or fill of a shape.
#[derive(Debug, Clone, Deserialize)]
pub struct Style {
    /// `#rrggbb`
    pub colour: String,
    pub opacity: f32,
    /// The stroke width. `None` fills the shape instead.
    pub width: Option<f32>,
    /// The SVG dash pattern; empty for a solid line.
    pub dash: Vec<f32>,
}

/// An element of the plot area.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// A line, or an area if the style is a fill. A point without `y` is a gap, and an isolated point is a dot.
    Path(Vec<(f64, Option<f64>)>, Style),
    /// Text at a position.
    Label((f64, f64), String, Style),
}

impl Style {
    /// An opaque stroke with the pattern `dash`.
    pub fn line(colour: &str, dash: &[f32]) -> Self {
        Self { colour: colour.into(), opacity: 1.0, width: Some(2.0), dash: dash.into() }
    }

    /// A translucent fill.
    pub fn fill(colour: &str) -> Self {
        Self { opacity: 0.2, width: None, ..Self::line(colour, &[]) }
    }
}
