// Loads epoch previews for the diagram. Training has priority, so a preview may lag by several epochs.
import type { Glimpse } from "../../../generated/types/index.js";
import type { Study } from "../../api/study.js";
import type { Store } from "./store.js";

/** The delay between a response and the next request. Each preview costs a few milliseconds of training time. */
const COOLDOWN_MS = 250;

export class EpochPreviewLoader {
  #cache:
    { study: Study; row: number | undefined; requestedEpoch?: number; preview?: Glimpse; isBusy?: boolean } | undefined;

  constructor(private readonly store: Store) {}

  /** Returns the displayed epoch's preview or, until that is loaded, the previous preview. */
  getLatest(): Glimpse | undefined {
    const { run, report, displayedEpoch, isStale } = this.store;
    if (!run?.study.status.hasWeights || !report || !displayedEpoch || isStale) return undefined;
    const [{ study }, row, { epoch }] = [run, report.search?.shown, displayedEpoch];
    const cache = (this.#cache =
      this.#cache?.study === study && this.#cache.row === row ? this.#cache : { study, row });
    // A request would restart an interrupted run's workers.
    if (cache.isBusy || cache.requestedEpoch === epoch || report.ending === "interrupted") return cache.preview;
    [cache.requestedEpoch, cache.isBusy] = [epoch, true];
    const endCooldown = (): void => {
      cache.isBusy = false;
      this.store.notifyThrottled();
    };
    void study
      .send<Glimpse>({ type: "glimpse", epoch })
      .catch(() => undefined)
      .then((preview) => {
        cache.preview = preview;
        this.store.notifyThrottled();
        setTimeout(endCooldown, study.status.phase === "training" ? COOLDOWN_MS : 0);
      });
    return cache.preview;
  }
}
