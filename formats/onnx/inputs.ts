// Gives a model's inputs static types, from what it declares and what the user binds.
import { array, convertArray, type HostArray } from "../../ir/base/array.js";
import type { DType } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { MAX_RANK } from "../../ir/base/limits.js";
import { showShape, type TensorType } from "../../ir/base/shape.js";
import { dtypeOf } from "./data-types.js";
import { checkLimit } from "./limits.js";
import type { DimensionProto, GraphProto } from "./proto.js";
import { parseFormula } from "./sizes.js";

export interface BoundInputs {
  readonly types: ReadonlyMap<string, TensorType>;
  /** In the inputs' own dtypes. */
  readonly samples: ReadonlyMap<string, () => HostArray>;
  /** Whether other types differ from these only in symbolic sizes. */
  admits(others: Readonly<Record<string, TensorType>>): boolean;
}

const quoted = (names: Iterable<string>): string =>
  [...names].map((name) => `"${name}"`).join(", ") || "none";

/** A fixed size, or the name of a symbolic one. A size without a name is called INPUT.AXIS. */
function sizeOrName(
  input: string,
  { dimValue = -1, dimParam = "" }: DimensionProto,
  axis: number,
): number | string {
  if (dimValue >= 0) return dimValue;
  return ["", "?", "None", "-1"].includes(dimParam) ? `${input}.${axis}` : dimParam;
}

export interface DeclaredInput {
  readonly name: string;
  readonly dtype: DType;
  sizes?: (number | string)[];
}

/** Old models list their weights as inputs too. Those are left out, unless `isGiven`. */
export function declaredInputs(graph: GraphProto, isGiven: (name: string) => boolean): DeclaredInput[] {
  const stored = new Set(graph.initializer.map(({ name }) => name));
  return graph.input
    .filter(({ name = "" }) => !stored.has(name) || isGiven(name))
    .map(({ name = "", type }) => ({
      name,
      dtype: dtypeOf(`input "${name}"`, type?.tensorType?.elemType),
      sizes: type?.tensorType?.shape?.dim.map((dim, axis) => sizeOrName(name, dim, axis)),
    }));
}

const symbolsOf = ({ sizes = [] }: DeclaredInput): string[] =>
  sizes.filter((size) => typeof size === "string");

/** Works out the sizes that are arithmetic on bound ones, and returns the names that the user has yet to bind. */
function workOut(symbols: readonly string[], bound: Map<string, { size: number; by: string }>): string[] {
  const free = symbols.flatMap((symbol) => {
    if (bound.has(symbol)) return [];
    const formula = parseFormula(symbol);
    // "batch-size" is more likely a name than a difference.
    if (!formula || !(/[ (+*]/.test(symbol) || formula.terms.every((term) => bound.has(term))))
      return [symbol];
    const open = formula.terms.filter((term) => !bound.has(term));
    if (open.length > 0) return open;
    const size = formula.evaluate((term) => bound.get(term)?.size);
    if (!Number.isSafeInteger(size) || size < 0)
      throw badInput(`size "${symbol}" must be a whole number, but comes to ${size}`);
    bound.set(symbol, { size, by: "comes to" });
    return [];
  });
  return [...new Set(free)];
}

/** With `used`, an input that is not among those names is dropped, unless it has a sample. */
export function bindInputs(
  graph: GraphProto,
  dims: ReadonlyMap<string, number>,
  sample: ReadonlyMap<string, HostArray>,
  used?: ReadonlySet<string>,
): BoundInputs {
  const all = declaredInputs(graph, (name) => sample.has(name));
  const inputs = all.filter(({ name }) => !used || used.has(name) || sample.has(name));
  const names = new Set(inputs.map(({ name }) => name));
  const symbols = new Set(
    all.flatMap(symbolsOf).flatMap((symbol) => [symbol, ...(parseFormula(symbol)?.terms ?? [])]),
  );
  for (const name of sample.keys())
    if (!names.has(name)) throw badInput(`the model has no input "${name}"; its inputs are ${quoted(names)}`);
  const bound = new Map<string, { size: number; by: string }>();
  for (const [name, size] of dims) {
    if (!symbols.has(name))
      throw badInput(`the model has no size "${name}"; its symbolic sizes are ${quoted(symbols)}`);
    if (!Number.isSafeInteger(size) || size < 0)
      throw badInput(`size "${name}" must be a whole number, but is ${String(size)}`);
    bound.set(name, { size, by: "was given as" });
  }

  const samples = new Map<string, () => HostArray>();
  for (const input of inputs) {
    const { name, dtype } = input;
    if (!sample.has(name)) continue;
    const given = sample.get(name);
    if (!given?.data || !Array.isArray(given.shape))
      throw badInput(`the sample of "${name}" is not a host array; make one with array(data, shape)`);
    const { shape } = given;
    samples.set(name, () => convertArray(array(given.data.slice(), shape, given.dtype), dtype));
    input.sizes ??= [...shape];
    const fits = input.sizes.every((size, axis) => typeof size === "string" || size === shape[axis]);
    if (!fits || input.sizes.length !== shape.length)
      throw badInput(
        `input "${name}" must have shape [${input.sizes.join(", ")}], but has ${showShape(shape)}`,
      );
    for (const [axis, symbol] of input.sizes.entries()) {
      if (typeof symbol !== "string") continue;
      const { size, by } = bound.get(symbol) ?? { size: shape[axis], by: `in input "${name}" is` };
      if (size !== shape[axis])
        throw badInput(
          `size "${symbol}" ${by} ${size}, but input "${name}" has ${shape[axis]} on axis ${axis}`,
        );
      bound.set(symbol, { size, by });
    }
  }

  const free = workOut(inputs.flatMap(symbolsOf), bound);
  if (free.length > 0)
    throw badInput(
      `the model leaves ${free.length > 1 ? "sizes" : "size"} ${quoted(free)} open, but the IPU needs static shapes; ` +
        `give ${free.map((name) => `--dim ${name}=SIZE`).join(" ")} (the option \`dims\`), or sample inputs`,
    );
  const types = inputs.map(({ name, dtype, sizes }): [string, TensorType] => {
    if (!sizes)
      throw badInput(
        `the model declares no shape for input "${name}"; give it with --input (the option \`sample\`)`,
      );
    checkLimit(`the axes of input "${name}"`, sizes.length, MAX_RANK);
    return [
      name,
      {
        dtype,
        shape: sizes.map((size) => (typeof size === "string" ? (bound.get(size)?.size as number) : size)),
      },
    ];
  });
  const admits: BoundInputs["admits"] = (others) =>
    inputs.every(({ name, sizes }) =>
      sizes?.every((size, axis) => typeof size === "string" || size === others[name].shape[axis]),
    );
  return { types: new Map(types), samples, admits };
}
