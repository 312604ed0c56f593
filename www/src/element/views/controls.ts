// Generic labelled form controls, independent of the store.
import { html, nothing, type TemplateResult } from "lit";
import { live } from "lit/directives/live.js";

interface ControlOptions {
  id: string;
  label: string;
  help?: string;
}

interface InputOptions extends ControlOptions {
  placeholder?: string;
  step?: number;
  isText?: boolean;
  isInvalid?: boolean;
}

const getHelpId = ({ id, help }: ControlOptions): string | typeof nothing => (help ? `${id}-help` : nothing);

const renderLabelledControl = (control: ControlOptions, element: TemplateResult): TemplateResult =>
  html`<div class="field">
    <label for=${control.id}>${control.label}</label>
    ${element} ${control.help ? html`<p class="help" id=${getHelpId(control)}>${control.help}</p>` : nothing}
  </div>`;

export function renderCheckbox(
  control: ControlOptions,
  isChecked: boolean,
  onChange: (isChecked: boolean) => unknown,
): TemplateResult {
  const handleChange = ({ target }: Event): unknown => onChange((target as HTMLInputElement).checked);
  return renderLabelledControl(
    control,
    html`<input
      id=${control.id}
      type="checkbox"
      aria-describedby=${getHelpId(control)}
      .checked=${isChecked}
      @change=${handleChange}
    />`,
  );
}

export function renderSelect<Value extends string | undefined>(
  control: ControlOptions,
  options: [Value, string][],
  selected: unknown,
  onChange: (value: Value) => unknown,
): TemplateResult {
  const handleChange = ({ target }: Event): unknown =>
    onChange(options[(target as HTMLSelectElement).selectedIndex]![0]);
  return renderLabelledControl(
    control,
    html`<select id=${control.id} aria-describedby=${getHelpId(control)} @change=${handleChange}>
      ${options.map(([value, text]) => html`<option value=${value ?? nothing} .selected=${live(value === selected)}>${text}</option>`)}
    </select>`,
  );
}

const emptyInputs = new WeakSet<HTMLInputElement>();

/**
 * Browsers step an empty number input from 0. This steps it from the default in its placeholder. Register it for
 * keydown, pointerdown and input.
 */
export function stepFromPlaceholder(event: Event): void {
  const input = event.target as HTMLInputElement;
  if (event.type !== "input") return void (input.value === "" ? emptyInputs.add(input) : emptyInputs.delete(input));
  // A step is a plain Event in Chromium and WebKit, and a replacement in Firefox.
  const isStep = !(event instanceof InputEvent) || event.inputType === "insertReplacementText";
  const steppedValue = Number(input.placeholder || NaN) + input.valueAsNumber;
  if (emptyInputs.delete(input) && isStep && Number.isFinite(steppedValue)) input.valueAsNumber = steppedValue;
}

export const renderInput = (
  control: InputOptions,
  text: string,
  onChange: (input: HTMLInputElement) => unknown,
): TemplateResult =>
  renderLabelledControl(
    control,
    html`<input
      id=${control.id}
      type=${control.isText ? "text" : "number"}
      step=${control.isText ? nothing : (control.step ?? "any")}
      autocomplete="off"
      spellcheck="false"
      placeholder=${control.placeholder ?? nothing}
      aria-describedby=${getHelpId(control)}
      aria-invalid=${control.isInvalid ?? false}
      .value=${text}
      @keydown=${stepFromPlaceholder}
      @pointerdown=${stepFromPlaceholder}
      @input=${stepFromPlaceholder}
      @change=${({ target }: Event): unknown => onChange(target as HTMLInputElement)}
    />`,
  );
