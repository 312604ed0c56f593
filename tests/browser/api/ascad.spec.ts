// The paper's experiment on its own data set, the official ASCAD file.
import type { Page } from "@playwright/test";
import type * as Api from "../../../www/src/index.ts";
import { expect, loadFiles, requireSharedPath, test } from "../support.ts";

/** No parameter was tuned on this seed or the next 19. */
const FIRST_SEED = 1_001;
const SEED_COUNT = 20;

const loadAscad = (page: Page) => loadFiles(page, requireSharedPath("data/benchmarks/ASCAD_dataset.zip"));

async function repeatOverSeeds(page: Page, settings: Partial<Api.Settings>): Promise<Api.Spread> {
  test.setTimeout(900_000);
  const spread = await page.evaluate(
    async ([files, settings, seedCount]) => {
      const run = stillpoint.experiment({ ...settings, data: { files }, engine: "cpu" });
      await run.report;
      const { spread } = await run.repeatSeeds(seedCount);
      run.close();
      return spread!;
    },
    [await loadAscad(page), { ...settings, seed: FIRST_SEED }, SEED_COUNT] as const,
  );
  console.log(
    JSON.stringify({ settings, runs: spread.runs.map(({ stopEpoch, tracesToKey }) => [stopEpoch, tracesToKey]) }),
  );
  return spread;
}

const countRecoveredRuns = ({ runs }: Api.Spread): number =>
  runs.filter(({ tracesToKey }) => tracesToKey !== null).length;

test("by default the rule fires and the network finds the byte, over 20 seeds", async ({ api }) => {
  const spread = await repeatOverSeeds(api, {});
  expect(spread.runs.filter(({ stopEpoch }) => stopEpoch !== null).length).toBeGreaterThanOrEqual(19);
  expect(countRecoveredRuns(spread)).toBe(SEED_COUNT);
  expect(spread.medianTraces).toBeLessThanOrEqual(200);
});

test("the best case needs at most 110 traces, as the median of 20 seeds", async ({ api }) => {
  expect((await repeatOverSeeds(api, { stop: { case: "best" } })).medianTraces).toBeLessThanOrEqual(110);
});

test("20,000 training rows are enough for at least 16 of 20 seeds", async ({ api }) => {
  expect(countRecoveredRuns(await repeatOverSeeds(api, { subset: { train: [0, 20_000] } }))).toBeGreaterThanOrEqual(16);
});

test("a small subset trains on WebGPU with the CPU's losses", async ({ api }) => {
  const [cpuReport, gpuReport] = await api.evaluate(
    async (files) => {
      const subset: Api.Subset = { train: [0, 500], validation: [500, 700], test: [50_000, 50_200] };
      const settings = { data: { files }, subset, training: { epochs: 3 } };
      const cpuReport = await stillpoint.evaluate({ ...settings, engine: "cpu" }).report;
      return [cpuReport, await stillpoint.evaluate({ ...settings, engine: "webgpu" }).report];
    },
    await loadAscad(api),
  );
  expect([cpuReport.engine, gpuReport.engine, gpuReport.epochs.length]).toEqual(["cpu", "webgpu", 3]);
  expect(cpuReport.epochs[0].loss - cpuReport.epochs[2].loss).toBeGreaterThan(0.1);
  for (const [index, { loss, validationLoss }] of cpuReport.epochs.entries()) {
    expect(gpuReport.epochs[index].loss).toBeCloseTo(loss, 2);
    expect(gpuReport.epochs[index].validationLoss).toBeCloseTo(validationLoss, 2);
  }
});
