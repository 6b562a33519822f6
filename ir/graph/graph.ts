// The static graph: plain data, over a few primitives. Everything else is composed from them.

import type { HostArray } from "../base/array.js";
import { isRecord } from "../base/checks.js";
import type { DType, FloatType } from "../base/dtype.js";
import type { Combiner, ScalarOp } from "../base/scalar-ops.js";
import type { Shape, TensorType } from "../base/shape.js";
import type { Tag, tag } from "../base/tag.js";
import type { LoopVertex } from "../vertex/ir.js";
import type { StateCell } from "./state.js";

/** An index into the `types` of the body that defines the value. */
export type ValueId = number;

export type OutputMode = "all" | "final" | "sum" | { readonly every: number };

/** Into how many parts each axis of a product is cut. The planner chooses those left out. */
export interface Split {
  readonly batch?: number;
  readonly m?: number;
  readonly k?: number;
  readonly n?: number;
}

/**
 * Where a tensor lies. `parts` cuts each axis into that many blocks; without it the elements are
 * spread in row-major order. `tiles` takes the blocks in turn; without it all tiles do.
 */
export type Mapping = "linear" | { readonly parts?: readonly number[]; readonly tiles?: readonly number[] };

/** How to map a matmul or convolution. These change its cost and, rounding aside, no value. */
export interface PlanOptions {
  /** Over tiles. For a convolution, batch is its groups, m its positions, k and n its channels in and out. */
  readonly split?: Split;
  /** Over time, in slices. */
  readonly serialSplit?: Split;
  readonly partials?: FloatType;
  readonly availableMemoryProportion?: number;
}

/** Sliding windows over the trailing axes: one entry for each such axis. */
export interface Window {
  readonly strides: readonly number[];
  readonly dilation: readonly number[];
}

/** From 0 up to `count`, and `ignored`. */
export interface IndexRange {
  readonly count: number;
  readonly ignored?: number;
}

export type Op =
  // Sources and sinks. They stand only in a graph's main body.
  | { readonly kind: "input"; readonly name: string }
  | { readonly kind: "output"; readonly name: string; readonly mode?: OutputMode }
  /** A state variable's value before this micro batch's assignments. One node for each key. */
  | { readonly kind: "state"; readonly key: string; readonly part?: StatePart }
  /** Sets a state variable after every micro batch, or after each accumulated step. One for each key. */
  | { readonly kind: "assign"; readonly key: string; readonly every: "microBatch" | "step" }
  /**
   * The sum of its operand over the micro batches of a step and over `groups` of replicas (by default
   * all), divided by their number for a mean. Only assignments of every step may depend on it.
   * The compiler may add a second operand: the random key with which an f16 sum is rounded stochastically.
   */
  | {
      readonly kind: "accumulate";
      readonly reduction: "mean" | "sum";
      readonly dtype: DType;
      readonly groups?: ReplicaGroups;
    }
  | { readonly kind: "constant"; readonly value: HostArray }
  /** Each element's index along `axis`, as i32. */
  | { readonly kind: "iota"; readonly shape: Shape; readonly axis: number }
  /** An i32 scalar. */
  | { readonly kind: "replicaIndex" }
  /** Operands have one shape; broadcasts are explicit. `to` is the result type of a cast or bitcast. */
  | {
      readonly kind: "map";
      readonly fn: ScalarOp;
      readonly to?: DType;
      /** Marks the last step of a hash that gives random bits. Two with the same key have the same number. */
      readonly draw?: number;
    }
  /** Drops `axes`, which ascend. */
  | { readonly kind: "reduce"; readonly fn: Combiner; readonly axes: readonly number[] }
  /** Inclusive. */
  | { readonly kind: "scan"; readonly fn: Combiner; readonly axis: number }
  /** Stable, along the last axis, NaN greatest. Gives the first `keep` values and their i32 indices. */
  | { readonly kind: "sort"; readonly descending: boolean; readonly keep: number }
  /** Each list pairs [left axis, right axis]. The result has the batch axes, then the left's others, then the right's. */
  | { readonly kind: "dot"; readonly batch: readonly AxisPair[]; readonly contract: readonly AxisPair[] }
  /**
   * [N, G, C, ...space] by [G, O, C, ...kernel] gives [N, G, O, ...], without padding: that, and the
   * input dilation of a transposed convolution, are a `pad` before it. With the groups an axis of
   * their own, both gradients are this op again.
   */
  | ({ readonly kind: "conv" } & Window)
  /** [...lead, ...space] gives [...lead, ...positions, ...size]. Pooling is a `reduce` of it. */
  | ({ readonly kind: "windows"; readonly size: Shape } & Window)
  /** Table [...B, R, ...C] and i32 indices [...B, ...L] give [...B, ...L, ...C]. Out of range gives zero. */
  | {
      readonly kind: "gather";
      readonly batchRank: number;
      /** The indices again, where they are a constant vector in range. The rows then move by exchange alone. */
      readonly rows?: readonly number[];
      /** The compiler has made the indices, and none is out of range. */
      readonly inRange?: boolean;
    }
  /** Table, indices and updates, shaped as for `gather`. Applied in index order; out of range is dropped. */
  | { readonly kind: "scatter"; readonly batchRank: number; readonly fn: Combiner | "set" }
  | { readonly kind: "reshape"; readonly shape: Shape }
  /** Axis i of the result is axis `order[i]` of the operand. */
  | { readonly kind: "transpose"; readonly order: readonly number[] }
  /** Steps are positive. */
  | {
      readonly kind: "slice";
      readonly start: readonly number[];
      readonly step: readonly number[];
      readonly shape: Shape;
    }
  | { readonly kind: "concat"; readonly axis: number }
  /** Puts `value` before, after and between the elements of each axis. No count is negative. */
  | {
      readonly kind: "pad";
      readonly before: readonly number[];
      readonly after: readonly number[];
      readonly between: readonly number[];
      readonly value: number;
    }
  /** Keeps the rank and stretches axes of size 1. */
  | { readonly kind: "broadcast"; readonly shape: Shape }
  | { readonly kind: "reverse"; readonly axes: readonly number[] }
  /**
   * Identities. "stopGradient" ends a gradient; "checkpoint" is kept when its neighbours are
   * recomputed; "barrier" is never optimised away, merged with its twin or fused across. "indices" has
   * the `range` that its operand must lie in, which a run checks if it can compute them from its inputs.
   * "fits" has a second operand, which is false where the first stands for a 64-bit integer and has wrapped.
   */
  | {
      readonly kind: "mark";
      readonly mark: "stopGradient" | "checkpoint" | "barrier" | "indices" | "fits";
      readonly range?: IndexRange;
    }
  | { readonly kind: "mapTo"; readonly mapping: Mapping }
  /** Calls of one body object share its code. */
  | { readonly kind: "call"; readonly body: Body }
  /**
   * The body's results replace its first parameters, which are the node's results; the other
   * operands stay as they are. It runs `trips` times or, without `trips`, while the first carried
   * value, a bool scalar, is true.
   */
  | { readonly kind: "loop"; readonly body: Body; readonly trips?: number; readonly slices?: LoopSlices }
  /** The first operand is a bool scalar. Both bodies take the others. */
  | { readonly kind: "cond"; readonly ifTrue: Body; readonly ifFalse: Body }
  /**
   * Within each group of n replicas: allReduce sums; allGather stacks on a new axis 0; reduceScatter
   * sums [n, ...] and keeps the replica's own row; allToAll swaps row j of member i with row i of member j.
   * Each operand gives a result.
   */
  | {
      readonly kind: "collective";
      readonly fn: "allReduce" | "allGather" | "reduceScatter" | "allToAll";
      readonly groups: ReplicaGroups;
    }
  /** Only the compiler makes these, as it spreads a graph over IPUs and over time. No graph of a user's has one. */
  | ({ readonly kind: "machine" } & MachineAction)
  /** Runs on the host, in program order, whether or not its results are used. */
  | { readonly kind: "host"; readonly fn: HostFunction; readonly results: readonly TensorType[] }
  /**
   * One vertex on each of `tiles`. Axis 0 of every operand and result runs over those tiles, and the
   * rest is row-major. Operands feed the "in" and "inout" edges; "out" and "inout" edges give the results.
   */
  | {
      readonly kind: "vertex";
      readonly type: LoopVertex;
      readonly tiles: readonly number[];
      readonly fields: readonly (number | readonly number[])[];
      readonly results: readonly TensorType[];
    };

/** Makes a loop work through tensors in equal slices, one for each trip. Only the compiler sets it. */
export interface LoopSlices {
  /** For each operand, the axis along which the body sees a slice of it, if any. */
  readonly operandAxes: readonly (number | undefined)[];
  /** The body's last results are not carried. The node's results have them end to end along these axes. */
  readonly resultAxes: readonly number[];
}

/** Makes a state node stand for a part of one of the graph's states. Only the compiler sets it. */
export interface StatePart {
  /** The key of the whole. */
  readonly of: string;
  /** Member i of each group holds the ith run of the rows. */
  readonly shardedOver?: ReplicaGroups;
  /** Where a piece starts in the whole, or in the shard. */
  readonly start?: readonly number[];
}

export type MachineAction =
  /** An identity that brings its operand to the node's IPU. */
  | { readonly action: "transfer" }
  /** An identity that spreads its operand evenly over the tiles, where elementwise work on it then runs. */
  | { readonly action: "spread" }
  /** Member i of each group takes row i of its own operand. */
  | { readonly action: "ownRow"; readonly groups: ReplicaGroups }
  /** The sum of `accumulate` nodes, which therefore all add to one accumulator. That may lie `like` a parameter. */
  | { readonly action: "total"; readonly like?: string }
  /** Empties a queue, or sets to zero a state that the graph does not declare. That may lie `like` a parameter. */
  | { readonly action: "clear"; readonly key: string; readonly like?: string }
  /** Each key is a queue with one `push` and one `pop`, which holds up to `depth` values. */
  | { readonly action: "push"; readonly key: string; readonly depth: number }
  | { readonly action: "pop"; readonly key: string; readonly type: TensorType };

export type OpKind = Op["kind"];
export type OpOf<K extends OpKind> = Extract<Op, { kind: K }>;
export type AxisPair = readonly [number, number];

/** Groups of `size` replicas whose members are `stride` apart: 1 for consecutive ones. */
export interface ReplicaGroups {
  readonly size: number;
  readonly stride: number;
}

/** Each of `count` groups of replicas has a value of its own. */
export interface Grouping extends ReplicaGroups {
  readonly count: number;
}

export interface HostFunction {
  readonly name: string;
  /** Set when all it does is print its operand, which a stored or exported program can do by itself. */
  readonly print?: {
    readonly title: string;
    readonly threshold: number;
    readonly edgeItems: number;
    readonly digits: number;
  };
  /** The message of an `assert`, which checks on the device that all of its bool operand is true. */
  readonly assertion?: string;
  /** Absent for printing and for asserts. */
  readonly run?: (args: HostArray[], replica: number) => HostArray[] | Promise<HostArray[]>;
}

export interface Origin {
  /** The op as the user wrote it, such as "softmax". */
  readonly op: string;
  /** The layer path, `named` scope or ONNX node name; empty outside any. */
  readonly path: string;
  /** Where `path` names a single node, as in ONNX: the layer that the node is in, or empty. */
  readonly layer?: string;
  /** "model.ts:14", or empty. */
  readonly source: string;
  /** Set by the compiler on each product: its name in reports and in the `ops` option. */
  readonly label?: string;
  /** Absent in the forward pass. */
  readonly pass?: "backward" | "recompute" | "update";
}

/** Where and how a node should run. A gradient inherits the stage of its forward node. */
export interface Hints extends PlanOptions {
  readonly stage?: number;
  readonly ipu?: number;
  /** Nodes that share this number are independent products, to run at once on separate tiles. */
  readonly sideBySide?: number;
  /** Forward nodes that share this number are computed again by the backward pass, from their operands. */
  readonly recompute?: number;
}

export interface Node<O extends Op = Op> {
  readonly op: O;
  readonly inputs: readonly ValueId[];
  readonly outputs: readonly ValueId[];
  readonly origin: Origin;
  readonly hints: Hints;
}

/** Nodes in an order that they can run in. A body is closed: it sees only its own values. */
export interface Body {
  readonly types: readonly TensorType[];
  readonly params: readonly ValueId[];
  readonly nodes: readonly Node[];
  readonly results: readonly ValueId[];
}

/** A variable that stays on the device between runs. */
export interface State {
  /** PyTorch's key for a parameter or buffer. Unique in its graph. */
  readonly key: string;
  /** As the graph sees it: the value on one replica. */
  readonly type: TensorType;
  /** A "setting" is a small value that the host changes between runs, such as a learning rate. */
  readonly role: "parameter" | "buffer" | "optimizer" | "random" | "setting";
  /** Replicas in one group share a value, and the cell has a leading axis over the groups. By default all share one. */
  readonly groups?: Grouping;
  readonly cell: StateCell;
}

/** What tsc knows of the inputs and outputs of a graph, or of one run of a program. */
export interface Signature {
  readonly inputs: unknown;
  readonly outputs: unknown;
  readonly training: boolean;
}

/** One micro batch of a model. The compile options decide how many make up a step and a run. */
export interface Graph<
  Input extends string = string,
  Output extends string = string,
  Types extends Signature = Signature,
> {
  readonly [tag]?: Tag<[Types]>;
  readonly inputs: Readonly<Record<Input, TensorType>>;
  readonly outputs: Readonly<Record<Output, TensorType>>;
  /** Inputs whose values decided a shape. A run accepts them only unchanged. */
  readonly frozenInputs?: Readonly<Record<string, HostArray>>;
  /** The names of its entry points, if `entryPoints` made it. Their inputs and outputs are called ENTRY.NAME. */
  readonly entryPoints?: readonly string[];
  /** True for a training step. */
  readonly training: boolean;
  /** @internal */
  readonly states: readonly State[];
  /** @internal */
  readonly body: Body;
}

/** What is said of an op whose "fits" mark fails. */
export const WRAPPED = "overflowed 32 bits, in which the IPU holds the model's 64-bit integers";

export function bodiesOf(op: Op): Body[] {
  if (op.kind === "call" || op.kind === "loop") return [op.body];
  return op.kind === "cond" ? [op.ifTrue, op.ifFalse] : [];
}

/** Whether a node must run even when nothing uses its results. */
export function hasEffect(op: Op): boolean {
  if (op.kind === "output" || op.kind === "assign" || op.kind === "host") return true;
  if (op.kind === "machine") return "key" in op;
  return bodiesOf(op).some((body) => body.nodes.some((node) => hasEffect(node.op)));
}

export function isOp<K extends OpKind>(node: Node | undefined, kind: K): node is Node<OpOf<K>> {
  return node?.op.kind === kind;
}

export function isCheckpoint(node: Node | undefined): boolean {
  return isOp(node, "mark") && node.op.mark === "checkpoint";
}

export function keysInRole(states: readonly State[], role: State["role"]): Set<string> {
  return new Set(states.flatMap((state) => (state.role === role ? state.key : [])));
}

/** For an argument that may come from plain JavaScript. */
export function isGraph(value: unknown): value is Graph {
  return isRecord(value) && isRecord(value.body) && Array.isArray(value.states);
}
