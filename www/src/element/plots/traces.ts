// Charts of the raw traces: waveforms with the sample window, and SNR.
import type { Leaks, Preview } from "../../api/index.js";
import { clamp, formatCount, formatNumber } from "../format.js";
import { buildSettings } from "../state/inputs.js";
import type { Store } from "../state/store.js";
import { computeExtent, DASH_DOT, DASHED, DOTTED, type Chart, type DragHandle, type Line } from "./chart.js";

type Window = [number, number];

const COLOURS = ["accent", "second", "hit", "muted", "ink"];
const DASHES = [undefined, DASHED, DOTTED, DASH_DOT, [1, 5]];

/** Selects both colour and dash pattern by `index`. */
export const createLine = (index: number, label: string, values: Line["values"]): Line => ({
  label,
  values,
  width: 1.5,
  colour: COLOURS[index % COLOURS.length] ?? "ink",
  dash: DASHES[index % DASHES.length],
});

const createTraceLines = (traces: Preview["values"]): Line[] =>
  traces.map((values, index) => ({ ...createLine(index, `Trace ${index}`, values), width: 1, dash: undefined }));

export function createTracesChart(store: Store, preview: Preview, sampleCount: number): Chart {
  const getWindow = (): Window => store.view.window ?? buildSettings(store.inputs).subset.samples ?? [0, sampleCount];
  const [from, to] = getWindow();
  const y = computeExtent(preview.values);
  const setWindow = (bounds: Window, isDone: boolean): void => {
    const [low = 0, high = 0] = bounds.map((end) => clamp(Math.round(end), 0, sampleCount)).sort((a, b) => a - b);
    const window: Window | undefined = low < high ? [low, high] : undefined;
    store.updateView({ window: isDone ? undefined : window });
    if (isDone && window) store.editValues({ "subset.samples": window });
  };
  const createHandle = (label: string, end: 0 | 1): DragHandle => ({
    label,
    axis: "x",
    position: { x: end ? to : from, y: (y[0] + y[1]) / 2 },
    range: end ? [from + 1, sampleCount] : [0, to - 1],
    move: (value, isDone) => setWindow(end ? [from, value] : [value, to], isDone),
    stepBy: (steps) =>
      setWindow(getWindow().map((value, index) => value + (index === end ? steps : 0)) as Window, true),
  });
  const startDrag: Chart["startDrag"] = (start) => (current, isDone) => {
    const isTranslation = to - from < sampleCount && start.x > from && start.x < to;
    const shift = clamp(current.x - start.x, -from, sampleCount - to);
    setWindow(isTranslation ? [from + shift, to + shift] : [start.x, current.x], isDone);
  };
  return {
    dependencies: [preview, from, to, sampleCount],
    summary: `The first ${formatCount(preview.values.length, "trace")}. The window holds samples ${formatNumber(from)} to ${formatNumber(to)}, of ${formatNumber(sampleCount)}.`,
    x: { label: "Sample", scale: "count", range: [0, sampleCount] },
    y: { label: "Signal", range: y },
    xs: preview.positions,
    lines: createTraceLines(preview.values),
    drawForeground(painter): void {
      painter.drawArea({ x: 0, y: y[1] }, { x: from, y: y[0] }, "veil");
      painter.drawArea({ x: to, y: y[1] }, { x: sampleCount, y: y[0] }, "veil");
      for (const end of [from, to]) painter.drawVerticalLine(end, "", { colour: "ink" });
    },
    ...(store.isPanelEnabled("data") && {
      handles: [createHandle("Start of the window", 0), createHandle("End of the window", 1)],
      startDrag,
    }),
  };
}

export function createAlignedChart(preview: Preview, aligned: Preview["values"], sampleCount: number): Chart {
  return {
    dependencies: [preview, sampleCount],
    summary: `These traces are shifted against each other. Here are the first ${formatNumber(aligned.length)}, aligned.`,
    x: { label: "Sample", scale: "count", range: [0, sampleCount] },
    y: { label: "Signal", range: computeExtent(preview.values) },
    xs: preview.positions,
    lines: createTraceLines(aligned),
  };
}

/** `firstSample` is the index of the window's first sample. */
export function createSnrChart(leaks: Leaks, firstSample: number): Chart {
  const xs = Uint32Array.from({ length: leaks.series[0]?.snr.length ?? 0 }, (_, index) => firstSample + index);
  const [, maxSnr] = computeExtent(leaks.series.map(({ snr }) => snr));
  return {
    dependencies: [leaks, firstSample],
    summary: leaks.summary,
    x: { label: "Sample", scale: "count", range: [firstSample, firstSample + xs.length] },
    y: { label: "SNR", range: [0, maxSnr] },
    xs,
    lines: leaks.series.map(({ name, snr }, index) => createLine(index, name, snr)),
  };
}
