import { MOCK_SLOW_CPU_SCRIPT, injectIntoBurnWorkers, mockHardwareAdapter } from "../adapter.ts";
import { ENDLESS_RUN, expect, test } from "./driver.ts";

test("the page shows which engine ran which epochs", async ({ ui, page, context }) => {
  await injectIntoBurnWorkers(context, MOCK_SLOW_CPU_SCRIPT);
  await ui.openPage({ ...ENDLESS_RUN, engine: "auto" });
  await mockHardwareAdapter(page);
  await page.getByRole("button", { name: "Train", exact: true }).click();
  await expect(page.getByTestId("engine")).toHaveText(
    /^CPU for epochs? 1.*, then WebGPU for epoch.*\. The GPU matches the CPU's numbers/,
    { timeout: 120_000 },
  );
});

test("Test this computer produces a result that can be copied", async ({ ui, page, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await ui.openPage();
  const startButton = page.getByRole("button", { name: "Test this computer" });
  await expect(startButton).toBeHidden();
  await page.locator("summary", { hasText: "Training" }).click();
  await startButton.click();
  await page.getByRole("button", { name: "Copy the result" }).click({ timeout: 170_000 });
  const clipboardText = await page.evaluate(() => navigator.clipboard.readText());
  expect(clipboardText).toBe(await page.getByTestId("computer").textContent());
  const engines = ["CPU, fused", "CPU, burn", "WebGPU, fused", "WebGPU, burn"];
  expect(clipboardText.split("\n")).toEqual(
    [
      "^Browser: .*Chrome",
      "^Cores: \\d+$",
      "^WebGPU adapter: \\w",
      "^A step: Model_v1",
      ...engines.map((engine) => `^${engine}: [\\d.,]+ ms a step, \\d+ ms of latency, agrees `),
    ].map((line) => expect.stringMatching(line)),
  );
});
