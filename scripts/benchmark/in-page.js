// Helpers that run inside the page.
/* global measureMs */
Object.assign(globalThis, {
  async setUpPage() {
    globalThis.stillpoint = await import(new URL("stillpoint.js", location.href).href);
    return document.head.appendChild(Object.assign(document.createElement("input"), { type: "file", multiple: true }));
  },

  /** Returns the minimum duration of `runCount` calls, after one warm-up call. */
  async measureMinMs(callback, runCount = 3) {
    const durations = [];
    for (let run = 0; run <= runCount; run++) durations.push(await measureMs(callback));
    return Math.min(...durations.slice(1));
  },

  async measureMs(callback) {
    const start = performance.now();
    await callback();
    return performance.now() - start;
  },

  /** Runs `evaluate`. Returns the report, and the times at which training started and each epoch ended. */
  async throughApi(settings) {
    const start = performance.now();
    const run = stillpoint.evaluate({ data: { files }, ...settings });
    const timestamps = { epochs: [] };
    for await (const { type } of run) {
      if (type === "started") timestamps.started = performance.now() - start;
      if (type === "epoch") timestamps.epochs.push(performance.now() - start);
    }
    return { ...timestamps, total: performance.now() - start, report: await run.report };
  },

  /** Clicks Train, and returns the time at which each epoch was rendered. */
  async trainOnPage(element = document.querySelector("stillpoint-evaluator")) {
    await element.updateComplete;
    const trainButton = [...element.shadowRoot.querySelectorAll("button")].find(
      (button) => button.textContent.trim() === "Train",
    );
    const epochs = [];
    const start = performance.now();
    const recordFrame = () => requestAnimationFrame(() => setTimeout(() => epochs.push(performance.now() - start)));
    element.addEventListener("stillpoint-epoch", recordFrame);
    trainButton.click();
    const { detail: report } = await new Promise((resolve, reject) => {
      element.addEventListener("stillpoint-decision", resolve);
      element.addEventListener("stillpoint-error", ({ detail }) => reject(new Error(detail.message)));
    });
    element.removeEventListener("stillpoint-epoch", recordFrame);
    return { epochs, total: performance.now() - start, report };
  },

  /** Runs `audit`. Returns the times until the key was found and until the end. `untilKey` stops it at the key. */
  async runAudit(settings, { untilKey = false } = {}) {
    const start = performance.now();
    const run = stillpoint.audit({ data: { files }, ...settings });
    let keyMs;
    for await (const { report } of run) {
      if (!report?.key || keyMs) continue;
      keyMs = performance.now() - start;
      if (untilKey) run.stop();
    }
    const { key, rank, bytes } = await run.report;
    const totalMs = performance.now() - start;
    return { keyMs, totalMs, key, isRanked: Boolean(rank), tracesToByte: bytes.map(({ tracesToKey }) => tracesToKey) };
  },

  /** Returns the times from the next drop event until the page renders `shape`, and until it renders a key. */
  async waitForDrop(shape, element = document.querySelector("stillpoint-evaluator")) {
    const { timeStamp } = await new Promise((resolve) => addEventListener("drop", resolve, { capture: true }));
    const getText = (id) => element.shadowRoot.querySelector(`[data-testid=${id}]`)?.textContent;
    let errorMessage;
    element.addEventListener("stillpoint-error", ({ detail }) => (errorMessage = detail.message));
    element.addEventListener("stillpoint-audit", ({ detail }) => {
      if (detail.verdict !== "recovered") errorMessage = detail.decision;
    });
    const waitUntil = async (predicate) => {
      while (!predicate()) {
        if (errorMessage) throw new Error(errorMessage);
        await new Promise(requestAnimationFrame);
      }
      await new Promise((resolve) => setTimeout(resolve));
      return performance.now() - timeStamp;
    };
    const openMs = await waitUntil(() => getText("source").includes(shape));
    return { openMs, keyMs: await waitUntil(() => getText("key")), key: getText("key") };
  },

  /** Replaces the page's evaluator element with a new one that has `settings`. */
  replaceElement(settings) {
    const element = document.createElement("stillpoint-evaluator");
    element.setAttribute("settings", JSON.stringify(settings));
    document.querySelector("stillpoint-evaluator").replaceWith(element);
    return element;
  },

  /** Returns the mean interval between epoch ends, including monitoring and excluding the first (warm-up) epoch. */
  getEpochIntervalMs: ({ epochs }) => (epochs.at(-1) - epochs[0]) / (epochs.length - 1),
  trainMs: ({ report }) => Math.min(...report.epochs.slice(1).map(({ trainMs }) => trainMs)),

  async hasGpu() {
    return (await navigator.gpu?.requestAdapter())?.info.isFallbackAdapter === false;
  },

  async getGpuName() {
    const { vendor, architecture, description } = (await navigator.gpu.requestAdapter()).info;
    return `a GPU (${description || `${vendor} ${architecture}`})`;
  },
});
