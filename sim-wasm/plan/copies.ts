// Jobs for exchanges and streams. A unit is all the boxes of one part.

import { counting, type Groups, groupBy } from "../../ir/base/columns.js";
import { bytesOf } from "../../ir/base/dtype.js";
import type { Boxes, BoxShape, Schedule, Stream, Transfer } from "../../ir/program/program.js";
import { elementsIn, reachOfBox } from "../../ir/program/walk.js";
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
  const { shape, toPart } = boxes;
  const [starts, elements, cost] = [
    new Int32Array(parts + 1),
    new Float64Array(parts),
    new Float32Array(parts),
  ];
  for (let part = 0, box = 0; part < parts; starts[++part] = box) {
    for (; box < shape.length && toPart[box] === part; box++) {
      elements[part] += sizes[shape[box]];
      cost[part] += costs[shape[box]];
    }
  }
  const summary = { starts, elements, cost };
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

/** Every call of `boxesByShape` lists its boxes here. */
let sorted = new Int32Array(0);

/** The boxes of some parts, in order of shape: those of shape s end at `ends[s]`. */
function boxesByShape(
  { shape, shapes }: Boxes,
  starts: Int32Array,
  parts: Int32Array,
): { list: Int32Array; ends: number[] } {
  const ends = shapes.map(() => 0);
  for (let i = 0; i < parts.length; i++)
    for (let box = starts[parts[i]], end = starts[parts[i] + 1]; box < end; box++) ends[shape[box]]++;
  let count = 0;
  for (let i = 0; i < ends.length; i++) {
    count += ends[i];
    ends[i] = count - ends[i];
  }
  if (sorted.length < count) sorted = new Int32Array(2 * count);
  const list = sorted;
  for (let i = 0; i < parts.length; i++)
    for (let box = starts[parts[i]], end = starts[parts[i] + 1]; box < end; box++)
      list[ends[shape[box]]++] = box;
  return { list, ends };
}

/** Writes one side's address of boxes `list[first]` up to `list[end]` to every other word from `at`. */
function writeSide(
  words: Int32Array,
  at: number,
  { store, elementBytes, start }: Side,
  parts: Int32Array,
  offsets: Int32Array,
  list: Int32Array,
  first: number,
  end: number,
): void {
  const { addresses } = store;
  for (let i = first; i < end; i++, at += 2)
    words[at] = addresses[parts[list[i]]] + offsets[list[i]] * elementBytes - start;
}

/** Checked mode: a box goes to each block of its part, unless the part arrives whole. */
function writeMulticast(
  { boxes, from, to }: Copy,
  holders: Groups,
  box: number,
  whole: boolean,
  records: Records,
): void {
  const part = boxes.toPart[box];
  const source = from.store.addresses[boxes.fromPart[box]] + boxes.fromOffset[box] * from.elementBytes;
  const first = holders.starts[part];
  for (let i = first; i < (whole ? first + 1 : holders.starts[part + 1]); i++) {
    records.add(source);
    records.add(to.store.addresses[holders.order[i]] + boxes.toOffset[box] * to.elementBytes);
  }
}

function writeCopies(
  copy: Copy,
  { starts, elements }: Summary,
  headers: number[][],
  records: Records,
  units: Int32Array,
): void {
  const { boxes, from, to, holders, backwards } = copy;
  const { blockBytes, tag, addresses: targets } = to.store;
  const isWhole = (part: number): boolean => elements[part] * to.elementBytes === blockBytes;
  for (let i = 0; copy.zeroes && i < units.length; i++)
    if (!isWhole(units[i])) records.record(ZERO, [targets[units[i]], blockBytes, tag]);
  const { list, ends } = boxesByShape(boxes, starts, units);
  for (let shape = 0, first = 0; shape < ends.length; first = ends[shape++]) {
    const end = ends[shape];
    if (first === end) continue;
    headers[shape] ??= headerOf(simplified(boxes.shapes[shape]), copy);
    records.open(COPY);
    records.addAll(headers[shape]);
    if (holders) {
      for (let i = first; i < end; i++)
        writeMulticast(copy, holders, list[i], isWhole(boxes.toPart[list[i]]), records);
    } else {
      const at = records.claim(2 * (end - first));
      writeSide(
        records.words,
        backwards ? at + 1 : at,
        from,
        boxes.fromPart,
        boxes.fromOffset,
        list,
        first,
        end,
      );
      writeSide(records.words, backwards ? at : at + 1, to, boxes.toPart, boxes.toOffset, list, first, end);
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

function copyByBoxes({ boxes, from, to, parts, backwards }: Copy): Job["copies"] {
  if (backwards || from.elementBytes !== to.elementBytes || boxes.shape.length !== parts) return undefined;
  const whole = boxes.shapes.map((shape) => simplified(shape).run * to.elementBytes === to.store.blockBytes);
  if (!boxes.shape.every((shape) => whole[shape])) return undefined;
  const offsets = boxes.fromOffset.map((offset) => offset * from.elementBytes - from.start);
  return { to: to.store, alias: { of: from.store, blocks: boxes.fromPart, offsets } };
}

function readsEvery({ shapes, fromOffset }: Boxes, step: number): boolean {
  if (!shapes.every(({ loops, run }) => run === 1 && loops.every(({ from }) => from % step === 0)))
    return false;
  for (let box = 0; box < fromOffset.length; box++) if (fromOffset[box] % step) return false;
  return true;
}

const THINNED = new WeakMap<Boxes, { step: number; boxes: Boxes }>();

/** The same copy from blocks that have only every `step`th element. */
function thinned(boxes: Boxes, step: number): Boxes {
  const known = THINNED.get(boxes);
  if (known?.step === step) return known.boxes;
  const result = {
    ...boxes,
    shapes: boxes.shapes.map(({ loops, run }) =>
      simplified({ loops: loops.map((loop) => ({ ...loop, from: loop.from / step })), run }),
    ),
    fromOffset: boxes.fromOffset.map((offset) => offset / step),
  };
  THINNED.set(boxes, { step, boxes: result });
  return result;
}

function copyJob(copy: Copy): Job {
  const { boxes, from, to, parts, holders, backwards = false } = copy;
  const summary = summaryOf(boxes, parts);
  const { cost } = summary;
  const headers: number[][] = [];
  return {
    units: parts,
    cost: holders ? cost.map((each, part) => each * (holders.starts[part + 1] - holders.starts[part])) : cost,
    accesses: [
      { store: from.store, blocks: boxes.fromPart, writes: backwards, units: boxes.toPart },
      { store: to.store, blocks: counting(parts), writes: !backwards },
    ],
    copies: copyByBoxes(copy),
    reads:
      from.store.kind === "slice"
        ? undefined
        : {
            from: from.store,
            boxes,
            thinned: (store, step) =>
              copyJob({ ...copy, from: { ...from, store }, boxes: thinned(boxes, step) }),
          },
    readsEvery: (step, store) => store === from.store && !backwards && readsEvery(boxes, step),
    write: (records, units) => writeCopies(copy, summary, headers, records, units),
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
  const reach = shapes.map((each) => reachOfBox(each, "from"));
  let [low, high] = [shape.length ? Infinity : 0, 0];
  for (let box = 0; box < shape.length; box++) {
    low = Math.min(low, fromOffset[box] + reach[shape[box]].low);
    high = Math.max(high, fromOffset[box] + reach[shape[box]].high);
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
