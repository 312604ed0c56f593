// Assessment of predictions from an external model.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, loadFiles, runPython, test } from "../support.ts";

test("guessingEntropy reports no false success, and rejects invalid input by name", async ({ api }) => {
  const results = await api.evaluate(async () => {
    const rowCount = 40;
    const input = {
      plaintexts: Uint8Array.from({ length: 16 * rowCount }, (_, index) => index * 7),
      keys: new Uint8Array(16),
    };
    const createFilledArray = (value: number) => new Float32Array(256 * rowCount).fill(value);
    const uniform = createFilledArray(-Math.log(256));
    const overrideCases = [
      {},
      { attacks: 33 },
      { logProbabilities: createFilledArray(-1).fill(NaN, 300, 301) },
      { logProbabilities: createFilledArray(1 / 256) },
      { target: { leakage: "bit" as const } },
      { target: { value: "last-round" as const } },
      { keys: new Uint8Array(32) },
      { attackTraces: 41 },
      { attackTraces: 2, orders: Uint32Array.of(0, 40) },
      { steps: 1 },
    ];
    const results = [];
    for (const overrides of overrideCases) {
      const curve = stillpoint.guessingEntropy({ ...input, logProbabilities: uniform, ...overrides });
      results.push(
        await curve.then(
          ({ ge, tracesToKey }) => `${ge} ${tracesToKey}`,
          (error) => error.message,
        ),
      );
    }
    return results;
  });
  const expected = [
    /^127\.5,127\.5,127\.5,127\.5 null$/,
    /^127\.5,127\.5,127\.5,127\.5 null$/,
    /trace 1 holds NaN/,
    /Take their logarithm/,
    /target\.leakage/,
    /no ciphertexts/,
    /2 keys for 40 traces/,
    /attackTraces is 41/,
    /row 40/,
    /steps is not valid: there is none of that name/,
  ];
  expect(results).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});

test("one array of probabilities gives a curve, and one array per epoch gives a stopping decision", async ({ api }) => {
  const directory = test.info().outputPath();
  mkdirSync(directory, { recursive: true });
  runPython(join(import.meta.dirname, "predictions.py"), directory);
  const names = ["plaintext", "key", "epochs", "last-log", "logits"];
  const files = await loadFiles(api, ...names.map((name) => join(directory, `${name}.npy`)));
  const { allEpochs, updatedReport, last, logits } = await files.evaluate(
    async ([plaintexts, key, epochs, last, logits]) => {
      const assessFile = (file: File) =>
        stillpoint.assess({
          data: { files: [plaintexts, key] },
          predictions: [file],
          target: { leakage: "hamming-weight" },
        });
      const run = assessFile(epochs);
      return {
        allEpochs: await run.report,
        updatedReport: await run.setRule({ patience: 4 }),
        last: await assessFile(last).report,
        logits: await assessFile(logits).report.catch((error) => error.message),
      };
    },
  );
  expect(allEpochs.epochs.map(({ hit }) => hit)).toEqual([false, false, true, true, true, true]);
  expect(allEpochs).toMatchObject({
    verdict: "recovered",
    stopEpoch: 5,
    decision: expect.stringContaining("paper's protocol"),
  });
  expect([updatedReport.stopEpoch, last.verdict, last.test!.tracesToKey]).toEqual([
    6,
    "recovered",
    updatedReport.test!.tracesToKey,
  ]);
  expect(logits).toContain("softmax");
});

test("guessing entropy and every byte's last-round labels match a naive implementation", async ({ api }) => {
  for (const { ge, ...input } of JSON.parse(runPython(join(import.meta.dirname, "plain_entropy.py")))) {
    const curve = await api.evaluate(
      ({ logs, plaintexts, ciphertexts, keys, orders, target }) =>
        stillpoint.guessingEntropy({
          logProbabilities: new Float32Array(logs),
          plaintexts: new Uint8Array(plaintexts),
          ciphertexts: new Uint8Array(ciphertexts),
          keys: new Uint8Array(keys),
          orders: new Uint32Array(orders),
          target,
          step: 1,
        }),
      input,
    );
    expect([...curve.ge]).toEqual(ge);
    expect([ge[0] > 10, ge.at(-1) < 1]).toEqual([true, true]);
  }
});
