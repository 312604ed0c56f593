// UI components used by several views.
import { html, nothing, svg, type TemplateResult } from "lit";
import type { Status } from "../../api/study.js";
import type { QueryState } from "../state/query-cache.js";

export type View = TemplateResult | typeof nothing;

const ICONS = {
  play: "M7 4.5v15l12-7.5z",
  pause: "M8 5v14M16 5v14",
  step: "M6 5.5v13l9-6.5zM18.5 5v14",
  stop: "M6.5 6.5h11v11h-11z",
  reset: "M4 4v5.5h5.5M4.6 9.5A8 8 0 1 1 4.3 14",
  save: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 19.5h14",
  down: "M12 5v14M6 13l6 6 6-6",
  drop: "M12 15.5v-11M7.5 9 12 4.5 16.5 9M5 19.5h14",
  link: "M10 14l4-4M8.5 11 6 13.5a3.2 3.2 0 0 0 4.5 4.5l2.5-2.5M15.5 13l2.5-2.5A3.2 3.2 0 0 0 13.5 6L11 8.5",
  theme: "M12 4a8 8 0 1 0 8 8 6 6 0 0 1-8-8z",
  key: "M11 13l8.5-8.5M16 8l3 3M12 15.5a4 4 0 1 1-8 0 4 4 0 0 1 8 0z",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  hit: "M5 12.5 10 17.5 19 7",
  miss: "M7 7l10 10M17 7 7 17",
  warning: "M12 4 3 19.5h18zM12 10v4.5M12 17v.1",
  unknown: "M8.5 9a3.5 3.5 0 1 1 5.5 2.9c-1.3.8-2 1.4-2 2.8M12 18.5v.1",
  logo: "M2 4c5 0 3 14 11 14h9M17 14.5v7",
};
export type Icon = keyof typeof ICONS;

export const renderIcon = (name: Icon): TemplateResult =>
  html`<svg class="icon icon-${name}" viewBox="0 0 24 24" aria-hidden="true">${svg`<path d=${ICONS[name]} />`}</svg>`;

interface ButtonOptions {
  icon?: Icon;
  kind?: string;
  isDisabled?: boolean;
}

/** Uses aria-disabled, because the disabled attribute would remove the focus. */
export function renderButton(
  label: string,
  onClick: (event: Event) => unknown,
  options: ButtonOptions = {},
): TemplateResult {
  const { kind = "", isDisabled = false } = options;
  return html`<button
    type="button"
    class=${kind}
    aria-disabled=${isDisabled}
    @click=${(event: Event): unknown => isDisabled || onClick(event)}
  >
    ${options.icon ? renderIcon(options.icon) : nothing}<span>${label}</span>
  </button>`;
}

export const renderCloseButton = (label: string, onClick: () => unknown): TemplateResult =>
  renderButton(label, onClick, { icon: "miss", kind: "quiet wordless" });

export function renderFileInput(
  id: string,
  onFiles: (files: File[]) => unknown,
  { isDirectory = false } = {},
): TemplateResult {
  const handleChange = ({ target }: Event): void => {
    const input = target as HTMLInputElement;
    const files = Array.from(input.files ?? []);
    // Reset, so that selecting the same file again fires a change event.
    input.value = "";
    if (files.length > 0) onFiles(files);
  };
  return html`<input
    class="unseen"
    type="file"
    multiple
    ?webkitdirectory=${isDirectory}
    data-testid=${id}
    @change=${handleChange}
  />`;
}

export const renderNote = (text: string | null | undefined, ...actions: View[]): View =>
  text
    ? html`<div class="note">
        ${renderIcon("warning")}
        <p>${text}</p>
        ${actions}
      </div>`
    : nothing;

export const renderProgress = (id: string, label: string, { text, left, share }: Partial<Status>): TemplateResult =>
  html`<div class="progress" data-testid=${id}>
    <p><span>${text}</span><span class="help">${left}</span></p>
    <progress aria-label=${label} value=${share ?? 0}></progress>
  </div>`;

export const renderDetails = (title: string, body: unknown, onToggle?: () => void): TemplateResult =>
  html`<details @toggle=${onToggle}>
    <summary>${title}</summary>
    <div class="stack">${body}</div>
  </details>`;

export const renderHelp = (text: unknown): View => (text ? html`<p class="help">${text}</p>` : nothing);

export const renderEmptyState = (text: string): TemplateResult => html`<p class="empty">${text}</p>`;

/** Renders the query's error with a retry button, or else `loadingText`. */
export const renderPendingQuery = ({ error, retry }: QueryState<unknown>, loadingText: string): View =>
  error ? renderNote(error.message, renderButton("Try again", retry)) : renderEmptyState(loadingText);

export const renderStaleNote = (isStale: boolean, subject: string): View =>
  renderNote(isStale ? `This ${subject} used other traces or settings than those now chosen.` : null);

/** Renders a table in a container that scrolls on narrow screens. */
export const renderTable = (name: string, headers: string[], rows: unknown): TemplateResult =>
  html`<div class="scroll" role="group" aria-label=${name} tabindex="0">
    <table aria-label=${name}>
      <thead>
        <tr>
          ${headers.map((header) => html`<th scope="col">${header}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows}
      </tbody>
    </table>
  </div>`;

export const renderCells = (...contents: unknown[]): TemplateResult[] =>
  contents.map((content) => html`<td>${content}</td>`);

export const getInputValue = ({ target }: Event): string => (target as HTMLInputElement).value;
