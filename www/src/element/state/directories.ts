// Lists the files in dropped directories recursively.
import { createCancelledError, StillpointError } from "../../api/errors.js";
import { getFilePath } from "../../api/names.js";
import { formatNumber } from "../format.js";

/** A dropped directory is an entry, which must be obtained synchronously during the drop event. */
export type DroppedItem = File | FileSystemDirectoryEntry;

/** Allows the largest capture plus a hidden metadata file per file, but rejects an accidentally dropped disk. */
const MAX_ENTRIES = 250_000;
const OPEN_BATCH_SIZE = 500;

export function getDroppedItems({ items }: DataTransfer): DroppedItem[] {
  return Array.from(items).flatMap((item): DroppedItem | [] => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? (entry as FileSystemDirectoryEntry) : (item.getAsFile() ?? []);
  });
}

const createUnreadableError = (): StillpointError =>
  new StillpointError(
    "unreadable-file",
    "Part of that folder could not be read. Check that you may read it all, and drop it again.",
  );

/** `readEntries` returns entries in batches, and an empty batch at the end. */
async function* readEntryBatches(directory: FileSystemDirectoryEntry): AsyncGenerator<FileSystemEntry[]> {
  const reader = directory.createReader();
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) =>
      reader.readEntries(resolve, () => reject(createUnreadableError())),
    );
    if (batch.length === 0) return;
    yield batch;
  }
}

async function openFileEntry(entry: FileSystemFileEntry): Promise<File> {
  const file = await new Promise<File>((resolve, reject) => entry.file(resolve, () => reject(createUnreadableError())));
  const path = entry.fullPath.slice(1);
  return getFilePath(file) === path ? file : new File([file], path);
}

/** Each returned file has its path relative to the drop. `onProgress` receives the completed fraction. */
export async function listFiles(
  dropped: DroppedItem[],
  signal: AbortSignal,
  onProgress: (fraction: number) => void,
): Promise<File[]> {
  const files = dropped.filter((item) => item instanceof File);
  const directories = dropped.filter((item): item is FileSystemDirectoryEntry => !(item instanceof File));
  const fileEntries: FileSystemFileEntry[] = [];
  // Subdirectories are appended to `directories` during iteration.
  for (const directory of directories) {
    for await (const batch of readEntryBatches(directory)) {
      for (const entry of batch) {
        if (entry.isDirectory) directories.push(entry as FileSystemDirectoryEntry);
        else fileEntries.push(entry as FileSystemFileEntry);
      }
      if (signal.aborted) throw createCancelledError();
      if (directories.length + fileEntries.length > MAX_ENTRIES) {
        const message = `That folder holds more than ${formatNumber(MAX_ENTRIES)} files. Drop only the capture's own folder.`;
        throw new StillpointError("too-large", message);
      }
    }
  }
  if (files.length + fileEntries.length === 0)
    throw new StillpointError("no-file", "That folder is empty. Drop one with trace files.");
  for (let offset = 0; offset < fileEntries.length && !signal.aborted; offset += OPEN_BATCH_SIZE) {
    onProgress(offset / fileEntries.length);
    for (const file of await Promise.all(fileEntries.slice(offset, offset + OPEN_BATCH_SIZE).map(openFileEntry)))
      files.push(file);
  }
  // Directory order is unspecified, and a saved run identifies its files by their joined names, so sort by path.
  if (!files.some((file) => getFilePath(file).includes("/"))) return files;
  const paths = new Map(files.map((file) => [file, getFilePath(file)]));
  return files.sort((left, right) => (paths.get(left)! < paths.get(right)! ? -1 : 1));
}
