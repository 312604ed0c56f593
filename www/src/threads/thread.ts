import { releaseProxy, wrap, type Remote } from "comlink";
import { createCancelledError, StillpointError, toStillpointError } from "../api/errors.js";
import type { WorkerLifecycle } from "../workers/host.js";

/** Wraps a Worker so that all pending calls settle, even if it crashes. */
export class Thread<Api extends WorkerLifecycle> {
  onProgress: ((fraction: number) => void) | undefined;
  onCrash: ((cause: StillpointError) => void) | undefined;
  readonly #worker: Worker;
  readonly #remote: Remote<Api>;
  readonly #pendingCalls = new Set<(cause: StillpointError) => void>();
  #terminationCause: StillpointError | undefined;

  constructor(scriptUrl: URL) {
    // A worker cannot be loaded from another origin, but it can import from one.
    const importer = new Blob([`import ${JSON.stringify(scriptUrl.href)}`], { type: "text/javascript" });
    const url = scriptUrl.origin === self.origin ? scriptUrl.href : URL.createObjectURL(importer);
    this.#worker = new Worker(url, { type: "module" });
    URL.revokeObjectURL(url);
    this.#remote = wrap(this.#worker);
    this.#worker.addEventListener("message", ({ data }: MessageEvent<{ progress?: number }>) => {
      if (data.progress !== undefined) this.onProgress?.(data.progress);
    });
    this.#worker.addEventListener("error", (event) => {
      event.preventDefault();
      const loadErrorMessage = `${scriptUrl.href} could not be started. Check the connection and the page's Content Security Policy, and try again.`;
      this.#handleCrash(
        event instanceof ErrorEvent
          ? toStillpointError(event)
          : new StillpointError("download-failed", loadErrorMessage),
      );
    });
  }

  get isIdle(): boolean {
    return this.#pendingCalls.size === 0 && !this.#terminationCause;
  }

  /** Instantiates the worker's wasm module, and monitors the worker for termination. */
  async start(module: Promise<WebAssembly.Module>): Promise<void> {
    const lockName = await this.call(async (worker) => (worker as Remote<WorkerLifecycle>).start(await module));
    // A killed worker fires no event, but its Web Lock is released.
    if (lockName)
      void navigator.locks.request(lockName, () => this.#handleCrash(toStillpointError("it ended without a word")));
  }

  call<Result>(callback: (worker: Remote<Api>) => Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#terminationCause) throw this.#terminationCause;
      const result = callback(this.#remote);
      this.#pendingCalls.add(reject);
      result
        .finally(() => this.#pendingCalls.delete(reject))
        .then(resolve, (thrown: unknown) => {
          const error = toStillpointError(thrown);
          // A wasm trap leaves the module's memory in an inconsistent state.
          if (error.code === "crashed") this.#handleCrash(error);
          reject(error);
        });
    });
  }

  /** Frees the previous lease's state. Later calls are ordered after this one. */
  clear(): void {
    (this.#remote as Remote<WorkerLifecycle>)
      .clear()
      .catch((thrown: unknown) => this.#handleCrash(toStillpointError(thrown)));
  }

  terminate(cause: StillpointError = createCancelledError()): void {
    if (this.#terminationCause) return;
    this.#terminationCause = cause;
    this.#worker.terminate();
    // Otherwise Comlink leaks the Worker object and everything that its listeners reference.
    this.#remote[releaseProxy]();
    for (const reject of this.#pendingCalls) reject(cause);
    this.#pendingCalls.clear();
  }

  #handleCrash(cause: StillpointError): void {
    if (this.#terminationCause) return;
    this.terminate(cause);
    this.onCrash?.(cause);
  }
}
