// The epoch selector, which marks each epoch as a hit or a miss.
import { html, nothing, type TemplateResult } from "lit";
import { live } from "lit/directives/live.js";
import { repeat } from "lit/directives/repeat.js";
import type { Epoch } from "../../api/index.js";
import { clamp, formatNumber } from "../format.js";
import type { Store } from "../state/store.js";
import { renderButton, renderIcon } from "./components.js";

/** Longer runs display this many cells, centred on the selected epoch. */
const MAX_CELLS = 200;
/** Above this epoch count, cells use the compact style. */
const MAX_LARGE_CELLS = 30;

function renderPager(store: Store, firstIndex: number, epochCount: number): TemplateResult {
  const createPageHandler = (pages: number) => (): void =>
    store.updateView({ selectedEpoch: clamp(firstIndex + (pages + 0.5) * MAX_CELLS, 1, epochCount) });
  return html`<div class="row">
    ${renderButton("Earlier epochs", createPageHandler(-1), { isDisabled: firstIndex === 0 })}
    ${renderButton("Later epochs", createPageHandler(1), { isDisabled: firstIndex + MAX_CELLS >= epochCount })}
    <span class="help"
      >Epochs ${formatNumber(firstIndex + 1)} to ${formatNumber(firstIndex + MAX_CELLS)}, of
      ${formatNumber(epochCount)}</span
    >
  </div>`;
}

export function renderEpochStrip(store: Store): TemplateResult {
  const { report, displayedEpoch } = store;
  if (!report || !displayedEpoch) {
    return html`<p class="help strip">
      Each epoch, one pass over the training traces, will appear here as a hit or a miss.
    </p>`;
  }
  const { epochs, stopEpoch, keptEpoch } = report;
  const { patience, case: rule } = report.settings.stop;
  const firstIndex = clamp(displayedEpoch.epoch - MAX_CELLS / 2, 0, Math.max(0, epochs.length - MAX_CELLS));
  const renderCell = ({ epoch, hit, reason }: Epoch): TemplateResult => {
    const selectEpoch = (): void => store.updateView({ selectedEpoch: epoch });
    const isStop = epoch === stopEpoch;
    const role = isStop ? "stop" : epoch === keptEpoch && store.isDecided ? "kept" : "";
    const label = `Epoch ${epoch}: ${hit ? "hit" : "miss"}${role && `, ${role}`}`;
    return html`<label class="cell ${hit ? "is-hit" : ""} ${isStop ? "is-stop" : ""}" title="Epoch ${epoch}: ${reason}">
      <input
        type="radio"
        name="epoch"
        aria-label=${label}
        .checked=${live(epoch === displayedEpoch.epoch)}
        @change=${selectEpoch}
      />
      ${renderIcon(hit ? "hit" : "miss")}<span>${epoch}</span>${role ? html`<b>${role}</b>` : nothing}
    </label>`;
  };
  const streak = Math.min(displayedEpoch.streak, patience ?? 0);
  const clearSelection = ({ target }: Event): void => {
    const cells = (target as Element).closest(".strip");
    store.updateView({ selectedEpoch: undefined });
    // Move the focus, because this button is about to be removed.
    requestAnimationFrame(() => cells?.querySelector<HTMLElement>(":checked")?.focus());
  };
  const resetLabel = store.isDecided && keptEpoch ? "Show the kept epoch" : "Show the latest epoch";
  return html`<div class="strip">
    <div class="cells ${epochs.length > MAX_LARGE_CELLS ? "many" : ""}" role="radiogroup" aria-label="Hits and misses">
      ${repeat(epochs.slice(firstIndex, firstIndex + MAX_CELLS), ({ epoch }) => epoch, renderCell)}
    </div>
    ${epochs.length > MAX_CELLS ? renderPager(store, firstIndex, epochs.length) : nothing}
    <p data-testid="reason">
      <strong>Epoch ${displayedEpoch.epoch} is a ${displayedEpoch.hit ? "hit" : "miss"}.</strong>
      ${displayedEpoch.reason}
      <span class="help"
        >Patience: ${streak} of ${patience} ${rule === "best" ? "epochs without improvement" : "hits in a row"}.</span
      >
    </p>
    ${store.view.selectedEpoch ? renderButton(resetLabel, clearSelection) : nothing}
  </div>`;
}
