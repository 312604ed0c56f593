// Each preset must produce the results that its description claims.
import type * as Api from "../../../www/src/index.ts";
import { expect, test, type EvaluatorPage } from "./driver.ts";

async function runPreset(ui: EvaluatorPage, title: string, expectedText: string): Promise<Api.Report> {
  await ui.openPage();
  await ui.clickButton(title);
  await expect(ui.page.getByTestId("story")).toContainText(expectedText);
  return ui.train();
}

test("the first screen explains itself, and one press breaks an unprotected device", async ({ ui, page }) => {
  await ui.openPage();
  await expect(
    page.getByText(/^\s*See whether .* AES key.* go nowhere\.\s*$/s).filter({ visible: true }),
  ).toBeInViewport();
  await expect(ui.getButton("Train")).toBeInViewport();
  await expect(page.locator("details[open]")).toHaveCount(0);
  for (const term of ["w", "v", "Persistence", "Patience"])
    await expect(ui.getField(term)).toHaveAccessibleDescription(/.{20}/);
  await expect(page.getByTestId("entropy")).toContainText("The mean rank of the true key byte");
  await expect(page.getByTestId("guide").getByRole("link", { name: /ASCAD/ })).toBeVisible();
  await expect(page.getByTestId("story")).toContainText("Within a few epochs, a few dozen traces");

  const { verdict, stopEpoch, test: testCurve, data, baseline } = await ui.train();
  expect([verdict, data.simulated?.masked]).toEqual(["recovered", false]);
  expect(stopEpoch).toBeLessThan(15);
  expect(testCurve!.tracesToKey).toBeLessThan(60);
  expect(baseline!.method).toBe("template");
  expect(baseline!.test.found!.traces).toBeLessThan(testCurve!.tracesToKey!);
  await expect(ui.decision).toContainText("The traces are simulated.");
});

test("masked", async ({ ui }) => {
  const { verdict, epochs, stopEpoch, data, baseline } = await runPreset(
    ui,
    "Masked",
    "first finds nothing, then learns",
  );
  expect([verdict, data.simulated?.masked, epochs[0].tracesToKey, epochs[1].tracesToKey]).toEqual([
    "recovered",
    true,
    null,
    null,
  ]);
  expect(stopEpoch).not.toBeNull();
  expect([baseline!.method, baseline!.test.found]).toEqual([
    expect.stringMatching(/shares|covariance/),
    expect.anything(),
  ]);
  await ui.selectTab("Traces and leakage");
  await expect(ui.getCaption("snr")).toContainText("through its masked shares");
});

test("the paper's soft case", async ({ ui }) => {
  const { verdict, stopEpoch, settings, data } = await runPreset(ui, "The paper's soft case", "long before epoch 50");
  expect([verdict, data.shape.rows, data.shape.samples]).toEqual(["recovered", 60_000, 700]);
  expect(settings.stop).toMatchObject({ case: "soft", w: 0, persistence: 1, patience: 3, attackTraces: 5_000 });
  expect(stopEpoch).toBeLessThan(30);
});

test("greedy search", async ({ ui, page }) => {
  const { settings, stopEpoch } = await runPreset(ui, "Greedy search", "The first combinations miss it");
  expect(settings.stop).toMatchObject({ case: "greedy", v: 100, persistence: 0.95 });
  expect(stopEpoch).not.toBeNull();
  await expect(page.getByTestId("search-decision")).toContainText(/Combination [34] of 16 met the goal/);
});

test("overtraining", async ({ ui }) => {
  const { epochs, method, tracesToKey } = await runPreset(ui, "Overtraining", "far more traces than at its best");
  const traceCounts = epochs.map(({ found }) => found?.traces ?? Infinity);
  expect(epochs).toHaveLength(50);
  expect(epochs[49].loss).toBeLessThan(epochs[9].loss);
  expect(Math.min(...traceCounts.slice(-5))).toBeGreaterThan(2 * Math.min(...traceCounts));
  expect(method).toBe("template");
  expect(tracesToKey).toBeLessThan(Math.min(...traceCounts));
});

test("no leak", async ({ ui, page }) => {
  const { verdict, epochs, baseline } = await runPreset(ui, "No leak", "no epoch is a hit");
  expect([verdict, epochs.some(({ hit }) => hit)]).toEqual(["inconclusive", false]);
  await expect(page.getByTestId("verdict")).toHaveText("Inconclusive");
  expect(baseline!.test.found).toBeNull();

  // With Glorot initialization, GE ends below 1 in some epoch by chance. No caption may report a recovered key.
  const falsePositiveSettings = { preset: "no-leak", "training.initialization": "glorot" };
  await ui.openPage(falsePositiveSettings);
  const falsePositiveEpoch = (await ui.train()).epochs.find(({ tracesToKey }) => tracesToKey !== null)!;
  await ui.epochCells.nth(falsePositiveEpoch.epoch - 1).check();
  await expect(ui.getCaption("entropy")).toContainText("too weak to tell that from luck");
  await ui.selectTab("Epochs");
  await expect(ui.getCaption("key-rank")).toHaveText("No epoch has found the key yet.");
  await expect(ui.getCaption("heat-map")).toContainText("in 0 of 20 epochs");
  await expect(page.getByTestId("summary").locator("b")).toHaveCount(0);
  await ui.navigateToHash({ ...falsePositiveSettings, controls: "compare" });
  await ui.clickButton("Compare the rules");
  const counts = page.getByRole("table", { name: "Rival rules" }).locator("tbody td:nth-of-type(2)");
  await expect(counts).toHaveText(Array(7).fill(/^(not found)?$/));
});

test("the search and the rule comparison appear only in their own presets", async ({ ui, page }) => {
  await ui.openPage();
  await ui.selectTab("Epochs");
  for (const [title, searchTabCount, compareButtonCount] of [
    ["Unprotected", 0, 0],
    ["Overtraining", 0, 1],
    ["Greedy search", 1, 0],
  ] as const) {
    await ui.clickButton(title);
    await ui.selectTab("Epochs");
    await expect(page.getByRole("tab", { name: "Grid search" })).toHaveCount(searchTabCount);
    await expect(ui.getButton("Compare the rules")).toHaveCount(compareButtonCount);
  }
});

test("the whole key", async ({ ui, page }) => {
  await ui.openPage();
  await ui.clickButton("The whole key");
  await expect(page.getByTestId("story")).toContainText("the whole key needs more traces than a typical byte");
  await expect(ui.getByteCell(15)).toBeDisabled();
  const { verdict, bytes, tracesToKey } = await ui.waitForAudit(() => ui.clickButton("Audit"));
  expect([verdict, bytes.filter(({ isFound }) => isFound).length]).toEqual(["recovered", 16]);
  expect(new Set(bytes.map(({ leak }) => leak.indexOf(Math.max(...leak)))).size).toBe(16);
  expect(tracesToKey).toBeGreaterThan(bytes.map((byte) => byte.tracesToKey!).sort((a, b) => a - b)[8]);
  await expect(page.getByTestId("audit").locator(".heading").first()).toContainText("simulated");

  await ui.getByteCell(9).check();
  const run = await ui.waitForDecision(() => ui.clickButton("Train on byte 9"));
  expect([run.verdict, run.settings.target.byte, run.settings.subset.samples]).toEqual([
    "recovered",
    9,
    bytes[9].window,
  ]);
  await expect(ui.getStaleNote("audit")).toHaveCount(0);
});

test("shifted traces", async ({ ui, page }) => {
  const aligned = await runPreset(ui, "Shifted traces", "needs over ten times the traces");
  await expect(page.getByTestId("traces").locator("canvas")).toBeVisible();
  await expect(page.getByTestId("aligned").locator("canvas")).toBeVisible();
  await ui.getField("Align").selectOption("off");
  await expect(ui.getStaleNote()).toBeVisible();
  await expect(page.getByTestId("traces")).toBeVisible();
  await expect(page.getByTestId("aligned")).toHaveCount(0);
  const shifted = await ui.train();
  expect([aligned.verdict, shifted.verdict]).toEqual(["recovered", "recovered"]);
  expect(shifted.tracesToKey).toBe(
    Math.min(shifted.test!.tracesToKey ?? Infinity, shifted.baseline!.test.tracesToKey!),
  );
  expect(shifted.tracesToKey).toBeGreaterThan(10 * aligned.tracesToKey!);
});

test("a user's file gets the API's defaults, or the best case when evaluating", async ({ ui, page, files }) => {
  await ui.openPage();
  await ui.clickButton("Shifted traces");
  await ui.fillField("Patience", 2);
  await ui.chooseFiles(files("hdf5-clean"));
  const { settings } = await ui.train();
  const defaultSettings = await page.evaluate(
    async (url) => ((await import(url)) as typeof Api).defaults.settings,
    `${ui.url}stillpoint.js`,
  );
  expect({ ...settings, subset: null }).toEqual({
    ...defaultSettings,
    subset: null,
    stop: { ...defaultSettings.stop, patience: 2, attackTraces: 60, finalTraces: 5_000 },
  });

  const updatedReport = await ui.waitForDecision(() => ui.clickButton("Evaluate my traces"));
  expect([updatedReport.data.name, updatedReport.settings.stop.case]).toEqual(["HDF5, 800 × 40", "best"]);
  await expect(ui.getField("Best")).toBeChecked();
  await ui.chooseFiles(files("npz"));
  await expect(page.getByTestId("source")).toContainText("a.npz");
  const best = await ui.train();
  expect([best.data.name, best.settings.stop.case]).toEqual([expect.stringContaining("NumPy"), "best"]);
});
