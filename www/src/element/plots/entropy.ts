// Guessing entropy by trace count: each epoch's curve with its area of hit, and the test curves.
import type { Curve, Report, Rule, Spread } from "../../api/index.js";
import { clamp, formatCount, formatInterval, formatNumber, METHODS } from "../format.js";
import { buildSettings } from "../state/inputs.js";
import type { Store } from "../state/store.js";
import {
  CHANCE_STROKE,
  DASH_DOT,
  DASHED,
  type Axis,
  type Chart,
  type DragHandle,
  type Line,
  type Painter,
} from "./chart.js";
import { getKeyCaveat, getMonitoredSetName } from "./epochs.js";

const MAX_RANK = 255;
/** Negative, so that an area with w = 0 is visible and draggable. */
const GE_AXIS_MIN = -0.55;
const MAX_EARLIER_CURVES = 12;
/** A drag changes v only after its x value changes by more than this factor. */
const HORIZONTAL_DRAG_THRESHOLD = 1.15;

export const GE_AXIS: Axis = { label: "Guessing entropy", scale: "rank", range: [GE_AXIS_MIN, MAX_RANK] };

export function createTracesAxis(curve: Pick<Curve, "traces"> | null | undefined): Axis {
  const [first, last] = [curve?.traces[0] ?? 10, curve?.traces.at(-1) ?? 5_000];
  return { label: "Traces", scale: "log", range: [first < last ? first : first / 2, last] };
}

export const drawChanceLevel = (painter: Painter): void =>
  painter.drawHorizontalLine(MAX_RANK / 2, "blind guess", CHANCE_STROKE);

/** `setName` is the name of the trace set that the curve was computed on. */
function describeCurve({ traces, ge, found, tracesToKey }: Curve, setName: string): string {
  if (found)
    return `GE stays below 1 from ${formatCount(found.traces, `${setName} trace`)} (${formatInterval(found.low, found.high)}).`;
  const significanceNote = tracesToKey === null ? "" : ", but the evidence is too weak to tell that from luck";
  return `GE ends at ${formatNumber(ge.at(-1) ?? 0)} after ${formatCount(traces.at(-1) ?? 0, `${setName} trace`)}${significanceNote}.`;
}

export function createEntropyChart(store: Store): Chart {
  const { report, displayedEpoch: epoch } = store;
  const rule = report?.settings.stop ?? buildSettings(store.inputs).stop;
  const x = createTracesAxis(epoch);
  const [first, last] = x.range;
  const isBest = rule.case === "best";
  const w = isBest ? 1 : rule.w;
  const v = clamp((rule.case === "greedy" ? rule.v : epoch?.v) ?? first, first, last);
  const earlierEpochs = report?.epochs.slice(0, (epoch?.epoch ?? 1) - 1).slice(-MAX_EARLIER_CURVES) ?? [];
  const keyCaveat = epoch?.found ? getKeyCaveat(report) : "";
  const isMovable = store.isPanelEnabled("rule") && !isBest && !store.status?.isSearching;

  return {
    dependencies: [epoch, rule.case, w, v, isMovable],
    summary: epoch
      ? `Epoch ${epoch.epoch}: the network's ${describeCurve(epoch, getMonitoredSetName(report).toLowerCase())}${keyCaveat}`
      : "No epoch has been trained yet.",
    x,
    y: GE_AXIS,
    xs: epoch?.traces,
    lines: epoch && [{ label: `Epoch ${epoch.epoch}`, colour: "accent", width: 2.5, values: epoch.ge }],
    legendEntries: [
      ...(earlierEpochs.length > 0 ? [{ label: "Earlier epochs", colour: "faint" }] : []),
      { label: isBest ? "GE below 1" : "Area of hit", colour: "area", isArea: true },
    ],
    drawBackground(painter): void {
      painter.drawArea({ x: v, y: w }, { x: last, y: GE_AXIS_MIN }, "area");
      painter.drawLine([v, v, last], [GE_AXIS_MIN, w, w], { colour: "hit" });
      drawChanceLevel(painter);
      earlierEpochs.forEach(({ traces, ge }, index) => {
        painter.drawLine(traces, ge, { colour: "faint", opacity: 0.25 + (0.75 * (index + 1)) / earlierEpochs.length });
      });
    },
    ...(isMovable && createAreaGestures(store, w, v, x.range)),
  };
}

function createAreaGestures(
  store: Store,
  w: number,
  v: number,
  [first, last]: [number, number],
): Pick<Chart, "handles" | "startDrag"> {
  const step = store.report?.settings.stop.step ?? 10;
  const createWChange = (value: number): Rule => ({
    w: clamp(value < 2 ? Math.round(10 * value) / 10 : Math.round(value), 0, MAX_RANK),
  });
  // v is a parameter of the greedy case only.
  const createVChange = (value: number): Rule => ({
    case: "greedy",
    v: Math.round(clamp(Math.round(value / step) * step, first, last)),
  });
  const handles: DragHandle[] = [
    {
      label: "Top of the area of hit (w)",
      axis: "y",
      position: { x: Math.sqrt(v * last), y: w },
      range: [0, MAX_RANK],
      move: (value) => void store.editRule(createWChange(value)),
      stepBy: (steps) => void store.editRule(createWChange(buildSettings(store.inputs).stop.w + steps)),
    },
    {
      label: "Start of the area of hit (v)",
      axis: "x",
      position: { x: v, y: Math.sinh((Math.asinh(w) + Math.asinh(GE_AXIS_MIN)) / 2) },
      range: [first, last],
      move: (value) => void store.editRule(createVChange(value)),
      stepBy: (steps) => void store.editRule(createVChange((buildSettings(store.inputs).stop.v ?? v) + steps * step)),
    },
  ];
  const startDrag: Chart["startDrag"] = (from) => {
    if (from.x < v || from.y > w) return undefined;
    let movesV = false;
    return (to) => {
      const factor = to.x / from.x;
      movesV ||= Math.max(factor, 1 / factor) > HORIZONTAL_DRAG_THRESHOLD;
      const draggedW = Math.sinh(Math.asinh(w) + Math.asinh(to.y) - Math.asinh(from.y));
      void store.editRule({ ...createWChange(draggedW), ...(movesV && createVChange(v * factor)) });
    };
  };
  return { handles, startDrag };
}

export function createTestChart(report: Report | null): Chart {
  const { test, baseline, tracesToKey } = report ?? {};
  const control = test && report?.control?.isOfThisRule ? report.control.test : null;
  const attacks = [
    test && { label: METHODS.network, colour: "accent", curve: test },
    baseline && { label: METHODS[baseline.method], colour: "hit", dash: DASH_DOT, curve: baseline.test },
  ].filter((attack) => !!attack);
  const lines: Line[] = attacks.map(({ curve, ...key }) => ({ ...key, values: curve.ge }));
  if (control) lines.push({ label: "Shuffled labels", colour: "second", dash: DASHED, values: control.ge });
  const description = attacks.map(({ label, curve }) => `${label}: ${describeCurve(curve, "test")}`).join(" ");
  const keyCaveat = attacks.some(({ curve }) => curve.found) ? getKeyCaveat(report) : "";
  return {
    dependencies: [test, baseline, control, tracesToKey],
    summary: description + keyCaveat || "The kept epoch is tested once training has stopped.",
    x: createTracesAxis(attacks[0]?.curve),
    y: GE_AXIS,
    xs: attacks[0]?.curve.traces,
    lines,
    legendEntries: [{ label: "Blind guess", ...CHANCE_STROKE }],
    drawBackground: (painter) => painter.drawHorizontalLine(MAX_RANK / 2, "", CHANCE_STROKE),
    drawForeground(painter): void {
      if (tracesToKey)
        painter.drawVerticalLine(tracesToKey, formatNumber(tracesToKey), { colour: "ink", dash: DASHED }, 1);
    },
  };
}

export function createSeedVariationChart({ traces, lowest, median, highest, runs }: Spread): Chart {
  const counts = runs.map(
    ({ seed, tracesToKey }) => `seed ${seed}, ${tracesToKey ? formatNumber(tracesToKey) : "not found"}`,
  );
  return {
    dependencies: [runs.length, median],
    summary: `The network's test traces to key: ${counts.join("; ")}.`,
    x: createTracesAxis({ traces }),
    y: GE_AXIS,
    xs: traces,
    lines: [{ label: "Median", colour: "accent", values: median }],
    legendEntries: [{ label: "Lowest to highest", colour: "band", isArea: true }],
    drawBackground(painter): void {
      painter.drawBand(traces, lowest, highest, "band");
      drawChanceLevel(painter);
    },
  };
}

export function createSuccessChart(report: Report | null): Chart {
  const test = report?.test;
  return {
    dependencies: [test],
    summary: report?.success ?? "It comes with the network's test.",
    x: createTracesAxis(test),
    y: { label: "Success rate", range: [-0.04, 1.04] },
    xs: test?.traces,
    lines: test ? [{ label: METHODS.network, colour: "accent", values: test.successRate }] : [],
  };
}
