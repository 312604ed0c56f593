// Touch input in a mobile viewport.
import type { Locator } from "@playwright/test";
import { expect, QUICK_RUN, test } from "./driver.ts";

test.use({ hasTouch: true, isMobile: true, viewport: { width: 360, height: 700 } });

/** Swipes up from a point on `target`, and returns the scroll distance in pixels. */
async function swipeUp(target: Locator, [xFraction, yFraction] = [0.5, 0.5]): Promise<number> {
  const page = target.page();
  await target.evaluate((target) => target.scrollIntoView({ block: "center" }));
  const [{ x, y, width, height }, initialScrollY] = [(await target.boundingBox())!, await page.evaluate(() => scrollY)];
  const session = await page.context().newCDPSession(page);
  const getTouchPoints = (step: number) => [{ x: x + xFraction * width, y: y + yFraction * height - 10 * step }];
  await session.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: getTouchPoints(0) });
  for (let step = 1; step <= 8; step++)
    await session.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: getTouchPoints(step) });
  // Pause before `touchEnd` to prevent momentum scrolling.
  await page.waitForTimeout(200);
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  return (await page.evaluate(() => scrollY)) - initialScrollY;
}

test("scrolling over a plot changes neither w, the window nor the epoch", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "stop.w": 5 });
  const { keptEpoch } = await ui.train();
  expect(await swipeUp(ui.getPlotArea("entropy"), [0.9, 0.9])).toBeGreaterThan(0);
  expect(await swipeUp(page.getByRole("slider", { name: /\(w\)/ }))).toBeGreaterThan(0);
  await ui.selectTab("Epochs");
  expect(await swipeUp(ui.getPlotArea("heat-map"), [0.05, 0.5])).toBeGreaterThan(0);
  await ui.selectTab("Traces and leakage");
  expect(await swipeUp(ui.getPlotArea("traces"))).toBeGreaterThan(0);

  await expect(ui.getField("w")).toHaveValue("5");
  await expect(ui.getField("Samples to")).toHaveValue("");
  await expect(ui.getCaption("entropy")).toContainText(`Epoch ${keptEpoch}:`);
  expect(await page.evaluate(() => recordedEvents.decision.length)).toBe(1);
});

test("a tap picks an epoch, and a handle that was tapped can be dragged", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  await ui.train();
  await ui.selectTab("Epochs");
  await ui.getPlotArea("heat-map").tap({ position: { x: 3, y: 30 } });
  await expect(ui.getCaption("entropy")).toContainText("Epoch 1:");
  // The diagram above follows later, and can move the handle.
  await expect(page.getByTestId("picture-network")).toContainText("after epoch 1");
  const handle = page.getByRole("slider", { name: /\(w\)/ });
  await handle.tap();
  expect(await swipeUp(handle)).toBe(0);
  await expect(ui.getField("w")).not.toHaveValue("0");
});

test("the See the decision button scrolls to the decision", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  await ui.waitForDecision(() => ui.getButton("Train").tap());
  await expect(page.getByTestId("verdict")).not.toBeInViewport();
  await expect(ui.getButton("See the decision")).toBeInViewport();
  await ui.getButton("See the decision").tap();
  await expect(page.getByTestId("verdict")).toBeInViewport();
});
