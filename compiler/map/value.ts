// A tensor while the graph is mapped. It is either placed, or it holds a recipe that says how it will
// be placed once a consumer gives a layout hint. So weights arrive in the layout that they are read in,
// and a product's last sum can join the ops after it. Values and recipes are plain data.
import type { DType } from "../../ir/base/dtype.js";
import { product, type Shape, type TensorType } from "../../ir/base/shape.js";
import type { ReplicaGroups, State } from "../../ir/graph/graph.js";
import type { OpId, VariableId } from "../../ir/program/program.js";
import type { Term } from "../../ir/vertex/kinds/nest.js";
import type { Layout } from "../layout/layout.js";
import { type Order, rowMajor } from "../layout/order.js";
import type { Role } from "../layout/product.js";
import type { Use } from "../layout/uses.js";
import { type View, type ViewOp, viewOf } from "../layout/view.js";
import type { MappedBuilder, Site } from "../mapped/builder.js";
import type { MappedPort } from "../mapped/graph.js";

export interface Placed {
  readonly view: View;
  /** Set when the view is one whole variable, in this layout. */
  readonly layout?: Layout;
}

/** The space of an expression's one `reduce` term. Its other axes are the result's, those of size 1 aside. */
export interface Reduction {
  readonly shape: Shape;
  readonly axes: readonly number[];
  /** For a product on the vector unit, the role of each axis, so that its split can be reported. */
  readonly product?: { readonly op: OpId; readonly roles: readonly Role[] };
}

/** Expressions of one shape that are evaluated together. At most one of their terms is a `reduce`. */
export interface Fused {
  readonly shape: Shape;
  readonly outputs: readonly Term<Value>[];
  readonly over?: Reduction;
}

/** The last step of an op, which is still to do, and which a consumer may fuse with its own work. */
export interface Epilogue {
  readonly term: Term<Value>;
  readonly over?: Reduction;
  readonly op: OpId;
}

/** What a consumer may use instead of placing the value. */
export interface Forms {
  /** Each element is its own offset in this view. */
  readonly index?: View;
  /** It is a broadcast or the windows of `base`, with a list of uses for each axis of that. */
  readonly indexed?: { readonly base: Value; readonly uses: readonly (readonly Use[])[] };
  readonly epilogue?: Epilogue;
}

/** A port, but for its direction and its copy. */
export type Channel = Omit<MappedPort, "direction" | "copy">;

export type Recipe =
  /** Streams a view of an array that no op changes. */
  | { readonly kind: "host"; readonly channel: Channel; readonly view: View }
  | { readonly kind: "view"; readonly base: Value; readonly op: ViewOp }
  | { readonly kind: "concat"; readonly parts: readonly Value[]; readonly axis: number }
  /** Rows of a table by constant indices. */
  | { readonly kind: "rows"; readonly table: Value; readonly rows: readonly number[] }
  /** Result `index` of a nest. Placing one of `results` places them all. */
  | {
      readonly kind: "fused";
      readonly fused: Fused;
      readonly results: readonly Value[];
      readonly index: number;
      /** It runs where its operand lies, whatever the hint. */
      readonly anchored?: boolean;
    }
  /** Writes out what its forms describe. */
  | { readonly kind: "expand"; readonly order?: Order }
  /** Another value, with forms of its own. */
  | { readonly kind: "alias"; readonly of: Value }
  /** A placed value that a loop only reads. It moves to its consumer's layout once, before the loop. */
  | { readonly kind: "invariant"; readonly of: Value }
  /** The row of `stack` that a loop's cursor is at. `outer` is the site before the loop. */
  | { readonly kind: "row"; readonly stack: Value; readonly cursor: VariableId; readonly outer: Site }
  // The rest are variables that are written more than once.
  | { readonly kind: "mutable" }
  | {
      readonly kind: "state";
      readonly channel: Channel;
      /** Its elements in the channel's slice. */
      readonly view: View;
      readonly setting: boolean;
      readonly assigned: boolean;
    }
  /** A state that the host never sees. */
  | { readonly kind: "register"; readonly key: string }
  /** A replica's shard of a state that goes to and from the host whole. */
  | { readonly kind: "gatheredShard"; readonly state: State; readonly groups: ReplicaGroups };

export type RecipeOf<K extends Recipe["kind"]> = Extract<Recipe, { kind: K }>;

export interface Value extends TensorType {
  placed?: Placed;
  readonly recipe?: Recipe;
  /** Where the recipe's ops go. What it leaves out comes from the consumer that has it placed. */
  readonly site?: Partial<Site>;
  readonly forms: Forms;
  /** It depends only on constants and on state that no run changes, so it is computed at load. */
  readonly loadTime?: boolean;
  /** How many nests, one after another, placing it would add. */
  readonly depth?: number;
  /** It has several consumers. */
  shared?: boolean;
  /** Elementwise work on it should run where it lies: a user put it there, or it is updated in place. */
  readonly pinned?: boolean;
  /** It is a parameter that runs change. */
  readonly trained?: boolean;
}

type Traits = Partial<Pick<Value, "forms" | "depth" | "loadTime" | "shared" | "pinned" | "trained" | "site">>;

export function elementsOf({ shape }: TensorType): number {
  return product(shape);
}

/** The value of every element, if it needs no memory. */
export function literalOf({ placed }: Value): number | undefined {
  return placed?.view.pieces.length === 0 ? placed.view.fill : undefined;
}

export function wholeVariable(
  { variables, memo }: MappedBuilder,
  variable: VariableId,
  layout: Layout,
): Placed {
  const dtype: DType = variables[variable].dtype;
  const { shape, extents, order, dims, partStrides } = layout;
  const view = memo.get("view", [dtype, shape, extents, order, dims, partStrides], () =>
    viewOf(variable, dtype, layout),
  );
  return { view: { ...view, pieces: [{ ...view.pieces[0], variable }] }, layout };
}

export function placedValue(placed: Placed, traits: Traits = {}): Value {
  return { dtype: placed.view.dtype, shape: placed.view.shape, placed, forms: {}, ...traits };
}

export function splat({ dtype, shape }: TensorType, fill: number): Value {
  return placedValue(
    { view: { dtype, shape, pieces: [], fill, order: rowMajor(shape.length) } },
    { loadTime: true },
  );
}

/** Its ops go at the end of the sequence that defines it. Those of a load-time value go into "load", on its consumer's IPU. */
export function unplaced(
  { site, entries }: MappedBuilder,
  { dtype, shape }: TensorType,
  recipe: Recipe,
  traits: Traits = {},
): Value {
  return {
    dtype,
    shape,
    recipe,
    site: traits.loadTime ? { sequence: entries.load, op: site.op } : site,
    forms: {},
    ...traits,
  };
}
