// From a mapped graph to the steps of a program. Each op becomes one step, and nothing is decided.

import type { Action, Boxes, Port, Schedule, Step, Variable } from "../../ir/program/program.js";
import { mapChildren, mapEntries } from "../../ir/program/walk.js";
import { type CopyPlan, listBoxes } from "../layout/boxes.js";
import type { MappedAction, MappedGraph, MappedOp, MappedSequence } from "../mapped/graph.js";
import { mapSequences, renameVariables, usedVariables } from "../mapped/walk.js";

/** A schedule whose steps have not been joined yet, and what the scheduler must know of each. */
export interface Emitted extends Schedule {
  readonly epochs: ReadonlyMap<Step, Pick<MappedAction, "epoch" | "sideBySide">>;
}

const EMPTY = new Int32Array();
const NO_BOXES: Boxes = {
  shapes: [],
  shape: EMPTY,
  fromPart: EMPTY,
  fromOffset: EMPTY,
  toPart: EMPTY,
  toOffset: EMPTY,
};

const tables = new WeakMap<CopyPlan, Boxes>();

/** Equal copies have one plan, and so one table: repeated layers cost no memory. */
function boxesOf(plan: CopyPlan): Boxes {
  if (!tables.has(plan)) tables.set(plan, listBoxes(plan));
  return tables.get(plan) as Boxes;
}

function emitAction(action: MappedAction): Action {
  const { op, group } = action;
  switch (action.kind) {
    case "compute": {
      const { type, tiles, blocks, fields } = action.kernel;
      const operands = action.variables.map((variable, edge) => ({ variable, blocks: blocks[edge] }));
      return { kind: "compute", op, group, vertices: [{ type, tiles, operands, fields }] };
    }
    case "relayout": {
      const transfers = action.copies.map(({ from, plan }) => ({
        from,
        to: action.to,
        boxes: boxesOf(plan),
      }));
      return { kind: "exchange", op, group, transfers };
    }
    case "exchange":
      return {
        kind: "exchange",
        op,
        group,
        transfers: [{ from: action.from, to: action.to, boxes: action.boxes }],
      };
    case "stream":
    case "callback":
    case "link":
    case "remote": {
      const { epoch, sideBySide, ...step } = action;
      return step;
    }
  }
}

/** Without the variables that in-place updates and shared functions have left unused. */
function withoutUnusedVariables(graph: MappedGraph): MappedGraph {
  const kept = [...usedVariables(graph)].sort((a, b) => a - b);
  const ids = new Map(kept.map((id, i) => [id, i]));
  return {
    ...mapSequences(graph, (sequence) =>
      sequence.map((op) => renameVariables(op, (id) => ids.get(id) as number)),
    ),
    variables: kept.map((id) => graph.variables[id]),
  };
}

export function emit(mapped: MappedGraph): Emitted {
  const { variables, ports, functions, entries, decisions, structures, ...rest } =
    withoutUnusedVariables(mapped);
  const epochs = new Map<Step, MappedAction>();
  const emitAll = (sequence: MappedSequence): Step[] =>
    sequence.map((op) => {
      if (!("group" in op)) return mapChildren<MappedOp>(op, (inner) => emitAll(inner) as MappedOp[]) as Step;
      const step = emitAction(op);
      epochs.set(step, op);
      return step;
    });

  return {
    ...rest,
    variables: variables.map(({ order, zeroPadded, holdsState, ...variable }): Variable => variable),
    ports: ports.map(({ copy, ...port }): Port => ({ ...port, boxes: copy ? boxesOf(copy) : NO_BOXES })),
    functions: functions.map(emitAll),
    entries: mapEntries(entries, emitAll),
    epochs,
  };
}
