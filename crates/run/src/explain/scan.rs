//! An incremental scan for the leakage of each byte's Hamming weight.

use super::Quantity;
use super::leaks::{LeakingByte, Leaks, Series, VisibleLeakage, format_summary};
use ndarray::Array2;
use sca::{Intermediate, Leakage, Metadata, Moments, Snr, Target, Traces};

/// The maximum of rows times samples, which limits a scan to about a second. At least [`MIN_ROWS`] rows are used.
const SAMPLE_BUDGET: usize = 1 << 25;
const MIN_ROWS: usize = 2_000;
/// The non-target bytes are tested with every stored mask, so they use only one in this many rows.
const OTHER_BYTES_STRIDE: usize = 8;
const MAX_PLOTTED_MASKS: usize = 2;

#[derive(Default)]
struct QuantityGroup {
    quantities: Vec<Quantity>,
    moments: Moments,
}

impl QuantityGroup {
    fn add(&mut self, traces: &Traces, metadata: &Metadata, row_count: usize) {
        self.moments.add(traces, &Quantity::compute_weights(&self.quantities, metadata, row_count));
    }

    /// Returns each quantity's SNR, and whether its peak is significant.
    fn compute_ratios(&self) -> impl Iterator<Item = QuantitySnr> {
        let correlations =
            if self.moments.row_count() > 0 { self.moments.correlations() } else { Array2::zeros((0, 0)) };
        (0..correlations.nrows()).map(move |index| {
            let snr: Vec<f32> = correlations
                .row(index)
                .iter()
                .map(|correlation| correlation * correlation / (1.0 - correlation * correlation).max(1e-6))
                .collect();
            let sample = (0..snr.len()).max_by(|&a, &b| snr[a].total_cmp(&snr[b])).unwrap_or(0);
            QuantitySnr {
                quantity: self.quantities[index],
                is_significant: self.moments.is_significant(correlations[[index, sample]]),
                sample,
                snr,
            }
        })
    }
}

struct QuantitySnr {
    quantity: Quantity,
    snr: Vec<f32>,
    sample: usize,
    is_significant: bool,
}

/// The accumulators of a leakage scan.
pub struct Scan {
    target: Target,
    snr: Snr,
    primary: QuantityGroup,
    other_bytes_masked: QuantityGroup,
}

impl Scan {
    /// Returns the number of rows to scan for a window of `width` samples.
    pub fn get_row_limit(width: usize) -> usize {
        (SAMPLE_BUDGET / width).max(MIN_ROWS)
    }

    /// `metadata` determines the available fields. Datasets order their masks differently, so all masks are tested.
    pub fn new(width: usize, metadata: &Metadata, target: &Target) -> Self {
        let (mut primary, mut other_bytes_masked) = (QuantityGroup::default(), QuantityGroup::default());
        let masks = 0..metadata.masks.as_ref().map_or(0, |masks| masks.ncols());
        let values = Intermediate::ALL.into_iter().filter(|&value| Target { value, ..*target }.texts(metadata).is_ok());
        for (value, byte) in values.flat_map(|value| (0..16).map(move |byte| (value, byte))) {
            primary.quantities.push(Quantity::Value(value, byte, None));
            if value == target.value {
                primary.quantities.push(Quantity::Text(value, byte));
                let group = if byte == target.byte { &mut primary } else { &mut other_bytes_masked };
                group.quantities.extend(masks.clone().map(|mask| Quantity::Value(value, byte, Some(mask))));
            }
        }
        primary.quantities.extend(masks.map(Quantity::Mask));
        Self { target: *target, snr: Snr::new(width, target.class_count()), primary, other_bytes_masked }
    }

    /// Adds as many traces as `metadata` has rows.
    pub fn add(&mut self, traces: &Traces, metadata: &Metadata) {
        let labels = self.target.build_labelled(metadata).map(|ground_truth| ground_truth.labels()).unwrap_or_default();
        self.snr.add(traces, &labels);
        self.primary.add(traces, metadata, labels.len());
        let row_quota = (self.primary.moments.row_count() / OTHER_BYTES_STRIDE).max(MIN_ROWS);
        let row_count = labels.len().min(row_quota.saturating_sub(self.other_bytes_masked.moments.row_count()));
        if !self.other_bytes_masked.quantities.is_empty() {
            self.other_bytes_masked.add(traces, &metadata.select(&(0..row_count).collect::<Vec<_>>()), row_count);
        }
    }

    /// Computes the SNRs, and classifies the leakage of the target.
    pub fn finish(self) -> Leaks {
        let Target { value, byte, leakage, .. } = self.target;
        let mut results: Vec<QuantitySnr> = self
            .primary
            .compute_ratios()
            .chain(self.other_bytes_masked.compute_ratios().filter(|result| result.is_significant))
            .collect();
        results.sort_by(|a, b| b.snr[b.sample].total_cmp(&a.snr[a.sample]));
        let find_result = |quantity| results.iter().find(|result| result.quantity == quantity);
        let is_leaking = |quantity| find_result(quantity).is_some_and(|result| result.is_significant);

        let mut leaking_bytes = Vec::<LeakingByte>::new();
        for &QuantitySnr { quantity, ref snr, sample, .. } in results.iter().filter(|result| result.is_significant) {
            let Quantity::Value(value, byte, mask) = quantity else { continue };
            // With a fixed key, a value is a function of its text, so leakage of the text also correlates with the
            // value.
            let is_text_leak =
                find_result(Quantity::Text(value, byte)).is_some_and(|text| text.snr[sample] > 4.0 * snr[sample]);
            let is_listed = leaking_bytes.iter().any(|other| (other.byte, other.value) == (byte, value));
            let masked = mask.is_some() && !is_leaking(Quantity::Value(value, byte, None));
            leaking_bytes.extend((!is_text_leak && !is_listed).then_some(LeakingByte {
                byte,
                value,
                masked,
                peak: snr[sample],
                sample,
            }));
        }

        let masked_value = |mask| Quantity::Value(value, byte, Some(mask));
        let stored_masks =
            || (0..self.primary.quantities.len()).filter(|&mask| find_result(Quantity::Mask(mask)).is_some());
        let target_leak = leaking_bytes.iter().find(|leak| (leak.byte, leak.value) == (byte, value));
        let visible_leakage = match target_leak {
            Some(LeakingByte { masked: false, .. }) => VisibleLeakage::Value,
            Some(_)
                if stored_masks().any(|mask| is_leaking(masked_value(mask)) && is_leaking(Quantity::Mask(mask))) =>
            {
                VisibleLeakage::BothShares
            }
            Some(_) => VisibleLeakage::MaskedValue,
            None if leaking_bytes.is_empty() && stored_masks().any(|mask| is_leaking(Quantity::Mask(mask))) => {
                VisibleLeakage::Mask
            }
            None if is_leaking(Quantity::Text(value, byte)) => VisibleLeakage::Text,
            None if self.snr.has_peak() => VisibleLeakage::Classes,
            None => VisibleLeakage::Nothing,
        };

        let classes = match leakage {
            Leakage::Identity => "256 values",
            Leakage::HammingWeight => "9 weights",
            Leakage::Bit => "one bit",
        };
        let mut series = vec![Series { name: format!("target, by {classes}"), snr: self.snr.ratios() }];
        let is_plotted = |&mask: &usize| match visible_leakage {
            VisibleLeakage::Mask => is_leaking(Quantity::Mask(mask)),
            VisibleLeakage::BothShares | VisibleLeakage::MaskedValue => is_leaking(masked_value(mask)),
            _ => false,
        };
        for mask in stored_masks().filter(is_plotted).take(MAX_PLOTTED_MASKS) {
            let shares = [("", Quantity::Mask(mask)), ("target ⊕ ", masked_value(mask))];
            series.extend(shares.into_iter().filter_map(|(prefix, quantity)| {
                Some(Series {
                    name: format!("{prefix}mask {mask}, by weight"),
                    snr: find_result(quantity)?.snr.clone(),
                })
            }));
        }
        let summary = format_summary(&self.target, visible_leakage, &leaking_bytes);
        Leaks {
            row_count: self.primary.moments.row_count(),
            series,
            target_leaks: target_leak.is_some(),
            leaking: leaking_bytes,
            visible_leakage,
            summary,
        }
    }
}
