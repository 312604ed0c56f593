//! Selects each byte's intermediate value and samples from the leakage scan results.

use super::model::{AttackTarget, Spans};
use super::tasks::{DatasetLayout, LeakageScanResult, MAX_POINTS};
use crate::explain::Quantity;
use sca::Intermediate;
use sca::second_order::ShareLocation;
use sca::templates::Method;
use std::ops::Range;

/// Traces with at most this many samples are used without a window.
const MAX_UNWINDOWED_SAMPLES: usize = 1_000;
/// The window width used in the paper.
const WINDOW_SAMPLES: usize = 700;
/// Samples below this fraction of the peak are ignored when a window is selected.
const MIN_PEAK_FRACTION: f32 = 0.1;
const MAX_MASKS: usize = 2;
/// If this many bytes leak the same intermediate value, the other bytes are assumed to leak it weakly.
pub const MIN_AGREEING_BYTES: usize = 8;

/// The samples at which a byte leaks, and the attack methods that suit the leakage.
#[derive(Debug, Clone)]
pub struct PointsOfInterest {
    pub target: AttackTarget,
    pub methods: Vec<Method>,
    pub plot: Vec<f32>,
    /// The fraction of a sample's variance explained by the value, or by its weakest share.
    pub peak: f32,
}

/// The results of the first-order and second-order scans.
#[derive(Default)]
pub struct ScanResults {
    first_order: Vec<(Quantity, LeakageScanResult)>,
    /// The strongest second-order leak of each byte.
    second_order: [Option<ShareLocation>; 16],
}

impl ScanResults {
    /// Merges one tile's result for `quantity`.
    pub fn add(&mut self, quantity: Quantity, scan_result: LeakageScanResult) {
        match self.first_order.iter_mut().find(|(existing, _)| *existing == quantity) {
            Some((_, existing)) => existing.merge(&scan_result),
            None => self.first_order.push((quantity, scan_result)),
        }
    }

    /// Removes the unmasked results. The masked ones are kept, since more rows would not improve them.
    pub fn clear_unmasked(&mut self) {
        self.first_order.retain(|(quantity, _)| !matches!(quantity, Quantity::Value(_, _, None)));
    }

    /// Stores `location` if it is the strongest for `byte` so far.
    pub fn add_second_order(&mut self, byte: usize, location: ShareLocation) {
        if self.second_order[byte].as_ref().is_none_or(|existing| location.strength > existing.strength) {
            self.second_order[byte] = Some(location);
        }
    }

    /// Selects points of interest for `bytes`, all in one round: the one in which more bytes leak.
    pub fn select_points_of_interest(&self, layout: &DatasetLayout, bytes: &[usize]) -> Vec<PointsOfInterest> {
        let select_for_round = |is_last_round: bool| {
            let values: Vec<Intermediate> = layout
                .available_values(layout.are_texts_swapped)
                .filter(|value| value.is_last_round() == is_last_round)
                .collect();
            bytes.iter().filter_map(|&byte| self.select_for_byte(layout, byte, &values)).collect::<Vec<_>>()
        };
        let (first_round, last_round) = (select_for_round(false), select_for_round(true));
        let get_strength = |selections: &[PointsOfInterest]| {
            (selections.len(), selections.iter().flat_map(|selection| &selection.plot).sum::<f32>())
        };
        let mut selections =
            if get_strength(&last_round) > get_strength(&first_round) { last_round } else { first_round };
        let is_common_value = |&value: &Intermediate| {
            selections.iter().filter(|selection| selection.target.value == value && !selection.target.is_masked).count()
                >= MIN_AGREEING_BYTES
        };
        if let Some(value) = Intermediate::ALL.into_iter().find(is_common_value) {
            let missing_bytes =
                bytes.iter().filter(|&&byte| selections.iter().all(|selection| selection.target.byte != byte));
            let select_weak_leak = |&byte: &usize| {
                Some(build_points_of_interest(
                    layout,
                    (value, byte),
                    Some(self.get(Quantity::Value(value, byte, None))?),
                    &[],
                ))
            };
            selections.extend(missing_bytes.filter_map(select_weak_leak).collect::<Vec<_>>());
        }
        selections
    }

    fn get(&self, quantity: Quantity) -> Option<&LeakageScanResult> {
        self.first_order.iter().find(|(existing, _)| *existing == quantity).map(|(_, scan_result)| scan_result)
    }

    fn select_for_byte(
        &self,
        layout: &DatasetLayout,
        byte: usize,
        values: &[Intermediate],
    ) -> Option<PointsOfInterest> {
        let get_significant = |quantity| self.get(quantity).filter(|scan_result| scan_result.is_significant);
        let unmasked =
            values.iter().filter_map(|&value| Some((value, get_significant(Quantity::Value(value, byte, None))?)));
        let unmasked = unmasked.max_by(|a, b| a.1.peak().total_cmp(&b.1.peak()));
        let masked_value = layout
            .masked_value()
            .filter(|value| values.contains(value) && unmasked.is_none_or(|unmasked| unmasked.0 == *value));
        let get_weaker_share_peak = |(quantity, mask): &'_ (Quantity, LeakageScanResult)| match *quantity {
            Quantity::Mask(column) => Some((
                column,
                mask.peak().min(get_significant(Quantity::Value(masked_value?, byte, Some(column)))?.peak()),
            )),
            _ => None,
        };
        let mut masks: Vec<(usize, f32)> = self.first_order.iter().filter_map(get_weaker_share_peak).collect();
        masks.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let shares = |&(column, _): &(usize, f32)| {
            [
                masked_value.and_then(|value| get_significant(Quantity::Value(value, byte, Some(column)))),
                get_significant(Quantity::Mask(column)),
            ]
        };
        let shares: Vec<&LeakageScanResult> = masks.iter().take(MAX_MASKS).flat_map(shares).flatten().collect();

        match (unmasked, masked_value, &self.second_order[byte]) {
            (Some((value, unmasked)), ..) => {
                Some(build_points_of_interest(layout, (value, byte), Some(unmasked), &shares))
            }
            (None, Some(value), _) if !shares.is_empty() => {
                Some(build_points_of_interest(layout, (value, byte), None, &shares))
            }
            (None, Some(value), Some(ShareLocation { samples, strength })) => {
                let window = pad_window(layout, samples.clone());
                // `strength` is the correlation of the weight with the best quadratic form of the samples.
                let plot =
                    LeakageScanResult::new(layout, samples.start, &vec![strength.powi(2); samples.len()], true).plot;
                let target =
                    AttackTarget { byte, value, is_masked: true, spans: vec![window.clone()], window, alignment: None };
                Some(PointsOfInterest { target, methods: vec![Method::Covariance], plot, peak: 0.0 })
            }
            _ => None,
        }
    }
}

fn build_points_of_interest(
    layout: &DatasetLayout,
    (value, byte): (Intermediate, usize),
    unmasked: Option<&LeakageScanResult>,
    shares: &[&LeakageScanResult],
) -> PointsOfInterest {
    let results: Vec<&LeakageScanResult> = unmasked.into_iter().chain(shares.iter().copied()).collect();
    let window =
        pad_window(layout, find_densest_range(unmasked.map_or(&shares[..shares.len().min(2)], |_| &results[..1])));
    let points = results.iter().flat_map(|scan_result| scan_result.points.iter().take(MAX_POINTS / results.len()));
    // Random delays are corrected only within the window, so samples outside it are then dropped.
    let extra_samples = points.map(|point| point.0).filter(|_| !layout.has_delays);
    let mut methods = Vec::from_iter(unmasked.map(|_| Method::Template));
    methods.extend((!shares.is_empty()).then_some(Method::Shares));
    let mut merged = LeakageScanResult::default();
    results.iter().for_each(|scan_result| merged.merge(scan_result));
    let weakest_share_peak = shares.iter().map(|share| share.peak()).reduce(f32::min);
    let spans = group_into_spans(extra_samples.chain(window.clone()).collect());
    PointsOfInterest {
        target: AttackTarget { byte, value, is_masked: unmasked.is_none(), spans, window, alignment: None },
        methods,
        plot: merged.plot,
        peak: unmasked.into_iter().map(LeakageScanResult::peak).chain(weakest_share_peak).fold(0.0, f32::max),
    }
}

/// Returns the range of at most `WINDOW_SAMPLES` that covers the most leakage of each scan result.
fn find_densest_range(scan_results: &[&LeakageScanResult]) -> Range<usize> {
    let get_strong_points = |scan_result: &&LeakageScanResult| {
        let points: Vec<_> = scan_result
            .points
            .iter()
            .copied()
            .filter(|point| point.1 >= MIN_PEAK_FRACTION * scan_result.peak())
            .collect();
        let sum_of_squares: f32 = points.iter().map(|point| point.1 * point.1).sum();
        points
            .into_iter()
            .map(|(sample, variance_fraction)| {
                (sample, variance_fraction * variance_fraction / sum_of_squares.max(f32::MIN_POSITIVE))
            })
            .collect::<Vec<_>>()
    };
    let point_lists: Vec<Vec<(usize, f32)>> = scan_results.iter().map(get_strong_points).collect();
    let get_points_in_window = |points: &[(usize, f32)], start: usize| {
        points
            .iter()
            .copied()
            .filter(move |point| (start..start + WINDOW_SAMPLES).contains(&point.0))
            .collect::<Vec<_>>()
    };
    // `sqrt` prefers windows that cover both shares.
    let score_window = |start| {
        point_lists
            .iter()
            .map(|points| get_points_in_window(points, start).iter().map(|point| point.1).sum::<f32>().sqrt())
            .sum::<f32>()
    };
    let starts = point_lists.iter().flatten().map(|point| (point.0, score_window(point.0)));
    let (start, _) = starts.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    start..get_points_in_window(&point_lists.concat(), start).iter().map(|point| point.0 + 1).max().unwrap_or(start + 1)
}

/// Adds a margin to `leak`, since a model needs the neighbouring samples to separate signal from noise.
pub fn pad_window(layout: &DatasetLayout, leak: Range<usize>) -> Range<usize> {
    let Range { start, end } = layout.samples;
    if end - start <= MAX_UNWINDOWED_SAMPLES {
        return start..end;
    }
    let margin = if layout.has_delays { 100 } else { 50 };
    leak.start.saturating_sub(margin).max(start)..(leak.end + margin).min(end)
}

fn group_into_spans(mut samples: Vec<usize>) -> Spans {
    samples.sort_unstable();
    samples.dedup();
    samples
        .chunk_by(|a, b| a + 1 == *b)
        .map(|consecutive| consecutive[0]..consecutive[consecutive.len() - 1] + 1)
        .collect()
}
