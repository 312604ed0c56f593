// Pools of run workers and burn workers, with an idle timeout.
import type { Remote } from "comlink";
import { createCancelledError, StillpointError } from "../api/errors.js";
import type { Context } from "../api/events.js";
import type { WorkEvent } from "../api/types.js";
import type { BurnWorker } from "../workers/burn.js";
import type { WorkerLifecycle } from "../workers/host.js";
import type { RunWorker } from "../workers/run.js";
import { Thread } from "./thread.js";

const IDLE_TIMEOUT_MS = 2_000;

/** Throws outside a browser: the package can be imported on a server, but not used there. */
export function getNavigator(): Navigator {
  if ("Worker" in globalThis) return navigator;
  throw new StillpointError("invalid-call", "This needs a browser. Elsewhere, use the stillpoint command.");
}

class Pool<Api extends WorkerLifecycle> {
  readonly #idleTimers = new Map<Thread<Api>, number>();
  #module: Promise<WebAssembly.Module> | undefined;

  constructor(
    private readonly scriptUrl: URL,
    private readonly wasmUrl: URL,
  ) {}

  /** The thread is terminated when `signal` aborts, unless the lease has been released. */
  async acquire(signal: AbortSignal): Promise<Lease<Api>> {
    if (signal.aborted) throw createCancelledError();
    getNavigator();
    const idle = [...this.#idleTimers.keys()].findLast((thread) => thread.isIdle);
    const thread = idle ?? new Thread<Api>(this.scriptUrl);
    clearTimeout(this.#idleTimers.get(thread));
    this.#idleTimers.delete(thread);
    const terminate = (): void => thread.terminate();
    signal.addEventListener("abort", terminate);
    if (!idle) {
      await thread.start(this.getModule()).catch((error: unknown) => {
        terminate();
        throw error;
      });
    }
    const release = (): void => {
      signal.removeEventListener("abort", terminate);
      this.#returnToPool(thread);
    };
    return { thread, release };
  }

  #returnToPool(thread: Thread<Api>): void {
    thread.onProgress = thread.onCrash = undefined;
    if (!thread.isIdle) return thread.terminate();
    thread.clear();
    const evict = (): void => {
      this.#idleTimers.delete(thread);
      thread.terminate();
    };
    this.#idleTimers.set(thread, setTimeout(evict, IDLE_TIMEOUT_MS));
  }

  getModule(): Promise<WebAssembly.Module> {
    const compile = async (): Promise<WebAssembly.Module> => {
      const { ok, status, body } = await fetch(this.wasmUrl);
      if (!ok) throw new Error(`the server answered ${status}`);
      // Some static hosts do not serve the application/wasm MIME type.
      return WebAssembly.compileStreaming(new Response(body, { headers: { "content-type": "application/wasm" } }));
    };
    return (this.#module ??= compile().catch((error: Error) => {
      this.#module = undefined;
      throw new StillpointError(
        "download-failed",
        `${this.wasmUrl.href} could not be loaded (${error.message}). Check the connection and the page's Content Security Policy, and try again.`,
      );
    }));
  }
}

export interface Lease<Api extends WorkerLifecycle> {
  thread: Thread<Api>;
  release: () => void;
}

// The URLs are literals, so that a consuming project's bundler can resolve these files.
export const runPool = new Pool<RunWorker>(
  new URL("./run-worker.js", import.meta.url),
  new URL("./page.wasm", import.meta.url),
);
export const burnPool = new Pool<BurnWorker>(
  new URL("./burn-worker.js", import.meta.url),
  new URL("./burn.wasm", import.meta.url),
);

export async function withRunThread<Result>(
  { signal, emit }: Context<WorkEvent>,
  callback: (worker: Remote<RunWorker>) => Promise<Result>,
): Promise<Result> {
  const { thread, release } = await runPool.acquire(signal);
  thread.onProgress = (fraction): void => emit({ type: "loading", share: fraction });
  return thread.call(callback).finally(release);
}
