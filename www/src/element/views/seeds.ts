// Repeats the displayed run with several seeds.
import { html, nothing } from "lit";
import { createSeedVariationChart } from "../plots/entropy.js";
import type { Store } from "../state/store.js";
import { renderFigure } from "./figure.js";
import { renderButton, renderStaleNote, type View } from "./components.js";

const SEED_COUNT = 8;

export function renderSeedsButton(store: Store): View {
  const { status, report, isStale } = store;
  const pending = report?.spread?.pending;
  const canRepeat = status?.phase === "done" && status.hasWeights && !isStale && store.isPanelEnabled("training");
  if (!pending && !canRepeat) return nothing;
  const onClick = (): Promise<void> =>
    store.send(pending ? { type: "cancelSeeds" } : { type: "repeatSeeds", count: SEED_COUNT });
  return renderButton(pending ? `Cancel the ${pending} left` : `Repeat over ${SEED_COUNT} seeds`, onClick, {
    icon: pending ? "stop" : "reset",
  });
}

export function renderSeedSummary({ report }: Store): View {
  const seedVariation = report?.spread;
  if (!seedVariation?.isOfThisRule) return nothing;
  const text = seedVariation.runs.length > 0 ? seedVariation.decision : "Training under other seeds…";
  return html`<p data-testid="spread"><strong>${text}</strong></p>`;
}

export function renderSeedFigure(store: Store): View {
  const seedVariation = store.report?.spread;
  if (!seedVariation?.traces.length) return nothing;
  const figureOptions = {
    name: "seeds",
    title: "GE on the test set, over seeds",
    hint: "The same traces and settings, with other first weights and other attacks.",
  };
  return html`<div class="card stack">
    ${renderStaleNote(store.isStale || !seedVariation.isOfThisRule, "band")}
    ${renderFigure(store, figureOptions, createSeedVariationChart(seedVariation))}
  </div>`;
}
