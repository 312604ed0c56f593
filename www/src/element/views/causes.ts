// Data warnings and, after an inconclusive run, the likely causes with suggested settings.
import { html, nothing, type TemplateResult } from "lit";
import type { Cause, Report } from "../../api/index.js";
import { diffValues, flatten } from "../settings/values.js";
import type { Store } from "../state/store.js";
import { renderButton, renderNote, renderStaleNote, type View } from "./components.js";

function renderControlRun(store: Store, { control, settings }: Report): View {
  const canRun =
    store.status?.hasWeights && !store.isStale && !settings.shuffleLabels && store.isPanelEnabled("training");
  if (!control && !canRun) return nothing;
  const isBusy = control?.decision === null;
  const text = isBusy ? `Training on shuffled labels, epoch ${control.epochs + 1}…` : control?.decision;
  const onClick = (): Promise<void> => store.send({ type: isBusy ? "cancelControl" : "control" });
  return html`${renderStaleNote(control !== null && (store.isStale || !control.isOfThisRule), "control")}
    <div class="action">
      <p data-testid="control">
        <strong>Control.</strong> ${text ?? "The same run on shuffled labels shows what finding nothing looks like."}
      </p>
      ${isBusy || canRun ? renderButton(isBusy ? "Cancel the control" : "Run a control", onClick) : nothing}
    </div>`;
}

export function renderCauses(store: Store): View {
  const { report, status } = store;
  if (!report) return nothing;
  const canRetrain = store.isPanelEnabled("training") && store.queries.canReadTraces;
  const renderCause = ({ message, settings }: Cause): TemplateResult => {
    const applySuggestion = (): Promise<void> => {
      store.editValues(diffValues(flatten(settings ?? {}), flatten(report.settings)));
      return store.train();
    };
    return html`<li>
      <div class="action">
        <p>${message}</p>
        ${settings && canRetrain ? renderButton("Try this", applySuggestion) : nothing}
      </div>
    </li>`;
  };
  const checks = html`<div class="stack" data-testid="checks">
    ${report.warnings.map(({ message }) => renderNote(message))}
  </div>`;
  // Suggestions for a stale run would be misleading, even with a warning.
  const showAdvice = status?.phase === "done" && !store.isStale && report.causes.length > 0;
  const advice = html`<div class="card stack" data-testid="causes">
    <h2>Resistant device or faulty model? The likeliest causes</h2>
    <ol>
      ${report.causes.map(renderCause)}
    </ol>
    ${renderControlRun(store, report)}
  </div>`;
  const controlCard = report.control ? html`<div class="card stack">${renderControlRun(store, report)}</div>` : nothing;
  return html`${report.warnings.length > 0 ? checks : nothing} ${showAdvice ? advice : controlCard}`;
}
