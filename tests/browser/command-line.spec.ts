// Installs and runs the CLI as docs/command-line.md describes, and compares its results with the page's.
import { mergeTests } from "@playwright/test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type * as Api from "../../www/src/index.ts";
import { readDocExamples, snapshotRepository, test as hosting } from "./embedding/hosting.ts";
import { expect, test as driving } from "./page/driver.ts";

const test = mergeTests(hosting, driving);
const [installScript] = readDocExamples("command-line.md", "Installing");
const [commands] = readDocExamples("command-line.md", "Running");
const [script] = readDocExamples("command-line.md", "From Python");

test("it installs from a git URL, and what it saves opens on the page with the page's numbers", async ({
  ui,
  page,
  project,
  files,
}) => {
  test.setTimeout(1_800_000);
  await snapshotRepository(project);
  project.appendFiles({ "script.py": script });
  const [capture] = files("whole-keyed");
  const stdout = await project.runShell(`
    export CARGO_INSTALL_ROOT=$PWD/installed PATH=$PWD/installed/bin:$PATH
    # Cargo takes a git checkout as unchanged, and would reuse the crates that an earlier snapshot left in the cache.
    cargo clean --quiet --release --manifest-path ../stillpoint/Cargo.toml --package=stillpoint-{sca,formats,train,run,print,cli}
    mkdir capture && cp "${capture}" capture
    ${installScript}${commands}
    stillpoint audit capture --json > audit.json
    python script.py`);
  const readJson = <Result>(name: string): Result => JSON.parse(readFileSync(join(project.path, name), "utf8"));

  await ui.openPage();
  const audit = await ui.waitForAudit(() => ui.chooseFiles(capture));
  expect(stdout).toContain(`recovered 2b7e151628aed2a6abf7158809cf4f3c ${audit.tracesToKey}\n`);
  expect(readFileSync(join(project.path, "report.html"), "utf8")).toContain(`${audit.tracesToKey} traces to the whole`);
  await ui.openPage();
  const reopened = await ui.waitForAudit(() => ui.chooseFiles(join(project.path, "audit.json")));
  const extractCounts = ({ decision, bytes }: Api.Audit) => [
    decision,
    bytes.map(({ found, window }) => [found, window]),
  ];
  expect(extractCounts(reopened)).toEqual(extractCounts(audit));

  await ui.openPage();
  const nativeReport = await ui.waitForDecision(() => ui.chooseFiles(join(project.path, "run.json")));
  await expect(ui.decision).toHaveText(readJson<Api.Report>("run.json").decision);
  await ui.chooseFiles(capture);
  await expect(page.getByTestId("plan")).toContainText("traces to train on");
  const pageReport = await ui.train();
  const extractNumbers = ({ epochs, test, decision }: Api.Report) => [
    epochs.map(({ loss }) => loss),
    test!.ge,
    decision,
  ];
  expect(extractNumbers(pageReport)).toEqual(extractNumbers(nativeReport));
  expect(pageReport.test!.evidence).toBeCloseTo(nativeReport.test!.evidence, 4);
});
