// The user's data source, and its loading from files or a URL.
import { startTask } from "../../api/events.js";
import { download, inspect, type Inspection, type Mapping, type RunEvent, type Task } from "../../api/index.js";
import { groupByKind, type FilesByKind } from "../../api/file-kinds.js";
import { formatBytes } from "../format.js";
import { listFiles, type DroppedItem } from "./directories.js";

/** Compared by reference: a run matches a source only if it was started with the same object. */
export type Source = Readonly<{
  /** For display only: it may contain a key, so exports use the inspection's `label`. */
  name: string;
  /** Empty until `url` is downloaded, and for a reopened run, which stores only a label. */
  files: File[];
  predictions: File[];
  /** Only the user's overrides; `inspection` has the detected mapping. */
  mapping: Mapping;
  inspection?: Inspection;
  url?: string;
  /** True if the user entered `url` manually, so it has not appeared in a link. */
  isUrlTyped?: boolean;
  /** The source as it was audited, if byte selection has since extended `mapping`. */
  beforeByteSelection?: Source;
}>;

export const createUnloadedSource = (name: string): Source => ({ name, files: [], predictions: [], mapping: {} });

/** Results identify their data by label. Results from earlier releases used the file names. */
export const matchesName = ({ name, inspection }: Source, resultName: string): boolean =>
  resultName === inspection?.label || resultName === name;

/** Returns whether row indices of `previous` refer to the same traces in `next`. */
export function isSameData(previous: Source | undefined, next: Source | undefined): boolean {
  if (!previous || !next) return previous === next;
  if (previous.files.length === 0) return previous.url ? previous.url === next.url : matchesName(next, previous.name);
  const isDifferentEntry = previous.inspection?.shape && previous.mapping.entry !== next.mapping.entry;
  const previousFiles = new Set(previous.files);
  return !isDifferentEntry && next.files.some((file) => previousFiles.has(file));
}

/** Loads one source at a time: starting a task cancels the previous one. */
export class SourceLoader {
  progress: { text: string; share: number | null } | undefined;
  #task: Task<unknown, unknown> | undefined;

  constructor(private readonly onChange: () => void) {}

  async inspect(source: Source): Promise<Source> {
    if (source.files.length === 0) return source;
    // Predictions need a key and no traces; an audit needs traces and no key.
    const isAssessed = source.predictions.length > 0;
    const task = inspect(source, { traces: !isAssessed, key: isAssessed });
    const inspection = await this.#runTask(task, "Reading the files");
    return { ...source, inspection, name: inspection.name };
  }

  async download(url: string, mapping: Mapping = {}): Promise<Source> {
    const file = await this.#runTask(download(url), "Downloading");
    return this.inspect({ ...createUnloadedSource(url), url, mapping, files: [file] });
  }

  async classifyFiles(dropped: DroppedItem[], loadedSampleCount: number | undefined): Promise<FilesByKind> {
    const listTask = startTask<File[], RunEvent>(({ signal, emit }) =>
      listFiles(dropped, signal, (fraction) => emit({ type: "loading", share: fraction })),
    );
    const files = await this.#runTask(listTask, "Listing the files");
    return this.#runTask(groupByKind(files, loadedSampleCount), "Reading the files");
  }

  cancel(): void {
    this.#task?.cancel();
  }

  async #runTask<Result>(task: Task<Result, RunEvent>, text: string): Promise<Result> {
    this.cancel();
    this.#task = task;
    const setProgress = (progress: SourceLoader["progress"]): void => {
      if (this.#task === task) this.progress = progress;
      this.onChange();
    };
    try {
      setProgress({ text, share: null });
      for await (const event of task) {
        if (event.type === "loading") setProgress({ text, share: event.share });
        if (event.type !== "download") continue;
        const totalText = event.total ? ` of ${formatBytes(event.total)}` : "";
        setProgress({
          text: `${text}: ${formatBytes(event.bytes)}${totalText}`,
          share: event.total && event.bytes / event.total,
        });
      }
      return await task.report;
    } finally {
      setProgress(undefined);
    }
  }
}
