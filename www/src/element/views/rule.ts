// The stopping rule's controls, below the GE curve. The w and v inputs are collapsed by default.
import { html, nothing, type TemplateResult } from "lit";
import { live } from "lit/directives/live.js";
import { defaults, type Case } from "../../api/index.js";
import { FIELDS } from "../settings/fields.js";
import { buildSettings } from "../state/inputs.js";
import { getVisibleFields } from "../state/errors.js";
import type { Store } from "../state/store.js";
import { renderField } from "./field.js";
import { renderDetails, type View } from "./components.js";

const CASE_DESCRIPTIONS: Record<Case, string> = {
  soft: "The area of hit starts where the curve first enters it.",
  greedy: "The curve must be in the area by a set number of traces.",
  best: "Training goes on while the attack improves.",
};

export function renderRule(store: Store): View {
  if (!store.isPanelEnabled("rule")) return nothing;
  const { case: selectedCase, v } = buildSettings(store.inputs).stop;
  // The greedy case's initial v is where the displayed curve enters the area of hit.
  const initialV = v ?? store.displayedEpoch?.v;
  const renderCaseOption = ([name, label]: [string, string]): TemplateResult => {
    const selectCase = (): unknown =>
      store.editRule({ case: name as Case, ...(name === "greedy" && initialV && { v: initialV }) });
    return html`<label
      ><input type="radio" name="case" .checked=${live(name === selectedCase)} @change=${selectCase} />${label}</label
    >`;
  };
  const patienceOverrides = {
    placeholder: String(defaults.patience[selectedCase]),
    ...(selectedCase === "best" && { help: "This many epochs without improvement stop the training." }),
  };
  const areaFields = getVisibleFields(store, "area").map((path) => renderField(store, path));
  return html`<div class="rule" data-testid="rule">
    <div>
      <div class="segments" role="radiogroup" aria-label="Case" aria-describedby="case-help">
        ${Object.entries(FIELDS["stop.case"].options ?? {}).map(renderCaseOption)}
      </div>
      <p class="help" id="case-help">${CASE_DESCRIPTIONS[selectedCase]}</p>
    </div>
    ${getVisibleFields(store, "rule").map((path) => renderField(store, path, path === "stop.patience" ? patienceOverrides : {}))}
    ${areaFields.length > 0 ? renderDetails("The area of hit, as numbers", html`<div class="rule">${areaFields}</div>`) : nothing}
  </div>`;
}
