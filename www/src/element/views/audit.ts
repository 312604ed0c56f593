// The audit card: controls, the 16 key bytes, the decision and the key rank.
import { html, nothing, type TemplateResult } from "lit";
import type { Audit } from "../../api/index.js";
import { formatNumber, METHODS } from "../format.js";
import { createRankChart, getKeyNoun } from "../plots/audit.js";
import type { Store } from "../state/store.js";
import { renderByteTable, renderKeyBytes, renderSelectedByte } from "./bytes.js";
import { renderCopyButton } from "./copy.js";
import { ORIGIN_MESSAGES } from "./decision.js";
import { renderFigure } from "./figure.js";
import {
  renderButton,
  renderCloseButton,
  renderDetails,
  renderHelp,
  renderIcon,
  renderNote,
  renderProgress,
  renderStaleNote,
  type View,
} from "./components.js";

function renderControls(store: Store): TemplateResult {
  const { auditor } = store;
  const { status, isBusy } = auditor;
  const isPaused = status?.phase === "paused";
  const mainButton =
    isBusy && !isPaused
      ? renderButton("Pause the audit", () => auditor.sendControl("pause"), { icon: "pause" })
      : isPaused
        ? renderButton("Resume the audit", () => auditor.sendControl("resume"), { icon: "play" })
        : renderButton(status ? "Audit again" : "Start the audit", () => store.startAudit(), {
            icon: "key",
            isDisabled: !store.canAudit,
          });
  return html`<div class="row">
    ${mainButton}
    ${renderButton("Stop the audit", () => auditor.stop(), { icon: "stop", kind: "wordless", isDisabled: !isBusy })}
    ${status ? renderProgress("audit-progress", "Progress of the audit", status) : nothing}
  </div>`;
}

/** `label` describes `key`, and is omitted for the cipher key. */
function renderRecoveredKey(store: Store, key: string, label?: string): TemplateResult {
  const copyLabel = label ? `Copy: ${label}` : "Copy the key";
  return html`<div class="row">
    ${label} <code class="key" data-testid=${label ? "round-key" : "key"}>${key}</code>
    ${renderCopyButton(store, [copyLabel, "Key copied"], () => key, "copy")}
  </div>`;
}

function renderRoundKey(store: Store, { round, key, aes128Key }: Audit["roundKeys"][number]): TemplateResult[] {
  if (round !== null) return [renderRecoveredKey(store, key, `Round key ${round}`)];
  return [
    renderRecoveredKey(store, key, "Last round key"),
    renderRecoveredKey(store, aes128Key, "Key, if the cipher is AES-128"),
  ];
}

/** The verdict is hidden while a running audit is still inconclusive. */
function renderVerdict(store: Store, { verdict, verdictLabel, key, roundKeys }: Audit): TemplateResult {
  const verdictIcon = renderIcon(verdict === "recovered" ? "hit" : "unknown");
  const badge = html`<p class="verdict ${verdict}" data-testid="audit-verdict">${verdictIcon}${verdictLabel}</p>`;
  return html`<div class="row" aria-live="polite">
    ${store.auditor.isBusy && verdict === "inconclusive" ? nothing : badge}
    ${key === null ? roundKeys.map((roundKey) => renderRoundKey(store, roundKey)) : renderRecoveredKey(store, key)}
  </div>`;
}

function renderKeyPrivacyNote({ verdict, key, roundKeys }: Audit): View {
  if (key !== null || roundKeys.length > 0)
    return renderHelp("The key enters no link or storage, and no export unless you ask.");
  return renderHelp(verdict === "recovered" && "The key was not saved with this audit.");
}

function renderOutcome(store: Store, audit: Audit): TemplateResult {
  const { run, isBusy } = store.auditor;
  const { tracesToKey, bytes, data, profile, asked } = audit;
  const headline = html`<p class="figure-of-merit" data-testid="audit-headline">
    <b>${formatNumber(tracesToKey ?? 0)}</b> ${tracesToKey === 1 ? "trace" : "traces"} to the ${getKeyNoun(audit)}
  </p>`;
  const methods = [...new Set(bytes.flatMap(({ method }) => (method ? METHODS[method] : [])))].join(", ");
  const attacks = profile
    ? `The profile learnt from ${profile}`
    : asked.networks
      ? methods || "None"
      : "Closed-form only";
  return html`<div class="stack">
    ${tracesToKey ? headline : nothing}
    <p aria-live=${isBusy ? "off" : "polite"} data-testid="audit-decision">${audit.decision}</p>
    ${renderKeyPrivacyNote(audit)} ${renderHelp(run && ORIGIN_MESSAGES[run.origin])}
    <dl>
      <dt>Data</dt>
      <dd>${run?.source?.name ?? data.name}</dd>
      <dt>Attacks</dt>
      <dd data-testid="audit-attacks">${attacks}</dd>
    </dl>
  </div>`;
}

function renderResults(store: Store, audit: Audit): TemplateResult {
  const figureOptions = {
    name: "rank",
    title: `Rank of the ${getKeyNoun(audit)}`,
    hint: "How many keys an attacker would try before the right one.",
    audit,
  };
  return html`${renderVerdict(store, audit)} ${renderSelectedByte(store, audit)}
    <div class="figures outcome">
      ${renderOutcome(store, audit)}
      ${audit.rank ? renderFigure(store, figureOptions, createRankChart(audit, audit.rank)) : nothing}
    </div>
    ${audit.warnings.map(({ message }) => renderNote(message))}
    ${renderNote(store.page?.sessionCache.hasAuditSaveFailed ? "The browser would not store this audit. Export it before you reload." : null)}
    ${renderDetails("Each byte's count and information", renderByteTable(audit))}`;
}

export function renderAudit(store: Store): View {
  const { audit, status, isStale } = store.auditor;
  const { source, preset } = store.inputs;
  if (!store.isPanelEnabled("audit") || !(status ?? preset === "whole-key")) return nothing;
  return html`<section
    class="card stack audit ${isStale ? "is-stale" : ""}"
    data-testid="audit"
    aria-labelledby="audit-title"
  >
    <div class="heading">
      <h2 id="audit-title">The ${audit ? getKeyNoun(audit) : "whole key"}</h2>
      ${(audit ? audit.data.simulated : !source) ? html`<span class="tag">simulated</span>` : nothing}
      ${status ? renderCloseButton("Close the audit", () => store.auditor.close()) : nothing}
    </div>
    ${renderControls(store)} ${renderStaleNote(isStale, "audit")} ${renderKeyBytes(store, audit)}
    ${audit ? renderResults(store, audit) : nothing}
  </section>`;
}
