// The traces tab: a preview of the traces and their leakage, available before training.
import { html, nothing } from "lit";
import type { Leaks } from "../../api/index.js";
import { formatNumber } from "../format.js";
import { createAlignedChart, createSnrChart, createTracesChart } from "../plots/traces.js";
import { getOptionLabel } from "../settings/fields.js";
import { buildSettings } from "../state/inputs.js";
import type { Store } from "../state/store.js";
import { renderFigure } from "./figure.js";
import {
  renderButton,
  renderCells,
  renderEmptyState,
  renderHelp,
  renderPendingQuery,
  renderTable,
  type View,
} from "./components.js";

function renderLeakingBytes(store: Store, { leaking }: Leaks, firstSample: number): View {
  if (leaking.length === 0) return nothing;
  const { target } = buildSettings(store.inputs);
  const rows = leaking.map(({ byte, value, masked, peak, sample }) => {
    const isTarget = byte === target.byte && value === target.value;
    const setTarget = (): void => store.editValues({ "target.byte": byte, "target.value": value });
    const action = isTarget
      ? "The target"
      : store.isPanelEnabled("target")
        ? renderButton(`Attack byte ${byte}`, setTarget)
        : "";
    const valueLabel = `${getOptionLabel("target.value", value)}${masked ? ", in masked shares" : ""}`;
    return html`<tr>
      ${renderCells(byte, valueLabel, formatNumber(peak), formatNumber(firstSample + sample), action)}
    </tr>`;
  });
  return renderTable(
    "Bytes that leak in this window",
    ["Leaking byte", "Value", "Peak SNR by Hamming weight", "At sample", "Target"],
    rows,
  );
}

function renderLeakage(store: Store): View {
  if (store.queries.isKeyMissing) return renderHelp("The signal-to-noise ratio needs a key.");
  const leaks = store.queries.getLeaks();
  const progressText = leaks.progress === undefined ? "" : ` ${Math.round(100 * leaks.progress)}%`;
  if (!leaks.result) return renderPendingQuery(leaks, `Measuring the leakage…${progressText}`);
  const [firstSample = 0] = buildSettings(store.inputs).subset.samples ?? [];
  const hint = `How much each sample depends on the value, over ${formatNumber(leaks.result.rows)} training traces.`;
  return html`${renderFigure(store, { name: "snr", title: "Signal-to-noise ratio (SNR)", hint, usesSelectedSource: true }, createSnrChart(leaks.result, firstSample))}
  ${renderLeakingBytes(store, leaks.result, firstSample)}`;
}

export function renderTracesTab(store: Store): View {
  const { queries, inputs } = store;
  if (!queries.canReadTraces) return renderEmptyState("The traces appear here once they can be read.");
  const preview = queries.getPreview();
  if (!preview.result) return renderPendingQuery(preview, "Reading the first traces…");
  const sampleCount = inputs.source?.inspection?.shape?.samples ?? Number(inputs.values["simulated.samples"]);
  const canSelectWindow = store.isPanelEnabled("data");
  const resetButton =
    canSelectWindow && store.inputs.values["subset.samples"]
      ? renderButton("Use all samples", () => store.editValues({ "subset.samples": null }))
      : nothing;
  const hint = canSelectWindow
    ? "Drag across the plot, or move its handles, to choose the window that the network sees."
    : undefined;
  const { aligned } = preview.result;
  const alignedOptions = {
    name: "aligned",
    title: "After alignment",
    hint: "The same traces, each moved to where it best fits the others.",
    usesSelectedSource: true,
  };
  return html`${renderFigure(store, { name: "traces", title: "Traces", hint, usesSelectedSource: true }, createTracesChart(store, preview.result, sampleCount))}
  ${resetButton}
  ${aligned ? renderFigure(store, alignedOptions, createAlignedChart(preview.result, aligned, sampleCount)) : nothing}
  ${renderLeakage(store)}`;
}
