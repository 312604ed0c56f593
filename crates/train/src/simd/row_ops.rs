//! Single-pass operations on rows of channels. The modules engine uses them where burn's flex backend would need
//! several passes.

use super::math::Selu;
use crate::network::{SELU_ALPHA, SELU_SCALE};
use std::hint::black_box;
use std::iter::zip;
use wide::f32x4;

/// Adds `bias` to each row of `values` and applies SELU.
#[inline(never)]
pub fn apply_selu_in_place(values: &mut [f32], bias: &[f32]) {
    // `black_box` keeps the constants in registers: V8 rematerializes vector literals on every loop iteration.
    let (selu, (bias_vectors, bias_remainder)) = (black_box(Selu::new()), bias.as_chunks::<4>());
    for (vectors, remainder) in values.chunks_exact_mut(bias.len()).map(|row| row.as_chunks_mut::<4>()) {
        zip(vectors, bias_vectors)
            .for_each(|(vector, &bias)| *vector = selu.evaluate(f32x4::from(*vector) + f32x4::from(bias)).0.into());
        zip(remainder, bias_remainder)
            .for_each(|(value, bias)| *value = selu.evaluate(f32x4::splat(*value + bias)).0.to_array()[0]);
    }
}

/// Converts `gradients` with respect to SELU's `outputs` into gradients with respect to its inputs, and accumulates
/// their rows into `bias_grad`.
#[inline(never)]
pub fn backpropagate_selu(gradients: &mut [f32], outputs: &[f32], bias_grad: &mut [f32]) {
    let ([scale, scaled_alpha], channel_count) = (black_box([SELU_SCALE, SELU_SCALE * SELU_ALPHA]), bias_grad.len());
    for (gradients, outputs) in zip(gradients.chunks_exact_mut(channel_count), outputs.chunks_exact(channel_count)) {
        for ((gradient, &output), sum) in zip(gradients, outputs).zip(&mut *bias_grad) {
            *gradient *= if output < 0.0 { output + scaled_alpha } else { scale };
            *sum += *gradient;
        }
    }
}

/// Adds `(row - center)^2` to `sums` for each row of `values`.
#[inline(never)]
pub fn add_squared_distances(values: &[f32], center: &[f32], sums: &mut [f32]) {
    for row in values.chunks_exact(center.len()) {
        zip(&mut *sums, zip(row, center)).for_each(|(sum, (value, center))| *sum += (value - center).powi(2));
    }
}

/// The backward pass of [`add_squared_distances`]: appends the gradients of `values` to `output`, given `sum_grads`.
#[inline(never)]
pub fn backpropagate_squared_distances(values: &[f32], center: &[f32], sum_grads: &[f32], output: &mut Vec<f32>) {
    for row in values.chunks_exact(center.len()) {
        output.extend(
            zip(sum_grads, zip(row, center)).map(|(sum_grad, (value, center))| 2.0 * sum_grad * (value - center)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selu_and_its_derivative_are_correct_for_any_channel_count() {
        for channel_count in 1..10 {
            let bias: Vec<f32> = (0..channel_count).map(|index| 1.3 * index as f32 - 7.0).collect();
            let mut outputs = [vec![0.0; channel_count], vec![2.0; channel_count]].concat();
            let inputs: Vec<f32> = zip(&outputs, bias.iter().cycle()).map(|(value, bias)| value + bias).collect();
            let (mut derivatives, mut bias_grad) = (vec![1.0; 2 * channel_count], vec![0.0; channel_count]);
            apply_selu_in_place(&mut outputs, &bias);
            backpropagate_selu(&mut derivatives, &outputs, &mut bias_grad);
            assert_eq!(
                bias_grad,
                Vec::from_iter((0..channel_count).map(|index| derivatives[index] + derivatives[channel_count + index]))
            );
            for ((z, output), derivative) in inputs.into_iter().zip(outputs).zip(derivatives) {
                let (expected_value, expected_derivative) =
                    if z < 0.0 { (SELU_ALPHA * z.exp_m1(), SELU_ALPHA * z.exp()) } else { (z, 1.0) };
                assert!(
                    (output - SELU_SCALE * expected_value).abs()
                        + (derivative - SELU_SCALE * expected_derivative).abs()
                        < 2e-6,
                    "{z}"
                );
            }
        }
    }

    #[test]
    fn squared_distances_are_computed_per_channel() {
        let (values, center, mut sums, mut gradients) = ([1.0, 10.0, 4.0, 7.0], [2.0, 8.0], [0.0; 2], Vec::new());
        add_squared_distances(&values, &center, &mut sums);
        backpropagate_squared_distances(&values, &center, &[1.0, 0.5], &mut gradients);
        assert_eq!((sums, gradients), ([5.0, 5.0], vec![-2.0, 2.0, 4.0, -1.0]));
    }
}
