// Checks every promise that program.ts makes, which include Poplar's rules. It takes time in
// proportion to the elements that are moved, so it is for tests and checked mode.

import { bytesOf } from "../base/dtype.js";
import { invariant } from "../base/errors.js";
import { range } from "../base/shape.js";
import { liveness } from "./liveness.js";
import type { PortId, Program, Schedule, Sequence, Step, Variable, Vertices } from "./program.js";
import { alignmentOf, elementStart } from "./target.js";
import { checkStep } from "./verify-steps.js";
import { accessesOf, allSteps, childrenOf, ipuCount, tileLimit } from "./walk.js";

function checkVariable(variable: Variable, program: Schedule): void {
  const { name, tiles, parts, partOf, blockSize } = variable;
  invariant(
    variable.op in program.ops && variable.group in program.groups,
    `variable ${name} has no op or no tile group`,
  );
  const { firstTile, tileCount } = program.groups[variable.group];
  invariant(Number.isInteger(blockSize) && blockSize >= 1 && parts >= 1, `variable ${name} is empty`);
  invariant(
    tiles.every((tile) => tile >= firstTile && tile < firstTile + tileCount),
    `variable ${name} lies outside its tile group`,
  );
  invariant(
    partOf
      ? partOf.length === tiles.length &&
          new Set(partOf).size === parts &&
          partOf.every((part) => part >= 0 && part < parts)
      : parts === tiles.length,
    `variable ${name}: its blocks do not hold its parts`,
  );
}

function checkTables(program: Schedule): void {
  const { groups, ops, ports, replicas, target } = program;
  groups.forEach(({ ipu, firstTile, tileCount }, id) => {
    invariant(
      firstTile >= 0 && tileCount >= 1 && firstTile + tileCount <= target.tiles,
      `tile group ${id} is not on the chip`,
    );
    const apart = groups
      .slice(0, id)
      .every(
        (other) =>
          other.ipu !== ipu ||
          other.firstTile >= firstTile + tileCount ||
          other.firstTile + other.tileCount <= firstTile,
      );
    invariant(apart, `tile group ${id} overlaps another`);
  });
  const names = new Set<string>();
  for (const { kind, name } of ops) {
    invariant(!names.has(`${kind} ${name}`), `two ${kind} ops are named ${name}`);
    names.add(`${kind} ${name}`);
  }
  for (const variable of program.variables) checkVariable(variable, program);
  for (const { name, role, slotOf, slots, direction, value } of ports) {
    const least = direction === "in" ? 0 : -1;
    invariant(
      slotOf.length === replicas && slotOf.every((slot) => slot >= least && slot < slots),
      `port ${name} does not give each replica a slot`,
    );
    invariant(
      (role === "constant") === (value !== undefined),
      `port ${name}: only a constant has a value, and it must`,
    );
  }
}

/** Checks that calls do not recurse, and that a port is used as often as its array has transfers. */
function checkFlow(program: Schedule): void {
  for (const [entry, steps] of Object.entries(program.entries)) {
    const uses = new Map<PortId, number>();
    // `runs` is NaN where it depends on data.
    const visit = (sequence: Sequence, runs: number, callers: readonly number[]): void => {
      for (const step of sequence) {
        if (step.kind === "stream") uses.set(step.port, (uses.get(step.port) ?? 0) + runs);
        if (step.kind === "call") {
          invariant(!callers.includes(step.callee), `function ${step.callee} calls itself`);
          visit(program.functions[step.callee], runs, [...callers, step.callee]);
        }
        for (const body of childrenOf(step))
          visit(body, step.kind === "repeat" ? runs * step.count : Number.NaN, callers);
        for (const id of entry === "load" ? [] : accessesOf(step, program).writes)
          invariant(
            program.variables[id].role !== "constant",
            `"${entry}" writes the constant ${program.variables[id].name}`,
          );
      }
    };
    visit(steps, 1, []);
    for (const [id, count] of uses) {
      const { name, transfers } = program.ports[id];
      invariant(
        Number.isNaN(count) || count === transfers,
        `"${entry}" uses port ${name} ${count} times, not ${transfers}`,
      );
    }
  }
}

function checkSteps(steps: readonly Step[], program: Schedule): void {
  for (const step of steps) checkStep(step, program);
  const ids = steps.flatMap((step) => ("id" in step ? [step.id] : [])).sort((a, b) => a - b);
  invariant(
    ids.every((id, i) => id === i),
    "the while and if steps are not numbered from 0",
  );
  const accesses = steps.map((step) => accessesOf(step, program));
  const written = new Set(accesses.flatMap(({ writes }) => writes));
  for (const id of accesses.flatMap(({ reads }) => reads))
    invariant(written.has(id), `variable ${program.variables[id].name} is read but never written`);
}

/** Sweeps over the steps, keeping the live blocks of each tile in order of address. */
function checkAddresses(program: Program): void {
  const { variables, groups, target, allocation } = program;
  const events = liveness(program)
    .intervals.flatMap((life, id) =>
      life.flatMap(({ start, end }) => [
        { at: start, id, born: true },
        { at: end + 0.5, id, born: false },
      ]),
    )
    .sort((a, b) => a.at - b.at);
  const live = range(ipuCount(program)).map(() =>
    range(tileLimit(program)).map((): { start: number; end: number; name: string }[] => []),
  );
  for (const { id, born } of events) {
    const { name, tiles, group, blockSize, dtype, interleaved } = variables[id];
    const [lowest, alignment] = [interleaved ? target.interleavedStart : 0, alignmentOf({ interleaved })];
    tiles.forEach((tile, block) => {
      const blocks = live[groups[group].ipu][tile];
      const start = allocation.addresses[id][block];
      const end = start + blockSize * bytesOf(dtype);
      const below = blocks.findLastIndex((other) => other.start <= start);
      if (!born) {
        blocks.splice(below, 1);
        return;
      }
      if (!(start >= lowest && start % alignment === 0 && end <= target.tileBytes))
        invariant(false, `variable ${name} is misaligned, or outside its region of tile ${tile}`);
      const clash =
        blocks[below]?.end > start ? blocks[below] : blocks[below + 1]?.start < end && blocks[below + 1];
      if (clash)
        invariant(false, `variables ${name} and ${clash.name} overlap on tile ${tile} while both are live`);
      blocks.splice(below + 1, 0, { start, end, name });
    });
  }
}

function checkMergedStreams(program: Schedule): void {
  const { entries, functions, ports } = program;
  for (const sequence of [...Object.values(entries), ...functions, ...allSteps(program).flatMap(childrenOf)])
    for (const [at, step] of sequence.entries()) {
      if (step.kind !== "stream" || !step.merged) continue;
      const before = sequence[at - 1];
      invariant(
        before?.kind === "stream" &&
          before.group === step.group &&
          ports[before.port].direction === ports[step.port].direction,
        `the merged stream of ${ports[step.port].name} does not follow another`,
      );
    }
}

/** The matrix unit reads its rows and writes its results in the same cycle. */
function checkMemoryElements(program: Program): void {
  const { variables, target, allocation } = program;
  const elementsOf = ({ variable, blocks }: Vertices["operands"][number], i: number): number[] => {
    const { blockSize, dtype } = variables[variable];
    const start = allocation.addresses[variable][blocks[i]];
    return [start, start + blockSize * bytesOf(dtype) - 1].map((address) => elementStart(target, address));
  };
  for (const step of allSteps(program)) {
    for (const { type, tiles, operands } of step.kind === "compute" ? step.vertices : []) {
      for (let i = 0; type.form === "matmul" && i < tiles.length; i++) {
        const [rows, results] = [elementsOf(operands[0], i), elementsOf(operands[2], i)];
        if (rows[0] <= results[1] && results[0] <= rows[1])
          invariant(false, `a matmul's rows and results share a memory element of tile ${tiles[i]}`);
      }
    }
  }
}

/** Throws on the first broken promise, which is a bug of the compiler's. */
export function verify(program: Schedule | Program): void {
  checkTables(program);
  checkSteps([...new Set(allSteps(program))], program);
  checkFlow(program);
  checkMergedStreams(program);
  if (!("allocation" in program && program.allocation.fits)) return;
  checkAddresses(program);
  checkMemoryElements(program);
}
