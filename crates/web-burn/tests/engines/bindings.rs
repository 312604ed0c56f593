//! Tests of the JavaScript interface, called from JavaScript.

use crate::spy::get_property;
use crate::support::{EngineKind, Fixture, assert_close};
use js_sys::{Array, Float32Array, Function, Promise, Uint8Array, Uint32Array};
use sca::SampleType;
use serde_wasm_bindgen::to_value;
use stillpoint_web_burn::open_backend;
use train::check::create_perturbed_state;
use train::engine::run_pass;
use train::{Model, Network, Optimizer};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use wasm_bindgen_test::wasm_bindgen_test;

fn create_fixture() -> Fixture {
    Fixture::from_noise(
        Network { model: Model::V2, sample_count: 51, class_count: 9 },
        Optimizer::Rmsprop,
        8,
        SampleType::I16,
        20,
    )
}

/// Runs `script` as the body of an async function whose arguments are a backend and the fixture's data.
async fn run_script(kind: &str, script: &str) -> JsValue {
    stillpoint_web_burn::start();
    let fixture = create_fixture();
    let pass = fixture.create_pass(create_perturbed_state(&fixture.config.network, 3), 0..20, 1e-3);
    let arguments = Array::from_iter([
        JsFuture::from(open_backend(kind.into())).await.unwrap(),
        to_value(&fixture.config).unwrap(),
        Uint8Array::from(&fixture.labels[..]).into(),
        Uint8Array::from(fixture.traces.bytes()).into(),
        Float32Array::from(&pass.state.to_flat()[..]).into(),
        Uint32Array::from(&pass.rows[..]).into(),
        Float32Array::from(&pass.step_sizes[..]).into(),
    ]);
    let function = Function::new_with_args(
        "device, job, labels, bytes, state, rows, stepSizes",
        &format!("return (async () => {{ {script} }})()"),
    );
    JsFuture::from(Promise::from(function.apply(&JsValue::NULL, &arguments).unwrap())).await.unwrap()
}

#[wasm_bindgen_test]
async fn javascript_checks_trains_and_predicts() {
    let fixture = create_fixture();
    let mut simd_engine = fixture.create_engine(EngineKind::FusedSimd).await;
    let (state, loss) = run_pass(
        &mut *simd_engine,
        fixture.create_pass(create_perturbed_state(&fixture.config.network, 3), 0..20, 1e-3),
    )
    .await
    .unwrap();
    let predictions = simd_engine.predict(&state.weights, &fixture.traces).await.unwrap();
    let script = "
        const timings = await device.check(job.network, 'rmsprop', 8, 'fused', 'i16', true);
        if (!(timings.deviceStepMs > 0 && timings.cpuStepMs > 0)) throw new Error(JSON.stringify(timings));
        const engine = device.engine(job, 'i16', labels);
        engine.append(bytes.subarray(0, 3 * 102));
        engine.append(bytes.subarray(3 * 102));
        engine.begin(state, rows, stepSizes);
        let progress = await engine.advance();
        while ('steps' in progress) progress = await engine.advance();
        const predictions = await engine.predict(progress.state.subarray(0, state.length / 3), bytes);
        engine.free();
        return Float32Array.of(progress.loss, ...predictions);";
    for kind in ["webgpu", "flex"] {
        let actual = Float32Array::from(run_script(kind, script).await).to_vec();
        assert_close(&actual[..1], &[loss], 1e-4, kind);
        assert_close(&actual[1..], &predictions, 1e-4, kind);
    }
}

#[wasm_bindgen_test]
async fn invalid_calls_return_an_error_code_and_leave_the_engine_usable() {
    let script = "
        const codes = [];
        const recordResult = async (call) =>
            codes.push(await (async () => call())().then(() => 'ok', (error) => error.code));
        const engine = device.engine(job, 'i16', labels);
        const runSlice = (...args) => () => (engine.begin(...args), engine.advance());
        await recordResult(() => device.engine({}, 'i16', labels));
        await recordResult(() => device.engine(job, 'f64', labels));
        await recordResult(() => device.engine(job, 'i16', Uint8Array.of(9)));
        await recordResult(() => engine.append(bytes.subarray(1)));
        await recordResult(runSlice(state, rows, stepSizes));
        engine.append(bytes);
        await recordResult(() => engine.append(bytes));
        await recordResult(runSlice(state.subarray(3), rows, stepSizes));
        await recordResult(runSlice(state, Uint32Array.of(20), stepSizes.subarray(2)));
        await recordResult(runSlice(state, rows, stepSizes.subarray(1)));
        await recordResult(() => engine.predict(state, bytes));
        engine.begin(state, rows, stepSizes);
        const first = engine.advance();
        await recordResult(() => engine.advance());
        await recordResult(() => first);
        return codes.join(' ');";
    assert_eq!(run_script("webgpu", script).await.as_string().unwrap(), "invalid-call ".repeat(11) + "ok");
}

#[wasm_bindgen_test]
async fn unknown_backend_error_contains_its_name() {
    let error = JsFuture::from(open_backend("cuda".into())).await.unwrap_err();
    assert_eq!(get_property(&error, "code"), "invalid-call");
    assert!(get_property(&error, "message").as_string().unwrap().contains("cuda"));
}
