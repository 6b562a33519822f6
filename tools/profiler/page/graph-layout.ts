// Places the nodes of a layer's graph with dagre, and draws the edges between them.
import { type EdgeLabel, Graph, layout, type NodeLabel, type Point } from "@dagrejs/dagre";
import { isRelayout, type LayerGraph } from "../graph.js";
import { div, fill, h } from "./dom.js";

const NODE = { width: 232, height: 46 };
const MARGIN = 8;
const RELAYOUT = { width: 168, height: 24 };
const TERMINAL = { width: 110, height: 22 };
/** A wide picture shrinks to the view, but no further than this. */
const LEAST_SCALE = 0.7;

function svg(tag: string, attributes: Readonly<Record<string, string | number>>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** A curve through an edge's points, and an arrowhead at its end. */
function arrow(points: readonly Point[]): SVGElement[] {
  const [before, end] = points.slice(-2);
  const bends = points.slice(1, -1).map(({ x, y }, i) => {
    const next = points[i + 2];
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  const angle = (Math.atan2(end.y - before.y, end.x - before.x) * 180) / Math.PI;
  return [
    svg("path", { class: "edge", d: `M${points[0].x} ${points[0].y}${bends.join("")}L${end.x} ${end.y}` }),
    svg("path", {
      class: "head",
      d: "M0 0l-7 -3v6z",
      transform: `translate(${end.x} ${end.y}) rotate(${angle})`,
    }),
  ];
}

/** Where everything is. dagre's own size leaves out edges that swing wide of the nodes. */
export interface Picture {
  readonly boxes: ReadonlyMap<string, NodeLabel>;
  readonly curves: readonly (readonly Point[])[];
  readonly width: number;
  readonly height: number;
}

export function layOut({ nodes, edges }: LayerGraph): Picture {
  const graph = new Graph().setGraph({ nodesep: 18, edgesep: 8, ranksep: 26, marginy: MARGIN });
  const boxes = new Map<string, NodeLabel>(
    nodes.map(({ total, layer, part }, i) => [
      String(i),
      { ...(isRelayout(total) && !layer && part === undefined ? RELAYOUT : NODE) },
    ]),
  );
  for (const end of edges.flat()) if (typeof end === "string") boxes.set(end, { ...TERMINAL });
  for (const [name, box] of boxes) graph.setNode(name, box);
  const labels = edges.map(([from, to]): EdgeLabel => {
    const label = {};
    graph.setEdge(String(from), String(to), label);
    return label;
  });
  if (nodes.length) layout(graph);
  const curves = labels.map(({ points = [] }) => points);
  const xs = [
    ...curves.flat().map(({ x }) => x),
    ...[...boxes.values()].flatMap(({ x = 0, width }) => [x - width / 2, x + width / 2]),
  ];
  const left = Math.min(0, ...xs) - MARGIN;
  const shifted = <T extends Partial<Point>>(point: T): T => ({ ...point, x: (point.x ?? 0) - left });
  return {
    boxes: new Map([...boxes].map(([name, box]) => [name, shifted(box)])),
    curves: curves.map((points) => points.map(shifted)),
    width: Math.max(0, ...xs) + MARGIN - left,
    height: graph.graph().height ?? 0,
  };
}

function placed(element: HTMLElement, { x = 0, y = 0, width, height }: NodeLabel): HTMLElement {
  const box = { left: x - width / 2, top: y - height / 2, width, height };
  for (const [side, pixels] of Object.entries(box)) element.style.setProperty(side, `${pixels}px`);
  return element;
}

/** Puts an element for each node in its place, over the edges. */
export function drawPicture(picture: Picture, nodes: readonly HTMLElement[], room: number): HTMLElement {
  const { boxes, curves, width, height } = picture;
  const terminals = Object.entries({ in: "from other ops", out: "to other ops" }).map(([end, text]) => {
    const box = boxes.get(end);
    return box && placed(div("terminal", text), box);
  });
  const scale = Math.max(LEAST_SCALE, Math.min(1, room / width));
  return h(
    "div",
    {
      role: "listbox",
      ariaLabel: "Layers and ops",
      style: `width: ${width}px; height: ${height}px; zoom: ${scale}`,
    },
    fill(svg("svg", { width, height }), curves.flatMap(arrow)),
    terminals,
    nodes.map((node, i) => placed(node, boxes.get(String(i)) as NodeLabel)),
  );
}
