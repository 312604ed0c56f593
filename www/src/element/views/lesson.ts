// Explanatory content: the introduction, the presets and the guide.
import { html, nothing, type TemplateResult } from "lit";
import { PRESET_NAMES, PRESETS, type PresetName } from "../settings/presets.js";
import { getEditedValues, isSimulated } from "../state/inputs.js";
import type { Page } from "../state/page.js";
import type { Store } from "../state/store.js";
import { renderCopyButton } from "./copy.js";
import { renderButton, renderIcon, renderNote, type View } from "./components.js";

/** Returns a warning if the link would not reproduce the displayed result. */
function getLinkCaveat({
  inputs: { source, pendingUrl },
  report,
  isStale,
  page,
  auditor,
  view,
}: Store): string | undefined {
  if (source?.isUrlTyped && !view.includeTypedUrlInLink)
    return "The link holds the settings, but not the address of the traces. To add it, tick the box under Traces from a URL.";
  if (page?.isUrlRedacted)
    return "The link holds the settings, but not the address of the traces, which may hold a key.";
  if (source && !(source.url ?? pendingUrl)) return `The link holds the settings, but not ${source.name}.`;
  if (source && (source.predictions.length > 0 || Object.keys(source.mapping).length > 0))
    return "The link holds the address of the traces, but no predictions and none of your answers about their fields.";
  if (isStale) return "The link holds the settings now chosen, not those of the run on show.";
  if (auditor.isStale) return "The link holds the settings now chosen, not those of the audit on show.";
  if (auditor.profile) return "The link holds the settings, but not the profile.";
  if (report?.ending && report.ending !== "finished") return "This run was cut short, and the link's will not be.";
  if (report?.settings.stop.halt && report.stopEpoch && report.stopEpoch < report.epochs.length)
    return "This run has epochs past its stop, where the link's will halt.";
  return undefined;
}

export function renderIntro(store: Store, page: Page): TemplateResult {
  const createLink = (): string => {
    store.updateView({ linkedInputs: store.inputs });
    return page.updateUrl();
  };
  const switchTheme = (): void => store.updateView({ theme: store.isDark ? "light" : "dark" });
  return html`<div class="intro">
      <h1>${renderIcon("logo")}Stillpoint</h1>
      <p>
        See whether a chip's power traces give away its AES key, and with how few. It all runs in this tab: your traces
        and keys go nowhere.
      </p>
      <div class="row" aria-live="polite">
        ${renderCopyButton(store, ["Copy link", "Link copied"], createLink, "link")}
        ${renderButton(store.isDark ? "Light theme" : "Dark theme", switchTheme, { icon: "theme", kind: "wordless" })}
      </div>
    </div>
    <div class="caveat" aria-live="polite">
      ${renderNote(store.view.linkedInputs === store.inputs ? getLinkCaveat(store) : null)}
    </div>`;
}

function renderPresetDescription(store: Store): View | string {
  const { run, isStale, inputs } = store;
  if (!inputs.preset) return "Your own settings. Choose a preset to start a lesson.";
  const text = PRESETS[inputs.preset][isSimulated(inputs) ? "story" : "fileStory"];
  if (!text) {
    return html`This lesson is about a simulated chip, and other traces are chosen.
    ${renderButton("Use the simulated chip", () => store.selectSource(undefined))}`;
  }
  const isRunFromOtherPreset = isStale && run?.preset !== inputs.preset && inputs.preset !== "evaluate";
  return isRunFromOtherPreset ? "The run below is not from this lesson. Press Train to start it." : text;
}

export function renderPresets(store: Store): View {
  if (!store.isPanelEnabled("presets")) return nothing;
  const { inputs } = store;
  const { preset } = inputs;
  const isEdited = Object.keys(getEditedValues(inputs)).length > 0;
  const renderChip = (name: PresetName): TemplateResult =>
    html`<button class="chip" aria-pressed=${name === preset} @click=${(): void => store.selectPreset(name)}>
      ${PRESETS[name].title}
    </button>`;
  return html`<div class="presets">
    <div class="row" role="group" aria-label="Presets">${PRESET_NAMES.map(renderChip)}</div>
    <p data-testid="story">
      ${renderPresetDescription(store)}
      ${preset && isEdited ? html`<span class="tag">settings changed</span>` : nothing}
    </p>
  </div>`;
}

export function renderGuide(store: Store): View {
  if (!store.isPanelEnabled("guide")) return nothing;
  return html`<div class="guide" data-testid="guide">
    <div>
      <h2>What is being attacked?</h2>
      <p>
        A chip's power draw depends on the bytes that it handles. A <em>trace</em> records that draw during one AES
        encryption. The network learns, from traces with known keys, to guess one such byte; on new traces its guesses
        score all 256 candidates for one byte of the key.
      </p>
    </div>
    <div>
      <h2>How is success measured?</h2>
      <p>
        Each trace adds a little to the right candidate's score. <em>Guessing entropy</em> is that candidate's rank,
        averaged over many attacks: 127.5 is a blind guess, and 0 is the key. The fewer traces it takes to get there,
        the weaker the device. A <em>baseline</em>, a simpler attack that needs no epochs, is fitted beside the network,
        and the verdict is the stronger one's.
      </p>
    </div>
    <div>
      <h2>When should training stop?</h2>
      <p>
        The loss says little about the attack, so the rule watches GE itself. An epoch is a <em>hit</em> if its curve
        stays in the area of hit (<em>persistence</em>), and several hits in a row stop the training
        (<em>patience</em>). Drag the area, and the stop moves without retraining.
      </p>
    </div>
    <div>
      <h2>What if nothing is found?</h2>
      <p>
        If no attack finds the byte, or the traces do not bear out the given key, the run is <em>inconclusive</em>:
        another model, window or byte might still succeed. Stillpoint lists the likeliest causes, and can run a control
        on shuffled labels to show what finding nothing looks like.
      </p>
    </div>
    <p class="sources">
      The rule is from
      <a href="https://arxiv.org/abs/2111.14416" target="_blank" rel="noreferrer">“Being Patient and Persistent”</a>, by
      Paguada, Batina, Buhan and Armendariz. For measured traces, get ASCAD by the link at
      <a href="https://github.com/ANSSI-FR/ASCAD" target="_blank" rel="noreferrer">github.com/ANSSI-FR/ASCAD</a>, and
      drop the zip here as it is.
    </p>
  </div>`;
}
