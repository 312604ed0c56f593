// Compares the closed-form attacks with the reference's recorded trace counts and with its fit on the same sets.
import { dirname, join } from "node:path";
import type * as Api from "../../../www/src/index.ts";
import {
  expect,
  loadFiles,
  runPython,
  requireSharedPath,
  writeSimulatedFile,
  test,
  getXmegaPaths,
} from "../support.ts";

interface TestCase {
  name: string;
  getPaths: () => string[];
  /** The reference's traces to key, for each method that may be chosen. */
  referenceCounts: Record<string, number>;
  mapping?: Api.Mapping;
  target?: Api.Target;
  subset?: Api.Subset;
}

const [masked, noMasks] = [{ getPaths: () => [writeSimulatedFile()] }, { mapping: { masks: "" } }];
const smallSubset = { subset: { train: [0, 2_000], validation: [45_000, 50_000] } satisfies Api.Subset };
const TEST_CASES: TestCase[] = [
  { name: "the XMEGA", getPaths: getXmegaPaths, referenceCounts: { template: 1 } },
  {
    name: "the FPGA",
    getPaths: () => [requireSharedPath("data/fpga-em.h5")],
    target: { value: "last-round", byte: 5 },
    referenceCounts: { template: 444 },
  },
  { name: "the simulated masked file", ...masked, referenceCounts: { shares: 63 } },
  { name: "that file without its masks", ...masked, ...noMasks, referenceCounts: { covariance: 70 } },
  { name: "2,000 of its rows", ...masked, ...smallSubset, referenceCounts: { shares: 113, covariance: 105 } },
  {
    name: "2,000 of its rows without masks",
    ...masked,
    ...noMasks,
    ...smallSubset,
    referenceCounts: { covariance: 105 },
  },
];

for (const { name, getPaths, referenceCounts, mapping, ...overrides } of TEST_CASES) {
  test(`the baseline needs at most 1.15 times the reference's traces on ${name}`, async ({ api }) => {
    const inputPaths = getPaths();
    const files = await loadFiles(api, ...inputPaths);
    // The baseline does not depend on the network, so one epoch is sufficient.
    const { baseline, verdict, tracesToKey, settings } = await files.evaluate(
      (files, [mapping, overrides]) =>
        stillpoint.evaluate({ data: { files, mapping }, ...overrides, training: { epochs: 1 } }).report,
      [mapping, overrides] as const,
    );
    const { traces, low, high } = baseline!.test.found!;
    expect([verdict, tracesToKey]).toEqual(["recovered", traces]);
    expect(Object.keys(referenceCounts)).toContain(baseline!.method);
    expect.soft(traces).toBeLessThanOrEqual(1.15 * referenceCounts[baseline!.method]);

    const dataPath = inputPaths.length > 1 ? dirname(inputPaths[0]) : inputPaths[0];
    const script = join(import.meta.dirname, "reference_baseline.py");
    const directory = dirname(requireSharedPath("reference/whole_key.py"));
    const referenceCount = Number(runPython(script, directory, dataPath, baseline!.method, JSON.stringify(settings)));
    test.info().annotations.push({
      type: "traces",
      description: `${baseline!.method}: ${traces} (${low} to ${high}); the reference's fit: ${referenceCount}`,
    });
    expect([low <= referenceCount, referenceCount <= high], `${referenceCount} lies in ${low} to ${high}`).toEqual([
      true,
      true,
    ]);
  });
}

test("the decision compares the network with a template, whose count becomes tracesToKey", async ({ api }) => {
  const files = await loadFiles(api, ...getXmegaPaths());
  const report = await files.evaluate((files) => stillpoint.evaluate({ data: { files } }).report);
  expect([report.method, report.tracesToKey, report.baseline!.test.traces]).toEqual([
    "template",
    1,
    report.test!.traces,
  ]);
  expect(report.decision).toContain(`Network: the key byte is found with ${report.test!.found!.traces} traces`);
  expect(report.decision).toContain("Template: the key byte is found with 1 trace ");
});
