const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["*.js", "tests/**"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["console/web/**"], languageOptions: { sourceType: "module", globals: globals.browser } },
];
