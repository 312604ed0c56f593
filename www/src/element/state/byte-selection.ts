// Updates the training inputs when the user selects an audited byte.
import type { Audit, Mapping } from "../../api/index.js";
import { DEFAULTS, filterValues, formatValue, type Values } from "../settings/values.js";
import type { Inputs } from "./inputs.js";
import type { Source } from "./source.js";

export type AuditedByte = Audit["bytes"][number];

/** ASCAD's traces are already cropped to the window of the paper's target byte. */
export const isPaperTarget = ({ byte, value }: AuditedByte, source: Source | undefined): boolean =>
  byte === DEFAULTS["target.byte"] &&
  value === DEFAULTS["target.value"] &&
  /profiling_traces\/traces$/i.test(source?.inspection?.mapping.traces ?? "");

export function withByteSelection(inputs: Inputs, selectedByte: AuditedByte): Inputs {
  const baseValues = { ...inputs.values, ...inputs.beforeByteSelection };
  const { byte, value, window, isMasked } = selectedByte;
  const overrides: Values = { "target.byte": byte, ...(value && { "target.value": value }) };
  if (value && !isPaperTarget(selectedByte, inputs.source)) {
    overrides["subset.samples"] = window;
    // The audit detected Hamming weight leakage, and 9 classes need fewer traces than 256.
    if (!isMasked && baseValues["target.leakage"] === "identity") overrides["target.leakage"] = "hamming-weight";
  }
  // Fix `simulated.byte`, which defaults to the target byte, so that the simulated traces do not change.
  if (!inputs.source && !baseValues["simulated.wholeKey"])
    baseValues["simulated.byte"] ??= inputs.values["target.byte"];
  return {
    ...inputs,
    values: { ...baseValues, ...overrides },
    beforeByteSelection: filterValues(baseValues, (path) => path in overrides),
  };
}

/** After a reload, the link contains the sample window but not whether byte selection set it, so infer that. */
export function restoreByteSelection(inputs: Inputs, { bytes, asked }: Audit): Inputs {
  const currentWindow = formatValue(inputs.values["subset.samples"] ?? null);
  const wasSelected = bytes.some(({ window }) => window && formatValue(window) === currentWindow);
  return wasSelected ? { ...inputs, beforeByteSelection: { "subset.samples": asked.subset.samples } } : inputs;
}

const swapTexts = (detected: Mapping): Mapping => ({
  plaintexts: detected.ciphertexts ?? "",
  ciphertexts: detected.plaintexts ?? "",
  plaintextOffset: detected.ciphertextOffset,
  ciphertextOffset: detected.plaintextOffset,
});

/** Returns the user's mapping extended with the audit's key and direction, or undefined if training needs neither. */
export function deriveMapping(audit: Audit, source: Source): Mapping | undefined {
  const { storedKey, isDecryption, roundKeys } = audit;
  // Any cipher key that expands to the attacked round key gives the correct labels.
  const key = audit.key ?? roundKeys[0]?.aes128Key ?? null;
  const [userMapping, detected] = [source.mapping, source.inspection?.mapping];
  const keyOverride = key !== null && storedKey !== "fits" && { key };
  if (!detected || !(keyOverride || isDecryption)) return undefined;
  const test = detected.test?.traces ? { test: { ...userMapping.test, ...swapTexts(detected.test) } } : {};
  return { ...userMapping, ...keyOverride, ...(isDecryption && { ...swapTexts(detected), ...test }) };
}
