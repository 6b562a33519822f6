// The rows of the benchmark. Each times some work of ours against something else, and checks the result.
import { spawn } from "node:child_process";
import { compile, importOnnx } from "tilewright";
import {
  type Case,
  caseOf,
  onnxruntime,
  type Settings,
  tensorflowAdam,
  tilewright,
  tilewrightAdam,
  training,
} from "./contenders.js";
import { tokenRow } from "./decoder.js";
import {
  convolution,
  densenet,
  encoder,
  lstm,
  type Model,
  matmul,
  mlp,
  mobilenet,
  resnet,
  softmax,
  unet,
} from "./models.js";
import { noise } from "./onnx-writer.js";
import { estimateRow, generateRow, runRow } from "./processes.js";
import {
  median,
  ONNXRUNTIME,
  type Result,
  ROUND_MS,
  ROUNDS,
  type Row,
  race,
  timesOf,
  WARM_UP_MS,
} from "./timing.js";

async function besideOnnxruntime(work: string, given: Case): Promise<Result> {
  return race(work, await tilewright(given), ONNXRUNTIME, await onnxruntime(given), 1e-3);
}

/** Any ONNX model whose inputs are f32 of fixed sizes. */
export async function rowOfFile(path: string): Promise<Result> {
  const { inputs } = await importOnnx(path);
  const arrays = Object.entries(inputs).map(([name, { shape }]) => [name, { shape, data: noise(shape) }]);
  return besideOnnxruntime(path, { source: path, inputs: Object.fromEntries(arrays) });
}

async function besideOurselves(
  work: string,
  ours: Settings,
  name: string,
  theirs: Settings,
  model = resnet(50),
): Promise<Result> {
  const given = caseOf(model());
  return race(
    work,
    await tilewright(given, ours),
    name,
    await tilewright(given, theirs),
    ours.half ? 0.03 : 0,
  );
}

async function compileMs(model: Model): Promise<number> {
  const graph = await importOnnx(model.bytes);
  await timesOf(() => compile(graph), WARM_UP_MS);
  return median(await timesOf(() => compile(graph), WARM_UP_MS));
}

async function growthRow(
  work: string,
  large: () => Model,
  name: string,
  small: () => Model,
): Promise<Result> {
  const against = { name, ms: await compileMs(small()) };
  return { work, ms: await compileMs(large()), against, note: "" };
}

async function busyCoreRow(): Promise<Result> {
  const run = await tilewright(caseOf(resnet(18)()));
  await timesOf(run, WARM_UP_MS);
  const quiet = median(await timesOf(run, ROUNDS * ROUND_MS));
  const hog = spawn(process.execPath, ["-e", "for (const end = Date.now() + 60000; Date.now() < end; );"]);
  const times = await timesOf(run, ROUNDS * ROUND_MS).finally(() => hog.kill());
  return {
    work: "ResNet-18 beside a busy process",
    ms: median(times),
    against: { name: "alone", ms: quiet },
    note: "",
  };
}

const peer = (work: string, model: () => Model) => (): Promise<Result> =>
  besideOnnxruntime(work, caseOf(model()));

async function adamRow(): Promise<Result> {
  const given = training();
  const [ours, theirs] = [await tilewrightAdam(given), await tensorflowAdam(given)];
  return race("Adam step, 784-128-10, batch 32", ours, "TensorFlow.js", theirs, 1e-3);
}

const ENCODER = "Six encoder layers, width 384, 2 × 128 tokens";

/** The rows by group. A group's name selects all of its rows. */
export const GROUPS: Readonly<Record<string, Readonly<Record<string, Row>>>> = {
  process: {
    "run-mlp": runRow("MLP, 784-128-10, batch 32", mlp),
    "run-encoder": runRow(ENCODER, encoder(6)),
    "run-resnet50": runRow("ResNet-50", resnet(50)),
    "run-densenet": runRow("DenseNet-121", densenet),
  },
  warm: {
    matmul1024: peer("Matmul 1024³", matmul(1024)),
    matmul2048: peer("Matmul 2048³", matmul(2048)),
    conv: peer("3 × 3 convolution, 4 × 64 × 56 × 56", convolution),
    softmax: peer("Softmax, 2048 × 1024", softmax),
    encoder: peer(ENCODER, encoder(6)),
    resnet18: peer("ResNet-18", resnet(18)),
    resnet50: peer("ResNet-50", resnet(50)),
    mobilenet: peer("MobileNetV2", mobilenet),
  },
  steps: {
    lstm: peer("Two bidirectional LSTM layers of 128, 37 steps", lstm),
    unet: peer("UNet with group norm, 64 × 64", unet),
    token: tokenRow,
    adam: adamRow,
  },
  precision: {
    half: () => besideOurselves("ResNet-50 with `half`", { half: true }, "f32", {}),
    "half-math": () =>
      besideOurselves('ResNet-50 with `halfMath: "f16"`', { half: true, halfMath: "f16" }, "f32", {}),
  },
  engine: {
    threads: () => besideOurselves("ResNet-50 on two threads", {}, "one thread", { threads: 1 }),
    checked: () => besideOurselves("ResNet-50 in checked mode", { checked: true }, "fast mode", {}),
    crowded: () => besideOurselves("ResNet-18 on 16 threads", { threads: 16 }, "two threads", {}, resnet(18)),
    busy: busyCoreRow,
  },
  compiler: {
    layers: () => growthRow("Compiling 24 encoder layers", encoder(24), "2 layers", encoder(2)),
    elements: () => growthRow("Compiling matmul 2048³", matmul(2048), "648³", matmul(648)),
    slices: () => growthRow("Compiling matmul 3240³, in slices", matmul(3240), "1024³", matmul(1024)),
    estimate: estimateRow,
  },
  download: { generate: generateRow },
};
