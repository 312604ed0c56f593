// The licences of Stillpoint and of every library that is compiled or bundled into dist/.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** @typedef {{ name: string, version: string, license: string, directory: string, source: string }} Library */

const LICENCE_FILE = /^(licen[sc]e|copying|notice|unlicense)/i;

/** @type {(command: string) => string} */
const runCargo = (command) => execFileSync("cargo", command.split(" "), { encoding: "utf8", maxBuffer: 1 << 26 });

/** @returns {Library[]} */
function listCrates() {
  const target = "wasm32-unknown-unknown";
  // `cargo tree` lists the linked crates; `cargo metadata` has their manifest paths.
  const linkedCrates = runCargo(
    `tree --target ${target} -p stillpoint-web -p stillpoint-web-burn --edges normal,no-proc-macro --prefix none`,
  ).split("\n");
  return JSON.parse(runCargo(`metadata --format-version 1 --filter-platform ${target}`))
    .packages.filter(({ name, version, source }) => source && linkedCrates.includes(`${name} v${version}`))
    .map(({ name, version, license, manifest_path }) => {
      return { name, version, license, directory: dirname(manifest_path), source: `https://crates.io/crates/${name}` };
    });
}

/** @type {(bundledFiles: string[]) => Library[]} */
function listNpmPackages(bundledFiles) {
  const directories = new Set(bundledFiles.flatMap((path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
  return [...directories].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
    return { name, version, license, directory, source: `https://www.npmjs.com/package/${name}` };
  });
}

/** @type {(directory: string) => string[]} */
function readLicenceTexts(directory) {
  return readdirSync(directory, { withFileTypes: true })
    .filter((entry) => entry.isFile() && LICENCE_FILE.test(entry.name))
    .map(({ name }) => readFileSync(join(directory, name), "utf8").trim());
}

/** @type {(bundledFiles: string[]) => string} */
export function formatLicences(bundledFiles) {
  const libraries = [...listNpmPackages(bundledFiles), ...listCrates()];
  // Deduplicate the licence texts: many libraries have identical ones.
  const namesByText = new Map();
  for (const { name, directory } of [{ name: "Stillpoint", directory: "." }, ...libraries]) {
    for (const text of readLicenceTexts(directory))
      namesByText.set(text, (namesByText.get(text) ?? new Set()).add(name));
  }
  const summaryLines = libraries.map(
    ({ name, version, license, source }) => `${name} ${version}: ${license} (${source})`,
  );
  return [
    `Stillpoint is under MIT OR Apache-2.0. It contains these libraries:\n\n${summaryLines.join("\n")}`,
    ...[...namesByText].map(([text, names]) => `${[...names].join(", ")}:\n\n${text}`),
  ].join(`\n\n${"=".repeat(80)}\n\n`);
}
