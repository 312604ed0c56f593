//! A native host of the driver that the page uses. `docs/command-line.md` is the manual.

mod arguments;
mod files;
mod host;
mod interrupt;
mod output;
mod progress;
mod session;

use arguments::Command;
use clap::Parser;
use files::DiskFile;
use host::NativeHost;
use print::Headline;
use progress::Progress;
use run::audit::AuditSettings;
use run::export::Export;
use run::report::{AuditVerdict, Gate, Saved};
use run::scheduler::{self, Answer};
use run::study::Request;
use sca::{Code, Result};
use session::Session;
use std::process::ExitCode;

fn main() -> ExitCode {
    let command = Command::parse();
    interrupt::install_handler();
    let (code, message) = match run_command(&command) {
        Ok(Gate::Broken(reason)) => (1, reason),
        Ok(_) if interrupt::is_interrupted() => {
            (interrupt::EXIT_CODE, "Interrupted: the result may be partial.".into())
        }
        Err(error) if interrupt::is_interrupted() => (interrupt::EXIT_CODE, error.message),
        Ok(Gate::Passed) => return ExitCode::SUCCESS,
        Err(error) => (2, error.message),
        Ok(Gate::Untested(reason)) => (3, reason),
    };
    eprintln!("{message}");
    ExitCode::from(code)
}

/// Runs `command`, writes its outputs, and returns the outcome of `--fail-below`.
fn run_command(command: &Command) -> Result<Gate> {
    let common = command.common();
    let files = if common.files.is_empty() { Vec::new() } else { files::list_capture_files(&common.files)? };
    [&common.report, &common.save_profile]
        .into_iter()
        .flatten()
        .try_for_each(|path| output::check_writable(path, &files))?;

    let outcome = run_attack(command, &files);
    // This error takes precedence, because a changed input can be the cause of any other.
    files::check_unchanged(&files)?;
    let (result, profile) = outcome?;
    let text = if common.json {
        serde_json::to_string(&result).expect("results are plain data")
    } else {
        format_summary(&result)
    };
    // The files are written even if standard output fails.
    let print_outcome = output::print_line(&text);
    if let Some(path) = &common.report {
        let progress = Progress::new();
        let on_progress = &mut |fraction: f32| progress.update("Hashing the files", fraction.into());
        let sha256 = (!files.is_empty())
            .then(|| formats::compute_sha256(&files::to_input_files(&files), on_progress))
            .transpose()?;
        output::write_file(
            path,
            print::render_html_report(std::slice::from_ref(&result), sha256.as_deref()).as_bytes(),
        )?;
    }
    match common.save_profile.as_ref().zip(profile) {
        Some((path, Ok(Answer::File(chunk)))) => output::write_file(path, &chunk.bytes.0)?,
        Some((_, Err(error))) if error.code == Code::NoWeights && interrupt::is_interrupted() => {
            eprintln!("--save-profile was not written: the interrupt came before a model was trained.");
        }
        Some((_, Err(error))) => return Err(error),
        _ => {}
    }
    print_outcome?;
    Ok(common.fail_below.map_or(Gate::Passed, |required_traces| result.check_gate(required_traces)))
}

/// Runs the audit or evaluation. Returns the result, and the exported profile if `--save-profile` is set.
fn run_attack(command: &Command, files: &[DiskFile]) -> Result<(Saved, Option<Result<Answer>>)> {
    let mut settings = command.build_settings()?;
    let data = settings.as_object_mut().and_then(|fields| fields.remove("data")).unwrap_or_default();
    let request = match command {
        Command::Audit { profile, .. } => Request::Audit(
            AuditSettings::parse(&settings.to_string())?,
            profile.as_deref().map(files::read_file).transpose()?,
        ),
        Command::Evaluate { .. } => Request::Evaluate(run::parse("", &settings.to_string())?),
    };
    let progress = Progress::new();
    let mut session = Session::new(request, NativeHost::new(files, &data, &progress)?, &progress)?;
    session.execute(scheduler::Command::Decision)?;
    if let Command::Evaluate { seeds: Some(count), .. } = *command
        && !interrupt::is_interrupted()
    {
        session.execute(scheduler::Command::RepeatSeeds { count: count.into() })?;
        session.execute(scheduler::Command::Decision)?;
    }
    let export = scheduler::Command::Export { export: Export::Weights };
    let profile = command.common().save_profile.is_some().then(|| session.execute(export));
    let mut result = session.result.expect("a decision comes after its result");
    if let (Saved::Audit(audit), Command::Audit { with_key: false, .. }) = (&mut result, command) {
        audit.redact_key();
    }
    Ok((result, profile))
}

fn format_summary(result: &Saved) -> String {
    let mut lines = vec![Headline::new(result).to_string()];
    let warnings = match result {
        Saved::Audit(audit) => {
            lines.push(audit.decision.clone());
            let keys = print::list_keys(audit);
            if keys.is_empty() && audit.verdict == AuditVerdict::Recovered {
                lines.push("Add --with-key to see the key.".into());
            }
            lines.extend(keys.iter().map(|(label, key)| format!("{label}: {key}")));
            &audit.warnings
        }
        Saved::Run(report) => {
            lines.extend(report.summary.to_lines());
            lines.extend(report.seed_variation.as_ref().map(|spread| spread.decision.clone()));
            lines.extend(report.causes.first().map(|cause| format!("The likeliest cause: {}", cause.message)));
            &report.warnings
        }
    };
    lines.extend(warnings.iter().map(|warning| format!("Note: {}", warning.message)));
    lines.join("\n")
}
