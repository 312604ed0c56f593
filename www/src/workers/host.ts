// Code common to both workers.

export interface WorkerLifecycle {
  /** Returns the name of a Web Lock held for the worker's lifetime, or undefined if locks are unavailable. */
  start(module: WebAssembly.Module): Promise<string | undefined>;
  clear(): Promise<void>;
}

export function acquireLifetimeLock(): Promise<string | undefined> {
  if (!isSecureContext) return Promise.resolve(undefined);
  const name = `stillpoint-${crypto.randomUUID()}`;
  return new Promise((resolve) => {
    // Lock requests are rejected in a sandboxed iframe.
    navigator.locks.request(name, () => new Promise(() => resolve(name))).catch(() => resolve(undefined));
  });
}
