// What the tests of cliffs measure, and the programs that more than one of them builds.
import { array, compile, constant, estimate, f32, trace } from "../../index.js";
import { range } from "../../ir/base/shape.js";

/** Cycles leave out host transfers, and bytes are those of the fullest tile. */
export async function costOf(inputs, fn, options = {}) {
  const graph = trace(inputs, (values) => ({ y: fn(values) }));
  const program = await compile(graph, { remedies: false, ...options });
  const report = estimate(program);
  const { cycles, memory } = report;
  return { cycles: cycles.total - cycles.hostIo, bytes: memory.maxTileBytes, report, program };
}

/** The columns of a 5-point matrix over a grid of `side` by `side`, five for each row. */
export function fivePoints(side) {
  const rows = side * side;
  const columns = range(rows).flatMap((row) =>
    [-side, -1, 0, 1, side].map((step) => Math.min(rows - 1, Math.max(0, row + step))),
  );
  return constant(array(columns, [5 * rows], "i32"));
}

export function stencilByIndices(side) {
  const rows = side * side;
  return [
    { x: f32(rows), a: f32(rows, 5) },
    ({ x, a }) => x.indexSelect(0, fivePoints(side)).reshape([rows, 5]).mul(a).sum(1),
  ];
}
