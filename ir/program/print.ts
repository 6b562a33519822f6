// A program as stable text, for debugging and small snapshots.

import { bytesOf } from "../base/dtype.js";
import { showShape, showType } from "../base/shape.js";
import { indented } from "../base/table.js";
import type { Schedule, Sequence, Step, Stream, Transfer, Variable, Vertices } from "./program.js";
import { elementsCopied } from "./walk.js";

const MOST_RANGES_SHOWN = 4;

export function showTiles(tiles: Int32Array): string {
  const sorted = [...new Set(tiles)].sort((a, b) => a - b);
  const firsts = sorted.filter((tile, i) => sorted[i - 1] !== tile - 1);
  const lasts = sorted.filter((tile, i) => sorted[i + 1] !== tile + 1);
  if (firsts.length > MOST_RANGES_SHOWN) return `${sorted.length} tiles in ${sorted[0]}-${sorted.at(-1)}`;
  const ranges = firsts.map((first, i) => (first === lasts[i] ? `${first}` : `${first}-${lasts[i]}`));
  return `${sorted.length === 1 ? "tile" : "tiles"} ${ranges.join(",")}`;
}

function showVariable(variable: Variable, id: number): string {
  const { name, role, dtype, cut, parts, blockSize, tiles, group, interleaved } = variable;
  const copies = tiles.length > parts ? ` in ${tiles.length} blocks` : "";
  const blocks = `${parts} x ${blockSize}${copies}, cut ${showShape(cut.extents)}`;
  const place = `group ${group} ${showTiles(tiles)}${interleaved ? ", interleaved" : ""}`;
  return `v${id} ${role} ${JSON.stringify(name)} ${showType({ dtype, shape: cut.shape })}: ${blocks}, ${place}`;
}

function showVertices({ type, tiles, operands, fields }: Vertices): string {
  const edges = type.edges.map(({ name, access }, edge) => `${access} ${name}=v${operands[edge].variable}`);
  const sizes =
    type.form === "loops"
      ? type.fields.map(({ name }, i) => `${name}=${typeof fields[i] === "number" ? fields[i] : "varies"}`)
      : [
          `batch=${type.batch} rows=${type.rows} k=${type.inOffsets.length}x${type.inGrain} n=${type.outGroups}x${type.outGrain}`,
        ];
  return [`${tiles.length} x ${type.name}(${edges.join(", ")}) on ${showTiles(tiles)}`, ...sizes].join(" ");
}

function showTransfer({ from, to, boxes }: Transfer, program: Schedule): string {
  const bytes = elementsCopied(boxes) * bytesOf(program.variables[from].dtype);
  return `v${from} -> v${to}: ${bytes} bytes in ${boxes.shape.length} boxes`;
}

function showStream({ port, variable }: Stream, program: Schedule): string {
  const { role, name, direction, type } = program.ports[port];
  return `v${variable} ${direction === "in" ? "<-" : "->"} ${role} ${JSON.stringify(name)} ${showType(type)}`;
}

function showStep(step: Step, program: Schedule): string[] {
  const op = "op" in step ? program.ops[step.op] : undefined;
  const group = "group" in step && program.groups.length > 1 ? ` on group ${step.group}` : "";
  const head = (text: string): string =>
    `${text}${group}${op ? `  # ${op.kind} ${JSON.stringify(op.name)}` : ""}`;
  const inner = (sequence: Sequence): string[] => showSequence(sequence, program);
  switch (step.kind) {
    case "compute":
      return [head("compute"), ...indented(step.vertices.map(showVertices))];
    case "exchange":
      return [
        head("exchange"),
        ...indented(step.transfers.map((transfer) => showTransfer(transfer, program))),
      ];
    case "stream":
      return [head(`stream ${showStream(step, program)}`)];
    case "callback": {
      const streams = [...step.args, ...step.results].map((stream) => showStream(stream, program));
      return [head(`callback ${JSON.stringify(step.fn.name)}`), ...indented(streams)];
    }
    case "link":
      return [
        head(
          `link v${step.from} -> v${step.to}${step.senderOf ? ` from replicas ${showShape(step.senderOf)}` : ""}${step.opposed ? `, ${step.opposed} blocks the other way` : ""}`,
        ),
      ];
    case "remote": {
      const row = `${JSON.stringify(program.remoteBuffers[step.buffer].name)}[${step.row === undefined ? 0 : `v${step.row}`}]`;
      return [head(`remote v${step.variable} ${step.direction === "load" ? "<-" : "->"} ${row}`)];
    }
    case "repeat":
      return [`repeat ${step.count}`, ...inner(step.body)];
    case "while":
      return [head(`while v${step.flag}`), ...inner(step.body)];
    case "if":
      return [head(`if v${step.flag}`), ...inner(step.ifTrue), "else", ...inner(step.ifFalse)];
    case "call":
      return [`call ${step.callee}`];
  }
}

function showSequence(sequence: Sequence, program: Schedule): string[] {
  return indented(sequence.flatMap((step) => showStep(step, program)));
}

export function printProgram(program: Schedule): string {
  const { target, replicas, groups, variables, functions, entries } = program;
  return [
    `program for ${target.name}${replicas > 1 ? `, ${replicas} replicas` : ""}`,
    ...groups.map(
      ({ ipu, role, firstTile, tileCount }, id) =>
        `group ${id}: IPU ${ipu}, ${role}, tiles ${firstTile}-${firstTile + tileCount - 1}`,
    ),
    ...variables.map(showVariable),
    ...functions.flatMap((body, id) => [`function ${id}`, ...showSequence(body, program)]),
    ...Object.entries(entries).flatMap(([name, body]) =>
      body.length ? [name, ...showSequence(body, program)] : [],
    ),
  ].join("\n");
}
