// The package as a stranger gets it: through npm, with nothing of this checkout in reach.
// It needs the registry, or npm's cache. TILEWRIGHT_TEST_NODE may name a second Node to try.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { publint } from "publint";
import { array, readNpy, writeNpy } from "tilewright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { OnnxWriter } from "../bench/onnx-writer.js";
import { expected, modelFolder } from "./language/support.js";
import { ROOT, runIn, TSC } from "./support/package.js";

const NODES = [
  process.execPath,
  ...(process.env.TILEWRIGHT_TEST_NODE ? [process.env.TILEWRIGHT_TEST_NODE] : []),
];
const NPM = ["--prefer-offline", "--no-audit", "--no-fund"];

const MODEL = `import { f32, trace } from "tilewright";
enum Size { Width = 3 }
export default trace({ x: f32(1, Size.Width) }, ({ x }) => ({ y: x.matmul(x.t()).add(1) }));`;

const PROGRAM = `const graph = trace({ x: f32(2) }, ({ x }) => ({ y: x.square().sum() }));
compile(graph, { tiles: 2 }).then(simulate).then(async (engine) => {
  console.log((await engine.run({ x: array([3, 4], [2]) })).y.item());
});`;
const NAMES = "{ array, compile, f32, simulate, trace }";

const home = mkdtempSync(join(tmpdir(), "tilewright café "));
const path = (...parts: string[]): string => join(home, ...parts);
const cli = path("global/lib/node_modules/tilewright/dist/cli.js");

function write(name: string, text: string): void {
  mkdirSync(dirname(path(name)), { recursive: true });
  writeFileSync(path(name), text);
}

async function succeed(folder: string, program: string, ...args: string[]): Promise<string> {
  const { status, stdout, stderr } = await runIn(folder, program, args);
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

/** A repository of the working tree, so that what is not yet committed is tested too. */
async function repository(): Promise<string> {
  const files = await succeed(
    ROOT,
    "git",
    "ls-files",
    "-z",
    "-co",
    "--exclude-standard",
    ":!test",
    ":!examples",
  );
  for (const file of files.split("\0"))
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), path("repository", file));
  const identity = [
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "-c",
    "commit.gpgsign=false",
  ];
  for (const command of [["init"], ["add", "."], ["commit", "-m", "test"]])
    await succeed(path("repository"), "git", ...identity, ...command);
  return `git+${pathToFileURL(path("repository"))}`;
}

beforeAll(async () => {
  write("project/package.json", '{ "name": "project", "private": true }');
  await succeed(path("project"), "npm", "install", ...NPM, await repository());
  // npm built and packed that from git, so packing it again gives the same files with no second build.
  const built = path("project/node_modules/tilewright");
  const manifest = readFileSync(join(built, "package.json"), "utf8");
  cpSync(built, path("built"), { recursive: true });
  write("built/package.json", JSON.stringify({ ...JSON.parse(manifest), scripts: {} }));
  const tarball = (await succeed(home, "npm", "pack", "--silent", "./built")).trim();
  await succeed(home, "npm", "install", ...NPM, "--global", "--prefix", path("global"), `./${tarball}`);
  await writeNpy(path("x.npy"), array([1, 2, 3], [1, 3]));
});
afterAll(() => rmSync(home, { recursive: true }));

test("publint finds nothing", async () => {
  expect((await publint({ pkgDir: path("project/node_modules/tilewright"), pack: false })).messages).toEqual(
    [],
  );
});

test("the types need no other package, and serve ES modules and CommonJS", async () => {
  const files = ["typed.mts", "typed.cts"];
  for (const file of files) write(`project/${file}`, `import ${NAMES} from "tilewright";\n${PROGRAM}`);
  await succeed(path("project"), process.execPath, ...TSC, ...files);
});

test("npx and the global install both give the command", async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  expect(await succeed(path("project"), "npx", "--no", "--", "tilewright", "--version")).toBe(`${version}\n`);
  expect(await succeed(home, path("global/bin/tilewright"), "--version")).toBe(`${version}\n`);
});

describe.each(NODES)("under %s", (node) => {
  test.each([
    ["imported.mjs", `import ${NAMES} from "tilewright";\n${PROGRAM}`],
    ["required.cjs", `const ${NAMES} = require("tilewright");\n${PROGRAM}`],
  ])("the library runs from %s", async (file, text) => {
    write(`project/${file}`, text);
    expect(await runIn(path("project"), node, [file])).toEqual({ status: 0, stdout: "25\n", stderr: "" });
  });

  test.each([
    ["bare", undefined],
    ["commonjs", '{ "type": "commonjs" }'],
    ["module", '{ "type": "module" }'],
  ])("the command runs a .ts model in a %s folder", async (folder, manifest) => {
    write(`${folder}/model.ts`, MODEL);
    if (manifest) write(`${folder}/package.json`, manifest);
    rmSync(path(folder, "out"), { recursive: true, force: true });
    const result = await runIn(path(folder), node, [
      cli,
      "run",
      "model.ts",
      "--input",
      "x=../x.npy",
      "--out",
      "out",
    ]);
    expect(result).toMatchObject({ status: 0, stderr: "" });
    expect((await readNpy(path(folder, "out/y.npy"))).item()).toBe(15);
  });

  test.each([
    ["git", path("project/node_modules/tilewright/dist/cli.js")],
    ["a tarball", cli],
  ])("installed from %s, the command runs an ONNX model and generates text", async (_, command) => {
    cpSync(modelFolder("llama"), path("models/llama"), { recursive: true });
    const tilewright = (...args: string[]): Promise<string> =>
      succeed(path("models"), node, command, ...args, "--tiles", "8");
    const onnx = new OnnxWriter();
    onnx.output("y", onnx.op("Neg", [onnx.input("x", [1, 3])]));
    writeFileSync(path("models/negate.onnx"), onnx.finish());
    expect(await tilewright("run", "negate.onnx", "--input", "x=../x.npy")).toContain("-1, -2, -3");
    const report = JSON.parse(
      await tilewright("generate", "llama", "--ids", expected.prompt.join(), "--tokens", "3", "--json"),
    );
    expect(report.tokens).toEqual(expected.models.llama.tokens.slice(0, 3));
    expect(report.text).toBeTruthy();
  });

  test("profile, tune and export find their assets", async () => {
    write("assets/model.ts", MODEL);
    const run = (...args: string[]): Promise<string> =>
      succeed(path("assets"), node, cli, ...args, "model.ts");
    await run("profile", "-o", "report.html");
    expect(readFileSync(path("assets/report.html"), "utf8")).toMatch(/<style>.{1000}.*<script/s);
    await run("tune", "--trials", "2", "--threads", "2", "-o", "options.json");
    await run("export", "--options", "options.json", "-o", "project");
    for (const file of ["Makefile", "loader/main.cpp"])
      expect(existsSync(path("assets/project", file))).toBe(true);
  });
});
