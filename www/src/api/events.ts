import { createCancelledError, toStillpointError, type StillpointError } from "./errors.js";
import type { Task } from "./types.js";

/** An event of one of these types replaces a directly preceding event of the same type. */
const COALESCED_TYPES = new Set(["download", "loading", "comparing", "progress", "report"]);

/** Buffers events until they are iterated. */
export class EventQueue<Event extends { type: string }> implements AsyncIterable<Event> {
  readonly #events: Event[] = [];
  readonly #waiters: (() => void)[] = [];
  #completion: { error?: StillpointError } | undefined;

  readonly emit = (event: Event): void => {
    if (this.#completion) return;
    if (COALESCED_TYPES.has(event.type) && this.#events.at(-1)?.type === event.type) this.#events.pop();
    this.#events.push(event);
    this.#notifyWaiters();
  };

  /** Ends the iteration, or makes it throw `error`. A "cancelled" error ends it normally. */
  end(error?: StillpointError): void {
    this.#completion ??= error?.code === "cancelled" ? {} : { error };
    this.#notifyWaiters();
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Event> {
    for (;;) {
      const event = this.#events.shift();
      if (event) yield event;
      else if (this.#completion?.error) throw this.#completion.error;
      else if (this.#completion) return;
      else await new Promise<void>((resolve) => this.#waiters.push(resolve));
    }
  }

  #notifyWaiters(): void {
    for (const resolve of this.#waiters.splice(0)) resolve();
  }
}

export interface Context<Event> {
  signal: AbortSignal;
  emit: (event: Event) => void;
}

/** Settles with `work`, or rejects immediately when `signal` aborts. */
export function raceWithAbort<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(createCancelledError());
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work
      .then(resolve, (thrown: unknown) => reject(toStillpointError(thrown)))
      .finally(() => signal.removeEventListener("abort", abort));
  });
}

export function startTask<Result, Event extends { type: string }>(
  work: (context: Context<Event>) => Promise<Result>,
): Task<Result, Event> {
  const events = new EventQueue<Event>();
  const abortController = new AbortController();
  const report = raceWithAbort(work({ signal: abortController.signal, emit: events.emit }), abortController.signal);
  report.then(
    () => events.end(),
    (thrown: unknown) => events.end(toStillpointError(thrown)),
  );
  return {
    report,
    cancel: () => abortController.abort(),
    [Symbol.asyncIterator]: () => events[Symbol.asyncIterator](),
  };
}
