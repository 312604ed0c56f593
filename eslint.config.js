import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores(["dist", "www/generated", "test-results", "target", "**/generated", ".*/"]),
  js.configs.recommended,
  typescript.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, ...globals.node } } },
  {
    files: ["scripts/benchmark/*.js"],
    // in-page.js defines these in the page.
    languageOptions: {
      globals: Object.fromEntries(
        ["stillpoint", "files", "throughApi", "trainMs", "hasGpu"].map((name) => [name, "readonly"]),
      ),
    },
  },
  {
    files: ["www/src/**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-function-return-type": "error" },
  },
);
