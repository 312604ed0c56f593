// Caches the views' worker queries. A result is returned only for the exact inputs that produced it.
import { toStillpointError, type StillpointError } from "../../api/errors.js";
import { plan, preview, survey } from "../../api/index.js";
import type { Attack, Leaks, Plan, Preview, Task } from "../../api/index.js";
import { containsKey } from "../../api/names.js";
import { isRulePath } from "../settings/fields.js";
import { DEFAULTS, filterValues } from "../settings/values.js";
import { buildSettings, withValues } from "./inputs.js";
import type { Store } from "./store.js";

type QueryTask<Result> = Task<Result, { type: string; share?: number }> | Promise<Result>;

/** The query is pending while both `result` and `error` are undefined. */
export interface QueryState<Result> {
  result?: Result;
  error?: StillpointError;
  progress?: number;
  retry: () => void;
}

const DEFAULT_RULE = filterValues(DEFAULTS, isRulePath);

export class QueryCache {
  readonly #entries = new Map<
    string,
    { identity: unknown; key: string; task: QueryTask<unknown>; query: QueryState<unknown> }
  >();

  constructor(private readonly store: Store) {}

  /** An embedded element fetches no wasm until this is true. */
  get isInUse(): boolean {
    const { view, inputs, page } = this.store;
    return Boolean(view.hasInteracted || inputs.source || page);
  }

  get canReadTraces(): boolean {
    const { source, pendingUrl } = this.store.inputs;
    if (pendingUrl) return false;
    return !source || (Boolean(source.inspection?.shape) && !this.store.isAssessing);
  }

  /** Only audits and trace previews work without a key. */
  get isKeyMissing(): boolean {
    const inspection = this.store.inputs.source?.inspection;
    return Boolean(inspection?.shape && !inspection.hasKey);
  }

  getPlan(): QueryState<Plan> | undefined {
    const { inputs } = this.store;
    if (!this.isInUse || !this.canReadTraces || this.isKeyMissing) return undefined;
    // The rule does not affect the plan and changes often, so it is excluded from the cache key.
    return this.#getOrStart("plan", inputs.source, buildSettings(withValues(inputs, DEFAULT_RULE)), plan);
  }

  getPreview(): QueryState<Preview> {
    const { data, target, seed, seeds, align } = buildSettings(this.store.inputs);
    // Only a simulated device's traces depend on the settings.
    const parameters = this.store.inputs.source ? { align } : { align, target, seed, seeds };
    return this.#getOrStart("preview", this.store.inputs.source, [data, parameters], () => preview(data, parameters));
  }

  getLeaks(): QueryState<Leaks> {
    const { data, subset, target, seed, seeds, align } = buildSettings(this.store.inputs);
    return this.#getOrStart("leaks", this.store.inputs.source, { data, subset, target, seed, seeds, align }, survey);
  }

  getAttack(): QueryState<Attack> | undefined {
    const { run, report } = this.store;
    if (!run?.study.status.hasWeights || run.study.status.phase !== "done" || !report?.test) return undefined;
    // `evidence` distinguishes checkpoints that have the same epoch.
    return this.#getOrStart("attack", run.study, [report.keptEpoch, report.test.evidence], () => run.study.runAttack());
  }

  /** Returns undefined while the check is pending, and true if the check failed. */
  containsKey(name: "url" | "hash", address: string): boolean | undefined {
    const { result, error } = this.#getOrStart(name, this.store.inputs.source, address, containsKey);
    return error ? true : result;
  }

  /** Cancels and removes the queries in `names` (default: all), so that they can be restarted. */
  invalidate(names = [...this.#entries.keys()]): void {
    for (const name of names) {
      const task = this.#entries.get(name)?.task;
      if (task && "cancel" in task) task.cancel();
      this.#entries.delete(name);
    }
  }

  /** `identity` is compared by reference, for inputs that JSON cannot distinguish, such as files. */
  #getOrStart<Params, Result>(
    name: string,
    identity: unknown,
    parameters: Params,
    start: (parameters: Params) => QueryTask<Result>,
  ): QueryState<Result> {
    const [cached, key] = [this.#entries.get(name), JSON.stringify(parameters)];
    if (cached && cached.identity === identity && cached.key === key) return cached.query as QueryState<Result>;
    this.invalidate([name]);
    const task = start(parameters);
    const query: QueryState<Result> = {
      retry: () => {
        this.invalidate([name]);
        this.store.notify();
      },
    };
    this.#entries.set(name, { identity, key, task, query });
    void this.#trackTask(task, query);
    return query;
  }

  async #trackTask<Result>(task: QueryTask<Result>, query: QueryState<Result>): Promise<void> {
    try {
      for await (const { share } of "report" in task ? task : []) {
        query.progress = share;
        this.store.notify();
      }
      query.result = await ("report" in task ? task.report : task);
    } catch (thrown) {
      query.error = toStillpointError(thrown);
    }
    this.store.notify();
  }
}
