// What a run takes, and the messages for anything else.

import { convertArray, HostArray } from "../ir/base/array.js";
import { isRecord } from "../ir/base/checks.js";
import { DTYPES, type DType, STORAGE } from "../ir/base/dtype.js";
import { badInput } from "../ir/base/errors.js";
import { showValue, suggest } from "../ir/base/messages.js";
import {
  batchedShape,
  product,
  sameShape,
  sameType,
  showShape,
  showType,
  type TensorType,
} from "../ir/base/shape.js";
import { ENTRY_INPUT, entryBodies } from "../ir/graph/entry-points.js";
import type { CompileOptions } from "../ir/program/options.js";
import type { Schedule } from "../ir/program/program.js";
import { chosenEntry } from "./entry-points.js";
import { checkIndices } from "./indices.js";

type Batched = Pick<Schedule, "graph" | "options">;

/** The types that a run widens each narrow integer to, since files often hold labels as bytes. */
const WIDER: Partial<Record<DType, readonly DType[]>> = { u8: ["i32", "u32"], i8: ["i32"] };

/** The factors by which axis 0 of a run's input is longer than the model's, with their names. */
function batchFactors(options: CompileOptions): [string, number][] {
  const { deviceIterations = 1, gradientAccumulation = 1, replicationFactor = 1 } = options;
  const size = options.inputGroups?.size ?? 1;
  return [
    ["deviceIterations", deviceIterations],
    ["gradientAccumulation", gradientAccumulation],
    [size === 1 ? "replicationFactor" : "replicationFactor / inputGroups.size", replicationFactor / size],
  ];
}

export function microBatchesPerRun(options: CompileOptions): number {
  return product(batchFactors(options).map(([, factor]) => factor));
}

export function runInputTypes({ graph, options }: Batched): Record<string, TensorType> {
  const count = microBatchesPerRun(options);

  return Object.fromEntries(
    Object.entries(graph.inputs).map(([name, { dtype, shape }]) => [
      name,
      { dtype, shape: options.sharedInputs.includes(name) ? shape : batchedShape(shape, count) },
    ]),
  );
}

/** Also takes an array that lost its class, as one does on its way from a worker. */
export function asHostArray(value: unknown, what: string): HostArray {
  const { dtype, shape, data } = isRecord(value) ? value : ({} as Record<string, unknown>);
  if (!DTYPES.includes(dtype as DType) || !Array.isArray(shape) || !ArrayBuffer.isView(data))
    throw badInput(
      `${what} must be a host array, but got ${showValue(value)}; make one with array(data, shape)`,
    );
  const array = new HostArray(dtype as DType, shape, data as HostArray["data"]);
  const storage = STORAGE[array.dtype].name;
  if (array.data[Symbol.toStringTag] !== storage || array.data.length !== product(shape)) {
    throw badInput(
      `${what} is ${showType(array)}, so its data must be ${storage}(${product(shape)}), ` +
        `but is ${array.data[Symbol.toStringTag]}(${array.data.length})`,
    );
  }
  return array;
}

function wayOut({ graph, options }: Batched, name: string, wanted: TensorType, given: HostArray): string {
  if (sameShape(wanted.shape, given.shape))
    return `; give it as array(values, shape, "${wanted.dtype}"), or save its file in that type`;
  if (options.sharedInputs.includes(name)) return '; it is in "sharedInputs", so a run takes it once';
  if (wanted.shape[0] === given.shape[0] || microBatchesPerRun(options) === 1) return "";
  const factors = [...batchFactors(options), ["micro batch", graph.inputs[name].shape[0] ?? 1]];
  const terms = factors.map(([factor, size]) => `${factor} ${size}`).join(" × ");
  return `; a run takes ${wanted.shape[0]} rows on axis 0: ${terms}`;
}

function checkFrozen(name: string, frozen: HostArray, given: HostArray): void {
  if (sameType(frozen, given) && frozen.data.every((value, i) => Object.is(value, given.data[i]))) return;
  const show = ({ data, ...type }: HostArray): string =>
    `${showType(type)} ${data.length > 8 ? `starting ${showShape([...data.slice(0, 8)])}` : showShape([...data])}`;
  throw badInput(
    `input "${name}" decides a shape, so it was frozen to ${show(frozen)}, but got ${show(given)}; ` +
      "import the model again with the new value in `sample`",
  );
}

/** The arrays of one run, by name, once each is as the program wants it. */
export function checkInputs(program: Batched, given: unknown, checked = false): Map<string, HostArray> {
  const types = new Map(Object.entries(runInputTypes(program)));
  const frozen = new Map(Object.entries(program.graph.frozenInputs ?? {}));
  const names = [...new Set([...types.keys(), ...frozen.keys()])];
  if (!isRecord(given) || given instanceof HostArray || given instanceof Promise || ArrayBuffer.isView(given))
    throw badInput(`run takes arrays by name, as in { ${names.join(", ")} }, but got ${showValue(given)}`);

  if (program.graph.entryPoints && !(ENTRY_INPUT in given))
    throw badInput(
      `say which entry point to run, with the option entry (--entry): ${program.graph.entryPoints.join(", ")}`,
    );

  const arrays = new Map<string, HostArray>();
  for (const [name, value] of Object.entries(given)) {
    if (!names.includes(name)) throw badInput(`the model has no input "${name}"; ${suggest(name, names)}`);
    if (value !== undefined) arrays.set(name, asHostArray(value, `input "${name}"`));
  }
  const entry = chosenEntry(program.graph, arrays);
  for (const [name, value] of frozen) {
    checkFrozen(name, value, arrays.get(name) ?? value);
    types.delete(name);
  }
  for (const [name, wanted] of types) {
    const array = arrays.get(name);
    if (array && WIDER[array.dtype]?.includes(wanted.dtype) && sameShape(wanted.shape, array.shape)) {
      arrays.set(name, convertArray(array, wanted.dtype));
      continue;
    }
    if (!array && !program.options.syntheticData)
      throw badInput(`input "${name}" is missing; the model expects ${showType(wanted)}`);
    if (array && !sameType(wanted, array)) {
      throw badInput(
        `input "${name}": expected ${showType(wanted)}, but got ${showType(array)}${wayOut(program, name, wanted, array)}`,
      );
    }
  }
  if (!program.options.syntheticData)
    checkIndices(entryBodies(program.graph)[entry], arrays, microBatchesPerRun(program.options), checked);
  return arrays;
}
