// Joins independent work of one kind into one step, so that it shares a sync. A step moves no further
// than the start of its epoch unless it is a tiny exchange, and only past steps that it does not depend on.

import type { Action, Schedule, Sequence, Step } from "../../ir/program/program.js";
import { accessesOf, isAction, mapChildren, mapEntries } from "../../ir/program/walk.js";
import { blockBytes } from "../cost/resident.js";
import type { Emitted } from "../emit/emit.js";

/** A step looks back no further than this, so that a long epoch takes linear time. */
const MOST_PASSED = 64;
/** Moving a compute step makes its results live for longer. One whose results take more of a tile than this stays where it was mapped. */
const MOST_MOVED_SHARE = 1 / 32;
/** Nor does an exchange pass any other kind of step if it fills more of a tile than this: the mapped graph's bytes would be far too low. */
const MOST_MOVED_EXCHANGE_SHARE = 1 / 16;
/** An exchange of blocks this small is nearly all sync, and its results take no room to speak of. So it may join that of any earlier op. */
const TINY_BYTES = 256;

interface Slot {
  step: Step;
  readonly epoch?: number;
  readonly reads: Set<number>;
  readonly writes: Set<number>;
}

function merged(earlier: Step, later: Action): Step {
  if (earlier.kind === "compute" && later.kind === "compute")
    return { ...earlier, vertices: [...earlier.vertices, ...later.vertices] };
  const { transfers } = earlier as Extract<Step, { kind: "exchange" }>;
  return {
    ...earlier,
    transfers: [...transfers, ...(later as Extract<Step, { kind: "exchange" }>).transfers],
  } as Step;
}

function joinSequence(sequence: Sequence, program: Emitted): Step[] {
  const slots: Slot[] = [];
  for (const given of sequence) {
    const step = mapChildren(given, (inner) => joinSequence(inner, program));
    const { epoch, sideBySide } = program.epochs.get(given) ?? {};
    const { reads, writes } = accessesOf(step, program);
    const own: Slot = { step, epoch, reads: new Set(reads), writes: new Set(writes) };
    const inward = step.kind === "stream" && program.ports[step.port].direction === "in";
    if (!isAction(step) || !(inward || step.kind === "compute" || step.kind === "exchange")) {
      slots.push(own);
      continue;
    }
    const writesOver = (share: number): boolean =>
      !sideBySide &&
      writes.some((id) => blockBytes(program.variables[id]) > share * program.target.tileBytes);
    const reach = step.kind === "compute" && writesOver(MOST_MOVED_SHARE) ? 0 : MOST_PASSED;
    const isLargeExchange = step.kind === "exchange" && writesOver(MOST_MOVED_EXCHANGE_SHARE);
    const isTiny =
      step.kind === "exchange" && writes.every((id) => blockBytes(program.variables[id]) <= TINY_BYTES);
    let earliest = slots.length;
    let partner: Slot | undefined;
    for (; earliest > Math.max(0, slots.length - reach); earliest--) {
      const slot = slots[earliest - 1];
      const other = slot.step;
      if ((slot.epoch !== epoch && !isTiny) || !isAction(other) || other.group !== step.group) break;
      if (isLargeExchange && other.kind !== "exchange") break;
      if (
        reads.some((id) => slot.writes.has(id)) ||
        writes.some((id) => slot.writes.has(id) || slot.reads.has(id))
      )
        break;
      if (other.kind === step.kind && !inward && (sideBySide || isTiny || other.op === step.op))
        partner = slot;
    }
    if (partner) {
      partner.step = merged(partner.step, step);
      for (const id of reads) partner.reads.add(id);
      for (const id of writes) partner.writes.add(id);
    }
    // Going early lets the exchange that follows join one that is already there.
    else slots.splice(step.kind === "exchange" ? slots.length : earliest, 0, own);
  }
  return slots.map(({ step }) => step);
}

export function joinSteps(emitted: Emitted): Schedule {
  const { epochs: _, functions, entries, ...rest } = emitted;
  const join = (sequence: Sequence): Step[] => joinSequence(sequence, emitted);

  return {
    ...rest,
    functions: functions.map(join),
    entries: mapEntries(entries, join),
  };
}
