// A graph's inputs, outputs and states, and its calls to the host.

import { array } from "../../ir/base/array.js";
import { range, stridesOf, sum, type TensorType } from "../../ir/base/shape.js";
import type { Body, OpOf, State, StatePart, ValueId } from "../../ir/graph/graph.js";
import { groupsOfInput } from "../../ir/program/options.js";
import type { Stream } from "../../ir/program/program.js";
import type { Layout } from "../layout/layout.js";
import { stridedView } from "../layout/view.js";
import { transfersOf } from "../partition/outputs.js";
import { replicaShardShape } from "../partition/shards.js";
import { firstOfEachSlot, slotsOf } from "../partition/slots.js";
import { outputDType } from "../passes/output-sums.js";
import type { Mapper } from "./mapper.js";
import { mutable, placeMutable } from "./mutable.js";
import {
  constant,
  copyInto,
  emptyStream,
  hostArray,
  openOutput,
  openPort,
  ownSlots,
  stream,
} from "./ports.js";
import { spreadLayout } from "./spread.js";
import {
  type Channel,
  elementsOf,
  type Placed,
  placedValue,
  type RecipeOf,
  splat,
  type Value,
  wholeVariable,
} from "./value.js";

/** A node's type may be f16 where the host's is f32. */
export function mapInput(mapper: Mapper, name: string, type: TensorType): Value {
  if (type.shape.includes(0)) return splat(type, 0);
  const transfers = mapper.options.sharedInputs.includes(name) ? 1 : transfersOf("all", mapper.options);
  return hostArray(
    mapper,
    {
      name,
      role: "input",
      type: mapper.graph.inputs[name],
      transfers,
      ...slotsOf(mapper.options.replicationFactor, groupsOfInput(name, mapper.options)),
    },
    type.dtype,
    mapper.site.sequence,
  );
}

const onlyOutput = new WeakMap<Body, ReadonlySet<ValueId>>();

/** Whether nothing but outputs reads a value. */
export function isOnlyOutput(body: Body, value: ValueId): boolean {
  if (!onlyOutput.has(body)) {
    const values = new Set(body.nodes.flatMap(({ op, inputs }) => (op.kind === "output" ? inputs : [])));
    for (const { op, inputs } of body.nodes)
      if (op.kind !== "output") for (const id of inputs) values.delete(id);
    for (const id of body.results) values.delete(id);
    onlyOutput.set(body, values);
  }
  return !!onlyOutput.get(body)?.has(value);
}

export function mapOutput(mapper: Mapper, { name, mode }: OpOf<"output">, value: Value): void {
  if (elementsOf(value) === 0) return;
  if (mapper.options.syntheticData && name in mapper.graph.outputs) {
    mapper.place(value);
    return;
  }
  const { dtype, shape } = mapper.graph.outputs[name] ?? value;
  const type = { dtype: outputDType(dtype, mode ?? mapper.options.outputMode), shape };
  stream(
    mapper,
    openOutput(mapper, value, {
      name,
      role: "output",
      type,
      transfers: transfersOf(mode ?? mapper.options.outputMode, mapper.options),
      ...ownSlots(mapper),
    }),
  );
}

/** `type` is that of the `part`. */
export function mapState(
  mapper: Mapper,
  state: State,
  { shardedOver, start }: StatePart,
  type: TensorType,
  assigned: boolean,
): Value {
  if (type.shape.includes(0)) return splat(type, 0);
  const { dtype, shape: whole } = state.type;
  const shape = shardedOver ? replicaShardShape(whole, shardedOver.size) : whole;
  const channel: Channel = {
    name: state.key,
    role: "state",
    type: { dtype, shape },
    transfers: 1,
    ...(shardedOver ? ownSlots(mapper) : slotsOf(mapper.options.replicationFactor, state.groups)),
  };
  if (!assigned && state.role !== "setting")
    return hostArray(mapper, channel, type.dtype, mapper.entries.load);
  const strides = stridesOf(shape);
  const view = stridedView(type, strides, sum(strides.map((stride, axis) => stride * (start?.[axis] ?? 0))));
  const recipe = { kind: "state", channel, view, setting: state.role === "setting", assigned } as const;
  return { ...mutable(mapper, type, recipe), trained: state.role === "parameter" };
}

export function placeState(
  mapper: Mapper,
  { channel, view, setting, assigned }: RecipeOf<"state">,
  type: TensorType,
  hint?: Layout,
): Placed {
  const { entries } = mapper;
  return placeMutable(mapper, type, hint, channel.name, (variable, layout) => {
    const copy = copyInto(mapper, view, layout);
    mapper.at({ sequence: setting ? entries.configure : entries.load }, () =>
      stream(mapper, openPort(mapper, channel, "in", copy, variable)),
    );
    const slotOf = firstOfEachSlot(channel.slotOf);
    if (assigned)
      mapper.at({ sequence: entries.read }, () =>
        stream(mapper, openPort(mapper, { ...channel, slotOf }, "out", copy, variable)),
      );
  });
}

export function mapReplicaIndex(mapper: Mapper): Value {
  const type: TensorType = { dtype: "i32", shape: [] };
  const count = mapper.options.replicationFactor;
  return count === 1
    ? splat(type, 0)
    : constant(mapper, array(range(count), [count], "i32"), type, ownSlots(mapper));
}

export function mapHostCall(mapper: Mapper, { fn, results }: OpOf<"host">, args: readonly Value[]): Value[] {
  const channel = ({ dtype, shape }: TensorType): Channel => ({
    name: fn.name,
    role: "callback",
    type: { dtype, shape },
    transfers: 1,
    ...ownSlots(mapper),
  });
  const sent = args.map((value) => openOutput(mapper, value, channel(value)));
  const arrivals = results.map((type): [Stream, Value] => {
    if (type.shape.includes(0)) return [emptyStream(mapper, channel(type), "in"), splat(type, 0)];
    const layout = spreadLayout(mapper, type);
    const variable = mapper.variable(type.dtype, layout);
    return [
      openPort(mapper, channel(type), "in", copyInto(mapper, stridedView(type), layout), variable),
      placedValue(wholeVariable(mapper, variable, layout)),
    ];
  });
  mapper.append({
    kind: "callback",
    fn,
    args: sent,
    results: arrivals.map(([port]) => port),
  });
  return arrivals.map(([, value]) => value);
}
