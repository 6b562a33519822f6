// Reads the details of a profile off a program. Every figure comes from the estimate's own costs.

import { type ChargedStep, numberedSteps, stepCounts } from "../../compiler/cost/flow.js";
import type { Report } from "../../compiler/cost/report.js";
import { blockBytes, residentBytes, STACK_BYTES } from "../../compiler/cost/resident.js";
import { stepCosts, tileCycles } from "../../compiler/cost/step-cost.js";
import { timeline } from "../../compiler/cost/timeline.js";
import { ceilDiv, product, range } from "../../ir/base/shape.js";
import type { BranchCount } from "../../ir/program/device.js";
import { liveness } from "../../ir/program/liveness.js";
import type { Program, Step, Variable } from "../../ir/program/program.js";
import { accessesOf, ipuCount, isAction, tileLimit } from "../../ir/program/walk.js";
import { dataflowOf } from "./dataflow.js";
import { mostLiveByTile, opKey } from "./queries.js";
import type { Details, StepProfile, TilesProfile, VariableProfile } from "./types.js";

function stepProfile(step: ChargedStep, runs: number, op: number, program: Program): StepProfile {
  const { groups, sync, work, activity, bytesMoved } = stepCosts(program)(step);
  const { reads, writes } = accessesOf(step, program);
  const own = program.groups[isAction(step) ? step.group : groups[0]];
  const cycles = isAction(step)
    ? tileCycles(step, program).slice(0, tileLimit(program))
    : new Float64Array(tileLimit(program)).fill(work, own.firstTile, own.firstTile + own.tileCount);
  return {
    kind: step.kind,
    activity,
    op,
    ipu: own.ipu,
    groups: groups.filter((group) => program.groups[group].ipu === own.ipu),
    runs,
    syncCycles: sync,
    workCycles: work,
    bytesMoved,
    tileCycles: cycles,
    reads: [...new Set(reads)],
    writes: [...new Set(writes)],
  };
}

type Cut = Variable["cut"];

function blockShapeOf({ shape, extents, halos }: Cut): number[] {
  return shape.map((size, axis) => Math.min(size, halos?.[axis]?.reach ?? extents[axis]));
}

/** Along each axis, the index at which each part starts. */
function originsOf({ shape, extents, halos }: Cut): (readonly number[])[] {
  return shape.map(
    (size, axis) =>
      halos?.[axis]?.origins ?? range(ceilDiv(size, extents[axis])).map((part) => part * extents[axis]),
  );
}

/** A counter or a buffer made beside a tensor has that tensor's cut, which need not describe it. It shows as its blocks. */
function trueCut({ cut, parts, blockSize }: Variable): Cut {
  // A strided convolution's block leaves out the indices that no tap reads.
  const held = product(blockShapeOf(cut).filter((_, axis) => !cut.halos?.[axis]));
  const describes = held <= blockSize && product(originsOf(cut).map(({ length }) => length)) === parts;
  return describes ? cut : { shape: [parts, blockSize], extents: [1, blockSize], partStrides: [1, 1] };
}

function blockStarts({ tiles, partOf }: Variable, cut: Cut): Int32Array[] {
  return originsOf(cut).map((origins, axis) => {
    const starts = new Int32Array(tiles.length);
    for (let block = 0; origins.length > 1 && block < tiles.length; block++)
      starts[block] =
        origins[Math.floor((partOf ? partOf[block] : block) / cut.partStrides[axis]) % origins.length];
    return starts;
  });
}

function variableProfiles(program: Program, rows: readonly (number | undefined)[]): VariableProfile[] {
  const { intervals } = liveness(program);
  // Repeated layers repeat their cuts.
  const known = new Map<Int32Array, Map<string, Int32Array[]>>();
  return program.variables.map((variable, id) => {
    const { name, role, dtype, tiles, partOf, group, op } = variable;
    const cut = trueCut(variable);
    const byCut = known.get(partOf ?? tiles) ?? new Map<string, Int32Array[]>();
    const key = JSON.stringify([cut, Boolean(partOf)]);
    const starts = byCut.get(key) ?? blockStarts(variable, cut);
    known.set(partOf ?? tiles, byCut.set(key, starts));
    return {
      name,
      kind: program.ops[op].kind,
      source: program.ops[op].source,
      op: rows[op],
      role,
      dtype,
      shape: cut.shape,
      blockShape: blockShapeOf(cut),
      blockBytes: blockBytes(variable),
      ipu: program.groups[group].ipu,
      // A copy, since the program is not the user's to change.
      tiles: tiles.slice(),
      starts,
      live: intervals[id],
    };
  });
}

function tilesProfile(
  program: Program,
  ipu: number,
  steps: readonly StepProfile[],
  variables: readonly VariableProfile[],
): TilesProfile {
  const count = tileLimit(program);
  const inRole = (role: VariableProfile["role"]): Float64Array =>
    mostLiveByTile(
      variables.filter((variable) => variable.ipu === ipu && variable.role === role),
      count,
      range(Math.max(1, liveness(program).steps.length)),
    );
  const { code, exchangeCode, vertexState } = residentBytes(program)[ipu];
  const used = {
    state: inRole("state"),
    constants: inRole("constant"),
    temporaries: inRole("temporary"),
    code: code.slice(),
    exchangeCode: exchangeCode.slice(),
    vertexState: vertexState.slice(),
    stacks: new Float64Array(count).fill(STACK_BYTES),
  };
  const bytes = program.allocation.tileBytes[ipu].slice();
  const parts = Object.values(used);
  const gaps = bytes.map((all, tile) => parts.reduce((left, part) => left - part[tile], all));
  const [compute, exchange] = [new Float64Array(count), new Float64Array(count)];
  for (const { activity, runs, tileCycles: cycles, ipu: where } of steps) {
    if (where !== ipu || activity === "hostIo") continue;
    const total = activity === "compute" ? compute : exchange;
    for (let tile = 0; tile < count; tile++) total[tile] += runs * cycles[tile];
  }
  return {
    bytes,
    memory: { ...used, gaps },
    computeCycles: compute.map(Math.round),
    exchangeCycles: exchange.map(Math.round),
  };
}

export function detailsOf(program: Program, report: Report, branches?: readonly BranchCount[]): Details {
  const rowOf = new Map(report.ops.map((op, row) => [opKey(op), row]));
  const rows = program.ops.map((op) => rowOf.get(opKey(op)));
  const numbered = numberedSteps(program);
  const indices = new Map<Step, number>(numbered.steps.map((step, number) => [step, number]));
  const counts = stepCounts(program, branches);
  const steps = numbered.steps.map((step) =>
    stepProfile(step, counts.get(step) ?? 0, rows[step.op] ?? 0, program),
  );
  const variables = variableProfiles(program, rows);
  return {
    groups: program.groups.map((group) => ({ ...group })),
    steps,
    order: numbered.order,
    dataflow: dataflowOf(program, numbered).map(([from, to]) => ({
      from: rows[from] ?? 0,
      to: rows[to] ?? 0,
    })),
    timeline: timeline(program, branches).map(({ step, trips, groups, start, end }) =>
      trips === undefined ? { step: indices.get(step), groups, start, end } : { trips, groups, start, end },
    ),
    tiles: range(ipuCount(program)).map((ipu) => tilesProfile(program, ipu, steps, variables)),
    variables,
  };
}
