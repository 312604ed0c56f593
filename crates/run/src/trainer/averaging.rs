//! Weight averaging, the last step of `Case::Best`, which can give a stronger model than any single epoch.
//!
//! At a high learning rate the weights oscillate around a minimum, and the mean of several epochs is closer to it.
//! Smoothing the output layer over the classes removes further noise. Either step can worsen the model, so the
//! monitored set selects among the candidates.

use super::Trainer;
use crate::measurements::{SelectedCheckpoint, WeightAveraging};
use crate::pod_buffer::PodBuffer;
use ndarray::{Array1, ArrayView1};
use sca::entropy::Attacks;
use sca::{Result, smooth_class_scores};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// The candidate epoch ranges, as the number of epochs before and after the selected one.
const AVERAGING_WINDOWS: [(usize, usize); 4] = [(0, 0), (2, 2), (4, 4), (2, 10)];
const SMOOTHING_DEGREES: [Option<u32>; 3] = [None, Some(2), Some(1)];
const ATTACK_COUNT: usize = 100;

/// The weights of the epochs that may be averaged.
#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshots {
    first_epoch: usize,
    weights: Vec<PodBuffer<f32>>,
}

impl Snapshots {
    /// Copies the epochs that `checkpoint` may average. `history` has every epoch's weights.
    pub fn from_history(checkpoint: SelectedCheckpoint, history: &[Vec<f32>]) -> Self {
        let epochs = || get_epoch_ranges(checkpoint).into_iter().flatten();
        let (first, last) = (epochs().fold(checkpoint.epoch, usize::min), epochs().fold(checkpoint.epoch, usize::max));
        Self { first_epoch: first, weights: history[first - 1..last].iter().cloned().map(PodBuffer).collect() }
    }
}

fn get_epoch_ranges(
    SelectedCheckpoint { epoch, last_averaged_epoch }: SelectedCheckpoint,
) -> Vec<RangeInclusive<usize>> {
    let Some(last) = last_averaged_epoch else { return Vec::new() };
    let mut ranges =
        AVERAGING_WINDOWS.map(|(before, after)| epoch.saturating_sub(before).max(1)..=last.min(epoch + after)).to_vec();
    ranges.dedup();
    ranges
}

impl Trainer {
    /// Selects the averaging with the smallest area under its GE curve. A tie goes to the simplest.
    pub async fn select_averaging(
        &mut self,
        checkpoint: SelectedCheckpoint,
        snapshots: &Snapshots,
    ) -> Result<WeightAveraging> {
        let attacks = Attacks { count: ATTACK_COUNT, step: 1, ..self.settings.stop.monitoring_attacks() };
        let degrees = if self.settings.target.class_count() > 2 { &SMOOTHING_DEGREES[..] } else { &[None] };
        let mut best = (f32::INFINITY, WeightAveraging::from_epoch(checkpoint.epoch));
        for epoch_range in get_epoch_ranges(checkpoint) {
            for &smoothed_to_degree in degrees {
                let averaging = WeightAveraging { averaged_epochs: epoch_range.clone().collect(), smoothed_to_degree };
                let scores = self.compute_monitored_scores(self.average_weights(&averaging, snapshots)).await?;
                let area = attacks.compute_curve(&scores, self.settings.monitoring_order(0)).ge.iter().sum();
                if area < best.0 {
                    best = (area, averaging);
                }
            }
        }
        Ok(best.1)
    }

    /// Averages and smooths `snapshots` as `averaging` specifies.
    pub fn average_weights(&self, averaging: &WeightAveraging, snapshots: &Snapshots) -> Vec<f32> {
        let get_epoch_weights = |&epoch: &usize| ArrayView1::from(&snapshots.weights[epoch - snapshots.first_epoch].0);
        let sum = averaging
            .averaged_epochs
            .iter()
            .map(get_epoch_weights)
            .fold(Array1::zeros(self.state.weights.len()), |sum, weights| sum + weights);
        let mut weights = (sum / averaging.averaged_epochs.len() as f32).to_vec();

        let (target, parameters) = (self.settings.target, self.config.network.parameters());
        if let (Some(degree), [.., kernel, bias]) = (averaging.smoothed_to_degree, &parameters[..]) {
            weights[kernel.range.clone()]
                .chunks_mut(target.class_count())
                .for_each(|row| smooth_class_scores(row, &target, degree));
            // Exclude the log-prior from smoothing: it is known exactly, and is not a polynomial.
            let (bias, prior) = (&mut weights[bias.range.clone()], target.prior());
            bias.iter_mut().zip(&prior).for_each(|(bias, probability)| *bias -= probability.ln());
            smooth_class_scores(bias, &target, degree);
            bias.iter_mut().zip(&prior).for_each(|(bias, probability)| *bias += probability.ln());
        }
        weights
    }
}
