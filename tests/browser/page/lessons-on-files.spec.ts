// The paper's lessons on the user's own traces.
import { readFileSync } from "node:fs";
import { requireSharedPath } from "../support.ts";
import { expect, QUICK_RUN, test } from "./driver.ts";

test("the dropped ASCAD archive trains Model_v1 on a chosen subset, and stops by the rule", async ({ ui, page }) => {
  await ui.openPage();
  await ui.dropFiles([requireSharedPath("data/benchmarks/ASCAD_dataset.zip")]);
  await expect(page.getByTestId("plan")).toContainText("45,000 traces to train on");
  await ui.clickButton("The paper's soft case");
  await expect(page.getByTestId("story")).toContainText("on your traces");
  await ui.fillField("Train to", 40_000);
  const { data, settings, engine, stopEpoch, epochs, test: testCurve, baseline } = await ui.train();
  expect([data.simulated, data.shape.rows, settings.subset.train]).toEqual([null, 60_000, [0, 40_000]]);
  expect([engine, settings.kernels, settings.training.model, stopEpoch]).toEqual(["cpu", "fused", "v1", epochs.length]);
  await expect(page.getByTestId("verdict")).toHaveText("Key byte recovered");
  await expect(page.getByTestId("data")).toHaveText("ASCAD_dataset.zip");
  await expect(page.getByTestId("picture-key").locator("code")).toHaveText("0xe0");
  await expect(page.getByTestId("summary")).toContainText("This baseline was trained with the stored masks.");
  await expect(page.getByTestId("summary").locator("tbody tr")).toHaveText([
    new RegExp(`^\\s*Network\\s+${testCurve!.tracesToKey}\\s`),
    new RegExp(`^\\s*Templates on the shares\\s+strongest\\s+${baseline!.test.tracesToKey}\\s`),
  ]);
});

test("every preset keeps the file and its subset, and none applies its tuning to it", async ({ ui, page, files }) => {
  await ui.openPage();
  await ui.chooseFiles(files("hdf5-clean"));
  await ui.fillField("Train to", 400);
  for (const preset of await page.getByRole("group", { name: "Presets" }).getByRole("button").all()) {
    await preset.click();
    await expect(preset).toHaveAttribute("aria-pressed", "true");
    await expect(page.getByRole("radio", { name: "traces.h5" })).toBeChecked();
    await expect(page.getByTestId("plan")).toContainText("400 traces to train on");
    await expect(ui.getField("Learning rate")).toHaveValue("0.005");
  }
  await ui.clickButton("Unprotected");
  await ui.clickButton("Use the simulated chip");
  await expect(page.getByTestId("story")).toContainText("A simulated chip with no defence");
  await expect(ui.getField("Learning rate")).toHaveValue("0.00005");
});

for (const inputMethod of ["link", "drop"]) {
  test(`traces that arrive by ${inputMethod} keep a lesson of the paper, and start no audit`, async ({
    ui,
    page,
    files,
  }) => {
    const url = `${ui.url}traces.h5`;
    await page.route(url, (route) => route.fulfill({ body: readFileSync(files("hdf5-clean")[0]) }));
    await ui.openPage({
      preset: "overtraining",
      "training.epochs": 6,
      ...(inputMethod === "link" && { "data-url": url }),
    });
    await (inputMethod === "link" ? ui.clickButton("Download these traces") : ui.chooseFiles(files("hdf5-clean")));
    await expect(page.getByTestId("plan")).toContainText("540 traces");
    await expect(ui.getButton("Overtraining")).toHaveAttribute("aria-pressed", "true");
    await expect(page.getByTestId("story")).toContainText("Your traces, and no halt.");
    const { data, settings } = await ui.train();
    expect([data.simulated, settings.stop.halt, settings.training.epochs]).toEqual([null, false, 6]);
    await expect(page.getByTestId("audit")).toHaveCount(0);
    expect([page.url().includes("preset=overtraining"), page.url().includes("data-url")]).toEqual([
      true,
      inputMethod === "link",
    ]);
  });
}

test("declining a link's traces gives the lesson on its simulated device", async ({ ui, page }) => {
  await ui.openPage({ preset: "greedy", "data-url": `${ui.url}traces.h5` });
  await expect(ui.getField("Learning rate")).toHaveValue("0.005");
  await ui.clickButton("No, thanks");
  await expect(ui.getField("Learning rate")).toHaveValue("0.000006");
  await expect(page.getByTestId("story")).not.toContainText("settings changed");
});

test("the blank end of a range stays blank until it is typed into", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  await ui.toggleSection("Subset");
  await expect(ui.getField("Train to")).toHaveAttribute("placeholder", "4500");
  await ui.getField("Train from").click();
  await page.keyboard.type("100");
  await ui.getField("Train to").click();
  await expect(page.getByTestId("plan")).toContainText("4,400 traces to train on");
  await page.keyboard.type("2000");
  await page.keyboard.press("Enter");
  await expect(ui.getField("Train to")).toHaveValue("2000");
  await expect(page.getByTestId("plan")).toContainText("1,900 traces to train on");
});

test("a blank number steps from the default that it shows", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  await ui.getField("Patience").press("ArrowUp");
  await expect(ui.getField("Patience")).toHaveValue("4");
  await expect(page).toHaveURL(/stop\.patience=4/);

  await ui.fillField("Patience", "");
  await expect(page).toHaveURL(/stop\.patience=&/);
  const { width, height } = (await ui.getField("Patience").boundingBox())!;
  await ui.getField("Patience").click({ position: { x: width - 14, y: 0.65 * height } });
  await expect(ui.getField("Patience")).toHaveValue("2");

  await ui.toggleSection("Subset");
  await expect(ui.getField("Train to")).toHaveAttribute("placeholder", "4500");
  await ui.getField("Train to").press("ArrowDown");
  await expect(ui.getField("Train to")).toHaveValue("4499");
});
