// Converts a Chart to uPlot options.
import type uPlot from "uplot";
import { CanvasPainter } from "./canvas-painter.js";
import type { Axis, Chart, Colour } from "./chart.js";

const DISTRIBUTIONS = { count: 1, log: 3, rank: 4 } as const;
const tickFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 7 });
const INTEGER_STEPS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));

/** Returns 1, 2, 5, 10 and so on, or only powers of ten if `pixels` is too small for `minSpacing`. */
function computeLogTicks({ range: [low, high] }: Axis, pixels: number, minSpacing: number): number[] {
  const candidates = [0, ...INTEGER_STEPS].filter((tick) => tick >= low && tick <= high);
  return candidates.length > 4 && pixels < candidates.length * minSpacing
    ? candidates.filter((tick) => /^[01]/.test(String(tick)))
    : candidates;
}

/** `getChart` returns the latest chart, whose axis types and lines must not change for these options. */
export function createPlotOptions(
  getChart: () => Chart,
  style: CSSStyleDeclaration,
): Omit<uPlot.Options, "width" | "height"> {
  const colourCache = new Map<Colour, string>();
  const resolveColour = (name: Colour): string =>
    colourCache.get(name) ?? colourCache.set(name, style.getPropertyValue(`--${name}`)).get(name)!;
  const [size, family] = [Math.round(0.8 * parseFloat(style.fontSize)), style.fontFamily];
  const font = `${size}px ${family}`;

  const createScale = (name: "x" | "y"): uPlot.Scale => ({
    time: false,
    distr: DISTRIBUTIONS[getChart()[name].scale ?? "count"],
    range: () => getChart()[name].range,
  });
  const createAxis = (name: "x" | "y"): uPlot.Axis => {
    const { label, scale } = getChart()[name];
    const [dimension, minSpacing] = name === "x" ? (["width", 4 * size] as const) : (["height", 1.7 * size] as const);
    return {
      label,
      font,
      labelFont: font,
      labelSize: 1.5 * size,
      size: (name === "x" ? 1.9 : 3.7) * size,
      gap: 2,
      space: 1.3 * minSpacing,
      stroke: resolveColour("muted"),
      grid: { stroke: resolveColour("grid"), width: 1 },
      ticks: { stroke: resolveColour("grid"), width: 1, size: 4 },
      filter: (_, splits) => splits,
      values: (_, splits) => splits.map((tick) => tickFormat.format(tick)),
      ...(scale === "count" && { incrs: INTEGER_STEPS }),
      ...((scale === "log" || scale === "rank") && {
        splits: (plot: uPlot) => computeLogTicks(getChart()[name], plot.bbox[dimension] / devicePixelRatio, minSpacing),
      }),
    };
  };
  const drawLayer = (layer: "drawBackground" | "drawForeground", plot: uPlot): void => {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    ctx.setLineDash([]);
    getChart()[layer]?.(new CanvasPainter(plot, resolveColour, `${size * devicePixelRatio}px ${family}`));
    ctx.restore();
  };
  const series = (getChart().lines ?? []).map(({ colour: name, dash, width = 2 }): uPlot.Series => ({
    stroke: resolveColour(name),
    dash: dash?.map((length) => length * devicePixelRatio),
    width,
    points: { size: 4, space: 9, fill: resolveColour(name), show: getChart().x.scale === "count" ? undefined : false },
  }));

  return {
    padding: [size, 1.5 * size, 0, 0],
    legend: { show: false },
    cursor: { show: series.length > 0, y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: { x: createScale("x"), y: createScale("y") },
    axes: [createAxis("x"), createAxis("y")],
    series: [{}, ...(series.length > 0 ? series : [{}])],
    hooks: {
      drawAxes: [(plot): void => drawLayer("drawBackground", plot)],
      draw: [(plot): void => drawLayer("drawForeground", plot)],
    },
  };
}
