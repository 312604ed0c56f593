import type { Audit, Report } from "./types.js";

/** Serializes `settings` for Rust. Non-finite numbers become strings, because null would select the default. */
export function toJson(settings: unknown): string {
  const replaceNonFinite = (_: string, value: unknown): unknown =>
    typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
  return JSON.stringify(settings ?? null, replaceNonFinite);
}

export const redactKey = (audit: Audit): Audit => ({
  ...audit,
  key: null,
  roundKeys: [],
  bytes: audit.bytes.map((byte) => ({ ...byte, guess: null, scores: new Float32Array() })),
});

/**
 * Serializes a run or an audit as versioned JSON, for `openRun` or `openAudit`. It contains no traces, and a key only
 * if `withKey` is set.
 */
export function saveRun(report: Report | Audit, { withKey = false } = {}): string {
  const replaceTypedArray = (_: string, value: unknown): unknown =>
    value instanceof Float32Array || value instanceof Uint32Array ? [...value] : value;
  return JSON.stringify("bytes" in report && !withKey ? redactKey(report) : report, replaceTypedArray);
}
