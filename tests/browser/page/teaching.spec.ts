// Answers each question in docs/teaching.md, in order, using only the page.
import { expect, SMALL_CHARTS_TITLE, test, type EvaluatorPage } from "./driver.ts";

/** Trains, and returns the cells of the strongest attack's row in the decision. */
async function trainAndReadStrongest(ui: EvaluatorPage): Promise<string[]> {
  await ui.train();
  const row = ui.page.getByTestId("summary").getByRole("row", { name: "strongest" });
  await expect(row).toBeVisible();
  return row.locator("th, td").allInnerTexts();
}

test("twice the noise costs about four times the traces", async ({ ui }) => {
  await ui.openPage();
  await ui.toggleSection("Simulated device");
  const counts = [];
  for (const noise of [3, 6]) {
    await ui.fillField("Noise", noise);
    counts.push(parseInt((await trainAndReadStrongest(ui))[1]));
  }
  expect(counts[1] / counts[0]).toBeGreaterThan(2);
  expect(counts[1] / counts[0]).toBeLessThan(8);
});

test("a window with one share fails, and the page says why", async ({ ui, page }) => {
  await ui.openPage({ preset: "masked", "subset.samples": "150,200" });
  await ui.selectTab("Traces and leakage");
  await expect(ui.getCaption("snr")).toContainText(/one share/i);
  const { causes } = await ui.train();
  expect(causes[0].code).toBe("one-share");
  await expect(page.getByTestId("verdict")).toHaveText("Inconclusive");
  await expect(page.getByTestId("causes").getByRole("listitem").first()).toContainText(/share/);
});

test("a lower persistence turns a miss into a hit, and the miss gave its reason", async ({ ui, page }) => {
  await ui.openPage({ preset: "overtraining" });
  const strict = await ui.train();
  const lenient = await ui.waitForDecision(() => ui.fillField("Persistence", 0.95));
  const changedEpoch = strict.epochs.find(({ hit }, index) => !hit && lenient.epochs[index].hit)!;
  await ui.epochCells.nth(changedEpoch.epoch - 1).check();
  await expect(page.getByTestId("reason")).toContainText(`Epoch ${changedEpoch.epoch} is a hit.`);
  await ui.waitForDecision(() => ui.fillField("Persistence", 1));
  await expect(page.getByTestId("reason")).toContainText(
    `Epoch ${changedEpoch.epoch} is a miss. ${changedEpoch.reason}`,
  );
});

test("the weight seed changes the network's trace count, and not the template's", async ({ ui }) => {
  await ui.openPage();
  await ui.toggleSection("Training");
  await ui.toggleSection(SMALL_CHARTS_TITLE);
  const captions = [];
  for (const seed of [1, 2]) {
    await ui.fillField("Seed of the weights", seed);
    await ui.train();
    captions.push((await ui.getCaption("test").innerText()).split("Template: "));
  }
  expect(captions[0][0]).not.toBe(captions[1][0]);
  expect([captions[0][1], captions[1][1]]).toEqual([expect.stringContaining("95% interval"), captions[0][1]]);
});

test("a leak of the plaintext alone gives no key, and the page says why", async ({ ui, page }) => {
  await ui.openPage();
  await ui.toggleSection("Simulated device");
  await ui.getField("Leaks").selectOption("plaintext");
  const { causes } = await ui.train();
  expect(causes[0].code).toBe("plaintext-only");
  await expect(page.getByTestId("verdict")).toContainText("Inconclusive");
  await expect(page.getByTestId("causes").getByRole("listitem").first()).toContainText("plaintext");
});

test("stopping by the test set is flagged, with an explanation of its bias", async ({ ui }) => {
  await ui.openPage();
  await ui.toggleSection("Attacks");
  await ui.getField("Stop by").selectOption("test");
  await ui.train();
  await expect(ui.decision).toContainText(/paper's protocol/);
  await expect(ui.getField("Stop by")).toHaveAccessibleDescription(
    /the same traces then choose the epoch and judge it/,
  );
});

test("an overtrained network is a faulty model, not a resistant device", async ({ ui, page }) => {
  await ui.openPage({ preset: "overtraining" });
  expect((await trainAndReadStrongest(ui))[0]).toContain("Template");
  await expect(ui.decision).toContainText(/Network: .* Template: the key byte is found with \d+/);
  await expect(page.getByTestId("verdict")).toHaveText("Key byte recovered");
});
