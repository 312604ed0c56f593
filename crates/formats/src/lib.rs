//! Reads trace files by slices. `docs/files.md` is the manual.
//!
//! Each module depends only on those above it:
//!
//! | Module | Provides |
//! |---|---|
//! | `text` | name tokenization, numbered series, hex parsing and key redaction |
//! | `bytes` | random access to a file, a byte range or a deflate stream |
//! | `array` | windows of a stored matrix, as samples or as bytes |
//! | `container` | the named arrays in each file format, and packs that cache slow formats |
//! | `layout` | the role of each array, from its name and the user's [`Mapping`] |
//! | `source` | a [`sca::TraceSource`] over those arrays |

mod array;
mod bytes;
mod container;
mod digest;
mod export;
mod inspect;
mod kind;
mod layout;
mod predictions;
mod source;
mod text;

pub use bytes::{Bytes, InputFile};
pub use container::write_pack;
pub use digest::compute_sha256;
pub use export::{Tensors, build_npy_header, write_npy};
pub use inspect::{Entry, Field, Inspection, RawShape, inspect};
pub use kind::{AUDIT_FORMAT, FileKind, LoadedCapture, classify_files, select_representatives};
pub use layout::{Mapping, Requirement};
pub use predictions::{Predictions, is_distribution};
pub use source::{FileSource, open};
pub use text::KeyRedactor;
