// Audit charts: the full key's rank by trace count, and one byte's leakage and candidate scores.
import type { Audit } from "../../api/index.js";
import { formatCount, formatHex, formatNumber } from "../format.js";
import type { AuditedByte } from "../state/byte-selection.js";
import { computeExtent, DASHED, DOTTED, type Chart } from "./chart.js";

const KEY_BITS = 128;
const ENUMERABLE_BITS = 32;

const formatPowerOfTwo = (bits = 0): string => `2^${formatNumber(Math.round(10 * bits) / 10)}`;

export const getKeyNoun = ({ isRoundKeyOnly }: Audit): string => (isRoundKeyOnly ? "round key" : "whole key");

export function createRankChart(audit: Audit, rank: NonNullable<Audit["rank"]>): Chart {
  const { tracesToKey, tracesToEnumerable } = audit;
  const { traces, log2Rank, lowest, highest, lower, upper } = rank;
  const [first = 1, last = 1] = [traces[0], traces.at(-1)];
  const enumerableText =
    tracesToEnumerable &&
    `is among the first ${formatPowerOfTwo(ENUMERABLE_BITS)} from ${formatCount(tracesToEnumerable, "trace")}`;
  const finalRankText = tracesToKey
    ? `is first from ${formatCount(tracesToKey, "trace")}`
    : `ends at rank ${formatPowerOfTwo(log2Rank.at(-1))} (${formatPowerOfTwo(lowest.at(-1))} to ${formatPowerOfTwo(highest.at(-1))}) after ${formatCount(last, "trace")}`;
  return {
    dependencies: [rank],
    summary: `In the median attack the ${getKeyNoun(audit)} ${enumerableText ? `${enumerableText}, and ` : ""}${finalRankText}.`,
    x: { label: "Traces", scale: "log", range: [first, Math.max(last, 2 * first)] },
    y: { label: "Rank, in bits", range: [-4, KEY_BITS + 4] },
    xs: traces,
    lines: [
      { label: "Median attack", colour: "accent", values: log2Rank },
      { label: "Upper bound", colour: "muted", dash: DASHED, width: 1, values: highest },
      { label: "Lower bound", colour: "muted", dash: DOTTED, width: 1, values: lowest },
    ],
    legendEntries: [{ label: "10th to 90th percentile", colour: "band", isArea: true }],
    drawBackground(painter): void {
      painter.drawBand(traces, lower, upper, "band");
      painter.drawHorizontalLine(ENUMERABLE_BITS, formatPowerOfTwo(ENUMERABLE_BITS), { colour: "hit", dash: DOTTED });
    },
  };
}

export function createLeakChart({ byte, leak, window }: AuditedByte, [from, to]: Audit["samples"]): Chart {
  const xs = Float64Array.from(leak, (_, bucket) => Math.floor(from + (bucket * (to - from)) / leak.length));
  const peak = Math.max(0, ...leak);
  const top = 1.08 * peak || 1;
  const windowText = window
    ? `Its window holds samples ${formatNumber(window[0])} to ${formatNumber(window[1])}.`
    : "No window was found.";
  return {
    dependencies: [byte, leak, String(window)],
    summary: `Byte ${byte} peaks at ${formatNumber(peak)}, near sample ${formatNumber(xs[leak.indexOf(peak)] ?? from)}. ${windowText}`,
    x: { label: "Sample", scale: "count", range: [from, to] },
    y: { label: "Correlation", range: [0, top] },
    xs,
    lines: [{ label: "Size of the correlation", colour: "accent", width: 1.25, values: leak }],
    legendEntries: window ? [{ label: "Window", colour: "area", isArea: true }] : [],
    drawBackground(painter): void {
      if (window) painter.drawArea({ x: window[0], y: top }, { x: window[1], y: 0 }, "area");
    },
  };
}

export function createScoresChart({ byte, scores, guess }: AuditedByte): Chart {
  const [best = 0, secondBest = 0] = [...scores.keys()].sort((a, b) => scores[b]! - scores[a]!);
  const formatScore = (candidate: number): string =>
    `${formatHex(candidate)} scores ${formatNumber(scores[candidate] ?? 0)}`;
  const guessPoint = guess === null ? undefined : { x: guess, y: scores[guess] ?? 0 };
  return {
    dependencies: [byte, scores, guess],
    summary: `${formatScore(best)}, and ${formatScore(secondBest)}.${guessPoint ? "" : " No candidate is clearly ahead."}`,
    x: { label: "Candidate", scale: "count", range: [-4, 259] },
    y: { label: "Score", range: computeExtent([scores], 0.1) },
    legendEntries: [
      ...(guessPoint ? [{ label: "Found (the large dot)", colour: "second", isArea: true }] : []),
      { label: guessPoint ? "The other 255" : "Candidates", colour: "faint", isArea: true },
    ],
    drawForeground(painter): void {
      scores.forEach((y, x) => painter.drawDot({ x, y }, 2.2, "faint"));
      if (!guessPoint) return;
      painter.drawLabel(guessPoint, ` ${formatHex(guessPoint.x)}`, "second");
      painter.drawDot(guessPoint, 5.5, "second");
    },
  };
}
