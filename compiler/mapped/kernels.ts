// Turns vertices into kernels. Equal ones become one object, on which prices and backends cache their work.
import { wideType } from "../../ir/base/dtype.js";
import type { VariableId } from "../../ir/program/program.js";
import { inPlace } from "../../ir/vertex/in-place.js";
import type { VertexType } from "../../ir/vertex/ir.js";
import type { Access, Block, BoundVertex } from "../../ir/vertex/kinds/bound.js";
import { type Nest, nestVertex, type Term } from "../../ir/vertex/kinds/nest.js";
import type { Kernel } from "./graph.js";
import { hashOf, type Memo } from "./memo.js";

/** A kernel, and the variable on each of its edges. */
export interface KernelUse {
  readonly kernel: Kernel;
  readonly variables: readonly VariableId[];
}

const typeHashes = new WeakMap<VertexType, number>();

/** A key is long, so it is hashed once. */
export function hashOfType(type: VertexType): number {
  if (!typeHashes.has(type)) typeHashes.set(type, hashOf(type.key));
  return typeHashes.get(type) as number;
}

function internKernel(memo: Memo, { type, tiles, blocks, fields, overwritable }: Kernel): Kernel {
  return memo.get("kernel", [hashOfType(type), tiles, blocks, fields, overwritable], () => ({
    type: memo.get("vertex type", [hashOfType(type)], () => type),
    tiles,
    blocks,
    fields,
    overwritable,
  }));
}

export function vertexKernel(memo: Memo, tiles: Int32Array, { operands, ...vertex }: BoundVertex): KernelUse {
  return {
    kernel: internKernel(memo, { ...vertex, tiles, blocks: operands.map(({ blocks }) => blocks) }),
    variables: operands.map(({ variable }) => variable),
  };
}

/** Expressions as plain data, with leaves and shared terms as numbers. */
export function structureOf<Leaf>(roots: readonly Term<Leaf>[], leaves: readonly Leaf[]): unknown[] {
  const numbers = new Map<Term<Leaf>, number>();
  const structure: unknown[] = [];
  const numberOf = (term: Term<Leaf>): number => {
    const known = numbers.get(term);
    if (known !== undefined) return known;
    if (term.kind === "leaf") structure.push(term.kind, term.dtype, leaves.indexOf(term.leaf));
    else if (term.kind === "literal") structure.push(term.kind, term.dtype, term.value);
    else
      structure.push(
        term.kind,
        term.dtype,
        term.fn,
        "inHalves" in term && term.inHalves,
        ...term.args.map(numberOf),
      );
    numbers.set(term, numbers.size);
    return numbers.size - 1;
  };
  return [structure, roots.map(numberOf)];
}

/** Writing a nest's vertex takes time, so it is done once for each structure. */
export function nestKernel<Leaf>(memo: Memo, tiles: Int32Array, nest: Nest<Leaf>): KernelUse {
  const slots: VariableId[] = [];
  const slotted = ({ variable, dtype, blocks }: Block): Block => ({
    variable: slots.push(variable) - 1,
    dtype,
    blocks,
  });
  const leaves = [...nest.sources.keys()];
  const sources = [...nest.sources.values()].map(({ offset, strides, block }) => ({
    offset,
    strides,
    block: block && slotted(block),
  }));
  const outputs = nest.outputs.map(({ term, block }) => ({ term, block: slotted(block) }));
  const structure = structureOf(
    outputs.map(({ term }) => term),
    leaves,
  );
  const question = [{ ...nest, sources, outputs: outputs.map(({ block }) => block) }, structure];
  const vertex = memo.get("nest", question, () => {
    const byLeaf = new Map(leaves.map((leaf, i) => [leaf, sources[i]]));
    const written = nestVertex({ ...nest, sources: byLeaf, outputs });
    return { written, onTiles: new Map<Int32Array, KernelUse>() };
  });
  if (!vertex.onTiles.has(tiles)) vertex.onTiles.set(tiles, vertexKernel(memo, tiles, vertex.written));
  const { kernel, variables } = vertex.onTiles.get(tiles) as KernelUse;
  return { kernel, variables: variables.map((slot) => slots[slot]) };
}

/** The kernel that writes `from`, made to update `to`, which it reads. Undefined if it cannot. */
export function updatingInPlace(
  memo: Memo,
  { kernel, variables }: KernelUse,
  from: VariableId,
  to: VariableId,
): KernelUse | undefined {
  const { type, blocks, overwritable } = kernel;
  const edgesOn = (id: VariableId): number[] =>
    variables.flatMap((variable, edge) => (variable === id ? [edge] : []));
  const [reads, [written]] = [edgesOn(to), edgesOn(from)];
  if (type.form !== "loops" || written === undefined) return undefined;
  const updated = memo.get(
    "in place",
    [hashOfType(type), kernel.tiles, blocks, kernel.fields, overwritable, reads, written],
    () => {
      const blockForBlock = (edge: number): boolean =>
        blocks[edge].every((block, i) => block === blocks[written][i]);
      if (!reads.every((edge) => overwritable.includes(edge) && blockForBlock(edge))) return undefined;
      const kept = variables.map((_, edge) => edge).filter((edge) => !reads.includes(edge));
      return internKernel(memo, {
        ...kernel,
        type: inPlace(type, new Map(reads.map((edge) => [edge, written]))),
        blocks: kept.map((edge) => blocks[edge]),
        overwritable: overwritable.filter((edge) => kept.includes(edge)).map((edge) => kept.indexOf(edge)),
      });
    },
  );
  return (
    updated && {
      kernel: updated,
      variables: variables.filter((id) => id !== to).map((id) => (id === from ? to : id)),
    }
  );
}

/** Writes every element of `to`, in the order of loops of `sizes`. The types may differ if the values fit both. */
export function copyNest(from: Access, to: Block, sizes: readonly number[]): Nest<0> {
  const { dtype } = to;
  const leaf: Term<0> = { kind: "leaf", dtype: from.dtype, leaf: 0 };
  // Floats need no cast, and one would take an infinity to NaN.
  const term: Term<0> =
    dtype === from.dtype || wideType(dtype) === "f32"
      ? leaf
      : { kind: "map", dtype, fn: "cast", args: [leaf] };
  return {
    loops: sizes.map((count) => ({ count, reduced: false })),
    sources: new Map([[0, { offset: from.offset, strides: from.strides, block: from }]]),
    outputs: [{ term, block: to }],
  };
}

/** `count` consecutive numbers from `first + start`, which wrap round after `period`. */
export function column(memo: Memo, count: number, first = 0, start = 0, period = count): Int32Array {
  return memo.get("column", [count, first, start, period], () => {
    const numbers = new Int32Array(count);
    for (let i = 0; i < count; i++) numbers[i] = first + ((start + i) % period);
    return numbers;
  });
}
