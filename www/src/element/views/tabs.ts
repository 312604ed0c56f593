// The detail tabs. Only the active tab is rendered, so only it starts queries.
import { html, nothing, type TemplateResult } from "lit";
import type { Store } from "../state/store.js";
import type { Tab } from "../state/view.js";
import { renderAttackTab } from "./attack.js";
import { renderEpochsTab } from "./epochs.js";
import { renderExportTab } from "./export.js";
import { renderWithError } from "./notices.js";
import type { View } from "./components.js";
import { renderSearchTab } from "./search.js";
import { renderTracesTab } from "./traces.js";

const TABS: { name: Tab; title: string; isAvailable: (store: Store) => unknown; render: (store: Store) => View }[] = [
  {
    name: "epochs",
    title: "Epochs",
    isAvailable: (store) => store.isPanelEnabled("explore") || store.isPanelEnabled("compare"),
    render: renderEpochsTab,
  },
  {
    name: "attack",
    title: "The attack",
    isAvailable: (store) => store.isPanelEnabled("explore"),
    render: renderAttackTab,
  },
  {
    name: "traces",
    title: "Traces and leakage",
    isAvailable: (store) => store.isPanelEnabled("explore"),
    render: renderTracesTab,
  },
  {
    name: "search",
    title: "Grid search",
    isAvailable: (store) =>
      store.isLessonPanelEnabled("search", "greedy") ||
      (store.isPanelEnabled("search") && (store.inputs.values.search || store.report?.search)),
    render: renderSearchTab,
  },
  { name: "export", title: "Export", isAvailable: (store) => store.isPanelEnabled("export"), render: renderExportTab },
];

export function renderTabs(store: Store): View {
  const availableTabs = TABS.filter(({ isAvailable }) => isAvailable(store));
  // Default to the last tab, which starts no query and draws no chart, or to the first if the host set `panels`.
  const activeTab =
    availableTabs.find(({ name }) => name === store.view.tab) ?? availableTabs.at(store.view.panels ? 0 : -1);
  if (!activeTab) return nothing;
  const handleKeyDown = (event: KeyboardEvent): void => {
    const activeIndex = availableTabs.indexOf(activeTab);
    const nextIndex = { ArrowLeft: activeIndex - 1, ArrowRight: activeIndex + 1, Home: 0, End: -1 }[event.key];
    if (nextIndex === undefined) return;
    event.preventDefault();
    const tab = (event.currentTarget as Element).children[
      (nextIndex + availableTabs.length) % availableTabs.length
    ] as HTMLElement;
    tab.focus();
    tab.click();
  };
  const renderTab = ({ name, title }: (typeof TABS)[number]): TemplateResult =>
    html`<button
      role="tab"
      id="${name}-tab"
      aria-controls="tab-panel"
      aria-selected=${name === activeTab.name}
      tabindex=${name === activeTab.name ? 0 : -1}
      @click=${(): void => store.updateView({ tab: name })}
    >
      ${title}
    </button>`;
  return html`<div class="card stack">
    <div role="tablist" aria-label="Closer looks" @keydown=${handleKeyDown}>${availableTabs.map(renderTab)}</div>
    <div role="tabpanel" id="tab-panel" aria-labelledby="${activeTab.name}-tab">
      ${renderWithError(store, "tab", activeTab.render(store))}
    </div>
  </div>`;
}
