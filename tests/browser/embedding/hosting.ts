// Helpers for the embedding tests: examples from the docs, a temporary project next to a checkout, and a training run.
import type { FrameLocator, Page } from "@playwright/test";
import { exec } from "node:child_process";
import { appendFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { startStaticServer } from "../server.ts";
import { test as base, expect, runPython, repositoryRoot } from "../support.ts";

/** Returns the code blocks under `heading` in docs/`page`. */
export function readDocExamples(page: string, heading: string): string[] {
  const sections = readFileSync(join(repositoryRoot, "docs", page), "utf8").split(/^## /m);
  const section = sections.find((section) => section.startsWith(`${heading}\n`));
  if (!section) throw new Error(`docs/${page} has no heading "${heading}"`);
  return [...section.matchAll(/^```\w+\n(.*?)^```$/gms)].map(([, code]) => code);
}

export class Directory {
  constructor(readonly path: string) {
    mkdirSync(path, { recursive: true });
  }

  /** Appends text to each file, creating the file if it does not exist. */
  appendFiles(files: Record<string, string>): void {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(this.path, name)), { recursive: true });
      appendFileSync(join(this.path, name), text);
    }
  }

  /** Runs a shell script in this directory and returns its stdout. */
  async runShell(script: string): Promise<string> {
    const execution = promisify(exec)(`set -euo pipefail\n${script}`, {
      cwd: this.path,
      shell: "bash",
      maxBuffer: 1 << 26,
    });
    const { stdout } = await execution.catch((error: Error & { stdout: string }) => {
      throw new Error(`${error.message}\n${error.stdout}`);
    });
    return stdout;
  }
}

/** Commits the working tree's files to a new repository, so that building it does not modify this dist/. */
export async function snapshotRepository(project: Directory): Promise<Directory> {
  const checkout = new Directory(join(project.path, "../stillpoint"));
  await checkout.runShell(`
    git -C "${repositoryRoot}" ls-files -z --cached --others --exclude-standard |
      tar -C "${repositoryRoot}" --create --null --files-from - --ignore-failed-read | tar --extract
    git init --quiet && git add --all
    git -c user.name=Test -c user.email=test@example.org -c commit.gpgsign=false commit --quiet --message Snapshot`);
  return checkout;
}

interface Fixtures {
  /** An empty directory outside the checkout, with an empty sibling ../stillpoint. */
  project: Directory;
  /** Serves a directory under a sub-path of a new origin, and returns its URL. */
  serveDirectory: (directory: string, policy?: string) => Promise<string>;
}

export const test = base.extend<Fixtures>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads the fixtures that are needed from this pattern.
  project: async ({}, use) => {
    const parent = mkdtempSync(join(tmpdir(), "stillpoint-host-"));
    mkdirSync(join(parent, "stillpoint"));
    await use(new Directory(join(parent, "project")));
    rmSync(parent, { recursive: true });
  },
  // eslint-disable-next-line no-empty-pattern -- As above.
  serveDirectory: async ({}, use) => {
    const closeCallbacks: (() => Promise<void>)[] = [];
    await use(async (directory, policy) => {
      const { url, close } = await startStaticServer({ "/courses/sca/": directory }, policy);
      closeCallbacks.push(close);
      return `${url}/courses/sca/`;
    });
    await Promise.all(closeCallbacks.map((close) => close()));
  },
});

/** Writes a small simulated file in ASCAD's layout, with Hamming weight leakage, and returns its path. */
export function writeAscadFile(samples = 40): string {
  const path = test.info().outputPath("traces.h5");
  runPython(join(repositoryRoot, "tests/fixtures/ascad_file.py"), path, String(samples));
  return path;
}

/** Aborts every request to an origin outside `sites`. Returns a live array of the blocked URLs. */
export async function blockOtherOrigins(page: Page, ...sites: string[]): Promise<string[]> {
  const origins = sites.map((site) => new URL(site).origin);
  const blockedUrls: string[] = [];
  await page.context().route(
    ({ origin }) => !origins.includes(origin),
    (route) => {
      blockedUrls.push(route.request().url());
      return route.abort();
    },
  );
  return blockedUrls;
}

export const RECOVERED_PATTERN = /Stopped at epoch \d+.* the key byte (is found|ranks first) with \d/;

export async function trainToDecision(host: Page | FrameLocator): Promise<void> {
  await host.getByRole("button", { name: "Train", exact: true }).click();
  await expect(host.getByTestId("decision")).toContainText(RECOVERED_PATTERN, { timeout: 120_000 });
  await expect(host.locator("stillpoint-evaluator").getByRole("alert")).toHaveCount(0);
}

/** WebGPU runs in a second worker, with a module of its own. The page must have the API as `stillpoint`. */
export async function trainOnGpu(page: Page): Promise<void> {
  const result = await page.evaluate(async () => {
    const data = { simulated: { traces: 120, samples: 56 } };
    const { engine, epochs } = await stillpoint.evaluate({ data, training: { epochs: 1 }, engine: "webgpu" }).report;
    return [engine, epochs.length];
  });
  expect(result).toEqual(["webgpu", 1]);
}
