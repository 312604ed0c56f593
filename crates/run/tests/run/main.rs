//! Integration tests of complete runs on the SIMD engine, with small simulated captures.

mod alignment;
mod audit;
mod audit_results;
mod calibration;
mod checks;
mod decisions;
mod diagnosis;
mod driver;
mod engine_selection;
mod epoch_preview;
mod gate;
mod harness;
mod planning;
mod profiles;
mod search;
mod seeds;
mod stopping;
mod synthetic;
mod verdicts;
