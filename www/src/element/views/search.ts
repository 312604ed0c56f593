// The grid, its table of combinations, and the paper's Figure 5.
import { html, nothing, type TemplateResult } from "lit";
import type { Report } from "../../api/index.js";
import { formatTraceCountShort } from "../format.js";
import { getMonitoredSetName } from "../plots/epochs.js";
import { createRepeatsChart } from "../plots/repeats.js";
import { FIELDS, getGroupPaths, getOptionLabel } from "../settings/fields.js";
import { createSettingsError, flatten } from "../settings/values.js";
import type { Store } from "../state/store.js";
import { renderField } from "./field.js";
import { renderFigure } from "./figure.js";
import {
  getInputValue,
  renderButton,
  renderCells,
  renderDetails,
  renderIcon,
  renderStaleNote,
  renderTable,
} from "./components.js";

type Search = NonNullable<Report["search"]>;

const STATE_LABELS = {
  waiting: "Waiting",
  training: "Training",
  met: html`${renderIcon("hit")} Met the goal`,
  missed: "Missed the goal",
  skipped: "Skipped",
  cancelled: "Cancelled",
};

function renderCombinations(store: Store, { rows, shown }: Search): TemplateResult {
  const settings = rows.map(({ training }) => flatten({ training }));
  const variedPaths = getGroupPaths("training").filter((path) =>
    settings.some((values) => values[path] !== settings[0]?.[path]),
  );
  const body = rows.map(({ training, state, epochs, found, place, canShow }, index) => {
    const valueLabels = variedPaths.map((path) => getOptionLabel(path, String(settings[index]?.[path])));
    const outcome = html`${STATE_LABELS[state]}${place ? `, ranked ${place}` : ""}`;
    const showRun = (): Promise<void> => {
      store.updateView({ selectedEpoch: undefined });
      return store.send({ type: "show", run: index });
    };
    const showButton = canShow ? renderButton(`Show ${index + 1}`, showRun, { isDisabled: index === shown }) : nothing;
    return html`<tr class=${state}>
      <th scope="row">${index + 1}</th>
      ${renderCells(...valueLabels, outcome, epochs ? `${epochs} of ${training.epochs}` : "", found ? formatTraceCountShort(found) : "", showButton)}
    </tr>`;
  });
  const resultHeaders = [
    "Outcome",
    "Epochs trained",
    `${getMonitoredSetName(store.report)} traces to key (95% interval)`,
    "Plots",
  ];
  return renderTable("Combinations", ["No.", ...variedPaths.map((path) => FIELDS[path].label), ...resultHeaders], body);
}

function renderRepeats(store: Store, isDisabled: boolean): TemplateResult {
  const search = store.report?.search;
  const startSearch = (): Promise<void> => {
    const counts = (store.view.attackCounts.match(/[^\s,]+/g) ?? []).map(Number);
    if (counts.length > 0 && counts.every((count) => Number.isInteger(count) && count > 0))
      return store.startSearch(counts);
    throw createSettingsError("The numbers of attacks must be a list of whole numbers, such as 1, 5, 10.");
  };
  const figureOptions = {
    name: "repeats",
    title: "The search, by number of attacks",
    hint: "The paper's Figure 5: the curve that each search ended on. More attacks make it smoother.",
  };
  const handleChange = (event: Event): void => store.updateView({ attackCounts: getInputValue(event) });
  return html`<div class="action">
      <label for="attack-counts">Figure 5: the same search with each of these numbers of attacks per epoch</label>
      <input id="attack-counts" .value=${store.view.attackCounts} @change=${handleChange} />
      ${renderButton("Repeat the search", () => store.runAction(startSearch), { isDisabled })}
    </div>
    ${search?.repeats.length ? renderFigure(store, figureOptions, createRepeatsChart(search)) : nothing}`;
}

export function renderSearchTab(store: Store): TemplateResult {
  const { phase, text, isSearching = false } = store.status ?? {};
  const search = store.report?.search;
  const isDisabled = phase === "loading" || phase === "training" || isSearching || store.isAssessing;
  const introText =
    "Trains each combination in turn, and halts at the first whose rule fires. The grid starts as the paper's Table 2.";
  const grid = [...getGroupPaths("grid"), "workers", "search"] as const;
  return html`${search ? renderStaleNote(store.isSearchStale, "search") : nothing}
    <div class="action">
      <p data-testid="search-decision">${isSearching ? text : (search?.decision ?? introText)}</p>
      ${isSearching ? renderButton("Cancel the search", () => store.stop()) : renderButton("Start the search", () => store.startSearch(), { isDisabled })}
    </div>
    ${renderDetails("Edit the grid", html`<div class="questions">${grid.map((path) => renderField(store, path))}</div>`)}
    ${search ? renderCombinations(store, search) : nothing} ${renderRepeats(store, isDisabled)}`;
}
