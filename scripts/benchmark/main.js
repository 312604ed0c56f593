// Prints the benchmark as Markdown. With --write PAGE, it runs the sections that PAGE has markers for, and updates them.
/* global getGpuName */
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { benchmarkAudit, benchmarkFeatures } from "./audits.js";
import { formatTable, startServer, withPage } from "./harness.js";
import { benchmarkFigure, benchmarkGpu, benchmarkHeadline, benchmarkJitter } from "./headline.js";
import { benchmarkInteraction } from "./interaction.js";
import { benchmarkResults } from "./results.js";
import { benchmarkLarge, benchmarkSearch, benchmarkWide } from "./scaling.js";

const SECTIONS = {
  headline: benchmarkHeadline,
  audit: benchmarkAudit,
  jitter: benchmarkJitter,
  gpu: benchmarkGpu,
  features: benchmarkFeatures,
  results: benchmarkResults,
  wide: benchmarkWide,
  large: benchmarkLarge,
  interaction: benchmarkInteraction,
  search: benchmarkSearch,
  figure: benchmarkFigure,
};
const PEERS = {
  jax: "JAX",
  keras: "Keras",
  tensorflow_cpu: "TensorFlow",
  torch: "PyTorch",
  numba: "Numba",
  scalib: "SCALib",
};
const SECTION_BLOCK = /(<!-- bench: (\w+) -->).*?(<!-- \/bench -->)/gs;

async function describeRun(siteUrl, secondsBySection) {
  const [browser, gpuDescription] = await withPage(siteUrl, [], async (page) => [
    page.context().browser().version(),
    await page.evaluate(async () => ((await hasGpu()) ? getGpuName() : "no GPU")),
  ]);
  const installedPackages = JSON.parse(
    execFileSync("python3", "-m pip list --format json --disable-pip-version-check".split(" ")),
  );
  const peers = installedPackages.flatMap(({ name, version }) =>
    Object.hasOwn(PEERS, name) ? `${PEERS[name]} ${version}` : [],
  );
  const totalSeconds = Math.round(performance.now() / 1e3);
  const sectionTimes = Object.entries(secondsBySection).map(([name, time]) => `${name} ${time} s`);
  return [
    `- **Machine:** ${availableParallelism()} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB, ${gpuDescription}`,
    `- **Browser:** Chromium ${browser}`,
    `- **Peers:** ${peers.join(", ")}`,
    "- **Data:** all simulated",
    `- **Duration:** ${Math.floor(totalSeconds / 60)} min ${totalSeconds % 60} s (${sectionTimes.join(", ")})`,
  ].join("\n");
}

const { values, positionals } = parseArgs({ options: { write: { type: "string" } }, allowPositionals: true });
const shouldWrite = values.write !== undefined;
if (shouldWrite && positionals.length > 0)
  throw new Error("--write takes no section names: all of a page's tables must come from one run.");
const markedSections =
  shouldWrite && Array.from(readFileSync(values.write, "utf8").matchAll(SECTION_BLOCK), ([, , name]) => name);
const names = (markedSections || (positionals.length > 0 ? positionals : Object.keys(SECTIONS))).filter(
  (name) => name !== "run",
);
const unknownNames = names.filter((name) => !Object.hasOwn(SECTIONS, name));
if (unknownNames.length > 0)
  throw new Error(`Unknown section: ${unknownNames}. Choose from ${Object.keys(SECTIONS).join(", ")}.`);

const siteUrl = await startServer();
const [blocks, secondsBySection] = [{}, {}];
for (const name of names) {
  const start = performance.now();
  try {
    blocks[name] = formatTable(await SECTIONS[name](siteUrl, { shouldWrite }));
  } catch (error) {
    console.error(error);
    blocks[name] = "This section failed, so it has no figures.";
    process.exitCode = 1;
  }
  secondsBySection[name] = Math.round((performance.now() - start) / 1e3);
  console.log(`## ${name}\n\n${blocks[name]}\n`);
}
blocks.run = await describeRun(siteUrl, secondsBySection);
console.log(`## run\n\n${blocks.run}`);
if (shouldWrite) {
  const fillBlock = (_, opening, name, closing) => `${opening}\n\n${blocks[name]}\n\n${closing}`;
  writeFileSync(values.write, readFileSync(values.write, "utf8").replace(SECTION_BLOCK, fillBlock));
}
process.exit();
