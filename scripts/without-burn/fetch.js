// Wraps fetch in a page that is served before the burn module is built, to report why the module is missing.
// The page requests the module again on each run, so no reload is needed once it is built.
export async function fetch(resource, options) {
  const response = await globalThis.fetch(resource, options);
  const isBurn = String(resource) === new URL("burn.wasm", import.meta.url).href;
  // The server responds to a request for a missing file with index.html.
  if (isBurn && response.headers.get("content-type") !== "application/wasm")
    throw new Error("burn is still compiling, and scripts/serve will say when it is ready");
  return response;
}
