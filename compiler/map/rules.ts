// The rule for each kind of op, and for each kind of recipe. Both tables are total, so tsc lists what a new one lacks.
//
// A rule adds mapped ops for its node. Where it could do that in several ways, it offers them as priced
// candidates to `mapper.choices`, and follows the one that it is given.
import type { HostArray } from "../../ir/base/array.js";
import { identityOf } from "../../ir/base/scalar-ops.js";
import { product, type TensorType } from "../../ir/base/shape.js";
import {
  type Body,
  isOp,
  type Node,
  type Op,
  type OpKind,
  type OpOf,
  type ValueId,
} from "../../ir/graph/graph.js";
import type { Layout } from "../layout/layout.js";
import type { ViewOp } from "../layout/view.js";
import type { Unit } from "../passes/fuse.js";
import { concat, placeConcat } from "./concat.js";
import { type Control, placeInvariant } from "./control.js";
import { placeRow } from "./device-loop.js";
import { mapFused, placeExpanded, placeFused } from "./fused.js";
import { isOnlyOutput, mapHostCall, mapInput, mapOutput, mapReplicaIndex, placeState } from "./host.js";
import { iota, windows } from "./indexed.js";
import { mapGather, mapScatter } from "./lookup.js";
import type { Machine } from "./machine/machine.js";
import type { Mapper } from "./mapper.js";
import { placeMutable, slotFor } from "./mutable.js";
import { mapPad } from "./pad.js";
import { mapPlacement, mapVertex } from "./placement.js";
import { constant, placeHostArray } from "./ports.js";
import { mapConv } from "./products/conv.js";
import { mapDot } from "./products/dot.js";
import type { Request } from "./products/product.js";
import { mapScan } from "./scan.js";
import { mapSort } from "./sort.js";
import type { States } from "./states.js";
import { placeRows, takeRows } from "./take.js";
import { cast, type Formula, leaf, mapTerm, reduceTerm } from "./terms.js";
import {
  elementsOf,
  type Placed,
  placedValue,
  type Recipe,
  type RecipeOf,
  splat,
  type Value,
} from "./value.js";
import { mapView, placeView } from "./views.js";

export interface Services {
  readonly mapper: Mapper;
  readonly states: States;
  readonly control: Control;
  readonly machine: Machine;
}

/** One unit of a body, and the values that have been mapped so far. */
export interface RuleInput<O extends Op = Op> extends Services {
  /** The unit's last node, its op, and its operands and result types. */
  readonly node: Node;
  readonly op: O;
  readonly args: readonly Value[];
  readonly types: readonly TensorType[];
  readonly unit: Unit;
  readonly body: Body;
  readonly values: readonly Value[];
}

/** Larger constants are not looked into, so that compiling does not follow their size. */
const MOST_INSPECTED = 256;

function mapConstant(mapper: Mapper, value: HostArray): Value {
  const { data } = value;
  const uniform = data.length <= MOST_INSPECTED && data.every((element) => Object.is(element, data[0]));
  if (!uniform) return constant(mapper, value);
  return splat(value, (value.dtype === "f16" ? value.toFloat32()[0] : data[0]) ?? 0);
}

/** Elementwise nodes, which may end in a reduction, as one expression. */
function mapElementwise({ mapper, node, types: [type], unit, body, values }: RuleInput): Value[] {
  const space = body.types[node.inputs[0]].shape;
  if (product(space) === 0)
    return unit.outputs.map((id) =>
      splat(body.types[id], isOp(node, "reduce") ? identityOf(node.op.fn, type.dtype) : 0),
    );
  const terms = new Map<ValueId | Value, Formula>();
  const termOf = (id: ValueId): Formula => {
    const term = terms.get(id) ?? terms.get(values[id]) ?? leaf(values[id]);
    if (!terms.has(id)) terms.set(values[id], term);
    return term;
  };
  for (const { op, inputs, outputs } of unit.nodes) {
    const [args, [id]] = [inputs.map(termOf), outputs];
    if (op.kind === "map")
      terms.set(id, op.fn === "cast" ? cast(args[0], body.types[id].dtype) : mapTerm(op.fn, args, op.to));
    else if (op.kind === "reduce") terms.set(id, reduceTerm(op.fn, args[0]));
  }
  const over = isOp(node, "reduce") ? { shape: space, axes: node.op.axes } : undefined;
  return mapFused(mapper, { shape: type.shape, outputs: unit.outputs.map(termOf), over });
}

function requestOf({ mapper, node }: RuleInput): Request {
  return {
    options: node.hints,
    inherited: node.origin.pass === "backward",
    gradientFor: mapper.choices.demands.weights,
  };
}

const view = ({ mapper, op, args }: RuleInput<ViewOp>): Value[] => [mapView(mapper, args[0], op)];

const RULES: { readonly [K in OpKind]: (input: RuleInput<OpOf<K>>) => Value[] | Promise<Value[]> } = {
  input: ({ mapper, op, types }) => [mapInput(mapper, op.name, types[0])],
  output({ mapper, op, args }) {
    mapOutput(mapper, op, args[0]);
    return [];
  },
  state: ({ states, op, types }) => [states.get(op.key, types[0])],
  // The assignment itself waits for the end of the body. Here, on its own IPU, a state that nothing has read yet takes the layout of its value.
  assign({ mapper, states, op, args }) {
    const target = states.get(op.key, args[0]);
    if (!target.placed) slotFor(mapper, target, args[0]);
    return [];
  },
  accumulate() {
    throw new Error("batching should have replaced every accumulate");
  },
  constant: ({ mapper, op }) => [mapConstant(mapper, op.value)],
  iota: ({ mapper, op: { shape, axis }, types }) => [
    shape.includes(0) || shape[axis] === 1 ? splat(types[0], 0) : iota(mapper, shape, axis),
  ],
  replicaIndex: ({ mapper }) => [mapReplicaIndex(mapper)],
  map: mapElementwise,
  reduce: mapElementwise,
  scan: ({ mapper, op, args }) => [mapScan(mapper, args[0], op.fn, op.axis)],
  sort: ({ mapper, op, args }) => mapSort(mapper, args[0], op),
  dot: (input) => [mapDot(input.mapper, input.op, input.args[0], input.args[1], requestOf(input))],
  conv: (input) => [mapConv(input.mapper, input.op, input.args[0], input.args[1], requestOf(input))],
  windows: ({ mapper, op, args: [x], types: [type] }) => [
    elementsOf(x) === 0 ? splat(type, 0) : windows(mapper, x, op, type.shape),
  ],
  gather: ({ mapper, op, args: [table, indices] }) => [
    op.rows ? takeRows(mapper, table, op.rows) : mapGather(mapper, op, table, indices),
  ],
  scatter: ({ mapper, op, args: [table, indices, updates] }) => [
    mapScatter(mapper, op, table, indices, updates),
  ],
  // An output is a row-major array on the host, whatever shape it has on the tiles.
  reshape: (input) => (isOnlyOutput(input.body, input.node.outputs[0]) ? [input.args[0]] : view(input)),
  transpose: view,
  slice: view,
  broadcast: view,
  reverse: view,
  concat: ({ mapper, op, args }) => [concat(mapper, args, op.axis)],
  pad: ({ mapper, op, args }) => [mapPad(mapper, args[0], op)],
  mark({ mapper, args }) {
    const placed = mapper.place(args[0]);
    // Later ops must not share steps with earlier ones, which would make their temporaries live at once.
    mapper.fence();
    return [placedValue(placed)];
  },
  mapTo: ({ mapper, op, args }) => [mapPlacement(mapper, args[0], op.mapping)],
  call: ({ control, op, args }) => control.call(op, args),
  loop: ({ control, op, args }) => control.loop(op, args),
  cond: ({ control, op, args }) => control.cond(op, args),
  collective: ({ machine, op, args, types }) => machine.collectives.map(op.fn, op.groups, args, types),
  machine: ({ machine, op, args, types }) => machine.map(op, args, types),
  host: ({ mapper, op, args }) => mapHostCall(mapper, op, args),
  vertex: ({ mapper, op, args }) => mapVertex(mapper, op, args),
};

/** Only the rules for ops with bodies take time enough to be asynchronous. */
export function applyRule(input: RuleInput): Value[] | Promise<Value[]> {
  return (RULES[input.op.kind] as (input: RuleInput) => Value[] | Promise<Value[]>)(input);
}

type Placer<K extends Recipe["kind"]> = (
  services: Services,
  recipe: RecipeOf<K>,
  value: Value,
  hint?: Layout,
) => Placed;

const PLACERS: { readonly [K in Recipe["kind"]]: Placer<K> } = {
  host: ({ mapper }, recipe, _, hint) => placeHostArray(mapper, recipe, hint),
  view: ({ mapper }, recipe, value, hint) => placeView(mapper, recipe, value, hint),
  concat: ({ mapper }, recipe, { loadTime }, hint) => placeConcat(mapper, recipe, loadTime, hint),
  rows: ({ mapper }, recipe) => placeRows(mapper, recipe),
  fused: ({ mapper }, recipe, _, hint) => placeFused(mapper, recipe, hint),
  expand: ({ mapper }, { order }, value, hint) => placeExpanded(mapper, value, order, hint),
  alias: ({ mapper }, { of }, _, hint) => mapper.place(of, hint),
  invariant: ({ mapper }, recipe, _, hint) => placeInvariant(mapper, recipe, hint),
  row: ({ mapper }, recipe, value, hint) => placeRow(mapper, recipe, value, hint),
  mutable: ({ mapper }, _, value, hint) => placeMutable(mapper, value, hint),
  state: ({ mapper }, recipe, value, hint) => placeState(mapper, recipe, value, hint),
  register: ({ machine }, { key }, value, hint) => machine.placeRegister(key, value, hint),
  gatheredShard: ({ machine }, recipe, value, hint) => machine.placeGatheredShard(recipe, value, hint),
};

export function followRecipe(services: Services, value: Value, hint?: Layout): Placed {
  const recipe = value.recipe as Recipe;
  return (PLACERS[recipe.kind] as Placer<Recipe["kind"]>)(services, recipe, value, hint);
}
