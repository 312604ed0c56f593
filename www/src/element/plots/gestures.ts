// Pointer dragging on a plot, and keyboard-accessible drag handles.
import type uPlot from "uplot";
import { clamp, formatNumber } from "../format.js";
import type { Chart, DragHandle, DragHandler, Point } from "./chart.js";

const STEPS_BY_KEY: Record<string, number> = {
  ArrowUp: 1,
  ArrowRight: 1,
  ArrowDown: -1,
  ArrowLeft: -1,
  PageUp: 10,
  PageDown: -10,
};

export class Gestures {
  readonly #handles: HTMLElement[] = [];
  #drag: DragHandler | undefined;
  /** A touch may be a scroll, which ends without pointerup, so touch drags apply only on pointerup. */
  #mayBeScrolling = false;

  constructor(
    private readonly container: HTMLElement,
    private readonly getChart: () => Chart,
    private readonly getPlot: () => uPlot | undefined,
  ) {
    container.addEventListener("pointerdown", (event) => {
      this.#drag = event.button === 0 ? this.#startDrag(event) : undefined;
      this.#mayBeScrolling = event.pointerType !== "mouse" && !(event.target as Element).matches(".grip:focus");
      if (this.#drag) container.setPointerCapture(event.pointerId);
    });
    container.addEventListener("pointermove", (event) => {
      if (!this.#drag) container.classList.toggle("draggable", this.#startDrag(event) !== undefined);
      else if (!this.#mayBeScrolling) this.#drag(this.#toChartPoint(event), false);
    });
    container.addEventListener("pointerup", (event) => this.#drag?.(this.#toChartPoint(event), true));
    container.addEventListener("lostpointercapture", () => (this.#drag = undefined));
  }

  /** Reuses the handle elements across redraws to preserve focus. */
  positionHandles(plot: uPlot): void {
    const { handles = [] } = this.getChart();
    for (const unused of this.#handles.splice(handles.length)) unused.remove();
    handles.forEach(({ label, axis, position, range }, index) => {
      const element = (this.#handles[index] ??= this.#addHandle(index));
      Object.assign(element, {
        className: `grip along-${axis}`,
        title: label,
        ariaLabel: label,
        ariaOrientation: axis === "x" ? "horizontal" : "vertical",
        ariaValueMin: range[0],
        ariaValueMax: range[1],
        ariaValueNow: position[axis],
        ariaValueText: formatNumber(position[axis]),
      });
      const toPixel = (name: "x" | "y"): number =>
        plot.valToPos(clamp(position[name], ...this.getChart()[name].range), name, true);
      element.style.left = `${toPixel("x") / devicePixelRatio}px`;
      element.style.top = `${toPixel("y") / devicePixelRatio}px`;
    });
  }

  #addHandle(index: number): HTMLElement {
    const element = Object.assign(document.createElement("div"), { role: "slider", tabIndex: 0 });
    element.addEventListener("keydown", (event) => {
      const handle = this.#getHandle(index);
      const [steps, end] = [STEPS_BY_KEY[event.key], handle?.range[["Home", "End"].indexOf(event.key)]];
      if (steps) handle?.stepBy(steps);
      else if (end !== undefined) handle?.move(end, true);
      else return;
      event.preventDefault();
    });
    return this.container.appendChild(element);
  }

  #getHandle(index: number): DragHandle | undefined {
    return this.getChart().handles?.[index];
  }

  #startDrag(event: PointerEvent): DragHandler | undefined {
    const target = event.target as HTMLElement;
    const handle = this.#getHandle(this.#handles.indexOf(target));
    if (!handle)
      return this.getPlot()?.over.contains(target) ? this.getChart().startDrag?.(this.#toChartPoint(event)) : undefined;
    // A click without movement does not move the handle.
    const from = this.#toChartPoint(event)[handle.axis];
    let hasMoved = false;
    return (to, isDone) => {
      hasMoved ||= to[handle.axis] !== from;
      if (hasMoved) handle.move(clamp(to[handle.axis], ...handle.range), isDone);
    };
  }

  #toChartPoint({ clientX, clientY }: PointerEvent): Point {
    const plot = this.getPlot();
    if (!plot) return { x: 0, y: 0 };
    const { left, top, width, height } = plot.over.getBoundingClientRect();
    return {
      x: plot.posToVal(clamp(clientX - left, 0, width), "x"),
      y: plot.posToVal(clamp(clientY - top, 0, height), "y"),
    };
  }
}
