//! Writes the TypeScript types, the default settings and the models' layer widths to the output directory.

use sca::rule::Case;
use sca::templates::Method;
use serde_json::{Value, json};
use std::{env, error::Error, fs, path::PathBuf};
use stillpoint_run::{Settings, Stop, attack, engine_test, engines, explain, scheduler, study};
use train::Model;
use ts_rs::{Config, TS};

fn main() -> Result<(), Box<dyn Error>> {
    let output_directory = PathBuf::from(env::args().nth(1).ok_or("usage: declarations OUTPUT_DIRECTORY")?);
    let config = Config::new().with_out_dir(&output_directory).with_import_extension(Some("js"));
    for export in [
        attack::Attack::export_all,
        scheduler::Command::export_all,
        scheduler::Event::export_all,
        engine_test::EngineTest::export_all,
        engines::GpuCheck::export_all,
        engines::Probe::export_all,
        explain::Leaks::export_all,
        explain::Preview::export_all,
        engines::EngineChoice::export_all,
        stillpoint_run::EpochPreview::export_all,
        formats::FileKind::export_all,
        formats::Inspection::export_all,
    ] {
        export(&config)?;
    }

    let mut lines = Vec::new();
    for file in fs::read_dir(&output_directory)? {
        let name = file?.path().with_extension("js");
        lines.push(format!("export type * from \"./{}\";", name.file_name().unwrap_or_default().display()));
    }
    lines.sort();
    let get_patience = |case| Stop { case, ..Stop::default() }.rule().patience;
    let defaults = json!({
        "settings": Settings::default(),
        "device": sca::Device::default(),
        "patience": { "soft": get_patience(Case::Soft), "greedy": get_patience(Case::Greedy), "best": get_patience(Case::Best) },
        "grid": study::default_grid(),
    });
    let get_layer_widths = |model: Model| {
        [Vec::from_iter(model.conv_blocks().iter().map(|block| block.filter_count)), model.hidden_sizes().into()]
            .concat()
    };
    let layers = json!({ "v1": get_layer_widths(Model::V1), "v2": get_layer_widths(Model::V2), "jitter": get_layer_widths(Model::Jitter) });
    let to_label_entry =
        |method: Method| (json!(method).as_str().unwrap_or_default().into(), method.get_label().into());
    let method_labels = Value::Object(Method::ALL.into_iter().map(to_label_entry).collect());
    lines.push(format!("export const methodLabels = {method_labels} as const;"));
    lines.push(format!("export const layers = {layers} as const;"));
    lines.push(format!("export const defaults = {defaults:#} as const;\n"));
    Ok(fs::write(output_directory.join("index.ts"), lines.join("\n"))?)
}
