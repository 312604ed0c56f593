import { readFileSync } from "node:fs";
import { runPython } from "../support.ts";
import { expect, FILE_SETTINGS, QUICK_RUN, test } from "./driver.ts";

test("a saved run reopens with its plots and an editable stopping rule", async ({ ui, page }) => {
  await ui.openPage({ ...QUICK_RUN, "stop.w": 1 });
  const report = await ui.train();
  const curve = await ui.getCaption("entropy").innerText();
  await ui.selectTab("Export");
  const { name, path, content } = await ui.downloadFile("Run (JSON)");
  expect(name).toBe("stillpoint-simulated-run.json");
  expect(JSON.parse(content.toString())).toMatchObject({
    formatVersion: 3,
    engine: "cpu",
    conventions: report.conventions,
  });

  await ui.openPage();
  await ui.chooseFiles(path);
  await expect(ui.decision).toHaveText(report.decision);
  await expect(ui.getCaption("entropy")).toHaveText(curve);
  await expect(ui.getField("w")).toHaveValue("1");
  await ui.fillField("Patience", 2);
  await expect(ui.decision).toContainText(`Stopped at epoch ${report.stopEpoch! - 1}`);
  await expect(page.getByTestId("summary").getByRole("row", { name: "strongest" })).toContainText("Template");
  await expect(ui.getCaption("test")).toHaveText(/^Template: GE stays below 1/);
  await ui.selectTab("Export");
  await expect(ui.getButton("Weights (safetensors)")).toBeDisabled();
});

test("curves, predictions, weights and figures are saved, and a file's name stays text", async ({
  ui,
  page,
  files,
}) => {
  const name = '=1+1,"<img src=x>".h5';
  await ui.openPage(FILE_SETTINGS);
  await ui.chooseFiles({ name, mimeType: "", buffer: readFileSync(files("hdf5-clean")[0]) });
  const report = await ui.train();
  await expect(page.getByTestId("source")).toContainText(name);
  await expect(page.locator("img")).toHaveCount(0);
  await ui.selectTab("Export");

  const downloadCsv = async (button: string): Promise<Record<string, string>[]> => {
    const script = "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1])))))";
    return JSON.parse(runPython("-c", script, (await ui.downloadFile(button)).path)) as Record<string, string>[];
  };
  const [points, epochs] = [await downloadCsv("Curves (CSV)"), await downloadCsv("Epochs (CSV)")];
  expect(new Set([...points, ...epochs].map(({ data }) => data))).toEqual(new Set(["HDF5, 800 × 40"]));
  expect(points.filter(({ set }) => set === "final test").map(({ ge }) => Math.fround(Number(ge)))).toEqual([
    ...report.test!.ge,
  ]);
  const baseline = points.filter(({ set }) => set === "baseline test");
  expect(baseline.map(({ method, ge }) => [method, Math.fround(Number(ge))])).toEqual(
    [...report.baseline!.test.ge].map((ge) => ["template", ge]),
  );
  expect(points).toHaveLength(
    report.epochs.length * report.epochs[0].ge.length + report.test!.ge.length + baseline.length,
  );
  expect(epochs.map(({ found, foundLow, foundHigh }) => [found, foundLow, foundHigh])).toEqual(
    report.epochs.map(({ found }) => [found?.traces, found?.low, found?.high].map((count) => String(count ?? ""))),
  );
  expect(epochs.map(({ reason }) => reason)).toEqual(report.epochs.map(({ reason }) => reason));

  const predictions = await ui.downloadFile("Predictions (.npy)");
  expect(runPython("-c", "import numpy, sys; print(numpy.load(sys.argv[1]).shape)", predictions.path)).toBe(
    "(200, 9)\n",
  );
  expect((await ui.downloadFile("Weights (safetensors)")).content.toString("latin1")).toContain('"scaling.minimum"');

  const { content } = await ui.downloadFile("Save as PNG: Guessing entropy (GE)");
  const curvePixels = await page.evaluate(
    async (bytes) => {
      const image = await createImageBitmap(new Blob([new Uint8Array(bytes)], { type: "image/png" }));
      const context = new OffscreenCanvas(image.width, image.height).getContext("2d")!;
      context.drawImage(image, 0, 0);
      const pixels = new Uint32Array(context.getImageData(0, 0, image.width, image.height).data.buffer);
      return pixels.filter((pixel) => pixel === 0xffd45323).length;
    },
    [...content],
  );
  expect(curvePixels).toBeGreaterThan(200);
});
