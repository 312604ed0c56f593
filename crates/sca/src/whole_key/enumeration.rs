//! Enumerates keys in approximately descending order of likelihood, in successive intervals of their total score gap to
//! the best key. Each interval has about as many keys as all earlier ones together, so the order is close to optimal
//! and no keys are stored.

use super::{KeyScores, compute_gaps};
use crate::Block;
use crate::algebra::argsort_descending;
use std::ops::ControlFlow::{self, Break, Continue};

/// Keys with a larger gap to the best key have negligible probability.
const MAX_GAP: f32 = 80.0;
const PROGRESS_INTERVAL: u64 = 1 << 16;

struct KeySearch<'a> {
    /// For each key byte, most certain first: its index, and its candidates with their gaps in ascending order.
    bytes: Vec<(usize, Vec<(u8, f32)>)>,
    key: Block,
    /// The current interval of total gaps: the start is exclusive and the end is inclusive.
    gap_interval: (f32, f32),
    tested_count: u64,
    max_keys: u64,
    is_key: &'a mut dyn FnMut(&Block) -> bool,
    on_progress: &'a mut dyn FnMut(f32),
}

/// Tests at most `max_keys` keys with `is_key`, and returns the first match. `on_progress` receives the fraction of
/// `max_keys` tested.
pub fn enumerate_keys(
    scores: &KeyScores,
    max_keys: u64,
    is_key: &mut dyn FnMut(&Block) -> bool,
    on_progress: &mut dyn FnMut(f32),
) -> Option<Block> {
    let sort_candidates = |scores: &[f32; 256]| {
        let gaps = compute_gaps(scores);
        argsort_descending(scores).into_iter().map(|candidate| (candidate as u8, gaps[candidate])).collect::<Vec<_>>()
    };
    let lists = scores.each_ref().map(sort_candidates);
    let bytes = argsort_descending(&lists.each_ref().map(|list| list[1].1))
        .into_iter()
        .map(|byte| (byte, lists[byte].clone()))
        .collect();
    let mut search =
        KeySearch { bytes, key: [0; 16], gap_interval: (-1.0, 0.0), tested_count: 0, max_keys, is_key, on_progress };
    let mut interval_width = 0.05;
    while search.gap_interval.0 < MAX_GAP {
        let previous_count = search.tested_count;
        if let Break(result) = search.visit_byte(0, 0.0) {
            return result;
        }
        interval_width *= if search.tested_count > 3 * previous_count {
            0.7
        } else if search.tested_count < 2 * previous_count {
            1.3
        } else {
            1.0
        };
        search.gap_interval = (search.gap_interval.1, search.gap_interval.1 + interval_width);
    }
    None
}

impl KeySearch<'_> {
    fn visit_byte(&mut self, depth: usize, gap: f32) -> ControlFlow<Option<Block>> {
        if depth == self.bytes.len() {
            return if gap > self.gap_interval.0 { self.try_key() } else { Continue(()) };
        }
        for index in 0..256 {
            let (byte, (candidate, candidate_gap)) = (self.bytes[depth].0, self.bytes[depth].1[index]);
            if gap + candidate_gap > self.gap_interval.1 {
                break;
            }
            self.key[byte] = candidate;
            self.visit_byte(depth + 1, gap + candidate_gap)?;
        }
        Continue(())
    }

    fn try_key(&mut self) -> ControlFlow<Option<Block>> {
        if (self.is_key)(&self.key) {
            return Break(Some(self.key));
        }
        self.tested_count += 1;
        if self.tested_count.is_multiple_of(PROGRESS_INTERVAL) {
            (self.on_progress)(self.tested_count as f32 / self.max_keys as f32);
        }
        if self.tested_count == self.max_keys { Break(None) } else { Continue(()) }
    }
}
