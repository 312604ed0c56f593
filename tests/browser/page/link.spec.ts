// Shareable links, page reloads and downloads.
import { readFileSync } from "node:fs";
import { ENDLESS_RUN, expect, FILE_SETTINGS, QUICK_RUN, test } from "./driver.ts";

test("a copied link holds every setting and the seed, and replays the run", async ({ ui, page, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await ui.openPage(QUICK_RUN);
  await ui.toggleSection("Training");
  await ui.fillField("Seed", 7);
  await ui.getField("Optimiser").selectOption("rmsprop");
  await ui.fillField("w", 1.5);
  const first = await ui.train();
  await ui.clickButton("Copy link");
  await expect(ui.getButton("Link copied")).toBeVisible();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  expect(link).toBe(page.url());

  const paths = Object.entries({ ...first.settings, simulated: first.data.simulated }).flatMap(([name, value]) =>
    typeof value === "object" ? Object.keys(value!).map((key) => `${name}.${key}`) : name,
  );
  expect([...new URLSearchParams(new URL(link).hash.slice(1)).keys()]).toEqual(expect.arrayContaining(["v", ...paths]));

  await page.evaluate(() => sessionStorage.clear());
  await page.reload();
  const second = await ui.train();
  expect([second.settings, second.test]).toEqual([first.settings, first.test]);
  expect(second.settings.seed).toBe(7);
});

test("a version 1 link disables alignment, and keeps align=off when it is rewritten", async ({ ui, page }) => {
  for (const [link, align] of [
    [{ v: 1, ...QUICK_RUN }, "off"],
    [{ v: 2, ...QUICK_RUN }, "auto"],
    [QUICK_RUN, "auto"],
    [{ v: 1 }, "off"],
  ] as const) {
    await ui.openPage(link);
    await expect(ui.getField("Align")).toHaveValue(align);
    await ui.clickButton("Copy link");
    await expect(page).toHaveURL(new RegExp(`#v=3&.*&align=${align}&`));
  }
  await expect(ui.getButton("Unprotected")).toHaveAttribute("aria-pressed", "true");
});

test("a link can hide controls, and keeps doing so", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, controls: "rule" });
  await ui.fillField("Patience", 2);
  await expect(page).toHaveURL(/controls=rule&.*stop\.patience=2/);
  for (const hidden of [
    ui.getButton("Masked"),
    page.getByTestId("files"),
    page.getByRole("tab"),
    page.getByTestId("guide"),
  ]) {
    await expect(hidden).toHaveCount(0);
  }
});

test("Back restores the theme and the controls", async ({ ui, page }) => {
  await ui.openPage();
  await ui.navigateToHash({ theme: "dark", controls: "rule" });
  await ui.navigateToHash({ theme: "light", controls: "export" });
  await expect(ui.getField("Patience")).toHaveCount(0);
  await page.goBack();
  await expect(ui.getField("Patience")).toHaveCSS("color-scheme", "dark");
  await expect(ui.getButton("Masked")).toHaveCount(0);
  await page.goBack();
  await expect(ui.getButton("Masked")).toHaveCSS("color-scheme", "light");
});

test("Copy link warns when the run has more epochs than the link will reproduce", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "training.epochs": 12 });
  await ui.train();
  await ui.clickButton("Copy link");
  await expect(page.locator(".caveat .note")).toHaveCount(0);
  await ui.waitForDecision(() => ui.clickButton("Keep training"));
  await ui.clickButton("Copy link");
  await expect(page.locator(".caveat")).toContainText("epochs past its stop");
});

test("an invalid link is reported as plain text, and the page still trains", async ({ ui, page }) => {
  await ui.openPage();
  for (const [hash, cause] of [
    ["v=4", "version 4"],
    ["stop.w=high", "stop.w"],
    ["preset=<b>bold</b>", '"<b>bold</b>" is unknown'],
    ["__proto__.x=1", "no setting"],
    ["data-url=data:text/plain,a", "not an http or https address"],
  ]) {
    await page.evaluate((hash) => (location.hash = hash), hash);
    await expect(ui.alert).toContainText(cause);
  }
  await page.evaluate(() => (location.hash = "simulated.traces=6000&simulated.samples=112"));
  await expect(ui.alert).toHaveCount(0);
  expect((await ui.train()).data.shape.rows).toBe(6_000);
});

test("a link's data is fetched only after the user consents, and a failure can be retried", async ({
  ui,
  page,
  files,
}) => {
  const url = `${ui.url}capture.h5`;
  let requestCount = 0;
  await page.route(url, (route) =>
    route.fulfill(++requestCount === 1 ? { status: 503 } : { body: readFileSync(files("hdf5-clean")[0]) }),
  );
  await ui.openPage({ ...QUICK_RUN, ...FILE_SETTINGS, "data-url": url });
  await expect(page.getByTestId("consent")).toContainText(url);
  await expect(ui.getButton("Train")).toBeDisabled();
  await ui.getButton("Train").click({ force: true });
  await expect(page.getByTestId("progress")).toContainText("Waiting for your answer");
  expect(requestCount).toBe(0);

  await ui.clickButton("Download these traces");
  await expect(ui.alert).toContainText("the server answered 503");
  await ui.clickButton("Try again");
  await expect(page.getByTestId("consent")).toHaveCount(0);
  expect([(await ui.train()).data.name, requestCount]).toEqual(["HDF5, 800 × 40", 2]);
  expect(page.url()).toContain(`data-url=${encodeURIComponent(url)}`);
});

test("a typed URL's download can be cancelled", async ({ ui, page }) => {
  await page.route(`${ui.url}stalled.h5`, () => undefined);
  await ui.openPage(QUICK_RUN);
  await ui.toggleSection("Traces from a URL");
  await ui.fillField("Address of a trace file", `${ui.url}stalled.h5`);
  await ui.clickButton("Download");
  await ui.clickButton("Cancel");
  expect((await ui.train()).data.simulated).not.toBeNull();
});

test("a module that failed to load can be retried, and no cross-origin request is made", async ({ ui, page }) => {
  const origins = new Set<string>();
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  await page.route("**/page.wasm", (route) => route.abort());
  await ui.openPage(QUICK_RUN);
  await ui.clickButton("Train");
  await expect(ui.alert).toContainText("page.wasm could not be loaded");
  await page.unrouteAll();
  expect((await ui.waitForDecision(() => ui.clickButton("Try again"))).verdict).toBe("recovered");
  expect([...origins]).toEqual([new URL(ui.url).origin]);
});

test("a reload restores the epochs and the decision, and the rule is still editable", async ({ ui, page }) => {
  await ui.openPage(QUICK_RUN);
  const { decision, epochs, stopEpoch } = await ui.train();
  await page.reload();
  await expect(ui.decision).toHaveText(decision);
  await expect(ui.epochCells).toHaveCount(epochs.length);
  await ui.fillField("Patience", 2);
  await expect(ui.decision).toContainText(`Stopped at epoch ${stopEpoch! - 1}`);

  await ui.clickButton("Reset");
  await page.reload();
  await expect(page.getByTestId("progress")).toContainText("Ready");
});

test("a reload in mid-training keeps the finished epochs; another link does not", async ({ ui, page }) => {
  await ui.openPage(ENDLESS_RUN);
  await ui.clickButton("Step");
  await expect(ui.epochCells).toHaveCount(1);
  await page.reload();
  await expect(ui.epochCells).toHaveCount(1);
  await ui.openPage({ preset: "masked" });
  await expect(page.getByTestId("progress")).toContainText("Ready");
});

for (const [state, breakStorage] of Object.entries({
  full: () => void (Storage.prototype.setItem = () => JSON.parse("quota exceeded") as undefined),
  blocked: () => void Object.defineProperty(globalThis, "sessionStorage", { get: () => JSON.parse("denied") as never }),
})) {
  test(`a ${state} store does not break training`, async ({ ui, page }) => {
    await page.addInitScript(breakStorage);
    await ui.openPage(QUICK_RUN);
    expect((await ui.train()).verdict).toBe("recovered");
    await expect(page.getByText("The browser would not store this run")).toBeVisible();
  });
}
