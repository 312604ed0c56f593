// The displayed audit, and comparisons of its inputs with the current inputs.
import type { Audit, AuditSettings } from "../../api/index.js";
import type { Study } from "../../api/study.js";
import { isAuditPath, isDevicePath } from "../settings/fields.js";
import { diffValues, filterValues, flatten, unflatten, type Values } from "../settings/values.js";
import { buildSettings, type Inputs } from "./inputs.js";
import type { Run } from "./run.js";
import type { Source } from "./source.js";

export type AuditRun = Readonly<{
  study: Study;
  origin: Run["origin"];
  /** The audit's data source. Undefined for the simulated device. */
  source: Source | undefined;
  profile: File | undefined;
}>;

/** Reverts the overrides from byte selection, which apply only to training. */
function getAuditInputs(inputs: Inputs): Inputs {
  const values = { ...inputs.values, ...inputs.beforeByteSelection };
  // An audit has no target byte, so a single-byte device needs `simulated.byte` set explicitly.
  if (!values["simulated.wholeKey"]) values["simulated.byte"] ??= inputs.values["target.byte"];
  return { values, source: getAuditSource(inputs) };
}

export const getAuditSource = ({ source }: Inputs): Source | undefined => source?.beforeByteSelection ?? source;

export function buildAuditSettings(inputs: Inputs): AuditSettings {
  const auditInputs = getAuditInputs(inputs);
  const values = filterValues(auditInputs.values, (path) => isAuditPath(path) && !path.startsWith("simulated."));
  return { ...unflatten<AuditSettings>({ ...values, "stop.case": "best" }), data: buildSettings(auditInputs).data };
}

/** Returns the audit's settings as flat values. */
export const getAuditValues = ({ asked, data }: Audit): Values =>
  filterValues(flatten({ ...asked, simulated: data.simulated ?? {} }), isAuditPath);

const getChangedPaths = (audit: Audit, inputs: Inputs): string[] =>
  Object.keys(diffValues(getAuditValues(audit), getAuditInputs(inputs).values));

/** A reopened audit has no files, so it is compared by name. */
export function usesSelectedSource({ source }: AuditRun, inputs: Inputs): boolean {
  const selected = getAuditSource(inputs);
  return source?.files.length === 0
    ? selected?.files.length === 0 && selected.name === source.name
    : source === selected;
}

export const usesDifferentTraces = (run: AuditRun, audit: Audit, inputs: Inputs): boolean =>
  !usesSelectedSource(run, inputs) || (!run.source && getChangedPaths(audit, inputs).some(isDevicePath));

export const usesDifferentInputs = (run: AuditRun, audit: Audit, inputs: Inputs): boolean =>
  !usesSelectedSource(run, inputs) || getChangedPaths(audit, inputs).length > 0;
