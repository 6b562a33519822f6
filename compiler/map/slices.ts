// Runs one op in slices, to shrink its temporaries. The slices are a device loop, whose code is that of
// one slice, or they are written out, which needs no stacks. Each is a candidate.
import { range, sizeBytes, sum } from "../../ir/base/shape.js";
import type { Taps } from "../layout/product.js";
import type { Candidate } from "./choices.js";
import { concat } from "./concat.js";
import { DeviceLoop, type Slices, unstack } from "./device-loop.js";
import { mapFormula } from "./fused.js";
import type { Mapper } from "./mapper.js";
import { commit } from "./mutable.js";
import { cast, leaf, mapTerm } from "./terms.js";
import { literalOf, type Value } from "./value.js";
import { sliceAlong } from "./views.js";

interface SlicedOperand {
  readonly value: Value;
  /** Absent if every slice takes all of it. */
  readonly axis?: number;
  /** Each index of the work reads a window of the operand. */
  readonly window?: Taps;
}

export interface SlicedWork {
  /** Indices in all, and in each slice but perhaps the last. */
  readonly size: number;
  readonly length: number;
  readonly operands: readonly SlicedOperand[];
  /** Either the slices' results follow one another along an axis, or each slice updates a value that starts as `initial`. */
  readonly resultAxis?: number;
  readonly initial?: Value;
  mapSlice(operands: Value[], size: number, sofar?: Value): Value;
}

/** More slices than this are never unrolled. */
const MOST_UNROLLED = 64;

function slicesOf({ axis, window }: SlicedOperand, size: number): Slices | undefined {
  const { stride = 1, size: taps = 1, dilation = 1 } = window ?? {};
  return axis === undefined
    ? undefined
    : { axis, step: size * stride, length: (size - 1) * stride + (taps - 1) * dilation + 1 };
}

function mapOne(mapper: Mapper, work: SlicedWork, start: number, sofar?: Value): Value {
  const size = Math.min(work.length, work.size - start);
  mapper.fence();
  const operands = work.operands.map((operand) => {
    const slices = slicesOf(operand, size);
    const first = start * (operand.window?.stride ?? 1);
    return slices ? sliceAlong(mapper, operand.value, slices.axis, first, slices.length) : operand.value;
  });
  const result = work.mapSlice(operands, size, sofar);
  mapper.place(result);
  return result;
}

function mapLoop(mapper: Mapper, work: SlicedWork, trips: number): Value {
  const { initial, resultAxis, length } = work;
  const loop = new DeviceLoop(mapper, initial ? [initial] : [], trips);
  const operands = work.operands.map((operand) => {
    const slices = slicesOf(operand, length);
    return slices ? loop.slice(operand.value, slices) : operand.value;
  });
  const firstOwn = mapper.variables.length;
  mapper.fence();
  const stack = mapper.at({ sequence: loop.body }, () => {
    const result = work.mapSlice(operands, length, loop.carried[0]);
    if (!initial) return loop.collect(result);
    mapper.place(result);
    commit(mapper, [[loop.carried[0], result]], firstOwn);
    return undefined;
  });
  const [total] = loop.close();
  return stack ? unstack(mapper, stack, resultAxis as number) : total;
}

function runsAsLoop(mapper: Mapper, { size, length, operands }: SlicedWork, trips: number): boolean {
  if (trips < 3 || trips > MOST_UNROLLED) return trips > MOST_UNROLLED;
  // An operand that is on the tiles already is copied into its stack, and is then there twice.
  const copied = operands.filter(({ value, axis }) => axis !== undefined && value.placed);
  const stackBytes = sum(copied.map(({ value }) => sizeBytes(value))) / mapper.site.tileCount;
  if (stackBytes > mapper.freeBytes / 2) return false;
  const forms: Candidate<boolean>[] = [
    { plan: false, label: `${trips} slices written out`, cycles: 0 },
    { plan: true, label: `${trips} slices in a loop`, cycles: 0 },
  ];
  const [first, other] = mapper.limits.tight ? forms.reverse() : forms;
  return mapper.choices.choose(["slices", size, length], first, () => [other]);
}

export function mapInSlices(mapper: Mapper, work: SlicedWork): Value {
  const { size, length, operands, initial, resultAxis } = work;
  const trips = Math.floor(size / length);
  const looped = runsAsLoop(mapper, work, trips) ? trips : 0;
  const rest = range(Math.ceil(size / length) - looped, looped);
  for (const { value, axis } of operands) if (rest.length || axis === undefined) mapper.markShared(value);
  const results = looped ? [mapLoop(mapper, work, trips)] : [];
  for (const i of rest) results.push(mapOne(mapper, work, i * length, initial && (results.pop() ?? initial)));
  return initial ? results[0] : concat(mapper, results, resultAxis as number);
}

/** For slices that are summed: the total so far plus one slice's result, in the total's type. */
export function addTo(mapper: Mapper, total: Value | undefined, part: Value): Value {
  if (!total) return part;
  const term = cast(leaf(part), total.dtype);
  return mapFormula(mapper, part.shape, literalOf(total) === 0 ? term : mapTerm("add", [leaf(total), term]));
}
