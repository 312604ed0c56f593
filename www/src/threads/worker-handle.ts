// The handle of one scheduler worker, and of the burn workers that it requests.
import { expose, transfer } from "comlink";
import type { EngineName, EngineTest, GpuCheck, Kernels, Probe } from "../../generated/types/index.js";
import { serializeError, StillpointError } from "../api/errors.js";
import type { BurnWorker } from "../workers/burn.js";
import type { BurnService } from "../workers/remote-engine.js";
import type { RunWorker, WorkerData } from "../workers/run.js";
import { burnPool, runPool, type Lease } from "./pools.js";

export async function requestAdapter(): Promise<GPUAdapter | null> {
  const request = (navigator.gpu as GPU | undefined)?.requestAdapter({ powerPreference: "high-performance" });
  return (await request?.catch(() => null)) ?? null;
}

export class WorkerHandle {
  readonly #abortController = new AbortController();
  readonly #channel = new MessageChannel();
  readonly #ready: Promise<Lease<RunWorker>>;
  #runLease: Lease<RunWorker> | undefined;
  /** Each engine has its own worker, so that a GPU probe never blocks burn on the CPU. */
  readonly #burnLeases: Partial<Record<EngineName, Lease<BurnWorker>>> = {};

  constructor(
    data: WorkerData,
    predictions: File[],
    private readonly probes = new Map<string, Promise<Probe>>(),
  ) {
    const service: BurnService = {
      probe: (check) => this.#getSharedProbe(check),
      // Comlink would drop the `code` property of an Error.
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors
      connect: (engine) => this.#connect(engine).catch((thrown: unknown) => Promise.reject(serializeError(thrown))),
      release: (engine) => this.#releaseBurn(engine),
    };
    const { port1, port2 } = this.#channel;
    expose(service, port1);
    this.#ready = runPool.acquire(this.#abortController.signal).then(async (lease) => {
      await (this.#runLease = lease).thread.call((worker) => worker.serve(data, predictions, transfer(port2, [port2])));
      return lease;
    });
    // A startup error is reported by the first task.
    this.#ready.catch(() => undefined);
  }

  async run(task: Uint8Array<ArrayBuffer>, onProgress: (fraction: number) => void): Promise<Uint8Array> {
    const { thread } = await this.#ready;
    // A released thread may already be leased to another handle.
    this.#abortController.signal.throwIfAborted();
    thread.onProgress = onProgress;
    return thread.call((worker) => worker.run(transfer(task, [task.buffer])));
  }

  async testEngine(engine: EngineName, kernels: Kernels): Promise<EngineTest> {
    return (await this.#ready).thread.call((worker) => worker.testEngine(engine, kernels));
  }

  /** Unless `immediate` is set, idle workers return to the pool for reuse. */
  close(immediate = false): void {
    const leases = [this.#runLease, ...Object.values(this.#burnLeases)];
    if (!immediate && this.#runLease?.thread.isIdle) for (const lease of leases) lease?.release();
    this.#runLease = this.#burnLeases.cpu = this.#burnLeases.webgpu = undefined;
    this.#abortController.abort();
    this.#channel.port1.close();
  }

  /** A study's handles reuse one probe result, unless the handle that started the probe was closed. */
  #getSharedProbe(check: GpuCheck): Promise<Probe> {
    if (check.isAskedFor) return this.#probe(check);
    // An audit's networks differ only in window size, which Rust compensates for.
    const cacheKey = JSON.stringify({ ...check, network: check.network.model });
    const isCancelled = (probe: Probe): boolean => probe.outcome === "failed" && probe.error.code === "cancelled";
    const pendingProbe =
      this.probes.get(cacheKey)?.then((probe) => (isCancelled(probe) ? this.#probe(check) : probe)) ??
      this.#probe(check);
    this.probes.set(cacheKey, pendingProbe);
    return pendingProbe;
  }

  /** Never rejects: failures are returned as a result for Rust to handle. */
  async #probe(check: GpuCheck): Promise<Probe> {
    let lease: Lease<BurnWorker> | undefined;
    try {
      const adapter = await requestAdapter();
      if (!adapter) return { outcome: "absent" };
      if (adapter.info.isFallbackAdapter && !check.isAskedFor) return { outcome: "software" };
      // The pool returns the just-released worker. A background probe may outlive its run, so it must not use the same
      // worker as the next run's engine.
      if (check.isAskedFor) this.#releaseBurn("webgpu");
      lease = await burnPool.acquire(this.#abortController.signal);
      const speeds = await lease.thread.call((worker) => worker.check(check));
      if (this.#burnLeases.webgpu) lease.release();
      else this.#burnLeases.webgpu = lease;
      return { outcome: "passed", speeds: speeds && { ...speeds, samples: check.network.samples } };
    } catch (thrown) {
      lease?.thread.terminate();
      return { outcome: "failed", error: serializeError(thrown) };
    }
  }

  /** Creates a direct MessageChannel between the run worker and the burn worker. */
  async #connect(engine: EngineName): Promise<MessagePort> {
    const { thread } = (this.#burnLeases[engine] ??= await burnPool.acquire(this.#abortController.signal));
    thread.onCrash = ({ message }): void =>
      this.#runLease?.thread.terminate(new StillpointError("engine-failed", message));
    const { port1, port2 } = new MessageChannel();
    await thread.call((worker) => worker.serve(engine === "webgpu" ? "webgpu" : "flex", transfer(port1, [port1])));
    return transfer(port2, [port2]);
  }

  #releaseBurn(engine: EngineName): void {
    this.#burnLeases[engine]?.release();
    this.#burnLeases[engine] = undefined;
  }
}
