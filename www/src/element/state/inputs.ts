// The inputs of the next run. They are immutable, so earlier inputs can be compared with the current ones.
import type { Data, Device, Report, SearchSettings } from "../../api/index.js";
import type { ExperimentConfig } from "../settings/attributes.js";
import { getGroupPaths, isSearchPath, isSubsetPath } from "../settings/fields.js";
import { FIRST_PRESET, PRESETS, type PresetName } from "../settings/presets.js";
import { DEFAULTS, diffValues, filterValues, unflatten, type Values } from "../settings/values.js";
import { createUnloadedSource, isSameData, type Source } from "./source.js";

export type Inputs = Readonly<{
  preset?: PresetName;
  /** All settings: the API defaults, overridden by the preset, then by the user's edits. */
  values: Values;
  /** Undefined for the simulated device. */
  source?: Source;
  /** The user's latest files, which remain selectable while another source is selected. */
  userSource?: Source;
  /** A data URL from a link, awaiting the user's consent to download. */
  pendingUrl?: string;
  /** True if a link or an attribute set the subset, which then also applies to the first loaded file. */
  isSubsetExplicit?: boolean;
  /** The original values of the settings that selecting an audited byte overrode. */
  beforeByteSelection?: Values;
}>;

type InputSelection = Pick<Inputs, "preset" | "source" | "pendingUrl">;

export const isSimulated = ({ source, pendingUrl }: InputSelection): boolean => !source && !pendingUrl;

function getPresetValues(selection: InputSelection): Values {
  const values = selection.preset ? PRESETS[selection.preset].values : {};
  return { ...DEFAULTS, ...filterValues(values, (path) => isSimulated(selection) || !path.startsWith("training.")) };
}

export const getEditedValues = (inputs: Inputs): Values => diffValues(inputs.values, getPresetValues(inputs));

/** Sets `values` to the selected preset's values for the selected source, overridden by `edits`. */
const withEdits = (inputs: Omit<Inputs, "values">, edits: Values = {}): Inputs => ({
  ...inputs,
  values: { ...getPresetValues(inputs), ...edits },
});

export function buildSettings({ values, source }: Inputs): Report["asked"] & { data: Data } {
  const { simulated, ...settings } = unflatten<Report["asked"] & { simulated: Device }>(
    filterValues(values, (path) => !isSearchPath(path)),
  );
  return { ...settings, data: source ? { files: source.files, mapping: source.mapping } : { simulated } };
}

export function buildSearchSettings(inputs: Inputs): SearchSettings {
  const variedPaths = getGroupPaths("grid").filter((path) => String(inputs.values[path]) !== "");
  const { grid = {} } = unflatten<SearchSettings>(filterValues(inputs.values, (path) => variedPaths.includes(path)));
  return { ...buildSettings(inputs), grid, workers: (inputs.values.workers as number | null) ?? undefined };
}

/** Replaces all inputs with `config`. Only `userSource` is carried over. */
export function applyConfig({ userSource }: Inputs, config: ExperimentConfig, pendingUrl?: string): Inputs {
  const { values, url, mapping = {} } = config;
  const preset = config.preset ?? (values || url ? undefined : FIRST_PRESET);
  const source = url === undefined ? undefined : { ...createUnloadedSource(url), url, mapping };
  return withEdits({ preset, source, userSource: source ?? userSource, pendingUrl, isSubsetExplicit: true }, values);
}

export function withValues(inputs: Inputs, change: Values): Inputs {
  const isSubsetExplicit = inputs.isSubsetExplicit && !Object.keys(change).some(isSubsetPath);
  const beforeByteSelection = filterValues(inputs.beforeByteSelection ?? {}, (path) => !(path in change));
  return { ...inputs, values: { ...inputs.values, ...change }, isSubsetExplicit, beforeByteSelection };
}

/** Preserves a selected file source with its subset and target. The "evaluate" preset also reselects `userSource`. */
export function withPreset(inputs: Inputs, preset: PresetName): Inputs {
  const { values, source, userSource, pendingUrl, beforeByteSelection } = inputs;
  if (isSimulated(inputs))
    return withEdits({
      preset,
      source: preset === "evaluate" && userSource?.name ? userSource : undefined,
      userSource,
    });
  const preserved = filterValues(values, (path) => isSubsetPath(path) || path.startsWith("target."));
  return withEdits({ preset, source, userSource, pendingUrl, beforeByteSelection }, preserved);
}

export const withoutPendingUrl = (inputs: Inputs): Inputs =>
  inputs.pendingUrl ? withEdits({ ...inputs, pendingUrl: undefined }, getEditedValues(inputs)) : inputs;

/**
 * A different source resets the subset, the byte selection, and any preset that applies only to the simulated device.
 */
export function withSource(inputs: Inputs, source: Source | undefined): Inputs {
  const userSource = source ?? inputs.userSource;
  const isPendingUrl = source?.url !== undefined && source.url === inputs.pendingUrl;
  if (isPendingUrl || isSameData(inputs.source, source)) return withoutPendingUrl({ ...inputs, source, userSource });
  const preset = !source || (inputs.preset && PRESETS[inputs.preset].fileStory) ? inputs.preset : undefined;
  const keepsSubset = inputs.isSubsetExplicit && !inputs.source;
  const inputsBeforeSelection = { ...inputs, values: { ...inputs.values, ...inputs.beforeByteSelection } };
  return withEdits(
    { preset, source, userSource },
    filterValues(getEditedValues(inputsBeforeSelection), (path) => keepsSubset || !isSubsetPath(path)),
  );
}
