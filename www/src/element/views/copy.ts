import { html, nothing, type TemplateResult } from "lit";
import { ref } from "lit/directives/ref.js";
import type { Store } from "../state/store.js";
import { renderButton, type Icon } from "./components.js";

const CONFIRMATION_MS = 3_000;

const selectText = (textarea?: Element): void =>
  queueMicrotask(() => (textarea as HTMLTextAreaElement | undefined)?.select());

/** The clipboard API may be unavailable in an iframe or over http. The text is then displayed and selected. */
export function renderCopyButton(
  store: Store,
  [label, doneLabel]: [string, string],
  getText: () => string,
  icon: Icon,
): TemplateResult {
  const copyState = store.view.copyState?.label === label ? store.view.copyState : undefined;
  const handleCopy = async (): Promise<void> => {
    const [content, successState] = [getText(), { label }];
    store.updateView({ copyState: undefined });
    try {
      await navigator.clipboard.writeText(content);
    } catch {
      return store.updateView({ copyState: { label, fallbackText: content } });
    }
    store.updateView({ copyState: successState });
    setTimeout(
      () => store.view.copyState === successState && store.updateView({ copyState: undefined }),
      CONFIRMATION_MS,
    );
  };
  const fallback = html`<label class="by-hand">
    Copy it from here
    <textarea
      readonly
      rows="1"
      .value=${copyState?.fallbackText}
      ${ref(selectText)}
      @blur=${(): void => store.updateView({ copyState: undefined })}
    ></textarea>
  </label>`;
  return html`${renderButton(copyState && !copyState.fallbackText ? doneLabel : label, handleCopy, { icon })}${copyState?.fallbackText ? fallback : nothing}`;
}
