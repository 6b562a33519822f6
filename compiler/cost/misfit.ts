// Says why a program does not fit.

import { TilewrightError } from "../../ir/base/errors.js";
import { grouped } from "../../ir/base/grouped.js";
import { sum } from "../../ir/base/shape.js";
import { showCount } from "../../ir/base/table.js";
import type { OpInfo, Program, Variable } from "../../ir/program/program.js";
import { estimate, microBatchSize } from "./estimate.js";
import { numberedSteps } from "./flow.js";
import { type LiveBytes, liveBytes, type TileMemory } from "./memory.js";
import { fullestPosition } from "./peak.js";
import type { Report } from "./report.js";

const LINES_LISTED = 8;
/** Variables under this share of the tile's live bytes are summed by source line. */
const SMALL_SHARE = 0.05;

const CATEGORIES: Record<keyof TileMemory, string> = {
  state: "weights and state",
  constants: "constants",
  temporaries: "temporaries",
  code: "code",
  exchangeCode: "exchange code",
  vertexState: "vertex state",
  stacks: "stacks",
  gaps: "gaps",
};

const PLURALS: Record<Variable["role"], string> = {
  state: "state variables",
  constant: "constants",
  temporary: "temporaries",
};

function showExactBytes(bytes: number): string {
  return `${showCount(bytes)} bytes`;
}

function sourceOf({ source }: OpInfo): string {
  return source ? ` (${source})` : "";
}

function table(rows: readonly (readonly [number, string])[]): string[] {
  const width = Math.max(...rows.map(([bytes]) => showExactBytes(bytes).length));
  return rows.map(([bytes, label]) => `    ${showExactBytes(bytes).padStart(width)}  ${label}`);
}

function largestVariables(program: Program, { atPeak, bytes, peak }: LiveBytes): [number, string][] {
  const live = atPeak.map((item) => ({
    ...item,
    id: item.variable,
    variable: program.variables[item.variable],
  }));
  const lines = grouped(live, ({ id, variable, bytes: own }) =>
    own < SMALL_SHARE * bytes[peak] ? `${variable.role} ${program.ops[variable.op].source}` : `${id}`,
  );
  const rows = [...lines.values()].map((items): [number, string] => {
    const { name, role, op } = items[0].variable;
    const label = items.length > 1 ? `${items.length} ${PLURALS[role]}, such as ${name}` : name;
    const user = program.ops[op];
    // An exporter's name for a weight may not say which layer has it.
    const place = sourceOf(user) || (user.name === name ? "" : ` (for ${user.name})`);
    return [sum(items.map((item) => item.bytes)), label + place];
  });
  return rows.sort((a, b) => b[0] - a[0]).slice(0, LINES_LISTED);
}

export function explainMisfit(program: Program, { memory }: Report): string {
  const { target } = program;
  const { ipu, tile, bytes } = memory.fullestTile;
  const live = liveBytes(program, { ipu, tile });
  const { steps, order } = numberedSteps(program);
  const number = order[fullestPosition(live.bytes, order)];
  const lines = [
    `the program does not fit on ${target.name}: tile ${tile} of IPU ${ipu} needs ${showExactBytes(memory.maxTileBytes)} and has ${showExactBytes(target.tileBytes)}`,
  ];
  if (bytes.code + bytes.exchangeCode > target.interleavedStart)
    lines.push(
      `  its code takes ${showExactBytes(bytes.code + bytes.exchangeCode)}, and code must lie in the first ${showExactBytes(target.interleavedStart)}`,
    );
  const interleaved = sum(
    live.atPeak.filter((item) => program.variables[item.variable].interleaved).map((item) => item.bytes),
  );
  const region = target.tileBytes - target.interleavedStart;
  if (interleaved > region)
    lines.push(
      `  the matrix unit's results take ${showExactBytes(interleaved)}, and must lie in the last ${showExactBytes(region)}`,
    );
  if (number >= 0) {
    const op = program.ops[steps[number].op];
    lines.push(
      `  it is fullest at step ${number} (${steps[number].kind}), in ${op.kind} "${op.name}"${sourceOf(op)}`,
    );
  } else if (order.length) lines.push("  it is fullest outside a run, while its state is loaded or read");
  const categories = (Object.keys(CATEGORIES) as (keyof TileMemory)[]).filter((category) => bytes[category]);
  lines.push(
    "  by category:",
    ...table(categories.map((category) => [bytes[category], CATEGORIES[category]])),
  );
  if (live.atPeak.length)
    lines.push("  largest variables on that tile:", ...table(largestVariables(program, live)));
  return lines.join("\n");
}

export function explainRemedies(program: Program): string {
  const { remedies, searchedForRemedies } = program;
  if (remedies.length)
    return [
      "it fits with any one of these, each checked by planning again:",
      ...remedies.map((remedy) => `  ${remedy}`),
    ].join("\n");
  const found = searchedForRemedies
    ? "no single change of options was found that makes it fit"
    : "remedies were not searched for";
  return `${found}; try a smaller ${microBatchSize(program) > 1 ? "batch or " : ""}model, or more IPUs`;
}

export function assertFits(program: Program): void {
  if (program.allocation.fits) return;
  const report = estimate(program);
  const remedies = explainRemedies(program).replace(/^/gm, "  ");
  throw new TilewrightError("out-of-memory", `${explainMisfit(program, report)}\n${remedies}`, { report });
}
