// Maps collectives. The operands of one node travel together.

import type { DType } from "../../../ir/base/dtype.js";
import { perWord, wideType } from "../../../ir/base/dtype.js";
import { ceilDiv, sizeBytes, type TensorType } from "../../../ir/base/shape.js";
import type { OpOf, ReplicaGroups } from "../../../ir/graph/graph.js";
import type { VariableId } from "../../../ir/program/program.js";
import { cheapestMethod, type Method } from "../../cost/collective-cost.js";
import { stacked } from "../../layout/layout.js";
import { residentVariable } from "../../layout/local.js";
import { likeRowOf } from "../../layout/view.js";
import type { Mapper } from "../mapper.js";
import { copyTo, fetchView, type Held, holdWhole } from "../relayout.js";
import { layoutOf, spreadLayout } from "../spread.js";
import { elementsOf, placedValue, splat, type Value, wholeVariable } from "../value.js";
import { Butterfly } from "./butterfly.js";
import { FusedBuffer } from "./fused-buffer.js";
import { type Algorithm, Group } from "./group.js";
import { Ring } from "./ring.js";

/** A tile pays exchange code for each row that it gathers, so a stack takes no more tiles than give it blocks of this size. */
const STACK_BYTES = 16 * 1024;

type Fn = OpOf<"collective">["fn"] | "ownRow";

function holdAsStack(mapper: Mapper, value: Value): Held {
  const [count, ...shape] = value.shape;
  const view = value.placed?.view;
  const near = view && likeRowOf(view);
  const row = { dtype: value.dtype, shape };
  const tileCount = Math.min(mapper.site.tileCount, ceilDiv(sizeBytes(value), STACK_BYTES));
  const { extents, order } = mapper.at({ tileCount }, () => spreadLayout(mapper, row, near));
  const layout = layoutOf(mapper, row, extents, order, { persistent: true });
  const stack = stacked(layout, count);
  const source = fetchView(mapper, mapper.place(value, stack).view);
  return {
    variable: residentVariable(mapper.variables, source, stack) ?? copyTo(mapper, source, stack),
    layout,
  };
}

function convert(mapper: Mapper, variable: VariableId, dtype: DType): VariableId {
  return mapper.variables[variable].dtype === dtype
    ? variable
    : mapper.copyBlocks(variable, mapper.twin(variable, dtype));
}

const ALGORITHMS: Record<Method, (group: Group) => Algorithm> = {
  "a ring": (group) => new Ring(group),
  "two opposed rings": (group) => new Ring(group, true),
  "recursive halving and doubling": (group) => new Butterfly(group),
  "recursive doubling": (group) => new Butterfly(group, true),
};

export class Collectives {
  private readonly groups = new Map<string, Group>();

  constructor(private readonly mapper: Mapper) {}

  map(fn: Fn, groups: ReplicaGroups, args: readonly Value[], types: readonly TensorType[]): Value[] {
    const { mapper } = this;
    const results = types.map((type) => splat(type, 0));
    const operands = args.flatMap((value, at) => {
      if (elementsOf(value) === 0) return [];
      const { variable, layout } = (fn === "allReduce" || fn === "allGather" ? holdWhole : holdAsStack)(
        mapper,
        value,
      );
      // Rows move in whole words.
      const dtype = layout.blockSize % perWord(value.dtype) ? wideType(value.dtype) : value.dtype;
      return [{ at, layout, dtype, variable: convert(mapper, variable, dtype) }];
    });
    for (const dtype of new Set(operands.map((operand) => operand.dtype))) {
      const alike = operands.filter((operand) => operand.dtype === dtype);
      const variables = alike.map(({ variable }) => variable);
      for (const [i, variable] of this.send(fn, groups, variables).entries()) {
        const { at, layout } = alike[i];
        const final = fn === "allGather" || fn === "allToAll" ? stacked(layout, groups.size) : layout;
        const result = convert(mapper, variable, types[at].dtype);
        const { shape, extents, partStrides } = final;
        mapper.amend(result, { cut: { shape, extents, partStrides } });
        results[at] = placedValue(wholeVariable(mapper, result, final));
      }
    }
    return results;
  }

  /** Runs a collective on one whole variable. */
  run(fn: Fn, groups: ReplicaGroups, variable: VariableId): VariableId {
    const { mapper } = this;
    const key = `${mapper.site.group} ${groups.size} ${groups.stride}`;
    const group = mapper.journal.ensure(this.groups, key, () => new Group(mapper, groups));
    if (fn === "ownRow") return group.ownRow(variable);
    const { dtype, tiles, blockSize } = mapper.variables[variable];
    const stack = {
      dtype,
      blocks: tiles.length,
      blockSize: blockSize * (fn === "allGather" ? groups.size : 1),
    };
    const method = cheapestMethod({ fn, groups, ...stack }, mapper.options);
    mapper.opTable.describe(mapper.site.op, { plan: `${method} of ${groups.size} replicas` });
    if (fn === "allToAll") return new Ring(group, method === "two opposed rings").allToAll(variable);
    return ALGORITHMS[method](group)[fn](variable);
  }

  /** The variables have one dtype. */
  private send(fn: Fn, groups: ReplicaGroups, variables: readonly VariableId[]): VariableId[] {
    if (fn === "ownRow" || (fn !== "allReduce" && variables.length === 1))
      return variables.map((variable) => this.run(fn, groups, variable));
    const rows = fn === "allReduce" || fn === "allGather" ? 1 : groups.size;
    const fused = new FusedBuffer(this.mapper, variables, rows, fn === "allReduce" ? groups.size : 1);
    return fused.unpack(this.run(fn, groups, fused.pack()));
  }
}
