// Type detection of dropped files, and how a drop merges with or replaces the files already loaded.
import type { Page } from "@playwright/test";
import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { runPython } from "../support.ts";
import { expect, FILE_SETTINGS, test } from "./driver.ts";

/** Returns the selected data source option, which shows the file names and the shape. */
const getSelectedSource = (page: Page) => page.getByTestId("source").locator(".option:has(:checked)");

test("files dropped one at a time accumulate into a capture", async ({ ui, page, files }) => {
  const [key, plaintext, traces] = files("drops/loose");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(traces);
  await expect(page.getByTestId("question")).toContainText("Add their file");
  await ui.dropFiles([plaintext]);
  await expect(getSelectedSource(page)).toContainText(/traces\.npy, plaintext\.npy.*800 × 40/s);
  await ui.chooseFiles(files("stranger-html"));
  await expect(ui.alert).toContainText("HTML");
  await ui.chooseFiles(key);
  await expect(page.getByTestId("plan")).toContainText("560 traces to train on");
  expect((await ui.train()).verdict).toBe("recovered");
});

test("a file replaces the loaded file of the same name, and another capture replaces all files", async ({
  ui,
  page,
  files,
}) => {
  const [key, plaintext, traces] = files("drops/loose");
  await ui.openPage(FILE_SETTINGS);
  await ui.waitForAudit(() => ui.chooseFiles([...files("drops/wrong-key"), plaintext, traces]));
  await expect(getSelectedSource(page)).toContainText("key.npy, plaintext.npy, traces.npy");
  await ui.waitForAudit(() => ui.chooseFiles(key));
  await expect(getSelectedSource(page)).toContainText("plaintext.npy, traces.npy, key.npy");

  await ui.chooseFiles(files("drops/fewer"));
  await expect(getSelectedSource(page)).toContainText("400 × 40");
  await expect(getSelectedSource(page)).not.toContainText("key.npy");
  await ui.chooseFiles(files("drops/named-like-predictions")[2]);
  await expect(page.getByTestId("question")).toContainText("No plaintexts");
  await ui.chooseFiles(files("hdf5-clean"));
  await expect(getSelectedSource(page)).toHaveText(/^\s*traces\.h5\s*HDF5, 800 × 40\s*$/);
});

test("after Start again, a drop is not merged with earlier files", async ({ ui, page, files }) => {
  const [, plaintext, traces] = files("drops/loose");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(plaintext);
  await expect(page.getByTestId("question")).toContainText("No traces");
  await ui.clickButton("Start again");
  await expect(page.getByRole("radio", { name: /\.npy/ })).toHaveCount(0);
  await expect(getSelectedSource(page)).toContainText("Simulated");
  await ui.chooseFiles(traces);
  await expect(page.getByTestId("question")).toContainText("No plaintexts");
});

test("traces are detected as traces, even if named and shaped like predictions", async ({ ui, page, files }) => {
  const [key, plaintext, traces] = files("drops/named-like-predictions");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(traces);
  await expect(page.getByTestId("question")).toContainText("No plaintexts");
  await ui.chooseFiles([key, plaintext]);
  await expect(getSelectedSource(page)).toContainText("800 × 256");
  await expect(page.getByTestId("source")).not.toContainText("Predictions");
});

test("logits are detected from the loaded traces, and do not affect the next capture", async ({ ui, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.waitForAudit(() => ui.chooseFiles(files("drops/loose")));
  await ui.chooseFiles(files("drops/logits"));
  await expect(ui.alert).toContainText("Apply a softmax");
  await ui.waitForAudit(() => ui.chooseFiles(files("hdf5-clean")));
  expect((await ui.train()).verdict).toBe("recovered");
});

test("predictions, a run and an audit are detected under any file name", async ({ ui, page }) => {
  const directory = test.info().outputPath();
  mkdirSync(directory, { recursive: true });
  runPython(join(import.meta.dirname, "../api/predictions.py"), directory);
  const createFilePayload = (name: string, buffer: Buffer) => ({ name, mimeType: "", buffer });
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(createFilePayload("traces.dat", readFileSync(join(directory, "epochs.npy"))));
  await expect(page.getByTestId("source")).toContainText("Predictions: traces.dat");
  await ui.chooseFiles(join(directory, "plaintext.npy"));
  await expect(page.getByTestId("question")).toContainText("No key");
  const { decision } = await ui.waitForDecision(() => ui.chooseFiles(join(directory, "key.npy")));
  await ui.selectTab("Export");
  const run = await ui.downloadFile("Run (JSON)");

  await ui.openPage({ "simulated.traces": 600, "training.epochs": 1, engine: "cpu" });
  const auditReport = await ui.waitForAudit(() => ui.clickButton("Audit"));
  await ui.selectTab("Export");
  const audit = await ui.downloadFile("Audit (JSON)");

  await ui.openPage();
  await ui.chooseFiles(createFilePayload("run.txt", run.content));
  await expect(ui.decision).toHaveText(decision);
  await ui.chooseFiles(createFilePayload("audit.npy", audit.content));
  await expect(page.getByText(auditReport.decision).first()).toBeVisible();
});

for (const inputMethod of ["dropped", "chosen"]) {
  test(`a directory is ${inputMethod}, with equal file names in train/ and test/`, async ({ ui, page, files }) => {
    const [directory] = files("drops/folders");
    await ui.openPage(FILE_SETTINGS);
    await (inputMethod === "dropped" ? ui.dropFiles([directory]) : page.getByTestId("folder").setInputFiles(directory));
    await expect(page.getByTestId("plan")).toContainText("540 traces to train on, 60 to validate and 200 to test");
    await ui.clickButton("Show fields");
    await expect(ui.getField("Traces").locator("option:checked")).toHaveText("Detected: run/train/traces.npy");
  });
}

test("a dropped directory loads its hundreds of files as one field", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.dropFiles([dirname(files("drops/numbered")[0])]);
  await expect(getSelectedSource(page)).toContainText("800 × 40");
  await ui.clickButton("Show fields");
  await expect(page.getByRole("table", { name: "Fields in the files" })).toContainText("trace_*.npy");
  await expect(ui.getField("Pair the files with rows").or(ui.getField("Sample type"))).toHaveCount(0);
  expect((await ui.train()).verdict).toBe("recovered");
  expect(await page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain("trace_400");
});

test("an empty directory is reported as empty", async ({ ui }) => {
  const directory = test.info().outputPath("empty");
  mkdirSync(directory, { recursive: true });
  await ui.openPage();
  await ui.dropFiles([directory]);
  await expect(ui.alert).toContainText("That folder is empty");
});

test("gaps in the file numbering show a prompt, which stays visible after it is answered", async ({
  ui,
  page,
  files,
}) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("drops/gaps"));
  await ui.getField("Pair the files with rows").selectOption("from-0");
  await expect(page.getByTestId("question")).toContainText("can be read");
  await expect(ui.getField("Pair the files with rows")).toHaveValue("from-0");
  const { verdict, data } = await ui.train();
  expect([verdict, data.shape.rows]).toEqual(["recovered", 798]);
});

test("the files that fill the gaps are added", async ({ ui, page, files }) => {
  const [, , directory] = files("drops/numbered");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("drops/gaps"));
  await expect(page.getByTestId("question")).toContainText("gaps");
  await ui.chooseFiles(["trace_3.npy", "trace_500.npy"].map((name) => join(directory, name)));
  await expect(getSelectedSource(page)).toContainText("800 × 40");
});

test("raw samples under any name may follow their plaintexts", async ({ ui, page, files }) => {
  const [key, plaintext, raw] = files("drops/raw");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles([key, plaintext]);
  await expect(page.getByTestId("question")).toContainText("No traces");
  await ui.chooseFiles({ name: "monday.xyz", mimeType: "", buffer: readFileSync(raw) });
  await ui.fillField("Sample type", "f32");
  await expect(getSelectedSource(page)).toContainText("800 × 40");
});

test("a raw file offers the shapes that fit it, and its metadata may follow", async ({ ui, page, files }) => {
  const [key, plaintext, raw] = files("drops/raw");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(raw);
  await expect(ui.getField("Sample type")).toHaveValue("");
  await ui.chooseFiles([key, plaintext]);
  await ui.clickButton("f32, 800 × 40");
  await expect(page.getByTestId("question")).toContainText("can be read");
  await expect(ui.getField("Sample type")).toHaveValue("f32");
  expect((await ui.train()).verdict).toBe("recovered");
});
