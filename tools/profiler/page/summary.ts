// The totals, the findings, and a first look at the tiles and the ops.

import type { IpuReport } from "../../../compiler/cost/report.js";
import { sum } from "../../../ir/base/shape.js";
import { showBytes, showCount, showSeconds, showShare } from "../../../ir/base/table.js";
import type { ProfileData } from "../html.js";
import type { Finding, ListedOps, Total } from "../types.js";
import type { Context, Tab, View } from "./context.js";
import { bar, button, card, div, fill, h, legend, span, stat } from "./dom.js";
import { cyclesBar, entriesOf, PARTS, totalLabel, withShare } from "./labels.js";
import { isSelected, selectionOf } from "./selection.js";
import { settingChoice, settingOf } from "./settings.js";
import { Table } from "./table.js";
import { TileMap } from "./tile-map.js";
import { METRICS, paintOf, valuesOf } from "./tiles.js";

const ROWS_LISTED = 6;

const WHERE: Record<Finding["kind"], readonly [tab: Tab, label: string] | undefined> = {
  "does-not-fit": ["memory", "Show the peak"],
  memory: ["memory", "Show the peak"],
  "costliest-ops": ["ops", "Show the ops"],
  "idle-tiles": ["tiles", "Show the tiles"],
  "uneven-exchange": ["tensors", "Show the tensor"],
  rearrangement: ["ops", "Show the ops"],
  "host-io": ["timeline", "Show the timeline"],
  "idle-ipus": ["timeline", "Show the timeline"],
  "small-steps": ["timeline", "Show the timeline"],
  precision: undefined,
};

function totals(data: ProfileData): HTMLElement {
  const { cycles, memory, measuredCycles } = data;
  const tiles = data.tiles.length * data.tiles[0].bytes.length;
  const macs = data.ops.reduce((total, op) => total + op.macs, 0);
  return div(
    "stats",
    stat(
      "Cycles",
      showCount(cycles.total),
      measuredCycles ? `${showCount(measuredCycles)} measured` : "of one run, estimated",
    ),
    stat("Device time", showSeconds(data.seconds), `${showCount(data.samplesPerSecond)} samples/s`),
    macs > 0 &&
      stat(
        "Products",
        `${((2 * macs) / data.seconds / 1e12).toPrecision(3)} TFLOP/s`,
        `${showShare(data.shareOfPeak, 1)} of peak, ${data.options.replicationFactor > 1 ? "in each replica" : "over the whole run"}`,
      ),
    stat(
      "Fullest tile",
      showBytes(memory.maxTileBytes),
      `of ${showBytes(memory.tileCapacityBytes)}: ${memory.fits ? "fits" : "does not fit"}`,
      memory.fits ? "" : "bad",
    ),
    stat(
      "Tiles used",
      showCount(data.tilesUsed),
      `of ${showCount(tiles)}, holding ${showBytes(memory.totalBytes)}`,
    ),
  );
}

function findingItem(context: Context, finding: Finding): HTMLElement {
  const { kind, title, detail, advice, listed, ops, step, tile, variable } = finding;
  const where = WHERE[kind];
  const unit = kind === "idle-tiles" ? "cycles idle" : "cycles";
  const link = (row: ListedOps): HTMLElement =>
    button(
      "",
      [span("name", totalLabel({ ...row, count: row.ops.length })), `${showCount(row.cycles)} ${unit}`],
      () => context.select(selectionOf(context, row)),
    );
  const target = listed.length ? selectionOf(context, listed[0]) : { op: ops[0], step, tile, variable };
  const [lead, ...options] = advice.split("\n");
  const tone =
    kind === "does-not-fit" ? "bad" : kind === "costliest-ops" || kind === "precision" ? "" : "warn";
  return h(
    "li",
    { className: tone },
    h("h3", {}, title),
    h("p", {}, detail),
    listed.length > 0 && div("links", listed.map(link)),
    h("p", { className: "advice" }, lead),
    options.length > 0 &&
      h(
        "ul",
        {},
        options.map((option) => h("li", {}, option)),
      ),
    where && button("link", where[1], () => context.reveal(where[0], target)),
  );
}

function ipuTable({ ipus, cycles }: ProfileData): HTMLElement {
  const waitOf = (row: IpuReport): number => Math.max(0, cycles.total - row.cycles.total);
  const table = new Table<IpuReport>([
    { label: "IPU", value: ({ ipu }) => ipu },
    {
      label: "Busy cycles",
      style: "number",
      value: (row) => row.cycles.total,
      show: (row) => withShare(row.cycles.total, cycles.total),
    },
    {
      label: "",
      style: "chart wide",
      show: (row) =>
        bar(
          [...entriesOf(PARTS).map(([part]) => [part, row.cycles[part]] as const), ["waiting", waitOf(row)]],
          cycles.total,
        ),
    },
    { label: "Waiting", style: "number", value: waitOf, show: (row) => withShare(waitOf(row), cycles.total) },
    { label: "On links", style: "number", show: ({ linkCycles }) => showCount(linkCycles) },
    { label: "Fullest tile", style: "number", show: ({ memory }) => showBytes(memory.maxTileBytes) },
    { label: "Streaming", style: "number", show: ({ streamingBytes }) => showBytes(streamingBytes) },
  ]);
  return card("IPUs", legend([["waiting", "waiting for another IPU or the host"]]), table.show(ipus).element);
}

export function summaryView(context: Context): View {
  const { data } = context;
  const { cycles, ops, findings } = data;
  const opCycles = sum(ops.map((op) => op.cycles));
  const costliest = (title: string, label: string, all: readonly Total[]): View => {
    const top = all.slice(0, ROWS_LISTED);
    const table = new Table<Total>(
      [
        { label, style: "wide wider", show: totalLabel },
        { label: "Cycles", style: "number", show: (row) => withShare(row.cycles, opCycles) },
        { label: "", style: "chart", show: (row) => cyclesBar(row.breakdown, top[0].cycles) },
      ],
      { pick: (row) => context.select(selectionOf(context, row)) },
    );
    return {
      element: card(title, undefined, table.element),
      update: () =>
        table.show(
          top,
          top.find((row) => isSelected(context, row)),
        ),
    };
  };
  const { layers, kinds, ops: repeats } = context.totalsBy;
  const tables = [
    ...(layers.length > 1 ? [costliest("Costliest layers", "Layer", layers)] : []),
    costliest("Costliest ops", "Op", repeats),
    ...(kinds.length < repeats.length ? [costliest("Costliest kinds of op", "Kind", kinds)] : []),
  ];
  const [map, tools] = [new TileMap(context), div("tools")];
  const update = (): void => {
    const metric = settingOf(context, "map", METRICS, data.memory.fits ? "compute" : "memory");
    fill(tools, settingChoice(context, "map", METRICS, metric));
    for (const table of tables) table.update();
    map.show(paintOf(context, metric, valuesOf(context, metric)));
  };
  const parts = legend(
    entriesOf(PARTS).map(([part, name]) => [
      part,
      [
        h("b", {}, part === "hostIo" && data.options.ioTiles ? "Waiting for IO tiles" : name),
        withShare(cycles[part], cycles.total),
      ],
    ]),
  );
  const element = div(
    "view",
    totals(data),
    card(
      data.ipus.length > 1 ? "Cycles along the critical path" : "Cycles",
      parts,
      div("thick", cyclesBar(cycles, cycles.total)),
    ),
    data.ipus.length > 1 && ipuTable(data),
    div(
      "columns",
      card(
        "Findings",
        undefined,
        findings.length
          ? h(
              "ul",
              { className: "findings" },
              findings.map((finding) => findingItem(context, finding)),
            )
          : div("empty", "Nothing stands out."),
      ),
      div(
        "view",
        card("Tiles", tools, map.element),
        tables.map((table) => table.element),
      ),
    ),
  );
  return { element, update };
}
