// The workflow from loading the user's files to a decision.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runPython } from "../support.ts";
import { expect, FILE_SETTINGS, test } from "./driver.ts";

const KEY = "2b7e151628aed2a6abf7158809cf4f3c";

test("an ASCAD file and a subset of it lead to a decision", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("hdf5-clean"));
  await expect(page.getByTestId("plan")).toContainText(
    /540 traces to train on, 60 to validate and 200 to test.*of memory/s,
  );
  await ui.toggleSection("Subset");
  await expect(ui.getField("Validation from")).toHaveAttribute("placeholder", "540");

  for (const [to, cause] of [
    [900, "past the end"],
    [799, "leave too few"],
  ] as const) {
    await ui.fillField("Train to", to);
    await ui.clickButton("Train");
    await expect(ui.alert).toContainText(cause);
  }
  await ui.fillField("Train to", 600);
  await expect(page.getByTestId("plan")).toContainText("600 traces to train on, 46 to validate and 154 to test");
  await ui.fillField("Train to", 400);
  await expect(page.getByTestId("plan")).toContainText("400 traces to train on");
  await ui.fillField("Samples from", 10);
  const { settings, verdict } = await ui.train();
  expect([verdict, settings.subset.train, settings.subset.samples]).toEqual(["recovered", [0, 400], [10, 40]]);
  await expect(page.getByTestId("entropy")).not.toContainText("simulated");
});

test("several files can be dropped together, anywhere on the element", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  const contents = files("zaid").map((path) => [path.split("/").pop()!, [...readFileSync(path)]] as const);
  const dataTransfer = await page.evaluateHandle((contents) => {
    const transfer = new DataTransfer();
    for (const [name, bytes] of contents) transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
  }, contents);
  await page.getByTestId("entropy").dispatchEvent("drop", { dataTransfer });
  expect((await ui.train()).data.shape.rows).toBe(800);
});

test("an unreadable file is reported, and the loaded data and result are kept", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("hdf5-clean"));
  const { decision } = await ui.train();
  for (const [choice, cause] of [
    [files("stranger-html"), "HTML"],
    [files("stranger-keras"), "Keras model"],
    [files("truncated-h5-17"), "truncated"],
    [{ name: "notes.json", mimeType: "application/json", buffer: Buffer.from("{}") }, "not a saved run"],
  ] as const) {
    await ui.chooseFiles(choice);
    await expect(ui.alert).toContainText(cause);
  }
  await ui.chooseFiles([]);
  await expect(ui.decision).toHaveText(decision);
  await expect(page.getByRole("radio", { name: /traces\.h5/ })).toBeChecked();
  expect((await ui.train()).decision).toBe(decision);
});

test("an unknown layout shows its tree, and the user maps the fields", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("odd-names-asked"));
  const form = page.getByTestId("mapping");
  await expect(page.getByTestId("question")).toContainText("Several fields could be the traces");
  await expect(form.getByRole("row", { name: /^d / })).toContainText("2b 7e 15 16");
  for (const [role, field] of [
    ["Traces", "a"],
    ["Plaintexts", "b"],
    ["Keys", "d"],
  ]) {
    await form.getByLabel(role, { exact: true }).selectOption(`a.h5/m/${field}`);
  }
  await expect(form.getByRole("row", { name: /^b / })).toContainText("Plaintexts");
  await expect(page.getByTestId("question")).toContainText("can be read");
  expect((await ui.train()).verdict).toBe("recovered");
});

test("a key can be typed; a wrong one fails a check; neither is linked or stored", async ({ ui, page, files }) => {
  await ui.openPage({ ...FILE_SETTINGS, "training.epochs": 10 });
  await ui.chooseFiles(files("typed-key-asked"));
  await ui.fillField("Key in hex", "01".repeat(16));
  await ui.train();
  await expect(page.getByTestId("checks")).toContainText(/ciphertext/i);

  await ui.clickButton("Show fields");
  await ui.fillField("Key in hex", KEY);
  expect((await ui.train()).verdict).toBe("recovered");
  const storageDump = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
  expect(storageDump).toContain("decision");
  expect(storageDump).not.toContain(KEY);
  expect(page.url()).toMatch(/#v=3&/);
  expect(page.url()).not.toMatch(/2b7e|a\.h5|mapping/);
});

test("the other prompts: a transpose, an archive's entry, a test set in a second file", async ({ ui, page, files }) => {
  const plan = page.getByTestId("plan");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("transposed-asked"));
  await ui.getField("Each trace is a column").check();
  await expect(plan).toContainText("560 traces to train on");

  await ui.chooseFiles(files("zip-entry-open"));
  await ui.getField("File in the archive").selectOption({ index: 2 });
  await expect(plan).toContainText("540 traces to train on");

  const [first, second] = files("second-file-asked");
  await ui.chooseFiles(first);
  await expect(plan).toContainText("90 to test");
  await page.getByTestId("more-files").setInputFiles(second);
  await ui.toggleSection("A test set in other fields");
  await ui.getField("Test set: traces").selectOption("b.h5/traces");
  await expect(plan).toContainText("200 to test");
});

test("the window is dragged on the traces, and the SNR says which byte leaks in it", async ({ ui, page, files }) => {
  await ui.openPage({ ...FILE_SETTINGS, "target.byte": 5 });
  await ui.chooseFiles(files("hdf5-clean"));
  await ui.clickButton("See the traces");
  await expect(page.getByTestId("traces")).toBeInViewport();
  await expect(ui.getCaption("snr")).toContainText("Byte 5 shows no peak in this window, but byte 2");
  await ui.clickButton("Attack byte 2");
  await expect(ui.getCaption("snr")).toHaveText("Byte 2 leaks in this window.");

  await ui.dragMouse(ui.getPlotArea("traces"), [0.6, 0.2], [0.9, 0.2]);
  await expect(ui.getCaption("traces")).toContainText("samples 24 to 36, of 40");
  await expect(ui.getCaption("snr")).toContainText("That settles nothing");
  await ui.dragMouse(ui.getPlotArea("traces"), [0.75, 0.2], [0.45, 0.2]);
  await page.getByRole("slider", { name: "End of the window" }).press("ArrowRight");
  expect((await ui.train()).settings.subset.samples).toEqual([12, 25]);
});

test("external predictions are assessed, whether dropped with their metadata or selected separately", async ({
  ui,
  page,
}) => {
  const directory = test.info().outputPath();
  mkdirSync(directory, { recursive: true });
  runPython(join(import.meta.dirname, "../api/predictions.py"), directory);
  const [plaintext, key, epochs, last] = ["plaintext", "key", "epochs", "last-log"].map((name) =>
    join(directory, `${name}.npy`),
  );

  await ui.openPage(FILE_SETTINGS);
  await ui.waitForDecision(() => ui.chooseFiles([plaintext, key, epochs]));
  await expect(ui.decision).toContainText("Stopped at epoch 5");
  await ui.waitForDecision(() => ui.fillField("Patience", 1));
  await expect(ui.decision).toContainText(/Stopped at epoch 3.*The key fits the traces/);
  expect((await ui.waitForDecision(() => ui.chooseFiles(last))).data.predictions).toBe("Predictions of 1 epoch");

  await ui.openPage(FILE_SETTINGS);
  await ui.toggleSection("Predictions made elsewhere");
  await page.getByLabel("Choose predictions").setInputFiles(last);
  const { test: testCurve } = await ui.waitForDecision(() => ui.chooseFiles([plaintext, key]));
  await expect(ui.getCaption("test")).toContainText(`below 1 from ${testCurve!.tracesToKey} test trace`);
});

for (const [name, fieldLocation] of [
  ["Train", "beside the traces"],
  ["Train", "among the fields"],
  ["Step", "beside the traces"],
]) {
  test(`the first click on ${name} takes effect after a key is typed ${fieldLocation}`, async ({ ui, page, files }) => {
    await ui.openPage(FILE_SETTINGS);
    await ui.waitForAudit(() => ui.chooseFiles(files("typed-key-asked")));
    if (fieldLocation === "among the fields") await ui.clickButton("Show fields");
    await ui.getField("Key in hex").fill(KEY);
    // Force the click, since a user does not wait for the button to be enabled again.
    await ui.getButton(name).click({ force: true });
    await expect(ui.epochCells.first()).toBeAttached();
    if (name === "Train") await expect(ui.decision).toContainText("Stopped at epoch");
    else await expect(page.getByTestId("progress")).toContainText(/paused/i);
  });
}

test("a field chosen in one entry of an archive does not block the next entry", async ({ ui, page, files }) => {
  const traces = page.getByTestId("mapping").getByLabel("Traces", { exact: true });
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("zip-two-entries"));
  await ui.getField("File in the archive").selectOption("a.zip/a.h5");
  await traces.selectOption("a.zip/a.h5/traces");
  await ui.getField("File in the archive").selectOption("a.zip/b.h5");
  await expect(traces.locator("option:checked")).toHaveText("Detected: a.zip/b.h5/traces");
  await expect(page.getByTestId("plan")).toContainText("140 traces to train on");
});
