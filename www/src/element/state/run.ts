// The displayed run, and comparisons of its inputs with the current inputs.
import { defaults, type Case, type Report } from "../../api/index.js";
import type { Study } from "../../api/study.js";
import { isRulePath } from "../settings/fields.js";
import { diffValues, filterValues, flatten, gridToValues, type Values } from "../settings/values.js";
import type { Inputs } from "./inputs.js";
import { createUnloadedSource, type Source } from "./source.js";

export type Run = Readonly<{
  study: Study;
  origin: "started" | "opened" | "restored";
  /** The run's data source. Undefined for the simulated device. */
  source: Source | undefined;
  /** The preset that was selected when the run started. */
  preset: Inputs["preset"];
  /** The settings at the last synchronization with the page. Any difference from the current values is a user edit. */
  syncedValues: Values;
}>;

/** Returns the report's settings as flat values. */
export const getReportValues = ({ asked, data }: Report): Values =>
  flatten({ ...asked, simulated: data.simulated ?? {} });

/** Returns the settings of the report's search, excluding those that the search varied. */
export function getSearchValues(report: Report): Values {
  if (!report.search) return {};
  const { asked, grid, repeats } = report.search;
  const variedPaths = grid.flatMap((axis) => Object.keys(axis).map((name) => `training.${name}`));
  if (repeats.length > 0) variedPaths.push("stop.attacks");
  return {
    ...filterValues(getReportValues({ ...report, asked }), (path) => !variedPaths.includes(path)),
    ...gridToValues(grid),
  };
}

/**
 * Makes equivalent rules compare equal: an empty patience becomes the default, and v is null unless the case is greedy.
 */
function normalizeRule(values: Values): Values {
  const ruleCase = values["stop.case"] as Case;
  const patience = values["stop.patience"] ?? defaults.patience[ruleCase];
  return { ...values, "stop.patience": patience, "stop.v": ruleCase === "greedy" ? values["stop.v"] : null };
}

const getChangedPaths = (runValues: Values, currentValues: Values): string[] =>
  Object.keys(diffValues(normalizeRule(runValues), normalizeRule(currentValues)));

export const hasDifferentRule = (runValues: Values, currentValues: Values): boolean =>
  getChangedPaths(runValues, currentValues).some(isRulePath);

export const hasDifferentInputs = (run: Run, runValues: Values, inputs: Inputs): boolean =>
  run.source !== inputs.source || getChangedPaths(runValues, inputs.values).length > 0;

/** A saved run contains its settings, but only the label of its files. */
export function restoreRun(run: Run, report: Report): Run {
  const source = report.data.simulated ? undefined : createUnloadedSource(report.data.name);
  return { ...run, source, preset: undefined, syncedValues: getReportValues(report) };
}

/** Returns the inputs that reproduce the run. The grid is unchanged unless the run came from a search. */
export function getRunInputs(
  { source, syncedValues }: Run,
  { search }: Report,
  { values, userSource }: Inputs,
): Inputs {
  return {
    values: { ...values, ...syncedValues, ...(search && gridToValues(search.grid)), search: false },
    source,
    userSource,
  };
}

/** Returns the values that the search selected for `report`, excluding settings that the user has since edited. */
export function getSearchResultValues({ syncedValues }: Run, report: Report, { values }: Inputs): Values {
  const edited = diffValues(values, syncedValues);
  return filterValues(
    diffValues(getReportValues(report), syncedValues),
    (path) => !isRulePath(path) && !(path in edited),
  );
}
