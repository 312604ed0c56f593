//! Renders figures as SVG, and results as one HTML page, for both the web page and the command line.

mod figure;
mod report;

pub use figure::Figure;
pub use report::{Headline, list_keys, render_html_report};
