// The files' field tree, and the form that maps fields to roles.
import { html, nothing, type TemplateResult } from "lit";
import { guard } from "lit/directives/guard.js";
import type { Inspection, Mapping } from "../../api/index.js";
import { formatBytes, formatNumber } from "../format.js";
import { mergeFiles } from "../state/drop.js";
import type { Store } from "../state/store.js";
import { renderCheckbox, renderInput, renderSelect } from "./controls.js";
import { renderPairingSelect, renderRawFormatOptions } from "./format-options.js";
import {
  renderCells,
  renderCloseButton,
  renderDetails,
  renderFileInput,
  renderIcon,
  renderNote,
  renderTable,
  type View,
} from "./components.js";

const ROLES = {
  traces: "Traces",
  plaintexts: "Plaintexts",
  ciphertexts: "Ciphertexts",
  keys: "Keys",
  masks: "Masks",
  labels: "Labels",
};
const OFFSETS = { plaintextOffset: "Plaintext offset", ciphertextOffset: "Ciphertext offset", keyOffset: "Key offset" };
const SWITCHES = { transpose: "Each trace is a column", trim: "Trim to the shortest field" };
const getEntries = <Name extends string>(labels: Record<Name, string>): [Name, string][] =>
  Object.entries(labels) as [Name, string][];

function renderFieldTree({ fields, mapping }: Inspection): TemplateResult {
  const formatRoles = (id: string): string =>
    getEntries(ROLES)
      .flatMap(([role, label]) => (mapping[role] === id ? label : mapping.test?.[role] === id ? `Test ${role}` : []))
      .join(", ");
  const getGroup = (id = ""): string => id.slice(0, id.lastIndexOf("/") + 1);
  const rows = fields.map(({ id, shape, type, preview }, index) => {
    const group = getGroup(id);
    const startsGroup = group && group !== getGroup(fields[index - 1]?.id);
    return html`${
        startsGroup
          ? html`<tr>
              <th scope="rowgroup" colspan="5">${group}</th>
            </tr>`
          : nothing
      }
      <tr class=${group ? "leaf" : ""}>
        ${renderCells(id.slice(group.length), shape.map(formatNumber).join(" × "), type, formatRoles(id), html`<code>${preview}</code>`)}
      </tr>`;
  });
  return renderTable("Fields in the files", ["Field", "Shape", "Type", "Used as", "First values"], rows);
}

/** Changing the archive entry resets the field mapping, which is specific to an entry. */
function withEntry(mapping: Mapping, entry: string | undefined, isTest: boolean): Mapping {
  const { test } = mapping;
  if (isTest) return { ...mapping, test: entry || test?.key ? { key: test?.key, entry } : undefined };
  return { key: mapping.key, entry, test: test?.entry ? test : undefined };
}

/** Renders the form for the profiling set or, if `isTest`, for the test set. */
function renderMappingForm(store: Store, inspection: Inspection, isTest: boolean): TemplateResult {
  const selectSetMapping = (mapping: Mapping = {}): Mapping => (isTest ? mapping.test : mapping) ?? {};
  const [userMapping, detected] = [
    selectSetMapping(store.inputs.source?.mapping),
    selectSetMapping(inspection.mapping),
  ];
  const updateMapping = (change: Mapping): Promise<void> => {
    const current = store.inputs.source?.mapping;
    return store.setMapping(isTest ? { ...current, test: { ...current?.test, ...change } } : { ...current, ...change });
  };
  const getControlOptions = (name: keyof Mapping, label: string): { id: string; label: string } =>
    isTest ? { id: `test-${name}`, label: `Test set: ${label.toLowerCase()}` } : { id: `mapping-${name}`, label };
  const renderFieldSelect = (
    name: "entry" | keyof typeof ROLES,
    label: string,
    options: [string, string][],
  ): TemplateResult => {
    const detectLabel = userMapping[name] === undefined && detected[name] ? `Detected: ${detected[name]}` : "Detect";
    const selected = userMapping[name];
    // The selected field may not be in `options`: a link may name it by suffix, or its file may have been replaced.
    const unlisted: [string, string][] =
      selected && !options.some(([id]) => id === selected) ? [[selected, selected]] : [];
    const onChange = (id: string | undefined): Promise<void> =>
      name === "entry"
        ? store.setMapping(withEntry(store.inputs.source?.mapping ?? {}, id, isTest))
        : updateMapping({ [name]: id });
    return renderSelect(
      getControlOptions(name, label),
      [[undefined, detectLabel], ...unlisted, ...options],
      selected,
      onChange,
    );
  };
  const fields = inspection.fields.map(({ id }): [string, string] => [id, id]);
  const archiveEntries = inspection.entries.map(({ id, size }): [string, string] => [
    id,
    `${id} (${formatBytes(size)})`,
  ]);
  const fieldControls = [
    getEntries(ROLES).map(([role, label]) => renderFieldSelect(role, label, [["", "None"], ...fields])),
    renderInput(
      { ...getControlOptions("key", "Key in hex"), placeholder: "2b 7e 15 16 …", isText: true },
      userMapping.key ?? "",
      ({ value }) => updateMapping({ key: value.trim() || undefined }),
    ),
    getEntries(OFFSETS).map(([name, label]) =>
      renderInput(
        { ...getControlOptions(name, label), placeholder: String(detected[name] ?? 0) },
        String(userMapping[name] ?? ""),
        ({ value }) => updateMapping({ [name]: value ? Number(value) : undefined }),
      ),
    ),
    getEntries(SWITCHES).map(([name, label]) =>
      renderCheckbox(getControlOptions(name, label), detected[name] ?? false, (isChecked) =>
        updateMapping({ [name]: isChecked }),
      ),
    ),
  ];
  return html`<div class="questions">
    ${archiveEntries.length > 0 ? renderFieldSelect("entry", "File in the archive", archiveEntries) : nothing}
    ${fields.length > 0 ? fieldControls : nothing}
  </div>`;
}

export function renderMapping(store: Store): View {
  const { source } = store.inputs;
  if (!source?.inspection || !store.view.isMappingVisible || !store.acceptsDrops) return nothing;
  const { inspection, mapping: userMapping } = source;
  const addFiles = (added: File[]): Promise<void> => store.updateSource(mergeFiles(source, added));
  const updateMapping = (change: Mapping): Promise<void> =>
    store.setMapping({ ...store.inputs.source?.mapping, ...change });
  const { problem, warnings, fields } = inspection;
  return html`<div class="card stack" data-testid="mapping">
    <div class="heading">
      <h2>Which field is what?</h2>
      ${renderCloseButton("Close the fields", () => store.updateView({ isMappingVisible: false }))}
    </div>
    <div aria-live="polite" data-testid="question">
      ${problem ? renderNote(problem.message) : html`<p class="verdict recovered">${renderIcon("hit")}These fields can be read.</p>`}
    </div>
    ${warnings.map(({ message }) => renderNote(message))}
    ${renderRawFormatOptions(inspection, userMapping, updateMapping)}
    ${renderPairingSelect(inspection, userMapping, updateMapping)}
    ${guard([inspection], () => [
      fields.length > 0 ? renderFieldTree(inspection) : nothing,
      renderMappingForm(store, inspection, false),
      renderDetails("A test set in other fields or another file", renderMappingForm(store, inspection, true)),
    ])}
    <label class="button">${renderFileInput("more-files", addFiles)} Add another file</label>
  </div>`;
}
