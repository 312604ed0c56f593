// After any sequence of commands, the displayed result equals a fresh computation from the form, or is marked stale.
import type { JSHandle, Page } from "@playwright/test";
import { basename } from "node:path";
import type * as Api from "../../../www/src/index.ts";
import { loadFiles } from "../support.ts";
import { expect, FILE_SETTINGS, EMPTY_GRID, test, type EvaluatorPage } from "./driver.ts";

const SEEDS = [1, 2, 3];
/** Each round runs every command once, in a new random order. */
const ROUND_COUNT = 2;

const TINY_RUN = {
  ...FILE_SETTINGS,
  ...EMPTY_GRID,
  "simulated.traces": 1_200,
  "simulated.samples": 28,
  "training.epochs": 5,
  "stop.finalAttacks": 10,
  "grid.epochs": "1,4",
  workers: 1,
};
const EDITS: [string, (string | number)[]][] = [
  ["Patience", [1, 2, ""]],
  ["w", [0, 3]],
  ["v", [40, "", 9_999]],
  ["Persistence", [0.9, 1, 7]],
  ["Seed", [0, 1]],
  ["Seed of the weights", ["", 2]],
  ["Learning rate", [0.002, 0.005]],
  ["Maximum epochs", [3, 5]],
  ["Key byte", [2, 3]],
  ["Epoch counts", ["1, 4", "2, 3"]],
];
const LINKS = [{}, { "stop.patience": 1 }, { seed: 1 }, { "simulated.noise": 3 }, { "subset.train": "0,400" }];

/** Returns a function that picks one of `options` on each call, using the Park-Miller generator. */
function createRandomPicker(seed: number): <Option>(options: Option[]) => Option {
  let state = seed * 7_919;
  return (options) => options[(state = (state * 48_271) % 2_147_483_647) % options.length];
}

interface PageState {
  settings: Omit<Api.SearchSettings, "data"> & { simulated?: Api.Device };
  source: string;
  hits: string[];
  curve: string;
  test: string;
  decision: string;
  search: string | undefined;
  isStale: boolean;
}

/** Runs in the page. Reads the form and the results atomically, or returns undefined while a job is running. */
function readPageState(): PageState | undefined {
  const root = document.querySelector("stillpoint-evaluator")?.shadowRoot;
  const readText = (selector: string): string => root?.querySelector(selector)?.textContent?.trim() ?? "";
  const queryAll = (selector: string): HTMLInputElement[] => [...root!.querySelectorAll<HTMLInputElement>(selector)];
  const isReady =
    /Train|Resume/.test(readText(".main[aria-disabled=false]")) && readText(".decision .verdict") !== "Testing…";
  if (!isReady) return undefined;

  const settings: Record<string, unknown> = {};
  const setSetting = (path: string, value: unknown): void => {
    const [group, name] = path.split(".");
    settings[group] = name ? { ...(settings[group] as object), [name]: value } : value;
  };
  for (const { id, type, value, checked } of queryAll(
    ":is(.settings, .rule) .field > [id]:is(input, select):not(form *)",
  ))
    setSetting(id, type === "checkbox" ? checked : type !== "number" ? value : value ? Number(value) : null);
  for (const range of queryAll(".range")) {
    const bounds = [...range.querySelectorAll("input")].map(({ value }) => value);
    setSetting(
      `subset.${range.querySelector("span")!.textContent!.toLowerCase()}`,
      bounds[1] ? bounds.map(Number) : null,
    );
  }
  setSetting("stop.case", readText("label:has([name=case]:checked)").toLowerCase());
  setSetting("grid.epochs", queryAll('[id="grid.epochs"]')[0].value.split(",").map(Number));
  const hasTable =
    queryAll("table[aria-label=Combinations]").length > 0 && !readText("#tab-panel").includes("used other");
  return {
    settings,
    source: readText("label:has([name=source]:checked)"),
    hits: queryAll("[name=epoch]").map(({ ariaLabel }) => ariaLabel!),
    curve: readText("[data-testid=entropy] figcaption"),
    test: readText("[data-testid=test] figcaption"),
    decision: readText("[data-testid=decision]"),
    search: hasTable ? readText("[data-testid=search-decision]") : undefined,
    isStale: readText(".decision").includes("used other traces or settings"),
  };
}

/** Computes expected results with the API in a separate tab. */
class Oracle {
  readonly #cache = new Map<string, unknown>();
  readonly #page: Page;
  readonly #files: Map<string, JSHandle<File[]>>;

  constructor(page: Page, files: Map<string, JSHandle<File[]>>) {
    [this.#page, this.#files] = [page, files];
  }

  static async open(ui: EvaluatorPage, paths: string[]): Promise<Oracle> {
    const page = await ui.page.context().newPage();
    await page.goto(new URL("/blank", ui.url).href);
    await page.evaluate(
      async (url) => void Object.assign(globalThis, { stillpoint: await import(url) }),
      `${ui.url}stillpoint.js`,
    );
    const files = new Map<string, JSHandle<File[]>>();
    for (const path of paths) {
      const handle = await loadFiles(page, path);
      // The page shows a loaded file by its name, and that of a reopened run by its label.
      const { label } = await handle.evaluate((files) => stillpoint.inspect({ files }).report);
      files.set(basename(path), handle).set(label!, handle);
    }
    return new Oracle(page, files);
  }

  async run<Result>(
    kind: "evaluate" | "search",
    { settings, source }: PageState,
    stop: Api.Stop = {},
  ): Promise<Result> {
    const { simulated, grid, ...rest } = settings;
    const runSettings = { ...rest, stop: { ...rest.stop, ...stop }, ...(kind === "search" && { grid }) };
    const [name, files] = [...this.#files].find(([name]) => source.startsWith(name)) ?? [];
    const key = JSON.stringify([runSettings, name ?? simulated]);
    const computeReport = (): Promise<unknown> =>
      this.#page.evaluate(
        ({ kind, runSettings, files, simulated = {} }) =>
          stillpoint[kind]({ ...runSettings, data: files ? { files } : { simulated } }).report,
        { kind, runSettings, files, simulated },
      );
    if (!this.#cache.has(key)) this.#cache.set(key, await computeReport());
    return this.#cache.get(key) as Result;
  }

  /** Lists the checks in which the displayed run differs from a fresh one. It may have fewer or more epochs. */
  async findMismatches(pageState: PageState): Promise<string[]> {
    const { epochs } = await this.run<Api.Report>("evaluate", pageState, { halt: false });
    const fresh = await this.run<Api.Report>("evaluate", pageState);
    const matchesCurve = (caption: string, curve?: Api.Curve | null): boolean => {
      const [, displayed = ""] = /(?:below 1 from|GE ends at) ([\d,.]+)/.exec(caption) ?? [];
      const expected = curve?.found?.traces ?? curve?.ge.at(-1) ?? NaN;
      return Math.abs(Number(displayed.replaceAll(",", "")) - expected) < 0.006;
    };
    const isComplete = pageState.hits.length === fresh.epochs.length && pageState.test.startsWith("Network: GE");
    const checks = {
      hits: pageState.hits.every(
        (label, index) => label.includes(epochs[index]?.hit ? "hit" : "miss") && index < epochs.length,
      ),
      stop: pageState.hits.every((label, index) => label.includes("stop") === (fresh.stopEpoch === index + 1)),
      curve: matchesCurve(pageState.curve, epochs[Number(/\d+/.exec(pageState.curve)) - 1]),
      test: !isComplete || matchesCurve(pageState.test, fresh.test),
      decision: !isComplete || /by hand|interrupted/i.test(pageState.decision) || pageState.decision === fresh.decision,
    };
    return Object.entries(checks).flatMap(([name, passed]) => (passed ? [] : name));
  }
}

for (const seed of SEEDS) {
  test(`random commands never show a stale result as current: seed ${seed}`, async ({ ui, page, files }) => {
    const pickRandom = createRandomPicker(seed);
    const paths = [files("hdf5-clean")[0], files("npz")[0]];
    const oracle = await Oracle.open(ui, paths);
    const savedRuns: { name: string; mimeType: string; buffer: Buffer }[] = [];
    const waitForPageState = async (): Promise<PageState> => {
      await page.locator("#search-tab").dispatchEvent("click");
      await page
        .locator("details")
        .evaluateAll((sections) => sections.forEach((section) => section.setAttribute("open", "")));
      return (await (await page.waitForFunction(readPageState)).jsonValue())!;
    };
    const edit = (): Promise<void> => {
      const [label, values] = pickRandom(EDITS);
      return ui.fillField(label, pickRandom(values));
    };
    const train = (): Promise<void> => page.locator("button.main").click();
    const commands: Record<string, () => Promise<unknown>> = {
      edit,
      editAgain: edit,
      train,
      trainAgain: train,
      async pause() {
        await page.locator("button.main").evaluate((button: HTMLElement) => {
          const pause = (): unknown => button.textContent!.includes("Pause") && button.click();
          addEventListener("stillpoint-epoch", pause, { once: true });
        });
        await train();
      },
      step: () => ui.getButton("Step").click({ force: true }),
      async search() {
        if (await ui.getButton("Cancel the search").isVisible()) return train();
        await ui.clickButton("Start the search");
        if (pickRandom([true, false])) await edit();
      },
      async drop() {
        const path = pickRandom(paths);
        await ui.chooseFiles(path);
        await expect(page.getByRole("radio", { name: new RegExp(`${basename(path)}.* × `) })).toBeChecked();
      },
      link: () => ui.navigateToHash({ ...TINY_RUN, ...pickRandom(LINKS) }),
      reload: () => page.reload(),
      async reopen() {
        await ui.selectTab("Export");
        if (await ui.getButton("Run (JSON)").isVisible())
          savedRuns.push({ name: "run.json", mimeType: "", buffer: (await ui.downloadFile("Run (JSON)")).content });
        if (savedRuns.length > 0) await ui.waitForDecision(() => ui.chooseFiles(pickRandom(savedRuns)));
      },
    };

    await ui.openPage(TINY_RUN);
    await ui.train();
    await waitForPageState();
    const history: string[] = [];
    const stateCounts = { current: 0, marked: 0, staleMismatches: 0 };
    for (let round = 0; round < ROUND_COUNT; round++) {
      for (let remaining = Object.keys(commands); remaining.length > 0;) {
        const name = pickRandom(remaining);
        remaining = remaining.filter((other) => other !== name);
        history.push(name);
        await commands[name]();
        const pageState = await waitForPageState();
        if (pageState.hits.length === 0) continue;
        stateCounts[pageState.isStale ? "marked" : "current"]++;
        if (!pageState.isStale) expect(await oracle.findMismatches(pageState), history.join()).toEqual([]);
        else stateCounts.staleMismatches ||= (await oracle.findMismatches(pageState)).length;
        if (pageState.search?.includes("the goal"))
          expect(pageState.search, history.join()).toBe(
            (await oracle.run<Api.SearchReport>("search", pageState)).decision,
          );
      }
    }
    // A nonzero `staleMismatches` shows that the oracle detects incorrect results.
    for (const [kind, count] of Object.entries(stateCounts)) expect(count, kind).toBeGreaterThan(0);
  });
}
