// Downloads a URL into a File.
import { StillpointError } from "./errors.js";
import type { Context } from "./events.js";
import { percentDecode } from "./names.js";
import type { DownloadEvent } from "./types.js";

const IDLE_TIMEOUT_SECONDS = 30;

function formatHttpError(status: number): string {
  const statusText = `the server answered ${status}`;
  if (status === 401 || status === 403)
    return `${statusText}, so the file is not public. Download it yourself, and drop it here`;
  if (status === 429 || status >= 500) return `${statusText}, a trouble of its own. Try again later`;
  return `${statusText}. Check the address, and try again`;
}

/** Browsers do not expose why a fetch failed, so this tests each possible cause in order. */
async function diagnoseFetchFailure(address: URL, isBlockedByCsp: () => boolean, signal: AbortSignal): Promise<string> {
  // A no-cors request needs no CORS headers from the server.
  const isReachable = await fetch(address, { method: "HEAD", mode: "no-cors", signal }).then(Boolean, () => false);
  // The securitypolicyviolation event is dispatched in a separate task.
  await new Promise((resolve) => setTimeout(resolve));
  const isLocal = /^(localhost|127\.0\.0\.1|\[::1\])$/.test(address.hostname);
  if (isBlockedByCsp())
    return "this page's Content Security Policy forbids that address. Download it yourself, and drop it here";
  if (location.protocol === "https:" && address.protocol === "http:" && !isLocal)
    return "a page on https may not read from http. Use an https address";
  if (isReachable)
    return "its server does not allow other sites to read it (CORS). Download it yourself, and drop it here";
  if (!navigator.onLine) return "this computer is offline. Connect it, and try again";
  return "its server could not be reached. Check the address, and try again";
}

export async function fetchFile(url: string, context: Context<DownloadEvent>): Promise<File> {
  const [timeoutController, listenerController] = [new AbortController(), new AbortController()];
  const signal = AbortSignal.any([context.signal, timeoutController.signal]);
  const timeoutMessage = `its server sent nothing for ${IDLE_TIMEOUT_SECONDS} seconds. Check the connection, and try again`;
  const createError = (cause: string): StillpointError =>
    new StillpointError(
      "download-failed",
      `${url} could not be downloaded: ${timeoutController.signal.aborted ? timeoutMessage : cause}.`,
    );
  const withTimeout = <Result>(promise: Promise<Result>): Promise<Result> => {
    const timer = setTimeout(() => timeoutController.abort(), IDLE_TIMEOUT_SECONDS * 1_000);
    return promise.finally(() => clearTimeout(timer));
  };

  const base = globalThis.document?.baseURI ?? location.href;
  if (!URL.canParse(url, base)) throw createError("that is not a web address. Check it, and try again");
  const address = new URL(url, base);
  let isBlockedByCsp = false;
  addEventListener(
    "securitypolicyviolation",
    ({ blockedURI, disposition }) => {
      isBlockedByCsp ||= disposition === "enforce" && blockedURI.startsWith(address.origin);
    },
    { signal: listenerController.signal },
  );
  const response = await withTimeout(fetch(address, { signal }))
    .catch(async () => {
      throw createError(await withTimeout(diagnoseFetchFailure(address, () => isBlockedByCsp, signal)));
    })
    .finally(() => listenerController.abort());
  if (!response.ok) throw createError(formatHttpError(response.status));

  // With content-encoding, content-length is the compressed size, but the stream yields decompressed bytes.
  let total = response.headers.has("content-encoding") ? null : Number(response.headers.get("content-length")) || null;
  let bytes = 0;
  let isInterrupted = false;
  const reader = (response.body ?? new Blob().stream()).getReader();
  const progressStream = new ReadableStream<Uint8Array>({
    async pull(output): Promise<void> {
      const { value } = await withTimeout(reader.read()).catch((error: unknown) => {
        isInterrupted = true;
        throw error;
      });
      if (!value) return output.close();
      bytes += value.length;
      // A cross-origin content-encoding header is not exposed, so compression is detected by `bytes` exceeding `total`.
      if (total !== null && bytes > total) total = null;
      context.emit({ type: "download", bytes, total });
      output.enqueue(value);
    },
    cancel: (): Promise<void> => reader.cancel(),
  });
  const blob = await new Response(progressStream).blob().catch(() => {
    const positionText = `after ${bytes.toLocaleString("en")} bytes`;
    throw createError(
      isInterrupted
        ? `the transfer broke off ${positionText}. Check the connection, and try again`
        : `the browser ran out of room ${positionText}. Download it yourself, and drop it here`,
    );
  });
  return new File([blob], percentDecode(new URL(response.url).pathname.split("/").pop() || "download"));
}
