import type { Code, Failure } from "../../generated/types/index.js";

/** `message` states the cause and the fix. `code` is stable across releases. */
export class StillpointError extends Error {
  override readonly name = "StillpointError";

  constructor(
    readonly code: string,
    message: string,
    /** The path of the invalid setting, such as "stop.v". */
    readonly setting: string | null = null,
  ) {
    super(message);
  }
}

export const createCancelledError = (): StillpointError => new StillpointError("cancelled", "The run was cancelled.");

/** Rust throws plain objects with a `code`. A value without one is an internal error. */
export function toStillpointError(thrown: unknown): StillpointError {
  if (thrown instanceof StillpointError) return thrown;
  const { code, message, setting } = Object(thrown) as Partial<Failure>;
  if (typeof code === "string") return new StillpointError(code, String(message), setting);
  return new StillpointError("crashed", `The worker crashed (${String(message ?? thrown)}).`);
}

/** Converts an error to a plain object that Rust can read and that survives structured cloning. */
export function serializeError(thrown: unknown): Failure {
  const { code, message, setting } = toStillpointError(thrown);
  return { code: code as Code, message, setting };
}
