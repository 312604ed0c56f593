// The paper's Figure 5: the same search with different numbers of attacks.
import type { Report } from "../../api/index.js";
import { formatCount } from "../format.js";
import type { Chart } from "./chart.js";
import { createTracesAxis, drawChanceLevel, GE_AXIS } from "./entropy.js";
import { createLine } from "./traces.js";

export function createRepeatsChart({ repeats }: NonNullable<Report["search"]>): Chart {
  const series = repeats.flatMap(({ attacks, curve }) =>
    curve ? { label: formatCount(attacks, "attack"), curve } : [],
  );
  return {
    dependencies: [repeats],
    summary: repeats.map(({ attacks, outcome }) => `${formatCount(attacks, "attack")}: ${outcome}.`).join(" "),
    x: createTracesAxis(series[0]?.curve),
    y: GE_AXIS,
    xs: series[0]?.curve.traces,
    lines: series.map(({ label, curve }, index) => createLine(index, label, curve.ge)),
    drawBackground: drawChanceLevel,
  };
}
