// The attack tab: one network attack on the test set, by trace count.
import { html } from "lit";
import { formatCount } from "../format.js";
import { createCandidatesChart, createScoreTrajectoryChart } from "../plots/attack.js";
import type { Store } from "../state/store.js";
import { renderFigure } from "./figure.js";
import { getInputValue, renderEmptyState, renderPendingQuery, type View } from "./components.js";

export function renderAttackTab(store: Store): View {
  const query = store.queries.getAttack();
  if (!query) return renderEmptyState("Train a network here, then watch it tell the key from 255 wrong candidates.");
  const attack = query.result;
  if (!attack) return renderPendingQuery(query, "Attacking the test traces…");
  const lastStep = attack.traces.length - 1;
  const step = Math.min(store.view.attackStep ?? 0, lastStep);
  const traceCountText = formatCount(attack.traces[step] ?? 0, "trace");
  const handleSliderInput = (event: Event): void => store.updateView({ attackStep: Number(getInputValue(event)) });
  return html`<div class="slider">
      <label for="attack-traces">Add traces</label>
      <input
        id="attack-traces"
        type="range"
        max=${lastStep}
        .value=${String(step)}
        aria-valuetext=${traceCountText}
        @input=${handleSliderInput}
      />
      <strong>${traceCountText}</strong>
    </div>
    <div class="figures">
      ${renderFigure(store, { name: "candidates", title: "The 256 key candidates", hint: "With each trace, the network adds to every candidate's score." }, createCandidatesChart(attack, step, store.report))}
      ${renderFigure(store, { name: "race", title: "The race", hint: "The key is found once it stays above all the others." }, createScoreTrajectoryChart(attack, step, store.report))}
    </div>`;
}
