//! Smoothing of per-class scores.
//!
//! A model learns each class's score only from that class's traces, which are 1/256 of the set for identity leakage.
//! Power consumption depends mainly on single bits and pairs of bits of a value, so keeping only the low-degree terms
//! in the bits removes most of the noise and little of the signal.

use crate::Target;
use crate::walsh::transform_walsh;
use std::array::from_fn;

/// Replaces `class_scores` with their least-squares polynomial of `degree` in the bits of the intermediate value.
pub fn smooth_class_scores(class_scores: &mut [f32], target: &Target, degree: u32) {
    let class = |value: usize| usize::from(target.get_class(value as u8));
    let mut terms: [f32; 256] = from_fn(|value| class_scores[class(value)]);
    transform_walsh(&mut terms);
    let mut value_scores: [f32; 256] =
        from_fn(|bits| if bits.count_ones() <= degree { terms[bits] / 256.0 } else { 0.0 });
    transform_walsh(&mut value_scores);
    value_scores.into_iter().enumerate().for_each(|(value, smoothed)| class_scores[class(value)] = smoothed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_above_the_degree_are_removed() {
        let sign = |value: usize, bit: u32| 1.0 - 2.0 * (value >> bit & 1) as f32;
        let linear = |value: usize| 3.0 + sign(value, 0) - 2.0 * sign(value, 7);
        let pair = |value: usize| sign(value, 1) * sign(value, 4);
        let smoothed = |degree| {
            let mut scores: [f32; 256] = from_fn(|value| linear(value) + pair(value) * (1.0 + sign(value, 2)));
            smooth_class_scores(&mut scores, &Target::default(), degree);
            scores
        };
        assert_eq!((smoothed(1), smoothed(2)), (from_fn(linear), from_fn(|value| linear(value) + pair(value))));
    }
}
