import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

export default defineConfig(
  globalIgnores(["target/", "**/agent_io/", "**/.agac/"]),
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.{ts,mts}"], extends: [ts.configs.recommended] },
  { ignores: ["crates/agac-web/page/assets/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["crates/agac-web/page/assets/**"], languageOptions: { globals: globals.browser } },
);
