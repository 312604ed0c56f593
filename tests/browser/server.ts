// A static file server on loopback. Its only special header is CORS, which GitHub Pages sends too.
import { createReadStream, existsSync, statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";

export interface Site {
  url: string;
  close(): Promise<void>;
}

const MIME_TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".svg": "image/svg+xml",
};

/** `directories` maps each URL prefix, with its slashes, to a directory. /blank is an empty page. `policy` is a CSP. */
export async function startStaticServer(directories: Record<string, string>, policy?: string): Promise<Site> {
  const server = createServer((request, response) => {
    const path = decodeURIComponent(new URL(request.url!, "http://localhost").pathname).replace(/\/$/, "/index.html");
    response.setHeader("access-control-allow-origin", "*");
    if (policy) response.setHeader("content-security-policy", policy);
    if (path === "/blank")
      return response.setHeader("content-type", "text/html").end("<!doctype html><title>Blank</title>");
    const prefix = Object.keys(directories).find((prefix) => path.startsWith(prefix));
    const file = prefix && !path.includes("..") && join(directories[prefix], path.slice(prefix.length));
    if (!file || !existsSync(file) || !statSync(file).isFile()) return response.writeHead(404).end();
    response.writeHead(200, {
      "content-type": MIME_TYPES[extname(file)] ?? "application/octet-stream",
      "content-length": statSync(file).size,
    });
    createReadStream(file).pipe(response);
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
