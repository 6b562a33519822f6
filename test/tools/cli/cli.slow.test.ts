import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync, zipSync } from "fflate";
import { array, readNpy, readSafetensors, writeNpy, writeSafetensors } from "tilewright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { range } from "../../../ir/base/shape.js";
import { expectClose } from "../../support/close.js";
import { type Installed, install, TSC } from "../../support/package.js";
import { describeStandIn, inStandIn } from "../../support/stand-in.js";

const FILES = {
  "dense.ts": `
    import { f32, nn, trace } from "tilewright";
    import { WIDTH } from "./sizes.js";
    console.log("loaded");
    const layer = new nn.Linear(3, WIDTH);
    export default async ({ dims }: { dims: { batch?: number } }) =>
      trace({ x: f32(dims.batch ?? 2, 3) }, ({ x }) => ({ "sums/0": x.sum(1), y: layer.forward(x) }));`,
  "sizes.ts": "export const WIDTH: number = 4;",
  "large.js": `
    import { f32, trace } from "tilewright";
    export default trace({ x: f32(1024, 1024) }, ({ x }) => ({ y: x.matmul(x) }));`,
  "mismatch.js": `
    import { f32, trace } from "tilewright";
    export default trace({ x: f32(2, 3), w: f32(4, 5) }, ({ x, w }) => ({ y: x.matmul(w) }));`,
  "lookup.js": `
    import { arange, f32, trace } from "tilewright";
    export default trace({ x: f32(2, 3) }, ({ x }) => ({ y: x.indexSelect(0, x.flatten().cast("i32")) }));`,
  "broken.ts": "export default (;",
  "throws.ts": 'const reason: string = "no weights";\nthrow new Error(reason);',
  "waits.js": `
    import { f32, hostCall, trace } from "tilewright";
    export default trace({ x: f32(2, 3) }, ({ x }) => ({ y: hostCall("f", [x], [f32()], () => new Promise(() => {}))[0] }));`,
  "stalls.ts": "export default () => new Promise(() => {});",
  "stray.ts":
    'setTimeout(() => {\nthrow new Error("late"); });\nawait new Promise((done) => setTimeout(done, 60_000));',
  "timer.cts": 'export { default } from "./dense.js"; setInterval(() => {}, 1000);',
  "nothing.ts": "export const graph = 1;",
  "options.json": '{ "tiles": 3, "deviceIterations": 2 }',
  "misspelt.json": '{ "deviceIteration": 2 }',
  "train.js": `
    import { f32, nn, optim, trainingGraph } from "tilewright";
    const model = new nn.Sequential(new nn.Linear(3, 8, { bias: false }), new nn.BatchNorm1d(8), new nn.Dropout(0.3), new nn.Linear(8, 3));
    export default trainingGraph(model, { x: f32(2, 3) }, ({ x }) => ({ loss: nn.mseLoss(model.forward(x), x) }), {
      optimizer: optim.sgd({ lr: 0.01, momentum: 0.5 }),
    });`,
  "deep.js": `
    import { f32, nn, optim, trainingGraph } from "tilewright";
    const layer = new nn.TransformerEncoderLayer(256, 4, { dimFeedforward: 1024, batchFirst: true });
    const model = new nn.TransformerEncoder(layer, 12);
    export default trainingGraph(model, { x: f32(2, 128, 256) }, ({ x }) => ({ loss: nn.mseLoss(model.forward(x), x) }), {
      optimizer: optim.adam(),
    });
    console.error("traced");`,
};

let user: Installed;
const path = (name: string): string => join(user.folder, name);
const X = ["--input", "x=x.npy"];

async function succeed(...args: string[]): Promise<string> {
  const { status, stdout, stderr } = await user.tilewright(...args);
  expect(status, stderr).toBe(0);
  return stdout;
}

beforeAll(async () => {
  user = await install({ types: true });
  for (const [name, text] of Object.entries(FILES)) writeFileSync(path(name), text);
  await writeNpy(path("x.npy"), array(range(6), [2, 3]));
});
afterAll(() => user?.remove());

describe("the package", () => {
  test("gives tsc its shapes", async () => {
    const program = `import { f32, nn, trace } from "tilewright";
      trace({ x: f32(2, 3) }, ({ x }) => ({ y: new nn.Linear(4, 5).forward(x) }));`;
    writeFileSync(path("typed.mts"), program);
    const { stdout } = await user.node(...TSC, "typed.mts");
    expect(stdout).toMatch(/^typed.mts\(2,.*takes 4 features, but the input is \[2, 3\]"'.\n$/);
  });

  test("lets a process end with an engine left open", async () => {
    const program = `import { array, compile, f32, simulate, trace } from "tilewright";
      const graph = trace({ x: f32(1) }, ({ x }) => ({ y: x.add(1) }));
      const engine = await simulate(await compile(graph), { threads: 2 });
      console.log((await engine.run({ x: array([1], [1]) })).y.item());`;
    writeFileSync(path("open.mjs"), program);
    expect(await user.node("open.mjs")).toEqual({ status: 0, stdout: "2\n", stderr: "" });
  });
});

test("run writes each output, and --json prints nothing but the report", async () => {
  const report = JSON.parse(
    await succeed("run", "dense.ts", ...X, "--out", "out", "--repeat", "3", "--json"),
  );
  expect([...(await readNpy(path("out/sums_0.npy"))).data]).toEqual([3, 12]);
  const { total, compute, exchange, sync, hostIo } = report.cycles;
  expect(compute + exchange + sync + hostIo).toBe(total);
  expect(report).toMatchObject({ version: 1, target: "gc200", memory: { fits: true } });
  expect(report.wall.runMs).toHaveLength(3);
  expect(report.ops).toContainEqual(expect.objectContaining({ kind: "linear", source: "dense.ts:7" }));
});

test("estimate takes sizes, options files and flags, the flags winning", async () => {
  const flags = ["--dim", "batch=64", "--options", "options.json", "--tiles", "5", "--target", "c600"];
  const { options } = JSON.parse(await succeed("estimate", "dense.ts", ...flags, "--json"));
  expect(options).toMatchObject({ tiles: 5, deviceIterations: 2, target: "c600" });
  expect(await succeed("estimate", "dense.ts")).toMatch(
    /^cycles +[\d,]+ \(compute .*^tiles used .* linear /ms,
  );
});

/** Runs the command under a shell's limits and redirections. */
function limited(setup: string, ...args: string[]) {
  const command = [process.execPath, path("node_modules/tilewright/dist/cli.js"), ...args];
  return spawnSync("bash", ["-c", `${setup}; exec "$@"`, "-", ...command], {
    cwd: user.folder,
    encoding: "utf8",
  });
}

test("a limit on files or on address space gives a true status, names the cause and mixes no exports", async () => {
  const cut = limited("ulimit -f 1; exec > cut.json", "estimate", "dense.ts", "--json", "--tiles", "2");
  expect([cut.status, cut.stderr]).toEqual([2, expect.stringContaining("cannot write to standard output")]);
  const cramped = limited("ulimit -v 8000000", "run", "dense.ts", ...X, "--tiles", "2");
  expect([cramped.status, cramped.stderr]).toEqual([5, expect.stringContaining("ulimit -v")]);

  writeFileSync(
    path("heavy.js"),
    FILES["dense.ts"]
      .replace(/import \{ WIDTH.*/, "const WIDTH = 50_000;")
      .replace(/: \{ dims:.*? \} \}/, ""),
  );
  const exporting = ["export", "heavy.js", "-o", "twice", "--no-record", "--tiles"];
  await succeed(...exporting, "8");
  const contents = () =>
    ["program.bin", "weights.safetensors"].map((name) => readFileSync(path(`twice/${name}`), "hex"));
  const before = contents();
  expect(limited("ulimit -f 500", ...exporting, "9").stderr).toMatch(
    /weights.safetensors: it would pass the limit/,
  );
  expect(contents()).toEqual(before);
});

test("--weights names the arrays that the model lacks", async () => {
  const arrays = { weight: array(range(12), [4, 3], "f32"), bias: array(range(4), [4], "f32") };
  await writeSafetensors(path("more.safetensors"), { ...arrays, "norm.bias": arrays.bias });
  const { status, stderr } = await user.tilewright("estimate", "dense.ts", "--weights", "more.safetensors");
  expect([status, stderr]).toEqual([0, expect.stringContaining("which are ignored: norm.bias.")]);
});

test("a model may be UTF-16 or .cts, and may leave a timer running", async () => {
  writeFileSync(path("wide.ts"), `\ufeff${FILES["dense.ts"]}`, "utf16le");
  for (const model of ["wide.ts", "timer.cts"]) expect(await succeed("estimate", model)).toContain("linear");
});

test("an input may be a gzipped IDX file, or an archive of one array", async () => {
  writeFileSync(
    path("x-idx2.gz"),
    gzipSync(Uint8Array.of(0, 0, 13, 2, 0, 0, 0, 2, 0, 0, 0, 3, 64, ...Array(23).fill(0))),
  );
  writeFileSync(path("one.npz"), zipSync({ "arr_0.npy": readFileSync(path("x.npy")) }));
  expect(await succeed("run", "dense.ts", "--input", "x=x-idx2.gz")).toMatch(/^sums.0 +f32\[2\] +2, 0$/m);
  expect(await succeed("run", "dense.ts", "--input", "x=one.npz")).toMatch(/^sums.0 +f32\[2\] +3, 12$/m);
});

test("every command's help has an example", async () => {
  const commands = [...(await succeed("--help")).matchAll(/^ {2}(\w+) \[options\]/gm)].map(
    ([, name]) => name,
  );
  expect(commands).toHaveLength(10);
  for (const name of commands)
    expect(await succeed(name, "--help")).toContain(`Example:\n  tilewright ${name} `);
});

test("targets lists the chips", async () => {
  expect(await succeed("targets")).toMatch(/^gc200 +1,472 +624 KiB/m);
});

test("a .twx gives the same bits in a new process, and a damaged one is refused by name", async () => {
  await succeed("compile", "dense.ts", "-o", "dense.twx");
  await succeed("run", "dense.ts", ...X, "--out", "direct");
  await succeed("run", "dense.twx", ...X, "--out", "stored");
  expect(readFileSync(path("stored/y.npy"))).toEqual(readFileSync(path("direct/y.npy")));
  writeFileSync(path("cut.twx"), readFileSync(path("dense.twx")).subarray(0, -9));
  expect(await user.tilewright("run", "cut.twx", ...X)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/cut.twx.*truncated/),
  });
});

test("a program that does not fit has status 3, and still its report", async () => {
  const { status, stdout, stderr } = await user.tilewright("estimate", "large.js", "--tiles", "2", "--json");
  expect([status, JSON.parse(stdout).memory.fits]).toEqual([3, false]);
  expect(stderr).toMatch(/tile \d/);
});

test.each([
  [["run", "dense.ts"], 2, 'input "x" is missing; the model expects f32[2, 3]'],
  [["run", "dense.ts", ...X, "--dim", "batch=5"], 2, "expected f32[5, 3], but got f32[2, 3]"],
  [["run", "dense.ts", "--input", "x=absent.npy"], 2, "absent.npy"],
  [["run", "lookup.js", ...X, "--checked"], 6, "indexSelect"],
  [["estimate", "absent.ts"], 2, "absent.ts"],
  [["estimate", "x.npy"], 2, "x.npy"],
  [["estimate", "mismatch.js"], 2, "mismatch.js:3"],
  [["estimate", "broken.ts"], 2, "broken.ts:1"],
  [["estimate", "throws.ts"], 2, "throws.ts:2"],
  [["estimate", "stalls.ts"], 2, "a promise that nothing will settle"],
  [["run", "waits.js", ...X], 2, "a promise that nothing will settle"],
  [["estimate", "stray.ts"], 2, "stray.ts:2"],
  [["compile", "dense.ts", "-o", "./dense.ts"], 2, "both to read and to write"],
  [["profile", "dense.ts", "--trace", "dense.ts"], 2, "both to read and to write"],
  [["estimate", "nothing.ts"], 2, "default export"],
  [["estimate", "dense.ts", "--options", "misspelt.json"], 2, 'did you mean "deviceIterations"?'],
  [["estimate", "dense.ts", "--tiles", "9999"], 2, "has 1472"],
  [["estimate", "dense.ts", "--tile", "4"], 2, "--tiles"],
  [["estimat", "dense.ts"], 2, "estimate"],
])("%j has status %i", async (args, status, message) => {
  expect(await user.tilewright(...args)).toMatchObject({ status, stderr: expect.stringContaining(message) });
});

describe("plan", () => {
  const MACHINE = ["--target", "ipu-m2000", "--trials", "1", "--json"];
  const llama = fileURLToPath(new URL("../../fixtures/language/llama/config.json", import.meta.url));

  test.each([
    ["dense.ts", ["--tiles", "8", "--vary", "batch"]],
    ["train.twx", []],
    [llama, ["--tiles", "16", "--goal", "latency", "--dim", "context=16"]],
  ])("writes a file for %s with which estimate gives its figures", async (model, flags) => {
    if (model === "train.twx") await succeed("compile", "train.js", "--tiles", "4", "-o", model);
    const { best } = JSON.parse(await succeed("plan", model, ...MACHINE, ...flags, "-o", "plan.json"));
    const { options, samplesPerSecond, seconds, maxTileBytes } = best;
    expect(JSON.parse(await succeed("estimate", model, "--options", "plan.json", "--json"))).toMatchObject({
      options,
      samplesPerSecond,
      seconds,
      memory: { maxTileBytes },
    });
  });

  test("is named when IPUs stay almost empty", async () => {
    const { stderr } = await user.tilewright("estimate", "dense.ts", "--ipus", "4");
    expect(stderr).toMatch(/4 of the 4 IPUs are almost empty.*tilewright plan/);
  });
});

test("Ctrl-C stops a long compile, and leaves no file", async () => {
  const child = spawn(process.execPath, [user.cli, "compile", "deep.js", "-o", "deep.twx"], {
    cwd: user.folder,
  });
  await once(child.stderr, "data");
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([null, "SIGINT"]);
  expect(existsSync(path("deep.twx"))).toBe(false);
});

describeStandIn("export", () => {
  test("of a checkpoint with batch norm and dropout trains on as the simulator does", async () => {
    const model = ["train.js", ...X, "--tiles", "4"];
    await succeed("run", ...model, "--repeat", "5", "--save-weights", "five.safetensors");
    expect((await readSafetensors(path("five.safetensors")))["1.num_batches_tracked"].item()).toBe(5);
    await succeed("run", ...model, "--repeat", "6", "--out", "straight");
    await succeed("export", ...model, "--weights", "five.safetensors", "-o", "project");
    await inStandIn({}, async () => {
      execFileSync("make", ["-C", path("project"), "check", "CXXFLAGS=-O0"]);
      execFileSync(path("project/run"), [...X, "--out", "exported"], { cwd: user.folder });
    });
    expectClose(await readNpy(path("exported/loss.npy")), await readNpy(path("straight/loss.npy")));
  });
});
