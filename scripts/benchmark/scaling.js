// Times input sizes and settings other than those that the code was optimised for.
/* global getEpochIntervalMs, measureMs, replaceElement, trainOnPage */
import { formatMb, formatMs, formatRatio, getInputFiles, measurePeakGrowthMb, withPage } from "./harness.js";

const CASES = {
  Headline: {},
  Model_v2: { training: { model: "v2" } },
  RMSprop: { training: { optimizer: "rmsprop" } },
  "Batch 256": { training: { batchSize: 256 } },
  "51 samples": { device: { samples: 51 } },
  "7,000 samples": { device: { samples: 7_000, traces: 12_000 } },
  "1,000 traces": { subset: { train: [0, 1_000] } },
  "200,000 traces": { device: { traces: 266_666 }, subset: { train: [0, 200_000] } },
  "9 classes": { target: { leakage: "hamming-weight" } },
  "Step 1": { stop: { step: 1 } },
};

export async function benchmarkWide(siteUrl) {
  const engine = (await withPage(siteUrl, [], (page) => page.evaluate(() => hasGpu()))) ? "webgpu" : "cpu";
  const rows = [
    [`Case, on ${engine}`, "Simulating", "Training", "Per trace and sample", "With monitoring: API", "Page"],
  ];
  let baselineCost;
  for (const [name, { device = {}, training, stop, ...rest }] of Object.entries(CASES)) {
    const settings = {
      ...rest,
      data: { simulated: device },
      engine,
      training: { ...training, epochs: 4 },
      stop: { ...stop, halt: false },
    };
    const timings = await withPage(siteUrl, [], (page) =>
      page.evaluate(async (settings) => {
        await throughApi({ ...settings, subset: { train: [0, 100], validation: [100, 200], test: [200, 300] } });
        const apiRun = await throughApi(settings);
        const { train, samples } = apiRun.report.settings.subset;
        const pageRun = await trainOnPage(replaceElement(settings));
        return {
          loadMs: apiRun.started,
          epochMs: trainMs(apiRun),
          valueCount: train[1] * samples[1],
          apiMs: getEpochIntervalMs(apiRun),
          pageMs: getEpochIntervalMs(pageRun),
        };
      }, settings),
    );
    baselineCost ??= timings.epochMs / timings.valueCount;
    rows.push([
      name,
      formatMs(timings.loadMs),
      formatMs(timings.epochMs),
      formatRatio(timings.epochMs / timings.valueCount / baselineCost),
      formatMs(timings.apiMs),
      formatMs(timings.pageMs),
    ]);
  }
  return rows;
}

export async function benchmarkLarge(siteUrl) {
  const [growthMb, fullLoad] = await withPage(siteUrl, getInputFiles("noise", 300_000), (page) =>
    measurePeakGrowthMb(page, () =>
      page.evaluate(async () => {
        const run = await throughApi({ training: { epochs: 2 } });
        return { started: run.started, epochMs: trainMs(run), engine: run.report.engine };
      }),
    ),
  );
  const inspectMs = await withPage(siteUrl, getInputFiles("sparse", 60_000), (page) =>
    page.evaluate(() => measureMs(() => stillpoint.inspect({ files }).report)),
  );
  const surveyMs = await withPage(siteUrl, getInputFiles("ascad", 60_000), (page) =>
    page.evaluate(() => measureMs(() => stillpoint.survey({ data: { files } }).report)),
  );
  return [
    ["Work", "Stillpoint", "Target"],
    ["A file of 300,000 x 1,400: loading it whole", formatMs(fullLoad.started), ""],
    [`An epoch of it, on ${fullLoad.engine}`, formatMs(fullLoad.epochMs), ""],
    ["The tab's peak growth in that run", formatMb(growthMb), "1,000 MB"],
    ["The structure of a sparse 6 GB file, from cold", formatMs(inspectMs), "1 s"],
    ["SNR and leaking bytes over 45,000 x 700, from cold", formatMs(surveyMs), ""],
  ];
}

export async function benchmarkSearch(siteUrl) {
  const [oneWorkerMs, twoWorkersMs] = await withPage(siteUrl, [], (page) =>
    page.evaluate(async () => {
      // No combination reaches v = 1, so the search runs the full grid.
      const stop = { case: "greedy", v: 1, step: 1 };
      const settings = {
        data: { simulated: { traces: 6_000, noise: 3 } },
        stop,
        engine: (await hasGpu()) ? "webgpu" : "cpu",
      };
      const measureSearch = (workers) => measureMs(() => stillpoint.search({ ...settings, workers }).report);
      return [await measureSearch(1), await measureSearch(2)];
    }),
  );
  return [
    ["Work", "1 worker", "2 workers", "Ratio", "Target"],
    [
      "Table 2's whole grid, 4,500 x 700",
      formatMs(oneWorkerMs),
      formatMs(twoWorkersMs),
      formatRatio(oneWorkerMs / twoWorkersMs),
      "1.7x",
    ],
  ];
}
