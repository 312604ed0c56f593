import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type * as Api from "../../../www/src/index.ts";
import { expect, loadFiles, runPython } from "../support.ts";
import { writeAscadFile, readDocExamples, test } from "./hosting.ts";

const cases = [
  { model: "v1", leakage: "identity", classes: 256, stop: {} },
  // The best case exports the mean of several epochs' weights.
  { model: "v2", leakage: "hamming-weight", classes: 9, stop: { case: "best" } },
  { model: "jitter", leakage: "bit", classes: 2, stop: {} },
] as const;

test("the manual's Keras snippet gives the exported predictions, for each model", async ({ api }) => {
  const directory = test.info().outputPath();
  const files = await loadFiles(api, writeAscadFile(460));
  for (const { model, leakage, stop } of cases) {
    const settings = {
      // The window has a nonzero start and an odd length, which pooling must truncate as Keras does.
      subset: { samples: [5, 456] },
      target: { leakage },
      training: { model, epochs: model === "jitter" ? 1 : 12 },
      stop,
      engine: "cpu",
    } satisfies Omit<Api.Settings, "data">;
    const [npy, safetensors] = await files.evaluate(async (files, settings) => {
      const run = stillpoint.experiment({ data: { files }, ...settings });
      await run.report;
      const blobs = [await run.predictions(), await run.weights()];
      return Promise.all(blobs.map(async (blob) => new Uint8Array(await blob.arrayBuffer())));
    }, settings);
    writeFileSync(join(directory, `${model}.npy`), npy);
    writeFileSync(join(directory, `${model}.safetensors`), safetensors);
  }
  writeFileSync(join(directory, "snippet.py"), readDocExamples("exports.md", "Weights")[0]);

  const models = cases.map(({ model }) => model);
  const results = JSON.parse(runPython(join(import.meta.dirname, "keras_agreement.py"), directory, ...models));
  for (const { model, classes } of cases) {
    const { shapes, error, spread } = results[model];
    expect(shapes, model).toEqual(Array(2).fill([200, classes]));
    expect(error, model).toBeLessThan(1e-4);
    // Constant predictions would match trivially, so require that they vary between traces.
    expect(spread, model).toBeGreaterThan(1e-2);
  }
});
