// Compares results with reference implementations that are stored outside the repository.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, loadFiles, runPython, requireSharedPath, writeSimulatedFile, test } from "../support.ts";

const hammingWeightTarget = { leakage: "hamming-weight" } as const;
const xmega = { getPath: () => requireSharedPath("data/xmega.h5"), target: {}, referenceCount: 58 };
/** The reference has Glorot's initialization. Each case has 3 seeds and the default initialization, unless it says otherwise. */
const testCases = [
  { name: "the simulated file", getPath: () => writeSimulatedFile(), target: {}, referenceCount: 199 },
  { ...xmega, name: "xmega.h5 from Glorot's weights", initialization: "glorot" },
  // On 150 test traces, about 1 seed in 13 stops too early to find the byte, so a median of 3 is unreliable.
  { ...xmega, name: "xmega.h5", seedCount: 40 },
  {
    name: "xmega.h5 by weight",
    getPath: () => requireSharedPath("data/xmega.h5"),
    target: hammingWeightTarget,
    referenceCount: 46,
  },
  {
    name: "fpga-em.h5",
    getPath: () => requireSharedPath("data/fpga-em.h5"),
    target: { ...hammingWeightTarget, value: "last-round", byte: 5 },
    referenceCount: 713,
  },
] as const;

for (const testCase of testCases) {
  const { name, getPath, target, referenceCount, ...options } = {
    seedCount: 3,
    initialization: undefined,
    ...testCase,
  };
  test(`the defaults break ${name} with about as few traces as an independent implementation`, async ({ api }) => {
    const files = await loadFiles(api, getPath());
    const reports = await files.evaluate(
      async (files, { target, seedCount, initialization }) => {
        const reports = [];
        for (let seed = 0; seed < seedCount; seed++)
          reports.push(
            await stillpoint.evaluate({ data: { files }, target, training: { initialization }, seed }).report,
          );
        return reports.map(({ test, sameKey, decision }) => ({
          traceCount: test!.tracesToKey ?? Infinity,
          sameKey,
          decision,
        }));
      },
      { target, ...options },
    );
    const median = reports.sort((a, b) => a.traceCount - b.traceCount)[options.seedCount >> 1];
    expect(median.traceCount).toBeLessThanOrEqual(1.3 * referenceCount);
    expect(median).toMatchObject({ sameKey: true, decision: expect.stringContaining("other keys are untested") });
  });
}

test("a simulated file that does not leak is never a hit", async ({ api }) => {
  const files = await loadFiles(api, writeSimulatedFile("--strength", "0", "--profiling", "10000", "--attack", "5000"));
  const report = await files.evaluate((files) => stillpoint.evaluate({ data: { files } }).report);
  expect([report.verdict, report.epochs.length, report.epochs.some(({ hit }) => hit)]).toEqual([
    "inconclusive",
    50,
    false,
  ]);
});

test("curves, evidence and the rule agree with the oracle, and label frequencies find no key", async ({ api }) => {
  const directory = test.info().outputPath();
  mkdirSync(directory, { recursive: true });
  const script = join(import.meta.dirname, "oracle_cases.py");
  const runOracle = (...args: string[]) =>
    JSON.parse(runPython(script, dirname(requireSharedPath("reference/oracle.py")), ...args));

  for (const { input, expected } of runOracle("curves")) {
    const curve = await api.evaluate(async ({ logProbabilities, plaintexts, ciphertexts, keys, orders, ...rest }) => {
      const bytes = {
        plaintexts: new Uint8Array(plaintexts),
        ciphertexts: new Uint8Array(ciphertexts),
        keys: new Uint8Array(keys),
      };
      const arrays = {
        ...bytes,
        logProbabilities: new Float32Array(logProbabilities),
        orders: new Uint32Array(orders),
      };
      return stillpoint.guessingEntropy({ ...rest, ...arrays });
    }, input);
    expect({ ...curve, evidence: 0 }).toEqual({
      ...expected,
      traces: new Uint32Array(expected.traces),
      ge: new Float32Array(expected.ge),
      successRate: new Float32Array(expected.successRate),
      evidence: 0,
      rotatedEvidence: null,
      found: curve.found && expect.objectContaining({ traces: expected.tracesToKey }),
    });
    expect(curve.evidence).toBeCloseTo(expected.evidence, 3);
  }

  const files = await loadFiles(api, requireSharedPath("data/xmega.h5"));
  const savedRuns = await files.evaluate(async (files) => {
    const run = stillpoint.experiment({ data: { files }, stop: { halt: false, step: 2 } });
    const savedRuns = [stillpoint.saveRun(await run.report)];
    for (const rule of [
      { w: 0.5, patience: 2 },
      { persistence: 0.95, w: 0 },
      { case: "greedy", v: 15 },
    ] as const) {
      savedRuns.push(stillpoint.saveRun(await run.setRule(rule)));
    }
    return `[${savedRuns.join()}]`;
  });
  writeFileSync(join(directory, "runs.json"), savedRuns);
  const decisions = JSON.parse(savedRuns).map(({ stopEpoch, epochs }) => [
    stopEpoch,
    epochs.map(({ hit, v }) => [hit, v]),
  ]);
  expect(decisions).toEqual(runOracle("rules", join(directory, "runs.json")));

  const [measuredPath, frequenciesPath] = [requireSharedPath("data/fpga-em.h5"), join(directory, "frequencies.npy")];
  runOracle("frequencies", measuredPath, frequenciesPath);
  const inputFiles = await loadFiles(api, measuredPath, frequenciesPath);
  const report = await inputFiles.evaluate(([traces, predictions]) => {
    const target = { value: "last-round", byte: 0 } as const;
    return stillpoint.assess({ data: { files: [traces] }, predictions: [predictions], target }).report;
  });
  expect(report.test!.tracesToKey).not.toBeNull();
  expect([report.verdict, report.epochs[0].hit]).toEqual(["inconclusive", false]);
});
