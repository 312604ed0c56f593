import type { SearchSummary, Training } from "../../generated/types/index.js";
import { startTask } from "./events.js";
import { toRunEvent } from "./experiment.js";
import { Study, type StudyEvent } from "./study.js";
import type * as Api from "./types.js";

type Round = Api.SearchReport & { attacks?: number };
type RoundEvent = Api.SearchEvent & { attacks?: number };

/** Halts at the first combination, in grid order, whose rule fires. `grid` defaults to the paper's Table 2. */
export function search(settings: Api.SearchSettings): Api.Run<Api.SearchReport, Api.SearchEvent> {
  return startSearch(settings, undefined, ([round]) => round!);
}

/** The paper's Figure 5: repeats the search for each count of attacks per epoch in `attacks`. */
export function repeatSearch(
  settings: Api.SearchSettings,
  attacks: number[] = [1, 5, 10, 20, 50],
): Api.Run<Required<Round>[], RoundEvent> {
  return startSearch(settings, attacks, (rounds) => rounds as Required<Round>[]);
}

function startSearch<Result>(
  settings: Api.SearchSettings,
  attacks: number[] | undefined,
  selectResult: (rounds: Round[]) => Result,
): Api.Run<Result, RoundEvent> {
  let study: Study;
  const task = startTask<Result, RoundEvent>(async ({ signal, emit }) => {
    const rounds: Round[] = [];
    let [combinations, round]: [Training[], { attacks?: number }] = [[], {}];
    const recordRound = (summary: SearchSummary): number =>
      rounds.push({
        ...summary,
        combinations,
        runs: summary.ranking.map((_, run) => study.reports.getReport(run)),
        ...round,
      });
    const handleEvent = (event: StudyEvent): void => {
      if (event.type === "searched") recordRound(event.summary);
      if (event.type === "download" || event.type === "halted") emit({ ...event, ...round });
      if (event.type === "grid") {
        [combinations, round] = [event.combinations, event.attacks === null ? {} : { attacks: event.attacks }];
        emit({ type: "grid", combinations, ...round });
      }
      if (!("run" in event) || event.type === "progress" || event.type === "loading") return;
      const runEvent = toRunEvent(study, event);
      if (runEvent) emit({ type: "combination", index: event.run, event: runEvent, ...round });
    };
    study = new Study({ search: { ...settings }, attacks }, handleEvent);
    signal.addEventListener("abort", () => study.close({ immediate: true }));
    await study.send({ type: "decision" }).finally(() => study.close());
    return selectResult(rounds);
  });
  return { ...task, pause: () => study.sendControl("pause"), resume: () => study.sendControl("resume") };
}
