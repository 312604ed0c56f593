// The toolbar: Train, Pause, Step, Reset and Audit buttons, and the progress bar.
import { html, nothing, type TemplateResult } from "lit";
import type { Store } from "../state/store.js";
import { renderButton, renderNote, renderProgress, type View } from "./components.js";

function renderMainButton(store: Store): TemplateResult {
  const { status, isAssessing } = store;
  const buttonOptions = { icon: "play", kind: "main", isDisabled: !store.canStart } as const;
  if (status?.phase === "training")
    return renderButton("Pause", () => store.send({ type: "pause" }), { ...buttonOptions, icon: "pause" });
  if (status?.phase === "paused" && (status.isSearching || !store.isStale))
    return renderButton("Resume", () => store.send({ type: "resume" }), buttonOptions);
  const isSearch = store.inputs.values.search && !isAssessing;
  return renderButton(
    isAssessing ? "Assess" : "Train",
    () => (isSearch ? store.startSearch() : store.train()),
    buttonOptions,
  );
}

/** Step starts a new run only if that does not discard a run with the current inputs. */
function renderStepButton(store: Store): TemplateResult {
  const { status, isDecided } = store;
  const startsNewRun = !store.run || (store.isStale && status?.phase !== "training");
  const isExhausted = !startsNewRun && isDecided && !status?.canGoOn;
  const handleStep = (): Promise<void> => {
    store.updateView({ selectedEpoch: undefined });
    return startsNewRun ? store.train({ singleStep: true }) : store.send({ type: isDecided ? "oneMore" : "step" });
  };
  const isDisabled = !store.canStart || status?.isSearching || store.isAssessing || isExhausted;
  return renderButton("Step", handleStep, { icon: "step", isDisabled });
}

/** On a narrow screen the decision card is outside the viewport. */
function renderDecisionLink({ isDecided, report }: Store): View {
  if (!isDecided || !report) return nothing;
  const focusDecision = ({ target }: Event): void =>
    (target as Element).closest(".root")?.querySelector<HTMLElement>(".decision")?.focus();
  return html`<div class="cue">${renderButton("See the decision", focusDecision, { icon: "down" })}</div>`;
}

export function renderToolbar(store: Store): TemplateResult {
  const { status, inputs } = store;
  const isLoading = status?.phase === "loading";
  const isBusy = isLoading || (status !== undefined && !store.isDecided);
  const isMinimal = store.view.panels?.length === 0;
  const readyText = `Ready, with ${inputs.source?.name ?? "a simulated AES device"}`;
  const text = status?.text ?? (inputs.pendingUrl ? "Waiting for your answer about the link's traces" : readyText);
  return html`<div class="transport">
      ${renderMainButton(store)} ${isMinimal ? nothing : renderStepButton(store)}
      ${isMinimal && !isLoading ? nothing : renderButton(isLoading ? "Cancel" : "Stop", () => store.stop(), { icon: "stop", isDisabled: !isBusy })}
      ${isMinimal ? nothing : renderButton("Reset", () => store.reset(), { icon: "reset", isDisabled: !status && !store.auditor.status })}
      ${store.isPanelEnabled("audit") ? renderButton("Audit", () => store.startAudit(), { icon: "key", isDisabled: !store.canAudit }) : nothing}
      ${renderProgress("progress", "Progress", { ...status, text })} ${isMinimal ? nothing : renderDecisionLink(store)}
    </div>
    ${renderNote(status?.slow ?? store.queries.getPlan()?.result?.slow)}`;
}
