// Measures the page's responsiveness, and checks it for memory leaks.
/* global measureMs, replaceElement, trainOnPage */
import { createMemoryReader, formatMb, formatMs, withPage } from "./harness.js";

async function measureResponsiveness(page) {
  const longTaskDurations = await page.evaluate(async () => {
    const element = replaceElement({ engine: "cpu", stop: { halt: false } });
    await element.updateComplete;
    await new Promise((resolve) => setTimeout(resolve, 500));
    const longTasks = [];
    new PerformanceObserver((tasks) => longTasks.push(...tasks.getEntries())).observe({ type: "longtask" });
    await trainOnPage(element);
    return longTasks.map(({ duration }) => duration);
  });
  const redrawDurations = await page
    .getByLabel(/^Patience/i)
    .first()
    .evaluate(async (input) => {
      const decision = input.getRootNode().querySelector("[data-testid=decision]");
      const redrawDurations = [];
      for (const patience of [1, 2, 4, 5, 6, 7, 8, 9]) {
        const changePatience = async () => {
          input.value = patience;
          for (const type of ["input", "change"]) input.dispatchEvent(new Event(type, { bubbles: true }));
          while (!decision.textContent.includes(`for ${patience} epoch`)) await new Promise(requestAnimationFrame);
          await new Promise((resolve) => setTimeout(resolve));
        };
        redrawDurations.push(await measureMs(changePatience));
        await new Promise((resolve) => setTimeout(resolve, 300));
      }
      return redrawDurations;
    });
  return [
    ["Main-thread tasks over 50 ms in 50 epochs", longTaskDurations.map(formatMs).join(", ") || "none", "none"],
    [
      "A changed rule, to the new decision on the screen (slowest of 8)",
      formatMs(Math.max(...redrawDurations)),
      "50 ms",
    ],
  ];
}

async function measureCancelAndMemory(page) {
  const cancelDurations = await page.evaluate(async () => {
    const durations = [];
    for (const stage of ["plan", "loading", "started", "epoch"]) {
      const run = stillpoint.evaluate({ data: { simulated: {} }, engine: "cpu" });
      for await (const { type } of run) if (type === stage) break;
      durations.push(await measureMs(() => (run.cancel(), run.report.catch(() => null))));
    }
    return durations;
  });
  const readMemoryMb = await createMemoryReader(page);
  const session = await page.context().newCDPSession(page);
  const memorySizes = [];
  for (let run = 1; run <= 20; run++) {
    await page.evaluate(
      async () => void (await trainOnPage(replaceElement({ engine: "cpu", training: { epochs: 1 } }))),
    );
    if (run !== 5 && run !== 20) continue;
    await page.waitForTimeout(3_000);
    await session.send("HeapProfiler.collectGarbage");
    memorySizes.push(readMemoryMb());
  }
  return [
    ["Cancel, at its slowest stage", formatMs(Math.max(...cancelDurations)), "200 ms"],
    ["The tab's memory after 5 full-size runs, and after 20", memorySizes.map(formatMb).join(", "), "no growth"],
  ];
}

export async function benchmarkInteraction(siteUrl) {
  return [
    ["Work", "Stillpoint", "Target"],
    ...(await withPage(siteUrl, [], measureResponsiveness)),
    ...(await withPage(siteUrl, [], measureCancelAndMemory)),
  ];
}
