//! Guessing entropy from external predictions. Each worker sums the ranks of a subset of the attacks.

use crate::conversions::{JsResult, to_js};
use js_sys::{Float32Array, Float64Array};
use run::external::{Entropy, EntropyInput, EntropySettings};
use sca::entropy::{Attacks, RankSums};
use wasm_bindgen::prelude::*;

/// The number of rows copied per step, small enough to be scored while still in the CPU cache.
const CHUNK_ROW_COUNT: usize = 128;

#[wasm_bindgen]
extern "C" {
    /// The caller's predictions and metadata, as flat typed arrays.
    pub type Arrays;
    #[wasm_bindgen(method, getter, js_name = logProbabilities)]
    fn log_probabilities(this: &Arrays) -> Float32Array;
    #[wasm_bindgen(method, getter)]
    fn plaintexts(this: &Arrays) -> Option<Vec<u8>>;
    #[wasm_bindgen(method, getter)]
    fn ciphertexts(this: &Arrays) -> Option<Vec<u8>>;
    #[wasm_bindgen(method, getter)]
    fn keys(this: &Arrays) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn orders(this: &Arrays) -> Option<Vec<u32>>;
}

/// Runs part `part_index` of `part_count` of the attacks. Returns the rank sums as a flat array for `poolTallies`.
#[wasm_bindgen(js_name = tallyAttacks)]
pub fn sum_ranks(settings: &str, arrays: &Arrays, part_index: usize, part_count: usize) -> JsResult<Vec<f64>> {
    let log_probabilities = arrays.log_probabilities();
    let value_count = log_probabilities.length() as usize;
    let (plaintexts, ciphertexts) = (arrays.plaintexts(), arrays.ciphertexts());
    let input = EntropyInput {
        predictions: value_count,
        plaintexts,
        ciphertexts,
        keys: arrays.keys(),
        orders: arrays.orders(),
    };
    let settings: EntropySettings = run::parse("", settings)?;
    let mut entropy = Entropy::new(settings, input)?;
    let mut rows = vec![0.0; CHUNK_ROW_COUNT * settings.target.class_count()];
    for offset in (0..value_count).step_by(rows.len()) {
        rows.truncate(value_count - offset);
        log_probabilities.subarray(offset as u32, (offset + rows.len()) as u32).copy_to(&mut rows);
        entropy.push(&rows)?;
    }
    let RankSums { attacks: Attacks { count, trace_count, step }, evidence, sums } =
        entropy.sum_ranks(part_index, part_count);
    Ok([count as f64, trace_count as f64, step as f64, evidence]
        .into_iter()
        .chain(sums.into_iter().map(f64::from))
        .collect())
}

/// Merges the results of `tallyAttacks` into one curve.
#[wasm_bindgen(js_name = poolTallies)]
pub fn merge_rank_sums(parts: Vec<Float64Array>) -> JsValue {
    let parse_rank_sums = |flat: &Float64Array| {
        let flat = flat.to_vec();
        let attacks = Attacks { count: flat[0] as usize, trace_count: flat[1] as usize, step: flat[2] as usize };
        RankSums { attacks, evidence: flat[3], sums: flat[4..].iter().map(|&sum| sum as u32).collect() }
    };
    to_js(&parts.iter().map(parse_rank_sums).reduce(RankSums::merge).map(|total| total.to_curve()))
}
