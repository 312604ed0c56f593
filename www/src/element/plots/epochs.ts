// Per-epoch charts: the loss, and the traces to key.
import type { Report } from "../../api/index.js";
import { formatNumber, formatTraceCount } from "../format.js";
import {
  CHANCE_STROKE,
  computeExtent,
  DASHED,
  DOTTED,
  type Axis,
  type Chart,
  type Line,
  type Painter,
} from "./chart.js";

export const createEpochAxis = (report: Report | null): Axis => ({
  label: "Epoch",
  scale: "count",
  range: [0.5, Math.max(5, report?.epochs.length ?? 0) + 0.5],
});

export const getMonitoredSetName = (report: Report | null): string =>
  report?.settings.stop.monitor === "test" ? "Test" : "Validation";

/** Returns the cause code if the key check invalidated an otherwise successful attack. */
export function getKeyCheckFailure(report: Report | null): "wrong-key" | "key-unconfirmed" | undefined {
  if (report?.keyCheck === "contradicted") return "wrong-key";
  return report?.causes.some(({ code }) => code === "key-unconfirmed") ? "key-unconfirmed" : undefined;
}

/** Appended to trace counts in captions, because GE can converge for an incorrect key as for the true key. */
export const getKeyCaveat = (report: Report | null): string =>
  getKeyCheckFailure(report) ? " Counts are for the given key, which the traces do not bear out." : "";

export function drawStopMarker(painter: Painter, report: Report | null): void {
  if (report?.stopEpoch) painter.drawVerticalLine(report.stopEpoch, "stop", { colour: "ink", dash: DASHED });
}

export function createLossChart(report: Report | null): Chart {
  const epochs = report?.epochs ?? [];
  const chanceLoss = report?.chanceLoss ?? Math.log(256);
  const lines = [
    { label: "Train", colour: "accent", values: epochs.map(({ loss }) => loss) },
    {
      label: getMonitoredSetName(report),
      colour: "second",
      dash: DASHED,
      values: epochs.map((epoch) => epoch.validationLoss),
    },
  ].filter(({ values }) => values.some(Number.isFinite));
  const lastLossText = lines
    .map(({ label, values }) => `${label.toLowerCase()} ${formatNumber(values.at(-1) ?? NaN)}`)
    .join(", ");
  return {
    dependencies: [report],
    summary: lastLossText
      ? `Epoch ${epochs.length}: ${lastLossText}; chance is ${formatNumber(chanceLoss)}.`
      : "Below chance, the network has learned something.",
    x: createEpochAxis(report),
    y: { label: "Loss", range: computeExtent([[chanceLoss], ...lines.map(({ values }) => values)], 0.12) },
    xs: lastLossText ? epochs.map(({ epoch }) => epoch) : undefined,
    lines,
    legendEntries: [{ label: "Chance", ...CHANCE_STROKE }],
    drawBackground(painter): void {
      drawStopMarker(painter, report);
      painter.drawHorizontalLine(chanceLoss, "", CHANCE_STROKE);
    },
  };
}

/** The paper's Figure 3. The training curve and the gap are available only with `report.comparison`. */
export function createKeyRankChart(report: Report | null): Chart {
  const comparison = report?.comparison;
  const epochs = report?.epochs ?? [];
  const traceCounts = epochs.map(({ found }) => found?.traces ?? null);
  const lines: Line[] = [{ label: getMonitoredSetName(report), colour: "second", dash: DASHED, values: traceCounts }];
  if (comparison) {
    const training = epochs.map((_, index) => comparison.epochs[index]?.training ?? null);
    const gaps = epochs.map(({ found }, index) => (found && comparison.epochs[index]?.gap) ?? null);
    lines.push({ label: "Train", colour: "accent", values: training });
    lines.push({ label: "Gap", colour: "ink", dash: DOTTED, values: gaps });
  }
  const selectedEpoch = comparison?.picks.find(({ rule }) => rule === "key-rank")?.epoch;
  const minTraceCount = Math.min(...traceCounts.map((traces) => traces ?? Infinity));
  const bestEpoch = epochs[traceCounts.indexOf(minTraceCount)];
  const bestEpochText = bestEpoch?.found
    ? `Epoch ${bestEpoch.epoch} is the first to need only ${formatTraceCount(bestEpoch.found)}.${getKeyCaveat(report)}`
    : "No epoch has found the key yet.";
  const [min, max] = computeExtent(
    lines.map(({ values }) => values),
    0,
  );
  return {
    dependencies: [report],
    summary:
      bestEpochText +
      (selectedEpoch ? ` The key-rank rule picks epoch ${selectedEpoch}, where the gap is smallest.` : ""),
    x: createEpochAxis(report),
    y: { label: "Traces to key", scale: "rank", range: [min / 2 - 0.5, Math.max(20, 2 * max)] },
    xs: epochs.length > 0 ? epochs.map(({ epoch }) => epoch) : undefined,
    lines: epochs.length > 0 ? lines : [],
    drawBackground(painter): void {
      drawStopMarker(painter, report);
      if (selectedEpoch) painter.drawVerticalLine(selectedEpoch, "key-rank", { colour: "muted", dash: DOTTED }, 1);
    },
  };
}
