// Compares planned memory with the tab's measured peak. Each test launches a new browser to isolate the measurement.
import { measurePeakGrowthMb, withPage } from "../../../scripts/benchmark/harness.js";
import type * as Api from "../../../www/src/index.ts";
import { expect, runPython, test } from "../support.ts";

test.skip(process.platform !== "linux", "reads the tab's memory from /proc");

const SHORT_RUN_SETTINGS = { engine: "cpu", training: { epochs: 2 } } as const;

async function measureMemory(
  url: string,
  settings: Api.Settings,
  exportsPredictions = false,
): Promise<[number, number, number]> {
  const [peakMb, [plannedMb, exportedBytes]] = await withPage(url, [], (page) =>
    measurePeakGrowthMb(page, () =>
      page.evaluate(
        async ([settings, exportsPredictions]) => {
          const { memoryBytes } = await stillpoint.plan(settings).report;
          const run = stillpoint.experiment(settings);
          await run.report;
          return [memoryBytes / 1e6, exportsPredictions ? (await run.predictions()).size : 0];
        },
        [settings, exportsPredictions] as const,
      ),
    ),
  );
  return [plannedMb, peakMb, exportedBytes];
}

test("the planned memory matches the peak for a wide sample window", async ({ site }) => {
  const data = { simulated: { traces: 600, samples: 40_000 } };
  const [plannedMb, peakMb] = await measureMemory(site.url, { ...SHORT_RUN_SETTINGS, data });
  expect(peakMb).toBeLessThan(1.25 * plannedMb);
  expect(peakMb).toBeGreaterThan(plannedMb / 1.5);
});

test("exporting many predictions stays within the planned memory", async ({ site }) => {
  const data = { simulated: { traces: 203_000, samples: 28 } };
  const subset = {
    train: [0, 2_000],
    validation: [2_000, 3_000],
    test: [3_000, 203_000],
  } satisfies Api.Settings["subset"];
  const [plannedMb, peakMb, exportedBytes] = await measureMemory(
    site.url,
    { ...SHORT_RUN_SETTINGS, data, subset },
    true,
  );
  expect(exportedBytes).toBe(128 + 200_000 * 256 * 4);
  expect(peakMb).toBeLessThan(1.25 * plannedMb);
});

test("reading a window of a large file stays within the planned memory", async ({ site }) => {
  const paths = ["traces", "plaintexts", "keys"].map((name) => test.info().outputPath(`${name}.npy`));
  const writeScript = `import sys, numpy as np
for path, width in zip(sys.argv[1:], [20_000, 16, 16]):
    np.save(path, np.random.default_rng(width + len(path)).integers(256, size=(12_000, width), dtype=np.uint8))`;
  runPython("-c", writeScript, ...paths);
  const [peakMb, plannedMb] = await withPage(site.url, paths, (page) =>
    measurePeakGrowthMb(page, () =>
      page.evaluate(async (baseSettings) => {
        const { files } = globalThis as unknown as { files: File[] };
        const settings: Api.Settings = { ...baseSettings, data: { files }, subset: { samples: [0, 200] } };
        const { memoryBytes } = await stillpoint.plan(settings).report;
        await stillpoint.evaluate(settings).report;
        return memoryBytes / 1e6;
      }, SHORT_RUN_SETTINGS),
    ),
  );
  expect(peakMb).toBeLessThan(1.25 * plannedMb);
});
