// Loading of input files through the built API. tests/fixtures/cases.py describes the generated cases.
import type { Page } from "@playwright/test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type * as Api from "../../www/src/index.ts";
import {
  expect,
  listFiles,
  loadFiles,
  runPython,
  repositoryRoot,
  requireSharedPath,
  test,
  stripTimings,
} from "./support.ts";

interface Case {
  name: string;
  files: string[];
  mapping: Api.Mapping;
  truth?: string;
  warnings?: string[];
  corner?: [number, number];
  code?: string;
  says?: string;
}

type Settings = Omit<Api.Settings, "data">;
type Failure = Pick<Api.StillpointError, "code" | "message">;

const generatedDirectory = join(repositoryRoot, "tests/fixtures/generated/browser");
const quickSettings = {
  target: { leakage: "hamming-weight" },
  training: { epochs: 4, batchSize: 10 },
  engine: "cpu",
} satisfies Settings;
let cases: Case[] = [];

// One worker runs these tests sequentially, so that the files are written once.
test.describe.configure({ mode: "default" });
test.beforeAll(() => {
  runPython(join(repositoryRoot, "tests/fixtures/write_cases.py"), "browser");
  cases = JSON.parse(readFileSync(join(generatedDirectory, "cases.json"), "utf8")) as Case[];
});

function findCase(name: string): Case {
  return cases.find((testCase) => testCase.name === name)!;
}

async function tryEvaluate(
  page: Page,
  paths: string[],
  mapping: Api.Mapping,
  settings: Settings,
): Promise<Api.Report | Failure> {
  return page.evaluate(
    ([files, mapping, settings]) =>
      stillpoint
        .evaluate({ data: { files, mapping }, ...settings })
        .report.catch(({ code, message }: Failure) => ({ code, message })),
    [await loadFiles(page, ...paths), mapping, settings] as const,
  );
}

async function evaluateFiles(
  page: Page,
  paths: string[],
  mapping: Api.Mapping,
  settings: Settings,
): Promise<Api.Report> {
  const result = await tryEvaluate(page, paths, mapping, settings);
  if ("code" in result) throw new Error(`${paths.join(", ")}: ${result.code}: ${result.message}`);
  return result;
}

async function inspectFiles(page: Page, ...paths: string[]): Promise<Api.Inspection> {
  return page.evaluate((files) => stillpoint.inspect({ files }).report, await loadFiles(page, ...paths));
}

function getPaths({ files }: Case): string[] {
  return files.map((file) => join(generatedDirectory, file));
}

/** Trains on the same rows and samples of the capture, at whatever offset the case's files store it. */
function trainOnCase(page: Page, testCase: Case): Promise<Api.Report> {
  const [rowOffset, sampleOffset] = testCase.corner ?? [0, 0];
  const offsetRows = (from: number, to: number): [number, number] => [rowOffset + from, rowOffset + to];
  // The validation rows cross from the profiling set into the test set.
  const subset: Api.Subset = {
    train: offsetRows(0, 500),
    validation: offsetRows(500, 650),
    test: offsetRows(650, 800),
    samples: [sampleOffset + 4, sampleOffset + 36],
  };
  return evaluateFiles(page, getPaths(testCase), testCase.mapping, { ...quickSettings, subset });
}

/** Returns the report without the fields that depend on the data source. */
function stripDataSource(report: Api.Report): object {
  const [settings, asked] = [report.settings, report.asked].map((options) => ({ ...options, subset: null }));
  return { ...stripTimings(report), data: null, settings, asked, warnings: null, isKeyVerified: null };
}

const getWarningCodes = (report: Api.Report): string[] => report.warnings.map(({ code }) => code);

for (const [title, isSparse, minCaseCount] of [
  ["every form of a capture gives the same report as the clean file", false, 65],
  ["sparse files of 6 GB give the same report from past 4 GiB", true, 4],
] as const) {
  test(title, async ({ api }) => {
    const clean = await trainOnCase(api, findCase("hdf5-clean"));
    expect(clean.verdict).toBe("recovered");
    const variants = cases.filter(({ name, truth }) => truth === "clean" && name.startsWith("sparse") === isSparse);
    expect(variants.length).toBeGreaterThanOrEqual(minCaseCount);
    for (const variant of variants) {
      const variantReport = await trainOnCase(api, variant);
      expect.soft(stripDataSource(variantReport), variant.name).toEqual(stripDataSource(clean));
      expect
        .soft(getWarningCodes(variantReport).sort(), variant.name)
        .toEqual([...getWarningCodes(clean), ...variant.warnings!].sort());
    }
  });
}

test("each invalid file gives its specific error, and a valid file works afterwards", async ({ api }) => {
  const errorCases = cases.filter(({ code }) => code);
  expect(errorCases.length).toBeGreaterThanOrEqual(50);
  for (const errorCase of errorCases) {
    const result = await tryEvaluate(api, getPaths(errorCase), errorCase.mapping, quickSettings);
    expect
      .soft(result, errorCase.name)
      .toEqual({ code: errorCase.code, message: expect.stringContaining(errorCase.says!) });
  }
  expect((await trainOnCase(api, findCase("hdf5-clean"))).verdict).toBe("recovered");
});

test("the key byte is recovered from float samples between -0.5 and 0.5", async ({ api }) => {
  const floats = await trainOnCase(api, findCase("small-floats"));
  expect([floats.data.shape.sampleType, floats.verdict]).toEqual(["f32", "recovered"]);
});

test("101 rows of traces with 100 plaintexts load as 100 traces", async ({ api }) => {
  const padded = await evaluateFiles(api, getPaths(findCase("padding-row")), {}, quickSettings);
  expect(padded.data.shape.rows).toBe(100);
  expect(getWarningCodes(padded)).toContain("rows-trimmed");
});

test("an archive lists its trace files and none of its models", async ({ api }) => {
  const { entries, problem, shape } = await inspectFiles(api, ...getPaths(findCase("zip-entry-open")));
  expect(entries.map(({ id }) => id.split("/").at(-1))).toEqual(["ASCAD_desync50.h5", "ASCAD.h5"]);
  expect([problem?.code, shape]).toEqual(["choose-entry", null]);
});

test("one capture gives the same losses in every course and instrument format", async ({ api }) => {
  const directory = test.info().outputPath("cases");
  runPython(requireSharedPath("reference/make_cases.py"), directory, "0");
  const getCasePaths = (name: string): string[] => listFiles(join(directory, "form", name));
  const getLosses = async (name: string, mapping: Api.Mapping = {}) =>
    (await evaluateFiles(api, getCasePaths(name), mapping, quickSettings)).epochs.map(({ loss, validationLoss }) => [
      loss,
      validationLoss,
    ]);
  const [clean, names] = [await getLosses("clean"), readdirSync(join(directory, "form"))];
  expect(clean.flat().every((loss) => loss > 0)).toBe(true);
  expect(names.length).toBe(18);
  for (const name of names.filter((name) => name !== "raw-floats"))
    expect.soft(await getLosses(name), name).toEqual(clean);

  const { problem, rawShapes } = await inspectFiles(api, ...getCasePaths("raw-floats"));
  expect([problem?.code, rawShapes[0]]).toMatchObject(["choose-sample-type", { sampleType: "f32", rows: 300 }]);
  expect(await getLosses("raw-floats", { sampleType: "f32" })).toEqual(clean);
});

test("an oscilloscope's text files open as one field, and ask for plaintexts", async ({ api }) => {
  const { fields, problem } = await inspectFiles(api, ...listFiles(requireSharedPath("data/captures/lecroy-csv")));
  expect(fields[0]).toMatchObject({ id: "C1--Trace--*.csv", shape: [20, 502] });
  expect(problem).toMatchObject({ code: "missing-field", message: expect.stringContaining("No plaintexts") });
});

test("the measured captures open without a manual mapping", async ({ api }) => {
  const shapes = [
    await inspectFiles(api, requireSharedPath("data/xmega.h5")),
    await inspectFiles(api, requireSharedPath("data/fpga-em.h5")),
  ];
  expect(shapes.map(({ shape }) => shape)).toEqual([
    { rows: 1_000, profilingRows: 850, samples: 700, sampleType: "i16" },
    { rows: 20_000, profilingRows: 17_000, samples: 700, sampleType: "i16" },
  ]);
});

test("the XMEGA's NumPy set leaks every byte, and byte 2 is recovered around sample 2,424", async ({ api }) => {
  const paths = ["traces", "textin", "key"].map((name) => requireSharedPath(`data/xmega/${name}.npy`));
  const { series, leaking } = await api.evaluate(
    ([files, target]) => stillpoint.survey({ data: { files }, target }).report,
    [await loadFiles(api, ...paths), quickSettings.target] as const,
  );
  const snr = [...series[0]!.snr];
  expect(snr.indexOf(Math.max(...snr))).toBe(2_424);
  expect(new Set(leaking.filter(({ value }) => value === "sbox").map(({ byte }) => byte)).size).toBe(16);
  const settings = { ...quickSettings, training: {}, subset: { samples: [2_100, 2_800] } } satisfies Settings;
  const { data, verdict } = await evaluateFiles(api, paths, {}, settings);
  expect([data.shape, verdict]).toEqual([
    { rows: 1_000, profilingRows: null, samples: 3_000, sampleType: "f32" },
    "recovered",
  ]);
});

test("eShard's trace set runs with the key in its name", async ({ api }) => {
  const path = requireSharedPath("data/other/aes128_sb_ciph_0fec9ca47fb2f2fd4df14dcb93aa4967.trs");
  const run = await evaluateFiles(api, [path], {}, quickSettings);
  expect(run.data.shape).toMatchObject({ rows: 500, samples: 1_920, sampleType: "i8" });
  expect(getWarningCodes(run)).not.toContain("ciphertext-mismatch");
});

test("Riscure's random samples load once a key is entered, and are inconclusive", async ({ api }) => {
  const path = requireSharedPath("data/other/90x500xfloat.trs");
  expect(await tryEvaluate(api, [path], {}, quickSettings)).toMatchObject({ code: "missing-key" });
  const { data, verdict } = await evaluateFiles(api, [path], { key: "01".repeat(16) }, quickSettings);
  expect([data.shape, verdict]).toEqual([
    { rows: 90, profilingRows: null, samples: 500, sampleType: "f32" },
    "inconclusive",
  ]);
});

test("a trained Keras model is rejected with the code keras-model", async ({ api }) => {
  expect(await tryEvaluate(api, [requireSharedPath("data/other/keras-model.h5")], {}, quickSettings)).toMatchObject({
    code: "keras-model",
  });
});
