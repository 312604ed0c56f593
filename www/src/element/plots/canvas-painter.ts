import type uPlot from "uplot";
import type { Colour, Painter, Point, Stroke } from "./chart.js";

/** Draws on the canvas of a uPlot instance. */
export class CanvasPainter implements Painter {
  private readonly context: CanvasRenderingContext2D;
  private readonly box: uPlot.BBox;
  readonly #pixelRatio = devicePixelRatio;

  constructor(
    private readonly plot: uPlot,
    private readonly resolveColour: (name: Colour) => string,
    private readonly font: string,
  ) {
    this.context = plot.ctx;
    this.box = plot.bbox;
  }

  private toPixelX(value: number): number {
    return this.plot.valToPos(value, "x", true);
  }

  private toPixelY(value: number): number {
    return this.plot.valToPos(value, "y", true);
  }

  drawArea(from: Point, to: Point, colour: Colour): void {
    // Rounding to integer pixels prevents gaps between adjacent areas.
    const [left, top] = [Math.round(this.toPixelX(from.x)), Math.round(this.toPixelY(from.y))];
    this.context.fillStyle = this.resolveColour(colour);
    this.context.fillRect(left, top, Math.round(this.toPixelX(to.x)) - left, Math.round(this.toPixelY(to.y)) - top);
  }

  drawBand(xs: ArrayLike<number>, lows: ArrayLike<number>, highs: ArrayLike<number>, colour: Colour): void {
    const path = new Path2D();
    for (let index = 0; index < xs.length; index++)
      path.lineTo(this.toPixelX(xs[index] ?? 0), this.toPixelY(highs[index] ?? 0));
    for (let index = xs.length; index-- > 0;)
      path.lineTo(this.toPixelX(xs[index] ?? 0), this.toPixelY(lows[index] ?? 0));
    this.context.fillStyle = this.resolveColour(colour);
    this.context.fill(path);
  }

  drawDot({ x, y }: Point, radius: number, colour: Colour): void {
    this.context.fillStyle = this.resolveColour(colour);
    this.context.beginPath();
    this.context.arc(this.toPixelX(x), this.toPixelY(y), radius * this.#pixelRatio, 0, 2 * Math.PI);
    this.context.fill();
  }

  /** Skips points less than one pixel from the previous point. */
  drawLine(xs: ArrayLike<number>, ys: ArrayLike<number>, stroke: Stroke): void {
    const path = new Path2D();
    for (let index = 0, last = -Infinity; index < xs.length; index++) {
      const x = this.toPixelX(xs[index] ?? 0);
      if (xs.length > 3 && x - last < 1) continue;
      path.lineTo((last = x), this.toPixelY(ys[index] ?? 0));
    }
    this.#strokePath(path, stroke);
  }

  drawHorizontalLine(y: number, label: string, stroke: Stroke): void {
    const { left, width } = this.box;
    this.#strokePath(new Path2D(`M${left} ${this.toPixelY(y)}h${width}`), stroke);
    this.#drawText(label, left + width, this.toPixelY(y), stroke.colour, true);
  }

  drawVerticalLine(x: number, label: string, stroke: Stroke, row = 0): void {
    const { top, height } = this.box;
    const path = new Path2D(`M${this.toPixelX(x)} ${top}v${height}`);
    this.#strokePath(path, { colour: "card", opacity: 0.8 }, 3.5);
    this.#strokePath(path, stroke);
    this.#drawText(label, this.toPixelX(x), top + row * 19 * this.#pixelRatio, stroke.colour);
  }

  drawLabel({ x, y }: Point, text: string, colour: Colour): void {
    this.#drawText(text, this.toPixelX(x), this.toPixelY(y), colour);
  }

  #strokePath(path: Path2D, { colour, dash = [], opacity = 1 }: Stroke, width = 1.25): void {
    const { context } = this;
    context.save();
    Object.assign(context, {
      strokeStyle: this.resolveColour(colour),
      globalAlpha: opacity,
      lineWidth: width * this.#pixelRatio,
    });
    context.setLineDash(dash.map((length) => length * this.#pixelRatio));
    context.stroke(path);
    context.restore();
  }

  /** Draws `text` right of (`x`, `y`), above it if `isAbove`. Switches sides if it would overflow the plot. */
  #drawText(text: string, x: number, y: number, colour: Colour, isAbove = false): void {
    if (!text) return;
    const { context, box } = this;
    Object.assign(context, { font: this.font, textAlign: "left", textBaseline: "top" });
    const { width, fontBoundingBoxDescent: height } = context.measureText(text);
    const gap = 3 * this.#pixelRatio;
    const left = x + width + 3 * gap > box.left + box.width ? x - width - 2 * gap : x + 2 * gap;
    const drawAbove = isAbove ? y - height - gap >= box.top : y + height + 2 * gap > box.top + box.height;
    const top = drawAbove ? y - height - gap : y + gap;
    context.fillStyle = this.resolveColour("veil");
    context.fillRect(left - gap, top - gap / 2, width + 2 * gap, height + gap / 2);
    context.fillStyle = this.resolveColour(colour);
    context.fillText(text, left, top);
  }
}
