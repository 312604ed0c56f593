import { withRunThread } from "../threads/pools.js";
import { startTask } from "./events.js";
import { saveRun } from "./json.js";
import type { Audit, Report, Task, WorkEvent } from "./types.js";

/**
 * Renders runs and audits of one capture as an HTML page, with the hash of `files`. It contains no traces, and a key
 * only if `withKey` is set.
 */
export function htmlReport(
  results: Report | Audit | (Report | Audit)[],
  { files = [], withKey = false }: { files?: File[]; withKey?: boolean } = {},
): Task<Blob, WorkEvent> {
  return startTask(async (context) => {
    const saved = [results].flat().map((result) => saveRun(result, { withKey }));
    const page = await withRunThread(context, (worker) => worker.htmlReport(saved, [...files]));
    return new Blob([page], { type: "text/html" });
  });
}
