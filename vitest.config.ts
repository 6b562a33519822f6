import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

// Files named *.slow.test.ts belong to `npm run test:slow`.
const slow = "test/**/*.slow.test.ts";

export default defineConfig(({ mode }) => ({
  resolve: { alias: { tilewright: fileURLToPath(new URL("src/index.ts", import.meta.url)) } },
  test: {
    include: [mode === "slow" ? slow : "test/**/*.test.ts"],
    exclude: mode === "slow" ? [] : [slow],
    globalSetup: ["scripts/build-wasm.ts"],
    maxWorkers: "100%",
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
}));
