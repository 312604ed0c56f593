//! Seeded random number generators. Each use has its own stream, so that changing one setting never changes the random
//! numbers of another use.

use rand::SeedableRng;

/// A generator whose output is the same on every platform.
pub type SeededRng = rand::rngs::Xoshiro256PlusPlus;

/// Identifies one use of random numbers. The discriminants are part of the seed: never change or reuse one.
#[derive(Debug, Clone, Copy)]
pub enum Stream {
    Weights = 1,
    Shuffle = 2,
    Attacks = 3,
    FinalAttacks = 4,
    Device = 5,
    DeviceData = 6,
    DeviceNoise = 7,
    ShuffledLabels = 8,
    StartUpCheck = 9,
    Directions = 10,
    OutputSlopes = 11,
}

/// Creates the generator for epoch, row or other unit `index` of `stream`.
pub fn create_rng(seed: u32, stream: Stream, index: usize) -> SeededRng {
    SeededRng::seed_from_u64(u64::from(seed) << 32 | (stream as u64) << 28 | index as u64)
}
