// Gradients of the primitives that combine or pick elements: reduce, scan, sort, gather and scatter.

import { inverse, product, range } from "../../ir/base/shape.js";
import { add, div, eq, mul, sub, where } from "../ops/arithmetic.js";
import { movedim } from "../ops/views.js";
import {
  convert,
  filled,
  gatherRows,
  iota,
  reduce,
  reverse,
  scan,
  scatterRows,
  shiftAxis,
  stretch,
  withOrder,
  withShape,
  withTrailingAxes,
  zerosFor,
} from "../primitives.js";
import type { Value } from "../value.js";
import type { Rule } from "./rule.js";

const scanBack = (fn: "add" | "mul", x: Value, axis: number): Value =>
  reverse(scan(fn, reverse(x, [axis]), axis), [axis]);

/** For each element, the product of the others. Without a division, it is right at zeros too. */
function productOfOthers(x: Value, axes: readonly number[]): Value {
  const kept = range(x.shape.length).filter((axis) => !axes.includes(axis));
  const order = [...kept, ...axes];
  const moved = withOrder(x, order);
  const last = kept.length;
  const rows = withShape(moved, [...moved.shape.slice(0, last), product(moved.shape.slice(last))]);
  const others = mul(
    shiftAxis(scan("mul", rows, last), last, 1, 1),
    shiftAxis(scanBack("mul", rows, last), last, -1, 1),
  );
  return withOrder(withShape(others, moved.shape), inverse(order));
}

export const reduceRule: Rule<"reduce"> = ({ op: { fn, axes }, inputs: [x], y, g, give }) => {
  const thin = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const spread = (value: Value): Value => stretch(withShape(value, thin), x.shape);
  give(0, () => {
    if (fn === "add") return spread(g);
    if (fn === "mul") return mul(spread(g), productOfOthers(x, axes));
    // Equal extremes share the gradient.
    const hit = eq(x, spread(y));
    const share = div(convert(g, "f32"), reduce("add", convert(hit, "f32"), axes));
    return where(hit, spread(convert(share, x.dtype)), 0);
  });
};

/** Adds each element of `g` to the position along `axis` that `from` names. */
function sentBack(g: Value, from: Value, x: Value, axis: number): Value {
  const [table, indices, updates] = [zerosFor(x), from, g].map((each) => movedim(each, axis, -1));
  return movedim(scatterRows("add", table, indices, updates, x.shape.length - 1), -1, axis);
}

export const scanRule: Rule<"scan"> = ({ op: { fn, axis }, inputs: [x], y, g, give }) =>
  give(0, () => {
    if (fn === "add") return scanBack("add", g, axis);
    if (fn !== "mul") return sentBack(g, scan("max", where(eq(x, y), iota(x.shape, axis), 0), axis), x, axis);
    // Solves s[i] = g[i] + x[i + 1] · s[i + 1] by doubling, which needs no division by x.
    let [sum, factor] = [g, shiftAxis(x, axis, -1, 0)];
    for (let reach = 1; reach < x.shape[axis]; reach *= 2) {
      sum = add(sum, mul(factor, shiftAxis(sum, axis, -reach, 0)));
      factor = mul(factor, shiftAxis(factor, axis, -reach, 0));
    }
    return mul(sum, shiftAxis(y, axis, 1, 1));
  });

export const sortRule: Rule<"sort"> = ({ node, inputs: [x], g, give, pass }) =>
  give(0, () => sentBack(g, pass.tape.read(node.outputs[1]), x, x.shape.length - 1));

export const gatherRule: Rule<"gather"> = ({ node, op, inputs: [table, indices], g, pass }) =>
  pass.totals.update(node.inputs[0], (sum) =>
    scatterRows("add", sum ?? zerosFor(table), indices, g, op.batchRank),
  );

export const scatterRule: Rule<"scatter"> = ({ op: { fn, batchRank }, inputs, y, g, give }) => {
  const [table, indices, updates] = inputs;
  const pick = (rows: Value): Value => gatherRows(rows, indices, batchRank);
  const put = (how: typeof fn, into: Value, rows: Value): Value =>
    scatterRows(how, into, indices, rows, batchRank);
  const count = (inTable: Value, inUpdates: Value): Value =>
    put("add", convert(inTable, "f32"), convert(inUpdates, "f32"));
  if (fn === "add") {
    give(0, () => g);
    give(2, () => pick(g));
  } else if (fn === "set") {
    give(0, () => put("set", g, zerosFor(updates)));
    give(2, () => {
      const batch = table.shape.slice(0, batchRank);
      const lookups = product(indices.shape.slice(batchRank));
      if (lookups === 1) return pick(g);
      // Of several writes to one row, only the last has any effect.
      const turn = withShape(iota([...batch, lookups], batchRank), indices.shape);
      const last = eq(pick(put("set", filled(table.shape.slice(0, batchRank + 1), 0, "i32"), turn)), turn);
      return where(withTrailingAxes(last, updates.shape.length), pick(g), 0);
    });
  } else if (fn === "mul") {
    give(0, () => put("mul", g, updates));
    give(2, () => {
      const [zeroInTable, zero] = [eq(table, 0), eq(updates, 0)];
      const safe = where(zero, 1, updates);
      const nonzero = put("mul", where(zeroInTable, 1, table), safe);
      const otherZeros = sub(pick(count(zeroInTable, zero)), convert(zero, "f32"));
      return where(eq(otherZeros, 0), div(pick(mul(g, nonzero)), safe), 0);
    });
  } else {
    const [kept, won] = [eq(table, y), eq(updates, pick(y))];
    const share = convert(div(convert(g, "f32"), count(kept, won)), g.dtype);
    give(0, () => where(kept, share, 0));
    give(2, () => where(won, pick(share), 0));
  }
};
