// Formats numbers and labels in the English locale, to match the messages from Rust.
import type { Count } from "../api/index.js";

export { methodLabels as METHODS } from "../../generated/types/index.js";

const decimalFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const significantDigitsFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const formatNumber = (value: number): string =>
  (Math.abs(value) < 1 ? significantDigitsFormat : decimalFormat).format(value);

export const formatCount = (value: number, noun: string): string =>
  `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;

export const formatInterval = (low: number, high: number): string =>
  `95% interval: ${formatNumber(low)} to ${formatNumber(high)}`;

export const formatTraceCount = ({ traces, low, high }: Count): string =>
  `${formatCount(traces, "trace")} (${formatInterval(low, high)})`;

/** Omits the unit, for table cells whose header states it. */
export const formatTraceCountShort = ({ traces, low, high }: Count): string =>
  `${formatNumber(traces)} (${formatNumber(low)} to ${formatNumber(high)})`;

export const formatHex = (byte: number): string => `0x${byte.toString(16).padStart(2, "0")}`;

export function formatBytes(size: number): string {
  if (size >= 1e9) return `${significantDigitsFormat.format(size / 1e9)} GB`;
  return size >= 1e6 ? `${significantDigitsFormat.format(size / 1e6)} MB` : `${Math.ceil(size / 1e3)} kB`;
}

export const clamp = (value: number, min: number, max: number): number => Math.min(Math.max(value, min), max);
