//! Compares each engine's loss, gradients, weights and predictions with those of burn's modules on flex.

use crate::support::{EngineKind, Fixture, assert_close, subtract};
use sca::SampleType::{self, F32, I8, I16, U8, U16};
use sca::Traces;
use train::Model::{self, Jitter, V1, V2};
use train::Optimizer::{self, Adam, Rmsprop};
use train::check::{create_perturbed_state, generate_noise};
use train::engine::run_pass;
use train::{Network, State};
use wasm_bindgen_test::wasm_bindgen_test;

const LEARNING_RATE: f64 = 1e-3;
/// On the software adapter, the modules take seconds to compile per shape, so most cases test only these engines.
const FUSED_ENGINES: &[EngineKind] = &[EngineKind::FusedGpu, EngineKind::FusedSimd];

/// Model, sample count, class count, optimizer, sample type, batch size and row count.
type TestCase = (Model, usize, usize, Optimizer, SampleType, usize, usize);

async fn assert_conforms(
    (model, sample_count, class_count, optimizer, sample_type, batch_size, row_count): TestCase,
    kinds: &[EngineKind],
) {
    let fixture = Fixture::from_noise(
        Network { model, sample_count, class_count },
        optimizer,
        batch_size,
        sample_type,
        row_count,
    );
    assert_engines_agree(&fixture, &(0..row_count).rev().collect::<Vec<_>>(), kinds).await;
}

/// Compares two passes: one step from zero moments, after which the first moment is proportional to the gradient; then
/// all of `rows`, starting from that step's state.
async fn assert_engines_agree(fixture: &Fixture, rows: &[usize], kinds: &[EngineKind]) {
    let network = fixture.config.network;
    let mut reference = fixture.create_engine(EngineKind::ModulesOnFlex).await;
    let first_pass = fixture.create_pass(
        create_perturbed_state(&network, 3),
        rows.iter().copied().take(fixture.config.batch_size),
        LEARNING_RATE,
    );
    let first_result = run_pass(&mut *reference, first_pass.clone()).await.unwrap();
    let second_pass = fixture.create_pass(first_result.0.clone(), rows.iter().copied(), LEARNING_RATE);
    let second_result = run_pass(&mut *reference, second_pass.clone()).await.unwrap();
    let (trained_weights, trace_subset) =
        (&second_result.0.weights, fixture.traces.select(rows.iter().copied().take(5)));
    let predictions = reference.predict(trained_weights, &trace_subset).await.unwrap();

    for &kind in kinds {
        let mut engine = fixture.create_engine(kind).await;
        for (pass, (expected, expected_loss)) in [(&first_pass, &first_result), (&second_pass, &second_result)] {
            let description = format!("{kind:?}, {network:?}, {} steps:", pass.step_sizes.len());
            let (actual, loss) = run_pass(&mut *engine, pass.clone()).await.unwrap();
            assert_close(&[loss], &[*expected_loss], 1e-4, &format!("{description} loss"));
            assert_states_agree(&network, &pass.state, &actual, expected, &description);
        }
        let actual = engine.predict(trained_weights, &trace_subset).await.unwrap();
        assert_close(&actual, &predictions, 1e-5, &format!("{kind:?}, {network:?}: predictions"));
    }
}

/// Compares each parameter separately, so that a large tensor cannot mask an error in a small one.
fn assert_states_agree(network: &Network, initial_state: &State, actual: &State, expected: &State, description: &str) {
    let extract_quantities = |state: &State| {
        [state.first_moment.clone(), state.second_moment.clone(), subtract(&state.weights, &initial_state.weights)]
    };
    // Every engine sums over the window in `f32`, so the rounding error grows with `sample_count`.
    let moment_tolerance = 2e-3 * (network.sample_count as f32 / 10_000.0).max(1.0);
    let tolerances = [("first moment", moment_tolerance), ("second moment", moment_tolerance), ("change", 2e-2)];
    for ((actual, expected), (quantity, tolerance)) in
        extract_quantities(actual).iter().zip(&extract_quantities(expected)).zip(tolerances)
    {
        for parameter in network.parameters() {
            let (range, description) = (parameter.range, format!("{description} {quantity} of {}", parameter.name));
            assert_close(&actual[range.clone()], &expected[range], tolerance, &description);
        }
    }
}

#[wasm_bindgen_test]
async fn all_engines_agree_on_v1_at_the_published_size() {
    assert_conforms((V1, 700, 256, Adam, I8, 50, 170), &EngineKind::list_supporting(V1)[1..]).await;
}

#[wasm_bindgen_test]
async fn all_engines_agree_on_v2_with_rmsprop_and_an_odd_window() {
    assert_conforms((V2, 51, 9, Rmsprop, I16, 8, 29), &EngineKind::list_supporting(V2)[1..]).await;
}

#[wasm_bindgen_test]
async fn all_engines_agree_on_the_first_gradient_of_an_untrained_model() {
    // With zero biases, each position's minimum sample gives SELU the input 0, where its derivative is discontinuous.
    let fixture = Fixture::from_noise(Network { model: V2, sample_count: 51, class_count: 9 }, Rmsprop, 8, I16, 8);
    let mut gradients = Vec::new();
    for &kind in EngineKind::list_supporting(V2) {
        let pass = fixture.create_pass(fixture.create_initial_state(), 0..8, LEARNING_RATE);
        gradients.push(run_pass(&mut *fixture.create_engine(kind).await, pass).await.unwrap().0.first_moment);
        for parameter in fixture.config.network.parameters() {
            let [actual, expected] = [gradients.len() - 1, 0].map(|engine| &gradients[engine][parameter.range.clone()]);
            assert_close(actual, expected, 2e-3, &format!("{kind:?} {}", parameter.name));
        }
    }
}

#[wasm_bindgen_test]
async fn both_backends_agree_on_the_jitter_model() {
    assert_conforms((Jitter, 471, 256, Rmsprop, F32, 8, 13), &[EngineKind::ModulesOnWebGpu]).await;
}

#[wasm_bindgen_test]
async fn fused_engines_agree_on_every_sample_type() {
    for (sample_type, sample_count, class_count) in
        [(I8, 13, 2), (U8, 22, 9), (I16, 25, 256), (U16, 37, 2), (F32, 12, 9)]
    {
        assert_conforms((V1, sample_count, class_count, Rmsprop, sample_type, 7, 22), FUSED_ENGINES).await;
    }
}

#[wasm_bindgen_test]
async fn fused_engines_agree_on_the_shortest_and_longest_windows() {
    assert_conforms((V2, 2, 2, Adam, U8, 16, 40), FUSED_ENGINES).await;
    assert_conforms((V1, 3, 256, Adam, U8, 16, 40), FUSED_ENGINES).await;
    assert_conforms((V1, 100_000, 9, Adam, I8, 3, 5), FUSED_ENGINES).await;
}

#[wasm_bindgen_test]
async fn fused_engines_agree_on_the_smallest_and_largest_batches() {
    // More steps than fit in one submission.
    assert_conforms((V2, 30, 9, Adam, U16, 1, 150), FUSED_ENGINES).await;
    assert_conforms((V1, 30, 2, Rmsprop, I8, 4_096, 4_200), FUSED_ENGINES).await;
    assert_conforms((V2, 1_601, 256, Adam, I8, 100, 90), FUSED_ENGINES).await;
}

#[wasm_bindgen_test]
async fn traces_exceeding_one_binding_are_read_from_every_shard() {
    const ROW_COUNT: usize = 200_000;
    // A 128 MiB shard holds 95,869 of these rows.
    let used_rows = [0, 1, 95_868, 95_869, 95_870, 123_456, 191_737, 191_738, 199_998, 199_999, 50_000];
    let network = Network { model: V1, sample_count: 1_400, class_count: 256 };
    let (trace_subset, subset_labels) = generate_noise(&network, I8, used_rows.len(), 2);
    let (mut traces, mut labels) = (Traces::zeros(I8, ROW_COUNT, network.sample_count), vec![0; ROW_COUNT]);
    for (index, row) in used_rows.into_iter().enumerate() {
        traces.bytes_mut()[row * network.sample_count..][..network.sample_count]
            .copy_from_slice(trace_subset.row_bytes(index));
        labels[row] = subset_labels[index];
    }
    assert_engines_agree(&Fixture::new(network, Adam, 4, traces, labels), &used_rows, FUSED_ENGINES).await;
}
