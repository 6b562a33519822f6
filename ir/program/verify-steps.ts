// The verifier's checks on single steps.
import { bytesOf, perWord } from "../base/dtype.js";
import { invariant } from "../base/errors.js";
import { product } from "../base/shape.js";
import type { MatmulVertex } from "../vertex/ir.js";
import type { Action, Port, Schedule, Step, Stream, Transfer, Variable, Vertices } from "./program.js";
import { panelOf } from "./target.js";
import { Coverage, checkBoxes } from "./verify-boxes.js";
import { accessesOf, isAction } from "./walk.js";

/** The matrix unit's work lists hold offsets in 16 bits, in units of 8 bytes. [PL] */
const MOST_WORKLIST_BYTES = 65_535 * 8;

function hasCopies({ parts, tiles }: Variable): boolean {
  return tiles.length > parts;
}

function checkMatmul(
  type: MatmulVertex,
  [input, weights, out]: Variable[],
  program: Schedule,
  where: string,
): void {
  const { batch, rows, inOffsets, inBatchStride, inGrain, outGroups, outGrain } = type;
  const panel = panelOf(program.target, type.input, type.partials);
  invariant(Math.min(batch, rows, inOffsets.length, outGroups) >= 1, `${where}: the product is empty`);
  invariant(inGrain === panel.k && outGrain % panel.n === 0, `${where}: its grains are not whole panels`);
  invariant(
    [inBatchStride, ...inOffsets].every((offset) => offset >= 0 && offset % inGrain === 0),
    `${where}: a K group is not aligned`,
  );
  invariant(
    input.dtype === type.input && weights.dtype === type.input && out.dtype === type.partials,
    `${where}: its operands have the wrong types`,
  );
  invariant(
    bytesOf(type.partials) >= bytesOf(type.input),
    `${where}: its partials are narrower than its input`,
  );
  invariant(
    (batch - 1) * inBatchStride + inOffsets.reduce((a, b) => Math.max(a, b)) + rows * inGrain <=
      input.blockSize &&
      product([batch, inOffsets.length, outGroups, outGrain, inGrain]) <= weights.blockSize,
    `${where}: it reads past the end of a block`,
  );
  invariant(
    product([batch, outGroups, rows, outGrain]) === out.blockSize,
    `${where}: it does not write exactly its output block`,
  );
  invariant(out.interleaved, `${where}: its output is not in interleaved memory`);
  invariant(out !== input, `${where}: its input and output are one variable`);
  const rowBytes = Math.max(inGrain * bytesOf(type.input), outGrain * bytesOf(type.partials));
  // A block that large fits on no tile, and the allocator says so.
  invariant(
    rows * rowBytes <= MOST_WORKLIST_BYTES || rows * rowBytes > program.target.tileBytes,
    `${where}: it has too many rows`,
  );
}

function checkCompute(all: readonly Vertices[], step: Action, program: Schedule, where: string): void {
  const [READ, WRITTEN] = [1, 2];
  const { firstTile, tileCount } = program.groups[step.group];
  const uses = new Map<Variable, Uint8Array>();
  for (const { type, tiles, operands, fields } of all) {
    const vertex = `${where}: vertex ${type.name}`;
    const variables = operands.map(({ variable }) => program.variables[variable]);
    invariant(
      tiles.every((tile) => tile >= firstTile && tile < firstTile + tileCount),
      `${vertex} runs outside its tile group`,
    );
    invariant(
      fields.length === (type.form === "loops" ? type.fields.length : 0),
      `${vertex} has the wrong number of fields`,
    );
    invariant(
      fields.every((field) => typeof field === "number" || field.length === tiles.length),
      `${vertex} lacks a field's value`,
    );
    type.edges.forEach(({ name, dtype, access }, edge) => {
      const [variable, { blocks }] = [variables[edge], operands[edge]];
      const operand = `${vertex}: edge ${name} (${variable.name})`;
      invariant(variable.dtype === dtype, `${operand} is ${variable.dtype}, not ${dtype}`);
      invariant(variable.group === step.group, `${operand} is in another tile group`);
      invariant(
        blocks.length === tiles.length && blocks.every((block, i) => variable.tiles[block] === tiles[i]),
        `${operand} is not on the vertex's tile`,
      );
      const fills =
        type.edges.every((other) => other.access === "out") && blocks.length === variable.tiles.length;
      invariant(
        access === "in" || fills || !hasCopies(variable),
        `${operand} has copies, which would no longer agree`,
      );
      const used = uses.get(variable) ?? new Uint8Array(variable.tiles.length);
      uses.set(variable, used);
      for (const block of blocks) {
        if (access === "in" ? used[block] === WRITTEN : used[block])
          invariant(false, `${operand}: block ${block} has two writers, or a writer and another reader`);
        used[block] = access === "in" ? READ : WRITTEN;
      }
    });
    if (type.form === "matmul") checkMatmul(type, variables, program, vertex);
    else invariant(type.parallel.length && type.grain >= 1, `${vertex} has no parallel loop, or no grain`);
  }
}

function checkExchange(transfers: readonly Transfer[], step: Action, program: Schedule, where: string): void {
  const written = new Map<number, Coverage>();
  const ipuOf = ({ group }: { group: number }): number => program.groups[group].ipu;
  for (const transfer of transfers) {
    const [from, to] = [program.variables[transfer.from], program.variables[transfer.to]];
    const copy = `${where}: ${from.name} to ${to.name}`;
    invariant(from !== to, `${copy} copies a variable to itself`);
    invariant(from.dtype === to.dtype, `${copy} changes the type`);
    invariant(!hasCopies(from), `${copy} sends from a variable with copies`);
    invariant(ipuOf(from) === ipuOf(step) && ipuOf(to) === ipuOf(step), `${copy} leaves the IPU`);
    checkBoxes(transfer.boxes, { from, to }, perWord(from.dtype), copy);
    const coverage = written.get(transfer.to) ?? new Coverage(to);
    written.set(transfer.to, coverage);
    invariant(!coverage.add(transfer.boxes, "to"), `${copy} gives an element two writers`);
  }
  for (const { from, boxes } of transfers)
    invariant(
      !written.get(from)?.overlaps(boxes, "from"),
      `${where} reads an element of ${program.variables[from].name} that it also writes`,
    );
}

function checkStream(stream: Stream, direction: Port["direction"], program: Schedule, where: string): void {
  const [port, variable] = [program.ports[stream.port], program.variables[stream.variable]];
  const at = `${where}: port ${port.name}`;
  const slice = { parts: 1, blockSize: product(port.type.shape) };
  invariant(port.direction === direction, `${at} goes the wrong way`);
  invariant(!hasCopies(variable), `${at} streams a variable with copies`);
  invariant(
    port.type.dtype === variable.dtype || (port.type.dtype === "f32" && variable.dtype === "f16"),
    `${at} is ${port.type.dtype}, but its variable is ${variable.dtype}`,
  );
  checkBoxes(port.boxes, { from: slice, to: variable }, 1, at);
  const coverage = new Coverage(direction === "in" ? variable : slice);
  invariant(
    !coverage.add(port.boxes, direction === "in" ? "to" : "from"),
    `${at} gives an element two writers`,
  );
  invariant(
    direction === "in" || port.role === "state" || coverage.isComplete(),
    `${at} leaves part of its array unwritten`,
  );
}

function checkAction(step: Action, program: Schedule, where: string): void {
  const { variables, groups } = program;
  if (step.kind === "compute") checkCompute(step.vertices, step, program, where);
  else if (step.kind === "exchange") checkExchange(step.transfers, step, program, where);
  else if (step.kind === "stream") checkStream(step, program.ports[step.port].direction, program, where);
  else if (step.kind === "callback") {
    for (const stream of step.args) checkStream(stream, "out", program, where);
    for (const stream of step.results) checkStream(stream, "in", program, where);
  } else if (step.kind === "link") {
    const [from, to] = [variables[step.from], variables[step.to]];
    invariant(
      from !== to &&
        from.dtype === to.dtype &&
        from.blockSize === to.blockSize &&
        from.tiles.length === to.tiles.length,
      `${where}: ${from.name} and ${to.name} are not two variables of one form`,
    );
    invariant(from.group === step.group, `${where} is not in its sender's group`);
    invariant(!hasCopies(to), `${where} writes a variable with copies`);
    invariant(!step.senderOf?.some((sender, i) => sender === i), `${where}: a replica sends to itself`);
    invariant(
      !step.opposed || (step.senderOf && step.opposed < from.tiles.length),
      `${where}: only some blocks of a link between replicas can be opposed`,
    );
    const senders = step.senderOf?.toSorted((a, b) => a - b);
    if (senders)
      invariant(
        senders.length === program.replicas && senders.every((sender, i) => sender === i),
        `${where}: its senders are not a permutation of the replicas`,
      );
    else invariant(groups[from.group].ipu !== groups[to.group].ipu, `${where} stays on one IPU`);
  } else {
    const [buffer, variable] = [program.remoteBuffers[step.buffer], variables[step.variable]];
    invariant(
      buffer?.ipu === groups[variable.group].ipu,
      `${where}: its buffer is not on the variable's IPU`,
    );
    invariant(
      buffer.dtype === variable.dtype && buffer.rowSize === variable.parts * variable.blockSize,
      `${where}: a row of ${buffer.name} is not an image of ${variable.name}`,
    );
    invariant(step.direction === "store" || !hasCopies(variable), `${where} writes a variable with copies`);
    invariant(step.row === undefined || variables[step.row].dtype === "i32", `${where}: its row is not i32`);
  }
}

export function checkStep(step: Step, program: Schedule): void {
  invariant(!("op" in step) || step.op in program.ops, `a ${step.kind} step has no op`);
  const where = "op" in step ? `${step.kind} step of ${program.ops[step.op].name}` : `${step.kind} step`;
  if (step.kind === "stream") invariant(step.port in program.ports, `${where} has no port`);
  if (step.kind === "compute")
    invariant(
      step.vertices.every(({ type, operands }) => operands.length === type.edges.length),
      `${where} has a vertex with the wrong number of operands`,
    );
  const { reads, writes } = accessesOf(step, program);
  invariant(
    [...reads, ...writes].every((id) => id in program.variables),
    `${where} names a variable that does not exist`,
  );
  if (isAction(step)) {
    invariant(step.group in program.groups, `${where} has no tile group`);
    checkAction(step, program, where);
  } else if (step.kind === "repeat") {
    invariant(Number.isInteger(step.count) && step.count >= 0, `${where} has a count of ${step.count}`);
  } else if (step.kind === "call") {
    invariant(step.callee in program.functions, `${where} calls a function that does not exist`);
  } else {
    const { dtype, tiles } = program.variables[step.flag];
    invariant(dtype === "bool" && tiles.length === 1, `${where}: its flag is not one block of bool`);
  }
}
