import { StillpointError } from "./errors.js";
import { startTask } from "./events.js";
import { Study, type StudyEvent } from "./study.js";
import type * as Api from "./types.js";

/** Attacks all 16 key bytes, and ranks the whole key. Only `data` is required, and it needs no key. */
export function audit(settings: Api.AuditSettings): Api.AuditRun {
  let study: Study;
  let profile: Blob | undefined;
  const task = startTask<Api.Audit, Api.AuditEvent>(async ({ signal, emit }) => {
    const handleEvent = (event: StudyEvent): void => {
      if (event.type === "download") emit(event);
      if (event.type === "audited") emit({ type: "report", report: event.audit });
      if (event.type === "status") emit({ type: "loading", text: event.status.text, share: event.status.share ?? 0 });
    };
    study = new Study({ audit: { ...settings } }, handleEvent);
    signal.addEventListener("abort", () => study.close({ immediate: true }));
    try {
      await study.send({ type: "decision" });
      if (study.status.hasWeights) profile = await study.exportFile("weights");
      return study.audit!;
    } finally {
      study.close();
    }
  });
  return {
    ...task,
    pause: () => study.sendControl("pause"),
    resume: () => study.sendControl("resume"),
    stop: () => study.sendControl("stop"),
    async profile(): Promise<Blob> {
      await task.report;
      if (profile) return profile;
      throw new StillpointError("no-weights", "This audit learnt no profile: that takes a key and some 300 traces.");
    },
  };
}

/** Parses an audit that `saveRun` serialized. */
export async function openAudit(saved: string): Promise<Api.Audit> {
  const study = new Study({ open: saved }, () => undefined);
  await study.send({ type: "decision" }).finally(() => study.close());
  if (study.audit) return study.audit;
  throw new StillpointError("invalid-run", "This is a run on one byte, not an audit. Open it with openRun.");
}
