// The source of dist/stillpoint.d.ts. The element class is omitted because its types depend on Lit.
import type { Audit, Epoch, Experiment as Instance, Report } from "./api/index.js";

export * from "./api/index.js";
// Redeclared because the declaration bundler drops the type-only modifier from a class export.
export type Experiment = Instance;

declare global {
  interface GlobalEventHandlersEventMap {
    "stillpoint-epoch": CustomEvent<Epoch>;
    "stillpoint-decision": CustomEvent<Report>;
    "stillpoint-audit": CustomEvent<Audit>;
    "stillpoint-error": CustomEvent<{ code: string; message: string }>;
  }
}
