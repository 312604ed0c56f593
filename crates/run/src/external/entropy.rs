//! Computes a single guessing entropy curve from external predictions.

use super::{check_shape, is_distribution};
use crate::Stop;
use sca::entropy::{Attacks, Order, RankSums, Scores};
use sca::random::{Stream, create_rng};
use sca::{Block, Metadata, Result, Target, ensure};
use serde::Deserialize;

/// The settings of a single guessing entropy, with the defaults of [`Stop`].
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct EntropySettings {
    pub target: Target,
    attack_traces: Option<usize>,
    attacks: Option<usize>,
    step: Option<usize>,
    seed: u32,
}

/// The input arrays of a guessing entropy computation. The predictions are pushed separately, in chunks.
pub struct EntropyInput {
    pub predictions: usize,
    pub plaintexts: Option<Vec<u8>>,
    pub ciphertexts: Option<Vec<u8>>,
    pub keys: Vec<u8>,
    pub orders: Option<Vec<u32>>,
}

/// The accumulated scores of a guessing entropy computation.
pub struct Entropy {
    scores: Scores,
    attacks: Attacks,
    orders: Option<Vec<u32>>,
    seed: u32,
}

impl Entropy {
    /// Validates `settings` and `input`, and fills in the defaults.
    pub fn new(settings: EntropySettings, input: EntropyInput) -> Result<Self> {
        let EntropySettings { target, attack_traces, attacks, step, seed } = settings;
        target.validate()?;
        let parse_blocks = |name: &str, bytes: Vec<u8>| -> Result<Vec<Block>> {
            let (blocks, remainder) = bytes.as_chunks();
            ensure!(
                remainder.is_empty() && !blocks.is_empty(),
                InvalidInput,
                "{name} has {} bytes; give 16 for each trace.",
                bytes.len()
            );
            Ok(blocks.to_vec())
        };
        let mut metadata = Metadata {
            plaintexts: input.plaintexts.map(|bytes| parse_blocks("plaintexts", bytes)).transpose()?,
            ciphertexts: input.ciphertexts.map(|bytes| parse_blocks("ciphertexts", bytes)).transpose()?,
            ..Metadata::default()
        };
        let (row_count, keys) = (target.texts(&metadata)?.len(), parse_blocks("keys", input.keys)?);
        ensure!(
            [1, row_count].contains(&keys.len()),
            InvalidInput,
            "There are {} keys for {row_count} traces; give 1 or {row_count}.",
            keys.len()
        );
        metadata.keys = Some(keys.into_iter().map(sca::Key::from).cycle().take(row_count).collect());
        check_shape(input.predictions, row_count, &target)?;

        let defaults = Stop::default();
        let order_length = input.orders.as_ref().map(Vec::len);
        let trace_count = attack_traces
            .or(order_length.zip(attacks).and_then(|(order_length, attacks)| order_length.checked_div(attacks)));
        let trace_count = trace_count.unwrap_or(defaults.monitoring_attacks().trace_count.min(row_count));
        let attack_count = attacks
            .or(order_length.and_then(|order_length| order_length.checked_div(trace_count)))
            .unwrap_or(defaults.attacks);
        if let Some(orders) = &input.orders {
            let expected = attack_count.saturating_mul(trace_count);
            ensure!(
                orders.len() == expected && expected > 0,
                InvalidInput,
                "orders has {} entries; it needs attacks x attackTraces, here {attack_count} x {trace_count}.",
                orders.len()
            );
            let max_row = orders.iter().fold(0, |max_row, &row| row.max(max_row)) as usize;
            ensure!(
                max_row < row_count,
                InvalidInput,
                "orders names row {max_row}, past the last of {row_count} traces."
            );
        }
        let attacks = Attacks { count: attack_count, trace_count, step: step.unwrap_or(defaults.step) };
        attacks.validate(row_count, ["attacks", "attackTraces", "step"])?;
        let scores = Scores::new(target.build_labelled(&metadata)?);
        Ok(Self { scores, attacks, orders: input.orders, seed })
    }

    /// Appends the predictions of the next rows. `log_probabilities` must hold whole rows.
    pub fn push(&mut self, log_probabilities: &[f32]) -> Result<()> {
        ensure!(
            !log_probabilities.chunks(self.scores.target().class_count()).all(is_distribution),
            InvalidInput,
            "logProbabilities holds probabilities. Take their logarithm."
        );
        self.scores.push(log_probabilities)
    }

    /// Splits the attacks into `part_count` equal parts, and sums the ranks of part `part_index`.
    pub fn sum_ranks(&self, part_index: usize, part_count: usize) -> RankSums {
        let create_random_order = || Order::Random(create_rng(self.seed, Stream::FinalAttacks, 0));
        let attack_range =
            self.attacks.count * part_index / part_count..self.attacks.count * (part_index + 1) / part_count;
        self.attacks.sum_ranks(
            &self.scores,
            self.orders.as_deref().map_or_else(create_random_order, Order::Explicit),
            attack_range,
        )
    }
}
