// Plans whole machines for the models of docs/planning.md, and prints its table. Each case takes a minute or two.
//
//   npm run bench:plans              all of them
//   npm run bench:plans -- gpt2      those whose id matches
import {
  type CompileOptions,
  compile,
  estimate,
  f32,
  type Graph,
  i32,
  inferenceGraph,
  type MachinePlanOptions,
  nn,
  optim,
  plan,
  type Tensor,
  trainingGraph,
} from "tilewright";
import { withoutStages } from "../compiler/partition/placement.js";
import { resnet50 } from "../examples/models/resnet.js";
import { APPLICATIONS } from "./calibrate/applications.js";
import { LLAMA_3_2_1B, Llama, type LlamaSize } from "./llama.js";

interface Case {
  model(sizes: { dims: { batch?: number } }): Graph;
  readonly given: MachinePlanOptions;
  /** What the plan is compared with. */
  readonly rival?: { readonly graph: Graph; readonly options: CompileOptions };
}

/** A published configuration, of which the plan gets only the machine, the types and the samples in a weight update. */
function published(id: string): Case {
  const rival = (APPLICATIONS.find((each) => each.id === id) as (typeof APPLICATIONS)[number]).build();
  const { target, partials, halfMath, stochasticRounding, randomBits } = rival.options;
  const { gradientAccumulation = 1, replicationFactor = 1 } = rival.options;
  const types = { partials, halfMath, stochasticRounding, randomBits };
  return {
    model: () => ({ ...rival.graph, body: withoutStages(rival.graph.body) }),
    given: { target, ...types, gradientAccumulation: gradientAccumulation * replicationFactor },
    rival,
  };
}

function resnet(): Case {
  const network = resnet50();
  const model: Case["model"] = ({ dims: { batch = 1 } }) =>
    inferenceGraph(network, { x: f32(batch, 3, 224, 224) }, ({ x }) => ({ y: network.forward(x) }));
  const options = { target: "ipu-m2000", half: true } as const;
  return { model, given: { ...options, vary: ["batch"] }, rival: { graph: model({ dims: {} }), options } };
}

function llama(size: LlamaSize): Case {
  const network = new Llama(size).half();
  const graph = trainingGraph(
    network,
    { tokens: i32(1, 2048), labels: i32(2048) },
    ({ tokens, labels }) => ({ loss: nn.crossEntropy(network.forward(tokens) as Tensor<"f16">, labels) }),
    { optimizer: optim.adamw({ lr: 1e-4, masterWeights: false, accumType: "f16" }) },
  );
  const types = { partials: "f16", halfMath: "f16", stochasticRounding: true, randomBits: "chip" } as const;
  return { model: () => graph, given: { target: "pod64", ...types, gradientAccumulation: 512 } };
}

const CASES: Record<string, () => Case> = {
  gpt2: () => published("bow-pod16-gpt2-small-train-s1024"),
  "bert-large": () => published("bow-pod16-bert-large-train-s128"),
  resnet50: resnet,
  "llama-3.2-1b": () => llama(LLAMA_3_2_1B),
};

async function samplesPerSecond(graph: Graph, options: CompileOptions): Promise<number> {
  const report = estimate(await compile(graph, { ...options, remedies: false }));
  return report.memory.fits ? report.samplesPerSecond : 0;
}

const pattern = new RegExp(process.argv[2] ?? "");
for (const [id, build] of Object.entries(CASES).filter(([name]) => pattern.test(name))) {
  const { model, given, rival } = build();
  const start = performance.now();
  const { best } = await plan(model, given);
  const seconds = (performance.now() - start) / 1000;
  const { stages: _, ...options } = best.options;
  console.log(`${id}: ${best.samplesPerSecond.toFixed(1)} samples/s, planned in ${seconds.toFixed(0)} s`);
  console.log(`  ${JSON.stringify({ ...best.dims, ...options })}`);
  if (rival)
    console.log(`  without a plan: ${(await samplesPerSecond(rival.graph, rival.options)).toFixed(1)}`);
  // As an options file would hold them.
  if (
    (await samplesPerSecond(model(best), JSON.parse(JSON.stringify(best.options)))) !== best.samplesPerSecond
  )
    throw new Error(`${id}: estimate does not confirm the plan`);
}
