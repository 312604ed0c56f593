// Downloads from a loopback server that simulates compression, stalls and failures.
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { gzipSync } from "node:zlib";
import { startStaticServer } from "../server.ts";
import { distDirectory } from "../support.ts";
import { expect, test as base, type EvaluatorPage } from "./driver.ts";

const CORS_HEADERS = { "access-control-allow-origin": "*" };

const test = base.extend<{ startServer: (listener: RequestListener) => Promise<string> }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads the fixtures that are needed from this pattern.
  startServer: async ({}, use) => {
    const server = createServer();
    await use(async (listener) => {
      await new Promise<void>((resolve) => server.on("request", listener).listen(0, "127.0.0.1", resolve));
      return `http://127.0.0.1:${(server.address() as AddressInfo).port}/a.h5`;
    });
    server.close().closeAllConnections();
  },
});

async function downloadTraces(ui: EvaluatorPage, url: string): Promise<void> {
  await ui.toggleSection("Traces from a URL");
  await ui.getField("Address of a trace file").fill(url);
  await ui.clickButton("Download");
}

for (const exposedHeader of ["content-encoding", ""]) {
  test(`progress never exceeds its total when gzip encoding is ${exposedHeader ? "declared" : "hidden"}`, async ({
    api,
    startServer,
  }) => {
    const compressed = gzipSync(Buffer.alloc(1e6));
    const headers = {
      "content-encoding": "gzip",
      "content-length": compressed.length,
      "access-control-expose-headers": exposedHeader,
    };
    const url = await startServer((_, response) =>
      response.writeHead(200, { ...CORS_HEADERS, ...headers }).end(compressed),
    );
    const events = await api.evaluate(async (url) => {
      const events = [];
      for await (const event of stillpoint.download(url)) events.push(event);
      return events;
    }, url);
    expect(events.filter(({ bytes, total }) => total !== null && bytes > total)).toEqual([]);
    expect(events.at(-1)).toEqual({ type: "download", bytes: 1e6, total: null });
  });
}

for (const stallPhase of ["before its answer", "in the middle"]) {
  test(`a download that stalls ${stallPhase} ends, and can be tried again`, async ({ ui, page, startServer }) => {
    let requestCount = 0;
    const url = await startServer((_, response) => {
      requestCount++;
      if (stallPhase === "in the middle")
        response.writeHead(200, { ...CORS_HEADERS, "content-length": 9_000 }).write(Buffer.alloc(4_000));
    });
    await page.clock.install();
    await ui.openPage();
    await downloadTraces(ui, url);
    await expect.poll(() => requestCount).toBe(1);
    await expect(page.getByTestId("progress")).toContainText(stallPhase === "in the middle" ? " of " : "Downloading");
    await page.clock.fastForward(31_000);
    await expect(ui.alert).toContainText("sent nothing for 30 seconds");
    await ui.clickButton("Try again");
    await expect.poll(() => requestCount).toBe(2);
  });
}

const FAILURE_CASES: [string, RequestListener][] = [
  ["its server does not allow other sites to read it (CORS)", (_, response) => response.end("traces")],
  ["its server could not be reached", (request) => request.socket.destroy()],
  ["the server answered 403, so the file is not public", (_, response) => response.writeHead(403, CORS_HEADERS).end()],
  ["the server answered 503, a trouble of its own", (_, response) => response.writeHead(503, CORS_HEADERS).end()],
  [
    "the transfer broke off",
    (request, response) =>
      response.writeHead(200, { ...CORS_HEADERS, "content-length": 9 }).write("abc", () => request.socket.end()),
  ],
];
for (const [cause, listener] of FAILURE_CASES) {
  test(`a failed download reports its specific cause: ${cause}`, async ({ ui, startServer }) => {
    await ui.openPage();
    await downloadTraces(ui, await startServer(listener));
    await expect(ui.alert).toContainText(`could not be downloaded: ${cause}`);
  });
}

test("a failed download reports that the browser is offline", async ({ ui, page, startServer }) => {
  const url = await startServer((_, response) => response.writeHead(200, CORS_HEADERS).end());
  await ui.openPage();
  await page.context().setOffline(true);
  await downloadTraces(ui, url);
  await expect(ui.alert).toContainText("this computer is offline");
});

test("a failed download reports the page's Content Security Policy", async ({ ui, page, startServer }) => {
  const url = await startServer((_, response) => response.writeHead(200, CORS_HEADERS).end());
  const strictSite = await startStaticServer({ "/": distDirectory }, "connect-src 'self'");
  await page.goto(strictSite.url);
  await downloadTraces(ui, url);
  await expect(ui.alert).toContainText("Content Security Policy forbids");
  await strictSite.close();
});
