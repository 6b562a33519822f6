// The panel beside the views, which says all that is known of the selection.

import { grouped } from "../../../ir/base/grouped.js";
import { showShape, showType, sizeBytes, sum } from "../../../ir/base/shape.js";
import { showBytes, showCount, showShare } from "../../../ir/base/table.js";
import { showBlock, stepSpread, tileCountOf } from "../queries.js";
import { totalOf } from "../totals.js";
import type { Total } from "../types.js";
import type { Context, Selection, Tile } from "./context.js";
import { bar, button, type Child, div, h, pairs, span, swatch } from "./dom.js";
import {
  CATEGORIES,
  cyclesBar,
  entriesOf,
  opLabel,
  PARTS,
  showTile,
  showUser,
  stepLabel,
  totalLabel,
  withShare,
} from "./labels.js";
import { stepsOf } from "./selection.js";

const LISTED = 40;
const PASS_NAMES = { forward: "Forward", recompute: "Recomputing", backward: "Backward", update: "Update" };

function section(
  context: Context,
  key: keyof Selection,
  kind: string,
  title: Child,
  ...body: Child[]
): HTMLElement {
  const clear = button("close", "×", () => context.select({ [key]: undefined }));
  clear.ariaLabel = `Deselect the ${kind.toLowerCase()}`;
  return h("section", {}, h("header", {}, span("label", kind), clear), h("h2", {}, title), body);
}

function links(
  title: string,
  ids: readonly number[],
  chosen: number | undefined,
  item: (id: number) => [Child, string, () => void],
): Child {
  const line = (id: number): HTMLElement => {
    const [label, note, pick] = item(id);
    return Object.assign(button("", [span("name", label), span("", note)], pick), {
      ariaPressed: String(id === chosen),
    });
  };
  const left = ids.length - LISTED;
  return (
    ids.length > 0 && [
      div("label", title),
      div("links", ids.slice(0, LISTED).map(line), left > 0 && span("hint", `and ${showCount(left)} more`)),
    ]
  );
}

function figures(context: Context, total: Total): Child {
  const { cycles, breakdown, macs, shareOfPeak, bytesMoved, ops } = total;
  const held = sum(ops.map((op) => context.heldBytes[op]));
  const passes = grouped(
    ops.map((op) => context.data.ops[op]),
    ({ pass }) => pass,
  );
  return [
    cyclesBar(breakdown, cycles),
    pairs([
      ["Cycles", withShare(cycles, sum(context.data.ops.map((op) => op.cycles)))],
      ...entriesOf(PARTS)
        .filter(([part]) => breakdown[part])
        .map(([part, name]): [Child, Child] => [[swatch(part), name], withShare(breakdown[part], cycles)]),
      ...[...passes].map(
        ([pass, own]): [Child, Child] | false =>
          passes.size > 1 && [PASS_NAMES[pass], withShare(sum(own.map((op) => op.cycles)), cycles)],
      ),
      macs > 0 && ["Multiply-adds", showCount(macs)],
      shareOfPeak > 0 && ["Of the chip's peak", showShare(shareOfPeak, 1)],
      bytesMoved > 0 && ["Moved", showBytes(bytesMoved)],
      held > 0 && ["Weights and state", showBytes(held)],
    ]),
  ];
}

function totalSection(context: Context, id: number): HTMLElement {
  const { data, selection } = context;
  const total = context.totals[id];
  const costliest = total.ops.toSorted((a, b) => data.ops[b].cycles - data.ops[a].cycles);
  return section(
    context,
    "total",
    "Total",
    totalLabel(total),
    figures(context, total),
    // With one of them selected, its own section needs the room.
    selection.op === undefined &&
      links(`Its ${showCount(total.ops.length)} ops`, costliest, undefined, (op) => [
        opLabel(data, op),
        showCount(data.ops[op].cycles),
        () => context.select({ op }),
      ]),
  );
}

function opSection(context: Context, id: number): HTMLElement {
  const { data, selection } = context;
  const op = data.ops[id];
  return section(
    context,
    "op",
    "Op",
    op.name,
    h("p", {}, [op.kind, !op.name.startsWith(op.layer) && op.layer, op.source].filter(Boolean).join(" · ")),
    op.plan && h("p", {}, op.plan),
    figures(context, totalOf(data.ops, op.name, [id], 1)),
    links("Steps", stepsOf(data, [id]), selection.step, (step) => {
      const { runs, syncCycles, workCycles } = data.steps[step];
      return [
        stepLabel(data, step),
        `${runs === 1 ? "" : `${showCount(runs)} × `}${showCount(syncCycles + workCycles)}`,
        () => context.select({ step }),
      ];
    }),
  );
}

function stepSection(context: Context, id: number): HTMLElement {
  const { data, selection } = context;
  const step = data.steps[id];
  const { mean, active, count } = stepSpread(data, step);
  const tensors = (title: string, ids: readonly number[]): Child =>
    links(title, ids, selection.variable, (variable) => [
      data.variables[variable].name,
      showType(data.variables[variable]),
      () => context.go({ select: { variable }, tab: "tensors", set: { findTensor: undefined } }),
    ]);
  return section(
    context,
    "step",
    "Step",
    stepLabel(data, id),
    pairs([
      data.ipus.length > 1 && ["IPU", String(step.ipu)],
      step.runs !== 1 && ["Times in a run", showCount(step.runs)],
      step.syncCycles > 0 && ["Sync cycles", showCount(step.syncCycles)],
      ["Slowest tile's cycles", showCount(step.workCycles)],
      ["Mean tile's cycles", showCount(mean)],
      ["Tiles at work", `${showCount(active)} of ${showCount(count)}`],
      step.bytesMoved > 0 && ["Moved", showBytes(step.bytesMoved)],
    ]),
    tensors("Reads", step.reads),
    tensors("Writes", step.writes),
  );
}

function variableSection(context: Context, id: number): HTMLElement {
  const { data, selection } = context;
  const variable = data.variables[id];
  const { tile } = selection;
  // Every block is rounded up to 8 bytes.
  const room = Math.floor(
    variable.blockBytes / Math.max(8, sizeBytes({ ...variable, shape: variable.blockShape })),
  );
  const held = [...variable.tiles.keys()].filter(
    (block) => tile?.ipu === variable.ipu && variable.tiles[block] === tile.tile,
  );
  return section(
    context,
    "variable",
    "Tensor",
    variable.name,
    h("p", {}, [variable.role, showUser(context, id), variable.source].filter(Boolean).join(" · ")),
    pairs([
      ["Type", showType(variable)],
      ["Block", `${showShape(variable.blockShape)}, ${showBytes(variable.blockBytes)}`],
      room >= 2 && ["Room for", `${showCount(room)} such: padding, or a stack`],
      ["Blocks", showCount(variable.tiles.length)],
      ["Tiles", showCount(tileCountOf(variable))],
      ["In all", showBytes(variable.blockBytes * variable.tiles.length)],
      !!tile && [
        `On tile ${tile.tile}`,
        held.length
          ? showBlock(variable, held[0]) + (held.length > 1 ? ` and ${held.length - 1} more` : "")
          : "no block",
      ],
    ]),
  );
}

function tileSection(context: Context, { ipu, tile }: Tile): HTMLElement {
  const { data, selection } = context;
  const { bytes, memory, computeCycles, exchangeCycles } = data.tiles[ipu];
  const capacity = data.memory.tileCapacityBytes;
  const categories = entriesOf(CATEGORIES).filter(([name]) => memory[name][tile]);
  const step = selection.step === undefined ? undefined : data.steps[selection.step];
  return section(
    context,
    "tile",
    "Tile",
    showTile(data, { ipu, tile }),
    div(
      "track",
      bar(
        categories.map(([name]) => [name, memory[name][tile]]),
        Math.max(capacity, bytes[tile]),
      ),
    ),
    pairs([
      ["Bytes", withShare(bytes[tile], capacity)],
      ...categories.map(([name, label]): [Child, Child] => [
        [swatch(name), label],
        withShare(memory[name][tile], capacity),
      ]),
      ["Compute cycles", withShare(computeCycles[tile], data.cycles.total)],
      ["Exchange cycles", withShare(exchangeCycles[tile], data.cycles.total)],
      step?.ipu === ipu && [`In step ${selection.step}`, withShare(step.tileCycles[tile], step.workCycles)],
    ]),
  );
}

/** Nothing when nothing is selected. */
export function inspect(context: Context): HTMLElement[] {
  const { total, op, step, variable, tile } = context.selection;
  return [
    total !== undefined && totalSection(context, total),
    op !== undefined && opSection(context, op),
    step !== undefined && stepSection(context, step),
    variable !== undefined && variableSection(context, variable),
    tile !== undefined && tileSection(context, tile),
  ].filter((each) => each !== false);
}
