// The tables of docs/accuracy.md, made from results, and compared with the page.
import type { Result } from "./cases.js";
import type { Kind } from "./published.js";

interface Column {
  readonly title: string;
  /** How bad a cell's number is: more is worse. Absent where it is no figure of merit. */
  readonly badness?: (value: number) => number;
}

export interface Table {
  readonly columns: readonly Column[];
  /** The first cell names the row. */
  readonly rows: readonly (readonly string[])[];
}

const PRODUCTS = ["gemm", "gemm-add", "gemm-chain", "gemm-step", "fc-train", "conv", "conv-train"] as const;

const GROUPS: readonly [name: string, kinds: readonly Kind[], onHardware: boolean][] = [
  ["Single vertices and exchanges", ["matrix-unit", "vertex", "exchange", "multicast"], true],
  ["Matmuls and convolutions", PRODUCTS, true],
  ["Whole models", ["mlp", "attention", "encoder", "resnet50"], true],
  ["Reductions", ["reduce"], true],
  ["PopLibs' matmuls and convolutions", PRODUCTS, false],
  ["PopLibs' reductions, pools, embeddings", ["reduce", "pool", "embedding"], false],
];
const RESNETS = [1, 4, 16, 32].map((batch) => `c600-resnet50-f16-b${batch}`);

const lessIsBetter = (title: string): Column => ({ title, badness: (value) => value });
const count = (value = 0): string => value.toLocaleString("en");
const ratioOf = ({ cycles, theirs = Number.NaN }: Result): number => cycles / theirs;

function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
}

function errorTable(results: readonly Result[]): Table {
  return {
    columns: [
      { title: "Workloads" },
      { title: "Figures" },
      lessIsBetter("Median difference"),
      lessIsBetter("Nine in ten within"),
      { title: "Median of ours ÷ theirs" },
      lessIsBetter("Do not fit"),
    ],
    rows: GROUPS.map(([name, kinds, onHardware]) => {
      const own = results.filter(
        ({ figure }) =>
          figure?.measured === onHardware && kinds.includes(figure.kind) && figure.trust !== "low",
      );
      const ratios = own.map(ratioOf);
      const errors = ratios.map((ratio) => 100 * Math.abs(ratio - 1));
      return [
        name,
        count(own.length),
        `${quantile(errors, 0.5).toFixed(1)}%`,
        `${quantile(errors, 0.9).toFixed(0)}%`,
        quantile(ratios, 0.5).toFixed(2),
        count(own.filter(({ fits }) => !fits).length),
      ];
    }),
  };
}

function applicationTable(results: readonly Result[]): Table {
  const resnets = RESNETS.flatMap((id) => results.filter((result) => result.id === id));
  return {
    columns: [
      { title: "Application" },
      { title: "Measured cycles" },
      { title: "Ours ÷ measured", badness: (ratio) => Math.abs(ratio - 1) },
      { title: "KiB on the fullest tile" },
      { title: "Fits", badness: (fits) => -fits },
    ],
    rows: [...resnets, ...results.filter(({ kind }) => kind === "application")].map((result) => [
      result.id,
      result.theirs ? count(result.theirs) : "none published",
      result.theirs ? ratioOf(result).toFixed(2) : "",
      result.maxTileBytes ? count(Math.ceil(result.maxTileBytes / 1024)) : "",
      result.fits ? "yes" : "no",
    ]),
  };
}

function modelTable(results: readonly Result[]): Table {
  return {
    columns: [{ title: "Model" }, lessIsBetter("Cycles"), lessIsBetter("Bytes on the fullest tile")],
    rows: results
      .filter(({ kind }) => kind === "model")
      .map(({ id, cycles, maxTileBytes }) => [id, count(cycles), count(maxTileBytes)]),
  };
}

export function tablesOf(results: readonly Result[]): Table[] {
  return [errorTable(results), applicationTable(results), modelTable(results)];
}

export function markdownOf({ columns, rows }: Table): string {
  const titles = columns.map(({ title }) => title);
  const widths = titles.map((_, i) => Math.max(...[titles, ...rows].map((row) => row[i].length)));
  return [titles, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |\n`)
    .join("");
}

/** A page's table is known by its first title. */
function textOf(page: string, { columns: [{ title }] }: Table): string {
  const [text] = new RegExp(`^\\| ${title} +\\|.*\n(\\|.*\n)*`, "m").exec(page) ?? [];
  if (!text) throw new Error(`the page has no table whose first column is "${title}"`);
  return text;
}

export function withTables(page: string, tables: readonly Table[]): string {
  return tables.reduce((text, table) => text.replace(textOf(text, table), () => markdownOf(table)), page);
}

function numberIn(cell: string): number {
  return { yes: 1, no: 0 }[cell] ?? Number.parseFloat(cell.replaceAll(",", ""));
}

/** The cells that are worse than the page says, each as a sentence. */
export function regressions(page: string, tables: readonly Table[]): string[] {
  return tables.flatMap((table) => {
    const [titles, , ...published] = textOf(page, table)
      .split("\n")
      .map((line) => line.split("|").map((cell) => cell.trim()));
    return table.rows.flatMap((row) =>
      table.columns.flatMap(({ title, badness }, i) => {
        const was = published.find(([, name]) => name === row[0])?.[titles.indexOf(title)];
        const worse = was && badness && badness(numberIn(row[i])) > badness(numberIn(was));
        return worse ? [`${row[0]}: "${title}" is ${row[i]}, and was ${was}`] : [];
      }),
    );
  });
}
