// Alignment of shifted traces, loaded from files, with the default settings.
import type { Page } from "@playwright/test";
import { expect, loadFiles, writeSimulatedFile, test } from "../support.ts";

/** Returns Model_v1's median traces to key over fixed seeds, since one run varies by more than the tolerance. */
async function measureMedianTraces(api: Page, desync: number) {
  const files = await loadFiles(api, writeSimulatedFile("--desync", String(desync)));
  const runs = await files.evaluate(async (files) => {
    const runs = [];
    for (const seed of [0, 1, 2]) {
      const { test, verdict, warnings } = await stillpoint.evaluate({ data: { files }, seed }).report;
      runs.push({ traceCount: test!.tracesToKey ?? Infinity, verdict, codes: warnings.map(({ code }) => code) });
    }
    return runs;
  });
  for (const { verdict, codes } of runs) {
    expect([verdict, codes.includes("aligned")]).toEqual(["recovered", desync > 0]);
  }
  console.log(JSON.stringify({ desync, traceCounts: runs.map(({ traceCount }) => traceCount) }));
  return runs.map(({ traceCount }) => traceCount).sort((a, b) => a - b)[1];
}

test("simulated files shifted by 50 and 100 samples need about as few traces as the unshifted file", async ({
  api,
}) => {
  test.slow();
  const unshiftedMedian = await measureMedianTraces(api, 0);
  expect(unshiftedMedian).toBeLessThan(Infinity);
  for (const desync of [50, 100])
    expect(await measureMedianTraces(api, desync)).toBeLessThanOrEqual(1.3 * unshiftedMedian);
});
