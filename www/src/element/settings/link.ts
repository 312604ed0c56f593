// Encodes the experiment as a URL hash: #v=3&preset=masked&controls=rule&seed=0&stop.w=0…
// Only the paths in `FIELDS` are written, so a link cannot contain a key, mapping or file name.
import { ATTRIBUTE_PARSERS, type DisplayOptions, type ExperimentConfig } from "./attributes.js";
import { PATHS } from "./fields.js";
import { FIRST_PRESET, type PresetName } from "./presets.js";
import { createSettingsError, formatValue, parseValue, type Values } from "./values.js";

const VERSION = "3";
/** For each readable version, the settings whose default has changed since, with the values that its links imply. */
const IMPLIED_VALUES = new Map<string, Values>([
  ["1", { "training.initialization": "glorot", align: "off" }],
  ["2", { "training.initialization": "glorot" }],
  [VERSION, {}],
]);
/** The values of presets up to version 2, where they have changed since. */
const EARLIER_PRESET_VALUES: Partial<Record<PresetName, Values>> = {
  unprotected: { "training.learningRate": 0.0003 },
  greedy: { "training.learningRate": 0.00004 },
};

export function writeLink({ preset, values = {}, url }: ExperimentConfig, { panels, theme }: DisplayOptions): string {
  const parameters = { v: VERSION, preset, "data-url": url, controls: panels && (panels.join() || "none"), theme };
  const definedParameters = Object.entries(parameters).filter(
    (entry): entry is [string, string] => entry[1] !== undefined,
  );
  const settings = PATHS.map((path) => [path, formatValue(values[path] ?? null)]);
  return `#${new URLSearchParams([...definedParameters, ...settings]).toString().replaceAll("%2C", ",")}`;
}

export function readLink(hash: string): ExperimentConfig & DisplayOptions {
  const link: ExperimentConfig & DisplayOptions = {};
  const values: Values = {};
  const { v = VERSION, ...parameters } = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  const implied = IMPLIED_VALUES.get(v);
  if (!implied) throw createSettingsError(`This link is in version ${v}, which this Stillpoint cannot read.`);
  for (const [name, text] of Object.entries(parameters)) {
    try {
      if (Object.hasOwn(ATTRIBUTE_PARSERS, name))
        Object.assign(link, ATTRIBUTE_PARSERS[name as keyof typeof ATTRIBUTE_PARSERS](text));
      else Object.assign(values, { [name]: parseValue(name, text) });
    } catch (error) {
      throw createSettingsError(`The link's ${name} is not valid, so the link is ignored. ${(error as Error).message}`);
    }
  }
  const mergedValues = { ...link.values, ...values };
  const preset = link.preset ?? (Object.keys(mergedValues).length > 0 ? undefined : FIRST_PRESET);
  const presetValues = v !== VERSION && preset && !link.url ? EARLIER_PRESET_VALUES[preset] : undefined;
  return { ...link, preset, mapping: undefined, values: { ...implied, ...presetValues, ...mergedValues } };
}
