// Files and links saved by earlier releases. Commit 9abfd79 wrote run-1, links-1 and weights-1, and 60bdd61 the others.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "../page/driver.ts";

const readStoredFile = (name: string): string => readFileSync(join(import.meta.dirname, name), "utf8");

for (const name of ["soft", "best", "inconclusive"]) {
  test(`a run saved in format 1 opens completely, and is unchanged by a reverted rule change: ${name}`, async ({
    api,
  }) => {
    const savedJson = readStoredFile(`run-1-${name}.json`);
    const { opened, restored } = await api.evaluate(async (savedJson) => {
      const run = stillpoint.openRun(savedJson);
      const report = await run.report;
      const { case: rule, patience, w } = report.settings.stop;
      const updated = stillpoint.saveRun(await run.setRule({ case: "soft", patience: 1, w: 200 }));
      const restored = await stillpoint.openRun(updated).setRule({ case: rule, patience, w });
      return { opened: JSON.parse(stillpoint.saveRun(report)), restored: JSON.parse(stillpoint.saveRun(restored)) };
    }, savedJson);
    // The decision text is regenerated, and its first sentence still states how training ended.
    const { decision, ...rest } = JSON.parse(savedJson);
    expect(opened).toMatchObject({ ...rest, formatVersion: 3, baseline: null });
    expect([opened.settings, opened.asked].map(({ training }) => training.initialization)).toEqual([
      "glorot",
      "glorot",
    ]);
    expect(opened.decision.split(". ")[0]).toBe(decision.split(". ")[0]);
    expect(restored).toEqual({ ...opened, comparison: null });
  });
}

test("a run saved in format 1 has an editable rule, and no weights", async ({ api }) => {
  const { before, updated, errorCode } = await api.evaluate(async (savedJson) => {
    const run = stillpoint.openRun(savedJson);
    const [before, updated] = [await run.report, await run.setRule({ patience: 1 })];
    return { before, updated, errorCode: await run.weights().catch((error) => error.code) };
  }, readStoredFile("run-1-soft.json"));
  expect([updated.stopEpoch, updated.test, errorCode]).toEqual([before.stopEpoch! - 2, null, "no-traces"]);
});

for (const [index, { hash, numbers }] of JSON.parse(readStoredFile("links-1.json")).entries()) {
  test(`link ${index + 1} of version 1 gives the network's numbers as before`, async ({ ui, page }) => {
    await page.goto(ui.url + hash);
    const { stopEpoch, keptEpoch, epochs, test } = await ui.train();
    expect({
      stopEpoch,
      keptEpoch,
      losses: epochs.map(({ loss }) => loss),
      evidence: epochs.map(({ evidence }) => evidence),
      tracesToKey: epochs.map(({ tracesToKey }) => tracesToKey),
      test: [test!.tracesToKey, test!.tracesToZero, test!.evidence],
    }).toEqual(numbers);
  });
}

for (const name of ["soft", "inconclusive", "search"]) {
  test(`a run saved in format 2 opens completely, with Glorot initialization: ${name}`, async ({ api }) => {
    const savedJson = readStoredFile(`run-2-${name}.json`);
    const opened = await api.evaluate(
      async (savedJson) => stillpoint.saveRun(await stillpoint.openRun(savedJson).report),
      savedJson,
    );
    // `decision` and `causes` are regenerated. A reopened search cannot display its other runs.
    const { decision, causes, ...rest } = JSON.parse(savedJson.replaceAll('"canShow":true', '"canShow":false'));
    expect(JSON.parse(opened)).toMatchObject({
      ...rest,
      formatVersion: 3,
      decision: expect.stringContaining(decision.split(". ")[0]),
      causes: causes.map(({ code }: { code: string }) => ({ code })),
    });
    const withoutAdvice = JSON.stringify({ ...JSON.parse(opened), causes: [] });
    expect(new Set(withoutAdvice.match(/(?<="initialization":")[^"]+/g))).toEqual(new Set(["glorot"]));
  });
}

for (const [name, verdictLabel] of [
  ["partial", "Some bytes found"],
  ["with-key", "Key recovered"],
]) {
  test(`an audit saved in format 1 opens completely, with its leaks as correlations: ${name}`, async ({ api }) => {
    const savedJson = readStoredFile(`audit-1-${name}.json`);
    const opened = await api.evaluate(
      async (savedJson) => JSON.parse(stillpoint.saveRun(await stillpoint.openAudit(savedJson), { withKey: true })),
      savedJson,
    );
    const expected = JSON.parse(savedJson);
    for (const byte of expected.bytes)
      byte.leak = byte.leak.map((square: number) => expect.closeTo(Math.sqrt(square), 6));
    expect(opened).toMatchObject({ ...expected, formatVersion: 2, verdictLabel });
    expect(opened.asked.training.initialization).toBe("glorot");
  });
}

for (const [name, simulated, expectedBytes] of [
  ["profile-1", { traces: 3_000, samples: 200, wholeKey: true }, [2, 9]],
  ["weights-2", { traces: 3_000, samples: 56, noise: 2 }, [2]],
] as const) {
  test(`${name} still attacks the device that it was learnt from`, async ({ api }) => {
    const content = [...readFileSync(join(import.meta.dirname, `${name}.safetensors`))];
    const { bytes, storedKey } = await api.evaluate(
      ([content, simulated]) =>
        stillpoint.audit({ data: { simulated }, profile: new Blob([Uint8Array.from(content)]) }).report,
      [content, simulated] as const,
    );
    expect([bytes.filter(({ isFound }) => isFound).map(({ byte }) => byte), storedKey]).toEqual([
      expectedBytes,
      "fits",
    ]);
  });
}

for (const [index, { hash, settings }] of JSON.parse(readStoredFile("links-2.json")).entries()) {
  test(`link ${index + 1} of version 2 keeps its settings`, async ({ ui, page }) => {
    await page.goto(ui.url + hash);
    const { asked } = await ui.train();
    expect(asked).toEqual({ ...settings, training: { ...settings.training, initialization: "glorot" } });
    await expect(page).toHaveURL(/#v=3&.*training\.initialization=glorot/);
  });
}

test("a link of version 2 that names only a preset keeps that preset's earlier learning rate", async ({ ui }) => {
  await ui.openPage({ v: 2, preset: "greedy" });
  await expect(ui.getField("Learning rate")).toHaveValue("0.00004");
});

test("a run saved in format 1 under its training key has its verdict marked unchecked", async ({ api }) => {
  const saved = JSON.stringify({ ...JSON.parse(readStoredFile("run-1-soft.json")), sameKey: true });
  const { verdict, isKeyUnchecked, summary } = await api.evaluate((saved) => stillpoint.openRun(saved).report, saved);
  expect([verdict, isKeyUnchecked, summary.verdictLabel]).toEqual(["recovered", true, "Recovered, key unchecked"]);
});
