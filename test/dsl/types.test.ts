import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const folder = fileURLToPath(new URL("types/", import.meta.url));
const tsc = fileURLToPath(new URL("../../node_modules/.bin/tsc", import.meta.url));
const { stdout } = spawnSync(tsc, ["-p", ".", "--pretty", "false"], { cwd: folder, encoding: "utf8" });
const errorsIn = (file: string): string[] => stdout.split("\n").filter((line) => line.startsWith(`${file}(`));

const wanted = readFileSync(`${folder}wrong.ts`, "utf8")
  .split("\n")
  .flatMap((text, i) => (text.includes("// ! ") ? [{ line: i + 2, message: text.split("// ! ")[1] }] : []));

test("tsc accepts the right programs, with exact types", () => {
  expect(errorsIn("right.ts")).toEqual([]);
});

test("tsc gives one error for each wrong program", () => {
  expect(errorsIn("wrong.ts")).toHaveLength(wanted.length);
});

test.each(wanted)("tsc says $message", ({ line, message }) => {
  expect(errorsIn("wrong.ts").find((error) => error.startsWith(`wrong.ts(${line},`))).toContain(message);
});
