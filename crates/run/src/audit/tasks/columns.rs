//! Reads and caches the columns of one byte's attack. One pass over a large file serves several bytes.

use super::{DatasetLayout, KeySource};
use crate::Align;
use crate::audit::model::{AttackTarget, Spans};
use crate::capture::{Capture, Set, Sets};
use sca::alignment::correct_gain_and_offset;
use sca::outliers::find_outlier_rows;
use sca::{Metadata, Result, Traces, Warning};
use std::rc::Rc;

/// The traces of the training, validation and test sets.
type SetTraces = [Rc<Traces>; 3];

/// The columns and metadata that a worker has read for its current and next bytes.
#[derive(Default)]
pub struct ColumnCache {
    cached: Vec<(Spans, SetTraces)>,
    /// The sets' metadata, cached by key source and text order. It is the same for every byte.
    metadata: Option<(KeySource, bool, [Metadata; 3])>,
}

impl ColumnCache {
    /// Returns the traces at `spans`. On a cache miss, `prefetch_spans` are read in the same pass.
    pub fn read(
        &mut self,
        capture: &Capture,
        layout: &DatasetLayout,
        spans: &Spans,
        prefetch_spans: Vec<Spans>,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<SetTraces> {
        let mut requested_spans = [vec![spans.clone()], prefetch_spans].concat();
        requested_spans.dedup();
        self.cached.retain(|(cached, _)| requested_spans.contains(cached));
        if let Some((_, traces)) = self.cached.iter().find(|(cached, _)| cached == spans) {
            return Ok(traces.clone());
        }
        self.cached.clear();
        let sets = [&layout.train, &layout.validation, &layout.test];
        let (total_rows, mut rows_read, mut set_traces) =
            (sets.iter().map(|rows| rows.len()).sum::<usize>() as f32, 0.0, Vec::new());
        for rows in sets {
            let on_part_progress = &mut |progress| on_progress((rows_read + progress * rows.len() as f32) / total_rows);
            set_traces.push(layout.read(capture, rows, &requested_spans, on_part_progress)?.into_iter());
            rows_read += rows.len() as f32;
        }
        let take_next_traces =
            |spans| (spans, [0, 1, 2].map(|set| Rc::new(set_traces[set].next().expect("each list has a matrix"))));
        self.cached = requested_spans.into_iter().map(take_next_traces).collect();
        Ok(self.cached[0].1.clone())
    }

    /// Builds the labelled sets. Returns a warning if the test set's gain and offset were corrected.
    pub fn build_sets(
        &mut self,
        capture: &Capture,
        layout: &DatasetLayout,
        target: &AttackTarget,
        [mut train, validation, mut test]: SetTraces,
        align: Align,
    ) -> Result<(Sets, Option<Warning>)> {
        let read_metadata = |rows: &[usize]| match rows {
            // An empty set gets the same metadata fields as the test set.
            [] => Ok(layout.read_metadata(capture, &layout.test[..1])?.select(&[])),
            rows => layout.read_metadata(capture, rows),
        };
        let read_all =
            || Ok([read_metadata(&layout.train)?, read_metadata(&layout.validation)?, read_metadata(&layout.test)?]);
        let cached =
            self.metadata.take().filter(|cached| (cached.0, cached.1) == (layout.key_source, layout.are_texts_swapped));
        let metadata = cached.map_or_else(read_all, |cached| Ok::<_, sca::Error>(cached.2))?;
        let [mut train_metadata, validation_metadata, test_metadata] =
            self.metadata.insert((layout.key_source, layout.are_texts_swapped, metadata)).2.clone();

        let (mut train_rows, mut warning) = (layout.train.clone(), None);
        if !train_rows.is_empty() {
            let outlier_flags = find_outlier_rows(&train);
            if outlier_flags.contains(&true) {
                let inlier_rows: Vec<usize> = (0..outlier_flags.len()).filter(|&row| !outlier_flags[row]).collect();
                (train_rows, train_metadata) =
                    (inlier_rows.iter().map(|&row| layout.train[row]).collect(), train_metadata.select(&inlier_rows));
                train = Rc::new(train.select(inlier_rows.into_iter()));
            }
            warning =
                (align == Align::Auto).then(|| correct_gain_and_offset(&train, Rc::make_mut(&mut test))).flatten();
        }
        let build_set = |rows, traces, metadata| {
            Ok(Set { ground_truth: target.to_sca_target().build_labelled(&metadata)?, rows, traces, metadata })
        };
        let validation = build_set(layout.validation.clone(), validation, validation_metadata)?;
        Ok((
            Sets::new(
                build_set(train_rows, train, train_metadata)?,
                validation,
                build_set(layout.test.clone(), test, test_metadata)?,
            ),
            warning,
        ))
    }
}
