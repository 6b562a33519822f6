// The chips, and machines built from them. docs/accuracy.md lists the sources that the bracketed keys stand for.
import type { FloatType } from "../base/dtype.js";
import { badInput } from "../base/errors.js";
import { COLOSSUS, type VectorUnit } from "../vertex/vector/instructions.js";

export type TargetName =
  "gc200" | "bow" | "c600" | "gc2" | "ipu-m2000" | "pod16" | "pod64" | "bow-2000" | "bow-pod16" | "bow-pod64";

export interface Target {
  readonly name: TargetName;
  readonly description: string;
  readonly generation: "mk1" | "mk2";
  readonly tiles: number;
  readonly tileBytes: number;
  /** Memory below this offset is not interleaved, and all code must lie there. */
  readonly interleavedStart: number;
  readonly clockHz: number;
  /** The most IPUs that one program can use, over all its replicas. */
  readonly maxIpus: number;
  /** Each way, between two neighbouring IPUs. */
  readonly linkBytesPerSecond: number;
  /** How many IPUs share one connection to the host and one streaming memory. */
  readonly ipusPerHostLink: number;
  readonly hostBytesPerSecond: number;
  /** Each IPU's share of streaming memory; 0 where there is none. */
  readonly streamingBytes: number;
  readonly streamingBytesPerSecond: number;
}

export const WORKERS = 6;

// A chip as a target has the host connection and streaming memory of a whole IPU-M2000 to itself.
const MK2 = {
  // [PG 2.3.1]
  generation: "mk2",
  tiles: 1472,
  tileBytes: 638_976,
  interleavedStart: 208 * 1024,
  // [DS]
  maxIpus: 64_000,
  ipusPerHostLink: 1,
  streamingBytes: 64e9,
  streamingBytesPerSecond: 20e9,
  // Measured on an IPU-M2000: 423 Gb/s for both ways of a link together, and 26.4 Gb/s from the host to the tiles. [CLT]
  linkBytesPerSecond: 26.5e9,
  hostBytesPerSecond: 3.3e9,
} as const;

const GC200 = { ...MK2, clockHz: 1330e6 } as const;
const BOW = { ...MK2, clockHz: 1850e6 } as const;
const BOW_2000 = { ...BOW, ipusPerHostLink: 4 } as const;
const M2000 = { ...GC200, ipusPerHostLink: 4 } as const;

export const TARGETS: readonly Target[] = [
  { ...GC200, name: "gc200", description: "Colossus Mk2 GC200" },
  { ...BOW, name: "bow", description: "Bow IPU" },
  // [BML]; the host's rate is a measured upload [STK].
  {
    ...MK2,
    name: "c600",
    description: "C600 PCIe card",
    clockHz: 1500e6,
    maxIpus: 8,
    linkBytesPerSecond: 32e9,
    hostBytesPerSecond: 3.9e9,
    streamingBytes: 0,
  },
  // [CIT 4.1, 4.7, 5.1]
  {
    name: "gc2",
    description: "Colossus Mk1 GC2",
    generation: "mk1",
    tiles: 1216,
    tileBytes: 262_144,
    interleavedStart: 128 * 1024,
    clockHz: 1600e6,
    maxIpus: 16,
    linkBytesPerSecond: 27.7e9,
    ipusPerHostLink: 1,
    hostBytesPerSecond: 5.9e9,
    streamingBytes: 0,
    streamingBytesPerSecond: 5.9e9,
  },
  { ...M2000, name: "ipu-m2000", description: "IPU-M2000: 4 GC200", maxIpus: 4 },
  { ...M2000, name: "pod16", description: "IPU-POD16: 4 IPU-M2000", maxIpus: 16 },
  { ...M2000, name: "pod64", description: "IPU-POD64: 16 IPU-M2000", maxIpus: 64 },
  { ...BOW_2000, name: "bow-2000", description: "Bow-2000: 4 Bow IPUs", maxIpus: 4 },
  { ...BOW_2000, name: "bow-pod16", description: "Bow Pod16: 4 Bow-2000", maxIpus: 16 },
  { ...BOW_2000, name: "bow-pod64", description: "Bow Pod64: 16 Bow-2000", maxIpus: 64 },
];

export function targetNamed(name: string): Target {
  const target = TARGETS.find((known) => known.name === name);
  if (!target)
    throw badInput(`unknown target "${name}"; use one of ${TARGETS.map((known) => known.name).join(", ")}`);
  return target;
}

/** A memory element is a bank of 16 KiB or, in the interleaved region, a pair of them. [PG 2.3.1] */
export const BANK_BYTES = 16 * 1024;

/** The address at which the memory element that holds `address` starts. */
export function elementStart({ interleavedStart }: Target, address: number): number {
  const size = address < interleavedStart ? BANK_BYTES : 2 * BANK_BYTES;
  return interleavedStart + Math.floor((address - interleavedStart) / size) * size;
}

/** The K × N weights that the matrix unit holds at a time. [ISA 2.10.11] */
export function panelOf(target: Target, input: FloatType, partials: FloatType): { k: number; n: number } {
  const wide = target.generation === "mk2" && input === partials;
  return { k: input === "f16" ? 16 : 8, n: wide ? 16 : 8 };
}

const VECTOR_UNITS: Readonly<Record<Target["generation"], VectorUnit>> = { mk1: COLOSSUS, mk2: COLOSSUS };

/** What a chip's workers can do, and at what cost. */
export function vectorUnitOf({ generation }: Pick<Target, "generation">): VectorUnit {
  return VECTOR_UNITS[generation];
}

/** The bytes that a block is aligned to. */
export function alignmentOf({ interleaved }: { readonly interleaved: boolean }): number {
  return interleaved ? 16 : 8;
}
