// Changing the stopping rule after training, and the detail views of a run.
import { expect, QUICK_RUN, test } from "./driver.ts";

const EIGHT_EPOCHS = { ...QUICK_RUN, "training.epochs": 8, "training.learningRate": 0.005, "stop.halt": false };

test("the rule controls update the decision without retraining, and match a fresh run", async ({ ui, page }) => {
  await ui.openPage(EIGHT_EPOCHS);
  const first = await ui.train();
  await ui.waitForDecision(() => ui.fillField("w", 2));
  await ui.waitForDecision(() => ui.fillField("Persistence", 0.9));
  await ui.waitForDecision(() => ui.fillField("v", 200));
  const updatedReport = await ui.waitForDecision(() => ui.fillField("Patience", 5));
  expect(updatedReport.settings.stop).toMatchObject({ case: "greedy", w: 2, v: 200, persistence: 0.9, patience: 5 });
  expect(updatedReport.stopEpoch).toBeGreaterThan(first.stopEpoch!);
  await expect(ui.decision).toHaveText(updatedReport.decision);
  expect(await page.evaluate(() => recordedEvents.epoch.length)).toBe(8);
  expect((await ui.train()).decision).toBe(updatedReport.decision);

  await ui.fillField("v", 9_999);
  await expect(ui.alert).toContainText("“v” is 9,999");
  await expect(ui.decision).toHaveText(updatedReport.decision);
});

test("an empty patience field shows Rust's default for each stopping case", async ({ ui }) => {
  for (const name of ["soft", "greedy", "best"]) {
    await ui.openPage({ ...QUICK_RUN, "training.epochs": 1, "stop.case": name, "stop.v": 100 });
    await expect(ui.getField("Patience")).toHaveAttribute(
      "placeholder",
      String((await ui.train()).settings.stop.patience),
    );
  }
  const soft = await ui.waitForDecision(() => ui.getField("Soft").check());
  expect(soft.settings.stop).toMatchObject({ case: "soft", v: null, patience: 3 });
});

test("the area of hit can be changed by its handles, by the keyboard and by dragging it", async ({ ui, page }) => {
  const [wSlider, vSlider] = [/\(w\)/, /\(v\)/].map((name) => page.getByRole("slider", { name }));
  const readNumber = async (label: string): Promise<number> => Number(await ui.getField(label).inputValue());
  await ui.openPage(EIGHT_EPOCHS);
  await ui.train();

  await ui.dragMouse(wSlider, [0.5, 0.5], [0.5, -3]);
  const w = await readNumber("w");
  expect(w).toBeGreaterThan(1);
  await expect(ui.decision).toContainText(new RegExp(`at or below ${w} .* is found with`));
  await expect(ui.getField("Soft")).toBeChecked();

  await wSlider.press("ArrowUp");
  await expect(ui.decision).toContainText(`at or below ${w + 1} `);
  await vSlider.press("ArrowRight");
  await expect(ui.getField("Greedy")).toBeChecked();
  const v = await readNumber("v");
  await expect(vSlider).toHaveAttribute("aria-valuenow", String(v));

  await ui.dragMouse(ui.getPlotArea("entropy"), [0.6, 0.95], [0.9, 0.85]);
  expect([(await readNumber("v")) > v, (await readNumber("w")) > w + 1]).toEqual([true, true]);
  await expect(ui.decision).toContainText(`from ${await readNumber("v")} to`);
  expect(await page.evaluate(() => recordedEvents.epoch.length)).toBe(8);
});

test("Keep training continues past the stop, and keeps stopEpoch", async ({ ui }) => {
  await ui.openPage({ ...QUICK_RUN, "training.epochs": 12 });
  const stopped = await ui.train();
  expect(stopped.epochs.length).toBeLessThan(12);
  const continued = await ui.waitForDecision(() => ui.clickButton("Keep training"));
  expect([continued.epochs.length, continued.stopEpoch]).toEqual([12, stopped.stopEpoch]);
  await expect(ui.epochCells).toHaveCount(12);
  await expect(ui.getButton("Keep training")).toHaveCount(0);
  await expect(ui.getButton("Train")).toBeFocused();
});

test("a manually stopped run accepts a new rule, and continues to one more decision", async ({ ui, page }) => {
  await ui.openPage({ ...EIGHT_EPOCHS, "training.epochs": 6 });
  await ui.clickButton("Step");
  await expect(ui.getButton("Resume")).toBeVisible();
  expect((await ui.waitForDecision(() => ui.clickButton("Stop"))).epochs).toHaveLength(1);
  expect((await ui.waitForDecision(() => ui.fillField("Patience", 2))).test).not.toBeNull();
  const report = await ui.waitForDecision(() => ui.clickButton("Keep training"));
  await ui.selectTab("Epochs");
  await ui.clickButton("Compare the rules");
  await expect(page.getByRole("table", { name: "Rival rules" })).toBeVisible();
  expect([report.epochs.length, await page.evaluate(() => recordedEvents.decision.length)]).toEqual([6, 3]);
});

test("the heat map paints GE, and picking an epoch there shows its curve", async ({ ui, page }) => {
  await ui.openPage({ ...EIGHT_EPOCHS, theme: "light" });
  const { stopEpoch } = await ui.train();
  await ui.selectTab("Epochs");
  await expect(ui.getCaption("heat-map")).toContainText(`The rule fires at epoch ${stopEpoch}`);
  const readTopRightPixel = (canvas: HTMLCanvasElement): number[] => [
    ...canvas.getContext("2d")!.getImageData(canvas.width - 30, 50, 1, 1).data,
  ];
  // The colour of GE 0: the last epoch, with many traces.
  await expect
    .poll(() => page.getByTestId("heat-map").locator("canvas").evaluate(readTopRightPixel))
    .toEqual([18, 48, 110, 255]);

  await ui.dragMouse(ui.getPlotArea("heat-map"), [1.5 / 8, 0.5], [1.5 / 8, 0.5]);
  await expect(ui.getCaption("entropy")).toContainText("Epoch 2:");
  await expect(ui.epochCells.nth(1)).toBeChecked();
});

test("the rule comparison lists every rule, and updates when the rule changes", async ({ ui, page }) => {
  const rows = page.getByRole("table", { name: "Rival rules" }).locator("tbody tr");
  await ui.openPage(EIGHT_EPOCHS);
  const { stopEpoch, test: testCurve } = await ui.train();
  await ui.selectTab("Epochs");
  await ui.clickButton("Compare the rules");
  await expect(rows.locator("th")).toHaveText([
    "Soft",
    "Greedy",
    "Best",
    "Key-rank",
    "Mutual information",
    "Validation loss",
    "Last epoch",
  ]);
  const expectedCount = `${testCurve!.tracesToKey} (${testCurve!.found!.low} to ${testCurve!.found!.high})`;
  await expect(rows.first().locator("td")).toHaveText([`${stopEpoch}`, expectedCount, /soft case/]);
  await expect(rows.nth(4)).toContainText("grows on pure noise");
  await expect(ui.getCaption("key-rank")).toContainText("The key-rank rule picks epoch");

  const earlierStop = await ui.waitForDecision(() => ui.fillField("Patience", 1));
  expect(earlierStop.stopEpoch).toBeLessThan(stopEpoch!);
  await expect(rows.first().locator("td").first()).toHaveText(`${earlierStop.stopEpoch}`);
});

test("the true key separates from the other candidates as the slider adds traces", async ({ ui }) => {
  await ui.openPage(QUICK_RUN);
  await ui.train();
  await ui.selectTab("The attack");
  await expect(ui.getCaption("candidates")).toContainText(/After 1 trace the true key 0x\w\w has rank [1-9]/);
  await ui.getField("Add traces").press("End");
  await expect(ui.getCaption("candidates")).toContainText(/After 1,000 traces the true key 0x\w\w has rank 0;/);
  await expect(ui.getCaption("race")).toContainText("the true key leads from");
});
