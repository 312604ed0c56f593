// Compares Stillpoint with its peers.
/* global getEpochIntervalMs, measureMinMs, measureMs, replaceElement, trainOnPage */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import {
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
  measurePeakGrowthMb,
  root,
  runPython,
  withPage,
} from "./harness.js";

const getAscadFiles = () => getInputFiles("ascad", 60_000);
const getPredictionFiles = () => getInputFiles("predictions", 10_000);
const getGzippedMb = (...names) =>
  names.reduce((sum, name) => sum + gzipSync(readFileSync(join(root, "dist", name)), { level: 9 }).length, 0) / 1e6;

/** For each of `cases`, returns the first and the minimum duration of `guessingEntropy`, and its curve. */
function timeEntropy(siteUrl, cases) {
  return withPage(siteUrl, getPredictionFiles(), (page) =>
    page.evaluate(async (cases) => {
      const [logBuffer, orderBuffer, plaintextBuffer] = await Promise.all(files.map((file) => file.arrayBuffer()));
      const input = {
        logProbabilities: new Float32Array(logBuffer),
        plaintexts: new Uint8Array(plaintextBuffer),
        keys: new Uint8Array(16),
      };
      const results = [];
      for (const { attackTraces, step } of cases) {
        const orders = new Uint32Array(orderBuffer).filter((_, index) => index % 5_000 < attackTraces);
        const computeEntropy = () => stillpoint.guessingEntropy({ ...input, orders, attacks: 100, attackTraces, step });
        results.push({
          firstMs: await measureMs(computeEntropy),
          minMs: await measureMinMs(computeEntropy, 9),
          ge: [...(await computeEntropy()).ge],
        });
      }
      return results;
    }, cases),
  );
}

async function measureFirstCurve(siteUrl) {
  return withPage(siteUrl, [], async (page) => {
    await page.evaluate(() => void replaceElement({ engine: "cpu", training: { epochs: 10 }, stop: { halt: false } }));
    const [growthMb, run] = await measurePeakGrowthMb(page, async () => {
      await page.getByTestId("files").setInputFiles(getAscadFiles());
      await page
        .getByText(/Needs about/)
        .first()
        .waitFor();
      return page.evaluate(() => trainOnPage());
    });
    return { growthMb, firstMs: run.epochs[0] };
  });
}

export async function benchmarkHeadline(siteUrl) {
  const { epochMs, monitoringMs } = await withPage(siteUrl, getAscadFiles(), (page) =>
    page.evaluate(async () => {
      const run = await throughApi({ engine: "cpu", training: { epochs: 4 }, stop: { halt: false } });
      return {
        epochMs: trainMs(run),
        monitoringMs: Math.min(...run.report.epochs.map(({ evaluateMs }) => evaluateMs)),
      };
    }),
  );
  const jaxSeconds = runPython("training_peers.py", ["jax"], { JAX_PLATFORMS: "cpu" }).cpu;
  const kerasSeconds = runPython("training_peers.py", ["keras"], {
    KERAS_BACKEND: "tensorflow",
    CUDA_VISIBLE_DEVICES: "",
  }).cpu;

  const [stepOne, stepTen] = await timeEntropy(
    siteUrl,
    [1, 10].map((step) => ({ attackTraces: 5_000, step })),
  );
  const peers = runPython("entropy_peers.py", [dirname(getPredictionFiles()[0])], { NUMBA_NUM_THREADS: "2" });
  const maxDifference = Math.max(...peers.ge.map((ge, index) => Math.abs(ge - stepOne.ge[index])));
  if (!(maxDifference < 1e-3))
    throw new Error(`Numba's curve differs from Stillpoint's by ${maxDifference}; the tolerance is 0.001.`);

  const coldStarts = await collectRuns(3, () => measureFirstCurve(siteUrl));
  return [
    COMPARISON_HEADER,
    makeComparisonRow(
      "Model_v1 epoch, 45,000 x 700, CPU engine",
      epochMs,
      "JAX, whole epoch compiled",
      jaxSeconds,
      "4x",
    ),
    makeComparisonRow("The same", epochMs, "Keras, defaults", kerasSeconds, "8x"),
    makeComparisonRow("GE, 100 attacks x 5,000 traces, step 1", stepOne.minMs, "Numba, 2 threads", peers.numba, "2x"),
    makeComparisonRow("The same at step 10", stepTen.minMs, "The paper's form", peers.paper, "200x"),
    makeRow("The first GE call, with the module's start-up", formatMs(stepOne.firstMs)),
    [
      "Monitoring at the defaults",
      formatMs(monitoringMs),
      `A CPU epoch: ${formatMs(epochMs)}`,
      `${((100 * monitoringMs) / epochMs).toFixed(1)}%`,
      "10%",
    ],
    makeRow(
      "Page with the CPU engine, gzipped",
      formatMb(getGzippedMb("index.html", "stillpoint.js", "run-worker.js", "page.wasm")),
      "1 MB",
    ),
    makeRow("The burn module, gzipped", formatMb(getGzippedMb("burn-worker.js", "burn.wasm")), "2.5 MB"),
    makeRow(
      `Train pressed to first curve, a file of ${formatMb(getSizeMb(getAscadFiles()))}, CPU engine`,
      formatMs(getMedian(coldStarts.map(({ firstMs }) => firstMs))),
      "1 s",
    ),
    makeRow(
      "The tab's peak growth in that run",
      formatMb(getMedian(coldStarts.map(({ growthMb }) => growthMb))),
      "150 MB",
    ),
  ];
}

export async function benchmarkJitter(siteUrl) {
  const tenthEpochMs = await withPage(siteUrl, getAscadFiles(), (page) =>
    page.evaluate(async () => {
      const subset = { train: [0, 4_500], validation: [4_500, 4_700], test: [4_700, 4_900] };
      const training = { model: "jitter", epochs: 4 };
      return trainMs(await throughApi({ engine: "cpu", subset, training, stop: { halt: false } }));
    }),
  );
  const jaxSeconds = runPython("training_peers.py", ["jax-jitter"], { JAX_PLATFORMS: "cpu" }).cpu;
  const runs = await collectRuns(3, () =>
    withPage(siteUrl, getInputFiles("ascad-shifted", 60_000), (page) =>
      page.evaluate(async () => {
        const { total, report } = await throughApi({});
        return { total, verdict: report.verdict, epochs: report.epochs.length, traces: report.test?.tracesToKey };
      }),
    ),
  );
  if (runs.some(({ verdict, traces }) => verdict !== "recovered" || !traces))
    throw new Error("The network did not recover the byte from the shifted traces.");
  const verdictMs = Math.min(...runs.map(({ total }) => total));
  return [
    COMPARISON_HEADER,
    makeComparisonRow(
      "Jitter model's epoch, 45,000 x 700, CPU (a tenth timed, x 10)",
      10 * tenthEpochMs,
      "JAX, likewise",
      jaxSeconds,
      "0.5x",
    ),
    makeComparisonRow(
      "60,000 x 700 shifted by up to 50, from the file to a network's verdict",
      verdictMs,
      "10 of those epochs",
      10 * jaxSeconds,
      "10x",
    ),
    makeRow("That network's epochs, and its traces to key", `${runs[0].epochs}, ${formatCount(runs[0].traces)}`),
  ];
}

export async function benchmarkGpu(siteUrl) {
  const label = "Model_v1 epoch, 45,000 x 700, WebGPU";
  const gpuTimes = await withPage(siteUrl, getAscadFiles(), (page) =>
    page.evaluate(async () => {
      if (!(await hasGpu())) return null;
      const runFourEpochs = () => throughApi({ engine: "webgpu", training: { epochs: 4 }, stop: { halt: false } });
      const [cold, warm] = [await runFourEpochs(), await runFourEpochs()];
      const fullRun = await throughApi({ engine: "webgpu", stop: { halt: false } });
      return {
        coldMs: cold.epochs[0],
        warmMs: warm.epochs[0],
        epochMs: trainMs(warm),
        intervalMs: getEpochIntervalMs(fullRun),
      };
    }),
  );
  if (!gpuTimes) return [COMPARISON_HEADER, makeRow(label, "not measured: no GPU", "2x")];
  const rows = [
    COMPARISON_HEADER,
    makeComparisonRow(
      label,
      gpuTimes.epochMs,
      "JAX, whole epoch compiled",
      runPython("training_peers.py", ["jax"]).gpu,
      "2x",
    ),
    makeComparisonRow(
      "The same",
      gpuTimes.epochMs,
      "PyTorch, CUDA graph",
      runPython("training_peers.py", ["torch"]).gpu,
      "2x",
    ),
    makeRow("From epoch to epoch, with monitoring", formatMs(gpuTimes.intervalMs)),
    makeRow("Call to first curve: cold, then warm", `${formatMs(gpuTimes.coldMs)}, ${formatMs(gpuTimes.warmMs)}`),
  ];
  for (const [traceCount, epochCount] of [
    [1_200, 50],
    [12_000, 15],
    [12_000, 50],
    [60_000, 4],
    [60_000, 15],
    [60_000, 50],
  ]) {
    const runs = {};
    for (const engine of ["auto", "cpu", "webgpu"]) {
      const settings = {
        data: { simulated: { traces: traceCount } },
        engine,
        training: { epochs: epochCount },
        stop: { halt: false },
      };
      runs[engine] = await withPage(siteUrl, [], (page) =>
        page.evaluate(
          (settings) => throughApi(settings).then(({ total, report }) => ({ total, engine: report.engine })),
          settings,
        ),
      );
    }
    const fixedEngineTimes = `CPU: ${formatMs(runs.cpu.total)}; WebGPU: ${formatMs(runs.webgpu.total)}`;
    rows.push([
      `Auto from cold, ${formatCount(traceCount)} traces, ${epochCount} epochs`,
      `${formatMs(runs.auto.total)} (${runs.auto.engine})`,
      fixedEngineTimes,
      "",
      "the sooner",
    ]);
  }
  return rows;
}

export async function benchmarkFigure(siteUrl, { shouldWrite }) {
  const traceCounts = [250, 500, 1_000, 2_000, 3_500, 5_000];
  const results = await timeEntropy(
    siteUrl,
    traceCounts.map((attackTraces) => ({ attackTraces, step: 10 })),
  );
  const stillpointSeconds = Object.fromEntries(
    traceCounts.map((traceCount, index) => [traceCount, results[index].minMs / 1e3]),
  );
  const figureArgs = shouldWrite ? [join(root, "docs/figure-1.svg")] : [];
  const series = runPython("entropy_peers.py", [
    dirname(getPredictionFiles()[0]),
    JSON.stringify(stillpointSeconds),
    ...figureArgs,
  ]);
  return [
    ["Traces in each of 100 attacks", ...traceCounts.map(formatCount)],
    ...Object.entries(series).map(([name, seconds]) => [name, ...seconds.map((time) => formatMs(1e3 * time))]),
  ];
}
