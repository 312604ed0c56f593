// The examples of docs/embedding.md for plain static hosts.
import type { Page } from "@playwright/test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { distDirectory, expect } from "../support.ts";
import { readDocExamples, blockOtherOrigins, test, trainOnGpu, trainToDecision } from "./hosting.ts";

const [copyCommand, moduleExample] = readDocExamples("embedding.md", "Any static host");
const [loaderExample] = readDocExamples("embedding.md", "The loader");
const [iframeExample] = readDocExamples("embedding.md", "An iframe");
const [sameOriginPolicy, crossOriginPolicy] = readDocExamples("embedding.md", "Content Security Policy");

const createHtml = (body: string) => `<!doctype html><title>Host</title>${body}`;
const setScriptOrigin = (site: string, example: string) => example.replace('src="stillpoint/', `src="${site}`);
const createStrictPolicy = (lines: string, site = "") =>
  `default-src 'none'; ${lines.trim().replaceAll("https://example.org", site && new URL(site).origin)}`;

/** Collects CSP violations from the console, where Chromium also logs those of workers. */
function collectViolations(page: Page): string[] {
  const messages: string[] = [];
  page.on("console", (message) => /Content Security Policy/i.test(message.text()) && messages.push(message.text()));
  return messages;
}

async function trainOnBothEngines(page: Page): Promise<void> {
  await trainToDecision(page);
  await page.evaluate(async () => {
    Object.assign(globalThis, { stillpoint: await import(document.scripts[0].src) });
  });
  await trainOnGpu(page);
}

test.beforeEach(({ project }) => project.runShell(`cp -r "${distDirectory}" ../stillpoint/dist\n${copyCommand}`));

test("one script and one element run under a sub-path, within the stated policy", async ({
  page,
  project,
  serveDirectory,
}) => {
  project.appendFiles({ "index.html": createHtml(moduleExample) });
  const url = await serveDirectory(project.path, createStrictPolicy(sameOriginPolicy));
  const [blockedUrls, violations] = [await blockOtherOrigins(page, url), collectViolations(page)];
  await page.goto(url);
  await trainOnBothEngines(page);
  expect([blockedUrls, violations, page.url()]).toEqual([[], [], url]);
});

test("both engines run from another origin, within the stated policy", async ({
  page,
  project,
  serveDirectory,
  site,
}) => {
  project.appendFiles({ "index.html": createHtml(setScriptOrigin(site.url, moduleExample)) });
  const url = await serveDirectory(project.path, createStrictPolicy(crossOriginPolicy, site.url));
  const [blockedUrls, violations] = [await blockOtherOrigins(page, url, site.url), collectViolations(page)];
  await page.goto(url);
  await trainOnBothEngines(page);
  expect([blockedUrls, violations]).toEqual([[], []]);
});

for (const directive of [" 'wasm-unsafe-eval'", "worker-src 'self';", "connect-src 'self'"]) {
  test(`a policy without ${directive.trim()} gives a visible error`, async ({ page, project, serveDirectory }) => {
    project.appendFiles({ "index.html": createHtml(moduleExample) });
    const replacement = directive.startsWith("worker") ? "worker-src 'none';" : "";
    const violations = collectViolations(page);
    await page.goto(
      await serveDirectory(project.path, createStrictPolicy(sameOriginPolicy.replace(directive, replacement))),
    );
    await page.getByRole("button", { name: "Train", exact: true }).click();
    await expect(page.getByRole("alert")).toContainText("Content Security Policy");
    // Chromium logs no violation when the policy blocks wasm compilation, since that throws instead.
    if (!directive.includes("wasm")) expect(violations).not.toEqual([]);
  });
}

test("plain http, where WebGPU and locks are unavailable, trains on the CPU", async ({ page, project }) => {
  project.appendFiles({ "index.html": createHtml(moduleExample.replace('{"data"', '{"engine": "auto", "data"')) });
  // Loopback is a secure context, so this test mocks an insecure host.
  await page.context().route("**", (route) => {
    return route.fulfill({ path: join(project.path, new URL(route.request().url()).pathname) });
  });
  await page.goto("http://intranet.test/index.html");
  expect(await page.evaluate(() => isSecureContext)).toBe(false);
  await trainToDecision(page);
});

test("the loader runs from another origin", async ({ page, project, serveDirectory, site }) => {
  project.appendFiles({ "index.html": createHtml(setScriptOrigin(site.url, loaderExample)) });
  await page.goto(await serveDirectory(project.path));
  await trainToDecision(page);
});

test("the loader reports a missing module", async ({ page, project, serveDirectory }) => {
  project.appendFiles({ "index.html": createHtml(loaderExample) });
  rmSync(join(project.path, "stillpoint/stillpoint.js"));
  const url = await serveDirectory(project.path);
  await page.goto(url);
  await expect(page.getByRole("alert")).toContainText(`could not be loaded from ${url}stillpoint/stillpoint.js`);
});

test("on file:// the loader and Stillpoint's own page explain how to start a server", async ({ page, project }) => {
  project.appendFiles({ "index.html": createHtml(loaderExample) });
  for (const path of ["index.html", "stillpoint/index.html"]) {
    await page.goto(pathToFileURL(join(project.path, path)).href);
    await expect(page.getByText("python3 -m http.server")).toBeVisible();
  }
});

test("the page runs in a cross-origin iframe, with the settings in its link", async ({
  page,
  project,
  serveDirectory,
  site,
}) => {
  project.appendFiles({ "index.html": createHtml(iframeExample.replace("https://example.org/stillpoint/", site.url)) });
  // A different port alone is cross-origin but same-site, which browsers restrict less than cross-site.
  const url = (await serveDirectory(project.path)).replace("127.0.0.1", "localhost");
  await page.goto(url);
  await trainToDecision(page.frameLocator("iframe"));
  expect(page.url()).toBe(url);
});

test("Copy link works in an iframe, with a manual fallback if the host denies clipboard access", async ({
  page,
  project,
  serveDirectory,
  site,
}) => {
  const iframeHtml = iframeExample.replace("https://example.org/stillpoint/", site.url);
  project.appendFiles({ "index.html": createHtml(iframeHtml + iframeHtml.replace('allow="clipboard-write"', "")) });
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.goto((await serveDirectory(project.path)).replace("127.0.0.1", "localhost"));
  const [allowedFrame, deniedFrame] = [0, 1].map((index) => page.locator("iframe").nth(index).contentFrame());
  await allowedFrame.getByRole("button", { name: "Copy link" }).click();
  await expect(allowedFrame.getByRole("button", { name: "Link copied" })).toBeVisible();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  expect(link).toContain(`${site.url}#v=3&preset=unprotected`);
  await deniedFrame.getByRole("button", { name: "Copy link" }).click();
  await expect(deniedFrame.getByLabel("Copy it from here")).toHaveValue(link);
});
