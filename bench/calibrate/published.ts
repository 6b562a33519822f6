// Reads published.jsonl. An object gives the source, note and shared fields of the rows that follow it.
import { readFileSync } from "node:fs";
import type { CompileOptions } from "tilewright";

type Pair = [number, number];
export type Float = "f16" | "f32";

interface Product {
  batch: number;
  m: number;
  k: number;
  n: number;
}

interface Images {
  batch: number;
  height: number;
  width: number;
  kernel: Pair;
  stride: Pair;
  padding: Pair;
}

interface Convolution extends Images {
  inChannels: number;
  outChannels: number;
  groups: number;
  paddingUpper?: Pair;
}

/** The sizes that each kind of workload has. */
export interface Sizes {
  "matrix-unit": Product & { partials: Float };
  vertex: { op: "add" | "gelu" | "layer-norm" | "sum-partials"; elements: number; parts?: number };
  exchange: { senders: number; peers: number; bytes: number };
  multicast: { bytes: number };
  gemm: Product;
  "gemm-add": Product;
  "gemm-chain": Product;
  "gemm-step": Product;
  "fc-train": Product;
  conv: Convolution;
  "conv-train": Convolution;
  pool: Images & { channels: number };
  reduce: { op: "add" | "max" | "square-add"; shape: number[]; axes: number[] };
  embedding: { rows: number; width: number; indices: number };
  mlp: { rows: number; widths: number[] };
  attention: { batch: number; tokens: number; heads: number; headWidth: number };
  encoder: { batch: number; tokens: number; width: number; hidden: number; heads: number; layers: number };
  resnet50: { batch: number };
}

export type Kind = keyof Sizes;

export type Figure<K extends Kind = Kind> = Sizes[K] & {
  id: string;
  kind: K;
  /** On hardware; otherwise it is PopLibs' own estimate. */
  measured: boolean;
  trust: "high" | "medium" | "low";
  chip: NonNullable<CompileOptions["target"]>;
  cycles: number;
  dtype: Float;
  partials?: Float;
  tiles?: number;
};

export function publishedFigures(): Figure[] {
  const lines = readFileSync(new URL("published.jsonl", import.meta.url), "utf8")
    .trim()
    .split("\n");
  let table = { common: {}, columns: [] as string[] };
  return lines.flatMap((line) => {
    const row = JSON.parse(line);
    if (Array.isArray(row))
      return {
        ...table.common,
        ...Object.fromEntries(table.columns.map((key, i) => [key, row[i] ?? undefined])),
      } as Figure;
    table = row;
    return [];
  });
}
