import { expect } from "vitest";
import { HostArray } from "../../ir/base/array.js";
import { STORAGE } from "../../ir/base/dtype.js";
import { openSimulator } from "../../sim-wasm/simulator.js";
import { Sketch } from "../compiler/cost/sketch.js";

/** With `leastSharedNs` at 0, even a tiny step is cut into tasks for every thread. */
export const MODES = [
  { threads: 1 },
  { threads: 3, leastSharedNs: 0 },
  { threads: 2, checked: true, leastSharedNs: 0 },
];
export const ONE_THREAD = [
  { threads: 1, leastSharedNs: 0 },
  { threads: 1, checked: true },
];

export const flat = (dtype, values) => new HostArray(dtype, [values.length], STORAGE[dtype].from(values));

export async function runOnce(program, inputs = {}, options = {}) {
  const device = await openSimulator(program, { threads: 1, ...options });
  try {
    await device.execute("load", (port) => inputs[port.name]);
    return await device.execute("run", (port) => inputs[port.name]);
  } finally {
    await device.close();
  }
}

/** The outputs, which must have the same bits in every mode. */
export async function runAlike(program, inputs, modes = MODES) {
  const bits = ({ arrays }) =>
    [...arrays].map(([name, { data }]) => [name, Buffer.from(data.buffer).toString("hex")]).sort();
  const first = await runOnce(program, inputs, modes[0]);
  for (const mode of modes.slice(1))
    expect(bits(await runOnce(program, inputs, mode)), JSON.stringify(mode)).toEqual(bits(first));
  return Object.fromEntries(first.arrays);
}

export class Draft extends Sketch {
  inputs = {};

  input(variable, array, transfers = 1) {
    const step = this.stream(variable, "in", transfers);
    this.inputs[this.ports[step.port].name] = array;
    return step;
  }

  output(variable, name, transfers = 1) {
    const step = this.stream(variable, "out", transfers);
    this.ports[step.port].name = name;
    return step;
  }

  /** Vertex i works on block i of each variable. */
  vertices(type, variables, fields = []) {
    const { tiles, group } = this.variables[variables[0]];
    const blocks = tiles.map((_, i) => i);
    return {
      kind: "compute",
      op: 0,
      group,
      vertices: [{ type, tiles, fields, operands: variables.map((variable) => ({ variable, blocks })) }],
    };
  }
}

/** A program of one vertex on each tile. `arrays` fill its edges, and the outputs are named by the edges' positions. */
export function programOfVertex(type, fields, arrays, tiles = [5]) {
  const sketch = new Draft();
  const variables = arrays.map(({ dtype, data }, edge) =>
    sketch.variable(data.length / tiles.length, tiles, {
      dtype,
      interleaved: type.form === "matmul" && edge === 2,
    }),
  );
  const run = [
    ...type.edges.flatMap(({ access }, edge) =>
      access === "out" ? [] : [sketch.input(variables[edge], arrays[edge])],
    ),
    sketch.vertices(type, variables, fields),
    ...type.edges.flatMap(({ access }, edge) =>
      access === "in" ? [] : [sketch.output(variables[edge], `${edge}`)],
    ),
  ];
  return [sketch.program(run), sketch.inputs];
}

/** Uniform on [0, 1). */
export function randomFrom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    const again = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((again ^ (again >>> 15)) >>> 0) / 2 ** 32;
  };
  const below = (count) => Math.floor(next() * count);
  return { next, below, pick: (list) => list[below(list.length)] };
}
