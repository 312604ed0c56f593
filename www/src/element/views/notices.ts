// Error messages and the download consent prompt.
import { html, nothing, type TemplateResult } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { ref } from "lit/directives/ref.js";
import { replacePathsWithLabels } from "../settings/fields.js";
import { getErrorAt, type ErrorLocation } from "../state/errors.js";
import type { Store } from "../state/store.js";
import { renderButton, renderCloseButton, renderIcon, type View } from "./components.js";

function scrollToNotice(notice?: Element): void {
  requestAnimationFrame(() => {
    notice?.closest("details")?.setAttribute("open", "");
    notice?.scrollIntoView({ block: "nearest" });
  });
}

const renderAlert = (message: string, ...actions: View[]): TemplateResult =>
  html`<div class="note fault">
    ${renderIcon("warning")}
    <p role="alert">${message}</p>
    ${actions}
  </div>`;

/** These messages are for the host page's author, so they retain the API's setting paths. */
export const renderAttributeErrors = (attributeErrors: string[]): TemplateResult[] =>
  attributeErrors.map((message) => renderAlert(message));

/** Renders the error at `location`, and scrolls it into view when it appears. */
export function renderError(store: Store, location: ErrorLocation): View {
  const displayed = getErrorAt(store, location);
  if (!displayed) return nothing;
  const retry = displayed.retry ? renderButton("Try again", displayed.retry) : nothing;
  const dismiss =
    location.includes(".") || displayed !== store.displayedError
      ? nothing
      : renderCloseButton("Dismiss", () => store.runAction(() => undefined));
  const message = displayed.error.setting ? replacePathsWithLabels(displayed.error.message) : displayed.error.message;
  // Plan errors are keyed by message, so that a repeated error does not scroll the page again.
  const identity = displayed === store.displayedError ? displayed : message;
  return html`${keyed(identity, html`<div class="problem" ${ref(scrollToNotice)}>${renderAlert(message, retry, dismiss)}</div>`)}`;
}

/** Renders `controls`, followed by any error that their actions caused. */
export const renderWithError = (store: Store, location: ErrorLocation, controls: unknown): TemplateResult =>
  html`<div class="stack" data-place=${location}>${controls}${renderError(store, location)}</div>`;

export function renderDownloadConsent(store: Store): View {
  const url = store.inputs.pendingUrl;
  if (!url) return nothing;
  return html`<div class="note" data-testid="consent">
    ${renderIcon("link")}
    <p>This link asks to download traces from <strong>${url}</strong>. Nothing is fetched unless you agree.</p>
    ${renderButton("Download these traces", () => store.loadUrl(url))}
    ${renderButton("No, thanks", () => store.declineUrl())}
  </div>`;
}
