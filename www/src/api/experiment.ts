import { StillpointError } from "./errors.js";
import { EventQueue } from "./events.js";
import { Study, type Command, type StudyEvent, type StudyRequest } from "./study.js";
import type * as Api from "./types.js";

/** Converts a study event to the public API's run event. */
export function toRunEvent({ reports }: Study, event: StudyEvent): Api.RunEvent | undefined {
  const { type } = event;
  if (type === "download") return event;
  if (type === "epoch") return { type, ...event.epoch };
  if (type === "plan") return { type, plan: event.plan };
  if (type === "loading" || type === "comparing") return { type, share: event.share };
  if (type === "progress") return { type, epoch: event.epoch, share: event.share, secondsLeft: event.secondsLeft };
  if (type === "started" || type === "report") return { type, report: reports.getReport(event.run) };
  return undefined;
}

/** A run that stays open after its decision, until it is closed or cancelled. */
export class Experiment implements Api.Run<Api.Report> {
  /**
   * Resolves with the first decision. Later decisions are returned by the method that caused them, and emitted as
   * events.
   */
  readonly report: Promise<Api.Report>;
  readonly #events = new EventQueue<Api.RunEvent>();
  readonly #study: Study;
  #lastPublished: Api.Report | undefined;

  /** Use `experiment`, `openRun` or `assess`. */
  constructor(request: StudyRequest) {
    this.#study = new Study(request, (event) => this.#handleEvent(event));
    this.report = this.#sendAndGetReport({ type: "decision" });
    // The iterator also throws the error, so the caller need not handle this rejection.
    this.report.catch(() => undefined);
  }

  /** The current report, with every finished epoch. Null until the data is loaded. */
  get current(): Api.Report | null {
    return this.#study.current;
  }

  /** If `keyCheck` is "contradicted", the key byte that the traces indicate. It is never stored in a report. */
  get pointsTo(): number | null {
    return this.#study.status.pointsTo;
  }

  [Symbol.asyncIterator](): AsyncIterator<Api.RunEvent> {
    return this.#events[Symbol.asyncIterator]();
  }

  pause(): void {
    this.#study.sendControl("pause");
  }

  resume(): void {
    this.#study.sendControl("resume");
  }

  /** Finishes one epoch, then pauses. */
  step(): void {
    this.#study.sendControl("step");
  }

  /** Terminates the workers immediately. */
  cancel(): void {
    this.#study.close({ immediate: true });
    this.#events.end();
  }

  /** Like `cancel`, but idle workers stay in the pool briefly for reuse. */
  close(): void {
    this.#study.close();
    this.#events.end();
  }

  /** Re-evaluates the decision immediately and emits a "report" event. Resolves when the test result is updated. */
  async setRule(rule: Api.Rule): Promise<Api.Report> {
    const report = await this.#sendAndGetReport({ type: "setRule", rule });
    return this.#study.status.phase === "testing" ? this.conclude() : report;
  }

  /** Continues training to the last epoch or, if the rule has not fired yet, until it fires. */
  async keepTraining(): Promise<Api.Report> {
    await this.#sendAndGetReport({ type: "keepTraining" });
    return this.#sendAndGetReport({ type: "decision" });
  }

  /** Evaluates the selected epoch on the test set now. This happens automatically when training ends. */
  conclude(): Promise<Api.Report> {
    return this.#sendAndGetReport({ type: "conclude" });
  }

  /** Adds the epochs that other stopping rules would select to the report. */
  compare(): Promise<Api.Report> {
    return this.#sendAndGetReport({ type: "compare" });
  }

  /**
   * Trains on the same traces with `count` consecutive seeds, starting at the run's, and sets the report's `spread`.
   */
  async repeatSeeds(count = 8): Promise<Api.Report> {
    await this.#study.send({ type: "repeatSeeds", count });
    return this.#sendAndGetReport({ type: "decision" });
  }

  /** Returns the test set curve of `epoch`. Selecting an epoch by it gives a bound, not an unbiased result. */
  testEpoch(epoch: number): Promise<Api.Curve> {
    return this.#study.send({ type: "testEpoch", epoch });
  }

  /** Runs one attack on the test set, and returns the scores of all 256 candidates. */
  attack(): Promise<Api.Attack> {
    return this.#study.runAttack();
  }

  /** Exports the selected checkpoint's probabilities for the test traces, as an .npy file. */
  predictions(): Promise<Blob> {
    return this.#study.exportFile("predictions");
  }

  /** Exports the selected checkpoint's weights and the input scaling, as a safetensors file. */
  weights(): Promise<Blob> {
    return this.#study.exportFile("weights");
  }

  async #sendAndGetReport(command: Command): Promise<Api.Report> {
    await this.#study.send(command);
    const report = this.#study.current;
    if (!report) {
      const error = new StillpointError("invalid-run", "This is a saved audit. Open it with openAudit.");
      this.#handleEvent({ type: "failed", error });
      throw error;
    }
    this.#publish({ type: "report", report });
    return report;
  }

  #handleEvent(event: StudyEvent): void {
    if (event.type !== "failed") return this.#publish(toRunEvent(this.#study, event));
    this.#events.end(event.error);
    this.#study.close();
  }

  #publish(event: Api.RunEvent | undefined): void {
    if (!event || (event.type === "report" && event.report === this.#lastPublished)) return;
    if (event.type === "report") this.#lastPublished = event.report;
    this.#events.emit(event);
  }
}

/** Starts training. The run stays open, so that the rule can be changed and the model inspected. */
export function experiment(settings: Api.Settings): Experiment {
  return new Experiment({ evaluate: settings });
}

/** Trains, resolves `report`, and releases all resources. */
export function evaluate(settings: Api.Settings): Api.Run<Api.Report> {
  const run = experiment(settings);
  // On failure the run is already closed, and the caller handles the rejection.
  run.report.then(
    () => run.close(),
    () => undefined,
  );
  return run;
}

/** Opens the output of `saveRun`. The rule can be changed, but no other epoch can be tested. */
export function openRun(saved: string): Experiment {
  return new Experiment({ open: String(saved) });
}

/** Applies the stopping rule to external .npy predictions. `data` needs only the traces' metadata. */
export function assess(settings: Api.Settings & { predictions: File[] }): Experiment {
  const { predictions, ...rest } = { ...settings };
  return new Experiment({ assess: rest, predictions });
}
