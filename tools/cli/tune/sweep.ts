// `tune --sweep`: the estimates over a grid of sizes and options.
import { InvalidArgumentError } from "commander";
import { writeFileAtomically } from "../../../formats/files.js";
import { badInput, TilewrightError } from "../../../ir/base/errors.js";
import { product, range } from "../../../ir/base/shape.js";
import { showBytes, showCount, showSeconds, showTable } from "../../../ir/base/table.js";
import type { Graph } from "../../../ir/graph/graph.js";
import { COMPILE_FIELDS, checkOptions } from "../../../runtime/options.js";
import {
  bestPoint,
  gridOf,
  type Setting,
  type Sweep,
  type SweepAxis,
  type SweepPoint,
} from "../../profiler/sweep.js";
import type { ModelFlags } from "../flags.js";
import { loadUncompiled } from "../model.js";
import { titleOf } from "../paths.js";
import { onProgress, printJson, printMessage, printResult } from "../terminal.js";
import { Pool } from "./pool.js";

export interface SweepFlags extends ModelFlags {
  readonly sweep: readonly SweepAxis[];
  readonly threads: number;
  readonly out?: string;
}

const MOST_POINTS = 1024;
const BAR_WIDTH = 24;

/** "1..12" doubles: 1, 2, 4, 8, 12. */
function settingsOf(text: string): Setting[] {
  const [, first, last] = (/^(\d{1,15})\.\.(\d{1,15})$/.exec(text) ?? []).map(Number);
  if (first >= 1 && first <= last)
    return [...range(Math.ceil(Math.log2(last / first))).map((power) => first * 2 ** power), last];
  if (!text || text.includes("..")) return [];
  if (text === "true" || text === "false") return [text === "true"];
  return [/^\d*\.?\d+$/.test(text) ? Number(text) : text];
}

function isOption(name: string): boolean {
  return Object.hasOwn(COMPILE_FIELDS, name);
}

export function collectAxis(text: string, earlier: readonly SweepAxis[] = []): SweepAxis[] {
  const [, name, list = ""] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  const items = list.split(",").map(settingsOf);
  const values = [...new Set(items.flat())];
  if (items.some((item) => !item.length))
    throw new InvalidArgumentError(
      "It must be a name and values, as in batch=1,2,4 or tiles=64..1472 or target=gc200,bow.",
    );
  if (earlier.some((axis) => axis.name === name)) throw new InvalidArgumentError(`It sweeps ${name} again.`);
  if (isOption(name)) for (const value of values) checkOptions({ [name]: value }, COMPILE_FIELDS);
  else if (!values.every(Number.isInteger))
    throw new InvalidArgumentError(`${name} is no compile option, so it is a size, and takes whole numbers.`);
  return [...earlier, { name, values }];
}

function showSweep({ axes, points }: Sweep): string {
  const best = bestPoint(points);
  const rows = points.map((point) => [
    ...point.settings.map(String),
    ...("error" in point
      ? ["", "", "", "", point.error]
      : [
          showCount(point.cycles.total),
          showSeconds(point.seconds),
          showBytes(point.maxTileBytes),
          showCount(point.samplesPerSecond),
          point.fits
            ? "█".repeat(Math.ceil((BAR_WIDTH * point.samplesPerSecond) / (best?.samplesPerSecond || 1))) +
              (point === best ? " best" : "")
            : "does not fit",
        ]),
  ]);
  const heading = [...axes.map(({ name }) => name), "cycles", "device time", "fullest tile", "samples/s", ""];
  return showTable(`${"r".repeat(heading.length - 1)}l`, [heading, ...rows]);
}

async function measure(model: string, flags: SweepFlags): Promise<SweepPoint[]> {
  const [axes, grid] = [flags.sweep, gridOf(flags.sweep)];
  const graphs = new Map<string, Graph>();
  const points: SweepPoint[] = [];
  const pool = new Pool();
  let [next, done] = [0, 0];
  let loading: Promise<unknown> = Promise.resolve();
  const pointAt = async (settings: Setting[]): Promise<SweepPoint> => {
    const named = (options: boolean): Record<string, never> =>
      Object.fromEntries(
        axes.flatMap(({ name }, i) => (isOption(name) === options ? [[name, settings[i] as never]] : [])),
      );
    const dim = axes.every(({ name }) => isOption(name)) ? flags.dim : { ...flags.dim, ...named(false) };
    // One at a time, since a user's module may trace asynchronously. A model that cannot be read ends the sweep.
    const loaded = loading.then(() => loadUncompiled(model, { ...flags, dim }, named(true), graphs));
    loading = loaded;
    const { graph, options } = await loaded;
    try {
      const { sites: _, ...figures } = await pool.evaluate(graph, options);
      return { settings, ...figures };
    } catch (error) {
      if (error instanceof TilewrightError) return { settings, error: error.message };
      throw error;
    }
  };
  const lane = async (): Promise<void> => {
    for (let at = next++; at < grid.length; at = next++) {
      points[at] = await pointAt(grid[at]);
      onProgress({ phase: "sweeping", done: ++done, total: grid.length });
    }
  };
  await Promise.all(range(flags.threads).map(lane)).finally(() => pool.close());
  return points;
}

export async function runSweep(model: string, flags: SweepFlags): Promise<void> {
  const count = product(flags.sweep.map(({ values }) => values.length));
  if (count > MOST_POINTS)
    throw badInput(`the sweep has ${count} points, and the limit is ${MOST_POINTS}; give fewer values`);
  if (flags.out && !/\.(html?|json)$/i.test(flags.out))
    throw badInput(`a sweep writes a page or its figures, so ${flags.out} must end in .html or .json`);
  const sweep: Sweep = { version: 1, axes: flags.sweep, points: await measure(model, flags) };
  if (flags.json) printJson(sweep);
  else printResult(showSweep(sweep));
  if (sweep.points.every((point) => "error" in point))
    throw badInput("no point of the sweep could be compiled");
  if (!flags.out) return;
  const { pageOf } = await import("../../profiler/html.js");
  const text = /\.json$/i.test(flags.out)
    ? `${JSON.stringify(sweep, undefined, 2)}\n`
    : await pageOf({ kind: "sweep", title: titleOf(model), ...sweep });
  await writeFileAtomically(flags.out, text);
  printMessage(`wrote ${flags.out}`);
}
