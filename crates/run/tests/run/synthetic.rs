//! Simulated captures with one sample for each leaking value, under a key of any length.

use crate::harness::MemoryCapture;
use rand::{RngExt, SeedableRng};
use sca::random::SeededRng;
use sca::{Block, Intermediate, Key, Metadata, SampleType, Shape, Target};

/// Samples 0 to 15 leak the bytes; the others are noise.
const SAMPLE_COUNT: usize = 24;

/// The parameters of a generated capture.
#[derive(Clone, Copy)]
pub struct Synthetic {
    pub key: Key,
    pub value: Intermediate,
    pub row_count: usize,
    /// The signal per bit of Hamming weight. The noise is uniform with a standard deviation of 1.
    pub gain: f32,
    pub seed: u64,
}

impl Synthetic {
    /// 500 traces that leak the S-box output under a random key of `key_length` bytes.
    pub fn new(seed: u64, key_length: usize) -> Self {
        let key = Key::new(&SeededRng::seed_from_u64(!seed).random::<[u8; 32]>()[..key_length]).unwrap();
        Self { key, value: Intermediate::Sbox, row_count: 500, gain: 1.0, seed }
    }

    /// Generates the traces, with their plaintexts, ciphertexts and keys.
    pub fn generate(self) -> MemoryCapture {
        let mut rng = SeededRng::seed_from_u64(self.seed);
        let plaintexts: Vec<Block> = (0..self.row_count).map(|_| rng.random()).collect();
        let ciphertexts: Vec<Block> = plaintexts.iter().map(|plaintext| self.key.encrypt(plaintext)).collect();
        let generate_trace = |text: &Block| {
            let mut trace = Vec::from_iter((0..SAMPLE_COUNT).map(|_| 3f32.sqrt() * rng.random_range(-1.0..1.0)));
            for (byte, sample) in trace[..16].iter_mut().enumerate() {
                let target = Target { byte, value: self.value, ..Target::default() };
                *sample += self.gain * target.compute_intermediate(text, &self.key).count_ones() as f32;
            }
            trace
        };
        let rows =
            if self.value.is_last_round() { &ciphertexts } else { &plaintexts }.iter().map(generate_trace).collect();
        let shape = Shape {
            row_count: self.row_count,
            sample_count: SAMPLE_COUNT,
            profiling_row_count: None,
            sample_type: SampleType::F32,
        };
        let keys = Some(vec![self.key; self.row_count]);
        let metadata =
            Metadata { plaintexts: Some(plaintexts), ciphertexts: Some(ciphertexts), keys, ..Metadata::default() };
        MemoryCapture { shape, rows, metadata }
    }
}
