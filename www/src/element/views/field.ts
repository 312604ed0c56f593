// Renders the form control for a setting from its entry in `FIELDS`.
import { html, type TemplateResult } from "lit";
import type { Rule } from "../../api/index.js";
import { FIELDS, isRulePath, type Field, type Path } from "../settings/fields.js";
import {
  createSettingsError,
  flatten,
  formatValue,
  parseValue,
  unflatten,
  validateValue,
  type Value,
} from "../settings/values.js";
import { getErrorAt } from "../state/errors.js";
import type { Store } from "../state/store.js";
import { renderCheckbox, renderInput, renderSelect, stepFromPlaceholder } from "./controls.js";
import { renderWithError } from "./notices.js";

const hasError = (store: Store, path: Path): boolean => getErrorAt(store, path) !== undefined;

function editField(store: Store, path: Path, value: Value): Promise<void> | void {
  if (!isRulePath(path)) return store.editValues({ [path]: value });
  const { stop: change } = unflatten<{ stop: Rule }>({ [path]: value });
  // v is a parameter of the greedy case only.
  return store.editRule(path === "stop.v" ? { ...change, case: value === null ? "soft" : "greedy" } : change);
}

/** `overrides` replaces properties of the field definition that depend on other settings. */
export const renderField = (store: Store, path: Path, overrides: Partial<Field> = {}): TemplateResult =>
  renderWithError(store, path, renderControl(store, path, overrides));

function renderControl(store: Store, path: Path, overrides: Partial<Field>): TemplateResult {
  const definition = { id: path, ...FIELDS[path], ...overrides };
  const { kind, options, isList } = definition;
  const value = store.inputs.values[path];
  const onChange = (value: Value): unknown => editField(store, path, value);
  if (kind === "range") return renderRange(store, path, definition);
  if (kind === "switch") return renderCheckbox(definition, value === true, onChange);
  if (options)
    return isList
      ? renderCheckboxGroup(store, path, definition)
      : renderSelect(definition, Object.entries(options), value, onChange);

  const getText = (): string => formatValue(store.inputs.values[path] ?? null).replaceAll(",", ", ");
  const handleChange = async (input: HTMLInputElement): Promise<void> => {
    await store.runAction(() => onChange(parseValue(path, input.validity.badInput ? "NaN" : input.value)));
    // Reset the input to the stored value, in case the edit was rejected.
    input.value = getText();
  };
  const listOptions = isList && { isText: true, placeholder: "not varied" };
  return renderInput({ ...definition, ...listOptions, isInvalid: hasError(store, path) }, getText(), handleChange);
}

/** For each entered range, which of its two bounds were left empty. */
const emptyBounds = new WeakMap<number[], boolean[]>();

/** An empty bound takes its placeholder's value, but its input stays empty for further typing. */
function renderRange(store: Store, path: Path, { label, placeholder }: Field): TemplateResult {
  const currentRange = store.inputs.values[path] as number[] | null;
  const placeholders =
    currentRange ?? (flatten(store.queries.getPlan()?.result?.settings ?? {})[path] as number[] | undefined);
  const handleChange = ({ currentTarget }: Event): Promise<void> => {
    const texts = Array.from((currentTarget as Element).querySelectorAll("input"), ({ value }) => value);
    const [from = 0, to] = texts.map((text, index) => (text ? Number(text) : placeholders?.[index]));
    return store.runAction(() => {
      if (!texts.some(Boolean)) return store.editValues({ [path]: null });
      if (to === undefined) throw createSettingsError(`${path} needs an end too.`, path);
      const bounds = [from, to];
      emptyBounds.set(
        bounds,
        texts.map((text) => text === ""),
      );
      store.editValues({ [path]: validateValue(path, bounds) });
    });
  };
  const renderBound = (name: string, index: number): TemplateResult =>
    html`<input
      type="number"
      aria-label="${label} ${name}"
      aria-invalid=${hasError(store, path)}
      placeholder=${placeholders?.[index] ?? placeholder}
      .value=${currentRange && !emptyBounds.get(currentRange)?.[index] ? String(currentRange[index]) : ""}
      @keydown=${stepFromPlaceholder}
      @pointerdown=${stepFromPlaceholder}
      @input=${stepFromPlaceholder}
    />`;
  const inputs = ["from", "to"].map(renderBound);
  return html`<div class="field range" @change=${handleChange}><span>${label}</span>${inputs}</div>`;
}

function renderCheckboxGroup(store: Store, path: Path, { label, options = {} }: Field): TemplateResult {
  const selected = store.inputs.values[path] as string[];
  const renderOption = ([name, text]: [string, string]): TemplateResult => {
    const toggle = (): void =>
      store.editValues({
        [path]: Object.keys(options).filter((other) => selected.includes(other) !== (other === name)),
      });
    return html`<label class="tick"
      ><input type="checkbox" .checked=${selected.includes(name)} @change=${toggle} />${text}</label
    >`;
  };
  return html`<div class="field" role="group" aria-label=${label}>
    <span>${label}</span>
    <div class="row">${Object.entries(options).map(renderOption)}</div>
  </div>`;
}
