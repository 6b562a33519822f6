// Every ```ts block of the manual is a whole program: it passes tsc and runs against the built package.
import { type ChildProcess, fork } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Installed, install, ROOT, TSC } from "./support/package.js";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)]
  .filter((path) => path.endsWith(".md") && existsSync(join(ROOT, path)))
  .map((path) => ({ path, text: readFileSync(join(ROOT, path), "utf8") }));

const SAMPLES = PAGES.flatMap(({ path, text }) =>
  [...text.matchAll(/^```ts\n(.*?)^```/gms)].map(({ 1: code, index }) => {
    const line = text.slice(0, index).split("\n").length;
    // Blank lines first, so that an error's line is the page's.
    const file = `${path.replaceAll("/", "-")}-${line}.mts`;
    return { place: `${path}:${line}`, file, code: "\n".repeat(line) + code };
  }),
);

// One process takes them all in turn, since starting it and its kernel compiler costs more than a sample.
const RUNNER = `process.on("message", (file) =>
  import("./" + file).then(() => process.send(""), (error) => process.send(String(error?.stack ?? error))));`;

let user: Installed;
let runner: ChildProcess | undefined;

/** Gives what went wrong, or nothing. */
function run(file: string): Promise<string> {
  if (!runner?.connected) {
    const execArgv = ["--import", "./node_modules/tilewright/dist/register.js"];
    runner = fork("runner.mjs", {
      cwd: user.folder,
      execArgv,
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
  }
  const child = runner.removeAllListeners("message").removeAllListeners("exit");
  return new Promise((resolve) => {
    child.on("message", resolve).on("exit", (status) => resolve(`the process ended with status ${status}`));
    child.send(file);
  });
}

beforeAll(async () => {
  user = await install({ types: true });
  writeFileSync(join(user.folder, "runner.mjs"), RUNNER);
  for (const { file, code } of SAMPLES) writeFileSync(join(user.folder, file), code);
});
afterAll(() => {
  runner?.kill();
  user?.remove();
});

test("the samples pass tsc", async () => {
  expect(SAMPLES.length).toBeGreaterThan(10);
  const node = ["--typeRoots", join(ROOT, "node_modules/@types"), "--types", "node"];
  const result = await user.node(...TSC, ...node, ...SAMPLES.map(({ file }) => file));
  expect(result).toEqual({ status: 0, stdout: "", stderr: "" });
});

test.each(SAMPLES)("$place runs", async ({ file }) => {
  expect(await run(file)).toBe("");
});

/** As GitHub makes them from headings. */
function anchorsOf(text: string): string[] {
  return [...text.matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

test("links lead to files and headings that exist", () => {
  const broken = PAGES.flatMap(({ path, text }) =>
    [...text.replace(/```.*?```|`[^`]*`/gs, "").matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const target = join(ROOT, file ? join(dirname(path), file) : path);
        return !existsSync(target) || (anchor && !anchorsOf(readFileSync(target, "utf8")).includes(anchor));
      })
      .map(([link]) => `${path}: ${link.slice(2, -1)}`),
  );
  expect(broken).toEqual([]);
});
