// Declarative chart types. Charts are built in plots/, and drawn by plot.ts.

/** The name of a custom property in theme.css. */
export type Colour = string;

export interface Axis {
  label: string;
  range: [number, number];
  /** "rank" is a logarithmic scale that includes 0; "count" has integer ticks. */
  scale?: "log" | "rank" | "count";
}

export interface LegendEntry {
  label: string;
  colour: Colour;
  dash?: number[];
  /** True for a filled area, false for a line. */
  isArea?: boolean;
}

export interface Line extends LegendEntry {
  values: ArrayLike<number | null>;
  width?: number;
}

export interface Point {
  x: number;
  y: number;
}

export interface Stroke {
  colour: Colour;
  dash?: number[];
  opacity?: number;
}

/** Draws in chart coordinates, to a canvas or an SVG file. */
export interface Painter {
  drawArea(from: Point, to: Point, colour: Colour): void;
  /** Fills the area between `lows` and `highs`. */
  drawBand(xs: ArrayLike<number>, lows: ArrayLike<number>, highs: ArrayLike<number>, colour: Colour): void;
  drawDot(position: Point, radius: number, colour: Colour): void;
  drawLine(xs: ArrayLike<number>, ys: ArrayLike<number>, stroke: Stroke): void;
  /** Draws a labelled line across the plot's full width. */
  drawHorizontalLine(y: number, label: string, stroke: Stroke): void;
  /** Draws a labelled line across the plot's full height. `row` offsets the label to avoid overlaps. */
  drawVerticalLine(x: number, label: string, stroke: Stroke, row?: number): void;
  drawLabel(position: Point, text: string, colour: Colour): void;
}

/** A handle that can be dragged, or moved with the arrow keys. */
export interface DragHandle {
  label: string;
  axis: "x" | "y";
  position: Point;
  range: [number, number];
  move: (value: number, isDone: boolean) => void;
  /** Moves the handle by `steps`, which may be negative. */
  stepBy: (steps: number) => void;
}

export type DragHandler = (to: Point, isDone: boolean) => void;

export interface Chart {
  /** The chart is redrawn when one of these changes. */
  dependencies: unknown[];
  summary: string;
  x: Axis;
  y: Axis;
  xs?: ArrayLike<number>;
  lines?: Line[];
  /** Legend entries for shapes that `drawBackground` and `drawForeground` draw. */
  legendEntries?: LegendEntry[];
  drawBackground?: (painter: Painter) => void;
  drawForeground?: (painter: Painter) => void;
  handles?: DragHandle[];
  /** Returns the handler for a drag that starts at `from`, or undefined if that point is not draggable. */
  startDrag?: (from: Point) => DragHandler | undefined;
}

export const DASHED = [6, 4];
export const DOTTED = [2, 3];
export const DASH_DOT = [8, 3, 2, 3];
/** The style of the random-guess reference line. */
export const CHANCE_STROKE = { colour: "muted", dash: DOTTED };

export const getLegendEntries = ({ lines = [], legendEntries = [] }: Chart): LegendEntry[] => [
  ...lines,
  ...legendEntries,
];

/** Returns the minimum and maximum finite values in `lists`, padded by the fraction `margin`. */
export function computeExtent(lists: ArrayLike<number | null>[], margin = 0.06): [number, number] {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (let index = 0; index < list.length; index++) {
      const value = list[index] ?? NaN;
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  if (low > high) return [0, 1];
  const padding = margin * (high - low || Math.abs(high) || 1);
  return [low - padding, high + padding];
}
