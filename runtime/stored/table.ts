import { bytesIn, HostArray } from "../../ir/base/array.js";
import { type DType, STORAGE } from "../../ir/base/dtype.js";
import type { Shape } from "../../ir/base/shape.js";

/** Stores each thing once, however often it is referred to, so that what was shared is shared again. */
export class Table<Thing, Row> {
  readonly rows: Row[] = [];
  private readonly indices = new Map<Thing, number>();

  /** `store` may add other things first: a row refers only to earlier ones. */
  constructor(private readonly store: (thing: Thing) => Row) {}

  indexOf(thing: Thing): number {
    let index = this.indices.get(thing);
    if (index === undefined) {
      index = this.rows.push(this.store(thing)) - 1;
      this.indices.set(thing, index);
    }
    return index;
  }
}

export type Blocks = Table<ArrayBufferView, Uint8Array>;

export function newBlocks(): Blocks {
  return new Table(bytesIn);
}

export interface StoredArray {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly block: number;
}

export function storeArray({ dtype, shape, data }: HostArray, blocks: Blocks): StoredArray {
  return { dtype, shape, block: blocks.indexOf(data) };
}

export function restoreArray({ dtype, shape, block }: StoredArray, blocks: readonly Uint8Array[]): HostArray {
  return new HostArray(dtype, shape, new STORAGE[dtype](blocks[block].buffer as ArrayBuffer));
}
