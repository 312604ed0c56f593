// The paper's Figure 4: GE over epochs and traces.
import type { Epoch } from "../../api/index.js";
import { clamp, formatCount } from "../format.js";
import type { Store } from "../state/store.js";
import type { Chart, Painter } from "./chart.js";
import { createTracesAxis } from "./entropy.js";
import { createEpochAxis, drawStopMarker, getKeyCaveat } from "./epochs.js";

/** A GE value belongs to the first band whose `below` exceeds it. */
const BANDS = [
  { below: Number.MIN_VALUE, label: "GE 0" },
  { below: 1, label: "< 1" },
  { below: 4, label: "< 4" },
  { below: 16, label: "< 16" },
  { below: 64, label: "< 64" },
  { below: Infinity, label: "64 or more" },
];
/** The maximum resolution, which bounds the drawing cost for any number of epochs and points. */
const [MAX_COLUMNS, ROW_COUNT] = [200, 80];

function drawHeatMap(painter: Painter, epochs: Epoch[], [first, last]: [number, number]): void {
  const traces = epochs[0]?.traces;
  if (!traces) return;
  const getRowTraceCount = (row: number): number => first * (last / first) ** (row / ROW_COUNT);
  let pointIndex = 0;
  const pointIndices = Array.from({ length: ROW_COUNT }, (_, row) => {
    while ((traces[pointIndex + 1] ?? Infinity) * (traces[pointIndex] ?? 0) < getRowTraceCount(row + 0.5) ** 2)
      pointIndex++;
    return pointIndex;
  });
  const width = Math.max(1, epochs.length / MAX_COLUMNS);
  for (let left = 0; left < epochs.length; left += width) {
    const { ge } = epochs[Math.floor(left)]!;
    const bands = pointIndices.map((index) => BANDS.findIndex(({ below }) => (ge[index] ?? 0) < below));
    for (let bottom = 0, top = 1; top <= ROW_COUNT; top++) {
      if (bands[top] === bands[bottom]) continue;
      painter.drawArea(
        { x: left + 0.5, y: getRowTraceCount(top) },
        { x: left + width + 0.5, y: getRowTraceCount(bottom) },
        `heat-${bands[bottom]}`,
      );
      bottom = top;
    }
  }
}

export function createHeatMapChart(store: Store): Chart {
  const { report, displayedEpoch } = store;
  const epochs = report?.epochs ?? [];
  const y = createTracesAxis(epochs[0]);
  const successCount = epochs.filter((epoch) => epoch.found).length;
  const stopText = report?.stopEpoch ? `The rule fires at epoch ${report.stopEpoch}.` : "The rule has not fired.";
  return {
    dependencies: [report, displayedEpoch],
    summary: displayedEpoch
      ? `GE ends below 1, by more than luck, in ${successCount} of ${formatCount(epochs.length, "epoch")}.${successCount ? getKeyCaveat(report) : ""} ${stopText}`
      : "Each epoch adds a column.",
    x: createEpochAxis(report),
    y,
    legendEntries: BANDS.map(({ label }, band) => ({ label, colour: `heat-${band}`, isArea: true })),
    drawForeground(painter): void {
      drawHeatMap(painter, epochs, y.range);
      if (displayedEpoch && displayedEpoch.epoch !== report?.stopEpoch)
        painter.drawVerticalLine(displayedEpoch.epoch, `epoch ${displayedEpoch.epoch}`, { colour: "second" }, 1);
      drawStopMarker(painter, report);
    },
    startDrag:
      displayedEpoch && (() => (to) => store.updateView({ selectedEpoch: clamp(Math.round(to.x), 1, epochs.length) })),
  };
}
