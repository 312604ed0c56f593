// Bundles the TypeScript and assembles the site, which is also the npm package, in dist/.
// With --without-burn, it assembles a site for scripts/serve to serve while the burn module compiles.
import { build, transform } from "esbuild";
import { cpSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { rollup } from "rollup";
import { dts } from "rollup-plugin-dts";
import { formatLicences } from "./licences.js";

const hasBurn = !process.argv.includes("--without-burn");

/** Styles are imported as text, for the shadow root. */
const cssPlugin = {
  name: "styles",
  setup: (builder) =>
    builder.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(readFileSync(path), { loader: "css", minify: true });
      return { contents: code, loader: "text" };
    }),
};
/** uPlot formats numbers in the browser's language as it loads, which throws under WebKit's C locale. */
const localePlugin = {
  name: "english",
  setup: (builder) =>
    builder.onLoad({ filter: /uPlot\.esm\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace("nav.language", '"en"'),
    })),
};
const commonOptions = {
  bundle: true,
  target: "es2022",
  minify: true,
  legalComments: "none",
  plugins: [cssPlugin, localePlugin],
};
// Build in a temporary directory and rename it, so that dist/ never contains stale files or a partial build.
const temporaryDirectory = mkdtempSync("www/generated/partial-");
const outputDirectory = `${temporaryDirectory}/dist`;
try {
  // Each entry point is self-contained, so that a worker can be loaded from another origin or copied by another bundler.
  const { metafile } = await build({
    ...commonOptions,
    entryPoints: {
      stillpoint: "www/src/index.ts",
      "run-worker": "www/src/workers/run.ts",
      "burn-worker": hasBurn ? "www/src/workers/burn.ts" : "scripts/without-burn/worker.js",
    },
    inject: hasBurn ? [] : ["scripts/without-burn/fetch.js"],
    outdir: outputDirectory,
    format: "esm",
    metafile: true,
  });
  await build({ ...commonOptions, entryPoints: ["www/src/loader.ts"], outdir: outputDirectory, format: "iife" });
  if (hasBurn) {
    const declarations = await rollup({ input: "www/src/declarations.ts", plugins: [dts()] });
    await declarations.write({ file: `${outputDirectory}/stillpoint.d.ts` });
    cpSync("www/generated/burn/burn_bg.wasm", `${outputDirectory}/burn.wasm`);
  }

  cpSync("www/generated/page/page_bg.wasm", `${outputDirectory}/page.wasm`);
  cpSync("www/public", outputDirectory, { recursive: true });
  writeFileSync(`${outputDirectory}/licences.txt`, formatLicences(Object.keys(metafile.inputs)));
  if (existsSync("dist")) renameSync("dist", `${temporaryDirectory}/old`);
  renameSync(outputDirectory, "dist");
} finally {
  rmSync(temporaryDirectory, { recursive: true });
}
