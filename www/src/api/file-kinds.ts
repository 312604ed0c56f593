// Classifies dropped files by kind.
import type { FileKind } from "../../generated/types/index.js";
import { loadRust } from "../threads/main.js";
import { withRunThread } from "../threads/pools.js";
import { startTask } from "./events.js";
import { getFilePath } from "./names.js";
import type { Task, WorkEvent } from "./types.js";

export type FilesByKind = Partial<Record<FileKind, File[]>>;

/** `loadedSampleCount` is 0 for a loaded capture without traces. Only representative files are sent to the worker. */
export function groupByKind(files: File[], loadedSampleCount: number | undefined): Task<FilesByKind, WorkEvent> {
  return startTask(async (context) => {
    const representatives = (await loadRust()).representatives(files.map(getFilePath));
    const sampledFiles = files.filter((_, index) => representatives[index] === index);
    const kinds = await withRunThread(context, (worker) => worker.classifyFiles(sampledFiles, loadedSampleCount));
    const kindByFile = new Map<File | undefined, FileKind | undefined>(
      sampledFiles.map((file, index) => [file, kinds[index]]),
    );
    const groups: FilesByKind = {};
    files.forEach((file, index) =>
      (groups[kindByFile.get(files[representatives[index]!]) ?? "capture"] ??= []).push(file),
    );
    return groups;
  });
}
