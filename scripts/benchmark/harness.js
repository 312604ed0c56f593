// Shared helpers: the browser, the input data, the peers' processes and table formatting.
/* global setUpPage, waitForDrop */
import { chromium } from "playwright-core";
import { execFileSync, execSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";

const scriptDirectory = import.meta.dirname;
export const root = join(scriptDirectory, "../..");

/** A timeout fails only the current section; the remaining sections still run. */
const TIMEOUT_MS = 300_000;

/** Runs the Python `script` in this directory, and returns its standard output parsed as JSON. */
export function runPython(script, args, env = {}) {
  const options = {
    env: { ...process.env, PYTHONDONTWRITEBYTECODE: "1", ...env },
    stdio: "pipe",
    timeout: TIMEOUT_MS,
  };
  return JSON.parse(execFileSync("python3", [join(scriptDirectory, script), ...args], options).toString() || "null");
}

/** Runs the CLI, and returns its JSON output with the process's wall time as `totalMs`. */
export function runCli(...args) {
  const start = performance.now();
  const program = join(process.env.CARGO_TARGET_DIR, "release/stillpoint");
  const stdout = execFileSync(program, [...args, "--json"], { timeout: TIMEOUT_MS, maxBuffer: Infinity });
  return { totalMs: performance.now() - start, ...JSON.parse(stdout) };
}

/** The key of every simulated input. */
export const KEY = "8c1f5ab3e7904d26c5b80a7f31d96e42";

export function checkKey(key, source) {
  if (key !== KEY) throw new Error(`${source} returned the key ${key}; expected ${KEY}.`);
}

/** Inputs are cached by a hash of KEY and of the generator's source files. */
function getDataDirectory() {
  const sources = ["aes.py", "chips.py", "data.py"].map((name) => readFileSync(join(scriptDirectory, name)));
  const version = createHash("sha256")
    .update(KEY + sources.join())
    .digest("hex");
  const cacheDirectory = join(process.env.STILLPOINT_DATA, "simulated");
  if (!existsSync(join(cacheDirectory, version))) rmSync(cacheDirectory, { recursive: true, force: true });
  return join(cacheDirectory, version);
}

/** Returns the sorted paths of the input `kind`, which data.py generates in its own directory on a cache miss. */
export function getInputFiles(kind, rowCount) {
  const directory = join(getDataDirectory(), `${kind}-${rowCount}`);
  if (!existsSync(directory)) {
    const partialDirectory = `${directory}.partial`;
    rmSync(partialDirectory, { recursive: true, force: true });
    mkdirSync(partialDirectory, { recursive: true });
    runPython("data.py", [kind, String(rowCount), KEY, partialDirectory]);
    renameSync(partialDirectory, directory);
  }
  return readdirSync(directory)
    .sort()
    .map((name) => join(directory, name));
}

export const getSizeMb = (paths) => paths.reduce((sum, path) => sum + statSync(path).size, 0) / 1e6;

export async function startServer() {
  const args = ["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", join(root, "dist")];
  const server = spawn("python3", args, { stdio: ["ignore", "pipe", "ignore"] });
  process.on("exit", () => server.kill());
  const [banner] = await once(server.stdout, "data");
  return /http:\S+\//.exec(banner)[0];
}

/**
 * Opens the page in a new browser, so that nothing is cached. In it, `stillpoint` is the API, `files`
 * are the files at `paths`, and the helpers of in-page.js are globals.
 */
export async function withPage(siteUrl, paths, callback, timeoutMs = TIMEOUT_MS) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim(),
    args: ["--enable-unsafe-webgpu"],
  });
  const watchdog = Number.isFinite(timeoutMs)
    ? setTimeout(() => browser.close({ reason: `Timed out after ${timeoutMs} ms.` }), timeoutMs)
    : undefined;
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(0);
    await page.goto(siteUrl);
    await page.addScriptTag({ path: join(scriptDirectory, "in-page.js") });
    const input = await page.evaluateHandle(() => setUpPage());
    await input.setInputFiles(paths);
    await input.evaluate((input) => void (globalThis.files = [...input.files]));
    return await callback(page);
  } finally {
    clearTimeout(watchdog);
    await browser.close();
  }
}

/** Dispatches a native drop of `paths`, and returns the times until their shape and their key are rendered. */
export function measureDrop(siteUrl, paths, rowCount) {
  return withPage(siteUrl, [], async (page) => {
    const { x, y } = await page.getByRole("button", { name: "Train", exact: true }).boundingBox();
    const pendingDrop = await page.evaluateHandle(
      (shape) => ({ result: waitForDrop(shape) }),
      `${formatCount(rowCount)} × `,
    );
    const session = await page.context().newCDPSession(page);
    const dragData = { items: [], files: paths, dragOperationsMask: 1 };
    for (const type of ["dragEnter", "dragOver", "drop"])
      await session.send("Input.dispatchDragEvent", { type, x, y, data: dragData });
    const { key, ...durations } = await pendingDrop.evaluate(({ result }) => result);
    checkKey(key, "The page");
    return durations;
  });
}

/** Returns a function that reads the resident memory of the browser's tabs, in MB. Linux only. */
export async function createMemoryReader(page) {
  const session = await page.context().browser().newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  // Exclude the renderer process of Chromium's toolbar.
  const isToolbar = (id) => readFileSync(`/proc/${id}/cmdline`, "utf8").includes("--top-chrome-webui");
  const tabs = processInfo.filter(({ type, id }) => type === "renderer" && !isToolbar(id));
  const readRssKib = ({ id }) => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))[1]);
  return () => tabs.reduce((sum, tab) => sum + readRssKib(tab), 0) * 1.024e-3;
}

/** Returns the peak increase of the tab's memory during `callback`, in MB, and the result of `callback`. */
export async function measurePeakGrowthMb(page, callback) {
  const readMemoryMb = await createMemoryReader(page);
  const before = readMemoryMb();
  let peak = before;
  const timer = setInterval(() => (peak = Math.max(peak, readMemoryMb())), 20);
  const result = await callback().finally(() => clearInterval(timer));
  return [peak - before, result];
}

export async function collectRuns(runCount, callback) {
  const results = [];
  while (results.length < runCount) results.push(await callback());
  return results;
}

export const formatTable = ([columns, ...rows]) =>
  [columns, columns.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");

export const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const formatCount = (value) => value.toLocaleString("en");
const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
export const formatMs = (value) => (value < 1e3 ? `${formatNumber(value)} ms` : `${formatNumber(value / 1e3)} s`);
export const formatMb = (value) => `${formatNumber(value)} MB`;
export const formatRatio = (value) => `${formatNumber(value)}x`;

export const COMPARISON_HEADER = ["Work", "Stillpoint", "Peer", "Ratio", "Target"];
export const makeRow = (label, result, target = "") => [label, result, "", "", target];
export const makeComparisonRow = (label, stillpointMs, peer, peerSeconds, target) => [
  label,
  formatMs(stillpointMs),
  `${peer}: ${formatMs(1e3 * peerSeconds)}`,
  formatRatio((1e3 * peerSeconds) / stillpointMs),
  target,
];
