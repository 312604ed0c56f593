import type { Stop as WholeStop } from "../../generated/types/index.js";
import { loadRust } from "../threads/main.js";
import { toStillpointError } from "./errors.js";
import { toJson } from "./json.js";
import type { Rule, Stop } from "./types.js";

/** Returns `stop` with `change` applied and dependent fields updated. Rejects if the rule is invalid. */
export function changeRule(stop: Stop, change: Rule, attackTraces?: number): Promise<WholeStop> {
  return loadRust()
    .then((rust) => rust.changeRule(toJson(stop), toJson(change), attackTraces) as WholeStop)
    .catch((thrown: unknown) => Promise.reject(toStillpointError(thrown)));
}
