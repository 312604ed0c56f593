// The decision card: the verdict and the summary table from Rust.
import { html, nothing, type TemplateResult } from "lit";
import type { Report } from "../../api/index.js";
import { formatHex, formatNumber, METHODS } from "../format.js";
import { getOptionLabel } from "../settings/fields.js";
import { buildSettings } from "../state/inputs.js";
import { getReportValues, getSearchValues, hasDifferentRule } from "../state/run.js";
import type { Store } from "../state/store.js";
import { formatSeed, formatTarget } from "./target-labels.js";
import { formatEngineSegments } from "./engines.js";
import { renderWithError } from "./notices.js";
import {
  renderButton,
  renderDetails,
  renderHelp,
  renderIcon,
  renderNote,
  renderStaleNote,
  type Icon,
  type View,
} from "./components.js";
import { renderSeedsButton, renderSeedSummary } from "./seeds.js";
import { renderSummary } from "./summary.js";

const VERDICT_ICONS: Record<Report["verdict"] | "partial", Icon> = {
  recovered: "hit",
  partial: "warning",
  inconclusive: "unknown",
  diverged: "warning",
};

export const ORIGIN_MESSAGES = {
  started: null,
  opened: "Opened from a saved run, without its traces.",
  restored: "Kept across a reload, without its traces.",
};

function renderSuggestedByte(byte: number | null | undefined): View {
  if (typeof byte !== "number") return nothing;
  return html`<div data-testid="points-to">
    <p>The traces point to <strong>${formatHex(byte)}</strong> for this byte.</p>
    ${renderHelp("That is shown only here, and is never saved.")}
  </div>`;
}

function renderVerdict(store: Store, report: Report): TemplateResult {
  const status = store.run?.study.status;
  if (status?.phase === "testing") return html`<p class="verdict">Testing…</p>`;
  // The "recovered" style is used only if the network's attack succeeded.
  const style = report.verdict === "recovered" && !report.summary.attacks[0]?.found ? "partial" : report.verdict;
  return html`<p class="verdict ${style}" data-testid="verdict">
      ${renderIcon(VERDICT_ICONS[style])}${report.summary.verdictLabel}
    </p>
    ${renderSuggestedByte(status?.pointsTo)}`;
}

/** Includes each engine's epoch range, unless one engine trained all epochs. */
const formatEngines = ({ engine, stints }: Report): string =>
  stints.every((segment) => segment.engine === engine)
    ? getOptionLabel("engine", engine)
    : formatEngineSegments(stints);

function renderMetadata(report: Report, fileNames?: string): TemplateResult {
  const { data, settings, baseline, engineReason } = report;
  const { target, training, subset } = settings;
  const formatRange = (range: [number, number] | null): string | undefined => range?.map(formatNumber).join(" to ");
  const sets = (["train", "validation", "test"] as const).filter((set) => subset[set]);
  const model = `${getOptionLabel("training.model", training.model)}, batch ${training.batchSize}, ${getOptionLabel("training.optimizer", training.optimizer)}`;
  const renderList = (entries: Record<string, string | null | undefined>): TemplateResult =>
    html`<dl>
      ${Object.entries(entries).map(([name, value]) =>
        value
          ? html`<dt>${name}</dt>
              <dd data-testid=${name.toLowerCase()}>${value}</dd>`
          : nothing,
      )}
    </dl>`;
  return html`<div class="facts">
    ${renderList({
      Data: fileNames ?? data.name,
      Target: formatTarget(target),
      Rows: sets.map((set) => `${set} ${formatRange(subset[set])}`).join("; "),
      Window: subset.samples && `samples ${formatRange(subset.samples)}`,
      Seed: formatSeed(settings),
    })}
    ${renderDetails(
      "Model and engine",
      renderList({
        Model: data.predictions ?? model,
        Baseline: baseline && `${METHODS[baseline.method]}: ${baseline.description}`,
        Engine: `${formatEngines(report)}. ${engineReason}`,
      }),
    )}
  </div>`;
}

function renderPendingDecision({ status, report, inputs }: Store): View {
  if (!status)
    return renderHelp("When the curve keeps to the area of hit, training stops, and the result appears here.");
  const { case: rule } = (report?.settings ?? buildSettings(inputs)).stop;
  const stopEpoch = report?.stopEpoch;
  const goal = rule === "best" ? "the attack to stop improving" : "enough hits in a row";
  return renderHelp(
    stopEpoch ? `The rule fired at epoch ${stopEpoch}, and training goes on past it.` : `Waiting for ${goal}.`,
  );
}

/** The search's decision text is valid only for its selected run, with the search's own rule. */
function renderSearchPosition(report: Report): View {
  if (!report.search) return nothing;
  const { shown, chosen, rows, decision } = report.search;
  const isSelected = shown === chosen && !hasDifferentRule(getSearchValues(report), getReportValues(report));
  return html`<p>${isSelected ? decision : `This is combination ${shown + 1} of ${rows.length} in the search.`}</p>`;
}

export function renderDecision(store: Store): TemplateResult {
  const { run, report, isStale } = store;
  const finalReport = store.isDecided ? report : null;
  const canContinue = store.status?.canGoOn && store.view.panels?.length !== 0;
  const continueTraining = ({ target }: Event): Promise<void> => {
    // Move the focus, because this button is about to be removed.
    (target as Element).closest(".root")?.querySelector<HTMLElement>("button.main")?.focus({ preventScroll: true });
    store.updateView({ selectedEpoch: undefined });
    return store.send({ type: "keepTraining" }, { type: "resume" });
  };
  const actions = html`<div class="row">
    ${canContinue ? renderButton("Keep training", continueTraining, { icon: "play" }) : nothing}
    ${renderSeedsButton(store)}
  </div>`;
  return html`<div class="card stack decision ${isStale ? "is-stale" : ""}" tabindex="-1">
    <h2>Decision</h2>
    ${renderStaleNote(isStale, "run")}
    ${finalReport ? [renderVerdict(store, finalReport), renderSummary(finalReport.summary), renderSeedSummary(store), renderSearchPosition(finalReport)] : renderPendingDecision(store)}
    <p class="visually-hidden" role="status" data-testid="decision">${finalReport?.decision}</p>
    ${renderWithError(store, "decision", actions)} ${renderHelp(run && ORIGIN_MESSAGES[run.origin])}
    ${renderNote(store.page?.sessionCache.hasRunSaveFailed ? "The browser would not store this run. Export it before you reload." : null)}
    ${report ? renderMetadata(report, run?.source?.name) : nothing}
  </div>`;
}
