//! Tests the readers against files written by h5py, NumPy and trsfile. `python` must have all three installed.

mod exports;
mod formats;
mod malformed;
mod multi_file;
mod predictions;
mod public;
mod support;
