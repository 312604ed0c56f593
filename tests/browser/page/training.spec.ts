// The main workflow: start training, monitor progress and read the decision.
import { ENDLESS_RUN, expect, QUICK_RUN, test } from "./driver.ts";

test("the page shows the curve, the hits, the loss, the engine and the API's decision", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "training.learningRate": 0.0005 });
  await ui.fillField("Persistence", 0.95);
  await ui.fillField("Patience", 2);
  const report = await ui.train();
  const [stop, last] = [report.stopEpoch!, report.epochs.at(-1)!];
  const { low, high } = report.test!.found!;

  expect(report.settings.stop).toMatchObject({ persistence: 0.95, patience: 2 });
  await expect(ui.decision).toHaveText(report.decision);
  await expect(ui.decision).toHaveRole("status");
  await expect(ui.decision).toContainText(`Stopped at epoch ${stop}`);
  await expect(page.getByTestId("verdict")).toHaveText("Key byte recovered");
  await expect(page.getByTestId("engine")).toHaveText(`CPU. ${report.engineReason}`);
  await expect(ui.getCaption("entropy")).toContainText(
    `Epoch ${stop}: the network's GE stays below 1 from ${last.tracesToKey} validation traces`,
  );
  await expect(ui.getCaption("test")).toContainText(
    `Network: GE stays below 1 from ${report.test!.tracesToKey} test traces (95% interval: ${low} to ${high}).`,
  );
  await expect(ui.getCaption("loss")).toContainText("chance is 5.55");
  await expect(ui.getCaption("success")).toHaveText(report.success!);
  await expect(page.getByTestId("reason")).toContainText("Patience: 2 of 2 hits in a row");
  expect(await ui.epochCells.evaluateAll((cells) => cells.map((cell) => cell.ariaLabel))).toEqual(
    report.epochs.map(({ epoch, hit }) => `Epoch ${epoch}: ${hit ? "hit" : "miss"}${epoch === stop ? ", stop" : ""}`),
  );
  for (const figure of await page.getByRole("figure").all()) await expect(figure).toContainText("simulated");

  await ui.epochCells.first().check();
  expect(report.epochs[0].hit).toBe(false);
  await expect(page.getByTestId("reason")).toContainText(`Epoch 1 is a miss. ${report.epochs[0].reason}`);
});

test("step, resume, pause, stop and reset", async ({ ui, page }) => {
  const progress = page.getByTestId("progress");
  await ui.openPage(ENDLESS_RUN);
  for (const epoch of [1, 2]) {
    await ui.clickButton("Step");
    await expect(progress).toContainText(`Paused. Epoch ${epoch} of 10,000`);
    await expect(ui.epochCells).toHaveCount(epoch);
  }
  await expect(ui.decision).toBeEmpty();
  await ui.clickButton("Resume");
  await expect(progress).toContainText(/at most .* left/);
  await expect(ui.epochCells.nth(5)).toBeAttached();
  await ui.clickButton("Pause");
  await expect(progress).toContainText("Paused");

  const report = await ui.waitForDecision(() => ui.clickButton("Stop"));
  expect(report.test).not.toBeNull();
  await expect(ui.decision).toHaveText(report.decision);
  await ui.clickButton("Reset");
  await expect(ui.epochCells).toHaveCount(0);
  await expect(ui.decision).toBeEmpty();
});

test("training goes on while no frame is drawn, as in a background tab", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  await page.evaluate(() => void Object.assign(globalThis, { requestAnimationFrame: () => 0 }));
  await ui.getButton("Train").dispatchEvent("click");
  await expect(ui.decision).toContainText("the key byte is found");
});

test("a plot is drawn at most once a frame", async ({ ui, page }) => {
  await ui.openPage({
    ...QUICK_RUN,
    "simulated.traces": 600,
    "simulated.samples": 28,
    "training.epochs": 200,
    "stop.halt": false,
  });
  const draws = await page.evaluateHandle(() => {
    const draws = { maxPerFrame: 0, all: 0, thisFrame: new Map<unknown, number>() };
    const { clearRect } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.clearRect = function (...box) {
      const count = (draws.thisFrame.get(this) ?? 0) + 1;
      draws.thisFrame.set(this, count);
      [draws.maxPerFrame, draws.all] = [Math.max(draws.maxPerFrame, count), draws.all + 1];
      clearRect.apply(this, box);
    };
    const resetEachFrame = (): void => {
      draws.thisFrame.clear();
      requestAnimationFrame(resetEachFrame);
    };
    resetEachFrame();
    return draws;
  });
  await ui.train();
  await expect(ui.epochCells).toHaveCount(200);
  await expect.poll(() => draws.evaluate(({ all }) => all)).toBeGreaterThan(0);
  expect(await draws.evaluate(({ maxPerFrame }) => maxPerFrame)).toBe(1);
});

test("an invalid setting is reported, and the last run is kept", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  const { decision } = await ui.train();
  await ui.toggleSection("Training");
  await ui.fillField("Batch size", "");
  await expect(ui.alert).toContainText("“Batch size”");
  await expect(ui.getField("Batch size")).toHaveValue("50");

  await ui.fillField("Batch size", 0);
  await ui.clickButton("Train");
  await expect(ui.alert).toContainText("“Batch size” is 0");
  await expect(ui.getField("Batch size")).toHaveAttribute("aria-invalid", "true");
  await expect(ui.decision).toHaveText(decision);
  await expect(page.getByText("This run used other traces or settings")).toBeVisible();
  expect((await ui.waitForDecision(() => ui.fillField("Patience", 1))).test).not.toBeNull();

  await ui.fillField("Batch size", 25);
  expect((await ui.train()).settings.training.batchSize).toBe(25);
  await expect(ui.alert).toHaveCount(0);
});

test("a slow run is announced before it starts", async ({ ui, page }) => {
  await ui.openPage({ preset: "soft" });
  await ui.toggleSection("Training");
  await ui.getField("Model").selectOption("jitter");
  await expect(page.getByText(/expect about .* an epoch/)).toBeVisible();
});

test("a diverged network is reported, and the baseline determines the verdict", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "training.learningRate": 1e30, "simulated.leak": "none" });
  await ui.train();
  await expect(page.getByTestId("verdict")).toHaveText("Diverged");

  await ui.openPage({ ...QUICK_RUN, "training.learningRate": 1e30 });
  await ui.train();
  await expect(page.getByTestId("verdict")).toHaveText("Recovered by the baseline only");
  await expect(ui.decision).toContainText(/diverged/i);
  await ui.selectTab("Export");
  expect((await ui.downloadFile("Curves (CSV)")).content.toString()).toContain('"baseline test"');
});

test("an inconclusive run gives its causes, a control, and a setting to try", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "simulated.byte": 7, "training.epochs": 5 });
  const report = await ui.train();
  const causes = page.getByTestId("causes").getByRole("listitem");
  await expect(page.getByTestId("verdict")).toHaveText("Inconclusive");
  await expect(causes).toContainText(report.causes.map(({ message }) => message));

  await ui.clickButton("Run a control");
  await expect(page.getByTestId("control")).toContainText(/not found.*control run on shuffled labels/);
  await expect(ui.decision).toHaveText(report.decision);

  const next = await ui.waitForDecision(() => causes.first().getByRole("button", { name: "Try this" }).click());
  expect([next.settings.target.byte, next.verdict]).toEqual([7, "recovered"]);
});

test("fast epochs all dispatch events, and are rendered at most once per frame", async ({ ui, page }) => {
  await ui.openPage({ ...ENDLESS_RUN, "simulated.traces": 120, "simulated.samples": 28, "training.epochs": 500 });
  const counts = await page.evaluateHandle(() => {
    const counts = { frameCount: 0, updateCount: 0 };
    const countFrame = (): void => void (counts.frameCount++, requestAnimationFrame(countFrame));
    countFrame();
    document.querySelector("stillpoint-evaluator")!.addController({ hostUpdated: () => counts.updateCount++ });
    return counts;
  });
  const report = await ui.train();
  const { frameCount, updateCount } = await counts.jsonValue();
  expect(report.epochs.map(({ epoch }) => epoch)).toEqual(Array.from({ length: 500 }, (_, index) => index + 1));
  expect(await page.evaluate(() => recordedEvents.epoch.length)).toBe(500);
  // The start and the decision are rendered immediately, without waiting for a frame.
  expect(updateCount).toBeLessThan(frameCount + 50);
});

test("every epoch of a long run can be reached in the strip", async ({ ui, page }) => {
  await ui.openPage({ ...ENDLESS_RUN, "simulated.traces": 120, "simulated.samples": 28, "training.epochs": 330 });
  await ui.train();
  const seenLabels = new Set<string | null>();
  for (const buttonName of ["Later epochs", "Earlier epochs"]) {
    await ui.getButton(buttonName).click({ force: true });
    await expect(ui.getButton(buttonName)).toBeDisabled();
    for (const label of await ui.epochCells.evaluateAll((cells) => cells.map((cell) => cell.ariaLabel)))
      seenLabels.add(label);
  }
  expect(seenLabels.size).toBe(330);
  await expect(page.getByText("Epochs 1 to 200, of 330")).toBeVisible();
});
