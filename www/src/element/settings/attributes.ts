// Parses the element's attributes. Links encode the same configuration.
import type { Mapping } from "../../api/index.js";
import { PRESET_NAMES, type PresetName } from "./presets.js";
import { createSettingsError, gridToValues, isPlainObject, validateAndFlatten, type Values } from "./values.js";

const PANELS = [
  "presets",
  "data",
  "audit",
  "target",
  "training",
  "rule",
  "explore",
  "compare",
  "search",
  "export",
  "guide",
] as const;
export type Panel = (typeof PANELS)[number];

/** The experiment that the attributes or a link specify. */
export interface ExperimentConfig {
  preset?: PresetName;
  values?: Values;
  url?: string;
  mapping?: Mapping;
}

export interface DisplayOptions {
  panels?: Panel[];
  theme?: "light" | "dark";
}

function parseEnum<Option extends string>(tokens: readonly Option[], token: string): Option {
  if (tokens.includes(token as Option)) return token as Option;
  throw createSettingsError(`"${token}" is unknown; choose from ${tokens.join(", ")}.`);
}

export function parseHttpUrl(text: string): string {
  const url = text.trim() ? URL.parse(text, document.baseURI) : null;
  if (!url || !/^https?:$/.test(url.protocol)) throw createSettingsError(`"${text}" is not an http or https address.`);
  return url.href;
}

function readSettings(text: string): ExperimentConfig {
  const settings: unknown = JSON.parse(text);
  if (!isPlainObject(settings)) throw createSettingsError("It must be a JSON object.");
  const { data = {}, ...rest } = settings;
  if (!isPlainObject(data)) throw createSettingsError("data must be an object, with simulated or url.");
  const { url, mapping, simulated = {}, ...unknownFields } = data;
  validateAndFlatten({ data: unknownFields });
  if (url !== undefined && typeof url !== "string") throw createSettingsError("data.url must be an address, as text.");
  if (mapping !== undefined && !isPlainObject(mapping)) throw createSettingsError("data.mapping must be an object.");
  if (!isPlainObject(simulated)) throw createSettingsError("data.simulated must be an object.");
  return {
    // As in the API, an explicit grid replaces the default grid.
    values: { ...("grid" in rest && gridToValues([])), ...validateAndFlatten({ ...rest, simulated }) },
    mapping,
    ...(url !== undefined && { url: parseHttpUrl(url) }),
  };
}

function readControls(text: string): DisplayOptions {
  const tokens = text.split(/[\s,]+/).filter((token) => token && token !== "none");
  return { panels: tokens.map((token) => parseEnum(PANELS, token)) };
}

export const ATTRIBUTE_PARSERS = {
  preset: (text: string): ExperimentConfig => ({ preset: parseEnum(PRESET_NAMES, text) }),
  settings: readSettings,
  "data-url": (text: string): ExperimentConfig => ({ url: parseHttpUrl(text) }),
  controls: readControls,
  theme: (text: string): DisplayOptions => ({ theme: parseEnum(["light", "dark"] as const, text) }),
};

/** An invalid attribute is ignored, and reported in `attributeErrors`. */
export function readAttributes(element: Element): ExperimentConfig & DisplayOptions & { attributeErrors: string[] } {
  const result = { attributeErrors: [] as string[] };
  for (const [name, parse] of Object.entries(ATTRIBUTE_PARSERS)) {
    const text = element.getAttribute(name);
    try {
      if (text !== null) Object.assign(result, parse(text));
    } catch (error) {
      result.attributeErrors.push(`The attribute ${name} is not valid, and is ignored. ${(error as Error).message}`);
    }
  }
  return result;
}
