// Tracks which integers have 64 bits in the model, since all have 32 in the graph.

import * as ops from "../../../dsl/ops/index.js";
import { perTrace, Value } from "../../../dsl/value.js";
import { dataTypeOf } from "../data-types.js";
import type { OnnxNode, Results } from "../node.js";

/** The values that the model itself gives 32 bits, so that they are meant to wrap. Others may have 64. */
const narrow = perTrace(() => new WeakSet<Value>());

export const INT32 = dataTypeOf("i32");
const UINT32 = dataTypeOf("u32");

/** Notes the type that the model declares for a value. */
export function declared(value: Value, dataType: number | undefined): Value {
  if (dataType === INT32 || dataType === UINT32) narrow().add(value);
  return value;
}

/** Whether a value may stand for 64-bit integers. */
export const isInt64 = (item: unknown): item is Value => isWord(item) && !narrow().has(item);

export const isWord = (item: unknown): item is Value =>
  item instanceof Value && (item.dtype === "i32" || item.dtype === "u32");

/** Their results are 64-bit whatever their operands are. */
const MAKE_INDICES = new Set(["Shape", "Size", "ArgMax", "ArgMin", "NonZero", "OneHot"]);

/** Gives the first result the width of the operand that has its type. */
export function withWidth(node: OnnxNode, results: Results): Results {
  const op = node.proto.opType ?? "";
  const [y] = [results].flat();
  if (!isWord(y) || MAKE_INDICES.has(op)) return results;
  if (op === "Cast" || op === "CastLike") {
    const isNarrow = op === "Cast" ? [INT32, UINT32].includes(node.int("to")) : narrow().has(node.input(1));
    // A cast between widths adds no node, but its result must be told from its operand.
    const own = y === node.input() && narrow().has(y) !== isNarrow ? ops.detach(y) : y;
    return declared(own, isNarrow ? INT32 : undefined);
  }
  const like = node.items.find(isWord);
  if (op.endsWith("Integer") || (like && narrow().has(like))) narrow().add(y);
  return results;
}
