// Data queries that need no training.
import { withRunThread } from "../threads/pools.js";
import { fetchFile } from "./download.js";
import { startTask } from "./events.js";
import { toJson } from "./json.js";
import { resolveWorkerData } from "./request.js";
import type * as Api from "./types.js";

type DataTask<Result> = Api.Task<Result, Api.DownloadEvent | Api.WorkEvent>;

export function download(url: string): Api.Task<File, Api.DownloadEvent> {
  return startTask((context) => fetchFile(url, context));
}

/**
 * Returns the files' fields and detected mapping. `traces: false` accepts metadata only; `key: false` makes the key
 * optional.
 */
export function inspect(
  { files, mapping }: Api.FileData,
  { traces = true, key = true } = {},
): DataTask<Api.Inspection> {
  return startTask(async (context) => {
    const data = await resolveWorkerData({ files: files ?? [], mapping }, context);
    return withRunThread(context, (worker) => worker.inspect(data, traces, key));
  });
}

/** Validates `settings` against the data and estimates the run's resources, without reading the traces. */
export function plan(settings: Api.Settings): DataTask<Api.Plan> {
  return runQuery(settings, "plan");
}

/** Returns the first traces at full length. `settings` configures a simulated device. */
export function preview(
  data: Api.Data,
  settings: Pick<Api.Settings, "seed" | "seeds" | "target" | "align"> = {},
): DataTask<Api.Preview> {
  return runQuery({ ...settings, data }, "preview");
}

/** Computes signal-to-noise ratios over the training rows, and detects which bytes leak in the window. */
export function survey(settings: Api.Settings): DataTask<Api.Leaks> {
  return runQuery(settings, "survey");
}

function runQuery<Result>(settings: Api.Settings, queryName: "plan" | "preview" | "survey"): DataTask<Result> {
  return startTask(async (context) => {
    const { data, ...rest } = { ...settings };
    const [json, workerInput] = [toJson(rest), await resolveWorkerData(data, context)];
    return withRunThread(context, (worker) => worker.runQuery(queryName, workerInput, json) as Promise<Result>);
  });
}
