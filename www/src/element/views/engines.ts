// Engine usage labels, and the "Test this computer" view.
import { html, nothing, type TemplateResult } from "lit";
import { testComputer, type Stint } from "../../api/index.js";
import { formatNumber } from "../format.js";
import { getOptionLabel } from "../settings/fields.js";
import type { Store } from "../state/store.js";
import { renderCopyButton } from "./copy.js";
import { renderButton, renderHelp, renderProgress, type View } from "./components.js";

export function formatEngineSegments(segments: Stint[]): string {
  const descriptions = segments.map(({ engine, first, last }) => {
    const epochs =
      first === last ? `epoch ${formatNumber(first)}` : `epochs ${formatNumber(first)} to ${formatNumber(last)}`;
    return `${getOptionLabel("engine", engine)} for ${epochs}`;
  });
  return descriptions.join(", then ");
}

async function runComputerTest(store: Store): Promise<void> {
  const task = testComputer();
  store.updateView({ computerTest: { progress: 0 } });
  try {
    for await (const { share } of task) store.updateView({ computerTest: { progress: share } });
  } finally {
    store.updateView({ computerTest: undefined });
  }
  store.updateView({ computerTest: { text: (await task.report).text } });
}

function renderTestResult(store: Store): View {
  const text = store.view.computerTest?.text;
  if (!text) return nothing;
  return html`<code class="computer-test" role="status" data-testid="computer">${text}</code>
    ${renderCopyButton(store, ["Copy the result", "Result copied"], () => text, "copy")}`;
}

export function renderComputerTest(store: Store): TemplateResult {
  const progress = store.view.computerTest?.progress;
  const isBusy = progress !== undefined;
  return html`${renderButton("Test this computer", () => store.runAction(() => runComputerTest(store)), { isDisabled: isBusy })}
  ${renderHelp("Times each engine on noise and compares their numbers, for a bug report. It uses none of your data.")}
  ${isBusy ? renderProgress("computer-progress", "Progress of the test", { text: "Testing the engines", share: progress }) : nothing}
  ${renderTestResult(store)}`;
}
