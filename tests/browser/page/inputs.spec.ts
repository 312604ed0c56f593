// A result is never displayed as current for inputs that it was not computed from.
import { ENDLESS_RUN, expect, FILE_SETTINGS, EMPTY_GRID, QUICK_RUN, test, type EvaluatorPage } from "./driver.ts";

/** The device leaks a byte other than the target, so the report lists `causes`. */
const INCONCLUSIVE = { ...QUICK_RUN, "simulated.byte": 7, "training.epochs": 5 };
/** The first combination misses, the second wins, and the third is skipped. */
const SEARCH = { ...QUICK_RUN, ...EMPTY_GRID, "grid.epochs": "1,20,30", workers: 1, search: true };

async function downloadRun(ui: EvaluatorPage): Promise<string> {
  await ui.selectTab("Export");
  return (await ui.downloadFile("Run (JSON)")).path;
}

test.describe("links, reloads and reopened runs", () => {
  test("a pasted preset link marks the old run stale, and takes precedence on reload", async ({ ui, page }) => {
    await ui.openPage(QUICK_RUN);
    await ui.train();
    await ui.navigateToHash({ preset: "no-leak" });
    await expect(ui.getStaleNote()).toBeVisible();
    await expect(page.getByTestId("story")).toContainText("not from this lesson");
    await page.reload();
    await expect(page.getByTestId("story")).toContainText("leaks nothing");
    await expect(page.getByTestId("progress")).toContainText("Ready");
    expect(new URL(page.url()).hash).toBe("#preset=no-leak");
  });

  test("a reloaded run is marked stale while the settings differ, and a reload keeps edits", async ({ ui, page }) => {
    await ui.openPage(QUICK_RUN);
    const { decision } = await ui.train();
    await ui.toggleSection("Training");
    await ui.fillField("Seed of the weights", 4);
    await expect(page).toHaveURL(/seeds\.weights=4/);
    await page.reload();
    await expect(ui.decision).toHaveText(decision);
    await expect(ui.getStaleNote()).toBeVisible();
    await ui.toggleSection("Training");
    await expect(ui.getField("Seed of the weights")).toHaveValue("4");
    await ui.fillField("Seed of the weights", "");
    await expect(ui.getStaleNote()).toHaveCount(0);
  });

  test("a reopened run restores its inputs, so its link reproduces it", async ({ ui, page }) => {
    await ui.openPage({ ...QUICK_RUN, seed: 3, "seeds.attacks": 5 });
    const first = await ui.train();
    const path = await downloadRun(ui);
    await ui.openPage({ preset: "no-leak" });
    await ui.waitForDecision(() => ui.chooseFiles(path));
    await expect(page.getByTestId("story")).toContainText("Your own settings");
    await expect(ui.getStaleNote()).toHaveCount(0);
    await ui.clickButton("Copy link");
    const link = page.url();
    await ui.toggleSection("Training");
    await ui.fillField("Seed", 4);
    await expect(ui.getStaleNote()).toBeVisible();
    await ui.clickButton("Copy link");
    await expect(page.getByText("not those of the run on show")).toBeVisible();

    await page.goto("about:blank");
    await page.goto(link);
    const second = await ui.train();
    expect([second.settings, second.test]).toEqual([first.settings, first.test]);
  });

  test("a run whose file is not loaded names the file, and restores its subset once it is loaded", async ({
    ui,
    page,
    files,
  }) => {
    await ui.openPage({ ...FILE_SETTINGS, "subset.train": "0,400" });
    await ui.chooseFiles(files("hdf5-clean"));
    const first = await ui.train();
    expect(first.settings.subset.train).toEqual([0, 400]);
    await page.reload();
    await expect(page.getByRole("radio", { name: /HDF5, 800 × 40.*Not loaded/ })).toBeChecked();
    await expect(ui.getStaleNote()).toHaveCount(0);
    await ui.clickButton("Copy link");
    await expect(page.getByText("The link holds the settings, but not HDF5, 800 × 40")).toBeVisible();
    await ui.clickButton("Train");
    await expect(ui.alert).toContainText("Drop their files (HDF5, 800 × 40) here first");
    await ui.chooseFiles(files("hdf5-clean"));
    await expect(page.getByTestId("plan")).toContainText("400 traces to train on");
    expect((await ui.train()).test).toEqual(first.test);

    const path = await downloadRun(ui);
    await ui.waitForDecision(() => ui.chooseFiles(path));
    expect((await ui.train()).test).toEqual(first.test);
  });

  test("a pasted link updates the stopping rule, and deselects the user's file", async ({ ui, page, files }) => {
    await ui.openPage(QUICK_RUN);
    const { stopEpoch } = await ui.train();
    const updatedReport = await ui.waitForDecision(() => ui.navigateToHash({ ...QUICK_RUN, "stop.patience": 1 }));
    expect(updatedReport.stopEpoch).toBe(stopEpoch! - 2);
    await expect(ui.getStaleNote()).toHaveCount(0);

    await ui.chooseFiles(files("hdf5-clean"));
    const fileOption = page.getByRole("radio", { name: /traces\.h5/ });
    await expect(fileOption).toBeChecked();
    await ui.navigateToHash(QUICK_RUN);
    await expect(fileOption).not.toBeChecked();
    expect((await ui.train()).data.simulated).not.toBeNull();
  });

  test("a rule change on a reopened run persists across a reload, with its test result", async ({ ui, page }) => {
    await ui.openPage(QUICK_RUN);
    const { decision } = await ui.train();
    await page.reload();
    await expect(ui.decision).toHaveText(decision);
    const updatedReport = await ui.waitForDecision(() => ui.fillField("Patience", 1));
    await page.reload();
    await expect(ui.decision).toHaveText(updatedReport.decision);
    await expect(ui.getField("Patience")).toHaveValue("1");
    await ui.fillField("Patience", "");
    await expect(ui.decision).toHaveText(decision);
  });

  test("an interrupted run and a stopped run are labelled as such", async ({ ui, page }) => {
    await ui.openPage(ENDLESS_RUN);
    await ui.clickButton("Step");
    await expect(ui.epochCells).toHaveCount(1);
    await page.reload();
    await expect(ui.decision).toContainText(/interrupted/i);
    await ui.clickButton("Reset");
    await ui.clickButton("Step");
    await expect(ui.getButton("Resume")).toBeVisible();
    await expect(ui.epochCells).toHaveCount(1);
    await ui.clickButton("Stop");
    await expect(ui.decision).toContainText(/by hand/i);
  });
});

test.describe("detail views", () => {
  test("the comparison and the attack views are hidden while their weights are stale", async ({ ui, page }) => {
    const comparisonTable = page.getByRole("table", { name: "Rival rules" });
    await ui.openPage({ ...ENDLESS_RUN, "stop.halt": true });
    await ui.train();
    await ui.selectTab("Epochs");
    await ui.clickButton("Compare the rules");
    await expect(comparisonTable).toBeVisible();
    await ui.selectTab("The attack");
    await expect(page.getByTestId("race")).toBeVisible();
    await ui.clickButton("Keep training");
    await ui.clickButton("Pause");
    await ui.fillField("Patience", 1);
    await expect(page.getByTestId("race")).toHaveCount(0);
    await ui.selectTab("Epochs");
    await expect(comparisonTable).toHaveCount(0);

    const { stopEpoch } = await ui.waitForDecision(() => ui.clickButton("Stop"));
    await expect(comparisonTable.locator("tbody td").first()).toHaveText(`${stopEpoch}`);
  });

  test("causes reappear when the rule is restored, and are hidden for a new file", async ({ ui, page, files }) => {
    const causes = page.getByTestId("causes").getByRole("listitem");
    await ui.openPage(INCONCLUSIVE);
    const messages = (await ui.train()).causes.map(({ message }) => message);
    await ui.waitForDecision(() => ui.getField("Best").check());
    await ui.waitForDecision(() => ui.getField("Soft").check());
    await expect(causes).toContainText(messages);
    await ui.chooseFiles(files("hdf5-clean"));
    await expect(ui.getStaleNote()).toBeVisible();
    await expect(causes).toHaveCount(0);
  });

  test("a control run is marked stale under another rule, and persists across a reload and a save", async ({
    ui,
    page,
  }) => {
    const control = page.getByTestId("control");
    await ui.openPage(INCONCLUSIVE);
    await ui.train();
    await ui.clickButton("Run a control");
    await expect(control).toContainText("control run on shuffled labels");
    const text = await control.innerText();
    await ui.fillField("Patience", 1);
    await expect(ui.getStaleNote("control")).toBeVisible();
    await ui.waitForDecision(() => ui.fillField("Patience", ""));
    await expect(ui.getStaleNote("control")).toHaveCount(0);
    await page.reload();
    await expect(control).toHaveText(text);
    const path = await downloadRun(ui);
    await ui.clickButton("Reset");
    await ui.chooseFiles(path);
    await expect(control).toHaveText(text);
  });
});

test.describe("searches", () => {
  test("the winner has its settings, attack and weights; another row does not claim to meet the goal", async ({
    ui,
    page,
  }) => {
    const card = page.locator(".decision");
    await ui.openPage(SEARCH);
    await ui.train();
    await expect(ui.getField("Maximum epochs")).toHaveValue("20");
    await expect(card).toContainText("Combination 2 of 3 met the goal");
    await expect(ui.getStaleNote().or(ui.getStaleNote("search"))).toHaveCount(0);

    await ui.waitForDecision(() => ui.clickButton("Show 1"));
    await expect(card).toContainText("This is combination 1 of 3");
    await expect(card).not.toContainText("met the goal");
    await expect(ui.getField("Maximum epochs")).toHaveValue("1");
    await ui.waitForDecision(() => ui.clickButton("Show 2"));
    await ui.selectTab("The attack");
    await expect(ui.getCaption("race")).toContainText("the true key leads from");
    await ui.selectTab("Export");
    expect((await ui.downloadFile("Weights (safetensors)")).content.toString("latin1")).toContain('"scaling.minimum"');
  });

  test("edits in mid-search are kept, and the run follows the rule once it ends", async ({ ui }) => {
    await ui.openPage({ ...ENDLESS_RUN, ...EMPTY_GRID, "grid.epochs": "9000,9001", workers: 1, search: true });
    await ui.clickButton("Train");
    await expect(ui.epochCells.first()).toBeAttached();
    await ui.clickButton("Pause");
    await expect(ui.getStaleNote()).toHaveCount(0);
    await ui.fillField("Patience", 1);
    await expect(ui.getStaleNote("search")).toBeVisible();
    await ui.toggleSection("Training");
    await ui.fillField("Maximum epochs", 7);
    await ui.clickButton("Cancel the search");
    await ui.page.waitForFunction(() => recordedEvents.decision.at(-1)?.settings.stop.patience === 1);
    await expect(ui.getField("Patience")).toHaveValue("1");
    await expect(ui.getField("Maximum epochs")).toHaveValue("7");
    await expect(ui.getStaleNote()).toBeVisible();
  });

  test("the table is marked stale after a grid edit, and persists across a reload and a save", async ({ ui, page }) => {
    const outcomes = ["Missed the goal", "Met the goal", "Skipped"];
    await ui.openPage(SEARCH);
    await ui.train();
    await page.reload();
    await expect(ui.combinationRows).toContainText(outcomes);
    await ui.toggleSection("Edit the grid");
    await ui.fillField("Epoch counts", "1, 20");
    await expect(ui.getStaleNote("search")).toBeVisible();
    await expect(ui.getStaleNote()).toHaveCount(0);

    const path = await downloadRun(ui);
    await ui.openPage();
    await ui.chooseFiles(path);
    await ui.selectTab("Grid search");
    await expect(ui.combinationRows).toContainText(outcomes);
    await expect(ui.getStaleNote("search")).toHaveCount(0);
  });
});

test.describe("the controls", () => {
  test("a step past the stop adds one epoch and leaves halting on; the last epoch ends stepping", async ({ ui }) => {
    await ui.openPage({ ...QUICK_RUN, "training.epochs": 12 });
    const stopped = await ui.train();
    const stepped = await ui.waitForDecision(() => ui.clickButton("Step"));
    expect([stepped.epochs.length, stepped.settings.stop.halt]).toEqual([stopped.epochs.length + 1, true]);
    await expect(ui.getStaleNote()).toHaveCount(0);
    await ui.waitForDecision(() => ui.clickButton("Keep training"));
    await expect(ui.getButton("Step")).toBeDisabled();
    await ui.getButton("Step").click({ force: true });
    await expect(ui.epochCells).toHaveCount(12);
  });

  test("a rejected rule value is reverted in its input, with or without a run", async ({ ui }) => {
    await ui.openPage(QUICK_RUN);
    await ui.fillField("Persistence", 2);
    await expect(ui.alert).toContainText("“Persistence”");
    await expect(ui.getField("Persistence")).toHaveValue("1");
    await ui.train();
    await ui.fillField("v", 9_999);
    await expect(ui.getField("v")).toHaveAttribute("aria-invalid", "true");
    await expect(ui.getField("v")).toHaveValue("");
    await expect(ui.getField("Soft")).toBeChecked();
  });

  test("an epoch selection is cleared by pointer or keyboard", async ({ ui, page }) => {
    await ui.openPage(QUICK_RUN);
    const { keptEpoch } = await ui.train();
    await ui.epochCells.first().check();
    await ui.clickButton("Show the kept epoch");
    await expect(ui.getCaption("entropy")).toContainText(`Epoch ${keptEpoch}:`);
    await ui.epochCells.last().press("ArrowLeft");
    await expect(ui.getCaption("entropy")).toContainText(`Epoch ${keptEpoch! - 1}:`);
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await expect(ui.epochCells.nth(keptEpoch! - 1)).toBeFocused();
    await expect(ui.getCaption("entropy")).toContainText(`Epoch ${keptEpoch}:`);
  });

  test("the row subset and the sample window reset when the data source changes", async ({ ui, page, files }) => {
    const setSubset = async (): Promise<void> => {
      await ui.fillField("Train to", 300);
      await ui.fillField("Samples to", 20);
      await expect(page.getByTestId("plan")).toContainText(/300 traces to train on.*of 20\s+samples/s);
    };
    await ui.openPage({ ...QUICK_RUN, ...FILE_SETTINGS });
    await ui.toggleSection("Subset");
    await setSubset();
    for (const name of ["hdf5-clean", "npz"]) {
      await ui.chooseFiles(files(name));
      await expect(page.getByTestId("plan")).toContainText(/5\d0 traces to train on.*of 40\s+samples/s);
      await setSubset();
    }
    await page.getByRole("radio", { name: "Simulated AES device" }).check();
    await expect(page.getByTestId("plan")).toContainText(/4,500 traces to train on.*of 112\s+samples/s);
  });

  test("burn's own kernels can be chosen", async ({ ui }) => {
    await ui.openPage({ ...QUICK_RUN, "simulated.traces": 600, "training.epochs": 1 });
    await ui.toggleSection("Training");
    await ui.getField("Kernels").selectOption("burn");
    expect((await ui.train()).settings.kernels).toBe("burn");
  });
});
