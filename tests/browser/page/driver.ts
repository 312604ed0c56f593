// The page object and fixtures that operate the UI and record the element's events.
import type { Locator, Page } from "@playwright/test";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type * as Api from "../../../www/src/index.ts";
import { expect, runPython, repositoryRoot, test as base } from "../support.ts";

export { expect };

declare global {
  /** The `detail` of each event that the element dispatched, by type and in order. */
  const recordedEvents: {
    epoch: Api.Epoch[];
    decision: Api.Report[];
    audit: Api.Audit[];
    error: { code: string; message: string }[];
  };
}

export type LinkParameters = Record<string, string | number | boolean>;

/** Settings for a simulated device whose key byte is recovered within a second. */
export const QUICK_RUN = {
  "simulated.traces": 6_000,
  "simulated.samples": 112,
  "simulated.noise": 2,
  "training.learningRate": 0.002,
  engine: "cpu",
};
/** Settings for a run that keeps training until the test stops it. */
export const ENDLESS_RUN = {
  ...QUICK_RUN,
  "training.epochs": 10_000,
  "training.schedule": "constant",
  "stop.halt": false,
};
/** Training settings that suit the 800 traces of the generated files. */
export const FILE_SETTINGS = { "target.leakage": "hamming-weight", "training.batchSize": 10, engine: "cpu" };

/** Clears the default grid axes, so that a search uses only those that the test sets. */
export const EMPTY_GRID = { "grid.model": "", "grid.batchSize": "", "grid.optimizer": "" };

export const SMALL_CHARTS_TITLE = "Loss, test and success rate";

const encodeHash = (link: LinkParameters): string =>
  new URLSearchParams(Object.entries(link).map(([name, value]) => [name, String(value)])).toString();

export class EvaluatorPage {
  readonly page: Page;
  readonly url: string;
  readonly decision: Locator;
  readonly alert: Locator;
  /** The hit or miss cell of each epoch in the epoch strip. */
  readonly epochCells: Locator;
  /** The rows of a search's table. */
  readonly combinationRows: Locator;

  constructor(page: Page, url: string) {
    [this.page, this.url] = [page, url];
    this.decision = page.getByTestId("decision");
    this.alert = page.getByRole("alert");
    this.epochCells = page.getByRole("radiogroup", { name: "Hits and misses" }).getByRole("radio");
    this.combinationRows = page.getByRole("table", { name: "Combinations" }).locator("tbody tr");
  }

  async openPage(link: LinkParameters = {}): Promise<void> {
    const hash = encodeHash(link);
    await this.page.goto("about:blank");
    await this.page.goto(hash ? `${this.url}#${hash}` : this.url);
    await expect(this.getButton("Train")).toBeVisible();
  }

  /** Sets the URL hash in the current tab, without reloading the page. */
  navigateToHash(link: LinkParameters): Promise<void> {
    return this.page.evaluate(async (hash) => {
      if (location.hash === `#${hash}`) return;
      location.hash = hash;
      await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
    }, encodeHash(link));
  }

  /** Returns the notice that a result was computed from other traces or settings. */
  getStaleNote(result: "run" | "search" | "control" | "audit" = "run"): Locator {
    return this.page.getByText(`This ${result} used other traces or settings`);
  }

  /** Opens a blank host page and appends one element for each set of attributes. */
  async embedElements(...elements: Record<string, string>[]): Promise<void> {
    await this.page.goto(new URL("/blank", this.url).href);
    await this.page.evaluate(
      async ([url, elements]) => {
        for (const attributes of elements) {
          const element = document.createElement("stillpoint-evaluator");
          for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
          document.body.append(element);
        }
        Object.assign(globalThis, { stillpoint: await import(`${url}stillpoint.js`) });
      },
      [this.url, elements] as const,
    );
  }

  getButton(name: string): Locator {
    return this.page.getByRole("button", { name, exact: true });
  }

  clickButton(name: string): Promise<void> {
    return this.getButton(name).click();
  }

  getField(label: string): Locator {
    return this.page.getByLabel(label, { exact: true });
  }

  /** Fills a field, after expanding its `<details>` section if that is collapsed. */
  async fillField(label: string, value: string | number): Promise<void> {
    await this.getField(label).evaluate((field) => field.closest("details")?.setAttribute("open", ""));
    await this.getField(label).fill(String(value));
    await this.getField(label).blur();
  }

  toggleSection(title: string): Promise<void> {
    return this.page.locator("summary", { hasText: title }).click();
  }

  selectTab(name: string): Promise<void> {
    return this.page.getByRole("tab", { name }).click();
  }

  chooseFiles(paths: Parameters<Locator["setInputFiles"]>[0]): Promise<void> {
    return this.page.getByTestId("files").setInputFiles(paths);
  }

  /** Drags and drops files and directories from disk, as the system's file manager does. */
  async dropFiles(paths: string[]): Promise<void> {
    const target = this.getButton("Train");
    await target.scrollIntoViewIfNeeded();
    const { x, y } = (await target.boundingBox())!;
    const session = await this.page.context().newCDPSession(this.page);
    const data = { items: [], files: paths, dragOperationsMask: 1 };
    for (const type of ["dragEnter", "dragOver", "drop"] as const)
      await session.send("Input.dispatchDragEvent", { type, x: x + 10, y: y + 10, data });
    await session.detach();
  }

  /** Returns a figure's caption. */
  getCaption(figure: string): Locator {
    return this.page.getByTestId(figure).locator("figcaption");
  }

  /** Runs `action`, waits for the next decision event and returns its report. */
  async waitForDecision(action: () => Promise<unknown>): Promise<Api.Report> {
    const previousCount = await this.page.evaluate(() => recordedEvents.decision.length);
    await action();
    await this.page.waitForFunction((previousCount) => recordedEvents.decision.length > previousCount, previousCount);
    return this.page.evaluate(() => recordedEvents.decision.at(-1)!);
  }

  /** Runs `action`, waits for the next audit event and returns its report. */
  async waitForAudit(action: () => Promise<unknown>): Promise<Api.Audit> {
    const previousCount = await this.page.evaluate(() => recordedEvents.audit.length);
    await action();
    await this.page.waitForFunction((previousCount) => recordedEvents.audit.length > previousCount, previousCount);
    return this.page.evaluate(() => recordedEvents.audit.at(-1)!);
  }

  /** Returns the audit's cell for one of the 16 key bytes. */
  getByteCell(byte: number): Locator {
    return this.page.getByRole("radio", { name: `Byte ${byte}:` });
  }

  train(): Promise<Api.Report> {
    return this.waitForDecision(() => this.clickButton("Train"));
  }

  async downloadFile(buttonName: string): Promise<{ name: string; path: string; content: Buffer }> {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.clickButton(buttonName)]);
    const path = test.info().outputPath(download.suggestedFilename());
    await download.saveAs(path);
    return { name: download.suggestedFilename(), path, content: readFileSync(path) };
  }

  /** Drags between two points, each given as fractions of the width and height of `target`. */
  async dragMouse(target: Locator, from: [number, number], to: [number, number]): Promise<void> {
    await target.scrollIntoViewIfNeeded();
    const { x, y, width, height } = (await target.boundingBox())!;
    await this.page.mouse.move(x + from[0] * width, y + from[1] * height);
    await this.page.mouse.down();
    await this.page.mouse.move(x + to[0] * width, y + to[1] * height, { steps: 4 });
    await this.page.mouse.up();
  }

  /** Returns the area between a figure's axes. */
  getPlotArea(figure: string): Locator {
    return this.page.getByTestId(figure).locator(".u-over");
  }
}

const WRITE_CASES_SCRIPT = `
import pathlib, sys
sys.path[:0] = sys.argv[1], sys.argv[3]
import capture, cases, drops, faults, forms, whole_key
written, clean = cases.Cases(pathlib.Path(sys.argv[2])), capture.simulate()
forms.write(written, clean, capture.simulate(vary_keys=True))
faults.write(written, clean)
whole_key.write(pathlib.Path(sys.argv[2]))
drops.write(pathlib.Path(sys.argv[2]) / "drops")
`;

export const test = base.extend<{ ui: EvaluatorPage }, { files: (name: string) => string[] }>({
  ui: async ({ page, site }, use) => {
    const uncaughtErrors: Error[] = [];
    page.on("pageerror", (error) => uncaughtErrors.push(error));
    await page.addInitScript(() => {
      const recordedEvents = {
        epoch: [] as unknown[],
        decision: [] as unknown[],
        audit: [] as unknown[],
        error: [] as unknown[],
      };
      Object.assign(globalThis, { recordedEvents });
      for (const [type, details] of Object.entries(recordedEvents)) {
        addEventListener(`stillpoint-${type}`, (event) => details.push((event as CustomEvent).detail));
      }
    });
    await use(new EvaluatorPage(page, site.url));
    expect(uncaughtErrors).toEqual([]);
  },
  /** Returns the file paths of a case from tests/fixtures, whole_key.py, or (as drops/NAME) drops.py. */
  files: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads the fixtures that are needed from this pattern.
    async ({}, use) => {
      const directory = mkdtempSync(join(tmpdir(), "stillpoint-"));
      runPython("-c", WRITE_CASES_SCRIPT, join(repositoryRoot, "tests/fixtures"), directory, import.meta.dirname);
      await use((name) => readdirSync(join(directory, name)).map((file) => join(directory, name, file)));
      rmSync(directory, { recursive: true });
    },
    { scope: "worker" },
  ],
});
