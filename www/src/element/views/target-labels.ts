// Formats a run's target and seed.
import type { Report } from "../../api/index.js";
import { getOptionLabel } from "../settings/fields.js";

type Settings = Report["settings"];

export function formatTarget({ byte, value, leakage, bit }: Settings["target"]): string {
  const classes = leakage === "bit" ? `Bit ${bit}` : getOptionLabel("target.leakage", leakage);
  return `Byte ${byte}, ${getOptionLabel("target.value", value)}, ${classes}`;
}

/** Appends each per-stream override in `seeds`. */
export function formatSeed({ seed, seeds }: Pick<Settings, "seed" | "seeds">): string {
  const overrides = Object.entries(seeds).flatMap(([name, value]) => (value === null ? [] : `${name} ${value}`));
  return overrides.length > 0 ? `${seed} (${overrides.join(", ")})` : String(seed);
}
