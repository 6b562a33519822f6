// The map of all tiles, coloured by memory, compute or exchange, for the program or for the selection.
import { showBytes, showCount } from "../../../ir/base/table.js";
import { mostLiveByTile, spreadOf } from "../queries.js";
import { type Context, NO_OPS, type View } from "./context.js";
import { button, card, div, fill, h, span, stat } from "./dom.js";
import { opLabel, showTile, stepLabel, totalLabel } from "./labels.js";
import { selectedSteps } from "./selection.js";
import { settingChoice, settingOf } from "./settings.js";
import { heat, type Paint, TileMap } from "./tile-map.js";

type Metric = "memory" | "compute" | "exchange";

export const METRICS: Record<Metric, string> = { memory: "Memory", compute: "Compute", exchange: "Exchange" };

function showAmount(metric: Metric): (value: number) => string {
  return metric === "memory" ? showBytes : (value) => `${showCount(value)} cycles`;
}

/** For each IPU, the most that each tile has live in some steps. */
function mostLive({ data }: Context, steps: readonly number[]): Float64Array[] {
  const wanted = new Set(steps);
  const positions = [...data.order.keys()].filter((at) => wanted.has(data.order[at]));
  return data.tiles.map(({ bytes }, ipu) =>
    mostLiveByTile(
      data.variables.filter((variable) => variable.ipu === ipu),
      bytes.length,
      positions,
    ),
  );
}

/** For each IPU. Cycles are those of a run, or of the selected step once. Only that step counts host transfers. */
export function valuesOf(context: Context, metric: Metric, steps?: readonly number[]): Float64Array[] {
  const { data } = context;
  if (!steps)
    return data.tiles.map((tiles) => (metric === "memory" ? tiles.bytes : tiles[`${metric}Cycles`]));
  if (metric === "memory") return mostLive(context, steps);
  const once = context.selection.step !== undefined;
  const values = data.tiles.map(({ bytes }) => new Float64Array(bytes.length));
  for (const { activity, ipu, runs, tileCycles } of steps.map((id) => data.steps[id])) {
    if ((activity === "compute") !== (metric === "compute") || (activity === "hostIo" && !once)) continue;
    for (let tile = 0; tile < tileCycles.length; tile++)
      values[ipu][tile] += (once ? 1 : runs) * tileCycles[tile];
  }
  return values;
}

/** Over the tile groups that take part in the steps, so that an idle IPU does not count against their balance. */
function figuresOf(context: Context, metric: Metric, values: readonly Float64Array[]): HTMLElement[] {
  const { data } = context;
  const steps = selectedSteps(context)?.map((id) => data.steps[id]) ?? data.steps;
  const counted = steps.filter(
    ({ activity }) => metric === "memory" || (activity === "compute") === (metric === "compute"),
  );
  const taking = new Set((counted.length ? counted : steps).flatMap(({ groups }) => groups));
  const groups = data.groups.filter((_, id) => taking.has(id) || !taking.size);
  const perIpu = values[0].length;
  const {
    most,
    mean,
    active,
    count,
    tile: at,
  } = spreadOf(
    Float64Array.from(values.flatMap((tiles) => [...tiles])),
    groups.map(({ ipu, firstTile, tileCount }) => ({ firstTile: ipu * perIpu + firstTile, tileCount })),
  );
  const tile = { ipu: Math.floor(at / perIpu), tile: at % perIpu };
  const ipus = [...new Set(groups.map(({ ipu }) => ipu))].sort((a, b) => a - b);
  const where = ipus.length < values.length ? ` of IPU ${ipus.join(", ")}` : "";
  const show = showAmount(metric);
  return [
    stat(
      "Most",
      show(most),
      button("link", showTile(data, tile), () => context.select({ tile })),
    ),
    stat("Mean", show(mean), `over ${showCount(count)} tiles${where}`),
    stat("Balance", most ? `${Math.round((100 * mean) / most)}%` : "–", "the mean over the most"),
    stat("Tiles in use", showCount(active), `of ${showCount(count)}`),
  ];
}

export function paintOf({ data }: Context, metric: Metric, values: readonly Float64Array[]): Paint {
  return heat(
    values,
    metric,
    showAmount(metric),
    metric === "memory" ? data.memory.tileCapacityBytes : Infinity,
  );
}

export function tilesView(context: Context): View {
  const { data } = context;
  const map = new TileMap(context);
  const [title, tools, figures] = [span(""), div("tools"), div("stats")];
  const go = (step: number): void =>
    context.go({
      select: { step: Math.max(0, Math.min(data.steps.length - 1, step)) },
      passing: context.selection.step !== undefined,
    });
  const slider = h("input", {
    type: "range",
    min: "0",
    max: String(data.steps.length - 1),
    ariaLabel: "Step",
    oninput: () => go(slider.valueAsNumber),
  });
  const current = (): number => selectedSteps(context)?.[0] ?? -1;
  const whole = button("plain", "Whole program", () => context.select(NO_OPS));
  const stepper = div(
    "stepper",
    button("plain", "‹ Previous step", () => go(current() - 1)),
    slider,
    button("plain", "Next step ›", () => go(current() + Number(context.selection.step !== undefined))),
    whole,
  );

  const update = (): void => {
    const { total, op, step } = context.selection;
    const steps = selectedSteps(context);
    const exchanges = steps?.every((id) => data.steps[id].activity !== "compute");
    const metric = settingOf(context, "metric", METRICS, exchanges ? "exchange" : "compute");
    const values = valuesOf(context, metric, steps);
    const what = metric === "memory" ? (steps ? "Live variables" : "Bytes needed") : "Busy cycles";
    const scope =
      op !== undefined
        ? [step !== undefined && [stepLabel(data, step), " of "], opLabel(data, op)]
        : total === undefined
          ? "whole program"
          : totalLabel(context.totals[total]);
    fill(title, what, span("scope", scope));
    fill(tools, settingChoice(context, "metric", METRICS, metric));
    slider.valueAsNumber = Math.max(0, current());
    whole.disabled = !steps;
    map.show(paintOf(context, metric, values));
    fill(figures, figuresOf(context, metric, values));
  };
  return {
    element: div("view", card(title, tools, map.element, data.steps.length > 0 && stepper), figures),
    update,
  };
}
