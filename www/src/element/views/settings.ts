// The settings column. All sections except the data source are collapsed by default.
import { html, nothing } from "lit";
import type { Group } from "../settings/groups.js";
import { getVisibleFields } from "../state/errors.js";
import type { Store } from "../state/store.js";
import { renderComputerTest } from "./engines.js";
import { renderField } from "./field.js";
import { renderWithError } from "./notices.js";
import { renderDetails, renderHelp, type View } from "./components.js";
import { renderPredictionsForm, renderSource, renderUrlForm } from "./source.js";

const SUBSET_HELP =
  "From the first row or sample up to, but without, the second. Rows count through the profiling traces, then the attack traces.";

export function renderSettings(store: Store): View {
  const renderGroup = (title: string, name: Group, extraContent: View = nothing): View => {
    const fields = getVisibleFields(store, name).map((path) => renderField(store, path));
    return fields.length > 0
      ? renderDetails(title, [fields, extraContent], () => store.updateView({ hasInteracted: true }))
      : nothing;
  };
  const hasData = store.isPanelEnabled("data");
  const sections = [
    renderGroup("Simulated device", "device"),
    renderGroup("Subset", "subset", renderHelp(SUBSET_HELP)),
    renderGroup("Target", "target"),
    renderGroup("Training", "training", renderComputerTest(store)),
    renderGroup("Attacks", "attacks"),
    hasData ? renderDetails("Traces from a URL", renderWithError(store, "url", renderUrlForm(store))) : nothing,
    hasData
      ? renderDetails("Predictions made elsewhere", renderWithError(store, "predictions", renderPredictionsForm(store)))
      : nothing,
  ];
  if (sections.every((section) => section === nothing)) return nothing;
  return html`<div class="settings">
    ${hasData ? renderSource(store) : nothing}
    <div class="card folds">${sections}</div>
  </div>`;
}
