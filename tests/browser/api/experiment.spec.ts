import { expect, SMALL_SETTINGS, test } from "../support.ts";

const noisySettings = {
  ...SMALL_SETTINGS,
  data: { simulated: { ...SMALL_SETTINGS.data.simulated, noise: 3 } },
  training: { epochs: 20 },
};

test("setRule gives the same decision as a fresh run, and training can continue past the stop", async ({ api }) => {
  const { stoppedReport, fullReport, reportPairs } = await api.evaluate(async (settings) => {
    const run = stillpoint.experiment(settings);
    const stoppedReport = await run.report;
    const fullReport = await run.keepTraining();
    const reportPairs = [];
    for (const stop of [
      { w: 3, patience: 1 },
      { case: "best", w: 0, patience: 2 },
    ] as const) {
      void run.setRule({ patience: 9 });
      reportPairs.push([await run.setRule(stop), await stillpoint.evaluate({ ...settings, stop }).report]);
    }
    return { stoppedReport, fullReport, reportPairs };
  }, noisySettings);
  expect(stoppedReport.epochs.length).toBeLessThan(20);
  expect([fullReport.epochs.length, fullReport.stopEpoch, fullReport.test]).toEqual([
    20,
    stoppedReport.stopEpoch,
    stoppedReport.test,
  ]);
  for (const [updatedReport, { stopEpoch, keptEpoch, test, decision }] of reportPairs) {
    expect(updatedReport).toMatchObject({ stopEpoch, keptEpoch, test, decision });
  }
  expect(reportPairs[0][0].stopEpoch).toBeLessThan(stoppedReport.stopEpoch!);
});

test("each compared stopping rule selects the epoch with its best score", async ({ api }) => {
  const { report, lastEpochTest } = await api.evaluate(async (settings) => {
    const run = stillpoint.experiment({ ...settings, stop: { halt: false } });
    await run.report;
    return { report: await run.compare(), lastEpochTest: await run.testEpoch(20) };
  }, noisySettings);
  const { picks, epochs } = report.comparison!;
  const findMinEpoch = (scores: number[]) => scores.indexOf(Math.min(...scores)) + 1;
  expect(Object.fromEntries(picks.map(({ rule, epoch }) => [rule, epoch]))).toMatchObject({
    soft: report.stopEpoch,
    "key-rank": findMinEpoch(epochs.map(({ gap }) => gap ?? Infinity)),
    "mutual-information": findMinEpoch(epochs.map(({ information }) => -information)),
    "validation-loss": findMinEpoch(report.epochs.map(({ validationLoss }) => validationLoss)),
    "last-epoch": 20,
  });
  expect([picks[0].tracesToKey, picks[6].tracesToKey]).toEqual([report.test!.tracesToKey, lastEpochTest.tracesToKey]);
});

test("a search has the same winner with one worker and with four", async ({ api }) => {
  const [oneWorker, fourWorkers] = await api.evaluate(async (baseSettings) => {
    // The third combination stops long before the second does.
    const settings = {
      ...baseSettings,
      training: { schedule: "constant" as const },
      grid: { learningRate: [1e-9, 5e-4, 2e-2, 1e-2] },
    };
    return [
      await stillpoint.search({ ...settings, workers: 1 }).report,
      await stillpoint.search({ ...settings, workers: 4 }).report,
    ];
  }, SMALL_SETTINGS);
  const summarizeSearch = ({ winner, runs, epochsSaved }: typeof oneWorker) => [
    winner,
    epochsSaved,
    runs.map(({ test }) => test),
  ];
  expect([oneWorker.winner, oneWorker.runs.length, oneWorker.epochsSaved]).toEqual([
    1,
    2,
    150 - oneWorker.runs[1].epochs.length,
  ]);
  expect(summarizeSearch(fourWorkers)).toEqual(summarizeSearch(oneWorker));
});

test("a search without a winner ranks its runs, and can be repeated with other numbers of attacks", async ({ api }) => {
  const searches = await api.evaluate((baseSettings) => {
    const settings = { ...baseSettings, stop: { case: "greedy" as const, v: 1, step: 1 }, training: { epochs: 3 } };
    return stillpoint.repeatSearch({ ...settings, grid: { learningRate: [1e-9, 1e-2] } }, [5, 20]).report;
  }, SMALL_SETTINGS);
  expect(searches.map(({ runs }) => runs[0].settings.stop.attacks)).toEqual([5, 20]);
  expect(searches[0]).toMatchObject({
    winner: null,
    ranking: [1, 0],
    decision: expect.stringContaining("None of the 2"),
  });
});
