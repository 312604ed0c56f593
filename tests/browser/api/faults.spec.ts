import type { Page, Worker } from "@playwright/test";
import { MOCK_SLOW_CPU_SCRIPT, injectIntoBurnWorkers, mockHardwareAdapter } from "../adapter.ts";
import { expect, SMALL_SETTINGS, test, stripTimings } from "../support.ts";

type Settings = Parameters<typeof stillpoint.experiment>[0];

/** Trains two epochs and pauses. */
function startPausedRun(api: Page, settings: Settings) {
  return api.evaluateHandle(async (settings) => {
    const run = stillpoint.experiment(settings);
    run.step();
    for await (const event of run) {
      if (event.type === "epoch" && event.epoch === 2) break;
      if (event.type === "epoch") run.step();
    }
    return run;
  }, settings);
}

const findWorker = (api: Page, name: string): Worker =>
  api.workers().findLast((worker) => worker.url().includes(name))!;

const crashes = {
  throws: () => void setTimeout(() => JSON.parse("{")),
  "closes silently": () => void setTimeout(() => self.close()),
};
for (const [crashMode, crash] of Object.entries(crashes)) {
  test(`a run whose worker ${crashMode} resumes to the same result, with a warning`, async ({ api }) => {
    const settings = { ...SMALL_SETTINGS, training: { epochs: 6 }, stop: { case: "best" as const } };
    const run = await startPausedRun(api, settings);
    const worker = findWorker(api, "run-worker");
    await Promise.all([worker.waitForEvent("close"), worker.evaluate(crash)]);
    const resumed = await run.evaluate((run) => (run.resume(), run.report));
    const expected = await api.evaluate((settings) => stillpoint.evaluate(settings).report, settings);
    expect(resumed.warnings).toEqual([{ code: "resumed", message: expect.stringContaining("crashed") }]);
    expect(stripTimings({ ...resumed, warnings: [] })).toEqual(stripTimings(expected));
  });
}

for (const [engine, fallbackEngine] of [
  ["auto", "cpu"],
  ["webgpu", "webgpu"],
] as const) {
  test(`with engine ${engine}, a lost GPU resumes on ${fallbackEngine} from the last finished epoch`, async ({
    api,
    context,
  }) => {
    // Mock the software adapter as fast hardware, and expose its device as `self.device`.
    await mockHardwareAdapter(api);
    await injectIntoBurnWorkers(
      context,
      `${MOCK_SLOW_CPU_SCRIPT}
      const request = GPUAdapter.prototype.requestDevice;
      GPUAdapter.prototype.requestDevice = async function (...args) { return (self.device = await request.apply(this, args)); };`,
    );
    // With this many epochs, the estimated CPU time is long enough for "auto" to probe the GPU.
    const data = { simulated: { traces: 300, samples: 28 } };
    const run = await startPausedRun(api, { data, engine, training: { epochs: 10_000 }, stop: { halt: false } });
    const before = await run.evaluate(async (run) => {
      while (run.current!.stints.at(-1)!.engine !== "webgpu") {
        // Training must not finish before the GPU check does.
        await new Promise((resolve) => setTimeout(resolve, 100));
        run.step();
        for await (const event of run) if (event.type === "epoch") break;
      }
      return run.current!;
    });
    await findWorker(api, "burn-worker").evaluate("self.device.destroy()");
    const resumed = await run.evaluate(async (run, finishedEpochCount) => {
      run.resume();
      for await (const event of run) if (event.type === "epoch" && event.epoch >= finishedEpochCount + 3) break;
      run.pause();
      return run.current!;
    }, before.epochs.length);
    expect([before.engine, resumed.engine, resumed.stints.at(-1)!.engine]).toEqual([
      "webgpu",
      fallbackEngine,
      fallbackEngine,
    ]);
    expect(resumed.epochs.slice(0, before.epochs.length)).toEqual(before.epochs);
    expect(resumed.warnings).toEqual([{ code: "resumed", message: expect.stringContaining("GPU failed") }]);
  });
}

test("cancelling at any stage rejects the report and ends the worker", async ({ api }) => {
  for (const stage of ["at once", "plan", "loading", "started", "epoch"]) {
    const code = await api.evaluate(async (stage) => {
      const run = stillpoint.evaluate({ data: { simulated: {} }, engine: "cpu" });
      if (stage === "at once") run.cancel();
      for await (const { type } of run) if (type === stage) run.cancel();
      return run.report.catch((error) => error.code);
    }, stage);
    expect(code).toBe("cancelled");
    await expect.poll(() => api.workers().length).toBe(0);
  }
});

test("a finished run frees its worker", async ({ api }) => {
  await api.evaluate((settings) => stillpoint.evaluate(settings).report, SMALL_SETTINGS);
  await expect.poll(() => api.workers().length).toBe(0);
});

test("a terminated worker is garbage collected", async ({ api }) => {
  const workers = await api.evaluateHandle(async (settings) => {
    const workers: WeakRef<object>[] = [];
    globalThis.Worker = new Proxy(Worker, {
      construct: (OriginalWorker, [url, options]) =>
        workers[workers.push(new WeakRef(new OriginalWorker(url, options))) - 1].deref()!,
    });
    const cancelled = stillpoint.evaluate(settings);
    for await (const { type } of cancelled) if (type === "started") cancelled.cancel();
    await stillpoint.evaluate(settings).report;
    return workers;
  }, SMALL_SETTINGS);
  const getLiveness = () =>
    api.requestGC().then(() => workers.evaluate((references) => references.map((worker) => !!worker.deref())));
  await expect.poll(getLiveness, { timeout: 10_000 }).toEqual([false, false]);
});

test("training needs no timer or frame, which a background tab would slow", async ({ api, context }) => {
  const disableTimersScript = "self.setTimeout = self.setInterval = self.requestAnimationFrame = () => 0;";
  await api.evaluate(disableTimersScript);
  await context.route("**/run-worker.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: disableTimersScript + (await response.text()) });
  });
  expect(
    await api.evaluate(async (settings) => (await stillpoint.evaluate(settings).report).verdict, SMALL_SETTINGS),
  ).toBe("recovered");
});

for (const file of ["page.wasm", "run-worker.js"]) {
  test(`a failed download of ${file} is reported, and can be retried`, async ({ api, context }) => {
    const tryEvaluate = () =>
      api.evaluate(
        (settings) =>
          stillpoint.evaluate(settings).report.then(
            ({ verdict }) => verdict,
            (error) => `${error.code}: ${error.message}`,
          ),
        SMALL_SETTINGS,
      );
    await context.route(`**/${file}`, (route) => route.abort(), { times: 1 });
    expect(await tryEvaluate()).toMatch(new RegExp(`^download-failed: .*${file}`));
    expect(await tryEvaluate()).toBe("recovered");
  });
}
