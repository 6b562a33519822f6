// The rows that time whole processes: the built command, and a script that does the same with onnxruntime-web.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { getHFHubCachePath } from "@huggingface/hub";
import { array, readNpy, writeNpy } from "tilewright";
import { THREADS } from "./contenders.js";
import { inFolder } from "./folder.js";
import { type Model, resnet } from "./models.js";
import { noise } from "./onnx-writer.js";
import { agreement, median, ONNXRUNTIME, ROUNDS, type Row } from "./timing.js";

const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const PEER = fileURLToPath(new URL("onnxruntime-run.js", import.meta.url));
/** Hugging Face's cache would otherwise follow XDG_CACHE_HOME. */
const HF_HOME = process.env.HF_HOME ?? dirname(getHFHubCachePath());
const PEAK_MEMORY = 'process.on("exit", () => console.log(process.resourceUsage().maxRSS))';

interface Usage {
  readonly ms: number;
  readonly megabytes: number;
}

/** Its kernels are cached in `folder`, and no compiled program is. */
function node(folder: string, ...args: string[]): Usage {
  const probe = join(folder, "peak-memory.cjs");
  writeFileSync(probe, PEAK_MEMORY);
  const start = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--require", probe, ...args], {
    cwd: folder,
    encoding: "utf8",
    env: { ...process.env, XDG_CACHE_HOME: join(folder, "cache"), HF_HOME, TILEWRIGHT_CACHE_DIR: undefined },
  });
  if (status !== 0) throw new Error(`node ${args.join(" ")} failed: ${stderr}`);
  return { ms: performance.now() - start, megabytes: Number(stdout.trim().split("\n").at(-1)) / 1024 };
}

const medianMs = (runs: readonly Usage[]): number => median(runs.map(({ ms }) => ms));
const peakOf = (runs: readonly Usage[]): string =>
  `${Math.round(Math.max(...runs.map(({ megabytes }) => megabytes)))} MiB at most`;

/** From an ONNX file and an input file to an output file. */
export const runRow = (name: string, model: () => Model): Row =>
  inFolder(async (folder) => {
    const { bytes, inputs } = model();
    writeFileSync(join(folder, "model.onnx"), bytes);
    await writeNpy(join(folder, "x.npy"), array(noise(inputs.x), inputs.x));
    const ours = (): Usage =>
      node(folder, CLI, "run", "model.onnx", "--input", "x=x.npy", "--out", ".", "--threads", `${THREADS}`);
    const theirs = (): Usage => node(folder, PEER, `${THREADS}`, ...inputs.x.map(String));
    const first = ours();
    const rounds = Array.from({ length: ROUNDS }, () => [ours(), theirs()]);
    const outputs = [
      (await readNpy(join(folder, "y.npy"))).toFloat32(),
      new Float32Array(new Uint8Array(readFileSync(join(folder, "y.bin"))).buffer),
    ];
    const work = `\`run\`, whole process: ${name}`;
    return {
      work,
      ms: medianMs(rounds.map(([run]) => run)),
      against: { name: ONNXRUNTIME, ms: medianMs(rounds.map(([, run]) => run)) },
      note: `${agreement(work, [outputs], 1e-3)}; ${Math.round(first.ms)} ms with no kernels cached`,
    };
  });

export const estimateRow: Row = inFolder(async (folder) => {
  writeFileSync(join(folder, "model.onnx"), resnet(50)().bytes);
  const runs = Array.from({ length: ROUNDS }, () => node(folder, CLI, "estimate", "model.onnx"));
  return { work: "`estimate`, whole process: ResNet-50", ms: medianMs(runs), note: peakOf(runs) };
});

/** The first run downloads the model if need be, and builds the kernels. */
export const generateRow: Row = inFolder(async (folder) => {
  const flags = ["--half", "--prompt", "A tile is", "--tokens", "16", "--threads", `${THREADS}`];
  const runs = [0, 1].map(() =>
    node(folder, CLI, "generate", "hf:HuggingFaceTB/SmolLM2-135M-Instruct", ...flags),
  );
  return {
    work: "`generate --half`, whole process: 16 tokens of SmolLM2-135M",
    ms: runs[1].ms,
    note: peakOf(runs.slice(1)),
  };
});
