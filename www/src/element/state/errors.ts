// Determines where an error is displayed: at the setting that it names, or else at the user's last action.
import type { StillpointError } from "../../api/errors.js";
import type { Path } from "../settings/fields.js";
import { getFieldGroups, type Group } from "../settings/groups.js";
import type { Store } from "./store.js";

/** "top" is below the Train button. */
export type ErrorLocation = Path | "top" | "decision" | "source" | "url" | "predictions" | "tab";

export interface DisplayedError {
  error: StillpointError;
  location: ErrorLocation;
  retry?: () => void;
}

export function getVisibleFields(store: Store, name?: Group): Path[] {
  const groups = getFieldGroups(store.inputs.values, !store.inputs.source);
  return (name ? [groups[name]] : Object.values(groups)).flatMap(({ panel, paths }) =>
    store.isPanelEnabled(panel) ? paths : [],
  );
}

export const findInvalidField = (store: Store, { setting }: StillpointError): Path | undefined =>
  getVisibleFields(store).find((path) => path === setting);

/** Includes `planError`, so that an invalid setting is reported before training starts. */
export function getErrorAt(store: Store, location: ErrorLocation): DisplayedError | undefined {
  const { displayedError } = store;
  if (displayedError && (findInvalidField(store, displayedError.error) ?? displayedError.location) === location)
    return displayedError;
  const error = store.planError;
  return error && findInvalidField(store, error) === location ? { error, location } : undefined;
}
