// The npm package, installed as docs/embedding.md says in a new Vite project outside the checkout.
import type { Page } from "@playwright/test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { distDirectory, expect, repositoryRoot, requireSharedPath } from "../support.ts";
import {
  writeAscadFile,
  readDocExamples,
  blockOtherOrigins,
  type Directory,
  RECOVERED_PATTERN,
  snapshotRepository,
  test,
  trainOnGpu,
  trainToDecision,
} from "./hosting.ts";

const [tarballCommand, gitCommand, mainScript] = readDocExamples("embedding.md", "npm");
const element = readDocExamples("embedding.md", "Any static host")[1].split("\n")[1];
const EXPECTED_FILES =
  `burn-worker.js burn.wasm index.html licences.txt loader.js page.wasm run-worker.js stillpoint.d.ts
  stillpoint.js`.split(/\s+/);
const STRICT_TSC = "tsc --ignoreConfig --noEmit --strict --target es2022 --lib es2022,dom,dom.iterable";

// An install from git may have to compile the crates.
test.describe.configure({ timeout: 1_800_000 });
test.use({ actionTimeout: 60_000 });

async function installPackage(project: Directory, command: string): Promise<void> {
  const { version } = JSON.parse(readFileSync(join(repositoryRoot, "node_modules/vite/package.json"), "utf8"));
  project.appendFiles({
    "package.json": JSON.stringify({ private: true, type: "module", devDependencies: { vite: version } }),
    "index.html": `<!doctype html><title>App</title><script type="module" src="main.ts"></script>
      <input type="file" id="traces"><output id="result"></output>${element}`,
    "main.ts": `${mainScript}import * as stillpoint from "stillpoint";\nObject.assign(globalThis, { stillpoint });`,
  });
  await project.runShell(`export npm_config_prefer_offline=true npm_config_audit=false\n${command}`);
  const installDirectory = join(project.path, "node_modules/stillpoint");
  expect(readdirSync(join(installDirectory, "dist"))).toEqual(expect.arrayContaining(EXPECTED_FILES));
  expect(readdirSync(installDirectory)).toEqual(expect.arrayContaining(["LICENSE-APACHE", "LICENSE-MIT"]));
  expect(JSON.parse(await project.runShell("npm query '#stillpoint *'"))).toEqual([]);
}

async function runMainJob(page: Page, url: string, file: string): Promise<void> {
  await page.goto(url);
  await page.locator("#traces").setInputFiles(file);
  await expect(page.locator("body > #result")).toContainText(RECOVERED_PATTERN);
  await trainToDecision(page);
  await trainOnGpu(page);
}

async function runInVite(
  page: Page,
  project: Directory,
  serveDirectory: (directory: string) => Promise<string>,
): Promise<void> {
  const file = writeAscadFile();
  await project.runShell("npx vite build --base ./");
  const buildUrl = await serveDirectory(join(project.path, "dist"));

  const vite = spawn("node_modules/.bin/vite", ["--host", "127.0.0.1", "--port", "0"], {
    cwd: project.path,
    env: { ...process.env, NO_COLOR: "1", FORCE_COLOR: undefined },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(vite, "exit");
  try {
    let devServerUrl = "";
    for await (const line of createInterface(vite.stdout)) {
      if ((devServerUrl = line.match(/http:\S+/)?.[0] ?? "")) break;
    }
    const blockedUrls = await blockOtherOrigins(page, buildUrl, devServerUrl);
    for (const url of [buildUrl, devServerUrl]) await runMainJob(page, url, file);
    expect(blockedUrls).toEqual([]);
  } finally {
    vite.kill();
    await exited;
  }
}

test("the tarball is rebuilt, has types, and runs in a Vite project", async ({ page, project, serveDirectory }) => {
  const checkout = await snapshotRepository(project);
  await checkout.runShell("npm ci --prefer-offline --no-audit && cp package-lock.json node_modules/.installed");
  expect(existsSync(join(checkout.path, "dist")), "an install in the checkout builds nothing").toBe(false);
  checkout.appendFiles({ "dist/stale.js": "", "dist/stillpoint.js": "throw 'stale';" });
  await checkout.runShell("npm pack");

  await installPackage(project, tarballCommand);
  const installDirectory = join(project.path, "node_modules/stillpoint/dist");
  expect(readdirSync(installDirectory)).not.toContain("stale.js");
  expect(readFileSync(join(installDirectory, "licences.txt"), "utf8")).toMatch(/^comlink .*^lit .*^uplot .*^burn /ms);
  project.appendFiles({ "consumer.ts": readFileSync(join(import.meta.dirname, "consumer.ts"), "utf8") });
  for (const module of ["nodenext", "preserve"]) {
    await project.runShell(`${STRICT_TSC} --module ${module} consumer.ts main.ts`);
  }
  await runInVite(page, project, serveDirectory);
});

test("an install from a git URL builds the package, which runs in a Vite project", async ({
  page,
  project,
  serveDirectory,
}) => {
  await snapshotRepository(project);
  await installPackage(project, gitCommand);
  await runInVite(page, project, serveDirectory);
});

test("the built types are assignable to the declared API", async ({ project }) => {
  const declaredTypes = readFileSync(requireSharedPath("api.d.ts"), "utf8").replace(
    'from "stillpoint"',
    'from "./stillpoint.js"',
  );
  project.appendFiles({
    "declared.d.ts": declaredTypes,
    "stillpoint.d.ts": readFileSync(join(distDirectory, "stillpoint.d.ts"), "utf8"),
    "check.ts": `import type * as Declared from "./declared.js";
      import type * as Built from "./stillpoint.js";
      export const fits = (built: typeof Built): typeof Declared => built;
      export const gives = (report: Built.Report): Declared.Report => report;
      export const takes = (settings: Declared.Settings): Omit<Built.Settings, "data"> => settings;`,
  });
  expect(await project.runShell(`${STRICT_TSC} --module preserve check.ts`)).toBe("");
});
