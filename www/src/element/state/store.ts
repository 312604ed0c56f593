// The state of one element: its inputs, the displayed run and audit, and the actions that change them.
// All other values are derived.
import { toStillpointError, type StillpointError } from "../../api/errors.js";
import type { Audit, Epoch, Mapping, Report, Rule } from "../../api/index.js";
import { redactKey } from "../../api/json.js";
import { changeRule } from "../../api/rule.js";
import { Study, type Command, type Status, type StudyEvent, type StudyRequest } from "../../api/study.js";
import { parseHttpUrl, type ExperimentConfig, type Panel } from "../settings/attributes.js";
import { isRulePath } from "../settings/fields.js";
import { PRESETS, type PresetName } from "../settings/presets.js";
import { createSettingsError, DEFAULTS, filterValues, flatten, unflatten, type Values } from "../settings/values.js";
import { getAuditSource, getAuditValues, type AuditRun } from "./audit.js";
import { Auditor } from "./auditor.js";
import { readDrop } from "./drop.js";
import type { DroppedItem } from "./directories.js";
import { throttleToFrame } from "./throttle.js";
import { EpochPreviewLoader } from "./epoch-previews.js";
import {
  applyConfig,
  buildSearchSettings,
  buildSettings,
  withoutPendingUrl,
  withPreset,
  withSource,
  withValues,
  type Inputs,
} from "./inputs.js";
import type { Page } from "./page.js";
import { deriveMapping, restoreByteSelection, withByteSelection, type AuditedByte } from "./byte-selection.js";
import type { DisplayedError, ErrorLocation } from "./errors.js";
import { QueryCache } from "./query-cache.js";
import {
  getReportValues,
  getRunInputs,
  getSearchResultValues,
  getSearchValues,
  hasDifferentInputs,
  hasDifferentRule,
  restoreRun,
  type Run,
} from "./run.js";
import { createUnloadedSource, matchesName, SourceLoader, type Source } from "./source.js";
import type { ViewState } from "./view.js";

export interface Host {
  requestUpdate(): void;
  emitEvent(type: "epoch" | "decision" | "audit" | "error", detail: unknown): void;
}

const RETRYABLE_CODES = ["download-failed", "crashed", "engine-failed"];
/** Commands that start or resume training. */
const TRAINING_COMMANDS: Command["type"][] = ["resume", "step", "oneMore", "control", "repeatSeeds"];
/** With short epochs, these events are far more frequent than animation frames. */
const THROTTLED_EVENTS: StudyEvent["type"][] = ["changed", "status", "progress", "epoch", "comparing"];

export class Store {
  readonly notify = (): void => this.host.requestUpdate();
  readonly notifyThrottled = throttleToFrame(this.notify);
  readonly queries = new QueryCache(this);
  readonly epochPreviews = new EpochPreviewLoader(this);
  readonly auditor = new Auditor({
    getInputs: (): Inputs => this.#inputs,
    onChange: this.notify,
    onLoaded: (run, audit): void => this.#handleAuditLoaded(run, audit),
    onDecision: (audit): void => this.host.emitEvent("audit", redactKey(audit)),
    onError: (error, retry): void => this.#reportError(error, retry, "top"),
  });
  readonly #sourceLoader = new SourceLoader(this.notify);
  #inputs: Inputs = { values: DEFAULTS };
  #run: Run | undefined;
  /** Replaces the displayed run only after it has a report, so invalid input does not discard results. */
  #pendingStudy: Study | undefined;
  /** Rust validates rule changes asynchronously, and the next change or run must await the result. */
  #ruleValidation = Promise.resolve();
  /**
   * Clicking a button commits a focused input first, so the click's action is deferred until the files are
   * re-inspected.
   */
  #pendingUpdate: { deferredAction?: () => Promise<void> } | undefined;
  view: Readonly<ViewState> = { attackCounts: "1, 5, 10, 20, 50" };
  displayedError: DisplayedError | undefined;
  /** The location of the user's last action. */
  actionLocation: ErrorLocation = "top";
  /** The error from planning the inputs, as of the current render. */
  planError: StillpointError | undefined;
  page: Page | undefined;
  isDark = false;

  constructor(private readonly host: Host) {}

  get inputs(): Inputs {
    return this.#inputs;
  }

  get run(): Run | undefined {
    return this.#run;
  }

  get report(): Report | null {
    return this.#run?.study.current ?? null;
  }

  /**
   * The status of file loading, or else of the pending run, or else of the displayed run. Undefined if there is none.
   */
  get status(): (Partial<Status> & Pick<Status, "phase" | "text">) | undefined {
    const loadProgress = this.#sourceLoader.progress;
    return loadProgress ? { phase: "loading", ...loadProgress } : (this.#pendingStudy ?? this.#run?.study)?.status;
  }

  /** Whether the Train, Step and Audit buttons are enabled. */
  get canStart(): boolean {
    if (this.#inputs.pendingUrl) return false;
    return this.#pendingUpdate ? !this.#pendingUpdate.deferredAction : this.status?.phase !== "loading";
  }

  get isAssessing(): boolean {
    return Boolean(this.#inputs.source?.predictions.length);
  }

  get canAudit(): boolean {
    return !this.isAssessing && this.canStart;
  }

  /** Whether selecting an audited byte updates the training inputs. */
  get canSetTarget(): boolean {
    return this.isPanelEnabled("target") && this.auditor.matchesSelectedSource;
  }

  /** True if the displayed run has finished training, including while the next run loads. */
  get isDecided(): boolean {
    return this.#run?.study.status.phase === "done" || this.#run?.study.status.phase === "testing";
  }

  get isStale(): boolean {
    return this.#isStale(this.#run?.study.status.isSearching ? getSearchValues : getReportValues);
  }

  get isSearchStale(): boolean {
    return this.#isStale(getSearchValues);
  }

  /** The epoch whose curve is drawn. */
  get displayedEpoch(): Epoch | undefined {
    const epoch = this.view.selectedEpoch ?? (this.isDecided ? this.report?.keptEpoch : null);
    return this.report?.epochs[(epoch ?? 0) - 1] ?? this.report?.epochs.at(-1);
  }

  isPanelEnabled(panel: Panel): boolean {
    return this.view.panels?.includes(panel) ?? (panel !== "guide" || this.page !== undefined);
  }

  /** The export panel also accepts drops, to reopen saved runs. */
  get acceptsDrops(): boolean {
    return this.isPanelEnabled("data") || this.isPanelEnabled("export");
  }

  /** A panel specific to `lesson` is hidden in other lessons, unless the host page enables it explicitly. */
  isLessonPanelEnabled(panel: Panel, lesson: PresetName): boolean {
    return this.view.panels?.includes(panel) ?? [lesson, "evaluate", undefined].includes(this.#inputs.preset);
  }

  updateView(view: Partial<ViewState>): void {
    this.view = { ...this.view, ...view };
    this.notify();
  }

  /** Runs `action`, and displays its error if it fails. */
  async runAction(action: () => unknown): Promise<void> {
    const { actionLocation } = this;
    this.displayedError = undefined;
    try {
      await action();
    } catch (thrown) {
      this.#reportError(toStillpointError(thrown), action, actionLocation);
    }
    this.notify();
  }

  /** Replaces the inputs with those of a link or of the attributes. */
  applyConfig(config: ExperimentConfig, pendingUrl?: string): void {
    this.#stopLoading();
    this.#setInputs(applyConfig(this.#inputs, config, pendingUrl));
    const { values, preset } = this.#inputs;
    this.updateView({ tab: values.search ? "search" : ((preset && PRESETS[preset].tab) ?? this.view.tab) });
  }

  selectPreset(preset: PresetName): void {
    this.#stopLoading();
    // Simulated runs are cheap to repeat, so they are closed. A run on the user's files is retained.
    if (!this.#run?.source) this.#closeRun();
    if (!this.auditor.run?.source) this.auditor.close();
    if (preset !== "evaluate") this.auditor.profile = undefined;
    this.displayedError = undefined;
    this.#setInputs(withPreset(this.#inputs, preset));
    this.updateView({ tab: PRESETS[preset].tab, isMappingVisible: false, hasInteracted: true });
  }

  editValues(change: Values): void {
    this.displayedError = undefined;
    this.#setInputs(withValues(this.#inputs, change));
    this.updateView({ hasInteracted: true });
  }

  /** The inputs change only if Rust accepts the rule. */
  editRule(change: Rule): Promise<void> {
    const validateRule = async (): Promise<void> => {
      const attackTraces = this.isStale ? undefined : (this.report?.settings.stop.attackTraces ?? undefined);
      const stop = await changeRule(buildSettings(this.#inputs).stop, change, attackTraces);
      this.#setInputs(withValues(this.#inputs, filterValues(flatten({ stop }), isRulePath)));
    };
    return (this.#ruleValidation = this.#ruleValidation.then(() => this.runAction(validateRule)));
  }

  selectSource(source: Source | undefined): void {
    this.displayedError = undefined;
    this.#setInputs(withSource(this.#inputs, source));
  }

  declineUrl(): void {
    this.#setInputs(withoutPendingUrl(this.#inputs));
  }

  /** A profile dropped without traces is applied to the loaded traces, or stored until traces are loaded. */
  loadDroppedFiles(dropped: DroppedItem[]): Promise<void> {
    return this.runAction(async () => {
      const { saved, profile, source } = await readDrop(this.#sourceLoader, dropped, this.#inputs.userSource);
      if (saved) return (saved.isAudit ? this.auditor : this).open(saved.text, "opened");
      if (profile && !this.isPanelEnabled("audit"))
        throw createSettingsError("That is a profile, and this page has no audit.");
      this.auditor.profile = profile ?? this.auditor.profile;
      if (source) await this.#applySource(source);
      else if (this.#inputs.source && this.queries.canReadTraces) await this.startAudit();
    });
  }

  /** Removes the user's files, so that the next drop is not merged with them. */
  removeFiles(): void {
    this.#stopLoading();
    this.displayedError = undefined;
    this.#setInputs({ ...withSource(this.#inputs, undefined), userSource: undefined });
    this.updateView({ isMappingVisible: false });
  }

  removeProfile(): void {
    this.auditor.profile = this.displayedError = undefined;
    this.notify();
  }

  loadUrl(url: string): Promise<void> {
    const isUrlTyped = url !== this.#inputs.pendingUrl;
    return this.runAction(async () =>
      this.#applySource({ ...(await this.#sourceLoader.download(parseHttpUrl(url))), isUrlTyped }),
    );
  }

  /** Re-inspects the user's source with `change` applied: more files, other predictions or another mapping. */
  updateSource(change: Partial<Source>): Promise<void> {
    const getUpdatedSource = (): Source => ({
      ...(this.#inputs.userSource ?? createUnloadedSource("")),
      ...change,
      beforeByteSelection: undefined,
    });
    return this.runAction(async () => {
      const pendingUpdate = (this.#pendingUpdate = { ...this.#pendingUpdate });
      const source = await this.#sourceLoader.inspect(getUpdatedSource()).finally(() => {
        if (this.#pendingUpdate === pendingUpdate) this.#pendingUpdate = undefined;
      });
      await this.#applySource(source, pendingUpdate.deferredAction);
    });
  }

  setMapping(mapping: Mapping): Promise<void> {
    // Apply `mapping` synchronously, so that a second edit is based on it.
    if (this.#inputs.source) this.selectSource({ ...this.#inputs.source, mapping, beforeByteSelection: undefined });
    return this.updateSource({});
  }

  open(saved: string, origin: Run["origin"]): void {
    this.#startStudy({ open: saved }, origin);
  }

  /** Starts training, or an assessment if the source has predictions. */
  train({ singleStep = false } = {}): Promise<void> {
    return this.#startRun((inputs) => {
      const [settings, predictions] = [buildSettings(inputs), inputs.source?.predictions ?? []];
      return predictions.length > 0 ? { assess: settings, predictions } : { evaluate: settings };
    }, singleStep);
  }

  startSearch(attacks?: number[]): Promise<void> {
    return this.#startRun((inputs) => ({ search: buildSearchSettings(inputs), attacks }));
  }

  /** Audits the full key. Networks are skipped while a run is training, because they would starve it. */
  startAudit(): Promise<void> {
    return this.runAction(async () => {
      if (this.#pendingUpdate)
        return void (this.#pendingUpdate.deferredAction = (): Promise<void> => this.startAudit());
      await this.#ensureFilesLoaded();
      if (this.#inputs.source?.inspection?.problem) this.updateView({ isMappingVisible: true });
      this.page?.updateUrl();
      this.auditor.start(this.status?.phase !== "training" && !this.#pendingStudy, () => this.startAudit());
    });
  }

  /** Displays `auditedByte`, and sets it as the training target. */
  selectByte(auditedByte: AuditedByte): Promise<void> {
    this.updateView({ selectedByte: auditedByte.byte });
    return this.runAction(async () => {
      if (!this.canSetTarget) return;
      this.#setInputs(withByteSelection(this.#inputs, auditedByte));
      // Re-inspecting would cancel a download in progress. `#startRun` also applies the key.
      if (!this.#sourceLoader.progress) await this.#applyRecoveredKey();
    });
  }

  /** Sends `commands` to the displayed run. */
  send(...commands: Command[]): Promise<void> {
    const study = this.#run?.study;
    if (commands.some(({ type }) => TRAINING_COMMANDS.includes(type))) this.auditor.stop();
    return this.runAction(() => study && Promise.all(commands.map((command) => study.send(command))));
  }

  /** Cancels loading, or stops training and retains the finished epochs. */
  stop(): void {
    if (this.#sourceLoader.progress || this.#pendingStudy) this.#stopLoading();
    else void this.send({ type: "stop" });
  }

  reset(): void {
    this.#closeRun();
    this.auditor.close();
  }

  /** Releases all workers. The finished epochs remain displayed. */
  release(): void {
    this.#stopLoading();
    this.queries.invalidate();
    this.#run?.study.release();
    this.auditor.release();
  }

  #closeRun(): void {
    this.#stopLoading();
    this.#run?.study.close();
    this.#run = this.displayedError = undefined;
  }

  #isStale(getRunValues: (report: Report) => Values): boolean {
    const { run, report } = this;
    return run !== undefined && report !== null && hasDifferentInputs(run, getRunValues(report), this.#inputs);
  }

  #reportError(error: StillpointError, action: () => unknown, location: ErrorLocation): void {
    if (error.code === "cancelled") return;
    const retry = RETRYABLE_CODES.includes(error.code) ? (): void => void this.runAction(action) : undefined;
    this.displayedError = { error, location, retry };
    this.host.emitEvent("error", { code: error.code, message: error.message });
  }

  /** The only writer of `#inputs`, so that every rule change is forwarded to the displayed run. */
  #setInputs(inputs: Inputs): void {
    this.#inputs = inputs;
    this.notify();
    const { run, report } = this;
    if (!run || !report || run.study.status.isSearching || !hasDifferentRule(getReportValues(report), inputs.values))
      return;
    const { stop: rule } = unflatten<{ stop: Rule }>(filterValues(inputs.values, isRulePath));
    // If the run rejects the rule, it retains its previous rule and is displayed as stale.
    run.study.send({ type: "setRule", rule }).catch(() => undefined);
  }

  /** Called only after `source` has loaded, so a failed load leaves the previous source selected. */
  async #applySource(source: Source, deferredAction?: () => Promise<void>): Promise<void> {
    // Predictions without files are stored until their metadata is dropped.
    if (source.files.length === 0) return this.#setInputs({ ...this.#inputs, userSource: source });
    const isNew = source.files !== this.#inputs.source?.files;
    this.selectSource(source);
    // A lesson preset opens its own tab, and does not start automatically.
    const { preset = "evaluate" } = this.#inputs;
    if (isNew) this.updateView({ tab: this.isAssessing ? undefined : (PRESETS[preset].tab ?? "traces") });
    if (deferredAction) await deferredAction();
    else if (source.inspection?.problem) this.updateView({ isMappingVisible: true });
    else if (this.isAssessing) await this.train();
    else if (this.isPanelEnabled("audit") && preset === "evaluate") await this.startAudit();
  }

  /** Loads the files of a source that has only a URL or a name. */
  async #ensureFilesLoaded(): Promise<void> {
    const { source, userSource, pendingUrl } = this.#inputs;
    if (pendingUrl) throw createSettingsError("First say whether to download the link's traces.");
    if (source?.files.length !== 0) return;
    if (source.url) this.selectSource(await this.#sourceLoader.download(source.url, source.mapping));
    else if (userSource?.files.length && matchesName(userSource, source.name)) this.selectSource(userSource);
    else
      throw createSettingsError(`The traces of this run are not loaded. Drop their files (${source.name}) here first.`);
  }

  /**
   * Adds the audit's recovered key to the mapping if no stored key matches. Like a manually entered key, it is never
   * persisted.
   */
  async #applyRecoveredKey(): Promise<void> {
    const [{ source }, { audit, matchesSelectedSource }] = [this.#inputs, this.auditor];
    const auditSource = getAuditSource(this.#inputs);
    const mapping = audit && auditSource && matchesSelectedSource && deriveMapping(audit, auditSource);
    if (!mapping || (source?.beforeByteSelection && source.mapping.key === mapping.key)) return;
    const sourceWithKey = await this.#sourceLoader.inspect({
      ...auditSource,
      mapping,
      beforeByteSelection: auditSource,
    });
    if (source === this.#inputs.source) this.selectSource(sourceWithKey);
  }

  #startRun(request: (inputs: Inputs) => StudyRequest, singleStep = false): Promise<void> {
    return this.runAction(async () => {
      if (this.#pendingUpdate)
        return void (this.#pendingUpdate.deferredAction = (): Promise<void> => this.#startRun(request, singleStep));
      await this.#ruleValidation;
      await this.#ensureFilesLoaded();
      if (this.queries.isKeyMissing || this.view.selectedByte !== undefined) await this.#applyRecoveredKey();
      // Without a key the run cannot start, so do not stop an audit that may still recover it.
      if (!this.queries.isKeyMissing) this.auditor.stop();
      this.updateView({ isMappingVisible: Boolean(this.#inputs.source?.inspection?.problem), hasInteracted: true });
      this.page?.updateUrl();
      this.#startStudy(request(this.#inputs), "started", () => this.#startRun(request, singleStep));
      if (singleStep) this.#pendingStudy?.sendControl("step");
    });
  }

  #startStudy(
    request: StudyRequest,
    origin: Run["origin"],
    retry = (): unknown => this.#startStudy(request, origin),
  ): void {
    this.#stopLoading();
    const [{ source, preset, values: syncedValues }, { actionLocation }] = [this.#inputs, this];
    const study = new Study(request, (event) => {
      if (study === this.#pendingStudy && study.current)
        this.#replaceRun({ study, origin, source, preset, syncedValues }, study.current);
      if (study === this.#pendingStudy && event.type === "failed") this.#stopLoading();
      else if (study !== this.#run?.study) return this.notify();
      if (event.type === "failed") this.#reportError(event.error, retry, actionLocation);
      else this.#handleEvent(event);
      if (THROTTLED_EVENTS.includes(event.type)) this.notifyThrottled();
      else this.notify();
    });
    this.#pendingStudy = study;
  }

  #stopLoading(): void {
    const pendingStudy = this.#pendingStudy;
    this.#pendingStudy = undefined;
    pendingStudy?.close();
    this.#sourceLoader.cancel();
    this.notify();
  }

  #replaceRun(next: Run, report: Report): void {
    const previous = this.#run;
    const run = (this.#run = next.origin === "started" ? next : restoreRun(next, report));
    this.#pendingStudy = undefined;
    previous?.study.close();
    this.updateView({ selectedEpoch: undefined });
    if (run.origin === "started") return this.#setInputs(this.#inputs);
    if (run.origin === "opened") return this.#setInputs(getRunInputs(run, report, this.#inputs));
    // After a reload, the link has the current settings, including edits since the run, but cannot identify files.
    const source = this.page?.sessionCache.wasRunSourceSelected ? run.source : this.#inputs.source;
    this.#setInputs({ ...this.#inputs, source, isSubsetExplicit: false });
  }

  /** A reopened audit restores its inputs, as a reopened run does. */
  #handleAuditLoaded({ origin, source }: AuditRun, audit: Audit): void {
    this.updateView({ selectedByte: undefined, includeKeyInExports: false });
    const { values, beforeByteSelection, userSource, source: selectedSource } = this.#inputs;
    if (origin === "opened")
      this.#setInputs({ values: { ...values, ...beforeByteSelection, ...getAuditValues(audit) }, source, userSource });
    if (origin !== "restored") return;
    const restored = this.page?.sessionCache.wasAuditSourceSelected ? (selectedSource ?? source) : selectedSource;
    this.#setInputs(restoreByteSelection({ ...this.#inputs, source: restored, isSubsetExplicit: false }, audit));
  }

  #handleEvent(event: StudyEvent): void {
    if (event.type === "epoch" && event.isShown) this.host.emitEvent("epoch", event.epoch);
    if (event.type !== "decided") return;
    const { run, report } = this;
    if (!run || !report) return;
    if (report.search) {
      const searchValues = getSearchResultValues(run, report, this.#inputs);
      this.#run = { ...run, syncedValues: { ...run.syncedValues, ...searchValues } };
      this.#setInputs(withValues(this.#inputs, searchValues));
    }
    this.host.emitEvent("decision", report);
  }
}
