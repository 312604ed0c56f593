// Charts of one attack: the 256 candidates' scores and their trajectories.
import type { Attack, Report } from "../../api/index.js";
import { formatCount, formatHex, formatNumber } from "../format.js";
import { computeExtent, DASHED, type Chart } from "./chart.js";
import { getKeyCheckFailure } from "./epochs.js";
import { CANDIDATE_COUNT } from "./diagram.js";

const getScoresAtStep = ({ scores }: Attack, step: number): Float32Array =>
  scores.subarray(step * CANDIDATE_COUNT, (step + 1) * CANDIDATE_COUNT);

const getKeyLabel = (report: Report | null): string => (getKeyCheckFailure(report) ? "Given key" : "True key");

export function createCandidatesChart(attack: Attack, step: number, report: Report | null): Chart {
  const scores = getScoresAtStep(attack, step);
  const { keyByte } = attack;
  const keyPoint = { x: keyByte ?? 0, y: scores[0] ?? 0 };
  const label = getKeyLabel(report);
  const name = label.toLowerCase() + (keyByte === null ? "" : ` ${formatHex(keyByte)}`);
  return {
    dependencies: [attack, step, label],
    summary: `After ${formatCount(attack.traces[step] ?? 0, "trace")} the ${name} has rank ${formatNumber(attack.ranks[step] ?? 0)}; 0 is first.`,
    x: {
      label: keyByte === null ? "Candidate, as an offset from each trace's key" : "Candidate",
      scale: "count",
      range: [-4, 259],
    },
    y: { label: "Score", range: computeExtent([scores], 0.1) },
    legendEntries: [
      { label: `${label} (the large dot)`, colour: "second", isArea: true },
      { label: "The other 255 candidates", colour: "faint", isArea: true },
    ],
    drawForeground(painter): void {
      scores.forEach((y, offset) => painter.drawDot({ x: keyPoint.x ^ offset, y }, 2.2, "faint"));
      painter.drawLabel(keyPoint, ` ${name}`, "second");
      painter.drawDot(keyPoint, 5.5, "second");
    },
  };
}

/** Scores are divided by the trace count, so that early and late steps have the same scale. */
export function createScoreTrajectoryChart(attack: Attack, step: number, report: Report | null): Chart {
  const { traces, ranks } = attack;
  const computeScorePerTrace = (selectScore: (scores: Float32Array) => number): number[] =>
    Array.from(traces, (traceCount, index) => selectScore(getScoresAtStep(attack, index)) / traceCount);
  const keyScores = computeScorePerTrace((scores) => scores[0] ?? 0);
  const bestOtherScores = computeScorePerTrace((scores) => Math.max(...scores.subarray(1)));
  const tracesToLead = traces[ranks.findLastIndex((rank) => rank > 0) + 1];
  const label = getKeyLabel(report);
  const significanceNote = report?.test?.found ? "" : ", which may be luck: the test does not find the key";
  return {
    dependencies: [attack, step],
    summary: tracesToLead
      ? `In this attack the ${label.toLowerCase()} leads from ${formatCount(tracesToLead, "trace")} on${significanceNote}.`
      : `In this attack the ${label.toLowerCase()} does not end in the lead.`,
    x: { label: "Traces", scale: "log", range: [1, Math.max(2, traces.at(-1) ?? 2)] },
    y: { label: "Score per trace", range: computeExtent([keyScores, bestOtherScores]) },
    xs: traces,
    lines: [
      { label, colour: "second", values: keyScores },
      { label: "Best other candidate", colour: "muted", dash: DASHED, values: bestOtherScores },
    ],
    drawForeground: (painter) => painter.drawVerticalLine(traces[step] ?? 1, "", { colour: "ink" }),
  };
}
