// Custom vertices: one definition, from which come the simulator's kernel, the codelet and the cycles.

import { isRecord } from "../../ir/base/checks.js";
import type { DType } from "../../ir/base/dtype.js";
import { suggest } from "../../ir/base/messages.js";
import { mapRecord } from "../../ir/base/records.js";
import { product, type Shape, sameType, showType, type TensorType } from "../../ir/base/shape.js";
import type { OpOf } from "../../ir/graph/graph.js";
import { withKey } from "../../ir/vertex/build.js";
import type { Field, LoopVertex } from "../../ir/vertex/ir.js";
import { vertexGradients } from "../autodiff/custom.js";
import { checkDType, checkShape } from "../ops/operands.js";
import { emit, filled } from "../primitives.js";
import { checkCount, checkOptionNames, op, refuse } from "../scope.js";
import type { Tensor } from "../tensor.js";
import { checkValue, describe, Value } from "../value.js";
import { BodyWriter, type InputShard, type OutputShard, type VertexBody } from "./body.js";
import { exprOf, type Scalar } from "./scalar.js";
import { commonTiles, onTiles, placed, type Tiles } from "./sharded.js";

export type DTypes = Readonly<Record<string, DType>>;
export type FieldTypes = Readonly<Record<string, Field["type"]>>;
export type Tensors<T extends DTypes> = { [Name in keyof T]: Tensor<T[Name]> };
/** One number for all tiles, or one for each. */
export type FieldValues<F extends FieldTypes> = { readonly [Name in keyof F]: number | readonly number[] };
type Shapes<T> = { readonly [Name in keyof T]: Shape };

/** Shapes are those of one tile's share: they leave out axis 0. */
export interface VertexDefinition<I extends DTypes, O extends DTypes, F extends FieldTypes> {
  readonly inputs: I;
  readonly outputs: O;
  /** Numbers that are fixed when tracing, and may differ from tile to tile. */
  readonly fields?: F;
  /** By default each output has the shape of the first input. */
  readonly shapes?: (inputs: Shapes<I>) => Shapes<NoInfer<O>>;
  /** It must set every element of every output. It is traced once for each use. */
  readonly body: (
    operands: { [Name in keyof I]: InputShard<I[Name]> } & { [Name in keyof O]: OutputShard<O[Name]> } & {
      [Name in keyof F]: Scalar<F[Name]>;
    },
    v: VertexBody,
  ) => void;
  /** From the gradients of the outputs to those of the inputs, over whole tensors. One left out is zero. */
  readonly gradient?: (
    gradients: Tensors<O>,
    forward: Tensors<I> & Tensors<O> & FieldValues<F>,
  ) => { readonly [Name in keyof I]?: Value };
  /** Tile cycles, in place of those read off the body. */
  readonly cycles?: number | ((shapes: Shapes<I & O>) => number);
  /** The statements of `compute(unsigned workerId)` on the hardware, of which `body` is then the model. */
  readonly cpp?: string | ((shapes: Shapes<I & O>) => string);
}

type Definition = VertexDefinition<DTypes, DTypes, FieldTypes>;

declare const types: unique symbol;

/** A custom vertex, to run with `tiles.map`. */
export class Vertex<I extends DTypes = DTypes, O extends DTypes = DTypes, F extends FieldTypes = FieldTypes> {
  declare readonly [types]?: [I, O, F];

  constructor(readonly name: string) {}
}

const definitions = new WeakMap<Vertex, Definition>();

function checkRecord(what: string, given: unknown): void {
  if (!isRecord(given) || given instanceof Value)
    throw refuse(`${what} must be an object with an entry for each name, but is ${describe(given)}`);
}

function checkNames(what: string, given: object, known: readonly string[]): void {
  checkRecord(what, given);
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined) throw refuse(`"${unknown}" has no place in ${what}; ${suggest(unknown, known)}`);
}

export function vertex<
  const I extends DTypes,
  const O extends DTypes,
  const F extends FieldTypes = Record<never, never>,
>(name: string, definition: VertexDefinition<I, O, F>): Vertex<I, O, F> {
  return op("tiles.vertex", () => {
    if (typeof name !== "string" || !name)
      throw refuse(`expected a name and a definition, but got ${describe(name)}`);
    checkOptionNames(definition, [
      "inputs",
      "outputs",
      "fields",
      "shapes",
      "body",
      "gradient",
      "cycles",
      "cpp",
    ]);
    const { inputs, outputs, fields = {}, body, shapes, gradient } = definition;
    for (const [what, record] of Object.entries({ inputs, outputs, fields })) checkRecord(what, record);
    for (const dtype of [inputs, outputs].flatMap(Object.values)) checkDType(dtype);
    for (const [field, type] of Object.entries(fields))
      if (type !== "i32" && type !== "f32")
        throw refuse(`the field ${field} must be "i32" or "f32", but is ${describe(type)}`);
    const names = [inputs, outputs, fields].flatMap(Object.keys);
    const twice = names.find((each, i) => names.indexOf(each) !== i);
    if (twice !== undefined)
      throw refuse(`the name ${twice} is used twice; inputs, outputs and fields share one set of names`);
    if (Object.keys(outputs).length === 0) throw refuse("a vertex needs at least one output");
    for (const [what, fn] of Object.entries({ body: body ?? null, shapes, gradient }))
      if (fn !== undefined && typeof fn !== "function")
        throw refuse(`${what} must be a function, but is ${describe(fn)}`);
    const made = new Vertex<I, O, F>(name);
    definitions.set(made, { ...definition } as unknown as Definition);
    return made;
  });
}

function loopsOf(
  name: string,
  definition: Definition,
  shards: Readonly<Record<string, TensorType>>,
): LoopVertex {
  const { outputs, fields = {}, body } = definition;
  const writer = new BodyWriter();
  const operands = {
    ...mapRecord(shards, (type, edge) =>
      writer.shard(edge, type, Object.hasOwn(outputs, edge) ? "out" : "in"),
    ),
    ...mapRecord(fields, (type, field) => writer.field(field, type)),
  };
  const loops = writer.finish(name, (v) => body(operands as never, v));
  const shapes = mapRecord(shards, ({ shape }) => shape);
  const [cycles, cpp] = [definition.cycles, definition.cpp].map((each) =>
    typeof each === "function" ? each(shapes) : each,
  );
  if (cpp !== undefined && typeof cpp !== "string")
    throw refuse(`cpp must be C++ text, but is ${describe(cpp)}`);
  return withKey({
    ...loops,
    custom: true,
    ...(cycles !== undefined && { cycles: checkCount("cycles", Math.ceil(cycles as number), 1) }),
    ...(cpp !== undefined && { cpp }),
  });
}

function fieldValue(name: string, type: Field["type"], given: unknown, tiles: number): number | number[] {
  if (Array.isArray(given) && given.length !== tiles)
    throw refuse(
      `the field ${name} needs one number, or one for each of the ${tiles} tiles, but got ${given.length}`,
    );
  for (const each of [given].flat()) exprOf(each, type, `the field ${name}`);
  return Array.isArray(given) ? [...given] : (given as number);
}

/** The tensors among a vertex's operands, checked, in the order of its definition. */
function inputsOf(used: Vertex, operands: object): Record<string, Value> {
  const { inputs, fields = {} } = definitions.get(used) as Definition;
  checkNames("the operands", operands, [...Object.keys(inputs), ...Object.keys(fields)]);
  return mapRecord(inputs, (dtype, name) => {
    const given = Reflect.get(operands, name);
    if (given === undefined) throw refuse(`the input ${name} is missing`);
    const x = checkValue(given);
    if (x.dtype !== dtype) throw refuse(`the input ${name} must be ${dtype}, but is ${showType(x)}; cast it`);
    return x;
  });
}

export function applyVertex(
  used: Vertex,
  operands: Readonly<Record<string, unknown>>,
  wanted?: Tiles,
): Record<string, Value> {
  const definition = definitions.get(used) as Definition;
  const inputs = inputsOf(used, operands);
  const tiles = commonTiles(inputs, wanted);
  const given = mapRecord(inputs, ({ dtype, shape }) => ({ dtype, shape: shape.slice(1) }));
  const [first] = Object.values(given);
  const shapes = definition.shapes
    ? definition.shapes(mapRecord(given, ({ shape }) => shape))
    : mapRecord(definition.outputs, () => first?.shape ?? []);
  checkNames("the result of shapes", shapes, Object.keys(definition.outputs));
  const made = mapRecord(definition.outputs, (dtype, name) => ({
    dtype,
    shape: [...checkShape(shapes[name])],
  }));
  const empty = Object.entries({ ...given, ...made }).find(([, { shape }]) => product(shape) === 0);
  if (empty) throw refuse(`${empty[0]} has no elements; a vertex needs at least one in each operand`);
  const fields = mapRecord(definition.fields ?? {}, (type, name) =>
    fieldValue(name, type, operands[name], tiles.length),
  );
  const primitive: OpOf<"vertex"> = {
    kind: "vertex",
    type: loopsOf(used.name, definition, { ...given, ...made }),
    tiles,
    fields: Object.values(fields),
    results: Object.values(made).map(({ dtype, shape }) => ({ dtype, shape: [tiles.length, ...shape] })),
  };
  const byName = (like: object, values: readonly Value[]): Record<string, Value> =>
    Object.fromEntries(Object.keys(like).map((name, i) => [name, values[i]]));
  const { gradient } = definition;
  if (gradient)
    vertexGradients.set(primitive, (gradients, args, results) => {
      const seeds = results.map(({ shape, dtype }, i) => gradients[i] ?? filled(shape, 0, dtype));
      const forward = { ...byName(given, args), ...byName(made, results), ...fields };
      const terms = onTiles(tiles, () => gradient(byName(made, seeds) as never, forward as never));
      checkNames("the result of gradient", terms, Object.keys(given));
      return Object.keys(given).map((name, i) => {
        const term = terms[name];
        if (term === undefined || (term instanceof Value && sameType(term, args[i]))) return term;
        throw refuse(`the gradient of ${name} must be ${showType(args[i])}, but is ${describe(term)}`);
      });
    });
  return byName(
    made,
    emit(primitive, Object.values(inputs)).map((y) => placed(y, tiles)),
  );
}
