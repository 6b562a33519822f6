// The table of ops: one by one, or added up by repeats, by layer or by kind.
import { sum } from "../../../ir/base/shape.js";
import { showBytes, showCount, showShare } from "../../../ir/base/table.js";
import { commonTo, showRepeats, totalOf } from "../totals.js";
import type { Total } from "../types.js";
import type { Context, View } from "./context.js";
import { card, div, fill, legend, matches, span } from "./dom.js";
import { cyclesBar, entriesOf, PARTS, withShare } from "./labels.js";
import { isSelected, selectionOf } from "./selection.js";
import { settingChoice, settingOf, settingSearch } from "./settings.js";
import { Table } from "./table.js";

const GROUPINGS = { repeats: "With repeats", each: "Each op", layers: "By layer", kinds: "By kind" };

export function opsView(context: Context): View {
  const { ops } = context.data;
  const lists: Record<keyof typeof GROUPINGS, readonly Total[]> = {
    ...context.totalsBy,
    repeats: context.totalsBy.ops,
    each: ops.map(({ name }, op) => totalOf(ops, name, [op], 1)),
  };
  const all = sum(ops.map(({ cycles }) => cycles));
  let most = 1;
  let grouping: keyof typeof GROUPINGS = "repeats";
  /** What only a row of like ops has. */
  const ofLike =
    (text: (row: Total) => string) =>
    (row: Total): string =>
      grouping === "layers" || grouping === "kinds" ? "" : text(row);
  /** An exporter's names may not say it. */
  const layerOf = ({ name, count, ops: [first] }: Total): string =>
    count > 1 || name.startsWith(ops[first].layer) ? "" : ops[first].layer;
  const table = new Table<Total>(
    [
      { label: "#", style: "muted", value: (row) => row.ops[0] },
      { label: "Name", style: "wide wider", value: (row) => row.name },
      {
        label: "Count",
        style: "number muted",
        value: (row) => (row.count > 1 ? row.count : ""),
        show: showRepeats,
      },
      {
        label: "Kind",
        style: "muted",
        value: ofLike((row) => row.kind),
      },
      {
        label: "Layer",
        style: "muted",
        value: ofLike(layerOf),
      },
      {
        label: "Cycles",
        style: "number",
        value: (row) => row.cycles,
        show: (row) => withShare(row.cycles, all),
      },
      { label: "", style: "chart", show: (row) => cyclesBar(row.breakdown, most) },
      {
        label: "Of peak",
        style: "number",
        value: (row) => row.shareOfPeak,
        show: (row) => row.shareOfPeak > 0 && showShare(row.shareOfPeak, 1),
      },
      {
        label: "Moved",
        style: "number",
        value: (row) => row.bytesMoved,
        show: (row) => row.bytesMoved > 0 && showBytes(row.bytesMoved),
      },
      { label: "Plan", style: "wide muted", value: ofLike((row) => commonTo(ops, row.ops, "plan")) },
      { label: "Source", style: "muted", value: ofLike((row) => commonTo(ops, row.ops, "source")) },
    ],
    { sortBy: "Cycles", pick: (row) => context.select(selectionOf(context, row)) },
  );
  const [scope, tools] = [span("scope"), div("tools")];
  const filter = settingSearch(context, "findOp", "Filter ops");
  const update = (): void => {
    grouping = settingOf(context, "by", GROUPINGS, "repeats");
    filter.value = context.settings.findOp ?? "";
    const found = ({ name, kind, layer, plan, source }: (typeof ops)[number], row: Total): boolean =>
      matches(filter, row.name, name, kind, layer, plan, source);
    const rows = lists[grouping].filter((row) => row.ops.some((op) => found(ops[op], row)));
    most = rows.reduce((cycles, row) => Math.max(cycles, row.cycles), 1);
    const [count, cycles] = [sum(rows.map((row) => row.ops.length)), sum(rows.map((row) => row.cycles))];
    fill(
      scope,
      `${showCount(count)} of ${showCount(ops.length)}, ${showCount(cycles)} cycles`,
      context.data.groups.length > 1 && ", of which some overlap in time",
    );
    fill(tools, settingChoice(context, "by", GROUPINGS, grouping));
    table.show(
      rows,
      rows.find((row) => isSelected(context, row)),
    );
  };
  const key = div("key", legend(entriesOf(PARTS)));
  return { element: div("view tall", card(["Ops", scope], [tools, filter], table.element, key)), update };
}
