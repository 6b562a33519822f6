// The model as a graph of its layers, each of which opens into the layers and ops inside it.
import type { OpReport } from "../../../compiler/cost/report.js";
import { sum } from "../../../ir/base/shape.js";
import { showBytes, showCount, showShare } from "../../../ir/base/table.js";
import { type GraphNode, graphOf, isRelayout, type LayerGraph } from "../graph.js";
import { allLayers, type Layer } from "../layers.js";
import { layerTotal, showRepeats } from "../totals.js";
import type { Total } from "../types.js";
import { type Context, NO_OPS, type View } from "./context.js";
import { button, type Child, card, div, fill, h, span } from "./dom.js";
import { drawPicture, layOut, type Picture } from "./graph-layout.js";
import { rove } from "./keys.js";
import { isSelected, selectedOps, selectionOf } from "./selection.js";
import { settingChoice, settingOf } from "./settings.js";

const MEASURES = { cycles: "Cycles", moved: "Bytes moved", held: "Weights and state" };
const COLOURS = { cycles: "compute", moved: "exchange", held: "memory" };
const PASSES = { all: "All passes", forward: "Forward", backward: "Backward", update: "Update" };

/** How much of its colour the costliest node has, in percent. Its text must stay legible. */
const STRONGEST_TINT = 60;

/** Without the separator that joins it to its layer's name. */
function showLabel(label: string): string {
  return label.replace(/^[./]/, "");
}

function opens({ layer, part }: GraphNode): boolean {
  return layer !== undefined || part !== undefined;
}

function nodeContents(node: GraphNode, amount: string, share: string): Child {
  const { total, label } = node;
  if (isRelayout(total) && !opens(node)) return [span("name", total.kind), span("", share)];
  return [
    div("", span("name", h("bdi", {}, showLabel(label))), span("", showRepeats(total), opens(node) && " ›")),
    div(
      "",
      span("name", opens(node) ? `${showCount(total.ops.length)} ops` : total.kind),
      span("", `${amount} · ${share}`),
    ),
  ];
}

function nodeElements(
  context: Context,
  nodes: readonly GraphNode[],
  measure: keyof typeof MEASURES,
  pick: (node: GraphNode) => void,
): HTMLElement[] {
  const amountOf = ({ cycles, bytesMoved, ops }: Total): number =>
    ({ cycles, moved: bytesMoved, held: sum(ops.map((op) => context.heldBytes[op])) })[measure];
  const whole = sum(context.totalsBy.kinds.map(amountOf));
  const most = Math.max(1, ...nodes.map(({ total }) => amountOf(total)));
  return nodes.map((node) => {
    const { total } = node;
    const amount = amountOf(total);
    const [figure, share] = [
      (measure === "cycles" ? showCount : showBytes)(amount),
      showShare(amount, whole),
    ];
    const classes = [
      "node",
      opens(node) ? "layer" : isRelayout(total) && "relayout",
      total.count > 1 && "repeated",
    ];
    const tint = `var(--${COLOURS[measure]}) ${(STRONGEST_TINT * amount) / most}%`;
    return Object.assign(
      button(classes.filter(Boolean).join(" "), nodeContents(node, figure, share), () => pick(node)),
      {
        style: `background-color: color-mix(in srgb, ${tint}, var(--surface))`,
        title: `${total.name}\n${figure} · ${share}`,
        role: "option",
        ariaSelected: String(isSelected(context, total)),
      },
    );
  });
}

export function graphView(context: Context): View {
  const { data, model } = context;
  const layers = allLayers(model);
  const trains = data.ops.some(({ pass }) => pass !== "forward");
  const [path, tools, frame] = [span("path"), div("tools"), div("graph")];
  let shown: { key: string; graph: LayerGraph; picture: Picture } | undefined;

  /** The one in the address, or else the innermost that draws the selection as a node. */
  const currentLayer = (graphIn: (layer: Layer) => LayerGraph): Layer => {
    const named = layers[Number(context.settings.layer)];
    const ops = selectedOps(context);
    if (named || !ops) return named ?? model;
    const descend = (layer: Layer): Layer => {
      const holds = (node: GraphNode): boolean => ops.every((each) => node.total.ops.includes(each));
      const inner = graphIn(layer).nodes.find((node) => node.layer && holds(node))?.layer;
      return inner ? descend(inner) : layer;
    };
    return descend(model);
  };

  const open = (layer: Layer, part?: number): void =>
    context.go({
      select: layer === model ? NO_OPS : selectionOf(context, layerTotal(data.ops, layer)),
      set: { layer: String(layers.indexOf(layer)), part: part?.toString() },
    });

  const breadcrumbs = (layer: Layer): Child => {
    const around = (outer: Layer): Layer[] => {
      const inner = outer.layers.find((each) => allLayers(each).includes(layer));
      return inner ? [outer, ...around(inner)] : [outer];
    };
    return around(model).map((each, depth) => [
      depth > 0 && span("muted", " › "),
      button("link", showLabel(each.label) || "Model", () => open(each)),
    ]);
  };

  const update = (): void => {
    const [measure, pass] = [
      settingOf(context, "colour", MEASURES, "cycles"),
      settingOf(context, "pass", PASSES, "all"),
    ];
    const shows = (op: OpReport): boolean =>
      pass === "all" || pass === (op.pass === "recompute" ? "backward" : op.pass);
    const layer = currentLayer((each) => graphOf(data, each, { shows }));
    const part = context.settings.part === undefined ? undefined : Number(context.settings.part);
    const key = [layers.indexOf(layer), part, pass].join();
    const fresh = shown?.key !== key;
    if (!shown || fresh) {
      const graph = graphOf(data, layer, { shows, part });
      shown = { key, graph, picture: layOut(graph) };
    }
    const { graph, picture } = shown;
    const nodes = nodeElements(context, graph.nodes, measure, (node) => {
      if (opens(node)) open(node.layer ?? layer, node.part);
      else
        context.go({
          select: selectionOf(context, node.total),
          set: { layer: String(layers.indexOf(layer)), part: context.settings.part },
        });
    });
    const selected = graph.nodes.findIndex(({ total }) => isSelected(context, total));
    rove(nodes, selected);
    const hadFocus = frame.contains(document.activeElement);
    fill(
      path,
      breadcrumbs(layer),
      part !== undefined && span("muted", ` › part ${part + 1}`),
      layer.copies.length > 1 && span("scope", `totals of ${layer.copies.length} copies`),
    );
    fill(
      tools,
      trains && settingChoice(context, "pass", PASSES, pass),
      settingChoice(context, "colour", MEASURES, measure),
    );
    fill(
      frame,
      nodes.length ? drawPicture(picture, nodes, frame.clientWidth) : div("empty", "Nothing to show."),
    );
    if (!fresh) return;
    const first = nodes[Math.max(0, selected)];
    frame.scrollTop = 0;
    first?.scrollIntoView({ block: "nearest", inline: "center" });
    if (hadFocus) first?.focus();
  };
  const hint = span(
    "hint",
    "Select a layer to open it. A stronger colour is a larger share, and dashed nodes are relayouts.",
  );
  return { element: div("view tall full", card(path, tools, frame, div("key", hint))), update };
}
