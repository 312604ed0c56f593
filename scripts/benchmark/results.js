// Times the HTML report and `repeatSeeds` through the API, the page and the CLI.
/* global measureMs, replaceElement, trainOnPage */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { formatCount, formatMb, formatMs, getInputFiles, getSizeMb, runCli, withPage } from "./harness.js";

const clickButton = (page, name) => page.getByRole("button", { name, exact: true }).click();

async function measureElapsedMs(callback) {
  const start = performance.now();
  await callback();
  return performance.now() - start;
}

async function measureReport(siteUrl, paths, directory) {
  const browserTimes = await withPage(siteUrl, paths, async (page) => {
    const apiMs = await page.evaluate(async () => {
      const auditReport = await stillpoint.audit({ data: { files }, networks: false }).report;
      return measureMs(() => stillpoint.htmlReport(auditReport, { files }).report);
    });
    await page.getByTestId("files").setInputFiles(paths);
    await page.getByTestId("key").waitFor();
    await page.getByRole("button", { name: "Stop the audit" }).click({ force: true });
    await page.getByRole("button", { name: "Audit again" }).waitFor();
    await page.getByRole("tab", { name: "Export" }).click();
    return [
      apiMs,
      await measureElapsedMs(() => Promise.all([page.waitForEvent("download"), clickButton(page, "Report (HTML)")])),
    ];
  });
  const { totalMs } = runCli("audit", ...paths, "--no-networks", "--report", join(directory, "report.html"));
  return [
    `An audit's report, ${formatMb(getSizeMb(paths))} hashed`,
    ...browserTimes.map(formatMs),
    `${formatMs(totalMs)}, with the audit`,
  ];
}

async function measureSeeds(siteUrl, traceCount, sampleCount) {
  const settings = { data: { simulated: { traces: traceCount, samples: sampleCount } }, engine: "cpu" };
  const browserTimes = await withPage(siteUrl, [], async (page) => {
    const apiMs = await page.evaluate(async (settings) => {
      const run = stillpoint.experiment(settings);
      await run.report;
      return measureMs(() => run.repeatSeeds(8)).finally(() => run.close());
    }, settings);
    await page.evaluate(async (settings) => void (await trainOnPage(replaceElement(settings))), settings);
    await clickButton(page, "Repeat over 8 seeds");
    const isDone = () => /Over 8 seeds/.test(document.querySelector("stillpoint-evaluator").shadowRoot.textContent);
    return [apiMs, await measureElapsedMs(() => page.waitForFunction(isDone))];
  });
  const deviceSetting = `data.simulated=${JSON.stringify(settings.data.simulated)}`;
  const { totalMs } = runCli("evaluate", "--set", deviceSetting, "--seeds", "8");
  return [
    `8 seeds, ${formatCount(traceCount)} x ${sampleCount}`,
    ...browserTimes.map(formatMs),
    `${formatMs(totalMs)}, with the first run`,
  ];
}

export async function benchmarkResults(siteUrl) {
  const directory = mkdtempSync(join(tmpdir(), "stillpoint-"));
  try {
    return [
      ["Work", "API", "Page", "Command line"],
      await measureReport(siteUrl, getInputFiles("keyless", 300), directory),
      await measureReport(siteUrl, getInputFiles("raw", 30_000), directory),
      await measureSeeds(siteUrl, 6_000, 112),
      await measureSeeds(siteUrl, 60_000, 700),
    ];
  } finally {
    rmSync(directory, { recursive: true });
  }
}
