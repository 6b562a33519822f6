// A device cannot throw, so class labels and embedding indices are checked on the host before a run.
// So, in checked mode, are the 64-bit integers of an imported model.

import { HostArray } from "../ir/base/array.js";
import { badInput, TilewrightError } from "../ir/base/errors.js";
import { product } from "../ir/base/shape.js";
import { evaluate } from "../ir/graph/evaluate.js";
import {
  type Body,
  type IndexRange,
  isOp,
  type Node,
  type OpOf,
  type ValueId,
  WRAPPED,
} from "../ir/graph/graph.js";
import { locationOf } from "../ir/graph/names.js";

/** A mark, and the nodes that compute what it tests from inputs and constants. */
interface Check {
  readonly mark: Node<OpOf<"mark">>;
  readonly tested: ValueId;
  readonly nodes: readonly Node[];
  readonly inputs: readonly string[];
}

/** Indices that take more work than this for each of them are the device's to compute. */
const MOST_ELEMENTS_PER_INDEX = 64;

/** Without checked mode, and with it. */
const CHECKS = [new WeakMap<Body, readonly Check[]>(), new WeakMap<Body, readonly Check[]>()];

function checksOf({ nodes: all, types }: Body, checked: boolean): Check[] {
  const sizeOf = (id: ValueId): number => product(types[id].shape);
  return all.flatMap((mark) => {
    if (!isOp(mark, "mark") || !(mark.op.range || (checked && mark.op.mark === "fits"))) return [];
    const tested = mark.inputs[mark.inputs.length - 1];
    const needed = new Set([tested]);
    const nodes: Node[] = [];
    for (const node of all.toReversed()) {
      if (!node.outputs.some((id) => needed.has(id))) continue;
      const tooLarge =
        mark.op.range && sizeOf(node.outputs[0]) > MOST_ELEMENTS_PER_INDEX * sizeOf(mark.inputs[0]);
      if (node.op.kind === "state" || (tooLarge && node.op.kind !== "input")) return [];
      nodes.push(node);
      for (const id of node.op.kind === "mark" ? [node.inputs[0]] : node.inputs) needed.add(id);
    }
    const inputs = nodes.flatMap(({ op }) => (op.kind === "input" ? [op.name] : []));
    return [{ mark, tested, nodes: nodes.reverse(), inputs }];
  });
}

/** Undefined if they need an op that the host does not compute. */
function testedBy(
  { types }: Body,
  { nodes, tested }: Check,
  arrays: ReadonlyMap<string, HostArray>,
  microBatch: number,
): HostArray | undefined {
  const values = new Map<ValueId, HostArray>();
  for (const { op, inputs, outputs } of nodes) {
    const type = types[outputs[0]];
    const args = inputs.map((id) => values.get(id) as HostArray);
    const size = product(type.shape);
    const data = op.kind === "input" && arrays.get(op.name)?.data;
    // A shared input is there once for all micro batches.
    const start = data && data.length > size ? microBatch * size : 0;
    const value = data
      ? new HostArray(type.dtype, type.shape, data.subarray(start, start + size))
      : op.kind === "mark"
        ? args[0]
        : evaluate(op, args, type);
    if (!value) return undefined;
    values.set(outputs[0], value);
  }
  return values.get(tested);
}

function placeOf({ mark, inputs }: Check): string {
  const from = inputs.length ? ` from input ${inputs.map((name) => `"${name}"`).join(" and ")}` : "";
  const place = locationOf(mark.origin);
  return `${from}${place && ` (${place})`}`;
}

function checkRange(check: Check, { count, ignored }: IndexRange, indices: HostArray): void {
  const index = indices.data.find((each: number) => (each < 0 || each >= count) && each !== ignored);
  if (index === undefined) return;
  const others = ignored === undefined ? "" : `, or the ignoreIndex ${ignored}`;
  throw badInput(
    `${check.mark.origin.op}: expected 0 to ${count - 1}${others}, but got ${index}${placeOf(check)}`,
  );
}

export function checkIndices(
  body: Body,
  arrays: ReadonlyMap<string, HostArray>,
  microBatches: number,
  checked: boolean,
): void {
  const known = CHECKS[Number(checked)];
  const checks = known.get(body) ?? checksOf(body, checked);
  known.set(body, checks);
  for (const check of checks) {
    const { op, origin } = check.mark;
    for (let microBatch = 0; microBatch < microBatches; microBatch++) {
      const values = testedBy(body, check, arrays, microBatch);
      if (!values) break;
      if (op.range) checkRange(check, op.range, values);
      else if (values.data.includes(0))
        throw new TilewrightError("fault", `${origin.op} ${WRAPPED}, with values${placeOf(check)}`);
    }
  }
}
