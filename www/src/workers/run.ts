// The page module's worker. It runs the scheduler's tasks and the data queries.
import { expose, transfer } from "comlink";
import init, * as rust from "../../generated/page/page.js";
import type { Curve, EngineName, EngineTest, FileKind, Inspection, Kernels } from "../../generated/types/index.js";
import { acquireLifetimeLock } from "./host.js";
import { RemoteBurn } from "./remote-engine.js";

/** `device` and `mapping` are JSON strings. */
export type WorkerData = { files: File[]; mapping: string } | { device: string };
export type EntropyArrays = Record<string, Float32Array | Uint8Array | Uint32Array>;

const PROGRESS_INTERVAL_MS = 100;

let session: { runner: rust.TaskRunner; burn: RemoteBurn } | undefined;
let lastProgressTime = 0;

function postProgress(fraction: number): void {
  if (performance.now() - lastProgressTime < PROGRESS_INTERVAL_MS) return;
  lastProgressTime = performance.now();
  postMessage({ progress: fraction });
}

const worker = {
  async start(module: WebAssembly.Module): Promise<string | undefined> {
    await init({ module_or_path: module });
    return acquireLifetimeLock();
  },

  clear(): Promise<void> {
    session?.runner.free();
    session?.burn.close();
    session = undefined;
    return Promise.resolve();
  },

  /** `port` is connected to the main thread's BurnService. */
  serve(data: WorkerData, predictions: File[], port: MessagePort): void {
    const burn = new RemoteBurn(port);
    session = { runner: new rust.TaskRunner(data, predictions, burn), burn };
  },

  async run(task: Uint8Array): Promise<Uint8Array> {
    const outcome = await session!.runner.run(task, postProgress);
    return transfer(outcome, [outcome.buffer]);
  },

  testEngine: (engine: EngineName, kernels: Kernels): Promise<EngineTest> =>
    session!.runner.testEngine(JSON.stringify(engine), JSON.stringify(kernels)) as Promise<EngineTest>,

  /** Returns the pack and the indices of the files to append to it. Workers access a Blob without copying it. */
  pack(files: File[]): [File, Uint32Array] | undefined {
    const chunks: Blob[] = [];
    const unpackedIndices = rust.pack(files, (chunk: Uint8Array<ArrayBuffer>, fraction: number) => {
      chunks.push(new Blob([chunk]));
      postProgress(fraction);
    });
    return unpackedIndices && [new File(chunks, ""), unpackedIndices];
  },

  inspect: (data: WorkerData, needsTraces: boolean, needsKey: boolean): Inspection =>
    rust.inspect(data, needsTraces, needsKey) as Inspection,

  runQuery: (queryName: "plan" | "preview" | "survey", data: WorkerData, settings: string): unknown =>
    rust[queryName](data, settings, postProgress),

  htmlReport: (saved: string[], files: File[]): string => rust.htmlReport(saved, files, postProgress),

  classifyFiles: (files: File[], loadedSampleCount?: number): FileKind[] =>
    rust.kinds(files, loadedSampleCount) as FileKind[],

  /** Transfers `arrays` back to the caller for reuse. */
  tallyAttacks(
    settings: string,
    arrays: EntropyArrays,
    part: number,
    partCount: number,
  ): [Float64Array, EntropyArrays] {
    const tally = rust.tallyAttacks(settings, arrays, part, partCount);
    const buffers = Object.values(arrays).map((array) => array.buffer);
    return transfer([tally, arrays], buffers);
  },

  poolTallies: (parts: Float64Array[]): Curve => rust.poolTallies(parts) as Curve,
};

export type RunWorker = typeof worker;
expose(worker);
