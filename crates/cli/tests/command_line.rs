//! End-to-end tests of the binary, on simulated traces.

use sca::{Device, Simulator, Target, TraceSource};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

const ROWS: std::ops::Range<usize> = 5_000..6_000;
const SMALL_SIMULATION: &str = "--simulated --set data.simulated.traces=3600 --set data.simulated.samples=56";

/// Creates a directory `capture` of text files with one fixed key. Returns its parent, and the key in hex.
fn create_capture() -> (TempDir, String) {
    let device = Device { whole_key: true, traces: ROWS.end, samples: 200, ..Device::default() };
    let simulator = Simulator::new(device, Target::default(), 0).unwrap();
    let (traces, metadata) =
        (simulator.read_traces(ROWS, 0..200, &mut |_| ()).unwrap(), simulator.read_metadata(ROWS).unwrap());
    let format_blocks =
        |blocks: Option<Vec<[u8; 16]>>| Vec::from_iter(blocks.unwrap().iter().map(hex::encode)).join("\n");
    let format_row = |row: usize| {
        let mut samples = [0.0; 200];
        traces.read_row(row, &mut samples);
        samples.map(|sample| sample.to_string()).join(",")
    };
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("capture")).unwrap();
    for (name, text) in [
        ("traces.csv", Vec::from_iter((0..ROWS.len()).map(format_row)).join("\n")),
        ("plaintexts.txt", format_blocks(metadata.plaintexts)),
        ("ciphertexts.txt", format_blocks(metadata.ciphertexts)),
    ] {
        fs::write(root.path().join("capture").join(name), text).unwrap();
    }
    (root, hex::encode(&*metadata.keys.unwrap()[0]))
}

/// Runs the program in `directory`. Returns the exit code, standard output and standard error.
fn run_program(directory: &TempDir, arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stillpoint"));
    let output = command.args(arguments.split_whitespace()).current_dir(directory).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// Runs the program with `--json`, asserts that it succeeds, and parses its output.
fn run_for_json(directory: &TempDir, arguments: &str) -> Value {
    let (code, stdout, stderr) = run_program(directory, &format!("{arguments} --json"));
    assert_eq!((code, stderr.as_str()), (0, ""));
    serde_json::from_str(&stdout).unwrap()
}

#[test]
fn an_audit_outputs_the_key_only_with_the_with_key_flag() {
    let (directory, key) = create_capture();
    let read_report = || fs::read_to_string(directory.path().join("report.html")).unwrap();
    for format_flag in ["", "--json"] {
        let (_, stdout, _) = run_program(&directory, &format!("audit capture --report report.html {format_flag}"));
        assert!(
            stdout.contains("The traces give away the whole key")
                && !stdout.contains(&key)
                && !read_report().contains(&key)
        );
        let (_, stdout, _) =
            run_program(&directory, &format!("audit capture --report report.html --with-key {format_flag}"));
        assert!(stdout.contains(&key) && read_report().contains(&key));
    }
}

#[test]
fn a_saved_profile_replaces_training() {
    let (directory, key) = create_capture();
    run_for_json(&directory, "audit capture --save-profile capture/profile");
    let audit = run_for_json(&directory, "audit capture --profile capture/profile --with-key");
    assert_eq!((audit["key"].as_str(), audit["profile"].is_string()), (Some(key.as_str()), true));
}

#[test]
fn fail_below_fails_a_weak_device_and_passes_only_tested_trace_counts() {
    let (directory, key) = create_capture();
    let get_exit_code = |arguments: &str, required_traces: u64| {
        run_program(&directory, &format!("{arguments} --fail-below {required_traces}")).0
    };
    for arguments in ["audit capture", &format!("evaluate capture --key {key}")] {
        let result = run_for_json(&directory, arguments);
        let byte_counts = result["bytes"].as_array().into_iter().flatten().map(|byte| &byte["tracesToKey"]);
        let counts = byte_counts.chain([&result["tracesToKey"], &result["tracesToEnumerable"]]);
        let min_count = counts.filter_map(Value::as_u64).min().unwrap();
        assert_eq!(
            [get_exit_code(arguments, min_count), get_exit_code(arguments, min_count + 1)],
            [0, 1],
            "{arguments}"
        );
    }
    assert_eq!(get_exit_code("audit capture --set bytes=[3]", 1_000), 1);
    assert_eq!(get_exit_code(&format!("evaluate capture --key {}", "0".repeat(32)), 10), 3);
    for command in ["evaluate", "audit --set data.simulated.wholeKey=false"] {
        let arguments = format!("{command} {SMALL_SIMULATION} --set data.simulated.leak=none --set training.epochs=2");
        assert_eq!([get_exit_code(&arguments, 600), get_exit_code(&arguments, 601)], [0, 3], "{arguments}");
    }
}

#[test]
fn flags_override_the_settings_file() {
    let directory = TempDir::new().unwrap();
    let file = r#"{"seed": 1, "training": {"epochs": 2, "batchSize": 20}, "target": {"byte": 1}}"#;
    fs::write(directory.path().join("settings.json"), format!("\u{feff}{file}")).unwrap();
    let run = run_for_json(
        &directory,
        &format!("evaluate {SMALL_SIMULATION} --settings settings.json --set training.epochs=3 --byte 9 --seeds 2"),
    );
    let paths = ["/seed", "/training/batchSize", "/training/epochs", "/target/byte"];
    assert_eq!(paths.map(|path| run["settings"].pointer(path).unwrap().as_u64().unwrap()), [1, 20, 3, 9]);
    assert_eq!([&run["epochs"], &run["spread"]["runs"]].map(|list| list.as_array().unwrap().len()), [3, 2]);
}

#[test]
fn invalid_input_is_reported_early_and_overwrites_nothing() {
    let (directory, _) = create_capture();
    let read_traces = || fs::read(directory.path().join("capture/traces.csv")).unwrap();
    let before = read_traces();
    for (arguments, expected_message) in [
        ("audit", "Name some trace files"),
        ("audit missing.h5", "missing.h5 could not be read"),
        ("audit capture --report capture/traces.csv", "one of the capture's files"),
        ("audit capture --report nowhere/report.html", "could not be written"),
        ("audit capture --set training.epochs=1.5", "training.epochs is not valid: it takes a whole number"),
        ("audit capture --set training", "PATH=VALUE"),
        ("audit capture --set seed=1 --set seed.of=2", "no setting seed.of"),
        ("audit capture --set data.url=a", "data takes a mapping"),
        ("evaluate capture", "key"),
        ("evaluate --simulated --set training.model=jitter", "no burn"),
    ] {
        let (code, stdout, stderr) = run_program(&directory, arguments);
        assert!(code == 2 && stdout.is_empty() && stderr.contains(expected_message), "{arguments}: {code}, {stderr}");
    }
    assert!(read_traces() == before);
}

#[test]
fn key_rows_of_zeros_take_the_key_of_row_0() {
    let (directory, key) = create_capture();
    let zero_rows = format!("\n{}", "00".repeat(16)).repeat(ROWS.len() - 1);
    fs::write(directory.path().join("capture/keys.txt"), format!("{key}{zero_rows}")).unwrap();
    for has_ciphertexts in [true, false] {
        let audit = run_for_json(&directory, "audit capture --no-networks --with-key");
        assert_eq!([&audit["key"], &audit["storedKey"], &audit["warnings"]], [&json!(key), &json!("fits"), &json!([])]);
        assert_eq!(fs::remove_file(directory.path().join("capture/ciphertexts.txt")).is_ok(), has_ciphertexts);
    }
}

#[test]
fn no_export_contains_any_part_of_a_file_name() {
    let (directory, key) = create_capture();
    let marker = "K34VFiiu0qar9xWICc9PPA";
    let capture_directory = directory.path().join(marker);
    fs::rename(directory.path().join("capture"), &capture_directory).unwrap();
    fs::rename(capture_directory.join("traces.csv"), capture_directory.join(format!("traces-{marker}.csv"))).unwrap();
    // These two raise warnings.
    fs::write(capture_directory.join(format!("{marker}.md")), "Notes.").unwrap();
    fs::write(capture_directory.join(format!("labels-{marker}.txt")), "1\n2\n3\n").unwrap();
    for command in ["audit --no-networks", &format!("evaluate --key {key} --set training.epochs=1")] {
        let result =
            run_for_json(&directory, &format!("{command} {marker} --report report.html --save-profile profile"));
        assert_eq!(
            (&result["data"]["name"], result["warnings"].as_array().unwrap().len()),
            (&json!("text, 1,000 × 200"), 2)
        );
        let files = ["report.html", "profile"].map(|name| fs::read(directory.path().join(name)).unwrap());
        for export in files.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).chain([result.to_string()])
        {
            assert!(!export.contains(marker), "{command}");
        }
    }
}

#[cfg(target_os = "linux")]
mod failed_writes {
    use super::*;

    /// Runs `script` in a shell where `$0` is the program. Returns the exit code and standard error.
    fn run_in_shell(directory: &TempDir, script: &str) -> (Option<i32>, String) {
        let arguments = ["-c", script, env!("CARGO_BIN_EXE_stillpoint")];
        let output = Command::new("sh").args(arguments).current_dir(directory).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    }

    #[test]
    fn a_full_standard_output_is_an_error_and_the_report_is_still_written() {
        let (directory, _) = create_capture();
        let (code, stderr) = run_in_shell(&directory, "$0 audit capture --json --report report.html > /dev/full");
        assert!(code == Some(2) && stderr.starts_with("Standard output could not be written"), "{code:?} {stderr}");
        assert!(fs::read_to_string(directory.path().join("report.html")).unwrap().contains("Key recovered"));
    }

    #[test]
    fn a_failed_write_keeps_the_previous_report_and_leaves_no_other_file() {
        let (directory, _) = create_capture();
        fs::write(directory.path().join("report.html"), "previous").unwrap();
        let (code, stderr) =
            run_in_shell(&directory, "trap '' XFSZ; ulimit -f 1; $0 audit capture --report report.html");
        assert!(code == Some(2) && stderr.starts_with("report.html could not be written"), "{code:?} {stderr}");
        assert_eq!(fs::read_to_string(directory.path().join("report.html")).unwrap(), "previous");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_report_goes_through_a_symbolic_link_or_into_a_pipe() {
        let (directory, _) = create_capture();
        let script = "touch target.html && ln -s target.html link.html && $0 audit capture --report link.html \
            && test -L link.html && grep -q 'Stillpoint report' target.html \
            && $0 audit capture --report /dev/stdout | grep -c 'Stillpoint report'";
        assert_eq!(run_in_shell(&directory, script), (Some(0), String::new()));
    }
}

/// Tests that act on the running program. They synchronise on a named pipe, or on the text of the progress bar.
#[cfg(target_os = "linux")]
mod while_running {
    use super::*;
    use nix::sys::signal::{Signal, kill};
    use nix::sys::stat::Mode;
    use nix::unistd::{Pid, mkfifo};
    use std::fs::File;
    use std::io::{BufRead, BufReader, Read, Write};
    use std::process::{Child, Stdio};
    use std::thread::{self, JoinHandle};
    use std::time::{Duration, SystemTime};

    /// Trains for far longer than a test takes to send a signal.
    const LONG_TRAINING: &str = "--set training.epochs=10000 --set stop.halt=false --set stop.step=10";
    const CHANGE_MESSAGE: &str = "traces.csv could not be read: it changed";

    fn spawn_program(directory: &TempDir, arguments: &str, stderr: Stdio) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stillpoint"));
        command.args(arguments.split_whitespace()).current_dir(directory).env("TERM", "xterm");
        command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap()
    }

    /// Returns the program once it has listed its inputs, and the pipe from which it is reading its settings.
    fn spawn_until_settings_are_read(directory: &TempDir) -> (Child, File) {
        let pipe_path = directory.path().join("settings.json");
        mkfifo(&pipe_path, Mode::S_IRWXU).unwrap();
        let child =
            spawn_program(directory, "audit capture --settings settings.json --report report.html", Stdio::piped());
        (child, File::options().write(true).open(pipe_path).unwrap())
    }

    /// Returns the program once its progress bar shows `status`, and a thread that collects the rest of standard error.
    fn spawn_until_status(directory: &TempDir, arguments: &str, status: &str) -> (Child, JoinHandle<String>) {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let child = spawn_program(directory, arguments, terminal.slave.into());
        let mut stderr = BufReader::new(File::from(terminal.master));
        // Each frame of the bar has one percent sign. The status of epoch 1 can precede the first result.
        let mut frames = stderr.by_ref().split(b'%').map(|frame| String::from_utf8_lossy(&frame.unwrap()).into_owned());
        assert!(frames.any(|frame| frame.contains(status) && !frame.contains("Epoch 1 of")));
        let read_to_end = move || {
            let mut bytes = Vec::new();
            // Linux reports a closed terminal as EIO.
            _ = stderr.read_to_end(&mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        };
        (child, thread::spawn(read_to_end))
    }

    fn send_interrupt(child: &Child) {
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    }

    /// Returns the exit code, standard output and standard error.
    fn wait_for_exit(child: Child) -> (Option<i32>, String, String) {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code(), stdout, stderr)
    }

    /// Appends `suffix` to the traces, and sets their modification time to its previous value plus `time_offset`.
    fn modify_traces(directory: &TempDir, suffix: &str, time_offset: Duration) {
        let mut file = File::options().append(true).open(directory.path().join("capture/traces.csv")).unwrap();
        let modified: SystemTime = file.metadata().unwrap().modified().unwrap();
        file.write_all(suffix.as_bytes()).unwrap();
        file.set_modified(modified + time_offset).unwrap();
    }

    #[test]
    fn an_interrupt_writes_the_partial_result_and_never_exits_with_0() {
        for (gate, expected_code) in [("", 130), ("--fail-below 1", 130), ("--fail-below 100000", 1)] {
            let directory = TempDir::new().unwrap();
            let arguments =
                format!("evaluate {SMALL_SIMULATION} {LONG_TRAINING} --seeds 2 --json --report report.html {gate}");
            let (child, _) = spawn_until_status(&directory, &arguments, "Epoch ");
            send_interrupt(&child);
            let (code, stdout, _) = wait_for_exit(child);
            assert_eq!(code, Some(expected_code), "{gate}");
            let result: Value = serde_json::from_str(&stdout).unwrap();
            assert_eq!([&result["ending"], &result["spread"]], [&json!("stopped"), &Value::Null]);
            assert!(fs::read_to_string(directory.path().join("report.html")).unwrap().contains("Stillpoint report"));
        }
    }

    #[test]
    fn an_interrupt_cancels_the_remaining_seeds() {
        let directory = TempDir::new().unwrap();
        let arguments =
            format!("evaluate {SMALL_SIMULATION} --set training.epochs=100 --set stop.halt=false --seeds 100 --json");
        let (child, _) = spawn_until_status(&directory, &arguments, "Repeating over seeds");
        send_interrupt(&child);
        let (code, stdout, _) = wait_for_exit(child);
        assert_eq!(code, Some(130));
        let result: Value = serde_json::from_str(&stdout).unwrap();
        assert!(result["spread"]["runs"].as_array().map_or(0, Vec::len) < 100);
        assert_eq!(result["spread"]["pending"].as_u64().unwrap_or(0), 0);
    }

    #[test]
    fn a_second_interrupt_ends_the_program() {
        let directory = TempDir::new().unwrap();
        // Writing the report blocks forever, because this pipe has no reader.
        mkfifo(&directory.path().join("report.html"), Mode::S_IRWXU).unwrap();
        let arguments = format!("evaluate {SMALL_SIMULATION} {LONG_TRAINING} --report report.html");
        let (mut child, stderr) = spawn_until_status(&directory, &arguments, "Epoch ");
        send_interrupt(&child);
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        send_interrupt(&child);
        assert_eq!(wait_for_exit(child).0, Some(130));
        assert!(stderr.join().unwrap().contains("Interrupted again"));
    }

    #[test]
    fn an_interrupt_before_any_result_writes_nothing() {
        let (directory, _) = create_capture();
        let (child, _open_pipe) = spawn_until_settings_are_read(&directory);
        send_interrupt(&child);
        let (code, stdout, stderr) = wait_for_exit(child);
        assert!(code == Some(130) && stderr.starts_with("Interrupted before there was a result"), "{code:?} {stderr}");
        assert!(stdout.is_empty() && !directory.path().join("report.html").exists());
    }

    #[test]
    fn an_input_whose_length_or_modification_time_changes_is_an_error() {
        for (suffix, time_offset) in [("\n", Duration::ZERO), ("", Duration::from_secs(10))] {
            let (directory, _) = create_capture();
            let (child, mut pipe) = spawn_until_settings_are_read(&directory);
            modify_traces(&directory, suffix, time_offset);
            pipe.write_all(b"{}").unwrap();
            drop(pipe);
            let (code, stdout, stderr) = wait_for_exit(child);
            assert!(code == Some(2) && stderr.contains(CHANGE_MESSAGE), "{code:?} {stderr}");
            assert!(stdout.is_empty() && !directory.path().join("report.html").exists());
        }
    }

    #[test]
    fn an_input_that_changes_after_its_last_read_gives_no_result() {
        let (directory, key) = create_capture();
        let arguments = format!("evaluate capture --key {key} {LONG_TRAINING}");
        let (child, stderr) = spawn_until_status(&directory, &arguments, "Epoch ");
        modify_traces(&directory, "\n", Duration::ZERO);
        send_interrupt(&child);
        let (code, stdout, _) = wait_for_exit(child);
        assert_eq!((code, stdout.as_str()), (Some(130), ""));
        assert!(stderr.join().unwrap().contains(CHANGE_MESSAGE));
    }
}
