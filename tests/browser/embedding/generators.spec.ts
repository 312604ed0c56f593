// Real mdBook, MkDocs, Sphinx and VitePress sites, set up with the examples of docs/embedding.md.
import { join } from "node:path";
import { distDirectory, expect, repositoryRoot } from "../support.ts";
import { readDocExamples, blockOtherOrigins, test, trainToDecision } from "./hosting.ts";

interface Generator {
  name: string;
  /** A two-page site without Stillpoint. The lesson is in a subdirectory, where relative paths break. */
  files: Record<string, string>;
  configPath: string;
  lessonPath: string;
  buildCommand: string;
  lessonUrl: string;
  /** The keyboard shortcut that navigates to the next page when focus is outside the element. */
  nextPageKey: string;
}

const generators: Generator[] = [
  {
    name: "mdBook",
    files: {
      "book.toml": '[book]\ntitle = "Course"\n',
      "src/SUMMARY.md": "- [Lesson](part/lesson.md)\n- [Next](part/next.md)\n",
      "src/part/lesson.md": "# Lesson\n\n",
      "src/part/next.md": "# Next\n",
    },
    configPath: "book.toml",
    lessonPath: "src/part/lesson.md",
    buildCommand: "mdbook build --dest-dir public",
    lessonUrl: "part/lesson.html",
    nextPageKey: "ArrowRight",
  },
  {
    name: "MkDocs",
    files: {
      // The theme would fetch its highlighter from another origin.
      "mkdocs.yml": "site_name: Course\ntheme: { name: mkdocs, highlightjs: false }\n",
      "docs/part/lesson.md": "# Lesson\n\n",
      "docs/part/next.md": "# Next\n",
    },
    configPath: "mkdocs.yml",
    lessonPath: "docs/part/lesson.md",
    buildCommand: "mkdocs build --strict --site-dir public",
    lessonUrl: "part/lesson/",
    nextPageKey: "n",
  },
  {
    name: "Sphinx",
    files: {
      "conf.py": 'project = "Course"\nhtml_theme = "classic"\nhtml_theme_options = {"navigation_with_keys": True}\n',
      "index.rst": "Course\n======\n\n.. toctree::\n\n   part/lesson\n   part/next\n",
      "part/lesson.rst": "Lesson\n======\n\n",
      "part/next.rst": "Next\n====\n",
    },
    configPath: "conf.py",
    lessonPath: "part/lesson.rst",
    buildCommand: "sphinx-build --fail-on-warning . public",
    lessonUrl: "part/lesson.html",
    nextPageKey: "ArrowRight",
  },
];

for (const { name, files, configPath, lessonPath, buildCommand, lessonUrl, nextPageKey } of generators) {
  test(`${name} trains under a sub-path, and its keyboard shortcuts work only outside the element`, async ({
    page,
    project,
    serveDirectory,
  }) => {
    const [copyCommand, setting, element] = readDocExamples("embedding.md", name);
    project.appendFiles(files);
    project.appendFiles({ [configPath]: setting, [lessonPath]: element });
    await project.runShell(`cp -r "${distDirectory}" ../stillpoint/dist\n${copyCommand}\n${buildCommand}`);
    const url = (await serveDirectory(join(project.path, "public"))) + lessonUrl;
    const blockedUrls = await blockOtherOrigins(page, url);
    await page.goto(url);

    // If the key press navigated to the next page, no decision would appear.
    await page.getByRole("button", { name: "Train", exact: true }).press(nextPageKey);
    await trainToDecision(page);
    await page.getByRole("slider").first().press(nextPageKey);
    await expect(page.getByTestId("decision")).toBeVisible();
    expect([blockedUrls, page.url()]).toEqual([[], url]);

    await page.evaluate(() => (document.activeElement as HTMLElement).blur());
    await page.keyboard.press(nextPageKey);
    await expect(page).toHaveURL(/part\/next/);
  });
}

test("VitePress builds a page that imports the package, which then runs", async ({ page, project, serveDirectory }) => {
  const [setting, element] = readDocExamples("embedding.md", "VitePress");
  project.appendFiles({
    "package.json": JSON.stringify({ private: true, type: "module", devDependencies: { vitepress: "1.6.4" } }),
    ".vitepress/config.js": setting,
    "part/lesson.md": `# Lesson\n\n${element}`,
  });
  await project.runShell(`
    npm install --prefer-offline --no-audit
    mkdir node_modules/stillpoint && cp -r "${distDirectory}" "${repositoryRoot}/package.json" node_modules/stillpoint
    npx vitepress build --base /courses/sca/`);
  const url = await serveDirectory(join(project.path, ".vitepress/dist"));
  const blockedUrls = await blockOtherOrigins(page, url);
  await page.goto(`${url}part/lesson.html`);
  await trainToDecision(page);
  expect(blockedUrls).toEqual([]);
});

test("without a DOM the package imports, and rejects calls with an error that suggests the CLI", async ({
  project,
}) => {
  project.appendFiles({
    "main.mjs": `const { evaluate } = await import("${distDirectory}/stillpoint.js");
      await evaluate({ data: { simulated: {} } }).report.catch(({ code, message }) => console.log(code, message));`,
  });
  expect(await project.runShell("node main.mjs")).toMatch(/^invalid-call .*stillpoint command/);
});
