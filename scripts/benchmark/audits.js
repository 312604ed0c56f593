// Times audits, from the input files to the full key.
/* global measureMs, runAudit */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import {
  checkKey,
  collectRuns,
  COMPARISON_HEADER,
  formatCount,
  formatMb,
  formatMs,
  getInputFiles,
  getMedian,
  getSizeMb,
  makeComparisonRow,
  makeRow,
  measureDrop,
  measurePeakGrowthMb,
  runCli,
  runPython,
  withPage,
} from "./harness.js";

const getRawFiles = () => getInputFiles("raw", 30_000);
const formatMaskedRange = (tracesToByte) =>
  `${Math.min(...tracesToByte.slice(2))} to ${Math.max(...tracesToByte.slice(2))}`;

async function timeAudit(siteUrl, paths, settings, options = {}) {
  const [growthMb, result] = await withPage(siteUrl, paths, (page) =>
    measurePeakGrowthMb(page, () => page.evaluate((args) => runAudit(...args), [settings, options])),
  );
  checkKey(result.key, "The audit");
  if (!options.untilKey && !result.isRanked) throw new Error("The audit did not rank the key.");
  return { ...result, growthMb };
}

export async function benchmarkAudit(siteUrl) {
  const runsWithoutNetworks = await collectRuns(3, () => timeAudit(siteUrl, getRawFiles(), { networks: false }));
  const [withoutNetworks] = runsWithoutNetworks.sort((a, b) => a.totalMs - b.totalMs);
  const cliRuns = await collectRuns(3, () => runCli("audit", ...getRawFiles(), "--no-networks", "--with-key"));
  checkKey(cliRuns[0].key, "The command line");
  const scalib = runPython("whole_key_peer.py", getRawFiles());
  checkKey(scalib.key, "SCALib");
  const withNetworks = await timeAudit(siteUrl, getRawFiles(), {});
  const pathsWithoutMasks = getInputFiles("raw-without-masks", 30_000);
  const secondOrder = await timeAudit(siteUrl, pathsWithoutMasks, { networks: false });
  const secondOrderKey = await timeAudit(siteUrl, pathsWithoutMasks, {}, { untilKey: true });
  const drops = await collectRuns(3, () => measureDrop(siteUrl, getInputFiles("keyless", 100), 100));
  return [
    COMPARISON_HEADER,
    makeComparisonRow(
      "30,000 x 4,800, masked, from the file to the key's rank, without networks",
      withoutNetworks.totalMs,
      "SCALib",
      scalib.seconds,
      "2x",
    ),
    [
      "Traces for a masked byte",
      formatMaskedRange(withoutNetworks.tracesToByte),
      `SCALib: ${formatMaskedRange(scalib.tracesToByte)}`,
      "",
      "",
    ],
    makeRow("The tab's peak growth in that audit", formatMb(withoutNetworks.growthMb)),
    makeComparisonRow(
      "The same from the command line",
      Math.min(...cliRuns.map(({ totalMs }) => totalMs)),
      "SCALib",
      scalib.seconds,
      "2x",
    ),
    makeRow("With networks, to the end", formatMs(withNetworks.totalMs), "60 s"),
    makeRow("With networks, to the key", formatMs(withNetworks.keyMs)),
    makeRow("No masks stored, without networks, to the key's rank", formatMs(secondOrder.totalMs), "15 s"),
    makeRow("Traces for a masked byte, with no masks stored", formatMaskedRange(secondOrder.tracesToByte)),
    makeRow("No masks stored, with networks, to the key", formatMs(secondOrderKey.keyMs)),
    makeRow(
      "100 x 5,000 without a key, from the drop to the key on the screen",
      formatMs(getMedian(drops.map(({ keyMs }) => keyMs))),
      "500 ms",
    ),
  ];
}

const FEATURES = [
  { name: "CSV", kind: "csv", sampleCount: 1_000, rowCounts: [1_000, 10_000], isFullyRead: true },
  { name: "Compressed MATLAB", kind: "matlab", sampleCount: 1_000, rowCounts: [1_000, 10_000], isFullyRead: true },
  {
    name: "A file for each trace",
    kind: "file-a-trace",
    sampleCount: 1_000,
    rowCounts: [1_000, 10_000],
    isFullyRead: true,
  },
  { name: "No key", kind: "keyless", sampleCount: 5_000, rowCounts: [300, 3_000] },
  { name: "Masked, shifted by up to 100", kind: "raw-shifted", sampleCount: 4_800, rowCounts: [4_000, 20_000] },
  {
    name: "Masked, no key, an exported profile",
    kind: "raw-without-key",
    sampleCount: 4_800,
    rowCounts: [1_000, 10_000],
    usesProfile: true,
  },
];

function exportProfile(siteUrl, path) {
  return withPage(siteUrl, getRawFiles(), async (page) => {
    const downloadProfile = async () => {
      const profile = await stillpoint.audit({ data: { files }, networks: false }).profile();
      Object.assign(document.createElement("a"), { href: URL.createObjectURL(profile), download: "profile" }).click();
    };
    const [download] = await Promise.all([page.waitForEvent("download"), page.evaluate(downloadProfile)]);
    await download.saveAs(path);
  });
}

/** Opens the files and audits them, as the page does on a drop. If `usesProfile`, the last file is the profile. */
async function openAndAudit(page, usesProfile) {
  const { key, ...durations } = await page.evaluate(async (usesProfile) => {
    const profile = usesProfile ? files.pop() : undefined;
    const openMs = await measureMs(() => stillpoint.inspect({ files }, { key: false }).report);
    const { key, keyMs } = await runAudit({ profile }, { untilKey: true });
    return { key, openMs, keyMs: openMs + keyMs };
  }, usesProfile);
  checkKey(key, "The audit");
  return durations;
}

async function measureFeature(siteUrl, { name, kind, sampleCount, isFullyRead, usesProfile }, rowCount, profile) {
  const paths = getInputFiles(kind, rowCount);
  const profiles = usesProfile ? [profile] : [];
  const apiTimes = await withPage(siteUrl, [...paths, ...profiles], (page) => openAndAudit(page, usesProfile));
  const pageTimes = await measureDrop(siteUrl, [dirname(paths[0]), ...profiles], rowCount);
  const sizeMb = getSizeMb(paths);
  const throughput = isFullyRead ? ` (${formatMb((1e3 * sizeMb) / apiTimes.openMs)}/s)` : "";
  const inputLabel = `${formatCount(rowCount)} x ${formatCount(sampleCount)}, ${formatMb(sizeMb)}`;
  return [
    name,
    inputLabel,
    formatMs(apiTimes.openMs) + throughput,
    formatMs(apiTimes.keyMs),
    formatMs(pageTimes.openMs),
    formatMs(pageTimes.keyMs),
  ];
}

export async function benchmarkFeatures(siteUrl) {
  const table = [["Capture", "Size", "API: opened", "API: the key", "Page: opened", "Page: the key"]];
  const directory = mkdtempSync(join(tmpdir(), "stillpoint-"));
  const profile = join(directory, "profile.safetensors");
  try {
    await exportProfile(siteUrl, profile);
    for (const feature of FEATURES) {
      for (const rowCount of feature.rowCounts) table.push(await measureFeature(siteUrl, feature, rowCount, profile));
    }
  } finally {
    rmSync(directory, { recursive: true });
  }
  return table;
}
