// Jobs for exchanges and streams. A unit is all the boxes of one part.

import { counting, type Groups, groupBy } from "../../ir/base/columns.js";
import { bytesOf } from "../../ir/base/dtype.js";
import type { Boxes, BoxShape, Schedule, Stream, Transfer } from "../../ir/program/program.js";
import { elementsIn } from "../../ir/program/walk.js";
import { COPY, NARROWS, WIDENS, ZERO } from "../assembly/layout.js";
import { type Job, Store } from "./jobs.js";
import type { Records } from "./records.js";

/** What the jobs of one step need to know. */
export interface Context {
  readonly program: Schedule;
  readonly checked: boolean;
  storeOf(variable: number): Store;
  /** Checked mode's number for the step, by which a fault names it. */
  readonly site: number;
}

interface Summary {
  /** The boxes of part p are `starts[p]` up to `starts[p + 1]`. */
  readonly starts: Int32Array;
  readonly elements: Float64Array;
  readonly cost: Float32Array;
}

const SUMMARIES = new WeakMap<Boxes, Summary>();

function summaryOf(boxes: Boxes, parts: number): Summary {
  const known = SUMMARIES.get(boxes);
  if (known?.cost.length === parts) return known;
  const sizes = boxes.shapes.map(elementsIn);
  const costs = boxes.shapes.map(({ run }, i) => 4 + sizes[i] / run + sizes[i] / 4);
  const summary = {
    starts: groupBy(boxes.toPart, parts).starts,
    elements: new Float64Array(parts),
    cost: new Float32Array(parts),
  };
  for (let box = 0; box < boxes.shape.length; box++) {
    summary.elements[boxes.toPart[box]] += sizes[boxes.shape[box]];
    summary.cost[boxes.toPart[box]] += costs[boxes.shape[box]];
  }
  SUMMARIES.set(boxes, summary);
  return summary;
}

/** The same copy with as few loops as possible. */
function simplified(shape: BoxShape): BoxShape {
  let { run } = shape;
  const loops = shape.loops.filter(({ count }) => count > 1);
  for (let last = loops.at(-1); last?.from === run && last.to === run; last = loops.at(-1)) {
    run *= last.count;
    loops.pop();
  }
  return { loops, run };
}

interface Side {
  readonly store: Store;
  readonly elementBytes: number;
  /** The byte of a block that is the first in the store. */
  readonly start: number;
}

interface Copy {
  readonly boxes: Boxes;
  readonly from: Side;
  readonly to: Side;
  readonly parts: number;
  readonly site: number;
  /** The data goes from `to` to `from`. */
  readonly backwards?: boolean;
  /** What no box covers becomes zero. */
  readonly zeroes?: boolean;
  /** Where a part has several blocks, all of which receive. */
  readonly holders?: Groups;
}

/** The words of a COPY record that come before its boxes. */
function headerOf({ loops, run }: BoxShape, { from, to, backwards, site }: Copy): number[] {
  const [source, target] = backwards ? [to, from] : [from, to];
  const growth = target.elementBytes - source.elementBytes;
  const steps = loops.flatMap((loop) => {
    const pair = [loop.from * from.elementBytes, loop.to * to.elementBytes];
    return [loop.count, ...(backwards ? pair.reverse() : pair)];
  });
  const conversion = growth > 0 ? WIDENS : growth < 0 ? NARROWS : 0;
  return [
    conversion,
    site,
    source.store.tag,
    target.store.tag,
    run * source.elementBytes,
    loops.length,
    ...steps,
  ];
}

function writeCopies(copy: Copy, headers: number[][], records: Records, units: Int32Array): void {
  const { boxes, from, to, holders, backwards } = copy;
  const { starts, elements } = summaryOf(boxes, copy.parts);
  const [sources, targets] = [from.store.addresses, to.store.addresses];
  const { blockBytes, tag } = to.store;
  const isWhole = (part: number): boolean => elements[part] * to.elementBytes === blockBytes;
  const byShape = new Map<number, number[]>();
  for (const part of units) {
    if (copy.zeroes && !isWhole(part)) records.record(ZERO, [targets[part], blockBytes, tag]);
    for (let box = starts[part]; box < starts[part + 1]; box++) {
      const shape = boxes.shape[box];
      if (!byShape.get(shape)?.push(box)) byShape.set(shape, [box]);
    }
  }
  for (const [shape, list] of byShape) {
    headers[shape] ??= headerOf(simplified(boxes.shapes[shape]), copy);
    records.open(COPY);
    records.addAll(headers[shape]);
    for (const box of list) {
      const part = boxes.toPart[box];
      const source = sources[boxes.fromPart[box]] + boxes.fromOffset[box] * from.elementBytes - from.start;
      const first = holders ? holders.starts[part] : part;
      const last = holders && !isWhole(part) ? holders.starts[part + 1] : first + 1;
      for (let i = first; i < last; i++) {
        const target = targets[holders ? holders.order[i] : i] + boxes.toOffset[box] * to.elementBytes;
        records.add(backwards ? target : source);
        records.add(backwards ? source : target);
      }
    }
    records.close();
  }
  if (!holders) return;
  // A part that arrives whole is put together once, and then goes to its other blocks in one run.
  for (const part of units.filter(isWhole)) {
    const [first, ...others] = Array.from(
      holders.order.subarray(holders.starts[part], holders.starts[part + 1]),
      (block) => targets[block],
    );
    if (others.length)
      records.record(COPY, [
        0,
        copy.site,
        0,
        tag,
        blockBytes,
        0,
        ...others.flatMap((other) => [first, other]),
      ]);
  }
}

function pureCopy({ boxes, from, to, parts, backwards }: Copy): Job["copies"] {
  if (backwards || from.elementBytes !== to.elementBytes || boxes.shape.length !== parts) return undefined;
  const whole = boxes.shapes.map((shape) => simplified(shape).run * to.elementBytes === to.store.blockBytes);
  if (!boxes.shape.every((shape) => whole[shape])) return undefined;
  const offsets = boxes.fromOffset.map((offset) => offset * from.elementBytes - from.start);
  return { to: to.store, alias: { of: from.store, blocks: boxes.fromPart, offsets } };
}

function copyJob(copy: Copy): Job {
  const { boxes, from, to, parts, holders, backwards = false } = copy;
  const { cost } = summaryOf(boxes, parts);
  const headers: number[][] = [];
  return {
    units: parts,
    cost: holders ? cost.map((each, part) => each * (holders.starts[part + 1] - holders.starts[part])) : cost,
    accesses: [
      { store: from.store, writes: backwards, blocks: boxes.fromPart, units: boxes.toPart },
      { store: to.store, writes: !backwards, blocks: counting(parts) },
    ],
    copies: pureCopy(copy),
    reads: from.store.kind === "slice" ? undefined : { from: from.store, boxes },
    write: (records, units) => writeCopies(copy, headers, records, units),
  };
}

function sideOf(variable: number, { program, storeOf }: Context): Side {
  return { store: storeOf(variable), elementBytes: bytesOf(program.variables[variable].dtype), start: 0 };
}

export function transferJob({ from, to, boxes }: Transfer, context: Context): Job {
  const { parts, partOf } = context.program.variables[to];
  const holders = context.checked && partOf ? groupBy(partOf, parts) : undefined;
  return copyJob({
    boxes,
    from: sideOf(from, context),
    to: sideOf(to, context),
    parts,
    site: context.site,
    holders,
  });
}

/** The elements of a slice between which all the boxes lie. */
function reachOf({ shapes, shape, fromOffset }: Boxes): [number, number] {
  const extent = (pick: (a: number, b: number) => number): number[] =>
    shapes.map(({ loops }) => loops.reduce((sum, loop) => sum + pick(0, (loop.count - 1) * loop.from), 0));
  const [below, above] = [extent(Math.min), extent(Math.max)];
  let [low, high] = [shape.length ? Infinity : 0, 0];
  for (let box = 0; box < shape.length; box++) {
    low = Math.min(low, fromOffset[box] + below[shape[box]]);
    high = Math.max(high, fromOffset[box] + above[shape[box]] + shapes[shape[box]].run);
  }
  return [low, high];
}

export function streamJob({ port, variable }: Stream, context: Context): Job {
  const { boxes, type, direction } = context.program.ports[port];
  const { parts } = context.program.variables[variable];
  const elementBytes = bytesOf(type.dtype);
  const [start, end] = reachOf(boxes).map((element) => element * elementBytes);
  const store = new Store(1, end - start, "slice");
  const backwards = direction === "out";
  const covered = summaryOf(boxes, parts).elements.reduce((a, b) => a + b, 0) * elementBytes;
  const [from, to] = [{ store, elementBytes, start }, sideOf(variable, context)];
  return {
    ...copyJob({ boxes, from, to, parts, site: context.site, backwards, zeroes: !backwards }),
    staging: { port, store, start, end, partial: backwards && covered < end - start },
  };
}
