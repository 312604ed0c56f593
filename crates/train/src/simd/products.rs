//! The three matrix products of a layer with one long dimension and ten units on the other.
//!
//! The first dense layer (many inputs) and the output layer (many outputs) both store their kernel as [`Column`]s along
//! the long dimension, so these functions apply to both. Tiles are 2 x 5 because ten accumulators and their operands
//! just fit in the 16 vector registers that browsers use on x86.

use std::array::from_fn;
use wide::f32x4;

/// Units per hidden dense layer.
pub const UNIT_COUNT: usize = 10;
const TILE_UNITS: usize = UNIT_COUNT / 2;

/// One vector for each unit.
pub type Column = [f32x4; UNIT_COUNT];
pub const ZERO_COLUMN: Column = [f32x4::ZERO; UNIT_COUNT];

/// `sums[row][unit]` = sum over `k` of `rows[row][k] * kernel[k][unit]`, for an even number of rows.
pub fn multiply_rows(rows: &[f32x4], kernel: &[Column], sums: &mut [Column]) {
    for (pair, sums) in rows.chunks_exact(2 * kernel.len()).zip(sums.as_chunks_mut::<2>().0) {
        let (first_row, second_row) = pair.split_at(kernel.len());
        multiply_rows_tile::<0>(first_row, second_row, kernel, sums);
        multiply_rows_tile::<TILE_UNITS>(first_row, second_row, kernel, sums);
    }
}

#[inline(never)]
fn multiply_rows_tile<const FIRST_UNIT: usize>(
    first_row: &[f32x4],
    second_row: &[f32x4],
    kernel: &[Column],
    sums: &mut [Column; 2],
) {
    let mut tile = [[f32x4::ZERO; TILE_UNITS]; 2];
    for ((&first_value, &second_value), column) in first_row.iter().zip(second_row).zip(kernel) {
        add_outer_product::<FIRST_UNIT>(&mut tile, [first_value, second_value], column);
    }
    store_tile::<FIRST_UNIT>(tile, sums);
}

/// `gradient[k][unit]` = sum over the rows of `rows[row][k] * factors[row][unit]`, for an even length.
pub fn multiply_transposed(rows: &[f32x4], factors: &[Column], gradient: &mut [Column]) {
    let stride = gradient.len();
    for (pair_index, gradient) in gradient.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        multiply_transposed_tile::<0>(rows, stride, [2 * pair_index, 2 * pair_index + 1], factors, gradient);
        multiply_transposed_tile::<TILE_UNITS>(rows, stride, [2 * pair_index, 2 * pair_index + 1], factors, gradient);
    }
}

#[inline(never)]
fn multiply_transposed_tile<const FIRST_UNIT: usize>(
    rows: &[f32x4],
    stride: usize,
    indices: [usize; 2],
    factors: &[Column],
    gradient: &mut [Column; 2],
) {
    // Check the bounds once: with a check inside the loop, V8 spills some accumulators.
    assert!(indices[0] < stride && indices[1] < stride);
    let mut tile = [[f32x4::ZERO; TILE_UNITS]; 2];
    for (row, factors) in rows.chunks_exact(stride).zip(factors) {
        add_outer_product::<FIRST_UNIT>(&mut tile, [row[indices[0]], row[indices[1]]], factors);
    }
    store_tile::<FIRST_UNIT>(tile, gradient);
}

/// Returns the sum over the units of `column * factors`.
#[inline(always)]
pub fn dot_columns(column: &Column, factors: &Column) -> f32x4 {
    let dot_half = |start: usize| {
        (start + 1..start + TILE_UNITS)
            .fold(column[start] * factors[start], |sum, unit| sum + column[unit] * factors[unit])
    };
    dot_half(0) + dot_half(TILE_UNITS)
}

/// Returns the elementwise sum of `columns`.
pub fn sum_columns(columns: &[Column]) -> Column {
    columns.iter().fold(ZERO_COLUMN, |sum, column| from_fn(|unit| sum[unit] + column[unit]))
}

#[inline(always)]
fn add_outer_product<const FIRST_UNIT: usize>(tile: &mut [[f32x4; TILE_UNITS]; 2], pair: [f32x4; 2], column: &Column) {
    for unit in 0..TILE_UNITS {
        tile[0][unit] += pair[0] * column[FIRST_UNIT + unit];
        tile[1][unit] += pair[1] * column[FIRST_UNIT + unit];
    }
}

#[inline(always)]
fn store_tile<const FIRST_UNIT: usize>(tile: [[f32x4; TILE_UNITS]; 2], output: &mut [Column; 2]) {
    for (output, tile) in output.iter_mut().zip(tile) {
        output[FIRST_UNIT..FIRST_UNIT + TILE_UNITS].copy_from_slice(&tile);
    }
}
