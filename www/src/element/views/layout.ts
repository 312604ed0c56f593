// The element's top-level layout.
import { html, nothing, type TemplateResult } from "lit";
import { createEntropyChart, createSuccessChart, createTestChart } from "../plots/entropy.js";
import { createLossChart, getMonitoredSetName } from "../plots/epochs.js";
import { getDroppedItems } from "../state/directories.js";
import type { ErrorLocation } from "../state/errors.js";
import type { Store } from "../state/store.js";
import { renderAudit } from "./audit.js";
import { renderCauses } from "./causes.js";
import { renderDecision } from "./decision.js";
import { renderFigure } from "./figure.js";
import { renderGuide, renderIntro, renderPresets } from "./lesson.js";
import { renderMapping } from "./mapping.js";
import { renderAttributeErrors, renderDownloadConsent, renderError } from "./notices.js";
import { renderDetails } from "./components.js";
import { renderDiagram } from "./diagram.js";
import { renderRule } from "./rule.js";
import { renderSeedFigure } from "./seeds.js";
import { renderSettings } from "./settings.js";
import { renderEpochStrip } from "./epoch-strip.js";
import { renderTabs } from "./tabs.js";
import { renderToolbar } from "./toolbar.js";

function renderEntropyCard(store: Store): TemplateResult {
  const hint = `The mean rank of the true key byte, on ${getMonitoredSetName(store.report).toLowerCase()} traces. At 0 it is found.`;
  return html`<div class="card stack">
    ${renderFigure(store, { name: "entropy", title: "Guessing entropy (GE)", hint }, createEntropyChart(store))}
    ${renderEpochStrip(store)} ${renderRule(store)}
  </div>`;
}

const renderSmallCharts = (store: Store): TemplateResult =>
  html`<div class="figures small">
    ${renderFigure(store, { name: "loss", title: "Loss" }, createLossChart(store.report))}
    ${renderFigure(store, { name: "test", title: "GE on the test set" }, createTestChart(store.report))}
    ${renderFigure(store, { name: "success", title: "Success rate" }, createSuccessChart(store.report))}
  </div>`;

export function renderLayout(store: Store, attributeErrors: string[]): TemplateResult {
  // By default, a drop outside the drop zone would navigate away from the page and lose the run.
  const handleDragEvent = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (!store.acceptsDrops) return;
    const isDropping = event.type === "dragover";
    if (isDropping !== store.view.isDropping) store.updateView({ isDropping });
    const dropped = event.type === "drop" ? getDroppedItems(event.dataTransfer) : [];
    store.actionLocation = "top";
    if (dropped.length > 0) void store.loadDroppedFiles(dropped);
  };
  const locationTracker = {
    capture: true,
    handleEvent({ target }: Event): void {
      store.actionLocation = ((target as Element).closest("[data-place]")?.getAttribute("data-place") ??
        "top") as ErrorLocation;
    },
  };
  const settingsPanel = renderSettings(store);
  return html`<div
    class="root ${store.isDark ? "dark" : "light"}"
    lang="en"
    tabindex="-1"
    @dragover=${handleDragEvent}
    @dragleave=${handleDragEvent}
    @drop=${handleDragEvent}
    @click=${locationTracker}
    @change=${locationTracker}
    @submit=${locationTracker}
  >
    <span class="light for-print" hidden></span>
    <div class="sheet stack">
      ${store.page ? renderIntro(store, store.page) : nothing} ${renderPresets(store)} ${renderDownloadConsent(store)}
      <div class="results stack">
        ${renderToolbar(store)} ${renderAttributeErrors(attributeErrors)} ${renderError(store, "top")}
        ${renderMapping(store)} ${renderAudit(store)} ${renderDiagram(store)}
        <div class="headline">${renderEntropyCard(store)} ${renderDecision(store)}</div>
        ${renderSeedFigure(store)} ${renderCauses(store)}
      </div>
      <div class="bench ${settingsPanel === nothing ? "" : "with-settings"}">
        ${settingsPanel}
        <div class="details stack">
          <div class="card folds">${renderDetails("Loss, test and success rate", renderSmallCharts(store))}</div>
          ${renderTabs(store)}
        </div>
      </div>
      ${renderGuide(store)}
    </div>
  </div>`;
}
