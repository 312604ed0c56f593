//! The Walsh-Hadamard transform of length 256. It turns an XOR convolution into an element-wise product, and is its own
//! inverse up to a factor of 256.

use std::ops::{Add, Sub};
use wide::f32x4;

/// Applies two butterfly stages per pass (radix 4), which halves the number of passes over `rows`.
#[inline(always)]
fn apply_butterflies<T: Copy + Add<Output = T> + Sub<Output = T>>(rows: &mut [T], width: usize) {
    for quarter in [width, 4 * width, 16 * width, 64 * width] {
        for group in rows.chunks_exact_mut(4 * quarter) {
            let (lows, highs) = group.split_at_mut(2 * quarter);
            let ((first, second), (third, fourth)) = (lows.split_at_mut(quarter), highs.split_at_mut(quarter));
            for ((a, b), (c, d)) in first.iter_mut().zip(second).zip(third.iter_mut().zip(fourth)) {
                let (low_sum, low_difference, high_sum, high_difference) = (*a + *b, *a - *b, *c + *d, *c - *d);
                (*a, *b, *c, *d) = (
                    low_sum + high_sum,
                    low_difference + high_difference,
                    low_sum - high_sum,
                    low_difference - high_difference,
                );
            }
        }
    }
}

/// Transforms each column of a row-major matrix of 256 rows, in place.
#[inline(never)]
pub fn transform_walsh(rows: &mut [f32]) {
    apply_butterflies(rows, rows.len() / 256);
}

/// Transforms four columns, one per SIMD lane, in place.
#[inline(never)]
pub fn transform_walsh_x4(rows: &mut [f32x4; 256]) {
    apply_butterflies(rows, 1);
}
