import { html, nothing, svg, type TemplateResult } from "lit";
import type { Audit, AuditedByte } from "../../api/index.js";
import { createFigurePng } from "../export/png.js";
import { saveFile } from "../export/save.js";
import { createFigureSvg } from "../export/svg.js";
import { getLegendEntries, type Chart, type LegendEntry } from "../plots/chart.js";
import { plot } from "../plots/plot.js";
import { getOptionLabel } from "../settings/fields.js";
import { buildSettings } from "../state/inputs.js";
import type { Store } from "../state/store.js";
import { formatSeed, formatTarget } from "./target-labels.js";
import { renderHelp } from "./components.js";

interface FigureOptions {
  /** The base name of the exported file. */
  name: string;
  title: string;
  /** Help text that explains the plot or its interactions. */
  hint?: unknown;
  /** True if the figure shows the currently selected traces rather than the run's. */
  usesSelectedSource?: boolean;
  /** Set if the figure shows an audit, or one of its bytes, rather than the run. */
  audit?: Audit;
  auditedByte?: AuditedByte;
  /** True if the figure reveals part of a recovered key. Saving it then requires `includeKeyInExports`. */
  containsKey?: boolean;
}

const renderLegendEntry = ({ label, colour, dash = [], isArea }: LegendEntry): TemplateResult =>
  html`<li>
    <svg viewBox="0 0 20 10" aria-hidden="true">
      ${svg`<path d="M0 5h20" stroke="var(--${colour})" stroke-width=${isArea ? 10 : 2} stroke-dasharray=${dash.join() || nothing} />`}
    </svg>
    ${label}
  </li>`;

/** Formats the byte, the target and the seed. */
function formatSubtitle(store: Store, { usesSelectedSource, audit, auditedByte }: FigureOptions): string {
  const value = auditedByte?.value ? `, ${getOptionLabel("target.value", auditedByte.value)}` : "";
  if (audit)
    return `${auditedByte ? `Byte ${auditedByte.byte}${value}` : "All bytes"}, seed ${formatSeed(audit.asked)}`;
  const settings = (!usesSelectedSource && store.report?.settings) || buildSettings(store.inputs);
  return `${formatTarget(settings.target)}, seed ${formatSeed(settings)}`;
}

export function renderFigure(store: Store, options: FigureOptions, chart: Chart): TemplateResult {
  const { name, title, hint, usesSelectedSource, containsKey } = options;
  const data = usesSelectedSource ? undefined : (options.audit ?? store.report)?.data;
  const isSimulated = data ? data.simulated !== null : !store.inputs.source && !store.inputs.pendingUrl;
  const source = isSimulated ? "Simulated traces" : (data?.name ?? store.inputs.source?.inspection?.label ?? "");
  const canSave =
    store.isPanelEnabled("export") && (usesSelectedSource ?? data) && (!containsKey || store.view.includeKeyInExports);
  const renderSaveButton = (kind: "SVG" | "PNG"): TemplateResult => {
    const onClick = ({ target }: Event): Promise<void> =>
      store.runAction(async () => {
        const colours = getComputedStyle((target as Element).closest(".root")!.querySelector(".for-print")!);
        const svg = await createFigureSvg(chart, title, [source, formatSubtitle(store, options)], colours);
        const file = kind === "SVG" ? new Blob([svg], { type: "image/svg+xml" }) : await createFigurePng(svg);
        saveFile(`${name}.${kind.toLowerCase()}`, isSimulated, file);
      });
    return html`<button class="quiet format" aria-label="Save as ${kind}: ${title}" @click=${onClick}>${kind}</button>`;
  };
  return html`<figure class=${name} data-testid=${name} aria-labelledby="${name}-title">
    <div class="heading">
      <h2 id="${name}-title">${title}</h2>
      ${isSimulated ? html`<span class="tag">simulated</span>` : nothing}
      ${canSave ? [renderSaveButton("SVG"), renderSaveButton("PNG")] : nothing}
    </div>
    ${renderHelp(hint)}
    <div class="plot" ${plot(chart, store.isDark)}></div>
    <ul class="legend" aria-hidden="true">
      ${getLegendEntries(chart).map(renderLegendEntry)}
    </ul>
    <figcaption>${chart.summary}</figcaption>
  </figure>`;
}
