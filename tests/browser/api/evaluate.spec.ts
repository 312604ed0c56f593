import { expect, SMALL_SETTINGS, test, stripTimings } from "../support.ts";

test("a run emits its events in order, then the declared report", async ({ api }) => {
  const { types, report, arrays } = await api.evaluate(async (settings) => {
    const run = stillpoint.evaluate(settings);
    const types: string[] = [];
    for await (const { type } of run) if (type !== "progress" && type !== types.at(-1)) types.push(type);
    const report = await run.report;
    const arrays = [report.epochs[0], report.test!].map(({ traces, ge, successRate }) =>
      [traces, ge, successRate].map((array) => array.constructor.name).join(),
    );
    return { types, report, arrays };
  }, SMALL_SETTINGS);
  expect(types).toEqual(["plan", "loading", "started", "epoch", "report"]);
  expect(arrays).toEqual(Array(2).fill("Uint32Array,Float32Array,Float32Array"));
  expect(report).toMatchObject({ verdict: "recovered", engine: "cpu", sameKey: false, warnings: [] });
  expect(report.settings).toMatchObject({ subset: { train: [0, 4500] }, stop: { attackTraces: 500, patience: 3 } });
  expect(report.epochs.slice(-3).map(({ hit }) => hit)).toEqual([true, true, true]);
  expect([report.epochs[0].epoch, report.stopEpoch]).toEqual([1, report.epochs.length]);
  expect(report.decision).toMatch(
    /^Stopped at epoch \d+: GE stayed at 0 from \d+ to 500 traces for 3 epochs\. Network: the key byte is found/,
  );
  expect(report.decision).toContain("simulated");
});

test("the same seed gives the same report, paused and stepped or not", async ({ api }) => {
  const { uninterrupted, stepped, epochCounts } = await api.evaluate(async (baseSettings) => {
    const settings = { ...baseSettings, seed: 7, training: { epochs: 6 }, stop: { halt: false } };
    const uninterrupted = await stillpoint.evaluate(settings).report;
    const run = stillpoint.experiment(settings);
    run.pause();
    const epochCounts = [];
    for await (const { type } of run) {
      if (type === "report") break;
      if (type !== "started" && type !== "epoch") continue;
      await new Promise((resolve) => setTimeout(resolve, 200));
      epochCounts.push(run.current!.epochs.length);
      if (epochCounts.length < 3) run.step();
      else run.resume();
    }
    return { uninterrupted, stepped: await run.report, epochCounts };
  }, SMALL_SETTINGS);
  expect(epochCounts.slice(0, 3)).toEqual([0, 1, 2]);
  expect(stripTimings(stepped)).toEqual(stripTimings(uninterrupted));
});

test("invalid settings are rejected by name, and the next run works", async ({ api }) => {
  const cases: [object, string, RegExp][] = [
    [{ epochs: 3 }, "invalid-settings", /epochs/],
    [{ stop: { w: NaN } }, "invalid-settings", /stop\.w.*NaN/],
    [{ stop: { case: "greedy" } }, "invalid-settings", /needs stop\.v/],
    [{ stop: { case: "greedy", v: 501 } }, "invalid-settings", /stop\.v is 501.* 500 traces/],
    [{ stop: { attackTraces: 501 } }, "invalid-settings", /attackTraces is 501/],
    [{ subset: { test: [5000, 6001] } }, "out-of-range", /subset\.test.*past the end.*6,000/],
    [{ subset: { samples: [0, 113] } }, "out-of-range", /subset\.samples/],
    [{ subset: { train: [0, 100], test: [99, 200] } }, "overlapping-sets", /train set.*test set.*overlap/],
    [{ data: { simulated: {}, url: "x" } }, "invalid-settings", /one of files, url or simulated/],
    [{ data: { files: [] } }, "invalid-settings", /File objects/],
    [{ data: { simulated: { nois: 1 } } }, "invalid-settings", /nois/],
    [{ data: { simulated: { traces: 1e6, samples: 1e5 } } }, "too-large", /limit/],
    [{ data: { url: "/absent.h5" } }, "download-failed", /absent\.h5.*404/],
  ];
  for (const [overrides, code, message] of cases) {
    const error = await api.evaluate(
      (settings) =>
        stillpoint.evaluate(settings).report.catch((error) => [error instanceof Error, error.code, error.message]),
      { ...SMALL_SETTINGS, ...overrides },
    );
    expect(error).toEqual([true, code, expect.stringMatching(message)]);
  }
  expect(
    await api.evaluate(async (settings) => (await stillpoint.evaluate(settings).report).verdict, SMALL_SETTINGS),
  ).toBe("recovered");
});

test("an error includes the path of the invalid setting", async ({ api }) => {
  const cases: [object, string][] = [
    [{ stop: { finalAttacks: 0 } }, "stop.finalAttacks"],
    [{ stop: { w: "high" } }, "stop.w"],
    [{ seeds: { weights: -1 } }, "seeds.weights"],
    [{ subset: { test: [5000, 6001] } }, "subset.test"],
    [{ data: { simulated: { noise: -1 } } }, "simulated.noise"],
  ];
  for (const [overrides, path] of cases) {
    const setting = await api.evaluate(
      (settings) => stillpoint.evaluate(settings).report.catch((error) => error.setting),
      { ...SMALL_SETTINGS, ...overrides },
    );
    expect(setting).toBe(path);
  }
});

test("a diverging run has the verdict diverged, unless the baseline recovers the byte", async ({ api }) => {
  const runDiverging = (leak: "key" | "none") => {
    const settings = {
      ...SMALL_SETTINGS,
      data: { simulated: { ...SMALL_SETTINGS.data.simulated, leak } },
      training: { learningRate: 1e30 },
    };
    return api.evaluate((settings) => stillpoint.evaluate(settings).report, settings);
  };
  const untrained = { divergedEpoch: 1, stopEpoch: null, test: null, epochs: [] };
  expect(await runDiverging("none")).toMatchObject({ ...untrained, verdict: "diverged", method: null });
  expect(await runDiverging("key")).toMatchObject({ ...untrained, verdict: "recovered", method: "template" });
});

test("WebGPU trains to the CPU's numbers, and the jitter model runs on both", async ({ api }) => {
  for (const [model, samples] of [
    ["v1", 28],
    ["jitter", 200],
  ] as const) {
    const [gpuReport, cpuReport] = await api.evaluate(
      ([model, samples]) => {
        const settings = {
          data: { simulated: { traces: 120, samples } },
          training: { model, epochs: 2, batchSize: 32 },
        };
        return Promise.all(
          (["webgpu", "cpu"] as const).map((engine) => stillpoint.evaluate({ ...settings, engine }).report),
        );
      },
      [model, samples] as const,
    );
    expect([gpuReport.engine, cpuReport.engine, gpuReport.epochs.length]).toEqual(["webgpu", "cpu", 2]);
    for (const loss of ["loss", "validationLoss"] as const)
      expect(gpuReport.epochs[1][loss]).toBeCloseTo(cpuReport.epochs[1][loss], 2);
  }
});

test("auto does not use a software adapter, and webgpu never falls back", async ({ api }) => {
  const requestedUrls: string[] = [];
  api.on("request", (request) => requestedUrls.push(request.url()));
  const reasons = await api.evaluate(async () => {
    const getEngineReason = async (settings: Parameters<typeof stillpoint.evaluate>[0]) => {
      const run = stillpoint.experiment(settings);
      for await (const { type } of run) {
        const reason = run.current?.engineReason;
        if (type === "epoch" && !reason!.includes("has not finished")) return (run.close(), reason);
      }
    };
    const largeSettings = { data: { simulated: {} }, stop: { halt: false } };
    const reasons = [await getEngineReason({ data: { simulated: { traces: 600 } } })];
    navigator.gpu.requestAdapter = async () => ({ info: { isFallbackAdapter: true } }) as GPUAdapter;
    reasons.push(await getEngineReason(largeSettings));
    navigator.gpu.requestAdapter = async () => null;
    return [
      ...reasons,
      await getEngineReason(largeSettings),
      await getEngineReason({ ...largeSettings, engine: "webgpu" }).catch((error) => error.code),
    ];
  });
  expect(reasons).toEqual(
    [/job is small/, /software/, /no WebGPU adapter/, /^no-webgpu$/].map((reason) => expect.stringMatching(reason)),
  );
  expect(requestedUrls.filter((url) => url.includes("burn"))).toEqual([]);
});
