//! Renders a figure with only paths and plain text, so that any SVG editor opens it and a canvas can draw it.

use super::{Figure, Shape, Style};
use maud::{Markup, html};

const WIDTH: f64 = 720.0;
const MARGIN: f64 = 14.0;
const PLOT_LEFT: f64 = 62.0;
const PLOT_RIGHT: f64 = WIDTH - 24.0;
const PLOT_HEIGHT: f64 = 280.0;
const LINE_HEIGHT: f64 = 18.0;
/// An upper estimate of a character's width, because no font metrics are available.
const CHARACTER_WIDTH: f64 = 6.6;
const SWATCH_WIDTH: f64 = 26.0;
const MUTED_COLOUR: &str = "#556074";

fn render_text(position: (f64, f64), anchor: &str, colour: &str, content: &str) -> Markup {
    html! { text x=(format!("{:.1}", position.0)) y=(format!("{:.1}", position.1)) text-anchor=(anchor) fill=(colour) font-size="12" { (content) } }
}

fn render_path(path_data: &str, Style { colour, opacity, width, dash }: &Style) -> Markup {
    let dash = (!dash.is_empty()).then(|| Vec::from_iter(dash.iter().map(f32::to_string)).join(" "));
    html! {
        @if let Some(width) = width {
            path d=(path_data) fill="none" stroke=(colour) stroke-width=(width) opacity=(opacity)
                stroke-linecap=(if dash.is_some() { "butt" } else { "round" }) stroke-dasharray=[&dash] {}
        } @else {
            path d=(path_data) fill=(colour) opacity=(opacity) shape-rendering=[(*opacity == 1.0).then_some("crispEdges")] {}
        }
    }
}

impl Figure {
    /// Renders the figure as an SVG element 180 mm wide, the text width of a printed page.
    pub fn to_svg(&self) -> Markup {
        let (top, bottom) = (self.plot_top(), self.plot_top() + PLOT_HEIGHT);
        let (legend, height) = self.render_legend(bottom + 3.2 * LINE_HEIGHT);
        let grid_style = Style { width: Some(1.0), ..Style::line("#e3e7ee", &[]) };
        html! {
            svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {WIDTH} {height:.0}")) width="180mm"
                height=(format!("{:.2}mm", 180.0 * height.round() / WIDTH)) role="img"
                font-family="Helvetica, Arial, sans-serif" stroke-linejoin="round" {
                title { (self.title) }
                path d=(format!("M0 0H{WIDTH}V{height:.0}H0z")) fill="#ffffff" {}
                text x=(MARGIN) y=(MARGIN + 12.0) fill="#172033" font-size="15" font-weight="bold" { (self.title) }
                @for (row, line) in (1..).zip(&self.subtitles) {
                    (render_text((MARGIN, MARGIN + 12.0 + f64::from(row) * LINE_HEIGHT), "start", MUTED_COLOUR, &truncate_line(line)))
                }
                @for (x, label) in self.x.compute_ticks().iter().map(|(value, label)| (self.to_svg_position(*value, 0.0).0, label)) {
                    (render_path(&format!("M{x:.1} {top}V{bottom}"), &grid_style))
                    (render_text((x, bottom + LINE_HEIGHT), "middle", MUTED_COLOUR, label))
                }
                @for (y, label) in self.y.compute_ticks().iter().map(|(value, label)| (self.to_svg_position(0.0, *value).1, label)) {
                    (render_path(&format!("M{PLOT_LEFT} {y:.1}H{PLOT_RIGHT}"), &grid_style))
                    (render_text((PLOT_LEFT - 6.0, y + 4.0), "end", MUTED_COLOUR, label))
                }
                (render_text((MARGIN, top - 10.0), "start", MUTED_COLOUR, &self.y.label))
                (render_text(((PLOT_LEFT + PLOT_RIGHT) / 2.0, bottom + 2.0 * LINE_HEIGHT), "middle", MUTED_COLOUR, &self.x.label))
                @for shape in &self.shapes { (self.render_shape(shape)) }
                (legend)
            }
        }
    }

    fn plot_top(&self) -> f64 {
        MARGIN + (2.6 + self.subtitles.len() as f64) * LINE_HEIGHT
    }

    /// Converts axis units to SVG coordinates.
    fn to_svg_position(&self, x: f64, y: f64) -> (f64, f64) {
        (
            PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * self.x.normalise(x),
            self.plot_top() + PLOT_HEIGHT * (1.0 - self.y.normalise(y)),
        )
    }

    fn render_shape(&self, shape: &Shape) -> Markup {
        match shape {
            Shape::Path(points, style) => {
                let segments = points.split(|(_, y)| y.is_none()).filter(|segment| !segment.is_empty());
                render_path(&segments.map(|segment| self.format_path_data(segment)).collect::<String>(), style)
            }
            Shape::Label((x, y), content, style) => {
                let (x, y) = self.to_svg_position(*x, *y);
                let y = (y - 4.0).max(self.plot_top() + 12.0);
                let fits = x + CHARACTER_WIDTH * content.chars().count() as f64 + 8.0 < PLOT_RIGHT;
                let (x, anchor) = if fits { (x + 6.0, "start") } else { (x - 6.0, "end") };
                // A white outline keeps the text legible on a heat map.
                html! { g stroke="#ffffff" stroke-width="3" paint-order="stroke" { (render_text((x, y), anchor, &style.colour, content)) } }
            }
        }
    }

    fn format_path_data(&self, points: &[(f64, Option<f64>)]) -> String {
        let positions = points.iter().filter_map(|&(x, y)| Some(self.to_svg_position(x, y?)));
        let mut positions: Vec<String> = positions.map(|(x, y)| format!("{x:.1} {y:.1}")).collect();
        positions.dedup();
        // Round line caps draw an isolated point. A canvas drops segments of length 0, so `h.01` adds a short one.
        format!("M{}h.01", positions.join("L"))
    }

    /// Renders the legend from `y` downwards. Also returns the figure's total height.
    fn render_legend(&self, mut y: f64) -> (Markup, f64) {
        let mut x = MARGIN;
        let entries = self.legend.iter().map(|(label, style)| {
            let entry_width = SWATCH_WIDTH + CHARACTER_WIDTH * label.chars().count() as f64 + LINE_HEIGHT;
            if x + entry_width > WIDTH {
                (x, y) = (MARGIN, y + LINE_HEIGHT);
            }
            let swatch = if style.width.is_some() { "m0-4h20" } else { "m0-9h20v10h-20z" };
            let entry = html! { (render_path(&format!("M{x:.1} {y:.1}{swatch}"), style)) (render_text((x + SWATCH_WIDTH, y), "start", MUTED_COLOUR, label)) };
            x += entry_width;
            entry
        });
        let entries: Vec<Markup> = entries.collect();
        (html! { @for entry in entries { (entry) } }, y + MARGIN)
    }
}

/// Truncates `line` with an ellipsis if it is wider than the figure.
fn truncate_line(line: &str) -> String {
    let max_length = ((WIDTH - 2.0 * MARGIN) / CHARACTER_WIDTH) as usize;
    line.char_indices().nth(max_length).map_or(line.into(), |(end, _)| format!("{}…", &line[..end]))
}
