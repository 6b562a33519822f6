// Variables that are written more than once: state, what a loop carries, and the slots of calls and branches.
import type { TensorType } from "../../ir/base/shape.js";
import type { VariableId } from "../../ir/program/program.js";
import { childrenOf } from "../../ir/program/walk.js";
import type { Layout } from "../layout/layout.js";
import { followView, residentVariable } from "../layout/local.js";
import type { MappedOp } from "../mapped/graph.js";
import { updatingInPlace } from "../mapped/kernels.js";
import { deepAccessesOfOp, renameVariables } from "../mapped/walk.js";
import type { Mapper } from "./mapper.js";
import { copyTo, fetchView } from "./relayout.js";
import { canAnchor } from "./space.js";
import { spreadLayout } from "./spread.js";
import { elementsOf, type Placed, type Recipe, splat, unplaced, type Value, wholeVariable } from "./value.js";

/** A mutable buffer. It takes the layout of its first reader or writer, and lies on the IPU that it is declared on. */
export function mutable(mapper: Mapper, type: TensorType, recipe: Recipe = { kind: "mutable" }): Value {
  if (type.shape.includes(0)) return splat(type, 0);
  const { op, group } = mapper.site;
  return unplaced(mapper, type, recipe, {
    site: { op, ...mapper.wholeGroup(group) },
    pinned: true,
    shared: true,
  });
}

/** With a `key` it is a state, and `connect` adds the ops that set and read it. */
export function placeMutable(
  mapper: Mapper,
  type: TensorType,
  hint: Layout | undefined,
  key?: string,
  connect?: (variable: VariableId, layout: Layout) => void,
): Placed {
  const layout = hint ?? spreadLayout(mapper, type, { persistent: true });
  const variable = mapper.variable(type.dtype, layout, { name: key, holdsState: key !== undefined });
  connect?.(variable, layout);
  return wholeVariable(mapper, variable, layout);
}

interface Slot {
  readonly variable: VariableId;
  readonly layout: Layout;
}

/** Places a mutable buffer, if need be like the value that it is about to get. */
export function slotFor(mapper: Mapper, target: Value, value: Value): Slot {
  const like = (): Layout | undefined => {
    const { view, layout } = mapper.place(value);
    const fits = canAnchor(value) && mapper.isHere(view.pieces[0].variable);
    return fits ? (layout ?? followView(mapper.variables, view, view.order)) : undefined;
  };
  const { view, layout } = target.placed ?? mapper.place(target, like());
  return { variable: view.pieces[0].variable, layout: layout as Layout };
}

function onItsIpu<T>(mapper: Mapper, { variable }: Slot, emit: () => T): T {
  const { group } = mapper.variables[variable];
  return group === mapper.site.group ? emit() : mapper.at(mapper.wholeGroup(group), emit);
}

/** Copies a value into a mutable buffer that nothing is reading. */
export function store(mapper: Mapper, target: Value, value: Value): void {
  if (elementsOf(target) === 0) return;
  const slot = slotFor(mapper, target, value);
  onItsIpu(mapper, slot, () =>
    copyTo(mapper, mapper.place(value, slot.layout).view, slot.layout, [], slot.variable),
  );
}

/** The positions of the ops that touch a variable. `plain` says that none of them calls a function, so it can be renamed in them. */
interface Touches {
  readonly touches: number[];
  plain: boolean;
}

function positionsIn(mapper: Mapper, sequence: readonly MappedOp[]): Map<VariableId, Touches> {
  const positions = new Map<VariableId, Touches>();
  const calls = (op: MappedOp): boolean => op.kind === "call" || childrenOf(op).flat().some(calls);
  for (const [at, op] of sequence.entries()) {
    const { reads, writes } = deepAccessesOfOp(op, mapper);
    const plain = !calls(op);
    for (const id of new Set([...reads, ...writes])) {
      const known = positions.get(id) ?? { touches: [], plain: true };
      positions.set(id, known);
      known.touches.push(at);
      known.plain &&= plain;
    }
  }
  return positions;
}

/**
 * Ends a body by giving mutable buffers their new values, all at once. An update is computed in place
 * when nothing reads the old value afterwards. `firstOwn` is the first variable that the body made.
 */
export function commit(
  mapper: Mapper,
  assignments: readonly (readonly [target: Value, value: Value])[],
  firstOwn: VariableId,
): void {
  const {
    journal,
    site: { sequence },
  } = mapper;
  if (!assignments.length) return;
  const pairs = assignments.filter(([target, value]) => elementsOf(target) > 0 && target !== value);
  const slots = pairs.map(([target, value]) => slotFor(mapper, target, value));
  const views = pairs.map(([, value], i) =>
    onItsIpu(mapper, slots[i], () => fetchView(mapper, mapper.place(value, slots[i].layout).view)),
  );
  const written = new Set(
    sequence.flatMap((op) => (op.kind === "call" ? [] : deepAccessesOfOp(op, mapper).writes)),
  );
  const taken = new Set(slots.map(({ variable }) => variable));
  const moves = slots.flatMap((slot, i) => {
    const found = residentVariable(mapper.variables, views[i], slot.layout);
    if (found === slot.variable) return [];
    const free =
      found !== undefined &&
      found >= firstOwn &&
      written.has(found) &&
      !taken.has(found) &&
      !mapper.variables[found].holdsState &&
      !mapper.variables[found].interleaved;
    const from = free ? found : onItsIpu(mapper, slot, () => copyTo(mapper, views[i], slot.layout));
    taken.add(from);
    return [{ from, slot }];
  });
  const positions = positionsIn(mapper, sequence);
  const copies = moves.filter(({ from, slot: { variable: to } }) => {
    const own = positions.get(from);
    const old = positions.get(to);
    if (!own?.plain) return true;
    const [born] = own.touches;
    const lastTouch = old?.touches.at(-1) ?? -1;
    const op = sequence[born];
    const updated = lastTouch === born && op.kind === "compute" && updatingInPlace(mapper.memo, op, from, to);
    if (updated) journal.set(sequence, born, { ...op, ...updated });
    else if (lastTouch >= born) return true;
    for (const at of own.touches)
      journal.set(
        sequence,
        at,
        renameVariables(sequence[at], (id) => (id === from ? to : id)),
      );
    return false;
  });
  mapper.fence();
  for (const { from, slot } of copies) onItsIpu(mapper, slot, () => mapper.copyBlocks(from, slot.variable));
}
