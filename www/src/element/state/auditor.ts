// Owns the displayed audit and manages its lifecycle, independently of the run.
import type { StillpointError } from "../../api/errors.js";
import type { Audit } from "../../api/index.js";
import { Study, type Status, type StudyRequest } from "../../api/study.js";
import {
  buildAuditSettings,
  getAuditSource,
  usesDifferentInputs,
  usesDifferentTraces,
  type AuditRun,
} from "./audit.js";
import type { Inputs } from "./inputs.js";
import { createUnloadedSource } from "./source.js";

interface AuditorHost {
  getInputs(): Inputs;
  onChange(): void;
  onLoaded(run: AuditRun, audit: Audit): void;
  onDecision(audit: Audit): void;
  onError(error: StillpointError, retry: () => unknown): void;
}

export class Auditor {
  /** A dropped profile file, used by every audit until it is removed. */
  profile: File | undefined;
  #run: AuditRun | undefined;
  /** Replaces the displayed audit only after its data has loaded, so invalid input does not discard results. */
  #pendingStudy: Study | undefined;

  constructor(private readonly host: AuditorHost) {}

  get run(): AuditRun | undefined {
    return this.#run;
  }

  get audit(): Audit | null {
    return this.#run?.study.audit ?? null;
  }

  get status(): Status | undefined {
    return (this.#pendingStudy ?? this.#run?.study)?.status;
  }

  get isBusy(): boolean {
    return this.status !== undefined && this.status.phase !== "done";
  }

  get isStale(): boolean {
    const { run, audit } = this;
    return !!run && !!audit && (run.profile !== this.profile || usesDifferentInputs(run, audit, this.host.getInputs()));
  }

  /** True if the audit used the selected traces, regardless of the training settings. */
  get matchesSelectedSource(): boolean {
    const { run, audit } = this;
    return !!run && !!audit && !usesDifferentTraces(run, audit, this.host.getInputs());
  }

  start(networks: boolean, retry: () => unknown): void {
    const audit = { ...buildAuditSettings(this.host.getInputs()), networks, profile: this.profile };
    this.#startStudy({ audit }, "started", retry);
  }

  open(saved: string, origin: AuditRun["origin"]): void {
    this.#startStudy({ open: saved }, origin, () => this.open(saved, origin));
  }

  sendControl(type: "pause" | "resume"): void {
    (this.#pendingStudy ?? this.#run?.study)?.sendControl(type);
  }

  /** The partial results remain displayed. */
  stop(): void {
    this.#cancelPending();
    if (this.isBusy) this.#run?.study.sendControl("stop");
  }

  release(): void {
    this.#cancelPending();
    this.#run?.study.release();
  }

  close(): void {
    this.#cancelPending();
    this.#run?.study.close();
    this.#run = undefined;
  }

  #cancelPending(): void {
    const pendingStudy = this.#pendingStudy;
    this.#pendingStudy = undefined;
    pendingStudy?.close();
    this.host.onChange();
  }

  #startStudy(request: StudyRequest, origin: AuditRun["origin"], retry: () => unknown): void {
    this.stop();
    const metadata = { origin, source: getAuditSource(this.host.getInputs()), profile: this.profile };
    const study = new Study(request, (event) => {
      if (study === this.#pendingStudy && study.audit) this.#replaceRun({ ...metadata, study }, study.audit);
      if (study !== this.#pendingStudy && study !== this.#run?.study) return;
      if (event.type === "failed") {
        if (study === this.#pendingStudy) this.#cancelPending();
        this.host.onError(event.error, retry);
      }
      if (event.type === "decided" && study.audit) this.host.onDecision(study.audit);
      this.host.onChange();
    });
    this.#pendingStudy = study;
  }

  #replaceRun(next: AuditRun, audit: Audit): void {
    if (next.origin !== "started") {
      this.profile = undefined;
      next = {
        ...next,
        source: audit.data.simulated ? undefined : createUnloadedSource(audit.data.name),
        profile: undefined,
      };
    }
    const previous = this.#run;
    [this.#run, this.#pendingStudy] = [next, undefined];
    previous?.study.close();
    this.host.onLoaded(next, audit);
  }
}
