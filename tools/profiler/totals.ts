// Adds up the rows of a report by repeated op, by layer and by kind.
import type { Cycles, OpReport } from "../../compiler/cost/report.js";
import { grouped } from "../../ir/base/grouped.js";
import { sum } from "../../ir/base/shape.js";
import { allLayers, type Layer, layersOf } from "./layers.js";
import type { Total, Totals } from "./types.js";

export function totalOf(
  all: readonly OpReport[],
  name: string,
  ops: readonly number[],
  count: number,
): Total {
  const over = (of: (op: OpReport) => number): number => sum(ops.map((id) => of(all[id])));
  const part = (key: keyof Cycles): number => over(({ breakdown }) => breakdown[key]);
  const { kind } = all[ops[0]];
  const cycles = part("total");
  return {
    name,
    kind: ops.every((id) => all[id].kind === kind) ? kind : "",
    count,
    ops,
    cycles,
    breakdown: {
      total: cycles,
      compute: part("compute"),
      exchange: part("exchange"),
      sync: part("sync"),
      hostIo: part("hostIo"),
    },
    macs: over(({ macs }) => macs),
    shareOfPeak: over((op) => op.shareOfPeak * op.cycles) / (cycles || 1),
    bytesMoved: over(({ bytesMoved }) => bytesMoved),
  };
}

export function layerTotal(ops: readonly OpReport[], { name, copies }: Layer): Total {
  return totalOf(ops, name, copies.flat(), copies.length);
}

export function totalsOf(ops: readonly OpReport[], model = layersOf(ops)): Totals {
  const costliestFirst = (totals: Total[]): Total[] => totals.sort((a, b) => b.cycles - a.cycles);
  const repeats = allLayers(model).flatMap(({ own }) => own);
  const others = model.own.flatMap((repeat) => repeat.ops);
  const kinds = grouped(model.copies[0], (id) => ops[id].kind);
  return {
    ops: costliestFirst(repeats.map(({ name, ops: ids }) => totalOf(ops, name, ids, ids.length))),
    layers: costliestFirst([
      ...model.layers.map((layer) => layerTotal(ops, layer)),
      ...(others.length ? [totalOf(ops, "(other ops)", others, 1)] : []),
    ]),
    kinds: costliestFirst([...kinds].map(([kind, ids]) => totalOf(ops, kind, ids, ids.length))),
  };
}

/** The plan or the source line of some ops, or "various" if they differ. */
export function commonTo(all: readonly OpReport[], ops: readonly number[], field: "plan" | "source"): string {
  const text = all[ops[0]][field];
  return ops.every((op) => all[op][field] === text) ? text : "various";
}

/** "×24", or nothing for one. */
export function showRepeats({ count }: Pick<Total, "count">): string {
  return count > 1 ? `×${count}` : "";
}
