// The burn module's worker. It trains and predicts on request from the run worker.
import { expose } from "comlink";
import init, { openBackend, type Backend, type Engine } from "../../generated/burn/burn.js";
import type { GpuCheck, SampleType } from "../../generated/types/index.js";
import { acquireLifetimeLock } from "./host.js";

type BackendKind = "webgpu" | "flex";
export type Slice = Awaited<ReturnType<Engine["advance"]>> & { ms: number };

const backends: Partial<Record<BackendKind, Backend>> = {};
let session: { port: MessagePort; engine?: Engine } | undefined;

const getBackend = async (kind: BackendKind): Promise<Backend> => (backends[kind] ??= await openBackend(kind));

let queue: Promise<unknown> = Promise.resolve();

/** Serializes calls, because the Rust objects are not reentrant. */
function enqueue<Result>(operation: () => Result | Promise<Result>): Promise<Result> {
  const result = queue.then(operation);
  queue = result.catch(() => undefined);
  return result;
}

export interface EngineService {
  create(job: unknown, labels: Uint8Array, sampleType: SampleType): Promise<void>;
  append(bytes: Uint8Array): Promise<void>;
  /** Starts a training pass and runs its first slice. */
  begin(state: Float32Array, rows: Uint32Array, stepSizes: Float32Array): Promise<Slice>;
  advance(): Promise<Slice>;
  predict(weights: Float32Array, bytes: Uint8Array): Promise<Float32Array>;
}

function createEngineService(kind: BackendKind, owner: { engine?: Engine }): EngineService {
  const withEngine = <Result>(operation: (engine: Engine) => Result | Promise<Result>): Promise<Result> =>
    enqueue(() => (owner.engine ? operation(owner.engine) : Promise.reject(new Error("The engine is closed."))));
  const runSlice = (prepare?: (engine: Engine) => void): Promise<Slice> =>
    withEngine(async (engine) => {
      const startTime = performance.now();
      prepare?.(engine);
      return { ...(await engine.advance()), ms: performance.now() - startTime };
    });
  return {
    create: (job, labels, sampleType) =>
      enqueue(async () => {
        owner.engine = (await getBackend(kind)).engine(job, sampleType, labels);
      }),
    append: (bytes) => withEngine((engine) => engine.append(bytes)),
    begin: (state, rows, stepSizes) => runSlice((engine) => engine.begin(state, rows, stepSizes)),
    advance: () => runSlice(),
    predict: (weights, bytes) => withEngine((engine) => engine.predict(weights, bytes)),
  };
}

const worker = {
  async start(module: WebAssembly.Module): Promise<string | undefined> {
    await init({ module_or_path: module });
    return acquireLifetimeLock();
  },

  check({ network, optimizer, batchSize, kernels, sampleType, isAskedFor }: GpuCheck): ReturnType<Backend["check"]> {
    return enqueue(async () =>
      (await getBackend("webgpu")).check(network, optimizer, batchSize, kernels, sampleType, !isAskedFor),
    );
  },

  serve(kind: BackendKind, port: MessagePort): void {
    void worker.clear();
    session = { port };
    expose(createEngineService(kind, session), port);
  },

  clear(): Promise<void> {
    const previous = session;
    session = undefined;
    previous?.port.close();
    return enqueue(() => {
      previous?.engine?.free();
      delete previous?.engine;
    });
  },
};

export type BurnWorker = typeof worker;
expose(worker);
