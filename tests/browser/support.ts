// Shared fixtures and helpers: a static server, a blank page with the API, and test data.
import { test as base, type JSHandle, type Page } from "@playwright/test";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { startStaticServer, type Site } from "./server.ts";
import type * as Api from "../../www/src/index.ts";

export { expect } from "@playwright/test";

declare global {
  /** dist/stillpoint.js, in a page from the `api` fixture. */
  const stillpoint: typeof Api;
}

export const repositoryRoot = join(import.meta.dirname, "../..");
export const distDirectory = process.env.STILLPOINT_DIST ?? join(repositoryRoot, "dist");
const sharedDirectory = join(repositoryRoot, "../shared");

export const test = base.extend<{ api: Page }, { site: Site }>({
  /** dist/, served under the sub-path /site/. */
  site: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads the fixtures that are needed from this pattern.
    async ({}, use) => {
      const site = await startStaticServer({ "/site/": distDirectory });
      await use({ ...site, url: `${site.url}/site/` });
      await site.close();
    },
    { scope: "worker" },
  ],
  /** A blank page with the API as the global `stillpoint`. */
  api: async ({ page, site }, use) => {
    await page.goto(new URL("/blank", site.url).href);
    await page.evaluate(
      async (url) => void Object.assign(globalThis, { stillpoint: await import(url) }),
      `${site.url}stillpoint.js`,
    );
    await use(page);
  },
});

/** Resolves `path` in the optional directory of measured data and references. Skips the test if it is missing. */
export function requireSharedPath(path: string): string {
  const fullPath = join(sharedDirectory, path);
  test.skip(!existsSync(fullPath), `needs ../shared/${path}`);
  return fullPath;
}

/** Loads files from disk into the page through a file input, and returns a handle to the `File` objects. */
export async function loadFiles(page: Page, ...paths: string[]): Promise<JSHandle<File[]>> {
  const input = await page.evaluateHandle(() =>
    Object.assign(document.createElement("input"), { type: "file", multiple: true }),
  );
  await page.evaluate((input) => document.body.append(input), input);
  await input.setInputFiles(paths);
  return input.evaluateHandle((input) => [...input.files!]);
}

export const listFiles = (directory: string): string[] =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

export function runPython(...args: string[]): string {
  const env = { ...process.env, PYTHONDONTWRITEBYTECODE: "1" };
  return execFileSync("python", args, { encoding: "utf8", maxBuffer: 1 << 28, env });
}

/** Writes traces of a simulated masked device in ASCAD's layout, and returns the file's path. */
export function writeSimulatedFile(...options: string[]): string {
  const path = test.info().outputPath("simulated.h5");
  runPython(requireSharedPath("reference/make_ascad_like.py"), path, ...options);
  return path;
}

export const getXmegaPaths = (): string[] =>
  ["traces", "textin", "key"].map((name) => requireSharedPath(`data/xmega/${name}.npy`));

/** Returns the report without its timing-dependent fields, which differ between otherwise identical runs. */
export function stripTimings(report: Api.Report): object {
  const epochs = report.epochs.map((epoch) => ({ ...epoch, trainMs: 0, evaluateMs: 0 }));
  // A run may end before or after the GPU's check does.
  return { ...report, epochs, engineReason: report.asked.engine === "auto" ? "" : report.engineReason };
}

/** Settings for a simulated device whose key byte is recovered within a second. */
export const SMALL_SETTINGS = {
  data: { simulated: { traces: 6_000, samples: 112 } },
  engine: "cpu",
} satisfies Api.Settings;
