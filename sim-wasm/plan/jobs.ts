// The host's view of a program's work. A job is one step's work of one kind, cut into units that
// are independent of each other. It says which blocks each unit touches, and can write the records
// for any of its units once the blocks have addresses.
import { counting } from "../../ir/base/columns.js";
import { roundUp } from "../../ir/base/shape.js";
import type { Boxes, PortId } from "../../ir/program/program.js";
import type { Records } from "./records.js";

/** Equal blocks of host memory: a variable's parts, a port's slice, or a matmul's unpacked operand. */
export class Store {
  /** The bytes from one block to the next when they lie side by side. */
  readonly pitch: number;
  /** Set when the blocks are only names for places in another store. */
  alias?: { readonly of: Store; readonly blocks: Int32Array; readonly offsets: Int32Array };
  private placed?: Uint32Array;

  constructor(
    readonly blocks: number,
    readonly blockBytes: number,
    /** A "local" value is needed within one segment only. A "slice" is too, but JavaScript touches it. */
    public kind: "local" | "slice" | "lasting",
    /** Checked mode's name for the variable; otherwise 0. */
    readonly tag = 0,
  ) {
    this.pitch = roundUp(blockBytes, 8);
  }

  /** With a gap, so that stores of round sizes do not all start in one set of the host's cache. */
  get bytes(): number {
    return roundUp(this.blocks * this.pitch, 64) + 64;
  }

  get addresses(): Uint32Array {
    if (this.alias && !this.placed) {
      const { of, blocks, offsets } = this.alias;
      const source = of.addresses;
      this.placed = new Uint32Array(this.blocks);
      for (let block = 0; block < this.blocks; block++)
        this.placed[block] = source[blocks[block]] + offsets[block];
    }
    return this.placed as Uint32Array;
  }

  set addresses(addresses: Uint32Array) {
    this.placed = addresses;
  }

  placeAt(start: number): void {
    this.placed = new Uint32Array(this.blocks);
    for (let block = 0; block < this.blocks; block++) this.placed[block] = start + block * this.pitch;
  }
}

/** Unit i works on block `blocks[i]`. */
export interface Operand {
  readonly store: Store;
  readonly blocks: Int32Array;
}

export interface Access extends Operand {
  readonly writes: boolean;
  /** The unit that touches each of `blocks`, where a unit touches several. */
  readonly units?: Int32Array;
}

/** Bytes `start` to `end` of a port's slice, which JavaScript moves before or after the job. */
export interface Staging {
  readonly port: PortId;
  readonly store: Store;
  readonly start: number;
  readonly end: number;
  /** An outward port that leaves gaps, which must keep what other ports have put there. */
  readonly partial: boolean;
}

export interface Job {
  readonly units: number;
  /** Rough nanoseconds for each unit. They decide only how work is shared between threads. */
  readonly cost: number | Float32Array;
  readonly accesses: readonly Access[];
  readonly staging?: Staging;
  /** It may stop the run, so it must run only where the program says. */
  readonly mayFault?: boolean;
  /** Set when all it does is fill each block of a store with one run of another. */
  readonly copies?: { readonly to: Store; readonly alias: NonNullable<Store["alias"]> };
  /** Set when it reads `from` by boxes, and nothing else. */
  readonly reads?: { readonly from: Store; readonly boxes: Boxes };
  /** Set when it can do less, given that `readers` are all that is ever read of `output`. */
  readonly trimming?: { readonly output: Store; trimmed(readers: readonly Boxes[]): Job };
  /** `units` ascend. */
  write(records: Records, units: Int32Array): void;
}

/** The first position of each value. */
export function firstOfEach(values: Int32Array, limit: number): Int32Array {
  const seen = new Uint8Array(limit);
  return counting(values.length).filter((i) => !seen[values[i]] && ++seen[values[i]]);
}
