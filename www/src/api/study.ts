// Hosts the Rust scheduler: forwards tasks to workers, returns their results, and stores the reports.
import type { Driver } from "../../generated/page/page.js";
import type * as Rust from "../../generated/types/index.js";
import { WorkerHandle } from "../threads/worker-handle.js";
import { loadRust } from "../threads/main.js";
import { getNavigator } from "../threads/pools.js";
import { createCancelledError, serializeError, toStillpointError, type StillpointError } from "./errors.js";
import { raceWithAbort } from "./events.js";
import { toJson } from "./json.js";
import { Reports } from "./reports.js";
import { readProfileBytes, resolveWorkerData, validateFileList } from "./request.js";
import type * as Api from "./types.js";

export type { Status } from "../../generated/types/index.js";
export type Command = Exclude<Rust.Command, { type: "setRule" }> | { type: "setRule"; rule: Api.Rule };
export type StudyEvent =
  Exclude<Rust.DriverEvent, { type: "failed" }> | { type: "failed"; error: StillpointError } | Api.DownloadEvent;
export type StudyRequest =
  | { evaluate: Api.Settings }
  | { search: Api.SearchSettings; attacks?: number[] }
  | { assess: Api.Settings; predictions: File[] }
  | { audit: Api.AuditSettings }
  | { open: string };

/** A null `task` shuts the worker down. */
type WorkerDispatch = { worker: number; task: Uint8Array<ArrayBuffer> | null };
type Chunk = { bytes: Uint8Array<ArrayBuffer>; next: Rust.Bookmark | null };

const INITIAL_STATUS: Rust.Status = {
  phase: "loading",
  text: "Starting",
  share: null,
  left: null,
  slow: null,
  isSearching: false,
  isComparing: false,
  canGoOn: false,
  hasWeights: false,
  pointsTo: null,
};

export class Study {
  status = INITIAL_STATUS;
  /** Null unless this study is an audit whose data has been loaded. */
  audit: Api.Audit | null = null;
  readonly reports = new Reports();
  readonly #abortController = new AbortController();
  readonly #ready: Promise<void>;
  readonly #workers = new Map<number, WorkerHandle>();
  readonly #pendingRequests = new Map<
    number,
    { resolve: (response: unknown) => void; reject: (error: Error) => void }
  >();
  #scheduler: Driver | undefined;
  #createWorker: (() => WorkerHandle) | undefined;
  /** Started early, while the wasm module loads. */
  #firstWorker: WorkerHandle | undefined;
  #lastRequestId = 0;

  /** `listener` is called for each event after `status` and `reports` are updated. */
  constructor(
    request: StudyRequest,
    private readonly listener: (event: StudyEvent) => void,
  ) {
    this.status = { ...INITIAL_STATUS, isSearching: "search" in request };
    this.#ready = raceWithAbort(this.#start(request), this.#abortController.signal);
    // Commands queued during startup run right after this, before any worker can fail.
    this.#ready.then(
      () => this.#processOutputs(),
      (error: StillpointError) => {
        if (this.#abortController.signal.aborted) return;
        this.close();
        listener({ type: "failed", error });
      },
    );
  }

  /** The displayed run's report. Null until its data is loaded. */
  get current(): Api.Report | null {
    return this.reports.displayed;
  }

  /** Commands are applied in order. Resolves with the response, or rejects if the scheduler rejects `command`. */
  send<Result = void>(command: Command): Promise<Result> {
    const dispatch = (resolve: (response: unknown) => void, reject: (error: Error) => void): void => {
      const [scheduler, requestId] = [this.#scheduler, ++this.#lastRequestId];
      if (!scheduler) throw createCancelledError();
      if (command.type === "setRule") scheduler.setRule(requestId, toJson(command.rule));
      else scheduler.send(requestId, toJson(command));
      this.#pendingRequests.set(requestId, { resolve, reject });
      this.#processOutputs();
    };
    const response = this.#ready.then(() => new Promise(dispatch)) as Promise<Result>;
    return response.catch((thrown: unknown) => Promise.reject(toStillpointError(thrown)));
  }

  /** Sends a command that fails only if the study fails, which is reported as an event. */
  sendControl(type: "pause" | "resume" | "step" | "stop" | "release"): void {
    this.send({ type }).catch(() => undefined);
  }

  runAttack(): Promise<Api.Attack> {
    return this.send({ type: "attack" });
  }

  /** Browsers store Blob data outside the tab, so only one chunk is in memory at a time. */
  async exportFile(kind: Rust.Export): Promise<Blob> {
    const chunks: Blob[] = [];
    for (let command: Command | null = { type: "export", export: kind }; command;) {
      const { bytes, next }: Chunk = await this.send<Chunk>(command);
      chunks.push(new Blob([bytes]));
      (await loadRust()).discard(bytes.buffer);
      command = next && { type: "nextPiece", mark: next };
    }
    return new Blob(chunks);
  }

  /** Interrupts the running tasks. Workers restart only if a later command needs them. */
  release(): void {
    this.sendControl("release");
  }

  /** Releases all resources except the reports. */
  close({ immediate = false } = {}): void {
    for (const handle of [this.#firstWorker, ...this.#workers.values()]) handle?.close(immediate);
    this.#workers.clear();
    for (const { reject } of this.#pendingRequests.values()) reject(createCancelledError());
    this.#scheduler?.free();
    this.#scheduler = this.#firstWorker = undefined;
    this.status = { ...INITIAL_STATUS, phase: "done", text: this.status.text, pointsTo: this.status.pointsTo };
    this.#abortController.abort();
  }

  async #start(request: StudyRequest): Promise<void> {
    const { signal } = this.#abortController;
    const coreCount = getNavigator().hardwareConcurrency;
    const { data, start } = await prepareRequest(request, coreCount);
    if (!("open" in request)) {
      const predictions = "assess" in request ? validateFileList("predictions", request.predictions) : [];
      // The scheduler reports its own loading progress from 0, so packing progress is not forwarded.
      const emit = (event: Api.DownloadEvent | Api.WorkEvent): void =>
        void (event.type === "download" && this.listener(event));
      const workerData = await resolveWorkerData(data, { signal, emit });
      signal.throwIfAborted();
      const probes = new Map<string, Promise<Rust.Probe>>();
      this.#firstWorker = (this.#createWorker = (): WorkerHandle =>
        new WorkerHandle(workerData, predictions, probes))();
    }
    const rust = await loadRust();
    signal.throwIfAborted();
    this.#scheduler = start(rust.Driver);
  }

  /** Dispatches the scheduler's pending tasks and events. */
  #processOutputs(): void {
    const outputs = (this.#scheduler?.takeOutputs() ?? []) as (WorkerDispatch | Rust.DriverEvent)[];
    for (const output of outputs) {
      if ("worker" in output) this.#dispatchTask(output);
      else this.#applyEvent(output);
    }
    for (const output of outputs) {
      if ("worker" in output || !this.#scheduler) continue;
      this.listener(output.type === "failed" ? { ...output, error: toStillpointError(output.error) } : output);
    }
  }

  #dispatchTask({ worker, task }: WorkerDispatch): void {
    const handle = this.#workers.get(worker) ?? this.#firstWorker ?? this.#createWorker?.();
    this.#firstWorker = undefined;
    if (!handle || !task) {
      this.#workers.delete(worker);
      return handle?.close();
    }
    this.#workers.set(worker, handle);
    const updateScheduler = (update: (scheduler: Driver) => void): void => {
      if (this.#scheduler) update(this.#scheduler);
      this.#processOutputs();
    };
    handle
      .run(task, (fraction) => updateScheduler((scheduler) => scheduler.progress(worker, fraction)))
      .then(
        (outcome) => updateScheduler((scheduler) => scheduler.finish(worker, outcome)),
        (thrown: unknown) => updateScheduler((scheduler) => scheduler.fail(worker, serializeError(thrown))),
      );
  }

  #applyEvent(event: Rust.DriverEvent): void {
    if (event.type === "status") this.status = event.status;
    if (event.type === "audited") this.audit = event.audit;
    if (event.type === "changed") this.reports.applyChange(event);
    if (event.type === "answered") this.#pendingRequests.get(event.ticket)?.resolve(event.answer);
    if (event.type === "refused") this.#pendingRequests.get(event.ticket)?.reject(toStillpointError(event.error));
    if ("ticket" in event) this.#pendingRequests.delete(event.ticket);
  }
}

/**
 * Returns the data of `request` and a factory for its scheduler. The settings are read synchronously, so later
 * mutations have no effect.
 */
async function prepareRequest(
  request: StudyRequest,
  coreCount: number,
): Promise<{ data?: Api.Data; start: (scheduler: typeof Driver) => Driver }> {
  if ("open" in request) return { start: (scheduler) => scheduler.open(request.open) };
  if ("audit" in request) {
    const { data, profile, ...settings } = request.audit;
    const [json, bytes] = [toJson(settings), await readProfileBytes(profile)];
    return { data, start: (scheduler) => scheduler.audit(json, bytes, coreCount) };
  }
  if ("search" in request) {
    const { data, grid, workers, ...settings } = request.search;
    // The grid is serialized as a list to preserve the order of its axes.
    const axes = grid && Object.entries(grid).filter(([, values]) => values !== undefined);
    const searchOptions = {
      grid: axes?.map(([name, values]) => ({ [name]: values })),
      workers,
      attacks: request.attacks,
    };
    const [json, search] = [toJson(settings), toJson(searchOptions)];
    return { data, start: (scheduler) => scheduler.search(json, search, coreCount) };
  }
  const { data, ...settings } = { ...("assess" in request ? request.assess : request.evaluate) };
  const json = toJson(settings);
  return {
    data,
    start: (scheduler) => ("assess" in request ? scheduler.assess(json) : scheduler.evaluate(json, coreCount)),
  };
}
