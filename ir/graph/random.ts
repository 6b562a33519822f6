// Random bits as graph nodes: a hash of a key and each element's logical index, so that they do not
// depend on the mapping. The DSL and compiler passes both build them from here.

import { array } from "../base/array.js";
import type { DType } from "../base/dtype.js";
import type { ScalarOp } from "../base/scalar-ops.js";
import { product, type Shape, stridesOf } from "../base/shape.js";
import type { AddNode } from "./add-node.js";
import type { State } from "./graph.js";
import { StateCell } from "./state.js";

/** The state of a graph's random numbers: the seed, and the number of micro batches run. */
export function randomState(): State {
  const cell = new StateCell(({ seed }) => array([(seed ^ Math.floor(seed / 2 ** 32)) >>> 0, 0], [2], "u32"));
  return { key: "$random", type: { dtype: "u32", shape: [2] }, role: "random", cell };
}

/** 2³² divided by the golden ratio: odd, so its multiples run through every u32. */
const GOLDEN = 0x9e3779b9;

/** Keys are u32 scalars. Work on them is done once for an op, not for each element. */
export class RandomBits<V> {
  constructor(private readonly add: AddNode<V>) {}

  /** The random state for the next micro batch. */
  advance(state: V): V {
    return this.map("add", state, this.add({ kind: "constant", value: array([0, 1], [2], "u32") }, []));
  }

  /** The key of this micro batch on this replica. */
  baseKey(state: V): V {
    const [seed, step] = [0, 1].map((i) =>
      this.add({ kind: "reshape", shape: [] }, [
        this.add({ kind: "slice", start: [i], step: [1], shape: [1] }, [state]),
      ]),
    );
    const replica = this.cast(this.add({ kind: "replicaIndex" }, []), "u32");
    return [step, replica].reduce(
      (key, word) => this.mix(this.map("add", key, word), []),
      this.derive(seed, 0),
    );
  }

  /** An unrelated key for each number. */
  derive(key: V, number: number): V {
    return this.mix(this.map("add", key, this.word(Math.imul(number + 1, GOLDEN) >>> 0, [])), []);
  }

  /** A u32 for each element. With `draw`, the number that `key` was derived by, a tile's generator may supply them. */
  bits(key: V, shape: Shape, draw?: number): V {
    if (product(shape) === 0) return this.word(0, shape);
    const strides = stridesOf(shape);
    // The key goes in twice: were it only added, two ops would give shifted copies of one sequence.
    const counter = shape.reduce(
      (total: V, size, axis) => {
        if (size === 1) return total;
        const index = this.cast(this.add({ kind: "iota", shape, axis }, []), "u32");
        return this.map(
          "add",
          total,
          this.map("mul", index, this.word(Math.imul(strides[axis], GOLDEN) >>> 0, shape)),
        );
      },
      this.spread(key, shape),
    );
    return this.mix(counter, shape, this.spread(this.derive(key, 0), shape), draw);
  }

  /** An f32 in [0, 1) for each element, with 24 random bits. */
  uniform(key: V, shape: Shape, draw?: number): V {
    const top = this.cast(this.map("shr", this.bits(key, shape, draw), this.word(8, shape)), "f32");
    return this.map("mul", top, this.word(2 ** -24, shape, "f32"));
  }

  /** A bijection with full avalanche. The shifts and factors are those of Chris Wellons's "lowbias32". */
  private mix(x: V, shape: Shape, salt?: V, draw?: number): V {
    const fold = (y: V, shift: number): V => this.map("xor", y, this.map("shr", y, this.word(shift, shape)));
    const half = this.map("mul", fold(x, 16), this.word(0x7feb352d, shape));
    const salted = salt === undefined ? half : this.map("xor", half, salt);
    const mixed = this.map("mul", fold(salted, 15), this.word(0x846ca68b, shape));
    const top = this.map("shr", mixed, this.word(16, shape));
    return this.add({ kind: "map", fn: "xor", ...(draw !== undefined && { draw }) }, [mixed, top]);
  }

  private map(fn: ScalarOp, a: V, b: V): V {
    return this.add({ kind: "map", fn }, [a, b]);
  }

  private cast(x: V, to: DType): V {
    return this.add({ kind: "map", fn: "cast", to }, [x]);
  }

  private word(value: number, shape: Shape, dtype: DType = "u32"): V {
    return this.spread(this.add({ kind: "constant", value: array([value], [], dtype) }, []), shape);
  }

  spread(scalar: V, shape: Shape): V {
    if (shape.length === 0) return scalar;
    return this.add({ kind: "broadcast", shape }, [
      this.add({ kind: "reshape", shape: shape.map(() => 1) }, [scalar]),
    ]);
  }
}
