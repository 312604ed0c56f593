// Full-page mode only: synchronizes the URL with the state, and persists results across reloads.
import { readLink, writeLink } from "../settings/link.js";
import { usesSelectedSource } from "./audit.js";
import { SessionCache } from "./session-cache.js";
import type { Store } from "./store.js";

/** Browsers rate-limit `history.replaceState`, and a drag would exceed the limit. */
const LINK_DEBOUNCE_MS = 100;

export class Page {
  readonly sessionCache = new SessionCache();
  #link = "";
  #changedAt = -Infinity;
  #timer: number | undefined;

  constructor(private readonly store: Store) {}

  /** True if the data URL is omitted from the link because it contains a key. Undefined while the check is pending. */
  get isUrlRedacted(): boolean | undefined {
    return this.#url === undefined ? false : this.store.queries.containsKey("url", this.#url);
  }

  /** An invalid pasted link stays in the address bar, and may contain a key. */
  get #isHashKeyFree(): boolean {
    const parts = [...new URLSearchParams(location.hash)].flat();
    return this.store.queries.containsKey("hash", parts.join("\n")) === false;
  }

  /** A URL may contain a key in any encoding, so a manually entered one is added to the link only on request. */
  get #url(): string | undefined {
    const { pendingUrl, source } = this.store.inputs;
    return pendingUrl ?? (source?.isUrlTyped && !this.store.view.includeTypedUrlInLink ? undefined : source?.url);
  }

  restoreSession(): void {
    const [saved, audit] = [this.sessionCache.loadRun(location.hash), this.sessionCache.loadAudit(location.hash)];
    this.applyLink();
    if (saved) this.store.open(saved, "restored");
    if (audit) this.store.auditor.open(audit, "restored");
  }

  applyLink(): void {
    const { store } = this;
    clearTimeout(this.#timer);
    store.actionLocation = "top";
    void store.runAction(() => {
      if (location.hash.length <= 1) return;
      const { url, panels, theme, ...config } = readLink(location.hash);
      store.applyConfig(config, url);
      store.updateView({ panels, theme });
    });
    // The hash still contains the original data URL, so `sync` rewrites it if that URL contains a key.
    this.#link = this.#buildLink(true);
  }

  /** Called after every state change. Updates the URL only if the link has changed. */
  sync(): void {
    const { run, report, inputs, isStale, auditor } = this.store;
    this.sessionCache.saveRun(run?.study, report, run?.source === inputs.source);
    this.sessionCache.saveAudit(auditor.audit, auditor.run !== undefined && usesSelectedSource(auditor.run, inputs));
    // The cached run is not associated with a pasted link to another experiment, so a reload opens that link instead.
    const isCurrent = run ? !isStale : auditor.run && !auditor.isStale;
    if (isCurrent && this.#isHashKeyFree) this.sessionCache.setLink(location.hash);
    if (this.isUrlRedacted === undefined) return;
    const link = this.#buildLink();
    if (link === this.#link) return;
    const shouldDebounce = performance.now() - this.#changedAt < LINK_DEBOUNCE_MS;
    [this.#link, this.#changedAt] = [link, performance.now()];
    clearTimeout(this.#timer);
    if (shouldDebounce) this.#timer = setTimeout(() => this.updateUrl(), LINK_DEBOUNCE_MS);
    else this.updateUrl();
  }

  /** Writes the link to the address bar immediately, and returns the full URL. */
  updateUrl(): string {
    clearTimeout(this.#timer);
    history.replaceState(history.state, "", (this.#link = this.#buildLink()));
    this.sessionCache.setLink(location.hash);
    return location.href;
  }

  #buildLink(hasUrl = this.isUrlRedacted === false): string {
    const { inputs, view } = this.store;
    return writeLink({ ...inputs, url: hasUrl ? this.#url : undefined }, view);
  }
}
