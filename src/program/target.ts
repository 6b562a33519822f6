// The chips. docs/accuracy.md lists the sources that the bracketed keys stand for.
import type { FloatType } from "../base/dtype.js";
import { badInput } from "../base/errors.js";

export type TargetName = "gc200" | "bow" | "c600" | "gc2";

export interface Target {
  readonly name: TargetName;
  readonly description: string;
  readonly generation: "mk1" | "mk2";
  readonly tiles: number;
  readonly tileBytes: number;
  /** Memory below this offset is not interleaved, and all code must lie there. */
  readonly interleavedStart: number;
  readonly clockHz: number;
}

export const WORKERS = 6;

// [PG 2.3.1]
const MK2 = { generation: "mk2", tiles: 1472, tileBytes: 638_976, interleavedStart: 208 * 1024 } as const;

export const TARGETS: readonly Target[] = [
  { ...MK2, name: "gc200", description: "Colossus Mk2 GC200", clockHz: 1330e6 },
  { ...MK2, name: "bow", description: "Bow IPU", clockHz: 1850e6 },
  { ...MK2, name: "c600", description: "C600 PCIe card", clockHz: 1500e6 },
  // [CIT 5.1]
  {
    name: "gc2",
    description: "Colossus Mk1 GC2",
    generation: "mk1",
    tiles: 1216,
    tileBytes: 262_144,
    interleavedStart: 128 * 1024,
    clockHz: 1600e6,
  },
];

export function targetNamed(name: string): Target {
  const target = TARGETS.find((known) => known.name === name);
  if (!target)
    throw badInput(`unknown target "${name}"; use one of ${TARGETS.map((known) => known.name).join(", ")}`);
  return target;
}

/** The K × N weights that the matrix unit holds at a time. [ISA 2.10.11] */
export function panelOf(target: Target, input: FloatType, partials: FloatType): { k: number; n: number } {
  const wide = target.generation === "mk2" && input === partials;
  return { k: input === "f16" ? 16 : 8, n: wide ? 16 : 8 };
}
