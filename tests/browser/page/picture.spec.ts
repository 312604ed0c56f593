// The attack diagram on the first screen.
import type { Locator } from "@playwright/test";
import type * as Api from "../../../www/src/index.ts";
import { expect, test } from "./driver.ts";

const STAGES = ["traces", "network", "candidates", "key"].map((name) => `picture-${name}`);

const getLeftEdge = async (locator: Locator): Promise<number> => (await locator.boundingBox())!.x;

test("before Train, the diagram goes from real traces on the left to the key on the right", async ({ ui, page }) => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await ui.openPage();
  const stages = STAGES.map((name) => page.getByTestId(name));
  for (const stage of stages) await expect(stage).toBeInViewport({ ratio: 1 });
  const leftEdges = await Promise.all(stages.map(getLeftEdge));
  expect(new Set(leftEdges).size).toBe(4);
  expect(leftEdges).toEqual(leftEdges.toSorted((a, b) => a - b));
  await expect(stages[0].locator(".tag")).toHaveText("simulated");
  expect(await page.locator(".pulses").evaluate((path) => path.getAnimations().length)).toBe(1);

  const before = await page.locator(".trace").getAttribute("d");
  await ui.fillField("Noise", 5);
  await expect(page.locator(".trace")).not.toHaveAttribute("d", before!);
  for (const collapsed of [ui.getField("w"), ui.getField("v"), ui.getField("Engine"), page.getByTestId("loss")])
    await expect(collapsed).toBeHidden();
  await expect(page.getByTestId("entropy").getByRole("heading")).toHaveText("Guessing entropy (GE)");
});

test("in Masked the darkest shade lies on both shares of a pair, and the guess is the key", async ({ ui, page }) => {
  await ui.openPage({ preset: "masked" });
  const { asked, data, keptEpoch } = await ui.train();
  await expect(page.getByTestId("picture-network")).toContainText(`after epoch ${keptEpoch}`);
  const opacities = await page
    .getByTestId("picture-traces")
    .locator("rect")
    .evaluateAll((segments) => segments.map((segment) => Number(segment.getAttribute("opacity"))));
  const shareSnrs = await page.evaluate(
    async ([url, settings]) => {
      const { series } = await ((await import(url)) as typeof Api).survey(settings).report;
      return series.slice(1).map(({ snr }) => [...snr]);
    },
    [`${ui.url}stillpoint.js`, { seed: asked.seed, data: { simulated: data.simulated! } }] as const,
  );
  const getSampleIndex = (segment: number): number =>
    Math.floor(((segment + 0.5) * data.shape.samples) / opacities.length);
  const getShareIndex = (segment: number): number => shareSnrs.findIndex((snr) => snr[getSampleIndex(segment)] > 0.01);
  const [maxOutsideShares, ...maxPerShare] = [-1, 0, 1, 2, 3].map((share) =>
    Math.max(...opacities.filter((_, segment) => getShareIndex(segment) === share)),
  );
  const pairs = [maxPerShare.slice(0, 2), maxPerShare.slice(2)];
  expect(Math.max(...pairs.map((pair) => Math.min(...pair)))).toBeGreaterThan(maxOutsideShares);

  const guess = await page.locator(".guess.recovered").innerText();
  await ui.selectTab("The attack");
  await expect(ui.getCaption("candidates")).toContainText(`the true key ${guess}`);
  await ui.epochCells.first().check();
  await expect(page.getByTestId("picture-network")).toContainText("after epoch 1");
  await expect(page.getByTestId("picture-key")).toContainText("The given key has rank");
});
