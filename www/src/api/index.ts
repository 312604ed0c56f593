export { defaults } from "../../generated/types/index.js";
export { audit, openAudit } from "./audit.js";
export { download, inspect, plan, preview, survey } from "./data.js";
export { guessingEntropy } from "./entropy.js";
export { StillpointError } from "./errors.js";
export { assess, evaluate, experiment, openRun, type Experiment } from "./experiment.js";
export { saveRun } from "./json.js";
export { repeatSearch, search } from "./search.js";
export type * from "./types.js";
