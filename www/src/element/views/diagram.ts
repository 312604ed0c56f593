// The overview diagram of the attack: traces, network, 256 candidates and key byte.
import { html, nothing, svg, type TemplateResult } from "lit";
import { guard } from "lit/directives/guard.js";
import { layers, type Glimpse } from "../../../generated/types/index.js";
import type { Preview, Report } from "../../api/index.js";
import { formatCount, formatHex, formatNumber } from "../format.js";
import {
  createNetworkPaths,
  createPlaceholderTraces,
  createPlaceholderTrajectories,
  createTracePaths,
  createTrajectoryPaths,
} from "../plots/diagram.js";
import { getOptionLabel } from "../settings/fields.js";
import { buildSettings } from "../state/inputs.js";
import type { Store } from "../state/store.js";
import { renderHelp, type View } from "./components.js";
import { renderDropZone } from "./source.js";

type Settings = Report["settings"];

const CLASS_COUNTS = { identity: 256, "hamming-weight": 9, bit: 2 };

const renderSvg = (content: unknown): TemplateResult =>
  html`<svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">${content}</svg>`;

const renderPath = (className: string, pathData: string): TemplateResult =>
  svg`<path class=${className} d=${pathData} />`;

const renderStage = (
  name: string,
  title: string,
  tag: string | false,
  graphic: unknown,
  caption: string,
  extraContent: View = nothing,
): TemplateResult =>
  html`<div class="stage" data-testid="picture-${name}">
    <div class="heading">
      <h2>${title}</h2>
      ${tag ? html`<span class="tag">${tag}</span>` : nothing} ${extraContent}
    </div>
    <div class="art">${graphic}</div>
    ${renderHelp(caption)}
  </div>`;

function createWindowPaths({ positions, values, aligned }: Preview, [from, to]: [number, number]): string {
  const windowIndices = [...positions.keys()].filter((index) => positions[index]! >= from && positions[index]! < to);
  const xFractions = windowIndices.map((index) => (positions[index]! + 0.5 - from) / (to - from));
  return createTracePaths(
    xFractions,
    (aligned ?? values).map((trace) => windowIndices.map((index) => trace[index]!)),
  );
}

function renderTraces(store: Store, { subset }: Settings, epochPreview?: Glimpse): TemplateResult {
  const { queries, inputs } = store;
  const preview = queries.isInUse && queries.canReadTraces ? queries.getPreview().result : undefined;
  const window = subset.samples ?? [0, (preview?.positions.at(-1) ?? 0) + 1];
  const saliency = (preview && epochPreview?.attention) ?? [];
  const width = 100 / saliency.length;
  const renderSaliency = (): TemplateResult[] =>
    saliency.map(
      (opacity, index) => svg`<rect x=${index * width} width=${width} height="100" opacity=${opacity.toFixed(2)} />`,
    );
  const renderLines = (): TemplateResult =>
    renderPath("trace", preview ? createWindowPaths(preview, window) : createPlaceholderTraces());
  const graphic = renderSvg([
    guard([preview, epochPreview], renderSaliency),
    guard([preview, String(window)], renderLines),
  ]);
  const caption =
    saliency.length > 0
      ? "The shade is where the network looks: its input gradient."
      : "A chip's power draw, during three encryptions.";
  const tag = preview ? !inputs.source && "simulated" : "sketch";
  return renderStage(
    "traces",
    "Power traces",
    tag,
    graphic,
    caption,
    store.isPanelEnabled("data") ? renderDropZone(store) : nothing,
  );
}

function renderNetwork(
  store: Store,
  { training: { model }, target }: Settings,
  epochPreview?: Glimpse,
): TemplateResult {
  const graphic = guard([model, target.leakage], () => {
    const { edges, units } = createNetworkPaths([...layers[model], CLASS_COUNTS[target.leakage]]);
    return renderSvg([renderPath("edges", edges), renderPath("pulses", edges), renderPath("units", units)]);
  });
  const state = epochPreview ? `after epoch ${formatNumber(epochPreview.epoch)}` : false;
  const caption = store.isAssessing
    ? "These predictions were made elsewhere."
    : "From each trace it guesses a value that depends on the key.";
  return renderStage("network", getOptionLabel("training.model", model), state, graphic, caption);
}

function renderCandidates(store: Store, epochPreview?: Glimpse): TemplateResult {
  const graphic = guard([epochPreview], () => {
    const [key = "", ...others] = epochPreview
      ? createTrajectoryPaths(epochPreview.race)
      : ["", createPlaceholderTrajectories()];
    return renderSvg([renderPath("others", others.join("")), renderPath("given", key)]);
  });
  const caption = epochPreview
    ? `Their scores add up over ${formatCount(epochPreview.race.traces.at(-1) ?? 0, "test trace")}. The bold line is the given key.`
    : store.report?.epochs.length
      ? "They are drawn for a single run that was trained here, on the settings now chosen."
      : "Each guess adds to their scores. Press Train, and watch one part from the rest.";
  return renderStage("candidates", "256 candidates", !epochPreview && "sketch", graphic, caption);
}

/** Only the given key's value is ever displayed, so a wrong guess cannot be mistaken for a result. */
function renderKeyByte(store: Store, { target }: Settings, epochPreview?: Glimpse): TemplateResult {
  const render = (byteText: string, caption: string, style = ""): TemplateResult =>
    renderStage(
      "key",
      `Key byte ${target.byte}`,
      false,
      html`<code class="guess ${style}">${byteText}</code>`,
      caption,
    );
  if (!epochPreview) return render("0x??", "It is one of the 256.");
  const rank = epochPreview.race.ranks.at(-1) ?? 0;
  if (rank > 0)
    return render("0x??", `The network's best guess is wrong. The given key has rank ${formatNumber(rank)}.`);
  // An incorrect key can also rank first, and any key can by chance, so success requires the decision.
  const isFound = store.isDecided && store.report?.summary.attacks[0]?.found;
  if (store.isDecided && store.report?.test && !isFound)
    return render("0x??", "The given key leads in this attack, which is no evidence by itself.");
  const byteText = epochPreview.keyByte === null ? "varies" : formatHex(epochPreview.keyByte);
  return render(byteText, "The network's best guess is the given key.", isFound ? "recovered" : "");
}

export function renderDiagram(store: Store): TemplateResult {
  const epochPreview = store.epochPreviews.getLatest();
  const settings = (epochPreview && store.report?.settings) ?? buildSettings(store.inputs);
  const isAnimated = !store.status || store.status.phase === "training";
  return html`<section
    class="card picture ${isAnimated ? "is-alive" : ""}"
    aria-label="The attack"
    data-testid="picture"
  >
    ${[renderTraces(store, settings, epochPreview), renderNetwork(store, settings, epochPreview), renderCandidates(store, epochPreview), renderKeyByte(store, settings, epochPreview)]}
  </section>`;
}
