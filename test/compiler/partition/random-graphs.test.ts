// Any graph gives the reference's results however it is cut. RANDOM_GRAPHS=200 tries more.
import { expect, test } from "vitest";
import { compileGraph } from "../../../compiler/compile.js";
import { array } from "../../../ir/base/array.js";
import { product, range } from "../../../ir/base/shape.js";
import { rewriteBody } from "../../../ir/graph/rewrite.js";
import { StateCell } from "../../../ir/graph/state.js";
import { verify } from "../../../ir/program/verify.js";
import { randomGraph } from "../../support/random-graph.js";
import { Reference } from "../../support/reference.js";
import { checkGraph, expectSameNumbers, runProgram } from "../support.js";

const ITERATIONS = 3;
const everything = { weights: true, activations: true };
const WAYS = [
  { ipus: 3 },
  { ipus: 3, execution: "pipelined" },
  { ipus: 2, execution: "phased" },
  { ipus: 2, ioTiles: 2, offChip: everything },
];

/** Stages at random, in no order. */
function scattered(graph, ipus) {
  const nodes = graph.body.nodes.map((node, at) => {
    const stage = Math.floor(at * 0.61) % ipus;
    return at % 5 ? { ...node, hints: { ...node.hints, stage, ipu: stage } } : node;
  });
  return { ...graph, body: { ...graph.body, nodes } };
}

function repeated({ dtype, shape, data }) {
  const all = new data.constructor(ITERATIONS * data.length);
  for (const i of range(ITERATIONS)) all.set(data, i * data.length);
  return { dtype, shape: [ITERATIONS * product(shape)], data: all };
}

const numbersIn = (value) => [...(value.dtype === "f16" ? value.toFloat32() : value.data)];

// In graph 36 a state is changed long after it is read, and graph 81 reshapes an empty tensor.
test.each([...range(Number(process.env.RANDOM_GRAPHS ?? 10), 1), 36, 81])("seed %i", async (seed) => {
  const { graph, inputs } = randomGraph(seed, { steps: 10 });
  const reference = await Reference.open(graph);
  const expected = [];
  for (const _ of range(ITERATIONS)) expected.push(await reference.run(inputs));
  const way = WAYS[seed % 5];
  const ioTiles = way?.execution && seed > 5 ? 2 : 0;
  const options = { tiles: 6, ioTiles, deviceIterations: ITERATIONS, ...(way ?? { ipus: 3 }) };
  const program = await compileGraph(way ? graph : scattered(graph, 3), options);
  verify(program);
  expect(program.allocation.fits).toBe(true);
  const all = Object.fromEntries(Object.entries(inputs).map(([name, value]) => [name, repeated(value)]));
  const [actual] = await runProgram(program, all, { checked: seed % 2 === 0 });
  for (const name of Object.keys(graph.outputs))
    expectSameNumbers(actual[name], { data: expected.flatMap((outputs) => numbersIn(outputs[name])) }, name);
});

/** Passes float results through identity matrices, which `tensorParallel` shards, so that every kind of op meets shards. */
function throughWeights(graph) {
  const states = [...graph.states];
  let turn = 0;
  const isMain = (body) => body === graph.body;
  const body = rewriteBody(graph.body, (node, inputs, into, from) =>
    into.copy(node, from, inputs).map((id) => {
      const { dtype, shape } = into.types[id];
      const even = range(shape.length).filter((axis) => shape[axis] % 2 === 0 && shape[axis] <= 130);
      if (
        !isMain(from) ||
        !["f32", "f16", "i32"].includes(dtype) ||
        !even.length ||
        shape.includes(0) ||
        turn++ % 2
      )
        return id;
      const [axis, key] = [even[turn % even.length], `identity ${turn}`];
      const size = shape[axis];
      const identity = array(
        range(size * size).map((i) => Number(i % (size + 1) === 0)),
        [size, size],
        dtype,
      );
      states.push({
        key,
        type: { dtype, shape: [size, size] },
        role: "parameter",
        cell: new StateCell(() => identity),
      });
      const add = (op, ...operands) => into.add(op, operands, node.origin)[0];
      const weight = into.source({ kind: "state", key }, identity, node.origin);
      const order = range(shape.length - 1).toSpliced(axis, 0, shape.length - 1);
      return add(
        { kind: "transpose", order },
        add({ kind: "dot", batch: [], contract: [[axis, 0]] }, id, weight),
      );
    }),
  );
  return { ...graph, states, body };
}

test.each(range(Number(process.env.RANDOM_GRAPHS ?? 6), 1))("seed %i, cut over two IPUs", async (seed) => {
  const { graph, inputs } = randomGraph(seed, { steps: 10 });
  await checkGraph({ graph: throughWeights(graph), inputs }, { tiles: 4, tensorParallel: 2 }, [{}]);
});
