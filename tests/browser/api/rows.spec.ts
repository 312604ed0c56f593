// Exported predictions keep their row indices, and `assess` applies the same checks as a training run.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type * as Api from "../../../www/src/index.ts";
import { expect, loadFiles, runPython, repositoryRoot, test } from "../support.ts";

const target = { leakage: "hamming-weight" } as const;

function writeFlawedCapture(...names: string[]): string[] {
  const directory = test.info().outputPath();
  mkdirSync(directory, { recursive: true });
  runPython(join(import.meta.dirname, "flawed_capture.py"), join(repositoryRoot, "tests/fixtures"), directory);
  return names.map((name) => join(directory, `${name}.npy`));
}

test("an excluded test row keeps its index, and assess reproduces the run's result", async ({ api }) => {
  const files = await loadFiles(api, ...writeFlawedCapture("traces", "plaintext", "key"));
  const subset = { train: [0, 500], validation: [500, 600], test: [600, 800] } satisfies Api.Subset;
  const { report, rows, assessed, shuffled, wrongKey } = await files.evaluate(
    async (files, { target, subset }) => {
      const run = stillpoint.experiment({ data: { files }, target, subset, training: { batchSize: 10 } });
      const [report, blob] = [await run.report, await run.predictions()];
      const bytes = await blob.arrayBuffer();
      const values = new Float32Array(bytes.slice(10 + new DataView(bytes).getUint16(8, true)));
      const assessSettings = {
        data: { files },
        target,
        subset: { test: subset.test },
        predictions: [new File([blob], "p.npy")],
      };
      const wrongKeyData = { files: files.slice(0, 2), mapping: { key: "01".repeat(16) } };
      return {
        report,
        rows: Array.from({ length: values.length / 9 }, (_, row) => [...values.subarray(9 * row, 9 * row + 9)]),
        assessed: await stillpoint.assess(assessSettings).report,
        shuffled: await stillpoint.assess({ ...assessSettings, shuffleLabels: true }).report,
        wrongKey: await stillpoint.assess({ ...assessSettings, data: wrongKeyData }).report,
      };
    },
    { target, subset },
  );
  expect([report.testRows, report.warnings.map(({ code }) => code), rows.length]).toEqual([199, ["nan-rows"], 200]);
  expect(rows[3].map((probability) => Math.round(256 * probability))).toEqual([1, 8, 28, 56, 70, 56, 28, 8, 1]);
  expect([assessed.verdict, assessed.keyCheck]).toEqual(["recovered", "fits"]);
  expect(assessed.tracesToKey).toBeGreaterThanOrEqual(report.test!.found!.low);
  expect(assessed.tracesToKey).toBeLessThanOrEqual(report.test!.found!.high);
  expect([shuffled.verdict, shuffled.test!.found]).toEqual(["inconclusive", null]);
  expect([wrongKey.verdict, wrongKey.keyCheck]).toEqual(["inconclusive", "contradicted"]);
});

test("assess counts rows that share their plaintext and key once", async ({ api }) => {
  const files = await loadFiles(api, ...writeFlawedCapture("plaintext-repeated", "key", "lucky"));
  const {
    verdict,
    testRows,
    warnings,
    test: testCurve,
  } = await files.evaluate(
    ([plaintexts, key, biasedPredictions], target) =>
      stillpoint.assess({ data: { files: [plaintexts, key] }, target, predictions: [biasedPredictions] }).report,
    target,
  );
  expect([verdict, testRows, testCurve!.found]).toEqual(["inconclusive", 401, null]);
  expect(warnings.map(({ code }) => code)).toContain("repeated-traces");
});
