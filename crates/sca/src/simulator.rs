//! A simulated AES device. A trace is the sum of a clock signal, noise, and one pulse per cycle whose height is the
//! Hamming weight of the processed byte. Each row depends only on the seed and its index, so every subset has the same
//! traces. Profiling rows have random keys and attack rows have one fixed key, so that plaintext leakage cannot be
//! mistaken for key leakage.

use crate::Key;
use crate::random::{SeededRng, Stream, create_rng};
use crate::{Block, Metadata, Result, RowProgressCallback, SampleType, Samples, Shape, Target, TraceSource, Traces};
use crate::{ensure, format_thousands};
use ndarray::Array2;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use std::array::from_fn;
use std::f32::consts::PI;
use std::ops::Range;
use ts_rs::TS;

const SINGLE_BYTE_CYCLES: usize = 28;
/// The number of cycles that process the secret. They lie in `INNER_CYCLES`, so jitter cannot move them out of the
/// trace.
const SECRET_CYCLES: usize = 8;
const INNER_CYCLES: Range<usize> = 3..SINGLE_BYTE_CYCLES - 3;
/// The cycles per key byte of a whole-key device: one for each of four shares, and one for unrelated data.
const CYCLES_PER_BYTE: usize = 5;
/// The idle cycles at each end of a whole-key trace, which jitter may truncate.
const IDLE_CYCLES: usize = 10;
const WHOLE_KEY_CYCLES: usize = 16 * CYCLES_PER_BYTE + 2 * IDLE_CYCLES;
const MASK_COUNT: usize = 18;
/// The number of precomputed normal variates. Sample noise is the sum of two random slices of them, which is much
/// faster than generating each value.
const NOISE_POOL_SIZE: usize = 1 << 16;

/// The data that the simulated device leaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Leak {
    /// The targeted value, which depends on the key.
    #[default]
    Key,
    Plaintext,
    None,
}

/// The settings of the simulated device.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Device {
    /// Splits the secret into two random shares, so that no single sample depends on it.
    pub masked: bool,
    /// The standard deviation of the noise, in units of one bit's power consumption.
    pub noise: f32,
    /// The range of each trace's random shift, in samples.
    pub jitter: usize,
    pub leak: Leak,
    /// The index of the leaking byte; null selects the target's. It has no effect with `wholeKey`.
    pub byte: Option<usize>,
    /// All 16 bytes leak in sequence, and each clock cycle has a different amplitude.
    pub whole_key: bool,
    /// The number of traces. The last sixth are attack traces.
    pub traces: usize,
    /// The number of samples per trace.
    pub samples: usize,
}

impl Default for Device {
    fn default() -> Self {
        Self {
            masked: false,
            noise: 1.0,
            jitter: 0,
            leak: Leak::Key,
            byte: None,
            whole_key: false,
            traces: 60_000,
            samples: 700,
        }
    }
}

impl Device {
    fn cycle_count(&self) -> usize {
        if self.whole_key { WHOLE_KEY_CYCLES } else { SINGLE_BYTE_CYCLES }
    }

    fn validate(&self) -> Result<()> {
        let Self { noise, jitter, byte, traces, samples, .. } = *self;
        ensure!((0.0..=100.0).contains(&noise), InvalidSettings at "simulated.noise", "simulated.noise is {noise}; choose 0 to 100.");
        let ranges = [
            ("traces", traces, 60..=1_000_000),
            ("samples", samples, self.cycle_count()..=100_000),
            ("jitter", jitter, 0..=samples),
            ("byte", byte.unwrap_or(0), 0..=15),
        ];
        for (name, value, range) in ranges {
            let (min, max) = (range.start(), format_thousands(range.end()));
            ensure!(
                range.contains(&value),
                InvalidSettings at format!("simulated.{name}"),
                "simulated.{name} is {value}; choose {min} to {max}."
            );
        }
        Ok(())
    }
}

/// Identifies one of the four bytes that represent a secret.
#[derive(Clone, Copy)]
struct Share {
    /// The index into `Simulator::leaking_targets`.
    secret: usize,
    share_index: usize,
}

struct Cycle {
    /// `None` if the cycle processes an unrelated byte.
    share: Option<Share>,
    /// The power consumption for each byte value: its Hamming weight, with slightly unequal bit coefficients.
    power: [f32; 256],
}

/// A [`TraceSource`] that generates the traces of a [`Device`] on demand.
pub struct Simulator {
    device: Device,
    leaking_targets: Vec<Target>,
    seed: u32,
    attack_key: Block,
    cycles: Vec<Cycle>,
    pulse: Vec<f32>,
    clock: Vec<f32>,
    noise: Vec<f32>,
}

struct Encryption {
    plaintext: Block,
    key: Block,
    masks: [u8; MASK_COUNT],
}

impl Simulator {
    /// Creates a simulator that leaks the intermediate value of `target`. Fails if a setting of `device` is out of
    /// range.
    pub fn new(device: Device, target: Target, seed: u32) -> Result<Self> {
        device.validate()?;
        let mut rng = create_rng(seed, Stream::Device, 0);
        let (bytes, shares) = if device.whole_key {
            ((0..16).collect(), build_whole_key_schedule(&mut rng))
        } else {
            (vec![device.byte.unwrap_or(target.byte)], build_single_byte_schedule(&mut rng))
        };
        let cycles = shares.into_iter().map(|share| Cycle::new(share, &mut rng)).collect();

        let period = device.samples / device.cycle_count();
        let wave = |sample: usize| (PI * (sample as f32 + 0.5) / period as f32).sin().powi(2);
        // Reduce the gain at high noise levels, so that samples rarely clip.
        let gain = 3.0 / (device.noise / 6.0).max(1.0);
        let normal = |rng: &mut SeededRng| gain * device.noise / 3.0 * rng.sample::<f32, _>(StandardNormal);
        let mut simulator = Self {
            device,
            leaking_targets: bytes.into_iter().map(|byte| Target { byte, ..target }).collect(),
            seed,
            attack_key: rng.random(),
            cycles,
            pulse: (0..period).map(|sample| gain * wave(sample)).collect(),
            clock: (0..device.samples + device.jitter).map(|sample| 60.0 * wave(sample % period) - 30.0).collect(),
            noise: (0..NOISE_POOL_SIZE + device.samples).map(|_| normal(&mut rng)).collect(),
        };
        if device.whole_key {
            for cycle in simulator.clock[device.jitter / 2..].chunks_mut(period) {
                let height = rng.random_range(-25.0..25.0);
                cycle.iter_mut().enumerate().for_each(|(sample, level)| *level += height * wave(sample));
            }
        }
        Ok(simulator)
    }

    fn profiling_row_count(&self) -> usize {
        self.device.traces - self.device.traces / 6
    }

    fn generate_encryption(&self, row: usize) -> Encryption {
        let mut rng = create_rng(self.seed, Stream::DeviceData, row);
        let mut bytes = [0; 32 + MASK_COUNT];
        rng.fill(&mut bytes[..]);
        let key = if row < self.profiling_row_count() { from_fn(|byte| bytes[16 + byte]) } else { self.attack_key };
        Encryption { plaintext: from_fn(|byte| bytes[byte]), key, masks: from_fn(|mask| bytes[32 + mask]) }
    }

    /// Returns the four bytes processed for each secret: two pairs of shares, or the secret itself if unmasked.
    fn compute_shares(&self, row: usize) -> Option<Vec<[u8; 4]>> {
        let Encryption { plaintext, key, masks } = self.generate_encryption(row);
        let value = self.leaking_targets[0].value;
        let (text, round_key) = match self.device.leak {
            Leak::None => return None,
            Leak::Key if value.is_last_round() => (Key::from(key).encrypt(&plaintext), value.round_key(&key.into())),
            _ => (plaintext, key),
        };
        let split_secret = |target: &Target| {
            let secret = match self.device.leak {
                Leak::Plaintext => text[target.byte],
                _ => target.intermediate_fn(&text)(round_key[target.byte]),
            };
            let [byte_mask, output_mask] = [masks[target.byte], masks[MASK_COUNT - 1]];
            if self.device.masked {
                [byte_mask, secret ^ byte_mask, output_mask, secret ^ output_mask]
            } else {
                [secret; 4]
            }
        };
        Some(self.leaking_targets.iter().map(split_secret).collect())
    }

    fn generate_trace(&self, row: usize, first_sample: usize, signal: &mut [f32], out: &mut [i8]) {
        let mut rng = create_rng(self.seed, Stream::DeviceNoise, row);
        let shares = self.compute_shares(row);
        signal.copy_from_slice(&self.clock);
        for (cycle, signal) in self.cycles.iter().zip(signal[self.device.jitter / 2..].chunks_mut(self.pulse.len())) {
            let processed =
                cycle.share.zip(shares.as_ref()).map(|(share, shares)| shares[share.secret][share.share_index]);
            // Always generate the unrelated byte, so that the leak setting does not change later random numbers.
            let unrelated = rng.random();
            let byte = processed.unwrap_or(unrelated);
            let height = cycle.power[usize::from(byte)] + self.device.noise * rng.sample::<f32, _>(StandardNormal);
            signal.iter_mut().zip(&self.pulse).for_each(|(sample, pulse)| *sample += height * pulse);
        }
        let shift = rng.random_range(0..=self.device.jitter);
        let [first, second] = [0; 2].map(|_| &self.noise[rng.random_range(0..NOISE_POOL_SIZE) + first_sample..]);
        for (((out, signal), first), second) in
            out.iter_mut().zip(&signal[shift + first_sample..]).zip(first).zip(second)
        {
            *out = ((signal + first + second).round_ties_even() as i32).clamp(-128, 127) as i8;
        }
    }
}

fn build_single_byte_schedule(rng: &mut SeededRng) -> Vec<Option<Share>> {
    let mut shares = vec![None; SINGLE_BYTE_CYCLES];
    let secret_shares = (0..SECRET_CYCLES).map(|share_index| Share { secret: 0, share_index: share_index % 4 });
    shares[INNER_CYCLES].iter_mut().zip(secret_shares).for_each(|(slot, share)| *slot = Some(share));
    shares[INNER_CYCLES].shuffle(rng);
    shares
}

fn build_whole_key_schedule(rng: &mut SeededRng) -> Vec<Option<Share>> {
    let mut shares = vec![None; WHOLE_KEY_CYCLES];
    for (secret, segment) in (0..16).zip(shares[IDLE_CYCLES..].chunks_mut(CYCLES_PER_BYTE)) {
        segment.iter_mut().zip(0..4).for_each(|(share, share_index)| *share = Some(Share { secret, share_index }));
        segment.shuffle(rng);
    }
    shares
}

impl Cycle {
    fn new(share: Option<Share>, rng: &mut SeededRng) -> Self {
        let bits: [f32; 8] = from_fn(|_| rng.random_range(0.85..1.15));
        let power = from_fn(|value| (0..8).map(|bit| bits[bit] * ((value >> bit & 1) as f32 - 0.5)).sum());
        Self { share, power }
    }
}

impl TraceSource for Simulator {
    fn shape(&self) -> Shape {
        let Device { traces: row_count, samples: sample_count, .. } = self.device;
        Shape {
            row_count,
            sample_count,
            profiling_row_count: Some(self.profiling_row_count()),
            sample_type: SampleType::I8,
        }
    }

    fn read_traces(
        &self,
        rows: Range<usize>,
        samples: Range<usize>,
        on_progress: RowProgressCallback,
    ) -> Result<Traces> {
        let mut values = vec![0; rows.len() * samples.len()];
        let mut signal = self.clock.clone();
        for (index, out) in values.chunks_mut(samples.len()).enumerate() {
            self.generate_trace(rows.start + index, samples.start, &mut signal, out);
            if index % 4096 == 4095 {
                on_progress(index + 1);
            }
        }
        Ok(Traces { samples: Samples::I8(values), width: samples.len() })
    }

    fn read_metadata(&self, rows: Range<usize>) -> Result<Metadata> {
        let encryptions: Vec<_> = rows.map(|row| self.generate_encryption(row)).collect();
        let collect_field = |field: fn(&Encryption) -> Block| Some(encryptions.iter().map(field).collect());
        Ok(Metadata {
            plaintexts: collect_field(|row| row.plaintext),
            ciphertexts: collect_field(|row| Key::from(row.key).encrypt(&row.plaintext)),
            keys: Some(encryptions.iter().map(|row| row.key.into()).collect()),
            masks: self
                .device
                .masked
                .then(|| Array2::from(encryptions.iter().map(|row| row.masks).collect::<Vec<_>>())),
            labels: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::algebra::standardise_columns;

    #[test]
    fn a_subset_matches_the_full_read() {
        let device = Device { masked: true, jitter: 9, ..Device::default() };
        let simulator = Simulator::new(device, Target::default(), 3).unwrap();
        let full = simulator.read_traces(0..10, 0..700, &mut |_| ()).unwrap();
        let subset = simulator.read_traces(7..9, 690..700, &mut |_| ()).unwrap();
        assert_eq!(subset.row_bytes(1), &full.row_bytes(8)[690..]);
    }

    #[test]
    fn each_key_byte_leaks_in_a_separate_segment() {
        for (seed, value) in (0..6).zip(crate::Intermediate::ALL.into_iter().cycle()) {
            let (masked, target) = (seed >= 3, Target { value, ..Target::default() });
            let device = Device { whole_key: true, masked, samples: 100, noise: 0.3, ..Device::default() };
            let simulator = Simulator::new(device, target, seed).unwrap();
            let (traces, metadata) =
                (simulator.read_traces(0..500, 0..100, &mut |_| ()), simulator.read_metadata(0..500).unwrap());
            let samples =
                standardise_columns(traces.unwrap().read_centred(0..500, &crate::Points::Span(0..100), &[0.0; 100]));
            for byte in 0..16 {
                let values: Vec<u8> = Target { byte, ..target }.build_labelled(&metadata).unwrap().values().collect();
                let weight = |(row, _)| {
                    (values[row] ^ metadata.masks.as_ref().map_or(0, |masks| masks[[row, byte]])).count_ones() as f32
                };
                let correlations =
                    standardise_columns(Array2::from_shape_fn((500, 1), weight)).t().dot(&samples) / 500.0;
                let leaking_samples: Vec<usize> = (0..100).filter(|&sample| correlations[[0, sample]] > 0.5).collect();
                assert_eq!(leaking_samples.len(), if masked { 1 } else { 4 }, "seed {seed}, byte {byte}");
                assert!(leaking_samples.iter().all(|sample| (sample - IDLE_CYCLES) / CYCLES_PER_BYTE == byte));
            }
        }
    }

    #[test]
    fn profiling_keys_vary_and_the_attack_key_does_not() {
        let simulator = Simulator::new(Device::default(), Target::default(), 0).unwrap();
        let keys = simulator.read_metadata(49_998..50_002).unwrap().keys.unwrap();
        assert!(keys[0] != keys[1] && keys[1] != keys[2] && keys[2] == keys[3]);
    }
}
