// Derivatives of functions: `jvp`, `vjp`, and the Jacobians that `vmap` makes of them.
import { isFloat } from "../../ir/base/dtype.js";
import { product, showType, sum } from "../../ir/base/shape.js";
import type { Node, ValueId } from "../../ir/graph/graph.js";
import { SAME_AS_OUTPUT } from "../autodiff/grad.js";
import { replay, settle } from "../body.js";
import { control } from "../control.js";
import { eye } from "../ops/create.js";
import { split } from "../ops/views.js";
import { convert, withShape, zerosFor } from "../primitives.js";
import { checkFunction, checkOptionNames, op, refuse } from "../scope.js";
import { leavesOf, matching, rebuild, type Tree } from "../tree.js";
import { currentFrame, type Value } from "../value.js";
import { checkResult, snapshot, sweepHere, traceFunction } from "./function.js";
import { pushForward, tangentOf } from "./tangents.js";
import { vmap } from "./vmap.js";

type TreeFunction = (...args: Tree[]) => Tree;

export function jvp(fn: TreeFunction, primals: readonly Tree[], tangents: readonly Tree[]): [Tree, Tree] {
  return control("jvp", [fn], (user) => {
    if (!Array.isArray(primals) || !Array.isArray(tangents))
      throw refuse("expected a list of primals and a list of tangents, as in jvp(f, [x], [dx])");
    const leaves = leavesOf(primals);
    const directions = matching(tangents, primals, "the tangents must have the types of the primals");
    const { body, result, assigned, captured } = traceFunction(leaves, (params) =>
      user(() => fn(...rebuild(primals, params))),
    );
    const results = pushForward(body, [
      ...leaves.map((x, i) => ({
        primal: snapshot(x),
        tangent: isFloat(x.dtype) ? snapshot(directions[i]) : undefined,
      })),
      ...[...assigned, ...captured].map((x) => ({ primal: snapshot(x) })),
    ]);
    const outputs = settle(
      results.map(({ primal }) => primal),
      assigned,
    );
    return [rebuild(result, outputs), rebuild(result, results.slice(0, outputs.length).map(tangentOf))];
  });
}

/** Splits nodes into those that do not depend on `sources`, and those that do. */
function splitAt(nodes: readonly Node[], sources: readonly ValueId[]): [Node[], Node[]] {
  const reached = new Set(sources);
  const parts: [Node[], Node[]] = [[], []];
  for (const node of nodes) {
    const depends = node.inputs.some((id) => reached.has(id));
    if (depends) for (const id of node.outputs) reached.add(id);
    parts[Number(depends)].push(node);
  }
  return parts;
}

/** The forward pass is added at once. Each call of the pullback adds a backward pass, wherever it is traced. */
export function vjp(fn: TreeFunction, ...primals: Tree[]): [Tree, (cotangent: Tree) => Tree[]] {
  return control("vjp", [fn], (user) => {
    const leaves = leavesOf(primals);
    let result!: Tree;
    let seeds: ValueId[] = [];
    const { body, assigned, captured } = traceFunction(leaves, (params) => {
      result = checkResult(user(() => fn(...rebuild(primals, params))));
      const frame = currentFrame();
      const outputs = leavesOf(result).map(snapshot);
      const cotangents = outputs.map((y) => frame.param(y));
      seeds = cotangents.map((each) => frame.idOf(each));
      const floats = params.filter(({ dtype }) => isFloat(dtype));
      const terms = sweepHere(outputs, cotangents, floats);
      return [...params.map((x) => terms[floats.indexOf(x)] ?? zerosFor(x)), ...outputs];
    });
    const [forward, backward] = splitAt(body.nodes, seeds);
    const known = [...body.params, ...forward.flatMap(({ outputs }) => outputs)];
    const [gradients, results] = [body.results.slice(0, leaves.length), body.results.slice(leaves.length)];
    const values = replay(
      { ...body, nodes: forward, results: [...known, ...results] },
      [...leaves, ...assigned, ...captured].map(snapshot),
    );
    const output = rebuild(result, settle(values.splice(known.length), assigned));
    const pullback = (cotangent: Tree): Tree[] =>
      op("vjp", () => {
        const args = [...values, ...matching(cotangent, output, SAME_AS_OUTPUT)];
        return rebuild(
          primals,
          replay({ ...body, params: [...known, ...seeds], nodes: backward, results: gradients }, args),
        );
      });
    return [output, pullback];
  });
}

export interface JacobianOptions {
  /** The position of the argument to differentiate for, or a list of them. 0 by default. */
  readonly argnums?: number | readonly number[];
}

type AnyFunction = (...args: unknown[]) => Tree;

function checkFloats(tree: Tree, what: string): Value[] {
  const leaves = leavesOf(tree);
  const odd = leaves.find(({ dtype }) => !isFloat(dtype));
  if (odd) throw refuse(`only floats have derivatives, but ${what} is ${showType(odd)}`);
  return leaves;
}

/** Defines a transform from what it does to a function of one argument: the chosen one, or a list of them. */
function jacobianBy(
  name: string,
  differentiate: (fn: (x: Tree) => Tree, x: Tree) => Tree,
): (fn: AnyFunction, options?: JacobianOptions) => AnyFunction {
  return (fn, options = {}) => {
    op(name, () => {
      checkFunction(fn);
      checkOptionNames(options, ["argnums"]);
    });
    const { argnums = 0 } = options;
    const positions = [argnums].flat();
    return (...args) =>
      control(name, [], (user) => {
        if (!positions.every((at) => Number.isInteger(at) && at in args))
          throw refuse(
            `argnums is ${JSON.stringify(argnums)}, but there ${args.length === 1 ? "is 1 argument" : `are ${args.length} arguments`}, counted from 0`,
          );
        if (new Set(positions).size < positions.length) throw refuse("argnums names an argument twice");
        const chosen = positions.map((at) => args[at]) as Tree[];
        checkFloats(chosen, "an argument");
        const partial = (x: Tree): Tree => {
          const own = typeof argnums === "number" ? [x] : (x as Tree[]);
          const result = checkResult(
            user(() => fn(...args.map((arg, at) => own[positions.indexOf(at)] ?? arg))),
          );
          checkFloats(result, "a result");
          return result;
        };
        return differentiate(partial, typeof argnums === "number" ? chosen[0] : chosen);
      });
  };
}

/**
 * Maps `linear` over the unit vectors of all the elements of `like`. Gives the structure of its result
 * and, for each leaf of that and each leaf of `like`, a block in which the latter's axes are first or last.
 */
function onUnitVectors(like: Tree, axis: 0 | -1, linear: (vector: Tree) => Tree): [Tree, Value[][]] {
  const leaves = leavesOf(like);
  const sizes = leaves.map(({ shape }) => product(shape));
  const count = sum(sizes);
  const units = split(eye(count), sizes, 1).map((columns, i) =>
    withShape(convert(columns, leaves[i].dtype), [count, ...leaves[i].shape]),
  );
  const result = vmap(linear, { outAxes: axis, randomness: "same" })(rebuild(like, units));
  const blocks = leavesOf(result).map((y) =>
    split(y, sizes, axis).map((block, i) =>
      withShape(block, block.shape.toSpliced(axis, 1, ...leaves[i].shape)),
    ),
  );
  return [result, blocks];
}

/** A backward pass for each element of the result, as one batch. */
export const jacrev = jacobianBy("jacrev", (fn, x) => {
  const [y, pullback] = vjp(fn, x);
  const [, blocks] = onUnitVectors(y, 0, pullback);
  return rebuild(
    y,
    leavesOf(y).map((_, i) =>
      rebuild(
        x,
        blocks.map((ofInput) => ofInput[i]),
      ),
    ),
  );
});

/** A forward pass for each element of the argument, as one batch. */
export const jacfwd = jacobianBy("jacfwd", (fn, x) => {
  const [y, blocks] = onUnitVectors(x, -1, (dx) => jvp(fn, [x], [dx])[1]);
  return rebuild(
    y,
    blocks.map((ofOutput) => rebuild(x, ofOutput)),
  );
});

export const hessian = jacobianBy("hessian", (fn, x) => jacfwd(jacrev(fn as AnyFunction))(x));
