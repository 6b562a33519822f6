// Spends on speed some of the memory that a graph will plainly not need.
//
// Weights that several tiles read are stored once, and multicast in every run. With memory to spare, each of those
// tiles keeps its copy instead, which is made at load. Exchange code is also worth less then, so that
// an operand takes one exchange of many runs where it would take two of few.
import { product, sum } from "../../ir/base/shape.js";
import { loadTimeValues, valuesWhere } from "../../ir/graph/dataflow.js";
import type { Body } from "../../ir/graph/graph.js";
import { isProduct, macsOf } from "../../ir/graph/products.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { CYCLES_PER_CODE_BYTE } from "../cost/exchange-cost.js";
import type { Limits } from "../mapped/limits.js";
import type { FusedGraph } from "../passes/analyse.js";

/** Copies never take a tile's expected bytes beyond this share of it. The rest is left for the temporaries of products. */
const FULLEST_SHARE = 0.7;
/** Nor do they take more than this share of what `availableMemoryProportion` allows those. */
const MOST_SHARE = 0.4;
/** The share of the spare bytes for biases and the like, and the most for one of them. */
const SMALL_OPERANDS = { share: 1 / 4, mostBytes: 1024 } as const;
/** The price of code, if it is expected to fill less than this share of its region. */
const CHEAP_CODE = { share: 0.4, cyclesPerByte: CYCLES_PER_CODE_BYTE / 4 } as const;

/** How many operands of a body's run are weights or tables. */
function fixedOperandsIn(body: Body): number {
  const loadTime = loadTimeValues(body);
  const arrays = valuesWhere(
    body,
    ({ inputs, outputs: [id] }, has) =>
      loadTime.has(id) && (inputs.length ? inputs.some(has) : product(body.types[id].shape) > 1),
  );
  const running = body.nodes.filter(({ outputs }) => !loadTime.has(outputs[0]));
  return running.flatMap(({ inputs }) => inputs.filter((id) => arrays.has(id))).length;
}

/**
 * One layer is compiled to learn what it costs, and in a model it would not have all the room to itself. A branch, such
 * as an entry point, may seldom run, and each would keep copies of its own.
 */
function isStraightModel(bodies: readonly Body[]): boolean {
  const matrices = bodies.flatMap(({ nodes, types }) =>
    nodes.filter(({ op, outputs }) => op.kind === "state" && types[outputs[0]].shape.length > 1),
  );
  return matrices.length > 1 && !bodies.some(({ nodes }) => nodes.some(({ op }) => op.kind === "cond"));
}

/** `expected` is what the fullest tile should need without any of this: its tensors, and its code and vertex state. */
export function withSpareMemory(
  limits: Limits,
  { bodies }: FusedGraph,
  options: ResolvedOptions,
  expected: { readonly tensorBytes: number; readonly overheadBytes: number },
): Limits {
  const { tileBytes, interleavedStart } = targetNamed(options.target);
  const spare = Math.min(
    FULLEST_SHARE * tileBytes - expected.tensorBytes - expected.overheadBytes,
    MOST_SHARE * options.availableMemoryProportion * tileBytes,
  );
  if (spare <= 0 || Object.values(options.offChip).some(Boolean)) return limits;
  const all = [...bodies.keys()];
  const macs = sum(all.flatMap((body) => body.nodes.filter(isProduct).map((node) => macsOf(node, body))));
  const small = (SMALL_OPERANDS.share * spare) / Math.max(1, sum(all.map(fixedOperandsIn)));
  return {
    ...limits,
    spare: {
      bytes: spare,
      bytesPerMac: isStraightModel(all) ? ((1 - SMALL_OPERANDS.share) * spare) / Math.max(1, macs) : 0,
      bytesPerOperand: Math.min(small, SMALL_OPERANDS.mostBytes),
    },
    ...(expected.overheadBytes < CHEAP_CODE.share * interleavedStart && {
      cyclesPerCodeByte: CHEAP_CODE.cyclesPerByte,
    }),
  };
}
