// Settings as a flat map keyed by path, with conversions to and from API objects and text.
import { defaults, StillpointError } from "../../api/index.js";
import { FIELDS, getGroupPaths, type Field, type Path } from "./fields.js";

type Scalar = string | number | boolean | null;
export type Value = Scalar | Scalar[];
export type Values = Partial<Record<Path, Value>>;

export const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function flattenEntries(tree: object, prefix = ""): [string, unknown][] {
  return Object.entries(tree).flatMap(([name, value]): [string, unknown][] =>
    isPlainObject(value) && !Object.hasOwn(FIELDS, prefix + name)
      ? flattenEntries(value, `${prefix}${name}.`)
      : [[prefix + name, value]],
  );
}

export const flatten = (tree: object): Values => Object.fromEntries(flattenEntries(tree));

export function unflatten<Tree>(values: Values): Tree {
  const tree: Record<string, unknown> = {};
  for (const [path, value] of Object.entries(values)) {
    const [group = "", name] = path.split(".");
    tree[group] = name ? { ...(tree[group] as object), [name]: value } : value;
  }
  return tree as Tree;
}

/** Returns the entries of `values` that differ from `base`. */
export function diffValues(values: Values, base: Values): Values {
  const differs = ([path, value]: [string, Value]): boolean =>
    formatValue(value) !== formatValue(base[path as Path] ?? null);
  return Object.fromEntries(Object.entries(values).filter(differs));
}

export const filterValues = (values: Values, predicate: (path: Path) => boolean): Values =>
  Object.fromEntries(Object.entries(values).filter(([path]) => predicate(path as Path)));

/** Flattens a grid from Rust, with an empty list for each setting that it does not vary. */
export const gridToValues = (axes: readonly object[]): Values => ({
  ...Object.fromEntries(getGroupPaths("grid").map((path) => [path, []])),
  ...flatten({ grid: Object.assign({}, ...axes) as object }),
});

export const DEFAULTS: Values = {
  ...flatten({ ...defaults.settings, simulated: defaults.device, search: false, workers: null }),
  ...gridToValues(defaults.grid),
};

export const createSettingsError = (message: string, path?: string): StillpointError =>
  new StillpointError("invalid-settings", message, path);

function getField(path: string): Field {
  if (!Object.hasOwn(FIELDS, path)) throw createSettingsError(`There is no setting "${path}".`);
  return FIELDS[path as Path];
}

export function validateValue(path: string, value: unknown): Value {
  const { kind, options, isList, placeholder, step } = getField(path);
  const isValidItem = (item: unknown): boolean => {
    if (options) return typeof item === "string" && Object.hasOwn(options, item);
    if (kind === "switch") return typeof item === "boolean";
    return (step ? Number.isFinite(item) : Number.isInteger(item)) && Number(item) >= 0;
  };
  const isRange = kind === "range";
  const isValidList = Array.isArray(value) && value.every(isValidItem) && (isList ?? value.length === 2);
  if ((isList || isRange ? isValidList : isValidItem(value)) || (value === null && placeholder)) return value as Value;
  const numberDescription = `a ${step ? "" : "whole "}number of 0 or more`;
  const itemDescription = options
    ? Object.keys(options).join(" or ")
    : kind === "switch"
      ? "true or false"
      : numberDescription;
  const expected = isRange
    ? "two whole numbers, from and to"
    : isList
      ? `a list, each ${itemDescription}`
      : itemDescription;
  throw createSettingsError(`The setting ${path} is not valid: it takes ${expected}.`, path);
}

/** Like `flatten`, but validates each value, for untrusted input. */
export const validateAndFlatten = (tree: object): Values =>
  Object.fromEntries(flattenEntries(tree).map(([path, value]) => [path, validateValue(path, value)]));

export const formatValue = (value: Value): string => [value].flat().join();

export function parseValue(path: string, text: string): Value {
  const { kind, options, isList } = getField(path);
  const parseItem = (token: string): Scalar => {
    if (kind === "switch") return token === "true" || (token === "false" ? false : token);
    return options ? token : Number(token);
  };
  const tokens = text.split(/[\s,]+/).filter(Boolean);
  if (tokens.length === 0 && !isList) return validateValue(path, null);
  return validateValue(path, isList || kind === "range" ? tokens.map(parseItem) : parseItem(text));
}
