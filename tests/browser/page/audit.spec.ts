// The audit workflow: from dropped files to the whole key, then a training run on one byte.
import type { Page } from "@playwright/test";
import { readFileSync } from "node:fs";
import { ENDLESS_RUN, expect, FILE_SETTINGS, QUICK_RUN, test } from "./driver.ts";

const KEY = "2b7e151628aed2a6abf7158809cf4f3c";
const OTHER_KEY = KEY.match(/../g)!.reverse().join("");
const TENTH_ROUND_KEY = "d014f9a8c9ee2589e13f0cc8b6630ca6";
/** Matches the key's first bytes in hex or decimal, or any byte's guess or scores. */
const SECRET_PATTERN = /2b.{0,3}7e.{0,3}15.{0,3}16|43,\s*126,\s*21|"guess\\?":\s*\d|"scores\\?":\s*[[{][^\]}]/i;

const SHORT_RUN = { engine: "cpu", "training.epochs": 3 };
/** Settings whose networks train long enough for a test to pause and stop the audit. */
const SLOW_AUDIT = {
  ...QUICK_RUN,
  "simulated.wholeKey": true,
  "simulated.masked": true,
  "simulated.traces": 30_000,
  "simulated.samples": 800,
  "simulated.noise": 1,
};

const readDisplayedBytes = async (page: Page): Promise<string> =>
  (await page.locator(".byte code").allInnerTexts()).join("");
const dumpPageState = (page: Page): Promise<string> =>
  page.evaluate(() => JSON.stringify([location.href, sessionStorage, localStorage, recordedEvents]));

test("the key recovered from a keyless capture can be copied and trained with, and is never persisted", async ({
  ui,
  page,
  files,
  context,
}) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await ui.openPage({ engine: "cpu" });
  const { bytes, decision } = await ui.waitForAudit(() => ui.chooseFiles(files("whole-keyless")));
  await expect(page.getByTestId("audit-verdict")).toHaveText("Key recovered");
  await expect(page.getByTestId("audit-decision")).toHaveText(decision);
  await expect(page.getByTestId("audit")).toContainText("A ciphertext confirms it");
  await expect(page.getByTestId("traces").locator("canvas")).toBeVisible();
  expect([await readDisplayedBytes(page), await page.evaluate(() => recordedEvents.decision)]).toEqual([KEY, []]);
  await ui.clickButton("Copy the key");
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(KEY);

  await ui.getByteCell(5).check();
  await expect(ui.getCaption("byte-leak")).toContainText(/near sample (68|69|70)\./);
  await expect(ui.getCaption("byte-candidates")).toContainText(/^0xae scores/);
  await expect(page.getByTestId("aim")).toContainText("It uses the found key");
  const { verdict, keyCheck, settings } = await ui.train();
  expect([verdict, keyCheck, settings.subset.samples]).toEqual(["recovered", "fits", bytes[5].window]);
  expect(settings.target).toMatchObject({ byte: 5, value: "sbox", leakage: "hamming-weight" });
  await expect(ui.getStaleNote("audit").or(ui.getStaleNote())).toHaveCount(0);

  await ui.clickButton("Copy link");
  await ui.selectTab("Export");
  await expect(ui.getButton("Save as PNG: Leak of byte 5")).toBeVisible();
  await expect(ui.getButton("Save as PNG: Candidates for byte 5")).toHaveCount(0);
  const texts = [await dumpPageState(page)];
  for (const button of ["Audit (JSON)", "Run (JSON)"]) texts.push((await ui.downloadFile(button)).content.toString());
  expect(texts[0]).toContain("stillpoint-audit");
  for (const text of texts) expect(text).not.toMatch(SECRET_PATTERN);

  // The selected byte's window applies only to Train, so a second audit still covers every byte.
  const secondAudit = await ui.waitForAudit(() => ui.clickButton("Audit again"));
  expect([secondAudit.verdict, secondAudit.storedKey, secondAudit.samples]).toEqual(["recovered", "absent", [0, 208]]);
});

test("an audit persists across a reload and a save, and includes its key only on request", async ({
  ui,
  page,
  files,
}) => {
  await ui.openPage({ ...SHORT_RUN, seed: 4 });
  const { decision, tracesToKey, bytes } = await ui.waitForAudit(() => ui.chooseFiles(files("whole-keyed")));
  await expect(page.getByTestId("audit-headline")).toContainText(`${tracesToKey} trace`);
  const rankCaption = await ui.getCaption("rank").innerText();
  expect(rankCaption).toContain(`is first from ${tracesToKey} trace`);
  await ui.toggleSection("Each byte's count");
  const row = page.getByRole("table", { name: "The key's bytes" }).locator("tbody tr").nth(7).locator("td");
  await expect(row.nth(4)).toContainText(`${bytes[7].found!.traces} (`);
  expect(Number(await row.nth(5).innerText())).toBeCloseTo(bytes[7].information!, 1);

  await ui.selectTab("Export");
  const withoutKey = await ui.downloadFile("Audit (JSON)");
  await ui.getField("Include the found key").check();
  const withKey = await ui.downloadFile("Audit (JSON)");
  expect(withKey.content.toString()).toMatch(SECRET_PATTERN);
  for (const text of [withoutKey.content.toString(), await dumpPageState(page)])
    expect(text).not.toMatch(SECRET_PATTERN);

  await ui.getByteCell(7).check();
  await expect(page).toHaveURL(/target\.byte=7/);
  for (const reopen of [() => page.reload(), () => ui.openPage().then(() => ui.chooseFiles(withoutKey.path))]) {
    await reopen();
    await expect(page.getByTestId("audit-decision")).toHaveText(decision);
    await expect(ui.getCaption("rank")).toHaveText(rankCaption);
    await expect(ui.getByteCell(7)).toHaveAccessibleName(/^Byte 7: found/);
    await expect(page.getByRole("radio", { name: /1,500 × 208.*Not loaded/ })).toBeChecked();
    await expect(page.getByTestId("key").or(ui.getStaleNote("audit"))).toHaveCount(0);
  }
  await expect(page).toHaveURL(/seed=4/);
  await ui.chooseFiles(withKey.path);
  await expect(page.getByTestId("key")).toHaveText(KEY);
  expect(await dumpPageState(page)).not.toMatch(SECRET_PATTERN);

  await ui.clickButton("Reset");
  await page.reload();
  await expect(page.getByTestId("progress")).toContainText("Ready");
  await expect(page.getByTestId("audit")).toHaveCount(0);
});

test("an incorrect stored key is replaced by the recovered key", async ({ ui, page, files }) => {
  await ui.openPage(SHORT_RUN);
  expect((await ui.waitForAudit(() => ui.chooseFiles(files("whole-wrong-key")))).storedKey).toBe("wrong");
  await expect(page.getByTestId("key")).toHaveText(KEY);
  await ui.getByteCell(0).check();
  expect((await ui.waitForDecision(() => ui.clickButton("Train on byte 0"))).keyCheck).toBe("fits");
  expect(await dumpPageState(page)).not.toMatch(SECRET_PATTERN);
});

test("a decryption shows its round key's bytes, and trains with its texts swapped", async ({ ui, page, files }) => {
  await ui.openPage(SHORT_RUN);
  await ui.waitForAudit(() => ui.chooseFiles(files("whole-decryption")));
  await expect(page.getByTestId("key")).toHaveText(KEY);
  await expect(page.getByTestId("audit")).toContainText("the last round key");
  expect(await readDisplayedBytes(page)).toBe(TENTH_ROUND_KEY);
  await ui.getByteCell(1).check();
  const { verdict, settings } = await ui.waitForDecision(() => ui.clickButton("Train on byte 1"));
  expect([verdict, settings.target.value]).toEqual(["recovered", "last-sbox"]);
});

test("a byte selection resets with new traces, and ASCAD's byte 2 keeps the paper's settings", async ({
  ui,
  page,
  files,
}) => {
  await ui.openPage(SHORT_RUN);
  await ui.waitForAudit(() => ui.chooseFiles(files("whole-keyed")));
  await ui.getByteCell(11).check();
  await expect(page).toHaveURL(/subset\.samples=\d.*target\.byte=11.*hamming-weight/);

  expect((await ui.waitForAudit(() => ui.chooseFiles(files("hdf5-clean")))).verdict).toBe("partial");
  const paperSettingsPattern = /subset\.samples=&target\.byte=2&target\.value=sbox&target\.leakage=identity/;
  await expect(page).toHaveURL(paperSettingsPattern);
  await expect(ui.getByteCell(2)).toHaveAccessibleName(/0x15/);
  await expect(ui.getByteCell(3)).toHaveAccessibleName(/not found/);
  await expect(page.getByTestId("key")).toHaveCount(0);
  await ui.getByteCell(2).check();
  await ui.train();
  await expect(page).toHaveURL(paperSettingsPattern);
});

test("an audit uses a link's settings, and is marked stale when they change", async ({ ui, page, files }) => {
  await ui.openPage({ ...SHORT_RUN, "subset.samples": "0,100", "target.byte": 6, "target.leakage": "bit" });
  const { samples, bytes } = await ui.waitForAudit(() => ui.chooseFiles(files("whole-keyed")));
  expect([samples, bytes.filter(({ isFound }) => isFound).length]).toEqual([[0, 100], 8]);
  await expect(page).toHaveURL(/subset\.samples=0,100&target\.byte=6&target\.value=sbox&target\.leakage=bit/);

  await ui.fillField("Patience", 1);
  await expect(page).toHaveURL(/stop\.patience=1/);
  await expect(ui.getStaleNote("audit")).toHaveCount(0);
  await ui.getField("Align").selectOption("off");
  await expect(ui.getStaleNote("audit")).toBeVisible();
  await ui.getField("Align").selectOption("auto");
  await expect(ui.getStaleNote("audit")).toHaveCount(0);

  await ui.chooseFiles(files("stranger-html"));
  await expect(ui.alert).toContainText("HTML");
  await expect(ui.getByteCell(0)).toHaveAccessibleName(/0x2b/);
  await page.getByRole("radio", { name: "Simulated AES device" }).check();
  await expect(ui.getStaleNote("audit")).toBeVisible();
  await ui.getByteCell(1).check();
  await expect(page.getByTestId("byte-leak")).not.toContainText("simulated");
  await expect(ui.getButton("Train on byte 1")).toHaveCount(0);
  await expect(ui.getField("Key byte")).toHaveValue("6");
});

test("a profile attacks a capture that is too small by itself, dropped with it or after it", async ({
  ui,
  page,
  files,
}) => {
  await ui.openPage(SHORT_RUN);
  await ui.waitForAudit(() => ui.chooseFiles(files("whole-keyed")));
  await ui.selectTab("Export");
  const { path } = await ui.downloadFile("Profile (safetensors)");

  await ui.openPage(SHORT_RUN);
  expect((await ui.waitForAudit(() => ui.chooseFiles(files("whole-few")))).verdict).not.toBe("recovered");
  await ui.waitForAudit(() => ui.chooseFiles({ name: "renamed.bin", mimeType: "", buffer: readFileSync(path) }));
  await expect(page.getByTestId("key")).toHaveText(OTHER_KEY);
  await expect(page.getByTestId("audit-attacks")).toContainText("1,500 × 208");
  await ui.clickButton("Remove the profile");
  await expect(ui.getStaleNote("audit")).toBeVisible();

  await ui.openPage(SHORT_RUN);
  await ui.waitForAudit(() => ui.chooseFiles([path, ...files("whole-few")]));
  await expect(page.getByTestId("key")).toHaveText(OTHER_KEY);
});

test("a run's weights serve as a profile", async ({ ui, page, files }) => {
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(files("hdf5-clean"));
  await ui.train();
  await ui.selectTab("Export");
  const { path } = await ui.downloadFile("Weights (safetensors)");
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles(path);
  await expect(page.getByTestId("profile")).toBeVisible();
  const { bytes } = await ui.waitForAudit(() => ui.chooseFiles(files("npz")));
  expect(bytes.find(({ byte }) => byte === 2)).toMatchObject({ method: "network", isFound: true });
});

test("an audit pauses, and Train stops it and keeps its partial results", async ({ ui, page }) => {
  await ui.openPage(SLOW_AUDIT);
  await ui.clickButton("Audit");
  await expect(page.locator(".byte.is-training").first()).toBeVisible({ timeout: 90_000 });
  await ui.clickButton("Pause the audit");
  await ui.clickButton("Resume the audit");
  await expect(ui.getButton("Pause the audit")).toBeVisible();
  const foundCount = await page.locator(".byte.is-hit").count();
  expect(foundCount).toBeGreaterThan(0);

  expect((await ui.waitForAudit(() => ui.clickButton("Train"))).ending).toBe("stopped");
  await expect(ui.epochCells.first()).toBeAttached();
  expect(await page.locator(".byte.is-hit").count()).toBeGreaterThanOrEqual(foundCount);
  await expect(page.locator(".byte.is-training")).toHaveCount(0);
});

test("while a run is training, an audit trains no networks", async ({ ui, page }) => {
  await ui.openPage(ENDLESS_RUN);
  await ui.clickButton("Train");
  await expect(ui.epochCells.first()).toBeAttached();
  expect((await ui.waitForAudit(() => ui.clickButton("Audit"))).asked.networks).toBe(false);
  await expect(page.getByTestId("audit-attacks")).toHaveText("Closed-form only");
  await expect(ui.getButton("Pause")).toBeVisible();
});

test("without its panel, a drop starts no audit", async ({ ui, page, files }) => {
  await ui.embedElements({ controls: "data" });
  await ui.chooseFiles(files("whole-keyed"));
  await expect(page.getByTestId("plan")).toContainText("traces to train on");
  await page.locator("stillpoint-evaluator").evaluate((element) => element.setAttribute("controls", "data audit"));
  await expect(ui.getButton("Audit")).toBeVisible();
  await expect(page.getByTestId("audit")).toHaveCount(0);
});

test("a last round key of unknown length is shown as that, and can be trained with", async ({ ui, page, files }) => {
  await ui.openPage(SHORT_RUN);
  await ui.waitForAudit(() => ui.chooseFiles(files("whole-ciphertexts-only")));
  await expect(page.getByTestId("audit-verdict")).toHaveText("Round key recovered");
  await expect(page.getByTestId("round-key")).toHaveText([TENTH_ROUND_KEY, KEY]);
  await expect(page.getByTestId("audit")).toContainText(/Last round key.*Key, if the cipher is AES-128/s);
  await expect(page.getByTestId("audit-headline")).toContainText("to the round key");
  expect(await dumpPageState(page)).not.toMatch(new RegExp(`${SECRET_PATTERN.source}|${TENTH_ROUND_KEY}`));
  await ui.getByteCell(1).check();
  expect((await ui.waitForDecision(() => ui.clickButton("Train on byte 1"))).verdict).toBe("recovered");
});

test("an audit that is stopped early, and its report, claim nothing about the other bytes", async ({ ui, page }) => {
  await ui.openPage({ ...SLOW_AUDIT, "simulated.traces": 120_000, "subset.samples": "0,790" });
  await ui.clickButton("Audit");
  await expect(page.getByTestId("audit-decision")).toBeVisible();
  await ui.waitForAudit(() => ui.clickButton("Stop the audit"));
  await expect(page.getByTestId("audit-verdict")).toHaveText(/^Incomplete/);
  await expect(page.getByTestId("audit-progress")).toContainText("Stopped");
  await expect(page.getByTestId("audit-decision")).toContainText(/not attacked\..*Only samples 0 to 790 of 800/);
  await expect(ui.getByteCell(15)).toHaveAccessibleName("Byte 15: not attacked");
  await expect(page.getByTestId("rank")).toHaveCount(0);
  await ui.selectTab("Export");
  const report = (await ui.downloadFile("Report (HTML)")).content.toString();
  expect(report).toMatch(/Incomplete.*Only samples 0 to 790.*since the audit is incomplete.*not attacked/s);
  expect(report).not.toMatch(/Inconclusive|not found/);
});
