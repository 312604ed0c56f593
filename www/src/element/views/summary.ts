// The decision summary: the stop, then each attack's trace counts. All result text comes from Rust.
import { html, nothing, type TemplateResult } from "lit";
import type { Count, Report } from "../../api/index.js";
import { formatNumber } from "../format.js";
import { renderHelp } from "./components.js";

type Summary = Report["summary"];

const renderCount = (count: number): TemplateResult => html`<b>${formatNumber(count)}</b>`;
const formatRange = ({ low, high }: Count): string => `${formatNumber(low)} to ${formatNumber(high)}`;

function renderAttack(attack: Summary["attacks"][number]): TemplateResult {
  const { name, found, tracesToZero, failure, isStrongest } = attack;
  const zeroCount = tracesToZero === null ? html`<small>not reached</small>` : renderCount(tracesToZero);
  const results = found
    ? html`<td>${renderCount(found.traces)} <small>${formatRange(found)}</small></td>
        <td>${zeroCount}</td>`
    : html`<td colspan="2" class="failure">${failure}</td>`;
  return html`<tr>
    <th scope="row">${name} ${isStrongest ? html`<small>strongest</small>` : nothing}</th>
    ${results}
  </tr>`;
}

export function renderSummary({ stop, attacks, notes }: Summary): TemplateResult {
  const table = html`<table aria-label="Traces that each attack needs">
    <thead>
      <tr>
        <th scope="col">Test traces to</th>
        <th scope="col">GE below 1 <small>95% interval</small></th>
        <th scope="col">GE 0</th>
      </tr>
    </thead>
    <tbody>
      ${attacks.map(renderAttack)}
    </tbody>
  </table>`;
  return html`<div class="summary stack" data-testid="summary">
    ${stop ? html`<p>${stop}</p>` : nothing} ${attacks.length > 0 ? table : nothing}
    ${renderHelp([...attacks.flatMap(({ assumption }) => assumption ?? []), ...notes].join(" "))}
  </div>`;
}
