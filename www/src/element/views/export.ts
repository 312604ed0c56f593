import { html, type TemplateResult } from "lit";
import { htmlReport, saveRun, type Audit, type Report } from "../../api/index.js";
import { createCurvesCsv, createEpochsCsv } from "../export/csv.js";
import { saveFile } from "../export/save.js";
import type { Store } from "../state/store.js";
import { renderButton, renderEmptyState } from "./components.js";

type BlobFactory = (() => Blob | Promise<Blob>) | undefined;
type ExportRenderer = (label: string, name: string, description: string, createBlob: BlobFactory) => TemplateResult;

const createJsonBlob = (text: string): Blob => new Blob([text], { type: "application/json" });

/** `unavailableReason` replaces `description` if `createBlob` is undefined. */
const createExportRenderer =
  (store: Store, data: Report["data"], unavailableReason: string): ExportRenderer =>
  (label, name, description, createBlob) => {
    const onClick = (): Promise<void> =>
      store.runAction(async () => createBlob && saveFile(name, data.simulated !== null, await createBlob()));
    return html`<div class="offer">
      ${renderButton(label, onClick, { icon: "save", isDisabled: !createBlob })}
      <p class="help">${createBlob ? description : unavailableReason}</p>
    </div>`;
  };

/** The audit and the run are combined in one report if they used the same capture. */
function renderReportExports(store: Store, audit: Audit | null, run: Report | null): TemplateResult[] {
  const [auditFiles, runFiles] = [store.auditor.run?.source?.files ?? [], store.run?.source?.files ?? []];
  const isSameCapture =
    audit && run && auditFiles[0] === runFiles[0] && JSON.stringify(audit.data) === JSON.stringify(run.data);
  const renderExport = (label: string, results: (Audit | Report)[], files: File[]): TemplateResult => {
    const withKey = Boolean(store.view.includeKeyInExports && audit && results.includes(audit));
    const createBlob = async (): Promise<Blob> => {
      const task = htmlReport(results, { files, withKey });
      store.updateView({ hashProgress: 0 });
      try {
        for await (const { share } of task) store.updateView({ hashProgress: share });
        return await task.report;
      } finally {
        store.updateView({ hashProgress: undefined });
      }
    };
    const { hashProgress } = store.view;
    const description =
      "One page to hand in or print: the verdict, the figures, the data's hash, every setting and the limits.";
    const name = withKey ? "report-with-key.html" : "report.html";
    const progressText = `Hashing the files: ${Math.round(100 * (hashProgress ?? 0))}%`;
    return createExportRenderer(store, results[0]!.data, progressText)(
      label,
      name,
      description,
      hashProgress === undefined ? createBlob : undefined,
    );
  };
  if (audit && run && !isSameCapture)
    return [
      renderExport("Audit's report (HTML)", [audit], auditFiles),
      renderExport("Run's report (HTML)", [run], runFiles),
    ];
  return [
    renderExport(
      "Report (HTML)",
      [audit, run].filter((result) => result !== null),
      audit ? auditFiles : runFiles,
    ),
  ];
}

function renderAuditExports(store: Store, audit: Audit): TemplateResult {
  const study = store.auditor.run?.study;
  const renderExport = createExportRenderer(
    store,
    audit.data,
    "Only an audit that learnt from traces here has a profile.",
  );
  const withKey = store.view.includeKeyInExports ?? false;
  const content = withKey ? "with the key and each byte's candidates" : "with no trace or key";
  const profile = study?.status.hasWeights ? (): Promise<Blob> => study.exportFile("weights") : undefined;
  const handleChange = ({ target }: Event): void =>
    store.updateView({ includeKeyInExports: (target as HTMLInputElement).checked });
  return html`${renderExport("Audit (JSON)", withKey ? "audit-with-key.json" : "audit.json", `Settings, ranks and decision, ${content}. Drop it here to reopen it.`, () => createJsonBlob(saveRun(audit, { withKey })))}
    <label class="tick"
      ><input type="checkbox" .checked=${withKey} @change=${handleChange} />Include the found key</label
    >
    ${renderExport("Profile (safetensors)", "profile.safetensors", "What the audit learnt. Drop it with another capture to attack without training.", profile)}`;
}

function renderRunExports(store: Store, report: Report): TemplateResult {
  const { run } = store;
  const renderExport = createExportRenderer(store, report.data, "Only a run that was trained here has its weights.");
  const getBlobFactory = (kind: "predictions" | "weights"): BlobFactory =>
    run?.study.status.hasWeights ? (): Promise<Blob> => run.study.exportFile(kind) : undefined;
  return html`${renderExport("Run (JSON)", "run.json", "Settings, curves and decision, with no trace or key. Drop it here to reopen it.", () => createJsonBlob(saveRun(report)))}
    ${renderExport("Curves (CSV)", "curves.csv", "GE and success rate at every point of every epoch, of the test and of the baseline.", () => createCurvesCsv(report))}
    ${renderExport("Epochs (CSV)", "epochs.csv", "Each epoch's loss, traces to key, and why it was a hit or a miss.", () => createEpochsCsv(report))}
    ${renderExport("Predictions (.npy)", "predictions.npy", "The kept weights' probabilities for the test traces.", getBlobFactory("predictions"))}
    ${renderExport("Weights (safetensors)", "weights.safetensors", "The kept weights in Keras's layout, with the scaling.", getBlobFactory("weights"))}
    <p class="help">
      Each figure has its own buttons for SVG and PNG; “Traces” shows traces, and “The 256 key candidates” a byte of the
      key.
    </p>`;
}

export function renderExportTab(store: Store): TemplateResult {
  const { audit } = store.auditor;
  const run = store.report?.epochs.length || store.report?.baseline ? store.report : null;
  if (!audit && !run) return renderEmptyState("An audit can be saved here, and a run once it has an epoch.");
  return html`${renderReportExports(store, audit, run)}${audit && renderAuditExports(store, audit)}${run && renderRunExports(store, run)}`;
}
