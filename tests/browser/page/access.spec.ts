// Accessibility of every view, in both themes, at viewport widths of 360 and 1920 px.
import AxeBuilder from "@axe-core/playwright";
import { expect, QUICK_RUN, test } from "./driver.ts";

for (const [colorScheme, width] of [
  ["light", 360],
  ["dark", 1920],
] as const) {
  test(`no view has an axe violation or overflows: ${colorScheme}, ${width} px`, async ({ ui, page, files }) => {
    const checkAccessibility = async (selector = "html"): Promise<void> => {
      const { violations } = await new AxeBuilder({ page })
        .include({ fromShadowDom: selector === "html" ? [selector] : ["stillpoint-evaluator", selector] })
        .analyze();
      expect(violations.map(({ id, nodes }) => [id, nodes.map(({ html }) => html)])).toEqual([]);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
      for (const figure of await page.getByRole("figure").all())
        await expect(figure.locator("figcaption")).toHaveText(/.{20}/);
    };
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await ui.openPage({
      ...QUICK_RUN,
      "grid.epochs": "1,20",
      "grid.model": "",
      "data-url": `${ui.url}a-long-name-for-a-capture.h5`,
    });
    await checkAccessibility();

    await ui.clickButton("No, thanks");
    await ui.train();
    await ui.clickButton("Repeat over 8 seeds");
    await expect(page.getByTestId("spread")).toContainText("Over 8 seeds");
    await ui.selectTab("Epochs");
    await ui.clickButton("Compare the rules");
    await expect(page.getByRole("table", { name: "Rival rules" })).toBeVisible();
    await page
      .locator("details")
      .evaluateAll((sections) => sections.forEach((section) => section.setAttribute("open", "")));
    await checkAccessibility();
    for (const [tab, figure] of [
      ["The attack", "race"],
      ["Traces and leakage", "snr"],
      ["Export", "entropy"],
    ]) {
      await ui.selectTab(tab);
      await expect(page.getByTestId(figure).locator("canvas")).toBeVisible();
      await checkAccessibility("#tab-panel");
    }
    await ui.selectTab("Grid search");
    await ui.toggleSection("Edit the grid");
    await ui.waitForDecision(() => ui.clickButton("Start the search"));
    await checkAccessibility("#tab-panel");

    await ui.fillField("Maximum epochs", 1);
    await ui.getField("Leaks").selectOption("none");
    await ui.train();
    await expect(page.getByTestId("causes")).toBeVisible();
    await checkAccessibility(".results");
    await ui.chooseFiles(files("odd-names-asked"));
    await ui.clickButton("Train");
    await expect(ui.alert).toBeVisible();
    await expect(ui.getStaleNote()).toBeVisible();
    await checkAccessibility(".results");

    await ui.waitForAudit(() => ui.chooseFiles(files("whole-keyless")));
    await ui.getByteCell(3).check();
    await ui.toggleSection("Each byte's count");
    await ui.selectTab("Export");
    await checkAccessibility();
  });
}

test("the theme follows the system, unless it is chosen", async ({ ui, page }) => {
  await ui.openPage();
  await expect(ui.getButton("Train")).toHaveCSS("color-scheme", "light");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(ui.getButton("Train")).toHaveCSS("color-scheme", "dark");
  await ui.clickButton("Light theme");
  await expect(ui.getButton("Train")).toHaveCSS("color-scheme", "light");
  await ui.embedElements({ theme: "light" });
  await expect(ui.getButton("Train")).toHaveCSS("color-scheme", "light");
});

test("the keyboard alone trains, picks an epoch and changes the view", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, controls: "explore export" });
  for (let pressCount = 0; pressCount < 3; pressCount++) await page.keyboard.press("Tab");
  const { stopEpoch } = await ui.waitForDecision(() => page.keyboard.press("Enter"));
  await expect(ui.getButton("Train")).toBeFocused();

  await ui.epochCells.last().press("ArrowLeft");
  await expect(ui.getCaption("entropy")).toContainText(`Epoch ${stopEpoch! - 1}:`);
  await page.getByRole("tab").first().press("ArrowLeft");
  await expect(page.getByRole("tab", { name: "Export", selected: true })).toBeFocused();
});
