// Exports a chart as a standalone SVG. Rust renders it, with the same code as the report's figures.
import { loadRust } from "../../threads/main.js";
import { getLegendEntries, type Chart, type Colour, type Painter, type Stroke } from "../plots/chart.js";

type Points = [number, number | null][];

const zip = (xs: ArrayLike<number>, ys: ArrayLike<number | null>): Points =>
  Array.from(xs, (x, point) => [x, ys[point] ?? null]);

/** `style` supplies the light theme's colours, because figures are meant for print. */
export async function createFigureSvg(
  chart: Chart,
  title: string,
  origin: string[],
  style: CSSStyleDeclaration,
): Promise<string> {
  const { x, y, xs = [], lines = [] } = chart;
  const shapes: object[] = [];
  const toStyle = ({ colour, dash = [], opacity = 1 }: Stroke, width: number | null): object => {
    const hex = style.getPropertyValue(`--${colour}`).slice(1);
    const expandedHex = hex.length < 6 ? hex.replace(/./g, "$&$&") : hex;
    return {
      colour: `#${expandedHex.slice(0, 6)}`,
      opacity: (opacity * parseInt(expandedHex.slice(6) || "ff", 16)) / 255,
      width,
      dash,
    };
  };
  const addStroke = (points: Points, stroke: Stroke, width = 1.25): void =>
    void shapes.push({ path: [points, toStyle(stroke, width)] });
  const addFill = (points: Points, colour: Colour): void =>
    void shapes.push({ path: [points, toStyle({ colour }, null)] });
  const painter: Painter = {
    drawArea: (from, to, colour) => addFill(zip([from.x, to.x, to.x, from.x], [from.y, from.y, to.y, to.y]), colour),
    drawBand: (xs, lows, highs, colour) => addFill([...zip(xs, highs), ...zip(xs, lows).reverse()], colour),
    drawDot: (point, radius, colour) => addStroke([[point.x, point.y]], { colour }, 2 * radius),
    drawLine: (xs, ys, lineStyle) => addStroke(zip(xs, ys), lineStyle),
    drawLabel: (point, text, colour) =>
      text && shapes.push({ label: [[point.x, point.y], text, toStyle({ colour }, null)] }),
    drawHorizontalLine(level, text, lineStyle) {
      painter.drawLine(x.range, [level, level], lineStyle);
      painter.drawLabel({ x: x.range[1], y: level }, text, lineStyle.colour);
    },
    drawVerticalLine(position, text, lineStyle, row = 0) {
      addStroke(zip([position, position], y.range), { colour: "card", opacity: 0.8 }, 3.5);
      painter.drawLine([position, position], y.range, lineStyle);
      painter.drawLabel({ x: position, y: y.range[row > 0 ? 0 : 1] }, text, lineStyle.colour);
    },
  };
  chart.drawBackground?.(painter);
  for (const line of lines) addStroke(zip(xs, line.values), line, line.width ?? 2);
  chart.drawForeground?.(painter);
  const legendEntries = getLegendEntries(chart).map((entry) => [entry.label, toStyle(entry, entry.isArea ? null : 2)]);
  return (await loadRust()).figureSvg(JSON.stringify({ title, origin, x, y, shapes, legend: legendEntries }));
}
