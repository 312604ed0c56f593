//! Exports a run's files in chunks, so that no wasm module holds a large file in memory.

use crate::attack::Attacker;
use crate::capture::Set;
use crate::measurements::SelectedCheckpoint;
use crate::pod_buffer::PodBuffer;
use sca::Result;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use ts_rs::TS;

/// The input samples plus output classes in the rows of one chunk.
const CHUNK_VALUES: usize = 1 << 20;

/// The kind of file to export.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Predictions,
    Weights,
}

/// The start of a chunk. It identifies the checkpoint, since the rule may select another before the chunk is requested.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[ts(rename = "Bookmark")]
pub struct ExportCursor {
    pub export: Export,
    pub run: usize,
    #[serde(rename = "kept")]
    pub checkpoint: SelectedCheckpoint,
    /// The number of rows in the previous chunks.
    #[serde(rename = "rows_done")]
    pub exported_row_count: usize,
}

/// A part of an exported file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub bytes: PodBuffer<u8>,
    /// The cursor of the next chunk. `None` for the last chunk.
    pub next: Option<ExportCursor>,
}

impl Chunk {
    /// Wraps a complete file as a single chunk.
    pub fn from_file(file: Vec<u8>) -> Self {
        Self { bytes: PodBuffer(file), next: None }
    }

    /// Creates the chunk at `cursor`. `rows` is the range of the capture that `test` was read from.
    pub(crate) async fn from_cursor(
        cursor: ExportCursor,
        attacker: &mut Attacker<'_>,
        test: &Set,
        rows: Range<usize>,
    ) -> Result<Self> {
        if cursor.export == Export::Weights {
            return Ok(Self::from_file(attacker.profile.save()));
        }
        let network = attacker.profile.network;
        let exported_row_count = rows
            .len()
            .min(cursor.exported_row_count + (CHUNK_VALUES / (network.sample_count + network.class_count)).max(256));
        let probabilities = attacker
            .predict_probabilities(test, rows.start + cursor.exported_row_count..rows.start + exported_row_count)
            .await?;
        let mut bytes = Vec::new();
        if cursor.exported_row_count == 0 {
            bytes = formats::build_npy_header(&[rows.len(), network.class_count]);
        }
        bytes.extend(probabilities.iter().flat_map(|value| value.to_le_bytes()));
        Ok(Self {
            bytes: PodBuffer(bytes),
            next: (exported_row_count < rows.len()).then_some(ExportCursor { exported_row_count, ..cursor }),
        })
    }
}
