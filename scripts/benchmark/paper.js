// The paper's experiments, each printed as Markdown tables. Every seed's result goes to standard error as it ends.
import { availableParallelism } from "node:os";
import { formatCount, formatTable, startServer, withPage } from "./harness.js";

/** Nothing was tuned on these. */
const SEEDS = Array.from({ length: 10 }, (_, index) => 101 + index);
const INITIALIZATIONS = ["hamming-weight", "glorot"];
/** The paper's code compares v = 100 with the index of a point, and its points are 10 traces apart. */
const V_OF_THE_PAPERS_CODE = 1_010;

/** A result of null is a failure, and counts as higher than any other. */
function getMedian(results) {
  const sorted = results.map((result) => result ?? Infinity).sort((a, b) => (a === b ? 0 : a - b));
  return Math.ceil((sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2);
}

const formatResult = (result) => (Number.isFinite(result) ? formatCount(result) : "–");
const formatBySeed = (results) => results.map(formatResult).join(" / ");

/** Calls `measure` in the page for each seed and initialization, one on each core. Returns the results by initialization. */
async function measureSeeds(page, settings, measure) {
  const results = Object.fromEntries(INITIALIZATIONS.map((initialization) => [initialization, []]));
  const queue = SEEDS.flatMap((seed, index) =>
    INITIALIZATIONS.map((initialization) => ({ seed, index, initialization })),
  );
  const drainQueue = async () => {
    while (queue.length > 0) {
      const { seed, index, initialization } = queue.shift();
      const training = { ...settings.training, initialization };
      results[initialization][index] = await page.evaluate(measure, { engine: "cpu", ...settings, training, seed });
      console.error(JSON.stringify({ seed, initialization, result: results[initialization][index] }));
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, drainQueue));
  return Object.entries(results);
}

/** Every rule's pick among the same 50 epochs. */
async function measureRules(settings) {
  const run = stillpoint.experiment({ data: { files }, ...settings, stop: { halt: false, ...settings.stop } });
  const { epochs, test } = await run.report;
  const { picks } = (await run.compare()).comparison;
  const counts = [];
  for (const { epoch } of epochs) counts.push((await run.testEpoch(epoch)).found?.traces ?? Infinity);
  run.close();
  const minCount = Math.min(...counts);
  const hindsight = { rule: "best epoch in hindsight", epoch: counts.indexOf(minCount) + 1, tracesToKey: minCount };
  const softEpoch = picks.find(({ rule }) => rule === "soft").epoch;
  const atZero = { rule: "soft, until GE is 0", epoch: softEpoch, tracesToKey: softEpoch && test.tracesToZero };
  return [atZero, ...picks.map(({ rule, epoch, found }) => ({ rule, epoch, tracesToKey: found?.traces })), hindsight];
}

/** Figures 3 and 4. */
async function compareRules(page, settings) {
  const results = await measureSeeds(page, settings, measureRules);
  const rows = results.flatMap(([initialization, runs]) =>
    runs[0].map(({ rule }, index) => {
      const [epochs, counts] = ["epoch", "tracesToKey"].map((field) => runs.map((picks) => picks[index][field]));
      return [initialization, rule, formatResult(getMedian(counts)), formatBySeed(counts), formatBySeed(epochs)];
    }),
  );
  return [["Initialization", "Rule", "Median traces", "Traces by seed", "Epoch by seed"], ...rows];
}

/** The greedy search over Table 2. Without a winner, the traces are those of the closest combination. */
async function measureSearch(settings) {
  const { winner, ranking, runs } = await stillpoint.search({ data: { files }, workers: 1, ...settings }).report;
  const epochCount = runs.reduce((sum, { epochs }) => sum + epochs.length, 0);
  return { combination: winner === null ? null : winner + 1, epochCount, traces: runs[ranking[0]].test.found?.traces };
}

/** One search for each of the `attackCounts` per epoch. */
async function compareSearches(page, settings, v, attackCounts) {
  const rows = [];
  for (const attacks of attackCounts) {
    const stop = { case: "greedy", v, persistence: 0.95, attacks, ...settings.stop };
    for (const [initialization, searches] of await measureSeeds(page, { ...settings, stop }, measureSearch)) {
      const [combinations, epochCounts, counts] = ["combination", "epochCount", "traces"].map((field) =>
        searches.map((search) => search[field]),
      );
      const medians = [epochCounts, counts].map(getMedian).map(formatResult);
      rows.push([initialization, attacks, formatBySeed(combinations), ...medians, formatBySeed(counts)]);
    }
  }
  const heads = ["Initialization", "Attacks", "Winner by seed", "Median epochs", "Median traces", "Traces by seed"];
  return [heads, ...rows.sort((a, b) => INITIALIZATIONS.indexOf(a[0]) - INITIALIZATIONS.indexOf(b[0]))];
}

async function compareJitterModel(page, settings) {
  const rows = await page.evaluate(async (settings) => {
    const rows = [];
    for (const model of ["v1", "jitter"]) {
      const run = await throughApi({ seed: 11, ...settings, training: { ...settings.training, model } });
      const { engine, epochs, stopEpoch, test } = run.report;
      const seconds = (trainMs(run) / 1e3).toPrecision(2);
      rows.push([
        model,
        engine,
        seconds,
        epochs.length,
        stopEpoch ?? "none",
        test.evidence.toFixed(1),
        test.tracesToKey ?? "none",
      ]);
    }
    return rows;
  }, settings);
  return [["Model", "Engine", "Seconds per epoch", "Epochs", "Stop", "z", "Traces to key"], ...rows];
}

const EXPERIMENTS = {
  rules: compareRules,
  grid: (page, settings) => compareSearches(page, settings, 100, [10]),
  attacks: (page, settings) => compareSearches(page, settings, V_OF_THE_PAPERS_CODE, [1, 5, 10, 20, 50]),
  jitter: compareJitterModel,
};
const [name, json = "{}", ...paths] = process.argv.slice(2);
if (!Object.hasOwn(EXPERIMENTS, name)) throw new Error(`Choose from ${Object.keys(EXPERIMENTS).join(", ")}.`);
const settings = { ...(paths.length === 0 && { data: { simulated: { masked: true } } }), ...JSON.parse(json) };
console.log(
  formatTable(await withPage(await startServer(), paths, (page) => EXPERIMENTS[name](page, settings), Infinity)),
);
process.exit();
