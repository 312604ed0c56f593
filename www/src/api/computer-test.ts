// "Test this computer": benchmarks each engine and verifies its results.
import type { EngineName, Kernels } from "../../generated/types/index.js";
import { requestAdapter, WorkerHandle } from "../threads/worker-handle.js";
import { getNavigator } from "../threads/pools.js";
import { toStillpointError } from "./errors.js";
import { raceWithAbort, startTask } from "./events.js";
import type { ComputerTest, Task, WorkEvent } from "./types.js";

type EngineResult = ComputerTest["engines"][number];

const TIMEOUT_SECONDS = 90;
const ENGINE_LABELS = { cpu: "CPU", webgpu: "WebGPU" };
const significantDigitsFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** Benchmarks each available engine and compares its results with the CPU's. A failure is reported in `error`. */
export function testComputer(): Task<ComputerTest, WorkEvent> {
  return startTask(async ({ signal, emit }) => {
    const adapter = await requestAdapter();
    const availableEngines: EngineName[] = adapter ? ["cpu", "webgpu"] : ["cpu"];
    const engines: EngineResult[] = [];
    for (const engine of availableEngines) {
      for (const kernels of ["fused", "burn"] as const) {
        signal.throwIfAborted();
        emit({ type: "loading", share: engines.length / (2 * availableEngines.length) });
        engines.push(await testEngine(engine, kernels, signal));
      }
    }
    const { userAgent: browser, hardwareConcurrency: cores } = getNavigator();
    const result = { browser, cores, adapter: adapter && formatAdapter(adapter.info), engines };
    return { ...result, text: formatLines(result).join("\n") };
  });
}

/** Uses dedicated workers, so that a hang or crash does not affect the tests of other engines. */
async function testEngine(engine: EngineName, kernels: Kernels, signal: AbortSignal): Promise<EngineResult> {
  const worker = new WorkerHandle({ device: "{}" }, []);
  const timeoutSignal = AbortSignal.timeout(1_000 * TIMEOUT_SECONDS);
  try {
    const test = await raceWithAbort(raceWithAbort(worker.testEngine(engine, kernels), timeoutSignal), signal);
    return { engine, kernels, test, error: null };
  } catch (thrown) {
    const error = timeoutSignal.aborted
      ? `It gave no answer in ${TIMEOUT_SECONDS} s.`
      : toStillpointError(thrown).message;
    return { engine, kernels, test: null, error };
  } finally {
    worker.close(true);
  }
}

function formatAdapter({ vendor, architecture, device, description, isFallbackAdapter }: GPUAdapterInfo): string {
  const name = [vendor, architecture, device, description].filter(Boolean).join(" ") || "unnamed";
  return isFallbackAdapter ? `${name} (software)` : name;
}

function formatEngineResult({ test, error }: EngineResult): string {
  if (!test) return `failed. ${error}`;
  const time = `${significantDigitsFormat.format(test.stepMs)} ms a step, ${Math.round(test.waitMs)} ms of latency`;
  const difference =
    test.difference === 0 ? "exactly" : `(${test.quantity} off by ${test.difference.toExponential(0)})`;
  return `${time}, ${test.agrees ? "agrees" : "DISAGREES"} ${difference}`;
}

function formatLines({ browser, cores, adapter, engines }: Omit<ComputerTest, "text">): string[] {
  return [
    `Browser: ${browser}`,
    `Cores: ${cores}`,
    `WebGPU adapter: ${adapter ?? "none"}`,
    `A step: ${engines.find(({ test }) => test)?.test?.work ?? "unknown"}`,
    ...engines.map((result) => `${ENGINE_LABELS[result.engine]}, ${result.kernels}: ${formatEngineResult(result)}`),
  ];
}
