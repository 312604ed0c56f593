// The exported HTML report and figures, as a recipient opens them.
import type { Page } from "@playwright/test";
import { execSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { readDocExamples } from "../embedding/hosting.ts";
import { expect, FILE_SETTINGS, QUICK_RUN, test, type EvaluatorPage } from "./driver.ts";

const KEY = "2b7e151628aed2a6abf7158809cf4f3c";

/** Downloads the report, opens it from disk, and asserts that it requests no other resource. */
async function openReport(ui: EvaluatorPage): Promise<Page> {
  await ui.selectTab("Export");
  const { path } = await ui.downloadFile("Report (HTML)");
  const [report, requests] = [await ui.page.context().newPage(), [] as string[]];
  report.on("request", (request) => requests.push(request.url()));
  await report.goto(pathToFileURL(path).href);
  expect(requests).toHaveLength(1);
  return report;
}

test("an audit's report has the verdict, the rank, each byte, the hash and the limits", async ({ ui, files }) => {
  const buffer = readFileSync(files("whole-keyless")[0]);
  await ui.openPage();
  const audit = await ui.waitForAudit(() => ui.chooseFiles({ name: "<img src=x>.npz", mimeType: "", buffer }));
  const report = await openReport(ui);
  await expect(report.locator(".verdict")).toHaveText(`Key recovered: ${audit.tracesToKey} traces to the whole key`);
  for (const text of [audit.decision, createHash("sha256").update(buffer).digest("hex"), "1,500 × 208"])
    await expect(report.locator("body")).toContainText(text);
  await expect(report.getByRole("img", { name: "Rank of the whole key" })).toBeVisible();
  await expect(report.locator("tbody td:nth-of-type(5)")).toHaveText(
    audit.bytes.map(({ found }) => `${found!.traces} (${found!.low} to ${found!.high})`),
  );
  await expect(report.getByText("No result shows that a device is secure")).toBeVisible();
  await expect(report.locator("img, script")).toHaveCount(0);
  expect(await report.content()).not.toMatch(new RegExp(`${KEY}|0x2b`));

  await ui.page.getByLabel("Include the found key").check();
  await expect((await openReport(ui)).getByText(KEY)).toBeVisible();
});

test("a run's report has every setting, and fits the width of a printed page", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, seed: 4 });
  const { settings, summary } = await ui.train();
  await ui.clickButton("Repeat over 8 seeds");
  await expect(page.getByTestId("spread")).toContainText("Over 8 seeds");
  const report = await openReport(ui);
  const paths = Object.entries(settings).flatMap(([name, value]) =>
    typeof value === "object" ? Object.keys(value).map((key) => `${name}.${key}`) : name,
  );
  expect(await report.locator(".settings span").allInnerTexts()).toEqual(expect.arrayContaining(paths));
  for (const text of [summary.stop!, "seed 4", "simulated.noise 2", "Over 8 seeds"])
    await expect(report.locator("body")).toContainText(text);
  await expect(report.getByRole("img")).toContainText(Array(3).fill(/Simulated/));
  await report.emulateMedia({ media: "print" });
  await report.setViewportSize({ width: 680, height: 960 });
  expect(await report.evaluate(() => document.documentElement.scrollWidth)).toBe(680);
});

test("the hash of several files is the one that the manual computes", async ({ ui, page, files }) => {
  const [paths, cwd] = [files("chipwhisperer"), test.info().outputPath()];
  paths.forEach((path, index) => cpSync(path, `${cwd}/capture/${index}`));
  const hash = execSync(readDocExamples("exports.md", "The report")[0], { cwd, encoding: "utf8" }).slice(0, 64);
  expect(paths.length).toBeGreaterThan(1);
  await ui.openPage({ ...FILE_SETTINGS, controls: "data,export" });
  await ui.chooseFiles(paths);
  await ui.train();
  await expect((await openReport(ui)).getByText(hash)).toBeVisible();
  await page.reload();
  await expect((await openReport(ui)).getByText("reopened without its files")).toBeVisible();
});

test("a figure is saved at print size, and names its byte, target and seed", async ({ ui, page }) => {
  await page.setViewportSize({ width: 360, height: 700 });
  await ui.openPage({ ...QUICK_RUN, "target.byte": 5, seed: 7, theme: "dark" });
  await ui.train();
  const svg = (await ui.downloadFile("Save as SVG: Guessing entropy (GE)")).content.toString();
  for (const text of [
    'width="180mm"',
    "Simulated traces",
    "Byte 5, First S-box, Identity (256), seed 7",
    'stroke="#2353d4"',
  ])
    expect(svg).toContain(text);
  const { content } = await ui.downloadFile("Save as PNG: Guessing entropy (GE)");
  expect(content.readUInt32BE(16)).toBe(2_160);
});
