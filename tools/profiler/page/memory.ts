// Memory by category on each tile, and over the steps, with the variables that are live.

import type { Place } from "../../../compiler/cost/memory.js";
import { fullestPosition } from "../../../compiler/cost/peak.js";
import { range, showType } from "../../../ir/base/shape.js";
import { showBytes, showCount } from "../../../ir/base/table.js";
import { liveAt, livenessAt, spreadOf } from "../queries.js";
import type { VariableProfile } from "../types.js";
import { colour } from "./canvas.js";
import { BYTE_STEPS, Chart } from "./chart.js";
import { type Context, NO_OPS, type View } from "./context.js";
import { bar, button, card, choice, div, fill, legend, pairs, span, swatch } from "./dom.js";
import { CATEGORIES, entriesOf, opLabel, showTile, showUser, stepLabel } from "./labels.js";
import { selectedSteps } from "./selection.js";
import { settingChoice, settingOf } from "./settings.js";
import { Table } from "./table.js";

export const ROLES: Record<VariableProfile["role"], keyof typeof CATEGORIES> = {
  constant: "constants",
  state: "state",
  temporary: "temporaries",
};

export function memoryView(context: Context): View {
  const { data } = context;
  const { variables, order, steps } = data;
  const [byTile, bySteps] = [new Chart("Memory per tile"), new Chart("Liveness")];
  const [tileTools, stepTools, liveTools] = range(3).map(() => div("tools"));
  const [stepScope, liveScope] = range(2).map(() => span("scope"));
  let sizes = new Map<number, number>();
  let largest = 1;
  const sizeOf = (id: number): number => sizes.get(id) ?? 0;
  const table = new Table<number>(
    [
      { label: "Variable", style: "wide", value: (id) => variables[id].name },
      { label: "Op", style: "wide muted", value: (id) => showUser(context, id) },
      { label: "Type", style: "muted", value: (id) => showType(variables[id]) },
      { label: "Role", style: "muted", value: (id) => variables[id].role },
      { label: "Bytes", style: "number", value: sizeOf, show: (id) => showCount(sizeOf(id)) },
      { label: "", style: "chart", show: (id) => bar([[ROLES[variables[id].role], sizeOf(id)]], largest) },
      { label: "Source", style: "muted", value: (id) => variables[id].source },
    ],
    { sortBy: "Bytes", pick: (variable) => context.select({ variable, op: context.selection.op }) },
  );

  const showTiles = (ipu: number, tile: number): void => {
    const { memory, bytes } = data.tiles[ipu];
    const categories = entriesOf(CATEGORIES);
    // The last tile's step needs an end.
    const tiles = range(bytes.length + 1).map((at) => Math.min(at, bytes.length - 1));
    byTile.show({
      form: "stacked",
      x: range(tiles.length),
      series: categories.map(([name]) => ({
        values: tiles.map((at) => memory[name][at]),
        colour: colour(name),
      })),
      xLabel: "tile",
      showY: showBytes,
      ySteps: BYTE_STEPS,
      limit: {
        y: data.memory.tileCapacityBytes,
        label: `a tile has ${showBytes(data.memory.tileCapacityBytes)}`,
      },
      mark: tile + 0.5,
      describe: (at) => [
        `${showTile(data, { ipu, tile: tiles[at] })}: ${showBytes(bytes[tiles[at]])}`,
        pairs(
          categories
            .toReversed()
            .map(([name, label]) => [[swatch(name), label], showBytes(memory[name][tiles[at]])]),
        ),
      ],
      pick: (at, passing) => context.go({ select: { tile: { ipu, tile: tiles[at] } }, passing }),
    });
  };

  const showSteps = (place: Place): void => {
    const { bytes } = livenessAt(data, place);
    const peak = fullestPosition(bytes, order);
    const own = new Set(selectedSteps(context));
    const chosen = [...order.keys()].filter((at) => own.has(order[at]));
    const at = chosen.length ? chosen.reduce((a, b) => (bytes[b] > bytes[a] ? b : a)) : peak;
    const live = liveAt(data, place, at);
    // Loading the weights can take more steps than a run, and is shown only if the peak is there.
    const positions = [...order.keys()].filter((each) => order[each] >= 0 || each === peak);
    positions.push(positions.at(-1) ?? 0);
    const bytesInRole = (role: string): number =>
      live.reduce((total, item) => total + (variables[item.variable].role === role ? item.bytes : 0), 0);
    const [constants, state] = [bytesInRole("constant"), bytesInRole("state")];
    const labelAt = (position: number) =>
      (order[position] ?? -1) < 0
        ? "a step outside the run"
        : [stepLabel(data, order[position]), " of ", opLabel(data, steps[order[position]].op)];
    bySteps.show({
      form: "stacked",
      x: range(positions.length),
      series: [
        { values: positions.map(() => constants), colour: colour("constants") },
        { values: positions.map(() => state), colour: colour("state") },
        { values: positions.map((each) => bytes[each] - constants - state), colour: colour("temporaries") },
      ],
      xLabel: "steps, in program order",
      showY: showBytes,
      ySteps: BYTE_STEPS,
      mark: positions.indexOf(at) + 0.5,
      describe: (i) => [`${showBytes(bytes[positions[i]])} live`, labelAt(positions[i])],
      pick: (i, passing) =>
        context.go({
          select: (order[positions[i]] ?? -1) < 0 ? NO_OPS : { step: order[positions[i]] },
          passing,
        }),
    });
    sizes = new Map(live.map((item) => [item.variable, item.bytes]));
    largest = live[0]?.bytes ?? 1;
    fill(stepScope, `peak ${showBytes(bytes[peak])}`);
    fill(
      liveScope,
      `${showBytes(bytes[at])} ${bytes[at] === bytes[peak] ? "at the peak, " : "at "}`,
      labelAt(at),
    );
    fill(
      liveTools,
      bytes[at] < bytes[peak] && button("plain", "Go to the peak", () => context.select(NO_OPS)),
    );
    table.show([...sizes.keys()], context.selection.variable);
  };

  const update = (): void => {
    const { ipu, tile } = context.selection.tile ?? data.memory.fullestTile;
    const fullestOf = (chosen: number): void =>
      context.select({ tile: { ipu: chosen, tile: spreadOf(data.tiles[chosen].bytes).tile } });
    const ipus = Object.fromEntries(data.tiles.map((_, each) => [each, `IPU ${each}`]));
    fill(
      tileTools,
      data.tiles.length > 1 && choice(ipus, String(ipu), (chosen) => fullestOf(Number(chosen))),
    );
    const scopes = { tile: showTile(data, { ipu, tile }), ipu: "Whole IPU" };
    const scope = settingOf(context, "scope", scopes, "tile");
    fill(stepTools, settingChoice(context, "scope", scopes, scope));
    showTiles(ipu, tile);
    showSteps(scope === "tile" ? { ipu, tile } : { ipu });
  };
  const hint = span("hint", "Drag or + − to zoom, double-click to reset");
  const element = div(
    "view",
    card("Memory per tile", [hint, tileTools], byTile.element, legend(entriesOf(CATEGORIES))),
    card(["Liveness", stepScope], stepTools, bySteps.element),
    card(["Live variables", liveScope], liveTools, div("short", table.element)),
  );
  return { element, update };
}
