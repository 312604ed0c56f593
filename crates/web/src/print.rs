//! Bindings for the HTML report and SVG figures.

use crate::conversions::{JsResult, wrap_progress_callback};
use crate::files::to_input_files;
use ::print::Figure;
use js_sys::Function;
use run::report::Saved;
use wasm_bindgen::prelude::*;
use web_sys::File;

/// Renders the runs and audits in `saved`, each as JSON. `on_progress` follows the hashing of `files`.
#[wasm_bindgen(js_name = htmlReport)]
pub fn render_html_report(saved: Vec<String>, files: Vec<File>, on_progress: &Function) -> JsResult<String> {
    let results = saved.iter().map(|json| Saved::open(json)).collect::<Result<Vec<_>, _>>()?;
    let sha256 = (!files.is_empty())
        .then(|| formats::compute_sha256(&to_input_files(files), &mut wrap_progress_callback(on_progress)))
        .transpose()?;
    Ok(::print::render_html_report(&results, sha256.as_deref()))
}

/// Renders `figure`, a [`Figure`] as JSON, to SVG.
#[wasm_bindgen(js_name = figureSvg)]
pub fn render_figure_svg(figure: &str) -> JsResult<String> {
    Ok(run::parse::<Figure>("figure", figure)?.to_svg().into_string())
}
