// Compiled strictly in a project that has installed the package. It is never run.
import { evaluate, experiment, guessingEntropy, search } from "stillpoint";
import type { Curve, Experiment, Report } from "stillpoint";
import * as stillpoint from "stillpoint";

export async function useApi(files: File[], logProbabilities: Float32Array, keys: Uint8Array): Promise<unknown[]> {
  const run = evaluate({
    data: { files },
    subset: { train: [0, 45_000], samples: [0, 700] },
    target: { byte: 5, value: "last-round", leakage: "hamming-weight" },
    training: { model: "v2", optimizer: "rmsprop", schedule: "constant" },
    stop: { case: "greedy", v: 100, persistence: 0.95, monitor: "test" },
    engine: "cpu",
  });
  const report: Report = await run.report;
  const verdict: "recovered" | "inconclusive" | "diverged" = report.verdict;
  const ge: Float32Array | undefined = report.test?.ge;
  const grid = search({ data: { simulated: { masked: true } }, grid: { batchSize: [50, 100] }, workers: 2 });
  const winner: number | null = (await grid.report).winner;
  const curve: Curve = await guessingEntropy({ logProbabilities, keys, plaintexts: keys });

  // @ts-expect-error -- The package includes the generated types, which are not `any`.
  evaluate({ data: { url: "a.h5" }, training: { model: "v3" } });
  // @ts-expect-error -- A run may have no test result.
  return [verdict, ge, winner, curve, report.test.ge];
}

document.addEventListener("stillpoint-decision", ({ detail }) => detail.stopEpoch satisfies number | null);

export const openExperiment: Experiment = experiment({ data: { simulated: {} } });
// @ts-expect-error -- The module exports no such value, so the types must not declare one.
export const missingExport = stillpoint.Experiment;
