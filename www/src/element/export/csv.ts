import type { Curve, Report } from "../../api/index.js";

type Cell = string | number | boolean | null;

/** Prefixes formula-like text with an apostrophe to prevent CSV injection. */
function formatCell(value: Cell): string {
  if (typeof value !== "string") return value === null || Number.isNaN(value) ? "" : String(value);
  return `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
}

const formatRow = (cells: Cell[]): string => `${cells.map(formatCell).join()}\r\n`;
const createCsv = (header: string[], rows: string[]): Blob =>
  new Blob([`${header.join()}\r\n`, ...rows], { type: "text/csv" });
/** Removes the spurious digits that conversion from f32 to f64 adds. */
const roundToFloat32 = (value = NaN): number => Number(value.toPrecision(7));

export function createCurvesCsv({ data, epochs, keptEpoch, settings, test, baseline }: Report): Blob {
  const formatCurveRows = (
    set: string,
    epoch: number | null,
    { traces, ge, successRate }: Curve,
    method = "network",
  ): string =>
    Array.from(traces, (traceCount, index) =>
      formatRow([
        data.name,
        set,
        epoch,
        traceCount,
        roundToFloat32(ge[index]),
        roundToFloat32(successRate[index]),
        method,
      ]),
    ).join("");
  const rows = epochs.map((epoch) => formatCurveRows(settings.stop.monitor, epoch.epoch, epoch));
  if (test) rows.push(formatCurveRows("final test", keptEpoch, test));
  if (baseline) rows.push(formatCurveRows("baseline test", null, baseline.test, baseline.method));
  return createCsv(["data", "set", "epoch", "traces", "ge", "successRate", "method"], rows);
}

export function createEpochsCsv({ data, epochs }: Report): Blob {
  const columns = [
    "epoch",
    "loss",
    "validationLoss",
    "tracesToKey",
    "tracesToZero",
    "evidence",
    "hit",
    "v",
    "streak",
    "reason",
  ] as const;
  return createCsv(
    ["data", ...columns, "found", "foundLow", "foundHigh"],
    epochs.map((epoch) => {
      const { traces = null, low = null, high = null } = epoch.found ?? {};
      return formatRow([data.name, ...columns.map((name) => epoch[name]), traces, low, high]);
    }),
  );
}
