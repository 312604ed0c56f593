// An audit's bytes: the 16-byte overview, the table, and the selected byte's details.
import { html, nothing, type TemplateResult } from "lit";
import { live } from "lit/directives/live.js";
import type { Audit } from "../../api/index.js";
import { formatCount, formatHex, formatNumber, formatTraceCount, formatTraceCountShort, METHODS } from "../format.js";
import { createLeakChart, createScoresChart } from "../plots/audit.js";
import { getOptionLabel } from "../settings/fields.js";
import { buildSettings } from "../state/inputs.js";
import { isPaperTarget, type AuditedByte } from "../state/byte-selection.js";
import type { Store } from "../state/store.js";
import { formatEngineSegments } from "./engines.js";
import { renderFigure } from "./figure.js";
import { renderButton, renderCells, renderHelp, renderIcon, renderTable, type View } from "./components.js";

const KEY_BYTES = [...Array(16).keys()];

const formatLeak = ({ value, isMasked }: AuditedByte): string =>
  value ? getOptionLabel("target.value", value) + (isMasked ? ", masked" : "") : "";

function formatByteStatus(auditedByte: AuditedByte | undefined): string {
  if (!auditedByte || auditedByte.state === "waiting") return "not attacked";
  const resultText = !auditedByte.isFound
    ? "not found"
    : auditedByte.guess === null
      ? "found"
      : formatHex(auditedByte.guess);
  return auditedByte.state === "training" ? `${resultText}, training` : resultText;
}

export function renderKeyBytes(store: Store, audit: Audit | null): TemplateResult {
  const renderCell = (byte: number): TemplateResult => {
    const auditedByte = audit?.bytes.find((candidate) => candidate.byte === byte);
    const { state = "waiting", isFound = false, guess = null, tracesToKey = null } = auditedByte ?? {};
    const cellContent =
      guess !== null ? formatHex(guess).slice(2) : isFound ? renderIcon("hit") : state === "waiting" ? "··" : "?";
    const traces = isFound ? tracesToKey : null;
    return html`<label class="cell byte is-${state} ${isFound ? "is-hit" : ""}">
      <input
        type="radio"
        name="byte"
        aria-label="Byte ${byte}: ${formatByteStatus(auditedByte)}${traces ? `, ${formatCount(traces, "trace")}` : ""}"
        ?disabled=${state === "waiting"}
        .checked=${live(byte === store.view.selectedByte)}
        @change=${(): unknown => auditedByte && store.selectByte(auditedByte)}
      />
      <small>${byte}</small><code>${cellContent}</code><small>${traces ? formatNumber(traces) : ""}</small>
    </label>`;
  };
  const bytes = audit?.bytes ?? [];
  const hints = [
    bytes.some(({ isFound, value }) => isFound && value !== "sbox") && "These bytes are those of the last round key.",
    bytes.some(({ isFound, tracesToKey }) => isFound && tracesToKey) && "Under each byte are the traces that it needs.",
    bytes.some(({ state }) => state !== "waiting") && "Pick a byte to see its leak and its candidates.",
  ];
  return html`<div class="bytes" role="radiogroup" aria-label="Key bytes">${KEY_BYTES.map(renderCell)}</div>
    ${renderHelp(hints.filter(Boolean).join(" "))}`;
}

export function renderByteTable({ bytes }: Audit): TemplateResult {
  const rows = bytes.map((auditedByte) => {
    const { byte, method, window, found, information } = auditedByte;
    const [samples, bits] = [
      window?.map(formatNumber).join(" to "),
      information === null ? "not measured" : formatNumber(information),
    ];
    return html`<tr>
      <th scope="row">${byte}</th>
      ${renderCells(formatByteStatus(auditedByte), formatLeak(auditedByte), samples, method && METHODS[method], found && formatTraceCountShort(found), bits)}
    </tr>`;
  });
  const headers = ["Byte", "Result", "Value", "Samples", "Attack", "Traces to key (95% interval)", "Bits per trace"];
  return renderTable("The key's bytes", headers, rows);
}

function renderTrainAction(store: Store, auditedByte: AuditedByte): View {
  if (!store.canSetTarget) return nothing;
  const { source } = store.inputs;
  const { target, subset } = buildSettings(store.inputs);
  const window = subset.samples ? `samples ${subset.samples.map(formatNumber).join(" to ")}` : "all samples";
  const targetParts = [
    getOptionLabel("target.value", target.value),
    getOptionLabel("target.leakage", target.leakage),
    window,
  ];
  const paperNote = isPaperTarget(auditedByte, source) ? " This is the paper's target in ASCAD's layout." : "";
  const keyNote =
    source?.beforeByteSelection && source.beforeByteSelection.mapping.key !== source.mapping.key
      ? " It uses the found key."
      : "";
  const handleTrain = async ({ target: button }: Event): Promise<void> => {
    (button as Element).closest(".results")?.querySelector(".picture")?.scrollIntoView({ block: "nearest" });
    if (target.byte !== auditedByte.byte) await store.selectByte(auditedByte);
    await store.train();
  };
  const text = `Train is set to byte ${target.byte}: ${targetParts.join(", ")}.${paperNote}${keyNote}`;
  return html`<div class="action">
    <p class="help" data-testid="aim">${text}</p>
    ${renderButton(`Train on byte ${auditedByte.byte}`, handleTrain, { icon: "play", isDisabled: store.status?.phase === "loading" })}
  </div>`;
}

export function renderSelectedByte(store: Store, audit: Audit): View {
  const { bytes, samples } = audit;
  const auditedByte = bytes.find(({ byte }) => byte === store.view.selectedByte);
  if (!auditedByte) return nothing;
  const { byte, method, found, information, leak, scores, stints } = auditedByte;
  const details = [
    formatLeak(auditedByte),
    method && METHODS[method] + (found ? `: ${formatTraceCount(found)}` : ""),
    information !== null && `Perceived information: ${formatCount(information, "bit")} per trace`,
    ...stints.map((segments, index) => `Network ${index + 1}: ${formatEngineSegments(segments)}`),
  ];
  const candidatesOptions = {
    name: "byte-candidates",
    title: `Candidates for byte ${byte}`,
    audit,
    auditedByte,
    containsKey: true,
  };
  const sentences = details.map((detail) => (detail ? `${detail}. ` : ""));
  return html`<div class="stack picked" data-testid="picked">
    <p><strong>Byte ${byte}: ${formatByteStatus(auditedByte)}.</strong> ${sentences}</p>
    <div class="figures small">
      ${leak.length > 0 ? renderFigure(store, { name: "byte-leak", title: `Leak of byte ${byte}`, audit, auditedByte }, createLeakChart(auditedByte, samples)) : nothing}
      ${scores.length > 0 ? renderFigure(store, candidatesOptions, createScoresChart(auditedByte)) : renderHelp("This audit holds no scores for the byte's candidates.")}
    </div>
    ${renderTrainAction(store, auditedByte)}
  </div>`;
}
