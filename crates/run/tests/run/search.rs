//! Hyperparameter searches.

use crate::harness::{MemoryCapture, SMALL_DEVICE, TestDriver, parse_settings, reopen_report};
use sca::Code;
use stillpoint_run::export::Export;
use stillpoint_run::parse;
use stillpoint_run::report::RowState::{self, Cancelled, Met, Missed, Skipped};
use stillpoint_run::report::{Report, SearchTable};
use stillpoint_run::scheduler::Command;
use stillpoint_run::study::Request;

fn start_search(json: &str, core_count: usize) -> TestDriver<MemoryCapture> {
    let settings = parse_settings("{}");
    TestDriver::new(
        Request::Search(settings, parse("", json).unwrap()),
        MemoryCapture::new(SMALL_DEVICE, &settings),
        core_count,
    )
}

fn get_row_states(table: &SearchTable) -> Vec<RowState> {
    table.rows.iter().map(|row| row.state).collect()
}

const GRID: &str = r#"{"grid": [{"epochs": [1, 2, 20, 30]}]}"#;

#[test]
fn the_selected_run_is_the_same_on_any_number_of_threads_and_keeps_its_weights() {
    let mut single_threaded = start_search(GRID, 1);
    let selected = single_threaded.wait_for_decision();
    assert_eq!(get_row_states(selected.search.as_ref().unwrap()), [Missed, Missed, Met, Skipped]);
    let without_table = |report: Report| Report { search: None, ..report };
    assert_eq!(without_table(start_search(GRID, 4).wait_for_decision()), without_table(selected.clone()));
    assert_eq!(
        without_table(selected.clone()),
        MemoryCapture::new(SMALL_DEVICE, &selected.requested).evaluate(selected.requested)
    );

    let export_weights = Command::Export { export: Export::Weights };
    assert!(single_threaded.execute(export_weights).is_ok());
    let first = single_threaded.execute_until_idle(Command::Show { run: 0 });
    assert_eq!((first.epochs.len(), first.search.unwrap().shown_row), (1, 0));
    assert_eq!(single_threaded.execute(export_weights).unwrap_err().code, Code::NoTraces);
}

#[test]
fn the_table_is_saved_with_the_run() {
    let selected = start_search(GRID, 1).wait_for_decision();
    let mut opened = reopen_report(&selected);
    let (table, saved) = (opened.wait_for_decision().search.unwrap(), selected.search.unwrap());
    assert_eq!((get_row_states(&table), table.shown_row, table.decision), (get_row_states(&saved), 2, saved.decision));
    assert_eq!(opened.execute(Command::Show { run: 0 }).unwrap_err().code, Code::OutOfRange);
}

#[test]
fn a_stopped_search_tests_the_selected_run() {
    let mut search = start_search(r#"{"grid": [{"epochs": [20, 30]}]}"#, 1);
    let paused = search.execute_until_idle(Command::Step);
    assert_eq!(get_row_states(&reopen_report(&paused).wait_for_decision().search.unwrap()), [Cancelled, Skipped]);
    let stopped = search.execute_until_idle(Command::Stop);
    assert!(stopped.test.is_some() && stopped.decision.contains("stopped by hand"));
    assert_eq!(get_row_states(&stopped.search.unwrap()), [Cancelled, Skipped]);
}

#[test]
fn a_repeated_search_has_an_outcome_for_each_number_of_attacks() {
    let last = start_search(r#"{"grid": [{"epochs": [1, 20]}], "attacks": [1, 5]}"#, 2).wait_for_decision();
    let repeats = last.search.unwrap().repeats;
    assert_eq!((repeats.iter().map(|repeat| repeat.attacks).collect(), last.settings.stop.attacks), (vec![1, 5], 5));
    assert!(repeats.iter().all(|repeat| repeat.outcome.starts_with("combination 2 stops")));
}
