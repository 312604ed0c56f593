//! End-to-end training tests: convergence, NaN propagation and WebGPU call counts.

use crate::spy::Spy;
use crate::support::{EngineKind, Fixture};
use sca::{SampleType, Samples};
use train::check::generate_noise;
use train::engine::run_pass;
use train::{Model, Network, Optimizer, Progress, Training};
use train_burn::Backend;
use wasm_bindgen_test::wasm_bindgen_test;

const SMALL_NETWORK: Network = Network { model: Model::V2, sample_count: 51, class_count: 9 };

/// Creates noise traces with a pulse whose position encodes the label.
fn create_leaky_fixture(network: Network, row_count: usize) -> Fixture {
    let (mut traces, labels) = generate_noise(&network, SampleType::F32, row_count, 4);
    let Samples::F32(samples) = &mut traces.samples else { unreachable!() };
    let leak_width = network.sample_count / network.class_count;
    for (trace, &label) in samples.chunks_exact_mut(network.sample_count).zip(&labels) {
        trace[usize::from(label) * leak_width..][..leak_width].iter_mut().for_each(|sample| *sample += 2.0);
    }
    Fixture::new(network, Optimizer::Adam, 8, traces, labels)
}

async fn assert_learns(network: Network, kind: EngineKind, row_count: usize, epochs: usize) {
    let fixture = create_leaky_fixture(network, row_count);
    let training = Training { epochs, batch_size: 8, learning_rate: 1e-2, ..Training::default() };
    let mut engine = fixture.create_engine(kind).await;
    let (mut state, mut losses) = (fixture.create_initial_state(), Vec::new());
    for epoch in 0..epochs {
        let (trained_state, loss) =
            run_pass(&mut *engine, training.create_pass(state, row_count, epoch, 0)).await.unwrap();
        state = trained_state;
        losses.push(loss);
    }
    let chance_loss = (network.class_count as f32).ln();
    assert!(losses[0] > chance_loss / 2.0 && losses[epochs - 1] < chance_loss / 4.0, "{kind:?}: {losses:?}");
}

#[wasm_bindgen_test]
async fn loss_decreases_on_webgpu() {
    assert_learns(SMALL_NETWORK, EngineKind::FusedGpu, 64, 12).await;
}

#[wasm_bindgen_test]
async fn loss_decreases_on_the_cpu() {
    assert_learns(SMALL_NETWORK, EngineKind::FusedSimd, 64, 12).await;
    assert_learns(SMALL_NETWORK, EngineKind::ModulesOnFlex, 64, 12).await;
    assert_learns(
        Network { model: Model::Jitter, sample_count: 400, class_count: 2 },
        EngineKind::ModulesOnFlex,
        8,
        12,
    )
    .await;
}

#[wasm_bindgen_test]
async fn nan_weight_gives_nan_loss_and_does_not_affect_later_passes() {
    let fixture = Fixture::from_noise(SMALL_NETWORK, Optimizer::Rmsprop, 8, SampleType::I16, 13);
    let kernels = SMALL_NETWORK.parameters().into_iter().filter(|parameter| parameter.name.ends_with("kernel"));
    let nan_indices: Vec<usize> = kernels.map(|parameter| parameter.range.start).collect();
    for &kind in EngineKind::list_supporting(SMALL_NETWORK.model) {
        let mut engine = fixture.create_engine(kind).await;
        let valid_pass = fixture.create_pass(fixture.create_initial_state(), 0..5, 1e-3);
        let baseline = run_pass(&mut *engine, valid_pass.clone()).await.unwrap();
        for &index in &nan_indices {
            let mut state = fixture.create_initial_state();
            state.weights[index] = f32::NAN;
            let (_, loss) = run_pass(&mut *engine, fixture.create_pass(state, 0..8, 1e-3)).await.unwrap();
            assert!(loss.is_nan(), "{kind:?}, weight {index}: {loss}");
        }
        assert!(run_pass(&mut *engine, valid_pass).await.unwrap() == baseline, "{kind:?}");
    }
}

#[wasm_bindgen_test]
async fn large_activations_stay_finite() {
    let fixture = Fixture::from_noise(SMALL_NETWORK, Optimizer::Rmsprop, 8, SampleType::I16, 8);
    let mut state = fixture.create_initial_state();
    for parameter in SMALL_NETWORK.parameters().into_iter().filter(|parameter| parameter.name.ends_with("1.bias")) {
        state.weights[parameter.range.start] = 200.0;
    }
    for &kind in EngineKind::list_supporting(SMALL_NETWORK.model) {
        let pass = fixture.create_pass(state.clone(), 0..8, 1e-3);
        let (trained_state, loss) = run_pass(&mut *fixture.create_engine(kind).await, pass).await.unwrap();
        assert!(loss.is_finite() && trained_state.to_flat().iter().all(|value| value.is_finite()), "{kind:?}");
    }
}

#[wasm_bindgen_test]
async fn a_new_pass_replaces_an_unfinished_one() {
    let fixture = Fixture::from_noise(SMALL_NETWORK, Optimizer::Rmsprop, 8, SampleType::I16, 16);
    for kind in [EngineKind::ModulesOnFlex, EngineKind::FusedGpu] {
        let pass = fixture.create_pass(fixture.create_initial_state(), 0..16, 1e-3);
        let mut interrupted_engine = fixture.create_engine(kind).await;
        interrupted_engine.begin(fixture.create_pass(fixture.create_initial_state(), (0..16).rev(), 1.0));
        assert_eq!(interrupted_engine.advance().await.unwrap(), Progress::Working { step_count: 1 });
        let expected = run_pass(&mut *fixture.create_engine(kind).await, pass.clone()).await.unwrap();
        assert!(run_pass(&mut *interrupted_engine, pass).await.unwrap() == expected, "{kind:?}");
    }
}

#[wasm_bindgen_test]
async fn fused_epoch_uses_two_dispatches_per_step_and_one_readback_within_default_limits() {
    const STEP_COUNT: usize = 200;
    stillpoint_web_burn::start();
    let request_device_spy = Spy::replace("GPUAdapter", "requestDevice", "return original.call(this)");
    let backend = Backend::webgpu().await.unwrap();
    assert_eq!(request_device_spy.call_count(), 1);
    let fixture = Fixture::from_noise(SMALL_NETWORK, Optimizer::Adam, 2, SampleType::I8, 2 * STEP_COUNT);
    let mut engine = fixture.create_engine_on(&backend, EngineKind::FusedGpu);

    let spies = [
        ("GPUComputePassEncoder", "dispatchWorkgroups"),
        ("GPUQueue", "submit"),
        ("GPUBuffer", "mapAsync"),
        ("GPUQueue", "writeBuffer"),
        ("GPUDevice", "createBindGroup"),
        ("GPUDevice", "createBuffer"),
    ]
    .map(|(class_name, method_name)| Spy::observe(class_name, method_name));
    engine.begin(fixture.create_pass(fixture.create_initial_state(), 0..2 * STEP_COUNT, 1e-3));
    let mut slice_count = 1;
    while let Progress::Working { .. } = engine.advance().await.unwrap() {
        slice_count += 1;
    }
    let [dispatch_count, submit_count, readback_count, upload_count, bind_group_count, buffer_count] =
        spies.map(|spy| spy.call_count());
    assert!(
        (slice_count..=slice_count + STEP_COUNT / 64).contains(&submit_count),
        "{submit_count} submits in {slice_count} slices"
    );
    // Each submission adds one `gather` dispatch, and the last weight update adds one more.
    assert_eq!(dispatch_count, 2 * STEP_COUNT + submit_count + 1);
    assert_eq!([readback_count, upload_count, bind_group_count, buffer_count], [1, 3, 0, 0]);
}
