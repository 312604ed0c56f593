// A key in a file name or URL must not leak into any figure, exported file, browser storage or link.
import type { Page } from "@playwright/test";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runPython } from "../support.ts";
import { expect, FILE_SETTINGS, SMALL_CHARTS_TITLE, test } from "./driver.ts";

const BYTES = "2b 7e 15 16 28 ae d2 a6 ab f7 15 88 09 cf 4f 3c".split(" ");
const KEY = Buffer.from(BYTES.join(""), "hex");
const KEY_ENCODINGS = [
  BYTES.join(""),
  BYTES.join(" ").toUpperCase(),
  [...KEY].map((byte) => byte.toString(16)).join(""),
  `[${[...KEY].join(", ")}]`,
  `[${[...KEY].map((byte) => String(byte).padStart(3)).join(" ")}]`,
  KEY.toString("base64url"),
];
/** Matches the key's first five bytes in hex or decimal, with separators of up to 6 characters, or in base64. */
const KEY_PATTERN = new RegExp(
  [BYTES, [...KEY]].map((bytes) => bytes.slice(0, 5).join(".{0,6}")).join("|") +
    `|${KEY.toString("base64url").slice(0, 7)}`,
  "i",
);
/** The label of the fixture hdf5-clean in exports. */
const LABEL = "HDF5, 800 × 40";

const dumpStorage = (page: Page): Promise<string> =>
  page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
const createRenamedFile = (path: string, name: string) => ({ name, mimeType: "", buffer: readFileSync(path) });

for (const encodedKey of KEY_ENCODINGS) {
  test(`a key in a file's name is in no export: ${encodedKey}`, async ({ ui, page, files }) => {
    await ui.openPage(FILE_SETTINGS);
    // The second file raises a warning.
    const notes = { name: `notes_${encodedKey}.md`, mimeType: "", buffer: Buffer.from("Not a trace file.") };
    const { warnings } = await ui.waitForAudit(() =>
      ui.chooseFiles([createRenamedFile(files("hdf5-clean")[0], `run_${encodedKey}.h5`), notes]),
    );
    expect(warnings.map(({ code }) => code)).toContain("file-ignored");
    await ui.train();
    await ui.toggleSection(SMALL_CHARTS_TITLE);
    const texts: string[] = [];
    for (const title of ["Traces", "Signal-to-noise ratio (SNR)", "GE on the test set"]) {
      texts.push((await ui.downloadFile(`Save as SVG: ${title}`)).content.toString());
      expect(texts.at(-1)).toContain(LABEL);
    }

    await ui.selectTab("Export");
    for (const button of [
      "Report (HTML)",
      "Audit (JSON)",
      "Profile (safetensors)",
      "Run (JSON)",
      "Curves (CSV)",
      "Epochs (CSV)",
      "Predictions (.npy)",
      "Weights (safetensors)",
    ]) {
      const { name, content } = await ui.downloadFile(button);
      texts.push(name, content.toString("latin1"));
    }
    expect(await dumpStorage(page)).toContain(LABEL);
    for (const text of [...texts, await dumpStorage(page), page.url()]) expect(text).not.toMatch(KEY_PATTERN);
  });
}

test("predictions with a key in their file name are detected by shape, and the key is not stored", async ({
  ui,
  page,
}) => {
  const directory = test.info().outputPath();
  mkdirSync(directory, { recursive: true });
  runPython(join(import.meta.dirname, "../api/predictions.py"), directory);
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(["plaintext.npy", "key.npy"].map((name) => join(directory, name)));
  await expect(page.getByTestId("question")).toBeVisible();
  const { data } = await ui.waitForDecision(() =>
    ui.chooseFiles(createRenamedFile(join(directory, "last-log.npy"), `out_${BYTES.join("-")}.npy`)),
  );
  expect(data.predictions).toBe("Predictions of 1 epoch");
  expect(await dumpStorage(page)).not.toMatch(KEY_PATTERN);
});

for (const path of [
  `run_${BYTES.join("-")}.h5`,
  `run_${BYTES.join("%20")}.h5`,
  `run.h5?key=${BYTES.join("%3A")}`,
  `run.h5?key=${BYTES.join("+")}`,
]) {
  test(`a URL that contains a key is omitted from the link: ${path}`, async ({ ui, page, files, context }) => {
    await context.grantPermissions(["clipboard-read", "clipboard-write"]);
    await page.route(
      ({ href }) => href === ui.url + path,
      (route) => route.fulfill({ body: readFileSync(files("hdf5-clean")[0]) }),
    );
    await ui.openPage(FILE_SETTINGS);
    await ui.toggleSection("Traces from a URL");
    await ui.fillField("Address of a trace file", ui.url + path);
    await ui.getField("Put the address in links").check();
    await ui.clickButton("Download");
    await expect(page.getByTestId("plan")).toContainText("540 traces");
    expect((await ui.train()).data.simulated).toBeNull();
    await ui.clickButton("Copy link");
    await expect(page.getByText("but not the address of the traces, which may hold a key")).toBeVisible();
    const link = await page.evaluate(() => navigator.clipboard.readText());
    expect([link, link.includes("data-url")]).toEqual([page.url(), false]);
    expect(await dumpStorage(page)).not.toMatch(KEY_PATTERN);

    // A hand-written link still offers to download its traces, and an invalid link is not stored.
    await ui.navigateToHash({ "stop.w": "high", "data-url": ui.url + path });
    await expect(ui.alert).toContainText("the link is ignored");
    expect(await dumpStorage(page)).not.toMatch(KEY_PATTERN);
    await ui.navigateToHash({ "data-url": ui.url + path });
    await expect(page.getByTestId("consent")).toContainText(path);
    await expect(page).not.toHaveURL(/data-url/);
    expect(await dumpStorage(page)).not.toMatch(KEY_PATTERN);
  });
}

test("a typed URL is included in the link only on request", async ({ ui, page, files, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const url = `${ui.url}run_${KEY.toString("base64url")}.h5`;
  await page.route(url, (route) => route.fulfill({ body: readFileSync(files("hdf5-clean")[0]) }));
  await ui.openPage(FILE_SETTINGS);
  await ui.toggleSection("Traces from a URL");
  await ui.fillField("Address of a trace file", url);
  await ui.waitForAudit(() => ui.clickButton("Download"));
  await ui.clickButton("Copy link");
  await expect(page.getByText("but not the address of the traces. To add it")).toBeVisible();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  for (const text of [link, page.url(), await dumpStorage(page)]) expect(text).not.toMatch(KEY_PATTERN);
  await ui.getField("Put the address in links").check();
  await expect(page).toHaveURL(/data-url/);
});
