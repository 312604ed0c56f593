// Classifies dropped files, and decides whether they extend or replace the loaded files.
import { toStillpointError } from "../../api/errors.js";
import type { Inspection } from "../../api/index.js";
import { getFilePath } from "../../api/names.js";
import { createSettingsError } from "../settings/values.js";
import type { DroppedItem } from "./directories.js";
import { createUnloadedSource, type Source, type SourceLoader } from "./source.js";

export interface DropResult {
  saved?: { text: string; isAudit: boolean };
  profile?: File;
  source?: Source;
}

/** These errors occur before field detection, so the files may contain a complete capture. */
const isAmbiguous = ({ problem }: Inspection): boolean =>
  ["choose-entry", "ambiguous-field"].includes(problem?.code ?? "");
const isRaw = ({ problem }: Inspection): boolean => problem?.code === "choose-sample-type";

const hasTraces = (inspection: Inspection): boolean =>
  Boolean(inspection.mapping.traces) || isAmbiguous(inspection) || isRaw(inspection);

function hasTexts(inspection: Inspection): boolean {
  const { mapping, fields } = inspection;
  return (
    Boolean(mapping.plaintexts || mapping.ciphertexts) ||
    isAmbiguous(inspection) ||
    (isRaw(inspection) && fields.length > 0)
  );
}

/** A source with a manually entered key is incomplete, because a key file can still be added. */
export const isIncomplete = ({ inspection, mapping }: Source): boolean =>
  inspection !== undefined && (!inspection.hasKey || mapping.key !== undefined);

function getSampleCount({ inspection }: Source): number | undefined {
  const traces = inspection?.fields.find(({ id }) => id === inspection.mapping.traces);
  return inspection && (traces?.shape.at(-1) ?? 0);
}

/** Removes the `files` that `added` replaces: by path or, for a top-level added file, by a unique base name. */
function removeReplacedFiles(files: File[], added: File[]): File[] {
  const paths = new Set(added.map(getFilePath));
  const getBaseName = (file: File): string => getFilePath(file).split("/").pop()!;
  const counts = new Map<string, number>();
  for (const file of files) counts.set(getBaseName(file), (counts.get(getBaseName(file)) ?? 0) + 1);
  return files.filter(
    (file) => !paths.has(getFilePath(file)) && !(paths.has(getBaseName(file)) && counts.get(getBaseName(file)) === 1),
  );
}

export const mergeFiles = ({ files }: Source, added: File[]): Partial<Source> => ({
  files: removeReplacedFiles(files, added).concat(added),
  url: undefined,
});

/** Returns whether separately inspected files belong to the capture in `userSource`. */
function shouldMerge(userSource: Source, { files, inspection: standalone }: Source): boolean {
  if (!userSource.inspection || !standalone || standalone.shape) return false;
  // Traces must not be paired with another capture's plaintexts, so new traces merge only if they have no texts.
  const addsTraces = hasTraces(standalone) && hasTraces(userSource.inspection);
  if (addsTraces && hasTexts(standalone)) return false;
  if (removeReplacedFiles(userSource.files, files).length < userSource.files.length) return true;
  return isIncomplete(userSource) && !(addsTraces && userSource.inspection.shape);
}

async function resolveSource(
  loader: SourceLoader,
  userSource: Source,
  files: File[],
  predictions: File[] | undefined,
): Promise<Source> {
  if (files.length === 0)
    return loader.inspect({ ...userSource, predictions: predictions ?? [], beforeByteSelection: undefined });
  // Predictions that were dropped before their metadata are retained.
  const pendingPredictions = userSource.files.length === 0 ? userSource.predictions : [];
  // Exclude the mapping overrides that byte selection added.
  const original = userSource.beforeByteSelection ?? userSource;
  const inspectMerged = (): Promise<Source> =>
    loader.inspect({ ...original, ...mergeFiles(original, files), predictions: predictions ?? original.predictions });
  let standalone: Source;
  try {
    standalone = await loader.inspect({
      ...createUnloadedSource(""),
      files,
      predictions: predictions ?? pendingPredictions,
    });
  } catch (thrown) {
    // Raw samples with an unknown file extension are recognized only together with their plaintexts.
    const lacksTraces = original.inspection && !hasTraces(original.inspection);
    const merged =
      lacksTraces && toStillpointError(thrown).code === "unknown-format" ? await inspectMerged() : undefined;
    if (merged?.inspection && isRaw(merged.inspection)) return merged;
    throw thrown;
  }
  return shouldMerge(original, standalone) ? inspectMerged() : standalone;
}

/** Rejects, without changing any state, if the dropped files cannot be read. */
export async function readDrop(
  loader: SourceLoader,
  dropped: DroppedItem[],
  userSource = createUnloadedSource(""),
): Promise<DropResult> {
  const filesByKind = await loader.classifyFiles(dropped, getSampleCount(userSource));
  const { capture = [], predictions, profile: profiles = [], "saved-run": runs, "saved-audit": audits } = filesByKind;
  const [saved] = runs ?? audits ?? [];
  if (saved) return { saved: { text: await saved.text(), isAudit: !runs } };
  if (profiles.length > 1) throw createSettingsError("Several of these files are profiles. Drop one at a time.");
  if (capture.length > 0 || predictions)
    return { profile: profiles[0], source: await resolveSource(loader, userSource, capture, predictions) };
  if (profiles.length === 0) throw createSettingsError("All of these files are hidden ones. Drop trace files.");
  return { profile: profiles[0] };
}
