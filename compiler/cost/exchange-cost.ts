// Cycles and code of the on-chip exchange. docs/accuracy.md lists the sources in brackets.
import { bytesOf } from "../../ir/base/dtype.js";
import { ceilDiv, sum } from "../../ir/base/shape.js";
import type { Boxes, BoxShape, Schedule, Transfer, Variable } from "../../ir/program/program.js";
import type { Target } from "../../ir/program/target.js";
import { elementsIn } from "../../ir/program/walk.js";
import type { Limits } from "../mapped/limits.js";

/** A tile sends one word and receives one word in a cycle, however far they go. [CIT 4.1] */
const WORD_BYTES = 4;

/** An exchange of next to nothing takes 264 cycles on Mk1 [CIT 4.1] and 237 on Mk2 [STK]. */
const FIXED_CYCLES = { mk1: { sync: 107, latency: 157 }, mk2: { sync: 126, latency: 111 } } as const;

/** A send, a change of sender and a change of address are one instruction each. [STK] */
const INSTRUCTION_BYTES = 4;
/** One instruction sends this many words, and each further one up to `LONG_SEND_WORDS`. [STK] */
const SHORT_SEND_WORDS = 64;
const LONG_SEND_WORDS = 4096;

/** Code stays on a tile for good, so while memory is plentiful searches count each byte of it as this many cycles. */
export const CYCLES_PER_CODE_BYTE = 1;

export function isCodeCostly({ cyclesPerCodeByte }: Pick<Limits, "cyclesPerCodeByte">): boolean {
  return cyclesPerCodeByte > CYCLES_PER_CODE_BYTE;
}

/** What the instruction for one more contiguous run is worth, at some price of code. */
export function runCyclesAt(cyclesPerCodeByte: number): number {
  return INSTRUCTION_BYTES * cyclesPerCodeByte;
}

export const RUN_CYCLES = runCyclesAt(CYCLES_PER_CODE_BYTE);

/** What bytes add to a phase that is under way anyway. */
export function transferredCycles(bytes: number): number {
  return bytes / WORD_BYTES;
}

export function syncCycles(target: Target): number {
  return FIXED_CYCLES[target.generation].sync;
}

/** A whole phase, sync included, in which no tile sends or receives more than `busiestBytes`. Paired bytes count half. */
export function exchangeCycles(target: Target, busiestBytes: number): number {
  const { sync, latency } = FIXED_CYCLES[target.generation];
  return sync + latency + ceilDiv(busiestBytes, WORD_BYTES);
}

/** What each tile of the IPU does in one exchange. */
export interface Traffic {
  /** How long its lanes are busy, as bytes at the plain rate. */
  readonly sending: Float64Array;
  readonly receiving: Float64Array;
  readonly codeBytes: Float64Array;
  /** Summed over all receivers. */
  readonly bytesMoved: number;
}

/** The elements in each contiguous run on one side of a box, which is sent in its loop order. */
function runOf(shape: BoxShape, side: "from" | "to"): number {
  let run = shape.run;
  for (const loop of shape.loops.toReversed()) {
    if (loop.count > 1 && loop[side] !== run) break;
    run *= loop.count;
  }
  return run;
}

export interface BoxCost {
  readonly bytes: number;
  /** Its runs are whole pairs of words, so neighbouring receivers can share them. */
  readonly pairs: boolean;
  readonly sendCode: number;
  readonly receiveCode: number;
}

export function boxCost(shape: BoxShape, elementBytes: number, target: Target): BoxCost {
  const [elements, sent, received] = [elementsIn(shape), runOf(shape, "from"), runOf(shape, "to")];
  const words = (sent * elementBytes) / WORD_BYTES;
  const instructions = 1 + (words > SHORT_SEND_WORDS ? ceilDiv(words, LONG_SEND_WORDS) : 0);
  return {
    bytes: elements * elementBytes,
    pairs: target.generation === "mk2" && (Math.min(sent, received) * elementBytes) % (2 * WORD_BYTES) === 0,
    sendCode: (elements / sent) * instructions * INSTRUCTION_BYTES,
    receiveCode: (1 + elements / received) * INSTRUCTION_BYTES,
  };
}

type Blocks = Pick<Variable, "tiles" | "partOf" | "parts">;

const pairings = new WeakMap<Int32Array, { tiles: Int32Array; paired: Uint8Array }>();

/** For each part, whether all its blocks lie on pairs of neighbouring tiles, 2i and 2i + 1. */
export function pairedParts(variable: Blocks, tileCount: number): Uint8Array {
  const { tiles, partOf, parts } = variable;
  if (!partOf) return new Uint8Array(parts);
  if (pairings.get(partOf)?.tiles !== tiles)
    pairings.set(partOf, { tiles, paired: findPairs(tiles, partOf, parts, tileCount) });
  return (pairings.get(partOf) as { paired: Uint8Array }).paired;
}

function findPairs(tiles: Int32Array, partOf: Int32Array, parts: number, tileCount: number): Uint8Array {
  const paired = new Uint8Array(parts);
  // Each tile's blocks are chained, since a tile may hold several.
  const first = new Int32Array(tileCount + 1).fill(-1);
  const next = new Int32Array(tiles.length);
  for (let block = 0; block < tiles.length; block++) {
    next[block] = first[tiles[block]];
    first[tiles[block]] = block;
  }
  paired.fill(1);
  for (let block = 0; block < tiles.length; block++) {
    let other = first[tiles[block] ^ 1];
    while (other >= 0 && partOf[other] !== partOf[block]) other = next[other];
    if (other < 0) paired[partOf[block]] = 0;
  }
  return paired;
}

/**
 * A multicast costs its sender no more than one copy. On Mk2, neighbours that both take a stream
 * take it at twice the rate, while the sender borrows its own neighbour's lane. [STK]
 */
function measure(boxes: Boxes, source: Variable, destination: Variable, target: Target): Traffic {
  const [sending, receiving, codeBytes] = [0, 1, 2].map(() => new Float64Array(target.tiles));
  const shapes = boxes.shapes.map((shape) => boxCost(shape, bytesOf(source.dtype), target));
  const paired = pairedParts(destination, target.tiles);
  // Totals by part first, so that the work is boxes plus blocks and not their product.
  const [partBytes, partBusy, partCode] = [0, 1, 2].map(() => new Float64Array(destination.parts));
  const { shape, fromPart, toPart } = boxes;
  const senders = source.tiles;
  for (let box = 0; box < shape.length; box++) {
    const { bytes, pairs, sendCode, receiveCode } = shapes[shape[box]];
    const sender = senders[fromPart[box]];
    const part = toPart[box];
    const busy = pairs && paired[part] ? bytes / 2 : bytes;
    sending[sender] += busy;
    if (busy < bytes) sending[sender ^ 1] += busy;
    codeBytes[sender] += sendCode;
    partBytes[part] += bytes;
    partBusy[part] += busy;
    partCode[part] += receiveCode;
  }
  const { tiles, partOf } = destination;
  let bytesMoved = 0;
  for (let block = 0; block < tiles.length; block++) {
    const part = partOf ? partOf[block] : block;
    receiving[tiles[block]] += partBusy[part];
    codeBytes[tiles[block]] += partCode[part];
    bytesMoved += partBytes[part];
  }
  return { sending, receiving, codeBytes, bytesMoved };
}

/** Repeated layers have the same boxes between the same tiles, and are measured once. */
const measured = new WeakMap<Boxes, { ends: readonly unknown[]; traffic: Traffic }[]>();

type Machine = Pick<Schedule, "target" | "variables">;

function trafficOfOne({ from, to, boxes }: Transfer, { target, variables }: Machine): Traffic {
  const [source, destination] = [variables[from], variables[to]];
  const ends = [target, source.dtype, source.tiles, destination.tiles, destination.partOf];
  const known = measured.get(boxes) ?? [];
  measured.set(boxes, known);
  let found = known.find((other) => other.ends.every((end, i) => end === ends[i]));
  if (!found) {
    found = { ends, traffic: measure(boxes, source, destination, target) };
    known.push(found);
  }
  return found.traffic;
}

export function trafficOf(transfers: readonly Transfer[], program: Machine): Traffic {
  const all = transfers.map((transfer) => trafficOfOne(transfer, program));
  if (all.length === 1) return all[0];
  const total = (lane: "sending" | "receiving" | "codeBytes"): Float64Array => {
    const sums = new Float64Array(program.target.tiles);
    for (const { [lane]: values } of all)
      for (let tile = 0; tile < sums.length; tile++) sums[tile] += values[tile];
    return sums;
  };
  const bytesMoved = sum(all.map((traffic) => traffic.bytesMoved));
  return {
    sending: total("sending"),
    receiving: total("receiving"),
    codeBytes: total("codeBytes"),
    bytesMoved,
  };
}
