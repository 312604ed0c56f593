// Engine "auto" starts training on the CPU and probes the GPU concurrently.
import { MOCK_SLOW_CPU_SCRIPT, injectIntoBurnWorkers, mockHardwareAdapter } from "../adapter.ts";
import { expect, test } from "../support.ts";

/** The estimated run time of these settings is long enough to trigger the GPU probe. */
const LONG_RUN_SETTINGS = {
  data: { simulated: { traces: 600, samples: 28 } },
  training: { epochs: 10_000, schedule: "constant" },
  stop: { halt: false },
} as const;

for (const kernels of ["fused", "burn"] as const) {
  test(`with ${kernels} kernels the CPU trains until the GPU has passed its check`, async ({ api, context }) => {
    await mockHardwareAdapter(api);
    // `requestDevice` blocks until a message arrives on the "gpu" channel.
    await injectIntoBurnWorkers(
      context,
      `${MOCK_SLOW_CPU_SCRIPT}
      const unblocked = new Promise((resolve) => (new BroadcastChannel("gpu").onmessage = resolve));
      const request = GPUAdapter.prototype.requestDevice;
      GPUAdapter.prototype.requestDevice = function (descriptor) { return unblocked.then(() => request.call(this, descriptor)); };`,
    );
    const { before, after } = await api.evaluate(
      async (settings) => {
        const run = stillpoint.experiment(settings);
        for await (const event of run) if (event.type === "epoch" && event.epoch >= 3) break;
        const before = run.current!;
        const channel = new BroadcastChannel("gpu");
        // Step one epoch at a time, or training could finish before the GPU check does.
        run.pause();
        const stepTimer = setInterval(() => (channel.postMessage(null), run.step()), 100);
        for await (const event of run) if (event.type === "epoch" && run.current!.stints.length > 1) break;
        clearInterval(stepTimer);
        const after = await stillpoint.openRun(stillpoint.saveRun(run.current!)).report;
        run.close();
        return { before, after };
      },
      { ...LONG_RUN_SETTINGS, kernels },
    );
    expect(before).toMatchObject({ engine: "cpu", engineReason: expect.stringContaining("has not finished") });
    const { last } = after.stints[0];
    expect(after.stints).toEqual([
      { engine: "cpu", first: 1, last },
      { engine: "webgpu", first: last + 1, last: after.epochs.length },
    ]);
    expect(after).toMatchObject({ engine: "webgpu", warnings: [] });
    // The GPU continues from the weights trained on the CPU.
    expect(after.epochs[last].loss).toBeLessThan(after.epochs[0].loss);
  });
}

for (const [failureMode, reason] of [
  ["hangs", "has not finished"],
  ["fails", "burn.wasm could not be loaded"],
] as const) {
  test(`if the download of the burn module ${failureMode}, the run stays on the CPU`, async ({ api, context }) => {
    await mockHardwareAdapter(api);
    await context.route("**/burn.wasm", (route) => (failureMode === "fails" ? route.abort() : undefined));
    const [report] = await Promise.all([
      api.evaluate(
        async ({ settings, reason }) => {
          const run = stillpoint.experiment(settings);
          for await (const event of run)
            if (event.type === "epoch" && event.epoch >= 5 && run.current!.engineReason.includes(reason)) break;
          run.pause();
          return run.current!;
        },
        { settings: LONG_RUN_SETTINGS, reason },
      ),
      api.waitForRequest("**/burn.wasm"),
    ]);
    expect(report).toMatchObject({ engineReason: expect.stringContaining(reason), warnings: [] });
    expect(report.stints).toEqual([{ engine: "cpu", first: 1, last: report.epochs.length }]);
  });
}

test("an audit's workers share one probe, and do not wait for it", async ({ api }) => {
  const { adapterRequestCount, audit } = await api.evaluate(async () => {
    let adapterRequestCount = 0;
    navigator.gpu.requestAdapter = () => (adapterRequestCount++, new Promise(() => undefined));
    const { report } = stillpoint.audit({
      data: { simulated: { traces: 3_600, noise: 2, wholeKey: true } },
      training: { epochs: 1_000, schedule: "constant" },
      stop: { halt: false, patience: 2 },
      workers: 2,
    });
    return { audit: await report, adapterRequestCount };
  });
  expect([adapterRequestCount, audit.verdict]).toEqual([1, "recovered"]);
});

test("testComputer times each engine, and reports one that is incorrect or fails", async ({ api, context }) => {
  // Make the fused shaders compute wrong results, and make burn's kernels fail on a missing feature.
  await injectIntoBurnWorkers(
    context,
    `const create = GPUDevice.prototype.createShaderModule;
    GPUDevice.prototype.createShaderModule = function ({ code }) { return create.call(this, { code: code.replaceAll("exp(", "exp2(") }); };
    const has = GPUSupportedFeatures.prototype.has;
    GPUSupportedFeatures.prototype.has = function (name) { return name !== "timestamp-query" && has.call(this, name); };`,
  );
  const { engines, text } = await api.evaluate(() => stillpoint.testComputer().report);
  expect(engines.map(({ test, error }) => error ?? [test!.agrees, test!.stepMs > 0])).toEqual([
    [true, true],
    [true, true],
    [false, true],
    expect.stringContaining("timestamp-query"),
  ]);
  expect(text).toMatch(/WebGPU, fused: .* DISAGREES .*\nWebGPU, burn: failed\./);
  await expect.poll(() => api.workers().length).toBe(0);
});
