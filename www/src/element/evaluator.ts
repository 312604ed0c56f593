// <stillpoint-evaluator>: connects a Store to the element's attributes, host page and views.
import { LitElement, unsafeCSS, type TemplateResult } from "lit";
import uPlotStyles from "uplot/dist/uPlot.min.css";
import { ATTRIBUTE_PARSERS, readAttributes } from "./settings/attributes.js";
import { Store, type Host } from "./state/store.js";
import { Page } from "./state/page.js";
import auditStyles from "./styles/audit.css";
import controlStyles from "./styles/controls.css";
import layoutStyles from "./styles/layout.css";
import pictureStyles from "./styles/picture.css";
import plotStyles from "./styles/plots.css";
import resultStyles from "./styles/results.css";
import themeStyles from "./styles/theme.css";
import { renderLayout } from "./views/layout.js";

export class Evaluator extends LitElement implements Host {
  static override styles = [
    uPlotStyles,
    themeStyles,
    layoutStyles,
    controlStyles,
    plotStyles,
    pictureStyles,
    resultStyles,
    auditStyles,
  ].map(unsafeCSS);

  static override get observedAttributes(): string[] {
    return [...super.observedAttributes, ...Object.keys(ATTRIBUTE_PARSERS)];
  }

  readonly #store = new Store(this);
  readonly #darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
  readonly #changedAttributes = new Set(["preset"]);
  #attributeErrors: string[] = [];
  #connection: AbortController | undefined;

  constructor() {
    super();
    // Documentation sites bind arrow keys to navigation and letter keys to search.
    for (const type of ["keydown", "keyup", "keypress"])
      this.addEventListener(type, (event) => event.stopPropagation());
  }

  emitEvent(type: string, detail: unknown): void {
    this.dispatchEvent(new CustomEvent(`stillpoint-${type}`, { detail, bubbles: true, composed: true }));
  }

  override attributeChangedCallback(name: string, oldValue: string | null, value: string | null): void {
    if (oldValue !== value) this.#changedAttributes.add(name);
    this.requestUpdate();
  }

  override connectedCallback(): void {
    super.connectedCallback();
    const { signal } = (this.#connection = new AbortController());
    this.#darkModeQuery.addEventListener("change", this.#store.notify, { signal });
    if (this.hasAttribute("page")) addEventListener("hashchange", () => this.#handleHashChange(), { signal });
    this.requestUpdate();
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.#connection?.abort();
    this.#store.release();
  }

  /** Rendering starts worker queries, which a disconnected element must not do. */
  protected override shouldUpdate(): boolean {
    return this.isConnected;
  }

  protected override willUpdate(): void {
    const store = this.#store;
    if (this.#changedAttributes.size > 0) this.#applyAttributes();
    if (this.hasAttribute("page") && !store.page) (store.page = new Page(store)).restoreSession();
    store.page?.sync();
    store.planError = store.queries.getPlan()?.error;
    store.isDark = store.view.theme ? store.view.theme === "dark" : this.#darkModeQuery.matches;
  }

  protected override render(): TemplateResult {
    return renderLayout(this.#store, this.#attributeErrors);
  }

  /** Back navigation can lead to a URL without a hash, where the attributes apply again. */
  #handleHashChange(): void {
    if (location.hash.length <= 1) {
      this.#changedAttributes.add("preset");
      this.#applyAttributes();
    }
    this.#store.page?.applyLink();
  }

  #applyAttributes(): void {
    const { attributeErrors, panels, theme, ...config } = readAttributes(this);
    if (["preset", "settings", "data-url"].some((name) => this.#changedAttributes.has(name)))
      this.#store.applyConfig(config);
    this.#changedAttributes.clear();
    this.#store.updateView({ panels, theme });
    const newErrors = attributeErrors.filter((message) => !this.#attributeErrors.includes(message));
    this.#attributeErrors = attributeErrors;
    for (const message of newErrors) this.emitEvent("error", { code: "invalid-attribute", message });
  }
}

declare global {
  interface HTMLElementTagNameMap {
    "stillpoint-evaluator": Evaluator;
  }
}

if (!customElements.get("stillpoint-evaluator")) customElements.define("stillpoint-evaluator", Evaluator);
