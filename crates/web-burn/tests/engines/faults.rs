//! Fault injection: every GPU failure must produce an error, never a result.

use crate::spy::Spy;
use crate::support::{EngineKind, Fixture, get_shared_webgpu};
use sca::Code;
use sca::SampleType::{self, I8};
use train::Kernels::Fused;
use train::Optimizer::Adam;
use train::engine::run_pass;
use train::{Model, Network};
use train_burn::Backend;
use wasm_bindgen_test::wasm_bindgen_test;

const TINY_NETWORK: Network = Network { model: Model::V1, sample_count: 4, class_count: 2 };
const WEBGPU_ENGINES: [EngineKind; 2] = [EngineKind::FusedGpu, EngineKind::ModulesOnWebGpu];

async fn open_new_backend() -> Backend {
    stillpoint_web_burn::start();
    Backend::webgpu().await.unwrap()
}

/// Runs a pass on a new backend with a WebGPU method replaced by `fault`, and returns the error code.
async fn run_with_fault(kind: EngineKind, class_name: &str, method_name: &str, fault: &str) -> Code {
    let (backend, fixture) = (open_new_backend().await, Fixture::from_noise(TINY_NETWORK, Adam, 4, I8, 4));
    let spy = Spy::replace(class_name, method_name, fault);
    let mut engine = fixture.create_engine_on(&backend, kind);
    let error =
        run_pass(&mut *engine, fixture.create_pass(fixture.create_initial_state(), 0..4, 1e-3)).await.unwrap_err();
    drop(spy);
    let retry_result = run_pass(&mut *engine, fixture.create_pass(fixture.create_initial_state(), 0..4, 1e-3)).await;
    assert!(retry_result.is_err(), "{kind:?} returned a result after: {error}");
    error.code
}

#[wasm_bindgen_test]
async fn a_lost_device_is_an_error() {
    for kind in WEBGPU_ENGINES {
        let fault = "this.destroy(); return original.apply(this, args)";
        assert_eq!(run_with_fault(kind, "GPUDevice", "createCommandEncoder", fault).await, Code::GpuLost, "{kind:?}");
    }
}

#[wasm_bindgen_test]
async fn a_rejected_shader_is_an_error() {
    for kind in WEBGPU_ENGINES {
        let fault = "return original.call(this, { code: 'not a shader' })";
        assert_eq!(run_with_fault(kind, "GPUDevice", "createShaderModule", fault).await, Code::GpuFailed, "{kind:?}");
    }
}

#[wasm_bindgen_test]
async fn a_failed_allocation_is_an_error() {
    for kind in WEBGPU_ENGINES {
        let fault = "return original.call(this, { size: 2 ** 50, usage: args[0].usage })";
        assert_eq!(run_with_fault(kind, "GPUDevice", "createBuffer", fault).await, Code::GpuFailed, "{kind:?}");
    }
}

#[wasm_bindgen_test]
async fn a_failed_trace_upload_is_an_error() {
    // The fixture uploads one 4-byte trace at a time, and no other write has that size.
    let fault = "if (args[4] === 4) args[1] = 2 ** 40; return original.apply(this, args)";
    assert_eq!(run_with_fault(EngineKind::FusedGpu, "GPUQueue", "writeBuffer", fault).await, Code::GpuFailed);
}

#[wasm_bindgen_test]
async fn no_adapter_is_an_error() {
    let _spy = Spy::replace("GPU", "requestAdapter", "return Promise.resolve(null)");
    assert_eq!(Backend::webgpu().await.err().unwrap().code, Code::NoWebgpu);
}

#[wasm_bindgen_test]
async fn without_timestamp_queries_only_the_fused_models_run() {
    let _spy = Spy::replace(
        "GPUSupportedFeatures",
        "has",
        "return args[0] !== 'timestamp-query' && original.apply(this, args)",
    );
    let backend = open_new_backend().await;
    backend.verify(TINY_NETWORK, Adam, 4, Fused, I8).await.unwrap();
    let jitter = Network { model: Model::Jitter, sample_count: 200, class_count: 2 };
    assert_eq!(backend.verify(jitter, Adam, 4, Fused, I8).await.err().unwrap().code, Code::NoWebgpu);
}

#[wasm_bindgen_test]
async fn the_start_up_check_detects_incorrect_gpu_results() {
    let fault = "return original.call(this, { code: args[0].code.replaceAll('exp(', 'exp2(') })";
    let _spy = Spy::replace("GPUDevice", "createShaderModule", fault);
    let network = Network { sample_count: 20, class_count: 9, ..TINY_NETWORK };
    assert_eq!(
        open_new_backend().await.verify(network, Adam, 4, Fused, I8).await.err().unwrap().code,
        Code::GpuCheckFailed
    );
}

#[wasm_bindgen_test]
async fn the_start_up_check_accepts_a_correct_gpu_and_caches_the_shaders() {
    use SampleType::{F32, U16};
    let backend = get_shared_webgpu().await;
    for (sample_count, batch_size, sample_type) in [(700, 50, I8), (2, 1, F32), (3, 1, U16), (3_000, 100, I8)] {
        let network = Network { model: Model::V1, sample_count, class_count: 256 };
        let verified = backend.verify(network, Adam, batch_size, Fused, sample_type).await.unwrap();
        let timings = verified.measure_timings().await.unwrap();
        assert!(timings.iter().all(|timing| timing.step_ms > 0.0), "{timings:?}");

        let compile_spy = Spy::observe("GPUDevice", "createShaderModule");
        Fixture::from_noise(network, Adam, batch_size, sample_type, 333)
            .create_engine_on(&backend, EngineKind::FusedGpu);
        assert_eq!(compile_spy.call_count(), 0);
    }
}

#[wasm_bindgen_test]
async fn an_oversized_batch_is_rejected() {
    for (model, backend) in [(Model::V1, get_shared_webgpu().await), (Model::Jitter, Backend::flex())] {
        let error = backend
            .verify(Network { model, sample_count: 100_000, class_count: 256 }, Adam, 4_096, Fused, I8)
            .await
            .err()
            .unwrap();
        assert_eq!(error.code, Code::BatchTooLarge);
        assert!(error.message.contains("100,000 samples in a batch, not 4,096"), "{error}");
    }
}
