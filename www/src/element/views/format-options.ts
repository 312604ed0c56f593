// Format-specific options: the layout of raw samples, and the pairing of numbered files with rows.
import { html, nothing, type TemplateResult } from "lit";
import type { Inspection, Mapping } from "../../api/index.js";
import { formatNumber } from "../format.js";
import { renderInput, renderSelect } from "./controls.js";
import { renderButton, renderCells, renderTable, type View } from "./components.js";

type MappingUpdater = (change: Mapping) => unknown;

const PAIRINGS: [Mapping["pairing"], string][] = [
  [undefined, "Choose"],
  ["in-order", "In order: the rows have no gaps"],
  ["from-0", "By number: file 0 has the first row"],
  ["from-1", "By number: file 1 has the first row"],
];

export function renderRawFormatOptions(
  { problem, rawShapes, mapping }: Inspection,
  userMapping: Mapping,
  updateMapping: MappingUpdater,
): View {
  const isConfigured = userMapping.sampleType !== undefined || userMapping.samples !== undefined;
  if (problem?.code !== "choose-sample-type" && !isConfigured) return nothing;
  const renderShapeRow = ({ sampleType, samples, rows, preview }: Inspection["rawShapes"][number]): TemplateResult => {
    const isSelected = sampleType === userMapping.sampleType && samples === (userMapping.samples ?? mapping.samples);
    const label = `${sampleType}, ${formatNumber(rows)} × ${formatNumber(samples)}`;
    return html`<tr>
      ${renderCells(
        renderButton(label, () => updateMapping({ sampleType, samples }), { icon: isSelected ? "hit" : undefined }),
        html`<code>${preview}</code>`,
      )}
    </tr>`;
  };
  return html`${rawShapes.length > 0 ? renderTable("Readings that fit the file's size", ["Type, traces × samples", "First samples"], rawShapes.map(renderShapeRow)) : nothing}
    <div class="questions">
      ${renderInput({ id: "mapping-sampleType", label: "Sample type", placeholder: "i8, u8, i16, f32, f32be …", isText: true }, userMapping.sampleType ?? "", ({ value }) => updateMapping({ sampleType: value.trim() || undefined }))}
      ${renderInput({ id: "mapping-samples", label: "Samples in a trace", placeholder: String(mapping.samples ?? "Detect"), step: 1 }, String(userMapping.samples ?? ""), ({ value }) => updateMapping({ samples: value ? Number(value) : undefined }))}
    </div>`;
}

export function renderPairingSelect(
  { problem }: Inspection,
  { pairing }: Mapping,
  updateMapping: MappingUpdater,
): View {
  if (problem?.code !== "numbering-gaps" && pairing === undefined) return nothing;
  return html`<div class="questions wide">
    ${renderSelect({ id: "mapping-pairing", label: "Pair the files with rows" }, PAIRINGS, pairing, (pairing) => updateMapping({ pairing }))}
  </div>`;
}
