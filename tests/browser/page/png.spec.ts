// Every figure's PNG export matches its SVG export.
import type { Page } from "@playwright/test";
import { expect, QUICK_RUN, SMALL_CHARTS_TITLE, test, type EvaluatorPage } from "./driver.ts";

/** A third of the smallest dot, which covers 137 pixels. */
const MAX_MISMATCHED_PIXELS = 45;

/** Counts the pixels of either image that have no similar colour within two pixels in the other. */
function countMismatchedPixels(page: Page, svg: Buffer, png: Buffer): Promise<number> {
  const urls = [
    `data:image/png;base64,${png.toString("base64")}`,
    `data:image/svg+xml;base64,${svg.toString("base64")}`,
  ];
  return page.evaluate(async (urls) => {
    const images = urls.map((src) => Object.assign(new Image(), { src }));
    await Promise.all(images.map((image) => image.decode()));
    const { width, height } = images[0];
    const [first, second] = images.map((image) => {
      const context = new OffscreenCanvas(width, height).getContext("2d")!;
      context.drawImage(image, 0, 0, width, height);
      return context.getImageData(0, 0, width, height).data;
    });
    const offsets = [0, -1, 1, -2, 2].flatMap((y) => [0, -1, 1, -2, 2].map((x) => 4 * (y * width + x)));
    // Antialiasing blends neighbouring colours, so a channel matches if it lies within their range.
    const isMatched = (pixels: Uint8ClampedArray, otherPixels: Uint8ClampedArray, index: number): boolean =>
      offsets.some((offset) => otherPixels[index + offset] <= pixels[index] + 16) &&
      offsets.some((offset) => otherPixels[index + offset] >= pixels[index] - 16);
    const mismatched = new Set<number>();
    for (let index = 0; index < first.length; index++) {
      if (first[index] !== second[index] && !(isMatched(first, second, index) && isMatched(second, first, index)))
        mismatched.add(index >> 2);
    }
    return mismatched.size;
  }, urls);
}

/** Compares each visible figure that is not yet in `compared`, and adds its name. */
async function compareFigures(ui: EvaluatorPage, compared: Set<string>): Promise<void> {
  for (const figure of await ui.page.locator("figure:visible").all()) {
    const [name, title] = [(await figure.getAttribute("data-testid"))!, await figure.locator("h2").innerText()];
    if (compared.has(name) || (await figure.locator("button.format").count()) === 0) continue;
    const [svg, png] = [await ui.downloadFile(`Save as SVG: ${title}`), await ui.downloadFile(`Save as PNG: ${title}`)];
    expect
      .soft(await countMismatchedPixels(ui.page, svg.content, png.content), name)
      .toBeLessThan(MAX_MISMATCHED_PIXELS);
    compared.add(name);
  }
}

test("the figures of a run and of a search", async ({ ui, page }) => {
  const compared = new Set<string>();
  await ui.openPage({ ...QUICK_RUN, "simulated.jitter": 8, "training.epochs": 12 });
  await ui.train();
  await ui.clickButton("Repeat over 8 seeds");
  await expect(page.getByTestId("spread")).toContainText("Over 8 seeds");
  await ui.toggleSection(SMALL_CHARTS_TITLE);
  await ui.selectTab("Epochs");
  await ui.clickButton("Compare the rules");
  await expect(page.getByRole("table", { name: "Rival rules" })).toBeVisible();
  await compareFigures(ui, compared);
  for (const [tab, lastFigure] of [
    ["The attack", "race"],
    ["Traces and leakage", "snr"],
  ]) {
    await ui.selectTab(tab);
    await expect(page.getByTestId(lastFigure)).toBeVisible();
    await compareFigures(ui, compared);
  }
  await ui.selectTab("Grid search");
  await ui.waitForDecision(() => ui.clickButton("Repeat the search"));
  await compareFigures(ui, compared);
  expect([...compared].sort().join(" ")).toBe(
    "aligned candidates entropy heat-map key-rank loss race repeats seeds snr success test traces",
  );
});

test("the figures of an audit", async ({ ui, page }) => {
  const compared = new Set<string>();
  await ui.openPage({ preset: "whole-key", "simulated.traces": 2_000, "simulated.noise": 1 });
  await ui.waitForAudit(() => ui.clickButton("Audit"));
  await ui.getByteCell(3).check();
  await ui.selectTab("Export");
  await page.getByLabel("Include the found key").check();
  await compareFigures(ui, compared);
  expect([...compared].sort()).toEqual(["byte-candidates", "byte-leak", "rank"]);
});
