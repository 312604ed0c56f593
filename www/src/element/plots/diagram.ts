// SVG path data for the overview diagram, in a 100 x 100 viewBox that is stretched to fit.
import type { Race } from "../../../generated/types/index.js";
import { computeExtent } from "./chart.js";

export const CANDIDATE_COUNT = 256;
/** The maximum units drawn per layer, and the points per candidate trajectory. */
const [MAX_UNITS, TRAJECTORY_POINTS] = [7, 28];

const toPathData = (points: [number, number][]): string =>
  `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;

/** Stacks `traces` vertically. `xFractions` gives each point's position in the window, from 0 to 1. */
export function createTracePaths(xFractions: number[], traces: number[][]): string {
  const [low, high] = computeExtent(traces);
  const createRowPath = (values: number[], row: number): string =>
    toPathData(
      values.map((value, index) => [
        100 * xFractions[index]!,
        (100 * (row + (high - value) / (high - low))) / traces.length,
      ]),
    );
  return xFractions.length > 0 ? traces.map(createRowPath).join("") : "";
}

export function createNetworkPaths(widths: readonly number[]): { edges: string; units: string } {
  const layers = widths.map((width, layer) => {
    const unitCount = Math.min(width, MAX_UNITS);
    const x = 4 + (92 * layer) / (widths.length - 1);
    return Array.from({ length: unitCount }, (_, unit): [number, number] => [
      x,
      50 + 14 * (unit - (unitCount - 1) / 2),
    ]);
  });
  const createIncomingEdges = (layer: [number, number][], index: number): string[] =>
    layer.flatMap((to) => (layers[index - 1] ?? []).map((from) => toPathData([from, to])));
  return {
    edges: layers.flatMap(createIncomingEdges).join(""),
    units: layers
      .flat()
      .map((unit) => toPathData([unit, unit]))
      .join(""),
  };
}

/** Returns one path per candidate: its score by trace count. The first path is the given key's. */
export function createTrajectoryPaths({ traces, scores }: Pick<Race, "traces" | "scores">): string[] {
  const [last, [low, high]] = [traces.length - 1, computeExtent([scores, [0]], 0.04)];
  const steps = new Set(
    Array.from({ length: TRAJECTORY_POINTS }, (_, index) => Math.round((index * last) / (TRAJECTORY_POINTS - 1))),
  );
  const toPoint = (traceCount: number, score: number): [number, number] => [
    100 * Math.sqrt(traceCount / traces[last]!),
    (100 * (high - score)) / (high - low),
  ];
  return Array.from({ length: CANDIDATE_COUNT }, (_, candidate) =>
    toPathData([
      toPoint(0, 0),
      ...Array.from(steps, (index) => toPoint(traces[index]!, scores[index * CANDIDATE_COUNT + candidate]!)),
    ]),
  );
}

/** Generates a clock signal with noise, displayed until traces can be read. */
export function createPlaceholderTraces(): string {
  const xFractions = Array.from({ length: 160 }, (_, index) => index / 159);
  const createTrace = (): number[] => xFractions.map((fraction) => Math.sin(50 * fraction) ** 2 + 0.4 * Math.random());
  return createTracePaths(xFractions, [createTrace(), createTrace(), createTrace()]);
}

/** Generates a random walk per candidate, which resembles an untrained network's attack. */
export function createPlaceholderTrajectories(): string {
  const scores = new Float32Array(TRAJECTORY_POINTS * CANDIDATE_COUNT);
  scores.forEach((_, index) => (scores[index] = (scores[index - CANDIDATE_COUNT] ?? 0) + Math.random() - 0.5));
  return createTrajectoryPaths({
    traces: Uint32Array.from({ length: TRAJECTORY_POINTS }, (_, index) => index + 1),
    scores,
  }).join("");
}
