// The verdict under default settings, on inputs with a known expected result.
import type { Page } from "@playwright/test";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type * as Api from "../../../www/src/index.ts";
import {
  expect,
  loadFiles,
  runPython,
  requireSharedPath,
  writeSimulatedFile,
  SMALL_SETTINGS,
  test,
  getXmegaPaths,
} from "../support.ts";

type RunResult = Api.Report & { pointsTo: number | null };

async function evaluateFiles(api: Page, paths: string[], mapping: Api.Mapping = {}): Promise<RunResult> {
  const files = await loadFiles(api, ...paths);
  return files.evaluate(async (files, mapping) => {
    const run = stillpoint.experiment({ data: { files, mapping } });
    const result = { ...(await run.report), pointsTo: run.pointsTo };
    run.close();
    return result;
  }, mapping);
}

/** Extracts the compared fields, so that a failure message does not include the curves. */
const summarizeResult = ({ verdict, keyCheck, pointsTo, tracesToKey, causes, warnings }: RunResult): object => ({
  verdict,
  keyCheck,
  pointsTo,
  tracesToKey,
  cause: causes[0]?.code,
  warnings: warnings.map(({ code }) => code),
});

const RECOVERED = { verdict: "recovered", keyCheck: "fits", pointsTo: null, tracesToKey: expect.any(Number) };
const NOT_RECOVERED = { verdict: "inconclusive", tracesToKey: null };
const matchRecovered = (code: string | RegExp): object => ({
  ...RECOVERED,
  warnings: expect.arrayContaining([expect.stringMatching(code)]),
});
const matchContradicted = (pointsTo: number): object => ({
  ...NOT_RECOVERED,
  keyCheck: "contradicted",
  cause: "wrong-key",
  pointsTo,
});

/** Asserts that the 95% intervals of two traces-to-key counts overlap, as expected for the same device. */
function expectSameCount(first: Api.Report, second: Api.Report): void {
  const [firstInterval, secondInterval] = [first.interval ?? [NaN, NaN], second.interval ?? [NaN, NaN]];
  expect
    .soft(Math.max(firstInterval[0], secondInterval[0]), `${firstInterval} and ${secondInterval}`)
    .toBeLessThanOrEqual(Math.min(firstInterval[1], secondInterval[1]));
}

for (const seed of [0, 1, 2, 3, 4]) {
  test(`every simulated case has its expected verdict: seed ${seed}`, async ({ api }) => {
    const directory = test.info().outputPath("cases");
    runPython(requireSharedPath("reference/make_cases.py"), directory, String(seed));
    const { key } = JSON.parse(readFileSync(join(directory, "cases.json"), "utf8"))["verdict/clean"];
    const wrongKey = matchContradicted(Buffer.from(key, "hex")[2]);
    const expectedByCase: Record<string, object> = {
      clean: { ...RECOVERED, warnings: [] },
      "noise-free": { ...RECOVERED, warnings: [] },
      "large-offset": matchRecovered("offset-removed"),
      overrange: matchRecovered(/outlying-rows|bad-samples/),
      "infinite-in-every-trace": matchRecovered("bad-samples"),
      "wrong-key": wrongKey,
      "plaintext-only": { ...NOT_RECOVERED, keyCheck: "unconfirmed", cause: "plaintext-only" },
      masked: { ...RECOVERED, warnings: [] },
      "masked-wrong-key": wrongKey,
      "masked-two-clipped-rows": matchRecovered("outlying-rows"),
      "near-copies": NOT_RECOVERED,
      "fixed-and-random-blocks-with-drift": NOT_RECOVERED,
      "fixed-and-random": matchRecovered("repeated-traces"),
      "random-half": { ...RECOVERED, warnings: [] },
    };
    expect(Object.keys(expectedByCase).sort()).toEqual(readdirSync(join(directory, "verdict")).sort());

    const results: Record<string, RunResult> = {};
    for (const [name, expected] of Object.entries(expectedByCase)) {
      const caseDirectory = join(directory, "verdict", name);
      results[name] = await evaluateFiles(
        api,
        readdirSync(caseDirectory).map((file) => join(caseDirectory, file)),
      );
      expect.soft(summarizeResult(results[name]), name).toMatchObject(expected);
    }
    expectSameCount(results["fixed-and-random"], results["random-half"]);
    expectSameCount(results["masked-two-clipped-rows"], results.masked);
    for (const name of ["large-offset", "overrange", "infinite-in-every-trace"])
      expectSameCount(results[name], results.clean);
    rmSync(directory, { recursive: true });
  });
}

test("an arbitrary key and a mistyped key fail the key check on the XMEGA's traces", async ({ api }) => {
  const [traces, plaintexts, keyPath] = getXmegaPaths();
  const key = Buffer.from(
    JSON.parse(runPython("-c", "import numpy, sys; print(numpy.load(sys.argv[1]).tolist())", keyPath)),
  );
  const mistyped = Buffer.from(key.map((byte, index) => (index === 2 ? byte ^ 1 : byte)));
  for (const typedKey of ["00112233445566778899aabbccddeeff", mistyped.toString("hex")])
    expect(summarizeResult(await evaluateFiles(api, [traces, plaintexts], { key: typedKey }))).toMatchObject(
      matchContradicted(key[2]),
    );
});

for (const file of ["xmega.h5", "other/aes128_sb_ciph_0fec9ca47fb2f2fd4df14dcb93aa4967.trs"]) {
  test(`the defaults recover the byte of ${file}`, async ({ api }) => {
    expect(summarizeResult(await evaluateFiles(api, [requireSharedPath(`data/${file}`)]))).toMatchObject(RECOVERED);
  });
}

test("attacks that all use the same traces are not reported as a 100% success rate", async ({ api }) => {
  const {
    testRows,
    test: testCurve,
    success,
  } = await api.evaluate((settings) => stillpoint.evaluate(settings).report, SMALL_SETTINGS);
  expect([testRows, testCurve!.traces.at(-1), testCurve!.successRate.at(-1)]).toEqual([1_000, 1_000, 1]);
  expect(success).toContain("With all 1,000 test traces, the attacks are one and the same");
});

test("two clipped rows among 45,000 of the simulated masked file change nothing", async ({ api }) => {
  const path = writeSimulatedFile();
  const clean = await evaluateFiles(api, [path]);
  const clipScript = `import h5py, sys
with h5py.File(sys.argv[1], "r+") as file:
    file["Profiling_traces/traces"][100], file["Profiling_traces/traces"][101] = 127, -128`;
  runPython("-c", clipScript, path);
  const clipped = await evaluateFiles(api, [path]);
  expect(summarizeResult(clipped)).toMatchObject(matchRecovered("outlying-rows"));
  expectSameCount(clipped, clean);
  expect(clipped.test!.found, "the network still learns").not.toBeNull();
});

test("a reopened run recomputes its counts and its verdict from its curves", async ({ api }) => {
  const runAndSave = (leak: "key" | "none"): Promise<string> =>
    api.evaluate(async (settings) => stillpoint.saveRun(await stillpoint.evaluate(settings).report), {
      ...SMALL_SETTINGS,
      data: { simulated: { ...SMALL_SETTINGS.data.simulated, noise: 3, leak } },
      training: { epochs: 6 },
    });
  for (const [leak, expectedVerdict, forgedVerdict] of [
    ["key", "recovered", "inconclusive"],
    ["none", "inconclusive", "recovered"],
  ] as const) {
    const original = JSON.parse(await runAndSave(leak));
    const edited = structuredClone(original);
    const counts = { tracesToKey: 2, tracesToZero: 2, found: { traces: 2, low: 2, high: 2 } };
    for (const curve of [...edited.epochs, edited.test, edited.baseline.test]) Object.assign(curve, counts);
    Object.assign(edited, {
      verdict: forgedVerdict,
      method: "network",
      tracesToKey: 2,
      interval: [2, 2],
      decision: "Edited.",
    });
    const reopened = await api.evaluate(
      async (text) => JSON.parse(stillpoint.saveRun(await stillpoint.openRun(text).report)),
      JSON.stringify(edited),
    );
    expect(original.verdict).toBe(expectedVerdict);
    expect(reopened).toEqual(original);
  }
});
