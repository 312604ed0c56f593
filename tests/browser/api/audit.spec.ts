// Whole-key audits of files, with the default settings.
import type { Page } from "@playwright/test";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, listFiles, loadFiles, runPython, requireSharedPath, test, getXmegaPaths } from "../support.ts";

async function runAudit(api: Page, paths: string[], networks = true) {
  const files = await loadFiles(api, ...paths);
  return files.evaluate(async (files, networks) => {
    const report = await stillpoint.audit({ data: { files }, networks }).report;
    return { ...report, codes: report.warnings.map(({ code }) => code) };
  }, networks);
}

for (const seed of [0, 1, 2, 3, 4]) {
  test(`every simulated case returns its expected key or null: seed ${seed}`, async ({ api }) => {
    const directory = test.info().outputPath("cases");
    runPython(requireSharedPath("reference/make_cases.py"), directory, String(seed));
    const groundTruth = JSON.parse(readFileSync(join(directory, "cases.json"), "utf8"));
    // These cases do not show AES-128, so their round key is not called the cipher key.
    const asRoundKey = (name: string, round: number | null) => ({
      key: null,
      roundKeys: [{ round, aes128Key: groundTruth[`key/${name}`].key }],
    });
    const expectedByCase: Record<string, object> = {
      none: { confirmedBy: "ciphertext", storedKey: "absent" },
      placeholder: { storedKey: "wrong", codes: ["wrong-key"] },
      decryption: { isDecryption: true, confirmedBy: "ciphertext" },
      "round-key-given": { storedKey: "round-key", confirmedBy: "given-key", ...asRoundKey("round-key-given", null) },
      "software-last-round": asRoundKey("software-last-round", null),
      "aes-256": {
        codes: ["long-key"],
        decision: expect.stringContaining("first round key"),
        ...asRoundKey("aes-256", 0),
      },
      "two-silent-bytes": { confirmedBy: "ciphertext", decision: expect.stringContaining("14 bytes") },
      "dead-probe": { verdict: "inconclusive", key: null },
    };
    const names = readdirSync(join(directory, "key"));
    expect(names).toEqual(expect.arrayContaining(Object.keys(expectedByCase)));
    for (const name of names) {
      const expected = { verdict: "recovered", key: groundTruth[`key/${name}`].key, ...expectedByCase[name] };
      expect.soft(await runAudit(api, listFiles(join(directory, "key", name))), name).toMatchObject(expected);
    }
  });
}

test("real captures give their whole key", async ({ api }) => {
  const defaultKey = "2b7e151628aed2a6abf7158809cf4f3c";
  const keyInFileName = "0fec9ca47fb2f2fd4df14dcb93aa4967";
  for (const [paths, key] of [
    [listFiles(requireSharedPath("data/captures/project")), defaultKey],
    [listFiles(requireSharedPath("data/captures/jittered")), defaultKey],
    [listFiles(requireSharedPath("data/captures/em-matlab")), "179e481628aed2a6abf7158809cf4f3c"],
    [listFiles(requireSharedPath("data/captures/no-key")), "4834636b33726d346e2d6c3333743432"],
    [[requireSharedPath(`data/other/aes128_sb_ciph_${keyInFileName}.trs`)], keyInFileName],
  ] as const) {
    expect.soft(await runAudit(api, [...paths])).toMatchObject({ verdict: "recovered", key });
  }
});

test("a capture with a single plaintext byte recovers only that key byte", async ({ api }) => {
  const { verdict, bytes, codes } = await runAudit(api, listFiles(requireSharedPath("data/captures/one-byte")));
  expect([verdict, bytes.flatMap(({ byte, guess }) => (guess === null ? [] : [[byte, guess]]))]).toEqual([
    "partial",
    [[0, 0xd0]],
  ]);
  expect(codes).toContain("one-byte");
});

test("the XMEGA needs as few traces as the reference, with its key and without", async ({ api }) => {
  const key = readFileSync(getXmegaPaths()[2]).subarray(-16).toString("hex");
  for (const paths of [getXmegaPaths(), getXmegaPaths().slice(0, 2)]) {
    const report = await runAudit(api, paths);
    expect(report.key).toBe(key);
    expect(report.tracesToKey).toBeLessThanOrEqual(1.15 * 7);
    expect(report.tracesToEnumerable).toBeLessThanOrEqual(1.15 * 2);
    expect([report.tracesToKey, report.tracesToEnumerable]).not.toContain(null);
  }
});

test("the FPGA gives its key by the last round", async ({ api }) => {
  const report = await runAudit(api, [requireSharedPath("data/fpga-em.h5")], false);
  expect([report.confirmedBy, report.bytes[5].value]).toEqual(["ciphertext", "last-round"]);
  expect(report.tracesToEnumerable ?? Infinity).toBeLessThanOrEqual(1.15 * 885);
  expect(report.bytes[5].tracesToKey ?? Infinity).toBeLessThanOrEqual(1.15 * 444);
});

for (const [options, margin] of [
  [[], 1.15],
  [["--desync", "100"], 1.3],
  [["--no-masks"], null],
  [["--stalls", "10"], null],
] as const) {
  test(`the key of a simulated masked round is recovered: ${options.join(" ") || "as it is"}`, async ({ api }) => {
    test.slow();
    const [file, key] = [test.info().outputPath("round.h5"), "4dfbe0f27221fe10a78d4adc8e490469"];
    runPython(requireSharedPath("reference/make_raw_like.py"), file, "--traces", "30000", ...options);
    const report = await runAudit(api, [file], false);
    rmSync(file);
    expect(report.key).toBe(key);
    if (margin === null) return;
    expect(report.tracesToEnumerable ?? Infinity).toBeLessThanOrEqual(margin * 35);
    expect(report.tracesToKey ?? Infinity).toBeLessThanOrEqual(margin * 96);
  });
}

test("an audit is saved without its key, reopens, and exports a reusable profile", async ({ api }) => {
  const result = await api.evaluate(async () => {
    const data = { simulated: { wholeKey: true, masked: false, traces: 3_600 } };
    const run = stillpoint.audit({ data, networks: false });
    const types = new Set<string>();
    for await (const { type } of run) types.add(type);
    const report = await run.report;
    const savedJson = stillpoint.saveRun(report);
    const getCode = (error: { code: string }) => error.code;
    return {
      report,
      types: [...types].sort(),
      savedJson,
      reopened: await stillpoint.openAudit(savedJson),
      savedKey: (await stillpoint.openAudit(stillpoint.saveRun(report, { withKey: true }))).key,
      profileKey: (await stillpoint.audit({ data, profile: await run.profile() }).report).key,
      errorCodes: await Promise.all([
        stillpoint.openRun(savedJson).report.catch(getCode),
        stillpoint.audit({ data, bytes: [16] }).report.catch(getCode),
        stillpoint.audit({ data, profile: new Blob(["no profile"]) }).report.catch(getCode),
      ]),
    };
  });
  const { report, reopened } = result;
  expect(report.key).toMatch(/^[0-9a-f]{32}$/);
  expect(result).toMatchObject({ types: ["loading", "report"], savedKey: report.key, profileKey: report.key });
  expect(result.savedJson).not.toContain(report.key);
  expect(reopened).toMatchObject({ key: null, verdict: "recovered", decision: report.decision, rank: report.rank });
  expect(reopened.bytes.map(({ guess, scores }) => [guess, scores.length])).toEqual(Array(16).fill([null, 0]));
  expect(result.errorCodes).toEqual(["invalid-run", "invalid-settings", "damaged-file"]);
});
