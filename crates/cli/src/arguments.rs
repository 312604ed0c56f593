//! The command-line flags, and the settings that they produce.

use crate::files::read_file;
use clap::{Args, Parser};
use sca::{Code, Error, Result, ensure};
use serde_json::{Value, json};
use std::path::PathBuf;

/// Attacks AES power traces, and says whether they give the key away, and with how few traces.
#[derive(Parser)]
#[command(name = "stillpoint", version, after_help = EXIT_CODES)]
pub enum Command {
    /// Attack all 16 key bytes, with or without a stored key, and rank the whole key
    #[command(after_help = EXIT_CODES)]
    Audit {
        #[command(flatten)]
        common: CommonArguments,
        /// Run only the closed-form attacks, which take seconds
        #[arg(long)]
        no_networks: bool,
        /// Include the recovered key in the output and the report
        #[arg(long)]
        with_key: bool,
        /// Attack with this profile instead of training
        #[arg(long, value_name = "FILE")]
        profile: Option<PathBuf>,
    },
    /// Train a network on one key byte, and stop by persistence and patience
    #[command(after_help = EXIT_CODES)]
    Evaluate {
        #[command(flatten)]
        common: CommonArguments,
        /// The key byte to attack, from 0 to 15
        #[arg(long)]
        byte: Option<usize>,
        /// Also repeat the run over this many seeds
        #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(2..=100))]
        seeds: Option<u8>,
    },
}

const EXIT_CODES: &str =
    "Exit codes: 0 done; 1 broken below --fail-below; 2 an error; 3 a pass was not tested; 130 interrupted.";

// The flags that both subcommands accept. A doc comment here would become help text.
#[derive(Args)]
pub struct CommonArguments {
    /// Trace files, or directories of them, that make up one capture
    pub files: Vec<PathBuf>,
    /// Use the simulated device in place of files
    #[arg(long, conflicts_with = "files")]
    simulated: bool,
    /// A JSON file of the API's settings
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Override one setting: training.epochs=20, subset.samples=[0,700] or data.mapping.traces=power
    #[arg(long = "set", value_name = "PATH=VALUE")]
    overrides: Vec<String>,
    /// The key in hex, for files that store none
    #[arg(long, value_name = "HEX")]
    key: Option<String>,
    /// The seed of the weights, the attacks and the simulated device
    #[arg(long)]
    seed: Option<u32>,
    /// Print the result as JSON, which the page opens
    #[arg(long)]
    pub json: bool,
    /// Write a self-contained HTML report
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write the trained profile as a safetensors file
    #[arg(long, value_name = "FILE")]
    pub save_profile: Option<PathBuf>,
    /// Exit with 1 if a byte is found, or the key is within 2^32, with fewer traces than this
    #[arg(long, value_name = "TRACES")]
    pub fail_below: Option<usize>,
}

impl Command {
    /// Returns the flags that both subcommands accept.
    pub fn common(&self) -> &CommonArguments {
        let (Self::Audit { common, .. } | Self::Evaluate { common, .. }) = self;
        common
    }

    /// Merges the settings file, `--set` and the other flags, in increasing order of precedence.
    pub fn build_settings(&self) -> Result<Value> {
        let CommonArguments { simulated, settings, overrides, key, seed, .. } = self.common();
        let file_bytes = settings.as_deref().map(read_file).transpose()?.unwrap_or_else(|| "{}".into());
        let mut tree: Value = run::parse("", String::from_utf8_lossy(&file_bytes).trim_start_matches('\u{feff}'))?;
        ensure!(tree.is_object(), InvalidSettings, "The settings file must contain a JSON object.");
        for assignment in overrides {
            let syntax_error =
                || Error::new(Code::InvalidSettings, "--set takes PATH=VALUE, such as training.epochs=20.");
            let (path, text) = assignment.split_once('=').ok_or_else(syntax_error)?;
            // A key stays a string even if all its digits are decimal.
            let value = serde_json::from_str(text).ok().filter(|_| !path.ends_with(".key"));
            *get_or_insert_entry(&mut tree, path)? = value.unwrap_or_else(|| text.into());
        }
        let subcommand_flag = match self {
            Self::Audit { no_networks, .. } => ("networks", no_networks.then_some(json!(false))),
            Self::Evaluate { byte, .. } => ("target.byte", byte.map(Value::from)),
        };
        for (path, value) in
            [subcommand_flag, ("seed", seed.map(Value::from)), ("data.mapping.key", key.clone().map(Value::from))]
        {
            if let Some(value) = value {
                *get_or_insert_entry(&mut tree, path)? = value;
            }
        }
        // An audit attacks the whole key, so its simulated device leaks every byte by default.
        if *simulated || !tree["data"]["simulated"].is_null() {
            let whole_key = get_or_insert_entry(&mut tree, "data.simulated.wholeKey")?;
            if whole_key.is_null() {
                *whole_key = matches!(self, Self::Audit { .. }).into();
            }
        }
        Ok(tree)
    }
}

/// Returns the entry of `tree` at the dotted `path`, and creates any missing parent objects.
fn get_or_insert_entry<'a>(tree: &'a mut Value, path: &str) -> Result<&'a mut Value> {
    path.split('.').try_fold(tree, |parent, name| {
        ensure!(parent.is_object() || parent.is_null(), InvalidSettings, "There is no setting {path}.");
        Ok(&mut parent[name])
    })
}
