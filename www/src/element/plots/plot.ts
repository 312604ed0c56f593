// A Lit directive that draws a chart into its element, at most once per frame and only after a change.
import { noChange } from "lit";
import { AsyncDirective, directive, type ElementPart } from "lit/async-directive.js";
import uPlot from "uplot";
import { formatNumber } from "../format.js";
import type { Chart } from "./chart.js";
import { Gestures } from "./gestures.js";
import { createPlotOptions } from "./options.js";

/** Offscreen plots redraw after this delay, to leave CPU time for training. */
const OFFSCREEN_DELAY_MS = 500;

class Plot extends AsyncDirective {
  #container!: HTMLElement;
  #chart!: Chart;
  #gestures!: Gestures;
  #dependencies: unknown[] = [];
  #plot: uPlot | undefined;
  /** Serializes the options that uPlot cannot change after construction. */
  #structureKey = "";
  #size = { width: 0, height: 0 };
  #isScheduled = false;
  #isVisible = true;
  readonly #intersectionObserver = new IntersectionObserver(
    (entries) => (this.#isVisible = entries.at(-1)?.isIntersecting ?? true),
  );
  readonly #resizeObserver = new ResizeObserver(([entry]) => {
    this.#size = {
      width: Math.floor(entry?.contentRect.width ?? 0),
      height: Math.floor(entry?.contentRect.height ?? 0),
    };
    this.#scheduleDraw();
  });

  render(chart: Chart, isDark: boolean): unknown {
    this.#chart = chart;
    const dependencies = [isDark, ...chart.dependencies];
    if (dependencies.some((dependency, index) => !Object.is(dependency, this.#dependencies[index])))
      this.#scheduleDraw();
    this.#dependencies = dependencies;
    return noChange;
  }

  override update({ element }: ElementPart, [chart, isDark]: [Chart, boolean]): unknown {
    if (!this.#container) {
      this.#container = element as HTMLElement;
      this.#gestures = new Gestures(
        this.#container,
        () => this.#chart,
        () => this.#plot,
      );
      this.reconnected();
    }
    return this.render(chart, isDark);
  }

  protected override reconnected(): void {
    for (const observer of [this.#resizeObserver, this.#intersectionObserver]) observer.observe(this.#container);
  }

  protected override disconnected(): void {
    for (const observer of [this.#resizeObserver, this.#intersectionObserver]) observer.disconnect();
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  #scheduleDraw(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    const draw = (): void => {
      this.#isScheduled = false;
      if (this.isConnected && this.#size.width > 0) this.#draw();
    };
    if (this.#isVisible || !this.#plot) requestAnimationFrame(draw);
    else setTimeout(() => requestAnimationFrame(draw), OFFSCREEN_DELAY_MS);
  }

  #draw(): void {
    const { x, y, lines = [], xs = x.range } = this.#chart;
    const data = [xs, ...(lines.length > 0 ? lines.map(({ values }) => values) : [[]])] as uPlot.AlignedData;
    const axes = [x, y].map(({ label, scale }) => [label, scale]);
    const strokes = lines.map(({ colour, dash }) => [colour, dash]);
    const structureKey = JSON.stringify([this.#dependencies[0], this.#size, devicePixelRatio, axes, strokes]);
    if (this.#plot && structureKey === this.#structureKey) return this.#plot.setData(data);

    this.#plot?.destroy();
    this.#structureKey = structureKey;
    const hooks = {
      draw: (plot: uPlot): void => this.#gestures.positionHandles(plot),
      setCursor: (plot: uPlot): void => void (this.#container.dataset.readout = this.#formatReadout(plot.cursor.idx)),
    };
    const options = createPlotOptions(() => this.#chart, getComputedStyle(this.#container));
    this.#plot = new uPlot({ ...options, ...this.#size, plugins: [{ hooks }] }, data, this.#container);
  }

  #formatReadout(index: number | null | undefined): string {
    const { x, xs, lines = [] } = this.#chart;
    const parts = [{ label: x.label, values: xs }, ...lines.slice(0, 3)].flatMap(({ label, values }) => {
      const value = values?.[index ?? -1] ?? NaN;
      return Number.isFinite(value) ? `${label}: ${formatNumber(value)}` : [];
    });
    return parts.join(" · ");
  }
}

export const plot = directive(Plot);
