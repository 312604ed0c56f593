// Data source selection, and the run's resource estimate.
import { html, nothing, type TemplateResult } from "lit";
import { live } from "lit/directives/live.js";
import { formatBytes, formatCount, formatNumber } from "../format.js";
import { replacePathsWithLabels } from "../settings/fields.js";
import { isIncomplete } from "../state/drop.js";
import { findInvalidField } from "../state/errors.js";
import type { Source } from "../state/source.js";
import type { Store } from "../state/store.js";
import { renderCheckbox, renderInput } from "./controls.js";
import { renderField } from "./field.js";
import { renderWithError } from "./notices.js";
import {
  renderButton,
  renderCloseButton,
  renderFileInput,
  renderHelp,
  renderIcon,
  renderNote,
  type View,
} from "./components.js";

function renderPlanSummary(store: Store): View {
  const plan = store.queries.getPlan();
  if (plan?.error)
    return findInvalidField(store, plan.error) ? nothing : renderNote(replacePathsWithLabels(plan.error.message));
  if (!plan?.result) return plan ? html`<p class="help plan">Working out what a run would take…</p>` : nothing;
  const { settings, memoryBytes } = plan.result;
  const { subset } = settings;
  const [train, validation, test, samples] = [subset.train, subset.validation, subset.test, subset.samples].map(
    (range) => formatNumber(range ? range[1] - range[0] : 0),
  );
  const sizes = `${train} traces to train on, ${validation} to validate and ${test} to test, of ${samples} samples.`;
  return html`<p class="help plan" data-testid="plan">${sizes} Needs about ${formatBytes(memoryBytes)} of memory.</p>`;
}

function describeSource({ inspection, url }: Source): string {
  if (!inspection) return url ? "Downloaded when you press Train" : "Not loaded. Drop the files to train on them.";
  const { format, shape } = inspection;
  return shape ? `${format}, ${formatNumber(shape.rows)} × ${formatNumber(shape.samples)}` : format;
}

/** Files without a key do not open the mapping form, so the key input is also rendered here. */
function renderKeyInput(store: Store): View {
  const { source } = store.inputs;
  const isTyped = source?.mapping.key !== undefined && !source.beforeByteSelection;
  if (!source || store.view.isMappingVisible || !(store.queries.isKeyMissing || isTyped)) return nothing;
  const helpText = isTyped
    ? undefined
    : "These files hold no key. Train needs one: type it, drop its file, or let an audit find it.";
  return renderInput(
    { id: "typed-key", label: "Key in hex", placeholder: "2b 7e 15 16 …", isText: true, help: helpText },
    source.mapping.key ?? "",
    ({ value }) => store.setMapping({ ...source.mapping, key: value.trim() || undefined }),
  );
}

function renderProfile(store: Store): View {
  const name = store.auditor.profile?.name;
  if (name === undefined) return nothing;
  return html`<div class="action" data-testid="profile">
    ${renderHelp(`Audits attack with the profile ${name}.`)}
    ${renderCloseButton("Remove the profile", () => store.removeProfile())}
  </div>`;
}

export function renderDropZone(store: Store): TemplateResult {
  const { userSource } = store.inputs;
  const prompt = userSource && isIncomplete(userSource) ? "Drop or choose more files" : "Drop or choose files";
  return html`<label class="drop ${store.view.isDropping ? "is-over" : ""}">
    ${renderFileInput("files", (files) => store.loadDroppedFiles(files))} ${renderIcon("drop")}
    <strong>${prompt}</strong>
  </label>`;
}

const renderFileActions = (store: Store): TemplateResult =>
  html`${renderHelp("Drop HDF5, NumPy, MATLAB, CSV, trs, trc, raw or zip files, a folder or an export anywhere here.")}
    <div class="row">
      <label class="button">
        ${renderFileInput("folder", (files) => store.loadDroppedFiles(files), { isDirectory: true })} Choose a folder
      </label>
      ${store.inputs.userSource ? renderButton("Start again", () => store.removeFiles()) : nothing}
    </div>`;

export function renderSource(store: Store): TemplateResult {
  const { source: selected, userSource, values, pendingUrl } = store.inputs;
  const renderOption = (source: Source | undefined, title: string, detail: string): TemplateResult =>
    html`<label class="option">
      <input
        type="radio"
        name="source"
        .checked=${live(source === selected && !pendingUrl)}
        @change=${(): void => store.selectSource(source)}
      />
      <span>${title}<span class="help">${detail}</span></span>
    </label>`;
  const device = `${values["simulated.masked"] ? "Masked" : "Unmasked"}, ${formatCount(Number(values["simulated.traces"]), "trace")}`;
  const userOptions = [...new Set([userSource, selected])].map((source) =>
    source?.name ? renderOption(source, source.name, describeSource(source)) : nothing,
  );
  const [first, ...rest] = userSource?.predictions ?? [];
  const predictions = first && (rest.length > 0 ? `${first.name} and ${formatNumber(rest.length)} more` : first.name);
  const predictionsText = `Predictions: ${predictions}. ${userSource?.name ? "" : "Now drop the traces' metadata."}`;
  const toggleFields = (): void => store.updateView({ isMappingVisible: !store.view.isMappingVisible });
  const openTracesTab = ({ target }: Event): void => {
    const tab = (target as Element).closest(".root")?.querySelector<HTMLElement>("#traces-tab");
    tab?.click();
    tab?.focus();
    tab?.scrollIntoView({ block: "center" });
  };
  const removePredictions = (): Promise<void> => store.updateSource({ predictions: [] });
  return html`<div class="card stack" data-testid="source">
    <h2>Traces</h2>
    ${renderOption(undefined, "Simulated AES device", device)} ${userOptions}
    ${selected?.inspection ? html`<div class="row">${renderButton(store.view.isMappingVisible ? "Hide fields" : "Show fields", toggleFields)} ${store.isPanelEnabled("explore") && store.queries.canReadTraces ? html`<button @click=${openTracesTab}>See the traces</button>` : nothing}</div>` : nothing}
    ${predictions ? html`<div class="action">${renderHelp(predictionsText)} ${renderCloseButton("Remove the predictions", removePredictions)}</div>` : nothing}
    ${renderProfile(store)} ${renderPlanSummary(store)} ${renderField(store, "align")}
    ${renderWithError(store, "source", [renderKeyInput(store), renderFileActions(store)])}
  </div>`;
}

export function renderUrlForm(store: Store): TemplateResult {
  const handleSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    void store.loadUrl(new FormData(event.target as HTMLFormElement).get("url") as string);
  };
  const checkboxOptions = {
    id: "links-typed-url",
    label: "Put the address in links",
    help: "Check first that it holds no key or password.",
  };
  return html`<form class="stack" @submit=${handleSubmit}>
    <input name="url" type="url" required aria-label="Address of a trace file" placeholder="https://…/ASCAD.h5" />
    <button>Download</button>
    <p class="help">Its server must let other sites read it (CORS).</p>
    ${store.page ? renderCheckbox(checkboxOptions, store.view.includeTypedUrlInLink ?? false, (includeTypedUrlInLink) => store.updateView({ includeTypedUrlInLink })) : nothing}
  </form>`;
}

export const renderPredictionsForm = (store: Store): TemplateResult =>
  html`<p class="help">
      Probabilities for the test traces, as .npy files: one array, or one an epoch. Drop the traces' metadata too.
    </p>
    <label class="button">
      ${renderFileInput("predictions", (predictions) => store.updateSource({ predictions }))} Choose predictions
    </label>`;
