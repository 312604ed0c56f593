//! Tests guessing entropy against a double-precision reference implementation, and tests for false positives.

use rand::RngExt;
use rand::seq::SliceRandom;
use stillpoint_sca::entropy::{Attacks, Curve, Order, ScoreTrajectories, Scores, TraceCountEstimate, sample_rows};
use stillpoint_sca::random::{SeededRng, Stream, create_rng};
use stillpoint_sca::{Block, Code, Intermediate, Key, LabelledHypotheses, Leakage, Metadata, Target};

fn create_attack_rng(seed: u32) -> SeededRng {
    create_rng(seed, Stream::Attacks, 0)
}

/// Generates rows with independent random keys.
fn generate_ground_truth(target: Target, row_count: usize, rng: &mut SeededRng) -> LabelledHypotheses {
    let mut blocks = || Some((0..row_count).map(|_| rng.random()).collect());
    let (plaintexts, ciphertexts) = (blocks(), blocks());
    let keys = blocks().map(|keys: Vec<Block>| keys.into_iter().map(Key::from).collect());
    let metadata = Metadata { plaintexts, ciphertexts, keys, ..Metadata::default() };
    target.build_labelled(&metadata).unwrap()
}

/// Returns the intermediate value for the candidate at XOR `offset` from the key byte of `row`.
fn compute_candidate_value(ground_truth: &LabelledHypotheses, row: usize, offset: u8) -> u8 {
    ground_truth.hypotheses.intermediate_fn(row)(ground_truth.key_bytes[row] ^ offset)
}

fn build_scores(ground_truth: &LabelledHypotheses, predictions: &[f32]) -> Scores {
    let mut scores = Scores::new(ground_truth.clone());
    predictions.chunks(7 * ground_truth.target().class_count()).for_each(|batch| scores.push(batch).unwrap());
    scores
}

fn generate_predictions(
    ground_truth: &LabelledHypotheses,
    mut log_probability: impl FnMut(usize, u8) -> f32,
) -> Vec<f32> {
    let cells = (0..ground_truth.row_count())
        .flat_map(|row| (0..ground_truth.target().class_count()).map(move |class| (row, class)));
    cells.map(|(row, class)| log_probability(row, class as u8)).collect()
}

fn run_attacks(ground_truth: &LabelledHypotheses, predictions: &[f32]) -> Curve {
    let attacks = Attacks { count: 10, trace_count: ground_truth.row_count(), step: 10 };
    attacks.compute_curve(&build_scores(ground_truth, predictions), Order::Random(create_attack_rng(1)))
}

fn compute_reference_scores(target: &Target, predictions: &[f32]) -> Vec<Vec<f64>> {
    let score =
        |(&log_probability, prior): (&f32, f32)| f64::from(log_probability).max(1e-36f64.ln()) - f64::from(prior).ln();
    predictions.chunks(target.class_count()).map(|row| row.iter().zip(target.prior()).map(score).collect()).collect()
}

fn compute_reference_ranks(ground_truth: &LabelledHypotheses, scores: &[Vec<f64>], order: &[u32]) -> Vec<f64> {
    let mut totals = [0.0; 256];
    let rank = |&row: &u32| {
        let value = |offset| compute_candidate_value(ground_truth, row as usize, offset);
        for (offset, total) in (0..=255).zip(&mut totals) {
            *total += scores[row as usize][usize::from(ground_truth.target().get_class(value(offset)))];
        }
        // Sums of the same scores in a different order can differ in the last bit.
        let rank_contribution =
            |total: &f64| if (total - totals[0]).abs() < 1e-9 { 0.5 } else { f64::from(*total > totals[0]) };
        totals[1..].iter().map(rank_contribution).sum()
    };
    order.iter().map(rank).collect()
}

#[test]
fn curves_match_the_reference_for_every_target_and_step() {
    for seed in 0..24 {
        let rng = &mut create_attack_rng(seed);
        let target = Target {
            byte: rng.random_range(0..16),
            value: [Intermediate::Sbox, Intermediate::LastRound][seed as usize % 2],
            leakage: [Leakage::Identity, Leakage::HammingWeight, Leakage::Bit][seed as usize % 3],
            bit: rng.random_range(0..8),
        };
        let row_count = rng.random_range(2..120);
        let ground_truth = generate_ground_truth(target, row_count, rng);
        let labels = ground_truth.labels();
        let predictions = generate_predictions(&ground_truth, |row, class| match rng.random_range(0..200) {
            0 => f32::NEG_INFINITY,
            _ => rng.random_range(-9.0..-3.0) + f32::from(class == labels[row]),
        });
        let attacks = Attacks { count: 4, trace_count: rng.random_range(1..=row_count), step: rng.random_range(1..9) };
        let mut pool: Vec<u32> = (0..row_count as u32).collect();
        let orders: Vec<u32> = (0..4).flat_map(|_| pool.partial_shuffle(rng, attacks.trace_count).0.to_vec()).collect();

        let curve = attacks.compute_curve(&build_scores(&ground_truth, &predictions), Order::Explicit(&orders));
        let reference = compute_reference_scores(&target, &predictions);
        let ranks: Vec<_> = orders
            .chunks(attacks.trace_count)
            .map(|order| compute_reference_ranks(&ground_truth, &reference, order))
            .collect();
        assert_eq!(curve.traces.last(), Some(&(attacks.trace_count as u32)));
        for (point, &trace_count) in curve.traces.iter().enumerate() {
            let ranks_at_point = || ranks.iter().map(|ranks| ranks[trace_count as usize - 1]);
            assert_eq!(
                f64::from(curve.ge[point]),
                ranks_at_point().sum::<f64>() / 4.0,
                "seed {seed}, {trace_count} traces"
            );
            assert_eq!(curve.success_rate[point], ranks_at_point().filter(|&rank| rank == 0.0).count() as f32 / 4.0);
        }
    }
}

/// Returns twice the rank after each trace, from the `f32` sums of all candidates.
fn compute_unpruned_double_ranks(ground_truth: &LabelledHypotheses, predictions: &[f32], order: &[u32]) -> Vec<u32> {
    let (target, prior, mut totals) = (ground_truth.target(), ground_truth.target().prior(), [0f32; 255]);
    let log_prior = Vec::from_iter(prior.iter().map(|probability| probability.ln()));
    let double_rank = |&row: &u32| {
        let score = |offset: u8| {
            let class = usize::from(target.get_class(compute_candidate_value(ground_truth, row as usize, offset)));
            predictions[row as usize * prior.len() + class].max(-82.893_06) - log_prior[class]
        };
        (1..=255).zip(&mut totals).for_each(|(offset, total)| *total += score(offset) - score(0));
        totals.iter().map(|&total| u32::from(total > 0.0) + u32::from(total >= 0.0)).sum()
    };
    order.iter().map(double_rank).collect()
}

#[test]
fn pruning_changes_no_rank() {
    let mut rank_reversal_count = 0;
    for seed in 0..120 {
        let rng = &mut create_attack_rng(seed);
        let leakage = [Leakage::Identity, Leakage::HammingWeight, Leakage::Bit][seed as usize % 3];
        let row_count = rng.random_range(300..1_500);
        let ground_truth = generate_ground_truth(Target { leakage, ..Target::default() }, row_count, rng);
        let (labels, prior) = (ground_truth.labels(), ground_truth.target().prior());
        let [label_bias, magnitude, quantisation_step, outlier_rate] =
            [[0.0, 0.15, 0.5, 4.0], [1e-4, 1.0, 1.0, 1e6], [1e-6, 1e-6, 0.01, 0.5], [0.0, 0.0, 0.002, 0.01]]
                .map(|choices: [f32; 4]| choices[rng.random_range(0..4)]);
        // From this row on the predictions are biased against the true label, so pruned candidates overtake the true
        // key in the attack that uses the rows in order.
        let reversal_row = rng.random_range(0..2 * row_count);
        let predictions = generate_predictions(&ground_truth, |row, class| {
            let label_bias =
                f32::from(class == labels[row]) * if row < reversal_row { label_bias } else { -2.0 * label_bias };
            match rng.random::<f32>() / outlier_rate {
                ..0.9 => f32::NEG_INFINITY,
                ..1.0 => 1e3 * magnitude,
                _ => {
                    prior[usize::from(class)].ln()
                        + magnitude
                            * quantisation_step
                            * ((rng.random::<f32>() + label_bias) / quantisation_step).round()
                }
            }
        });
        let step = [1, 1, 7, 10, 200, usize::MAX][rng.random_range(0..6)];
        let mut orders: Vec<u32> = (0..2).flat_map(|_| 0..row_count as u32).collect();
        orders[row_count..].shuffle(rng);

        let attacks = Attacks { count: 2, trace_count: row_count, step };
        let curve = attacks.compute_curve(&build_scores(&ground_truth, &predictions), Order::Explicit(&orders));
        let ranks: Vec<_> = orders
            .chunks(row_count)
            .map(|order| compute_unpruned_double_ranks(&ground_truth, &predictions, order))
            .collect();
        for (point, &trace_count) in curve.traces.iter().enumerate() {
            let ranks_at_point = || ranks.iter().map(|ranks| ranks[trace_count as usize - 1]);
            assert_eq!(
                curve.ge[point],
                ranks_at_point().sum::<u32>() as f32 / 4.0,
                "seed {seed}, {trace_count} traces"
            );
            assert_eq!(curve.success_rate[point], ranks_at_point().filter(|&rank| rank == 0).count() as f32 / 2.0);
        }
        rank_reversal_count +=
            usize::from(ranks[0][50..150].iter().all(|&rank| rank == 0) && ranks[0][row_count - 1] > 0);
    }
    assert!(rank_reversal_count >= 5, "{rank_reversal_count}");
}

#[test]
fn partitioned_attacks_merge_to_the_full_result() {
    let ground_truth = generate_ground_truth(Target::default(), 90, &mut create_attack_rng(0));
    let noise_rng = &mut create_attack_rng(1);
    let scores =
        build_scores(&ground_truth, &generate_predictions(&ground_truth, |_, _| noise_rng.random_range(-9.0..-3.0)));
    let attacks = Attacks { count: 7, trace_count: 50, step: 3 };
    let run_range = |range| attacks.sum_ranks(&scores, Order::Random(create_attack_rng(2)), range);
    for split in 0..=7 {
        assert_eq!(
            run_range(0..split).merge(run_range(split..7)).to_curve(),
            attacks.compute_curve(&scores, Order::Random(create_attack_rng(2)))
        );
    }
}

#[test]
fn batched_attacks_match_explicit_orders() {
    let ground_truth = generate_ground_truth(Target::default(), 90, &mut create_attack_rng(0));
    let noise_rng = &mut create_attack_rng(1);
    let predictions = generate_predictions(&ground_truth, |_, _| noise_rng.random_range(-9.0..-3.0));
    let (scores, attacks) =
        (build_scores(&ground_truth, &predictions), Attacks { count: 7_000, trace_count: 80, step: 80 });
    let (mut pool, order_rng) = (Vec::from_iter(0..90), &mut create_attack_rng(2));
    let orders: Vec<u32> = (0..attacks.count).flat_map(|_| sample_rows(&mut pool, 80, order_rng).to_vec()).collect();
    let curve = attacks.compute_curve(&scores, Order::Random(create_attack_rng(2)));
    assert_eq!(curve, attacks.compute_curve(&scores, Order::Explicit(&orders)));
    let double_ranks =
        orders.chunks(80).map(|order| compute_unpruned_double_ranks(&ground_truth, &predictions, order)[79]);
    assert_eq!(curve.ge, [double_ranks.sum::<u32>() as f32 / 14_000.0]);
}

#[test]
fn evidence_matches_an_empirical_permutation_test() {
    let rng = &mut create_attack_rng(5);
    let target = Target { leakage: Leakage::HammingWeight, ..Target::default() };
    let ground_truth = generate_ground_truth(target, 300, rng);
    let mut labels = ground_truth.labels();
    let predictions = generate_predictions(&ground_truth, |row, class| {
        rng.random_range(-4.0..-1.0) - f32::from(class) + 0.3 * f32::from(class == labels[row])
    });
    let reference = compute_reference_scores(&target, &predictions);
    let total = |labels: &[u8]| reference.iter().zip(labels).map(|(row, &label)| row[usize::from(label)]).sum::<f64>();
    let true_total = total(&labels);
    let shuffled = ndarray::Array1::from_shape_fn(20_000, |_| {
        labels.shuffle(rng);
        total(&labels)
    });
    let z = (true_total - shuffled.mean().unwrap()) / shuffled.std(1.0);
    assert!(z > 3.0 && (build_scores(&ground_truth, &predictions).evidence() / z - 1.0).abs() < 0.02, "{z}");
}

#[test]
fn uniform_predictions_give_the_median_rank() {
    let ground_truth = generate_ground_truth(Target::default(), 200, &mut create_attack_rng(0));
    let curve = run_attacks(&ground_truth, &generate_predictions(&ground_truth, |_, _| -(256f32.ln())));
    assert!(curve.ge.iter().all(|&ge| ge == 127.5));
    assert_eq!((curve.traces_to_key, curve.evidence), (None, 0.0));
}

#[test]
fn one_hot_predictions_give_rank_0_for_the_true_key_and_128_for_a_wrong_key() {
    let ground_truth = generate_ground_truth(Target::default(), 200, &mut create_attack_rng(0));
    for (offset, expected) in [(0, 0.0), (0x5a, 128.0)] {
        let one_hot = generate_predictions(&ground_truth, |row, class| {
            f32::from(class == compute_candidate_value(&ground_truth, row, offset)).ln()
        });
        let curve = run_attacks(&ground_truth, &one_hot);
        assert!(curve.ge.iter().all(|&ge| ge == expected), "{:?}", curve.ge);
        assert_eq!(curve.confirmed_traces_to_key().is_some(), offset == 0);
        let trajectories =
            ScoreTrajectories::new(&build_scores(&ground_truth, &one_hot), 200, &mut create_attack_rng(0));
        assert!(
            trajectories.ranks.iter().all(|&rank| rank == expected)
                && trajectories.scores.len() == 256 * trajectories.traces.len()
        );
    }
}

#[test]
fn label_frequencies_reach_rank_0_on_repeated_plaintexts_but_find_no_key() {
    let rng = &mut create_attack_rng(0);
    let plaintexts = (0..1_000).map(|row| if row % 2 == 0 { [7; 16] } else { rng.random() }).collect();
    let metadata =
        Metadata { plaintexts: Some(plaintexts), keys: Some(vec![Key::from([9; 16]); 1_000]), ..Metadata::default() };
    let ground_truth = Target::default().build_labelled(&metadata).unwrap();
    let most_frequent_label = ground_truth.labels()[0];
    // Add a little noise, as in the outputs of a trained model.
    let frequencies = generate_predictions(&ground_truth, |_, class| {
        (if class == most_frequent_label { -0.7 } else { -6.2 }) + rng.random_range(0.0..0.01)
    });
    let curve = run_attacks(&ground_truth, &frequencies);
    assert!(curve.traces_to_zero.is_some() && curve.confirmed_traces_to_key().is_none(), "z = {}", curve.evidence);
}

#[test]
fn nan_and_infinity_are_rejected_at_any_index() {
    let ground_truth = generate_ground_truth(
        Target { leakage: Leakage::HammingWeight, ..Target::default() },
        2,
        &mut create_attack_rng(0),
    );
    for (index, invalid_value) in (0..18).zip([f32::NAN, f32::INFINITY].into_iter().cycle()) {
        let mut predictions = [-1.0; 18];
        predictions[index] = invalid_value;
        assert_eq!(Scores::new(ground_truth.clone()).push(&predictions).unwrap_err().code, Code::NotFinite);
    }
}

#[test]
fn trace_counts_start_where_ge_stays_below_the_threshold() {
    let curve = Curve::new(vec![1, 2, 3, 4, 5], vec![0.0, 1.0, 0.0, 0.5, 0.0], vec![0.0; 5], 9.0, 10);
    assert_eq!((curve.traces_to_key, curve.traces_to_zero), (Some(3), Some(5)));
}

/// Returns the curve of the optimal model for Hamming weight leakage with Gaussian noise of standard deviation `noise`.
fn simulate_test_curve(row_count: usize, noise: f32, attack_count: usize, rng: &mut SeededRng) -> Curve {
    let ground_truth =
        generate_ground_truth(Target { leakage: Leakage::HammingWeight, ..Target::default() }, row_count, rng);
    let prior = ground_truth.target().prior();
    let mut scores = Scores::with_rotations(ground_truth.clone());
    for label in ground_truth.labels() {
        let observation = f32::from(label) + noise * rng.sample::<f32, _>(rand_distr::StandardNormal);
        let log_probability = |(weight, probability): (usize, &f32)| {
            probability.ln() - ((observation - weight as f32) / noise).powi(2) / 2.0
        };
        scores.push(&prior.iter().enumerate().map(log_probability).collect::<Vec<_>>()).unwrap();
    }
    Attacks { count: attack_count, trace_count: row_count.min(1_000), step: 1 }
        .compute_curve(&scores, Order::Random(rng.clone()))
}

#[test]
fn the_interval_has_about_95_percent_coverage() {
    for (noise, row_count, attack_count) in [(2.0, 150, 100), (2.0, 3_000, 10), (5.0, 600, 100), (5.0, 5_000, 100)] {
        let true_count = simulate_test_curve(100_000, noise, 1_000, &mut create_attack_rng(0)).traces_to_key.unwrap();
        let counts: Vec<_> = (1..=80)
            .filter_map(|seed| simulate_test_curve(row_count, noise, attack_count, &mut create_attack_rng(seed)).found)
            .collect();
        let fraction_where = |predicate: &dyn Fn(&TraceCountEstimate) -> bool| {
            counts.iter().filter(|count| predicate(count)).count() as f64 / counts.len() as f64
        };
        let coverage = fraction_where(&|count| (count.low..=count.high).contains(&true_count));
        // An interval of a third of the width must have lower coverage, or the interval is too wide to be informative.
        let narrow_coverage = fraction_where(&|count| {
            (f64::from(count.traces) / f64::from(true_count)).ln().abs()
                < (f64::from(count.high) / f64::from(count.low)).ln() / 6.0
        });
        assert!(
            coverage >= 0.9 && narrow_coverage < 0.9,
            "{noise}, {row_count}, {attack_count}: {coverage}, {narrow_coverage}"
        );
    }
}

#[test]
fn drift_over_sorted_rows_gives_false_positives_with_shuffles_but_not_rotations() {
    let (mut shuffle_positives, mut rotation_positives) = (0, 0);
    for seed in 0..40 {
        let rng = &mut create_attack_rng(seed);
        let blocks = generate_ground_truth(Target { leakage: Leakage::Bit, ..Target::default() }, 40, rng);
        let mut scores = Scores::with_rotations(blocks.select((0..4_000).map(|row| row / 100)));
        let mut drift = 0.0;
        for _ in 0..4_000 {
            drift = 0.99 * drift + rng.random_range(-0.1..0.1);
            scores.push(&[drift, -drift]).unwrap();
        }
        let curve = Attacks { count: 1, trace_count: 1, step: 1 }.compute_curve(&scores, Order::Explicit(&[0]));
        shuffle_positives += usize::from(curve.evidence >= 4.0);
        rotation_positives += usize::from(curve.min_evidence() >= 4.0);
    }
    assert!(shuffle_positives >= 5 && rotation_positives == 0, "{shuffle_positives}, {rotation_positives}");
}
