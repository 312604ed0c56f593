// The custom element, embedded in a third-party page.
import { readFileSync } from "node:fs";
import { SMALL_SETTINGS } from "../support.ts";
import { expect, SMALL_CHARTS_TITLE, test } from "./driver.ts";

const settings = JSON.stringify(SMALL_SETTINGS);
const endlessSettings = JSON.stringify({
  ...SMALL_SETTINGS,
  training: { epochs: 10_000, schedule: "constant" },
  stop: { halt: false },
});

test("it starts nothing until used, then gives the API's numbers as events", async ({ ui, page }) => {
  const requestedUrls: string[] = [];
  page.on("request", (request) => requestedUrls.push(request.url()));
  await ui.embedElements({ settings });
  await expect(page.locator("canvas").first()).toBeVisible();
  expect([requestedUrls.filter((url) => /wasm|worker/.test(url)), page.workers()]).toEqual([[], []]);

  const report = await ui.train();
  const expected = await page.evaluate((apiSettings) => stillpoint.evaluate(apiSettings).report, SMALL_SETTINGS);
  expect([report.settings, report.test]).toEqual([expected.settings, expected.test]);
  expect(await page.evaluate(() => recordedEvents.epoch)).toEqual(report.epochs);
});

test("it does not affect the host's URL, storage, keyboard events or styles", async ({ ui, page }) => {
  await ui.embedElements({ settings });
  await page.addStyleTag({ content: "body { color: red; text-transform: uppercase } p { display: none }" });
  const keys = await page.evaluateHandle(() => {
    const keys: string[] = [];
    for (const type of ["keydown", "keyup", "keypress"]) document.addEventListener(type, () => keys.push(type));
    location.hash = "preset=masked";
    return keys;
  });
  expect((await ui.train()).data.simulated?.masked).toBe(false);
  await ui.getField("Patience").press("2");
  await ui.epochCells.first().press("ArrowRight");
  await ui.getCaption("entropy").click();
  await page.keyboard.press("s");

  expect(await keys.jsonValue()).toEqual([]);
  expect(await page.evaluate(() => [location.hash, sessionStorage.length, localStorage.length])).toEqual([
    "#preset=masked",
    0,
    0,
  ]);
  await expect(ui.decision).toBeVisible();
  await expect(ui.decision).toHaveCSS("text-transform", "none");
  await expect(page.locator("stillpoint-evaluator style")).toHaveCount(0);
  await expect(page.getByRole("heading", { level: 1 }).or(page.getByTestId("guide"))).toHaveCount(0);
});

test("each invalid attribute is reported until it is fixed", async ({ ui, page }) => {
  const invalidAttributes = {
    preset: "maskd",
    settings: '{"stop": {"patiense": 2}}',
    controls: "rules",
    theme: "blue",
    "data-url": "ftp://a/b",
  };
  await ui.embedElements(invalidAttributes);
  await expect(ui.alert).toHaveText([
    /preset.*"maskd"/,
    /settings.*stop\.patiense/,
    /data-url/,
    /controls.*"rules"/,
    /theme.*"blue"/,
  ]);
  expect(await page.evaluate(() => recordedEvents.error.map(({ code }) => code))).toEqual(
    Array(5).fill("invalid-attribute"),
  );

  const element = page.locator("stillpoint-evaluator");
  await element.evaluate(
    (element, names) => names.forEach((name) => element.removeAttribute(name)),
    Object.keys(invalidAttributes),
  );
  await expect(ui.alert).toHaveCount(0);
  for (const [text, cause] of [
    ["{", "settings"],
    ["[]", "JSON object"],
    ['{"seed": "1"}', "seed"],
    ['{"data": {"file": 1}}', "data.file"],
  ]) {
    await element.evaluate((element, text) => element.setAttribute("settings", text), text);
    await expect(ui.alert).toContainText(cause);
  }
});

test("settings override a preset, and controls select the panels", async ({ ui, page }) => {
  await ui.embedElements({ preset: "no-leak", settings: '{"training": {"epochs": 1}}', controls: "none" });
  const report = await ui.train();
  expect([report.data.simulated?.leak, report.epochs.length]).toEqual(["none", 1]);
  await expect(page.getByRole("button")).toHaveText(["Train"]);
  await expect(page.getByRole("slider").or(page.getByRole("tab"))).toHaveCount(0);
  await expect(page.locator("summary")).toHaveText(["Model and engine", SMALL_CHARTS_TITLE]);

  await page
    .locator("stillpoint-evaluator")
    .evaluate((element) => element.setAttribute("controls", "target export guide"));
  await expect(page.locator("summary")).toHaveText(["Model and engine", "Target", SMALL_CHARTS_TITLE]);
  await expect(page.getByRole("tab")).toHaveText(["Export"]);
  await expect(page.getByTestId("guide")).toBeVisible();
  await expect(ui.decision).toHaveText(report.decision);
});

test("data-url is fetched when Train is pressed, without a consent prompt", async ({ ui, page, files }) => {
  let requestCount = 0;
  await page.route("**/capture.h5", (route) =>
    route.fulfill(++requestCount === 1 ? { status: 404 } : { body: readFileSync(files("hdf5-clean")[0]) }),
  );
  await ui.embedElements({ "data-url": "capture.h5", settings: '{"training": {"epochs": 1}}' });
  await expect(page.getByTestId("source")).toContainText("Downloaded when you press Train");
  expect(requestCount).toBe(0);
  await ui.clickButton("Train");
  await expect(ui.alert).toContainText("404");
  expect(await page.evaluate(() => recordedEvents.error)).toEqual([
    { code: "download-failed", message: await ui.alert.innerText() },
  ]);
  expect((await ui.waitForDecision(() => ui.clickButton("Try again"))).data.name).toBe("HDF5, 800 × 40");
});

test("two elements are independent, a second import is harmless, and removal frees the workers", async ({
  ui,
  page,
}) => {
  await ui.embedElements({ settings: endlessSettings }, { settings });
  await page.evaluate((url) => import(`${url}stillpoint.js?again`).then(() => undefined), ui.url);
  const [first, second] = await page.locator("stillpoint-evaluator").all();
  for (const element of [first, second]) await element.getByRole("button", { name: "Train", exact: true }).click();
  await expect(second.getByTestId("decision")).toContainText("the key byte is found");
  await expect(first.getByRole("button", { name: "Pause" })).toBeVisible();
  await expect(first.getByTestId("decision")).toBeEmpty();

  const removed = await second.elementHandle();
  await page.evaluate(() => document.body.replaceChildren());
  await expect.poll(() => page.workers().length).toBe(0);

  await removed!.evaluate((element) => document.body.append(element));
  await ui.fillField("Patience", 1);
  await expect(ui.decision).toContainText("for 1 epoch");
});

test("it fills a flex container", async ({ ui, page }) => {
  await ui.embedElements({ settings });
  await page.addStyleTag({ content: "body { display: flex; width: 700px }" });
  await expect(page.locator("stillpoint-evaluator")).toHaveJSProperty("offsetWidth", 700);
});

test("it loads and trains under the C locale, which WebKit gives as the language", async ({ ui, page }) => {
  await page.addInitScript(() => Object.defineProperty(navigator, "language", { value: "C" }));
  await ui.embedElements({ settings });
  expect((await ui.train()).verdict).toBe("recovered");
});

test("without the data panel, a saved run can still be dropped", async ({ ui }) => {
  await ui.embedElements({ settings, controls: "export" });
  const { decision } = await ui.train();
  const { path } = await ui.downloadFile("Run (JSON)");
  await ui.embedElements({ controls: "export" });
  await ui.dropFiles([path]);
  await expect(ui.decision).toHaveText(decision);
});
