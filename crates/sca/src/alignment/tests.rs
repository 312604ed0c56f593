use super::*;
use crate::random::{SeededRng, Stream, create_rng};
use crate::{Device, Samples, Simulator, Target, TraceSource};
use rand::RngExt;
use rand_distr::StandardNormal;
use std::f32::consts::TAU;

fn sample_normal(rng: &mut SeededRng) -> f32 {
    rng.sample(StandardNormal)
}

fn build_traces(rows: impl Iterator<Item = Vec<f32>>, width: usize) -> Traces {
    Traces { samples: Samples::F32(rows.flatten().collect()), width }
}

/// Returns noisy windows of `signal` that start at random indices in `0..=max_start`, and those indices.
fn generate_shifted_traces(
    rng: &mut SeededRng,
    [row_count, width, max_start]: [usize; 3],
    mut signal: impl FnMut(&mut SeededRng) -> Vec<f32>,
) -> (Traces, Vec<i32>) {
    let starts: Vec<i32> = (0..row_count).map(|_| rng.random_range(0..=max_start as i32)).collect();
    let row =
        |&start: &i32| signal(rng)[start as usize..][..width].iter().map(|value| value + sample_normal(rng)).collect();
    (build_traces(starts.iter().map(row), width), starts)
}

/// Returns the largest fraction of rows that `shifts` align with each other.
fn compute_aligned_fraction(shifts: &[i32], starts: &[i32]) -> f32 {
    let origins: Vec<i32> = shifts.iter().zip(starts).map(|(shift, start)| shift + start).collect();
    let mode_count = origins.iter().map(|origin| origins.iter().filter(|other| *other == origin).count()).max();
    mode_count.unwrap_or(0) as f32 / origins.len() as f32
}

fn generate_signal(rng: &mut SeededRng, length: usize) -> Vec<f32> {
    (0..length.div_ceil(3)).flat_map(|_| [5.0 * sample_normal(rng); 3]).collect()
}

fn simulate_traces(device: Device, seed: u32, row_count: usize) -> Traces {
    Simulator::new(device, Target::default(), seed)
        .unwrap()
        .read_traces(0..row_count, 0..device.samples, &mut |_| ())
        .unwrap()
}

fn compute_variance(traces: &Traces) -> f32 {
    let mut block = traces.read_centred(0..traces.row_count(), &traces.all_samples(), &traces.estimate_mean());
    crate::algebra::centre_columns(&mut block);
    block.mapv(|deviation| deviation * deviation).mean().unwrap()
}

#[test]
fn shifts_are_exact_for_any_width_and_any_window_that_covers_the_span() {
    for seed in 0..24 {
        let rng = &mut create_rng(seed, Stream::Device, 0);
        let (row_count, width) = (rng.random_range(20..120), [90, 700, 5_000, 12_000][seed as usize % 4]);
        let max_start = rng.random_range(2..(width / 5).min(1_000));
        let signal: Vec<f32> = generate_signal(rng, width + max_start).iter().map(|level| level + 1e4).collect();
        let (mut traces, starts) = generate_shifted_traces(rng, [row_count, width, max_start], |_| signal.clone());
        let alignment = Alignment::fit(&traces).unwrap();
        assert!(alignment.is_valid());
        let span = alignment.span(width);
        let shifts = alignment.estimate_shifts(&traces.window(span.clone()), span.start);
        assert_eq!(compute_aligned_fraction(&shifts, &starts), 1.0, "seed {seed}");
        assert_eq!(alignment.apply(&mut traces), shifts);
        assert!(compute_variance(&traces.window(max_start..width - max_start)) < 1.2, "seed {seed}");
    }
}

#[test]
fn a_uniform_clock_is_not_aligned_by_its_noise() {
    for seed in 0..4 {
        let generate_clock = |rng: &mut SeededRng| {
            let heights: Vec<f32> = (0..33).map(|_| 3.0 * sample_normal(rng)).collect();
            let amplitude = |cycle: f32| {
                let pulse = (-5.0 * (cycle - cycle.round()).powi(2)).exp();
                35.0 * (TAU * cycle).cos() + heights[cycle.round() as usize] * pulse
            };
            (0..800).map(|sample| amplitude(sample as f32 / 25.7)).collect()
        };
        let (traces, starts) =
            generate_shifted_traces(&mut create_rng(seed, Stream::Device, 0), [1_000, 700, 100], generate_clock);
        let fraction = compute_aligned_fraction(&Alignment::fit(&traces).unwrap().estimate_shifts(&traces, 0), &starts);
        assert!(fraction > 0.97, "seed {seed}: {fraction}");
    }
}

#[test]
fn the_nearest_cycle_is_selected_if_all_cycles_match_equally() {
    for (seed, jitter) in (0..12).zip([3, 10, 16, 20].into_iter().cycle()) {
        let traces = simulate_traces(Device { jitter, noise: 1.0 + (seed % 3) as f32, ..Device::default() }, seed, 600);
        let shifts = Alignment::fit(&traces).unwrap().estimate_shifts(&traces, 0);
        assert_eq!(shifts.iter().max().unwrap() - shifts.iter().min().unwrap(), jitter as i32, "seed {seed}");
    }
}

#[test]
fn a_whole_key_device_is_aligned_across_many_cycles_and_its_edges_are_filled() {
    for seed in 0..6 {
        let jitter_free =
            Device { whole_key: true, masked: seed % 2 == 0, samples: 800, noise: 2.0, ..Device::default() };
        let mut traces = simulate_traces(Device { jitter: 100, ..jitter_free }, seed, 300);
        Alignment::fit(&traces).unwrap().apply(&mut traces);
        assert_eq!((traces.sample_type(), traces.width), (crate::SampleType::I8, 800));
        assert!(
            compute_variance(&traces) < 1.05 * compute_variance(&simulate_traces(jitter_free, seed, 300)),
            "seed {seed}"
        );
    }
}

#[test]
fn fit_returns_none_for_aligned_traces_and_coloured_noise() {
    for seed in 0..150 {
        let rng = &mut create_rng(seed, Stream::Device, 0);
        let (row_count, width) = ([12, 20, 50, 300][rng.random_range(0..4)], rng.random_range(1..400));
        let (autocorrelation, amplitude) =
            ([0.0, 0.7, 0.95, 1.0][rng.random_range(0..4)], [0.0, 0.1, 1.0][seed as usize % 3]);
        let signal = generate_signal(rng, width);
        let row = |_| {
            let mut drift = sample_normal(rng);
            let sample = |level: &f32| {
                drift = autocorrelation * drift + sample_normal(rng);
                amplitude * level + drift
            };
            signal[..width].iter().map(sample).collect()
        };
        assert_eq!(Alignment::fit(&build_traces((0..row_count).map(row), width)), None, "seed {seed}");
    }
    for seed in 0..40 {
        let (noise, samples) = ([0.0, 1.0, 6.0, 30.0, 100.0][seed as usize % 5], [112, 280, 700][seed as usize % 3]);
        let device = Device { noise, samples, whole_key: seed % 2 == 0, ..Device::default() };
        assert_eq!(Alignment::fit(&simulate_traces(device, seed, 200)), None, "seed {seed}");
    }
    for level in [0.0, 7.0, f32::NAN, f32::INFINITY] {
        assert_eq!(Alignment::fit(&build_traces((0..50).map(|_| vec![level; 100]), 100)), None);
    }
}

#[test]
fn corrupt_rows_do_not_affect_other_shifts() {
    let rng = &mut create_rng(0, Stream::Device, 0);
    let signal = generate_signal(rng, 330);
    let (mut traces, starts) = generate_shifted_traces(rng, [100, 300, 30], |_| signal.clone());
    let Samples::F32(values) = &mut traces.samples else { unreachable!() };
    values[..300].fill(127.0);
    (values[400], values[700]) = (f32::NAN, 9.9e37);
    let shifts = Alignment::fit(&traces).unwrap().apply(&mut traces);
    assert_eq!(compute_aligned_fraction(&shifts[3..], &starts[3..]), 1.0);
}

#[test]
fn gain_and_offset_are_corrected_only_when_they_differ() {
    for seed in 0..40 {
        let rng = &mut create_rng(seed, Stream::Device, 0);
        let (signal, row_count) = (generate_signal(rng, 120), [30, 1_000][seed as usize % 2]);
        let add_random_offset = |rng: &mut SeededRng| {
            let offset = sample_normal(rng);
            signal.iter().map(|sample| sample + offset).collect()
        };
        let [train, original] =
            [500, row_count].map(|row_count| generate_shifted_traces(rng, [row_count, 120, 0], add_random_offset).0);
        let mut test = original.clone();
        assert_eq!((correct_gain_and_offset(&train, &mut test), &test), (None, &original), "seed {seed}");

        let (gain, offset) = [(1.0, 9.0), (0.5, 0.0), (2.0, -30.0)][seed as usize % 3];
        let (Samples::F32(values), Samples::F32(expected)) = (&mut test.samples, &original.samples) else {
            unreachable!()
        };
        values.iter_mut().for_each(|value| *value = *value * gain + offset);
        assert_eq!(correct_gain_and_offset(&train, &mut test).unwrap().code, "levelled");
        let Samples::F32(values) = &test.samples else { unreachable!() };
        assert!(values.iter().zip(expected).all(|(value, expected)| (value - expected).abs() < 1.0), "seed {seed}");
    }
}

#[test]
fn a_different_waveform_is_not_gain_corrected() {
    let rng = &mut create_rng(0, Stream::Device, 0);
    let [train, mut test] = [0; 2].map(|_| {
        let signal = generate_signal(rng, 120);
        generate_shifted_traces(rng, [200, 120, 0], |_| signal.clone()).0
    });
    assert_eq!(correct_gain_and_offset(&train, &mut test), None);
}
