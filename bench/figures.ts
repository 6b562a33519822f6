// The estimates that the manual quotes outside its pages on speed and accuracy.
// Usage: npm run figures [-- PAGE ...]

import {
  addons,
  array,
  type CompileOptions,
  compile,
  estimate,
  f16,
  f32,
  fft,
  type Graph,
  grad,
  importOnnx,
  linalg,
  nn,
  type Report,
  type Tensor,
  trace,
} from "../index.js";
import { range } from "../ir/base/shape.js";
import { shuffledOrder } from "../runtime/data/order.js";
import { search } from "../tools/cli/tune/budgeted-search.js";
import { encoder, mobilenet, resnet } from "./models.js";

const reportOf = async (graph: Graph, options: CompileOptions = {}): Promise<Report> =>
  estimate(await compile(graph, options));

async function printCycles(label: string, graph: Graph): Promise<void> {
  const { cycles, memory } = await reportOf(graph);
  console.log(`${label}: ${cycles.total - cycles.hostIo} cycles, ${memory.maxTileBytes} bytes on a tile`);
}

async function precision(): Promise<void> {
  const [rows, columns, tiles] = [192, 512, 4];
  const type = f16(rows, columns);
  const ops: Record<string, (x: Tensor<"f16">) => Tensor> = {
    exp: (x) => x.exp(),
    sigmoid: (x) => x.sigmoid(),
    "GELU, tanh": (x) => new nn.GELU({ approximate: "tanh" }).forward(x),
    "GELU, erf": (x) => new nn.GELU().forward(x),
    softmax: (x) => x.softmax(-1),
    dropout: (x) => nn.dropout(x, 0.1, true),
    "add, stochastic": (x) => x.add(1),
  };
  for (const [label, op] of Object.entries(ops)) {
    const graph = trace({ x: type }, ({ x }) => ({ y: op(x) }));
    const common = { tiles, stochasticRounding: label.endsWith("stochastic") };
    const perElement: string[] = [];
    for (const options of [{}, { halfMath: "f16", randomBits: "chip" }] as const) {
      const { cycles } = await reportOf(graph, { ...common, ...options });
      perElement.push(((cycles.compute * tiles) / (rows * columns)).toFixed(1));
    }
    console.log(`${label}: ${perElement.join(" and ")} cycles for each element`);
  }
}

async function linearAlgebra(): Promise<void> {
  const square = f32(1024, 1024);
  for (const a of [square, f32(64, 128, 128)])
    await printCycles(
      `cholesky ${a.shape}`,
      trace({ a }, ({ a }) => ({ l: linalg.cholesky(a) })),
    );
  await printCycles(
    "solveTriangular",
    trace({ a: square, b: square }, ({ a, b }) => ({ x: linalg.solveTriangular(a, b, { upper: false }) })),
  );
  await printCycles(
    "solve",
    trace({ a: square, b: f32(1024) }, ({ a, b }) => ({ x: linalg.solve(a, b) })),
  );
  for (const part of [f32(64, 1024), f32(2 ** 20)])
    await printCycles(
      `fft ${part.shape}`,
      trace({ re: part, im: part }, (x) => ({ ...fft.fft(x) })),
    );
}

async function extras(): Promise<void> {
  const points = f32(4096, 512);
  await printCycles(
    "distanceMatrix",
    trace({ a: points, b: points, g: f32(4096, 4096) }, ({ a, b, g }) => {
      const d = addons.distanceMatrix(a, b, 1);
      const [da, db] = grad(d.mul(g).sum(), [a, b]);
      return { d, da, db };
    }),
  );
  const places = [...shuffledOrder(256 ** 2, 1).subarray(0, 4096)];
  const matrix = {
    indices: array([...places.map((at) => at >> 8), ...places.map((at) => at & 255)], [2, 4096], "i32"),
    values: array(range(4096 * 16 * 16).map(Math.sin), [4096, 16, 16]),
    shape: [256, 256, 16, 16],
  } as const;
  for (const type of [f32, f16]) {
    const [w, x] = [type(4096, 4096), type(4096, 512)];
    await printCycles(
      `sparse ${x.dtype}`,
      trace({ x }, ({ x }) => ({ y: addons.blockCooSpmm(matrix, x, "sparse_dense") })),
    );
    await printCycles(
      `dense ${x.dtype}`,
      trace({ w, x }, ({ w, x }) => ({ y: w.matmul(x) })),
    );
  }
}

async function collectives(): Promise<void> {
  for (const replicationFactor of [16, 32]) {
    const graph = trace({ x: f32(2048) }, ({ x }) => ({ y: x.allReduce(replicationFactor) }));
    const { ops, cycles, seconds } = await reportOf(graph, { replicationFactor });
    const share = (ops.find(({ kind }) => kind === "allReduce")?.cycles ?? 0) / cycles.total;
    console.log(`all-reduce over ${replicationFactor}: ${(share * seconds * 1e6).toFixed(1)} µs`);
  }
}

async function tuning(): Promise<void> {
  const models = { "ResNet-50": resnet(50), MobileNetV2: mobilenet, encoder: encoder(6) };
  for (const [name, model] of Object.entries(models)) {
    const graph = await importOnnx(model().bytes);
    const { start, best } = await search(graph, { half: true }, { threads: 1, time: 0, trials: 50 });
    const [before, after] = [start, best].map(({ outcome }) => outcome.cycles);
    const gain = (cycles: number): string => `${((100 * (before.total - after.total)) / cycles).toFixed(1)}%`;
    console.log(
      `${name}: ${gain(before.total)}, or ${gain(before.total - before.hostIo)} without host transfers`,
    );
  }
}

const PAGES = {
  precision,
  linalg: linearAlgebra,
  addons: extras,
  "several-ipus": collectives,
  profiling: tuning,
};
const asked = process.argv.slice(2);
for (const [page, print] of Object.entries(PAGES))
  if (!asked.length || asked.includes(page)) {
    console.log(`\ndocs/${page}.md`);
    await print();
  }
