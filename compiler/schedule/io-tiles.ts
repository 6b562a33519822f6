// Sends inputs and outputs by way of tiles that do nothing else. A section is a function that runs once for each
// micro batch: a stage of a pipeline, a phase, or the body of a loop. While the other tiles work through its call
// for one micro batch, these send the outputs of the one before and fetch the inputs of the next:
//
//   in x; work; out y      becomes      hand in x[i]; send y[i − 1]; fetch x[i + 1]; work; hand out y[i]
//
// The first and the last call differ from the rest, so a loop around them has its first and last trip written out.

import { bytesOf } from "../../ir/base/dtype.js";
import type { Schedule, Sequence, Step, TileGroup, Variable } from "../../ir/program/program.js";
import {
  type Accesses,
  allSteps,
  deepAccesses,
  mapChildren,
  type StreamStep,
} from "../../ir/program/walk.js";
import { blockForBlock, listBoxes } from "../layout/boxes.js";

/** Each list is one call, or empty, so that all the places that need it share its code. */
interface Section {
  readonly fetch: Sequence;
  readonly handIn: Sequence;
  readonly send: Sequence;
  readonly calls: number;
  done: number;
}

/** By function: at how many places it is called, and how often. */
type Calls = Map<number, { places: number; calls: number }>;

/** Those of a sequence and its counted loops. */
function callsIn(steps: Sequence, times = 1, found: Calls = new Map()): Calls {
  for (const step of steps)
    if (step.kind === "repeat") callsIn(step.body, times * step.count, found);
    else if (step.kind === "call") {
      const { places = 0, calls = 0 } = found.get(step.callee) ?? {};
      found.set(step.callee, { places: places + 1, calls: calls + times });
    }
  return found;
}

/** `steps` run `times` in a row. */
function overlapped(steps: Sequence, sections: ReadonlyMap<number, Section>, times = 1): Step[] {
  return steps.flatMap((step) => {
    if (step.kind === "repeat" && [...callsIn(step.body).keys()].some((callee) => sections.has(callee))) {
      const trips = (count: number): Step[] => overlapped(step.body, sections, count);
      const between = step.count - 2;
      return [
        ...trips(1),
        ...(between ? [{ ...step, count: between, body: trips(between) }] : []),
        ...trips(1),
      ];
    }
    const section = step.kind === "call" && sections.get(step.callee);
    if (!section) return [step];
    const { fetch, handIn, send, calls, done } = section;
    section.done += times;
    const start = done ? [...handIn, ...send] : [...fetch, ...handIn];
    return section.done < calls ? [...start, ...fetch, step] : [...start, step, ...send];
  });
}

class Overlapping {
  readonly groups: TileGroup[];
  readonly variables: Variable[];
  readonly functions: Sequence[];
  /** For each function, the places that call it. */
  private readonly places: number[];
  /** The next IO tile of each IPU. */
  private readonly turns: number[];

  constructor(private readonly program: Schedule) {
    const { groups, functions, options } = program;
    const io = groups.map(
      ({ ipu, tileCount }): TileGroup => ({
        ipu,
        role: "io",
        firstTile: tileCount,
        tileCount: options.ioTiles,
      }),
    );
    this.groups = [...groups, ...io];
    this.variables = [...program.variables];
    this.functions = [...functions];
    this.turns = groups.map(() => 0);
    this.places = functions.map(() => 0);
    for (const step of allSteps(program)) if (step.kind === "call") this.places[step.callee]++;
  }

  /** A section overlaps over the innermost sequence that has all its calls, and more than one. */
  rewrite(given: Sequence): Step[] {
    const steps = given.map((outer) => {
      const step = mapChildren(outer, (inner) => this.rewrite(inner));
      return step.kind === "repeat" && step.count > 1 ? { ...step, body: this.asCalls(step.body) } : step;
    });
    const sections = new Map<number, Section>();
    for (const [callee, { places, calls }] of callsIn(steps))
      if (calls > 1 && places === this.places[callee] && this.streamsIn(this.functions[callee]).length)
        sections.set(callee, this.section(callee, calls));
    return overlapped(steps, sections);
  }

  /** The body of a loop with streams as calls alone, so that writing a trip out repeats no code. */
  private asCalls(body: Sequence): Sequence {
    const isSection = (step: Step): boolean =>
      step.kind === "call" && this.streamsIn(this.functions[step.callee]).length > 0;
    if (!body.some(isSection) && !this.streamsIn(body).length) return body;
    const [calls, rest]: Step[][] = [[], []];
    for (const step of body)
      if (isSection(step)) calls.push(...this.callOf(rest.splice(0)), step);
      else rest.push(step);
    return [...calls, ...this.callOf(rest)];
  }

  private callOf(steps: Sequence): Step[] {
    if (!steps.length) return [];
    this.places.push(1);
    return [{ kind: "call", callee: this.functions.push(steps) - 1 }];
  }

  private streamsIn(body: Sequence): StreamStep[] {
    return body.filter((step, at): step is StreamStep => this.mayMove(step, at, body));
  }

  /** An input moves to the start of its section and an output to the end, if no step in between would notice. */
  private mayMove(step: Step, at: number, body: Sequence): boolean {
    if (step.kind !== "stream" || this.groups[step.group].role === "io") return false;
    const { ports, options } = this.program;
    const { name, direction } = ports[step.port];
    if (options.overlap !== "all" && !options.overlap.includes(name)) return false;
    const { blockSize, dtype, role } = this.variables[step.variable];
    if ((blockSize * bytesOf(dtype)) % 4 !== 0) return false;
    const accesses = (steps: Sequence): Accesses[] =>
      steps.map((each) => deepAccesses(each, { ports, functions: this.functions }));
    if (direction === "out")
      return !accesses(body.slice(at + 1)).some(({ writes }) => writes.includes(step.variable));
    return (
      role === "temporary" &&
      !accesses(body.slice(0, at)).some(({ reads, writes }) => [...reads, ...writes].includes(step.variable))
    );
  }

  /** Takes the streams out of a function, which then ends by handing out its outputs. */
  private section(callee: number, calls: number): Section {
    const body = this.functions[callee];
    const streams = this.streamsIn(body);
    const moves = streams.map((step) => this.byWayOfIoTiles(step));
    const [ins, outs] = [true, false].map((inward) => moves.filter((move) => move.inward === inward));
    const work = body.filter((step) => !streams.includes(step as StreamStep));
    this.functions[callee] = [...work, ...outs.map(({ exchange }) => exchange)];
    const [fetch, send] = [ins, outs].map((list) => this.callOf(list.map(({ stream }) => stream)));
    return { fetch, send, handIn: this.callOf(ins.map(({ exchange }) => exchange)), calls, done: 0 };
  }

  /** The buffer has the variable's blocks, many to a tile, so the port stays as it is. */
  private byWayOfIoTiles(step: StreamStep): { inward: boolean; stream: Step; exchange: Step } {
    const own = this.variables[step.variable];
    const group = this.program.groups.length + own.group;
    const { firstTile, tileCount } = this.groups[group];
    const tiles = own.tiles.map(() => firstTile + (this.turns[own.group]++ % tileCount));
    const variable = this.variables.push({ ...own, group, tiles, role: "temporary", interleaved: false }) - 1;
    const inward = this.program.ports[step.port].direction === "in";
    const boxes = listBoxes(blockForBlock(own.parts, own.blockSize));
    const [from, to] = inward ? [variable, step.variable] : [step.variable, variable];
    return {
      inward,
      stream: { ...step, group, variable },
      exchange: { kind: "exchange", op: step.op, group: own.group, transfers: [{ from, to, boxes }] },
    };
  }
}

export function withIoTiles(program: Schedule): Schedule {
  if (!program.options.ioTiles) return program;
  const overlapping = new Overlapping(program);
  const run = overlapping.rewrite(program.entries.run);
  const { groups, variables, functions } = overlapping;
  return { ...program, groups, variables, functions, entries: { ...program.entries, run } };
}
