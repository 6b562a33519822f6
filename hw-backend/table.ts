// A program as program.bin and codelets.cpp. poplar-project/loader/table.hpp has the same records in the same order.

import { vertexCycles } from "../compiler/cost/vertex-cost.js";
import { DTYPES, type DType } from "../ir/base/dtype.js";
import { invariant } from "../ir/base/errors.js";
import { product } from "../ir/base/shape.js";
import { liveness } from "../ir/program/liveness.js";
import type {
  Boxes,
  BoxShape,
  Program,
  Sequence,
  Step,
  Stream,
  Transfer,
  Vertices,
} from "../ir/program/program.js";
import { alignmentOf, vectorUnitOf } from "../ir/program/target.js";
import { allSteps, crossesReplicas, ipuCount, tileLimit } from "../ir/program/walk.js";
import type { VertexType } from "../ir/vertex/ir.js";
import { Codelets } from "./codelets.js";
import { ARRAY_ROLES, type HostSide } from "./host-arrays.js";
import { memberNames } from "./identifiers.js";
import { TableWriter } from "./table-writer.js";

const STEP_KINDS = [
  ...(["compute", "exchange", "stream", "host", "link", "load", "store"] as const),
  ...(["repeat", "while", "if", "call", "undefine"] as const),
];

const NONE = new Int32Array(0);

/** `Step` in the loader, where `args` are explained. */
interface StepRecord {
  readonly kind: (typeof STEP_KINDS)[number];
  readonly args?: readonly number[];
  readonly name?: string;
  readonly vertices?: readonly Vertices[];
  readonly transfers?: readonly Transfer[];
  readonly bodies?: readonly Sequence[];
}

interface LowerOptions {
  /** Poplar's name for the chip. */
  readonly architecture: string;
  /** Whether the runner prints tensors itself, or hands them to its client like any host function's arguments. */
  readonly prints: boolean;
}

interface Lowered {
  readonly table: Uint8Array[];
  readonly codelets: string;
}

class Encoder {
  readonly codelets: Codelets;
  readonly out = new TableWriter();
  private readonly portIndices: Map<number, number>;
  private readonly typeIndices = new Map<string, number>();
  private readonly boxColumns = new Map<Boxes, Int32Array[]>();

  constructor(
    private readonly program: Program,
    private readonly host: HostSide,
    private readonly options: LowerOptions,
  ) {
    this.codelets = new Codelets(vectorUnitOf(program.target));
    this.portIndices = new Map([...host.ports.keys()].map((id, index) => [id, index]));
  }

  encode(): void {
    const { program, out } = this;
    out.text(this.options.architecture);
    out.words(
      program.replicas,
      program.options.tensorParallel,
      Math.max(1, ipuCount(program)),
      Math.max(1, tileLimit(program)),
    );
    this.hostSide();
    out.list(program.variables, (variable) => {
      out.text(variable.name);
      this.dtype(variable.dtype);
      out.words(
        program.groups[variable.group].ipu,
        variable.blockSize,
        alignmentOf(variable),
        variable.parts,
      );
      out.column(variable.tiles);
      out.column(variable.partOf ?? NONE);
    });
    out.list(program.remoteBuffers, ({ dtype, rows }) => {
      this.dtype(dtype);
      out.words(rows);
    });
    const types = allSteps(program).flatMap((step) => (step.kind === "compute" ? step.vertices : []));
    out.list([...new Map(types.map(({ type }) => [type.key, type])).values()], (type) =>
      this.vertexType(type),
    );
    this.sequences(program.functions);
    const { load, configure, run, read } = program.entries;
    this.sequences([load, configure, run, read]);
  }

  private dtype(dtype: DType): void {
    this.out.words(DTYPES.indexOf(dtype));
  }

  private hostSide(): void {
    const { host, out } = this;
    out.list(host.arrays, ({ role, name, fileName, dtype, shape, value }) => {
      out.words(ARRAY_ROLES.indexOf(role));
      out.text(name);
      out.text(fileName ?? "");
      this.dtype(dtype);
      out.sizes(shape);
      out.bytes(value?.data ?? NONE);
    });
    out.list([...host.ports.values()], ({ port, array, variable }) => {
      out.words(
        array,
        port.direction === "in",
        product(port.type.shape),
        port.transfers,
        port.slots,
        port.stripes ?? 1,
      );
      out.column(Int32Array.from(port.slotOf));
      this.boxes(port.boxes);
      out.words(variable);
    });
    out.list(host.callbacks, ({ fn: { name, print }, args, results }) => {
      out.text(name);
      out.words(this.options.prints && print !== undefined);
      out.text(print?.title ?? "");
      out.words(
        ...[print?.threshold, print?.edgeItems, print?.digits].map((size) => Math.min(size ?? 0, 2 ** 31)),
      );
      for (const streams of [args, results])
        out.sizes(streams.map(({ port }) => host.ports.get(port)?.array ?? -1));
    });
    out.list(this.program.traps?.messages ?? [], (message) => out.text(message));
  }

  private boxes(boxes: Boxes): void {
    const flat = ({ run, loops }: BoxShape): number[] => [
      run,
      loops.length,
      ...loops.flatMap(({ count, from, to }) => [count, from, to]),
    ];
    let columns = this.boxColumns.get(boxes);
    if (!columns) {
      const shapes = boxes.shapes.map(flat);
      let end = 0;
      const starts = shapes.map(({ length }) => {
        end += length;
        return end - length;
      });
      const { shape, fromPart, fromOffset, toPart, toOffset } = boxes;
      columns = [
        Int32Array.from(shapes.flat()),
        shape.map((i) => starts[i]),
        fromPart,
        fromOffset,
        toPart,
        toOffset,
      ];
      this.boxColumns.set(boxes, columns);
    }
    for (const column of columns) this.out.column(column);
  }

  private vertexType(type: VertexType): void {
    const { out } = this;
    this.typeIndices.set(type.key, this.typeIndices.size);
    out.text(this.codelets.nameOf(type));
    const names = type.form === "loops" ? memberNames(type) : { edges: [], fields: [] };
    out.list(names.edges, (name) => out.text(name));
    out.list(type.form === "loops" ? [...type.fields.entries()] : [], ([i, field]) => {
      out.text(names.fields[i]);
      out.words(field.type === "f32");
    });
    out.words(type.form === "matmul");
    if (type.form === "loops") return;
    this.dtype(type.input);
    this.dtype(type.partials);
    out.words(type.batch, type.rows, type.inBatchStride, type.inGrain, type.outGroups, type.outGrain);
    out.column(Int32Array.from(type.inOffsets));
  }

  private vertices({ type, tiles, operands, fields }: Vertices): void {
    const { out } = this;
    // IPUModel's profile gets one figure for the set: that of its first vertex.
    const first = fields.map((field) => (typeof field === "number" ? field : (field[0] ?? 0)));
    const cycles = Math.min(Math.ceil(vertexCycles(type, first, this.program.target)), 2 ** 31);
    out.words(this.typeIndices.get(type.key) ?? -1, cycles);
    out.column(tiles);
    out.list(operands, ({ variable, blocks }) => {
      out.words(variable);
      out.column(blocks);
    });
    out.list([...fields.entries()], ([i, field]) => {
      const Wanted = type.form === "loops" && type.fields[i].type === "f32" ? Float32Array : Int32Array;
      out.column(field instanceof Wanted ? field : new Wanted(typeof field === "number" ? [field] : field));
    });
  }

  private sequences(sequences: readonly Sequence[]): void {
    const { out } = this;
    const { births } = liveness(this.program);
    // Nothing may stand between merged streams, so their variables are all declared dead before the first.
    const isMerged = (step: Step | undefined): boolean => step?.kind === "stream" && step.merged === true;
    const withBirths = (step: Step, at: number, sequence: Sequence): StepRecord[] => {
      let end = at + 1;
      while (isMerged(sequence[end])) end++;
      const born = isMerged(step) ? [] : sequence.slice(at, end).flatMap((each) => births.get(each) ?? []);
      return born.length ? [{ kind: "undefine", args: born }, ...this.recordsOf(step)] : this.recordsOf(step);
    };
    out.list(sequences, (sequence) =>
      out.list(sequence.flatMap(withBirths), ({ kind, name, args, vertices, transfers, bodies }) => {
        out.words(STEP_KINDS.indexOf(kind));
        out.text(name ?? "");
        out.sizes(args ?? []);
        out.list(vertices ?? [], (each) => this.vertices(each));
        out.list(transfers ?? [], ({ from, to, boxes }) => {
          out.words(from, to);
          this.boxes(boxes);
        });
        this.sequences(bodies ?? []);
      }),
    );
  }

  private stream({ port, variable }: Stream): StepRecord {
    const [first, given] = [this.host.ports.get(port)?.variable ?? -1, variable].map(
      (id) => this.program.variables[id],
    );
    invariant(
      first.dtype === given.dtype && first.blockSize === given.blockSize && first.parts === given.parts,
      `port ${port} moves variables of different sizes`,
    );
    return { kind: "stream", args: [this.portIndices.get(port) ?? -1, variable] };
  }

  private recordsOf(step: Step): StepRecord[] {
    const name = "op" in step ? this.program.ops[step.op].name : "";
    const flagArgs = (branch: Extract<Step, { flag: number }>): number[] => [
      branch.flag,
      Number(crossesReplicas(branch, this.program)),
    ];
    switch (step.kind) {
      case "compute":
        return [{ ...step, name, args: [this.program.groups[step.group].ipu] }];
      case "exchange":
        return [{ ...step, name }];
      case "stream":
        return [this.stream(step)];
      case "callback":
        return [
          ...step.args.map((arg) => this.stream(arg)),
          { kind: "host", args: [this.host.callbacks.indexOf(step)] },
          ...step.results.map((result) => this.stream(result)),
        ];
      case "link":
        return [
          { kind: "link", name, args: [step.from, step.to, step.opposed ?? 0, ...(step.senderOf ?? [])] },
        ];
      case "remote":
        return [
          {
            kind: step.direction,
            args: [step.buffer, step.variable, ...(step.row === undefined ? [] : [step.row])],
          },
        ];
      case "repeat":
        return [{ kind: "repeat", args: [step.count], bodies: [step.body] }];
      case "while":
        return [{ kind: "while", args: flagArgs(step), bodies: [step.body] }];
      case "if":
        return [{ kind: "if", args: flagArgs(step), bodies: [step.ifTrue, step.ifFalse] }];
      case "call":
        return [{ kind: "call", args: [step.callee] }];
    }
  }
}

export function lower(program: Program, host: HostSide, options: LowerOptions): Lowered {
  const encoder = new Encoder(program, host, options);
  encoder.encode();
  return { table: encoder.out.finish(), codelets: encoder.codelets.source() };
}
