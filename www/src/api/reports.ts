import type { DriverEvent } from "../../generated/types/index.js";
import type { Epoch, Report } from "./types.js";

type ChangeEvent = Extract<DriverEvent, { type: "changed" }>;
type RunEntry = { summary: Report; epochs: Epoch[]; fullReport?: Report };

/** A study's reports. Each is built lazily, so adding an epoch takes constant time. */
export class Reports {
  readonly #runs: RunEntry[] = [];
  #displayed: RunEntry | undefined;

  get displayed(): Report | null {
    return this.#displayed ? buildReport(this.#displayed) : null;
  }

  /** `run` is the run's index in a search. */
  getReport(run: number): Report {
    return buildReport(this.#runs[run]!);
  }

  applyChange({ run, from, report, isShown }: ChangeEvent): void {
    // A repeated search restarts each run while the previous round's run may still be displayed.
    const epochs = from === 0 ? [] : this.#runs[run]!.epochs;
    epochs.length = from;
    for (const epoch of report.epochs) epochs.push(epoch);
    this.#runs[run] = { summary: report, epochs };
    if (isShown) this.#displayed = this.#runs[run];
  }
}

const buildReport = (run: RunEntry): Report => (run.fullReport ??= { ...run.summary, epochs: [...run.epochs] });
