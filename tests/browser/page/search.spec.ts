import { ENDLESS_RUN, expect, EMPTY_GRID, QUICK_RUN, test } from "./driver.ts";

test("an edited grid halts at its first winner, and any run can be shown", async ({ ui, page }) => {
  // With parallel workers, the third combination would start, and be cancelled rather than skipped.
  await ui.openPage({ ...QUICK_RUN, workers: 1 });
  await ui.selectTab("Grid search");
  await ui.toggleSection("Edit the grid");
  for (const name of ["Model_v2", "RMSprop"]) await page.getByRole("checkbox", { name }).uncheck();
  await ui.fillField("Batch sizes", "");
  await ui.fillField("Epoch counts", "1, 20, 30");
  const winner = await ui.waitForDecision(() => ui.clickButton("Start the search"));

  await expect(ui.combinationRows).toContainText(["Missed the goal", "Met the goal", "Skipped"]);
  await expect(page.getByTestId("search-decision")).toContainText(
    `Combination 2 of 3 met the goal. Halting saved ${50 - winner.stopEpoch!} of 51 epochs`,
  );
  await expect(ui.decision).toHaveText(winner.decision);
  await ui.clickButton("Show 1");
  await expect(ui.decision).toContainText("The rule did not fire in 1 epoch");
});

test("with no winner the runs are ranked, and an invalid grid keeps the results", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, ...EMPTY_GRID, "grid.epochs": "1,2", search: true });
  const { decision } = await ui.train();
  await expect(page.getByTestId("search-decision")).toContainText("None of the 2 combinations met the goal");
  await expect(ui.combinationRows).toContainText(["ranked 2", "ranked 1"]);

  await ui.toggleSection("Edit the grid");
  await ui.fillField("Epoch counts", "0");
  await ui.clickButton("Start the search");
  await expect(ui.alert).toContainText("“Maximum epochs” is 0");
  await expect(ui.combinationRows).toHaveCount(2);
  await expect(ui.decision).toHaveText(decision);
});

test("a running search fills its table, pauses, and can be cancelled", async ({ ui, page }) => {
  await ui.openPage({ ...ENDLESS_RUN, ...EMPTY_GRID, "grid.epochs": "9000,9001", workers: 1, search: true });
  await ui.clickButton("Train");
  await expect(ui.combinationRows).toContainText([/Training\s*[1-9]/, "Waiting"]);
  await ui.clickButton("Pause");
  await expect(page.getByTestId("progress")).toContainText("Paused. Combination 1 of 2");
  const partial = await ui.waitForDecision(() => ui.clickButton("Cancel the search"));
  expect(partial.epochs.length).toBeGreaterThan(0);
  expect([partial.ending, partial.test]).toEqual(["stopped", expect.anything()]);
  await expect(ui.decision).toContainText("stopped by hand");
  await expect(ui.combinationRows).toContainText(["Cancelled", "Skipped"]);
});

test("Figure 5 repeats the search with each number of attacks", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, ...EMPTY_GRID, "grid.epochs": "20", "stop.case": "greedy", "stop.v": 200 });
  await ui.selectTab("Grid search");
  await page.getByLabel("Figure 5").fill("1, 5");
  await ui.clickButton("Repeat the search");
  await expect(ui.getCaption("repeats")).toHaveText(
    /^1 attack: combination 1 stops at epoch \d+\. 5 attacks: combination 1 stops/,
  );
});
