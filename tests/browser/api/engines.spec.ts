// Complete runs on each engine. The sample windows are small, since WebGPU may use a software adapter.
import { injectIntoBurnWorkers } from "../adapter.ts";
import { expect, test } from "../support.ts";

const createSettings = (samples: number) =>
  ({
    data: { simulated: { traces: 1_200, samples, noise: 0.3 } },
    target: { leakage: "hamming-weight" },
    training: { epochs: 12, learningRate: 0.01, schedule: "constant" },
    stop: { patience: 1 },
  }) as const;

for (const [engine, kernels] of [
  ["webgpu", "fused"],
  ["webgpu", "burn"],
  ["cpu", "burn"],
] as const) {
  test(`Model_v1 recovers a key byte on ${engine} with ${kernels} kernels`, async ({ api, context }) => {
    const shaders: string[] = [];
    api.on("console", (message) => shaders.push(message.text()));
    await injectIntoBurnWorkers(
      context,
      `const create = GPUDevice.prototype.createShaderModule;
      GPUDevice.prototype.createShaderModule = function (descriptor) { console.log(descriptor.code); return create.call(this, descriptor); };`,
    );
    const report = await api.evaluate((settings) => stillpoint.evaluate(settings).report, {
      ...createSettings(28),
      engine,
      kernels,
    });
    expect(report).toMatchObject({ verdict: "recovered", engine, settings: { kernels } });
    expect(report.test!.tracesToKey).toBeLessThan(100);
    expect({
      burn: api.workers().some((worker) => worker.url().includes("burn")),
      shaders: shaders.length > 0,
      fused: shaders.some((code) => code.includes("update_and_stem")),
    }).toEqual({ burn: true, shaders: engine === "webgpu", fused: kernels === "fused" });
  });
}

test("the jitter model recovers a key byte", async ({ api }) => {
  const { training, ...rest } = createSettings(200);
  const settings = { ...rest, engine: "cpu", training: { ...training, model: "jitter", learningRate: 0.003 } } as const;
  const report = await api.evaluate((settings) => stillpoint.evaluate(settings).report, settings);
  expect(report.verdict).toBe("recovered");
  expect(report.test!.tracesToKey).toBeLessThan(200);
});

test("an engine's error code reaches the caller, with the path of the invalid setting", async ({ api }) => {
  for (const [engine, model] of [
    ["webgpu", "v1"],
    ["cpu", "jitter"],
  ] as const) {
    const settings = {
      data: { simulated: { traces: 60, samples: 5_000 } },
      engine,
      training: { model, batchSize: 4_096 },
    };
    const error = await api.evaluate(
      (settings) => stillpoint.evaluate(settings).report.catch(({ code, setting }) => [code, setting]),
      settings,
    );
    expect(error).toEqual(["batch-too-large", "training.batchSize"]);
  }
});
