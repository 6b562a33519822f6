// The model's layers as a tree, folded where they repeat: "layers.0" to "layers.23" become one layer,
// "layers.[0-23]", and the ops that do the same job in each become one group.
//
// Layers fold when they are siblings, their names differ only in a last number, and their forward
// passes have the same products. Fusion across a layer's edge, or a first layer that needs no gradient
// for its input, therefore does not set one apart.

import type { OpReport } from "../../compiler/cost/report.js";
import { grouped } from "../../ir/base/grouped.js";

export type LayeredOp = Pick<
  OpReport,
  "name" | "kind" | "layer" | "pass" | "source" | "macs" | "sizes" | "cycles"
>;

/** Ops that do one job, each in another copy of a layer or another use of it. */
export interface Repeat {
  readonly name: string;
  readonly ops: readonly number[];
}

export interface Layer {
  readonly name: string;
  /** The end of `name` that tells it from its siblings. */
  readonly label: string;
  /** For each copy, all the ops in it. */
  readonly copies: readonly (readonly number[])[];
  readonly layers: readonly Layer[];
  /** The ops that are in none of `layers`. */
  readonly own: readonly Repeat[];
}

/** A layer before folding. */
interface Scope {
  readonly inner: Map<string, Scope>;
  readonly own: number[];
  readonly all: number[];
}

/** Two names that differ in a number, as "linear1" and "linear2" do, may be chance. */
const LEAST_LOOSE_REPEATS = 3;

/** Each part keeps the separator before it, and an index stays with its list: "h.3", ".attn". */
export function partsOfPath(path: string): string[] {
  return path ? path.split(path.includes("/") ? /(?=\/)/ : /(?=\.(?!\d+(?:\.|$)))/) : [];
}

function scopesOf(ops: readonly LayeredOp[]): Scope {
  const empty = (): Scope => ({ inner: new Map(), own: [], all: [] });
  const root = empty();
  for (const [id, { layer, cycles }] of ops.entries()) {
    if (!cycles) continue;
    let scope = root;
    root.all.push(id);
    for (const part of partsOfPath(layer)) {
      const inner = scope.inner.get(part) ?? empty();
      scope.inner.set(part, inner);
      inner.all.push(id);
      scope = inner;
    }
    scope.own.push(id);
  }
  return root;
}

/** "[0-23]", "[0,2,…,22]" or "[1,4-6]". */
function showIndices(indices: readonly number[]): string {
  const sorted = indices.toSorted((a, b) => a - b);
  const step = sorted[1] - sorted[0];
  if (step > 1 && sorted.length > 4 && sorted.every((index, i) => index === sorted[0] + i * step))
    return `[${sorted[0]},${sorted[1]},…,${sorted.at(-1)}]`;
  const runs = grouped(sorted.entries(), ([i, index]) => index - i).values();
  return `[${[...runs].map((run) => (run.length > 1 ? `${run[0][1]}-${run.at(-1)?.[1]}` : run[0][1])).join()}]`;
}

class LayerFolder {
  constructor(private readonly ops: readonly LayeredOp[]) {}

  fold(copies: readonly Scope[], name: string, label: string): Layer {
    const byPart = grouped(
      copies.flatMap(({ inner }) => [...inner]),
      ([part]) => part,
    );
    const scopesAt = (part: string): Scope[] => (byPart.get(part) ?? []).map(([, scope]) => scope);
    const alike = grouped(byPart.keys(), (part) =>
      JSON.stringify([part.replace(/\d+$/, "#"), this.productsIn(scopesAt(part)[0])]),
    );
    const layers = [...alike.values()].flatMap((parts) => {
      const stem = parts[0].replace(/\d+$/, "");
      const listed = !/\p{L}$/u.test(stem) && this.productsIn(scopesAt(parts[0])[0]).length > 0;
      if (parts.length < (listed ? 2 : LEAST_LOOSE_REPEATS))
        return parts.map((part) => this.fold(scopesAt(part), name + part, part));
      const folded = stem + showIndices(parts.map((part) => Number(part.slice(stem.length))));
      return [this.fold(parts.flatMap(scopesAt), name + folded, folded)];
    });
    const own = copies.length > 1 ? this.acrossCopies(copies, name) : this.acrossUses(copies[0].own);
    return { name, label, copies: copies.map(({ all }) => all), layers, own };
  }

  private productsIn({ all }: Scope): string[] {
    return all
      .map((id) => this.ops[id])
      .filter(({ pass, macs }) => pass === "forward" && macs)
      .map(({ macs, sizes }) => JSON.stringify([macs, sizes]))
      .sort();
  }

  /** Where an op's name says nothing of its layer, the nth op of its sort in one copy matches the nth in another. */
  private acrossCopies(copies: readonly Scope[], layerName: string): Repeat[] {
    const tailOf = ({ name, layer }: LayeredOp): string | undefined =>
      name.startsWith(layer) ? name.slice(layer.length) : undefined;
    const keyed = copies.flatMap(({ own }) =>
      [...grouped(own, (id) => tailOf(this.ops[id]) ?? this.sortOf(id))].flatMap(([key, ids]) =>
        [...grouped(ids, (id) => this.ops[id].kind)].flatMap(([kind, same]) =>
          same.map((id, nth) => ({ id, key: JSON.stringify([key, kind, nth]) })),
        ),
      ),
    );
    return [...grouped(keyed, ({ key }) => key).values()].map((members) => {
      const first = this.ops[members[0].id];
      const name = members.length > 1 ? layerName + (tailOf(first) ?? `/${first.kind}`) : first.name;
      return { name, ops: members.map(({ id }) => id) };
    });
  }

  /** A layer that is used many times, or a model without layers, numbers its ops: "cell#7", "MatMul_12". */
  private acrossUses(ids: readonly number[]): Repeat[] {
    return [...grouped(ids, (id) => this.sortOf(id)).values()].flatMap((ops) =>
      ops.length < LEAST_LOOSE_REPEATS
        ? ops.map((id) => ({ name: this.ops[id].name, ops: [id] }))
        : [{ name: `${this.ops[ops[0]].name} etc.`, ops }],
    );
  }

  private sortOf(id: number): string {
    const { name, kind, source, macs, sizes } = this.ops[id];
    return JSON.stringify([name.replace(/[#_]\d+/g, ""), kind, source, macs, sizes]);
  }
}

function repeatsInside({ layers }: Layer): boolean {
  return layers.some((layer) => layer.copies.length > 1 || repeatsInside(layer));
}

/** Opens the layers that only wrap the model, such as "bert" and "bert.encoder", so that repeats are at the top. */
function unwrapped(layer: Layer, opCount: number): Layer {
  const wraps = (inner: Layer): boolean =>
    inner.copies.length === 1 &&
    (repeatsInside(inner) || (inner.layers.length > 1 && inner.copies[0].length > opCount / 2));
  const opened = layer.layers.filter(wraps).map((inner) => unwrapped(inner, opCount));
  const layers = [...layer.layers.filter((inner) => !wraps(inner)), ...opened.flatMap((each) => each.layers)];
  return {
    ...layer,
    layers: layers.map((inner) => ({ ...inner, label: inner.name })),
    own: [layer, ...opened].flatMap(({ own }) => own),
  };
}

/** The whole model, as a layer with no name. Ops that a run never reaches are left out. */
export function layersOf(ops: readonly LayeredOp[]): Layer {
  const root = scopesOf(ops);
  return unwrapped(new LayerFolder(ops).fold([root], "", ""), root.all.length);
}

/** A layer and all that are inside it, each before its own. */
export function allLayers(layer: Layer): Layer[] {
  return [layer, ...layer.layers.flatMap(allLayers)];
}
