// Converts the caller's `data` argument to a worker's input.
import { withRunThread } from "../threads/pools.js";
import type { WorkerData } from "../workers/run.js";
import { fetchFile } from "./download.js";
import { StillpointError } from "./errors.js";
import type { Context } from "./events.js";
import { toJson } from "./json.js";
import type { Data, DownloadEvent, WorkEvent } from "./types.js";

const VALID_KEY_SETS = ["files", "files,mapping", "url", "mapping,url", "simulated"];

export async function resolveWorkerData(
  data: Data | undefined,
  context: Context<DownloadEvent | WorkEvent>,
): Promise<WorkerData> {
  const definedData = Object.fromEntries(
    Object.entries({ ...data }).filter(([, value]) => value !== undefined),
  ) as Data;
  const names = Object.keys(definedData).sort().join();
  if (!VALID_KEY_SETS.includes(names)) {
    const message = `data needs one of files, url or simulated; it has ${names || "none"}.`;
    throw new StillpointError("invalid-settings", message, "data");
  }
  if ("simulated" in definedData) return { device: toJson(definedData.simulated) };
  const files =
    "url" in definedData
      ? [await fetchFile(definedData.url, context)]
      : validateFileList("data.files", definedData.files);
  return { mapping: toJson(definedData.mapping ?? {}), files: await packFiles(files, context) };
}

/** Keyed by the first input file, so that a pack has the same lifetime as its inputs. */
const packCache = new WeakMap<File, { inputFiles: File[]; files: File[] }>();

/** Converts text files and large sets of small files once into a pack, which every worker reads instead. */
async function packFiles(files: File[], context: Context<WorkEvent>): Promise<File[]> {
  const cached = packCache.get(files[0]!);
  if (cached?.inputFiles.length === files.length && cached.inputFiles.every((file, index) => file === files[index]))
    return cached.files;
  const pack = await withRunThread(context, (worker) => worker.pack(files));
  const packedFiles = pack ? [pack[0], ...Array.from(pack[1], (index) => files[index]!)] : files;
  packCache.set(files[0]!, { inputFiles: files, files: packedFiles });
  return packedFiles;
}

export function validateFileList(name: string, files: Iterable<File>): File[] {
  const list: unknown[] = Array.from(Object(files) as Iterable<unknown>);
  if (list.length > 0 && list.every((file) => file instanceof File)) return list;
  throw new StillpointError("invalid-settings", `${name} must be a list of one or more File objects.`, name);
}

/** Well above the size of the largest models for all 16 bytes. */
const MAX_PROFILE_BYTES = 256e6;

export async function readProfileBytes(profile: Blob | undefined): Promise<Uint8Array | undefined> {
  if (profile === undefined) return undefined;
  if (!(profile instanceof Blob) || profile.size > MAX_PROFILE_BYTES) {
    throw new StillpointError("invalid-input", "profile must be a file that Stillpoint exported.");
  }
  return new Uint8Array(await profile.arrayBuffer());
}
