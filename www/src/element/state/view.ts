// UI state. No result depends on it.
import type { DisplayOptions } from "../settings/attributes.js";
import type { Inputs } from "./inputs.js";

export type Tab = "epochs" | "attack" | "traces" | "search" | "export";

export interface ViewState extends DisplayOptions {
  tab?: Tab;
  /** True after the first user action, which allows fetching wasm. */
  hasInteracted?: boolean;
  isMappingVisible?: boolean;
  isDropping?: boolean;
  /** The inputs when the link was last copied. */
  linkedInputs?: Inputs;
  /** The last copy button's result. If clipboard access failed, `fallbackText` is displayed for manual copying. */
  copyState?: { label: string; fallbackText?: string };
  /** The epoch that the user selected for display. */
  selectedEpoch?: number;
  /** The audited byte that the user selected for display. */
  selectedByte?: number;
  /** The progress or result of "Test this computer". Undefined until it starts. */
  computerTest?: { progress?: number; text?: string };
  /** The fraction of the files hashed so far, while a report is generated. */
  hashProgress?: number;
  /** The user opted in to including the displayed audit's key in exports. */
  includeKeyInExports?: boolean;
  /** The user opted in to including manually entered data URLs in links. */
  includeTypedUrlInLink?: boolean;
  /** The slider position in the attack tab. */
  attackStep?: number;
  /** The sample window during a drag. */
  window?: [number, number];
  /** The attack counts for Figure 5, as unparsed text. */
  attackCounts: string;
}
