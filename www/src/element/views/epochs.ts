// The epochs tab: the paper's Figures 4 and 3, and the comparison with other stopping rules.
import { html, nothing, type TemplateResult } from "lit";
import type { Comparison } from "../../api/index.js";
import { formatTraceCountShort } from "../format.js";
import { createKeyRankChart } from "../plots/epochs.js";
import { createHeatMapChart } from "../plots/heat-map.js";
import type { Store } from "../state/store.js";
import { renderFigure } from "./figure.js";
import { renderButton, renderCells, renderTable } from "./components.js";

const RULE_LABELS: Record<Comparison["picks"][number]["rule"], string> = {
  soft: "Soft",
  greedy: "Greedy",
  best: "Best",
  "key-rank": "Key-rank",
  "mutual-information": "Mutual information",
  "validation-loss": "Validation loss",
  "last-epoch": "Last epoch",
};

function renderRuleComparison(store: Store): TemplateResult {
  const { report, status } = store;
  const comparison = report?.comparison;
  if (comparison) {
    const rows = comparison.picks.map(({ rule, description, epoch, found }) => {
      const traceCountText = found ? formatTraceCountShort(found) : "not found";
      const descriptionCell = html`<span class="help">${description}</span>`;
      return html`<tr>
        <th scope="row">${RULE_LABELS[rule]}</th>
        ${renderCells(epoch ?? "none", epoch === null ? "" : traceCountText, descriptionCell)}
      </tr>`;
    });
    return renderTable(
      "Rival rules",
      ["Rule", "Picks epoch", "Test traces to key (95% interval)", "How it picks"],
      rows,
    );
  }
  const isDisabled = !status?.hasWeights || status.phase !== "done" || status.isComparing;
  return html`<div class="action">
    <p class="help">Which epoch would other stopping rules pick? This needs a run that was trained here.</p>
    ${renderButton(status?.isComparing ? "Comparing…" : "Compare the rules", () => store.send({ type: "compare" }), { isDisabled })}
  </div>`;
}

export function renderEpochsTab(store: Store): TemplateResult {
  const heatMap = {
    name: "heat-map",
    title: "GE over epochs and traces",
    hint: "The paper's Figure 4. Pick an epoch to see its curve.",
  };
  const keyRank = {
    name: "key-rank",
    title: "Traces to key by epoch",
    hint: "The paper's Figure 3.",
  };
  return html`<div class="figures">
      ${renderFigure(store, heatMap, createHeatMapChart(store))}
      ${renderFigure(store, keyRank, createKeyRankChart(store.report))}
    </div>
    ${store.isLessonPanelEnabled("compare", "overtraining") ? renderRuleComparison(store) : nothing}`;
}
