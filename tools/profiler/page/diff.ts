// The page of a diff.
import { showBytes, showCount, showSeconds } from "../../../ir/base/table.js";
import {
  type Change,
  type Diff,
  type OpChange,
  showDelta,
  showGrowth,
  showPlans,
  type TotalChange,
} from "../diff.js";
import { showRepeats } from "../totals.js";
import { bar, card, choice, div, fill, h, legend, masthead, matches, searchBox, span, stat } from "./dom.js";
import { entriesOf, PARTS } from "./labels.js";
import { Table } from "./table.js";

function toneOf({ before, after }: Change): string {
  return after > before ? "worse" : after < before ? "better" : "";
}

function changeStat(label: string, change: Change, show: (amount: number) => string, tone = ""): HTMLElement {
  const growth = showGrowth(change);
  return stat(
    label,
    show(change.after),
    growth ? [span(toneOf(change), growth), ` from ${show(change.before)}`] : "unchanged",
    tone,
  );
}

function partsCard({ parts, countsHostIo }: Diff): HTMLElement {
  const counted = entriesOf(PARTS).filter(([part]) => countsHostIo || part !== "hostIo");
  const sides = ["before", "after"] as const;
  const stacks = sides.map((side) => counted.map(([part]) => [part, parts[part][side]] as const));
  const most = Math.max(...stacks.map((stack) => stack.reduce((total, [, cycles]) => total + cycles, 0)));
  const key = legend(
    counted.map(([part, name]) => [
      part,
      [h("b", {}, name), span(toneOf(parts[part]), showDelta(parts[part]))],
    ]),
  );
  return card(
    ["Estimated cycles", span("scope", `${countsHostIo ? "with" : "without"} host transfers`)],
    key,
    div(
      "compared thick",
      sides.map((side, i) => [span("hint", side), bar(stacks[i], most)]),
    ),
  );
}

export function showDiff(title: string, diff: Diff): void {
  const delta = (op: OpChange): number => op.after - op.before;
  const lists = {
    repeats: diff.repeats,
    each: diff.ops.map((op) => ({ ...op, count: 1 })),
    kinds: diff.kinds,
  };
  let most = 1;
  const table = new Table<TotalChange>([
    { label: "Name", style: "wide wider", value: ({ name }) => name },
    {
      label: "Count",
      style: "number muted",
      value: ({ count }) => (count > 1 ? count : ""),
      show: showRepeats,
    },
    { label: "Kind", style: "muted", value: ({ kind }) => kind },
    {
      label: "Before",
      style: "number",
      value: ({ before }) => before,
      show: ({ before }) => showCount(before),
    },
    { label: "After", style: "number", value: ({ after }) => after, show: ({ after }) => showCount(after) },
    {
      label: "Change",
      style: "number",
      value: delta,
      show: (op) => [span(toneOf(op), showDelta(op)), " ", span("share", showGrowth(op))],
    },
    {
      label: "",
      style: "chart",
      show: (op) => div("diverging", bar([["good", -delta(op)]], most), bar([["bad", delta(op)]], most)),
    },
    {
      label: "Plan",
      style: "wide muted",
      value: showPlans,
      show: (op) =>
        showPlans(op).includes("→")
          ? [div("line", op.plan.before), div("line", `→ ${op.plan.after}`)]
          : showPlans(op),
    },
    { label: "Source", style: "muted", value: ({ source }) => source },
  ]);
  const tools = div("tools");
  let only: "changed" | "all" = "changed";
  let grouping: keyof typeof lists = "repeats";
  const update = (): void => {
    const choose = (chosen: typeof only): void => {
      only = chosen;
      update();
    };
    const group = (chosen: typeof grouping): void => {
      grouping = chosen;
      update();
    };
    most = Math.abs(lists[grouping].length && delta(lists[grouping][0])) || 1;
    fill(
      tools,
      choice({ repeats: "With repeats", each: "Each op", kinds: "By kind" }, grouping, group),
      choice({ changed: "Changed", all: "All" }, only, choose),
    );
    table.show(
      lists[grouping].filter(
        (op) => (only === "all" || op.status !== "same") && matches(filter, op.name, op.kind, op.source),
      ),
    );
  };
  const filter = searchBox("Filter ops", update);
  const view = div(
    "view tall",
    div(
      "stats",
      changeStat("Cycles", diff.cycles, showCount),
      changeStat("Device time", diff.seconds, showSeconds),
      changeStat(
        diff.fits.after ? "Fullest tile" : "Fullest tile: does not fit",
        diff.maxTileBytes,
        showBytes,
        diff.fits.after ? "" : "bad",
      ),
      changeStat("Memory in all", diff.totalBytes, showBytes),
    ),
    partsCard(diff),
    card("Ops", [tools, filter], table.element),
  );
  const options = diff.options.map(({ name, before, after }) => `${name}: ${before} → ${after}`);
  document.body.append(masthead(title, [diff.basis, ...options]), div("body", h("main", {}, view)));
  update();
}
