// The value of each state, which all the bodies that read or assign it share.
import { range, type TensorType } from "../../ir/base/shape.js";
import type { Node, State, StatePart } from "../../ir/graph/graph.js";
import { type Layout, renameLayout } from "../layout/layout.js";
import { hasOwnPort } from "../partition/slots.js";
import type { UpdateTarget } from "../passes/chains.js";
import { mapState } from "./host.js";
import type { Mapper } from "./mapper.js";
import { mutable } from "./mutable.js";
import type { Value } from "./value.js";

export class States {
  private readonly values = new Map<string, Value>();
  private readonly declared: ReadonlyMap<string, State>;
  /** By key and IPU, how many nodes read a state. */
  private readonly readers = new Map<string, number>();
  private readonly parts = new Map<string, StatePart>();
  /** By key, the parameter whose layout an accumulator takes. */
  private readonly models = new Map<string, string>();

  constructor(
    private readonly mapper: Mapper,
    nodes: readonly Node[],
    private readonly assigned: ReadonlySet<string>,
  ) {
    for (const { op, hints } of nodes) {
      if (op.kind === "machine" && op.action === "clear" && op.like) this.models.set(op.key, op.like);
      if (op.kind !== "state") continue;
      if (op.part) this.parts.set(op.key, op.part);
      const place = `${op.key} ${hints.ipu ?? 0}`;
      this.readers.set(place, (this.readers.get(place) ?? 0) + 1);
    }
    this.declared = new Map(mapper.graph.states.map((state) => [state.key, state]));
  }

  get(key: string, type: TensorType): Value {
    const { mapper } = this;
    // What no run changes is loaded on each IPU that reads it.
    const slot = this.assigned.has(key) ? key : `${key} ${mapper.site.group} ${type.dtype}`;
    const known = this.values.get(slot);
    const value = mapper.journal.ensure(this.values, slot, () => this.declare(key, type));
    // Each body that reads a state is one more consumer of it. If the first took it for its own, the next would load a copy.
    const readers = this.readers.get(`${key} ${mapper.groups[mapper.site.group].ipu}`) ?? 0;
    if (known || (readers > 1 && !this.assigned.has(key))) mapper.markShared(value);
    return value;
  }

  /** The layout that trained weights have on this IPU, in the axes of a value that is on its way into them. */
  layoutOf({ key, axes }: UpdateTarget): Layout | undefined {
    const state = this.values.get(key);
    const placed = state?.trained ? state.placed : undefined;
    const here = placed?.layout && this.mapper.isHere(placed.view.pieces[0].variable);
    return here ? renameLayout(placed.layout, axes) : undefined;
  }

  private declare(key: string, type: TensorType): Value {
    const { mapper } = this;
    const part = this.parts.get(key) ?? { of: key };
    const state = this.declared.get(part.of);
    if (!state) {
      const register = mutable(mapper, type, { kind: "register", key });
      const layout = this.layoutOf({ key: this.models.get(key) ?? key, axes: range(type.shape.length) });
      if (layout) mapper.place(register, layout);
      return register;
    }
    return part.shardedOver && !hasOwnPort(state, part, mapper.options)
      ? mutable(mapper, type, { kind: "gatheredShard", state, groups: part.shardedOver })
      : mapState(mapper, state, part, type, this.assigned.has(key));
  }
}
