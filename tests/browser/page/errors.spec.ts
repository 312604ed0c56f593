// An error is shown next to its control, inside the viewport, and uses the page's labels.
import { expect, QUICK_RUN, test } from "./driver.ts";

for (const width of [360, 1280]) {
  test(`a rejected value is explained next to its input: ${width} px`, async ({ ui, page }) => {
    await page.setViewportSize({ width, height: 640 });
    for (const [label, value] of [
      ["Batch size", 2.5],
      ["Batch size", 0],
      ["Seed", -1],
      ["Seed", 1e12],
      ["Noise", -3],
      ["Persistence", 2],
      ["w", 999],
    ] as const) {
      await ui.openPage(QUICK_RUN);
      await ui.fillField(label, value);
      await expect(ui.alert).toContainText(`“${label}”`);
      await expect(ui.alert).not.toContainText(/usize|u32|expected|[a-z]\.[a-z]/);
      await expect(ui.alert).toBeInViewport({ ratio: 0.9 });
      const [box, alert] = [await ui.getField(label).boundingBox(), await ui.alert.boundingBox()];
      expect(Math.abs(alert!.y - box!.y)).toBeLessThan(150);
    }
  });
}

test("a link's invalid setting is reported before Train, and scrolled into view when Train is pressed", async ({
  ui,
}) => {
  await ui.openPage({ ...QUICK_RUN, "training.batchSize": 0 });
  await expect(ui.alert).toContainText("“Batch size” is 0");
  await expect(ui.alert).toBeInViewport();
  await ui.clickButton("Train");
  await expect(ui.alert).toBeInViewport();
  await expect(ui.getField("Batch size")).toBeInViewport();
});

test("a setting of the wrong type is reported before Train, without internal type names", async ({ ui }) => {
  for (const [settings, cause] of [
    [{ training: { epochs: 1.5 } }, /training\.epochs.*whole number/],
    [{ data: { url: 5 } }, /data\.url must be an address/],
    [{ trainig: { epochs: 1 } }, /trainig/],
  ] as const) {
    await ui.embedElements({ settings: JSON.stringify(settings) });
    await expect(ui.alert).toContainText(cause);
    await expect(ui.alert).not.toContainText(/usize|not a function/);
  }
});
