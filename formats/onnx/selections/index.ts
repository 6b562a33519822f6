// Imports ops whose result has a size that depends on data, such as NonZero, with static shapes. The result keeps
// its largest size, with a mask beside it, until a scatter or a reduction makes the size static again.

import * as ops from "../../../dsl/ops/index.js";
import { constant, convert, filled, iota } from "../../../dsl/primitives.js";
import { Value } from "../../../dsl/value.js";
import { array } from "../../../ir/base/array.js";
import { product, range } from "../../../ir/base/shape.js";
import { ConstantFolder, type Folded } from "../fold.js";
import { LIMITS } from "../limits.js";
import { numbersIn, type OnnxNode, type Results, type Rule } from "../node.js";
import { HANDLERS, onlySelection, reshaped, wholesOf } from "./handlers.js";
import { alignedWith, isSelection, refuseUnless, Selection, sourceOfMask, spreadInto } from "./selection.js";

export const SELECTING_OPS: ReadonlySet<string | undefined> = new Set(["NonZero", "Compress"]);

/** Sizes of which one is a count of the true elements of `mask`, as they are when all are true. */
interface CountedSizes {
  readonly sizes: number[];
  readonly at: number;
  readonly mask: Value;
}

/** Converts the nodes of one trace. */
export class Selections {
  private readonly masks: Value[] = [];
  /** The first assumes that every counted mask is all false, and the second that it is all true. */
  private readonly folders = [0, 1].map(
    (truth) =>
      new ConstantFolder(
        LIMITS.folded,
        () => ({ reason: "is not a constant" }),
        (mask) => this.assumed(mask, truth),
      ),
  );

  apply(node: OnnxNode, rule: Rule): Results {
    const op = node.proto.opType ?? "";
    const started = this.start(node, op, rule);
    if (started) return started;
    if (!node.items.some(isSelection)) return rule(node);
    refuseUnless(Object.hasOwn(HANDLERS, op) || op === "Reshape" || op === "Expand");
    return Object.hasOwn(HANDLERS, op) ? HANDLERS[op](node, rule) : this.resized(node, rule);
  }

  private assumed(mask: Value, truth: number): Folded {
    const root = sourceOfMask(mask);
    if (!this.masks.includes(root)) this.masks.push(root);
    const values = new Uint8Array(product(mask.shape)).fill(truth);
    return { array: array(values, mask.shape, "bool"), inputs: [String(this.masks.indexOf(root))] };
  }

  /** Undefined unless the operand depends on a count, and on nothing else that is unknown. */
  private counted(node: OnnxNode, index: number): CountedSizes | undefined {
    const operand = node.optional(index);
    if (!operand || isSelection(operand)) return undefined;
    const [none, all] = this.folders.map((folder) => folder.fold(operand));
    if (!none.array || !all.array || all.inputs.length === 0) return undefined;
    const [least, sizes] = [numbersIn(none.array), numbersIn(all.array)];
    const varying = range(sizes.length).filter((i) => least[i] !== sizes[i]);
    refuseUnless(varying.length === 1 && least[varying[0]] === 0 && all.inputs.length === 1);
    return { sizes, at: varying[0], mask: this.masks[Number(all.inputs[0])] };
  }

  /** The ops whose own result has a size that depends on data. */
  private start(node: OnnxNode, op: string, rule: Rule): Value | undefined {
    const [x] = node.items;
    if (!(x instanceof Value)) return undefined;
    if (SELECTING_OPS.has(op)) return selected(node, x);
    const sized =
      op === "Slice"
        ? this.counted(node, 2)
        : op === "Expand" || op === "Reshape"
          ? this.counted(node, 1)
          : undefined;
    if (!sized) return undefined;
    if (op === "Slice") return prefixOf(node, x, sized);
    const whole = rule(wholesOf(node.withItems(node.items.with(1, sizesOf(sized))))) as Value;
    const axis = whole.shape.length - sized.sizes.length + sized.at;
    const y = new Selection(whole, axis, sized.mask);
    if (!isSelection(x)) {
      refuseUnless(op === "Expand" && (x.shape.at(axis - whole.shape.length) ?? 1) === 1);
      return y;
    }
    if (op === "Reshape") return reshaped(x, whole, axis);
    refuseUnless(x.mask === y.mask && x.axis - x.shape.length === axis - whole.shape.length);
    return y;
  }

  /** A Reshape or an Expand of a selection to constant sizes. */
  private resized(node: OnnxNode, rule: Rule): Selection {
    const [x, sizes] = [onlySelection(node), node.list(1) ?? []];
    const y = rule(wholesOf(node)) as Value;
    if (node.proto.opType === "Reshape") return reshaped(x, y, sizes.includes(-1) ? sizes.indexOf(-1) : -1);
    refuseUnless((sizes.at(x.axis - x.shape.length) ?? 1) === 1);
    return new Selection(y, x.axis + y.shape.length - x.shape.length, x.mask);
  }
}

const sizesOf = ({ sizes }: CountedSizes): Value => constant(array(sizes, [sizes.length], "i32"));

/** NonZero and Compress. Undefined if the mask is a constant, which needs no selection. */
function selected(node: OnnxNode, x: Value): Selection | undefined {
  const isCompress = node.proto.opType === "Compress";
  const condition = isCompress ? node.input(1, 1) : x;
  refuseUnless(!node.items.some(isSelection));
  if (node.around.peek(condition) || condition.shape.includes(0)) return undefined;
  const mask = sourceOfMask(convert(condition, "bool"));
  if (isCompress) {
    const [data, axis] = node.has("axis") ? [x, node.axis()] : [ops.flatten(x), 0];
    return new Selection(ops.narrow(data, axis, 0, condition.shape[0]), axis, mask);
  }
  const coordinates = ops.stack(x.shape.map((_, axis) => ops.flatten(iota(x.shape, axis))));
  return new Selection(coordinates, 1, mask, x.shape);
}

/** A Slice of a vector from its start to a count, as `masked_scatter` takes its source. */
function prefixOf(node: OnnxNode, x: Value, { sizes, mask }: CountedSizes): Selection {
  refuseUnless(x.shape.length === 1 && node.number(1) === 0 && node.number(4, 1) === 1);
  const places = new Selection(filled(sizes, 0, "i32"), 0, mask);
  return new Selection(isSelection(x) ? alignedWith(x, places) : spreadInto(x, places), 0, mask);
}
