// Persists the displayed run and audit in session storage across reloads, without traces or keys.
import { saveRun, type Audit, type Report } from "../../api/index.js";

export class SessionCache {
  /** True if storage is full or blocked, so the run will be lost on reload. */
  hasRunSaveFailed = false;
  /** True if the restored run's source was selected before the reload. */
  wasRunSourceSelected = false;
  /** The same two flags for the audit. */
  hasAuditSaveFailed = false;
  wasAuditSourceSelected = false;
  /** Includes the frame index, because the frames of a page use the same storage. */
  readonly #prefix = `stillpoint ${location.pathname} ${Array.from({ length: parent.length }, (_, index) => parent[index]).indexOf(window)} `;
  #study: unknown;
  #runKey = "";
  #report: Report | null = null;
  #savedEpochCount = 0;
  #audit: Audit | null = null;

  /** Returns the run that was saved for `link`, if any. */
  loadRun(link: string): string | undefined {
    return this.#withStorage((storage) => {
      const summary = storage.getItem(`${this.#prefix}summary`);
      if (!summary || storage.getItem(`${this.#prefix}link`) !== link) return void this.#removeRun();
      this.wasRunSourceSelected = storage.getItem(`${this.#prefix}chosen`) === "true";
      const epochs = [];
      for (let saved; (saved = storage.getItem(this.#prefix + epochs.length));)
        epochs.push(JSON.parse(saved) as unknown);
      return JSON.stringify({ ...(JSON.parse(summary) as object), epochs });
    });
  }

  /** Returns the audit that was saved for `link`, if any. */
  loadAudit(link: string): string | undefined {
    return this.#withStorage((storage) => {
      if (storage.getItem(`${this.#prefix}link`) !== link) storage.removeItem(`${this.#prefix}audit`);
      this.wasAuditSourceSelected = storage.getItem(`${this.#prefix}audited`) === "true";
      return storage.getItem(`${this.#prefix}audit`) ?? undefined;
    });
  }

  saveAudit(audit: Audit | null, isSourceSelected: boolean): void {
    if (audit) this.#withStorage((storage) => storage.setItem(`${this.#prefix}audited`, String(isSourceSelected)));
    if (audit === this.#audit) return;
    this.#audit = audit;
    this.hasAuditSaveFailed = !this.#withStorage((storage) => {
      // Remove first, so that the previous audit is not restored if this write exceeds the quota.
      storage.removeItem(`${this.#prefix}audit`);
      if (audit) storage.setItem(`${this.#prefix}audit`, saveRun(audit));
      return true;
    });
  }

  setLink(link: string): void {
    this.#withStorage((storage) => storage.setItem(`${this.#prefix}link`, link));
  }

  /** Each epoch is written only once, because reopening re-evaluates the rule on all epochs. */
  saveRun(study: unknown, report: Report | null, isSourceSelected: boolean): void {
    if (report) this.#withStorage((storage) => storage.setItem(`${this.#prefix}chosen`, String(isSourceSelected)));
    if (report === this.#report) return;
    this.#report = report;
    // The displayed run changes during a search.
    const runKey = `${report?.search?.shown} ${report?.asked.stop.attacks}`;
    if (study !== this.#study || runKey !== this.#runKey) {
      [this.#study, this.#runKey, this.#savedEpochCount, this.hasRunSaveFailed] = [study, runKey, 0, false];
      this.#removeRun();
    }
    if (!report || this.hasRunSaveFailed) return;
    this.hasRunSaveFailed = !this.#withStorage((storage) => {
      for (const epoch of report.epochs.slice(this.#savedEpochCount))
        storage.setItem(this.#prefix + this.#savedEpochCount++, saveRun(epoch as never));
      storage.setItem(`${this.#prefix}summary`, saveRun({ ...report, epochs: [] }));
      return true;
    });
    // A partially saved run would be restored with a different decision.
    if (this.hasRunSaveFailed) this.#removeRun();
  }

  #removeRun(): void {
    const isRunKey = (key: string): boolean => key.startsWith(this.#prefix) && / (summary|\d+)$/.test(key);
    this.#withStorage((storage) => Object.keys(storage).forEach((key) => isRunKey(key) && storage.removeItem(key)));
  }

  #withStorage<Result>(operation: (storage: Storage) => Result): Result | undefined {
    try {
      return operation(sessionStorage);
    } catch {
      return undefined;
    }
  }
}
