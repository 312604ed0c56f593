//! Scans one tile of samples for each byte's leakage, using the known key.

use super::DatasetLayout;
use crate::capture::Capture;
use crate::explain::Quantity;
use sca::algebra::argsort_descending;
use sca::outliers::find_outlier_rows;
use sca::second_order::{self, ShareLocation, WINDOW_CYCLES};
use sca::{Intermediate, Moments, Result};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The maximum number of points in a leakage plot.
const MAX_PLOT_BUCKETS: usize = 500;
/// The maximum number of samples kept for one quantity.
pub const MAX_POINTS: usize = 300;
/// The maximum of rows times samples to scan. At least [`MIN_ROWS`] rows are used.
const SAMPLE_BUDGET: usize = 1 << 29;
const MIN_ROWS: usize = 6_000;
/// The number of rows that suffices to detect a strong leak, or any share that is useful to an attack.
pub const QUICK_SCAN_ROWS: usize = 2_500;
const SECOND_ORDER_ROWS: usize = 20_000;

/// The leakage of one quantity.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LeakageScanResult {
    /// The strongest samples with their fractions of explained variance, in descending order.
    pub points: Vec<(usize, f32)>,
    /// The highest fraction of explained variance in each bucket of samples.
    pub plot: Vec<f32>,
    pub is_significant: bool,
}

impl LeakageScanResult {
    /// `explained_variances` has one entry for each sample of the tile that starts at `tile_start`.
    pub fn new(layout: &DatasetLayout, tile_start: usize, explained_variances: &[f32], is_significant: bool) -> Self {
        let points = argsort_descending(explained_variances)
            .into_iter()
            .take(MAX_POINTS)
            .map(|index| (tile_start + index, explained_variances[index]))
            .collect();
        let mut plot = vec![0.0f32; MAX_PLOT_BUCKETS.min(layout.samples.len())];
        for (sample, &fraction) in (tile_start - layout.samples.start..).zip(explained_variances) {
            let bucket = (sample as u64 * plot.len() as u64 / layout.samples.len() as u64) as usize;
            plot[bucket] = plot[bucket].max(fraction);
        }
        Self { points, plot, is_significant }
    }

    /// Merges the result of another tile.
    pub fn merge(&mut self, other: &Self) {
        self.points.extend(&other.points);
        self.points.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        self.points.truncate(MAX_POINTS);
        self.plot.resize(other.plot.len().max(self.plot.len()), 0.0);
        self.plot.iter_mut().zip(&other.plot).for_each(|(existing, other)| *existing = existing.max(*other));
        self.is_significant |= other.is_significant;
    }

    /// Returns the highest fraction of explained variance.
    pub fn peak(&self) -> f32 {
        self.points.first().map_or(0.0, |point| point.1)
    }
}

impl DatasetLayout {
    /// Returns the rows that the first-order scan uses.
    pub fn scanned_rows(&self) -> &[usize] {
        &self.train[..self.train.len().min((SAMPLE_BUDGET / self.samples.len()).max(MIN_ROWS))]
    }

    /// Returns the rows that the second-order scan uses.
    pub fn second_order_rows(&self) -> &[usize] {
        &self.train[..self.train.len().min(SECOND_ORDER_ROWS)]
    }

    /// Returns the intermediate value that is assumed to be masked: the first that the device computes.
    pub fn masked_value(&self) -> Option<Intermediate> {
        let first = if self.are_texts_swapped { Intermediate::LastSbox } else { Intermediate::Sbox };
        [first, Intermediate::Sbox, Intermediate::LastSbox]
            .into_iter()
            .find(|&value| self.available_values(self.are_texts_swapped).any(|available| available == value))
    }

    /// Returns windows that overlap by half, so that two nearby shares fall in the same window.
    pub fn get_second_order_windows(&self) -> Vec<Range<usize>> {
        let Range { start, end } = self.samples;
        let length =
            self.clock_period.map_or(400, |period| (WINDOW_CYCLES * period).clamp(100, 1_500)).min(end - start);
        let starts = (start..end - length).step_by(length.div_ceil(2)).chain([end - length]);
        starts.map(|start| start..start + length).collect()
    }
}

/// Scans `tile` for the intermediate values of `bytes` and, if `with_masks` is set, for their shares.
pub fn scan_first_order(
    capture: &Capture,
    layout: &DatasetLayout,
    bytes: &[usize],
    tile: Range<usize>,
    with_masks: bool,
    on_progress: &mut dyn FnMut(f32),
) -> Result<Vec<(Quantity, LeakageScanResult)>> {
    let rows = layout.scanned_rows();
    let metadata = layout.read_metadata(capture, rows)?;
    let traces = layout.read_tile(capture, rows, tile.clone(), &mut |fraction| on_progress(fraction / 2.0))?;
    let pair_with_bytes = |value| bytes.iter().map(move |&byte| (value, byte));
    let unmasked = layout.available_values(layout.are_texts_swapped).flat_map(pair_with_bytes);
    let unmasked: Vec<_> =
        unmasked.flat_map(|(value, byte)| [Quantity::Value(value, byte, None), Quantity::Text(value, byte)]).collect();
    let moments = Moments::from_traces(&traces, &Quantity::compute_weights(&unmasked, &metadata, rows.len()));
    let (explained_variances, mut results) = (moments.correlations().powi(2), Vec::new());
    let create_result = |moments: &Moments, explained_variances: &[f32]| {
        let is_significant = moments.is_significant(explained_variances.iter().copied().fold(0.0, f32::max).sqrt());
        LeakageScanResult::new(layout, tile.start, explained_variances, is_significant)
    };
    for index in (0..unmasked.len()).step_by(2) {
        // With a fixed key, a value is a function of its text, so leakage of the text also correlates with the value.
        let suppress_text_leak = |(&value, &text): (&f32, &f32)| if text > 4.0 * value { 0.0 } else { value };
        let explained_variances: Vec<f32> = explained_variances
            .row(index)
            .iter()
            .zip(explained_variances.row(index + 1))
            .map(suppress_text_leak)
            .collect();
        results.push((unmasked[index], create_result(&moments, &explained_variances)));
    }

    let masks = 0..metadata.masks.as_ref().filter(|_| with_masks).map_or(0, |masks| masks.ncols());
    let apply_masks = |(value, byte)| masks.clone().map(move |mask| Quantity::Value(value, byte, Some(mask)));
    let masked = layout.masked_value().into_iter().flat_map(pair_with_bytes).flat_map(apply_masks);
    let masked: Vec<_> = masked.chain(masks.clone().map(Quantity::Mask)).collect();
    if !masked.is_empty() {
        let first_rows_metadata = metadata.select(&(0..rows.len().min(QUICK_SCAN_ROWS)).collect::<Vec<_>>());
        let moments = Moments::from_traces(
            &traces,
            &Quantity::compute_weights(&masked, &first_rows_metadata, rows.len().min(QUICK_SCAN_ROWS)),
        );
        for (&quantity, explained_variances) in masked.iter().zip(moments.correlations().powi(2).rows()) {
            if moments.is_significant(explained_variances.fold(0.0f32, |peak, &fraction| peak.max(fraction)).sqrt()) {
                results.push((quantity, create_result(&moments, &explained_variances.to_vec())));
            }
        }
    }
    Ok(results)
}

/// Returns each byte whose two shares leak within one of the consecutive `windows`, with their location.
pub fn scan_second_order(
    capture: &Capture,
    layout: &DatasetLayout,
    (value, bytes): (Intermediate, &[usize]),
    windows: &[Range<usize>],
    on_progress: &mut dyn FnMut(f32),
) -> Result<Vec<(usize, ShareLocation)>> {
    let (rows, tile) = (layout.second_order_rows(), windows[0].start..windows[windows.len() - 1].end);
    let quantities: Vec<_> = bytes.iter().map(|&byte| Quantity::Value(value, byte, None)).collect();
    let weights = Quantity::compute_weights(&quantities, &layout.read_metadata(capture, rows)?, rows.len());
    let traces = layout.read_tile(capture, rows, tile.clone(), &mut |fraction| on_progress(fraction / 4.0))?;
    let mut results = Vec::new();
    for (window_index, window) in windows.iter().enumerate() {
        let mut traces = traces.window(window.start - tile.start..window.end - tile.start);
        let is_inlier: Vec<bool> = find_outlier_rows(&traces).iter().map(|is_outlier| !is_outlier).collect();
        traces.retain(&is_inlier);
        let inlier_rows: Vec<usize> = (0..rows.len()).filter(|&row| is_inlier[row]).collect();
        for (&byte, location) in
            bytes.iter().zip(second_order::find_shares(&traces, weights.select(ndarray::Axis(0), &inlier_rows)))
        {
            let to_absolute = |ShareLocation { strength, samples }| ShareLocation {
                strength,
                samples: window.start + samples.start..window.start + samples.end,
            };
            results.extend(location.map(|location| (byte, to_absolute(location))));
        }
        on_progress(0.25 + 0.75 * (window_index + 1) as f32 / windows.len() as f32);
    }
    Ok(results)
}
