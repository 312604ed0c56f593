// Playwright supports only its own build of Firefox, so these tests control stock Firefox with Puppeteer.
import { execSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { launch, type ElementHandle, type LaunchOptions, type Page } from "puppeteer-core";
import type * as Api from "../../../www/src/index.ts";
import { expect, SMALL_SETTINGS, stripTimings } from "../support.ts";
import { writeAscadFile, RECOVERED_PATTERN, test as base } from "./hosting.ts";

/** The directory that contains the software adapter of Debian's Chromium. */
const CHROMIUM_DIRECTORY = "/usr/lib/chromium";
const SWIFTSHADER = join(CHROMIUM_DIRECTORY, "vk_swiftshader_icd.json");

/** Firefox has no software adapter of its own, so it is given Chromium's, with the Vulkan loader. */
function createAdapterOptions(): LaunchOptions {
  base.skip(!existsSync(SWIFTSHADER), `needs ${SWIFTSHADER}`);
  const libraries = base.info().outputPath("libraries");
  mkdirSync(libraries, { recursive: true });
  symlinkSync(join(CHROMIUM_DIRECTORY, "libvulkan.so.1"), join(libraries, "libvulkan.so.1"));
  return {
    env: { ...process.env, LD_LIBRARY_PATH: libraries, VK_ICD_FILENAMES: SWIFTSHADER },
    extraPrefsFirefox: { "dom.webgpu.enabled": true, "gfx.webgpu.ignore-blocklist": true },
  };
}

const test = base.extend<{ hasAdapter: boolean; firefox: Page }>({
  hasAdapter: false,
  firefox: async ({ hasAdapter }, use) => {
    const executablePath = process.env.FIREFOX ?? execSync("command -v firefox-esr").toString().trim();
    const browser = await launch({
      browser: "firefox",
      executablePath,
      timeout: 120_000,
      ...(hasAdapter && createAdapterOptions()),
    });
    await use(await browser.newPage());
    await browser.close();
  },
});

const parseReport = (savedJson: string) => stripTimings(JSON.parse(savedJson) as Api.Report);

/** Runs in a page. Returns JSON, since Playwright and Puppeteer both preserve strings, but not typed arrays. */
async function evaluateAll({ script, runs }: { script: string; runs: object[] }): Promise<string[]> {
  const { evaluate, saveRun }: typeof stillpoint = await import(script);
  const savedRuns = [];
  for (const settings of runs) savedRuns.push(saveRun(await evaluate(settings as Api.Settings).report));
  return savedRuns;
}

/** Runs in a page. */
function recordDecision(script: string): void {
  document.addEventListener("stillpoint-decision", async (event) => {
    const { saveRun }: typeof stillpoint = await import(script);
    document.body.dataset.saved = saveRun((event as CustomEvent<Api.Report>).detail);
  });
}

test("the API gives the same reports in Firefox as in Chromium", async ({ firefox, page, serveDirectory, site }) => {
  // The worker scripts are cross-origin to the page.
  const hostUrl = await serveDirectory(dirname(writeAscadFile(200)));
  const fileSettings = {
    data: { url: `${hostUrl}traces.h5` },
    target: { leakage: "hamming-weight" },
    engine: "cpu",
  } as const;
  const runs: Api.Settings[] = [
    SMALL_SETTINGS,
    { ...fileSettings, training: { model: "v2", optimizer: "rmsprop" }, stop: { case: "best" }, seed: 3 },
    { ...fileSettings, training: { model: "jitter", epochs: 1 } },
  ];
  const job = { script: `${site.url}stillpoint.js`, runs: runs as object[] };
  await Promise.all([firefox, page].map((tab) => tab.goto(new URL("/blank", hostUrl).href)));
  const [firefoxResult, chromiumResult] = [
    await firefox.evaluate(evaluateAll, job),
    await page.evaluate(evaluateAll, job),
  ];
  expect(JSON.parse(firefoxResult[0]).verdict).toBe("recovered");
  expect(firefoxResult.map(parseReport)).toEqual(chromiumResult.map(parseReport));
});

test("the page goes from a file to the same decision in Firefox as in Chromium", async ({ firefox, page, site }) => {
  const file = writeAscadFile();
  const url = `${site.url}#preset=evaluate&stop.case=soft&target.leakage=hamming-weight&engine=cpu`;
  await page.goto(url);
  await page.evaluate(recordDecision, `${site.url}stillpoint.js`);
  await page.locator("input[type=file]").first().setInputFiles(file);
  await page.getByRole("button", { name: "Train", exact: true }).click();
  const chromiumResult = await page.locator("body[data-saved]").getAttribute("data-saved");

  await firefox.goto(url);
  await firefox.evaluate(recordDecision, `${site.url}stillpoint.js`);
  const input = (await firefox.waitForSelector(">>> input[type=file]")) as ElementHandle<HTMLInputElement>;
  await input.uploadFile(file);
  await firefox.locator(">>> ::-p-aria(Train)").click();
  const body = await firefox.waitForSelector("body[data-saved]", { timeout: 120_000 });
  const firefoxResult = await body!.evaluate((body) => body.dataset.saved!);
  expect(await firefox.$eval(">>> [data-testid=decision]", (node) => node.textContent)).toMatch(RECOVERED_PATTERN);
  expect(parseReport(firefoxResult)).toEqual(parseReport(chromiumResult!));
});

test.describe("with a WebGPU adapter", () => {
  test.use({ hasAdapter: true });

  test("Firefox's timer does not split an epoch into single-step time slices", async ({ firefox, site }) => {
    await firefox.goto(new URL("/blank", site.url).href);
    const { progressEventCount, losses } = await firefox.evaluate(async (script) => {
      const { evaluate }: typeof stillpoint = await import(script);
      const settings: Api.Settings = {
        data: { simulated: { traces: 300, samples: 28 } },
        subset: { train: [0, 200] },
        target: { leakage: "bit" },
        training: { epochs: 1, batchSize: 2 },
      };
      const run = evaluate({ ...settings, engine: "webgpu" });
      let progressEventCount = 0;
      for await (const { type } of run) progressEventCount += Number(type === "progress");
      const reports = [await run.report, await evaluate({ ...settings, engine: "cpu" }).report];
      return { progressEventCount, losses: reports.map(({ epochs }) => epochs[0].loss) };
    }, `${site.url}stillpoint.js`);
    // The epoch has 100 steps. Each time slice that waits for the timer emits its own progress event.
    expect(progressEventCount).toBeLessThan(50);
    expect(losses[0]).toBeCloseTo(losses[1], 2);
  });
});
