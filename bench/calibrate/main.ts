// Prints our cycles beside published ones, host transfers left out.
//
//   npm run calibrate                 everything
//   npm run calibrate -- 'gc200.*bert'    the figures whose id or kind matches
import { type Figure, type Kind, publishedFigures } from "./published.js";
import { ourCycles } from "./workloads.js";

interface Result {
  readonly figure: Figure;
  /** Ours over theirs; Infinity when ours cannot be compiled. */
  readonly ratio: number;
  readonly fits: boolean;
}

interface Group {
  readonly name: string;
  readonly kinds: readonly Kind[];
  readonly measured: boolean;
  /** The most that the median difference, and the difference of nine in ten, should be. */
  readonly goal?: { readonly median: number; readonly nineInTen?: number };
}

const PRODUCTS = ["gemm", "gemm-add", "gemm-chain", "gemm-step", "fc-train", "conv", "conv-train"] as const;
const PRODUCT_GOAL = { median: 0.15, nineInTen: 0.35 };
const RESNET_GOAL = { batches: [1, 4, 16, 32], least: 0.8, most: 1.5 };

const GROUPS: readonly Group[] = [
  {
    name: "single vertices and exchanges",
    kinds: ["matrix-unit", "vertex", "exchange", "multicast"],
    measured: true,
    goal: { median: 0.05 },
  },
  { name: "matmuls and convolutions", kinds: PRODUCTS, measured: true, goal: PRODUCT_GOAL },
  { name: "matmuls and convolutions", kinds: PRODUCTS, measured: false, goal: PRODUCT_GOAL },
  { name: "reductions", kinds: ["reduce"], measured: true },
  { name: "reductions, pools, embeddings", kinds: ["reduce", "pool", "embedding"], measured: false },
  { name: "whole models", kinds: ["mlp", "attention", "encoder", "resnet50"], measured: true },
];

function quantile(sorted: readonly number[], share: number): number {
  return sorted[Math.ceil(share * sorted.length) - 1];
}

function percent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}

function printRow(label: string, ...cells: (string | number)[]): void {
  console.log(label.padEnd(56) + cells.map((cell) => String(cell).padStart(11)).join(""));
}

async function compare(figure: Figure): Promise<Result[]> {
  try {
    const ours = await ourCycles(figure);
    if (!ours) return [];
    const ratio = ours.cycles / figure.cycles;
    printRow(
      figure.id,
      figure.trust,
      figure.cycles,
      ours.cycles,
      ratio.toFixed(2),
      ours.fits ? "" : "too large",
    );
    return [{ figure, ratio, fits: ours.fits }];
  } catch (error) {
    console.log(`${figure.id} failed: ${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
    return [{ figure, ratio: Infinity, fits: false }];
  }
}

function summarise(results: readonly Result[]): void {
  console.log("\nDifferences from the figures of high or medium trust:");
  printRow("", "figures", "median", "9 in 10", "mid ratio", "too large", "goal");
  for (const { name, kinds, measured, goal } of GROUPS) {
    const own = results.filter(
      ({ figure }) => kinds.includes(figure.kind) && figure.measured === measured && figure.trust !== "low",
    );
    if (!own.length) continue;
    const ratios = own.map(({ ratio }) => ratio).sort((a, b) => a - b);
    const errors = ratios.map((ratio) => Math.abs(ratio - 1)).sort((a, b) => a - b);
    const [median, nineInTen] = [quantile(errors, 0.5), quantile(errors, 0.9)];
    const verdict = goal
      ? median <= goal.median && nineInTen <= (goal.nineInTen ?? Infinity)
        ? "met"
        : "missed"
      : "";
    const label = `${name}, ${measured ? "hardware" : "PopLibs' estimates"}`;
    const misfits = own.filter(({ fits }) => !fits).length;
    printRow(
      label,
      own.length,
      percent(median),
      percent(nineInTen),
      quantile(ratios, 0.5).toFixed(2),
      misfits,
      verdict,
    );
  }
  for (const { figure, ratio, fits } of results) {
    if (!RESNET_GOAL.batches.some((batch) => figure.id === `c600-resnet50-f16-b${batch}`)) continue;
    const met = fits && ratio >= RESNET_GOAL.least && ratio <= RESNET_GOAL.most;
    printRow(figure.id, 1, "", "", ratio.toFixed(2), Number(!fits), met ? "met" : "missed");
  }
}

const filter = new RegExp(process.argv[2] ?? "");
const chosen = publishedFigures().filter(({ id, kind }) => filter.test(id) || filter.test(kind));
if (chosen.length) {
  printRow("", "trust", "theirs", "ours", "ratio");
  const results: Result[] = [];
  for (const figure of chosen) results.push(...(await compare(figure)));
  summarise(results);
} else {
  console.error(`no figure's id or kind matches ${filter}`);
  process.exitCode = 2;
}
