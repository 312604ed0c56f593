//! Cross-correlation of a segment with a pattern at every offset, by one forward and one inverse FFT.
//!
//! Even and odd samples are packed as real and imaginary parts, which halves the FFT length. `Radix4` is used directly,
//! because the planner's other algorithms would increase the page's download size by a fifth.

use rustfft::algorithm::Radix4;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftDirection};

/// The FFT plans, buffers and precomputed spectrum for one pattern.
pub struct FftCorrelator {
    forward: Radix4<f32>,
    inverse: Radix4<f32>,
    /// For each frequency, the coefficients of the segment's conjugate spectrum at that frequency and of its spectrum
    /// at the negated frequency.
    factors: Vec<[Complex32; 2]>,
    spectrum: Vec<Complex32>,
    pairs: Vec<Complex32>,
}

impl FftCorrelator {
    /// Creates a correlator for `pattern` minus `mean`.
    pub fn new(pattern: &[f32], mean: f32) -> Self {
        let size = pattern.len().div_ceil(2).next_power_of_two();
        let mut correlator = Self {
            forward: Radix4::new(size, FftDirection::Forward),
            inverse: Radix4::new(size, FftDirection::Inverse),
            factors: Vec::new(),
            spectrum: vec![Complex32::ZERO; size],
            pairs: vec![Complex32::ZERO; size],
        };
        // The products at even offsets are the real part of the correlation of the packed segment with the packed
        // pattern. Those at odd offsets use the pattern packed from its second sample.
        let [even, odd] = [0, 1].map(|first| {
            correlator.compute_spectrum(&pattern[first..], mean);
            correlator.spectrum.clone()
        });
        let combine = |even: Complex32, odd: Complex32| (even + Complex32::I * odd) / (2 * size) as f32;
        let factors = |index: usize| {
            let negated = (size - index) % size;
            [combine(even[index], odd[index]), combine(even[negated].conj(), odd[negated].conj())]
        };
        correlator.factors = (0..size).map(factors).collect();
        correlator
    }

    /// Fills `products` with the dot product of `segment` minus `mean` and the pattern at each offset from 0.
    pub fn cross_correlate(&mut self, segment: &[f32], mean: f32, products: &mut [f32]) {
        self.compute_spectrum(segment, mean);
        let index_mask = self.spectrum.len() - 1;
        for (index, (out, [direct, negated])) in self.pairs.iter_mut().zip(&self.factors).enumerate() {
            *out = self.spectrum[index].conj() * direct + self.spectrum[index.wrapping_neg() & index_mask] * negated;
        }
        self.inverse.process_outofplace_with_scratch(&mut self.pairs, &mut self.spectrum, &mut []);
        products
            .iter_mut()
            .zip(self.spectrum.iter().flat_map(|pair| [pair.re, pair.im]))
            .for_each(|(out, sum)| *out = sum);
    }

    fn compute_spectrum(&mut self, values: &[f32], mean: f32) {
        let (chunks, tail) = values.as_chunks();
        let (filled, padding) = self.pairs.split_at_mut(chunks.len());
        filled.iter_mut().zip(chunks).for_each(|(out, [even, odd])| *out = Complex32::new(even - mean, odd - mean));
        padding.fill(Complex32::ZERO);
        padding.iter_mut().zip(tail).for_each(|(out, last)| out.re = last - mean);
        self.forward.process_outofplace_with_scratch(&mut self.pairs, &mut self.spectrum, &mut []);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Stream, create_rng};
    use rand::RngExt;

    #[test]
    fn products_match_direct_summation() {
        for length in 1..140 {
            let mut rng = create_rng(0, Stream::Device, length);
            let segment = rng.random_range(1..=length);
            let [pattern, segment]: [Vec<f32>; 2] =
                [length, segment].map(|length| (0..length).map(|_| rng.random_range(0.0..2.0)).collect());
            let mut products = vec![0.0; length - segment.len() + 1];
            FftCorrelator::new(&pattern, 1.0).cross_correlate(&segment, 0.5, &mut products);
            for (offset, product) in products.iter().enumerate() {
                let expected: f32 = segment
                    .iter()
                    .zip(&pattern[offset..])
                    .map(|(value, pattern_value)| (value - 0.5) * (pattern_value - 1.0))
                    .sum();
                assert!((product - expected).abs() < 1e-3, "length {length}, offset {offset}");
            }
        }
    }
}
