//! JavaScript bindings of the page module: conversions only. The main thread runs the driver, and each worker
//! runs tasks. Settings are passed as JSON, and errors are thrown as plain `{code, message, setting}` objects.

mod blob;
mod conversions;
mod data;
mod driver;
mod entropy;
mod files;
mod print;
mod read_ahead;
mod remote;
mod worker;
