// The device's verdict as the page shows it.
import { expect, FILE_SETTINGS, QUICK_RUN, SMALL_CHARTS_TITLE, test } from "./driver.ts";

test("the decision lists the network and its stop first, and the test plot has both curves", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "training.learningRate": 0.0005, theme: "light" });
  const { method, tracesToKey, stopEpoch, baseline, test: testCurve } = await ui.train();
  expect([method, tracesToKey]).toEqual(["template", baseline!.test.tracesToKey]);
  expect(testCurve!.tracesToKey).toBeGreaterThan(tracesToKey!);
  await expect(page.getByTestId("summary").locator("p")).toHaveText([
    new RegExp(`^Stopped at epoch ${stopEpoch}: GE stayed at 0`),
    /^This baseline assumes an unmasked leak\./,
  ]);
  const countCells = [testCurve!, baseline!.test].flatMap(({ found, tracesToZero }) => [
    `${found!.traces} ${found!.low} to ${found!.high}`,
    String(tracesToZero),
  ]);
  await expect(page.getByTestId("summary").getByRole("rowheader")).toHaveText(["Network", "Template strongest"]);
  await expect(page.getByTestId("summary").getByRole("cell")).toHaveText(countCells);
  await expect(page.getByTestId("baseline")).toHaveText(`Template: ${baseline!.description}`);
  await ui.toggleSection(SMALL_CHARTS_TITLE);
  await expect(ui.getCaption("test")).toContainText(`Template: GE stays below 1 from ${tracesToKey} test traces (95%`);

  const readColours = (canvas: HTMLCanvasElement): number[] => [
    ...new Set(new Uint32Array(canvas.getContext("2d")!.getImageData(0, 0, canvas.width, canvas.height).data.buffer)),
  ];
  const [networkColour, templateColour] = [0xffd45323, 0xff4e7008];
  await expect
    .poll(() => page.getByTestId("test").locator("canvas").evaluate(readColours))
    .toEqual(expect.arrayContaining([networkColour, templateColour]));
});

test("an incorrect key is reported with the likely byte, which is not persisted", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("typed-key-asked"));
  await ui.fillField("Key in hex", "2b7e141628aed2a6abf7158809cf4f3c");
  await ui.train();
  await expect(page.getByTestId("verdict")).toHaveText("Inconclusive: the key does not fit");
  await expect(page.getByTestId("points-to")).toContainText("The traces point to 0x15");
  await expect(page.getByTestId("summary").locator("b")).toHaveCount(0);

  await ui.selectTab("Export");
  const persistedTexts = [page.url(), await page.evaluate(() => JSON.stringify([sessionStorage, recordedEvents]))];
  for (const button of ["Run (JSON)", "Curves (CSV)", "Epochs (CSV)"])
    persistedTexts.push((await ui.downloadFile(button)).content.toString());
  for (const text of persistedTexts) expect(text).not.toMatch(/0x15|pointsTo/i);

  await page.reload();
  await expect(page.getByTestId("verdict")).toHaveText("Inconclusive: the key does not fit");
  await expect(page.getByTestId("points-to")).toHaveCount(0);
});

test("the decision names its rows, window and seed", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "subset.train": "0,4000", "subset.samples": "4,108", seed: 3, "seeds.attacks": 9 });
  await ui.train();
  await expect(page.getByTestId("rows")).toHaveText("train 0 to 4,000; validation 4,500 to 5,000; test 5,000 to 6,000");
  await expect(page.getByTestId("window")).toHaveText("samples 4 to 108");
  await expect(page.getByTestId("seed")).toHaveText("3 (attacks 9)");
  await expect(page.getByTestId("engine")).toBeHidden();
});

test("a repeat over seeds gives each seed's own count, their median and a band, and is saved", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  await ui.train();
  await ui.clickButton("Repeat over 8 seeds");
  await expect(page.getByTestId("spread")).toContainText(/^Over 8 seeds the network needs \d+ to \d+ .* median of/);
  await expect(page.getByTestId("seeds").locator("canvas")).toBeVisible();
  const counts = await ui.getCaption("seeds").innerText();
  await page.reload();
  await expect(ui.getCaption("seeds")).toHaveText(counts);

  await ui.openPage({ ...QUICK_RUN, "seeds.weights": 5, "seeds.attacks": 5 });
  expect(counts).toContain(`seed 5, ${(await ui.train()).test!.found!.traces};`);
});

test("a network on its loss plateau is reported, shows no byte, and offers a next step", async ({ ui, page }) => {
  await ui.openPage({ preset: "masked", "training.epochs": 2, "training.initialization": "glorot" });
  expect((await ui.train()).verdict).toBe("recovered");
  await expect(page.getByTestId("verdict")).toHaveText("Recovered by the baseline only");
  await expect(page.getByTestId("summary").getByRole("row", { name: "Network" })).toContainText("loss plateau");
  await expect(page.getByTestId("picture-key")).toContainText(/best guess is wrong|no evidence/);
  await expect(page.getByTestId("picture-key").locator("code")).toHaveText("0x??");
  await expect(page.locator(".recovered")).toHaveCount(0);
  const { settings } = await ui.waitForDecision(() => ui.clickButton("Try this"));
  expect(settings.training.initialization).toBe("hamming-weight");
});

test("training past the stop is described as that", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "training.epochs": 10_000, "training.schedule": "constant" });
  const { stopEpoch } = await ui.train();
  await ui.waitForDecision(() => ui.clickButton("Step"));
  await expect(page.getByTestId("summary")).toContainText(new RegExp(`^\\s*Stopped at epoch ${stopEpoch}:`));
  await ui.clickButton("Keep training");
  await expect(page.locator(".decision")).toContainText(`The rule fired at epoch ${stopEpoch}, and training goes on`);
});
